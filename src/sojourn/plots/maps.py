"""Values and actions over a plane: of states, or of states and time."""

from __future__ import annotations

from typing import Any

import numpy as np

from sojourn.errors import ModelError
from sojourn.kernels.arrays import Floats, Ints
from sojourn.models.labels import Labels
from sojourn.models.policies import Policy
from sojourn.plots import marks
from sojourn.plots.lattices import Lattice, arrows, lattice_of, natural_lattice
from sojourn.plots.matrices import cells, colouring
from sojourn.plots.quantities import Quantity, quantity_of
from sojourn.plots.text import capital, counted, safe, told_apart
from sojourn.plots.theme import COLOURS, GREY, INK, Drawing, Panel, Spec, axis, figure
from sojourn.plots.vectors import MOST_BARS, action_panel, along, bars, is_numeric, named_ticks, rows_axis, rows_height
from sojourn.solvers.horizon import Plan

_MOST_CELLS = 120  # along a side
_MOST_ARROWS = 16
_MOST_WRITTEN = 8
_MOST_HOVERED = 2500
_FILLS = ("#0072B2", "#E69F00", "#56B4E9", "#1F2933", "#F0E442", "#CC79A7", "#009E73", "#D55E00")  # dark, light, ...


def _sampled(lattice: Lattice, most: int) -> tuple[Ints, Floats, Floats]:
    """Every so many of the rows and columns."""
    down, across = (slice(step // 2, None, step) for step in (-(-side // most) for side in lattice.cells.shape))
    return lattice.cells[down, across], lattice.x[across], lattice.y[down]


def _plane(lattice: Lattice, traces: list[Spec]) -> Panel:
    height, width = lattice.cells.shape
    bare = {"showgrid": False, "zeroline": False, "constrain": "domain"}
    across, up = axis(lattice.titles[0], **bare), axis(lattice.titles[1], **bare)
    tall = 320.0
    for side, values, rising in ((across, lattice.x, True), (up, lattice.y, not lattice.downwards)):
        half = np.diff(values)[[0, -1]] / 2 if len(values) > 1 else (0.5, 0.5)
        side["range"] = [values[0] - half[0], values[-1] + half[1]][:: 1 if rising else -1]
        side |= {"dtick": 1} if lattice.board and len(values) <= 12 else {}
    if lattice.board:
        tall = min(max(min(56, 480 / width) * height, 120), 380)
    notes = [lattice.note]
    shown, x, y = _sampled(lattice, _MOST_CELLS)
    if (shown < 0).any():
        walls = {"type": "heatmap", "x": x, "y": y, "z": np.where(shown < 0, 1, np.nan), "hoverinfo": "skip"}
        traces = [*traces, walls | {"colorscale": [[0, GREY], [1, GREY]], "showscale": False}]
        notes.append("Dark grey cells are no state.")
    if max(height, width) > _MOST_CELLS:
        notes.append(f"Evenly spaced cells of a grid of {height:,} by {width:,}.")
    return Panel(traces, across, up, tall, notes=notes)


def map_figure(vector: Any, *, shape: Any = None, at: Any = None) -> Drawing:
    """Values as colours, under arrows for the policy."""
    quantity = quantity_of(vector)
    lattice = lattice_of(quantity.labels, quantity.model, shape, at)
    shown, x, y = _sampled(lattice, _MOST_CELLS)
    z, name = np.where(shown >= 0, quantity.values[shown], np.nan), safe(quantity.name)
    settings: Spec = {"x": x, "y": y, "hovertemplate": "%{x}, %{y}: %{z:.6~g}<extra></extra>"}
    if shown.size <= _MOST_HOVERED:
        hover = np.reshape(_described(quantity, shown.ravel()), shown.shape).tolist()
        settings |= {"customdata": hover, "hovertemplate": "%{customdata}<extra></extra>"}
    if lattice.board and max(shown.shape) <= MOST_BARS:
        settings |= {"xgap": 1, "ygap": 1}
    panel = _plane(lattice, [*cells(z, name, pale=True, **settings), _writing(quantity, lattice)])
    if quantity.policy is not None and quantity.model is not None:
        panel.notes.append("Arrows show where the chosen actions tend to lead.")
    return figure(quantity.title, quantity.notes, panel)


def _described(quantity: Quantity, positions: Ints) -> list[str]:
    return [
        f"{safe(quantity.labels[at])}: {quantity.text(at, 8)}" + ("" if action is None else f"<br>{safe(action)}")
        for at, action in zip(positions.tolist(), quantity.actions(positions), strict=True)
    ]


def _writing(quantity: Quantity, lattice: Lattice) -> Spec:
    """The arrow of each cell, and its number where there is room."""
    shown, x, y = _sampled(lattice, _MOST_ARROWS)
    rows, columns = np.nonzero(shown >= 0)
    positions, roomy = shown[rows, columns], max(lattice.cells.shape) <= _MOST_WRITTEN
    text = [""] * len(positions)
    if quantity.policy is not None and quantity.model is not None:
        text = arrows(quantity.model, lattice, quantity.policy.pairs[positions])
    if roomy:
        most = 3 if shown.shape[1] <= 5 else 2
        numbers = [f'<span style="font-size:11px">{quantity.text(at, most)}</span>' for at in positions]
        text = ["<br>".join(filter(None, lines)) for lines in zip(text, numbers, strict=True)]
    words = {"text": text, "textfont": {"size": 19 if roomy else 14, "color": INK}, "hoverinfo": "skip"}
    return {"type": "scatter", "name": "cells", "mode": "text", "x": x[columns], "y": y[rows], **words}


def surface_figure(vector: Any, *, shape: Any = None, at: Any = None) -> Drawing:
    quantity = quantity_of(vector)
    lattice = lattice_of(quantity.labels, quantity.model, shape, at)
    rows, columns = (marks.spaced(side, _MOST_CELLS) for side in lattice.cells.shape)
    shown, name = lattice.cells[np.ix_(rows, columns)], safe(quantity.name)
    z = np.where((shown >= 0) & np.isfinite(quantity.values[shown]), quantity.values[shown], np.nan)
    trace: Spec = {"type": "surface", "x": lattice.x[columns], "y": lattice.y[rows], "z": z, "name": name}
    trace |= {"colorscale": "Viridis", "showscale": False}
    titles = zip("xyz", (*lattice.titles, capital(name)), strict=True)
    scene: Spec = {
        f"{side}axis": axis(title, nticks=5, gridcolor="#C9CFD6", tickfont={"size": 11}) for side, title in titles
    }
    camera = {"eye": {"x": -1.45, "y": -1.55, "z": 0.85}, "center": {"x": -0.08, "y": 0.08, "z": -0.12}}
    scene |= {"camera": camera, "aspectmode": "manual", "aspectratio": {"x": 1, "y": 1, "z": 0.7}}
    notes = [*quantity.notes, lattice.note, *marks.count_infinite(quantity.values, "state")]
    hidden = {"visible": False}
    return figure(quantity.title, notes, Panel([trace], hidden, hidden, 320), scene=scene)


def _action_cells(codes: Ints, actions: Labels, x: Any, y: Any) -> list[Spec]:
    """A colour for each of a few actions, or a scale for many. `codes` is -1 where there is no action."""
    used, shared = np.unique(codes[codes >= 0]), {"type": "heatmap", "x": x, "y": y, "hoverongaps": False}
    if len(used) <= len(COLOURS):
        traces = []
        for code, name, fill in zip(used.tolist(), told_apart(actions.take(used), 24), _FILLS, strict=False):
            flat = {"z": np.where(codes == code, 1, np.nan).astype("f4"), "colorscale": [[0, fill], [1, fill]]}
            words = {"name": safe(name), "hoverinfo": "name", "showlegend": True, "showscale": False}
            traces.append(shared | flat | words)
        return traces
    numeric = is_numeric(actions)
    z = np.where(codes >= 0, marks.numbers_of(actions)[codes] if numeric else np.searchsorted(used, codes), np.nan)
    trace: Spec = shared | colouring(z, "action") | {"z": z, "hoverinfo": "x+y+z" if numeric else "x+y"}
    if not numeric:
        ticks = marks.spaced(len(used), 8)
        trace["colorbar"] |= named_ticks(ticks.tolist(), actions.take(used[ticks]), 14)
    return [trace]


def policy_figure(thing: Any, *, shape: Any = None, at: Any = None) -> Drawing:
    """The action in each state: on a map, along an axis, in rows, or else how often each is chosen."""
    policy: Policy = thing if isinstance(thing, Policy) else thing.policy
    model = None if isinstance(thing, Policy) else quantity_of(thing).model
    states, actions, codes = policy.layout.states, policy.layout.actions, policy.indices
    assert actions is not None
    if lattice := natural_lattice(states, model, at) if shape is None else lattice_of(states, model, shape):
        shown, x, y = _sampled(lattice, _MOST_CELLS)
        panel = _plane(lattice, _action_cells(np.where(shown >= 0, codes[shown], -1), actions, x, y))
    elif len(states) <= MOST_BARS:
        panel = _ticked(states, actions, codes)
    elif is_numeric(states) and (len(states) <= marks.MOST_POINTS or not states.default):
        x, order = along(states)
        panel = action_panel(x, codes[order], actions, 260)
    else:
        counts = marks.floats(np.bincount(codes[codes >= 0], minlength=len(actions)))
        panel = bars(Quantity(counts, actions, "states that choose it", ""), marks.largest(counts, 20))
        panel.notes += [f"The commonest of {counted(len(actions), 'action')}."] * (len(actions) > 20)
    return figure("Chosen action in each state", [], panel)


def _ticked(states: Labels, actions: Labels, codes: Ints) -> Panel:
    """A table with a dot where a state's row meets its action's column."""
    rows = np.flatnonzero(codes >= 0)
    used, columns = np.unique(codes[rows], return_inverse=True)
    dots = {"type": "scatter", "mode": "markers", "x": columns, "y": rows, "marker": {"size": 12, "color": COLOURS[0]}}
    dots |= {"hovertext": list(map(safe, actions.take(codes[rows]))), "hoverinfo": "text"}
    ticks = named_ticks(range(len(used)), actions.take(used), 14)
    across = axis("Action", range=[-0.5, max(len(used), 1) - 0.5], zeroline=False, **ticks)
    up = rows_axis(states, "State") | {"showgrid": True}
    return Panel([dots], across, up, rows_height(up))


def plan_figure(plan: Plan) -> Drawing:
    """The action in each state at each step."""
    if not plan:
        raise ModelError("A horizon of 0 steps has no actions to draw.")
    states = plan[0].layout.states
    steps, shown = marks.spaced(len(plan), _MOST_CELLS), marks.spaced(len(states), _MOST_CELLS)
    taken = [policy.layout.action_labels(policy.pairs[shown]) for policy in (plan[step] for step in steps.tolist())]
    found = dict.fromkeys(action for column in taken for action in column if action is not None)
    actions = Labels(found, "action")
    if is_numeric(actions):
        actions = Labels(sorted(found), "action")
    codes = np.array([[-1 if each is None else actions.index(each) for each in column] for column in taken]).T
    ticks = marks.spaced(len(shown), MOST_BARS if len(shown) <= MOST_BARS else 10)
    up = rows_axis(states.take(shown), "State") | named_ticks(ticks.tolist(), states.take(shown[ticks]))
    across = axis("Step", showgrid=False, zeroline=False, **marks.whole_ticks(len(plan)))
    traces = _action_cells(codes, actions, steps, np.arange(len(shown)))
    notes = ["Evenly spaced states and steps."] * (max(len(plan), len(states)) > _MOST_CELLS)
    return figure("Chosen action at each step", notes, Panel(traces, across, up, min(max(26 * len(shown), 130), 440)))
