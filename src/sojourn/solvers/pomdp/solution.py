"""The result of solving a POMDP over an infinite horizon."""

from __future__ import annotations

import math
from dataclasses import dataclass
from decimal import ROUND_CEILING, ROUND_FLOOR, Context, Decimal
from functools import cached_property
from typing import Any

import numpy as np

from sojourn.kernels.arrays import Floats, Ints
from sojourn.models.beliefs import Beliefs, Dynamics
from sojourn.models.display import Shown
from sojourn.models.labels import Labels
from sojourn.models.pomdp import POMDP
from sojourn.models.results import LabelledMatrix, bound_text


def interval_text(lower: float, upper: float) -> str:
    """Two bounds to the digits that tell them apart, rounded outwards.

    >>> interval_text(19.3713598, 19.3713712)
    'between 19.371359 and 19.371372'
    """
    size, gap = max(abs(lower), abs(upper)), upper - lower
    precision = min(max(math.floor(math.log10(size)) - math.floor(math.log10(gap)) + 2, 3), 12) if gap > 0 else 12
    low = Context(prec=precision, rounding=ROUND_FLOOR).create_decimal(Decimal(lower))
    high = Context(prec=precision, rounding=ROUND_CEILING).create_decimal(Decimal(upper))
    return f"between {float(low):.12g} and {float(high):.12g}"


@dataclass(frozen=True, eq=False)
class POMDPSolution(Shown):
    """The optimal value of the start belief lies between `lower` and `upper`, and so does that of the policy `action`.

    `alpha_vectors` has a row for each plan, with its value in each state; `alpha_actions` are the plans' first actions.
    `obstacle` is what kept the gap from its target, if anything did. The search took `iterations` rounds, and kept
    `n_beliefs` beliefs.
    """

    model: POMDP
    lower: float
    upper: float
    alpha_vectors: LabelledMatrix
    action_positions: Ints
    obstacle: str | None
    iterations: int
    n_beliefs: int
    method = "point_based"

    @property
    def states(self) -> Labels:
        return self.model.states

    @property
    def converged(self) -> bool:
        """Whether the gap met its target."""
        return self.obstacle is None

    @property
    def gap(self) -> float:
        """`upper` less `lower`."""
        return self.upper - self.lower

    @property
    def error_bound(self) -> float:
        """How far `value()` can be from the optimum."""
        return math.nextafter(self.gap, math.inf) if self.gap else 0.0

    @property
    def alpha_actions(self) -> list[Any]:
        return self.model.actions.take(self.action_positions)

    def value(self, belief: Any = None) -> float:
        """What the policy earns at least from a belief, or costs at most. By default the belief is the start."""
        if belief is None:
            return self.lower if self.model.sense == "max" else self.upper
        return self._best(belief)[1]

    def action(self, belief: Any = None) -> Any:
        """The action of the best alpha vector at a belief: a vector, a mapping or a state; by default the start."""
        return self.model.actions[int(self.action_positions[self._best(belief)[0]])]

    __call__ = action

    @property
    def policy(self) -> POMDPSolution:
        """The solution itself, which as a function takes a belief to an action."""
        return self

    def choose(self, beliefs: Beliefs, step: int, dynamics: Dynamics) -> Ints:
        """The position of the action for each of many beliefs."""
        return self.action_positions[dynamics.best(beliefs, self._columns, len(self.action_positions))[0]]

    @cached_property
    def _columns(self) -> Floats:
        return np.multiply(self.alpha_vectors.values.T, 1 if self.model.sense == "max" else -1, order="C")

    def _best(self, belief: Any) -> tuple[int, float]:
        values = self.alpha_vectors.values @ self.model.belief(belief)
        best = int(values.argmax() if self.model.sense == "max" else values.argmin())
        return best, float(values[best])

    def __repr__(self) -> str:
        count, noun = len(self.action_positions), "value" if self.model.sense == "max" else "cost"
        advice = "" if self.converged else f" The search stopped there: {self.obstacle}."
        return (
            f"The {noun} of the start belief is {interval_text(self.lower, self.upper)}; the best action found is "
            f"{self.action()!r}.\nThe gap is {bound_text(self.gap)}, with {count:,} alpha vector{'s' * (count != 1)}."
            + advice
        )
