"""Smaller models: a part of one, or one in which each end component is one state."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from sojourn.graph.end_components import EndComponents
from sojourn.graph.reach import Graph
from sojourn.kernels import traversal
from sojourn.kernels.arrays import Array, Ints, Mask, first_in_segment, starts_of, unsigned
from sojourn.models.rows import Rows


@dataclass(frozen=True, eq=False)
class Quotient:
    """`node` is each old state's place in `rows`, or -1; `origin` is each new pair's old one, or -1 for a stop."""

    rows: Rows
    node: Ints
    origin: Ints
    merged: EndComponents

    def lift(self, graph: Graph, pairs: Ints, policy: Ints) -> None:
        """Write into `policy` what the quotient's `pairs` mean in the original states.

        Inside a component the policy steers to the chosen way out, or stays for ever if the choice was to stop.
        """
        inside = self.merged.members & (self.node >= 0)
        policy[inside] = first_in_segment(self.merged.inner, graph.rows.offsets)[inside]
        chosen = self.origin[pairs]
        chosen = chosen[chosen >= 0]
        doors = np.zeros(len(policy), dtype=bool)
        doors[graph.owner[chosen]] = True
        if (doors & inside).any():
            graph.steer(policy, doors & inside, self.merged.inner)
        policy[graph.owner[chosen]] = chosen


def collapse(graph: Graph, merged: EndComponents, states: Mask, pairs: Mask, stops: Array | None = None) -> Quotient:
    """Keep `states` and those `pairs` of theirs that are not inner to a component. No kept pair may leave them.

    With `stops`, component c also gets a first action that pays `stops[c]` and leads to an added last state, which
    stays put and pays nothing.
    """
    rows, n = graph.rows, graph.rows.n_states
    inside = np.flatnonzero(merged.members & states)
    leaders = np.full(merged.count, -1)
    leaders[merged.of_state[inside]] = inside
    speaker = np.arange(n)
    speaker[inside] = leaders[merged.of_state[inside]]
    heads = states & (speaker == np.arange(n))
    count = int(heads.sum())
    node = np.where(states, np.cumsum(heads)[speaker] - 1, -1).astype(rows.indices.dtype)
    del inside, speaker, heads
    origin = np.flatnonzero(pairs & ~merged.inner & states[graph.owner])
    owner, moves = node[graph.owner[origin]], None
    if stops is not None:
        present = np.flatnonzero(leaders >= 0)
        present = present[np.argsort(leaders[present])]
        owner = np.concatenate([node[leaders[present]], owner, [count]], dtype=owner.dtype)
        origin = np.concatenate([np.full(len(present), -1), origin, [-1]], dtype=rows.indices.dtype)
        moves, count = (n, np.append(stops[present], np.zeros(1, stops.dtype))), count + 1
    origin, offsets = origin[np.argsort(owner, kind="stable")], starts_of(np.bincount(owner, minlength=count))
    taken = rows.take(origin, offsets, moves)
    indices = np.append(node, node.dtype.type(count - 1))[taken.indices]
    return Quotient(replace(taken, indices=indices, ordered=False), node, origin, merged)


def excerpt(rows: Rows, states: Mask, pairs: Mask, prized: Mask | None = None) -> Rows:
    """Keep `states` and the `pairs`, of which they own all and each at least one, in their order.

    Moves to other states lead to an added last state, which stays put and pays nothing. Those to `prized` states pass
    through one more, which pays 1.
    """
    kind, count = rows.indices.dtype, int(np.count_nonzero(states))
    prizes = np.array([0.0] if prized is None else [1.0, 0.0])
    added, end = len(prizes), count + len(prizes) - 1
    node = np.full(rows.n_states, end, dtype=kind)
    if prized is not None:
        node -= prized
    node[np.flatnonzero(states)] = np.arange(count, dtype=kind)
    n_pairs = int(np.count_nonzero(pairs))
    offsets, indptr, indices = (np.empty(size + added + 1, dtype=kind) for size in (count, n_pairs, rows.n_entries))
    p, r, copy = np.empty(len(indices)), np.empty(n_pairs + added), traversal.copy_pairs.sized(rows.n_entries)
    _, n_entries = copy(*rows.pattern, rows.p, rows.r, pairs, *map(unsigned, (node, offsets, indptr, indices)), p, r)
    indices, p, more = indices[: n_entries + added], p[: n_entries + added], np.arange(1, added + 1)
    offsets[-added:], indptr[-added:] = n_pairs + more, n_entries + more
    indices[-added:], p[-added:], r[-added:] = end, 1, prizes

    def per_entry(values: Array, last: Array) -> Array:
        return np.concatenate([values[np.repeat(pairs, np.diff(rows.indptr))], last])

    return replace(
        rows, offsets=offsets, indptr=indptr, indices=indices, p=p, r=r, ordered=False,
        given=p if rows.given is rows.p else per_entry(rows.given, p[-added:]),
        rewards=None if rows.rewards is None else per_entry(rows.rewards, prizes),
    )  # fmt: skip
