"""The communicating classes of a chain."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from sojourn.kernels import cycles, traversal
from sojourn.kernels.arrays import Ints, Mask, starts_of
from sojourn.kernels.readiness import compiling_pays, quickest
from sojourn.models.rows import Rows

_INTERPRETED = 200  # entries; from here to where kernels are compiled, SciPy's search is the quickest
_SWEEPS = 8


@dataclass(frozen=True, eq=False)
class Classes:
    """Classes are numbered by their first states. A `closed` one is never left: its states are recurrent."""

    chain: Rows
    of_state: Ints
    firsts: Ints
    closed: Mask

    @cached_property
    def recurrent(self) -> Mask:
        return self.closed[self.of_state] if len(self.closed) > 1 else np.ones(len(self.of_state), dtype=bool)

    @cached_property
    def sizes(self) -> Ints:
        return np.bincount(self.of_state) if len(self.closed) > 1 else np.array([len(self.of_state)])

    @cached_property
    def _grouped(self) -> tuple[Ints, Ints]:
        return np.argsort(self.of_state, kind="stable"), starts_of(self.sizes)

    def members(self, number: int) -> Ints:
        if len(self.closed) == 1:
            return np.arange(len(self.of_state))
        order, starts = self._grouped
        return order[starts[number] : starts[number + 1]]

    @cached_property
    def periods(self) -> Ints:
        """Of each closed class, in order."""
        _, indptr, indices = self.chain.pattern
        roots = self.firsts[self.closed]
        periods = np.zeros(len(roots), dtype=np.int64)
        quickest(cycles.find_periods, len(indices))(indptr, indices, self.of_state, roots, periods)
        return periods


def classes_of(chain: Rows) -> Classes:
    n = chain.n_states
    count, group = (1, None) if _plainly_irreducible(chain) else _components(chain)
    if count == 1 or group is None:
        return Classes(chain, np.zeros(n, dtype=np.int64), np.zeros(1, dtype=np.int64), np.ones(1, dtype=bool))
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


def _plainly_irreducible(chain: Rows) -> bool:
    """Most chains are, and most of those show it long before every entry has been read."""
    n = chain.n_states
    if chain.ordered and chain.n_entries == n * n:
        return True
    return compiling_pays(chain.n_entries) and cycles.plainly_irreducible.compiled(*chain.pattern[1:], _SWEEPS)


def _components(chain: Rows) -> tuple[int, Ints]:
    if chain.n_entries <= _INTERPRETED or compiling_pays(chain.n_entries):
        group, label = np.empty(chain.n_states, dtype=np.int64), quickest(traversal.label_components, chain.n_entries)
        return label(*chain.pattern, np.ones(chain.n_states, dtype=bool), group), group
    from scipy.sparse.csgraph import connected_components

    pattern = chain.matrix()
    if not chain.ordered:
        pattern = pattern.copy()
        pattern.sum_duplicates()
    return connected_components(pattern, connection="strong")
