"""Bounds that follow from convexity: a belief as a mixture of known ones, and a vector under a mixture of others.

The simplex method only proposes a mixture. What is returned is computed from the mixture itself, so it holds however
well or badly that search went.
"""

import numpy as np

from sojourn.kernels.arrays import Floats, Ints
from sojourn.kernels.beliefs import Sparse
from sojourn.kernels.jit import fused_inline, fused_kernel

Simplex = tuple[Floats, Floats, Floats, Ints, Floats]

_LEAST_PIVOT = 1e-10
_LEAST_GAIN = 1e-13
_LEAST_TERM = 1e-9  # a smaller share of a belief is not worth a term of its own


@fused_inline
def _pack(rows: int, count: int, pivots: int, space: Simplex) -> float:
    """Maximise `gains @ x` over x >= 0 with `table[:rows, :count] @ x <= 1`, by the revised simplex method.

    On return `x[basis[i]]` is `inverse[i, rows]` wherever `basis[i] >= 0`, and `inverse[rows, :rows]` are the prices.
    """
    table, gains, inverse, basis, scores = space
    for i in range(rows + 1):
        for k in range(rows):
            inverse[i, k] = i == k
        inverse[i, rows], basis[i] = i < rows, -1
    for _ in range(pivots):
        for j in range(count):
            scores[j] = gains[j]
        entering, best = -1, _LEAST_GAIN * inverse[rows, rows]
        for i in range(rows):
            price = inverse[rows, i]
            if price != 0:
                for j in range(count):
                    scores[j] -= price * table[i, j]
            if -price > best:
                entering, best = count + i, -price
        for j in range(count):
            if scores[j] > best:
                entering, best = j, scores[j]
        if entering < 0:
            break
        for k in range(rows):
            scores[k] = table[k, entering] if entering < count else k == entering - count
        leaving, step = -1, np.inf
        for i in range(rows):
            slope = 0.0
            for k in range(rows):
                slope += inverse[i, k] * scores[k]
            inverse[i, rows + 1] = slope
            if slope > _LEAST_PIVOT and inverse[i, rows] < step * slope:
                leaving, step = i, inverse[i, rows] / slope
        if leaving < 0:
            break
        inverse[rows, rows + 1], scale = -best, 1 / inverse[leaving, rows + 1]
        for k in range(rows + 1):
            scores[k] = inverse[leaving, k] * scale
        for i in range(rows + 1):
            slope = inverse[i, rows + 1]
            for k in range(rows + 1):
                inverse[i, k] -= slope * scores[k]
        for k in range(rows + 1):
            inverse[leaving, k] = scores[k]
        basis[leaving] = entering if entering < count else -1
    return inverse[rows, rows]


@fused_inline
def _best_point(states: Ints, held: Floats, points: Sparse, anchors: Ints, gains: Floats, reach: Floats) -> int:
    """The one point of which the belief holds the most valuable multiple: the sawtooth rule. -1 if there is none."""
    starts, members, weights = points
    best, chosen = 0.0, -1
    for state in states:
        for point in range(anchors[state], anchors[state + 1]):
            if held[state] * reach[point] <= best:
                break
            needed, multiple = best / gains[point], np.inf
            for k in range(starts[point], starts[point + 1]):
                if held[members[k]] < multiple * weights[k]:
                    multiple = held[members[k]] / weights[k]
                    if multiple <= needed:
                        break
            if multiple > needed:
                best, chosen = multiple * gains[point], point
    return chosen


@fused_inline
def _tabulate(
    states: Ints, inverse_held: Floats, row_of: Ints, points: Sparse, anchors: Ints, gains: Floats, space: Simplex,
    listed: Ints, multiples: Floats,
) -> int:  # fmt: skip
    """Give each point that fits within the belief a column, scaled to the most that the belief holds of it."""
    starts, members, weights = points
    table, count = space[0], 0
    for state in states:
        for point in range(anchors[state], anchors[state + 1]):
            most = 0.0
            for k in range(starts[point], starts[point + 1]):
                most = max(most, weights[k] * inverse_held[members[k]])
                if most > 1e200:
                    break
            if most <= 1e200:
                multiple = 1 / most
                for i in range(len(states)):
                    table[i, count] = 0
                for k in range(starts[point], starts[point + 1]):
                    table[row_of[members[k]], count] = weights[k] * inverse_held[members[k]] * multiple
                listed[count], multiples[count], space[1][count] = point, multiple, gains[point] * multiple
                count += 1
    return count


@fused_kernel
def propose_mixtures(
    first: int, last: int, beliefs: Sparse, points: Sparse, anchors: Ints, gains: Floats, reach: Floats, widest: int,
    chosen: Ints, amounts: Floats, gained: Floats,
) -> None:  # fmt: skip
    """Multiples of points that each belief holds, for the greatest sum of `gains`; `gained` is that sum.

    They go to the belief's own places in `chosen` and `amounts`. Up to `widest` states the mixture is the best one;
    beyond, it is the best single point. Points `anchors[s]:anchors[s + 1]` are heaviest in s, in falling order of
    `reach`, which is the gain per unit of that weight.
    """
    starts, states, weights = beliefs
    n, size = len(anchors) - 1, len(gains) + widest + 2
    held, inverse_held, row_of = np.zeros(n), np.full(n, np.inf), np.zeros(n, np.int64)
    listed, multiples = np.empty(size, np.int64), np.empty(size)
    inverse, basis = np.empty((widest + 1, widest + 2)), np.empty(widest + 1, np.int64)
    space = np.empty((widest, size)), np.empty(size), inverse, basis, np.empty(size)
    for i in range(first, last):
        low, high = starts[i], starts[i + 1]
        for k in range(low, high):
            held[states[k]], row_of[states[k]] = weights[k], k - low
            inverse_held[states[k]] = 1 / max(weights[k], 1e-250)
        if high - low <= widest:
            count = _tabulate(states[low:high], inverse_held, row_of, points, anchors, gains, space, listed, multiples)
            gained[i] = _pack(high - low, count, 4 * (high - low) + 8, space)
            for row in range(high - low):
                if basis[row] >= 0 and inverse[row, high - low] > 0:
                    chosen[low + row] = listed[basis[row]]
                    amounts[low + row] = inverse[row, high - low] * multiples[basis[row]]
        else:
            point = _best_point(states[low:high], held, points, anchors, gains, reach)
            if point >= 0:
                multiple = np.inf
                for k in range(points[0][point], points[0][point + 1]):
                    multiple = min(multiple, held[points[1][k]] / points[2][k])
                chosen[low], amounts[low], gained[i] = point, multiple, multiple * gains[point]
        for k in range(low, high):
            held[states[k]], inverse_held[states[k]] = 0, np.inf


@fused_kernel
def settle_mixtures(
    beliefs: Sparse, nodes: Sparse, q: Floats, n: int, roundoff: float, widest: int, chosen: Ints, amounts: Floats,
    terms: Sparse, rest: Floats, bounds: Floats,
) -> None:  # fmt: skip
    """Scale each proposed mixture of nodes until its belief surely holds it, and leave the remainder to the corners.

    The nodes may have no state that the belief lacks.
    Row i of `terms` gets the nodes and their amounts; a belief over at most `widest` states has its corners there too.
    What else the corners are worth goes to `rest[i]`, rounding included, and `bounds[i]` is the total for each action.
    """
    starts, states, weights = beliefs
    node_starts, members, node_weights = nodes
    term_starts, term_nodes, term_amounts = terms
    used, filled = np.zeros(n), 0
    term_starts[0] = 0
    for i in range(len(starts) - 1):
        low, high = starts[i], starts[i + 1]
        scale, mass = 1.0, 0.0
        for term in range(low, high):
            if amounts[term] > 0:
                for k in range(node_starts[chosen[term]], node_starts[chosen[term] + 1]):
                    used[members[k]] += amounts[term] * node_weights[k]
        for k in range(low, high):
            mass += weights[k]
            if used[states[k]] > 1e-280:
                scale = min(scale, weights[k] / used[states[k]])
        scale *= 1 - roundoff
        for term in range(low, high):
            if amounts[term] > 0:
                term_nodes[filled], term_amounts[filled] = chosen[term], amounts[term] * scale
                filled += 1
        for k in range(low, high):
            state = states[k]
            left, used[state] = weights[k] - scale * used[state], 0
            if high - low <= widest and left > _LEAST_TERM * mass:
                term_nodes[filled], term_amounts[filled], left = state, left, 0.0
                filled += 1
            for action in range(q.shape[1]):
                rest[i, action] += left * q[state, action] + roundoff * weights[k] * abs(q[state, action])
        term_starts[i + 1] = filled
        for action in range(q.shape[1]):
            total = rest[i, action]
            for term in range(term_starts[i], filled):
                total += term_amounts[term] * q[term_nodes[term], action]
            bounds[i, action] = total


@fused_kernel
def tighten(
    pairs: Ints, spans: Ints, terms: Sparse, rest: Floats, r: Floats, gamma: float, roundoff: float, sweeps: int,
    enough: float, q: Floats,
) -> float:  # fmt: skip
    """Back up `pairs` in place through their mixtures, which are rows `spans[pair]` of `terms`.

    Stops early once `q` falls by `enough` or less. Returns the largest fall in the last sweep.
    """
    term_starts, term_nodes, amounts = terms
    n_actions, fall = q.shape[1], 0.0
    for _ in range(sweeps):
        fall = 0.0
        for pair in pairs:
            node, taken, later = pair // n_actions, pair % n_actions, 0.0
            for edge in range(spans[pair, 0], spans[pair, 1]):
                best = -np.inf
                for action in range(n_actions):
                    total = rest[edge, action]
                    for term in range(term_starts[edge], term_starts[edge + 1]):
                        total += amounts[term] * q[term_nodes[term], action]
                    best = max(best, total)
                later += best
            value = r[node, taken] + gamma * later
            value += roundoff * abs(value)
            if value < q[node, taken]:
                fall, q[node, taken] = max(fall, q[node, taken] - value), value
        if fall <= enough:
            break
    return fall


@fused_kernel
def prune(
    vectors: Floats, allowance: float, kept: Ints, count: int, first: int, last: int, done: Ints
) -> tuple[int, float]:
    """Add to `kept[:count]` until no vector in `first:last` rises more than about `allowance` above them all.

    `done` flags the vectors that are kept or dropped. Returns the new count, and the most by which a vector that was
    dropped can exceed the kept ones, at any belief.
    """
    total, n = vectors.shape
    size, loss = total + n + 2, 0.0
    table, inverse, basis = np.empty((n, size)), np.empty((n + 1, n + 2)), np.empty(n + 1, np.int64)
    space = table, np.ones(size), inverse, basis, np.empty(size)
    for i in range(first, last):
        while not done[i]:
            excess, spread = np.inf, 1e-300
            for j in range(count):
                rise = -np.inf
                for state in range(n):
                    table[state, j] = vectors[i, state] - vectors[kept[j], state]
                    rise, spread = max(rise, table[state, j]), max(spread, abs(table[state, j]))
                excess = min(excess, rise)
                if excess <= 0:
                    break
            if excess > 0:  # a game: the kept vectors mix to stay above this one in every state
                for state in range(n):
                    for j in range(count):
                        table[state, j] = 2 + table[state, j] / spread
                _pack(n, count, 10 * n + 50, space)
                rise, mass = -np.inf, 0.0
                for state in range(n):
                    difference, mass = 0.0, 0.0
                    for row in range(n):
                        if basis[row] >= 0 and inverse[row, n] > 0:
                            difference += inverse[row, n] * (vectors[i, state] - vectors[kept[basis[row]], state])
                            mass += inverse[row, n]
                    rise = max(rise, difference)
                if mass > 0:
                    excess = min(excess, rise / mass)
            if excess <= allowance:
                done[i], loss = 1, max(loss, excess)
                break
            best, top = i, -np.inf  # the prices are a belief at which the kept vectors fall short
            for j in range(total):
                if not done[j]:
                    score = 0.0
                    for state in range(n):
                        score += inverse[n, state] * vectors[j, state]
                    if score > top:
                        best, top = j, score
            kept[count], done[best] = best, 1
            count += 1
    return count, loss
