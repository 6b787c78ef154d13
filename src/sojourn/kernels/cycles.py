"""Which classes of a chain are closed, and their periods."""

import numpy as np

from sojourn.kernels.arrays import Ints, Mask
from sojourn.kernels.jit import inline, kernel


@inline
def _period(indptr: Ints, indices: Ints, root: int, depth: Ints, queue: Ints) -> int:
    """The greatest common divisor of the cycles in the closed class of `root`, where `depth` arrives zeroed."""
    queue[0], depth[root], head, tail, period = root, 1, 0, 1, 0
    while head < tail and period != 1:
        state, head = queue[head], head + 1
        for k in range(indptr[state], indptr[state + 1]):
            successor = indices[k]
            if depth[successor] == 0:
                depth[successor], queue[tail], tail = depth[state] + 1, successor, tail + 1
            else:
                length = depth[state] + 1 - depth[successor]
                while length:
                    period, length = length, period % length
    return period


@kernel
def find_periods(indptr: Ints, indices: Ints, roots: Ints, periods: Ints) -> None:
    """The period of each closed class, given one state of each."""
    depth, queue = np.zeros(len(indptr), dtype=np.int64), np.empty(len(indptr), dtype=np.int64)
    for at in range(len(roots)):
        periods[at] = _period(indptr, indices, roots[at], depth, queue)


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
def period_if_irreducible(indptr: Ints, indices: Ints, sweeps: int) -> int:
    """0 unless so many sweeps, up and down in turn, show that every state leads to state 0, and that leads to all."""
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
        return 0
    for other in range(1, n):
        flags[other] = False
    queue = np.empty(n + 1, dtype=indices.dtype)
    if _spread(indptr, indices, flags, n - 1, queue):
        return 0
    return 1 if indices[0] == 0 else _period(indptr, indices, 0, np.zeros(n, dtype=np.int64), queue)
