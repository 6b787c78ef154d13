"""Bayes' rule on sparse beliefs, and the alpha vectors that value them.

A batch of beliefs is three arrays `(starts, states, weights)`. `moves` and `sensor` have the same form, with one row
for each `state * n_actions + action`.
"""

import numpy as np

from sojourn.kernels.arrays import Array, Floats, Ints
from sojourn.kernels.jit import fused_kernel, inline, kernel

Sparse = tuple[Ints, Ints, Floats]

_TILE = 512  # vectors scored at a time, so that their columns stay in cache from one belief to the next


@inline
def _put_in_order(marked: Ints, count: int, marks: Array) -> None:
    """Sort `marked[:count]`, the places where `marks` is not 0: by a scan if they are many, else by Shell's sort."""
    if 32 * count >= len(marks):
        found = 0
        for place in range(len(marks)):
            if marks[place]:
                marked[found] = place
                found += 1
        return
    gap = count
    while gap > 1:
        gap = gap // 3 | 1
        for last in range(gap, count):
            item, hole = marked[last], last
            while hole >= gap and marked[hole - gap] > item:
                marked[hole] = marked[hole - gap]
                hole -= gap
            marked[hole] = item


@kernel
def branch(
    beliefs: Sparse, chosen: Ints, actions: Ints, wanted: Ints, moves: Sparse, sensor: Sparse, predicted: Floats,
    places: Ints, out: Sparse, observations: Ints, families: Ints,
) -> None:  # fmt: skip
    """The joint chances of next state and observation after `actions[i]` in belief `chosen[i]`.

    Each possible observation, or only `wanted[i]` if that is not -1, gives one row of `out` with its states in order.
    Those of i are rows `families[i]:families[i + 1]`. `predicted` and `places` are zeros, and are left so.
    """
    starts, states, weights = beliefs
    move_starts, successors, p = moves
    sensor_starts, signals, z = sensor
    out_starts, out_states, out_weights = out
    n_actions = (len(move_starts) - 1) // len(predicted)
    reached, seen = np.empty(len(predicted), np.int64), np.empty(len(places), np.int64)
    count = filled = 0
    out_starts[0] = families[0] = 0
    for i in range(len(chosen)):
        n_reached = n_seen = 0
        for k in range(starts[chosen[i]], starts[chosen[i] + 1]):
            row = states[k] * n_actions + actions[i]
            for entry in range(move_starts[row], move_starts[row + 1]):
                chance = weights[k] * p[entry]
                if predicted[successors[entry]] == 0 and chance > 0:
                    reached[n_reached] = successors[entry]
                    n_reached += 1
                predicted[successors[entry]] += chance
        _put_in_order(reached, n_reached, predicted)
        for state in reached[:n_reached]:
            row = state * n_actions + actions[i]
            for entry in range(sensor_starts[row], sensor_starts[row + 1]):
                if (wanted[i] < 0 or wanted[i] == signals[entry]) and predicted[state] * z[entry] > 0:
                    if places[signals[entry]] == 0:
                        seen[n_seen] = signals[entry]
                        n_seen += 1
                    places[signals[entry]] += 1
        _put_in_order(seen, n_seen, places)
        for signal in seen[:n_seen]:  # each count becomes the place where that row is being filled
            places[signal], filled = filled, filled + places[signal]
            observations[count] = signal
            count += 1
            out_starts[count] = filled
        for state in reached[:n_reached]:
            row = state * n_actions + actions[i]
            for entry in range(sensor_starts[row], sensor_starts[row + 1]):
                if (wanted[i] < 0 or wanted[i] == signals[entry]) and predicted[state] * z[entry] > 0:
                    place = places[signals[entry]]
                    out_states[place], out_weights[place] = state, predicted[state] * z[entry]
                    places[signals[entry]] += 1
            predicted[state] = 0
        for signal in seen[:n_seen]:
            places[signal] = 0
        families[i + 1] = count


@fused_kernel
def best_vectors(
    first: int, last: int, beliefs: Sparse, columns: Floats, count: int, best: Ints, values: Floats
) -> None:  # fmt: skip
    """The first of `columns[:, :count]` with the greatest product with each belief, and that product."""
    starts, states, weights = beliefs
    scores = np.empty(_TILE)
    for i in range(first, last):
        values[i] = -np.inf
    for low in range(0, count, _TILE):
        width = min(_TILE, count - low)
        for i in range(first, last):
            for j in range(width):
                scores[j] = 0
            k, end = starts[i], starts[i + 1]
            while k + 4 <= end:  # four states a pass, to load and store the scores less often
                w0, w1, w2, w3 = weights[k], weights[k + 1], weights[k + 2], weights[k + 3]
                c0, c1 = columns[states[k], low:], columns[states[k + 1], low:]
                c2, c3 = columns[states[k + 2], low:], columns[states[k + 3], low:]
                for j in range(width):
                    scores[j] += w0 * c0[j] + w1 * c1[j] + w2 * c2[j] + w3 * c3[j]
                k += 4
            for rest in range(k, end):
                w0, c0 = weights[rest], columns[states[rest], low:]
                for j in range(width):
                    scores[j] += w0 * c0[j]
            top, better = values[i], 0
            for j in range(width):
                better += scores[j] > top
            if better:
                for j in range(width):
                    if scores[j] > top:
                        top, best[i] = scores[j], low + j
                values[i] = top


@kernel
def back_up_vectors(
    first: int, last: int, actions: Ints, plans: Ints, vectors: Floats, moves: Sparse, sensor: Sparse, r: Floats,
    gamma: float, roundoff: float, out: Floats,
) -> None:  # fmt: skip
    """`out[i]`: the value of `actions[i]` and then `vectors[plans[i, observation]]`, less `roundoff` of each term."""
    move_starts, successors, p = moves
    sensor_starts, signals, z = sensor
    n, n_actions = r.shape
    later = np.empty(n)
    for i in range(first, last):
        for state in range(n):
            row, total = state * n_actions + actions[i], 0.0
            for entry in range(sensor_starts[row], sensor_starts[row + 1]):
                value = vectors[plans[i, signals[entry]], state]
                total += z[entry] * (value - roundoff * abs(value))
            later[state] = total
        for state in range(n):
            row, total = state * n_actions + actions[i], 0.0
            for entry in range(move_starts[row], move_starts[row + 1]):
                total += p[entry] * later[successors[entry]]
            out[i, state] = r[state, actions[i]] + gamma * total
