"""`hitting`: whether, when and at what reward a set of states is reached."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from sojourn.errors import ModelError
from sojourn.graph.end_components import end_components
from sojourn.graph.quotient import collapse, excerpt
from sojourn.graph.reach import Graph
from sojourn.kernels.arrays import Floats, Ints, Mask, first_in_segment
from sojourn.models.display import Shown, stacked
from sojourn.models.finite import MDP, MarkovChain, Model
from sojourn.models.policies import Policy, require_model
from sojourn.models.results import LabelledVector, bound_text
from sojourn.models.rows import Rows
from sojourn.solvers.answer import Answer, Target
from sojourn.solvers.optimum import Problem, optimise
from sojourn.solvers.routes import by_reduction
from sojourn.solvers.verbs import read_tol


def hitting(
    model: Model, target: Any, sense: str | None = None, tol: float | None = None, *, avoid: Any = None
) -> Hitting:
    """The `.probability` of reaching `target`, and the expected `.steps` and `.reward` until then, from each state.

    `target` is a state, the name of one of `model.sets`, several of either, or a mask. A run that enters `avoid`
    first has failed. On an MDP each answer is the greatest or the least over all policies, by `sense` or else by
    the model's own, and has the `.policy` that attains it. Nothing is discounted. A run that never arrives makes
    the steps and the reward `inf`. `tol` is as in `solve`.

    >>> ruin = sj.MarkovChain([[1, 0, 0, 0], [0.5, 0, 0.5, 0], [0, 0.5, 0, 0.5], [0, 0, 0, 1]])
    >>> round(hitting(ruin, 3).probability[1], 6), round(hitting(ruin, [0, 3]).steps[1], 6), hitting(ruin, 3).steps[1]
    (0.333333, 2.0, inf)
    """
    model = require_model(model)
    if target is None:
        raise ModelError("target is None. Give a state, the name of a set of states, or a list of either.")
    if sense not in (None, "max", "min"):
        raise ModelError(f"sense is {sense!r}. Give 'max' for the greatest over all policies, or 'min' for the least.")
    goal = model.mask(target)
    return Hitting(model, goal, model.mask(avoid) & ~goal, sense or model.sense, read_tol(tol))


class HittingValues(LabelledVector):
    """One of the answers of `hitting`. Infinite values are exact, and so are probabilities that the graph decides."""

    def __init__(self, model: Model, values: Floats, name: str, error_bound: float, pairs: Callable[[], Ints]) -> None:
        super().__init__(values, model.states, name, error_bound)
        self._model, self._pairs = model, pairs

    @cached_property
    def policy(self) -> Policy | None:
        """A policy whose own values lie within `error_bound` too. None for a model without actions."""
        return Policy(self._model.layout, self._pairs()) if isinstance(self._model, MDP) else None

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "policy": self.policy, "_pairs": None}

    def __repr__(self) -> str:
        accuracy = f"within {bound_text(self.error_bound)}" if self.error_bound else "exact"
        return stacked(f"Hitting {self.name}, {accuracy}", super().__repr__())


def _whole_policy(elsewhere: Callable[[], Ints], solved: Mask, pairs: Mask, chosen: Ints) -> Ints:
    """In the `solved` states, what was `chosen` among the flagged `pairs`; in the others, what the graph decides."""
    policy = elsewhere()
    policy[solved] = np.flatnonzero(pairs)[chosen[: np.count_nonzero(solved)]]
    return policy


@dataclass(frozen=True, eq=False)
class _Part(Problem):
    """A problem over some of a model's states, which messages name as the model does."""

    origin: Callable[[Ints], Ints] = field(kw_only=True)

    def name(self, positions: Ints) -> str:
        return super().name(self.origin(positions))


@dataclass(frozen=True, eq=False, repr=False)
class Hitting(Shown):
    """The answers of `hitting` for a `model`, `sense` and `tol`, each computed when it is first read."""

    model: Model
    _goal: Mask
    _avoided: Mask
    sense: str
    tol: float | None

    @property
    def target(self) -> list[Any]:
        """The states to be reached."""
        return self.model.states.take(np.flatnonzero(self._goal))

    @cached_property
    def probability(self) -> HittingValues:
        """The probability of ever being in the target."""
        rows, sure = self.model.rows, self._sure
        open_ = self._possible & ~sure
        values, pairs = sure.astype(float), self._graph.pairs_of(open_)
        if not open_.any():
            return HittingValues(self.model, values, "probability", 0.0, self._plain_policy)
        part = excerpt(rows.with_rewards(np.zeros(rows.n_pairs)), open_, pairs, prized=sure)
        answer = self._optimise(part, lambda nodes: np.flatnonzero(open_)[nodes])
        values[np.flatnonzero(open_)] = np.clip(answer.values[:-2], 0, 1)
        policy = partial(_whole_policy, self._plain_policy, open_, pairs, answer.policy)
        return HittingValues(self.model, values, "probability", float(answer.error_bound), policy)

    @cached_property
    def steps(self) -> HittingValues:
        """The expected number of steps until the target; 0 in it."""
        rows = self.model.rows
        return self._total(rows.with_rewards(np.ones(rows.n_pairs)), "steps")

    @cached_property
    def reward(self) -> HittingValues:
        """The expected sum of the rewards until the target, that of the step into it included."""
        if isinstance(self.model, MarkovChain):
            raise ModelError("A MarkovChain has no rewards. Read .steps, or use MRP(chain.P, r, states=chain.states).")
        return self._total(self.model.rows, "reward")

    def _total(self, rows: Rows, name: str) -> HittingValues:
        # The least total needs one policy that surely arrives; the greatest is finite only if all of them do.
        graph, choosing = self._graph, self.sense == "min" and self._decides
        finite = self._sure_by_choice if choosing else self._sure_anyhow
        values, open_ = np.where(finite, 0.0, np.inf), finite & ~self._goal
        plain = self._seeking if choosing else self._evading
        if not open_.any():
            return HittingValues(self.model, values, name, 0.0, plain)
        pairs = graph.pairs_of(open_)
        if choosing and not finite.all():
            pairs = graph.staying(finite, pairs)
        part = excerpt(rows, open_, pairs)
        answer = (self._arriving if choosing else self._optimise)(part, lambda nodes: np.flatnonzero(open_)[nodes])
        values[open_] = answer.values[:-1]
        policy = partial(_whole_policy, plain, open_, pairs, answer.policy)
        return HittingValues(self.model, values, name, float(answer.error_bound), policy)

    def _optimise(self, rows: Rows, origin: Callable[[Ints], Ints]) -> Answer:
        problem = _Part(rows, 1.0, self.model.states, self.sense, origin=origin)
        return by_reduction(rows, Target(self.tol)) or optimise(problem, self.tol)

    def _arriving(self, rows: Rows, origin: Callable[[Ints], Ints]) -> Answer:
        """The best of the policies that arrive: a free cycle becomes one state, which has to be left."""
        unpaid = rows.r == 0
        unpaid[-1] = False
        graph = Graph(rows, unpaid)
        if not unpaid.any() or not (free := end_components(graph)).count:
            return self._optimise(rows, origin)
        quotient = collapse(graph, free, np.ones(rows.n_states, dtype=bool), np.ones(rows.n_pairs, dtype=bool))
        answer = self._optimise(quotient.rows, lambda nodes: origin(np.flatnonzero(np.isin(quotient.node, nodes))))
        policy = np.empty(rows.n_states, dtype=np.int64)
        quotient.lift(graph, answer.policy, policy)
        return replace(answer, values=answer.values[quotient.node], policy=policy)

    @property
    def _decides(self) -> bool:
        return self.model.rows.n_pairs > self.model.rows.n_states

    @cached_property
    def _graph(self) -> Graph:
        """The moves of runs that are still under way."""
        rows, going = self.model.rows, ~(self._goal | self._avoided)
        graph = Graph(rows)
        graph.usable = graph.pairs_of(going)
        return graph

    @property
    def _seeks(self) -> bool:
        return self.sense == "max" and self._decides

    @property
    def _possible(self) -> Mask:
        """The states whose probability is not 0."""
        return self._graph.reaching(self._goal) if self._seeks else ~self._escapes

    @property
    def _sure(self) -> Mask:
        """The states whose probability is 1."""
        return self._sure_by_choice if self._seeks else self._sure_anyhow

    @cached_property
    def _sure_by_choice(self) -> Mask:
        return self._graph.surely_reaching(self._goal)

    @cached_property
    def _sure_anyhow(self) -> Mask:
        return ~self._graph.reaching(self._escapes)

    @cached_property
    def _evasive(self) -> Mask:
        """The pairs by which the target can be missed for certain."""
        return self._graph.pruned(self._graph.usable, safe=self._avoided)

    @property
    def _escapes(self) -> Mask:
        return self._graph.any_pair(self._evasive) | self._avoided

    def _plain_policy(self) -> Ints:
        return self._seeking() if self._seeks else self._evading()

    def _seeking(self) -> Ints:
        """Pairs that surely arrive wherever some policy does."""
        graph, policy = self._graph, self.model.rows.offsets[:-1].astype(np.int64)
        graph.steer(policy, self._goal, graph.staying(self._sure_by_choice) & graph.pairs_of(self._sure_by_choice))
        return policy

    def _evading(self) -> Ints:
        """Pairs that surely miss the target wherever some policy does, and that may miss it wherever some may."""
        offsets = self.model.rows.offsets
        policy = np.maximum(first_in_segment(self._evasive, offsets), offsets[:-1])
        self._graph.steer(policy, self._escapes)
        return policy

    def __repr__(self) -> str:
        count = np.count_nonzero(self._goal)
        extreme = {"max": ", greatest", "min": ", least"}[self.sense] if isinstance(self.model, MDP) else ""
        answers = (
            ".probability and .steps" if isinstance(self.model, MarkovChain) else ".probability, .steps and .reward"
        )
        return f"Hitting({count:,} of {self.model.n_states:,} states{extreme}): read {answers}"
