"""The figures of finite models, and of what is computed from them."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from sojourn.analysis.absorption import Absorption
from sojourn.analysis.cohort import Cohort
from sojourn.analysis.discount import Sweep
from sojourn.analysis.economics import CostEffectiveness
from sojourn.analysis.hitting import Hitting
from sojourn.analysis.spectrum import Spectrum
from sojourn.analysis.structure import Structure
from sojourn.errors import ModelError
from sojourn.models.continuous import GridMDP
from sojourn.models.finite import MarkovChain, Model
from sojourn.models.labels import Labels
from sojourn.models.policies import Policy, require_model
from sojourn.models.results import LabelledMatrix, LabelledVector
from sojourn.plots import (
    convergence,
    maps,
    matrices,
    questions,
    samples,
    shapes,
    strategies,
    vectors,
)
from sojourn.plots.graph import graph_figure
from sojourn.plots.lattices import natural_lattice
from sojourn.plots.menus.choices import Choice, Menu, first, given, later, menu_of, of
from sojourn.plots.network import MOST_MOVES, MOST_STATES
from sojourn.plots.quantities import policy_of, quantity_of, rewards_of
from sojourn.plots.theme import Drawing
from sojourn.solvers.average import AverageSolution
from sojourn.solvers.horizon import HorizonSolution, Plan
from sojourn.solvers.solution import Solution
from sojourn.solvers.verbs import solve
from sojourn.teaching.findings import Check


def _under_policy(model: Model) -> Menu:
    """What a model does once its actions are fixed."""
    menu = of(model, stationary=questions.model_stationary, traces=questions.model_traces)
    menu |= of(model, occupancy=questions.model_occupancy)
    if not isinstance(model, MarkovChain):
        menu |= of(model, returns=samples.model_returns, running_mean=samples.model_mean)
    return menu


@menu_of.register
def model_menu(model: Model) -> Menu:
    require_model(model)
    menu = of(model, graph=graph_figure, summary=matrices.overview_figure, matrix=matrices.matrix_figure)
    if not isinstance(model, MarkovChain):
        menu |= later(lambda: rewards_of(model), rewards=vectors.values_figure)
        menu |= of(model, values=questions.model_values, convergence=convergence.model_convergence)
        menu |= _planes(lambda: solve(model), model.states, model) | of(model, gamma=questions.model_sweep)
    menu |= of(model, condition=questions.model_condition) | _under_policy(model)
    return first(clearest(model), menu)


def clearest(model: Model) -> str:
    """The graph if it can be drawn whole, and else the matrix if its rows can be named."""
    if model.n_states <= MOST_STATES and model.rows.n_entries <= MOST_MOVES:
        return "graph"
    return "matrix" if model.rows.n_pairs <= MOST_STATES else "summary"


def _over_states(subject: Callable[[], Any], labels: Labels, model: Any = None, policy: Any = None) -> Menu:
    """The figures of a number per state, on a map first if the states make one."""
    menu = later(subject, values=vectors.values_figure, summary=vectors.summary_figure)
    if vectors.is_numeric(labels):
        menu |= later(subject, curve=vectors.curve_figure)
    if isinstance(policy, Policy):
        menu |= later(subject, policy=maps.policy_figure)
    planes = _planes(subject, labels, model)
    if "surface" not in planes:
        return menu | planes
    return first("surface" if isinstance(model, GridMDP) else "map", menu | planes)


def _planes(subject: Callable[[], Any], labels: Labels, model: Any) -> Menu:
    """States on a grid have a map and a surface. Numbered ones have a map, once they are given a shape."""
    if natural_lattice(labels, model if isinstance(model, GridMDP) else None):
        return later(subject, map=maps.map_figure, surface=maps.surface_figure)
    return later(subject, map=maps.map_figure) if labels[:4] == [0, 1, 2, 3] else {}


@menu_of.register
def vector_menu(vector: LabelledVector) -> Menu:
    return _over_states(lambda: vector, vector.labels, getattr(vector, "model", None), policy_of(vector))


def with_model(result: Any, model: Model, policy: Any) -> Menu:
    """A result's own figures, and then its model's, under its policy."""
    policy = None if model.layout.actions is None else policy
    menu = vector_menu(result) | given(of(model, graph=graph_figure), values=result, policy=policy)
    if policy is not None:
        menu |= later(lambda: getattr(result, "solution", result).q_matrix, q=matrices.heatmap_figure)
    discounts = of(model, gamma=questions.model_sweep, condition=questions.model_condition)
    menu |= given(_under_policy(model) | discounts, policy=policy)
    return menu | {kind: choice for kind, choice in model_menu(model).items() if kind not in menu}


@menu_of.register
def _solution(solution: Solution) -> Menu:
    return with_model(solution, solution.model, solution.choices)


@menu_of.register
def _average(solution: AverageSolution) -> Menu:
    def bias() -> Any:
        return replace(quantity_of(solution.bias), policy=solution.policy, model=solution.model)

    def graph(model: Model, *, start: Any = None, states: Any = None, direction: str | None = None) -> Drawing:
        return graph_figure(model, values=bias(), start=start, states=states, direction=direction)

    menu = _over_states(bias, solution.states, solution.model, solution.policy)
    menu |= of(solution.gain, gain=vectors.values_figure) | of(solution.model, graph=graph)
    return menu | given(of(solution.model, stationary=questions.model_stationary), policy=solution.policy)


@menu_of.register
def _horizon(solution: HorizonSolution) -> Menu:
    return _table(solution.values) | (_plan(solution.policy) if solution.policy else {})


@menu_of.register
def _plan(plan: Plan) -> Menu:
    return of(plan, policy=maps.plan_figure)


@menu_of.register
def _policy(policy: Policy) -> Menu:
    return of(policy, policy=maps.policy_figure)


@menu_of.register
def _table(table: LabelledMatrix) -> Menu:
    timed = of(table, traces=matrices.traces_figure) if table.rows.noun == "step" else {}
    return timed | of(table, heatmap=matrices.heatmap_figure)


@menu_of.register
def _sweep(swept: Sweep) -> Menu:
    return of(swept, gamma=questions.sweep_figure, condition=questions.condition_figure) | _table(swept)


@menu_of.register
def _cohort(cohort: Cohort) -> Menu:
    return _table(cohort.trace) | (of(cohort.by_step, rewards=matrices.traces_figure) if cohort.totals else {})


@menu_of.register
def _strategies(compared: CostEffectiveness) -> Menu:
    return of(compared, frontier=strategies.plane_figure)


@menu_of.register
def _absorption(found: Absorption) -> Menu:
    menu = later(lambda: found.probabilities, probabilities=matrices.absorption_figure)
    menu |= later(lambda: found.steps, steps=vectors.values_figure)
    menu |= later(lambda: found.fundamental, fundamental=matrices.heatmap_figure)
    return first("steps", menu) if len(found.targets) == 1 else menu


@menu_of.register
def _hitting(found: Hitting) -> Menu:
    def answer(name: str, title: str) -> Choice:
        return Choice(vectors.values_figure, lambda: replace(quantity_of(getattr(found, name)), title=title))

    titles = {"probability": "Probability of reaching the target", "steps": "Expected steps to the target"}
    titles |= {} if isinstance(found.model, MarkovChain) else {"reward": "Expected reward until the target"}
    return {name: answer(name, title) for name, title in titles.items()}


@menu_of.register
def _structure(structure: Structure) -> Menu:
    return of(structure, classes=shapes.classes_figure)


@menu_of.register
def _spectrum(spectrum: Spectrum) -> Menu:
    return of(spectrum, eigenvalues=shapes.spectrum_figure)


@menu_of.register
def _checked(report: Check) -> Menu:
    if report.model is None:
        raise ModelError("The check found no valid model, so there is nothing to draw. Print it to see the findings.")
    residuals = {} if report.residuals is None else of(report.residuals, residuals=vectors.values_figure)
    return residuals | menu_of(report.model)
