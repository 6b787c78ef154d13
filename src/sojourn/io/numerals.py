"""A column of text as numbers, with either decimal mark. What could mean two things is refused."""

from __future__ import annotations

from collections.abc import Iterable
from fractions import Fraction

import numpy as np

from sojourn.io.columns import Column, Mark, Place
from sojourn.io.spelling import spelled_number
from sojourn.kernels.arrays import Array
from sojourn.models.numbers import Number

_DASHES = ("-", "\u2013", "\u2014")  # how printed tables and accountants show a zero
_ONES = str.maketrans("23456789", "11111111")


def readings(text: str) -> dict[str, Number]:
    """The number that a text spells with each decimal mark that suits it.

    >>> readings("1.234"), readings("0,5"), readings("note")
    ({'.': 1.234, ',': 1234.0}, {',': 0.5}, {})
    """
    return {mark: number for mark in ".," if (number := spelled_number(text, mark)) is not None}


def decimal_marks(texts: Iterable[str]) -> set[str]:
    """The decimal marks that some of the texts can only be read with.

    >>> decimal_marks(["0,5", "1.234", "7", "note"])
    {','}
    """
    shapes = {text.translate(_ONES) for text in texts if "." in text or "," in text}
    return {mark for shape in shapes if len(marks := readings(shape)) == 1 for mark in marks}


def read_numbers(column: Column, place: Place, mark: Mark, blank: float | None = None, exact: bool = False) -> Array:
    """A column as float64. An empty cell is `blank`, or is refused; with `exact`, ratios stay `Fraction`s."""
    if blank is None and column.count_blanks():
        raise column.refusal(column.blanks().argmax(), place, "Expected a number.")
    values, odd = column.plain_numbers(mark)
    if blank and column.count_blanks():
        values = np.where(column.blanks(), blank, values)
    if odd is None:
        return values
    rows = np.flatnonzero(odd)
    texts, codes = column.take(rows).distinct()
    numbers: list[Number] = []
    marks: set[str] | None = None
    for code, text in enumerate(texts):
        found: dict[str, Number] = {".": 0.0} if blank == 0 and text in _DASHES else readings(text)
        if len(set(found.values())) > 1:
            marks = _column_marks(column, mark()) if marks is None else marks
            found = {each: found[each] for each in marks} or found
        if len(set(found.values())) != 1:
            raise column.refusal(rows[np.argmax(codes == code)], place, _complaint(found))
        numbers.append(next(iter(found.values())))
    kind = object if exact and any(isinstance(number, Fraction) for number in numbers) else np.float64
    values = values.astype(kind)
    values[rows] = np.array(numbers, dtype=kind)[codes]
    return values


def _column_marks(column: Column, mark: str | None) -> set[str]:
    """What the column's own numbers show, or else its table's. A table that has both marks leaves both open."""
    return set(mark) if mark == ".," else decimal_marks(column.number_shapes()) or set(mark or "")


def _complaint(found: dict[str, Number]) -> str:
    if not found:
        return "Expected a number, such as 0.25, 25% or 1/4."
    return (
        f"That may be {found['.']:.15g} or {found[',']:.15g}. Write the column without thousands separators, and "
        "some number in it with other than three decimals."
    )
