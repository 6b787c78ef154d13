"""What a page is made of. All text is plain, and the template escapes it, except in a `Derivation`."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any, NamedTuple

from sojourn.plots.theme import Drawing


class Paragraph(NamedTuple):
    text: str
    style: str = ""  # "lead", "aside" or "refusal"


class Facts(NamedTuple):
    """Headline figures, by what they measure."""

    figures: dict[str, str]


class Verdicts(NamedTuple):
    """Each is a severity ("ok", "warning" or "error") and a message."""

    entries: list[tuple[str, str]]


class Table(NamedTuple):
    """Columns of finished text. Those named in `words` are set to the left, and the numbers to the right."""

    columns: dict[str, list[str]]
    words: tuple[str, ...] = ("State", "Action")
    caption: str = ""


class Figure(NamedTuple):
    drawing: Drawing
    description: str


class Printed(NamedTuple):
    """A model or a result as a notebook shows it."""

    thing: Any


class Stop(NamedTuple):
    """One position of the slider: a solve of its own, or the reason for its refusal."""

    gamma: str
    note: str
    values: list[str]
    bars: list[tuple[float, float]]  # where each begins and how long it is, in percent
    actions: list[str]
    changed: list[bool]


class Slider(NamedTuple):
    states: list[str]
    stops: list[Stop]
    first: int
    noun: str
    decides: bool


class Derivation(NamedTuple):
    """The states to choose from, each with its derivation in HTML. The first is open."""

    states: list[tuple[str, str]]


Block = Paragraph | Facts | Verdicts | Table | Figure | Printed | Slider | Derivation


@dataclass(frozen=True)
class Section:
    anchor: str
    title: str
    blocks: list[Block] = field(default_factory=list)
