"""`compare`: two policies, state by state."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from sojourn.errors import ModelError
from sojourn.kernels.arrays import UNIT_ROUNDOFF, Array, Mask, largest_finite
from sojourn.models.display import stacked, text_table
from sojourn.models.finite import MDP, Model
from sojourn.models.policies import require_model
from sojourn.models.results import (
    LabelledVector,
    bound_text,
    digits,
    import_pandas,
    pandas_index,
    polars_frame,
    shown_positions,
)
from sojourn.solvers.solution import Solution
from sojourn.solvers.verbs import evaluate, read_tol


class Comparison(LabelledVector):
    """The values of the `first` policy less those of the `second`, each within `error_bound`.

    A state is in `better` or `worse` only where the bound proves it, in the model's own sense. The rest are `tied`.
    """

    def __init__(self, first: Solution, second: Solution) -> None:
        differ = first.values != second.values  # the same infinity on both sides is a tie
        difference, bound = np.zeros_like(first.values), 0.0
        with np.errstate(over="ignore"):
            difference[differ] = first.values[differ] - second.values[differ]
        if difference.dtype != object:
            if (np.isinf(difference) & np.isfinite(first.values) & np.isfinite(second.values)).any():
                raise ModelError("The difference of the values overflows float64. Give the rewards in larger units.")
            bound = first.error_bound + second.error_bound + UNIT_ROUNDOFF * largest_finite(difference)
        super().__init__(difference, first.states, "difference", bound * (1 + 4 * UNIT_ROUNDOFF))
        self.first, self.second, self.states = first, second, first.states
        advantage = difference if first.model.sense == "max" else -difference
        self._better: Mask = advantage > self.error_bound
        self._worse: Mask = advantage < -self.error_bound

    @property
    def better(self) -> list[Any]:
        """The states where the first policy is the better."""
        return self.states.take(np.flatnonzero(self._better))

    @property
    def worse(self) -> list[Any]:
        """The states where the second policy is the better."""
        return self.states.take(np.flatnonzero(self._worse))

    @property
    def tied(self) -> list[Any]:
        """The states where the bound cannot tell the policies apart."""
        return self.states.take(np.flatnonzero(~(self._better | self._worse)))

    @property
    def dominates(self) -> bool:
        """Whether the first policy is better somewhere and worse nowhere."""
        return bool(self._better.any() and not self._worse.any())

    @property
    def dominated(self) -> bool:
        """Whether the second policy is better somewhere and worse nowhere."""
        return bool(self._worse.any() and not self._better.any())

    def _columns(self, shown: Any = slice(None)) -> dict[str, Array]:
        numbers = {"first": self.first.values, "second": self.second.values, "difference": self.values}
        winner = np.array(["tie", "first", "second"], dtype=object)[self._better[shown] + 2 * self._worse[shown]]
        return {name: column[shown] for name, column in numbers.items()} | {"better": winner}

    def to_pandas(self) -> Any:
        """The printed table, indexed by state."""
        return import_pandas().DataFrame(self._columns(), index=pandas_index(self.states), copy=True)

    def to_polars(self) -> Any:
        """The printed table: both values, their difference, and which is better."""
        return polars_frame({"state": self.states, **self._columns()})

    def _verdict(self) -> str:
        better, worse = int(self._better.sum()), int(self._worse.sum())
        if better and worse:
            return f"Neither policy dominates: the first is better in {better:,} and worse in {worse:,}"
        if better or worse:
            return f"The {'first' if better else 'second'} policy dominates: it is better in {better or worse:,}"
        return "The policies are tied in all"

    def __repr__(self) -> str:
        shown = shown_positions(len(self))
        columns = self._columns(shown)
        lines = [
            [str(self.states[at]), *(digits(column[row], self.error_bound) for column in columns.values())]
            for row, at in enumerate(shown)
        ]
        accuracy = f"within {bound_text(self.error_bound)}" if self.error_bound else "exact"
        table = text_table(["state", *columns], lines, len(self))
        return stacked(f"{self._verdict()} of {len(self):,} states ({accuracy})", table)


def compare(mdp: Model, policy: Any, other: Any, tol: float | None = None, exact: bool = False) -> Comparison:
    """Which of two policies is better in which state, and whether one dominates.

    `policy` and `other` take any form that `evaluate` does. `tol` bounds the error of the differences, and `exact`
    makes them fractions. The result is a `Comparison`.

    >>> mdp = sj.examples.student_mdp()
    >>> comparison = compare(mdp, sj.solve(mdp), "uniform", exact=True)
    >>> comparison.dominates, comparison.tied, comparison["Class 3"]
    (True, ['Sleep'], Fraction(34, 13))
    """
    if not isinstance(require_model(mdp), MDP):
        raise ModelError(f"This {type(mdp).__name__} has no actions, so it has no policies to compare. Give an MDP.")
    tol = read_tol(tol)
    share = None if tol is None else max(tol / 4, math.ulp(0))
    return Comparison(evaluate(mdp, policy, share, exact=exact), evaluate(mdp, other, share, exact=exact))
