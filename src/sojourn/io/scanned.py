"""A model checker's text file: its header line by line, and the words that a scan of the rest finds."""

from __future__ import annotations

import codecs
import math
import re
from collections.abc import Mapping
from fractions import Fraction
from pathlib import Path

import numpy as np

from sojourn.errors import ModelError
from sojourn.io.text import read_bytes
from sojourn.kernels import scanning
from sojourn.kernels.arrays import Array, Floats, Ints, index_type
from sojourn.models.numbers import as_typed

MOST_EXACT = 500_000  # numbers that are kept as fractions; rational arithmetic takes no more
_MANY_WORDS = 200_000  # numbers whose parsing takes as long as loading Polars

_RATIO = re.compile(rb"([+-]?[0-9]{1,1000}) ?/ ?(0*[1-9][0-9]{0,999})")
_UNSOLVED = {
    "CTMC": "a continuous-time Markov chain", "CTMDP": "a continuous-time decision process",
    "MA": "a Markov automaton", "MARKOV AUTOMATON": "a Markov automaton", "SMG": "a stochastic game",
    "S2PG": "a stochastic game", "STPG": "a stochastic game", "CSG": "a stochastic game",
    "LTS": "a transition system without probabilities", "PTA": "a timed automaton",
    "IDTMC": "an interval model", "IMDP": "an interval model", "IPOMDP": "an interval model",
    "POMDP": "a partially observable model",
}  # fmt: skip


class Lines:
    """UTF-8 text that ends with a newline, with a place in it. `line` is the number of the last line read."""

    def __init__(self, path: Path) -> None:
        data = read_bytes(path).removeprefix(codecs.BOM_UTF8)
        self.path, self.data = path, data if data.endswith(b"\n") else data + b"\n"
        self.at = self.line = 0
        self.n_lines = self.data.count(b"\n")

    def error(self, problem: str, line: int | None = None) -> ModelError:
        return ModelError(f"{self.path}, line {self.line if line is None else line}: {problem}")

    def expected(self, what: str, line: int | None = None) -> ModelError:
        """The refusal of a line, which it quotes."""
        line = self.line if line is None else int(line)
        ends = np.flatnonzero(np.frombuffer(self.data, np.uint8) == ord("\n"))
        if line > len(ends):
            return self.error(f"expected {what}, but the file ends. It may be cut short.", len(ends))
        found = self.data[ends[line - 2] + 1 if line > 1 else 0 : ends[line - 1]][:80]
        return self.error(f"expected {what}, but found {found.decode(errors='replace').strip()!r}.", line)

    def text(self, data: bytes, line: int) -> str:
        try:
            return data.decode()
        except UnicodeError:
            raise self.expected("text in UTF-8", line) from None

    def next_line(self, what: str) -> str:
        begin, self.line = self.at, self.line + 1
        if begin == len(self.data):
            raise self.expected(what)
        self.at = self.data.index(b"\n", begin) + 1
        return self.text(self.data[begin : self.at], self.line).rstrip("\r\n")

    def decides(self, kind: str) -> bool:
        """Whether a model of the type that this line names has actions."""
        kind = kind.strip().upper()
        if kind in _UNSOLVED:
            remedy = "Export a DTMC or an MDP" + ("; a POMDP is read from a .pomdp file" * (kind == "POMDP"))
            raise self.error(f"the model type is {kind}, {_UNSOLVED[kind]}, which is not read. {remedy}.")
        if kind not in ("DTMC", "MDP"):
            raise self.expected("the model type DTMC or MDP")
        return kind == "MDP"

    def table(self, columns: int) -> Ints:
        """Room for something about every line. What is not filled is never paged in."""
        return np.empty((columns, self.n_lines + 3), dtype=index_type(2 * len(self.data)))


class Words:
    """The distinct words of one kind that a scan met, by code. Code 0 stands for none."""

    def __init__(self, source: Lines) -> None:
        self._source = source
        starts, self._lines = source.table(2)
        starts[:2], self._lines[0] = (0, 1), 0
        self._text, self._count = np.empty(len(source.data) + 2, dtype=np.uint8), np.ones(1, dtype=np.int64)
        self._text[0] = ord("\n")
        self.room = self._text, starts, self._lines, np.zeros(scanning.SLOTS, dtype=starts.dtype), self._count

    def line(self, code: int) -> int:
        """Where a word was first met."""
        return int(self._lines[code])

    def _joined(self) -> bytes:
        return self._text[: self.room[1][self._count[0]] - 1].tobytes()

    def _split(self) -> list[bytes]:
        return self._joined().split(b"\n")

    def texts(self) -> list[str]:
        return [self._source.text(word, self.line(code)) for code, word in enumerate(self._split())]

    def numbers(self, uses: int, placeholders: Mapping[bytes, bytes] | None = None) -> Array:
        """The words as finite numbers, and 0 for none. They are floats, unless a ratio would be lost in one."""
        if self._count[0] > _MANY_WORDS and (plain := self._plain_floats()) is not None:
            return plain
        words = self._split()
        words[0] = b"0"
        if placeholders:
            words = [placeholders.get(word, word) for word in words]
        try:
            values: Floats = np.fromiter(map(float, words), dtype=np.float64, count=len(words))
            if np.isfinite(values).all():
                return values
        except ValueError:
            pass
        exact = [self._number(word, code) for code, word in enumerate(words)]
        lost = uses <= MOST_EXACT and any(type(x) is Fraction and as_typed(float(x)) != x for x in exact)
        return np.array(exact, dtype=object if lost else np.float64)

    def _plain_floats(self) -> Floats | None:
        """Through Polars, which makes no object of each word. None unless every one is a finite decimal."""
        import polars as pl

        words = pl.Series(["0" + self._joined().decode(errors="replace")]).str.split("\n")[0]
        values = words.cast(pl.Float64, strict=False).to_numpy()
        return values if np.isfinite(values).all() else None

    def _number(self, word: bytes, code: int) -> float | Fraction:
        try:
            ratio = _RATIO.fullmatch(word)
            number = Fraction(int(ratio[1]), int(ratio[2])) if ratio else float(word)
            if math.isfinite(number) and (float(number) or not number):
                return number
        except (ValueError, OverflowError):
            pass
        what = "a finite number or a ratio" + " (interval models are not read)" * word.startswith(b"[")
        raise self._source.expected(what, self.line(code))
