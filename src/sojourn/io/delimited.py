"""Reading CSV and TSV. The standard library reads the first rows and any irregular file; Polars reads the long ones."""

from __future__ import annotations

import csv
import io
import itertools
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from sojourn.errors import ModelError
from sojourn.io.headers import HEAD_ROWS, Row, header_position, is_comment
from sojourn.io.sheets import Hints, Sheet, Source, columns_of
from sojourn.io.spelling import FORMULA
from sojourn.io.text import decode

MOST_COLUMNS = 32_768
MOST_EMPTY_CELLS = 20_000_000  # left out at the ends of short rows

_SEPARATORS = "\t;,|"  # a tie goes to the first: commas also occur inside numbers
_SHORT = 100_000  # bytes
_GUARD = re.compile(f"^'(?={FORMULA})")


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
        """The line on which a record starts. Only quotes make it worth parsing a long file."""
        if record > HEAD_ROWS:
            with self.source.open() as file:
                if not any(b'"' in chunk for chunk in iter(lambda: file.read(2**20), b"")):
                    return record + 1
        return next(itertools.islice(self.records(), record, None), (record + 1,))[0]

    def refusal(self, line: int, complaint: str) -> ModelError:
        return ModelError(f"{self.source.name}, line {line}: {complaint}")


def read_delimited(source: Source, hints: Hints) -> Sheet:
    """A long file in UTF-8 is parsed where it lies; any other is decoded first."""
    if source.size > _SHORT and b"\0" not in source.start(1000) and (sheet := _read(source, hints, long=True)):
        return sheet
    raw = source.start(source.size)
    data = decode(raw, source.name).encode()
    if (hole := data.find(b"\0")) >= 0:
        line = data.count(b"\n", 0, hole) + 1
        raise ModelError(f"{source.name}, line {line}: there is a NUL byte. Expected text; export the table again.")
    decoded = Source(source.name, data)
    sheet = _read(decoded, hints, long=True) if len(data) > _SHORT and data != raw else None
    sheet = sheet or _read(decoded, hints, long=False)
    assert sheet is not None
    return sheet


def _read(source: Source, hints: Hints, long: bool) -> Sheet | None:
    """None if the file is to be read as a `long` one, but cannot be."""
    text = _Text(source, _separator(source))
    head = text.head()
    top = header_position(head, hints.header)
    if top is None:
        raise ModelError(f"{source.name} is empty. Expected a header within its first {HEAD_ROWS} rows.")
    below = head[top + 1 :]
    header = _unguarded(_with_corner(head[top], below, b'\n"1"' in source.start(_SHORT)))
    _refuse_sprawl(text, len(header))
    _refuse_cut_off(text, len(header), below)
    if long:
        from sojourn.io.long_delimited import likely_types, read_columns

        types = likely_types(header, below, hints, text.separator)
        columns = read_columns(source, text.separator, text.line(top + 1) - 1, types)
    else:
        columns = columns_of(header, _checked_rows(text, len(header), top))
    if columns is None:
        return None
    return Sheet(
        header, columns, lambda row: f"line {text.line(top + 1 + row)}", None if text.separator == ";" else "."
    )


def _unguarded(row: Row) -> Row:
    """Without the apostrophes that keep a spreadsheet from running a cell."""
    return [_GUARD.sub("", cell) for cell in row] if "'" in "".join(row) else row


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


def _checked_rows(text: _Text, width: int, top: int) -> Iterator[Row]:
    line, row = 0, None
    for line, row in itertools.islice(text.records(), top + 1, None):
        if len(row) > width and "".join(row[width:]).strip():
            raise text.refusal(
                line,
                f"the row has {len(row)} cells, but the header has {width}. "
                f"Put quotes around a value that contains {text.separator!r}, or name every column.",
            )
        yield _unguarded(row)
    if row and row[-1].endswith(("\n", "\r")) and not text.source.end(_SHORT).rstrip().endswith(b'"'):
        raise text.refusal(line, 'a quote is never closed. Expected a second ".')
