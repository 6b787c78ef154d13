"""CSV and TSV. The standard library reads the first rows and any irregular file; Polars reads the long ones."""

from __future__ import annotations

import csv
import io
import itertools
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import polars as pl

from sojourn.errors import ModelError
from sojourn.io.headers import HEAD_ROWS, Recogniser, Row, column_names, header_position, is_comment
from sojourn.io.sheets import Sheet, frame_of
from sojourn.io.text import decode

_SEPARATORS = "\t;,|"  # a tie goes to the first: commas also occur inside numbers
_SHORT = 100_000  # bytes

# A spreadsheet runs a cell that starts like this as a formula, unless an apostrophe comes first.
_FORMULA = r"'*[=+\-@\t\r]"
_SIGNED_NUMBER = r"^[+-](inf|[0-9]+/[0-9]+|[0-9]*\.?[0-9]+([eE][+-]?[0-9]+)?)$"


@dataclass(frozen=True)
class _Text:
    data: bytes  # UTF-8
    name: str
    separator: str

    def records(self) -> Iterator[tuple[int, Row]]:
        """Each record with the line on which it starts."""
        lines = io.TextIOWrapper(io.BytesIO(self.data), "utf-8", newline="")
        reader = csv.reader(lines, delimiter=self.separator, skipinitialspace=True)
        line = 1
        try:
            for row in reader:
                yield line, row
                line = reader.line_num + 1
        except csv.Error as error:
            raise ModelError(
                f"{self.name}, line {line}: {error}. Expected a row of cells, with every quote closed."
            ) from None

    def head(self) -> list[Row]:
        return [row for _, row in itertools.islice(self.records(), HEAD_ROWS)]

    def line(self, record: int) -> int:
        if b'"' not in self.data:
            return record + 1
        return next(itertools.islice(self.records(), record, None), (record + 1,))[0]


def read_delimited(
    data: bytes, name: str, recognise: Recogniser | None, numeric: Callable[[str], bool] | None
) -> Sheet:
    ascii_only = data.isascii() and b"\0" not in data[:_SHORT]
    data = data if ascii_only else decode(data, name).encode()  # spares a long file two copies
    if (hole := data.find(b"\0")) >= 0:
        line = data.count(b"\n", 0, hole) + 1
        raise ModelError(f"{name}, line {line}: there is a NUL byte. Expected text; export the table again.")
    text = _Text(data, name, _separator(data, name))
    head = text.head()
    if head and re.fullmatch(r"sep=.?", "".join(head[0])):
        head[0] = []
    top = header_position(head, recognise)
    if top is None:
        raise ModelError(f"{name} is empty. Expected a header and rows below it.")
    header = _with_corner(head[top], head[top + 1 :])
    _refuse_cut_off(text, len(header), head[top + 1 :])
    frame = _read_long(text, header, top, numeric) if len(data) > _SHORT else None
    clean = frame is not None and ascii_only and not _may_be_padded(text, top)
    if frame is None:
        frame = frame_of(header, list(_checked_rows(text, len(header), top)))
    if b"'" in data:
        frame = frame.with_columns(pl.col(pl.String).str.replace(f"^'({_FORMULA})", "${1}"))
        header = [re.sub(f"^'(?={_FORMULA})", "", cell) for cell in header]
    mark = None if text.separator == ";" else "."
    return Sheet(header, frame, lambda row: f"line {text.line(top + 1 + row)}", mark, clean)


def _separator(data: bytes, name: str) -> str:
    """The one that splits the most of the first rows. In a table of one column, none does."""
    if hint := re.match(rb'"?sep=([\t;,|])"?[\r\n]', data):
        return hint[1].decode()

    def share(separator: str) -> float:
        try:
            rows = [row for row in _Text(data, name, separator).head() if "".join(row).strip() and not is_comment(row)]
        except ModelError:
            return 0
        return sum(len(row) > 1 for row in rows) / max(len(rows), 1)

    best = max(_SEPARATORS, key=share)
    return best if share(best) >= 0.25 and (best == "," or share(best) > 0.5 or not share(",")) else ","


def _with_corner(header: Row, below: Sequence[Row]) -> Row:
    """R writes a matrix with no cell above the row names."""
    rows = [row for row in below if row]
    shifted = rows and all(len(row) == len(header) + 1 and row[-1] and row[0] in header for row in rows)
    return ["", *header] if shifted else header


def _refuse_cut_off(text: _Text, width: int, below: Sequence[Row]) -> None:
    """A last line that stops short, in a file whose other lines do not, would read as blank cells."""
    last = text.data[max(text.data.rfind(b"\n", -_SHORT), text.data.rfind(b"\r", -_SHORT)) + 1 :]
    regular = all(len(row) >= width for row in below[:-1] if row)
    if last.strip() and regular and b'"' not in last and last.count(text.separator.encode()) + 1 < width:
        line = len(text.data.splitlines())
        raise ModelError(f"{text.name}, line {line}: the file ends in the middle of a row. Expected {width} cells.")


def _may_be_padded(text: _Text, top: int) -> bool:
    """Whether some cell below the header may have white space around it, or be an empty pair of quotes."""
    start = 0
    for _ in range(top + 1):
        start = text.data.find(b"\n", start) + 1
    return any(text.data.find(blank, start) >= 0 for blank in (b" ", b"\t", b'"') if blank != text.separator.encode())


def _read_long(text: _Text, header: Row, top: int, numeric: Callable[[str], bool] | None) -> pl.DataFrame | None:
    """None if Polars would read the file differently from the standard library, or cannot."""
    data, names = text.data, column_names(header)
    if b"\r" in data and re.search(rb"\r[^\n]", data):
        return None
    if b'"' in data and re.search(
        b'[^"\n' + text.separator.encode() + b']"[^"\r\n' + text.separator.encode() + b"]", data
    ):
        return None
    # In a file with semicolons, 1.234 may be over a thousand.
    numbers = {name: pl.Float64 for name in names if numeric and numeric(name) and text.separator != ";"}
    for known in (numbers, {}) if numbers else ({},):
        try:
            frame = pl.read_csv(
                data, has_header=False, separator=text.separator, skip_lines=text.line(top + 1) - 1,
                schema=dict.fromkeys(names, pl.String) | known,
            )  # fmt: skip
        except pl.exceptions.PolarsError:
            continue
        if all(frame[name].is_finite().all() for name in known):  # or the text must tell inf from an overflow
            return frame
    return None


def _checked_rows(text: _Text, width: int, top: int) -> Iterator[Row]:
    line, row = 0, None
    for line, row in itertools.islice(text.records(), top + 1, None):
        if is_comment(row) and not "".join(row[1:]).strip() and len(row) < width:
            row = []
        if len(row) > width and "".join(row[width:]).strip():
            raise ModelError(
                f"{text.name}, line {line}: the row has {len(row)} cells, but the header has {width}. "
                f"Put quotes around a value that contains {text.separator!r}, or name every column."
            )
        yield row
    if row and row[-1].endswith(("\n", "\r")) and text.data.count(b'"') % 2:
        raise ModelError(f'{text.name}, line {line}: a quote is never closed. Expected a second ".')


def write_delimited(frame: pl.DataFrame, path: Path, separator: str) -> None:
    """Text that a spreadsheet would run as a formula gets an apostrophe, which reading takes off again."""

    def guarded(cells: pl.Series) -> pl.Series:
        if cells.dtype != pl.String and not isinstance(cells.dtype, pl.Enum | pl.Categorical):
            return cells
        cell = pl.first().cast(pl.String)
        risky = cell.str.contains(f"^{_FORMULA}") & ~cell.str.contains(_SIGNED_NUMBER)
        return cells.to_frame().select(pl.when(risky).then("'" + cell).otherwise(cell)).to_series()

    names = guarded(pl.Series(frame.columns, dtype=pl.String))
    frame = pl.DataFrame([guarded(cells).alias(name) for cells, name in zip(frame, names, strict=True)])
    frame.write_csv(path, separator=separator)
