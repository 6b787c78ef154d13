"""Where a process begins, as weights over its states."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from sojourn.errors import ModelError
from sojourn.kernels.arrays import Floats, Ints, frozen
from sojourn.models.labels import Labels
from sojourn.models.matrices import by_label, is_keyed
from sojourn.models.numbers import as_floats, as_numbers


def read_start(start: Any, states: Labels, sets: Mapping[str, Ints], normalize: bool) -> Floats:
    """From a label, a set's name, a mapping or a vector. Without `normalize`, head counts stay as they are."""
    weights = _weights(by_label(start, states), states, sets)
    if weights.shape != (len(states),):
        raise ModelError(f"start has shape {weights.shape}. Give one state, or {len(states)} weights.")
    for position in np.flatnonzero(~((weights >= 0) & (weights < math.inf)))[:1]:
        raise ModelError(f"start gives state {states[position]!r} the weight {weights[position]}. Give 0 or more.")
    total = weights.sum()
    if not 0 < total < math.inf:
        raise ModelError(f"The weights in start sum to {total}. Give some state a positive weight.")
    return frozen(weights / total if normalize and abs(total - 1) > 2.0**-48 else weights)


def _weights(start: Any, states: Labels, sets: Mapping[str, Ints]) -> Floats:
    weights = np.zeros(len(states))
    if is_keyed(start):
        table = dict(start)
        given = as_floats(as_numbers(list(table.values()), "start"))
        if given.ndim != 1:
            raise ModelError(f"start is {start!r:.60}. Give each state one weight.")
        weights[states.positions(table)] = given
    elif start in states or isinstance(start, str) or not hasattr(start, "__len__"):
        chosen = states.select(start, sets)
        weights[chosen] = 1 / max(len(chosen), 1)
    else:
        if isinstance(start, tuple) and len(start) != len(states):
            states.index(start)  # refuses it as a label, which it was meant to be
        weights = as_floats(as_numbers(start, "start"))
    return weights
