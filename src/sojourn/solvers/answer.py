"""What a solver is asked for, and what it gives back."""

from __future__ import annotations

from dataclasses import dataclass

from sojourn.backends.protocol import Vector
from sojourn.kernels.arrays import largest_finite

RELATIVE_TARGET = 1e-8


@dataclass(frozen=True)
class Target:
    """An absolute tolerance; or, without one, a share of the largest |value|."""

    tol: float | None = None

    def allowance(self, largest: float) -> float:
        return RELATIVE_TARGET * max(largest, 0.0) if self.tol is None else self.tol

    def met_by(self, answer: Answer) -> bool:
        """For an answer in NumPy arrays."""
        largest = 0.0 if self.tol else largest_finite(answer.values) - answer.error_bound
        return bool(answer.error_bound <= self.allowance(largest))


@dataclass(frozen=True, eq=False)
class Answer:
    """The optimal values, and those of choosing pair `policy[s]` in each state s, are within the bound of `values`."""

    values: Vector
    policy: Vector
    error_bound: float
    iterations: int
    too_slow: bool = False  # the bound misses its target because the chosen method crawls
    precision: str = "float64"
