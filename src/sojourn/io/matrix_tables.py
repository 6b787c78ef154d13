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
from sojourn.io.table_columns import Found, encode, is_row_counter, reward_column, role_of, single_settings
from sojourn.io.tables import Table
from sojourn.kernels.arrays import Array, Ints
from sojourn.models.transitions import Transitions

_TOTAL = re.compile(r"(row |col(umn)? |grand )?(totals?|sums?)|all", re.IGNORECASE)
_SETTINGS = ("gamma", "sense", "reward_sd")
_EXTRAS = ("reward", "cost", *_SETTINGS)


def read_matrix(table: Table, reward: str | None) -> Found | None:
    """None if the table is no matrix."""
    corner = _label_column(table)
    rest = [name for name in table.headers if name != corner]
    if corner is not None:
        rows = table.frame[corner].cast(pl.String)
        _refuse_bare_numbers(table, corner)
    elif (unlabelled := _unlabelled_rows(table, reward)) is not None:
        rows = unlabelled
    else:
        return None
    if rows.has_nulls():
        raise refusal(rows, first(rows.is_null()), table.place, "Expected the state. Fill it in, or remove the row.")
    targets = _match(table, rest, rows.unique(maintain_order=True).to_list())
    others = [name for name in rest if name not in targets]
    paid, settings = reward_column(table, [n for n in others if n == "r" or not _is_letter(n) or reward], reward)
    action = next((name for name in others if role_of(name) == "action" and not _is_letter(name)), None)
    once = {role: name for name in others if (role := role_of(name)) in _SETTINGS}
    others = [name for name in others if name not in (paid, action, *once.values())]
    targets |= {name: table.headers[name] for name in others if _is_state(table, name)}
    for label, count in Counter(targets.values()).items():
        if count > 1:
            raise ModelError(f"{table.name}: {count} columns are headed {label!r}. Give each state one column.")
    if not targets:
        return None
    columns = dict(zip(targets, table.matrix(list(targets)).T, strict=True))
    for name in [name for name in targets if _TOTAL.fullmatch(name) and _is_total(name, columns, rows)]:
        del targets[name], columns[name]
    kept = _state_rows(table, rows, set(targets.values()), corner)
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

    return Found(
        transitions, settings | single_settings(table, once), row_of, lists_states=len(successor) == len(states)
    )


def _is_letter(name: str) -> bool:
    """The R of SIR and the rating A- are states, though R and A may head rewards and actions elsewhere."""
    return sum(map(str.isalpha, name)) == 1


def _state_rows(table: Table, rows: pl.Series, named: set[str], corner: str | None) -> Ints:
    """The rows of states. Of those that no column is named after, totals and rows of only a caption are not."""
    kept = np.ones(len(rows), dtype=bool)
    for at in np.flatnonzero(~rows.is_in(list(named)).to_numpy()).tolist():
        bare = all(cell is None for name, cell in table.frame.row(at, named=True).items() if name != corner)
        kept[at] = not (bare or _TOTAL.fullmatch(rows[at]))
        if kept[at] and not _is_letter(rows[at]) and role_of(rows[at]) in ("reward", "cost"):
            raise ModelError(f"{table.place(at)}: {rows[at]!r} is a row. Give it as a column, with a cell per state.")
    return np.flatnonzero(kept)


def _label_column(table: Table) -> str | None:
    """The column whose cells are the headers of the others. It is the first, unless the columns were reversed."""
    names = list(table.headers)
    headers = {header.casefold() for header in table.headers.values()}
    indexed = len(names) > 1 and is_row_counter(table, names[0]) and role_of(names[1]) == "state"
    for name in dict.fromkeys([*names[indexed:2], names[-1]]):
        cells = table.frame[name]
        if cells.dtype != pl.String and not cells.dtype.is_integer():
            continue
        labels = cells.cast(pl.String).drop_nulls().unique().to_list()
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
    if len(headers) == table.frame.height + 1 and all(spelled_number(header) is not None for header in headers):
        cells = table.frame[corner].cast(pl.String)
        if sorted(cells.fill_null("")) != sorted(headers[1:]) or cells.is_duplicated().any():
            raise _no_labels(table)


def _no_labels(table: Table) -> ModelError:
    return ModelError(
        f"{table.name} holds a matrix without labels. Add a first row that names the states, one per column."
    )


def _is_square(table: Table) -> bool:
    return table.frame.height == table.frame.width and all(table.headers.values())


def _unlabelled_rows(table: Table, reward: str | None) -> pl.Series | None:
    """A header of states above as many rows of numbers gives the rows their names, in order."""
    names = [name for name in table.headers if name != reward and (_is_letter(name) or role_of(name) not in _EXTRAS)]
    if names and is_row_counter(table, names[0]):
        del names[0]
    numbers = [spelled_number(table.headers[name]) for name in names]
    if all(number is not None for number in numbers) and len(names) == table.frame.height + 1:
        raise _no_labels(table)
    if len(names) != table.frame.height or not all(_holds_numbers(table, name) for name in names):
        return None
    return pl.Series("state", [table.headers[name] for name in names])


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
    cells = table.frame[name].drop_nulls()
    if cells.dtype != pl.String:
        return cells.dtype.is_numeric() and len(cells) > 0
    return any(spelled_number(text, mark) is not None for text in cells.unique() for mark in ".,")


def _is_state(table: Table, name: str) -> bool:
    """A column that no row is named after is a state without a row, unless it holds remarks or other rewards."""
    other_rewards = role_of(name) in ("reward", "cost") and not _is_letter(name)
    return (
        bool(table.headers[name])
        and not other_rewards
        and not is_row_counter(table, name)
        and _holds_numbers(table, name)
    )


def _is_total(name: str, columns: dict[str, Array], rows: pl.Series) -> bool:
    """Whether a column is the sum of the others, and not a state that draws half of every row."""
    rest = sum(cells.astype(float) for other, cells in columns.items() if other != name)
    cells = columns[name].astype(float)
    return bool(np.allclose(cells, rest, rtol=0.01) and not (name in rows and np.allclose(cells, 0.5)))
