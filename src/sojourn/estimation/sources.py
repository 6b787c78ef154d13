"""Every form that a log comes in, as named columns."""

from __future__ import annotations

import itertools
import os
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from sojourn.errors import ModelError
from sojourn.estimation import coding
from sojourn.estimation.coding import Coded, Place
from sojourn.io.spelling import header_key, typed_values
from sojourn.kernels.arrays import Floats
from sojourn.models.labels import listing
from sojourn.models.matrices import is_frame
from sojourn.models.results import import_pandas


class Columns:
    """Named columns of equal length."""

    def __init__(self, columns: Mapping[Any, Any], row_name: Place = "row {}".format) -> None:
        self.columns, self.row_name = columns, row_name

    def name_like(self, wanted: Any) -> Any:
        """The column of that name, in any case or spacing; None if there is none."""
        if wanted in self.columns:
            return wanted
        alike = [name for name in self.columns if header_key(name) == header_key(wanted)]
        alike = [name for name in alike if str(name).casefold() == str(wanted).casefold()] or alike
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

    def __init__(self, path: Any, roles: Mapping[str, Any], sheet: str | None) -> None:
        from sojourn.io.tables import open_table

        def names_of(*chosen: str) -> set[str]:
            return {header_key(role if roles[role] is None else roles[role]) for role in chosen if is_name(roles[role])}

        key, numbers = names_of("state"), names_of("reward", "weight") - names_of("state", "id", "action")

        def is_header(cells: Sequence[str]) -> bool:
            return len(key) > 0 and sum(map(bool, cells)) > 1 and key <= set(map(header_key, cells))

        self.table = open_table(path, is_header, lambda name: header_key(name) in numbers, sheet=sheet)
        for name, header in self.table.headers.items():
            if name != header and header_key(header) in names_of(*roles):
                raise ModelError(f"{self.table.name} has two columns named {header!r}. Rename one.")
        super().__init__(self.table.frame.to_dict(), self.table.place)
        self._typed = not os.fspath(path).lower().endswith(".parquet")

    def labels(self, texts: list[Any]) -> list[Any]:
        return typed_values(texts) if self._typed and all(isinstance(text, str) for text in texts) else texts

    def ids(self, name: Any) -> Any:
        """Numbers if they print as the cells do, so that 007 and 7 stay two ids."""
        cells = self.columns[name]
        if not self._typed or str(cells.dtype) != "String":
            return cells
        whole = cells.cast(int, strict=False)
        return whole if not whole.has_nulls() and (whole.cast(str) == cells).all() else cells

    def numbers(self, name: Any, place: Place) -> Floats:
        return self.table.numbers(name, blank=np.nan, missing=coding.NO_NUMBER)  # an unused reward may be missing


def is_name(value: Any) -> bool:
    return value is None or (isinstance(value, str | int) and not isinstance(value, bool))


def _is_sequence(value: Any) -> bool:
    return hasattr(value, "__len__") and not isinstance(value, str | bytes | Mapping | set | frozenset)


def as_column(values: Any, name: Any) -> Any:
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


def _refuse_other_orders(frame: Any, roles: Mapping[str, Any]) -> None:
    """pandas would match a Series to the rows by its index, and NumPy by position. Where they disagree, ask."""
    for role, values in roles.items():
        paired = hasattr(frame, "iloc") and hasattr(values, "iloc") and len(values) == len(frame)
        if paired and not values.index.equals(frame.index) and values.index.isin(frame.index).all():
            raise ModelError(
                f"{role} is a Series whose index is in another order than the log's. To match them by index, make it "
                "a column of the log; by position, give its .to_numpy()."
            )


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
    lengths = [len(as_column(path, f"sequence {at}")) for at, path in enumerate(paths if many else [paths])]
    columns = {"state": _joined(paths, lengths, "state") if many else as_column(paths, "state")}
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


def open_log(log: Any, roles: dict[str, Any], sheet: str | None = None) -> Columns:
    """The columns of a log. Values given beside a list of sequences become columns too, and leave `roles`."""
    if isinstance(log, str | os.PathLike):
        return FileColumns(log, roles, sheet)
    if hasattr(log, "collect_schema") or is_frame(log):
        _refuse_other_orders(log, roles)
        return Columns(_frame_columns(log))
    if isinstance(log, Mapping):
        return Columns({name: as_column(values, name) for name, values in log.items()})
    if isinstance(log, np.ndarray) and log.dtype.names:
        return Columns({name: log[name] for name in log.dtype.names})
    if isinstance(log, Iterable) and not isinstance(log, bytes | set | frozenset) and getattr(log, "shape", 0) != ():
        return _sequence_columns(log, roles)
    raise ModelError(
        f"The log is {log!r:.60}. Give a file name, a DataFrame, a dict of columns, a sequence of states, "
        "or a list of sequences."
    )
