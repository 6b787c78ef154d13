"""Searches of the transition graph. Each takes time in proportion to the entries that it may visit."""

import numpy as np

from sojourn.kernels.arrays import Floats, Ints, Mask
from sojourn.kernels.jit import kernel


@kernel
def list_incoming(indptr: Ints, indices: Ints, allowed: Mask, starts: Ints, sources: Ints) -> None:
    """Fill `sources[starts[s]:starts[s + 1]]` with the allowed pairs that may lead to s. `starts` arrives zeroed."""
    for pair in range(len(allowed)):
        if allowed[pair]:
            for k in range(indptr[pair], indptr[pair + 1]):
                starts[indices[k]] += 1
    for state in range(1, len(starts)):
        starts[state] += starts[state - 1]
    for pair in range(len(allowed) - 1, -1, -1):
        if allowed[pair]:
            for k in range(indptr[pair], indptr[pair + 1]):
                starts[indices[k]] -= 1
                sources[starts[indices[k]]] = pair


@kernel
def spread_back(starts: Ints, sources: Ints, owner: Ints, allowed: Mask, distance: Ints) -> None:
    """Breadth-first from the states at distance 0, against the arrows. States out of reach keep distance -1."""
    queue = np.empty(len(distance), dtype=owner.dtype)
    head = tail = 0
    for state in range(len(distance)):
        if distance[state] == 0:
            queue[tail] = state
            tail += 1
    while head < tail:
        reached = queue[head]
        head += 1
        for k in range(starts[reached], starts[reached + 1]):
            pair = sources[k]
            if allowed[pair] and distance[owner[pair]] < 0:
                distance[owner[pair]] = distance[reached] + 1
                queue[tail] = owner[pair]
                tail += 1


@kernel
def prune(starts: Ints, sources: Ints, owner: Ints, allowed: Mask, choices: Ints) -> None:
    """Forbid every pair that may lead to a state with no `choices` left, and go on from those that this empties."""
    queue = np.empty(len(choices), dtype=owner.dtype)
    head = tail = 0
    for state in range(len(choices)):
        if choices[state] == 0:
            queue[tail] = state
            tail += 1
    while head < tail:
        lost = queue[head]
        head += 1
        for k in range(starts[lost], starts[lost + 1]):
            pair = sources[k]
            if allowed[pair]:
                allowed[pair] = False
                choices[owner[pair]] -= 1
                if choices[owner[pair]] == 0:
                    queue[tail] = owner[pair]
                    tail += 1


@kernel
def order_components(
    offsets: Ints, indptr: Ints, indices: Ints, allowed: Mask, backwards: bool, rank: Ints, order: Ints, starts: Ints
) -> int:
    """Pearce's strongly connected components over the allowed pairs; no arrow leads to a later one.

    Component c is `order[starts[c]:starts[c + 1]]`, in depth-first post-order. `rank` arrives zeroed, and ends as
    n + 1 + c. The search begins at the last state if `backwards`.
    """
    n = len(rank)
    path, waiting = np.empty((n, 4), dtype=rank.dtype), np.empty(n, dtype=rank.dtype)
    visits = count = done = depth = pending = starts[0] = 0
    for root in range(n):
        state = np.int64(n - 1 - root if backwards else root)
        if rank[state]:
            continue
        visits += 1
        rank[state] = low = visits
        pair, k, stop = np.int64(offsets[state]), np.int64(0), np.int64(0)
        while True:
            if k < stop:
                successor = indices[k]
                k += 1
                if rank[successor]:
                    low = min(low, np.int64(rank[successor]).item())
                    continue
                path[depth, 0], path[depth, 1], path[depth, 2], path[depth, 3] = state, pair, k, low
                depth, visits, state = depth + 1, visits + 1, np.int64(successor)
                rank[state] = low = visits
                pair, stop = np.int64(offsets[state]), k
            elif pair < offsets[state + 1]:
                if allowed[pair]:
                    k, stop = np.int64(indptr[pair]), np.int64(indptr[pair + 1])
                pair += 1
            else:
                waiting[pending] = state
                pending += 1
                if low < rank[state]:
                    rank[state] = low
                else:
                    top = pending
                    while pending and rank[waiting[pending - 1]] >= low:
                        pending -= 1
                    for at in range(pending, top):
                        order[done], rank[waiting[at]] = waiting[at], n + 1 + count
                        done += 1
                    count += 1
                    starts[count] = done
                if depth == 0:
                    break
                depth -= 1
                low = np.int64(min(path[depth, 3], rank[state])).item()
                state, pair, k = np.int64(path[depth, 0]), np.int64(path[depth, 1]), np.int64(path[depth, 2])
                stop = np.int64(indptr[pair])
    return count


@kernel
def count_flags(offsets: Ints, flags: Mask, counts: Ints) -> None:
    """How many pairs of each state are flagged."""
    for state in range(len(counts)):
        count = 0
        for pair in range(offsets[state], offsets[state + 1]):
            count += int(flags[pair])
        counts[state] = count


@kernel
def list_owners(offsets: Ints, owner: Ints) -> None:
    for state in range(len(offsets) - 1):
        for pair in range(offsets[state], offsets[state + 1]):
            owner[pair] = state


@kernel
def copy_pairs(
    offsets: Ints, indptr: Ints, indices: Ints, p: Floats, r: Floats, kept: Mask, node: Ints, new_offsets: Ints,
    new_indptr: Ints, new_indices: Ints, new_p: Floats, new_r: Floats,
) -> tuple[int, int]:  # fmt: skip
    """Copy the kept pairs, leading to each successor's `node`, and count them and their entries.

    States that keep no pair drop out.
    """
    states = pairs = copied = new_offsets[0] = new_indptr[0] = 0
    for state in range(len(node)):
        for pair in range(offsets[state], offsets[state + 1]):
            if kept[pair]:
                for k in range(indptr[pair], indptr[pair + 1]):
                    new_indices[copied], new_p[copied] = node[indices[k]], p[k]
                    copied += 1
                new_r[pairs] = r[pair]
                pairs += 1
                new_indptr[pairs] = copied
        if pairs > new_offsets[states]:
            states += 1
            new_offsets[states] = pairs
    return pairs, copied


@kernel
def flag_staying(offsets: Ints, indptr: Ints, indices: Ints, group: Ints, out: Mask) -> None:
    """Clear the flag of each pair that may leave its own state's group."""
    for state in range(len(offsets) - 1):
        for pair in range(offsets[state], offsets[state + 1]):
            if out[pair]:
                for k in range(indptr[pair], indptr[pair + 1]):
                    if group[indices[k]] != group[state]:
                        out[pair] = False
                        break


@kernel
def flag_loops(offsets: Ints, indptr: Ints, indices: Ints, out: Mask) -> None:
    """Clear the flag of each pair that may leave its own state."""
    for state in range(len(offsets) - 1):
        for pair in range(offsets[state], offsets[state + 1]):
            for k in range(indptr[pair], indptr[pair + 1]):
                if indices[k] != state:
                    out[pair] = False
                    break


@kernel
def choose_closer(
    offsets: Ints, indptr: Ints, indices: Ints, p: np.ndarray, allowed: Mask, distance: Ints, policy: Ints
) -> None:
    """In each state at a positive distance, of the allowed pairs that may come closer, the one that does so most."""
    for state in range(len(distance)):
        if distance[state] > 0:
            best = np.inf
            for pair in range(offsets[state], offsets[state + 1]):
                if allowed[pair]:
                    closer, change = False, 0.0
                    for k in range(indptr[pair], indptr[pair + 1]):
                        there = distance[indices[k]]
                        closer = closer or 0 <= there < distance[state]
                        change += p[k] * (there - distance[state] if there >= 0 else 1)
                    if closer and change < best:
                        best, policy[state] = change, pair
