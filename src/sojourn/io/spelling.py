"""Numbers and labels as people type them, and as they are written so that they come back the same."""

from __future__ import annotations

import ast
import math
import re
import unicodedata
from collections import defaultdict
from collections.abc import Collection, Sequence
from fractions import Fraction
from typing import Any

import numpy as np

from sojourn.kernels.arrays import Ints
from sojourn.models.labels import Labels
from sojourn.models.numbers import Number, as_number

END = "(end)"  # the state that from_gymnasium adds to numbered ones

SPACES = "[ \xa0\u2007\u2009\u202f]+"
INVISIBLE = "[\xad\u200b\u200e\u200f\u202a-\u202e\u2060\ufeff]"  # come along when text is pasted
TWO_WAYS = r"^[+-]?[1-9][0-9]{0,2}[.,][0-9]{3}$"  # 1.234 and 1,234
FORMULA = r"'*[=+\-@\t\r]"  # a spreadsheet runs a cell that starts like this, unless an apostrophe comes first

_WHOLE = re.compile(r"0|-?[1-9][0-9]{0,17}")
_TUPLE = re.compile(r"\(.{0,500},.{0,500}\)")
_PLAIN = re.compile(r"[+-]?(?:(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:e[+-]?[0-9]+)?|\.?inf|infinity)", re.IGNORECASE)
_RATIO = re.compile(r"[0-9]{1,300} ?/ ?0*[1-9][0-9]{0,299}")
_DRESSED = re.compile(r"([+-]?) ?[$€£¥₹]? ?([+-]?)([^$€£¥₹%]+?) ?([$€£¥₹%]?)")
_GROUPED = {
    mark: re.compile(rf"[1-9][0-9]{{0,2}}(?:[{other} '][0-9]{{3}})+(?:[{mark}][0-9]*)?") for mark, other in (".,", ",.")
}


def spelled_number(text: str, mark: str = ".") -> Number | None:
    """The number that `text` spells with the decimal `mark`, or None. A ratio stays exact.

    >>> [spelled_number(text) for text in ("1/3", "25%", "($1,200.50)", "0,5")], spelled_number("1.234,5", ",")
    ([Fraction(1, 3), 0.25, -1200.5, None], 1234.5)
    """
    if len(text) > 1000:
        return None
    if mark == "." and _PLAIN.fullmatch(text):
        return _finite_or_named(text)
    text = unicodedata.normalize("NFKC", text).strip().translate({0x2212: "-", 0x2013: "-", 0x2044: "/", 0x2019: "'"})
    if text[:1] + text[-1:] == "()":
        text = "-" + text[1:-1]
    elif text.endswith("-"):
        text = "-" + text[:-1]
    if not (dressed := _DRESSED.fullmatch(text)) or (dressed[1] and dressed[2]):
        return None
    sign, digits, percent = dressed[1] or dressed[2], dressed[3], dressed[4] == "%"
    if _RATIO.fullmatch(digits):
        ratio = as_number(Fraction(sign + digits.replace(" ", "")), "A ratio")
        return ratio / 100 if percent else ratio
    if _GROUPED[mark].fullmatch(digits):
        digits = re.sub(f"[^0-9{mark}]", "", digits)
    if mark == ",":
        digits = digits.translate({ord(","): ".", ord("."): ","})
    if not _PLAIN.fullmatch(sign + digits):
        return None
    number = _finite_or_named(sign + digits)
    if percent and number and math.isfinite(number):
        mantissa, _, exponent = digits.lower().partition("e")
        return float(f"{sign}{mantissa}e{int(exponent or 0) - 2}")  # 8.33% is the float 0.0833, rounded once
    return number


def _finite_or_named(text: str) -> float | None:
    """An overflow must not pass for the infinity that marks an action as unavailable."""
    if text[-1] in "fFyY":
        return float(text.replace(".", ""))
    number = float(text)
    return number if math.isfinite(number) else None


def number_text(number: Number) -> str:
    """The shortest text that reads back as the same number.

    >>> number_text(2.0), number_text(Fraction(1, 3)), number_text(1e-7)
    ('2', '1/3', '1e-07')
    """
    if not isinstance(number, Fraction):
        return repr(float(number)).removesuffix(".0")
    return str(number) if abs(number) < 2**53 else f"{number.numerator}/{number.denominator}"


def tidy(text: str) -> str:
    """A label without the differences that nobody sees: stray spaces, invisible marks, and how accents are stored."""
    if text.isascii() and "  " not in text:
        return text.strip()
    return unicodedata.normalize("NFC", re.sub(SPACES, " ", re.sub(INVISIBLE, "", text))).strip()


def header_key(header: Any) -> str:
    """A header without case, spacing, or a unit in brackets. Headers with the same key name the same column.

    >>> header_key("Next State"), header_key("Reward (EUR)")
    ('nextstate', 'reward')
    """
    header = unicodedata.normalize("NFKC", str(header)[:200]).casefold()
    return re.sub(r"[\s_.#%-]", "", re.sub(r"[(\[][^(\[]*[)\]]\s*$", "", header)) or header.strip()


def bare_labels(labels: Collection[Any]) -> list[str]:
    """Each label without invisible marks, a final full stop, the zeros of 1.0, and spaces that part no two numbers.

    >>> bare_labels(["Class 1.", "1 11", 2.0])
    ['Class1', '1 11', '2']
    """
    texts = [str(label).replace("\0", "") for label in labels]
    joined = "\0".join([*texts, ""])  # one long text is many times faster than many short ones
    if not joined.isascii():
        joined = re.sub(INVISIBLE, "", unicodedata.normalize("NFKC", joined))
    joined = re.sub(r"\s(?:(?<!\d\s)|(?!\d))", "", joined)
    joined = re.sub(r"\.(?:(?<=\d\.)0+|(?<!\.\.)\.*)(?=\0)", "", joined)
    return [bare or text for bare, text in zip(joined.split("\0"), texts, strict=False)]


def look_alike(labels: Collection[Any]) -> list[list[int]]:
    """The positions of each group of labels that are the same but for case and what `bare_labels` leaves out.

    >>> look_alike(["Class 1", "b", "class1", "1 11", "11 1"])
    [[0, 2]]
    """
    keys = list(map(str.casefold, bare_labels(labels)))
    if len(set(keys)) == len(keys):
        return []
    groups = defaultdict(list)
    for at, key in enumerate(keys):
        groups[key].append(at)
    return [group for group in groups.values() if len(group) > 1]


def label_text(label: Any) -> str:
    return label if isinstance(label, str) else str(label)


def _printed_value(text: str) -> Any:
    """The whole number or tuple that prints exactly as `text`, or else the text."""
    if _WHOLE.fullmatch(text):
        return int(text)
    if _TUPLE.fullmatch(text) and "\\" not in text:
        try:
            value = ast.literal_eval(text)
            hash(value)
        except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError, OverflowError):
            return text
        return value if isinstance(value, tuple) and str(value) == text else text
    return text


def typed_values(texts: Sequence[str]) -> list[Any]:
    """Labels stay as typed, unless every one is a whole number or a tuple, written as Python prints it.

    >>> typed_values(["2", "10"]), typed_values(["2", "007"]), typed_values(["(0, 1)", "(end)"])
    ([2, 10], ['2', '007'], [(0, 1), '(end)'])
    """
    values = []
    for text in texts:
        values.append(_printed_value(text))
        if isinstance(values[-1], str) and text != END:
            return list(texts)
    return values


def compact_labels(values: Sequence[Any], noun: str) -> Labels:
    """Labels that take no memory if they are just the positions."""
    numbered = all(type(value) is int and value == at for at, value in enumerate(values))
    return Labels(len(values) if numbered else values, noun)


def same_labels(these: Sequence[Any], those: Sequence[Any]) -> bool:
    """Equal and of the same types: 1, 1.0 and True differ."""
    return list(these) == list(those) and list(map(type, these)) == list(map(type, those))


def implied_labels(texts: Sequence[str], noun: str) -> tuple[Labels, Ints]:
    """The labels that distinct texts stand for, and the position of each: whole numbers are put in order.

    >>> implied_labels(["10", "2"], "state")
    ([2, 10], array([1, 0]))
    """
    values = typed_values(texts)
    positions = np.arange(len(values))
    if all(type(value) is int for value in values):
        positions[np.argsort(np.array(values, dtype=np.int64))] = np.arange(len(values))
        values.sort()
        return compact_labels(values, noun), positions
    return Labels.distinct(values, noun) if isinstance(values[0], str) else Labels(values, noun), positions
