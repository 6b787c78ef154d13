"""Figures of a model that need something computed first."""

from __future__ import annotations

import math
from dataclasses import replace
from typing import Any

import numpy as np

from sojourn.analysis.chains import is_list
from sojourn.analysis.discount import Sweep, condition_number, sweep
from sojourn.analysis.distribution import distribution
from sojourn.analysis.occupancy import occupancy
from sojourn.analysis.stationary import stationary
from sojourn.errors import ModelError
from sojourn.models.finite import Model
from sojourn.models.numbers import as_number
from sojourn.models.policies import induce
from sojourn.models.results import LabelledMatrix
from sojourn.plots import marks
from sojourn.plots.matrices import curves, discount_axis, heatmap_figure, traces_figure
from sojourn.plots.network import first_live
from sojourn.plots.quantities import discount_note, quantity_of
from sojourn.plots.text import GAMMA, MINUS, accuracy, capital, spelled
from sojourn.plots.theme import Drawing, Panel, figure, log_axis, stroke
from sojourn.plots.vectors import values_figure
from sojourn.solvers.solution import Solution
from sojourn.solvers.verbs import evaluate, solve

_EUCLIDEAN_STATES = 60  # each point takes dense matrices
_WHOLE_OCCUPANCY = 300
COSTLY_TRANSITIONS = 200_000  # beyond this, a model is solved at only a few discounts


def solved(model: Model, policy: Any) -> Solution:
    return solve(model) if policy is None else evaluate(model, policy)


def followed(model: Model, policy: Any) -> tuple[Model, list[str]]:
    """The chain of `policy`, by default the best one, and a sentence if that was chosen here."""
    if policy is not None:
        return induce(model, policy), []
    if model.rows.n_pairs == model.n_states:
        return model, []
    return induce(model, solve(model).policy), ["Under the optimal policy."]


def first_state(model: Model, start: Any) -> tuple[Any, list[str]]:
    """`start`, or the model's own, or else its first state that is not terminal; and a sentence that says where."""
    if start is None and model.start is not None:
        return model.start, ["From the model's start."]
    start = model.states[first_live(model)] if start is None else start
    return start, [f"From {spelled(start, 30)}."] if start in model.states else []


def model_values(model: Model, *, policy: Any = None, states: Any = None) -> Drawing:
    return values_figure(solved(model, policy), states=states)


def model_stationary(model: Model, *, start: Any = None, policy: Any = None, states: Any = None) -> Drawing:
    chain, notes = followed(model, policy)
    quantity = quantity_of(stationary(chain, start))
    return values_figure(replace(quantity, notes=notes + quantity.notes), states=states)


def model_occupancy(
    model: Model, *, start: Any = None, policy: Any = None, gamma: Any = None, as_distribution: bool = False
) -> Drawing:
    """The heat map of (I - gamma P)^-1; one row of it for a start, or for a large model."""
    chain, notes = followed(model, policy)
    if start is not None or model.n_states > _WHOLE_OCCUPANCY:
        start, where = first_state(model, start)
        notes += where
    visits = occupancy(chain, start, as_distribution, gamma=gamma)
    notes.append(discount_note(model.gamma if gamma is None else float(as_number(gamma, "gamma"))))
    title = "Normalised occupancy" if as_distribution else "Discounted occupancy"
    if isinstance(visits, LabelledMatrix):
        return heatmap_figure(visits, title, notes)
    quantity = quantity_of(visits)
    return values_figure(replace(quantity, title=title, notes=notes + quantity.notes))


def model_traces(
    model: Model, *, start: Any = None, steps: Any = 30, policy: Any = None, states: Any = None
) -> Drawing:
    chain, _ = followed(model, policy)
    return traces_figure(distribution(chain, first_state(model, start)[0], steps), states=states)


def _discounts(model: Model, gamma: Any) -> Any:
    """By default up to 0.99, or the model's own discount, and closer together where values change fast."""
    if gamma is not None:
        given = list(gamma) if is_list(gamma) else [gamma]
        if not given or None in given:
            raise ModelError("Give gamma as a list of discounts, such as [0.5, 0.9, 0.99].")
        return given
    last = max(0.99, model.gamma) if model.gamma is not None and model.gamma < 1 else 0.99
    if model.rows.n_entries > COSTLY_TRANSITIONS:
        return sorted({0, 0.5, 0.7, 0.8, 0.9, 0.95, last})
    return sorted({*(np.r_[0:80:5, 80:90:2, 90:100] / 100).tolist(), last})


def model_sweep(model: Model, *, gamma: Any = None, policy: Any = None, states: Any = None) -> Drawing:
    return sweep_figure(sweep(model, _discounts(model, gamma), policy=policy), _held(policy), states=states)


def _held(policy: Any) -> str:
    return "" if policy is None else f"Under the same policy at every {GAMMA}."


def sweep_figure(swept: Sweep, note: str = "", *, states: Any = None) -> Drawing:
    noun, panel = "value" if swept.model.sense == "max" else "cost", curves(swept, states)
    panel.y["title"]["text"] = capital(noun)
    title = capital(f"{'optimal ' * (swept.model.layout.actions is not None)}{noun}s")
    return figure(f"{title} against the discount", [note, accuracy(swept.error_bound)], panel)


def model_condition(model: Model, *, gamma: Any = None, policy: Any = None) -> Drawing:
    if policy is None and model.rows.n_pairs > model.n_states:
        return condition_figure(sweep(model, _discounts(model, gamma)))
    chain, _ = followed(model, policy)
    return _condition([chain.replace(gamma=each) for each in _discounts(model, gamma)], [_held(policy)])


def condition_figure(swept: Sweep) -> Drawing:
    deciding = swept.model.rows.n_pairs > swept.model.n_states
    chains = (induce(each.model, each.policy) if deciding else each.model for each in swept.solutions)
    return _condition(chains, [f"Under the policy that is best at each {GAMMA}."] * deciding)


def _condition(chains: Any, notes: list[str]) -> Drawing:
    points, euclidean = [], True
    for chain in chains:
        euclidean = chain.n_states <= _EUCLIDEAN_STATES
        points.append((chain.gamma, float(condition_number(chain, norm=2 if euclidean else math.inf))))
    x, y = np.reshape(sorted(points), (-1, 2)).T
    with np.errstate(divide="ignore"):
        horizon = 1 / (1 - x)
    top = 1.5 * marks.extent(y, horizon)[1]
    traces = [
        marks.line(x, y, f"condition number ({'2' if euclidean else 'max'}-norm)", stroke(0)),
        marks.line(x, horizon, f"effective horizon, 1 / (1 {MINUS} {GAMMA})", stroke(1)),
        *marks.infinities(x, y, (top, top)),
    ]
    panel = Panel(traces, discount_axis(x), log_axis("Condition number", y, horizon))
    return figure(f"Condition number of I {MINUS} {GAMMA}P", notes, panel)
