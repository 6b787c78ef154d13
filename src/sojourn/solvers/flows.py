"""Stationary weights by iteration, for chains that fill in; and a bound for any weights, however they were found."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator

import numpy as np

from sojourn.backends.choice import open_backend
from sojourn.kernels import flows as kernels
from sojourn.kernels.arrays import UNIT_ROUNDOFF, Floats, Ints, owners, segment_argmax, starts_of, unsigned
from sojourn.models.rows import Rows
from sojourn.solvers.subchains import chain_rows, input_error

_SETTLED = 1e-15
_NOISE = 1e-13  # a change this small that has stopped falling is rounding
_WEAK = 1e-4  # of the flow through either end
_SMALLEST_FLOW = 1e-250
_ROUNDS = 40


class Flows:
    """The moves of an irreducible chain that are not loops, grouped by where they lead."""

    def __init__(self, chain: Rows) -> None:
        self._chain, self.n = chain, chain.n_states
        moves = chain.matrix().tocsc()
        moves.data[moves.indices == owners(moves.indptr)] = 0
        moves.eliminate_zeros()
        self._indptr, self._sources, self._p = moves.indptr, moves.indices, moves.data
        self._targets, self._leaving = owners(moves.indptr), moves @ np.ones(self.n)

    def settle(self, x: Floats, patience: float) -> float:
        """Sweep x in place, until its flows balance or that would take over `patience` more sweeps.

        Returns the relative change in the last sweep.
        """
        arrays = unsigned(self._indptr), unsigned(self._sources), self._p, self._leaving, x
        history: list[float] = []
        while True:
            history.append(change := kernels.settle.compiled(*arrays))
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
        Newton's method does what sweeps are too slow for.
        """
        best, idle, previous = math.inf, 0, math.inf
        for _ in range(_ROUNDS):
            np.maximum(x, _SMALLEST_FLOW, out=x)
            groups = self.groups(x)
            shift = self._share_out(x, groups, solve)
            change = self.settle(x, 60)
            if change > _NOISE and not change < previous / 30:
                self._newton(x, groups)
                shift = max(shift, self._share_out(x, groups, solve))
                change = self.settle(x, 30)
            previous, left = change, max(change, shift / 100)
            best, idle = (left, 0) if left < best / 2 else (best, idle + 1)
            if left < _NOISE or (idle and left < 1e-9):
                yield x
            if not math.isfinite(x.sum()) or idle > (1 if best < 1e-9 else 12):
                return

    def groups(self, x: Floats) -> Ints:
        """Number the sets of states that strong flows join. A state always joins its main source."""
        from scipy import sparse
        from scipy.sparse.csgraph import connected_components

        flows, through = x[self._sources] * self._p, x * self._leaving
        strong = flows >= _WEAK * np.maximum(through[self._sources], through[self._targets])
        strong[segment_argmax(flows, self._indptr)] = True
        indptr = starts_of(np.add.reduceat(strong, self._indptr[:-1], dtype=np.int64))
        links = sparse.csr_array((flows[strong], self._sources[strong], indptr), shape=(self.n, self.n))
        return connected_components(links, directed=False)[1]

    def _share_out(self, x: Floats, groups: Ints, solve: Callable[[Rows], Floats]) -> float:
        """Rescale each group so that the flows between them balance. Returns how unevenly."""
        from scipy import sparse

        count = int(groups.max()) + 1
        if count == 1:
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

    def _newton(self, x: Floats, groups: Ints) -> None:
        """One step on log x. Its linear system asks for a total reward in the chain run backwards in time."""
        np.maximum(x, _SMALLEST_FLOW, out=x)
        flows, through = x[self._sources] * self._p, x * self._leaving
        inflow = np.add.reduceat(flows, self._indptr[:-1])
        anchors = heaviest(through, groups)
        backwards = chain_rows(self._indptr, self._sources, flows / inflow[self._targets])
        pairs, imbalance = np.arange(self.n), np.log(inflow / through)
        pairs[anchors], imbalance[anchors] = -1, 0
        backend = open_backend(backwards.take(pairs, moves=(np.sort(anchors), 0)), 1.0)
        size = float(abs(imbalance).max())
        step = backend.evaluate(backend.upload(np.arange(self.n)), backend.upload(imbalance), max(size * 1e-7, 1e-17))
        step = backend.download(step)
        if np.isfinite(step).all():
            x *= np.exp(step - step.max()) if step.max() > 1 else np.exp(step)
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
