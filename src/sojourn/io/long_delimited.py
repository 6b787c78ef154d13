"""The rows of a long CSV file through Polars, where a survey of its bytes shows that Polars reads them right."""

from __future__ import annotations

import itertools
import re
from collections.abc import Sequence
from typing import Any

import polars as pl

from sojourn.io.columns import Column
from sojourn.io.headers import Row, column_names, heads_matrix
from sojourn.io.long_columns import long_column
from sojourn.io.sheets import Hints, Source
from sojourn.io.spelling import FORMULA
from sojourn.io.survey import survey

_DIGITS = re.compile(r"[-+.\deE]*")


def likely_types(header: Row, below: Sequence[Row], hints: Hints, separator: str) -> dict[str, Any]:
    """A type for each column: text, unless the hints allow it to be parsed at once and its first rows agree."""
    types: dict[str, Any] = {}
    square = hints.matrix and heads_matrix(header, [row[0] for row in below if row])
    for at, name in enumerate(column_names(header)):
        cells = [row[at] for row in below if at < len(row) and row[at]]
        numeric = (hints.numeric and hints.numeric(name)) or (square and at)
        if hints.labels and hints.labels(name) and cells and all(cell.isdecimal() and len(cell) < 10 for cell in cells):
            types[name] = pl.Int32
        elif numeric and separator != ";" and _DIGITS.fullmatch("".join(cells)):
            types[name] = pl.Float64  # with semicolons, 1.234 may be over a thousand
        else:
            types[name] = pl.String
    return types


def read_columns(source: Source, separator: str, skipped: int, types: dict[str, Any]) -> list[Column] | None:
    """The columns below the `skipped` lines. None if the file is not UTF-8, or is irregular."""
    with source.open() as file:
        preamble = b"".join(itertools.islice(file, skipped))
        found = survey(file, separator, pl.Int32 in types.values())
    if not (found.utf8 and found.regular) or re.search("\r[^\n]|[\0\ufffd]", preamble.decode(errors="replace")):
        return None
    without_wholes = {name: pl.String if kind == pl.Int32 else kind for name, kind in types.items()}
    tried: list[dict[str, Any]] = [types] if found.odd_integers and types != without_wholes else []
    for schema in (types, without_wholes, dict.fromkeys(types, pl.String)):
        if schema not in tried and (frame := _read(source, separator, skipped, schema)) is not None:
            if found.apostrophes:
                frame = frame.with_columns(pl.selectors.string().str.replace(f"^'({FORMULA})", "${1}"))
            return [long_column(cells, tidy=found.untidy) for cells in frame]
        tried.append(schema)
    return None


def _read(source: Source, separator: str, skipped: int, schema: dict[str, Any]) -> pl.DataFrame | None:
    try:
        frame = pl.read_csv(
            source.origin, has_header=False, separator=separator, skip_lines=skipped, schema=schema, glob=False
        )
    except pl.exceptions.PolarsError:
        return None
    finite = all(cells.is_finite().all() for cells in frame if cells.dtype == pl.Float64)
    return frame if finite else None  # only the text tells an overflow from an infinity
