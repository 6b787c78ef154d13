"""Someone's value vector, read by position or by label."""

from __future__ import annotations

from typing import Any

import numpy as np

from sojourn.errors import ModelError
from sojourn.kernels.arrays import Floats
from sojourn.models.finite import Model
from sojourn.models.labels import Labels, listing
from sojourn.models.matrices import eager_frame, is_frame, is_keyed
from sojourn.models.numbers import as_floats, as_numbers
from sojourn.models.results import LabelledVector


def read_values(model: Model, values: Any) -> Floats:
    """A new vector from a sequence, a mapping, a Series, a result, a function, or a frame with a column of values.

    Values given by label may leave out the terminal states, and those given in order the ones that come last.
    """
    states = model.states
    if callable(values):
        values = [values(state) for state in states]
    if is_frame(values):
        values = _from_frame(values, states)
    if isinstance(values, LabelledVector):
        by_position = values.labels == states or (0 not in values.labels and states.default)
        by_position = by_position or (values.labels.default and 0 not in states)
        values = values.values if by_position else values.to_dict()
    if is_keyed(values):
        values = _in_order(model, dict(values.items()))
    v = as_floats(as_numbers(values, "values"))
    if v.shape not in ((v.size,), (v.size, 1), (1, v.size)) or not model.n_listed <= v.size <= len(states):
        raise ModelError(f"values has shape {v.shape}, but the model has {len(states):,} states. Give one value each.")
    v = np.append(v, np.zeros(len(states) - v.size))
    if len(blank := np.flatnonzero(np.isnan(v))):
        raise ModelError(f"values is NaN for {listing(states.take(blank[:6]), len(blank))}. Give a number.")
    return v


def _from_frame(table: Any, states: Labels) -> Any:
    frame = eager_frame(table)
    named = {str(name).strip().casefold(): name for name in frame.columns}
    if "value" not in named and len(named) != 1:
        raise ModelError(f"values has the columns {listing(named, len(named))}. Name them state and value.")
    column = frame.get_column(named.get("value", frame.columns[0]))
    if "state" in named:
        labels = Labels(states.spelled(frame.get_column(named["state"]).to_list()))
        return dict(zip(labels, column.to_list(), strict=True))
    return column.to_native()  # in pandas, a Series that keeps the index


def _in_order(model: Model, table: dict[Any, Any]) -> list[Any]:
    states = model.states
    if 0 not in states and Labels(len(states)) == list(table):  # a Series with no index of its own
        return list(table.values())
    source = np.full(len(states), -1)
    source[model.terminal_positions] = len(table)
    source[states.positions(table)] = np.arange(len(table))
    if len(missing := np.flatnonzero(source < 0)):
        raise ModelError(f"values has none for {listing(states.take(missing[:6]), len(missing))}. Give one per state.")
    given = [*table.values(), 0.0]
    return [given[at] for at in source.tolist()]
