"""Solving (I - gamma P) x = rhs for one policy on the card, by the cheapest method that is seen to work."""

from __future__ import annotations

import math
from collections.abc import Callable

import numpy as np

from sojourn.backends import linear
from sojourn.backends.gpu.krylov import Krylov, diagonal_of
from sojourn.backends.gpu.launcher import FLOAT
from sojourn.backends.gpu.matrix import Matrix
from sojourn.backends.protocol import Backend, Effort, Vector
from sojourn.kernels.arrays import Ints
from sojourn.models.rows import Rows

_JACOBI_STEPS = 200  # about what a Krylov solve costs
_LONGEST_BURST = 4  # Jacobi steps between two waits for the card
_WORTH_A_WAIT = 8_000_000  # entries
_PATIENCE = 300, 10_000  # products without headway: about a solve on the CPU, for the least and the largest chains


class Evaluator:
    """Jacobi steps while the chain mixes fast; then BiCGStab; and the CPU's methods where that makes no headway."""

    def __init__(self, rows: Rows, gamma: float, matrix: Matrix, host: Callable[[], Backend]) -> None:
        self._rows, self._gamma, self._matrix, self._host = rows, gamma, matrix, host
        self._launcher, self._card = matrix.launcher, matrix.launcher.card
        self._mixes_fast = True
        self._failures = 0  # of BiCGStab

    def evaluate(self, policy: Vector, rhs: Vector, tol: float, transpose: bool, effort: Effort) -> Vector:
        size = self._launcher.extremes(rhs).size
        if not 0 < size < math.inf:
            return rhs.copy()
        if effort in ("direct", "careful") or len(rhs) <= linear.DENSE_STATES or self._failures > 1:
            return self._on_host(policy, rhs, tol, transpose, effort)
        jacobi = self._mixes_fast and not transpose
        if effort == "quick" and not jacobi:
            return None
        chain = self._matrix.under(policy).packed()
        if jacobi:
            x = self._jacobi(chain, rhs, size, tol)
            self._mixes_fast = x is not None
            if x is not None or effort == "quick":
                return x
        diagonal = diagonal_of(chain, self._gamma)
        if transpose:
            del chain  # makes room
            chain = self._transposed(policy)
        patience = min(max(len(chain.p) // 300, _PATIENCE[0]), _PATIENCE[1])
        x = Krylov(chain, self._gamma, diagonal).solve(rhs, size, tol, patience)
        self._failures += x is None
        return self._on_host(policy, rhs, tol, transpose, effort) if x is None else x

    def _jacobi(self, chain: Matrix, rhs: Vector, size: float, tol: float) -> Vector | None:
        buffers = [self._launcher.empty(len(rhs)) for _ in range(2)]
        burst = min(1 + _WORTH_A_WAIT // len(chain.p), _LONGEST_BURST)

        def steps(x: Vector) -> tuple[Vector, float, float]:
            for left in reversed(range(burst)):
                buffers.reverse()
                x = chain.step(self._gamma, x, buffers[0], rhs=rhs, report=not left)
            return x, *self._launcher.tally()[2:]

        return linear.jacobi(steps, rhs, self._gamma, tol, size, _JACOBI_STEPS / burst, self._gamma < 1)

    def _pairs(self, policy: Vector) -> Ints:
        return self._card.download(policy, np.dtype(np.int64))

    def _transposed(self, policy: Vector) -> Matrix:
        """Sorted on the host. Adding into successors on the card would make the sums differ from run to run."""
        chain = self._rows.take(self._pairs(policy))
        flipped = chain.matrix().tocsc()
        return Matrix.of(
            self._launcher, Rows(chain.offsets, flipped.indptr, flipped.indices, flipped.data, chain.r, flipped.data)
        )

    def _on_host(self, policy: Vector, rhs: Vector, tol: float, transpose: bool, effort: Effort) -> Vector:
        host = self._host()
        x = host.evaluate(host.upload(self._pairs(policy)), self._card.download(rhs, FLOAT), tol, transpose, effort)
        return None if x is None else self._card.upload(x, FLOAT)
