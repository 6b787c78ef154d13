"""The figures of POMDPs, LQRs and infinite models."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from sojourn.models.functions import InfiniteModel
from sojourn.models.lqr import LQR
from sojourn.models.pomdp import POMDP
from sojourn.plots import (
    beliefs,
    control,
    matrices,
    vectors,
)
from sojourn.plots.graph import graph_figure
from sojourn.plots.menus.choices import Menu, first, later, menu_of, of
from sojourn.plots.menus.finite import clearest
from sojourn.sampling.control import Trajectories
from sojourn.solvers.pomdp.horizon import POMDPHorizonSolution
from sojourn.solvers.pomdp.solution import POMDPSolution
from sojourn.solvers.regulators import LQRHorizonSolution, LQRSolution
from sojourn.solvers.verbs import solve


@menu_of.register
def _pomdp(model: POMDP) -> Menu:
    hidden = of(model.mdp, graph=graph_figure, summary=matrices.overview_figure, matrix=matrices.matrix_figure)
    menu = hidden | of(model, observations=beliefs.observations_figure)
    menu |= later(lambda: solve(model, time_limit=beliefs.SEARCH_SECONDS), alpha=beliefs.alpha_figure)
    return first(clearest(model.mdp), menu)


@menu_of.register
def _plans(solution: POMDPSolution | POMDPHorizonSolution) -> Menu:
    menu = of(solution, alpha=beliefs.alpha_figure, heatmap=beliefs.vectors_figure)
    return first("alpha" if solution.model.n_states == 2 else "heatmap", menu)


def _regulated(subject: Callable[[], Any], endless: bool) -> Menu:
    menu = later(subject, response=control.response_figure, values=control.cost_figure, gains=control.gains_figure)
    return menu | (later(subject, eigenvalues=control.poles_figure) if endless else {})


@menu_of.register
def _lqr(model: LQR) -> Menu:
    return _regulated(lambda: solve(model), endless=True)


@menu_of.register
def _regulator(solution: LQRSolution | LQRHorizonSolution) -> Menu:
    return _regulated(lambda: solution, endless=isinstance(solution, LQRSolution))


@menu_of.register
def _trajectories(runs: Trajectories) -> Menu:
    return of(runs, traces=control.trajectories_figure, returns=control.costs_figure)


@menu_of.register
def _infinite(model: InfiniteModel) -> Menu:
    return later(lambda: solve(model), values=vectors.values_figure)
