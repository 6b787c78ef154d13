"""Control without a discount, where an episode can circle for ever at no cost.

Circling backs up its own value, so it keeps any estimate that was once too high, and ties with getting on. The values
of such a cycle's moves are therefore reset, again and again, to that of its best way out, or to 0 for staying.
"""

from __future__ import annotations

import math

import numpy as np

from sojourn.graph.end_components import end_components
from sojourn.graph.reach import Graph
from sojourn.kernels.arrays import Floats, Mask


class FreeCycles:
    """The end components of the `free` pairs, which pay nothing."""

    def __init__(self, graph: Graph, free: Mask) -> None:
        self._graph, self._cycles = graph, end_components(graph, free)
        self.members = self._cycles.members
        self.size = graph.rows.n_entries
        self._inner = np.flatnonzero(self._cycles.inner)
        self._exits = np.flatnonzero(self.members[graph.owner] & ~self._cycles.inner)

    def settle(self, q: Floats) -> None:
        """Reset the cycles' own moves in `q`. Those that lead to the best way out are left a rounding error ahead."""
        graph, inner, exits = self._graph, self._inner, self._exits
        cycle_of_exit, cycle_of_inner = (self._cycles.of_state[graph.owner[pairs]] for pairs in (exits, inner))
        worth = np.zeros(self._cycles.count)
        np.maximum.at(worth, cycle_of_exit, q[exits])
        doors = np.zeros(len(self.members), dtype=bool)
        doors[graph.owner[exits[q[exits] == worth[cycle_of_exit]]]] = True
        towards = np.full(len(doors), -1, dtype=graph.rows.offsets.dtype)
        graph.steer(towards, doors, self._cycles.inner)
        value = worth[cycle_of_inner]
        q[inner] = np.where(value > 0, np.nextafter(value, -math.inf), 0.0)
        steering = towards[(towards >= 0) & ~doors]
        q[steering] = worth[self._cycles.of_state[graph.owner[steering]]]
