"""Points as weights on the nodes of a grid."""

import numpy as np

from sojourn.kernels.arrays import Floats, Ints, Mask
from sojourn.kernels.jit import inline, kernel

SNAP = 1e-12  # the share of a cell within which a point counts as on a node


@inline
def _cell(nodes: Floats, first: int, last: int, x: float, guess: int) -> int:
    """The node in [first, last) at which x's cell begins. Neighbouring points tend to be near `guess`."""
    if nodes[guess] <= x:
        if x < nodes[guess + 1]:
            return guess
        if guess + 1 < last and x < nodes[guess + 2]:
            return guess + 1
    even = (x - nodes[first]) / (nodes[last] - nodes[first]) * (last - first)
    guess = first + int(min(max(even, 0.0), last - first - 1.0))
    if nodes[guess] <= x < nodes[guess + 1]:
        return guess
    while last - first > 1:
        middle = (first + last) // 2
        if nodes[middle] <= x:
            first = middle
        else:
            last = middle
    return first


@kernel
def spread(
    points: Floats, chances: Floats, live: Mask, nodes: Floats, axes: Ints, seen: Ints, count: int, ends: Ints,
    indices: Ints, weights: Floats, outside: Floats, between: Mask,
) -> int:  # fmt: skip
    """Append a row of multilinear weights for each live column of `points[outcome, axis]`; return the new count.

    Axis k has `nodes[axes[k]:axes[k + 1]]`. A point off the grid moves to its edge, and its chance adds to `outside`.
    `between` flags the axes on which some point fell between nodes. `seen` is scratch, with a place per node.
    """
    outcomes, dimensions, columns = points.shape
    corners, shares = np.empty(1 << dimensions, np.int64), np.empty(1 << dimensions)
    cells = axes[:-1].copy()
    for column in range(columns):
        begin = count
        for outcome in range(outcomes if live[column] else 0):
            corners[0], shares[0], used, left = 0, chances[outcome], 1, False
            for axis in range(dimensions):
                first, last, x = axes[axis], axes[axis + 1] - 1, points[outcome, axis, column]
                cell = cells[axis] = _cell(nodes, first, last, x, cells[axis])
                along = (x - nodes[cell]) / (nodes[cell + 1] - nodes[cell])
                left = left or along < -1e3 * SNAP or along > 1 + 1e3 * SNAP
                node = cell - first + (1 if along >= 1 - SNAP else 0)
                for k in range(used):
                    corners[k] = corners[k] * (last - first + 1) + node
                if SNAP < along < 1 - SNAP:
                    between[axis] = True
                    for k in range(used):
                        corners[used + k], shares[used + k] = corners[k] + 1, shares[k] * along
                        shares[k] *= 1 - along
                    used *= 2
            if left:
                outside[column] += chances[outcome]
            for k in range(used):
                at = seen[corners[k]]
                if begin <= at < count and indices[at] == corners[k]:
                    weights[at] += shares[k]
                else:
                    seen[corners[k]], indices[count], weights[count] = count, corners[k], shares[k]
                    count += 1
        ends[column] = count
    return count
