"""Which classes of a chain are closed, and their periods."""

import numpy as np

from sojourn.kernels.arrays import Ints, Mask
from sojourn.kernels.jit import inline, kernel


@kernel
def find_periods(indptr: Ints, indices: Ints, group: Ints, roots: Ints, periods: Ints) -> None:
    """The greatest common divisor of the cycles in each class, searched from its root. `periods` arrives zeroed."""
    depth, queue = np.zeros(len(group), dtype=np.int64), np.empty(len(group), dtype=np.int64)
    for at in range(len(roots)):
        queue[0], depth[roots[at]], head, tail, period = roots[at], 1, 0, 1, 0
        while head < tail and period != 1:
            state, head = queue[head], head + 1
            for k in range(indptr[state], indptr[state + 1]):
                successor = indices[k]
                if group[successor] != group[state]:
                    continue
                if depth[successor] == 0:
                    depth[successor], queue[tail], tail = depth[state] + 1, successor, tail + 1
                else:
                    length = depth[state] + 1 - depth[successor]
                    while length:
                        period, length = length, period % length
        periods[at] = period


@inline
def _spread(indptr: Ints, indices: Ints, reached: Mask, missing: int, behind: Ints) -> int:
    """One pass up the states, which reads memory in order. Only those reached after their turn wait in `behind`."""
    for turn in range(len(reached)):
        if not reached[turn]:
            continue
        state, waiting = np.uint64(turn), 0
        while missing:
            for k in range(indptr[state], indptr[state + np.uint64(1)]):
                successor = indices[k]
                new = not reached[successor]
                reached[successor], behind[np.uint64(waiting)] = True, successor
                waiting += int(new & (successor < turn))
                missing -= int(new)
            if not waiting:
                break
            waiting -= 1
            state = np.uint64(behind[np.uint64(waiting)])
    return missing


@kernel
def spread(indptr: Ints, indices: Ints, reached: Mask, missing: int) -> None:
    """Flag every state that the flagged ones lead to. `missing` counts those that are not flagged yet."""
    _spread(indptr, indices, reached, missing, np.empty(len(reached) + 1, dtype=indices.dtype))


@kernel
def plainly_irreducible(indptr: Ints, indices: Ints, sweeps: int) -> bool:
    """Whether so many sweeps, up and down in turn, show that every state leads to state 0; and that leads to all."""
    n = len(indptr) - 1
    flags, left = np.zeros(n, dtype=np.bool_), n - 1
    flags[0] = True
    for sweep in range(sweeps):
        before = left
        for at in range(n):
            state = np.uint64(n - 1 - at if sweep % 2 else at)
            if not flags[state]:
                for k in range(indptr[state], indptr[state + np.uint64(1)]):
                    if flags[indices[k]]:
                        flags[state], left = True, left - 1
                        break
        if left == 0 or left == before:
            break
    if left:
        return False
    for other in range(1, n):
        flags[other] = False
    return _spread(indptr, indices, flags, n - 1, np.empty(n + 1, dtype=indices.dtype)) == 0
