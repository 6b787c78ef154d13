"""Columns that no argument names, where leaving them out would change the answer."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from sojourn.errors import ModelError
from sojourn.estimation import coding
from sojourn.estimation.findings import UNUSED_REWARD, Finding
from sojourn.estimation.ordering import sorting_order
from sojourn.estimation.sources import Columns
from sojourn.estimation.times import read_times
from sojourn.kernels.arrays import Array, Ints, Mask
from sojourn.models.labels import listing

_LAST_WORD = "(^|_)({})$"
_ID = re.compile(_LAST_WORD.format("ids?|customer|client|user|patient|subject|account|episode|session"))
_TIME = re.compile(_LAST_WORD.format("date|datetime|timestamp|time|year|quarter|month|week|day|period"))
_MEASURE = re.compile(  # an amount, a flag or a duration, whose name only ends like that of an id or a time
    r"^(is|has|n|num)_|(^|_)(per|of)_|^week_day$|(wait|waiting|service|lead|response|processing|reaction|travel)_time$"
)
_CYCLE_ENDS = {"quarter": [4], "month": [12], "week": [52, 53], "day": [28, 29, 30, 31, 365, 366]}
_GLANCE = 100  # rows that tell whether a column holds numbers


def check_unused(source: Columns, used: Mapping[str, Any], unnamed: set[str], ids: Ints | None) -> Iterator[Finding]:
    """Refuse a log in which a spare column seems to play one of the `unnamed` roles, and to matter.

    `used` has the column of each role that has one.
    """
    rows, linked = len(source.columns[used["state"]]), "next_state" in used
    spare = [name for name, column in source.columns.items() if name not in used.values() and len(column) == rows]
    nouns = [name for name in spare if not _MEASURE.search(_words(name))]
    like_ids, like_times = ([name for name in nouns if ending.search(_words(name))] for ending in (_ID, _TIME))
    if "id" in unnamed:
        codes = {f"{_words(each)}_id" for role, name in used.items() for each in (role, name)}  # such as state_id
        yield from _several_ids(source, [name for name in like_ids if _words(name) not in codes], linked)
    if "time" in unnamed and like_times and not linked:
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


def _words(name: Any) -> str:
    """
    >>> _words("CustomerID"), _words("Order date")
    ('customer_id', 'order_date')
    """
    return re.sub(r"\W+|(?<=[a-z])(?=[A-Z])", "_", str(name)).lower()


def _several_ids(source: Columns, names: list[Any], linked: bool) -> Iterator[Finding]:
    """Rows that hold their own next state need no id if each id's come together: intervals allow for such runs."""
    for name in names:
        try:
            coded = coding.factorise(source.columns[name])
        except ModelError:
            continue
        count = len(coded.labels)
        if not 1 < count < len(coded.codes):  # one id, or a number for each row
            continue
        seen = f"No id is named, but the column {name!r} seems to tell {count:,} trajectories apart. Give id={name!r}"
        if not linked or np.count_nonzero(np.diff(coded.codes)) >= count:
            raise ModelError(f"{seen}, or id=False to read all rows as one trajectory.")
        yield Finding("unused_column", f"{seen} for intervals that compare them.")


def _refuse_other_order(source: Columns, names: list[Any], ids: Ints | None) -> None:
    """One column that mostly rises and never falls vouches for the order. A date of birth does not."""
    falls, by_id = {}, sorting_order(ids, None)
    for name in names:
        try:
            times = read_times(source.columns[name], source.row_name, None).values
        except ModelError:
            continue
        rows = np.arange(len(times)) if by_id is None else by_id
        within = np.ones(len(rows) - 1, dtype=bool) if ids is None else np.diff(ids[rows]) == 0
        changes = np.diff(times[rows]) * within
        falling = (changes < 0) & ~_starts_anew(name, times[rows])
        if falling.any():
            falls[name] = int(rows[falling.argmax() + 1])
        elif 2 * np.count_nonzero(changes) > np.count_nonzero(within):
            return
    for name, row in falls.items():
        raise ModelError(
            f"No time is named, but the column {name!r} goes back in {source.row_name(row)}. "
            f"Give time={name!r} to sort by it, or time=False to take the rows in their order."
        )


def _starts_anew(name: Any, times: Array) -> Mask:
    """The steps at which a part of a date comes round, as month 1 after month 12. `times` count from their least."""
    ends = _CYCLE_ENDS.get(_words(name).rpartition("_")[2], [])
    return np.isin(times[:-1] + 1, ends) & (times[1:] == 0) & (np.diff(times, prepend=times[0])[:-1] >= 0)


def _holds_numbers(column: Any) -> bool:
    try:
        head = coding.to_floats(getattr(column, "iloc", column)[:_GLANCE], "", str)
        return not (np.isnan(head).all() and np.isnan(coding.to_floats(column, "", str)).all())
    except ModelError:
        return False
