"""How far values may be from the truth and still be right to the digits that they show."""

from __future__ import annotations

import numpy as np

from sojourn.kernels.arrays import Floats, largest_finite

_OWN_SHARE = 1e-6  # what a solver's stopping rule or float32 may cost, of a value itself
_COMMON_SHARE = 1e-7  # and of the largest value
_COARSEST = 0.1  # of the largest value: rounding by more than this leaves nothing to check
_MOST_DIGITS = 6
_FLOAT32 = 1.2e-7


def tolerances(given: Floats, true: Floats) -> Floats:
    """Per state: half a unit in the last digit given, and a little for the arithmetic that led there."""
    largest, sizes = largest_finite(true), np.where(np.isfinite(true), abs(true), 0.0)
    return np.minimum(half_units(given), _COARSEST * largest) + _OWN_SHARE * sizes + _COMMON_SHARE * largest


def half_units(values: Floats) -> Floats:
    """Half a unit in the last digit of each value, or 0 if it has more than six.

    A whole number may have lost its trailing zeros, so it is given the decimals of its roughest neighbour.

    >>> half_units(np.array([22.53, 29.759, 37.0, 1 / 3])).round(9).tolist()
    [0.005, 0.0005, 0.005, 0.0]
    """
    finite = np.isfinite(values)
    sizes = np.where(finite & (abs(values) > 1e-300), abs(values), 0.0)
    leading = 10.0 ** np.floor(np.log10(np.where(sizes > 0, sizes, 1.0)))
    shown = np.full(len(values), np.inf)
    for count in range(_MOST_DIGITS, 0, -1):
        scaled = sizes / leading * 10.0 ** (count - 1)
        shown[abs(scaled - np.rint(scaled)) <= _FLOAT32 * scaled] = count
    own = 0.5 * leading * 10.0 ** (1 - shown)
    whole = sizes == np.rint(sizes)
    common = own[~whole].max() if not whole.all() else 0.5
    fewest = 2 if (shown[~whole] == 2).any() else 3  # 23 beside 1.5 has two digits, and 7500 beside 7490 has three
    significant = 0.5 * leading * 10.0 ** (1 - max(fewest, shown.max()))
    return np.where(whole, np.maximum(common, significant * (sizes > 0)), own) * finite
