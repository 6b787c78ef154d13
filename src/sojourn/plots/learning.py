"""Learning curves."""

from __future__ import annotations

import math
from dataclasses import replace
from typing import Any

import numpy as np

from sojourn.errors import ModelError, SojournError
from sojourn.kernels.arrays import Floats, Ints
from sojourn.models.labels import Labels
from sojourn.models.numbers import as_floats, as_numbers
from sojourn.models.results import LabelledVector
from sojourn.plots import marks
from sojourn.plots.questions import solved
from sojourn.plots.text import counted, safe, told_apart
from sojourn.plots.theme import GREY, Drawing, Panel, Spec, axis, figure, log_axis, stroke
from sojourn.sampling.learned import History, Learned

_STATES = 6
_WINDOWS = 20


def read_exact(exact: Any, labels: Labels) -> Floats:
    """A solution, or an array, as the values of some states."""
    if isinstance(exact, LabelledVector):
        return marks.floats(exact.values if exact.labels == labels else exact.values[exact.labels.positions(labels)])
    values = as_floats(as_numbers(exact, "exact"))
    if values.shape != (len(labels),):
        raise ModelError(f"exact has shape {values.shape}. Give a solution, or {len(labels):,} values.")
    return values


def _target(run: Learned | History, exact: Any) -> tuple[Floats | None, str]:
    """The values that a run is held against, if any can be had, and what they are."""
    states = _history(run).states
    if exact is not None and not isinstance(exact, bool):
        return read_exact(exact, states), "exact value"
    if exact is False or isinstance(run, History) or run.model is None:
        return None, ""
    try:
        truth = solved(run.model.replace(gamma=run.gamma), run.evaluated)
    except SojournError:
        return None, ""
    controlled = run.model.layout.actions is not None and run.evaluated is None
    return read_exact(truth, states), "optimal value" if controlled else "exact value"


def _history(run: Learned | History) -> History:
    return run if isinstance(run, History) else run.history


def _summary(run: Learned | History) -> list[str]:
    return [f"{run.summary()}."] if isinstance(run, Learned) else []


def _steps_axis(steps: Any) -> Spec:
    return log_axis("Steps of experience", steps, rising=False)


def learning_figure(run: Learned | History, *, exact: Any = None, states: Any = None) -> Drawing:
    """Each state's value as it was learned, beside the value that it should reach."""
    history, notes = _history(run), _summary(run)
    truth, called = _target(run, exact)
    shown: Ints = np.flatnonzero(history.possible)
    if states is not None:
        shown = marks.chosen(history.states, states, 4 * marks.MOST_LINES)
    elif len(shown) > marks.MOST_LINES:
        shown = shown[np.argsort(history.values[-1, shown])[marks.spaced(len(shown), _STATES)][::-1]]
        notes.append(f"{len(shown)} states, from the highest value to the lowest.")
    begun = history.steps > 0
    x, traces, names = history.steps[begun], [], told_apart(history.states.take(shown), 24)
    for place, at in enumerate(shown.tolist()):
        group = {"legendgroup": str(at)}
        traces.append(marks.line(x, history.values[begun, at], safe(names[place]), stroke(place), **group))
        if truth is not None:
            level = marks.rule(x[[0, -1]], [truth[at]] * 2, called, showlegend=False, **group)
            traces.append(level | {"line": {"color": stroke(place)["color"], "width": 0.8}})
    if truth is not None:
        notes += [f"A thin level line marks each {called}.", *marks.count_infinite(truth[shown], "state")]
    return figure("Values while learning", notes, Panel(traces, _steps_axis(x), axis("Value")))


def error_figure(run: Learned | History, *, exact: Any = None) -> Drawing:
    return errors_figure({getattr(run, "method", "error"): run}, exact=exact)


def errors_figure(runs: dict[Any, Any], *, exact: Any = None) -> Drawing:
    traces, notes = [], []
    for place, (name, run) in enumerate(runs.items()):
        history, (truth, called) = _history(run), _target(run, exact)
        if truth is None:
            raise ModelError("There is no model to solve for the exact values. Give them as exact=.")
        begun, finite = history.steps > 0, np.isfinite(truth)
        errors = replace(history, possible=history.possible & finite).error(truth)[begun]
        traces.append(
            marks.line(history.steps[begun], np.where(errors > 0, errors, math.nan), safe(name, 24), stroke(place))
        )
        notes += [f"Against the {called}s.", "States of infinite value are left out." * (not finite.all())]
        notes += ["States that cannot occur are left out."] * (not history.possible.all())
        notes += ["A curve breaks where its error is 0."] * bool((errors == 0).any())
    up = log_axis("Largest error over the states", *(trace["y"] for trace in traces))
    return figure(
        "Error while learning", notes, Panel(traces, _steps_axis(np.concatenate([t["x"] for t in traces])), up)
    )


def reward_figure(run: Learned | History) -> Drawing:
    return rewards_figure({getattr(run, "method", "reward"): run})


def rewards_figure(runs: dict[Any, Any]) -> Drawing:
    """The reward of an episode, as a moving mean."""
    histories = {name: _history(run) for name, run in runs.items()}
    fewest = min(len(history.episode_rewards) for history in histories.values())
    if not fewest:
        raise ModelError("No episode finished during a run, so it has no rewards per episode. Plot its 'error'.")
    window, traces = max(fewest // _WINDOWS, 1), []
    for place, (name, history) in enumerate(histories.items()):
        sums = np.r_[0, np.cumsum(history.episode_rewards)]
        ends = window + marks.spaced(len(sums) - window, 400)
        means = (sums[ends] - sums[ends - window]) / window
        traces.append(marks.line(history.episode_ends[ends - 1], means, safe(name, 24), stroke(place, 1.8)))
    panel = Panel(traces, axis("Steps of experience", zerolinecolor=GREY), axis("Reward per episode, undiscounted"))
    return figure(
        "Reward while learning", [f"The mean of the last {counted(window, 'episode')}."] * (window > 1), panel
    )
