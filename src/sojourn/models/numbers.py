"""Users' numbers as arrays, with fractions kept exact."""

import math
import numbers
import re
from decimal import Decimal
from fractions import Fraction
from typing import Any

import numpy as np

from sojourn.errors import ModelError
from sojourn.kernels.arrays import Array, Floats
from sojourn.models.cupy_input import on_host

Number = float | Fraction

_RATIO = re.compile(r"\s*[+-]?\d{1,300}\s*/\s*0*[1-9]\d{0,300}\s*")


def as_number(value: Any, name: str) -> Number:
    """A float, or a `Fraction` where the value was given as one."""
    if type(value) is float:
        return value
    if isinstance(value, str) and _RATIO.fullmatch(value):
        return Fraction("".join(value.split()))
    try:
        if isinstance(value, complex | np.complexfloating) or np.ndim(value):
            raise TypeError
        rounded = float(value)
    except (TypeError, ValueError):
        raise ModelError(f"{name} holds {value!r:.60}, which is not a number. Give real numbers only.") from None
    except OverflowError:
        raise ModelError(f"{name} holds a number beyond the range of float64. Use larger units.") from None
    if isinstance(value, Fraction | Decimal | numbers.Integral) and math.isfinite(rounded) and rounded:
        return rounded if isinstance(value, numbers.Integral) and rounded == value else Fraction(value)
    return rounded


def read_count(value: Any, name: str, least: int = 0, most: int = 2**62) -> int:
    """A whole number within limits; 1e6 counts as one."""
    whole = isinstance(value, numbers.Integral) or (isinstance(value, float | np.floating) and value.is_integer())
    if isinstance(value, bool) or not whole or not least <= int(value) <= most:
        limits = f" from {least} to {most:,}" if most < 2**53 or (whole and value > most) else f", {least} or more"
        raise ModelError(f"{name} is {value!r:.60}. Give a whole number{limits}.")
    return int(value)


def as_numbers(values: Any, name: str) -> Array:
    """A new float64 array, or an object array if any value is a `Fraction`."""
    values = on_host(values)
    try:
        array = np.asarray(values)
    except ValueError:
        raise ModelError(f"The rows of {name} differ in length{_lengths(values)}. Give every row in full.") from None
    if np.ma.is_masked(values):
        raise ModelError(f"{name} has masked entries. Fill them in first.")
    if array.dtype.kind in "biuf":
        return np.array(array, dtype=np.float64, order="C")
    items: list[Number] = []
    try:
        items.extend(as_number(value, name) for value in np.asarray(values, dtype=object).ravel())
    except ModelError as error:
        place = [int(at) for at in np.unravel_index(len(items), array.shape)]
        raise ModelError(f"{error} See position {place}." if place else str(error)) from None
    exact = any(isinstance(item, Fraction) for item in items)
    return np.array(items, dtype=object if exact else np.float64).reshape(array.shape)


def _lengths(rows: Any) -> str:
    lengths = [len(row) if hasattr(row, "__len__") else 1 for row in rows]
    odd = next((at for at, length in enumerate(lengths) if length != lengths[0]), None)
    return "" if odd is None else f": row 0 has {lengths[0]} entries and row {odd} has {lengths[odd]}"


def as_floats(values: Array) -> Floats:
    return values.astype(np.float64, copy=False)


def as_typed(value: Number) -> Fraction:
    """The fraction that a person means by a float: its short decimal, or else a simple ratio that rounds to it.

    >>> as_typed(0.55), as_typed(1 / 6)
    (Fraction(11, 20), Fraction(1, 6))
    """
    if not isinstance(value, float):
        return Fraction(value)
    decimal = Fraction(repr(float(value)))
    if float(f"{value:.14g}") == value or abs(value) > 1e6:
        return decimal
    simple = Fraction(value).limit_denominator(100_000)
    return simple if float(simple) == value else decimal


def read_sense(sense: Any) -> str:
    if not isinstance(sense, str) or sense not in ("max", "min"):
        raise ModelError(f"sense is {sense!r:.60}. Give 'max' for rewards or 'min' for costs.")
    return sense


def is_sized(value: Any) -> bool:
    """Whether `len` works, which it does not for every array that has the method."""
    try:
        len(value)
    except TypeError:
        return False
    return True


def as_gamma(gamma: Any, discount_rate: Any = None) -> Number | None:
    """The discount factor, from itself or from a rate; None if neither is given."""
    if discount_rate is not None:
        if gamma is not None:
            raise ModelError("Both gamma and discount_rate are given. Give one: gamma = 1 / (1 + discount_rate).")
        rate = as_number(discount_rate, "discount_rate")
        if not 0 <= rate < math.inf:
            raise ModelError(f"discount_rate is {float(rate)}, but must be 0 or more. For 3% a step, give 0.03.")
        return 1 / (1 + as_typed(rate))
    if gamma is None:
        return None
    factor = as_number(gamma, "gamma")
    if not 0 <= factor <= 1:
        raise ModelError(
            f"gamma is {float(factor)}, but must lie in [0, 1]. Give 1 for no discount, "
            "or discount_rate= for an interest rate."
        )
    return factor
