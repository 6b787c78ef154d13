"""The one reader of tables: CSV, TSV, XLSX and Parquet, as people save them."""

from __future__ import annotations

import contextlib
import re
from collections.abc import Callable, Collection
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from sojourn.errors import ModelError
from sojourn.io.columns import Column
from sojourn.io.delimited import read_delimited
from sojourn.io.headers import HEAD_ROWS, Recogniser
from sojourn.io.numerals import decimal_marks, read_numbers, readings
from sojourn.io.settings import refuse_sheet
from sojourn.io.sheets import Hints, Sheet, Source
from sojourn.io.spelling import tidy, typed_values
from sojourn.io.text import PathLike, require_path
from sojourn.kernels.arrays import Array, Ints, Mask

if TYPE_CHECKING:
    import polars as pl


class Table:
    """A file's rows below its header, with the way back to each row's line.

    In `columns`, cells of CSV and XLSX files are text as typed, less the spaces around it. Parquet keeps its types.
    Empty rows, comments and empty columns without a name are left out. `headers` has the header cell of each
    column, which is also its name unless it is empty or repeated.
    """

    def __init__(self, name: str, sheet: Sheet) -> None:
        self.name = name
        headed = zip(sheet.columns, map(tidy, sheet.header), strict=True)
        used = [(column, cell) for column, cell in headed if cell or column.count_blanks() < len(column)]
        self.headers = {column.name: cell for column, cell in used}
        self.columns = {column.name: column for column, _ in used}
        self._rows: Ints | None = None  # the sheet's row for each, if some are left out
        self._place, self._usual_mark, self._typed = sheet.place, sheet.mark, sheet.typed
        if used and (filled := _filled_rows(*self.columns.values())) is not None and not filled.all():
            self._rows = np.flatnonzero(filled)
            self._keep(self._rows)

    @property
    def height(self) -> int:
        return len(next(iter(self.columns.values()), ()))

    @cached_property
    def frame(self) -> pl.DataFrame:
        """The columns as a Polars frame, with nulls for empty cells."""
        import polars as pl

        return pl.DataFrame([column.series() for column in self.columns.values()])

    def _keep(self, rows: Ints | slice) -> None:
        self.columns = {name: column.take(rows) for name, column in self.columns.items()}
        vars(self).pop("frame", None)

    def place(self, row: int) -> str:
        """Where a row is, such as "log.csv, line 12"."""
        if not 0 <= row < self.height:
            return self.name
        return f"{self.name}, {self._place(int(row if self._rows is None else self._rows[row]))}"

    def drop_footnotes(self) -> None:
        """Leave out the last rows if each has one cell of text, and an empty row parts them from the table."""
        if self._rows is None or len(self.columns) < 2:
            return
        opening, *others = self.columns.values()
        for row in range(self.height - 1, max(self.height - HEAD_ROWS, 0), -1):
            if not re.search("[ :]", str(opening[row])) or any(column[row] is not None for column in others):
                return
            if self._rows[row] > self._rows[row - 1] + 1:
                self._keep(slice(row))

    def numbers(
        self, column: str, blank: float | None = None, exact: bool = False, missing: Collection[str] = ()
    ) -> Array:
        """See `numerals.read_numbers`. A cell with one of the `missing` texts counts as empty."""
        cells = self.columns[column].without(missing) if missing else self.columns[column]
        return read_numbers(cells, self.place, lambda: self._mark, blank, exact)

    def matrix(self, columns: list[str]) -> Array:
        """Many columns at once, exactly, with empty cells as 0."""
        cells = [self.columns[name] for name in columns]
        if all(column.kind == "text" for column in cells):
            with contextlib.suppress(ModelError):  # which is raised again below, naming its column
                numbers = read_numbers(cells[0].joined(*cells[1:]), str, lambda: self._mark, 0, exact=True)
                return numbers.reshape(len(columns), -1).T
        return np.column_stack([self.numbers(column, blank=0, exact=True) for column in columns])

    def number(self, column: str, row: int) -> Any:
        """One cell as a float or a `Fraction`."""
        cell = self.columns[column].take(slice(row, row + 1))
        return read_numbers(cell, lambda _: self.place(row), lambda: self._mark, exact=True).tolist()[0]

    @cached_property
    def _mark(self) -> str | None:
        """The mark that the first rows show, or else the usual one for the kind of file, unless a comma puts that
        in doubt. A workbook's stored numbers have points, even beside text with commas."""
        heads = [column.take(slice(HEAD_ROWS)) for column in list(self.columns.values())[:100] if column.kind == "text"]
        texts = set(heads[0].joined(*heads[1:]).number_shapes()) if heads else set()
        marks = decimal_marks(texts)
        if marks == {","}:
            return "," if self._typed else ".,"
        if marks == {"."}:
            return "."
        return None if any(re.fullmatch(r"[+-]?\d+,\d+", text) for text in texts) else self._usual_mark


def _filled_rows(opening: Column, *others: Column) -> Mask | None:
    """None if plainly all are. A first cell that starts with #, with nothing beside it, is a comment."""
    if not all(column.count_blanks() for column in others or [opening]):
        return None
    filled = ~opening.blanks()
    if not others:
        return filled
    lone = np.logical_and.reduce([column.blanks() for column in others])
    if opening.kind == "text":
        rows = np.flatnonzero(lone & filled)
        filled[rows] = [not str(text).startswith(("#", "```")) for text in opening.take(rows).texts()]
    return filled | ~lone


def open_table(
    path: PathLike,
    recognise: Recogniser | None = None,
    numeric: Callable[[str], bool] | None = None,
    labels: Callable[[str], bool] | None = None,
    matrix: bool = False,
    sheet: str | None = None,
) -> Table:
    """Read a table, or a workbook's `sheet`. Its content tells the container, so `-` and any name will do.

    The other arguments are optional `Hints`.
    """
    source, suffix, hints = Source.of(path), Path(path).suffix.lower(), Hints(recognise, numeric, labels, matrix)
    name, opening = source.name, source.start(8)
    if opening.startswith(b"\xd0\xcf\x11\xe0"):
        raise ModelError(f"{name} is an old .xls workbook or has a password. Save it as a plain .xlsx or CSV file.")
    if opening.startswith(b"PK\x03\x04") or suffix == ".xlsx":
        from sojourn.io.workbooks import read_workbook

        return Table(name, read_workbook(source, hints, sheet))
    refuse_sheet(sheet, name)
    if opening.startswith(b"PAR1\x15") or suffix == ".parquet":
        from sojourn.io.parquet import read_parquet

        return Table(name, read_parquet(source))
    return Table(name, read_delimited(source, hints))


def load_table(path: PathLike, sheet: str | None = None) -> pl.DataFrame:
    """Any table of a CSV, TSV, XLSX or Parquet file, as a Polars frame: costs by state, say, for `cohort`.

    The file at `path` is read as `load` reads one, without its titles and footnotes; `sheet` picks one of a
    workbook's sheets. The first column holds labels. Any other that is mostly numbers, such as `0,25` or `$1,200`,
    becomes floats, unless it has codes such as `007` or `2024/02`. An empty cell is null.

    >>> import tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     _ = Path(folder, "costs.csv").write_text("Costs a year\\n\\nstate;cost\\nwell;12,50\\nill;1.200,00\\n")
    ...     load_table(Path(folder, "costs.csv")).rows()
    [('well', 12.5), ('ill', 1200.0)]
    """
    import polars as pl

    require_path(path, "load_table(path)")
    table = open_table(path, sheet=sheet)
    table.drop_footnotes()

    def labels(column: Column) -> pl.Series:
        values = typed_values(column.distinct()[0]) if column.kind == "text" else []
        whole = values and all(type(value) is int for value in values)
        return column.series().cast(pl.Int64) if whole else column.series()

    def numbers(column: Column) -> pl.Series:
        if column.kind == "text" and _mostly_numbers(column):
            return pl.Series(column.name, table.numbers(column.name, blank=np.nan), nan_to_null=True)
        return column.series()

    return pl.DataFrame([(numbers if at else labels)(column) for at, column in enumerate(table.columns.values())])


def _mostly_numbers(column: Column) -> bool:
    """Codes such as 007 are not, and neither are months and seasons such as 2024/02, though they read as ratios."""
    texts = list(map(str, column.filled().take(slice(HEAD_ROWS)).texts()))
    coded = any(re.fullmatch(r"0\d+|(19|20)\d\d/\d\d?|0\d/(19|20)\d\d", text) for text in texts)
    return not coded and 2 * sum(bool(readings(text)) for text in texts) > len(texts)
