"""A Polars column as numbers or as moments in time. What could mean two things is refused."""

from __future__ import annotations

import re

import numpy as np
import polars as pl

from sojourn.errors import ModelError
from sojourn.io.columns import Mark, Place
from sojourn.io.long_columns import LongColumn, long_column
from sojourn.io.numerals import read_numbers, readings
from sojourn.kernels.arrays import Array


def _by_position(row: int) -> str:
    return f"Row {row}"


def _first(mask: pl.Series) -> int:
    return int(mask.fill_null(False).arg_true()[0])


def _refusal(cells: pl.Series, wrong: pl.Series, place: Place, complaint: str) -> ModelError:
    return LongColumn(cells).refusal(_first(wrong), place, complaint)


def to_numbers(
    cells: pl.Series,
    place: Place = _by_position,
    *,
    blank: float | None = None,
    exact: bool = False,
    mark: Mark = lambda: ".",
) -> Array:
    """See `numerals.read_numbers`.

    >>> to_numbers(pl.Series(["1.234,5", "25%", None, "1.500"]), blank=0, mark=lambda: ",").tolist()
    [1234.5, 0.25, 0.0, 1500.0]
    """
    return read_numbers(long_column(cells), place, mark, blank, exact)


# Formats that share a line look alike, so a column that fits several of them must give the same moments in each.
_DATES = {
    r"\d{4}-\d\d?-\d\d?": ["%Y-%m-%d"],
    r"\d\d?-\d\d?-\d{4}": ["%d-%m-%Y", "%m-%d-%Y"],
    r"\d\d?-\d\d?-\d\d": ["%d-%m-%y", "%m-%d-%y", "%y-%m-%d"],
    r"\d\d?-[a-z]{3}-\d{4}": ["%d-%b-%Y"],
    r"\d\d?-[a-z]{3}-\d\d": ["%d-%b-%y"],
    r"[a-z]{3}-\d\d?-\d{4}": ["%b-%d-%Y"],
    r"\d{4}-[a-z]{3}-\d\d?": ["%Y-%b-%d"],
    r"\d{4}-\d\d?": ["%Y-%m"],
    r"\d{4}-w\d\d?-\d": ["%G-w%V-%u"],
    r"\d\d?-\d{4}": ["%m-%Y"],
    r"\d{4}-[a-z]{3}": ["%Y-%b"],
}
_CLOCK = (
    r"(?:[T ]|, |^)(\d\d?):(\d\d)(?::(\d\d(?:[.,]\d+)?))? ?([AaPp][Mm])? ?(?:Z|UTC|GMT)?(?:([+-])(\d\d):?(\d\d)?)?$"
)
_ZONE = r"(:\d\d(?:[.,]\d+)?(?: ?[AaPp][Mm])?) ?(?:Z|UTC|GMT|(?:UTC|GMT)?[+-]\d\d:?(?:\d\d)?)$"
_ISO = (
    "%Y-%m-%d",
    "%Y-%m-%dT%H:%M:%S%.f",
    "%Y-%m-%d %H:%M:%S%.f",
    "%Y-%m-%dT%H:%M:%S%.f%#z",
    "%Y-%m-%d %H:%M:%S%.f%#z",
)
_EXPECTED_TIME = "Expected a number, or a date such as 2024-01-31 or 2024-01-31 14:30."


def to_times(cells: pl.Series, place: Place = _by_position, local: bool = False) -> pl.Series:
    """A column as numbers if it holds numbers, and otherwise as `Datetime("us")`, in UTC where zones are given.

    A month or quarter is its first day. Empty cells stay null. With `local`, a zone's own clock is kept.

    >>> to_times(pl.Series(["31/01/2024", "01/02/2024 2:30 pm"])).cast(pl.String).to_list()
    ['2024-01-31 00:00:00.000000', '2024-02-01 14:30:00.000000']
    """
    if cells.dtype.is_numeric():
        return cells
    if cells.dtype in (pl.Date, pl.Datetime):
        cells = cells.dt.replace_time_zone(None) if local and cells.dtype == pl.Datetime else cells
        return _in_utc(cells.cast(pl.Datetime("us")) if cells.dtype == pl.Date else cells)
    if cells.dtype in (pl.Duration, pl.Time):
        return cells.cast(pl.Duration("us")).cast(pl.Int64).cast(pl.Datetime("us"))
    cells = cells.cast(pl.String)
    if cells.null_count() == len(cells):
        return cells.cast(pl.Int64)
    sample = cells[_first(cells.is_not_null())]
    if readings(sample) and not _months(cells):
        whole = cells.cast(pl.Int64, strict=False)
        if whole.null_count() == cells.null_count():
            return whole
        return pl.Series(cells.name, to_numbers(cells, place, blank=np.nan), nan_to_null=True)
    if local and cells.str.contains(_ZONE).any():
        return to_times(cells.str.replace(_ZONE, "${1}"), place)
    for form in _ISO if re.match(r"\d{4}-\d\d-\d\d", sample) else ():
        if pl.Series([sample]).str.to_datetime(form, time_unit="us", strict=False)[0] is not None:
            moments = cells.str.to_datetime(form, time_unit="us", strict=False)
            if moments.null_count() == cells.null_count():
                return _in_utc(moments)
    distinct = cells.drop_nulls().unique(maintain_order=True)
    moments = _spelled_times(distinct, lambda at: place(_first(cells == distinct[at])))
    return cells.replace_strict(distinct, moments, default=None)


def _in_utc(moments: pl.Series) -> pl.Series:
    return moments.dt.convert_time_zone("UTC").dt.replace_time_zone(None).dt.cast_time_unit("us")


def _months(cells: pl.Series) -> bool:
    """Whether a column that starts like a number holds months: 2024/01, 01/2024 or 01.2024."""
    months = r"^(\d{4}/\d\d?|\d\d?/\d{4}|(0[1-9]|1[0-2])\.(19|20)\d\d)$"
    return bool(cells.head(1000).str.contains(months).all() and cells.str.contains(months).all())


def _spelled_times(texts: pl.Series, place: Place) -> pl.Series:
    clock = (
        texts.str.extract_groups(_CLOCK)
        .struct.rename_fields(["h", "m", "s", "half", "sign", "zh", "zm"])
        .struct.unnest()
    )
    days = texts.str.replace(_CLOCK, "")
    if (days == "").all():
        days = pl.Series(["1970-01-01"] * len(texts))
    zoned = texts.str.contains(r":\d\d.*(Z|UTC|GMT|[+-]\d\d:?(\d\d)?)$")
    if zoned.any() and not zoned.all():
        raise _refusal(texts, ~zoned, place, "Other rows give a time zone. Give one in every row, or in none.")

    def part(name: str) -> pl.Series:
        return clock[name].str.replace(",", ".").cast(pl.Float64, strict=False).fill_null(0)

    half = clock["half"].str.to_lowercase()
    wrong = (part("h") > 24) | (part("m") > 59) | (part("s") >= 61) | (half.is_not_null() & (part("h") > 12))
    if wrong.any():
        raise _refusal(texts, wrong, place, _EXPECTED_TIME)
    hours = (part("h") % 12 + 12 * (half == "pm").cast(pl.Float64)).fill_null(part("h"))
    zone = (part("zh") * 60 + part("zm")) * (1 - 2 * (clock["sign"] == "-").fill_null(False).cast(pl.Float64))
    seconds = (hours * 60 + part("m") - zone) * 60 + part("s")
    since_midnight = (seconds * 1e6).round().cast(pl.Int64).cast(pl.Duration("us"))
    return _dates(days, texts, place).cast(pl.Datetime("us")) + since_midnight


def _dates(days: pl.Series, texts: pl.Series, place: Place) -> pl.Series:
    """Separators, weekdays, ordinal endings and the tails of month names are dropped before formats are tried."""
    dotted = days.str.contains(r"^\d\d?\. ?\d\d?\. ?\d+$").all()  # nobody writes the month first with dots
    days = (
        days.str.to_lowercase()
        .str.replace(r"^(mon|tue|wed|thu|fri|sat|sun)[a-z]*\W+", "")
        .str.replace(r"(\d)(st|nd|rd|th)\b", "${1}")
        .str.replace(
            r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)(uary|ruary|ch|il|e|y|ust|t|tember|ober|ember)?",
            "-${1}-",
        )
        .str.replace_all(r"[-/., 年月日]+", "-")
        .str.strip_chars("-")
        .str.replace(r"^([a-z]{3}-\d+)$", "1-${1}")
        .str.replace(r"^(q[1-4])-?(\d{4})$", "${2}${1}")
        .str.replace(r"^(\d{4})-?([qw]\d\d?)$", "${1}-${2}")
        .str.replace(r"^(\d{4})m(\d\d?)$", "${1}-${2}")
        .str.replace_many(["-q1", "-q2", "-q3", "-q4"], ["-01", "-04", "-07", "-10"])
        .str.replace(r"^(\d{4}-w\d\d?)$", "${1}-1")
    )
    dates = pl.Series([None] * len(days), dtype=pl.Date)
    for shape, forms in _DATES.items():
        fits = days.str.contains(f"^{shape}$")
        if fits.any():
            read = _agreed(days.set(~fits, None), forms[:1] if dotted else forms, texts, place)
            dates = dates.fill_null(read)
    if dates.has_nulls():
        raise _refusal(texts, dates.is_null(), place, _EXPECTED_TIME)
    return dates


def _agreed(days: pl.Series, forms: list[str], texts: pl.Series, place: Place) -> pl.Series:
    readings = sorted((days.str.to_date(form, strict=False) for form in forms), key=pl.Series.null_count)
    best = readings[0]
    for other in readings[1:]:
        if other.null_count() == days.null_count() and (other != best).any():
            at = _first(other != best)
            complaint = f"That may be {best[at]} or {other[at]}, and no other row tells. Write dates as YYYY-MM-DD."
            raise _refusal(texts, other != best, place, complaint)
    return best
