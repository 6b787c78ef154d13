"""Total reward where tied actions can take astronomically long to end, so that no bound by steps can hold for all."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from sojourn.graph.end_components import end_components
from sojourn.graph.quotient import collapse
from sojourn.graph.reach import Graph
from sojourn.kernels.arrays import UNIT_ROUNDOFF, Floats, Mask, segment_argmax, segment_sums, starts_of
from sojourn.models.rows import Rows
from sojourn.solvers.absorbing import ends_of, mend, terminating_policy
from sojourn.solvers.answer import Answer, Target

Solve = Callable[[Rows, Target], Answer]

_IMPROVEMENTS = 40
_LEVEL = 1e-2  # the share of the allowed error within which an outcome counts as level
_NEAR_SUMMIT = 0.25  # and within which a value counts as the most that any can have
_NORMAL = 1e-290  # above this, underflow costs a sum less than its rounding


def across_plateaus(rows: Rows, target: Target, solve: Solve) -> Answer:
    """A policy's own values from below, and from above those of an easier model that is worth no less.

    In that model, a state whose value is all but the most that any can have collects that most at once. And a pair may
    choose among level outcomes, which is never worse than drawing one: a plateau becomes a free cycle, and is merged.
    """
    ends = ends_of(Graph(rows))
    summit = _summit(rows)
    lower = _quick_policy(Graph(rows), ends, summit, target, solve)
    if not lower.error_bound < math.inf:
        return lower
    v = lower.values
    allowed = target.allowance(float(abs(v).max()))
    top = ~ends & (v >= summit - _NEAR_SUMMIT * allowed)
    if top.any():
        rows = _paid_at_once(rows, top, summit, int(np.argmax(ends)))
    graph = Graph(_with_outcomes_chosen(rows, _level(rows, v, _LEVEL * allowed)))
    free = end_components(graph, (graph.rows.r == 0) & ~graph.pairs_of(ends))
    if not (free.count or top.any()):
        return replace(lower, error_bound=math.inf)
    graph = Graph(graph.rows)  # without the lists of incoming moves
    quotient = collapse(graph, free, np.ones(rows.n_states, dtype=bool), graph.usable)
    relaxed, node = quotient.rows, quotient.node
    del rows, graph, free, quotient
    upper = solve(relaxed, Target(allowed / 4))
    above = float((upper.values[node] - v).max()) + upper.error_bound
    bound = max(lower.error_bound, above * (1 + 4 * UNIT_ROUNDOFF) + 2 * UNIT_ROUNDOFF * upper.error_bound)
    return replace(lower, error_bound=bound if above < math.inf else math.inf)


def _summit(rows: Rows) -> float:
    """A number that no value exceeds, such as 1 for a probability; inf unless any payment may be the last.

    Let U be 0 in the states that can reach no payment, and M elsewhere. If r <= M P(U' = 0) in every pair, U >= TU.
    """
    graph, paying = Graph(rows), rows.r > 0
    chance = rows.expect(1.0 - graph.reaching(graph.any_pair(paying)))[paying]
    if rows.wobble or not (chance > _NORMAL).all():
        return math.inf
    return float((np.maximum(rows.r[paying], _NORMAL) / chance).max(initial=0.0)) * (1 + 3 * rows.roundoff)


def _paid_at_once(rows: Rows, states: Mask, reward: float, end: int) -> Rows:
    """Each of the `states` has one pair instead of its own, which pays `reward` and leads to `end`."""
    kept = np.repeat(~states, np.diff(rows.offsets))
    pairs = np.where(kept, np.arange(rows.n_pairs), -1)
    kept[rows.offsets[:-1]] = True
    return rows.take(pairs[kept], starts_of(segment_sums(kept, rows.offsets)), moves=(end, reward))


def _quick_policy(graph: Graph, ends: Mask, summit: float, target: Target, solve: Solve) -> Answer:
    """Policy iteration from the most direct way to the large rewards, which it leaves only for a clear gain."""
    rows = graph.rows
    policy = segment_argmax(rows.r, rows.offsets)
    graph.steer(policy, rows.r[policy] > rows.r.max() / 2)
    policy = mend(rows, ends, policy, terminating_policy(graph, ends))
    for iteration in range(1, _IMPROVEMENTS + 1):
        answer = replace(solve(rows.take(policy), target), policy=policy, iterations=iteration)
        if not answer.error_bound < math.inf:
            break
        v, largest = answer.values, float(abs(answer.values).max())
        q = rows.r + rows.expect(v)
        best = segment_argmax(q, rows.offsets)
        clear = q[best] - q[policy] > 16 * rows.roundoff * largest
        clear &= v < summit - _NEAR_SUMMIT / 2 * target.allowance(largest)
        policy = mend(rows, ends, np.where(clear, best, policy), policy)
        if np.array_equal(policy, answer.policy):
            break
    return answer


def _level(rows: Rows, v: Floats, width: float) -> Mask:
    """The pairs of which every outcome pays nothing and keeps the value, or pays the value that it gives up."""
    here, paid = np.repeat(v, np.diff(rows.indptr[rows.offsets])), rows.entry_rewards()
    uneven = ~(abs(paid + v[rows.indices] - here) <= width)
    return segment_sums(uneven, rows.indptr) == 0


def _with_outcomes_chosen(rows: Rows, split: Mask) -> Rows:
    """Each outcome of the `split` pairs becomes a pair of its own, unless it pays and could be chosen for ever."""
    lengths, paid = np.diff(rows.indptr), rows.entry_rewards()
    graph = Graph(rows)
    _, component = graph.components()
    circling = component[rows.indices] == np.repeat(component[graph.owner], lengths)
    split = split & (segment_sums(circling & (paid > 0), rows.indptr) == 0)
    alone, pieces = np.repeat(split, lengths), np.where(split, lengths, 1)
    begins = alone.copy()
    begins[rows.indptr[:-1]] = True
    firsts = np.flatnonzero(begins)
    p = np.where(alone, 1.0, rows.p)
    return replace(
        rows, offsets=starts_of(pieces)[rows.offsets], indptr=np.append(firsts, rows.n_entries), p=p,
        given=p if rows.given is rows.p else np.where(alone, 1.0, rows.given),
        r=np.where(alone[firsts], paid[firsts], np.repeat(rows.r, pieces)),
    )  # fmt: skip
