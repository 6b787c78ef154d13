"""Which states can reach which, and by what actions."""

from __future__ import annotations

from functools import cached_property

import numpy as np

from sojourn.kernels import traversal
from sojourn.kernels.arrays import Ints, Mask, segment_sums, unsigned
from sojourn.models.numbers import as_floats
from sojourn.models.rows import Rows


class Graph:
    """The pattern of some rows, or of the `usable` pairs among them. `allowed` always flags pairs."""

    def __init__(self, rows: Rows, usable: Mask | None = None) -> None:
        self.rows = rows
        self.usable = np.ones(rows.n_pairs, dtype=bool) if usable is None else usable
        self.owner = rows.pair_states()
        self._steps = rows.n_entries

    @cached_property
    def _incoming(self) -> tuple[Ints, Ints, Ints]:
        rows = self.rows
        _, indptr, indices = rows.pattern
        starts = np.zeros(rows.n_states + 1, dtype=indptr.dtype)
        sources = np.empty(int(np.diff(rows.indptr).sum(where=self.usable)), dtype=indptr.dtype)
        traversal.list_incoming.sized(self._steps)(indptr, indices, self.usable, starts, sources)
        return starts, sources, unsigned(self.owner)

    def any_pair(self, flags: Mask) -> Mask:
        """The states that own a flagged pair."""
        return np.logical_or.reduceat(flags, self.rows.offsets[:-1])

    def staying(self, group: Ints | Mask, allowed: Mask | None = None) -> Mask:
        """The allowed pairs whose successors all share the group of the pair's own state."""
        flags = (self.usable if allowed is None else allowed).copy()
        traversal.flag_staying.sized(self._steps)(*self.rows.pattern, group.astype(np.int64, copy=False), flags)
        return flags

    @cached_property
    def loops(self) -> Mask:
        """The pairs that stay where they are."""
        return self.staying(np.arange(self.rows.n_states))

    def distances(self, target: Mask, allowed: Mask | None = None) -> Ints:
        """The fewest steps in which each state may reach `target`; -1 if it cannot."""
        distance = target.astype(np.int64) - 1
        allowed = self.usable if allowed is None else allowed
        if target.any() and not target.all():
            traversal.spread_back.sized(self._steps)(*self._incoming, allowed, distance)
        return distance

    def reaching(self, target: Mask, allowed: Mask | None = None) -> Mask:
        """The states that can reach `target` with positive probability."""
        return self.distances(target, allowed) >= 0

    def steer(self, policy: Ints, target: Mask, allowed: Mask | None = None) -> Mask:
        """Point `policy` towards `target` in the other states that can reach it; return all that can."""
        allowed = self.usable if allowed is None else allowed
        distance = self.distances(target, allowed)
        choose = traversal.choose_closer.sized(self._steps)
        choose(*self.rows.pattern, as_floats(self.rows.p), allowed, distance, policy)
        return distance >= 0

    def pruned(self, allowed: Mask, safe: Mask | None = None) -> Mask:
        """The most allowed pairs that can be followed for ever, or until a `safe` state."""
        allowed = allowed.copy()
        choices = segment_sums(allowed, self.rows.offsets).astype(np.int64)
        if safe is not None:
            choices[safe] = self.rows.n_pairs + 1
        if allowed.any() and not choices.all():
            traversal.prune.sized(self._steps)(*self._incoming, allowed, choices)
        return allowed

    def surely_reaching(self, target: Mask) -> Mask:
        """The states from which some policy reaches `target` with probability one."""
        allowed = self.usable & ~self.loops  # a loop never helps, and would hide a dead end from the pruning
        while True:
            reached = self.reaching(target, allowed)
            if not (allowed & ~reached[self.owner]).any() and reached.all():
                return reached
            fewer = self.pruned(allowed & reached[self.owner], safe=target)
            if np.array_equal(fewer, allowed):
                return reached
            allowed = fewer

    def components(self, allowed: Mask | None = None) -> tuple[int, Ints]:
        """How many strongly connected components there are, and each state's. No arrow leads to a higher number."""
        component = np.empty(self.rows.n_states, dtype=np.int64)
        allowed = self.usable if allowed is None else allowed
        count = traversal.label_components.sized(self._steps)(*self.rows.pattern, allowed, component)
        return count, component
