"""The times of a log: reading them, finding the step, and finding the gaps."""

from __future__ import annotations

import datetime
import math
import numbers
import re
from dataclasses import dataclass
from typing import Any

import numpy as np

from sojourn.errors import ModelError
from sojourn.estimation.coding import Place, factorise, library_of, numeric, sentence, to_floats
from sojourn.estimation.findings import counted
from sojourn.kernels.arrays import Array, Floats

_DAY = 86_400_000_000  # microseconds
_MONTH_DAYS = 30.436875
_MONTH_SLACK = 4.5  # days: months differ in length, and their last working days more so
_DECIMAL_SLACK = 0.015  # of a step: twelfths written with three decimals differ by 1.2%
_SPANS = {"week": 7 * _DAY, "day": _DAY, "hour": _DAY // 24, "minute": 60_000_000, "second": 1_000_000}
_MONTHS = {"year": 12, "quarter": 3, "month": 1}
_SHORT = {"y": "year", "q": "quarter", "mo": "month", "w": "week", "d": "day", "h": "hour", "min": "minute"}
_SHORT |= {"s": "second", "daily": "day"}


@dataclass(frozen=True)
class Step:
    """A length of time: in "month"s, in "day"s, or with no unit in whatever the log's times count."""

    length: float
    unit: str | None = None

    def __str__(self) -> str:
        if self.unit is None:
            return f"{self.length:.{15 if self.length % 1 == 0 else 6}g}"
        size, spans = (self.length, _MONTHS) if self.unit == "month" else (round(self.length * _DAY), _SPANS)
        whole = (counted(int(size // span), name) for name, span in spans.items() if size % span == 0)
        return next(whole, f"{self.length:.6g} {self.unit}s")


def read_step(step: Any) -> Step | None:
    """
    >>> [str(read_step(step)) for step in (0.5, "14d", "quarterly", datetime.timedelta(minutes=90))]
    ['0.5', '2 weeks', '1 quarter', '90 minutes']
    """
    if step is None:
        return None
    read = Step(math.nan)
    if isinstance(step, np.timedelta64) and np.datetime_data(step.dtype)[0] in "YM":
        read = Step(float(step / np.timedelta64(1, "M")), "month")
    elif isinstance(step, datetime.timedelta | np.timedelta64):
        read = Step(float(np.timedelta64(step) / np.timedelta64(1, "D")), "day")
    elif isinstance(step, numbers.Real):
        read = Step(float(step))
    elif isinstance(step, str) and (parts := re.fullmatch(r"(\d*\.?\d+)? *([a-z]*)", step.strip().lower())):
        count, word = float(parts[1] or 1), _SHORT.get(parts[2], re.sub("(s|ly)$", "", parts[2]))
        if word in _MONTHS:
            read = Step(count * _MONTHS[word], "month")
        elif word in _SPANS:
            read = Step(count * _SPANS[word] / _DAY, "day")
        elif parts[1] and not word:
            read = Step(count)
    if not 0 < read.length < math.inf:
        raise ModelError(
            f"step is {step!r}. Give a positive number, or for dates a span such as '7 days' or '1 month'."
        )
    return read


@dataclass(frozen=True, eq=False)
class Times:
    """A number per row. For dates, `tick` is the length of one count; it is None for plain numbers."""

    values: Array
    tick: Step | None = None
    rounding: float = 0.0  # how far rounding may have moved a difference


def time_values(column: Any, place: Place, step: Step | None, local: bool) -> Array:
    """Numbers or `datetime64`s, from either or from text. With `local`, a zone's own clock is kept."""
    values = numeric(column)
    values = _moments(column, place, local) if values is None else values
    if values.dtype.kind in "fM" and not (known := np.isfinite(values)).all():
        raise ModelError(f"The time is missing in {place(int(known.argmin()))}. Fill it in, or leave the row out.")
    if values.dtype.kind != "M" and (step is None or step.unit is not None):
        values = _compact_dates(values)
    if values.dtype.kind != "M" and step is not None and step.unit is not None:
        raise ModelError(f"step is {step}, but the times are plain numbers. Give step= as a number too.")
    return values


def read_times(column: Any, place: Place, step: Step | None) -> Times:
    """Numbers, dates, or text that spells either. With a step in months, dates become calendar months."""
    by_month = step is not None and step.unit == "month"
    values = time_values(column, place, step, local=by_month)
    if values.dtype.kind != "M":
        if values.dtype.kind != "f" or (abs(values).max() < 2**53 and (values == np.rint(values)).all()):
            return Times(_from_least(values))
        return Times(values.astype(np.float64), rounding=4 * float(np.spacing(abs(values).max())))
    if by_month:
        return Times(_from_least(values.astype("M8[M]").view(np.int64)), Step(1, "month"))
    if values.dtype == "M8[D]":
        ticks, length = _from_least(values.view(np.int64)), _DAY
    else:
        ticks, length = _from_least(values.astype("M8[us]", copy=False).view(np.int64)), 1
    for span in _SPANS.values():
        size = np.int64(span // length)
        if size > 1 and not (ticks[:100] % size).any() and ((counts := ticks // size) * size == ticks).all():
            return Times(_from_least(counts), Step(span / _DAY, "day"))
    return Times(ticks, Step(length / _DAY, "day"))


def _compact_dates(values: Array) -> Array:
    """Dates, if every number spells one as 202403 or 20240331 does; otherwise the numbers as they are."""
    with_days = values[0] >= 10**7
    low, high = (19_000_101, 21_001_231) if with_days else (190_001, 210_012)
    if not low <= values[0] <= high or values.min() < low or values.max() > high or (values % 1).any():
        return values
    whole = values.astype(np.int32)
    year, month = np.divmod(whole // 100 if with_days else whole, 100)
    months = ((year - 1970) * 12 + month - 1).astype("M8[M]")
    dates = months + np.timedelta64(1, "D") * (whole % 100 - 1 if with_days else 0)
    return dates if ((month >= 1) & (month <= 12) & (dates.astype("M8[M]") == months)).all() else values


def _from_least(values: Array) -> Array:
    """Whole numbers counted from the least, in as few bytes as they need."""
    low = int(values.min())
    shifted = np.empty(len(values), dtype=np.int32 if int(values.max()) - low < 2**31 else np.int64)
    return np.subtract(values, low, out=shifted, dtype=np.int64, casting="unsafe")


def _moments(column: Any, place: Place, local: bool) -> Array:
    import polars as pl

    from sojourn.io.cells import to_times

    library = library_of(column)
    if library == "polars" and column.dtype == pl.Date:
        return column.to_numpy()
    if library == "polars" and not (isinstance(column.dtype, pl.Enum | pl.Object) or column.dtype.is_nested()):
        return to_times(column, lambda row: sentence(place(row)), local).to_numpy()
    if library == "pandas" and column.dtype.kind == "M":
        return (column.dt.tz_localize(None) if local or column.dt.tz is None else column.dt.tz_convert(None)).to_numpy()
    if library == "pandas" and str(column.dtype).startswith("period"):
        return column.dt.to_timestamp().to_numpy()
    if library in ("numpy", "pandas") and column.dtype.kind in "Mm":
        values = np.asarray(column)
        return values if values.dtype.kind == "M" else np.datetime64(0, "us") + values
    coded = factorise(column)
    if coded.ordered and all(isinstance(label, str) for label in coded.labels):
        return coded.lookup(np.arange(len(coded.labels)), np.nan, np.float64)
    if all(isinstance(label, numbers.Real) for label in coded.labels):
        times = np.array([*coded.labels, *[np.nan] * int(coded.codes.min() < 0)])
        return to_floats(coded, "time", place) if times.dtype == object else times[coded.codes]
    for code in [code for code, label in enumerate(coded.labels) if isinstance(label, tuple)][:1]:
        raise ModelError(f"In {place(coded.first_row(code))}: the time has several parts. Give one number or date.")
    spans = all(isinstance(label, datetime.timedelta) for label in coded.labels)
    distinct = pl.Series("time", [label if spans else str(label) for label in coded.labels])
    moments = to_times(distinct, lambda code: sentence(place(coded.first_row(code))), local)
    return moments.extend_constant(None, 1).gather(coded.codes).to_numpy()


@dataclass(frozen=True)
class Spacing:
    """The step of a log, and the least and the greatest difference of times that count as one step."""

    step: Step
    shortest: float
    longest: float


def find_spacing(differences: Array, times: Times, step: Step | None) -> Spacing:
    """From the distinct differences between an id's consecutive times, which are positive and rise."""
    lengths, unit = differences.astype(np.float64), None
    if times.tick is not None:
        lengths, unit = lengths * times.tick.length, times.tick.unit
    if unit == "day":
        lengths, unit = _by_calendar(lengths, months=step is None or step.unit is None, exact=step is None)
    step = Step(float(lengths[0]) if step is None else step.length, unit)
    slack = (_DECIMAL_SLACK if times.rounding else 1e-12) * step.length + times.rounding
    shortest = differences[lengths >= step.length - slack][:1]
    longest = differences[lengths <= step.length + slack][-1:]
    return Spacing(step, shortest[0].item() if len(shortest) else math.inf, longest[0].item() if len(longest) else 0)


def _by_calendar(days: Floats, months: bool, exact: bool) -> tuple[Floats, str]:
    """Lengths in months if the dates are monthly, or else in days, of which a change of the clocks alters none."""
    whole = np.rint(days)
    if whole[0] >= 1 and (abs(days - whole) <= 1.001 / 24).all():
        days = whole
    count = np.rint(days / _MONTH_DAYS)
    monthly = count[0] >= 1 and (abs(days - count * _MONTH_DAYS) <= _MONTH_SLACK).all()
    fixed = exact and not (days % days[0]).any() and (len(days) > 1 or days[0] % 7 == 0)  # such as every four weeks
    return (count, "month") if months and monthly and not fixed else (days, "day")
