"""Lines, bands and histograms that stay small however much they show, and that show infinite values as such."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from sojourn.errors import ModelError
from sojourn.kernels.arrays import Floats, Ints
from sojourn.models.labels import Labels
from sojourn.plots.text import MINUS, capital, counted, number
from sojourn.plots.theme import BAND, BLUE, COLOURS, INK, Panel, Spec, axis

MOST_LINES = len(COLOURS)
MOST_POINTS = 2000
_BINS = 40


def floats(values: Any) -> Floats:
    return np.asarray(values, dtype=float)


def numbers_of(labels: Labels) -> Floats:
    """Labels that are numbers, or tuples of one number."""
    return floats(labels if labels.default else list(labels)).reshape(len(labels))


def chosen(labels: Labels, states: Any, most: int) -> Ints:
    """The positions of the states that a user asked to see."""
    positions = labels.select(states)
    if not 0 < len(positions) <= most:
        raise ModelError(f"states names {counted(len(positions), 'state')}. This figure has room for 1 to {most}.")
    return positions


def largest(scores: Floats, count: int) -> Ints:
    """The positions of the `count` largest scores, from the largest down."""
    count = min(count, len(scores))
    top = np.sort(np.argpartition(-scores, count - 1)[:count])
    return top[np.argsort(-scores[top], kind="stable")]


def spaced(count: int, most: int) -> Ints:
    """At most `most` evenly spaced positions out of `count`, with both ends."""
    return np.linspace(0, count - 1, min(count, most)).round().astype(int)


def extent(*arrays: Any, pad: float = 0.06) -> tuple[float, float]:
    """An axis range that holds all the finite numbers."""
    values = np.concatenate([floats(each).ravel() for each in arrays])
    values = values[np.isfinite(values)]
    low, high = (float(values.min()), float(values.max())) if len(values) else (0.0, 0.0)
    room = pad * high - pad * low
    room = room if abs(room) > 1e-12 * abs(high) else abs(high) / 10 or 1.0
    limit = float(np.finfo(float).max)
    return max(low - room, -limit), min(high + room, limit)


def thinned(y: Floats) -> Ints:
    """The points that draw a long curve: its ends, and the lowest and highest of each stretch. No spike is lost."""
    if len(y) <= MOST_POINTS:
        return np.arange(len(y))
    length = -(-2 * len(y) // (MOST_POINTS - 2))
    stretches = np.pad(y, (0, -len(y) % length), mode="edge").reshape(-1, length)
    starts = length * np.arange(len(stretches))
    return np.unique(np.r_[0, len(y) - 1, starts + stretches.argmin(axis=1), starts + stretches.argmax(axis=1)])


def line(x: Any, y: Any, name: str, style: Spec, **settings: Any) -> Spec:
    """One curve; `name` is already safe. It breaks where it is infinite, which `infinities` then marks."""
    kept = thinned(y := floats(y))
    shown = np.where(np.isfinite(y[kept]), y[kept], np.nan)
    return {
        "type": "scatter", "x": np.asarray(x)[kept], "y": shown, "name": name, "line": style, "showlegend": True,
        "mode": "lines+markers" if np.isfinite(shown).sum() <= 12 else "lines", "marker": {"size": 6},
        "hovertemplate": "%{x}: %{y:.6~g}",
    } | settings  # fmt: skip


def rule(x: Any, y: Any, name: str, colour: str = INK, **settings: Any) -> Spec:
    """A straight line of reference."""
    style = {"color": colour, "width": 1.5, "dash": "5px,4px"}
    return line(x, y, name, style, mode="lines", hovertemplate=None, hoverinfo="name") | settings


def band(x: Any, lower: Any, upper: Any, name: str) -> Spec:
    """The area between two curves, where both are finite."""
    x, lower, upper = np.asarray(x), floats(lower), floats(upper)
    kept = np.union1d(thinned(lower), thinned(upper))
    kept = kept[np.isfinite(lower[kept]) & np.isfinite(upper[kept])]
    return {
        "type": "scatter", "x": np.r_[x[kept], x[kept[::-1]]], "y": np.r_[lower[kept], upper[kept[::-1]]],
        "fill": "toself", "fillcolor": BAND, "mode": "none", "name": name, "hoverinfo": "skip", "showlegend": True,
    }  # fmt: skip


def infinities(x: Any, curves: Floats, edges: tuple[float, float]) -> list[Spec]:
    """Arrowheads at the edges of a panel, wherever one of the curves (columns) is infinite."""
    traces = []
    for value, edge, symbol in ((-math.inf, edges[0], "triangle-down"), (math.inf, edges[1], "triangle-up")):
        places = np.asarray(x)[(curves == value).reshape(len(curves), -1).any(axis=1)]
        if len(places := places[spaced(len(places), 200)]):
            trace = {"type": "scatter", "x": places, "y": np.full(len(places), edge), "name": number(value)}
            marker = {"symbol": symbol, "size": 10, "color": INK}
            traces.append(trace | {"mode": "markers", "marker": marker, "showlegend": True, "hoverinfo": "x+name"})
    return traces


def count_infinite(values: Floats, noun: str) -> list[str]:
    """Sentences on the values that have no place on an axis."""
    counts = {
        "∞": np.isposinf(values).sum(),
        f"{MINUS}∞": np.isneginf(values).sum(),
        "Undefined": np.isnan(values).sum(),
    }
    return [f"{name} in {counted(int(count), noun)}." for name, count in counts.items() if count]


def histogram(values: Floats, name: str, noun: str, height: float = 290) -> Panel:
    """How many `noun`s have each value. It is counted here, so the figure holds only the bars."""
    finite = values[np.isfinite(values)]
    middles, width, counts = _binned(finite)
    bars = {
        "type": "bar", "x": middles, "y": counts, "width": width, "name": f"{noun}s",
        "marker": {"color": BLUE, "opacity": 0.75, "line": {"color": "white", "width": 0.5}},
        "hovertemplate": f"about %{{x:.4~g}}: %{{y:,}} {noun}s<extra></extra>",
    }  # fmt: skip
    across = axis(capital(name), **({"range": extent(middles)} if len(middles) == 1 else {}))
    up = axis(f"{capital(noun)}s", rangemode="tozero", **whole_ticks(int(counts.max(initial=0))))
    return Panel([bars], across, up, height, notes=count_infinite(values, noun))


def whole_ticks(span: float) -> Spec:
    """Keeps a short axis of counts from showing halves."""
    return {"dtick": 1} if span <= 6 else {}


def _binned(values: Floats) -> tuple[Floats, float, Ints]:
    if not len(values):
        return values, 1.0, np.zeros(0, dtype=int)
    low, high = float(values.min()), float(values.max())
    size = max(abs(low), abs(high))
    if high - low <= 1e-9 * size:
        return np.array([low]), (size or 10.0) / 100, np.array([len(values)])
    if size < 2**50 and (values == np.round(values)).all():  # bins of whole numbers must hold equally many of them
        width = math.ceil((high - low + 1) / _BINS)
        counts = np.bincount(((values - low) // width).astype(int))
        return floats(low + (width - 1) / 2 + width * np.arange(len(counts))), width, counts
    counts, edges = np.histogram(values / size, min(_BINS, 4 + math.isqrt(len(values))))
    return (edges[:-1] + edges[1:]) / 2 * size, float(edges[1] - edges[0]) * size, counts
