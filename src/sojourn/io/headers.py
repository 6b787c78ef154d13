"""Where the header is in the first rows of a sheet, and what its columns are called."""

from __future__ import annotations

import itertools
from collections import Counter
from collections.abc import Callable, Sequence

from sojourn.io.spelling import tidy

Row = Sequence[str]
Recogniser = Callable[[Row], bool]

HEAD_ROWS = 100  # a header is looked for in this many rows


def header_position(rows: Sequence[Row], recognise: Recogniser | None = None) -> int | None:
    """The first row that `recognise` accepts, or else the first that names the columns in use below it.

    Titles, notes and group names fill too few cells. One column may be unnamed, as the corner of a matrix is.

    >>> header_position([["Report"], [], ["Details", "", "Values"], ["id", "day", "state"], ["1", "1", "a"]])
    3
    """
    filled = {at: {column for column, cell in enumerate(row) if cell.strip()} for at, row in enumerate(rows)}
    filled = {at: columns for at, columns in filled.items() if columns}
    if recognise is not None and (known := next((at for at in filled if recognise(rows[at])), None)) is not None:
        return known
    filled = {at: columns for at, columns in filled.items() if not is_comment(rows[at])} or filled
    filled = _below_titles(filled)
    uses = Counter(column for columns in filled.values() for column in columns)
    used = sorted(column for column, count in uses.items() if 2 * count >= len(filled))
    least = min(2, max(len(used), Counter(map(len, filled.values())).most_common(1)[0][0])) if filled else 0
    for at, columns in filled.items():
        named = len(columns.intersection(used))
        if len(columns) >= least and (columns.issuperset(used[1:]) or (named >= 3 and 2 * named > len(used))):
            return at
        if heads_matrix(rows[at], [rows[below][min(filled[below])] for below in filled if below > at]):
            return at
    return next(iter(filled), None)


def _below_titles(filled: dict[int, set[int]]) -> dict[int, set[int]]:
    """Lone cells at the top are titles if an empty row parts them from a wider one, however sparse the table is."""
    wide = next((at for at, columns in filled.items() if len(columns) > 1), None)
    if wide is None or wide - 1 in filled or sum(at < wide for at in filled) > len(filled) / 2:
        return filled
    return {at: columns for at, columns in filled.items() if at >= wide}


def heads_matrix(row: Row, first_cells: Row) -> bool:
    """Whether the rows below are each named after a different cell of `row`."""
    return 0 < len(first_cells) == len(set(first_cells)) and set(first_cells) <= set(row)


def is_comment(row: Row) -> bool:
    """A lone # may head a column of row numbers."""
    return bool(row) and row[0].startswith(("#", "//", "```")) and row[0].strip() != "#"


def column_names(header: Row) -> list[str]:
    """Distinct names for the columns: an empty or repeated one gets its position.

    >>> column_names(["", " state ", "note", "note"])
    ['(column 1)', 'state', 'note', 'note (column 4)']
    """
    names: dict[str, None] = {}
    for number, cell in zip(itertools.count(1), header):
        name = tidy(cell)
        while not name or name in names:
            name = f"{name} (column {number})".lstrip()
        names[name] = None
    return list(names)
