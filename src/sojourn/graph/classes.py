"""The communicating classes of a chain."""

from __future__ import annotations

from functools import cached_property

import numpy as np

from sojourn.graph.reach import Graph
from sojourn.kernels import cycles
from sojourn.kernels.arrays import Ints, Mask, frozen, starts_of, unsigned
from sojourn.kernels.readiness import compiling_pays, quickest
from sojourn.models.rows import Rows

_INTERPRETED = 200  # entries; from here to where kernels are compiled, SciPy's search is the quickest
_SWEEPS = 8
_STATE_ZERO, _CLOSED = frozen(np.zeros(1, dtype=np.int64)), frozen(np.ones(1, dtype=bool))


class Classes:
    """Classes are numbered by their first states. A `closed` one is never left: its states are recurrent."""

    def __init__(self, chain: Rows, of_state: Ints, firsts: Ints, closed: Mask, period: int = 0) -> None:
        self.chain, self.of_state, self.firsts, self.closed = chain, of_state, firsts, closed
        self._period = period  # of the only class, if that is known

    @cached_property
    def recurrent(self) -> Mask:
        return self.closed[self.of_state] if len(self.closed) > 1 else np.ones(len(self.of_state), dtype=bool)

    @cached_property
    def sizes(self) -> Ints:
        return np.bincount(self.of_state) if len(self.closed) > 1 else np.array([len(self.of_state)])

    @cached_property
    def grouped(self) -> tuple[Ints, Ints]:
        """The states by class, and where each class begins."""
        return np.argsort(self.of_state, kind="stable"), starts_of(self.sizes)

    def members(self, number: int) -> Ints:
        if len(self.closed) == 1:
            return np.arange(len(self.of_state))
        order, starts = self.grouped
        return order[starts[number] : starts[number + 1]]

    @cached_property
    def periods(self) -> Ints:
        """Of each closed class, in order."""
        if self._period:
            return np.array([self._period])
        _, indptr, indices = self.chain.pattern
        roots = self.firsts[self.closed]
        periods = np.zeros(len(roots), dtype=np.int64)
        quickest(cycles.find_periods, len(indices))(indptr, indices, roots, periods)
        return periods


def classes_of(chain: Rows) -> Classes:
    n = chain.n_states
    if period := _period_if_plainly_irreducible(chain):
        return Classes(chain, np.zeros(n, dtype=np.int64), _STATE_ZERO, _CLOSED, period)
    count, group = _components(chain)
    if count == 1:
        return Classes(chain, np.zeros(n, dtype=np.int64), _STATE_ZERO, _CLOSED)
    first = np.full(count, n)
    np.minimum.at(first, group, np.arange(n))
    leading = np.zeros(n, dtype=bool)
    leading[first] = True
    of_state = (np.cumsum(leading) - 1)[first][group]
    leaving = np.repeat(group, np.diff(chain.indptr)) != group[chain.indices]
    closed = np.ones(count, dtype=bool)
    closed[of_state[np.logical_or.reduceat(leaving, chain.indptr[:-1])]] = False
    return Classes(chain, of_state, np.flatnonzero(leading), closed)


def reachable(chain: Rows, start: Mask) -> Mask:
    """The states that `start` leads to, itself included."""
    reached = start.copy()
    quickest(cycles.spread, chain.n_entries)(*chain.pattern[1:], reached, len(start) - int(start.sum()))
    return reached


def _period_if_plainly_irreducible(chain: Rows) -> int:
    """Most chains are irreducible, and most of those show it long before every entry has been read."""
    entries = chain.n_entries
    if chain.ordered and entries == chain.n_states**2:
        return 1
    if not compiling_pays(entries):
        return 0
    return cycles.period_if_irreducible.compiled(unsigned(chain.indptr), unsigned(chain.indices), _SWEEPS)


def _components(chain: Rows) -> tuple[int, Ints]:
    if chain.n_entries <= _INTERPRETED or compiling_pays(chain.n_entries):
        return Graph(chain).components()
    from scipy.sparse.csgraph import connected_components

    pattern = chain.matrix()
    if not chain.ordered:
        pattern = pattern.copy()
        pattern.sum_duplicates()
    return connected_components(pattern, connection="strong")
