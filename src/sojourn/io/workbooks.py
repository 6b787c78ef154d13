"""XLSX workbooks."""

from __future__ import annotations

import datetime
import io
import math
import re
import warnings
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import openpyxl
import polars as pl
from openpyxl.cell import WriteOnlyCell
from openpyxl.cell.cell import ILLEGAL_CHARACTERS_RE
from openpyxl.utils import column_index_from_string

from sojourn.errors import ModelError
from sojourn.io.headers import HEAD_ROWS, Recogniser, header_position, heads_matrix
from sojourn.io.sheets import Sheet, frame_of
from sojourn.io.spelling import number_text
from sojourn.models.labels import listing

MOST_ROWS, MOST_COLUMNS, LONGEST_TEXT = 1_048_576, 16_384, 32_767  # the format's own limits
MOST_UNPACKED_BYTES = 2**30
MOST_CELLS = 20_000_000
_MOST_SHRINKAGE = 200  # real workbooks unpack to some 10 to 30 times their size

Merge = tuple[int, int, int]  # a column, and the start and stop of its rows


def read_workbook(data: bytes, name: str, recognise: Recogniser | None, matrix: bool, wanted: str | None) -> Sheet:
    """The one sheet with a header that `recognise` accepts or a wanted `matrix`, or else the first with a table."""
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", module="openpyxl")  # about styles and extensions that do not matter here
            title, rows, merges, several = _chosen_rows(data, name, recognise, matrix, wanted)
    except (ModelError, MemoryError):
        raise
    except Exception as error:  # a damaged workbook fails in many ways inside openpyxl
        raise ModelError(f"{name} is not a readable XLSX workbook ({error!s:.100}). Save it again.") from None
    top = header_position(rows[:HEAD_ROWS], recognise)
    if top is None:
        raise ModelError(f"{name} is empty. Expected a header within its first {HEAD_ROWS} rows.")
    header = rows[top] + [""] * (max(map(len, rows)) - len(rows[top]))
    if len(header) * len(rows) > MOST_CELLS:
        raise _too_many_cells(name)
    _fill_down(rows, [merge for merge in merges if merge[1] > top], name)
    sheet = f"sheet {title!r}, " * several
    return Sheet(header, frame_of(header, rows[top + 1 :]), lambda row: f"{sheet}row {top + row + 2}", ".", typed=False)


def _fill_down(rows: list[list[str]], merges: list[Merge], name: str) -> None:
    """A cell merged over several rows is stored in the first, and holds for each that has anything else in it."""
    if sum(max(min(stop, len(rows)) - start, 0) for _, start, stop in merges) > MOST_CELLS:
        raise _too_many_cells(name)
    for column, start, stop in merges:
        if start < len(rows) and column < len(rows[start]):
            for row in filter(None, rows[start + 1 : stop]):
                row += [""] * (column + 1 - len(row))
                row[column] = rows[start][column]


def _merges(sheet: Any) -> list[Merge]:
    """openpyxl lists merged cells only if it holds the whole workbook in memory, so they are looked up here."""
    with sheet._get_source() as source:
        found = re.findall(rb"""mergeCell\s+ref=["']([A-Z]{1,3})(\d{1,7}):[A-Z]{1,3}(\d{1,7})""", source.read())
    return [(column_index_from_string(column.decode()) - 1, int(top) - 1, int(end)) for column, top, end in found]


def _too_many_cells(name: str) -> ModelError:
    return ModelError(f"{name} spans more than {MOST_CELLS:,} cells. Clear stray cells, or save it as CSV.")


def _chosen_rows(
    data: bytes, name: str, recognise: Recogniser | None, matrix: bool, wanted: str | None
) -> tuple[str, list[list[str]], list[Merge], bool]:
    unpacked = sum(part.file_size for part in zipfile.ZipFile(io.BytesIO(data)).infolist())
    if unpacked > min(MOST_UNPACKED_BYTES, max(_MOST_SHRINKAGE * len(data), 2**22)):
        raise ModelError(f"{name} unpacks to {unpacked:,} bytes, which is over the limit. Save the table as CSV.")
    sheets = _sheets(data, computed=False)

    def promise(sheet: Any) -> tuple[bool, ...]:
        head = [[_text(cell.value) for cell in row] for row in sheet.iter_rows(max_row=HEAD_ROWS)]
        widths = [sum(map(bool, row)) for row in head]
        known = recognise is not None and any(map(recognise, head))
        square = matrix and _holds_matrix(head)
        return sheet.sheet_state == "visible", known or square, sum(width > 1 for width in widths) > 1, any(widths)

    titles = [sheet.title for sheet in sheets]
    if wanted is not None and wanted not in titles:
        raise ModelError(f"{name} has no sheet {wanted!r}. Choose from {listing(titles, len(titles), 30)}.")
    promises: list[tuple[bool, ...]] = [(title == wanted,) for title in titles]
    if wanted is None and len(sheets) > 1:
        promises = [promise(sheet) for sheet in sheets]
    at = promises.index(max(promises))
    rivals = [sheet.title for sheet, each in zip(sheets, promises, strict=True) if each[:2] == (True, True)]
    if len(rivals) > 1:
        raise ModelError(
            f"{name} has such a table on each of the sheets {listing(rivals, len(rivals))}. Pick one with sheet=, "
            "or join them in one table; several actions need a column for the action."
        )
    rows: list[list[str]] = []
    formulas = []
    for cells in _rows(sheets[at], name):
        formulas += [(len(rows), column) for column, cell in enumerate(cells) if cell.data_type == "f"]
        rows.append([_text(cell.value) for cell in cells])
        while rows[-1] and not rows[-1][-1]:
            rows[-1].pop()
    if formulas:
        computed = list(_rows(_sheets(data, computed=True)[at], name))
        for row, column in formulas:
            cell = computed[row][column]
            if cell.value is not None or cell.data_type != "n":  # a formula never computed must not pass for a blank
                rows[row][column] = _text(cell.value)
    return sheets[at].title, rows, _merges(sheets[at]), len(sheets) > 1


def _holds_matrix(head: list[list[str]]) -> bool:
    """Whether some row's cells come again as the first cells of the rows below it."""
    rows = [cells for row in head if (cells := list(filter(None, row)))]
    return any(heads_matrix(row, [below[0] for below in rows[at + 1 : at + 3]]) for at, row in enumerate(rows[:-2]))


def _sheets(data: bytes, computed: bool) -> list[Any]:
    sheets = openpyxl.load_workbook(io.BytesIO(data), read_only=True, data_only=computed, keep_links=False).worksheets
    for sheet in sheets:
        sheet.reset_dimensions()  # the size that a sheet declares is often wrong
    return sheets


def _rows(sheet: Any, name: str) -> Iterator[tuple[Any, ...]]:
    cells = 0
    for number, row in enumerate(sheet.iter_rows()):
        cells += len(row)
        if cells > MOST_CELLS or number >= MOST_ROWS:
            raise _too_many_cells(name)
        yield row


def _text(value: Any) -> str:
    if isinstance(value, float):
        return number_text(value)
    if isinstance(value, datetime.datetime):
        return value.isoformat(" ").removesuffix(" 00:00:00")
    return "" if value is None else str(value).upper() if isinstance(value, bool) else str(value)


def write_workbook(frame: pl.DataFrame, path: Path) -> None:
    """Text is stored as text, whatever it looks like, and a float with all its digits."""
    if frame.height >= MOST_ROWS or frame.width > MOST_COLUMNS:
        raise ModelError(
            f"The table has {frame.height:,} rows and {frame.width:,} columns, but a sheet holds {MOST_ROWS - 1:,} "
            f"and {MOST_COLUMNS:,}. Write .csv or .parquet instead."
        )
    for column in (frame.columns, *frame.select(pl.col(pl.String, pl.Enum, pl.Categorical))):
        for text in set(column) - {None}:
            if len(text) > LONGEST_TEXT or "\r" in text or ILLEGAL_CHARACTERS_RE.search(text):
                raise ModelError(f"A workbook cannot hold the text {text!r:.60}. Write .csv or .parquet instead.")
    book = openpyxl.Workbook(write_only=True)
    sheet = book.create_sheet("Table")
    sheet.freeze_panes = "A2"

    def stored(value: Any) -> Any:
        if isinstance(value, float) and math.isfinite(value):
            text, kind = repr(value), "n"
        elif isinstance(value, str | float) or (isinstance(value, int) and abs(value) >= 10**15):
            text, kind = str(value), "s"
        else:
            return value
        cell = WriteOnlyCell(sheet, text)
        cell.data_type = kind
        return cell

    sheet.append([stored(name) for name in frame.columns])
    for row in frame.fill_nan(None).iter_rows():
        sheet.append([stored(value) for value in row])
    book.save(path)
