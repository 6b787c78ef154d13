"""Which states can reach which, and by what actions."""

from __future__ import annotations

from functools import cached_property

import numpy as np

from sojourn.kernels import traversal
from sojourn.kernels.arrays import Ints, Mask, segment_sums, unsigned
from sojourn.kernels.jit import SMALL
from sojourn.models.numbers import as_floats
from sojourn.models.rows import Rows


class Graph:
    """The pattern of some rows, or of the `usable` pairs among them. `allowed` always flags pairs."""

    def __init__(self, rows: Rows, usable: Mask | None = None) -> None:
        self.rows = rows
        self.usable = np.ones(rows.n_pairs, dtype=bool) if usable is None else usable
        self._steps = rows.n_entries
        self._decides = rows.n_pairs > rows.n_states

    @cached_property
    def owner(self) -> Ints:
        """The state that owns each pair."""
        if self._steps <= SMALL:
            return self.rows.pair_states()
        owner = np.empty(self.rows.n_pairs, dtype=self.rows.offsets.dtype)
        traversal.list_owners.compiled(self.rows.pattern[0], unsigned(owner))
        return owner

    def pairs_of(self, states: Mask) -> Mask:
        """The pairs of the flagged states."""
        return states.take(self.owner) if self._decides else states.copy()

    def _count(self, flags: Mask) -> Ints:
        if self._steps <= SMALL:
            return segment_sums(flags, self.rows.offsets)
        counts = np.empty(self.rows.n_states, dtype=self.rows.offsets.dtype)
        traversal.count_flags.compiled(self.rows.pattern[0], flags, counts)
        return counts

    @cached_property
    def _incoming(self) -> tuple[Ints, Ints, Ints]:
        rows = self.rows
        _, indptr, indices = rows.pattern
        starts = np.zeros(rows.n_states + 1, dtype=indptr.dtype)
        sources = np.empty(rows.n_entries, dtype=indptr.dtype)  # what is not filled is never paged in
        traversal.list_incoming.sized(self._steps)(indptr, indices, self.usable, starts, sources)
        return starts, sources, unsigned(self.owner)

    def any_pair(self, flags: Mask) -> Mask:
        """The states that own a flagged pair."""
        return self._count(flags) > 0 if self._decides else flags.copy()

    def staying(self, group: Ints | Mask, allowed: Mask | None = None) -> Mask:
        """The allowed pairs whose successors all share the group of the pair's own state."""
        flags = (self.usable if allowed is None else allowed).copy()
        traversal.flag_staying.sized(self._steps)(*self.rows.pattern, group.astype(np.int64, copy=False), flags)
        return flags

    @cached_property
    def loops(self) -> Mask:
        """The pairs that stay where they are."""
        flags = self.usable.copy()
        traversal.flag_loops.sized(self._steps)(*self.rows.pattern, flags)
        return flags

    def distances(self, target: Mask, allowed: Mask | None = None) -> Ints:
        """The fewest steps in which each state may reach `target`; -1 if it cannot."""
        return self._distances(target, allowed).astype(np.int64)

    def _distances(self, target: Mask, allowed: Mask | None) -> Ints:
        distance = np.subtract(target, 1, dtype=self.rows.offsets.dtype)
        allowed = self.usable if allowed is None else allowed
        if target.any() and not target.all():
            traversal.spread_back.sized(self._steps)(*self._incoming, allowed, distance)
        return distance

    def reaching(self, target: Mask, allowed: Mask | None = None) -> Mask:
        """The states that can reach `target` with positive probability."""
        return self._distances(target, allowed) >= 0

    def steer(self, policy: Ints, target: Mask, allowed: Mask | None = None) -> Mask:
        """Point `policy` towards `target` in the other states that can reach it; return all that can."""
        allowed = self.usable if allowed is None else allowed
        distance = self._distances(target, allowed)
        choose = traversal.choose_closer.sized(self._steps)
        choose(*self.rows.pattern, as_floats(self.rows.p), allowed, distance, policy)
        return distance >= 0

    def pruned(self, allowed: Mask, safe: Mask | None = None) -> Mask:
        """The most allowed pairs that can be followed for ever, or until a `safe` state."""
        allowed = allowed.copy()
        choices = self._count(allowed)
        if safe is not None:
            choices[safe] = self.rows.n_pairs + 1
        if allowed.any() and not choices.all():
            traversal.prune.sized(self._steps)(*self._incoming, allowed, choices)
        return allowed

    def surely_reaching(self, target: Mask) -> Mask:
        """The states from which some policy reaches `target` with probability one."""
        allowed = self.usable & ~self.loops  # a loop never helps, and would hide a dead end from the pruning
        reached = self.reaching(target, allowed)
        while not reached.all():
            allowed = self.pruned(allowed & self.pairs_of(reached), safe=target)
            reached = self.reaching(target, allowed)
            if np.array_equal(reached, self.any_pair(allowed) | target):
                break
        return reached

    def components(self, allowed: Mask | None = None) -> tuple[int, Ints]:
        """How many strongly connected components there are, and each state's. No arrow leads to a higher number."""
        rank, _, starts = self._search(self.usable if allowed is None else allowed, backwards=False)
        return len(starts) - 1, np.subtract(rank, len(rank) + 1, dtype=np.int64)

    def downstream_first(self) -> tuple[Ints, Ints]:
        """The states by strongly connected component, and where each begins. No arrow leads to a later component."""
        return self._search(self.usable, backwards=True)[1:]  # models built by search mostly lead to higher numbers

    def _search(self, allowed: Mask, backwards: bool) -> tuple[Ints, Ints, Ints]:
        n, pattern = self.rows.n_states, self.rows.pattern
        rank, order, starts = (np.zeros(size, dtype=pattern[0].dtype) for size in (n, n, n + 1))
        count = traversal.order_components.sized(self._steps)(*pattern, allowed, backwards, rank, order, starts)
        return rank, order, starts[: count + 1]
