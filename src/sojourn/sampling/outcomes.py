"""Drawing from the rows of a sparse probability matrix, in constant time however long a row is."""

from __future__ import annotations

from dataclasses import dataclass
from weakref import WeakKeyDictionary

import numpy as np

from sojourn.kernels import drawing
from sojourn.kernels.arrays import Array, Floats, Ints, frozen, index_type, starts_of, unsigned
from sojourn.kernels.readiness import runner
from sojourn.models.rows import Rows

_SPARE_SLOTS = 4096  # padding that is free whatever the size of the table


@dataclass(frozen=True, eq=False)
class Outcomes:
    """Alias tables for rows that each sum to one. `entries` maps the sides that kernels draw to the rows' entries.

    >>> from sojourn.sampling.streams import Streams, bits
    >>> coin = Outcomes.build(np.array([0, 2]), np.array([0.25, 0.75]), np.array([7, 9]))
    >>> entries, targets = coin.draw(np.zeros(10_000, dtype=int), bits(Streams(0).keys(10_000), 1))
    >>> 7300 < int((targets == 9).sum()) < 7700, set(entries.tolist())
    (True, {0, 1})
    """

    table: drawing.Alias
    entries: Ints

    @classmethod
    def build(cls, indptr: Ints, p: Floats, targets: Ints) -> Outcomes:
        """Row i has entries `indptr[i]:indptr[i + 1]`, at least one; entry k gives `targets[k]` with `p[k]`."""
        counts = np.diff(indptr)
        longest = int(counts.max())
        # Rows of one width need no look-up of where they begin, which shortens every step.
        even = longest * len(counts) <= 1.5 * len(p) + _SPARE_SLOTS
        starts = starts_of(np.full(len(counts), longest) if even else counts)
        sides = 2 * int(starts[-1])
        kind = index_type(sides)
        slots, entries = np.empty(sides, dtype=np.uint64), np.empty(sides, dtype=kind)
        indptr, targets, starts = (
            frozen(unsigned(each.astype(kind, copy=False)).view()) for each in (indptr, targets, starts)
        )
        runner(drawing.fill_alias, sides // 2)(indptr, frozen(p.view()), targets, starts, longest, slots, entries)
        return cls(drawing.Alias(slots, starts, longest if even else 0), entries)

    @classmethod
    def of_rows(cls, rows: Rows) -> Outcomes:
        """The successors of each pair. Kept for as long as the rows are."""
        if (outcomes := _kept.get(rows)) is None:
            outcomes = _kept[rows] = cls.build(rows.indptr, rows.p, rows.indices)
        return outcomes

    @classmethod
    def of_weights(cls, weights: Floats) -> Outcomes:
        """One row, whose targets are the positions of `weights`."""
        positions = np.flatnonzero(weights)
        return cls.build(np.array([0, len(positions)]), weights[positions], positions)

    @np.errstate(over="ignore")
    def draw(self, rows: Ints | int, bits: Array | np.uint64) -> tuple[Ints, Ints]:
        """The entry and the target that each element of `bits` picks in its row."""
        sides, targets = drawing.draw(self.table, rows, bits)
        return self.entries[sides], targets.astype(np.int64)


_kept: WeakKeyDictionary[Rows, Outcomes] = WeakKeyDictionary()
