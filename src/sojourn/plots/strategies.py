"""The cost-effectiveness plane."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from sojourn.analysis.economics import CostEffectiveness
from sojourn.plots import marks
from sojourn.plots.text import counted, number, safe, told_apart
from sojourn.plots.theme import BLUE, GREY, Drawing, Panel, Spec, axis, figure

_MOST_NAMED = 12


def plane_figure(compared: CostEffectiveness) -> Drawing:
    """Each strategy's cost against its effect, with a line along the frontier."""
    frontier = compared.frontier
    beaten = [name for name, status in compared.status.items() if status != "frontier"]
    named = len(compared.status) <= _MOST_NAMED
    style = {"name": "frontier", "line": {"color": BLUE}, "marker": {"color": BLUE, "size": 9}}
    traces = [_points(compared, frontier, named, "lines+markers") | style]
    if beaten:
        style = {"name": "off the frontier", "marker": {"color": GREY, "size": 9, "symbol": "x"}}
        traces.append(_points(compared, beaten, named, "markers") | style)
    notes = ["Per person. The frontier's slopes are the ICERs."]
    if not named:
        notes.append(f"Point at one of the {counted(len(compared.status), 'mark')} for its name.")
    across = axis("Effect", range=marks.extent(compared.effect.values, pad=0.25))
    up = axis("Cost", range=marks.extent(compared.cost.values, pad=0.15))
    return figure("Cost against effect", notes, Panel(traces, across, up, 320))


def _points(compared: CostEffectiveness, names: list[Any], named: bool, mode: str) -> Spec:
    def described(name: Any) -> str:
        cost, effect, icer = (each[name] for each in (compared.cost, compared.effect, compared.icer))
        verdict = compared.status[name] if math.isnan(icer) else f"ICER {number(icer, compared.icer.error_bound)}"
        return f"{safe(name)}: {verdict}<br>cost {number(cost)}, effect {number(effect)}"

    x, y = np.array([(compared.effect[name], compared.cost[name]) for name in names]).T
    words = {"text": list(map(safe, told_apart(names, 20))), "hovertext": list(map(described, names))}
    trace = {"type": "scatter", "x": x, "y": y, "mode": f"{mode}+text" if named else mode, "showlegend": True}
    return trace | words | {"textposition": "top left", "hoverinfo": "text", "cliponaxis": False}
