"""Orders of the states in which a state tends to come after its successors, judged on a sample of their moves."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from sojourn.kernels import relaxation
from sojourn.kernels.arrays import Floats, Ints, Mask, gather, owners
from sojourn.kernels.relaxation import BLOCK
from sojourn.models.rows import Rows

_SAMPLED_ENTRIES = 4000
_GROUP = 32  # blocks that stay together in an order by value, so that memory is still read in long runs
_UNCHOSEN = 0.05  # the weight of a state's other actions, which may yet be chosen


@dataclass(frozen=True, eq=False)
class Plan:
    """Blocks of consecutive states in the order of their visits, and which of them to go through backwards."""

    blocks: Ints
    backwards: Mask
    agreement: float  # the share of probability that leads to an earlier state

    def reversed(self) -> Plan:
        return Plan(self.blocks[::-1].copy(), ~self.backwards, 1 - self.agreement)


def _one_way(strides: Ints) -> bool:
    return bool(abs(np.sign(strides).sum()) >= 0.9 * len(strides))


class Ordering:
    """Where the model's own numbering scatters neighbours and another does not, plans are in terms of the other.

    `numbering` then holds the states in their new order, and the new position of each.
    """

    def __init__(self, rows: Rows) -> None:
        self.rows = rows
        self.count = -(-rows.n_states // BLOCK)
        self.numbering: tuple[Ints, Ints] | None = None
        size = max(64, min(1024, _SAMPLED_ENTRIES * rows.n_states // rows.n_entries))
        self._states = np.unique(np.random.default_rng(0).integers(rows.n_states, size=size))
        self._offsets, self._pairs = gather(rows.offsets, self._states)
        starts, entries = gather(rows.indptr, self._pairs)
        self._pair = owners(starts)
        self._owner = owners(self._offsets)[self._pair]
        self._source, self._target = self._states[self._owner], rows.indices[entries]
        self._p = np.where(self._source == self._target, 0.0, rows.p[entries])
        # A state that very many lead to says little about the order of the rest: its moves in count as one.
        _, target, crowd = np.unique(self._target, return_inverse=True, return_counts=True)
        crowd = np.where(crowd > len(self._pairs) / 8, crowd, 1)[target]
        self._weights, self._telling = self._p / crowd, (self._p > 0) & (crowd == 1)
        if not self._orderly(self._source, self._target):
            self._renumber()
        self.smooth = self.numbering is not None or self._neighbours_agree()
        firsts = np.arange(self.count) * BLOCK
        self._edges = firsts, np.minimum(firsts + BLOCK, rows.n_states) - 1

    @property
    def one_way(self) -> bool:
        """Whether nearly all moves, whatever the action, lead up the numbering or nearly all down."""
        return _one_way((self._target.astype(np.int64) - self._source)[self._telling])

    def _orderly(self, source: Ints, target: Ints) -> bool:
        """Whether nearly all moves go one way, or most stay near or follow a few fixed strides."""
        strides = target[self._telling].astype(np.int64) - source[self._telling]
        if _one_way(strides) or np.mean(abs(strides) <= self.rows.n_states / 16) > 0.45:
            return True
        return min(len(np.unique(strides)), len(np.unique(target[self._telling]))) < len(strides) / 8

    def _neighbours_agree(self) -> bool:
        """Whether consecutive states lead to about the same places, as on a grid."""
        rows = self.rows
        here, there = rows.offsets[self._states], rows.offsets[np.minimum(self._states + 1, rows.n_states - 1)]
        firsts = abs(rows.indices[rows.indptr[here]] - rows.indices[rows.indptr[there]])
        lasts = abs(rows.indices[rows.indptr[here + 1] - 1] - rows.indices[rows.indptr[there + 1] - 1])
        return bool(np.median(np.minimum(firsts, lasts)) <= 8)

    def _renumber(self) -> None:
        order = np.empty(self.rows.n_states, dtype=self.rows.pattern[2].dtype)
        if not relaxation.downstream_order.compiled(*self.rows.pattern, order):
            return
        position = np.empty_like(order)
        position[order] = np.arange(len(order), dtype=order.dtype)
        source, target = position[self._source].astype(np.int64), position[self._target].astype(np.int64)
        if self._orderly(source, target):
            self.numbering, self._source, self._target = (order, position), source, target

    def plan(self, actions: Ints, v: Floats | None) -> Plan:
        """The best of four orders, by number or by value and up or down.

        `actions` is `sampled_actions` of the policy, and `v` is in the new numbering.
        """
        source, target = self._source, self._target
        p = self._weights * np.where(self._is_chosen(actions), 1.0, _UNCHOSEN * len(self._states) / len(self._pairs))
        p /= max(p.sum(), 1e-300)
        plan = Plan(np.arange(self.count), np.zeros(self.count, dtype=bool), float(p @ (target < source)))
        if v is not None and 0.02 < plan.agreement < 0.98:
            left, right = v[self._edges[0]], v[self._edges[1]]
            keys, rising = -(left + right), right > left
            here, there = source // BLOCK, target // BLOCK
            inside, onward, drop = here == there, (target > source) == rising[here], keys[here] - keys[there]
            up, down = float(p @ np.where(inside, onward, drop > 0)), float(p @ np.where(inside, ~onward, drop < 0))
            if max(up, down) > max(plan.agreement, 1 - plan.agreement) + 0.02:
                coarse = np.repeat(np.minimum.reduceat(keys, np.arange(0, self.count, _GROUP)), _GROUP)[: self.count]
                plan = Plan(np.lexsort((keys, coarse)), rising, up if up >= down else 1 - down)
        return plan if plan.agreement >= 0.5 else plan.reversed()

    def sampled_actions(self, policy: Ints, offsets: Ints, renumbered: bool) -> Ints:
        """Which of its pairs each sampled state chooses, counting from 0."""
        states = self.numbering[1][self._states] if renumbered and self.numbering else self._states
        return policy[states].astype(np.int64) - offsets[states]

    def _is_chosen(self, actions: Ints) -> Mask:
        return self._pair == (self._offsets[:-1] + actions)[self._owner]

    def for_policy(self, policy: Ints, v: Floats | None) -> tuple[Ints, bool]:
        """Every state, in a good order for the policy; and whether following its likeliest moves promises a better."""
        order = None if self.numbering is None else self.numbering[0]
        actions = self.sampled_actions(policy, self.rows.offsets, renumbered=False)
        plan = self.plan(actions, v if v is None or order is None else v[order])
        kind = self.rows.pattern[2].dtype
        within = np.arange(BLOCK, dtype=kind)
        states = np.where(plan.backwards[plan.blocks, None], within[::-1], within)
        states += (plan.blocks * BLOCK).astype(kind)[:, None]
        states = states[states < self.rows.n_states]
        p, likeliest = self._p * self._is_chosen(actions), np.zeros(len(self._states))
        np.maximum.at(likeliest, self._owner, p)
        certain = likeliest.sum() > max(0.7, plan.agreement + 0.1) * p.sum()
        return (states if order is None else order[states]), bool(certain)
