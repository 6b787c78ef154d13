"""`plot`: which figures each model and result has."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterator
from functools import partial, singledispatch
from typing import Any

from sojourn.analysis.discount import Sweep
from sojourn.errors import ModelError
from sojourn.estimation.result import Estimate
from sojourn.models.finite import MarkovChain, Model
from sojourn.models.policies import require_model
from sojourn.models.results import LabelledMatrix, LabelledVector
from sojourn.plots import convergence, matrices, questions, samples, vectors
from sojourn.plots.graph import graph_figure
from sojourn.plots.network import MOST_STATES
from sojourn.plots.text import safe
from sojourn.plots.theme import Figure
from sojourn.sampling.monte_carlo import MonteCarlo
from sojourn.solvers.solution import Solution

Menu = dict[str, Callable[..., Figure]]


def plot(thing: Any, kind: str | None = None, *, title: str | None = None, **options: Any) -> Figure:
    menu = _menu(thing)
    if kind is not None and kind not in menu:
        raise ModelError(f"kind is {kind!r}. Choose from {list(menu)}.")
    return menu[kind or next(iter(menu))](**options)


@singledispatch
def _menu(thing: Any) -> Menu:
    raise ModelError(f"There is no figure of a {type(thing).__name__}.")


@_menu.register
def _model(model: Model) -> Menu:
    draw = {
        "graph": graph_figure,
        "summary": matrices.overview_figure,
        "matrix": matrices.matrix_figure,
        "values": questions.model_values,
        "convergence": convergence.model_convergence,
        "gamma": questions.model_sweep,
        "condition": questions.model_condition,
        "occupancy": questions.model_occupancy,
        "stationary": questions.model_stationary,
        "traces": questions.model_traces,
        "returns": samples.model_returns,
        "running_mean": samples.model_mean,
    }
    return {kind: partial(each, model) for kind, each in draw.items()}


@_menu.register
def _vector(vector: LabelledVector) -> Menu:
    menu = {"values": partial(vectors.values_figure, vector), "summary": partial(vectors.summary_figure, vector)}
    if isinstance(vector, Solution | Estimate):
        menu["graph"] = partial(graph_figure, vector.model, values=vector)
        menu["convergence"] = partial(convergence.model_convergence, vector.model)
    return menu


@_menu.register
def _table(table: LabelledMatrix) -> Menu:
    if isinstance(table, Sweep):
        return {
            "gamma": partial(questions.sweep_figure, table),
            "condition": partial(questions.condition_figure, table),
        }
    return {"heatmap": partial(matrices.heatmap_figure, table)}


@_menu.register
def _sample(sample: MonteCarlo) -> Menu:
    return {"returns": partial(samples.returns_figure, sample), "running_mean": partial(samples.mean_figure, sample)}
