"""The look that all figures share. They are put together as plain dicts, which `plot` hands to Plotly."""

from __future__ import annotations

import math
import textwrap
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, TypeAlias

import numpy as np

from sojourn.plots.text import number, safe

Spec: TypeAlias = dict[str, Any]
Drawing: TypeAlias = dict[str, Any]  # a whole figure: its "data" and its "layout"

# Okabe and Ito's colours, which stay apart under the common kinds of colour blindness. Dashes and symbols back them up.
BLUE, VERMILION, GREEN, PURPLE, ORANGE, SKY = "#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9"
INK, GREY, FAINT = "#1F2933", "#66717E", "#E6E9ED"
COLOURS = (BLUE, VERMILION, GREEN, PURPLE, ORANGE, SKY, INK, GREY)
DASHES = ("solid", "9px,3px", "2px,2px", "9px,3px,2px,3px")
SYMBOLS = ("circle", "square", "diamond", "triangle-up", "x", "cross", "triangle-down", "star")
BAND = "rgba(0,114,178,0.18)"
SEQUENTIAL = [[0, "#F4F8FC"], [0.5, "#7DB7DE"], [1, "#08457E"]]
DIVERGING = [[0, "#A84300"], [0.25, "#F0A868"], [0.5, "#F7F7F7"], [0.75, "#7DB7DE"], [1, "#08457E"]]
# Black text can be read on all of these.
PALE = [[0, "#F7FAFD"], [1, "#56A5DC"]]
PALE_DIVERGING = [[0, "#EB9550"], [0.5, "#F7F7F7"], [1, "#56A5DC"]]
FONT = "Helvetica, Arial, 'Liberation Sans', sans-serif"

_NOTE_WIDTH = 56  # the characters that fit across a phone
_GAP = 84  # pixels between panels
MARGIN = 12

_AXIS = {
    "automargin": True, "gridcolor": FAINT, "zerolinecolor": "#B5BDC7", "zerolinewidth": 1, "linecolor": "#B5BDC7",
    "title": {"standoff": 8, "font": {"size": 13}}, "exponentformat": "power", "minexponent": 5,
    "separatethousands": True, "ticklabelstandoff": 3, "tickfont": {"size": 12},
}  # fmt: skip
TEMPLATE = {
    "layout": {
        "font": {"family": FONT, "size": 13, "color": INK},
        "paper_bgcolor": "white",
        "plot_bgcolor": "white",
        "colorway": COLOURS,
        "hovermode": "closest",
        "barmode": "overlay",
        "hoverlabel": {"bgcolor": "white", "font": {"family": FONT, "color": INK}, "namelength": -1},
        "legend": {"orientation": "h", "x": 0, "xref": "container", "y": 0, "yref": "container", "yanchor": "bottom"},
        "xaxis": _AXIS,
        "yaxis": _AXIS,
    }
}


@dataclass
class Panel:
    """Traces on one pair of axes. `right` is a second y axis, which carries a column of text."""

    traces: list[Spec]
    x: Spec
    y: Spec
    height: float = 290
    right: Spec | None = None
    notes: list[str] = field(default_factory=list)


def axis(title: str, **settings: Any) -> Spec:
    return {"title": {"text": title}, **settings}


def log_axis(title: str, *shown: Any, rising: bool = True, **settings: Any) -> Spec:
    """An axis for the positive numbers in `shown`, with few enough ticks. A level one has room for fewer."""
    values = np.concatenate([np.ravel(each) for each in shown]).astype(float)
    powers = np.log10(values[(values > 0) & np.isfinite(values)])
    low, high = (math.floor(powers.min()), math.ceil(powers.max())) if len(powers) else (0, 1)
    if len(powers) and np.ptp(powers) < 0.7:
        return axis(title, **settings)
    stride, leads = -(-(high - low) // (8 if rising else 6)), (1, 2, 5) if high - low <= 2 + rising else (1,)
    ticks = [float(f"{lead}e{power}") for power in range(low, min(high, 307) + 1, stride) for lead in leads]
    text = [f"{tick:,g}" if 1e-4 <= tick < 1e5 else _power(tick) for tick in ticks]
    return axis(title, type="log", tickvals=ticks, ticktext=text, **settings)


def _power(tick: float) -> str:
    lead, power = f"{tick:.0e}".split("e")
    return f"{lead}\N{MULTIPLICATION SIGN}" * (lead != "1") + f"10<sup>{number(int(power))}</sup>"


def stroke(place: int, width: float = 2.2) -> Spec:
    """The line of the series at a place among several."""
    return {"color": COLOURS[place % len(COLOURS)], "dash": DASHES[place % len(DASHES)], "width": width}


def figure(title: str, notes: Iterable[str], *panels: Panel, **layout: Any) -> Drawing:
    """Panels from top to bottom, under a title and some sentences. Those are plain text, and are made safe here."""
    sentences = dict.fromkeys([*notes, *(note for panel in panels for note in panel.notes)])
    lines = _lines(filter(None, sentences))
    top = 51 + 16 * len(lines)
    inner = sum(panel.height for panel in panels) + _GAP * (len(panels) - 1)
    data, axes = _stacked(panels, inner)
    entries = sum(bool(trace["showlegend"]) for trace in data)
    below = 44 * bool(panels[-1].x.get("title")) + (12 + 10 * entries if entries else 0)
    caption = {
        "text": safe(title), "font": {"size": 16, "weight": 600}, "x": 0, "xref": "container", "y": 1,
        "yref": "container", "yanchor": "top", "pad": {"l": MARGIN, "t": 14},
        # Plotly sets a subtitle of one line lower than the first of several.
        "subtitle": {"text": "<br>".join([*lines, " "]) if lines else "", "font": {"size": 12, "color": GREY}},
    }  # fmt: skip
    frame = {
        "template": TEMPLATE, "title": caption, "height": round(top + inner + below + MARGIN),
        "margin": {"l": MARGIN, "r": MARGIN, "t": top, "b": MARGIN}, "showlegend": entries > 0,
    }  # fmt: skip
    return {"data": data, "layout": frame | axes | layout}


def _lines(sentences: Iterable[str]) -> list[str]:
    """Safe lines that fit a phone, and that break between sentences where they can."""
    lines: list[str] = []
    for sentence in sentences:
        if lines and len(lines[-1]) + len(sentence) < _NOTE_WIDTH:
            lines[-1] += f" {sentence}"
        else:
            lines += textwrap.wrap(sentence, _NOTE_WIDTH)
    return list(map(safe, lines))


def _stacked(panels: tuple[Panel, ...], height: float) -> tuple[list[Spec], Spec]:
    data: list[Spec] = []
    axes: Spec = {}
    top = height
    for place, panel in enumerate(panels):
        own, other = str(place + 1) if place else "", len(panels) + place + 1
        on_axes = {"xaxis": f"x{own}", "yaxis": f"y{own}"}
        for trace in panel.traces:
            data.append({"showlegend": False} | trace | ({} if trace["type"] == "surface" else on_axes))
        axes[f"xaxis{own}"] = panel.x | {"anchor": f"y{own}"}
        axes[f"yaxis{own}"] = panel.y | {
            "anchor": f"x{own}",
            "domain": [max(top - panel.height, 0) / height, top / height],
        }
        if panel.right is not None:
            axes[f"yaxis{other}"] = panel.right | {"anchor": f"x{own}", "overlaying": f"y{own}", "side": "right"}
            # Plotly draws an axis only if a trace is on it.
            data.append({"type": "scatter", "showlegend": False, **on_axes, "yaxis": f"y{other}"})
        top -= panel.height + _GAP
    return data, axes
