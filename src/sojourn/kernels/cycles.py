"""Which classes of a chain are closed, and their periods."""

import numpy as np

from sojourn.kernels.arrays import Ints, Mask
from sojourn.kernels.jit import kernel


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


@kernel
def spread(indptr: Ints, indices: Ints, reached: Mask) -> int:
    """Flag every state that the flagged ones lead to, and count them all. Stops as soon as that is everyone."""
    n, head, tail = len(reached), 0, 0
    queue = np.empty(n + 1, dtype=indices.dtype)
    for state in range(n):
        if reached[state]:
            queue[tail], tail = state, tail + 1
    while head < tail < n:
        for k in range(indptr[queue[head]], indptr[queue[head] + 1]):
            if not reached[indices[k]]:
                reached[indices[k]], queue[tail], tail = True, indices[k], tail + 1
        head += 1
    return tail


@kernel
def all_return(indptr: Ints, indices: Ints, sweeps: int) -> bool:
    """Whether so many sweeps, up and down in turn, show that every state leads to state 0."""
    n = len(indptr) - 1
    returns, left = np.zeros(n, dtype=np.bool_), n - 1
    returns[0] = True
    for sweep in range(sweeps):
        before = left
        for at in range(n):
            state = n - 1 - at if sweep % 2 else at
            if not returns[state]:
                for k in range(indptr[state], indptr[state + 1]):
                    if returns[indices[k]]:
                        returns[state], left = True, left - 1
                        break
        if left in (0, before):
            break
    return left == 0
