"""Array types, and operations on consecutive segments such as the rows of a sparse matrix."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Ints = NDArray[np.integer[Any]]
Mask = NDArray[np.bool_]
Array = NDArray[Any]

UNIT_ROUNDOFF = 2.0**-53


def index_type(largest: int) -> type[np.int32] | type[np.int64]:
    return np.int32 if largest < 2**31 - 1 else np.int64


def unsigned(indices: Ints) -> Ints:
    """The view that kernels index with: unsigned indices skip the test for a negative one."""
    return indices.view(np.uint32) if indices.dtype == np.int32 else indices


def frozen(array: Array) -> Array:
    array.flags.writeable = False
    return array


def largest_finite(values: Array) -> float:
    """The largest |value| that is finite, or 0."""
    largest = max(-values.min(initial=0.0), values.max(initial=0.0))
    return float(largest if largest < np.inf else np.abs(values[np.isfinite(values)]).max(initial=0.0))


def starts_of(counts: Array) -> Ints:
    """Where each segment begins, and where the last one ends.

    >>> starts_of(np.array([2, 0, 3])).tolist()
    [0, 2, 2, 5]
    """
    starts = np.zeros(len(counts) + 1, dtype=index_type(int(counts.sum())))
    counts.cumsum(out=starts[1:])
    return starts


def owners(starts: Ints) -> Ints:
    """The segment that each position belongs to.

    >>> owners(np.array([0, 2, 2, 5])).tolist()
    [0, 0, 2, 2, 2]
    """
    kind: Any = index_type(len(starts))
    return np.arange(len(starts) - 1, dtype=kind).repeat(starts[1:] - starts[:-1])


def gather(starts: Ints, segments: Ints, single: Mask | None = None) -> tuple[Ints, Ints]:
    """The starts of the chosen segments laid end to end, and the positions that they come from.

    Where `single` holds, one place is left for the caller to fill.

    >>> [part.tolist() for part in gather(np.array([0, 2, 2, 5]), np.array([2, 0]))]
    [[0, 3, 5], [2, 3, 4, 0, 1]]
    """
    firsts = starts[segments]
    counts = starts[segments + 1] - firsts
    if single is not None:
        counts[single] = 1
    packed = starts_of(counts)
    positions = (firsts - packed[:-1]).repeat(counts)
    positions += np.arange(len(positions), dtype=positions.dtype)
    return packed, positions


def segment_sums(values: Array, starts: Ints) -> Array:
    """The sum of each segment; 0 for an empty one. Booleans are counted."""
    filled = starts[1:] > starts[:-1]
    dtype = starts.dtype if values.dtype == bool else values.dtype
    if len(values) and filled.all():
        return np.add.reduceat(values, starts[:-1], dtype=dtype)
    sums = np.zeros(len(filled), dtype=dtype)
    sums[filled] = np.add.reduceat(values, starts[:-1][filled], dtype=dtype)
    return sums


def first_in_segment(mask: Mask, starts: Ints) -> Ints:
    """The first position in each segment where `mask` holds, or -1."""
    positions = np.append(np.flatnonzero(mask), len(mask))
    first = positions[np.searchsorted(positions, starts[:-1])]
    return np.where(first < starts[1:], first, -1)


def segment_argmax(values: Array, starts: Ints) -> Ints:
    """The position of the first largest value in each segment, none of which is empty."""
    firsts = starts[:-1]
    best = np.maximum.reduceat(values, firsts)
    positions = (~(values < best.repeat(starts[1:] - firsts))).nonzero()[0]
    return positions if len(positions) == len(firsts) else positions[positions.searchsorted(firsts)]
