"""Figures of partly observed models."""

from __future__ import annotations

from typing import Any

import numpy as np

from sojourn.errors import ModelError
from sojourn.models.labels import Labels
from sojourn.models.pomdp import POMDP
from sojourn.models.results import LabelledMatrix
from sojourn.plots import marks
from sojourn.plots.matrices import heatmap, heatmap_figure
from sojourn.plots.text import accuracy, counted, number, safe, spelled
from sojourn.plots.theme import FAINT, Drawing, Panel, axis, figure, stroke
from sojourn.solvers.pomdp.horizon import POMDPHorizonSolution
from sojourn.solvers.pomdp.solution import POMDPSolution

SEARCH_SECONDS = 10  # for a POMDP that is solved only to be shown
_BELIEFS = 501
_MOST_VECTORS = 60

Solved = POMDPSolution | POMDPHorizonSolution


def _vectors(solution: Solved, step: int) -> tuple[LabelledMatrix, list[Any], str]:
    if isinstance(solution, POMDPHorizonSolution):
        return *solution.alpha_vectors(step), f"At step {step} of {solution.steps:,}."
    worth = f"The start is worth {number(solution.value(), solution.error_bound)}. {accuracy(solution.error_bound)}"
    return solution.alpha_vectors, solution.alpha_actions, worth.strip()


def alpha_figure(solution: Solved, *, states: Any = None, step: int = 0) -> Drawing:
    """Each plan's value over the beliefs between two states, and the best of them, marked by its first action."""
    model = solution.model
    ends = np.arange(2) if states is None else model.states.select(states)
    if len(ends) != 2 or model.n_states < 2:
        raise ModelError("Alpha vectors are drawn over the beliefs between two states. Give states=[one, other].")
    table, actions, note = _vectors(solution, step)
    lines, x = marks.floats(table.values)[:, ends], np.linspace(0, 1, _BELIEFS)
    sign = 1 if model.sense == "max" else -1
    best = np.array([(sign * lines @ [belief, 1 - belief]).argmax() for belief in x])
    envelope = lines[best, 0] * x + lines[best, 1] * (1 - x)
    used = np.unique(best)
    used = used[marks.spaced(len(used), _MOST_VECTORS)]
    segments = np.c_[lines[used, ::-1], np.full(len(used), np.nan)].ravel()
    plans = marks.rule(np.tile([0, 1, np.nan], len(used)), segments, "alpha vectors", legendrank=2000)
    traces = [plans | {"line": {"color": "#AEB6C0", "width": 1}}]
    codes = model.actions.positions(actions)[best]
    for place, code in enumerate(np.unique(codes).tolist()):
        own = (codes == code) | np.r_[False, codes[:-1] == code]
        name = safe(model.actions[code], 24)
        traces.append(marks.line(x, np.where(own, envelope, np.nan), name, stroke(place, 4), mode="lines"))
    notes = [note, "The thick line is the best plan, by its first action."]
    if model.n_states > 2:
        notes.append(f"The rest of the belief is on {spelled(model.states[ends[1]], 30)}.")
    across = axis(f"Probability of {safe(model.states[ends[0]], 24)}", range=[0, 1], gridcolor=FAINT)
    up = axis("Value" if sign > 0 else "Cost", range=marks.extent(envelope, pad=0.5))
    up["range"] = np.sort([up["range"][sign < 0], marks.extent(envelope, pad=0.1)[sign > 0]]).tolist()
    return figure("Value of a belief", notes, Panel(traces, across, up))


def vectors_figure(solution: Solved, *, step: int = 0) -> Drawing:
    table, actions, note = _vectors(solution, step)
    plans = Labels.distinct([f"{place}: {spelled(action)}" for place, action in enumerate(actions)], "plan")
    named = LabelledMatrix(table.values, plans, table.columns, "value", table.error_bound)
    return heatmap_figure(
        named, "Alpha vectors", [f"{counted(len(actions), 'plan')}, each with its first action.", note]
    )


def observations_figure(model: POMDP) -> Drawing:
    names = [f"{spelled(state, 14)}, {spelled(action, 12)}" for state in model.states for action in model.actions]
    panel = heatmap(model.Z, Labels.distinct(names, "state reached, action"), model.observations, "probability")
    return figure("Observation probabilities", [], panel)
