"""Figures of one number per state: bars for a few states, a curve for ordered ones, a summary for any number."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from fractions import Fraction
from typing import Any

import numpy as np

from sojourn.kernels.arrays import Floats, Ints
from sojourn.models.labels import Labels
from sojourn.plots import marks
from sojourn.plots.quantities import Quantity, quantity_of
from sojourn.plots.text import action_names, capital, counted, folded, number, safe, told_apart
from sojourn.plots.theme import BLUE, GREY, INK, VERMILION, Drawing, Panel, Spec, axis, figure, stroke

MOST_BARS = 30
_MOST_CHOSEN = 200
_EXTREMES = 6
_CURVE_INTERVALS = 200  # each costs a solve
LABEL_WIDTH = 20
_REAL = (int, float, Fraction)


def values_figure(vector: Any, *, states: Any = None) -> Drawing:
    """Bars, or dots with intervals. Many states make a curve if their labels are numbers, and else a summary."""
    quantity = quantity_of(vector)
    n = len(quantity.labels)
    if states is not None or n <= MOST_BARS:
        shown = np.arange(n) if states is None else marks.chosen(quantity.labels, states, _MOST_CHOSEN)
        return figure(quantity.title, quantity.notes, bars(quantity, shown))
    ordered = n <= marks.MOST_POINTS or not quantity.labels.default  # positions alone need not mean an order
    if ordered and is_numeric(quantity.labels):
        return curve_figure(quantity)
    return summary_figure(quantity)


def summary_figure(vector: Any) -> Drawing:
    """The states at both extremes, over a histogram of all."""
    quantity = quantity_of(vector)
    values, noun = quantity.values, quantity.labels.noun
    if quantity.name in ("long-run share of time", "probability", "visits", "belief"):
        shown, which = marks.largest(values, 2 * _EXTREMES), "The highest"
    else:
        ends = np.r_[marks.largest(values, _EXTREMES), marks.largest(-values, _EXTREMES)[::-1]]
        shown, which = np.array(list(dict.fromkeys(ends.tolist()))), "The highest and lowest"
    notes = [*quantity.notes, f"{which} of {counted(len(values), noun)}, then all."]
    return figure(quantity.title, notes, bars(quantity, shown), marks.histogram(values, safe(quantity.name), noun, 170))


def is_numeric(labels: Labels) -> bool:
    """Whether the labels can be places on an axis."""
    if labels.default or not labels:
        return True
    bare: Iterable[Any] = labels
    if isinstance(labels[0], tuple):
        bare = (label[0] if isinstance(label, tuple) and len(label) == 1 else None for label in labels)
    return all(isinstance(each, _REAL) and -1e300 < each < 1e300 for each in bare)


def along(labels: Labels) -> tuple[Floats, Ints]:
    """Numeric labels in rising order, and their positions."""
    x = marks.numbers_of(labels)
    order = np.argsort(x, kind="stable")
    return x[order], order


def curve_figure(vector: Any) -> Drawing:
    """The values against the states' own numbers, over the action taken in each."""
    quantity = quantity_of(vector)
    x, order = along(quantity.labels)
    y, name = quantity.values[order], safe(quantity.name)
    traces = [marks.line(x, y, name, stroke(0), showlegend=False), *marks.infinities(x, y, marks.extent(y))]
    if quantity.limits:
        some = marks.spaced(len(x), _CURVE_INTERVALS)
        lower, upper = quantity.limits(order[some])
        edges = marks.extent(y, lower, upper)
        traces.insert(0, marks.band(x[some], np.clip(lower, *edges), np.clip(upper, *edges), "interval"))
        traces += marks.infinities(x[some], np.c_[lower, upper], edges)
    panels = [Panel(traces, axis(capital(quantity.labels.noun)), axis(capital(name)))]
    if quantity.policy is not None and quantity.policy.layout.actions is not None:
        panels.append(action_panel(x, quantity.policy.indices[order], quantity.policy.layout.actions, 130))
        panels[1].x["matches"] = "x"
    return figure(quantity.title, quantity.notes, *panels)


def action_panel(x: Floats, codes: Ints, actions: Labels, height: float) -> Panel:
    """Which action is taken along an axis of states. `codes` are positions in `actions`, or -1."""
    x, codes = x[codes >= 0], codes[codes >= 0]
    if is_numeric(actions):
        y, up = marks.numbers_of(actions)[codes], axis("Action")
        up |= marks.whole_ticks(float(np.ptp(y))) if len(y) and (y == y.round()).all() else {}
    else:
        used = np.unique(codes)
        y = marks.floats(np.searchsorted(used, codes))
        ticks = marks.spaced(len(used), int(height // 16))
        up = axis("Action", zeroline=False, **named_ticks(ticks, actions.take(used[ticks])))
    dots = marks.line(
        x, y, "action", stroke(1), mode="markers", showlegend=False, marker={"size": 5, "color": VERMILION}
    )
    return Panel([dots], axis("State"), up, height)


def named_ticks(places: Any, labels: Sequence[Any], most: int = LABEL_WIDTH) -> Spec:
    """Labels at numbered places. On an axis of categories, Plotly would merge 1 with "1" and read dates."""
    return {"tickmode": "array", "tickvals": list(places), "ticktext": list(map(safe, told_apart(labels, most)))}


def rows_axis(labels: Sequence[Any], title: str) -> Spec:
    """An axis with a row for each label, from the top down."""
    settings = {"range": [len(labels) - 0.5, -0.5], "showgrid": False, "zeroline": False, "fixedrange": True}
    text = ["<br>".join(map(safe, folded(label, LABEL_WIDTH, 2))) for label in labels]
    return axis(title, ticklabelstandoff=6, tickvals=list(range(len(labels))), ticktext=text, **settings)


def rows_height(rows: Spec) -> int:
    """The pixels that a `rows_axis` needs."""
    return 20 + len(rows["ticktext"]) * (36 if any("<br>" in text for text in rows["ticktext"]) else 26)


def bars(quantity: Quantity, shown: Ints) -> Panel:
    """A row per state, with its number and action in a column at the right, where they can hide nothing."""
    values, rows = quantity.values[shown], np.arange(len(shown))
    labels, actions = quantity.labels.take(shown), quantity.actions(shown)
    limits = quantity.limits(shown) if quantity.limits else None
    edges = room_for(np.r_[values, [0] if limits is None else limits.ravel()])
    exact = [quantity.text(at, 8) for at in shown]
    if limits is not None:
        exact = [f"{number(v)} [{number(low)}, {number(high)}]" for v, low, high in zip(values, *limits, strict=True)]
    hover = {"hovertext": [f"{safe(a)}: {b}" for a, b in zip(labels, exact, strict=True)], "hoverinfo": "text"}
    trace: Spec = {"x": np.where(np.isfinite(values), values, np.nan), "y": rows, "name": safe(quantity.name), **hover}
    if limits is None:
        colours = np.where(values < 0, VERMILION, BLUE).tolist()
        traces = [trace | {"type": "bar", "orientation": "h", "width": 0.66, "marker": {"color": colours}}]
        if (endless := np.isinf(values)).any():
            hatched = {"color": "white", "pattern": {"shape": "/", "fgcolor": GREY, "solidity": 0.25}}
            reach = np.clip(values[endless], *marks.extent(edges, pad=-0.07))
            traces.append(traces[0] | {"x": reach, "y": rows[endless], "marker": hatched, "hoverinfo": "skip"})
        traces += beyond(values, rows, edges)
    else:
        dots = {"type": "scatter", "mode": "markers", "marker": {"size": 9, "color": BLUE}}
        traces = [trace | dots | whiskers(trace["x"], limits, edges, BLUE)]
        traces += beyond(np.r_[values, limits.ravel()], np.tile(rows, 3), edges)
    column = [
        f"<b>{quantity.text(at)}</b>" + ("" if action is None else f"  {safe(name)}")
        for at, action, name in zip(shown, actions, action_names(actions, 12), strict=True)
    ]
    right = rows_axis(labels, "") | {"ticktext": column}
    left = rows_axis(labels, capital(quantity.labels.noun))
    notes = ["With the chosen actions."] if quantity.policy is not None else []
    return Panel(traces, axis(capital(safe(quantity.name)), range=edges), left, rows_height(left), right, notes)


def room_for(values: Floats) -> tuple[float, float]:
    """An axis range, with more room on a side where something is infinite."""
    usual, wide = marks.extent(values), marks.extent(values, pad=0.3)
    return (wide if np.isneginf(values).any() else usual)[0], (wide if np.isposinf(values).any() else usual)[1]


def whiskers(x: Floats, limits: Floats, edges: tuple[float, float], colour: str) -> Spec:
    """Intervals around `x`. An endless one runs to the side."""
    lower, upper = np.clip(limits, *edges)
    return {"error_x": {"array": upper - x, "arrayminus": x - lower, "color": colour, "width": 0}}


def beyond(values: Floats, rows: Any, edges: tuple[float, float], colour: str = INK) -> list[Spec]:
    """Arrowheads at the sides, in the rows whose values are infinite."""
    infinite = np.isinf(values)
    if not infinite.any():
        return []
    x = np.clip(values[infinite], *edges) - np.sign(values[infinite]) * (edges[1] / 30 - edges[0] / 30)
    symbols = np.where(values[infinite] > 0, "triangle-right", "triangle-left").tolist()
    trace = {"type": "scatter", "x": x, "y": rows[infinite], "mode": "markers"}
    hover = {"hovertext": list(map(number, values[infinite])), "hoverinfo": "text"}
    return [trace | hover | {"marker": {"symbol": symbols, "size": 11, "color": colour}, "cliponaxis": False}]
