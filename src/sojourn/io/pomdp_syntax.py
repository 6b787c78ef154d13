"""The grammar of Cassandra's `.pomdp` files."""

from __future__ import annotations

import itertools
import math
import re
from collections.abc import Iterator
from typing import NoReturn

import numpy as np

from sojourn.errors import LabelError, ModelError
from sojourn.io.overwrites import ANY, Overwrites
from sojourn.kernels.arrays import Floats
from sojourn.models.labels import Labels
from sojourn.models.validation import ROW_SUM_TOLERANCE

MOST_ENTRIES = 50_000_000  # probabilities in T or in O, once wildcards are expanded

_COMMENT = re.compile(r"#[^\r\n]*")
_NUMBER = re.compile(r"[+-]?([0-9]+(\.[0-9]*)?|\.[0-9]+)([eE][+-]?[0-9]+)?")
_LONE_SIGN = re.compile(r"([+-])(?<!\S.)[ \t]+(?=[0-9.])")  # a token of its own in Cassandra's grammar
_AXES = {"T": ("action", "state", "state"), "O": ("action", "state", "observation")}
_SETTINGS = ("discount", "values", "states", "actions", "observations", "start")
_END = "\n"  # no token can be this


def _split(text: str) -> list[str]:
    return _LONE_SIGN.sub(r"\1", _COMMENT.sub("", text).replace(":", " : ").replace("*", " * ")).split()


class Statements:
    """What a file says. `tables` has "T" by (a, s, s'), "O" by (a, s', o) and "R" by (a, s, s', o).

    A file without observations is an MDP, whose tables lack that axis.
    """

    def __init__(self, text: str, name: str, normalize: bool) -> None:
        self._text, self._name, self._normalize = text, name, normalize
        self._tokens, self._at = [*_split(text), _END, _END, _END], 0
        self.gamma: float | None = None
        self.sense = "max"
        self.labels: dict[str, Labels] = {}
        self.start: Floats | None = None
        self._renumbered: set[str] = set()  # nouns with names that are other numbers than their positions
        self._preamble()
        rewarded = ("action", "state", "state", "observation")
        self._axes = {
            name: [self.labels[noun] for noun in nouns if noun in self.labels]
            for name, nouns in (_AXES | {"R": rewarded}).items()
            if name != "O" or "observation" in self.labels
        }
        self.tables = {name: Overwrites(tuple(map(len, axes))) for name, axes in self._axes.items()}
        self._written = 0  # entries that keywords such as `identity` have stood for
        while self._peek() != _END:
            self._entry()

    def _fail(self, message: str, back: int = 0) -> NoReturn:
        """Blame the next token, or one `back` from it."""
        raise ModelError(f"{self._name}, line {self._line(self._at - back)}: {message}")

    def _line(self, position: int) -> int:
        counts = itertools.accumulate(len(_split(line)) for line in re.split(r"\r\n?|\n", self._text))
        position = min(position, len(self._tokens) - 4)
        return next(number for number, count in enumerate(counts, 1) if count > position)

    def _expected(self, what: str) -> NoReturn:
        found = "the end of the file" if self._peek() == _END else f"{self._peek()!r:.60}"
        self._fail(f"expected {what}, but found {found}.")

    def _peek(self, ahead: int = 0) -> str:
        return self._tokens[self._at + ahead]

    def _accept(self, token: str) -> bool:
        found = self._tokens[self._at] == token
        self._at += found
        return found

    def _colon(self) -> None:
        if not self._accept(":"):
            self._expected(f"':' after {self._peek(-1)!r}")

    def _words(self) -> Iterator[str]:
        """The tokens up to the next statement. Keywords are not reserved: only their colon makes them one."""
        while self._peek() not in (_END, ":") and self._peek(1) != ":":
            if self._peek() == "start" and self._peek(1) in ("include", "exclude") and self._peek(2) == ":":
                return
            self._at += 1
            yield self._peek(-1)

    def _preamble(self) -> None:
        seen: set[str] = set()
        start_at = None
        while (keyword := self._peek()) not in ("T", "O", "R", _END):
            if keyword not in _SETTINGS:
                self._expected("discount, values, states, actions, observations, start, T, O or R")
            if keyword in seen:
                self._fail(f"{keyword} is given twice. Keep one.")
            seen.add(keyword)
            self._at += 1
            if keyword == "start":  # read last, since it may name states that are declared below it
                start_at = self._at
                self._at += self._peek() in ("include", "exclude")
                self._colon()
                list(self._words())
            else:
                self._colon()
                self._setting(keyword)
        for missing in sorted({"states", "actions"} - seen, reverse=True):
            self._expected(f"'{missing}:' with their number or their names")
        n, width = len(self.labels["state"]), len(self.labels["action"])
        if n * width > MOST_ENTRIES or n * n * width * len(self.labels.get("observation", "o")) >= 2**63:
            self._fail(f"{n:,} states and {width:,} actions are past this format's limit. Build a sparse MDP.", 1)
        if start_at is not None:
            resume, self._at = self._at, start_at
            self.start, self._at = self._start(), resume

    def _setting(self, keyword: str) -> None:
        if keyword == "discount":
            self.gamma = self._number("the discount")
            if not 0 <= self.gamma <= 1:
                self._fail(f"the discount is {self.gamma}, but must lie in [0, 1].", 1)
        elif keyword == "values":
            self.sense = "min" if self._accept("cost") else "max"
            if self.sense == "max" and not self._accept("reward"):
                self._expected("reward or cost")
        else:
            self.labels[keyword[:-1]] = self._declared(keyword[:-1])

    def _declared(self, noun: str) -> Labels:
        names: dict[str, None] = {}
        for name in self._words():
            if name in names or name == "*":
                self._fail(f"{name!r:.60} cannot name this {noun}. Give each its own name, other than '*'.", 1)
            if name in _SETTINGS and names and self._begins_statement():
                self._fail(f"expected ':' after {name!r}. If it names a {noun}, put it on the line before.", 1)
            names[name] = None
        if not names:
            self._expected(f"the number of {noun}s, or their names")
        if len(names) == 1 and _NUMBER.fullmatch(only := next(iter(names))):
            if not (only.isdecimal() and len(only) < 12 and 0 < int(only) <= MOST_ENTRIES):
                self._fail(f"the number of {noun}s is {only:.60}. Give a whole number from 1 to {MOST_ENTRIES:,}.", 1)
            return Labels(int(only), noun)
        if any(name.isdecimal() and name != str(position) for position, name in enumerate(names)):
            self._renumbered.add(noun)
        return Labels(names, noun)

    def _begins_statement(self) -> bool:
        """Whether the last token begins a line that goes on, as a setting without its colon would."""
        before, own, after = (self._line(self._at + offset) for offset in (-2, -1, 0))
        return before < own == after

    def _start(self) -> Floats:
        states = self.labels["state"]
        excluding = self._accept("exclude")
        listed = excluding or self._accept("include")
        self._colon()
        first, words = self._at, list(self._words())
        self._at = first
        if not listed and words == ["uniform"]:
            return np.full(len(states), 1 / len(states))
        one_state = len(words) == 1 and words[0].isdecimal() and (len(states) > 1 or words == ["0"])
        if not (listed or one_state) and all(map(_NUMBER.fullmatch, words)):
            if len(words) != len(states):
                self._fail(f"start has {len(words):,} probabilities for {len(states):,} states. Give one each.", 1)
            weights = self._numbers(len(states), "start", chances=True)
            total = weights.sum()
            if not (0 < total < math.inf if self._normalize else abs(total - 1) <= ROW_SUM_TOLERANCE * 1.000001):
                self._fail(f"start sums to {total:.12g}, not 1. Correct it, or pass normalize=True to rescale it.", 1)
            return weights / total
        chosen = np.full(len(states), excluding)
        for _ in words:
            index = self._index(states)
            chosen[slice(None) if index == ANY else index] = not excluding
        if not chosen.any():
            self._fail("start leaves no state to begin in.", 1)
        return chosen / chosen.sum()

    def _index(self, labels: Labels) -> int:
        """A name, a number from 0, or the wildcard."""
        token = self._tokens[self._at]
        position = ANY if token == "*" else None if labels.default else labels.find(token)
        if position is None and token.isdecimal() and labels.noun not in self._renumbered:
            if len(token) > 18 or (position := int(token)) >= len(labels):
                self._fail(f"there is no {labels.noun} {token:.60}: they are numbered from 0 to {len(labels) - 1}.")
        elif position is None:
            if token in (":", _END):
                self._expected(f"the {labels.noun}, or '*'")
            try:
                position = labels.index(token[:200])
            except LabelError as error:
                self._fail(f"t{str(error)[1:]}")
        assert position is not None
        self._at += 1
        return position

    def _number(self, what: str, chance: bool = False) -> float:
        token = self._tokens[self._at]
        if not _NUMBER.fullmatch(token):
            self._expected(what)
        value = float(token)
        if not math.isfinite(value):
            self._fail(f"{token:.60} is beyond the range of float64.")
        if chance and (value < 0 or (value > 1 + ROW_SUM_TOLERANCE and not self._normalize)):
            self._fail(f"the probability is {token:.60}. Give a number from 0 to 1.")
        self._at += 1
        return value

    def _numbers(self, count: int, name: str, chances: bool) -> Floats:
        tokens = self._tokens[self._at : self._at + count]
        if len(tokens) == count and all(map(_NUMBER.fullmatch, set(tokens))):
            values = np.array(tokens, dtype=float)
            if np.isfinite(values).all() and not (chances and ((values < 0) | (values > 1)).any()):
                self._at += count
                return values
        return np.array([self._number(f"number {at + 1:,} of {count:,} for {name}", chances) for at in range(count)])

    def _entry(self) -> None:
        name = self._peek()
        if name not in self.tables:
            if name == "O":
                self._fail("O needs observations. Add 'observations:', with their number or names, above the entries.")
            surplus = " (the entry before has all its numbers)" if _NUMBER.fullmatch(name) else ""
            if name in _SETTINGS:
                self._fail(f"{name} comes after an entry. Put it above the first T, O or R.")
            self._expected(f"an entry that begins with T, O or R{surplus}")
        self._at += 1
        self._colon()
        axes, table = self._axes[name], self.tables[name]
        place = [self._index(axes[0])]
        while len(place) < len(axes) and self._accept(":"):
            place.append(self._index(axes[len(place)]))
        if len(place) == len(axes):
            table.assign(place, self._number("a reward") if name == "R" else self._number("a probability", True))
        elif len(place) + 2 < len(axes):
            self._expected("':' and a state, since R has no form for a whole action")
        elif name == "R" or not self._keyword(name, place):
            values = self._numbers(math.prod(table.shape[len(place) :]), f"this {name} entry", chances=name != "R")
            table.assign_block(place, np.flatnonzero(values), values[values != 0])

    def _keyword(self, name: str, place: list[int]) -> bool:
        """Read `uniform`, `identity` or `reset`, if one comes next."""
        table = self.tables[name]
        _, n, columns = table.shape
        if self._accept("uniform"):
            table.assign(place, 1 / columns)
            return True
        if self._accept("identity"):
            if len(place) != 1 or n != columns:
                self._fail("identity stands for a whole square matrix, and this is not one.", 1)
            positions, values = np.arange(n) * (n + 1), np.ones(n)
        elif self._accept("reset"):
            if len(place) != 2 or name != "T":
                self._fail("reset stands for one row of T, as in 'T: action : state reset'.", 1)
            start = np.full(n, 1 / n) if self.start is None else self.start
            positions, values = np.flatnonzero(start), start[start != 0]
        else:
            return False
        self._written += len(positions)
        if self._written > MOST_ENTRIES // 5:
            self._fail(f"identity and reset stand for more than {MOST_ENTRIES // 5:,} entries, which is the limit.", 1)
        table.assign_block(place, positions, values)
        return True
