"""The numbers, labels and mappings in a YAML or JSON tree, each read with the route that leads to it."""

from __future__ import annotations

import re
from collections.abc import Collection
from typing import Any

import numpy as np

from sojourn.errors import ModelError
from sojourn.io.spelling import compact_labels, implied_labels, label_text, number_text, spelled_number, tidy
from sojourn.io.stored_labels import restored_label
from sojourn.io.trees import Plain, Route, keyword
from sojourn.kernels.arrays import Ints
from sojourn.models.labels import Labels
from sojourn.models.numbers import Number
from sojourn.models.validation import Fault


class Misplaced(Exception):
    """Something wrong at a route, whose line is looked up only then."""

    def __init__(self, route: Route, complaint: str, faults: tuple[Fault, ...] = ()) -> None:
        self.route, self.complaint, self.faults = route, complaint, faults


def is_empty(value: Any) -> bool:
    return value is None or (isinstance(value, Plain) and value in ("", "~", "null", "Null", "NULL"))


def wrong(value: Any, route: Route, expected: str) -> Misplaced:
    kinds: dict[type, str] = {dict: "a mapping", list: "a list"}
    kind = kinds.get(type(value), "empty" if is_empty(value) else f"{value!r:.60}")
    where = " > ".join(str(step) for step in route if isinstance(step, str)) or "the file"
    return Misplaced(route, f"{where if where.isprintable() else repr(where)} is {kind}. Expected {expected}.")


def read_mapping(value: Any, route: Route, expected: str) -> dict[str, Any]:
    if is_empty(value):
        return {}
    if not isinstance(value, dict):
        raise wrong(value, route, expected)
    return value


def read_number(value: Any, route: Route) -> Number:
    text = value if isinstance(value, str) else ""
    number = spelled_number(re.sub(r"(?<=\d)_(?=\d)", "", text) if "_" in text else text)  # as in 1_000
    if number is None:
        raise wrong(value, route, "a number, such as 0.25, 25% or 1/4" + _number_hint(value, route))
    if "," in value and (other := spelled_number(value, ",")) is not None:
        raise wrong(value, route, f"{number_text(number)} or {number_text(other)}, whichever is meant, with no comma")
    return number


def _number_hint(value: Any, route: Route) -> str:
    """What the YAML parser made of the usual slips."""
    key = str(route[-1])
    if is_empty(value) and ":" in key:
        return ". Put a space after the colon"
    if (is_empty(value) and key.isdecimal()) or (isinstance(value, str) and spelled_number(value, ",") is not None):
        return ". Write numbers without commas"
    return ""


def read_keywords(value: Any, known: Collection[str], route: Route, expected: str) -> dict[str, Any]:
    """A mapping whose keys are among the `known` ones, in any case or spacing."""
    table = {}
    for key, item in read_mapping(value, route, expected).items():
        word = key if key in known else keyword(key)
        if word not in known:
            raise Misplaced((*route, key), f"the key {key!r:.60} is unknown. {_key_hint(word, known)}")
        if word in table:
            raise Misplaced((*route, key), f"the key {key!r} is repeated. Give each once.")
        table[word] = item
    return table


def _key_hint(word: str, known: Collection[str]) -> str:
    import difflib

    meant = "gamma" if re.fullmatch(r"discount.?(factor)?", word) else word[:50]  # a discount is no discount_rate
    close = difflib.get_close_matches(meant, known, n=1)
    return f"Did you mean {close[0]!r}?" if close else f"Expected {', '.join(known)}."


def _scalar_label(value: Any) -> Any:
    if isinstance(value, Plain):
        return int(value) if re.fullmatch(r"0|-?[1-9][0-9]{0,4000}", value) else str(value)
    return value if isinstance(value, str) else {True: "true", False: "false", None: "null"}[value]


def _label(value: Any, route: Route) -> Any:
    try:
        return restored_label(value, _scalar_label)
    except ModelError as error:
        raise Misplaced(route, str(error)) from None


class Names:
    """The states or actions of a document: those that it lists, or else those that it mentions."""

    def __init__(self, tree: dict[str, Any], noun: str) -> None:
        self.noun = noun
        self.codes: dict[str, int] = {}
        self.listed: list[Any] | None = None
        self.quoted = False
        key = noun + "s"
        if is_empty(tree.get(key)):
            return
        if not isinstance(tree[key], list):
            raise wrong(tree[key], (key,), "a list of labels")
        self.listed = [_label(item, (key, at)) for at, item in enumerate(tree[key])]
        for at, label in enumerate(self.listed):
            if self.codes.setdefault(tidy(label_text(label)), at) != at:
                raise Misplaced((key, at), f"the {noun} {label!r} is repeated. Give each once.")

    def add(self, text: str, route: Route) -> int:
        if self.listed is not None:
            return self.code(text, route)
        if not (key := tidy(text)):
            raise Misplaced(route, f"a {self.noun} has no name. Expected a label.")
        return self.codes.setdefault(key, len(self.codes))

    def add_keys(self, table: dict[str, Any], route: Route) -> list[int]:
        """Keys that differ only in spaces or in how accents are stored are repeats."""
        known = self.codes
        codes = [known[key] if key in known else self.add(key, (*route, key)) for key in table]
        if len(set(codes)) < len(codes):
            firsts: dict[int, str] = {}
            key = next(key for key, code in zip(table, codes, strict=True) if firsts.setdefault(code, key) != key)
            raise Misplaced((*route, key), f"the key {key!r} is repeated. Give each once.")
        return codes

    def code(self, value: Any, route: Route) -> int:
        text = value if isinstance(value, str) else label_text(_label(value, route))
        code = self.codes.get(tidy(text))
        if code is None:
            try:
                Labels(list(self.codes), self.noun).index(str(text))
            except ModelError as error:
                raise Misplaced(route, str(error)) from None
        return code or 0

    def labels(self) -> tuple[Labels, Ints]:
        """The labels, and the position among them of each code."""
        if self.listed is not None or self.quoted:
            values = list(map(str, self.codes)) if self.listed is None else self.listed
            return compact_labels(values, self.noun), np.arange(len(values))
        return implied_labels(list(map(str, self.codes)), self.noun)
