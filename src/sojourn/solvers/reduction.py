"""State reduction, after Grassmann, Taksar and Heyman: Gaussian elimination in which nothing is subtracted.

Removing a state passes its moves on to those that lead to it, and its pivot is the sum of what leaves it. Every
rounding then amounts to a relative change in some rows of a smaller chain. By the Markov chain tree theorem, changing
one row by the share e changes no stationary weight, and no expected total of a positive reward, by more than about
2e of itself. So the relative error is bounded by a count of operations, however nearly the chain falls apart.
"""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Callable

import numpy as np

from sojourn.graph.dissection import Dissection, Fill, affordable_dissection
from sojourn.kernels import fronts
from sojourn.kernels.arrays import UNIT_ROUNDOFF, Floats, Ints
from sojourn.kernels.blas import blas_threads_for
from sojourn.kernels.fronts import TINY
from sojourn.kernels.readiness import compiling_pays
from sojourn.models.results import DENSE_LIMIT
from sojourn.models.rows import Rows
from sojourn.solvers.subchains import input_error

DENSE_STATES = 2000  # up to here a chain is reduced as one dense matrix, and nothing is compiled
MOST_WORK = 3e11  # multiplications that a reduction may take

ONE_FRONT = 200  # up to here a compiled loop beats setting up anything else

_BLOCK = 32
_LARGE_FRONT = 128  # from here on BLAS repays the trip through Python
_NO_UNDERFLOW = 1e-140  # products of factors this large are still normal numbers
LONGEST_WAIT = 1e200  # steps; below this, what underflow takes from a move is lost in the rounding
_HALVINGS = np.ldexp(1.0, -np.arange(1100))


def _row_by_row(matrix: Floats) -> None:
    for k in range(len(matrix)):
        row = matrix[k, k + 1 :]
        matrix[k, k] = pivot = max(sum(row.tolist()), TINY)
        row /= pivot
        rest = matrix[k + 1 :, k + 1 :]
        rest += matrix[k + 1 :, k, None] * row


def _compiled(matrix: Floats) -> None:
    packed = np.ascontiguousarray(matrix)
    fronts.reduce_rows.compiled(packed.ravel(), *packed.shape)
    matrix[:] = packed


def _triangles(reduced: Floats) -> Floats:
    """Both factors with the signs that BLAS expects. It subtracts negative numbers, so it too only adds."""
    both = np.negative(reduced, order="C")
    both.flat[:: len(both) + 1] *= -1
    return both.T


def _reduce_all(matrix: Floats, small: Callable[[Floats], None]) -> None:
    """Eliminate every row's state. Further columns hold moves to states that have no row."""
    if len(matrix) <= _BLOCK:
        return small(matrix)
    half = len(matrix) // 2
    _reduce_first(matrix, half, small)
    return _reduce_all(matrix[half:, half:], small)


def _reduce_first(matrix: Floats, count: int, small: Callable[[Floats], None]) -> None:
    """Eliminate the first states, leaving pivots on the diagonal, weights below it and shares above it."""
    from scipy.linalg.blas import dgemm, dtrsm

    corner = matrix[:count, : count + 1].copy()
    corner[:, count] = matrix[:count, count:].sum(axis=1)
    _reduce_all(corner, small)
    matrix[:count, :count] = corner[:, :count]
    triangles = _triangles(corner[:, :count])
    shares = dtrsm(1.0, triangles, matrix[:count, count:].T, side=1)
    weights = dtrsm(1.0, triangles, matrix[count:, :count].T, lower=1, diag=1)
    matrix[:count, count:], matrix[count:, :count] = shares.T, weights.T
    matrix[count:, count:] += dgemm(1.0, shares, weights).T


def _reduce_front(front: Floats, count: int, small: Callable[[Floats], None]) -> float:
    """Returns how far the shares of any state's moves are from summing to one, which blocks do not ensure."""
    if count < len(front):
        _reduce_first(front, count, small)
    else:
        _reduce_all(front, small)
    if len(front) <= _BLOCK:
        return 0.0
    sums = np.triu(front[:count], 1).sum(axis=1)
    return float(abs(sums - 1).max(where=front.diagonal()[:count] > TINY, initial=0.0))


def _error(row_changes: float) -> float:
    return math.expm1(min(2.1 * row_changes, 100))


def _dense_changes(filled: float, longest: float, drift: float = 0.0) -> float:
    """Each filled cell stands for one change to its row, by roundings that the longest row limits."""
    return filled * ((3 * longest + 8) * UNIT_ROUNDOFF + drift)


def small_balance(chain: Rows) -> tuple[Floats, float] | None:
    """The stationary distribution and its relative error in one compiled call; None if anything underflows."""
    x = np.empty(chain.n_states)
    least, filled, longest, off = fronts.small_balance.compiled(*chain.pattern[1:], chain.p, x)
    return None if least < _NO_UNDERFLOW else (x, _error(_dense_changes(filled, longest) + input_error(chain, off)))


def suits_dense(chain: Rows) -> bool:
    n = chain.n_states
    if n <= ONE_FRONT or n > DENSE_STATES:
        return n <= ONE_FRONT
    return chain.n_entries > n * n / 20 or not compiling_pays(chain.n_entries)


class Reduction(ABC):
    """A reduced chain. If it is `sound`, every result is within the share `error` of the truth."""

    order: Ints
    error: float
    _smallest: float

    @property
    def underflowed(self) -> bool:
        return self._smallest < _NO_UNDERFLOW

    @property
    def sound(self) -> bool:
        """Whether nothing underflowed, or the last state is reached too soon for that to matter."""
        return not self.underflowed or bool(self._forward(np.ones((len(self.order), 1)))[:-1].max() < LONGEST_WAIT)

    def weights(self) -> tuple[Floats, Ints]:
        """x and k for which x 2^k is stationary on each closed class, in a chain without transient states."""
        x, powers = self._weights()
        return self._restored(x), self._restored(powers)

    def totals(self, pays: Floats) -> Floats:
        """What each column of `pays`, none negative, is expected to add up to before the last state is reached."""
        y = self._forward(np.ascontiguousarray(pays[self.order]))
        y[-1] = 0
        return self._restored(self._back(y))

    def _restored(self, values: np.ndarray) -> np.ndarray:
        restored = np.empty(values.shape, values.dtype)
        restored[self.order] = values
        return restored

    def _wide_weights(self, layout: tuple[Ints, ...], inward: Floats, steps: int) -> tuple[Floats, Ints]:
        x, powers = np.empty(len(self.order)), np.empty(len(self.order), dtype=np.int64)
        fronts.balance.sized(steps)(*layout, inward, _HALVINGS, x, powers)
        return x, powers

    @abstractmethod
    def _weights(self) -> tuple[Floats, Ints]: ...

    @abstractmethod
    def _forward(self, y: Floats) -> Floats: ...

    @abstractmethod
    def _back(self, y: Floats) -> Floats: ...


class DenseReduction(Reduction):
    def __init__(self, chain: Rows, last: int | None) -> None:
        n = chain.n_states
        self.order = np.arange(n)
        if chain.ordered and chain.n_entries == n * n:
            matrix = chain.p.reshape(n, n).copy()
        else:
            matrix = np.bincount(chain.entry_pairs() * np.int64(n) + chain.indices, chain.p, n * n).reshape(n, n)
        if last is not None and last != n - 1:
            self.order = np.append(np.delete(self.order, last), last)
            matrix = matrix[np.ix_(self.order, self.order)]
        drift = _reduce_front(
            matrix, n, _compiled if n > DENSE_STATES or (n > _BLOCK and compiling_pays(0)) else _row_by_row
        )
        matrix[-1, -1] = 1
        filled = matrix > 0
        lengths = filled.sum(axis=1)
        self._smallest = float(matrix.min(where=filled, initial=1.0))
        self.error = _error(_dense_changes(float(lengths.sum()), float(lengths.max()), drift) + input_error(chain))
        self._matrix = matrix

    def _solve(self, y: Floats, lower: bool, transposed: bool = False) -> Floats:
        from scipy.linalg.blas import dtrsm

        triangles = _triangles(self._matrix)
        return dtrsm(1.0, triangles, y.T, side=1, lower=not lower, trans_a=transposed, diag=not lower, overwrite_b=1).T

    def _weights(self) -> tuple[Floats, Ints]:
        n = len(self.order)
        if n > 8:
            end = np.zeros((n, 1))
            end[-1] = 1
            x = self._solve(end, lower=True, transposed=True)[:, 0]
            if x.min() > _NO_UNDERFLOW and x.max() < 1e300:
                return np.frexp(x)
        ends, inward = np.array([0, n]), self._matrix.T[np.triu_indices(n)]
        inward[-1] = TINY
        layout = ends, ends, np.arange(n, dtype=np.uint32), np.array([0, len(inward)])
        return self._wide_weights(layout, inward, n * n // 4)

    def _forward(self, y: Floats) -> Floats:
        return self._solve(y, lower=True)

    def _back(self, y: Floats) -> Floats:
        return self._solve(y, lower=False)


class SparseReduction(Reduction):
    """The multifrontal method: `kernels.fronts` describes the arrays."""

    def __init__(self, chain: Rows, plan: Dissection, fill: Fill) -> None:
        self.order, self._chain, self._starts = plan.order, chain, plan.starts
        self._counts, self._sizes, self._cells, self._held = fill.counts, fill.sizes, fill.cells, fill.held
        self._members, self._spans, self._children, self._moves = fill.members, fill.spans, fill.children, fill.moves

    def run(self, both_ways: bool) -> None:
        """Eliminate. Only `totals` needs the moves out of each state kept as well as those into it."""
        counts, sizes, smallest = self._counts, self._sizes, np.ones(1)
        front, drift = np.empty(sizes.max() ** 2), np.zeros(len(sizes))
        self._inward, self._outward = np.empty(self._cells[-1]), np.empty(self._cells[-1] * both_ways)
        arrays = (
            _LARGE_FRONT, self._starts, self._spans, self._members, self._children, self._cells, *self._moves, front,
            np.empty(len(self.order), dtype=np.uint32), np.empty(len(sizes), dtype=np.int64), np.empty(self._held),
            np.zeros(2, dtype=np.int64), self._inward, self._outward, smallest,
        )  # fmt: skip
        b = fronts.advance.compiled(0, False, *arrays)
        while b < len(sizes):
            with blas_threads_for(int(sizes[b])):
                drift[b] = _reduce_front(front[: sizes[b] ** 2].reshape(sizes[b], -1), int(counts[b]), _compiled)
            b = fronts.advance.compiled(b, True, *arrays)
        del self._moves
        self._smallest = float(smallest[0])
        changes = (counts * (2 * counts + sizes + 8.0) + self._children) * UNIT_ROUNDOFF + counts * drift
        self.error = _error(float(sizes @ changes) + input_error(self._chain))

    @property
    def _layout(self) -> tuple[Ints, ...]:
        return self._starts, self._spans, self._members, self._cells

    def _weights(self) -> tuple[Floats, Ints]:
        return self._wide_weights(self._layout, self._inward, 2**62)

    def _forward(self, y: Floats) -> Floats:
        fronts.carry_forward.compiled(*self._layout, self._inward, y)
        return y

    def _back(self, y: Floats) -> Floats:
        fronts.carry_back.compiled(*self._layout, self._outward, y)
        return y


def reduced(chain: Rows, last: int | None, both_ways: bool = False, most_work: float = math.inf) -> Reduction | None:
    """Reduce a chain to its state `last`, or to any; None if too much would fill in."""
    n, most_work, reduction = chain.n_states, min(most_work, MOST_WORK), None
    if not suits_dense(chain) and chain.n_entries <= n * n / 10:
        reduction = sparsely_reduced(chain, last, both_ways, min(most_work, n**3 / 12))
    if reduction is None and (n <= DENSE_STATES or n**3 / 3 <= most_work):
        return DenseReduction(chain, last)
    return reduction


def sparsely_reduced(chain: Rows, last: int | None, both_ways: bool, most_work: float) -> Reduction | None:
    if (found := affordable_dissection(chain, last, most_work, DENSE_LIMIT)) is None:
        return None
    reduction = SparseReduction(chain, *found)
    del found  # so that the moves are freed once they are eliminated
    reduction.run(both_ways)
    return reduction
