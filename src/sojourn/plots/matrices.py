"""Heat maps of tables, and curves of tables that run over time."""

from __future__ import annotations

import math
from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import numpy as np

from sojourn.errors import ModelError
from sojourn.kernels.arrays import Floats
from sojourn.models.finite import MarkovChain, Model
from sojourn.models.labels import Labels
from sojourn.models.matrices import is_sparse
from sojourn.models.results import LabelledMatrix
from sojourn.plots import marks
from sojourn.plots.quantities import payment
from sojourn.plots.text import GAMMA, accuracy, capital, counted, number, safe, told_apart
from sojourn.plots.theme import (
    BLUE,
    DIVERGING,
    FAINT,
    GREY,
    INK,
    PALE,
    PALE_DIVERGING,
    SEQUENTIAL,
    Drawing,
    Panel,
    Spec,
    axis,
    figure,
    stroke,
)
from sojourn.plots.vectors import along, named_ticks

_MOST_CELLS = 100  # along a side
_MOST_NAMED = 30
_MOST_WRITTEN = 8
_SHARES = ("probability", "count", "belief")  # tables whose columns add up to something
_TITLES = {"visits": "Expected visits", "q": "Action values", "count": "Counts", "value": "Values"}
_OVER_TIME = {
    "probability": "Distribution at each step", "count": "Cohort trace", "belief": "Belief at each step",
    "value": "Values at each step", "reward": "Rewards at each step",
}  # fmt: skip


def colouring(values: Floats, name: str, pale: bool = False) -> Spec:
    """A scale that is pale at zero if the numbers have both signs, and else darkens as they rise."""
    finite = values[np.isfinite(values)]
    low, high = float(finite.min(initial=math.inf)), float(finite.max(initial=-math.inf))
    diverging, sequential = (PALE_DIVERGING, PALE) if pale else (DIVERGING, SEQUENTIAL)
    scale: Spec = {"colorscale": diverging, "zmid": 0} if low < 0 < high else {"colorscale": sequential}
    if name in ("probability", "visits", "count", "belief"):
        scale |= {"zmin": 0, "zmax": max(high, 0) or 1}
    bar = {"title": {"text": capital(name), "side": "right"}, "thickness": 10, "outlinewidth": 0, "xpad": 4, "ypad": 0}
    return scale | {"colorbar": bar | {"exponentformat": "power", "tickfont": {"size": 11}}}


def cells(values: Floats, name: str, pale: bool = False, **settings: Any) -> list[Spec]:
    """A heat map, with the infinite cells in grey and marked as such. Cells that are NaN stay empty."""
    shared = {"type": "heatmap", "hoverongaps": False} | settings
    traces = [
        shared | colouring(values, name, pale) | {"z": np.where(np.isfinite(values), values, np.nan), "name": name}
    ]
    for value, shade in ((math.inf, "#8F8F8F"), (-math.inf, "#CFCFCF")):
        if (found := values == value).any():
            flat = {"z": np.where(found, 1, np.nan), "colorscale": [[0, shade], [1, shade]], "showscale": False}
            words = {"name": number(value), "hovertemplate": f"{number(value)}<extra></extra>", "showlegend": True}
            written = {"text": np.where(found, number(value), "").tolist()} if "texttemplate" in settings else {}
            traces.append(shared | flat | words | written)
    return traces


def heatmap_figure(table: LabelledMatrix, title: str | None = None, notes: Sequence[str] = ()) -> Drawing:
    if not math.prod(table.shape):
        raise ModelError(f"This table has shape {table.shape}, so there is nothing to draw.")
    title = title or _TITLES.get(table.name, capital(table.name))
    panel = heatmap(table.values, table.rows, table.columns, safe(table.name), table.error_bound)
    return figure(title, [*notes, accuracy(table.error_bound)], panel)


def absorption_figure(probabilities: LabelledMatrix) -> Drawing:
    return heatmap_figure(probabilities, "Where the chain ends up", ["A recurrent class goes by its first state."])


def heatmap(values: Any, rows: Labels, columns: Labels, name: str, error_bound: float = 0.0) -> Panel:
    """A cell per entry; or, in a large table, per block of neighbouring entries."""
    same = rows.noun == columns.noun
    titles = [
        f"{side} {labels.noun}" if same else capital(labels.noun) for side, labels in (("From", rows), ("To", columns))
    ]
    sizes = [-(-len(labels) // _MOST_CELLS) for labels in (rows, columns)]
    z = _block_means(values, *sizes)
    settings: Spec = {"hovertemplate": "%{z:.4~g}<extra></extra>"}
    if max(len(rows), len(columns)) <= _MOST_NAMED:
        hover = [
            [
                f"{safe(row)} → {safe(column)}: {number(cell, error_bound, 8)}"
                for column, cell in zip(columns, line, strict=True)
            ]
            for row, line in zip(rows, z, strict=True)
        ]
        settings = {"customdata": hover, "hovertemplate": "%{customdata}<extra></extra>", "xgap": 1, "ygap": 1}
        if len(columns) <= _MOST_WRITTEN:
            text = [[number(cell, error_bound, 3) if math.isfinite(cell) else "" for cell in line] for line in z]
            settings |= {"text": text, "texttemplate": "%{text}", "textfont": {"color": INK}, "pale": True}
    notes = [f"Each cell is the mean of {sizes[0]:,} by {sizes[1]:,} entries."] if max(sizes) > 1 else []
    up = _side(rows, sizes[0], titles[0], _MOST_NAMED) | {"autorange": "reversed"}
    across: Spec = _side(columns, sizes[1], titles[1], 14) | {
        "autotickangles": [0, -45, -90],
        "ticklabeloverflow": "allow",
    }
    slanted = 5 * min(max(map(len, across["ticktext"])), 14)  # room for the labels below, should they turn
    return Panel(cells(z, name, **settings), across, up, min(max(40 * len(z), 170), 480) + slanted, notes=notes)


def _side(labels: Labels, size: int, title: str, room: int) -> Spec:
    count = -(-len(labels) // size)
    places = np.arange(0, count, -(-count // (room if count <= 2 * room else 5)))
    ticks = named_ticks(places.tolist(), labels.take(places * size), 14 + 10 * (room == _MOST_NAMED))
    return axis(title, showgrid=False, zeroline=False, ticklabelstandoff=4, **ticks)


def _block_means(values: Any, height: int, width: int) -> Floats:
    if height == width == 1:
        return marks.floats(values.toarray() if is_sparse(values) else values)
    tops, lefts = np.arange(0, values.shape[0], height), np.arange(0, values.shape[1], width)
    widths = np.diff(lefts, append=values.shape[1])
    means = []
    with np.errstate(invalid="ignore", over="ignore"):
        for top in tops.tolist():
            strip = values[top : top + height]
            if is_sparse(strip):
                sums = np.bincount(strip.indices // width, strip.data, len(lefts))
            else:
                sums = np.add.reduceat(marks.floats(strip).sum(axis=0), lefts)
            means.append(sums / (widths * strip.shape[0]))
    return np.array(means)


def _transitions(model: Model) -> Panel:
    rows, layout = model.rows, model.layout
    if layout.actions is None and model.n_states <= _MOST_CELLS:
        return heatmap(model.P, model.states, model.states, "probability")
    if rows.n_pairs <= _MOST_NAMED:
        pairs = zip(model.states.take(rows.pair_states()), layout.action_labels(np.arange(rows.n_pairs)), strict=True)
        names = [f"{state}" if action is None else f"{state}, {action}" for state, action in pairs]
        panel = heatmap(model.P, Labels.distinct(names, "state and action"), model.states, "probability")
        panel.x["title"] = {"text": "To state"}
        return panel
    size = -(-model.n_states // _MOST_CELLS)
    count, starts = -(-model.n_states // size), rows.indptr[rows.offsets[np.r_[0 : model.n_states : size, -1]]]
    flows = np.array([np.bincount(rows.indices[a:b] // size, rows.p[a:b], count) for a, b in pairwise(starts)])
    firsts = Labels.distinct(model.states[::size])
    panel = heatmap(flows / flows.sum(axis=1, keepdims=True), firsts, firsts, "probability")
    panel.notes += [f"Moves between blocks of {size:,} states."] * (size > 1)
    panel.notes += ["All actions count alike."] * (layout.actions is not None)
    return panel


def matrix_figure(model: Model) -> Drawing:
    return figure("Transition probabilities", [], _transitions(model))


def overview_figure(model: Model) -> Drawing:
    """A model of any size, without solving it: where its moves go, and what they pay."""
    moves, noun = _transitions(model), "state" if model.layout.actions is None else "action"
    if isinstance(model, MarkovChain):
        spread = marks.histogram(marks.floats(np.diff(model.P.indptr)), "next states", noun, 140)
    else:
        spread = marks.histogram(model.r, f"expected {payment(model)} of a step", noun, 140)
    moves.height = 340
    moves.traces[0]["colorbar"] |= {"len": 0.62, "y": 1, "yanchor": "top"}
    return figure(
        f"{counted(model.n_states, 'state')}, {counted(model.rows.n_entries, 'transition')}", [], moves, spread
    )


def traces_figure(table: LabelledMatrix, *, states: Any = None) -> Drawing:
    title = _OVER_TIME.get(table.name, capital(table.name))
    return figure(title, [accuracy(table.error_bound)], curves(table, states))


def curves(table: LabelledMatrix, states: Any = None) -> Panel:
    """A curve per column. Of many, the largest and the sum of the rest if they are shares, and else their spread."""
    x, order = along(table.rows)
    y, columns = marks.floats(table.values), table.columns
    shown = np.arange(len(columns)) if states is None else marks.chosen(columns, states, 4 * marks.MOST_LINES)
    traces, notes = [], []
    if states is None and len(columns) > marks.MOST_LINES:
        if table.name in _SHARES:
            shown = np.sort(marks.largest(y.sum(axis=0), marks.MOST_LINES - 2))
            rest = np.maximum(y.sum(axis=1) - y[:, shown].sum(axis=1), 0)
            name = f"the other {len(columns) - len(shown):,}"
            traces = [marks.line(x, rest[order], name, {"color": GREY, "width": 3}, legendrank=2000)]
            notes = [f"The {len(shown)} fullest of {counted(len(columns), columns.noun)}."]
        else:
            shown, traces = shown[:0], _spread(x, y, order)
            notes = [f"The spread over {counted(len(columns), columns.noun)}."]
    for place, name in enumerate(told_apart(columns.take(shown), 24)):
        traces.append(marks.line(x, y[order, shown[place]], safe(name), stroke(place)))
    seen = y[:, shown] if len(shown) else np.c_[y.min(axis=1), y.max(axis=1)]
    traces += marks.infinities(x, seen[order], marks.extent(*(trace["y"] for trace in traces), []))
    across = discount_axis(x) if table.rows.noun == "gamma" else axis("Step", **marks.whole_ticks(x[-1] - x[0]))
    up = axis(capital(safe(table.name)), rangemode="tozero" if table.name in _SHARES else "normal")
    return Panel(traces, across, up, notes=notes)


def discount_axis(gammas: Floats) -> Spec:
    return axis(f"Discount {GAMMA}", range=marks.extent(gammas, pad=0.03))


def _spread(x: Floats, y: Floats, order: Any) -> list[Spec]:
    kept = marks.spaced(len(x), 200)
    levels = np.array([_quartiles(y[at]) for at in order[kept]]).T
    return [
        marks.band(x[kept], levels[0], levels[4], "lowest to highest") | {"fillcolor": FAINT},
        marks.band(x[kept], levels[1], levels[3], "middle half"),
        marks.line(x[kept], levels[2], "median", {"color": BLUE, "width": 2.2}),
    ]


def _quartiles(row: Floats) -> Floats:
    finite = row[np.isfinite(row)]
    return np.quantile(finite, [0, 0.25, 0.5, 0.75, 1], method="nearest") if len(finite) else np.full(5, np.nan)
