"""What the readers of each kind of table file take, and what they hand over."""

from __future__ import annotations

import io
import itertools
import os
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

import polars as pl

from sojourn.io.headers import Recogniser, Row, column_names
from sojourn.io.text import PathLike, existing, file_name, read_bytes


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
    """What the caller of `open_table` knows of the table."""

    header: Recogniser | None
    numeric: Callable[[str], bool]
    labels: Callable[[str], bool]
    matrix: bool


@dataclass(frozen=True, eq=False)
class Sheet:
    """`frame` has the rows below the header, empty ones included. `place` says where one of them is in the file."""

    header: Sequence[str]
    frame: pl.DataFrame
    place: Callable[[int], str]
    mark: str | None = None  # the decimal mark to assume where the numbers themselves do not tell
    typed: bool = True  # whether numbers appear as somebody typed them
    clean: bool = False  # whether text is known to need no tidying


def frame_of(header: Row, rows: Iterable[Row]) -> pl.DataFrame:
    """Rows of text, cut or padded to the header's width."""
    names, waiting = column_names(header), iter(rows)
    schema = dict.fromkeys(names, pl.String)
    frames = [pl.DataFrame(schema=schema)]
    while batch := list(itertools.islice(waiting, 50_000)):  # Python's strings are too large to keep them all
        columns = {name: [row[at] or None if at < len(row) else None for row in batch] for at, name in enumerate(names)}
        frames.append(pl.DataFrame(columns, schema=schema))
    return pl.concat(frames)
