"""The one reader and writer of tables: CSV, TSV, XLSX and Parquet, as people save them."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Collection
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from sojourn.errors import ModelError
from sojourn.io.atomic import atomic_path
from sojourn.io.cells import decimal_marks, to_numbers, to_times
from sojourn.io.delimited import read_delimited, write_delimited
from sojourn.io.headers import HEAD_ROWS, Recogniser, column_names
from sojourn.io.sheets import Hints, Sheet, Source
from sojourn.io.spelling import INVISIBLE, SPACES, spelled_number, tidy, typed_values
from sojourn.io.text import PathLike
from sojourn.kernels.arrays import Array

MOST_PARQUET_ROWS = 2**32 - 2


class Table:
    """A file's rows below its header, with the way back to each row's line.

    In `frame`, cells of CSV and XLSX files are text as typed, less the spaces around it; empty cells are null.
    Parquet keeps its types. Empty rows, comments and empty columns without a name are left out. `headers` has the
    header cell of each column, which is also its name unless it is empty or repeated.
    """

    def __init__(self, name: str, sheet: Sheet) -> None:
        frame = sheet.frame if sheet.clean else _tidied(sheet.frame)
        frame.columns = column_names(sheet.header)
        cells = dict(zip(frame.columns, map(tidy, sheet.header), strict=True))
        self.name = name
        self.headers = {key: cell for key, cell in cells.items() if cell or frame[key].null_count() < frame.height}
        self.frame = pl.DataFrame([frame[key] for key in self.headers])
        self._rows: pl.Series | None = None
        if self.headers and all(self.frame.null_count().row(0)[1:]) and not (filled := _filled_rows(self.frame)).all():
            self.frame, self._rows = self.frame.filter(filled), filled.arg_true()
        self._place, self._usual_mark, self._typed = sheet.place, sheet.mark, sheet.typed

    def place(self, row: int) -> str:
        """Where a row of `frame` is, such as "log.csv, line 12"."""
        if not 0 <= row < self.frame.height:
            return self.name
        return f"{self.name}, {self._place(int(row) if self._rows is None else self._rows[int(row)])}"

    def drop_footnotes(self) -> None:
        """Leave out the last rows if each has one cell of text, and an empty row parts them from the table."""
        if self._rows is None or self.frame.width < 2:
            return
        gaps = np.flatnonzero(np.diff(self._rows.tail(HEAD_ROWS).to_numpy()) > 1)
        tail = self.frame.tail(HEAD_ROWS)
        lone = (tail.select(pl.sum_horizontal(pl.all().is_not_null())).to_series() == 1).to_numpy()
        texts = tail.to_series().cast(pl.String).str.contains(r"[ :]").fill_null(False).to_numpy()
        for gap in gaps:
            if (lone & texts)[gap + 1 :].all():
                self.frame = self.frame.head(self.frame.height - (tail.height - int(gap) - 1))
                return

    def numbers(
        self, column: str, blank: float | None = None, exact: bool = False, missing: Collection[str] = ()
    ) -> Array:
        """See `cells.to_numbers`. A cell with one of the `missing` texts counts as empty."""
        cells = self.frame[column]
        if missing and cells.dtype == pl.String:
            cells = cells.set(cells.is_in(list(missing)), None)
        return to_numbers(cells, self.place, blank=blank, exact=exact, mark=lambda: self._mark)

    def matrix(self, columns: list[str]) -> Array:
        """Many columns at once, exactly, with empty cells as 0."""
        if set(self.frame[columns].dtypes) == {pl.String}:
            with contextlib.suppress(ModelError):  # which is raised again below, naming its column
                cells = pl.concat(self.frame[columns].rechunk().get_columns(), rechunk=True)
                return to_numbers(cells, blank=0, exact=True, mark=lambda: self._mark).reshape(len(columns), -1).T
        return np.column_stack([self.numbers(column, blank=0, exact=True) for column in columns])

    def number(self, column: str, row: int) -> Any:
        """One cell as a float or a `Fraction`."""
        cell = self.frame[column].slice(row, 1)
        return to_numbers(cell, lambda _: self.place(row), exact=True, mark=lambda: self._mark).tolist()[0]

    def times(self, column: str) -> pl.Series:
        """See `cells.to_times`."""
        return to_times(self.frame[column], self.place, lambda: self._mark)

    @cached_property
    def _mark(self) -> str | None:
        """The mark that the first rows show, or else the usual one for the kind of file, unless a comma puts that
        in doubt. A workbook's stored numbers have points, even beside text with commas."""
        texts = pl.concat(
            [pl.Series([], dtype=pl.String), *self.frame.head(HEAD_ROWS)[:, :100].select(pl.selectors.string())]
        )
        marks = decimal_marks(texts)
        if marks == {","}:
            return "," if self._typed else ".,"
        if marks == {"."}:
            return "."
        return None if texts.str.contains(r"^[+-]?\d+,\d+$").any() else self._usual_mark


def _filled_rows(frame: pl.DataFrame) -> pl.Series:
    """A first cell that starts with #, with nothing beside it, is a comment."""
    opening = frame.to_series()
    filled = opening.is_not_null()
    if frame.width == 1:
        return filled
    if opening.dtype == pl.String:
        filled &= ~opening.str.contains("^(#|```)").fill_null(False)
    return filled | frame[:, 1:].select(pl.any_horizontal(pl.all().is_not_null())).to_series()


def _tidied(frame: pl.DataFrame) -> pl.DataFrame:
    def tidied(cells: pl.Series) -> pl.Series:
        if cells.dtype != pl.String:
            return cells
        if (cells.str.len_bytes() != cells.str.len_chars()).any() or cells.str.contains("  ", literal=True).any():
            cells = cells.str.replace_all(INVISIBLE, "").str.replace_all(SPACES, " ").str.normalize("NFC")
        cells = cells.str.strip_chars()
        return cells.replace("", None) if cells.str.len_bytes().min() == 0 else cells

    return pl.DataFrame([tidied(cells) for cells in frame])


def _never(name: str) -> bool:
    return False


def open_table(
    path: PathLike, recognise: Recogniser | None = None, numeric: Callable[[str], bool] | None = None,
    labels: Callable[[str], bool] | None = None, matrix: bool = False, sheet: str | None = None,
) -> Table:  # fmt: skip
    """Read a table. Its content tells the container, so `-` and any name will do.

    The hints are optional. `recognise(cells)` says whether a row is the header. The others let a long CSV file
    skip the text: a column for whose name `numeric` holds may come as floats, and one for which `labels` holds as
    integers, provided that each prints just as it was typed. With `matrix`, so may the numbers of a square matrix.
    """
    source, suffix = Source.of(path), Path(path).suffix.lower()
    name, opening = source.name, source.start(8)
    if opening.startswith(b"\xd0\xcf\x11\xe0"):
        raise ModelError(f"{name} is an old .xls workbook or has a password. Save it as a plain .xlsx or CSV file.")
    if opening.startswith(b"PK\x03\x04") or suffix == ".xlsx":
        from sojourn.io.workbooks import read_workbook

        return Table(name, read_workbook(source.start(source.size), name, recognise, matrix, sheet))
    if sheet is not None:
        raise ModelError(f"{name} is no workbook, so it has no sheets. Leave sheet= out.")
    if opening.startswith(b"PAR1\x15") or suffix == ".parquet":
        return Table(name, _read_parquet(source))
    return Table(name, read_delimited(source, Hints(recognise, numeric or _never, labels or _never, matrix)))


def read_table(path: PathLike) -> pl.DataFrame:
    """The `frame` of `open_table(path)`."""
    return open_table(path).frame


def load_table(path: PathLike, sheet: str | None = None) -> pl.DataFrame:
    """Any table of a CSV, TSV, XLSX or Parquet file, as a Polars frame: costs by state, say, for `cohort`.

    Titles and footnotes are left out. The first column holds labels, which are read as `load` reads them. Any other
    column with numbers in it, such as `0,25` or `$1,200`, becomes floats; an empty cell is null.
    """
    table = open_table(path, sheet=sheet)
    table.drop_footnotes()

    def typed(name: str) -> pl.Series:
        cells = table.frame[name]
        if cells.dtype != pl.String:
            return cells
        if name == table.frame.columns[0]:
            labels = [] if cells.has_nulls() else typed_values(cells.to_list())
            return pl.Series(name, labels) if labels and type(labels[0]) is int else cells
        texts = cells.drop_nulls().head(HEAD_ROWS)
        if 2 * sum(any(spelled_number(text, mark) is not None for mark in ".,") for text in texts) <= len(texts):
            return cells
        return pl.Series(name, table.numbers(name, blank=np.nan), nan_to_null=True)

    return pl.DataFrame([typed(name) for name in table.frame.columns])


def _read_parquet(source: Source) -> Sheet:
    name = source.name
    try:
        scan = pl.scan_parquet(source.origin, glob=False, hive_partitioning=False)
        rows = scan.select(pl.len()).collect().item()
        if rows > min(MOST_PARQUET_ROWS, max(10_000 * source.size, 10**7)):
            raise ModelError(f"{name} declares {rows:,} rows in {source.size:,} bytes, which is over the limit.")
        frame = scan.collect()
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError) as error:
        raise ModelError(f"{name} is not a readable Parquet file ({error!s:.100}). Export it again.") from None
    frame = frame.with_columns(pl.col(pl.Categorical, pl.Enum).cast(pl.String))
    return Sheet(frame.columns, frame, lambda row: f"row {row + 1}", ".")


def write_table(frame: pl.DataFrame, path: PathLike) -> None:
    """Write atomically, in the format of the extension. Text stays text in a spreadsheet."""
    suffix = Path(path).suffix.lower()
    with atomic_path(path) as draft:
        if suffix == ".xlsx":
            from sojourn.io.workbooks import write_workbook

            write_workbook(frame, draft)
        elif suffix == ".parquet":
            try:
                frame.write_parquet(draft)
            except pl.exceptions.ComputeError as error:  # how Polars reports a full disk
                raise OSError(f"{path} could not be written: {error}") from None
        else:
            write_delimited(frame, draft, "\t" if suffix == ".tsv" else ",")
