"""Stationary weights by iteration, for chains that fill in; and a bound for any weights, however they were found."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator

import numpy as np

from sojourn.kernels import flows as kernels
from sojourn.kernels.arrays import UNIT_ROUNDOFF, Floats, Ints, owners, segment_argmax, starts_of, unsigned
from sojourn.models.rows import Rows
from sojourn.solvers.subchains import chain_rows, input_error

_SETTLED = 1e-15
_NOISE = 1e-13  # a change this small that has stopped falling is rounding
_UNLIKELY = 0.1  # of the mean chance of a move from the same state
_SLIGHT = 1e-4  # of the flow through the state that a move leads to
_SMALLEST_FLOW = 1e-250
_ROUNDS = 40
_KRYLOV_STEPS = 400


class Flows:
    """The moves of an irreducible chain that are not loops, grouped by where they lead."""

    def __init__(self, chain: Rows) -> None:
        self._chain, self.n = chain, chain.n_states
        moves = chain.matrix().tocsc()
        moves.data[moves.indices == owners(moves.indptr)] = 0
        moves.eliminate_zeros()
        self._indptr, self._sources, self._p = moves.indptr, moves.indices, moves.data
        self._targets, self._leaving = owners(moves.indptr), moves @ np.ones(self.n)
        self._arrays = unsigned(self._indptr), unsigned(self._sources), self._p, self._leaving

    def settle(self, x: Floats, patience: float) -> float:
        """Sweep x in place, until its flows balance or that would take over `patience` more sweeps.

        Returns the relative change in the last sweep.
        """
        history: list[float] = []
        while True:
            history.append(change := kernels.settle.compiled(*self._arrays, x))
            if not change > _SETTLED:
                break
            if len(history) > 8:
                fall = math.log(history[-5] / change) / 4
                if not fall * patience > math.log(change / _SETTLED) or len(history) > 3 * patience:
                    break
        x /= x.sum()
        return change

    def quickly(self, x: Floats) -> bool:
        """Whether sweeps alone settle x."""
        return self.settle(x, 120) < _NOISE

    def improving(self, x: Floats, solve: Callable[[Rows], Floats]) -> Iterator[Floats]:
        """Yield x, improved in place, whenever it looks settled. `solve` gives the weights of a smaller chain.

        Sweeps cannot tell how weakly linked groups share the time; the chain between the groups can. Within them,
        a Krylov method does what sweeps are too slow for.
        """
        best, idle, previous = math.inf, 0, math.inf
        for _ in range(_ROUNDS):
            np.maximum(x, _SMALLEST_FLOW, out=x)
            groups, rarest = self.groups(x), x.min()
            shift = self._share_out(x, groups, solve)
            change = self.settle(x, 60)
            if change > 4 * _SETTLED and not change < previous / 30:
                self._accelerate(x)
                shift = max(shift, self._share_out(x, groups, solve))
                change = self.settle(x, 30)
            previous, left = change, max(change, shift / 100)
            best, idle = (left, 0) if left < best / 2 else (best, idle + 1)
            if _SMALLEST_FLOW < x.min() < rarest / 1000:  # a round uncovers only some digits of a steep tail
                idle = 0
            if left < _NOISE / 4 or (idle and left < 1e-9):
                yield x
            if not math.isfinite(x.sum()) or idle > (1 if best < 1e-9 else 3):
                return

    def groups(self, x: Floats) -> Ints:
        """Number the sets of states joined by moves that matter at both ends. A lone state joins its main source."""
        from scipy import sparse
        from scipy.sparse.csgraph import connected_components

        flows, usual = x[self._sources] * self._p, self._leaving / np.diff(self._chain.indptr)
        strong = (self._p >= (_UNLIKELY * usual)[self._sources]) & (
            flows >= (_SLIGHT * x * self._leaving)[self._targets]
        )
        linked = np.logical_or.reduceat(strong, self._indptr[:-1])
        linked[self._sources[strong]] = True
        strong[segment_argmax(flows, self._indptr)[~linked]] = True
        indptr = starts_of(np.add.reduceat(strong, self._indptr[:-1], dtype=np.int64))
        links = sparse.csr_array((self._p[strong], self._sources[strong], indptr), shape=(self.n, self.n))
        return connected_components(links, directed=False)[1]

    def _share_out(self, x: Floats, groups: Ints, solve: Callable[[Rows], Floats]) -> float:
        """Rescale each group so that the flows between them balance. Returns how unevenly."""
        from scipy import sparse

        count = int(groups.max()) + 1
        if not 1 < count <= self.n // 2:
            return 0.0
        crossing = np.flatnonzero(groups[self._sources] != groups[self._targets])
        sources, targets = self._sources[crossing], self._targets[crossing]
        flows = np.maximum(x[sources] * self._p[crossing], 1e-300)
        between = sparse.csr_array((flows, (groups[sources], groups[targets])), shape=(count, count))
        out = between.sum(axis=1)
        scales = solve(chain_rows(between.indptr, between.indices, between.data / out[owners(between.indptr)])) / out
        x *= (scales / scales.max())[groups]
        x /= x.sum()
        return float(1 - scales.min() / scales.max())

    def _accelerate(self, x: Floats) -> None:
        """Solve for the share by which each weight must change, so that rare states count as much as likely ones."""
        from scipy.sparse.linalg import LinearOperator, bicgstab, gmres

        def unsettled(z: Floats) -> Floats:
            swept = x * z
            kernels.there_and_back.compiled(*self._arrays, swept)
            swept /= x
            return np.subtract(z, swept, out=swept)

        np.maximum(x, _SMALLEST_FLOW, out=x)
        rhs, operator = -unsettled(np.ones(self.n)), LinearOperator((self.n, self.n), unsettled, dtype=float)
        size = float(np.linalg.norm(rhs))
        tol = max(1e-6, UNIT_ROUNDOFF * math.sqrt(self.n) / size) if size else 1.0
        if not tol < 1:
            return
        step = bicgstab(operator, rhs / size, rtol=tol, maxiter=_KRYLOV_STEPS)[0]
        if not np.linalg.norm(unsettled(step) - rhs / size) < 0.5:
            step = gmres(operator, rhs / size, rtol=tol, restart=20, maxiter=_KRYLOV_STEPS // 40)[0]
        if np.isfinite(step).all():
            x *= np.maximum(abs(1 + size * step), 1e-8)
            x /= x.sum()

    def error(self, x: Floats) -> float:
        """A share of itself within which each x[i] / sum(x) is of the truth; inf if none is found.

        Changing the flows along a spanning tree, each by the net flow across its cut, makes x exactly stationary.
        By the Markov chain tree theorem, the relative changes add up to a bound.
        """
        flows = x[self._sources] * self._p
        if not (flows.min() > _SMALLEST_FLOW and flows.max() < math.inf):
            return math.inf
        ends = unsigned(self._sources), unsigned(self._targets)
        ranking = np.argsort(~(flows.view(np.uint64) >> np.uint64(52)).astype(np.uint16), kind="stable")  # by exponent
        leaves, links = np.empty((2, self.n - 1), dtype=np.int64)
        if not kernels.span.compiled(*ends, ranking, leaves, links):
            return math.inf
        del ranking
        carried, (surplus, lost) = flows[links], np.zeros((2, self.n - 1))
        unit, bits = 2.0 ** math.frexp(flows.max())[1], min(52, 62 - len(flows).bit_length())
        while unit * len(flows) > UNIT_ROUNDOFF * carried.min():
            unit /= 2.0**bits
            kernels.route.compiled(*ends, flows, unit, leaves, links, surplus, lost)
        changes = float(((abs(surplus) + lost) / carried).sum()) + 3 * self.n * UNIT_ROUNDOFF + input_error(self._chain)
        return math.expm1(2.1 * changes) if changes < 0.01 else math.inf


def heaviest(weights: Floats, groups: Ints) -> Ints:
    """The state with the most weight in each group."""
    order = np.argsort(groups, kind="stable")
    return order[segment_argmax(weights[order], starts_of(np.bincount(groups)))]
