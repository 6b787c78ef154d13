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


def across_plateaus(rows: Rows, target: Target, solve: Solve) -> Answer:
    """A policy's own values from below, and from above those of a model that may choose among level outcomes.

    Choosing an outcome is never worse than drawing it. It turns a plateau into a free cycle, which is merged.
    """
    lower = _quick_policy(rows, target, solve)
    if not lower.error_bound < math.inf:
        return lower
    v = lower.values
    allowed = target.allowance(float(abs(v).max()))
    graph = Graph(_with_outcomes_chosen(rows, _level(rows, v, _LEVEL * allowed)))
    free = end_components(graph, (graph.rows.r == 0) & ~graph.pairs_of(ends_of(graph)))
    if not free.count:
        return replace(lower, error_bound=math.inf)
    graph = Graph(graph.rows)  # without the lists of incoming moves
    quotient = collapse(graph, free, np.ones(rows.n_states, dtype=bool), graph.usable)
    relaxed, node = quotient.rows, quotient.node
    del graph, free, quotient
    upper = solve(relaxed, Target(allowed / 4))
    above = float((upper.values[node] - v).max()) + upper.error_bound
    bound = max(lower.error_bound, above * (1 + 4 * UNIT_ROUNDOFF) + 2 * UNIT_ROUNDOFF * upper.error_bound)
    return replace(lower, error_bound=bound if above < math.inf else math.inf)


def _quick_policy(rows: Rows, target: Target, solve: Solve) -> Answer:
    """Policy iteration from the most direct way to the large rewards, which it leaves only for a clear gain."""
    graph = Graph(rows)
    ends = ends_of(graph)
    policy = segment_argmax(rows.r, rows.offsets)
    graph.steer(policy, rows.r[policy] > rows.r.max() / 2)
    policy = mend(rows, ends, policy, terminating_policy(graph, ends))
    for iteration in range(1, _IMPROVEMENTS + 1):
        answer = replace(solve(rows.take(policy), target), policy=policy, iterations=iteration)
        if not answer.error_bound < math.inf:
            break
        q = rows.r + rows.expect(answer.values)
        best = segment_argmax(q, rows.offsets)
        clear = q[best] - q[policy] > 16 * rows.roundoff * abs(answer.values).max()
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
