"""The results of solving an `LQR`."""

from __future__ import annotations

import math
import numbers
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np

from sojourn.errors import AccuracyError, ModelError
from sojourn.kernels.arrays import UNIT_ROUNDOFF, Array, Floats, frozen
from sojourn.kernels.enclosures import Ball
from sojourn.models.display import Shown, stacked
from sojourn.models.labels import plain
from sojourn.models.lqr import LQR, matrix_table
from sojourn.models.results import bound_text
from sojourn.solvers.controls import Controls
from sojourn.solvers.optimum import OVERFLOW
from sojourn.solvers.riccati import Step, quadratic, trace_product


def _value(points: Floats, P: Floats, constant: float) -> Any:
    with np.errstate(over="ignore", invalid="ignore"):
        cost = quadratic(points, P)
        total = cost + constant
    if not np.isfinite(cost if math.isinf(constant) else total).all():
        raise ModelError(OVERFLOW)
    return plain(total)


def _value_bound(points: Floats, P: Floats, X: Floats, constant: float, constant_bound: float) -> Any:
    if math.isinf(constant):
        return plain(np.zeros(points.shape[:-1])[()])
    rounding = (2 * len(P) + 8) * UNIT_ROUNDOFF
    sizes = quadratic(abs(points), abs(P) + abs(X)) + abs(constant)
    return plain((quadratic(points, X) + constant_bound + rounding * sizes) * (1 + rounding))


@dataclass(frozen=True, eq=False, repr=False)
class LQRSolution(Shown):
    """The control u = -Kx with the gain `K`, and its cost x'Px + `constant` with the matrix `P`.

    The optimal cost matrix, and that of this very K, lie between P - `spread` and P + `spread` as quadratic forms.
    """

    model: LQR
    K: Floats
    P: Floats
    spread: Floats
    iterations: int
    method = "riccati"

    @cached_property
    def error_bound(self) -> float:
        """How far an entry of the optimal cost matrix, or of this K's, can be from that of `P`."""
        return float(self.spread.diagonal().max())

    @cached_property
    def residual(self) -> float:
        """The largest entry of the Riccati equation's residual."""
        P = Ball.of(self.P)
        return float(abs(Step.of(self.model, self.K, P, P).E.middle).max())

    @cached_property
    def closed_loop(self) -> Floats:
        """A - BK."""
        return frozen(self.model.A - self.model.B @ self.K)

    @cached_property
    def eigenvalues(self) -> Array:
        """Those of the closed loop, largest first. The true ones are proven to be below 1 / sqrt(gamma) in size."""
        eigenvalues = np.linalg.eigvals(self.closed_loop)
        return frozen(eigenvalues[np.argsort(-abs(eigenvalues), kind="stable")])

    @property
    def noise_cost(self) -> float:
        """trace(P noise). Without a discount, it is the least average cost per step."""
        return float(trace_product(self.P, self.spread, self.model.noise)[0])

    @property
    def constant(self) -> float:
        """What noise adds to every value. Without a discount it is infinite."""
        return self._constant[0]

    @cached_property
    def _constant(self) -> tuple[float, float]:
        gamma = self.model.gamma
        with np.errstate(over="ignore", invalid="ignore"):
            cost, error = map(float, trace_product(self.P, self.spread, self.model.noise))
        horizon = gamma / (1 - gamma) if gamma < 1 else 1.0
        if not math.isfinite(horizon * (abs(cost) + error)):
            raise ModelError(OVERFLOW)
        if gamma < 1:
            return horizon * cost, horizon * error * (1 + 8 * UNIT_ROUNDOFF)
        if abs(cost) <= error and error:
            raise AccuracyError(
                f"Noise costs 0 a step to within {error:.2g}, so its undiscounted total may be 0 or infinite. "
                "Give a gamma below 1, or leave the noise out."
            )
        return math.copysign(math.inf, cost) if cost else 0.0, 0.0

    def value(self, x: Any) -> Any:
        """The expected cost from a state, or from each row of an array of them."""
        return _value(self.model.points(x), self.P, self.constant)

    def value_bound(self, x: Any) -> Any:
        """The optimal cost from x, and that of following K, are within this of `value(x)`."""
        return _value_bound(self.model.points(x), self.P, self.spread, *self._constant)

    def action(self, x: Any) -> Floats:
        """The control -Kx."""
        return 0 - self.model.points(x) @ self.K.T

    @property
    def policy(self) -> Callable[[Any], Floats]:
        """The function from a state to its control."""
        return self.action

    def __repr__(self) -> str:
        heading = f"LQR solution, u = -Kx, with P within {bound_text(self.error_bound)}"
        radius = f"Closed-loop spectral radius {abs(self.eigenvalues[0]):.6g}"
        return stacked(heading, matrix_table("K", self.K), matrix_table("P", self.P, self.error_bound), radius)


@dataclass(frozen=True, eq=False, repr=False)
class LQRHorizonSolution(Shown):
    """The control u = -K[t] x for t = 0..steps - 1, and the cost x'P[t]x + constant[t] from step t = 0..steps on.

    `K`, `P` and `constant` are stacked by step. `spread[t]` and `error_bound` mean what they do in an `LQRSolution`,
    and `constant_bound[t]` is the error of `constant[t]`. `model` is the one in force at step 0, and `models` has
    one for each of the `steps`.
    """

    model: LQR
    models: tuple[LQR, ...]
    K: Floats
    P: Floats
    constant: Floats
    spread: Floats
    constant_bound: Floats
    error_bound: float
    method = "backward_induction"

    @property
    def steps(self) -> int:
        return len(self.K)

    def value(self, x: Any, step: int = 0) -> Any:
        """The expected cost from a state at `step`, or from each row of an array of them."""
        step = self._step(step, self.steps)
        return _value(self.model.points(x), self.P[step], self.constant[step])

    def value_bound(self, x: Any, step: int = 0) -> Any:
        """The optimal cost from x, and that of following K, are within this of `value(x, step)`."""
        step = self._step(step, self.steps)
        return _value_bound(
            self.model.points(x), self.P[step], self.spread[step], self.constant[step], self.constant_bound[step]
        )

    def action(self, x: Any, step: int = 0) -> Floats:
        """The control -K[step] x."""
        return 0 - self.model.points(x) @ self.K[self._step(step, self.steps - 1)].T

    @cached_property
    def values(self) -> tuple[Callable[[Any], Any], ...]:
        """For t = 0..steps, the function from a state to its cost."""
        return tuple(partial(self.value, step=step) for step in range(self.steps + 1))

    @cached_property
    def policy(self) -> Controls:
        """For each step, the function from a state to its control."""
        return Controls.of(self)

    def _step(self, step: Any, last: int) -> int:
        if not isinstance(step, numbers.Integral) or not 0 <= int(step) <= last:
            raise ModelError(f"step is {step!r:.60}. Give a whole number from 0 to {last}.")
        return int(step)

    def __repr__(self) -> str:
        steps = f"{self.steps:,} step{'s' * (self.steps != 1)}"
        heading = f"LQR solution over {steps}, u = -K[t] x, with P within {bound_text(self.error_bound)}"
        gains = (matrix_table("K[0]", K) for K in self.K[:1])
        return stacked(heading, *gains, matrix_table("P[0]", self.P[0], self.error_bound))
