"""The model that a report is about, and the answers that several sections share."""

from __future__ import annotations

from functools import cached_property
from typing import Any

import numpy as np

from sojourn.analysis.structure import Structure, structure
from sojourn.errors import SojournError
from sojourn.estimation.result import Estimate
from sojourn.kernels.arrays import Floats, Ints
from sojourn.models.finite import MDP, MarkovChain, Model
from sojourn.models.policies import induce
from sojourn.plots import text
from sojourn.plots.marks import largest
from sojourn.plots.network import first_live
from sojourn.plots.text import spelled
from sojourn.solvers.average import AverageSolution, solve_average
from sojourn.solvers.solution import Solution
from sojourn.solvers.verbs import solve

LISTED_STATES = 200  # a larger model's tables have only its best and worst states
EXTREMES = 10


def number(value: Any, error_bound: float = 0.0, most: int = 6) -> str:
    return text.number(value, error_bound, most)


def percent(share: float, error_bound: float = 0.0) -> str:
    return number(100 * float(share), 100 * error_bound, 3 if share < 0.999 else 8) + "%"


class Subject:
    """`solution` is None where the model has no values; `refusal` says why, if it was asked for them."""

    def __init__(self, model: Model, fit: Estimate | None, start: Any, seed: int, given_policy: bool) -> None:
        self.model, self.fit, self.seed = model, fit, seed
        self.decides = isinstance(model, MDP)
        # A log without rewards is fitted as a process that pays nothing.
        self.pays = not isinstance(model, MarkovChain) and (fit is None or bool(model.rows.reward_sizes().any()))
        self.acting = " under the given policy" if given_policy else " under the best policy" * self.decides
        self.sign = 1 if model.sense == "max" else -1
        self.reward, self.value = ("reward", "value") if model.sense == "max" else ("cost", "cost")
        self.start = self._start(start)
        self.solution: Solution | None = None
        self.refusal: str | None = None
        if self.pays and model.gamma is not None:
            try:
                self.solution = solve(model) if fit is None else fit.solution
            except SojournError as error:
                self.refusal = str(error)

    def _start(self, start: Any) -> Floats:
        """The start given, or else the model's own, or else its first state that is not terminal."""
        model = self.model
        if start is not None or model.start is not None:
            return model.start_weights(start)
        weights = np.zeros(model.n_states)
        weights[first_live(model)] = 1
        return weights

    @property
    def estimated(self) -> Solution | Estimate | None:
        """The values, with their intervals if they come from a log."""
        return self.solution if self.solution is None or self.fit is None else self.fit

    @cached_property
    def origin(self) -> str:
        """The start, in words."""
        count = np.count_nonzero(self.start)
        return (
            self.state(int(self.start.argmax())) if count == 1 else f"the start, which is spread over {count:,} states"
        )

    def state(self, position: int) -> str:
        """A state within a sentence."""
        label = self.model.states[position]
        return f"“{spelled(label)}”" if isinstance(label, str) else f"state {spelled(label)}"

    def states(self, positions: Ints) -> list[str]:
        return list(map(spelled, self.model.states.take(positions)))

    def actions(self, pairs: Ints) -> list[str]:
        return ["" if action is None else spelled(action) for action in self.model.layout.action_labels(pairs)]

    def listed(self, solution: Solution) -> Ints:
        """The states in a table of values: all, or the start, the best and the worst."""
        if self.model.n_states <= LISTED_STATES:
            return np.arange(self.model.n_states)
        merit = self.sign * solution.values
        chosen = [int(self.start.argmax()), *largest(merit, EXTREMES), *largest(-merit, EXTREMES)[::-1]]
        return np.array(list(dict.fromkeys(chosen)))

    @cached_property
    def average(self) -> AverageSolution:
        return solve_average(self.model)

    @cached_property
    def ranking(self) -> Solution | None:
        """The solution, if the start's value is finite. An infinite one cannot tell a good policy from a poor one."""
        finite = self.solution is not None and np.isfinite(self.solution.values[self.start > 0]).all()
        return self.solution if finite else None

    @cached_property
    def chain(self) -> Model:
        """The process under the best policy. Without a finite value, that is the best one for the reward per step."""
        if not self.decides:
            return self.model
        return induce(self.model, (self.average if self.ranking is None else self.ranking).policy)

    @cached_property
    def structure(self) -> Structure:
        return structure(self.chain)
