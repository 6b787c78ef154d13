"""Evaluating a policy whose chain mixes slowly: BiCGStab under an incomplete factorisation."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from sojourn.backends.chain import Chain
from sojourn.backends.parts import Parts
from sojourn.kernels import triangular
from sojourn.kernels.arrays import Floats, Ints, starts_of
from sojourn.kernels.threads import in_parallel


class Factored:
    """I - gamma P under one policy, with its states in `order`.

    With a discount, a shift of the solution removes any residual that all states share. So the iteration leaves that
    part out, and with it the slowest mode; unless some state stays put, which the factors solve exactly as it is.
    """

    def __init__(self, chain: Chain, gamma: float, order: Ints, lumping: float, transpose: bool) -> None:
        n = len(order)
        self.order, self._products = order, 0
        position = np.empty(n, dtype=order.dtype)
        position[order] = np.arange(n, dtype=order.dtype)
        self.lower, self.upper = np.empty((2, n, 2), dtype=order.dtype)
        self.pivots, self.excess, self.work = np.empty(n), np.empty(n), np.empty(2 * n)
        self._factor(chain, gamma, position, lumping, reuse=False)
        if transpose:
            del self.columns, self.weights
            self._factor(chain.transposed(), gamma, position, lumping, reuse=True)
        self._even, self._shift = np.zeros(n), 0.0
        if gamma < 1 and not transpose and ((2 - self.excess) * self.pivots).min() > 1.001 * (1 - gamma):
            self.work[n:] = 0
            even = np.reciprocal(self.pivots, out=self._even)
            norm = math.sqrt(self._forward(even, even, even)[1])
            even /= norm
            self._shift = 1 / (norm * (1 - gamma))  # of the solution, for a residual of `even`

    def _factor(self, chain: Chain, gamma: float, position: Ints, lumping: float, reuse: bool) -> None:
        before = starts_of((chain.stops - chain.starts).take(self.order))
        self.parts = Parts(before)
        self.columns, self.weights = np.empty(before[-1], dtype=position.dtype), np.empty(before[-1])
        factor = triangular.factor.compiled

        def factor_part(part: tuple[int, int]) -> None:
            factor(
                *part, int(before[part[0]]), int(before[part[1]]), *chain.arrays, gamma, self.order, position, lumping,
                self.lower, self.upper, self.columns, self.weights, self.pivots, self.excess, self.work, reuse,
            )  # fmt: skip

        in_parallel(factor_part, self.parts.ranges)

    def _back(self, y: Floats, first: Callable[..., Any] | None = None, *arguments: Any) -> list[Any]:
        """The backward solve into the second half of `work`. Each thread runs `first` on its own rows before."""
        solve, t = triangular.solve_upper.compiled, self.work[len(y) :]

        def both(*part: int) -> Any:
            result = first and first(*part, *arguments)
            solve(*part, self.upper, self.columns, self.weights, y, t)
            return result

        return self.parts.run(both)

    def _forward(self, y: Floats, out: Floats, other: Floats) -> list[float]:
        self._products += 1
        arrays = self.lower, self.columns, self.weights, self.excess, y, self.work, out, other, self._even
        return self.parts.sums(triangular.solve_lower.compiled, *arrays)

    def solve(self, rhs: Floats, size: float, tol: float, patience: int) -> tuple[Floats | None, int]:
        """The solution, or None after `patience` steps that made no headway; and the products that it took.

        `size` is the largest |rhs|, by which the system is scaled so that no product overflows.
        """
        n, self._products = len(rhs), 0
        residual, scratch, y = np.empty(n), np.empty(n), np.zeros(n)
        np.divide(rhs.take(self.order, out=scratch, mode="clip"), size, out=scratch)
        scratch /= self.pivots
        self.work[n:] = 0
        *_, shared = self._forward(scratch, residual, scratch)
        residual -= np.multiply(self._even, shared, out=scratch)
        removed = self._iterate(y, residual, scratch, max(tol / size, 1e-15), patience)
        if removed is None:
            return None, self._products
        self._back(y)
        scratch[self.order] = self.work[n:]
        scratch += (shared - removed) * self._shift
        scratch *= size
        return scratch, self._products

    def _iterate(self, y: Floats, residual: Floats, image: Floats, tol: float, patience: int) -> float | None:
        """BiCGStab on `y` and its `residual`. Returns how much of the shared residual went too; None if it failed."""
        shadow, direction, second = residual.copy(), residual.copy(), np.empty(len(y))
        rho = square = shadow_square = best = float(np.einsum("i,i", residual, residual))
        descend, rest = triangular.descend.compiled, (self._even, shadow, self.pivots, tol, y, residual)
        idle, removed = 0, 0.0
        self._back(direction)
        while idle < patience and square <= 1e24 * best < math.inf:
            cross, _, shared = self._forward(direction, image, shadow)
            alpha = rho / cross if cross else 1.0
            removed += alpha * shared
            if not any(over for *_, over in self._back(residual, descend, alpha, direction, image, shared, *rest)):
                return removed
            cross, norm, part = self._forward(residual, second, residual)
            omega = cross / (norm - part * part) if norm > part * part and cross else 1.0
            removed += omega * part
            next_rho, square, over = self.parts.sums(descend, omega, residual, second, part, *rest)
            if not over:
                return removed
            best, idle = (square, 0) if square < 0.5 * best else (best, idle + 1)
            if abs(next_rho) > 1e-12 * math.sqrt(square * shadow_square):
                beta, rho = next_rho / rho * alpha / omega, next_rho
                turn = beta, omega, residual, image, shared, self._even, direction
                self._back(direction, triangular.turn.compiled, *turn)
            else:  # a breakdown: begin again from here
                shadow[:] = direction[:] = residual
                rho = shadow_square = square
                self._back(direction)
        return None
