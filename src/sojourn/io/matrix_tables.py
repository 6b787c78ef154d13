"""A square matrix in a table: a row is from, a column is to, and they are matched by name."""

from __future__ import annotations

import re
from collections import Counter
from dataclasses import replace

import numpy as np
import polars as pl

from sojourn.errors import ModelError
from sojourn.io.cells import first, refusal
from sojourn.io.spelling import spelled_number
from sojourn.io.table_columns import Found, encode, reward_column, role_of
from sojourn.io.tables import Table
from sojourn.kernels.arrays import Array
from sojourn.models.transitions import Transitions

_TOTAL = re.compile(r"(row |grand )?(totals?|sums?)", re.IGNORECASE)


def read_matrix(table: Table, reward: str | None) -> Found | None:
    """None if the table is no matrix."""
    corner = _label_column(table)
    rest = [name for name in table.headers if name != corner]
    if corner is not None:
        rows = table.frame[corner].cast(pl.String)
    elif (unlabelled := _unlabelled_rows(table, reward)) is not None:
        rows = unlabelled
    else:
        return None
    if rows.has_nulls():
        raise refusal(rows, first(rows.is_null()), table.place, "Expected the state. Fill it in, or remove the row.")
    targets = _match(table, rest, rows.unique(maintain_order=True).to_list())
    others = [name for name in rest if name not in targets]
    paid, settings = reward_column(table, [name for name in others if name != "R" or reward], reward)  # as in SIR
    action = next((name for name in others if role_of(name) == "action" and len(name) > 1), None)
    targets |= {name: table.headers[name] for name in others if name not in (paid, action) and _is_state(table, name)}
    for label, count in Counter(targets.values()).items():
        if count > 1:
            raise ModelError(f"{table.name}: {count} columns are headed {label!r}. Give each state one column.")
    if not targets:
        return None
    columns = dict(zip(targets, table.matrix(list(targets)).T, strict=True))
    for name in [name for name in targets if _TOTAL.fullmatch(name) and _is_total(name, columns)]:
        del targets[name], columns[name]
    named = set(targets.values())
    kept = np.flatnonzero([label in named or not _TOTAL.fullmatch(label) for label in rows])
    if not targets or not len(kept):
        return None
    keys = pl.DataFrame({"state": rows} | ({} if action is None else {"action": table.frame[action]}))[kept]
    if (repeated := ~keys.select(pl.struct(pl.all()).is_first_distinct()).to_series()).any():
        raise refusal(rows, int(kept[first(repeated)]), table.place, "It has a row already. Give each one row.")

    def place(at: int) -> str:
        return table.place(kept[at])

    states, (state, successor) = encode([keys["state"], pl.Series(list(targets.values()))], place, "state")
    order, numbers = np.argsort(successor), list(columns.values())
    cells = np.array([numbers[at] for at in order]).T[kept]
    stored = cells != 0
    stored[:, 0] |= ~stored.any(axis=1)  # an empty row keeps its reward, for validation to judge
    row, column = np.nonzero(stored)
    rewards = None if paid is None else table.numbers(paid, blank=0, exact=True)[kept][row]
    transitions = Transitions(states, state[row], successor[order][column], cells[row, column], rewards)
    if action is not None:
        actions, (codes,) = encode([keys["action"]], place, "action")
        transitions = replace(transitions, actions=actions, action=codes[row])

    def row_of(position: int) -> int:
        return int(kept[state == position][0]) if position in state else -1

    return Found(transitions, settings, row_of, lists_states=len(successor) == len(states))


def _label_column(table: Table) -> str | None:
    """The column whose cells are the headers of the others. It is the first, unless the columns were reversed."""
    names = list(table.headers)
    headers = {header.casefold() for header in table.headers.values()}
    for name in dict.fromkeys([*names[:2], names[-1]]):
        cells = table.frame[name]
        if cells.dtype != pl.String and not cells.dtype.is_integer():
            continue
        labels = {label.casefold() for label in cells.cast(pl.String).drop_nulls().unique()}
        own = table.headers[name].casefold()
        if 2 * len(labels & headers) > len(labels) and not (own in labels and _is_square(table)):
            return name
    return None


def _is_square(table: Table) -> bool:
    return table.frame.height == table.frame.width and all(table.headers.values())


def _unlabelled_rows(table: Table, reward: str | None) -> pl.Series | None:
    """A header of states above as many rows of numbers gives the rows their names, in order."""
    names = [
        name for name in table.headers if name != reward and (role_of(name) not in ("reward", "cost") or len(name) == 1)
    ]
    numbers = [spelled_number(table.headers[name]) for name in names]
    if all(number is not None for number in numbers) and len(names) == table.frame.height + 1:
        raise ModelError(
            f"{table.name} holds a matrix without labels. Add a first row that names the states, one per column."
        )
    if len(names) != table.frame.height or not all(_holds_numbers(table, name) for name in names):
        return None
    return pl.Series("state", [table.headers[name] for name in names])


def _match(table: Table, names: list[str], labels: list[str]) -> dict[str, str]:
    """The row label that each column stands for: the same text, or the only one that differs just in case."""
    exact = set(labels)
    taken = exact.intersection(table.headers[name] for name in names)
    folded = Counter(label.casefold() for label in labels)
    loose = {label.casefold(): label for label in labels if folded[label.casefold()] == 1 and label not in taken}
    found = {
        name: header if (header := table.headers[name]) in exact else loose.get(header.casefold()) for name in names
    }
    return {name: label for name, label in found.items() if label is not None}


def _holds_numbers(table: Table, name: str) -> bool:
    cells = table.frame[name].drop_nulls()
    if cells.dtype != pl.String:
        return cells.dtype.is_numeric() and len(cells) > 0
    return any(spelled_number(text, mark) is not None for text in cells.unique() for mark in ".,")


def _is_state(table: Table, name: str) -> bool:
    """A column that no row is named after is a state without a row, unless it holds remarks or other rewards."""
    other_rewards = role_of(name) in ("reward", "cost") and len(name) > 1
    return bool(table.headers[name]) and not other_rewards and _holds_numbers(table, name)


def _is_total(name: str, columns: dict[str, Array]) -> bool:
    rest = sum(cells.astype(float) for other, cells in columns.items() if other != name)
    return bool(np.allclose(columns[name].astype(float), rest, rtol=0.01))
