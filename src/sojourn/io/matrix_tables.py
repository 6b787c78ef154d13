"""A square matrix in a table: a row is from, a column is to, and they are matched by name."""

from __future__ import annotations

import re
from collections import Counter
from dataclasses import replace
from typing import Any

import numpy as np

from sojourn.errors import ModelError
from sojourn.io.columns import Column, ShortColumn
from sojourn.io.headers import HEAD_ROWS
from sojourn.io.numerals import readings
from sojourn.io.spelling import spelled_number
from sojourn.io.table_columns import (
    SETTINGS,
    Found,
    encode,
    is_row_counter,
    require_labels,
    reward_column,
    role_of,
    single_settings,
)
from sojourn.io.tables import Table
from sojourn.kernels.arrays import Array, Ints
from sojourn.models.labels import listing
from sojourn.models.transitions import Transitions

_TOTAL = re.compile(r"(row |col(umn)? |grand )?(totals?|sums?)|all", re.IGNORECASE)
_EXTRAS = ("reward", "cost", *SETTINGS)
_ROUNDING = 0.01  # of a row's sum, in a printed table


def read_matrix(table: Table, reward: str | None) -> Found | None:
    """None if the table is no matrix."""
    corner = _label_column(table)
    if corner is not None:
        _refuse_bare_numbers(table, corner)
    rows = _unlabelled_rows(table, reward) if corner is None else ShortColumn(corner, table.columns[corner].texts())
    if rows is None:
        return None
    labels, codes = rows.distinct()
    require_labels(rows, codes, table.place, "state")
    rest = [name for name in table.headers if name != corner]
    matched = _match(table, rest, labels)
    others = [name for name in rest if name not in matched]
    paid, settings = reward_column(table, [n for n in others if n == "r" or not _is_letter(n) or reward], reward)
    action = next((name for name in others if role_of(name) == "action" and not _is_letter(name)), None)
    once = {role: name for name in others if (role := role_of(name)) in SETTINGS}
    rowless = [name for name in others if name not in (paid, action, *once.values()) and _is_state(table, name)]
    targets = matched | {name: table.headers[name] for name in rowless}
    for label, count in Counter(targets.values()).items():
        if count > 1:
            raise ModelError(f"{table.name}: {count} columns are headed {label!r}. Give each state one column.")
    if not targets:
        return None
    columns = dict(zip(targets, table.matrix(list(targets)).T, strict=True))
    for name in _beyond_the_matrix(table, rows, columns, rowless, chosen=reward is not None):
        del columns[name]
    for name in [name for name in columns if _TOTAL.fullmatch(name) and _is_total(name, columns, labels)]:
        del columns[name]
    numbers = {targets[name]: cells for name, cells in columns.items()}
    kept = _state_rows(table, rows, set(numbers), corner)
    if not numbers or not len(kept):
        return None
    return _found(table, rows, kept, numbers, paid, action, settings | single_settings(table, once))


def _found(
    table: Table,
    rows: Column,
    kept: Ints,
    numbers: dict[str, Array],
    paid: str | None,
    action: str | None,
    settings: dict[str, Any],
) -> Found:
    """The model in the `kept` rows. `numbers` has the column of each next state."""
    states, (state, successor) = encode([rows.take(kept), ShortColumn(rows.name, list(numbers))], "state")
    actions, codes = None, np.zeros_like(state)
    if action is not None:
        choices = table.columns[action].take(kept)
        actions, (codes,) = encode([choices], "action")
        require_labels(choices, codes, lambda at: table.place(kept[at]), "action")
    firsts = np.unique(codes * np.int64(len(states)) + state, return_index=True)[1]
    if len(firsts) < len(kept):
        raise rows.refusal(np.delete(kept, firsts)[0], table.place, "It has a row already. Give each one row.")
    order, columns = np.argsort(successor), list(numbers.values())
    cells = np.array([columns[at] for at in order]).T[kept]
    stored = cells != 0
    stored[:, 0] |= ~stored.any(axis=1)  # an empty row keeps its reward, for validation to judge
    row, column = np.nonzero(stored)
    rewards = None if paid is None else table.numbers(paid, blank=0, exact=True)[kept][row]
    moves = Transitions(states, state[row], successor[order][column], cells[row, column], rewards)
    if actions is not None:
        moves = replace(moves, actions=actions, action=codes[row])

    def row_of(position: int) -> int:
        return int(kept[state == position][0]) if position in state else -1

    return Found(moves, settings, row_of, lists_states=len(successor) == len(states), as_matrix=True)


def _beyond_the_matrix(
    table: Table, rows: Column, columns: dict[str, Array], rowless: list[str], chosen: bool
) -> list[str]:
    """Those of the `rowless` columns that come after every row has its whole probability, as utilities do.

    They could also be states that a row forgot to make room for, so they are refused unless a reward was `chosen`.
    """
    if not (rowless := [name for name in rowless if not _TOTAL.fullmatch(name)]):
        return []
    own = np.array([not _TOTAL.fullmatch(str(label)) for label in rows.texts()])
    inside = [name for name in columns if name not in rowless and not _TOTAL.fullmatch(name)]
    sums = sum((columns[name].astype(float) for name in inside), np.zeros(len(own)))
    running = np.cumsum([sums, *(columns[name].astype(float) for name in rowless)], axis=0)[:, own]
    for count in reversed(range(len(running))):
        used = running[count][running[count] != 0]
        if len(used) and any(np.allclose(used, whole, rtol=_ROUNDING) for whole in (1, 100)):
            if rowless[count:] and not chosen:
                raise ModelError(
                    f"{table.name}: the rows are complete without {listing(rowless[count:], len(rowless) - count)}. "
                    "If such columns hold amounts, say which column pays with reward=; if they are states, correct "
                    "the probabilities."
                )
            return rowless[count:]
    return []


def _is_letter(name: str) -> bool:
    """The R of SIR and the rating A- are states, though R and A may head rewards and actions elsewhere."""
    return sum(map(str.isalpha, name)) == 1


def _state_rows(table: Table, rows: Column, named: set[str], corner: str | None) -> Ints:
    """The rows of states. Of those that no column is named after, totals and rows of only a caption are not."""
    kept = np.ones(len(rows), dtype=bool)
    for at, label in enumerate(map(str, rows.texts())):
        if label not in named:
            bare = all(column[at] is None for name, column in table.columns.items() if name != corner)
            kept[at] = not (bare or _TOTAL.fullmatch(label))
            if kept[at] and not _is_letter(label) and role_of(label) in ("reward", "cost"):
                raise ModelError(f"{table.place(at)}: {label!r} is a row. Give it as a column, with a cell per state.")
    return np.flatnonzero(kept)


def _label_column(table: Table) -> str | None:
    """The column whose cells are the headers of the others. It is the first, unless the columns were reversed."""
    names = list(table.headers)
    headers = {header.casefold() for header in table.headers.values()}
    indexed = len(names) > 1 and is_row_counter(table, names[0]) and role_of(names[1]) == "state"
    for name in dict.fromkeys([*names[indexed:2], names[-1]]):
        if table.columns[name].kind not in ("text", "whole"):
            continue
        labels = table.columns[name].take(slice(HEAD_ROWS * len(names))).distinct()[0]
        heading = sum(not headers.isdisjoint(_as_headers(label)) for label in labels)
        own = table.headers[name].casefold() in map(str.casefold, labels)
        if 2 * heading > len(labels) and not (own and _is_square(table)):
            return name
    return None


def _as_headers(label: str) -> set[str]:
    """How a label may head its column, without case. R makes X1 or V1 of 1, and a.b of "a b"."""
    label = label.casefold()
    dotted = re.sub(r"\W", ".", label)
    return {label, dotted} if label[:1].isalpha() else {label, "x" + dotted, "v" + dotted}


def _refuse_bare_numbers(table: Table, corner: str) -> None:
    """In a square of numbers, the first row and column are not labels, even if they happen to agree."""
    headers = list(table.headers.values())
    if len(headers) == table.height + 1 and all(spelled_number(header) is not None for header in headers):
        cells = [cell or "" for cell in table.columns[corner].texts()]
        if sorted(cells) != sorted(headers[1:]) or len(set(cells)) < len(cells):
            raise _no_labels(table)


def _no_labels(table: Table) -> ModelError:
    return ModelError(
        f"{table.name} holds a matrix without labels. Add a first row that names the states, one per column."
    )


def _is_square(table: Table) -> bool:
    return table.height == len(table.columns) and all(table.headers.values())


def _unlabelled_rows(table: Table, reward: str | None) -> Column | None:
    """A header of states above as many rows of numbers gives the rows their names, in order."""
    names = [name for name in table.headers if name != reward and (_is_letter(name) or role_of(name) not in _EXTRAS)]
    if names and is_row_counter(table, names[0]):
        del names[0]
    numbers = [spelled_number(table.headers[name]) for name in names]
    if all(number is not None for number in numbers) and len(names) == table.height + 1:
        raise _no_labels(table)
    if len(names) != table.height or not all(_holds_numbers(table, name) for name in names):
        return None
    return ShortColumn("state", [table.headers[name] for name in names])


def _match(table: Table, names: list[str], labels: list[str]) -> dict[str, str]:
    """The row label that each column stands for: the same text, or the only one that may be headed so."""
    exact = set(labels)
    taken = exact.intersection(table.headers[name] for name in names)
    shared = Counter(header for label in labels for header in _as_headers(label))
    loose = {header: label for label in exact - taken for header in _as_headers(label) if shared[header] == 1}
    found = {
        name: header if (header := table.headers[name]) in exact else loose.get(header.casefold()) for name in names
    }
    return {name: label for name, label in found.items() if label is not None}


def _holds_numbers(table: Table, name: str) -> bool:
    column = table.columns[name].filled()
    if column.kind != "text":
        return column.kind in ("whole", "real") and len(column) > 0
    return any(readings(str(text)) for text in column.texts())


def _is_state(table: Table, name: str) -> bool:
    """A column that no row is named after is a state without a row, unless it holds remarks or other rewards."""
    other_rewards = role_of(name) in ("reward", "cost") and not _is_letter(name)
    return (
        bool(table.headers[name])
        and not other_rewards
        and not is_row_counter(table, name)
        and _holds_numbers(table, name)
    )


def _is_total(name: str, columns: dict[str, Array], labels: list[str]) -> bool:
    """Whether a column is the sum of the others, and not a state that draws half of every row."""
    rest = sum(cells.astype(float) for other, cells in columns.items() if other != name)
    cells = columns[name].astype(float)
    return bool(np.allclose(cells, rest, rtol=0.01) and not (name in labels and np.allclose(cells, 0.5)))
