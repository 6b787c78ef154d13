"""How a subcommand shows its result: a table, JSON, or a file."""

from __future__ import annotations

import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any

_TERMINAL_ROWS = 60


def show(
    columns: Mapping[str, Any], record: Mapping[str, Any], summary: str, as_json: bool, output: Path | None,
    error_bound: float = 0.0,
) -> None:  # fmt: skip
    """`columns` are the table and `record` is the JSON form. `summary` is a line under the table."""
    from sojourn.io.results import json_text, write_result

    if output is not None:
        write_result(output, columns, record)
    if as_json:
        print(json_text(record))
    elif output is not None:
        print(summary, file=sys.stderr)
    else:
        print(table(columns, error_bound), summary, sep="\n")


def table(columns: Mapping[str, Any], error_bound: float = 0.0) -> str:
    """Numbers show the digits that the bound supports. A terminal gets only the ends of a long table."""
    import numpy as np

    from sojourn.models.display import text_table
    from sojourn.models.results import digits, shown_positions

    def cell(value: Any, rounded: bool) -> str:
        text = digits(value, error_bound) if rounded else "" if value is None else str(value)
        return text if text.isprintable() else repr(text)  # a label must not steer the terminal

    count = len(next(iter(columns.values())))
    shown = shown_positions(count, _TERMINAL_ROWS if sys.stdout.isatty() else count)
    cells = [[cell(column[at], isinstance(column, np.ndarray)) for at in shown] for column in columns.values()]
    text = text_table(list(columns), list(zip(*cells, strict=True)), count)
    return text if len(shown) == count else f"{text}\n{count:,} rows; use -o FILE or --json for all of them."
