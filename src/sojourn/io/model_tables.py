"""Models as tables: a row per transition, or a labelled square matrix."""

from __future__ import annotations

import json
import re
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from sojourn.errors import ModelError
from sojourn.io.cells import first, refusal
from sojourn.io.headers import Row
from sojourn.io.matrix_tables import read_matrix
from sojourn.io.settings import build
from sojourn.io.spelling import compact_labels, tidy
from sojourn.io.stored_labels import restored_label
from sojourn.io.table_columns import Found, encode, is_row_counter, reward_column, role_of, single_settings
from sojourn.io.table_writing import transition_frame
from sojourn.io.tables import Table, open_table, write_table
from sojourn.io.twins import minding_twins
from sojourn.kernels.arrays import Ints, Mask
from sojourn.models.finite import Model
from sojourn.models.labels import Labels, listing
from sojourn.models.transitions import Transitions
from sojourn.models.validation import InvalidModel

_NEEDED = ("state", "next_state", "probability")
_WEIGHTS = ("weight", "count", "freq", "frequency")  # stand in for a missing probability column
_FLAGS = {"true": True, "1": True, "yes": True, "x": True, "false": False, "0": False, "no": False}


def read(path: Path, *, reward: str | None, sheet: str | None = None, **overrides: Any) -> Model:
    def numeric(name: str) -> bool:
        return role_of(name) in ("probability", "reward", "cost") or name == reward

    def labels(name: str) -> bool:
        return role_of(name) in ("state", "action", "next_state")

    table = open_table(path, _is_header, numeric, labels, matrix=True, sheet=sheet)
    table.drop_footnotes()
    if table.frame.height == 0:
        raise ModelError(f"{table.name} has a header but no rows. Expected a row per transition, or a matrix.")
    for name, kind in table.frame.schema.items():
        if (kind.is_nested() or kind == pl.Binary) and (role_of(name) or name.startswith("set:")):
            raise ModelError(f"{table.name}: {name} holds values of type {kind}. Expected text or numbers.")
    headers = list(table.headers.values())
    found = None if _is_header(headers) and not _heads_rows(table) else read_matrix(table, reward)
    if found is None:
        found = _read_transitions(table, reward, ends_given=overrides["terminal"] is not None)
    try:
        draft = found.transitions.draft()
        with minding_twins(draft, not found.lists_states, not found.lists_actions):
            return build(draft, found.transitions.reward is not None, found.settings, **overrides)
    except InvalidModel as error:
        state = error.faults[0].state if error.faults else None
        if state is None:
            raise
        raise InvalidModel(f"{table.place(found.row_of(state))}: {error}", error.faults) from None


def write(model: Model, path: Path) -> None:
    write_table(transition_frame(model), path)


def _is_header(cells: Row) -> bool:
    return len(cells) < 1000 and set(_NEEDED) <= set(map(role_of, cells))


def _heads_rows(table: Table) -> bool:
    """Whether the headers are states, called "next" and "p" perhaps, that also label the rows."""
    frame = table.frame
    return frame.height < frame.width and set(map(str, frame.to_series())) == set(frame.columns[1:]) - {"reward"}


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
    columns, frame = _columns(table), table.frame
    paid, settings = reward_column(table, list(table.headers), reward)
    known = {paid, *columns.values()}
    unknown = [name for name, header in table.headers.items() if name not in known and _is_unknown(header)]
    if paid is None:
        _refuse_unnamed_rewards(table, columns, unknown)
    if "ends" in columns and not ends_given and _flags(table, columns["ends"]).any():
        raise ModelError(
            f"{table.name}: the column {columns['ends']!r} may mean that the state is terminal, or that the next one "
            "is. Name the terminal states with terminal=, or call the column state_is_terminal if it means that."
        )
    p = table.numbers(columns["probability"], blank=0, exact=True)
    rewards = None if paid is None else table.numbers(paid, blank=0, exact=True)
    if re.search(r"%|percent", columns["probability"], re.IGNORECASE) and p.max() > 1:
        p = p / 100
    sources, targets = frame[columns["state"]], frame[columns["next_state"]]
    idle = _idle_rows(table, columns, p, rewards)
    if idle is not None:
        targets = (
            targets.fill_null(sources)
            if sources.dtype == targets.dtype
            else targets.cast(pl.String).fill_null(sources.cast(pl.String))
        )
    states, (state, successor) = encode([sources, targets], table.place, "state")
    if "state_json" in columns:
        states, positions = _typed(table, columns["state_json"], states, state, np.arange(frame.height))
        state, successor = positions[state], positions[successor]
    kept: Any = slice(None) if idle is None else np.flatnonzero(~idle)
    transitions = Transitions(states, state[kept], successor[kept], p[kept], None if rewards is None else rewards[kept])
    if "action" in columns:
        rows = np.arange(frame.height)[kept] if idle is not None or "action_json" in columns else range(frame.height)
        cells = frame[columns["action"]] if idle is None else frame[columns["action"]].gather(kept)
        actions, (action,) = encode([cells], lambda at: table.place(rows[at]), "action")
        if "action_json" in columns:
            actions, positions = _typed(table, columns["action_json"], actions, action, np.asarray(rows))
            action = positions[action]
        transitions = replace(transitions, actions=actions, action=action)
    elif columns["probability"].casefold() not in _WEIGHTS:
        _refuse_unnamed_actions(table, [name for name in unknown if not is_row_counter(table, name)], state, p)

    def row_of(position: int) -> int:
        return int(np.argmax(state == position if (state == position).any() else successor == position))

    settings |= _settings(table, columns, state, len(states))
    return Found(transitions, settings, row_of, "state_json" in columns, "action_json" in columns)


def _is_unknown(header: str) -> bool:
    return bool(header) and role_of(header) is None and not header.startswith("set:")


def _idle_rows(table: Table, columns: dict[str, str], p: Any, rewards: Any) -> Mask | None:
    """The rows that only mention a state: no next state, or a free loop without an action."""
    sources, targets = (table.frame[columns[role]] for role in ("state", "next_state"))
    actions = table.frame[columns["action"]] if "action" in columns else None
    if not targets.has_nulls() and (actions is None or not actions.has_nulls()):
        return None
    idle = targets.is_null().to_numpy() & (p == 0)
    if actions is not None:
        looping = (
            sources == targets if sources.dtype == targets.dtype else sources.cast(pl.String) == targets.cast(pl.String)
        )
        idle = (idle | looping.fill_null(False).to_numpy()) & actions.is_null().to_numpy()
    if rewards is not None:
        idle &= rewards == 0
    for row in np.flatnonzero(targets.is_null().to_numpy() & ~idle)[:1].tolist():
        raise refusal(targets, row, table.place, "Expected a state. Fill it in, or remove a row such as a total.")
    return idle


def _refuse_unnamed_actions(table: Table, unknown: list[str], state: Ints, p: Any) -> None:
    """A column that splits each state's rows into whole distributions holds actions, which rescaling would average."""
    for name in unknown:
        if table.frame[name].dtype.is_nested() or p.sum() < 1.5 + state.max():
            continue
        rows = pl.DataFrame({"state": state, "part": table.frame[name], "p": p.astype(float)}).filter(pl.col("p") > 0)
        parts = rows.group_by("state", "part").agg(pl.col("p").sum())
        if parts["state"].is_duplicated().any() and ((parts["p"] - 1).abs() < 0.02).all():
            raise ModelError(
                f"{table.name} has no action column, but the probabilities sum to 1 for each state and {name!r}. "
                "If that column holds the actions, call it action; if not, keep the rows of one of its values."
            )


def _refuse_unnamed_rewards(table: Table, columns: dict[str, str], unknown: list[str]) -> None:
    """Decisions without rewards, beside a column of numbers, are more likely a header that was not understood."""
    for name in unknown if "action" in columns else ():
        if not is_row_counter(table, name):
            try:
                table.numbers(name)
            except ModelError:
                continue
            raise ModelError(
                f"{table.name} has no reward column, but {name!r} holds numbers. If they are the rewards, give "
                f"reward={name!r}; if not, remove that column or add an empty one called reward."
            )


def _flags(table: Table, column: str) -> Mask:
    cells = table.frame[column]
    words = cells.cast(pl.String).str.to_lowercase().str.strip_suffix(".0")
    if (odd := ~words.is_in(list(_FLAGS))).any():
        raise refusal(cells, first(odd), table.place, "Expected true, false or an empty cell.")
    return words.is_in([word for word, flag in _FLAGS.items() if flag]).fill_null(False).to_numpy()


def _settings(table: Table, columns: dict[str, str], state: Ints, n: int) -> dict[str, Any]:
    """What the optional columns say of the model and of each row's state."""

    def flagged(column: str) -> Mask:
        return np.bincount(state[_flags(table, column)], minlength=n) > 0

    settings = single_settings(table, columns)
    if "state_is_terminal" in columns:
        settings["terminal"] = flagged(columns["state_is_terminal"])
    if "start_weight" in columns and (given := table.frame[columns["start_weight"]].is_not_null().to_numpy()).any():
        settings["start"] = np.zeros(n)
        settings["start"][state[given]] = table.numbers(columns["start_weight"], blank=0)[given]
    sets = {tidy(header[4:]): flagged(name) for name, header in table.headers.items() if header.startswith("set:")}
    return settings | {"sets": sets}


def _typed(table: Table, column: str, labels: Labels, codes: Ints, rows: Ints) -> tuple[Labels, Ints]:
    """Labels from cells that hold [position, label] as JSON, and the new position of each old one."""
    cells = table.frame[column].cast(pl.String)
    found: dict[int, tuple[int, Any]] = {}
    for at in np.flatnonzero(cells.is_not_null().to_numpy()[rows]).tolist():
        try:
            position, value = json.loads(cells[int(rows[at])])
            found[int(codes[at])] = int(position), restored_label(value)
        except (ValueError, TypeError, OverflowError, RecursionError):
            raise refusal(cells, int(rows[at]), table.place, "Expected [position, label], or an empty cell.") from None
    order = sorted(range(len(labels)), key=lambda code: found[code][0] if code in found else len(labels))
    values = [found[code][1] if code in found else labels[code] for code in order]
    return compact_labels(values, labels.noun), np.argsort(order)
