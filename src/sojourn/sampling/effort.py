"""When sampling loops are worth compiling, and how much may be asked of them."""

from __future__ import annotations

import numbers
import sys
from typing import Any

import numpy as np

from sojourn.errors import ModelError
from sojourn.kernels.jit import Kernel, Loop

# An interpreted step of a walk takes microseconds, so this many cost about as much as loading Numba.
INTERPRETED_STEPS = 40_000
_spent = 0


def allowance() -> int:
    """The steps that this process will still interpret. Many small calls add up to one that is worth compiling."""
    return 0 if "numba" in sys.modules else max(INTERPRETED_STEPS - _spent, 0)


def spend(steps: int) -> None:
    global _spent
    _spent += steps


def interpreted(kernel: Kernel) -> Loop:
    """The loop as written, with integers that wrap and floats that overflow as quietly as compiled ones."""
    return np.errstate(over="ignore", invalid="ignore")(kernel.python)


def runner(kernel: Kernel, steps: int) -> Loop:
    """The form of a loop that suits this much work. Both give the same result."""
    spend(steps)
    return interpreted(kernel) if allowance() else kernel.compiled


def read_count(value: Any, name: str, least: int, most: int) -> int:
    """A whole number within limits; 1e6 counts as one."""
    whole = isinstance(value, numbers.Integral) or (isinstance(value, float | np.floating) and value.is_integer())
    if isinstance(value, bool) or not whole or not least <= int(value) <= most:
        raise ModelError(f"{name} is {value!r:.60}. Give a whole number from {least} to {most:,}.")
    return int(value)
