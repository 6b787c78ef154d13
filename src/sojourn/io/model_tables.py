"""Models as tables: a row per transition, or a labelled square matrix."""

from __future__ import annotations

import json
import re
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from sojourn.errors import ModelError
from sojourn.io.columns import EMPTY, Column
from sojourn.io.headers import Row
from sojourn.io.matrix_tables import read_matrix
from sojourn.io.settings import build
from sojourn.io.spelling import compact_labels, tidy
from sojourn.io.stored_labels import restored_label
from sojourn.io.table_columns import (
    Found,
    encode,
    is_row_counter,
    require_labels,
    reward_column,
    role_of,
    single_settings,
)
from sojourn.io.tables import Table, open_table
from sojourn.io.twins import minding_twins
from sojourn.kernels.arrays import Array, Ints, Mask
from sojourn.models.finite import Model
from sojourn.models.labels import Labels, listing
from sojourn.models.transitions import Transitions
from sojourn.models.validation import InvalidModel

_NEEDED = ("state", "next_state", "probability")
_WEIGHTS = ("weight", "count", "freq", "frequency")  # stand in for a missing probability column
_FLAGS = {"true": True, "1": True, "yes": True, "x": True, "false": False, "0": False, "no": False}


def read(path: Path, *, reward: str | None, sheet: str | None = None, **overrides: Any) -> Model:
    def numeric(name: str) -> bool:
        return role_of(name) in ("probability", "reward", "cost") or name == reward or name.casefold() in _WEIGHTS

    def labels(name: str) -> bool:
        return role_of(name) in ("state", "action", "next_state")

    table = open_table(path, _is_header, numeric, labels, matrix=True, sheet=sheet)
    table.drop_footnotes()
    if table.height == 0:
        raise ModelError(f"{table.name} has a header but no rows. Expected a row per transition, or a matrix.")
    headers = list(table.headers.values())
    found = None if _is_header(headers) and not _heads_rows(table) else read_matrix(table, reward)
    if found is None:
        found = _read_transitions(table, reward, ends_given=overrides["terminal"] is not None)
    try:
        draft = replace(found.transitions.draft(), as_matrix=found.as_matrix)
        with minding_twins(draft, not found.lists_states, not found.lists_actions):
            return build(draft, found.transitions.reward is not None, found.settings, **overrides)
    except InvalidModel as error:
        state = error.faults[0].state if error.faults else None
        if state is None:
            raise
        raise InvalidModel(f"{table.place(found.row_of(state))}: {error}", error.faults) from None


def write(model: Model, path: Path) -> None:
    from sojourn.io.frame_writing import write_table
    from sojourn.io.table_writing import transition_frame

    write_table(transition_frame(model), path)


def _is_header(cells: Row) -> bool:
    return len(cells) < 1000 and set(_NEEDED) <= {role_of(cell) for cell in set(cells) if not cell[:1].isdigit()}


def _heads_rows(table: Table) -> bool:
    """Whether the headers are states, called "next" and "p" perhaps, that also label the rows."""
    corner, *names = table.columns
    return table.height <= len(names) and set(table.columns[corner].texts()) == set(names) - {"reward"}


def _columns(table: Table) -> dict[str, str]:
    columns: dict[str, str] = {}
    for name, header in table.headers.items():
        role = role_of(header)
        if role is not None and role not in ("reward", "cost") and columns.setdefault(role, name) != name:
            raise ModelError(f"{table.name}: the columns {columns[role]!r} and {name!r} both mean {role}. Keep one.")
    for name in table.headers:
        if name.casefold() in _WEIGHTS:
            columns.setdefault("probability", name)
    for role in _NEEDED:
        if role not in columns:
            raise ModelError(
                f"{table.name} has no {role} column; its columns are {listing(table.headers, len(table.headers), 12)}. "
                "Expected state, action, next_state, probability and reward (action and reward are optional), or a "
                "square matrix whose columns are named as its rows. For a log of observations, use estimate."
            )
    return columns


def _read_transitions(table: Table, reward: str | None, ends_given: bool) -> Found:
    columns = _columns(table)
    paid, settings = reward_column(table, list(table.headers), reward)
    known = {paid, *columns.values()}
    unknown = [name for name in table.headers if name not in known and _is_unknown(table, name)]
    if paid is None and "action" in columns:
        _refuse_unnamed_rewards(table, [name for name in unknown if name.casefold() not in _WEIGHTS])
    if "ends" in columns and not ends_given and _flags(table, columns["ends"]).any():
        raise ModelError(
            f"{table.name}: the column {columns['ends']!r} may mean that the state is terminal, or that the next one "
            "is. Name the terminal states with terminal=, or call the column state_is_terminal if it means that."
        )
    rows = _coded_rows(table, columns, paid)
    if "action" not in columns and columns["probability"].casefold() not in _WEIGHTS:
        _refuse_unnamed_actions(table, unknown, rows.state, rows.probability)

    def row_of(position: int) -> int:
        own = rows.state == position
        return int(np.argmax(own if own.any() else rows.next_state == position))

    settings |= _settings(table, columns, rows.state, len(rows.states))
    moves = _without_idle_rows(table, columns, rows)
    return Found(moves, settings, row_of, "state_json" in columns, "action_json" in columns)


def _is_unknown(table: Table, name: str) -> bool:
    header = table.headers[name]
    named = bool(header) and role_of(header) is None and not header.startswith("set:")
    return named and table.columns[name].kind != "textless" and not is_row_counter(table, name)


def _coded_rows(table: Table, columns: dict[str, str], paid: str | None) -> Transitions:
    """One for each row of the table, though its next state and its action may be `EMPTY`."""

    def labelled(noun: str, *roles: str) -> tuple[Labels, list[Ints]]:
        labels, codes = encode([table.columns[columns[role]] for role in roles], noun)
        if f"{noun}_json" not in columns:
            return labels, codes
        labels, positions = _typed(table, table.columns[columns[f"{noun}_json"]], labels, codes[0])
        return labels, [np.append(positions, EMPTY)[each] for each in codes]

    states, (state, successor) = labelled("state", "state", "next_state")
    require_labels(table.columns[columns["state"]], state, table.place, "state")
    actions, (action,) = labelled("action", "action") if "action" in columns else (None, [None])
    p = table.numbers(columns["probability"], blank=0, exact=True)
    if re.search(r"%|percent", columns["probability"], re.IGNORECASE) and p.max() > 1:
        p = p / 100
    rewards = None if paid is None else table.numbers(paid, blank=0, exact=True)
    return Transitions(states, state, successor, p, rewards, actions, action)


def _without_idle_rows(table: Table, columns: dict[str, str], rows: Transitions) -> Transitions:
    """Some rows only mention a state: they have no next state, or are a free loop without an action."""
    if rows.next_state.min() != EMPTY and (rows.action is None or rows.action.min() != EMPTY):
        return rows
    idle = (rows.next_state == EMPTY) & (rows.probability == 0)
    if rows.action is not None:
        idle = (idle | (rows.next_state == rows.state)) & (rows.action == EMPTY)
    if rows.reward is not None:
        idle &= rows.reward == 0
    for role, codes in (("next_state", rows.next_state), ("action", rows.action)):
        if codes is not None:
            require_labels(table.columns[columns[role]], np.where(idle, 0, codes), table.place, role.replace("_", " "))
    parts = {name: getattr(rows, name) for name in ("state", "next_state", "probability", "reward", "action")}
    return replace(rows, **{name: part[~idle] for name, part in parts.items() if part is not None})


def _refuse_unnamed_actions(table: Table, unknown: list[str], state: Ints, p: Array) -> None:
    """A column that splits each state's rows into whole distributions holds actions, which rescaling would average."""
    if not unknown or p.sum() < 1.5 + state.max():
        return
    used = p > 0
    for name in unknown:
        texts, codes = table.columns[name].distinct()
        pairs, pair = np.unique((state * np.int64(len(texts) + 1) + codes + 1)[used], return_inverse=True)
        several = (np.diff(pairs // (len(texts) + 1)) == 0).any()
        if several and (abs(np.bincount(pair, p[used].astype(float)) - 1) < 0.02).all():
            raise ModelError(
                f"{table.name} has no action column, but the probabilities sum to 1 for each state and {name!r}. "
                "If that column holds the actions, call it action; if not, keep the rows of one of its values."
            )


def _refuse_unnamed_rewards(table: Table, unknown: list[str]) -> None:
    """Decisions without rewards, beside a column of numbers, are more likely a header that was not understood."""
    for name in unknown:
        try:
            if not table.numbers(name, blank=0).any():
                continue
        except ModelError:
            continue
        raise ModelError(
            f"{table.name} has no reward column, but {name!r} holds numbers. If they are the rewards, give "
            f"reward={name!r}; if not, remove that column or add an empty one called reward."
        )


def _flags(table: Table, name: str) -> Mask:
    column = table.columns[name]
    texts, codes = column.distinct()
    flags = [_FLAGS.get(text.lower().removesuffix(".0")) for text in texts]
    if None in flags:
        raise column.refusal(
            np.argmax(codes == flags.index(None)), table.place, "Expected true, false or an empty cell."
        )
    return np.array([*flags, False])[codes]


def _settings(table: Table, columns: dict[str, str], state: Ints, n: int) -> dict[str, Any]:
    """What the optional columns say of the model and of each row's state."""

    def flagged(column: str) -> Mask:
        return np.bincount(state[_flags(table, column)], minlength=n) > 0

    settings = single_settings(table, columns)
    if "state_is_terminal" in columns:
        settings["terminal"] = flagged(columns["state_is_terminal"])
    if "start_weight" in columns and (given := ~table.columns[columns["start_weight"]].blanks()).any():
        settings["start"] = np.zeros(n)
        settings["start"][state[given]] = table.numbers(columns["start_weight"], blank=0)[given]
    sets = {tidy(header[4:]): flagged(name) for name, header in table.headers.items() if header.startswith("set:")}
    return settings | {"sets": sets}


def _typed(table: Table, column: Column, labels: Labels, codes: Ints) -> tuple[Labels, Ints]:
    """Labels from cells that hold [position, label] as JSON, and the new position of each old one."""
    rows = np.flatnonzero(~column.blanks() & (codes != EMPTY))
    found: dict[int, tuple[int, Any]] = {}
    for row, code, text in zip(rows.tolist(), codes[rows].tolist(), column.take(rows).texts(), strict=True):
        try:
            position, value = json.loads(str(text))
            found[code] = int(position), restored_label(value)
        except (ValueError, TypeError, OverflowError, RecursionError):
            raise column.refusal(row, table.place, "Expected [position, label], or an empty cell.") from None
    order = sorted(range(len(labels)), key=lambda code: found[code][0] if code in found else len(labels))
    values = [found[code][1] if code in found else labels[code] for code in order]
    return compact_labels(values, labels.noun), np.argsort(order)
