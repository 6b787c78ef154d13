"""Nested dissection by the levels of a breadth-first search."""

import numpy as np

from sojourn.kernels.arrays import Ints
from sojourn.kernels.jit import inline, kernel

_LEAF = 12  # a part this small is one block
_NARROW = 24  # a component whose levels are all this narrow is eliminated from end to end
_STRIDE = 4  # the states in each block of such a component


@inline
def _swap(order: Ints, position: Ints, here: int, there: int) -> None:
    first, second = order[here], order[there]
    order[here], order[there] = second, first
    position[first], position[second] = there, here


@inline
def _search(indptr: Ints, indices: Ints, order: Ints, position: Ints, low: int, high: int, levels: Ints) -> int:
    """Bring what `order[low]` reaches within `order[low:high]` to the front, level by level; count the levels."""
    levels[0], tail, count = low, low + 1, 0
    while levels[count] < tail:
        count += 1
        levels[count] = tail
        for at in range(levels[count - 1], tail):
            state = order[at]
            for k in range(indptr[state], indptr[state + 1]):
                there = np.int64(position[indices[k]]).item()
                if tail <= there < high:
                    _swap(order, position, tail, there)
                    tail += 1
    return count


@kernel
def dissect(indptr: Ints, indices: Ints, order: Ints, position: Ints, count: int, widest: int, lows: Ints) -> bool:
    """Rearrange `order[:count]` so that every separator follows the parts that it separates, on a symmetric pattern.

    Where a block begins, `lows` is set to where its descendants do. False once a block has over `widest` states.
    """
    levels, waiting = np.empty(count + 2, dtype=np.int64), np.empty((count + 2, 3), dtype=np.int64)
    waiting[0, 0], waiting[0, 1], waiting[0, 2], pending = 0, count, 1, 1
    while pending:
        pending -= 1
        low, high, outermost = waiting[pending, 0], waiting[pending, 1], waiting[pending, 2]
        if high - low <= _LEAF:
            if low < high:
                lows[low] = low
            continue
        depth = 0
        for again in range(2):  # the second search begins at the far end of the first
            if again:
                _swap(order, position, low, high - 1)
            depth = _search(indptr, indices, order, position, low, high, levels)
            if levels[depth] < high:
                waiting[pending, 0], pending, high = levels[depth], pending + 1, levels[depth]
        begin, end, best, broadest = low, high, np.inf, 0
        for level in range(depth):
            before, after = levels[level] - low, high - levels[level + 1]
            width = levels[level + 1] - levels[level]
            broadest = max(broadest, width)
            if 20 * min(before, after) >= high - low > _LEAF and width / (before * after) < best:
                begin, end, best = levels[level], levels[level + 1], width / (before * after)
        if outermost and broadest <= _NARROW:
            for at in range(low, high, _STRIDE):
                lows[at] = low
            continue
        if end - begin > widest:
            return False
        for step in range(min(end - begin, high - end)):
            _swap(order, position, begin + step, high - 1 - step)
        lows[high - (end - begin)] = low
        waiting[pending, 0], waiting[pending, 1], waiting[pending, 2] = low, begin, 0
        waiting[pending + 1, 0], waiting[pending + 1, 1], waiting[pending + 1, 2] = begin, high - (end - begin), 0
        pending += 2
    return True
