"""The order in which to visit states, and greedy sweeps in that order."""

from __future__ import annotations

from dataclasses import replace
from functools import cached_property

import numpy as np

from sojourn.graph.reach import Graph
from sojourn.kernels import bellman, relaxation
from sojourn.kernels.arrays import Floats, Ints, Mask, gather, owners, starts_of, unsigned
from sojourn.kernels.relaxation import BLOCK, WATCHED
from sojourn.models.rows import Rows

_SAMPLE = 512  # states whose moves decide between orders
STATS = {"visits": 0.0, "rounds": 0}


def packed(rows: Rows, pairs: Ints, offsets: Ints | None = None) -> Rows:
    """`rows.take(pairs, offsets)` for solving only: faster, and without a temporary the size of the matrix."""
    from sojourn.backends.parts import Parts

    indptr = starts_of(rows.indptr[1:].take(pairs) - rows.indptr.take(pairs)).astype(rows.indptr.dtype, copy=False)
    indices, p = np.empty(indptr[-1], dtype=rows.indices.dtype), np.empty(indptr[-1])
    Parts(indptr).run(bellman.pack.compiled, *rows.pattern[1:], rows.p, pairs, unsigned(indptr), unsigned(indices), p)
    offsets = np.arange(len(pairs) + 1, dtype=indptr.dtype) if offsets is None else offsets
    return Rows(offsets, indptr, indices, p, rows.r.take(pairs), p, ordered=rows.ordered)


class Schedule:
    """Cuts the states into blocks, and orders the blocks so that a state tends to come after its successors.

    Where the model's own numbering scatters neighbours, blocks are cut from a new one: `numbering`.
    """

    def __init__(self, rows: Rows) -> None:
        self.rows = rows
        self.count = -(-rows.n_states // BLOCK)
        self.blocks = np.arange(self.count)
        self.backwards: Mask = np.zeros(self.count, dtype=bool)
        self.agreement = 0.0  # the share of probability that leads to an earlier state
        self.certainty = 0.0  # the share that a state's likeliest move holds
        self._sample = np.random.default_rng(0).integers(rows.n_states, size=_SAMPLE)
        self._watch: tuple[Ints, Ints] | None = None
        self._edges = self.blocks * BLOCK, np.minimum(self.blocks * BLOCK + BLOCK, rows.n_states) - 1

    @cached_property
    def numbering(self) -> tuple[Ints, Ints] | None:
        """The states in their new order, and the new position of each; None if their own order serves."""
        rows = self.rows
        pairs = rows.offsets[self._sample]
        _, entries = gather(rows.indptr, pairs)
        one_way = np.sign(rows.indices[entries] - np.repeat(self._sample, rows.indptr[pairs + 1] - rows.indptr[pairs]))
        self._watch = self._dependencies(rows)
        if np.mean(self._watch[0] > WATCHED) < 0.5 or abs(one_way.sum()) > 0.9 * abs(one_way).sum():
            return None
        self._watch = None
        _, component = Graph(rows).components()
        order = np.empty(rows.n_states, dtype=rows.pattern[2].dtype)
        relaxation.breadth_first.compiled(*rows.pattern, component, order)
        order = order[np.argsort(component[order], kind="stable")]
        position = np.empty_like(order)
        position[order] = np.arange(len(order), dtype=order.dtype)
        return order, position

    def _dependencies(self, rows: Rows) -> tuple[Ints, Ints]:
        counts, watched = np.empty(self.count, dtype=np.int64), np.empty((self.count, WATCHED), rows.pattern[2].dtype)
        relaxation.list_dependencies.compiled(*rows.pattern, counts, watched)
        return counts, watched

    def _plan(self, rows: Rows, policy: Ints, v: Floats | None, position: Ints | None = None) -> None:
        """Choose the best of four orders for the policy's moves: by number or by value, up or down."""
        starts, entries = gather(rows.indptr, policy[self._sample].astype(np.int64))
        source, target, p = self._sample[owners(starts)], rows.indices[entries], rows.p[entries]
        if position is not None:
            source, target = position[source], position[target]
        p = np.where(source == target, 0.0, p)
        moving = max(p.sum(), 1e-300)
        self.certainty = float(np.maximum.reduceat(p, starts[:-1]).sum() / moving)
        share = float(p[target < source].sum() / moving)
        blocks, backwards = np.arange(self.count), np.zeros(self.count, dtype=bool)
        if v is not None and 0.02 < share < 0.98:
            left, right = v[self._edges[0]], v[self._edges[1]]
            keys, rising = -(left + right), right > left
            here, there = source // BLOCK, target // BLOCK
            earlier = np.where(here == there, (target > source) == rising[here], keys[there] < keys[here])
            later = (here == there) | (keys[there] != keys[here])
            up, down = float(p[earlier].sum() / moving), float(p[later & ~earlier].sum() / moving)
            if max(up, down) > max(share, 1 - share):
                blocks, backwards, share = np.argsort(keys), rising, up if up >= down else 1 - down
        if share < 0.5:
            blocks, backwards, share = blocks[::-1].copy(), ~backwards, 1 - share
        self.blocks, self.backwards, self.agreement = blocks, backwards, share

    def order(self, policy: Ints, v: Floats | None) -> Ints:
        """Every state, in a good order for this policy."""
        order, position = self.numbering or (None, None)
        self._plan(self.rows, policy, v if v is None or order is None else v[order], position)
        kind = self.rows.pattern[2].dtype
        within = np.arange(BLOCK, dtype=kind)
        states = np.where(self.backwards[self.blocks, None], within[::-1], within)
        states += (self.blocks * BLOCK).astype(kind)[:, None]
        states = states[states < self.rows.n_states]
        return states if order is None else order[states]

    def relax(self, r: Floats, gamma: float, v: Floats, policy: Ints, tol: float, budget: float) -> bool:
        """Sweep until nothing moves by `tol`, or the actions have settled, or `budget` full sweeps are spent."""
        rows = self.rows.with_rewards(r)
        if self.numbering is None:
            return self._relax(rows, gamma, v, policy, tol, budget)
        order, position = self.numbering
        offsets, pairs = gather(rows.offsets, order.astype(np.int64))
        rows = packed(rows, unsigned(pairs), offsets)
        rows = replace(rows, indices=position.view(rows.indices.dtype).take(rows.indices), ordered=False)
        shift = offsets[:-1] - self.rows.offsets[order]
        new_v, new_policy = v[order], (policy[order] + shift).astype(policy.dtype)
        settled = self._relax(rows, gamma, new_v, new_policy, tol, budget)
        v[order], policy[order] = new_v, new_policy - shift
        return settled

    def _relax(self, rows: Rows, gamma: float, v: Floats, policy: Ints, tol: float, budget: float) -> bool:
        self._watch = self._watch or self._dependencies(rows)
        moved, visited = np.zeros((2, self.count), dtype=np.int64)
        drift, clock, changes = np.zeros(self.count), 0, [np.inf] * 4
        planned = -np.inf
        while clock < budget * self.count:
            if clock - planned >= self.count * P["plan"]:
                self._plan(rows, policy, v)
                planned = clock
            visits, switches, largest = relaxation.relax.compiled(
                self.blocks, self.backwards, *self._watch, moved, visited, drift, clock,
                *rows.pattern, rows.p, rows.r, gamma, tol, v, policy,
            )  # fmt: skip
            clock += visits + self.count // 64
            STATS["visits"] += visits / self.count
            STATS["rounds"] += 1
            if P["trace"]:
                print(f"   {visits / self.count:.2f} {switches} {largest:.2g} {self.agreement:.2f}")
            if not largest > tol:
                return True
            changes.append(largest)
            slow = largest > P["slow"] * changes[-5]
            if slow and switches < P["switch"] * visits * BLOCK:
                break
        return False


P = {"plan": 2, "slow": 0.5, "switch": 0.002, "trace": 0}
