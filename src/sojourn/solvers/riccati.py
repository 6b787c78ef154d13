"""One step of the Riccati recursion, and the proof that a cost matrix is close to the true one.

Write T_K(P) for the cost of one step under u = -Kx followed by x'Px, and T(P) for the least over all controls. Both
are monotone. So if T_K(P' + X') <= P + X and T(P' - X') >= P - X, then what lies within X' of P' after the step lies
within X of P before it, for the optimal cost and for K's own. Orders are those of symmetric matrices.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from sojourn.kernels.arrays import UNIT_ROUNDOFF, Floats
from sojourn.kernels.enclosures import TINY, Ball, positive, symmetric_blocks

LEAST_MARGIN = TINY * 1e20


def symmetric(matrix: Any) -> Any:
    return (matrix + (matrix.mT if isinstance(matrix, np.ndarray) else matrix.T)) * 0.5


def joint_cost(system: Any) -> Floats:
    """[[Q, N], [N', R]], for the arrays of an `LQR` or stacks of them."""
    return symmetric(symmetric_blocks(system.Q, system.N.mT, system.R))


@dataclass(frozen=True, eq=False)
class Step:
    """With u = w - Kx, a step and what follows cost x'(P + E)x - 2w'Gx + w'Sw, and lead to Fx + Bw.

    The matrices are all `Ball`s, which may be stacks of steps, or all `Dyadic`.
    """

    B: Any
    F: Any
    E: Any
    G: Any
    S: Any
    gamma: float

    @classmethod
    def of(cls, system: Any, K: Floats, P: Any, following: Any) -> Step:
        """`system` has the arrays of an `LQR`. `P` and `following` are in the arithmetic to use."""
        A, B, Q, R, N, gain = map(type(P).of, (system.A, system.B, system.Q, system.R, system.N, K))
        Q, R, later = symmetric(Q), symmetric(R), following * system.gamma
        F = A - B @ gain
        onward, effort = later @ F, R @ gain
        if system.N.any():
            Q, effort = Q - N @ gain, effort - N.T
        E = Q + gain.T @ effort + F.T @ onward - P
        return cls(B, F, E, effort - B.T @ onward, R + B.T @ (later @ B), system.gamma)

    def rounded(self) -> Step:
        return Step(self.B.ball(), self.F.ball(), self.E.ball(), self.G.ball(), self.S.ball(), self.gamma)

    def margin(self, following: Floats | None = None) -> Floats:
        """The diagonal by which X should exceed gamma F'X'F. `following` is X', if it is roughly known."""
        slope = self.G.size
        if following is not None:
            slope = slope + self.gamma * abs(self.B.middle.mT @ following @ self.F.middle)
        margin = 2 * _dominating(self.E.size + 2 * slope.mT @ abs(np.linalg.inv(self.S.middle)) @ slope)
        return np.maximum(margin, LEAST_MARGIN * (margin > 0))

    def encloses(self, X: Any, following: Any, strictly: bool = False) -> bool:
        """Whether both inequalities are proven. Strictly, they also give X > gamma F'X'F."""
        later = following * self.gamma
        onward = later @ self.F
        room = X - self.F.T @ onward
        slope, curvature = self.G + self.B.T @ onward, self.S - self.B.T @ (later @ self.B)
        parts = (room + self.E).ball(), slope.ball(), curvature.ball()
        lower = Ball(
            symmetric_blocks(*(part.middle for part in parts)), symmetric_blocks(*(part.radius for part in parts))
        )
        return positive((room - self.E).ball(), strictly) and positive(lower, strictly)


def rounding_margin(F: Floats, X: Floats) -> Floats:
    """A diagonal above what rounding does to F'XF, given |F|."""
    n = X.shape[-1]
    return (8 * n * (n + 4) * UNIT_ROUNDOFF) * (np.sqrt(abs(np.linalg.diagonal(X)))[..., None, :] @ F)[..., 0, :] ** 2


def _dominating(sizes: Floats) -> Floats:
    """A diagonal above every symmetric matrix with entries of these sizes. It follows the units of each variable."""
    sizes = np.maximum(sizes, sizes.mT)
    units = np.ones((*sizes.shape[:-1], 1))
    for _ in range(5):
        largest = (sizes / units).max(axis=-2)[..., None] / units
        units *= np.sqrt(largest + (largest == 0))
    return (sizes @ (1 / units) * units)[..., 0]


def quadratic(points: Floats, P: Floats) -> Floats:
    """x'Px for each x along the last axis."""
    return ((points @ P) * points).sum(axis=-1)


def trace_product(P: Floats, X: Floats, noise: Floats) -> tuple[Floats, Floats]:
    """The mean of w'Pw for each P in a stack, and its error if the true matrix is within X of P."""
    deviations = np.sqrt(abs(np.linalg.diagonal(X)))[..., None]
    rounding = (noise.size + 8) * UNIT_ROUNDOFF
    error = ((deviations * deviations.mT + rounding * abs(P)) * abs(noise)).sum(axis=(-2, -1))
    return (P * noise).sum(axis=(-2, -1)), error * (1 + rounding)


def within(radius: Floats, X: Floats) -> Floats:
    """Widen X to allow for entries that were rounded by up to `radius`."""
    return X + np.diag(1.01 * (_dominating(radius) + rounding_margin(np.eye(len(X)), X)))
