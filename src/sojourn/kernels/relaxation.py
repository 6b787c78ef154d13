"""Greedy backups in place, over blocks of consecutive states, skipping blocks whose successors have not moved."""

import numpy as np

from sojourn.kernels.arrays import Floats, Ints, Mask
from sojourn.kernels.jit import kernel

BLOCK = 32
WATCHED = 16  # a block that depends on more blocks than this is never skipped


@kernel
def list_dependencies(offsets: Ints, indptr: Ints, indices: Ints, counts: Ints, watched: Ints) -> None:
    """`watched[b, :counts[b]]` are the blocks that block b may lead to; a count over WATCHED means too many."""
    n = len(offsets) - 1
    seen_by = np.full(len(counts), -1)
    for block in range(len(counts)):
        count = 0
        for k in range(indptr[offsets[block * BLOCK]], indptr[offsets[min(block * BLOCK + BLOCK, n)]]):
            other = indices[k] // BLOCK
            if seen_by[other] != block:
                seen_by[other] = block
                if count == WATCHED:
                    count += 1
                    break
                watched[block, count] = other
                count += 1
        counts[block] = count


@kernel
def relax(
    blocks: Ints, backwards: Mask, counts: Ints, watched: Ints, moved: Ints, visited: Ints, drift: Floats, clock: int,
    offsets: Ints, indptr: Ints, indices: Ints, p: Floats, r: Floats, gamma: float, tol: float, v: Floats, policy: Ints,
) -> tuple[int, int, float]:  # fmt: skip
    """Visit `blocks` in turn, from time `clock`. A state's loop is solved, not iterated.

    `moved[b]` is when block b's `drift` last passed `tol`, and `visited[b]` when it was last backed up.
    Returns the blocks visited, the actions changed and the largest change of value.
    """
    n = len(offsets) - 1
    visits = switches = 0
    largest = 0.0
    for block in blocks:
        stale = counts[block] > WATCHED
        for at in range(0 if stale else counts[block]):
            stale |= moved[watched[block, at]] >= visited[block]
        if not stale:
            continue
        visits += 1
        visited[block] = clock + visits
        first, last = block * BLOCK, min(block * BLOCK + BLOCK, n)
        start, stride = (last - 1, -1) if backwards[block] else (first, 1)
        change = 0.0
        for at in range(last - first):
            state = np.uint64(start + stride * at)
            best, choice = -np.inf, policy[state]
            for pair in range(offsets[state], offsets[state + np.uint64(1)]):
                total = stay = 0.0
                for k in range(indptr[pair], indptr[pair + 1]):
                    if indices[k] == state:
                        stay += p[k]
                    else:
                        total += p[k] * v[indices[k]]
                q = r[pair] + gamma * total
                if stay:
                    leave = 1.0 - gamma * stay
                    q = q / leave if leave > 1e-6 else q + gamma * stay * v[state]
                if q > best:
                    best, choice = q, pair
            step = abs(best - v[state])
            switches += choice != policy[state] and step > tol
            change = max(change, step)
            v[state], policy[state] = best, choice
        largest = max(largest, change)
        drift[block] += change
        if drift[block] > tol:
            moved[block], drift[block] = clock + visits, 0.0
    return visits, switches, largest


@kernel
def breadth_first(offsets: Ints, indptr: Ints, indices: Ints, component: Ints, order: Ints) -> None:
    """All states, each component breadth first, so that neighbours end up near each other."""
    seen = np.zeros(len(order), dtype=np.bool_)
    head = tail = 0
    for root in range(len(order)):
        if not seen[root]:
            seen[root], order[tail] = True, root
            tail += 1
        while head < tail:
            state = order[head]
            head += 1
            for k in range(indptr[offsets[state]], indptr[offsets[state + 1]]):
                if not seen[indices[k]] and component[indices[k]] == component[state]:
                    seen[indices[k]], order[tail] = True, indices[k]
                    tail += 1
