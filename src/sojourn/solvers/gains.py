"""The best reward per step: first within each end component, then the best mean of those that a policy can end in."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from sojourn.graph.end_components import EndComponents
from sojourn.graph.quotient import collapse
from sojourn.graph.reach import Graph
from sojourn.kernels.arrays import UNIT_ROUNDOFF, Array, Ints
from sojourn.solvers.answer import Answer, Target
from sojourn.solvers.arithmetic import Arithmetic, Gains
from sojourn.solvers.potential import Width


def gains_within(
    graph: Graph,
    cycles: EndComponents,
    arithmetic: Arithmetic,
    policy: Ints,
    width: Width,
    merged: EndComponents | None = None,
) -> Gains:
    """The gain of each of the `cycles`, in whose states `policy` is filled in.

    Each of the `merged` components inside them counts as one state.
    """
    rows, states = graph.rows, cycles.members
    if merged is None and states.all() and cycles.inner.all():
        gains = arithmetic.gains(rows, cycles.of_state, width)
        policy[:] = gains.policy
        return gains
    merged = merged or EndComponents(0, np.full(rows.n_states, -1), np.zeros(rows.n_pairs, dtype=bool))
    quotient = collapse(graph, merged, states, cycles.inner)
    of_node = np.empty(quotient.rows.n_states, dtype=np.int64)
    of_node[quotient.node[states]] = cycles.of_state[states]
    gains = arithmetic.gains(quotient.rows, of_node, width)
    quotient.lift(graph, gains.policy, policy)
    return gains


def best_mean(
    graph: Graph, cycles: EndComponents, stops: Array, staying: Ints, arithmetic: Arithmetic, target: Target
) -> Answer:
    """The greatest mean of `stops[c]` over the component c where a run ends, after which it follows `staying`.

    That is a total reward, in the model where each component is one state that may stop and collect its number.
    """
    rows = graph.rows
    unpaid = Graph(rows.with_rewards(rows.r * 0))
    quotient = collapse(unpaid, cycles, np.ones(rows.n_states, dtype=bool), unpaid.usable, stops)
    answer = arithmetic.absorbing(quotient.rows, target)
    policy = np.empty(rows.n_states, dtype=np.int64)
    quotient.lift(unpaid, answer.policy, policy)
    stopped = cycles.members & (quotient.origin[answer.policy] < 0)[quotient.node]
    values = answer.values[quotient.node]
    values[stopped] = stops[cycles.of_state[stopped]]  # the policy's own, and so as close to the optimum
    error = 2 * answer.error_bound if stopped.any() else answer.error_bound
    return replace(answer, values=values, policy=np.where(stopped, staying, policy), error_bound=error)


def middle(low: Array, high: Array) -> tuple[Array, float]:
    """The midpoints of some ranges, and how far they may be from anything within them."""
    if low.dtype == object:
        return low, 0.0  # in rational arithmetic the two are equal
    centre = np.where(np.isfinite(high - low), low / 2 + high / 2, 0.0) + 0.0
    reach = np.maximum(high - centre, centre - low).max()
    return centre, float(reach) * (1 + 4 * UNIT_ROUNDOFF) if reach < np.inf else np.inf


def best_gains(graph: Graph, cycles: EndComponents, arithmetic: Arithmetic, width: Width) -> Answer:
    """The optimal gain of every state, and a policy that earns it. The bound may miss `width`: the caller checks."""
    rows = graph.rows
    policy = rows.offsets[:-1].astype(np.int64)
    gains = gains_within(graph, cycles, arithmetic, policy, width)
    centre, error = middle(gains.low, gains.high)
    if cycles.inner.all() or not error < np.inf:
        return Answer(centre[cycles.of_state], policy, error, gains.iterations)
    low, high = gains.low.min(keepdims=True), gains.high.max(keepdims=True)
    if high == low or (not rows.rational and high - low <= max(width.allowed(low, high, 0 * low), 4 * error)):
        shared, error = middle(low, high)  # so it matters not where the other states lead
        return Answer(np.repeat(shared, rows.n_states), policy, error, gains.iterations)
    mean = best_mean(graph, cycles, centre, policy, arithmetic, Target(_wanted(width, centre)))
    error = (mean.error_bound + error) * (1 + 4 * UNIT_ROUNDOFF)
    return replace(mean, error_bound=error, iterations=gains.iterations + mean.iterations)


def _wanted(width: Width, centre: Array) -> float:
    if centre.dtype == object:
        return 0.0
    # The best gain of all is some state's value, but the most negative may be one that every state escapes.
    return (width.tol or max(width.share * abs(float(centre.max())), 1e-14 * float(abs(centre).max()))) / 8
