"""Evaluating a policy whose chain mixes slowly: BiCGStab under an incomplete factorisation."""

from __future__ import annotations

import math

import numpy as np

from sojourn.backends.parts import Parts
from sojourn.kernels import triangular
from sojourn.kernels.arrays import Floats, Ints, starts_of
from sojourn.kernels.threads import in_parallel
from sojourn.models.rows import Rows

STATS = {"ops": 0}


class Factored:
    """I - gamma P under one policy, with its states in `order`."""

    def __init__(self, rows: Rows, gamma: float, policy: Ints, order: Ints, lumping: float, transpose: bool) -> None:
        n = len(policy)
        self.order = order
        position = np.empty(n, dtype=order.dtype)
        position[order] = np.arange(n, dtype=order.dtype)
        self.lower, self.upper = np.empty((2, n, 2), dtype=order.dtype)
        self.pivots, self.excess, self.work = np.empty(n), np.empty(n), np.empty(2 * n)
        self._factor(rows, gamma, policy.take(order), position, lumping, reuse=False)
        if transpose:
            del self.columns, self.weights
            flipped = rows.matrix()[policy].tocsc()
            rows = Rows(np.arange(n + 1), flipped.indptr, flipped.indices, flipped.data, np.empty(0), flipped.data)
            self._factor(rows, gamma, order, position, lumping, reuse=True)

    def _factor(self, rows: Rows, gamma: float, pairs: Ints, position: Ints, lumping: float, reuse: bool) -> None:
        _, indptr, indices = rows.pattern
        before = starts_of(rows.indptr[1:].take(pairs) - rows.indptr.take(pairs))
        self.parts = Parts(before)
        self.columns, self.weights = np.empty(before[-1], dtype=position.dtype), np.empty(before[-1])
        factor = triangular.factor.compiled

        def factor_part(part: tuple[int, int]) -> None:
            factor(
                *part, int(before[part[0]]), int(before[part[1]]), indptr, indices, rows.p, gamma, pairs, position,
                lumping, self.lower, self.upper, self.columns, self.weights, self.pivots, self.excess, self.work, reuse,
            )  # fmt: skip

        in_parallel(factor_part, self.parts.ranges)

    def _back(self, y: Floats) -> Floats:
        t = self.work[len(y) :]
        self.parts.run(triangular.solve_upper.compiled, self.upper, self.columns, self.weights, y, t)
        return t

    def _forward(self, y: Floats, out: Floats, other: Floats) -> list[float]:
        arrays = self.lower, self.columns, self.weights, self.excess, y, self.work, out, other
        return self.parts.sums(triangular.solve_lower.compiled, *arrays)

    def _apply(self, y: Floats, out: Floats, other: Floats) -> list[float]:
        STATS["ops"] += 1
        self._back(y)
        return self._forward(y, out, other)

    def solve(self, rhs: Floats, size: float, tol: float, patience: int) -> tuple[Floats, bool]:
        """The solution and True; or the last iterate and False, after `patience` steps that made no headway.

        `size` is the largest |rhs|, by which the system is scaled so that no product overflows.
        """
        n, tol = len(rhs), max(tol / size, 1e-15)
        residual, shadow, direction, image, second = (np.empty(n) for _ in range(5))
        y = np.zeros(n)
        np.divide(rhs.take(self.order, out=image, mode="clip"), size, out=image)
        image /= self.pivots
        self.work[n:] = 0
        _, rho = self._forward(image, residual, image)
        shadow[:] = direction[:] = residual
        descend, best, idle, over = triangular.descend.compiled, rho, 0, 1.0
        square = shadow_square = rho
        while over and idle < patience and square < 1e24 * best:
            cross, _ = self._apply(direction, image, shadow)
            alpha = rho / cross if cross else 1.0
            _, _, over = self.parts.sums(descend, alpha, direction, image, shadow, self.pivots, tol, y, residual)
            if not over:
                break
            cross, norm = self._apply(residual, second, residual)
            omega = cross / norm if norm and cross else 1.0
            next_rho, square, over = self.parts.sums(
                descend, omega, residual, second, shadow, self.pivots, tol, y, residual
            )
            best, idle = (square, 0) if square < 0.5 * best else (best, idle + 1)
            if abs(next_rho) > 1e-12 * math.sqrt(square * shadow_square):
                self.parts.run(
                    triangular.turn.compiled, next_rho / rho * alpha / omega, omega, residual, image, direction
                )
                rho = next_rho
            else:  # a breakdown: begin again from here
                shadow[:] = direction[:] = residual
                rho = shadow_square = square
        second[self.order] = self._back(y)
        second *= size
        return second, not over
