"""Reading XLSX workbooks."""

from __future__ import annotations

import io
import re
import zipfile
from collections.abc import Iterable
from typing import Any

from python_calamine import CalamineSheet, CalamineWorkbook, CellError, SheetTypeEnum, SheetVisibleEnum

from sojourn.errors import ModelError
from sojourn.io.headers import HEAD_ROWS, header_position, heads_matrix
from sojourn.io.sheets import Hints, Sheet, Source, columns_of
from sojourn.io.spelling import number_text, tidy
from sojourn.models.labels import listing

MOST_UNPACKED_BYTES = 2**30
MOST_CELLS = 20_000_000
_MOST_SHRINKAGE = 200  # real workbooks unpack to some 10 to 30 times their size

# A formula with no result after it, unless that result is the empty text
_UNCOMPUTED = re.compile(
    rb'<((?:\w{1,20}:)?)c((?: [\w:]{1,20}="[^"<]*+")*+)>\s*+<\1f\b[^<>]*?(?:/>|>([^<]*+)</\1f>)'
    rb"\s*+(?:<\1v ?/>|<\1v></\1v>)?\s*+</\1c>"
)
_ROW_NUMBER = re.compile(rb' r="([0-9]{1,7})"')
_COLUMN_LETTERS = re.compile(rb' r="([A-Z]{1,3})')
_FILLED_CELL = re.compile(rb' r="([A-Z]{1,3})([0-9]{1,7})"[^<>]{0,200}+(?<!/)>(?!</)')
_FAR_CORNER = b'<worksheet><sheetData><row r="1048576"><c r="XFD1048576"><v>0</v></c></row></sheetData></worksheet>'
_FORMULA_TAG = re.compile(rb"f(?<=[<:]f)[ >/]")


def read_workbook(source: Source, hints: Hints, title: str | None) -> Sheet:
    """The sheet called `title`; else the one that the hints recognise; else the first with a table.

    Without hints, any table is recognised.
    """
    name = source.name
    try:
        book = CalamineWorkbook.from_filelike(io.BytesIO(_prepared(source)))
        sheet = book.get_sheet_by_name(_chosen(book, name, hints, title), load_merged_cells=True)
        rows, merges = _rows(sheet, name), sheet.merged_cell_ranges
    except (ModelError, MemoryError):
        raise
    except Exception as error:  # a damaged workbook fails in many ways
        if "Cell limit exceeded" in str(error):
            raise _too_many_cells(name) from None
        raise ModelError(f"{name} is not a readable XLSX workbook ({error!s:.100}). Save it again.") from None
    top = header_position(rows[:HEAD_ROWS], hints.header)
    if top is None:
        raise ModelError(f"{name} is empty. Expected a header within its first {HEAD_ROWS} rows.")
    _fill_down(rows, [(column, start, last + 1) for (start, column), (last, _) in merges if start > top], name)
    where = f"sheet {sheet.name!r}, " * (len(book.sheet_names) > 1)
    columns = columns_of(rows[top], rows[top + 1 :])
    return Sheet(rows[top], columns, lambda row: f"{where}row {top + row + 2}", ".", typed=False)


def _too_many_cells(name: str) -> ModelError:
    return ModelError(f"{name} spans more than {MOST_CELLS:,} cells. Clear stray cells, or save it as CSV.")


def _prepared(source: Source) -> bytes:
    """The workbook with each formula that was never computed as its own text, so that it cannot pass for a blank.

    Calamine fills the whole rectangle between a sheet's cells. So a sheet that spans too many keeps just one far cell,
    which takes no memory, and for which it is refused if it is read.
    """
    original = source.start(source.size)
    archive = zipfile.ZipFile(io.BytesIO(original))
    unpacked = sum(part.file_size for part in archive.infolist())
    if unpacked > min(MOST_UNPACKED_BYTES, max(_MOST_SHRINKAGE * source.size, 2**22)):
        raise ModelError(f"{source.name} unpacks to {unpacked:,} bytes, which is over the limit. Save it as CSV.")
    changed = {}
    for name in archive.namelist():
        part = archive.read(name)
        if b"sheetData" in part and _sprawls(part):
            changed[name] = _FAR_CORNER
        elif _FORMULA_TAG.search(part) and (shown := _UNCOMPUTED.sub(_as_text_cell, part)) != part:
            changed[name] = shown
    if not changed:
        return original
    with zipfile.ZipFile(copy := io.BytesIO(), "w") as repacked:
        for name in dict.fromkeys(archive.namelist()):
            repacked.writestr(name, changed.get(name) or archive.read(name))
    return copy.getvalue()


def _sprawls(part: bytes) -> bool:
    """A quick look at all rows and columns clears most sheets. Those that are only formatted do not count."""

    def span(columns: Iterable[bytes], rows: Iterable[bytes]) -> int:
        widths = (sum((letter - 64) * 26**at for at, letter in enumerate(name[::-1])) for name in set(columns))
        return max(widths, default=0) * max(map(int, rows), default=0)

    if span(_COLUMN_LETTERS.findall(part), _ROW_NUMBER.findall(part)) <= MOST_CELLS:
        return False
    columns = (cell[1] for cell in _FILLED_CELL.finditer(part))
    return span(columns, (cell[2] for cell in _FILLED_CELL.finditer(part))) > MOST_CELLS


def _as_text_cell(cell: re.Match[bytes]) -> bytes:
    prefix, attributes, formula = cell.groups(b"")
    if b't="str"' in attributes:
        return cell[0]
    attributes = re.sub(rb' t="[^"]*"', b"", attributes)
    return b'<%sc%s t="str"><%sv>=%s</%sv></%sc>' % (prefix, attributes, prefix, formula, prefix, prefix)


def _chosen(book: CalamineWorkbook, name: str, hints: Hints, title: str | None) -> str:
    sheets = [sheet for sheet in book.sheets_metadata if sheet.typ == SheetTypeEnum.WorkSheet]
    titles = [sheet.name for sheet in sheets]
    if title is not None:
        matches = [each for each in titles if tidy(each).casefold() == tidy(str(title)).casefold()]
        if not matches:
            raise ModelError(f"{name} has no sheet {title!r}. Choose from {listing(titles, len(titles), 30)}.")
        return title if title in matches else matches[0]
    titles = [sheet.name for sheet in sheets if sheet.visible == SheetVisibleEnum.Visible] or titles
    if len(titles) == 1:
        return titles[0]
    promises = {
        each: _promise(_rows(book.get_sheet_by_name(each, load_merged_cells=False), name, HEAD_ROWS), hints)
        for each in titles
    }
    if len(rivals := [each for each, (recognised, *_) in promises.items() if recognised]) > 1:
        raise ModelError(
            f"{name} has such a table on each of the sheets {listing(rivals, len(rivals))}. Pick one with sheet=, "
            "or join them in one table; several actions need a column for the action."
        )
    return max(promises, key=promises.__getitem__)


def _promise(head: list[list[str]], hints: Hints) -> tuple[bool, bool, bool]:
    """Whether a sheet's first rows hold what is looked for, any table, and anything."""
    rows = [cells for row in head if (cells := list(filter(None, row)))]
    known = hints.header is not None and any(map(hints.header, head))
    square = hints.matrix and any(
        heads_matrix(row, [below[0] for below in rows[at + 1 : at + 3]]) for at, row in enumerate(rows[:-2])
    )
    table = sum(len(row) > 1 for row in rows) > 1
    return known or square or (table and hints.header is None), table, bool(rows)


def _rows(sheet: CalamineSheet, name: str, most: int | None = None) -> list[list[str]]:
    height, width = (last + 1 for last in sheet.end or (0, 0))
    if height * width > MOST_CELLS:
        raise _too_many_cells(f"{name}, sheet {sheet.name!r},")
    rows: list[list[Any]] = sheet.to_python(skip_empty_area=False, nrows=most, preserve_errors=True)
    for row in rows:
        row[:] = [cell if type(cell) is str else _text(cell) for cell in row]
    return rows


def _text(value: Any) -> str:
    if isinstance(value, float):
        return number_text(value)
    return value.value if isinstance(value, CellError) else str(value).upper() if type(value) is bool else str(value)


def _fill_down(rows: list[list[str]], merges: list[tuple[int, int, int]], name: str) -> None:
    """A cell merged over several rows is stored in the first, and holds for each that has anything else in it."""
    if sum(max(min(stop, len(rows)) - start, 0) for _, start, stop in merges) > MOST_CELLS:
        raise _too_many_cells(name)
    filled = list(map(any, rows)) if merges else []
    for column, start, stop in merges:
        if start < len(rows) and column < len(rows[start]):
            for at in range(start + 1, min(stop, len(rows))):
                if filled[at]:
                    rows[at][column] = rows[start][column]
