"""Figures of linear-quadratic regulators."""

from __future__ import annotations

from typing import Any

import numpy as np

from sojourn.kernels.arrays import Floats
from sojourn.models.labels import Labels
from sojourn.plots import marks
from sojourn.plots.matrices import colouring, heatmap
from sojourn.plots.samples import returns_histogram
from sojourn.plots.shapes import complex_plane
from sojourn.plots.text import counted, spelled
from sojourn.plots.theme import Drawing, Panel, axis, figure, stroke
from sojourn.sampling.control import Trajectories
from sojourn.sampling.simulation import simulate
from sojourn.solvers.regulators import LQRHorizonSolution, LQRSolution

_STATES, _CONTROLS = 5, 3  # curves of each

Regulator = LQRSolution | LQRHorizonSolution


def response_figure(solution: Regulator, *, start: Any = None, steps: int | None = None, seed: Any = 0) -> Drawing:
    """The states and controls under the optimal feedback, by default from 1 in every coordinate until they settle."""
    if steps is None and isinstance(solution, LQRHorizonSolution):
        steps = solution.steps
    elif steps is None and isinstance(solution, LQRSolution):
        slowest = float(np.clip(abs(solution.eigenvalues).max(), 0.1, 0.99))
        steps = max(round(-5 / np.log(slowest)), 15)
    start = np.ones(solution.model.n_states) if start is None else start
    return _run(simulate(solution.model, start, steps, policy=solution, seed=seed), "Response under optimal control")


def trajectories_figure(runs: Trajectories) -> Drawing:
    return _run(runs, "States and controls")


def _run(runs: Trajectories, title: str) -> Drawing:
    states, controls = _curves(runs.states[0], "x", _STATES, 0), _curves(runs.controls[0], "u", _CONTROLS, _STATES)
    notes = [f"From {spelled(tuple(runs.states[0, 0].tolist()), 40)}."]
    notes += [f"The first of {counted(len(runs.states), 'episode')}."] * (len(runs.states) > 1)
    notes += ["Only the largest coordinates."] * (runs.model.n_states > _STATES or runs.model.n_controls > _CONTROLS)
    time = axis("Step", **marks.whole_ticks(runs.steps))
    return figure(
        title,
        notes,
        Panel(states, time, axis("State"), 190),
        Panel(controls, time | {"matches": "x"}, axis("Control"), 130),
    )


def _curves(table: Floats, letter: str, most: int, first_colour: int) -> list[dict[str, Any]]:
    shown = np.sort(marks.largest(abs(table).max(axis=0, initial=0), most)).tolist()
    steps = np.arange(len(table))
    return [marks.line(steps, table[:, at], f"{letter}[{at}]", stroke(first_colour + k)) for k, at in enumerate(shown)]


def costs_figure(runs: Trajectories) -> Drawing:
    return returns_histogram(runs.returns, [f"{counted(len(runs.returns), 'episode')}."], name="cost")


def cost_figure(solution: Regulator) -> Drawing:
    """x'Px over the first coordinate or two. What noise adds is the same everywhere, and is left out."""
    P, x = solution.P if solution.P.ndim == 2 else solution.P[0], np.linspace(-1, 1, 61)
    notes = ["x'Px, without what noise adds.", "Other coordinates are 0." * (len(P) > 2)]
    if len(P) == 1:
        panel = Panel([marks.line(x, P[0, 0] * x**2, "cost", stroke(0), showlegend=False)], axis("x"), axis("Cost"))
    else:
        z = P[0, 0] * x**2 + 2 * P[0, 1] * np.outer(x, x) + P[1, 1] * x[:, None] ** 2
        trace = {"type": "contour", "x": x, "y": x, "z": z, "name": "cost", "line": {"color": "white", "width": 0.6}}
        panel = Panel([trace | colouring(z, "cost")], axis("x[0]"), axis("x[1]"), 320)
    return figure("Optimal cost from each state", notes, panel)


def gains_figure(solution: Regulator) -> Drawing:
    K = solution.K
    if K.ndim == 2:
        controls, states = (
            Labels([f"{letter}[{at}]" for at in range(n)], noun)
            for letter, n, noun in zip("ux", K.shape, ("control", "state"), strict=True)
        )
        return figure("Feedback gains K", ["u = \N{MINUS SIGN}Kx."], heatmap(K, controls, states, "gain"))
    flat, (_, m, n) = K.reshape(len(K), K.shape[1] * K.shape[2]), K.shape
    shown = np.sort(marks.largest(abs(flat).max(axis=0, initial=0), marks.MOST_LINES)).tolist()
    traces = [
        marks.line(np.arange(len(K)), flat[:, at], f"K[{at // n}, {at % n}]", stroke(k)) for k, at in enumerate(shown)
    ]
    notes = ["u = \N{MINUS SIGN}Kx.", "Only the largest." * (m * n > len(shown))]
    return figure(
        "Feedback gains at each step", notes, Panel(traces, axis("Step", **marks.whole_ticks(len(K))), axis("Gain"))
    )


def poles_figure(solution: LQRSolution) -> Drawing:
    points = {"without control": np.linalg.eigvals(solution.model.A), "closed loop": solution.eigenvalues}
    return figure("Eigenvalues of the system", [], complex_plane(points))
