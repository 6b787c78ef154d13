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
    doubt = doubts(rows, arithmetic.rounding) if rows.rewards is not None else 0
    hopeful = (rows.r != 0) & (rows.r + doubt >= 0)
    if not hopeful.any():
        nowhere = np.zeros(rows.n_states, dtype=bool)
        return Fates(nowhere, graph.surely_reaching(free.members), nowhere, rows.offsets[:-1].astype(np.int64))
    cycles = _Cycles(graph, free, arithmetic, name)
    if (hopeful & cycles.all.inner).any():
        cycles.find_signs(hopeful, positive=rows.r - doubt > 0)
    return cycles.fates()


class _Cycles:
    """The end components of some rows, with what is known of the sign of their best gains."""

    def __init__(self, graph: Graph, free: EndComponents, arithmetic: Arithmetic, name: Namer) -> None:
        self._graph, self._free, self._arithmetic, self._name = graph, free, arithmetic, name
        self.all = end_components(graph)
        self._policy: Ints = graph.rows.offsets[:-1].astype(np.int64)
        # The states where the policy gains for ever, those of cycles in doubt, and those of balanced cycles.
        self._gaining = self._unsure = self._balanced = np.zeros(graph.rows.n_states, dtype=bool)

    def find_signs(self, hopeful: Mask, positive: Mask) -> None:
        """`hopeful` pairs may pay more than 0, and `positive` ones surely do."""
        graph, cycles, policy, rows = self._graph, self.all, self._policy, self._graph.rows
        harmless = end_components(graph, cycles.inner & (positive | (rows.r == 0)))
        paying = first_in_segment(harmless.inner & positive, rows.offsets)
        policy[paying >= 0] = paying[paying >= 0]
        self._gaining = graph.steer(policy, paying >= 0, harmless.inner)
        mixed = cycles.around(graph.any_pair(hopeful & cycles.inner)) & ~cycles.around(self._gaining)
        if not mixed.any():
            return
        # With the free components merged, a gain of 0 can come only from rewards that cancel.
        parts = EndComponents.numbered(cycles.of_state, mixed, cycles.inner)
        gains = gains_within(graph, parts, self._arithmetic, policy, _SIGN, self._free)
        above, below, zero = (mixed & each[parts.of_state] for each in (gains.low > 0, gains.high < 0, gains.zero))
        self._gaining, self._unsure, self._balanced = self._gaining | above, mixed & ~(above | below | zero), zero

    def fates(self) -> Fates:
        graph, gaining, decisive = self._graph, self._gaining, self._arithmetic.decisive
        safe = graph.surely_reaching(self._free.members | gaining)
        rising = graph.steer(self._policy, gaining, graph.staying(safe) & safe[graph.owner])
        risky = graph.reaching(gaining) & ~rising
        if risky.any():
            rising = self._weigh(safe, rising, risky)
        if (lost := self._unsure & ~rising).any():
            problem = "gains and loses so nearly alike that rounding decides the sign of its total"
            if not decisive:
                problem += (
                    ", and it is too large for rational arithmetic. If the rewards are shaped, give the plain ones"
                )
            refuse_cycle(self._first(lost), self._name, problem, decisive)
        if (stuck := self._balanced & ~rising & ~safe).any():
            problem = "has rewards that average 0 and no way out, so its total is undefined"
            refuse_cycle(self._first(stuck), self._name, problem)
        return Fates(rising, safe & ~rising, self._balanced & ~rising, self._policy)

    def _first(self, states: Mask) -> Mask:
        return self.all.of_state == self.all.of_state[np.argmax(states)]

    def _weigh(self, safe: Mask, rising: Mask, risky: Mask) -> Mask:
        """The states worth inf, where `risky` ones can reach a cycle that gains only at the risk of one that loses."""
        graph, rows = self._graph, self._graph.rows
        low, high = self._mean_gains()
        better = (risky | rising) & (low > 0)
        finite = safe & ~better
        gambles = (finite & risky)[graph.owner] & rows.touching(~finite)
        gambles &= rows.touching(risky | rising) & ~(rows.expect(high) < 0)
        doubtful = (rising & ~better) | (risky & ~better & ~safe & ~(high < 0)) | graph.any_pair(gambles)
        if doubtful.any():
            message = (
                f"With gamma 1, {self._name(np.flatnonzero(doubtful))} may end in a cycle that gains for ever or in "
                f"one that loses for ever, and the two cancel, so the total is undefined. {_ADVICE}"
            )
            raise ModelError(message) if self._arithmetic.decisive else Undecided(message)
        return better

    def _mean_gains(self) -> tuple[Array, Array]:
        """Bounds on each state's best gain. The policy becomes one that earns the lower."""
        graph, cycles, rows = self._graph, self.all, self._graph.rows
        level = cycles.around(self._free.members | self._unsure | self._balanced) & ~cycles.around(self._gaining)
        staying, sloping = first_in_segment(cycles.inner, rows.offsets), cycles.members & ~level
        parts = EndComponents.numbered(cycles.of_state, sloping, cycles.inner)
        gains = gains_within(graph, parts, self._arithmetic, staying, _SIZE)
        free = end_components(graph, cycles.inner & (rows.r == 0) & level[graph.owner])
        staying[free.members] = first_in_segment(free.inner, rows.offsets)[free.members]
        graph.steer(staying, free.members, cycles.inner)

        def mean_gain(per_component: Array, sign: int) -> tuple[Array, Ints]:
            stops = np.zeros(cycles.count, dtype=rows.r.dtype)
            stops[cycles.of_state[sloping]] = per_component[parts.of_state[sloping]]
            mean = best_mean(graph, cycles, stops, staying, self._arithmetic, Target())
            return (mean.values + sign * 2 * mean.error_bound if mean.error_bound else mean.values), mean.policy

        high, _ = mean_gain(gains.high, 1)
        low, self._policy = mean_gain(gains.low, -1)
        return low, high
