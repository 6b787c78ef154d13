"""Prose, equations and tables in plain text, Markdown and LaTeX. In each, a user's label is only ever text."""

from __future__ import annotations

import re
import string
import textwrap
from collections.abc import Sequence
from fractions import Fraction
from typing import Any, ClassVar

from sojourn.models.display import printable, text_table
from sojourn.models.results import digits

_SIMPLE = re.compile(r"[A-Za-z0-9][A-Za-z0-9 ]{0,23}")
_MATHS = re.compile(r"\$(.+?)\$")
_PLAIN_SYMBOLS = {
    r"\gamma": "gamma",
    r"\mathbb{E}": "E",
    r"\mid": "|",
    r"\sum": "sum",
    r"\max": "max",
    r"\min": "min",
    r"\cdots": "...",
    r"\times": "*",
    r"\pi": "pi",
    r"\,": " ",
    r"\big": "",
    "_{s'}": "_s'",
    "^{-1}": "^-1",
}
_LATEX_ESCAPES = str.maketrans(
    {character: "\\" + character for character in "#$%&_{}"}
    | {"\\": r"\textbackslash{}", "^": r"\textasciicircum{}", "~": r"\textasciitilde{}", "<": r"\textless{}"}
    | {">": r"\textgreater{}", "|": r"\textbar{}", "[": "{[}", "]": "{]}", "*": "{*}", "-": "{-}", "`": "{`}"}
)
_MARKDOWN_ESCAPES = str.maketrans({character: "\\" + character for character in string.punctuation})


class Text:
    """Plain text. Formulas are written in LaTeX, between $ signs within prose, and turned into ASCII here."""

    times: ClassVar[str] = "*"

    def __init__(self) -> None:
        self._blocks: list[str] = []

    def __str__(self) -> str:
        return "\n\n".join(self._blocks)

    def label(self, label: Any) -> str:
        """A label in prose or in a table."""
        return printable(label)

    def symbol(self, label: Any, stand_in: str) -> str:
        """A label in an equation, or `stand_in` if it cannot safely appear there."""
        return self.label(label)

    def named(self, label: Any, stand_in: str) -> str:
        """A label, together with its stand-in if equations use that."""
        return self.label(label)

    def number(self, value: Any, error_bound: float = 0.0) -> str:
        return digits(value, error_bound, 6)

    def formula(self, latex: str) -> str:
        for command, plain in _PLAIN_SYMBOLS.items():
            latex = latex.replace(command, plain)
        return re.sub(" +", " ", latex)

    def prose(self, template: str, *labels: str) -> str:
        """Each <> in the template takes a finished label or number."""
        pieces = self._with_maths(template).split("<>")
        return "".join(piece + label for piece, label in zip(pieces, [*labels, ""], strict=True))

    def _with_maths(self, template: str) -> str:
        return _MATHS.sub(lambda match: self.formula(match[1]), template)

    def title(self, text: str) -> None:
        self._blocks.append(text)

    def step(self, number: int, heading: str, text: str) -> None:
        self.paragraph(f"{number}. {heading}. {text}")

    def paragraph(self, text: str) -> None:
        self._blocks.append(textwrap.fill(text, 100, break_long_words=False, break_on_hyphens=False))

    def equation(self, left: str, *rights: str) -> None:
        """left = the first right = the second ..., from finished formulas."""
        lines = [f"    {left if at == 0 else ' ' * len(left)} = {right}" for at, right in enumerate(rights)]
        self._blocks.append("\n".join(lines))

    def table(self, header: Sequence[str], lines: Sequence[Sequence[str]]) -> None:
        self._blocks.append(textwrap.indent(text_table(header, lines, len(lines)), "    "))


class _Typeset(Text):
    times = r"\times"
    _escapes: ClassVar[dict[int, str]]
    _display: ClassVar[tuple[str, str]]

    def label(self, label: Any) -> str:
        return super().label(label).translate(self._escapes)

    def symbol(self, label: Any, stand_in: str) -> str:
        # TeX, MathJax and KaTeX disagree on escapes within \text, so only labels that need none go there.
        return rf"\text{{{label}}}" if _SIMPLE.fullmatch(str(label)) else stand_in

    def named(self, label: Any, stand_in: str) -> str:
        return self.label(label) + ("" if _SIMPLE.fullmatch(str(label)) else f" (${stand_in}$)")

    def number(self, value: Any, error_bound: float = 0.0) -> str:
        if isinstance(value, Fraction) and value.denominator != 1:
            return rf"{'-' * (value < 0)}\tfrac{{{abs(value.numerator)}}}{{{value.denominator}}}"
        text = super().number(value, error_bound).replace("inf", r"\infty").replace("nan", r"\text{undefined}")
        return re.sub(r"e\+?(-?)0*(\d+)", r" \\cdot 10^{\1\2}", text)

    def formula(self, latex: str) -> str:
        return latex

    def _with_maths(self, template: str) -> str:
        return template

    def paragraph(self, text: str) -> None:
        self._blocks.append(text)

    def equation(self, left: str, *rights: str) -> None:
        body = left + " \\\\\n".join(f" &= {right}" for right in rights)
        self._blocks.append("\n".join([self._display[0], r"\begin{aligned}", body, r"\end{aligned}", self._display[1]]))


class Markdown(_Typeset):
    """GitHub's and Jupyter's Markdown, with maths between $ signs."""

    # Jupyter looks for maths before it reads escapes, so a $ has to be an entity.
    _escapes = _MARKDOWN_ESCAPES | {ord(character): f"&#{ord(character)};" for character in "$\\()[]<>&|"}
    _display = ("$$", "$$")

    def title(self, text: str) -> None:
        self._blocks.append(f"### {text}")

    def step(self, number: int, heading: str, text: str) -> None:
        self.paragraph(f"**{number}. {heading}.** {text}")

    def table(self, header: Sequence[str], lines: Sequence[Sequence[str]]) -> None:
        rule = [":--", *["--:"] * (len(header) - 1)]
        self._blocks.append("\n".join(f"| {' | '.join(line)} |" for line in [header, rule, *lines]))


class Latex(_Typeset):
    """A fragment for a document that loads amsmath and amssymb."""

    _escapes = _LATEX_ESCAPES
    _display = (r"\[", r"\]")

    def title(self, text: str) -> None:
        self._blocks.append(rf"\subsection*{{{text}}}")

    def step(self, number: int, heading: str, text: str) -> None:
        self.paragraph(rf"\paragraph{{{number}. {heading}.}} {text}")

    def table(self, header: Sequence[str], lines: Sequence[Sequence[str]]) -> None:
        head, *body = (" & ".join(line) + r" \\" for line in [header, *lines])
        columns = "l" + "r" * (len(header) - 1)
        opening, closing = rf"\begin{{center}}\begin{{tabular}}{{{columns}}}", r"\end{tabular}\end{center}"
        self._blocks.append("\n".join([opening, head, r"\hline", *body, closing]))
