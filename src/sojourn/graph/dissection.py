"""An order in which to eliminate the states of a sparse chain, so that little fills in."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from sojourn.kernels import fronts
from sojourn.kernels.arrays import Ints, unsigned
from sojourn.kernels.dissection import dissect
from sojourn.models.rows import Rows

_HUB = 20  # times the mean number of neighbours
_MOST_HUBS = 300


@dataclass(frozen=True, eq=False)
class Dissection:
    """Block b is `order[starts[b]:starts[b + 1]]`. It comes after its descendants, which begin at `lows[b]`."""

    order: Ints
    position: Ints
    starts: Ints
    lows: Ints


def dissection(chain: Rows, last: int | None, widest: int) -> Dissection | None:
    """None if some block would have over `widest` states. Hubs, which would bring everything close, go last."""
    from scipy import sparse

    n = chain.n_states
    pattern = sparse.csr_array((np.ones(chain.n_entries, dtype=bool), chain.indices, chain.indptr), shape=(n, n))
    pattern = pattern + pattern.T
    degrees = np.diff(pattern.indptr)
    hubs = np.flatnonzero(degrees > _HUB * degrees.mean())
    hubs = hubs[np.argsort(degrees[hubs])[-_MOST_HUBS:]]
    if last is not None:
        hubs = np.append(hubs[hubs != last], last)
    order = np.append(np.delete(np.arange(n), hubs), hubs).astype(np.uint32)
    position, lows, count = np.empty_like(order), np.full(n, -1), n - len(hubs)
    position[order] = np.arange(n)
    if not dissect.compiled(unsigned(pattern.indptr), unsigned(pattern.indices), order, position, count, widest, lows):
        return None
    lows[count : count + 1] = 0
    starts = np.flatnonzero(lows >= 0)
    return Dissection(order, position, np.append(starts, n), lows[starts])


class Fill:
    """What eliminating in the order of a dissection fills in. `kernels.fronts` describes the arrays."""

    def __init__(self, chain: Rows, plan: Dissection) -> None:
        self.counts, blocks = np.diff(plan.starts), len(plan.lows)
        firsts, ends = np.zeros(blocks + 1, dtype=np.int64), np.empty((chain.n_entries, 2), dtype=np.uint32)
        self.moves = firsts, ends, np.empty(chain.n_entries)
        block = np.repeat(np.arange(blocks, dtype=np.uint32), self.counts)
        fronts.group_moves.compiled(*chain.pattern[1:], chain.p, plan.position, block, *self.moves)
        self.members = np.empty(40 * chain.n_states + chain.n_entries, dtype=np.uint32)  # touched only as needed
        self.spans, self.children = np.zeros(blocks + 1, dtype=np.int64), np.zeros(blocks, dtype=np.int64)
        tree = self.members, self.spans, self.children
        self.held = fronts.list_members.compiled(plan.starts, plan.lows, firsts, ends, *tree)
        self.members, self.sizes = self.members[: self.spans.max()].copy(), np.diff(self.spans)
        self.cells = np.append(0, np.cumsum(self.counts * self.sizes - self.counts * (self.counts - 1) // 2))
        sizes = self.sizes.astype(float)
        self.work = float((sizes**3 - (sizes - self.counts) ** 3).sum() / 3)  # multiplications

    def within(self, most_work: float, most_cells: float) -> bool:
        """Whether it takes no more multiplications than that, and no more numbers for one triangle."""
        return bool(self.held >= 0 and self.work <= most_work and self.cells[-1] + self.held <= most_cells)


def affordable_dissection(
    chain: Rows, last: int | None, most_work: float, most_cells: float
) -> tuple[Dissection, Fill] | None:
    plan = dissection(chain, last, int(min((3 * most_work) ** (1 / 3), chain.n_states)))
    if plan is None or not (fill := Fill(chain, plan)).within(most_work, most_cells):
        return None
    return plan, fill
