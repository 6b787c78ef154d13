"""Figures of simulated episodes."""

from __future__ import annotations

from itertools import pairwise
from typing import Any

import numpy as np

from sojourn.errors import ModelError, SojournError
from sojourn.kernels.arrays import Floats
from sojourn.models.finite import Model
from sojourn.models.numbers import as_number
from sojourn.models.results import LabelledVector
from sojourn.plots import marks
from sojourn.plots.questions import first_state, solved
from sojourn.plots.text import counted, number, spelled
from sojourn.plots.theme import BLUE, VERMILION, Drawing, Panel, axis, figure, log_axis, stroke
from sojourn.plots.vectors import MOST_BARS, named_ticks
from sojourn.sampling.episodes import Episode, Episodes
from sojourn.sampling.monte_carlo import MonteCarlo, mean_interval, monte_carlo
from sojourn.solvers.verbs import solve

_BAND_FROM = 10  # episodes
_PATHS, _PATH_STEPS = 3, 200


def sampled(model: Model, start: Any, episodes: int, policy: Any, seed: Any) -> MonteCarlo:
    if policy is None and model.rows.n_pairs > model.n_states:
        policy = solve(model).policy
    return monte_carlo(model, first_state(model, start)[0], episodes, policy, seed)


def model_returns(
    model: Model, *, start: Any = None, episodes: int = 2000, policy: Any = None, seed: Any = 0
) -> Drawing:
    return returns_figure(sampled(model, start, episodes, policy, seed))


def model_mean(model: Model, *, start: Any = None, episodes: int = 2000, policy: Any = None, seed: Any = 0) -> Drawing:
    return mean_figure(sampled(model, start, episodes, policy, seed))


def _exact(sample: MonteCarlo, exact: Any) -> float | None:
    """The value that was sampled: a number or a solution that is given, none for False, or else by solving."""
    if exact is False:
        return None
    if exact is None or exact is True:
        try:
            exact = solved(sample.model, sample.policy)
        except SojournError:
            return None
    if not isinstance(exact, LabelledVector):
        return float(as_number(exact, "exact"))
    weights = sample.model.start_weights(sample.start)
    starts = np.flatnonzero(weights)
    return float(weights[starts] @ marks.floats(exact.values[exact.labels.positions(sample.model.states.take(starts))]))


def _notes(sample: MonteCarlo) -> list[str]:
    where = f" from {spelled(sample.start, 30)}" if sample.start in sample.model.states else ""
    ends = f"[{number(sample.lower)}, {number(sample.upper)}]"
    mean = f"Mean {number(sample.mean)}, {100 * sample.level:g}% interval {ends}."
    return [f"{counted(len(sample.returns), 'episode')}{where}.", mean]


def returns_figure(sample: MonteCarlo, *, exact: Any = None) -> Drawing:
    return returns_histogram(sample.returns, _notes(sample), _exact(sample, exact))


def returns_histogram(returns: Floats, notes: list[str], exact: float | None = None, name: str = "return") -> Drawing:
    panel = marks.histogram(returns, name, "episode")
    height, mean = [0, 1.06 * panel.traces[0]["y"].max(initial=1)], float((returns / len(returns)).sum())
    panel.traces.append(marks.rule([mean] * 2, height, f"mean {number(mean)}", line={"color": VERMILION, "width": 2.5}))
    if exact is not None:
        panel.traces.append(marks.rule([exact] * 2, height, f"exact value {number(exact)}"))
    return figure(f"Distribution of the {name}", notes, panel)


def mean_figure(sample: MonteCarlo, *, exact: Any = None) -> Drawing:
    """The mean so far. The band is the interval that `monte_carlo` would give after each number of episodes."""
    n, truth = len(sample.returns), _exact(sample, exact)
    counts = np.unique(np.geomspace(1, n, 500).round().astype(int))
    means = sample.running_mean[counts - 1]
    ends = []
    for count in np.unique(np.geomspace(min(_BAND_FROM, n), n, 60).round().astype(int))[:-1].tolist():
        mean, error, below, above = mean_interval(sample.returns[:count], sample.sd, sample.level)
        if max(error, sample.sd) > sample.bias_bound:  # a certain return needs no interval
            ends.append((count, mean - below - sample.bias_bound, mean + above + sample.bias_bound))
    x, lower, upper = np.array([*ends, (n, sample.lower, sample.upper)]).T
    traces = [
        marks.band(x, lower, upper, f"{100 * sample.level:g}% interval"),
        marks.line(counts, means, "running mean", {"color": BLUE, "width": 2}),
    ]
    if truth is not None:
        traces.append(marks.rule([1, n], [truth] * 2, f"exact value {number(truth)}"))
    across = log_axis("Episodes", counts, rising=False)
    return figure("Running mean of the return", _notes(sample), Panel(traces, across, axis("Mean return")))


def episode_returns(episodes: Episodes) -> Drawing:
    cut = int((~episodes.ended).sum())
    notes = [f"{counted(len(episodes), 'episode')}.", f"{cut:,} cut off before an end." * bool(cut)]
    return returns_histogram(episodes.returns, notes)


def lengths_figure(episodes: Episodes) -> Drawing:
    panel = marks.histogram(marks.floats(episodes.lengths), "steps", "episode")
    return figure("Length of the episodes", [f"{counted(len(episodes), 'episode')}."], panel)


def paths_figure(episodes: Episodes) -> Drawing:
    """The first few episodes, as the state at each step."""
    bounds = episodes.bounds[: _PATHS + 1].tolist()
    walks = [episodes.indices[a : min(b, a + _PATH_STEPS + 1)] for a, b in pairwise(bounds)]
    states = episodes.model.states
    notes = [f"The first {len(walks)} of {counted(len(episodes), 'episode')}."] * (len(walks) < len(episodes))
    seen = states.take(np.unique(np.concatenate(walks)))
    return _paths([states.take(walk) for walk in walks], seen, int(episodes.lengths[:_PATHS].max()), notes)


def path_figure(episode: Episode) -> Drawing:
    path = episode.states[: _PATH_STEPS + 1]
    notes = [] if episode.total is None else [f"Return {number(episode.total)}."]
    return _paths([path], list(dict.fromkeys(path)), len(episode.states) - 1, notes)


def _paths(paths: list[list[Any]], states: list[Any], longest: int, notes: list[str]) -> Drawing:
    if not paths:
        raise ModelError("There are no episodes to draw.")
    rows = {state: row for row, state in enumerate(states)}
    traces = []
    for place, path in enumerate(paths):
        y = np.array([rows[state] for state in path]) + 0.12 * (place - (len(paths) - 1) / 2)
        settings = {"mode": "lines+markers", "showlegend": len(paths) > 1, "hovertemplate": "step %{x}"}
        traces.append(marks.line(np.arange(len(y)), y, f"episode {place}", stroke(place, 1.6), **settings))
    ticks = marks.spaced(len(states), MOST_BARS).tolist()
    up = axis(
        "State", range=[len(states) - 0.5, -0.5], zeroline=False, **named_ticks(ticks, [states[at] for at in ticks])
    )
    notes += [f"The first {_PATH_STEPS} steps."] * (longest > _PATH_STEPS)
    height = min(max(34 * len(states), 150), 500)
    return figure(
        "Sampled paths", notes, Panel(traces, axis("Step", zeroline=False, **marks.whole_ticks(longest)), up, height)
    )
