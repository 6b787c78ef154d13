"""The columns of a long or a wide log, coded, in the user's row order."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from sojourn.errors import ModelError
from sojourn.estimation import coding
from sojourn.estimation.coding import Coded, Place
from sojourn.estimation.findings import Finding
from sojourn.estimation.sources import Columns, as_column, is_name
from sojourn.estimation.times import Step, Times, read_times
from sojourn.estimation.unused import check_unused
from sojourn.kernels.arrays import Floats, Ints, Mask
from sojourn.models.labels import listing

_FOUND_BY_NAME = ("state", "reward", "id", "time", "action", "ended", "next_state")
_COUNT_NAMES = ("count", "counts", "freq", "frequency")


@dataclass(frozen=True, eq=False)
class Table:
    """`place(row)` names a row for a message, with its id and time."""

    state: Coded
    place: Place
    next_state: Ints | None = None
    action: Coded | None = None
    id: Ints | None = None
    time: Times | None = None
    reward: Floats | None = None
    weight: Floats | None = None
    ended: Mask | bool | None = None
    count: Floats | None = None  # with `next_state`: how often the move was seen
    id_labels: Sequence[Any] = ()  # what `id` codes, if some may be misspelt
    findings: tuple[Finding, ...] = ()


def _resolve(source: Columns, roles: Mapping[str, Any]) -> dict[str, Any]:
    """The column of each role that has one."""
    names, columns = {}, dict(source.columns)
    taken = [source.name_like(given) for given in roles.values() if given is not None and is_name(given)]
    for role, given in roles.items():
        if given is None:
            if role in _FOUND_BY_NAME and (name := source.name_like(role)) is not None and name not in taken:
                names[role] = name
        elif is_name(given):
            names[role] = source.require(given, role)
        elif given is True and role != "ended":
            raise ModelError(f"{role} is True. Give the name of a column, or its values.")
        elif not isinstance(given, bool):
            names[role] = f"{role}="
            columns[f"{role}="] = as_column(given, role)
    source.columns = columns
    return names


def _count_rows(source: Columns, names: Iterable[Any]) -> int:
    lengths = {name: len(source.columns[name]) for name in names}
    if len(set(lengths.values())) > 1:
        found = ", ".join(f"{name!r} has {length:,}" for name, length in itertools.islice(lengths.items(), 8))
        by_state = " For a reward per state, give a dict." * ("reward=" in lengths)
        raise ModelError(f"The columns of the log differ in length: {found}. Give one value per row in each.{by_state}")
    if not max(lengths.values()):
        raise ModelError("The log has no rows. It needs at least two, one after the other.")
    return max(lengths.values())


def _placer(source: Columns, names: Mapping[str, Any], roles: Sequence[str]) -> Place:
    def place(row: int) -> str:
        cells = {role: coding.cell(source.columns[names[role]], int(row)) for role in roles if role in names}
        texts = {role: repr(value) if isinstance(value, str) else str(value) for role, value in cells.items()}
        facts = ", ".join(f"{role} {texts[role]:.60}" for role in cells if not coding.is_null(cells[role]))
        return source.row_name(int(row)) + (f" ({facts})" if facts else "")

    return place


def _numbers(source: Columns, name: Any, place: Place) -> Floats:
    given_as_values = isinstance(name, str) and name.endswith("=")
    return Columns.numbers(source, name, place) if given_as_values else source.numbers(name, place)


def _per_row(source: Columns, names: Mapping[str, Any], ended: Any) -> dict[str, Any]:
    """The fields of a `Table` that long and wide logs read alike."""
    place = _placer(source, names, ("id", "time"))
    fields: dict[str, Any] = {"place": place, "ended": ended if isinstance(ended, bool) else None}
    if "id" in names:
        fields["id"] = coding.sort_keys(ids := source.ids(names["id"]), place)
        fields["id_labels"] = coding.doubtful_ids(ids, fields["id"])
    if "ended" in names:
        fields["ended"] = coding.to_flags(source.columns[names["ended"]], str(names["ended"]), place)
    return fields | {role: _numbers(source, names[role], place) for role in ("reward", "weight") if role in names}


def read_long(source: Columns, roles: Mapping[str, Any], step: Step | None) -> Table:
    """A log with one row per step."""
    if isinstance(roles["state"], list | tuple):
        raise ModelError(
            "state is a list, but must name one column. For one column per period, give wide=; "
            "for a state made of several columns, join them into one."
        )
    names = _resolve(source, roles)
    if "state" not in names:
        advice = (
            " For one column per period, give wide='FIRST:LAST'."
            " For a list of purchases or other events, make the states with recency."
        )
        source.require("state", "state", advice)
    _count_rows(source, names.values())
    states = coding.encode(
        [source.columns[names[role]] for role in ("state", "next_state") if role in names], source.labels
    )
    table = Table(
        states[0], next_state=states[1].codes if states[1:] else None, **_per_row(source, names, roles["ended"])
    )
    for name in map(source.name_like, _COUNT_NAMES if "next_state" in names else ()):
        if name is not None and name not in names.values() and table.count is None:
            table = replace(table, count=source.numbers(name, table.place))
    if "time" in names:
        table = replace(table, time=read_times(source.columns[names["time"]], _placer(source, names, ["id"]), step))
    if "action" in names:
        [action] = coding.encode([source.columns[names["action"]]], source.labels)
        table = replace(table, action=action if action.labels or roles["action"] is not None else None)
    if table.count is not None:
        return table
    unnamed = {role for role, given in roles.items() if given is None and role not in names}
    return replace(table, findings=tuple(check_unused(source, names, unnamed, table.id)))


def _period_names(source: Columns, wide: Any, role: str, used: Iterable[Any] = ()) -> list[Any]:
    known = list(source.columns)
    if wide is True:
        return [name for name in known if name not in used]
    if not isinstance(wide, str):
        return [source.require(name, role) for name in as_column(wide, role)]
    cuts = [(wide[:at], wide[at + 1 :]) for at, letter in enumerate(wide) if letter == ":"]
    if not cuts:
        raise ModelError(f"{role} is {wide!r}. Give the first and the last period's column, as 'FIRST:LAST'.")
    ends = next((ends for ends in cuts if None not in map(source.name_like, ends)), cuts[0])
    first, last = (known.index(source.require(end, role)) for end in ends)
    return known[first : last + 1] if first <= last else known[last : first + 1][::-1]


def read_wide(source: Columns, roles: Mapping[str, Any], wide: Any) -> Table:
    """A log with one row per id and one column per period. Empty cells before and after an id's states are no steps."""

    def given(role: str) -> bool:
        return roles[role] is not None and roles[role] is not False

    for role in filter(given, ("state", "time", "next_state")):
        raise ModelError(f"{role} is given, but in a wide table the periods hold the states in order. Leave it out.")
    names = _resolve(source, {role: roles[role] for role in ("id", "ended", "weight")})
    periods = _period_names(source, wide, "wide", names.values())
    if len(periods) < 2 or len(set(periods)) < len(periods):
        raise ModelError(f"The periods are {listing(periods, len(periods))}. Give two or more different columns.")
    beside = {role: _period_names(source, roles[role], role) for role in ("reward", "action") if given(role)}
    for role, columns in beside.items():
        if len(columns) != len(periods):
            raise ModelError(f"{role} names {len(columns)} columns for {len(periods)} periods. Give one per period.")
    rows = _count_rows(source, itertools.chain(periods, names.values(), *beside.values()))
    states = coding.encode([source.columns[name] for name in periods], source.labels)
    known = np.column_stack([state.codes >= 0 for state in states])
    spans = np.logical_or.accumulate(known, axis=1) & np.logical_or.accumulate(known[:, ::-1], axis=1)[:, ::-1]
    spans[:, 0] |= ~known.any(axis=1)  # so that an empty row is counted
    row, period = (each.astype(np.int32) for each in np.nonzero(spans))

    def cells(columns: Iterable[Any]) -> Any:
        return np.column_stack(list(columns))[spans]

    fields: dict[str, Any] = {"id": np.arange(rows)} | _per_row(source, names, roles["ended"])
    row_place: Place = fields["place"]
    fields = {name: value[row] if isinstance(value, np.ndarray) else value for name, value in fields.items()}
    fields["place"] = lambda at: f"{row_place(int(row[at]))}, column {periods[period[at]]!r}"
    if "reward" in beside:
        fields["reward"] = cells(source.numbers(name, row_place) for name in beside["reward"])
    if "action" in beside:
        actions = coding.encode([source.columns[name] for name in beside["action"]], source.labels)
        fields["action"] = Coded(actions[0].labels, cells(action.codes for action in actions))
    return Table(Coded(states[0].labels, cells(state.codes for state in states)), time=Times(period), **fields)
