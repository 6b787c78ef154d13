"""Step sizes and exploration rates over a run."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from sojourn.errors import ModelError
from sojourn.kernels.arrays import Floats
from sojourn.models.numbers import as_floats, as_number, as_numbers

Schedule = Callable[[int, int], Floats]  # the values for steps low to high - 1, counted from 0


def read_schedule(given: Any, name: str, steps: int) -> Schedule:
    """A number, a pair (first, last) to glide between in a straight line, or a function of the step 1, 2, ...

    >>> read_schedule((1, 0), "epsilon", 5)(0, 5).tolist()
    [1.0, 0.75, 0.5, 0.25, 0.0]
    """
    if callable(given):
        return lambda low, high: tabulate(given, name, range(low + 1, high + 1))
    pair = given if isinstance(given, tuple | list) else (given, given)
    if len(pair) != 2:
        raise ModelError(f"{name} is {given!r:.60}. Give a number, a pair (first, last), or a function.")
    first, last = (float(as_number(value, name)) for value in pair)
    if not (0 <= first <= 1 and 0 <= last <= 1):
        raise ModelError(f"{name} is {given!r}, but must lie between 0 and 1.")
    slope = (first - last) / max(steps - 1, 1)
    return lambda low, high: last + slope * np.arange(steps - 1 - low, steps - 1 - high, -1, dtype=float)


def tabulate(function: Callable[[int], Any], name: str, arguments: range) -> Floats:
    """A user's schedule at each of `arguments`, checked."""
    values = as_floats(as_numbers([function(each) for each in arguments], f"The result of {name}"))
    if values.ndim != 1:
        raise ModelError(f"{name} returns several numbers at once. Return one, between 0 and 1.")
    for at in np.flatnonzero(~((values >= 0) & (values <= 1)))[:1]:
        raise ModelError(f"{name}({arguments[at]}) is {values[at]}, but must lie between 0 and 1.")
    return values
