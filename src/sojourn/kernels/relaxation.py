"""Greedy backups in place, over blocks of consecutive states, skipping blocks whose successors have not moved."""

from typing import Any

import numpy as np

from sojourn.kernels.arrays import Floats, Ints, Mask
from sojourn.kernels.jit import fused_inline, fused_kernel, kernel
from sojourn.kernels.prefetch import prefetch

BLOCK = 32
WATCHED = 32  # a block that depends on more blocks than this is never skipped

# The columns of a block's record.
MOVED = 0  # when its drift last passed the tolerance
VISITED = 1  # when it was last backed up
CALM = 2  # the visits since it last changed an action

_CHECK_EVERY = 8  # a calm block tries its other actions only on every so many visits, and on its last


@fused_inline
def _q(pair: int, indptr: Ints, indices: Ints, p: Floats, r: Floats, gamma: float, v: Floats) -> float:
    q = r[pair]
    for k in range(indptr[pair], indptr[pair + 1]):
        q += (gamma * p[k]) * v[indices[k]]  # in this order, a value just written waits for one operation only
    return q


@fused_inline
def _q_repeated(
    state: Any, pair: int, indptr: Ints, indices: Ints, p: Floats, r: Floats, gamma: float, v: Floats
) -> float:
    """The value of repeating the pair until it leads elsewhere, unless that takes too long to compute safely."""
    total = stay = 0.0
    for k in range(indptr[pair], indptr[pair + 1]):
        own = p[k] if indices[k] == state else 0.0
        stay += own
        total += (p[k] - own) * v[indices[k]]
    q, leave = r[pair] + gamma * total, 1.0 - gamma * stay
    return q * (1.0 / leave) if leave > 1e-6 else q + gamma * stay * v[state]


@fused_kernel
def sweep_in_place(offsets: Ints, indptr: Ints, indices: Ints, p: Floats, r: Floats, gamma: float, v: Floats) -> None:
    for state in range(len(v)):
        best = -np.inf
        for pair in range(offsets[state], offsets[state + 1]):
            best = max(best, _q_repeated(state, pair, indptr, indices, p, r, gamma, v))
        v[state] = best


@kernel
def list_dependencies(
    first: int, last: int, offsets: Ints, indptr: Ints, indices: Ints, counts: Ints, watched: Ints, looping: Mask
) -> None:
    """`watched[b, :counts[b]]` are the blocks that block b may lead to; a count over WATCHED means too many.

    `looping` flags the blocks in which some state may stay where it is.
    """
    n = len(offsets) - 1
    seen_by = np.full(len(counts), -1)
    for block in range(first, last):
        count, loops = 0, False
        for state in range(block * BLOCK, min(block * BLOCK + BLOCK, n)):
            for k in range(indptr[offsets[state]], indptr[offsets[state + 1]]):
                loops |= indices[k] == state
                other = indices[k] // BLOCK
                if count <= WATCHED and seen_by[other] != block:
                    seen_by[other] = block
                    watched[block, min(count, WATCHED - 1)] = other
                    count += 1
        counts[block], looping[block] = count, loops


@kernel
def flag_shared(counts: Ints, watched: Ints, part: Ints, shared: Mask) -> None:
    """Flag the blocks that a block of another part reads, and those whose own reads are not known."""
    for block in range(len(counts)):
        if counts[block] > WATCHED:
            shared[block] = True
            continue
        for at in range(counts[block]):
            shared[watched[block, at]] |= part[watched[block, at]] != part[block]


@fused_kernel
def relax(
    blocks: Ints, clock: int, backwards: Mask, arrival: float, counts: Ints, watched: Ints, looping: Mask,
    records: Ints, drift: Floats, offsets: Ints, indptr: Ints, indices: Ints, p: Floats, r: Floats, gamma: float,
    tol: float, v: Floats, policy: Ints,
) -> tuple[int, int, float, float]:  # fmt: skip
    """Visit `blocks` in turn from time `clock`. Returns the visits, new actions, and largest and summed change.

    A block wakes those that lead to it when it has drifted by `tol`; the first time, by `arrival`.
    """
    n, one = len(offsets) - 1, np.uint32(1)
    visits, switches, largest, summed = 0, 0, 0.0, 0.0
    for block in blocks:
        stale = counts[block] > WATCHED
        for at in range(0 if stale else counts[block]):
            stale |= records[watched[block, at], MOVED] >= records[block, VISITED]
        calm = records[block, CALM]
        checked = calm <= 2 or (calm - 1) % _CHECK_EVERY == 0
        if checked and not stale:
            continue
        greedy = calm < 2 or calm % _CHECK_EVERY == 0 or not stale
        visits += 1
        first, last = block * BLOCK, min(block * BLOCK + BLOCK, n)
        start, stride = (last - 1, -1) if backwards[block] else (first, 1)
        change, switched, loops = 0.0, 0, looping[block]
        if greedy or loops:
            for at in range(last - first):
                state = np.uint64(start + stride * at)
                best, held = -np.inf, policy[state]
                choice = held
                for pair in range(offsets[state] if greedy else held, offsets[state + one] if greedy else held + one):
                    if loops:
                        q = _q_repeated(state, pair, indptr, indices, p, r, gamma, v)
                    else:
                        q = _q(pair, indptr, indices, p, r, gamma, v)
                    if q > best:
                        best, choice = q, pair
                switched += choice != held
                change = max(change, abs(best - v[state]))
                v[state], policy[state] = best, choice
        else:
            for at in range(last - first):
                state = np.uint64(start + stride * at)
                best = _q(policy[state], indptr, indices, p, r, gamma, v)
                change = max(change, abs(best - v[state]))
                v[state] = best
        switches, largest, summed = switches + switched, max(largest, change), summed + change
        records[block, VISITED] = clock + visits
        records[block, CALM] = 0 if switched else calm + 1 if stale else _CHECK_EVERY + 1
        drift[block] += change
        if drift[block] > (tol if records[block, MOVED] else arrival):
            records[block, MOVED], drift[block] = clock + visits, 0.0
    return visits, switches, largest, summed


@kernel
def downstream_order(offsets: Ints, indptr: Ints, indices: Ints, order: Ints) -> bool:
    """All states, each after those that lead to it where no cycle prevents that, and otherwise breadth first.

    Gives up, with False, on a graph that has cycles and spreads so fast that no order keeps neighbours together.
    """
    n = len(order)
    waiting = np.zeros(n, dtype=np.int64)  # arrows from states not yet placed; negative once placed
    for state in range(n):
        for k in range(indptr[offsets[state]], indptr[offsets[state + 1]]):
            waiting[indices[k]] += indices[k] != state
    found, is_found = np.empty(n + 1, dtype=order.dtype), np.zeros(n, dtype=np.bool_)
    placed = listed = oldest = root = 0
    for state in range(n):
        if waiting[state] == 0:
            order[placed], waiting[state] = state, -1
            placed += 1
    for done in range(n):
        if done == placed:
            if listed - placed > n // 4 + 64:
                return False
            while oldest < listed and waiting[found[oldest]] < 0:
                oldest += 1
            while oldest == listed and waiting[root] < 0:
                root += 1
            order[placed] = found[oldest] if oldest < listed else root
            waiting[order[placed]] = -1
            placed += 1
        state = order[done]
        prefetch(offsets, order[min(done + 6, placed - 1)])  # each step of the chain of look-ups, ahead of the next
        prefetch(indptr, offsets[order[min(done + 4, placed - 1)]])
        prefetch(indices, indptr[offsets[order[min(done + 2, placed - 1)]]])
        for k in range(indptr[offsets[state]], indptr[offsets[state + 1]]):
            successor = indices[k]
            found[listed] = successor
            listed += not is_found[successor]
            is_found[successor] = True
            waiting[successor] -= 1
            if waiting[successor] == 0:
                order[placed], waiting[successor] = successor, -1
                placed += 1
    return True
