"""How results show themselves. A class writes only its `repr`, and the HTML form follows from that."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property
from html import escape
from typing import Any


def printable(label: Any) -> str:
    """A label as text that cannot steer a terminal or break a line."""
    text = str(label)
    return text if text.isprintable() else repr(text)


class _Table(str):
    """Aligned text that remembers its cells."""

    cells: list[list[str]]


class _Stack(str):
    """Text that remembers the pieces that it was joined from."""

    parts: tuple[str, ...]


def text_table(header: Sequence[str], lines: Sequence[Sequence[str]], total: int) -> str:
    """Aligned columns, with a mark in the middle if `lines` are only the ends of `total`."""
    cells = [list(map(printable, row)) for row in (header, *lines)]
    if total > len(lines):
        cells.insert(1 + len(lines) // 2, ["..."] * len(header))
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    padded = ([row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])] for row in cells)
    table = _Table("\n".join("  ".join(row).rstrip() for row in padded))
    table.cells = cells
    return table


def stacked(*parts: str) -> str:
    """Lines and tables, one under another. Unlike in an f-string, the tables stay tables in HTML."""
    stack = _Stack("\n".join(parts))
    stack.parts = parts
    return stack


def notebook_html(text: str) -> str:
    """The HTML form of a `repr`. The classes keep MathJax from reading a label's $ signs."""
    return f'<div class="sojourn tex2jax_ignore mathjax_ignore">{_markup(text)}</div>'


def _markup(text: str) -> str:
    if isinstance(text, _Stack):
        return "".join(map(_markup, text.parts))
    if isinstance(text, _Table):
        header, *lines = text.cells
        body = "".join(_row("td", line) for line in lines)
        return f"<table><thead>{_row('th', header)}</thead><tbody>{body}</tbody></table>"
    return f'<p style="white-space:pre-wrap">{escape(text)}</p>' if text else ""


def _row(tag: str, cells: list[str]) -> str:
    sides = ["left", *["right"] * (len(cells) - 1)]
    tagged = (
        f'<{tag} style="text-align:{side}">{escape(cell)}</{tag}>' for side, cell in zip(sides, cells, strict=True)
    )
    return f"<tr>{''.join(tagged)}</tr>"


class Shown:
    """A result. Its HTML form is that of its `repr`, so the two never differ, and a public attribute is set once."""

    def __setattr__(self, name: str, value: Any) -> None:
        if name[0] != "_" and (name in self.__dict__ or isinstance(getattr(type(self), name, None), cached_property)):
            self.__delattr__(name)
        object.__setattr__(self, name, value)

    def __delattr__(self, name: str) -> None:
        raise AttributeError(f"A result never changes, so {name} cannot. Keep your own value in a variable.")

    def _repr_html_(self) -> str:
        return notebook_html(repr(self))
