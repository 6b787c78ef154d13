"""Whether episodes end, decided from the pattern of the transitions before any is sampled."""

from __future__ import annotations

from typing import Any

import numpy as np

from sojourn.errors import ModelError
from sojourn.graph.end_components import end_components
from sojourn.graph.reach import Graph
from sojourn.kernels.arrays import Floats, Ints, Mask
from sojourn.kernels.traversal import spread_back
from sojourn.models.finite import Model
from sojourn.models.labels import Labels, listing
from sojourn.models.rows import Rows


def reachable(rows: Rows, origins: Ints) -> Mask:
    """The states that some run from `origins` visits."""
    return distances(rows, origins) >= 0


def distances(rows: Rows, origins: Ints) -> Ints:
    """The fewest steps from `origins` to each state, or -1."""
    distance = np.full(rows.n_states, -1)
    distance[origins] = 0
    # Given each state's successors in place of its incoming pairs, the search follows the arrows.
    offsets, indptr, indices = rows.pattern
    itself, everywhere = np.arange(rows.n_states, dtype=indices.dtype), np.ones(rows.n_states, dtype=bool)
    spread_back.sized(rows.n_entries)(indptr[offsets], indices, itself, everywhere, distance)
    return distance


def terminal(model: Model) -> Mask:
    flags = np.zeros(model.n_states, dtype=bool)
    flags[model.terminal_positions] = True
    return flags


def first_weights(model: Model, start: Any = None) -> Floats:
    """Where episodes with a step to take begin: at `start`, or else anywhere."""
    weights = (1.0 if start is None else model.start_weights(start)) * ~terminal(model)
    if not weights.any():
        raise ModelError("Every episode would begin in a terminal state, and take no step. Give another start=.")
    return weights / weights.sum()


def paying(rows: Rows) -> Mask:
    """The pairs with an outcome whose reward is not zero."""
    return rows.r != 0 if rows.rewards is None else np.logical_or.reduceat(rows.rewards != 0, rows.indptr[:-1])


def spent(graph: Graph) -> Mask:
    """The states from which nothing more can be earned, the terminal ones among them."""
    return ~graph.reaching(graph.any_pair(paying(graph.rows)))


def require_ending(graph: Graph, ends: Mask, seen: Mask, states: Labels, remedy: str) -> None:
    """Refuse if one of the states `seen` has no route to `ends`, naming a set in which episodes are caught."""
    lost = seen & ~graph.reaching(ends)
    if not lost.any():
        return
    traps = end_components(graph, lost[graph.owner])
    caught = np.flatnonzero(traps.of_state == 0)  # components are numbered from those that lead nowhere else
    names = listing(states.take(caught[:6]), len(caught))
    raise ModelError(
        f"An episode may never end: no terminal state can be reached from state{'s' * (len(caught) > 1)} {names}. "
        f"{remedy}"
    )
