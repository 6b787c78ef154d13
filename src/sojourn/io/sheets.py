"""What the readers of each kind of table file take, and what they hand over."""

from __future__ import annotations

import io
import itertools
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

from sojourn.io.columns import Column, ShortColumn
from sojourn.io.headers import Recogniser, Row, column_names
from sojourn.io.spelling import tidy
from sojourn.io.text import PathLike, existing, file_name, read_bytes

_FEW_CELLS = 10_000  # more are handled faster by Polars
_BATCH_CELLS = 500_000  # Python's strings are too large to keep them all


@dataclass(frozen=True)
class Source:
    """Bytes that can be read more than once: a file, or what came down a pipe."""

    name: str
    origin: Path | bytes

    @classmethod
    def of(cls, path: PathLike) -> Source:
        stays = os.fspath(path) != "-" and existing(path).is_file()
        return cls(file_name(path), existing(path).absolute() if stays else read_bytes(path))

    @property
    def size(self) -> int:
        return len(self.origin) if isinstance(self.origin, bytes) else self.origin.stat().st_size

    def open(self) -> BinaryIO:
        return io.BytesIO(self.origin) if isinstance(self.origin, bytes) else self.origin.open("rb")

    def start(self, count: int) -> bytes:
        with self.open() as file:
            return file.read(count)

    def end(self, count: int) -> bytes:
        with self.open() as file:
            file.seek(max(self.size - count, 0))
            return file.read()


@dataclass(frozen=True)
class Hints:
    """What the caller of `open_table` knows of the table.

    `header(cells)` says whether a row is the header. The others let a long CSV file skip the text: a column for
    whose name `numeric` holds may come as floats, and one for which `labels` holds as integers, provided that each
    prints just as it was typed. With `matrix`, so may the numbers of a square matrix.
    """

    header: Recogniser | None
    numeric: Callable[[str], bool] | None
    labels: Callable[[str], bool] | None
    matrix: bool


@dataclass(frozen=True, eq=False)
class Sheet:
    """`columns` have the rows below the header, empty ones included. `place` says where one of them is in the file."""

    header: Sequence[str]
    columns: Sequence[Column]
    place: Callable[[int], str]
    mark: str | None = None  # the decimal mark to assume where the numbers themselves do not tell
    typed: bool = True  # whether numbers appear as somebody typed them


def columns_of(header: Row, rows: Iterable[Row]) -> list[Column]:
    """Rows of text, cut or padded to the header's width, as tidy columns."""
    names, waiting = column_names(header), iter(rows)
    few = _FEW_CELLS // len(names) + 1
    batch = list(itertools.islice(waiting, few + 1))
    if len(batch) <= few:
        return [ShortColumn(name, [tidy(cell) or None for cell in cells]) for name, cells in _by_name(names, batch)]
    import polars as pl

    from sojourn.io.long_columns import long_column

    pieces: dict[str, list[pl.Series]] = {name: [] for name in names}
    while batch := batch + list(itertools.islice(waiting, _BATCH_CELLS // len(names))):
        for name, cells in _by_name(names, batch):
            pieces[name].append(pl.Series(name, cells, dtype=pl.String))
        batch = []
    return [long_column(pl.concat(each), tidy=True) for each in pieces.values()]


def _by_name(names: list[str], rows: list[Row]) -> Iterator[tuple[str, Row]]:
    columns = itertools.chain(itertools.zip_longest(*rows, fillvalue=""), itertools.repeat([""] * len(rows)))
    return zip(names, columns, strict=False)
