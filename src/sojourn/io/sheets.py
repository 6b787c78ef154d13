"""A table as its file holds it: what the readers of each container hand over."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import polars as pl

from sojourn.io.headers import Row, column_names


@dataclass(frozen=True, eq=False)
class Sheet:
    """`frame` has the rows below the header, empty ones included. `place` says where one of them is in the file."""

    header: Sequence[str]
    frame: pl.DataFrame
    place: Callable[[int], str]
    mark: str | None = None  # the decimal mark to assume where the numbers themselves do not tell
    clean: bool = False  # whether text is known to need no tidying


def frame_of(header: Row, rows: Sequence[Row]) -> pl.DataFrame:
    """Rows of text, cut or padded to the header's width."""
    columns = {
        name: [row[at] or None if at < len(row) else None for row in rows]
        for at, name in enumerate(column_names(header))
    }
    return pl.DataFrame(columns, schema=dict.fromkeys(columns, pl.String))
