"""The rows of one policy, laid out for compiled kernels."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from sojourn.backends.parts import Parts
from sojourn.kernels import bellman
from sojourn.kernels.arrays import Floats, Ints, frozen, gather, starts_of, unsigned
from sojourn.models.rows import Rows

NOTHING = np.empty(0)

_COPY_FROM = 3.0  # pairs per state; with fewer, a policy's rows lie close enough together as they are
_CACHED_STATES = 150_000
_LONG_ROWS = 12  # entries


def _read_only(*arrays: np.ndarray) -> list[np.ndarray]:
    """Views, so that copied rows and a model's own share one compiled kernel."""
    return [frozen(array.view()) for array in arrays]


@dataclass(frozen=True, eq=False)
class Chain:
    """State s leads to `indices[starts[s]:stops[s]]`."""

    starts: Ints
    stops: Ints
    indices: Ints
    p: Floats
    ordered: bool
    parts: Parts

    @property
    def arrays(self) -> list[np.ndarray]:
        return _read_only(self.starts, self.stops, self.indices, self.p)

    def step(self, gamma: float, rhs: Floats, x: Floats, out: Floats) -> tuple[float, float]:
        """out = rhs + gamma P x, with the extremes of out - x; or only gamma P x if `rhs` is NOTHING."""
        return self.parts.extremes(bellman.step.compiled, *self.arrays, self.ordered, gamma, rhs, x, out)

    def transposed(self) -> Chain:
        from scipy import sparse

        n, edges = len(self.starts), np.stack([self.starts, self.stops], axis=1).ravel().astype(np.int64)
        indptr, entries = gather(edges, 2 * np.arange(n))
        flipped = sparse.csr_array((self.p[entries], self.indices[entries], indptr), shape=(n, n)).tocsc()
        indptr, indices = (each.astype(self.indices.dtype) for each in (flipped.indptr, flipped.indices))
        return Chain(indptr[:-1], indptr[1:], indices, flipped.data, False, self.parts)


def _gains_nothing_from_threads(rows: Rows) -> bool:
    """With few, scattered successors, passing a vector between cores costs more than reading it from one's cache."""
    if not 0 < rows.n_states <= _CACHED_STATES or rows.n_entries >= 3 * rows.n_pairs:
        return False
    states = np.arange(0, rows.n_states, rows.n_states // 64 + 1)[:-1]
    here, there = (rows.indices[rows.indptr[rows.offsets[each]]] for each in (states, states + 1))
    return bool(np.count_nonzero(abs(here - there) > rows.n_states / 16) > len(states) / 2)


class Chains:
    """Makes the chain of each policy in turn, copying only the rows that differ from the last one's."""

    def __init__(self, rows: Rows) -> None:
        self._rows = rows
        self._copies = rows.n_pairs >= _COPY_FROM * rows.n_states and rows.n_entries >= 4 * rows.n_pairs
        self._compacted, self._most = self._copies, 0.4  # the share of the matrix that a copy may take
        self._alone = _gains_nothing_from_threads(rows)
        self._parts = self._share(rows.indptr.take(rows.offsets), rows.n_states / max(rows.n_pairs, 1))
        self._held = np.empty(0, dtype=rows.pattern[0].dtype)
        self._chain: Chain | None = None

    def _share(self, before: Ints, weight: float = 1.0) -> Parts:
        return Parts.whole(len(before) - 1) if self._alone else Parts(before, weight)

    def of(self, policy: Ints) -> Chain:
        """Valid until the next call."""
        rows = self._rows
        _, indptr, indices = rows.pattern
        if rows.n_pairs == rows.n_states:
            return Chain(indptr[:-1], indptr[1:], indices, rows.p, rows.ordered, self._parts)
        chain = self._chain = self._chain or (self._slots() if self._copies else None)
        if chain is None:
            starts, stops = np.empty((2, len(policy)), dtype=indptr.dtype)
            self._parts.run(bellman.locate.compiled, indptr, policy, starts, stops)
            return Chain(starts, stops, indices, rows.p, rows.ordered, self._parts)
        copy = chain.starts, chain.stops, chain.indices, chain.p
        chain.parts.run(bellman.pack.compiled, indptr, indices, rows.p, policy, self._held, self._held[:0], *copy)
        return chain

    def _slots(self) -> Chain | None:
        """Room for the longest row of each state, unless that is too large a share of the matrix."""
        rows = self._rows
        offsets, indptr, indices = rows.pattern
        stops = np.empty(rows.n_states, dtype=indptr.dtype)
        self._parts.run(bellman.measure_slots.compiled, offsets, indptr, stops)
        starts = starts_of(stops).astype(indptr.dtype)
        self._copies = starts[-1] <= self._most * rows.n_entries
        if not self._copies:
            return None
        self._held = np.full(rows.n_states, rows.n_pairs, dtype=offsets.dtype)
        room = np.empty(starts[-1], indices.dtype), np.empty(starts[-1])
        return Chain(starts[:-1], stops, *room, rows.ordered, self._share(starts))

    def compact(self) -> bool:
        """Copy more readily from now on, as many steps are to come. Returns whether that is a change."""
        rows = self._rows
        long_rows = rows.n_entries >= _LONG_ROWS * rows.n_pairs  # skipping even every other one halves the speed
        if self._compacted or rows.n_pairs < (1.5 if long_rows else _COPY_FROM) * rows.n_states:
            return False
        self._copies = self._compacted = True
        self._most = 0.55 if long_rows else self._most
        return True

    def release(self) -> None:
        self._chain = None


def renumbered(rows: Rows, order: Ints, position: Ints) -> Rows:
    """A copy for solving only, in which state `order[i]` is state i."""
    offsets, pairs = gather(rows.offsets, order)
    kind = rows.indptr.dtype
    pairs, r = pairs.astype(kind, copy=False), rows.r[pairs]
    indptr = starts_of(np.diff(rows.indptr)[pairs]).astype(kind, copy=False)
    indices, p, starts = np.empty_like(rows.indices), np.empty(rows.n_entries), unsigned(indptr)
    source = *rows.pattern[1:], rows.p, unsigned(pairs), position[:0], position
    # Each row ends where the next begins, so writing the stops changes nothing.
    Parts(indptr).run(bellman.pack.compiled, *source, starts[:-1], starts[1:], unsigned(indices), p)
    return Rows(offsets, indptr, indices, p, r, p)
