"""Columns that no argument names, where leaving them out would change the answer."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator
from typing import Any

import numpy as np

from sojourn.errors import ModelError
from sojourn.estimation import coding
from sojourn.estimation.findings import UNUSED_REWARD, Finding
from sojourn.estimation.ordering import sorting_order
from sojourn.estimation.sources import Columns
from sojourn.estimation.times import read_times
from sojourn.kernels.arrays import Ints
from sojourn.models.labels import listing

_LAST_WORD = r"(?:^|[\W_]|(?<=[a-z])(?=[A-Z]))(?i:{})$"
_ID = re.compile(_LAST_WORD.format("ids?|customer|client|user|patient|subject|account|episode|session"))
_TIME = re.compile(_LAST_WORD.format("date|datetime|timestamp|time|year|quarter|month|week|day|period"))
_GLANCE = 100  # rows that tell whether a column holds numbers


def check_unused(source: Columns, used: Collection[Any], unnamed: set[str], ids: Ints | None) -> Iterator[Finding]:
    """Refuse a log in which a spare column seems to play one of the `unnamed` roles, and to matter."""
    rows = len(source.columns[next(iter(used))])
    spare = [name for name, column in source.columns.items() if name not in used and len(column) == rows]
    like_ids, like_times = ([name for name in spare if words.search(str(name))] for words in (_ID, _TIME))
    if "id" in unnamed:
        _refuse_several_ids(source, like_ids)
    if "time" in unnamed and like_times:
        _refuse_other_order(source, like_times, ids)
        names = listing(like_times, len(like_times))
        message = f"No time is named, so each row is one step after the last. To check for gaps, name {names}."
        yield Finding("unused_column", message)
    others = [name for name in spare if name not in like_ids + like_times] if "reward" in unnamed else []
    if numeric := [name for name in others if _holds_numbers(source.columns[name])]:
        yield Finding(
            UNUSED_REWARD,
            f"Values need rewards, and no column is named as the reward. Give reward= one of "
            f"{listing(numeric, len(numeric))}, or reward=False for rewards of 0.",
        )


def _refuse_several_ids(source: Columns, names: list[Any]) -> None:
    for name in names:
        count = len(coding.factorise(source.columns[name]).labels)
        if 1 < count < len(source.columns[name]):  # neither one id, nor a number for each row
            raise ModelError(
                f"No id is named, but the column {name!r} seems to tell {count:,} trajectories apart. "
                f"Give id={name!r}, or id=False to read all rows as one trajectory."
            )


def _refuse_other_order(source: Columns, names: list[Any], ids: Ints | None) -> None:
    """One column that never falls vouches for the order, as a year does beside a month."""
    falls, by_id = {}, sorting_order(ids, None)
    for name in names:
        try:
            times = read_times(source.columns[name], source.row_name, None).values
        except ModelError:
            continue
        rows = np.arange(len(times)) if by_id is None else by_id
        falling = np.diff(times[rows]) < 0
        if ids is not None:
            falling &= np.diff(ids[rows]) == 0
        if not falling.any():
            return
        falls[name] = int(rows[falling.argmax() + 1])
    for name, row in falls.items():
        raise ModelError(
            f"No time is named, but the column {name!r} goes back in {source.row_name(row)}. "
            f"Give time={name!r} to sort by it, or time=False to take the rows in their order."
        )


def _holds_numbers(column: Any) -> bool:
    try:
        coding.to_floats(getattr(column, "iloc", column)[:_GLANCE], "", str)
    except ModelError:
        return False
    return True
