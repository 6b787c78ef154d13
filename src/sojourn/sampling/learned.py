"""What `learn` returns."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from sojourn.errors import ModelError, SojournError
from sojourn.kernels.arrays import UNIT_ROUNDOFF, Floats, Ints, Mask, frozen
from sojourn.models.display import Shown, stacked, text_table
from sojourn.models.finite import MDP, Model
from sojourn.models.labels import Labels, listing
from sojourn.models.numbers import as_floats, as_numbers
from sojourn.models.policies import Choices, Policy
from sojourn.models.results import LabelledMatrix, LabelledVector, digits, polars_frame, shown_positions
from sojourn.solvers.answer import Answer
from sojourn.solvers.solution import Solution
from sojourn.solvers.verbs import evaluate, solve


@dataclass(frozen=True, eq=False, repr=False)
class History(Shown):
    """`values[i]` are the values of `states` after `steps[i]` steps.

    Episode j finished at step `episode_ends[j]` with the plain, undiscounted sum of rewards `episode_rewards[j]`.
    `possible` flags the states that can occur: those reachable from a model's start, or seen in an environment.
    """

    states: Labels
    steps: Ints
    values: Floats
    episode_ends: Ints
    episode_rewards: Floats
    possible: Mask

    def error(self, exact: Any) -> Floats:
        """After each of `steps`, the largest distance of a `possible` state from `exact`, a solution or an array."""
        if isinstance(exact, LabelledVector):
            exact = exact.values[exact.labels.positions(self.states)]
        exact = as_floats(as_numbers(exact, "exact"))
        if exact.shape != (len(self.states),):
            raise ModelError(f"exact has shape {exact.shape}. Give a solution, or {len(self.states)} values.")
        return abs(self.values - exact).max(axis=1, where=self.possible, initial=0.0)

    def __getitem__(self, state: Any) -> Floats:
        """One state's value after each of `steps`."""
        return self.values[:, self.states.index(state)]

    def __len__(self) -> int:
        return len(self.steps)

    def __iter__(self) -> Iterator[Floats]:
        return iter(self.values)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Floats:
        return np.array(self.values, dtype=dtype, copy=copy)

    def to_polars(self) -> Any:
        """A long table of step, state and value."""
        states = polars_frame({"state": self.states})["state"].gather(np.tile(np.arange(len(self.states)), len(self)))
        frame = polars_frame({"step": np.repeat(self.steps, len(self.states)), "value": self.values.ravel()})
        return frame.insert_column(1, states)

    def __repr__(self) -> str:
        return f"History({len(self)} points over {self.steps[-1]:,} steps, {len(self.episode_ends):,} episodes)"


class Tables(Solution):
    """Learned values, laid out as a solution's are. Q is what was learned, not a backup through a model."""

    def __init__(self, frame: Model, values: Floats, q: Floats | None, choices: Choices) -> None:
        super().__init__(frame, Answer(values, choices.pairs, math.inf, 0), "learned", choices)
        self._q, self.has_q = q, q is not None and frame.layout.actions is not None

    @property
    def q(self) -> Floats:
        if self._q is None:
            raise ModelError(
                "'mc' and 'td' learn only the state values of a given policy. For its Q-values, use 'sarsa' or "
                "'expected_sarsa' with the same policy=."
            )
        return frozen(self._q)


@dataclass(frozen=True, eq=False)
class Run:
    """How some values were learned."""

    model: Model | None
    method: str
    gamma: float
    seed: int
    history: History
    visits: Ints
    ends: Mask  # the states that are known to be terminal
    evaluated: Choices | None  # the policy whose values were sought, unless it is the best one


class Learned(LabelledVector):
    """Values learned from experience: `result[state]`, and `result[state, action]` if `has_q`.

    `method` ran for `steps` steps with the discount `gamma`, and `seed` repeats it. `history` holds the values along
    the way, and `visits` counts the updates of each of `states`. `model` is None for a live environment.
    """

    name = "value"

    def __init__(self, tables: Tables, run: Run) -> None:
        self.values, self.states, self.labels = tables.values, tables.states, tables.states
        self.model, self.method, self.gamma, self.seed = run.model, run.method, run.gamma, run.seed
        self.history, self.steps = run.history, int(run.history.steps[-1])
        self.visits = LabelledVector(run.visits, self.states, "visits")
        self.has_q = tables.has_q
        self._tables, self._evaluated = tables, run.evaluated
        self._missed = np.flatnonzero((run.visits == 0) & ~run.ends)

    @cached_property
    def error_bound(self) -> float:  # type: ignore[override]
        """How far `values` may be from those sought, proven by solving the model when first read; inf without a model.

        After control, both the optimal values and those of `policy` lie within it, in every state.
        """
        if self.model is None:
            return math.inf
        model, chosen = self.model, self._evaluated
        try:
            if not isinstance(model, MDP):
                truths = [solve(model)]
            else:
                truths = [solve(model), evaluate(model, self.policy)] if chosen is None else [evaluate(model, chosen)]
        except SojournError:
            return math.inf
        bound = max(float(abs(self.values - truth.values).max()) + truth.error_bound for truth in truths)
        return bound * (1 + 4 * UNIT_ROUNDOFF)

    @cached_property
    def evaluated(self) -> Mapping[Any, Any] | None:
        """The given policy whose values were learned; None after control, and without actions."""
        chosen = self._evaluated
        return None if chosen is None else Tables(self._tables.model, self.values, None, chosen).policy

    @property
    def policy(self) -> Mapping[Any, Any] | None:
        """Greedy in the learned Q; for "mc" and "td" under a given policy, that policy. None without actions."""
        return self._tables.policy

    @property
    def q(self) -> Floats:
        """The learned value of each state-action pair."""
        return self._tables.q

    @property
    def q_matrix(self) -> LabelledMatrix:
        """Q by state and action: -inf (inf for costs) where the action is unavailable, and 0 in a terminal state."""
        return self._tables.q_matrix

    @property
    def unvisited(self) -> list[Any]:
        """The states that were never left, terminal ones aside. Their values and actions are the initial ones."""
        return self.states.take(self._missed)

    def __getitem__(self, key: Any) -> Any:
        return self._tables[key]

    def to_pandas(self) -> Any:
        """A frame of values and actions, indexed by state."""
        return self._tables.to_pandas()

    def to_polars(self) -> Any:
        """A frame of states, values and actions."""
        return self._tables.to_polars()

    def summary(self) -> str:
        """The method, the steps, and the states that were never visited."""
        text = f"Learned by {self.method} in {self.steps:,} step{'s' * (self.steps != 1)}"
        if len(self._missed):
            text += f"; never visited: {listing(self.states.take(self._missed[:6]), len(self._missed))}"
        return text

    def __repr__(self) -> str:
        shown = np.array(shown_positions(len(self)))
        columns = {"state": list(map(str, self.states.take(shown)))}
        columns["value"] = [digits(value, most=4) for value in self.values[shown]]
        if isinstance(policy := self.policy, Policy):
            actions = policy.layout.action_labels(policy.pairs[shown])
            columns["action"] = ["" if action is None else str(action) for action in actions]
        table = text_table(list(columns), list(zip(*columns.values(), strict=True)), len(self))
        return stacked(self.summary(), table)
