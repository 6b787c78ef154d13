"""Searches of the transition graph. Each takes time in proportion to the entries that it may visit."""

import numpy as np

from sojourn.kernels.arrays import Ints, Mask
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
    queue = np.empty(len(distance), dtype=np.int64)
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
    queue = np.empty(len(choices), dtype=np.int64)
    tail = 0
    for state in range(len(choices)):
        if choices[state] == 0:
            queue[tail] = state
            tail += 1
    while tail:
        tail -= 1
        lost = queue[tail]
        for k in range(starts[lost], starts[lost + 1]):
            pair = sources[k]
            if allowed[pair]:
                allowed[pair] = False
                choices[owner[pair]] -= 1
                if choices[owner[pair]] == 0:
                    queue[tail] = owner[pair]
                    tail += 1


@kernel
def label_components(offsets: Ints, indptr: Ints, indices: Ints, allowed: Mask, component: Ints) -> int:
    """Tarjan's strongly connected components over the allowed pairs; no arrow leads to a higher number."""
    n = len(offsets) - 1
    entered = np.zeros(n, dtype=np.int64)  # the order of first visits, from 1
    lowest = np.empty(n, dtype=np.int64)
    path, waiting = np.empty(n, dtype=np.int64), np.empty(n, dtype=np.int64)
    next_pair, next_entry = np.empty(n, dtype=np.int64), np.empty(n, dtype=np.int64)
    visits = count = depth = pending = 0
    for root in range(n):
        fresh = root if entered[root] == 0 else -1
        while fresh >= 0 or depth:
            if fresh >= 0:
                visits += 1
                entered[fresh] = lowest[fresh] = visits
                component[fresh] = -1
                path[depth] = waiting[pending] = fresh
                next_pair[depth], next_entry[depth] = offsets[fresh], indptr[offsets[fresh]]
                depth, pending, fresh = depth + 1, pending + 1, -1
            state, pair, k = path[depth - 1], next_pair[depth - 1], next_entry[depth - 1]
            while fresh < 0 and pair < offsets[state + 1]:
                if k == indptr[pair + 1] or not allowed[pair]:
                    pair, k = pair + 1, np.int64(indptr[pair + 1])
                    continue
                successor = int(indices[k])
                k += 1
                if entered[successor] == 0:
                    fresh = successor
                elif component[successor] < 0:
                    lowest[state] = min(lowest[state], entered[successor])
            next_pair[depth - 1], next_entry[depth - 1] = pair, k
            if fresh >= 0:
                continue
            depth -= 1
            if depth:
                lowest[path[depth - 1]] = min(lowest[path[depth - 1]], lowest[state])
            if lowest[state] == entered[state]:
                while component[state] < 0:
                    pending -= 1
                    component[waiting[pending]] = count
                count += 1
    return count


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
