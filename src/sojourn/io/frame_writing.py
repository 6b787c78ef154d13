"""A Polars frame as a CSV, TSV, XLSX or Parquet file, in which text stays text."""

from __future__ import annotations

import csv
import datetime
import itertools
import math
import tempfile
from pathlib import Path
from typing import Any

import polars as pl

from sojourn.errors import ModelError
from sojourn.io.atomic import atomic_path
from sojourn.io.spelling import FORMULA
from sojourn.io.text import PathLike

SHEET_ROWS, SHEET_COLUMNS, LONGEST_TEXT = 1_048_576, 16_384, 32_767  # XLSX's own limits

_SIGNED_NUMBER = r"^[+-](inf|[0-9]+/[0-9]+|[0-9]*\.?[0-9]+([eE][+-]?[0-9]+)?)$"


def write_table(frame: pl.DataFrame, path: PathLike) -> None:
    """Write atomically, in the format of the extension."""
    suffix = Path(path).suffix.lower()
    with atomic_path(path) as draft:
        if suffix == ".xlsx":
            _write_workbook(frame, draft)
        elif suffix == ".parquet":
            try:
                frame.write_parquet(draft)
            except pl.exceptions.ComputeError as error:  # how Polars reports a full disk
                raise OSError(f"{path} could not be written: {error}") from None
        else:
            names = _guarded(pl.Series(frame.columns, dtype=pl.String))
            frame = pl.DataFrame([_guarded(cells).alias(name) for cells, name in zip(frame, names, strict=True)])
            frame.write_csv(draft, separator="\t" if suffix == ".tsv" else ",")


def _too_long(form: str, text: str) -> ModelError:
    return ModelError(f"{form} cannot hold text as long as {text!r:.60}. Write .parquet instead.")


def _guarded(cells: pl.Series) -> pl.Series:
    """Text that a spreadsheet would run as a formula gets an apostrophe, which reading takes off again."""
    if cells.dtype != pl.String and not isinstance(cells.dtype, pl.Enum | pl.Categorical):
        return cells
    cells = cells.cast(pl.String)
    if (sizes := cells.str.len_bytes()).gt(csv.field_size_limit()).any():
        raise _too_long("A CSV file", cells[sizes.arg_max() or 0])
    risky = cells.str.contains(f"^{FORMULA}")
    if not risky.any():
        return cells
    return ("'" + cells).zip_with((risky & ~cells.str.contains(_SIGNED_NUMBER)).fill_null(False), cells)


class _EveryDigit(float):
    """XlsxWriter formats a number with 16 digits, one fewer than some floats need."""

    def __format__(self, form: str) -> str:
        return repr(self).removesuffix(".0")


def _write_workbook(frame: pl.DataFrame, path: Path) -> None:
    import xlsxwriter

    if frame.height >= SHEET_ROWS or frame.width > SHEET_COLUMNS:
        raise ModelError(
            f"The table has {frame.height:,} rows and {frame.width:,} columns, but a sheet holds {SHEET_ROWS - 1:,} "
            f"and {SHEET_COLUMNS:,}. Write .csv or .parquet instead."
        )
    options = {"constant_memory": True, "default_date_format": "yyyy-mm-dd hh:mm:ss", "remove_timezone": True}
    try:
        with tempfile.TemporaryDirectory() as spool, xlsxwriter.Workbook(path, options | {"tmpdir": spool}) as book:
            sheet = book.add_worksheet("Table")
            sheet.freeze_panes(1, 0)
            for row, values in enumerate(itertools.chain([frame.columns], frame.fill_nan(None).iter_rows())):
                for column, value in enumerate(values):
                    if value is not None:
                        _write_cell(sheet, row, column, value)
    except xlsxwriter.exceptions.FileCreateError as error:
        raise error.args[0] from None  # the OSError that it wraps


def _write_cell(sheet: Any, row: int, column: int, value: Any) -> None:
    if (type(value) is float and math.isfinite(value)) or (type(value) is int and abs(value) < 10**15):
        sheet.write_number(row, column, _EveryDigit(value))
    elif isinstance(value, bool | datetime.date):
        sheet.write(row, column, value)
    elif len(text := str(value)) > LONGEST_TEXT:
        raise _too_long("A workbook", text)
    elif text.startswith("<r>"):  # XlsxWriter would take it for markup
        sheet.write_rich_string(row, column, text[0], text[1], text[2:])
    else:
        sheet.write_string(row, column, text)
