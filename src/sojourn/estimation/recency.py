"""`recency`: from a list of purchases to a log with a row per customer and period."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from sojourn.errors import ModelError
from sojourn.estimation.coding import factorise, sort_keys
from sojourn.estimation.sources import Columns, is_name, open_log
from sojourn.estimation.times import Step, read_step, time_values
from sojourn.kernels.arrays import Array, Floats, Ints, Mask, owners, starts_of
from sojourn.models.numbers import read_count
from sojourn.models.results import polars_frame

MOST_ROWS = 100_000_000

_MONDAY = np.datetime64("1970-01-05", "us")


@dataclass(frozen=True)
class _Calendar:
    """Periods of one `step`, numbered so that they begin with calendar years, quarters and months, or on Mondays."""

    step: Step

    def __post_init__(self) -> None:
        if self.step.unit == "month" and self.step.length % 1:
            raise ModelError(f"step is {self.step}. Give a whole number of months, or a span in days.")

    @property
    def _span(self) -> Any:
        return np.timedelta64(max(round(self.step.length * 86_400_000_000), 1), "us")

    def periods(self, times: Array) -> Ints:
        if self.step.unit == "month":
            return times.astype("M8[M]").view(np.int64) // int(self.step.length)
        if self.step.unit == "day":
            return (times - _MONDAY) // self._span
        counts = times / self.step.length
        if not abs(counts).max(initial=0) < 2**52:
            raise ModelError(f"step is {self.step}, which is too short for times of {abs(times).max():g}. Lengthen it.")
        return np.floor(counts + 4 * np.spacing(abs(counts))).astype(np.int64)  # 0.3 / 0.1 is just under 3

    def beginnings(self, periods: Ints) -> Array:
        if self.step.unit == "month":
            return (periods * int(self.step.length)).astype("M8[M]").astype("M8[D]")
        length = self.step.length
        if self.step.unit == "day":
            return (_MONDAY + periods * self._span).astype("M8[us]" if length % 1 else "M8[D]")
        return periods * (length if length % 1 else int(length))


def recency(
    purchases: Any,
    id: Any = "id",
    time: Any = "time",
    reward: Any = "reward",
    *,
    step: Any = None,
    longest: int = 6,
    frequency: int = 1,
    until: Any = None,
    refunds: bool | None = None,
    sheet: str | None = None,
) -> Any:
    """Turn a list of purchases, visits or other events into a log for `estimate`, with states by recency.

    `purchases` is a file, a frame or a dict of columns, with a row per purchase in any order. `id`, `time` and `reward`
    name its columns; with `reward=False` each purchase earns 1.

    - `step`: the length of a period, such as "1 week" or "1 quarter". By default a month, or 1 if times are numbers.
    - `longest`: the state "r1" bought in the period before, "r2" in the one before that, and so on up to this number,
      whose state also holds all who have been away longer.
    - `frequency`: above 1, states also count how many of the last `longest` periods had a purchase, from 1 up to this
      number: "r1 f3".
    - `until`: when observation stopped, by default at the last purchase of all. Later purchases are left out.
    - `refunds`: True if a negative reward is a refund, which lowers its period's reward but is no purchase; False if it
      is a purchase at a loss. It must be given if the rewards have both signs.
    - `sheet`: the sheet of a workbook that has several.

    The result is a Polars frame of id, time, state and reward. A customer has a row for every period after that of
    their first purchase, idle ones included. The last period may be incomplete, so it has a state but no reward.

    >>> purchases = {"id": [7, 7, 7], "time": ["2024-01-15", "2024-03-02", "2024-03-20"], "reward": [20, 10, 5]}
    >>> recency(purchases, until="2024-04-01").select("state", "reward").rows()
    [('r1', 0.0), ('r2', 15.0), ('r1', None)]
    """
    longest, frequency = read_count(longest, "longest", 1, 1000), read_count(frequency, "frequency", 1, 1000)
    roles = {"id": id, "time": time} | ({} if reward is False else {"reward": reward})
    source, length = _open(purchases, roles, sheet), read_step(step)
    ids, times, amounts = _read_columns(source, roles, length)
    calendar = _calendar(times, length)
    end = _last_time(times, calendar, source) if until is None else _read_end(until, times, length)
    seen, last = np.flatnonzero(times <= end), int(calendar.periods(end)[0])
    _, examples, customer = np.unique(sort_keys(ids, source.row_name)[seen], return_index=True, return_inverse=True)
    bought = _purchases(amounts, refunds, source)[seen]
    ages, lengths = last - calendar.periods(times[seen]), np.zeros(len(examples), dtype=np.int64)
    np.maximum.at(lengths, customer, ages * bought)
    if not 0 < (count := lengths.sum(dtype=float)) <= MOST_ROWS:
        raise ModelError(
            f"Periods of {calendar.step} up to {end[0]} make {count:,.0f} rows after the first purchases; there "
            f"must be 1 to {MOST_ROWS:,}. Check the times, step= and until=."
        )
    starts = starts_of(lengths)
    owner, repeat = owners(starts), ages < lengths[customer]
    row = (starts[customer + 1] - 1 - ages)[repeat]
    states = _states(np.bincount(row[bought[repeat]], minlength=len(owner)) > 0, starts[owner], longest, frequency)
    age = starts[1:][owner] - np.arange(1, len(owner) + 1, dtype=starts.dtype)
    earned = np.where(age > 0, np.bincount(row, amounts[seen][repeat], len(owner)), np.nan)
    coded = factorise(ids)
    names = polars_frame({"id": list(coded.labels)})["id"].gather(coded.codes[seen][examples])
    dates = polars_frame({"time": calendar.beginnings(last - np.arange(lengths.max()))})["time"]
    columns = names.gather(owner), dates.gather(age), states
    return polars_frame({"reward": earned}).fill_nan(None).select(*columns, "reward")


def _open(purchases: Any, roles: Mapping[str, Any], sheet: str | None) -> Columns:
    for role, name in roles.items():
        if not is_name(name):
            raise ModelError(f"{role} is {name!r:.60}. Give the name of a column.")
    unused = dict.fromkeys(("reward", "action", "weight", "ended"), False)
    # A file's header is found as the row that names the state, for which the id stands in.
    return open_log(purchases, {**unused, **roles, "state": roles["id"]}, sheet)


def _read_columns(source: Columns, roles: Mapping[str, Any], step: Step | None) -> tuple[Any, Array, Floats]:
    place = source.row_name
    names = {role: source.require(name, role) for role, name in roles.items()}
    lengths = {len(source.columns[name]) for name in names.values()}
    if len(lengths) > 1 or lengths == {0}:
        raise ModelError(f"The columns have {sorted(lengths)} rows. Give an id, a time and a reward for each purchase.")
    amounts = np.ones(lengths.pop()) if "reward" not in names else source.numbers(names["reward"], place)
    for row in np.flatnonzero(~np.isfinite(amounts))[:1].tolist():
        raise ModelError(f"The reward in {place(row)} is missing or infinite. Give a number, or leave the row out.")
    return source.ids(names["id"]), time_values(source.columns[names["time"]], place, step, local=True), amounts


def _purchases(amounts: Floats, refunds: bool | None, source: Columns) -> Mask:
    """Which rows are purchases. A refund taken for one would make a customer who has left look active."""
    if refunds not in (None, True, False):
        raise ModelError(f"refunds is {refunds!r:.60}. Give True or False.")
    if refunds is None and amounts.min() < 0 < amounts.max():
        row = int(np.argmax(amounts < 0))
        raise ModelError(
            f"The reward in {source.row_name(row)} is {amounts[row]:g}. Give refunds=True if negative rewards are "
            "refunds, or refunds=False if they are purchases at a loss."
        )
    return (amounts >= 0) | (not refunds)


def _calendar(times: Array, step: Step | None) -> _Calendar:
    if times.dtype.kind != "M":
        return _Calendar(step or Step(1))
    if step is not None and step.unit is None:
        raise ModelError(f"step is {step}, but the times are dates. Give a span, such as '7 days' or '1 month'.")
    return _Calendar(step or Step(1, "month"))


def _last_time(times: Array, calendar: _Calendar, source: Columns) -> Array:
    """One mistyped year would add idle years to every customer, so a few purchases far beyond the rest are refused."""
    periods, row = calendar.periods(times), int(times.argmax())
    early, late = np.quantile(periods, [0.01, 0.99], method="lower")
    if len(times) >= 100 and periods[row] - late > 2 + (late - early) / 4:
        raise ModelError(
            f"The purchase in {source.row_name(row)}, at {times[row]}, comes {periods[row] - late:,} periods after 99% "
            "of the others. Correct it, or say with until= when observation stopped."
        )
    return times[row : row + 1]


def _read_end(until: Any, times: Array, step: Step | None) -> Array:
    dated = times.dtype.kind == "M"
    end = time_values([until], lambda _: "until=", step if dated else Step(1), local=True)
    if end.dtype.kind not in ("M" if dated else "iuf"):
        raise ModelError(f"until is {until!r}. Give a {'date' if dated else 'number'}, as the times are.")
    return end


def _states(bought: Array, opening: Ints, longest: int, frequency: int) -> Any:
    """Each row's state, from the earlier rows of its customer, which begin at `opening` just after a purchase."""
    rows = np.arange(len(bought), dtype=opening.dtype)
    resumed = np.maximum.accumulate(np.maximum(np.where(np.roll(bought, 1), rows, 0), opening))
    # A count over all time could only rise, and the fitted chain would turn everyone into a frequent buyer.
    before = np.cumsum(bought, dtype=opening.dtype) - bought
    lately = before - before[np.maximum(rows - longest, opening)] + (rows - opening < longest)
    away, active = np.minimum(rows - resumed, longest - 1), np.clip(lately, 1, frequency) - 1
    keys = away * frequency + active
    used = np.bincount(keys) > 0
    distinct, codes = np.flatnonzero(used), (np.cumsum(used, dtype=np.int32) - 1)[keys]
    labels = [f"r{key // frequency + 1}" + f" f{key % frequency + 1}" * (frequency > 1) for key in distinct.tolist()]
    return polars_frame({"state": labels})["state"].gather(codes)
