"""Several results in one figure."""

from __future__ import annotations

from typing import Any

import numpy as np

from sojourn.errors import ModelError
from sojourn.models.labels import Labels
from sojourn.plots import marks
from sojourn.plots.learning import read_exact
from sojourn.plots.quantities import quantity_of
from sojourn.plots.text import capital, counted, safe
from sojourn.plots.theme import COLOURS, SYMBOLS, Drawing, Panel, axis, figure, log_axis, stroke
from sojourn.plots.vectors import MOST_BARS, beyond, room_for, rows_axis, whiskers


def side_by_side(results: dict[Any, Any], *, states: Any = None) -> Drawing:
    """A row per state, with a mark for each result. Of many states, those on which the results differ most."""
    quantities = list(map(quantity_of, results.values()))
    first = quantities[0]
    labels, notes = first.labels, []
    if any(each.labels != labels for each in quantities):
        labels = Labels.distinct([one for one in labels if all(one in each.labels for each in quantities)], labels.noun)
        if not labels:
            raise ModelError("These results have no state in common. Plot them one at a time.")
        notes += ["Only the states that all results have."] * any(len(each.labels) > len(labels) for each in quantities)
    places = [np.arange(len(labels)) if each.labels == labels else each.labels.positions(labels) for each in quantities]
    table = np.array([each.values[own] for each, own in zip(quantities, places, strict=True)])
    shown = np.arange(len(labels)) if states is None else marks.chosen(labels, states, MOST_BARS)
    if len(shown) > MOST_BARS:
        with np.errstate(invalid="ignore", over="ignore"):
            shown = marks.largest(np.nan_to_num(np.ptp(table, axis=0)), 15)
        notes.append(f"Of {counted(len(labels), labels.noun)}, those that differ most.")
    limits = [each.limits(own[shown]) if each.limits else None for each, own in zip(quantities, places, strict=True)]
    edges, traces = room_for(np.vstack([table[:, shown], *(each for each in limits if each is not None)])), []
    for place, (name, values, ends) in enumerate(zip(results, table[:, shown], limits, strict=True)):
        rows = np.arange(len(shown)) + 0.6 * ((place + 0.5) / len(results) - 0.5)
        colour, x = COLOURS[place], np.where(np.isfinite(values), values, np.nan)
        trace = {"type": "scatter", "mode": "markers", "x": x, "y": rows, "name": safe(name, 24), "showlegend": True}
        trace |= {"marker": {"color": colour, "symbol": SYMBOLS[place], "size": 9}, "hovertemplate": "%{x:.6~g}"}
        traces += [
            trace | ({} if ends is None else whiskers(x, ends, edges, colour)),
            *beyond(values, rows, edges, colour),
        ]
    notes += ["An arrowhead at the side is an infinite value."] * bool(np.isinf(table[:, shown]).any())
    up = rows_axis(labels.take(shown), capital(labels.noun)) | {"minor": _between_rows(len(shown))}
    panel = Panel(traces, axis(capital(safe(first.name)), range=edges), up, 20 + (22 + 7 * len(results)) * len(shown))
    return figure(first.title if len({each.title for each in quantities}) == 1 else "Comparison", notes, panel)


def _between_rows(count: int) -> dict[str, Any]:
    return {"tickvals": (np.arange(count - 1) + 0.5).tolist(), "showgrid": True, "gridcolor": "#D5DAE0"}


def estimate_errors(estimates: dict[Any, Any], *, exact: Any = None) -> Drawing:
    """The error of fitted values against the length of the log, beside the rate at which it should fall."""
    if exact is None:
        raise ModelError("The error of an estimate needs the true values. Give exact=solve(true_model).")
    points = []
    for fit in estimates.values():
        truth = read_exact(exact, fit.states)
        differ = fit.values != truth
        points.append((fit.n_transitions, float(abs(fit.values[differ] - truth[differ]).max(initial=0))))
    x, y = np.array(sorted(points)).T
    usable = (y > 0) & np.isfinite(y)
    traces = [marks.line(x, np.where(usable, y, np.nan), "error", stroke(0), mode="lines+markers")]
    if usable.any():
        scale = np.exp(np.log(y[usable] * np.sqrt(x[usable])).mean())
        traces.append(marks.rule(x, scale / np.sqrt(x), "slope of 1 / √n"))
    up = log_axis("Largest error over the states", *(trace["y"] for trace in traces))
    notes = [f"Left out: {counted(int((~usable).sum()), 'error')} of 0 or ∞."] * (not usable.all())
    return figure(
        "Error of the estimated values",
        notes,
        Panel(traces, log_axis("Transitions in the log, n", x, rising=False), up),
    )
