"""A matrix of transition counts as a log."""

from __future__ import annotations

import numbers
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from sojourn.errors import ModelError
from sojourn.estimation.linking import Linked, terminal_mask
from sojourn.estimation.log import Log, absent
from sojourn.estimation.stated import stated_rewards
from sojourn.estimation.tables import Table
from sojourn.io.spelling import typed_values
from sojourn.kernels.arrays import Array, owners
from sojourn.models.drafts import from_square
from sojourn.models.labels import Labels
from sojourn.models.matrices import frame_parts, is_frame, is_keyed, is_sparse
from sojourn.models.numbers import as_floats, as_numbers
from sojourn.models.results import LabelledMatrix
from sojourn.models.validation import Draft

_TOTALS = ("all", "total", "sum", "grand total")
_FEW_STEPS = 12  # so few sequences of so few steps are hardly a log


def names_columns(roles: Mapping[str, Any]) -> bool:
    """Whether an argument is given that only a log has a use for."""
    return any(value is not None for role, value in roles.items() if role != "reward")


def holds_counts(log: Any, roles: Mapping[str, Any], states: Any, terminal: Any) -> bool:
    """Whether a positional argument is a matrix of counts, because it cannot sensibly be a log."""
    if isinstance(log, Mapping):
        return bool(log) and all(isinstance(row, Mapping) for row in log.values())
    if is_sparse(log) or isinstance(log, LabelledMatrix):
        return True
    if names_columns(roles):
        return False
    if is_frame(log):
        return _is_cross_table(log)
    square = isinstance(log, list | tuple) and all(type(row) is type(log) and len(row) == len(log) for row in log)
    if not (square and all(isinstance(cell, numbers.Real) for row in log for cell in row)):
        square = isinstance(log, np.ndarray) and log.ndim == 2 and len(log) == log.shape[1]
    if not square or (cells := np.asarray(log)).dtype.kind not in "iuf" or not cells.size or not (cells >= 0).all():
        return False
    verdict = _square_holds_counts(cells, roles["reward"], states, terminal)
    if verdict is None and isinstance(log, np.ndarray):
        raise ModelError(
            f"A square array of shape {log.shape} may hold counts or sequences of states. "
            "Give counts= for the first, or list(array) for the second."
        )
    return bool(verdict)


def _is_cross_table(frame: Any) -> bool:
    """Whether the rows are named, each once, like the columns; or both are numbered, and as many."""
    import narwhals as nw

    table = nw.from_native(frame, pass_through=True)
    if not isinstance(table, nw.DataFrame) or not 0 < len(table) <= 2 * len(table.columns):
        return False
    index, columns = nw.maybe_get_index(table), list(map(str, table.columns))
    if any(name.strip().casefold() == "state" for name in columns[table.schema[table.columns[0]] == nw.String :]):
        return False
    if table.schema[table.columns[0]] == nw.String:
        index, columns = table.get_column(table.columns[0]).to_list(), columns[1:]
    numeric = sum(kind.is_numeric() for kind in table.schema.values()) == len(columns)
    return numeric and index is not None and _named_alike(index, columns)


def _named_alike(rows: Any, columns: list[str]) -> bool:
    names = set(map(str, rows))
    return len(names) == len(rows) and 2 * len(names & set(columns)) > max(len(names), len(columns))


def _square_holds_counts(cells: Array, reward: Any, states: Any, terminal: Any) -> bool | None:
    """Counts, or as many sequences as each has steps? None if nothing tells."""
    n, seen = len(cells), set(np.unique(cells).tolist())
    if states is not None:
        return not seen <= set(labels := Labels(states)) and len(labels) == n
    if reward is not None and not (callable(reward) or is_keyed(reward)):
        return not any(map(np.ndim, reward)) if isinstance(reward, Iterable) else None
    ends = [] if terminal is None else [terminal] if np.isscalar(terminal) else list(terminal)
    if not {*ends, *(reward.keys() if is_keyed(reward) else ())} <= {*range(n), *map(str, range(n))}:
        return False
    if max(seen) <= n:  # these may be the numbers of states
        return None
    never_left = seen - set(np.unique(cells[:, :-1]).tolist())
    return True if never_left or (n <= _FEW_STEPS and max(seen) > 2 * n) else None


def _nested(rows: Sequence[Any], columns: Sequence[Any], cells: Any) -> dict[Any, dict[Any, Any]]:
    """A cross table, which has no row for a state that was never left and no column for one never entered."""
    rows, cells = Labels(rows), as_floats(as_numbers(cells, "counts"))
    for labels, table in ((rows, cells), (columns, cells.T)):
        if str(labels[-1]).casefold() in _TOTALS and np.array_equal(table[:-1].sum(axis=0), table[-1]):
            raise ModelError(f"{labels[-1]!r} holds the totals of the counts, and is no state. Leave it out.")
    printed = {str(label): label for label in rows}  # a frame's header may be text where its rows are numbers
    columns = [printed.get(str(label), label) for label in columns]
    if not set(rows) & set(columns):
        raise ModelError("The counts have no state in both a row and a column. Label both with the states.")
    return {row: dict(zip(columns, line.tolist(), strict=True)) for row, line in zip(rows, cells, strict=True)}


def counts_in_file(table: Any) -> dict[Any, dict[Any, Any]] | None:
    """The counts of an opened file whose rows are named like its columns; None for any other."""
    first, *names = table.frame.columns
    if table.frame.height > 2 * len(names) or not _named_alike(table.frame[first].to_list(), names):
        return None
    return _read_table(table)


def _read_table(table: Any) -> dict[Any, dict[Any, Any]]:
    first, *names = table.frame.columns
    if (
        not names
        or not table.frame.height
        or table.frame[first].has_nulls()
        or len(set(table.headers.values())) < len(names)
    ):
        raise ModelError(f"{table.name} is no matrix of counts. Name each state once in its first column and header.")
    labels = typed_values([*map(str, table.frame[first]), *names])
    cells = np.column_stack([table.numbers(name, blank=0) for name in names])
    return _nested(labels[: len(cells)], labels[len(cells) :], cells)


def read_counts_file(path: Any, sheet: str | None) -> dict[Any, dict[Any, Any]]:
    from sojourn.io.tables import open_table

    return _read_table(open_table(path, sheet=sheet))


def _read_counts(counts: Any, states: Any) -> Draft:
    if isinstance(counts, LabelledMatrix):
        counts, states = counts.values, counts.columns if states is None else states
    elif is_frame(counts) and (parts := frame_parts(counts))[0] is not None and parts[1] != Labels(len(parts[1])):
        counts = _nested(parts[0], parts[1], parts[2])
    try:
        return from_square(counts, states)
    except ModelError as error:
        raise ModelError(re.sub(r"\bP\b(?!\[s)", "counts", str(error))) from None


def counts_in(table: Table, states: Labels) -> LabelledMatrix:
    """The matrix of a table of states, next states and counts."""
    from scipy import sparse

    assert table.count is not None and table.next_state is not None
    if any(column is not None for column in (table.id, table.action, table.reward, table.weight, table.ended)):
        raise ModelError(
            "The log has next states and a column of counts, so it is a table of counts, which can hold no ids, "
            "actions, rewards, weights or endings. Give one row per transition, or leave those columns out."
        )
    for row in np.flatnonzero((table.state.codes < 0) | (table.next_state < 0) | ~(table.count >= 0))[:1]:
        raise ModelError(f"In {table.place(row)}: give a state, a next state and a count of 0 or more.")
    matrix = sparse.csr_array((table.count, (table.state.codes, table.next_state)), shape=(len(states),) * 2)
    return LabelledMatrix(matrix, states, states)


def link_counts(counts: Any, states: Any, terminal: Any, reward: Any) -> Linked:
    """A log with one row per move, which stands for its count."""
    draft = _read_counts(counts, states)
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
    if not size:
        raise ModelError("The counts hold no transition from a state that is not terminal. Give at least one.")
    if not (reward is None or callable(reward) or is_keyed(reward)):
        if np.shape(reward) != (len(labels),):
            raise ModelError(f"reward is {reward!r:.60}. With counts, give {len(labels)} numbers, one per state.")
        reward = dict(zip(labels, reward, strict=True))
    paid = absent() if reward is None else stated_rewards(reward, labels, source)
    keys, moves = source * len(labels) + target, owners(np.arange(size + 1))
    log = Log(labels, None, ends, keys, moves, np.array([0, size]), reward=paid, repeats=number[used])
    log = replace(log, known_rewards=True)
    return Linked(log, {"terminal": int(number[~used].sum())}, [])
