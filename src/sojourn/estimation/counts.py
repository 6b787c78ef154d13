"""A matrix of transition counts as a log, and rewards that the user states instead of observing."""

from __future__ import annotations

import os
from collections.abc import Mapping
from typing import Any

import numpy as np

from sojourn.errors import LabelError, ModelError
from sojourn.estimation.coding import as_labels
from sojourn.estimation.linking import find_label, terminal_mask
from sojourn.estimation.log import Log, absent
from sojourn.kernels.arrays import Floats, Ints, index_type, owners
from sojourn.models.drafts import from_square
from sojourn.models.labels import Labels
from sojourn.models.matrices import is_frame, is_keyed, is_sparse
from sojourn.models.numbers import as_floats, as_number, as_numbers
from sojourn.models.results import LabelledMatrix


def holds_counts(log: Any) -> bool:
    """Whether a positional argument can only be a matrix of counts."""
    if isinstance(log, Mapping):
        return bool(log) and all(isinstance(row, Mapping) for row in log.values())
    if is_sparse(log) or isinstance(log, LabelledMatrix):
        return True
    if hasattr(log, "iloc") and is_frame(log):
        labelled = list(log.columns) != list(range(len(log.columns)))
        return labelled and len(log.index) == len(log.columns) and set(log.index) == set(log.columns)
    if isinstance(log, np.ndarray) and log.dtype.kind in "iuf" and log.ndim == 2 and log.shape[0] == log.shape[1]:
        raise ModelError(
            f"A square array of shape {log.shape} may hold counts or sequences of states. "
            "Give counts= for the first, or list(array) for the second."
        )
    return False


def stated_rewards(reward: Any, states: Labels, actions: Labels | None, state: Ints, action: Ints | None) -> Floats:
    """Each row's reward from a function or mapping of the state, or of the state and action. The default is 0."""
    width = 1 if actions is None else len(actions) + 1  # the last place is for a null action
    table = np.zeros((len(states) + 1, width))
    if callable(reward):
        for at, label in enumerate(states):
            paid = [reward(label)] if actions is None else [*(reward(label, each) for each in actions), 0]
            table[at] = as_floats(as_numbers(paid, "reward"))
        reward = {}
    try:
        for key, value in dict(reward).items():
            if actions is not None and isinstance(key, tuple) and len(key) == 2 and key not in states:
                key, value = key[0], {key[1]: value}
            if actions is not None and is_keyed(value):
                for name, amount in value.items():
                    table[find_label(states, key), find_label(actions, name)] = as_number(amount, "reward")
            else:
                table[find_label(states, key)] = as_number(value, "reward")
    except LabelError as error:
        raise LabelError(f"reward= names something that is not in the log. {error}") from None
    return table[state, 0 if action is None else action]


def _read_matrix(path: Any) -> tuple[Floats, Labels]:
    from sojourn.io.spelling import typed_values
    from sojourn.io.tables import open_table

    table = open_table(path)
    first, *names = table.frame.columns
    rows = [str(label) for label in table.frame[first]]
    if sorted(rows) != sorted(names) or not rows:
        raise ModelError(
            f"{table.name} is not a matrix of counts. Its first column must name the same states as its header."
        )
    return np.column_stack([table.numbers(name, blank=0) for name in rows]), as_labels(typed_values(rows))


def log_of_counts(counts: Any, states: Any, terminal: Any, reward: Any) -> tuple[Log, int]:
    """One row per move, standing for its count; and how many repeats of terminal states were set aside."""
    if isinstance(counts, LabelledMatrix):
        counts, states = counts.values, counts.columns if states is None else states
    elif isinstance(counts, str | os.PathLike):
        counts, states = _read_matrix(counts)
    draft = from_square(counts, states)
    labels, number = draft.layout.states, as_floats(draft.rows.given)
    source, target = owners(draft.rows.indptr).astype(np.int64), draft.rows.indices
    ends = terminal_mask(labels, terminal)

    def move(entry: int) -> str:
        return f"The count from {labels[source[entry]]!r} to {labels[target[entry]]!r} is {number[entry]:.12g}"

    for entry in np.flatnonzero(~((number >= 0) & (number < 2**53) & (number == np.floor(number))))[:1]:
        raise ModelError(f"{move(entry)}. Give whole numbers, 0 or more; for probabilities, build an MRP instead.")
    for entry in np.flatnonzero(ends[source] & (source != target) & (number > 0))[:1]:
        raise ModelError(f"{move(entry)}, but a terminal state is never left. Take it out of terminal=.")
    used = (number > 0) & ~ends[source]
    source, target, size = source[used], target[used], int(used.sum())
    if not (reward is None or callable(reward) or is_keyed(reward)):
        if np.shape(reward) != (len(labels),):
            raise ModelError(
                f"reward is {reward!r:.60}. With counts, give a number for each of the {len(labels)} states."
            )
        reward = dict(zip(labels, reward, strict=True))
    paid = absent() if reward is None else stated_rewards(reward, labels, None, source, None)
    keys, moves = source * len(labels) + target, np.arange(size, dtype=index_type(size))
    log = Log(labels, None, ends, keys, moves, np.array([0, size]), None, paid, absent(), number[used], True)
    return log, int(number[~used].sum())
