"""CSV and TSV. The standard library reads the first rows and any irregular file; Polars reads the long ones."""

from __future__ import annotations

import csv
import io
import itertools
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import polars as pl

from sojourn.errors import ModelError
from sojourn.io.headers import HEAD_ROWS, Row, column_names, header_position, heads_matrix, is_comment
from sojourn.io.sheets import Hints, Sheet, Source, frame_of
from sojourn.io.survey import survey
from sojourn.io.text import decode

MOST_COLUMNS = 32_768
MOST_EMPTY_CELLS = 20_000_000  # left out at the ends of short rows

_SEPARATORS = "\t;,|"  # a tie goes to the first: commas also occur inside numbers
_SHORT = 100_000  # bytes
_DIGITS = re.compile(r"[-+.\deE]*")

# A spreadsheet runs a cell that starts like this as a formula, unless an apostrophe comes first.
_FORMULA = r"'*[=+\-@\t\r]"
_SIGNED_NUMBER = r"^[+-](inf|[0-9]+/[0-9]+|[0-9]*\.?[0-9]+([eE][+-]?[0-9]+)?)$"


@dataclass(frozen=True)
class _Text:
    source: Source  # in UTF-8
    separator: str

    def records(self) -> Iterator[tuple[int, Row]]:
        """Each record with the line on which it starts."""
        with io.TextIOWrapper(self.source.open(), "utf-8-sig", "replace", newline="") as lines:
            reader = csv.reader(lines, delimiter=self.separator, skipinitialspace=True)
            line = 1
            try:
                for row in reader:
                    yield line, row
                    line = reader.line_num + 1
            except csv.Error as error:
                raise self.refusal(line, f"{error}. Expected a row of cells, with every quote closed.") from None

    def head(self) -> list[Row]:
        """The first rows; fewer of a wide table."""
        rows: list[Row] = []
        for _, row in itertools.islice(self.records(), HEAD_ROWS):
            rows.append([] if not rows and re.fullmatch(r"sep=.?", "".join(row)) else row)
            if len(rows) > 10 and len(rows) * len(row) > _SHORT:
                break
        return rows

    def line(self, record: int) -> int:
        return next(itertools.islice(self.records(), record, None), (record + 1,))[0]

    def refusal(self, line: int, complaint: str) -> ModelError:
        return ModelError(f"{self.source.name}, line {line}: {complaint}")


def read_delimited(source: Source, hints: Hints) -> Sheet:
    """A long file in UTF-8 is parsed where it lies; any other is decoded first."""
    if source.size > _SHORT and b"\0" not in source.start(1000) and (sheet := _read(source, hints, decoded=False)):
        return sheet
    data = decode(source.start(source.size), source.name).encode()
    if (hole := data.find(b"\0")) >= 0:
        line = data.count(b"\n", 0, hole) + 1
        raise ModelError(f"{source.name}, line {line}: there is a NUL byte. Expected text; export the table again.")
    sheet = _read(Source(source.name, data), hints, decoded=True)
    assert sheet is not None
    return sheet


def _read(source: Source, hints: Hints, decoded: bool) -> Sheet | None:
    text = _Text(source, _separator(source))
    head = text.head()
    if not decoded and any("\ufffd" in cell for row in head for cell in row):
        return None
    top = header_position(head, hints.header)
    if top is None:
        raise ModelError(f"{source.name} is empty. Expected a header within its first {HEAD_ROWS} rows.")
    header, below = _with_corner(head[top], head[top + 1 :], b'\n"1"' in source.start(_SHORT)), head[top + 1 :]
    _refuse_sprawl(text, len(header))
    types = _likely_types(header, below, hints, text.separator)
    first_line = text.line(top + 1)
    with source.open() as file:
        preamble = b"".join(itertools.islice(file, first_line - 1))
        found = survey(file, text.separator, pl.Int32 in types.values())
    if not (found.utf8 or decoded):
        return None
    _refuse_cut_off(text, len(header), below)
    frame = None
    if source.size > _SHORT and found.regular and not re.search(rb"\r[^\n]", preamble):
        types = {name: kind for name, kind in types.items() if not (found.odd_integers and kind == pl.Int32)}
        frame = _read_long(text, column_names(header), first_line, types)
    clean, line_each = frame is not None and not found.untidy, frame is not None and not found.quotes
    if frame is None:
        frame = frame_of(header, _checked_rows(text, len(header), top))
    if found.apostrophes or b"'" in preamble:
        frame = frame.with_columns(pl.selectors.string().str.replace(f"^'({_FORMULA})", "${1}"))
    header = [re.sub(f"^'(?={_FORMULA})", "", cell) for cell in header]

    def place(row: int) -> str:
        return f"line {first_line + row if line_each else text.line(top + 1 + row)}"

    return Sheet(header, frame, place, None if text.separator == ";" else ".", clean=clean)


def _separator(source: Source) -> str:
    """The one that splits the most of the first rows. In a table of one column, none does."""
    if hint := re.match(rb'(?:\xef\xbb\xbf)?"?sep=([\t;,|])"?[\r\n]', source.start(20)):
        return hint[1].decode()
    text = _Text(source, ",")

    def share(separator: str) -> float:
        try:
            head = replace(text, separator=separator).head()
        except ModelError:
            return 0
        rows = [row for row in head if "".join(row).strip() and not is_comment(row)]
        return sum(len(row) > 1 for row in rows) / max(len(rows), 1)

    shares = {separator: share(separator) for separator in _SEPARATORS}
    best = max(shares, key=shares.__getitem__)
    return best if shares[best] > 0.5 or (shares[best] >= 0.25 and not shares[","]) else ","


def _with_corner(header: Row, below: Sequence[Row], quoted: bool) -> Row:
    """R writes no cell above the row names, which are a matrix's states or the numbers of the rows."""
    rows = [row for row in below if row]
    names = [row[0] for row in rows]
    named = set(names) <= set(header) or (quoted and names == [str(at + 1) for at in range(len(rows))])
    shifted = rows and named and all(len(row) == len(header) + 1 and row[-1] for row in rows)
    return ["", *header] if shifted else header


def _refuse_sprawl(text: _Text, width: int) -> None:
    """Rows are padded to the header's width, which could turn a small file into a huge table."""
    name = text.source.name
    if width > MOST_COLUMNS:
        raise ModelError(f"{name} has {width:,} columns, and the limit is {MOST_COLUMNS:,}. Give a row per transition.")
    if width > 20:
        with io.TextIOWrapper(text.source.open(), "latin-1") as lines:
            cells = width * sum(1 for _ in lines)
        if cells > 2 * text.source.size + MOST_EMPTY_CELLS:
            raise ModelError(f"{name} spans {cells:,} cells, nearly all empty. Remove the empty rows and columns.")


def _refuse_cut_off(text: _Text, width: int, below: Sequence[Row]) -> None:
    """A last line that stops short, in a file whose other lines do not, would read as blank cells."""
    last = re.split(rb"[\r\n]", text.source.end(_SHORT))[-1]
    regular = all(len(row) >= width for row in below[:-1] if row) and len(last) < _SHORT
    plain = b'"' not in last and not is_comment([last.decode(errors="replace")])
    if last.strip() and regular and plain and last.count(text.separator.encode()) + 1 < width:
        line = max(line for line, _ in text.records())
        raise text.refusal(line, f"the file ends in the middle of a row. Expected {width} cells.")


def _likely_types(header: Row, below: Sequence[Row], hints: Hints, separator: str) -> dict[str, Any]:
    """The columns that the hints allow to be parsed at once, and whose first rows agree."""
    types: dict[str, Any] = {}
    square = hints.matrix and heads_matrix(header, [row[0] for row in below if row])
    for at, name in enumerate(column_names(header)):
        cells = [row[at] for row in below if at < len(row) and row[at]]
        if hints.labels(name) and cells and all(cell.isdecimal() and len(cell) < 10 for cell in cells):
            types[name] = pl.Int32
        elif (hints.numeric(name) or (square and at)) and separator != ";" and _DIGITS.fullmatch("".join(cells)):
            types[name] = pl.Float64  # with semicolons, 1.234 may be over a thousand
    return types


def _read_long(text: _Text, names: list[str], first_line: int, types: dict[str, Any]) -> pl.DataFrame | None:
    """None if Polars cannot read the file. The standard library then finds the line at fault."""
    floats = {name: kind for name, kind in types.items() if kind == pl.Float64}
    for known in {len(each): each for each in (types, floats, {})}.values():
        try:
            frame = pl.read_csv(
                text.source.origin, has_header=False, separator=text.separator, skip_lines=first_line - 1,
                schema=dict.fromkeys(names, pl.String) | known, glob=False,
            )  # fmt: skip
        except pl.exceptions.PolarsError:
            continue
        if all(frame[name].is_finite().all() for name in known if name in floats):  # only the text tells an overflow
            return frame
    return None


def _checked_rows(text: _Text, width: int, top: int) -> Iterator[Row]:
    line, row = 0, None
    for line, row in itertools.islice(text.records(), top + 1, None):
        if len(row) > width and "".join(row[width:]).strip():
            raise text.refusal(
                line,
                f"the row has {len(row)} cells, but the header has {width}. "
                f"Put quotes around a value that contains {text.separator!r}, or name every column.",
            )
        yield row
    if row and row[-1].endswith(("\n", "\r")) and not text.source.end(_SHORT).rstrip().endswith(b'"'):
        raise text.refusal(line, 'a quote is never closed. Expected a second ".')


def write_delimited(frame: pl.DataFrame, path: Path, separator: str) -> None:
    """Text that a spreadsheet would run as a formula gets an apostrophe, which reading takes off again."""

    def guarded(cells: pl.Series) -> pl.Series:
        if cells.dtype != pl.String and not isinstance(cells.dtype, pl.Enum | pl.Categorical):
            return cells
        cells = cells.cast(pl.String)
        risky = cells.str.contains(f"^{_FORMULA}")
        if not risky.any():
            return cells
        return ("'" + cells).zip_with((risky & ~cells.str.contains(_SIGNED_NUMBER)).fill_null(False), cells)

    names = guarded(pl.Series(frame.columns, dtype=pl.String))
    frame = pl.DataFrame([guarded(cells).alias(name) for cells, name in zip(frame, names, strict=True)])
    frame.write_csv(path, separator=separator)
