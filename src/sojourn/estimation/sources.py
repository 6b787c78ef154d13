"""Every form that a log comes in, as one table of coded columns in the user's row order."""

from __future__ import annotations

import itertools
import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from sojourn.errors import ModelError
from sojourn.estimation import coding
from sojourn.estimation.coding import Coded, Place
from sojourn.estimation.times import Step, Times, read_times
from sojourn.kernels.arrays import Floats, Ints, Mask
from sojourn.models.labels import listing
from sojourn.models.matrices import is_frame
from sojourn.models.results import import_pandas

_FOUND_BY_NAME = ("state", "reward", "id", "time", "action", "ended", "next_state")
_NO_NUMBER = ["NA", "N/A", "#N/A", "n/a", "NaN", "nan", "NULL", "null", "None"]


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


class Columns:
    """Named columns of equal length."""

    def __init__(self, columns: Mapping[Any, Any], row_name: Place = "row {}".format) -> None:
        self.columns, self.row_name = columns, row_name

    def name_like(self, wanted: Any) -> Any:
        """The column of that name, in any case or spacing; None if there is none."""
        if wanted in self.columns:
            return wanted
        alike = [name for name in self.columns if _loosely(name) == _loosely(wanted)]
        if len(alike) > 1:
            raise ModelError(f"The columns {listing(alike, len(alike))} could each be {wanted!r}. Name one exactly.")
        return alike[0] if alike else None

    def require(self, wanted: Any, role: str, advice: str = "") -> Any:
        name = self.name_like(wanted)
        if name is None:
            raise ModelError(
                f"The log has no column {wanted!r}; its columns are {listing(self.columns, len(self.columns), 30)}. "
                f"Name the right one with {role}=.{advice}"
            )
        return name

    def labels(self, texts: list[Any]) -> list[Any]:
        return texts

    def ids(self, name: Any) -> Any:
        return self.columns[name]

    def numbers(self, name: Any, place: Place) -> Floats:
        return coding.to_floats(self.columns[name], str(name), place)


class FileColumns(Columns):
    """Cells of CSV and XLSX files are text, so whole numbers among them are recognised here."""

    def __init__(self, path: Any, roles: Mapping[str, Any]) -> None:
        from sojourn.io.tables import open_table

        def names_of(*chosen: str) -> set[str]:
            return {_loosely(role if roles[role] is None else roles[role]) for role in chosen if _is_name(roles[role])}

        key, numbers = names_of("state"), names_of("reward", "weight") - names_of("state", "id", "action")
        self._table = open_table(
            path, lambda cells: len(key) > 0 and sum(map(bool, cells)) > 1 and key <= set(map(_loosely, cells)),
            lambda name: _loosely(name) in numbers,
        )  # fmt: skip
        for name, header in self._table.headers.items():
            if name != header and _loosely(header) in names_of(*roles):
                raise ModelError(f"{self._table.name} has two columns named {header!r}. Rename one.")
        super().__init__(self._table.frame.to_dict(), self._table.place)
        self._typed = not os.fspath(path).lower().endswith(".parquet")

    def labels(self, texts: list[Any]) -> list[Any]:
        from sojourn.io.spelling import typed_values

        return typed_values(texts) if self._typed and all(isinstance(text, str) for text in texts) else texts

    def ids(self, name: Any) -> Any:
        """Numbers if they print as the cells do, so that 007 and 7 stay two ids."""
        cells = self.columns[name]
        if not self._typed or str(cells.dtype) != "String":
            return cells
        whole = cells.cast(int, strict=False)
        return whole if not whole.has_nulls() and (whole.cast(str) == cells).all() else cells

    def numbers(self, name: Any, place: Place) -> Floats:
        if str((cells := self.columns[name]).dtype) == "String":  # a reward that is never used may be missing
            self._table.frame = self._table.frame.with_columns(cells.set(cells.is_in(_NO_NUMBER), None))
        return self._table.numbers(name, blank=np.nan)


def _loosely(name: Any) -> str:
    return "".join(letter for letter in str(name).casefold() if letter not in " _-\t")


def _is_name(value: Any) -> bool:
    return value is None or (isinstance(value, str | int) and not isinstance(value, bool))


def _is_sequence(value: Any) -> bool:
    return hasattr(value, "__len__") and not isinstance(value, str | bytes | Mapping | set | frozenset)


def _as_column(values: Any, name: Any) -> Any:
    if not _is_sequence(values) or (isinstance(values, np.ndarray) and values.ndim != 1) or is_frame(values):
        raise ModelError(f"The log's {name!r} is {values!r:.60}. Give one value per row.")
    if coding.library_of(values) == "pandas" and not hasattr(values, "iloc"):  # an Index or a Categorical
        return import_pandas().Series(values)
    return values if coding.library_of(values) or isinstance(values, Coded | list) else list(values)


def _frame_columns(frame: Any) -> dict[Any, Any]:
    if coding.library_of(frame) == "pandas":
        if not frame.columns.is_unique:
            raise ModelError(f"The log has two columns named {frame.columns[frame.columns.duplicated()][0]!r}.")
        levels = [name for name in frame.index.names if name is not None and name not in frame.columns]
        return {name: frame.index.get_level_values(name).to_series() for name in levels} | dict(frame.items())
    import narwhals as nw

    try:
        frame = nw.from_native(frame)
    except TypeError:
        raise ModelError(f"The log is a {type(frame).__name__}. Convert it to a pandas or Polars frame.") from None
    return (frame.collect() if isinstance(frame, nw.LazyFrame) else frame).to_polars().to_dict()


def _sequence_columns(log: Iterable[Any], roles: dict[str, Any]) -> Columns:
    """One trajectory, or one per id. Rewards and actions given beside it may leave out the last state's."""
    paths: Any = log if _is_sequence(log) else list(log)
    head = next(iter(paths), None)
    if isinstance(head, Mapping):
        names = dict.fromkeys(name for record in paths if isinstance(record, Mapping) for name in record)
        return Columns(
            {name: [each.get(name) if isinstance(each, Mapping) else None for each in paths] for name in names}
        )
    labelled_by_tuples = isinstance(head, tuple) and len({len(path) for path in paths if _is_sequence(path)}) == 1
    many = _is_sequence(head) and not labelled_by_tuples
    lengths = [len(_as_column(path, f"sequence {at}")) for at, path in enumerate(paths if many else [paths])]
    columns = {"state": _joined(paths, lengths, "state") if many else _as_column(paths, "state")}
    for role in ("reward", "action"):
        if _is_sequence(given := roles[role]) and (many or len(given) + 1 == len(paths)):
            columns[role], roles[role] = _joined(given if many else [given], lengths, role), None
    if not many:
        return Columns(columns)
    for role in ("ended", "weight"):
        if _is_sequence(roles[role]) and len(roles[role]) == len(lengths):
            roles[role] = np.repeat(roles[role], lengths)
    ids, starts = np.repeat(np.arange(len(lengths)), lengths), np.cumsum([0, *lengths])
    return Columns(columns | {"id": ids}, lambda row: f"position {row - starts[ids[row]]} of sequence {ids[row]}")


def _joined(paths: Any, lengths: list[int], role: str) -> Any:
    if isinstance(paths, np.ndarray) and paths.shape == (len(lengths), lengths[0]):
        return paths.ravel()
    if len(paths) != len(lengths):
        raise ModelError(f"{role} has {len(paths)} entries for {len(lengths)} sequences. Give a sequence for each.")
    pieces: list[Iterable[Any]] = []
    for at, (path, length) in enumerate(zip(paths, lengths, strict=True)):
        if not _is_sequence(path) or len(path) not in (length, length - 1):
            raise ModelError(f"Sequence {at} has {length} states, but its {role} is {path!r:.60}. Give one per step.")
        pieces += [path.tolist() if hasattr(path, "tolist") else path, [None] * (length - len(path))]
    return list(itertools.chain.from_iterable(pieces))


def open_log(log: Any, roles: dict[str, Any]) -> Columns:
    """The columns of a log. Roles that were given as values become columns too, and `roles` then names them."""
    if isinstance(log, str | os.PathLike):
        source: Columns = FileColumns(log, roles)
    elif hasattr(log, "collect_schema") or is_frame(log):
        source = Columns(_frame_columns(log))
    elif isinstance(log, Mapping):
        source = Columns({name: _as_column(values, name) for name, values in log.items()})
    elif isinstance(log, np.ndarray) and log.dtype.names:
        source = Columns({name: log[name] for name in log.dtype.names})
    elif isinstance(log, Iterable) and not isinstance(log, bytes | set | frozenset) and getattr(log, "ndim", 1):
        source = _sequence_columns(log, roles)
    else:
        raise ModelError(
            f"The log is {log!r:.60}. Give a file name, a DataFrame, a dict of columns, a sequence of states, "
            "or a list of sequences."
        )
    return source


def _resolve(source: Columns, roles: Mapping[str, Any]) -> dict[str, Any]:
    """The column of each role that has one."""
    names, columns = {}, dict(source.columns)
    taken = [source.name_like(given) for given in roles.values() if given is not None and _is_name(given)]
    for role, given in roles.items():
        if given is None:
            if role in _FOUND_BY_NAME and (name := source.name_like(role)) is not None and name not in taken:
                names[role] = name
        elif _is_name(given):
            names[role] = source.require(given, role)
        elif not isinstance(given, bool):
            names[role] = f"{role}="
            columns[f"{role}="] = _as_column(given, role)
    source.columns = columns
    return names


def _count_rows(source: Columns, names: Iterable[Any]) -> int:
    lengths = {name: len(source.columns[name]) for name in names}
    if len(set(lengths.values())) > 1:
        found = ", ".join(f"{name!r} has {length:,}" for name, length in itertools.islice(lengths.items(), 8))
        raise ModelError(f"The columns of the log differ in length: {found}. Give one value per row in each.")
    if not max(lengths.values()):
        raise ModelError("The log has no rows. It needs at least two, one after the other.")
    return max(lengths.values())


def _placer(source: Columns, names: Mapping[str, Any], roles: Sequence[str]) -> Place:
    def place(row: int) -> str:
        cells = {role: coding.cell(source.columns[names[role]], int(row)) for role in roles if role in names}
        facts = ", ".join(f"{role} {value!s:.60}" for role, value in cells.items() if not coding.is_null(value))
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
        fields["id"] = coding.sort_keys(source.ids(names["id"]), place)
    if "ended" in names:
        fields["ended"] = coding.to_flags(source.columns[names["ended"]], str(names["ended"]), place)
    return fields | {role: _numbers(source, names[role], place) for role in ("reward", "weight") if role in names}


def read_long(source: Columns, roles: Mapping[str, Any], step: Step | None) -> Table:
    """A log with one row per step."""
    names = _resolve(source, roles)
    if "state" not in names:
        source.require("state", "state", " For one column per period, give wide='FIRST:LAST'.")
    _count_rows(source, names.values())
    states = coding.encode(
        [source.columns[names[role]] for role in ("state", "next_state") if role in names], source.labels
    )
    table = Table(
        states[0], next_state=states[1].codes if states[1:] else None, **_per_row(source, names, roles["ended"])
    )
    if "time" in names:
        table = replace(table, time=read_times(source.columns[names["time"]], _placer(source, names, ["id"]), step))
    if "action" in names:
        [action] = coding.encode([source.columns[names["action"]]], source.labels)
        table = replace(table, action=action if action.labels or roles["action"] is not None else None)
    return table


def _period_names(source: Columns, wide: Any, role: str, used: Iterable[Any] = ()) -> list[Any]:
    known = list(source.columns)
    if wide is True:
        return [name for name in known if name not in used]
    if not isinstance(wide, str):
        return [source.require(name, role) for name in _as_column(wide, role)]
    cuts = [(wide[:at], wide[at + 1 :]) for at, letter in enumerate(wide) if letter == ":"]
    if not cuts:
        raise ModelError(f"{role} is {wide!r}. Give the first and the last period's column, as 'FIRST:LAST'.")
    ends = next((ends for ends in cuts if None not in map(source.name_like, ends)), cuts[0])
    first, last = (known.index(source.require(end, role)) for end in ends)
    return known[first : last + 1] if first <= last else known[last : first + 1][::-1]


def read_wide(source: Columns, roles: Mapping[str, Any], wide: Any) -> Table:
    """A log with one row per id and one column per period. Empty cells before and after an id's states are no steps."""
    names = _resolve(source, {role: roles[role] for role in ("id", "ended", "weight")})
    periods = _period_names(source, wide, "wide", names.values())
    if len(periods) < 2 or len(set(periods)) < len(periods):
        raise ModelError(f"The periods are {listing(periods, len(periods))}. Give two or more different columns.")
    beside = {role: _period_names(source, roles[role], role) for role in ("reward", "action") if roles[role]}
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

    fields = {"id": np.arange(rows)} | _per_row(source, names, roles["ended"])
    row_place: Callable[[int], str] = fields["place"]
    fields = {name: value[row] if isinstance(value, np.ndarray) else value for name, value in fields.items()}
    fields["place"] = lambda at: f"{row_place(row[at])}, column {periods[period[at]]!r}"
    if "reward" in beside:
        fields["reward"] = cells(source.numbers(name, row_place) for name in beside["reward"])
    if "action" in beside:
        actions = coding.encode([source.columns[name] for name in beside["action"]], source.labels)
        fields["action"] = Coded(actions[0].labels, cells(action.codes for action in actions))
    return Table(Coded(states[0].labels, cells(state.codes for state in states)), time=Times(period), **fields)
