"""Evaluating a chain that mixes slowly: BiCGStab under a polynomial preconditioner.

With D the diagonal of I - gamma P and G = I - (I - gamma P) / D, it solves (I - G^m) y = rhs / D, and then
x = (I + G + ... + G^(m-1)) y. Unlike a triangular solve, the m products run on the whole card, and the host waits
for none of them.
"""

from __future__ import annotations

import math

from sojourn.backends.gpu.matrix import Matrix
from sojourn.backends.protocol import Vector

_DEGREE = 17  # m. A prime, since the preconditioner is nearly singular on a chain whose period shares a factor with it
_DIVERGED = 1e12  # times the least residual so far


class Krylov:
    """One chain's equations."""

    def __init__(self, chain: Matrix, gamma: float, diagonal: Vector) -> None:
        self._chain, self._gamma, self._diagonal = chain, gamma, chain.placed("diagonal", diagonal)
        self._launcher = chain.launcher
        self._buffers = chain.vector("even"), chain.vector("odd")

    def _steps(self, x: Vector, count: int, rhs: Vector = None) -> Vector:
        """x <- rhs + G x, `count` times. The result is in a buffer."""
        return self._chain.steps(self._gamma, x, count, self._buffers, rhs=rhs, diagonal=self._diagonal)

    def _apply(self, y: Vector, out: Vector, other: Vector) -> tuple[float, float]:
        """out = (I - G^m) y; returns out . other and out . out."""
        self._launcher.combine(out, (1, y), (-1, self._steps(y, _DEGREE)), other=other)
        return self._launcher.tally()[:2]

    def solve(self, rhs: Vector, size: float, tol: float, products: int) -> Vector | None:
        """The solution, or None if it diverges or needs more `products` than these.

        `size` is the largest |rhs|, by which the system is scaled so that no product overflows.
        """
        launcher, combine, tol = self._launcher, self._launcher.combine, max(tol / size, 1e-15)
        y, residual, direction = map(self._chain.vector, ("y", "residual", "direction"))
        y[:], residual[:] = 0.0, rhs / size / self._diagonal
        shadow, image, second = (launcher.empty(len(rhs)) for _ in range(3))
        least, rho, shadow_length = math.inf, 0.0, 0.0
        for _ in range(products // (2 * _DEGREE)):
            if not rho:  # at first, and after a breakdown
                combine(direction, (1, residual))
                combine(shadow, (1, residual), other=residual)
                rho = launcher.tally().second
                shadow_length = math.sqrt(rho)
            cross, _ = self._apply(direction, image, shadow)
            alpha = rho / cross if cross else 1.0
            combine(residual, (1, residual), (-alpha, image))
            cross, square = self._apply(residual, second, residual)
            omega = cross / square if square and cross / square else 1.0
            combine(y, (1, y), (alpha, direction), (omega, residual))
            combine(residual, (1, residual), (-omega, second), other=shadow, scale=self._diagonal)
            now = launcher.tally()
            if now.size <= tol:
                return self._steps(y, _DEGREE - 1, y) * size
            length = math.sqrt(now.second)
            least = min(least, length)
            if not length < _DIVERGED * least:
                break
            if rho and abs(now.first) > 1e-12 * length * shadow_length:
                beta, rho = now.first / rho * alpha / omega, now.first
                combine(direction, (1, residual), (beta, direction), (-beta * omega, image))
            else:
                rho = 0.0
        return None
