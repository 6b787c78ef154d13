"""Without a discount, which states are worth inf, which -inf, and which neither: the sign of the optimal gain."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import NoReturn

import numpy as np

from sojourn.errors import ModelError
from sojourn.graph.end_components import EndComponents, end_components
from sojourn.graph.reach import Graph
from sojourn.kernels.arrays import Array, Ints, Mask, first_in_segment
from sojourn.solvers.answer import Target
from sojourn.solvers.arithmetic import Arithmetic, Undecided, doubts
from sojourn.solvers.gains import best_mean, gains_within
from sojourn.solvers.potential import Width

# Positions of states -> how a message names them
Namer = Callable[[Ints], str]

_ADVICE = "Use solve_average for the reward per step, or a gamma below 1."
_SIGN, _SIZE = Width(0.25, floor=1e-16), Width(1e-9, floor=1e-16)  # how well a gain must be known


@dataclass(frozen=True, eq=False)
class Fates:
    """`policy` earns the infinite values; elsewhere it is still to be chosen."""

    rising: Mask
    finite: Mask
    balanced: Mask  # states of components whose best cycles pay, but average exactly 0
    policy: Ints


def refuse_cycle(states: Mask, name: Namer, problem: str, decisive: bool = True) -> NoReturn:
    message = f"With gamma 1, the cycle through {name(np.flatnonzero(states))} {problem}. {_ADVICE}"
    raise ModelError(message) if decisive else Undecided(message)


def find_fates(graph: Graph, free: EndComponents, arithmetic: Arithmetic, name: Namer) -> Fates:
    """`free` are the end components in which nothing is paid."""
    rows = graph.rows
    policy: Ints = rows.offsets[:-1].astype(np.int64)
    gaining = unsure = balanced = np.zeros(rows.n_states, dtype=bool)
    doubt = doubts(rows, arithmetic.rounding) if rows.rewards is not None else 0
    hopeful = (rows.r != 0) & (rows.r + doubt >= 0)
    if not hopeful.any():
        return Fates(gaining, graph.surely_reaching(free.members), balanced, policy)
    cycles = end_components(graph)
    if (hopeful & cycles.inner).any():
        gaining, unsure, balanced = _signs(graph, free, cycles, hopeful, rows.r - doubt > 0, arithmetic, policy)
    safe = graph.surely_reaching(free.members | gaining)
    rising = graph.steer(policy, gaining, graph.staying(safe) & safe[graph.owner])
    risky = graph.reaching(gaining) & ~rising
    if risky.any():
        level = cycles.around(free.members | unsure | balanced) & ~cycles.around(gaining)
        rising, policy = _weigh(graph, cycles, level, safe, rising, risky, arithmetic, name)
    if (lost := unsure & ~rising).any():
        problem = "gains and loses so nearly alike that rounding decides the sign of its total"
        if not arithmetic.decisive:
            problem += ", and it is too large for rational arithmetic. If the rewards are shaped, give the plain ones"
        refuse_cycle(_first(cycles, lost), name, problem, arithmetic.decisive)
    if (stuck := balanced & ~rising & ~safe).any():
        refuse_cycle(
            _first(cycles, stuck), name, "has rewards that average 0 and no way out, so its total is undefined"
        )
    return Fates(rising, safe & ~rising, balanced & ~rising, policy)


def _first(cycles: EndComponents, states: Mask) -> Mask:
    return cycles.of_state == cycles.of_state[np.argmax(states)]


def _signs(
    graph: Graph, free: EndComponents, cycles: EndComponents, hopeful: Mask, positive: Mask, arithmetic: Arithmetic,
    policy: Ints,
) -> tuple[Mask, Mask, Mask]:  # fmt: skip
    """The states where `policy` now gains for ever, those of cycles in doubt, and those of balanced cycles."""
    rows = graph.rows
    harmless = end_components(graph, cycles.inner & (positive | (rows.r == 0)))
    paying = first_in_segment(harmless.inner & positive, rows.offsets)
    policy[paying >= 0] = paying[paying >= 0]
    gaining = graph.steer(policy, paying >= 0, harmless.inner)
    mixed = cycles.around(graph.any_pair(hopeful & cycles.inner)) & ~cycles.around(gaining)
    if not mixed.any():
        return gaining, mixed, mixed
    # With the free components merged, a gain of 0 can come only from rewards that cancel.
    gains, component = gains_within(graph, cycles, mixed, arithmetic, policy, _SIGN, free)
    positive, negative, zero = (mixed & each[component] for each in (gains.low > 0, gains.high < 0, gains.zero))
    return gaining | positive, mixed & ~(positive | negative | zero), zero


def _weigh(
    graph: Graph, cycles: EndComponents, level: Mask, safe: Mask, rising: Mask, risky: Mask, arithmetic: Arithmetic,
    name: Namer,
) -> tuple[Mask, Ints]:  # fmt: skip
    """Some states can reach a cycle that gains only at the risk of one that loses: the mean of the gains decides."""
    rows = graph.rows
    staying, sloping = first_in_segment(cycles.inner, rows.offsets), cycles.members & ~level
    gains, component = gains_within(graph, cycles, sloping, arithmetic, staying, _SIZE)
    free = end_components(graph, cycles.inner & (rows.r == 0) & level[graph.owner])
    staying[free.members] = first_in_segment(free.inner, rows.offsets)[free.members]
    graph.steer(staying, free.members, cycles.inner)

    def mean_gain(per_component: Array, sign: int) -> tuple[Array, Ints]:
        stops = np.zeros(cycles.count, dtype=rows.r.dtype)
        stops[cycles.of_state[sloping]] = per_component[component[sloping]]
        mean = best_mean(graph, cycles, stops, staying, arithmetic, Target())
        return (mean.values + sign * 2 * mean.error_bound if mean.error_bound else mean.values), mean.policy

    high, _ = mean_gain(gains.high, 1)
    low, policy = mean_gain(gains.low, -1)
    better = (risky | rising) & (low > 0)
    finite = safe & ~better
    gambles = (finite & risky)[graph.owner] & rows.touching(~finite)
    gambles &= rows.touching(risky | rising) & ~(rows.expect(high) < 0)
    doubtful = (rising & ~better) | (risky & ~better & ~safe & ~(high < 0)) | graph.any_pair(gambles)
    if doubtful.any():
        message = (
            f"With gamma 1, {name(np.flatnonzero(doubtful))} may end in a cycle that gains for ever or in one that "
            f"loses for ever, and the two cancel, so the total is undefined. {_ADVICE}"
        )
        raise ModelError(message) if arithmetic.decisive else Undecided(message)
    return better, policy
