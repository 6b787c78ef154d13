"""The result of solving a finite model."""

from __future__ import annotations

import math
from collections.abc import Mapping
from functools import cached_property
from typing import Any

import numpy as np

from sojourn.errors import LabelError, ModelError
from sojourn.kernels.arrays import UNIT_ROUNDOFF, Array, frozen, largest_finite
from sojourn.models.display import stacked, text_table
from sojourn.models.finite import MDP, Model
from sojourn.models.labels import plain
from sojourn.models.layout import Layout
from sojourn.models.numbers import as_typed
from sojourn.models.policies import Choices, Policy
from sojourn.models.rationals import rational_rows
from sojourn.models.results import (
    DENSE_LIMIT,
    LabelledMatrix,
    LabelledVector,
    bound_text,
    digits,
    import_pandas,
    pandas_index,
    polars_frame,
    shown_positions,
)
from sojourn.solvers.answer import Answer


class _QMatrix(LabelledMatrix):
    """Its bound covers the rounding of a huge penalty, which would leave the other entries no digits to print."""

    printed_bound: float

    def __repr__(self) -> str:
        return repr(LabelledMatrix(self.values, self.rows, self.columns, self.name, self.printed_bound))


class Solution(LabelledVector):
    """Values within `error_bound` of the truth in every state, and the policy that earns them.

    `solution[state]` is a value and `solution[state, action]` a Q-value. `values` is an array in the order of
    `states`. `method` and `iterations` say how it was found, and `precision` which arithmetic proved the bound:
    "float64", "double-double" or "rational".

    >>> solution = sj.solve(sj.examples.student_mdp())
    >>> round(solution["Class 3", "pub"], 6), solution.policy["Class 3"]
    (9.4, 'study')
    """

    def __init__(
        self, model: Model, answer: Answer, method: str, choices: Choices, layout: Layout | None = None
    ) -> None:
        self.layout = layout or model.layout  # names the states and the chosen pairs, even if `model` is only a block
        super().__init__(answer.values, self.layout.states, "value", float(answer.error_bound))
        self.model = model
        self.states = self.layout.states
        self.method = method
        self.iterations = answer.iterations
        self.precision = answer.precision
        self.choices = choices

    @cached_property
    def policy(self) -> Mapping[Any, Any] | None:
        """State to action; or to `{action: probability}` for a random policy. None for a model without actions."""
        if not isinstance(self.model, MDP):
            return None
        if self.choices.deterministic:
            return Policy(self.layout, self.choices.pairs)
        return self.choices.to_dict(self.layout)

    @cached_property
    def q(self) -> Array:
        """r + gamma P v for each row of the model's P. NaN where an action may lead both to inf and to -inf."""
        if len(self.values) < self.model.n_states:
            raise ModelError("Q-values need the values of all states, which were not gathered on this rank.")
        rows, gamma = self.model.rows, self.model.given_gamma or 0.0
        exact = self.values.dtype == object
        rows, gamma = (rational_rows(self.model.draft.rows, True), as_typed(gamma)) if exact else (rows, float(gamma))
        with np.errstate(invalid="ignore", over="ignore"):
            return frozen(rows.r + gamma * rows.expect(self.values))

    @cached_property
    def q_matrix(self) -> LabelledMatrix:
        """Q by state and action: -inf (inf for costs) where the action is unavailable, and 0 in a terminal state."""
        model = self._decisions()
        if model.rows.n_states < model.n_states:
            raise ModelError(
                "This rank holds one block of the model. Use .q, which has an entry for each of its pairs."
            )
        shape = model.n_states, len(model.actions)
        if math.prod(shape) > DENSE_LIMIT:
            raise ModelError(f"A Q matrix of shape {shape} is too large. Use .q, which has one entry per pair.")
        table = np.full(shape, -math.inf if model.sense == "max" else math.inf, dtype=self.q.dtype)
        codes = model.layout.action_codes()
        table[model.rows.pair_states()[codes >= 0], codes[codes >= 0]] = self.q[codes >= 0]
        table[model.terminal_positions] = 0
        matrix = _QMatrix(table, model.states, model.actions, "q", self._q_bound())
        matrix.printed_bound = self.error_bound
        return matrix

    def _q_bound(self) -> float:
        if self.values.dtype == object:
            return 0.0
        rows = self.model.rows
        averaged = self._largest + (0.0 if rows.rewards is None else largest_finite(rows.r))
        return 1.01 * (self.error_bound + rows.roundoff * averaged + UNIT_ROUNDOFF * largest_finite(self.q))

    def best_actions(self, state: Any) -> list[Any]:
        """The actions whose Q-value the bound cannot tell from the best.

        Without a discount, a tied action may circle for ever; `policy` never does.
        """
        model = self._decisions()
        position = model.states.index(state)
        q = self.q[model.layout.pairs_of(position)] * (1 if model.sense == "max" else -1)
        best = max((value for value in q if value == value), default=math.nan)
        margin: float = 0
        if self.values.dtype != object and math.isfinite(best):
            best = float(best)
            margin = 2 * self.error_bound + 8 * model.rows.roundoff * max(abs(best), self._largest)
        return [action for action, value in zip(model.actions_in(state), q, strict=False) if not value < best - margin]

    @cached_property
    def _largest(self) -> float:
        return largest_finite(self.values)

    def _decisions(self) -> MDP:
        if not isinstance(self.model, MDP):
            raise ModelError(f"This {type(self.model).__name__} has no actions. Its values are in .values.")
        return self.model

    def __getitem__(self, key: Any) -> Any:
        if isinstance(key, tuple) and len(key) == 2 and key not in self.states and isinstance(self.model, MDP):
            state, action = key
            try:
                return plain(self.q[self.model.layout.pair(state, action)])
            except LabelError:
                if state not in self.states or action not in self.model.actions:
                    raise
            if not self.model.actions_in(state):
                return self[state]
            return -math.inf if self.model.sense == "max" else math.inf
        return super().__getitem__(key)

    def _columns(self) -> dict[str, Any]:
        actions = {"action": self.policy.to_list()} if isinstance(self.policy, Policy) else {}
        return {"value": self.values, **actions}

    def to_pandas(self) -> Any:
        """A frame of values and actions, indexed by state."""
        return import_pandas().DataFrame(self._columns(), index=pandas_index(self.states), copy=True)

    def to_polars(self) -> Any:
        """A frame of states, values and actions."""
        return polars_frame({"state": self.states, **self._columns()})

    def __repr__(self) -> str:
        return stacked(*self._printed())

    def _printed(self) -> tuple[str, str]:
        """A heading and a table."""
        shown = shown_positions(len(self))
        columns = {"state": [str(self.states[at]) for at in shown]}
        columns["value"] = [digits(self.values[at], self.error_bound) for at in shown]
        if isinstance(self.model, MDP) and self.choices.deterministic:
            actions = self.layout.action_labels(self.choices.pairs[shown])
            columns["action"] = ["" if action is None else str(action) for action in actions]
        accuracy = f"within {bound_text(self.error_bound)}" if self.error_bound else "exact"
        table = text_table(list(columns), list(zip(*columns.values(), strict=True)), len(self))
        return f"Solution, {accuracy}", table
