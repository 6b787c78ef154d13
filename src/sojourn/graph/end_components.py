"""End components: the sets of states in which a policy can stay for ever while visiting them all."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from sojourn.graph.reach import Graph
from sojourn.kernels.arrays import Ints, Mask


@dataclass(frozen=True, eq=False)
class EndComponents:
    """`of_state` numbers the components from 0, with -1 outside them; `inner` flags the pairs that stay in theirs."""

    count: int
    of_state: Ints
    inner: Mask

    @classmethod
    def numbered(cls, groups: Ints, members: Mask, inner: Mask) -> EndComponents:
        used = np.zeros(len(groups) + 1, dtype=bool)
        used[groups[members]] = True
        return cls(int(used.sum()), np.where(members, np.cumsum(used)[groups] - 1, -1), inner)

    @property
    def members(self) -> Mask:
        return self.of_state >= 0

    def holding(self, states: Mask) -> Mask:
        """The components that hold a flagged state."""
        flags = np.zeros(self.count + 1, dtype=bool)
        flags[self.of_state[states]] = True
        return flags[:-1]

    def states_in(self, components: Mask) -> Mask:
        return np.append(components, False)[self.of_state]

    def around(self, states: Mask) -> Mask:
        """Every state that shares a component with a flagged one."""
        return self.states_in(self.holding(states))


def end_components(graph: Graph, allowed: Mask | None = None) -> EndComponents:
    """The maximal end components that use only the allowed pairs. In a chain, they are the recurrent classes."""
    allowed = graph.usable if allowed is None else allowed
    # Loops are set aside, so that a state with nothing else drops out in the pruning and not a whole round later.
    moving = graph.pruned(allowed & ~graph.loops)
    while moving.any():
        groups = graph.components(moving)[1]
        if np.array_equal(staying := graph.staying(groups, moving), moving):
            break
        moving = graph.pruned(staying)
    else:
        groups = np.arange(graph.rows.n_states)
    inner = moving | (allowed & graph.loops)
    return EndComponents.numbered(groups, graph.any_pair(inner), inner)
