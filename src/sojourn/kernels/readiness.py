"""When a small job may use compiled code after all."""

import sys

import numpy as np

from sojourn.kernels.jit import SMALL, Kernel, Loop

# An interpreted step of a walk takes microseconds, so this many cost about as much as loading Numba.
INTERPRETED_STEPS = 40_000
_spent = 0


def compiling_pays(steps: int) -> bool:
    """Importing Numba is what a small job cannot afford. Once something else has, compiled loops win at any size."""
    return steps > SMALL or "numba" in sys.modules


def quickest(kernel: Kernel, steps: int) -> Loop:
    return kernel.compiled if compiling_pays(steps) else kernel.python


def allowance() -> int:
    """The steps that this process will still interpret. Many small calls add up to one that is worth compiling."""
    return 0 if compiling_pays(0) else max(INTERPRETED_STEPS - _spent, 0)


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
