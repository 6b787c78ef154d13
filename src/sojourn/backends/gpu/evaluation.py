"""Solving (I - gamma P) x = rhs for one policy on the card, by the cheapest method that is seen to work."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from sojourn.backends import linear
from sojourn.backends.gpu.krylov import Krylov
from sojourn.backends.gpu.launcher import FLOAT
from sojourn.backends.gpu.leaps import by_leaps
from sojourn.backends.gpu.matrix import Matrix
from sojourn.backends.protocol import Backend, Effort, Vector
from sojourn.kernels.arrays import Ints
from sojourn.models.rows import Rows

_JACOBI_STEPS = 200  # about what a Krylov solve costs
_LONGEST_BURST = 4  # Jacobi steps between two waits for the card
_WORTH_A_WAIT = 8_000_000  # entries
_QUICK_BURST = 16  # and between two waits where they are replayed

# Products on the card that take about as long as the CPU's elimination of a narrow chain, and as its Krylov solve.
_TRIAL = 1000
_LEAST_PRODUCTS, _MOST_PRODUCTS, _ENTRIES_PER_PRODUCT = 2000, 30_000, 50
_FAILURES = 2  # after which the CPU takes every evaluation


class Evaluator:
    """Tries Jacobi steps, leaps along the likeliest moves, BiCGStab and the CPU, each until it first stalls.

    A product moves news by one transition, so a long narrow chain that diffuses is beyond any number of cores. The
    CPU eliminates it in one pass.
    """

    def __init__(self, rows: Rows, gamma: float, matrix: Matrix, host: Callable[[], Backend]) -> None:
        self._rows, self._gamma, self._matrix, self._host = rows, gamma, matrix, host
        self._launcher, self._card = matrix.launcher, matrix.launcher.card
        self._quick_methods = [_jacobi, by_leaps]
        self._narrow: bool | None = True if rows.n_states <= linear.DENSE_STATES else None  # until it is known
        self._failures = 0

    def evaluate(self, policy: Vector, rhs: Vector, tol: float, transpose: bool, effort: Effort) -> Vector:
        size = self._launcher.extremes(rhs).size
        if not 0 < size < math.inf:
            return rhs.copy()

        def on_host(effort: Effort) -> Vector:
            host, sides = self._host(), self._card.download(rhs, FLOAT)
            x = host.evaluate(host.upload(self._pairs(policy)), sides, tol, transpose, effort)
            return None if x is None else self._card.upload(x, FLOAT)

        if effort in ("direct", "careful") or self._narrow or self._failures >= _FAILURES:
            return on_host(effort)
        methods = [] if transpose else self._quick_methods
        if effort == "quick" and not methods:
            return None
        chain = self._matrix.under(policy).packed()
        while methods:
            if (x := methods[0](chain, self._gamma, rhs, size, tol)) is not None:
                return x
            del methods[0]
        if effort == "quick":
            return None
        products = min(max(len(chain.p) // _ENTRIES_PER_PRODUCT, _LEAST_PRODUCTS), _MOST_PRODUCTS)
        diagonal = chain.diagonal(self._gamma)
        if transpose:
            del chain  # makes room
            chain = self._transposed(policy)
        krylov = Krylov(chain, self._gamma, diagonal)
        if self._narrow is None and not transpose:
            if (x := krylov.solve(rhs, size, tol, _TRIAL)) is None:
                x = on_host("quick")
                self._narrow = x is not None
            if x is not None:
                return x
        x = krylov.solve(rhs, size, tol, products)
        self._failures += x is None
        return on_host(effort) if x is None else x

    def _pairs(self, policy: Vector) -> Ints:
        return self._card.download(policy, np.dtype(np.int64))

    def _transposed(self, policy: Vector) -> Matrix:
        """Sorted on the host. Adding into successors on the card would make the sums differ from run to run."""
        chain = self._rows.take(self._pairs(policy))
        flipped = chain.matrix().tocsc()
        rows = Rows(chain.offsets, flipped.indptr, flipped.indices, flipped.data, chain.r, flipped.data)
        return replace(Matrix.of(self._launcher, rows), quick=False)  # or a graph would keep every such copy


def _jacobi(chain: Matrix, gamma: float, rhs: Vector, size: float, tol: float) -> Vector | None:
    buffers, rhs = (chain.vector("even"), chain.vector("odd")), chain.placed("rhs", rhs)
    burst = _QUICK_BURST if chain.quick else min(1 + _WORTH_A_WAIT // len(chain.p), _LONGEST_BURST)

    def steps(x: Vector) -> tuple[Vector, float, float]:
        return chain.steps(gamma, x, burst, buffers, rhs=rhs, report=True), *chain.launcher.tally()[2:]

    x = linear.jacobi(steps, rhs, gamma, tol, size, _JACOBI_STEPS / burst, gamma < 1)
    return x.copy() if chain.quick and x is not None else x
