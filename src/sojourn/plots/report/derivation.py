"""The Bellman derivation as HTML, which needs no maths font and wraps on a phone."""

from __future__ import annotations

import re
from collections.abc import Sequence
from html import escape, unescape
from typing import Any

from sojourn.models.display import notebook_html, text_table
from sojourn.plots.report.subject import number
from sojourn.plots.text import spelled
from sojourn.teaching.documents import Text

_SYMBOLS = {
    r"\gamma": "\N{GREEK SMALL LETTER GAMMA}", r"\mathbb{E}": "E", r"\mid": "|", r"\sum": "∑", r"\max": "max",
    r"\min": "min", r" \, ": " ", r"\cdots": "⋯", r"\pi": "π", r"\,": "\N{NARROW NO-BREAK SPACE}", "'": "\N{PRIME}",
    "-": "\N{MINUS SIGN}",
}  # fmt: skip
_SCRIPT = re.compile(r"([_^])\{([^}]*)\}")
_VARIABLE = re.compile(r"(?<![A-Za-z])[A-DF-Za-z](?![A-Za-z])")


class Html(Text):
    """A label is escaped as it enters, so whatever reaches the other methods is already HTML."""

    times = "\N{MULTIPLICATION SIGN}"

    def label(self, label: Any) -> str:
        return escape(spelled(label))

    def number(self, value: Any, error_bound: float = 0.0) -> str:
        return number(value, error_bound)

    def formula(self, latex: str) -> str:
        for command, symbol in _SYMBOLS.items():
            latex = latex.replace(command, symbol)

        def script(match: re.Match[str]) -> str:
            tag = "sub" if match[1] == "_" else "sup"
            return f"<{tag}>{match[2]}</{tag}>"

        return _SCRIPT.sub(script, _VARIABLE.sub(r"<var>\g<0></var>", re.sub(r"([_^])(\w)", r"\1{\2}", latex)))

    def title(self, text: str) -> None:
        """The page has a heading of its own."""

    def step(self, number: int, heading: str, text: str) -> None:
        self.paragraph(f"<strong>{number}. {heading}.</strong> {text}")

    def paragraph(self, text: str) -> None:
        self._blocks.append(f"<p>{text}</p>")

    def equation(self, left: str, *rights: str) -> None:
        lines = "".join(f"<span>= {right}</span>" for right in rights)
        self._blocks.append(f'<div class="equation"><span>{left}</span><div>{lines}</div></div>')

    def table(self, header: Sequence[str], lines: Sequence[Sequence[str]]) -> None:
        plain = [list(map(unescape, line)) for line in lines]
        self._blocks.append(notebook_html(text_table(header, plain, len(lines))))
