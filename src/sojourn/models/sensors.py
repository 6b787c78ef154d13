"""The observation probabilities of a POMDP, read and checked."""

from __future__ import annotations

import itertools
from collections.abc import Mapping
from typing import Any

import numpy as np

from sojourn.errors import ModelError
from sojourn.kernels.arrays import Floats, Ints, owners, segment_sums, starts_of
from sojourn.models.labels import Labels, listing
from sojourn.models.layout import Layout
from sojourn.models.matrices import Matrix, frame_parts, is_frame, is_keyed, read_matrix
from sojourn.models.numbers import as_floats, as_numbers
from sojourn.models.rows import Rows
from sojourn.models.validation import ROW_SUM_TOLERANCE


def read_sensor(Z: Any, layout: Layout, observations: Any, normalize: bool) -> tuple[Rows, Labels]:
    """Z[s', a, o] as one row per pair of `layout`, in which every state has every action; and the observations."""
    assert layout.actions is not None
    n, width = len(layout.states), len(layout.actions)
    if isinstance(Z, Mapping):
        Z, observations = _from_mapping(Z, layout.states, layout.actions, observations)
    elif is_frame(Z):
        Z, observations = _from_frame(Z, layout.states, layout.actions, observations)
    matrix = read_matrix(Z, "Z")
    count = matrix.shape[-1]
    if matrix.shape == (n, count):
        matrix = matrix.take(np.repeat(np.arange(n), width), (n, width, count))
    if matrix.shape not in ((n, width, count), (n * width, count)):
        swapped = " Its first two axes seem to be swapped." if matrix.shape[:2] == (width, n) else ""
        raise ModelError(
            f"Z has shape {matrix.shape}, which does not fit P.{swapped} Give ({n}, {width}, observations), by next "
            f"state and then action; or ({n}, observations) if the action makes no difference."
        )
    labels = Labels(count if observations is None else observations, "observation")
    if len(labels) != count:
        raise ModelError(f"There are {len(labels)} labels for the {count} observations of Z. Give one label each.")
    given = as_floats(matrix.data)
    for entry in np.flatnonzero(~((given >= -1e-13) & (given < np.inf)))[:1]:
        raise ModelError(
            f"The probability of observing {labels[int(matrix.indices[entry])]!r} on reaching "
            f"{layout.place(int(owners(matrix.indptr)[entry]))} is {given[entry]:.12g}. Give a number from 0 to 1."
        )
    kept = given > 0
    indptr, given = starts_of(segment_sums(kept, matrix.indptr)), given[kept]
    with np.errstate(over="ignore"):
        sums = segment_sums(given, indptr)
    _check_sums(sums, layout, normalize)
    unpaid = np.zeros(n * width)
    rows = Rows(layout.offsets, indptr, matrix.indices[kept], given, unpaid, given, ordered=True, all_states=count)
    return rows.scaled(sums), labels


def _check_sums(sums: Floats, layout: Layout, normalize: bool) -> None:
    usable = (sums > 0) & (sums < np.inf)
    for pair in np.flatnonzero(~(usable if normalize else abs(sums - 1) <= ROW_SUM_TOLERANCE * 1.000001))[:1]:
        remedy = "Correct them, or pass normalize=True to rescale them." if usable[pair] else "Say what is seen there."
        raise ModelError(
            f"The observation probabilities on reaching {layout.place(int(pair))} sum to {sums[pair]:.12g}, not 1. "
            + remedy
        )


def _from_frame(Z: Any, states: Labels, actions: Labels, observations: Any) -> tuple[Any, Any]:
    """A column per observation, and a row per state or per (state, action). Whatever has labels is aligned by them."""
    rows, columns, cells = frame_parts(Z)
    if rows is not None:
        pairs = isinstance(rows[0], tuple) and rows[0] not in states
        wanted = Labels(itertools.product(states, actions)) if pairs else states
        cells = cells[_aligned(rows, wanted, "row")]
    if columns == Labels(len(columns)) and observations is None:
        return cells, None
    labels = Labels(list(columns) if observations is None else observations, "observation")
    if columns == Labels(len(columns)) and set(labels) != set(columns):
        return cells, labels
    return cells[:, _aligned(columns, labels, "column")], labels


def _aligned(given: Labels, wanted: Labels, part: str) -> Ints:
    for label in [*given, *wanted]:
        if label not in given or label not in wanted:
            raise ModelError(
                f"Z has {'a' if label in given else 'no'} {part} {label!r}. "
                f"Give it one {part} for each of {listing(wanted, len(wanted))}."
            )
    return given.positions(wanted)


def _from_mapping(Z: Mapping[Any, Any], states: Labels, actions: Labels, observations: Any) -> tuple[Matrix, Labels]:
    """{state: {action: {observation: p}}}, with or without the level for the action."""
    cells = []
    for state, table in Z.items():
        nested = set(map(is_keyed, dict(table).values())) if is_keyed(table) else None
        if nested is None or len(nested) > 1:
            raise ModelError(
                f"Z[{state!r}] is {table!r:.60}. Give {{observation: probability}}, or one such mapping per action."
            )
        for action, row in (table if True in nested else dict.fromkeys(actions, table)).items():
            pair = states.index(state) * len(actions) + actions.index(action)
            cells += [(pair, observation, p) for observation, p in row.items()]
    labels = Labels(dict.fromkeys(cell[1] for cell in cells) if observations is None else observations, "observation")
    pairs, columns = np.array([cell[0] for cell in cells], dtype=np.int64), labels.positions(cell[1] for cell in cells)
    data = as_numbers([cell[2] for cell in cells], "Z")
    if data.ndim != 1:
        raise ModelError("Z must map each observation to one probability.")
    order = np.lexsort((columns, pairs))
    indptr = starts_of(np.bincount(pairs, minlength=len(states) * len(actions)))
    return Matrix((len(states), len(actions), len(labels)), indptr, columns[order], data[order]), labels
