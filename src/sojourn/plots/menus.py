"""Which figures each model and result has. The first is its default."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import singledispatch
from typing import Any

from sojourn.analysis.absorption import Absorption
from sojourn.analysis.cohort import Cohort
from sojourn.analysis.discount import Sweep
from sojourn.analysis.hitting import Hitting
from sojourn.analysis.spectrum import Spectrum
from sojourn.analysis.structure import ClassDistributions, Structure
from sojourn.errors import ModelError
from sojourn.estimation.result import Estimate
from sojourn.models.continuous import GridMDP
from sojourn.models.finite import MarkovChain, Model
from sojourn.models.functions import InfiniteModel
from sojourn.models.labels import Labels
from sojourn.models.lqr import LQR
from sojourn.models.policies import Policy, require_model
from sojourn.models.pomdp import POMDP
from sojourn.models.results import LabelledMatrix, LabelledVector
from sojourn.plots import (
    beliefs,
    comparisons,
    control,
    convergence,
    learning,
    maps,
    marks,
    matrices,
    questions,
    samples,
    shapes,
    vectors,
)
from sojourn.plots.graph import graph_figure
from sojourn.plots.lattices import natural_lattice
from sojourn.plots.network import MOST_MOVES, MOST_STATES
from sojourn.plots.quantities import policy_of, quantity_of, rewards_of
from sojourn.plots.theme import Figure
from sojourn.sampling.beliefs import BeliefEpisode, BeliefEpisodes
from sojourn.sampling.control import Trajectories
from sojourn.sampling.episodes import Episode, Episodes
from sojourn.sampling.learned import History, Learned
from sojourn.sampling.monte_carlo import MonteCarlo
from sojourn.solvers.average import AverageSolution
from sojourn.solvers.horizon import HorizonSolution, Plan
from sojourn.solvers.pomdp.horizon import POMDPHorizonSolution
from sojourn.solvers.pomdp.solution import POMDPSolution
from sojourn.solvers.regulators import LQRHorizonSolution, LQRSolution
from sojourn.solvers.solution import Solution
from sojourn.solvers.verbs import solve
from sojourn.teaching.findings import Report
from sojourn.teaching.iteration import Endless, Iterate

_POMDP_SECONDS = 10
_MOST_RESULTS = 1000


@dataclass(frozen=True)
class Choice:
    """`draw(subject(), **options)` makes the figure. The keyword-only arguments of `draw` are its options."""

    draw: Callable[..., Figure]
    subject: Callable[[], Any]
    options: Mapping[str, Any] = field(default_factory=dict)


Menu = dict[str, Choice]


def _of(thing: Any, **draw: Callable[..., Figure]) -> Menu:
    return _later(lambda: thing, **draw)


def _later(subject: Callable[[], Any], **draw: Callable[..., Figure]) -> Menu:
    """For what takes work to compute, which is done only if its figure is chosen."""
    return {kind: Choice(each, subject) for kind, each in draw.items()}


def _given(menu: Menu, **options: Any) -> Menu:
    return {kind: replace(choice, options=options) for kind, choice in menu.items()}


def _first(kind: str, menu: Menu) -> Menu:
    return {kind: menu[kind]} | menu


@singledispatch
def menu_of(thing: Any) -> Menu:
    raise ModelError(
        f"This {type(thing).__name__} has no figure. Give a model, a result such as solve(model), or several results "
        "in a list or dict. Make a matrix into a model first, with MarkovChain(P)."
    )


def _under_policy(model: Model) -> Menu:
    """What a model does once its actions are fixed."""
    menu = _of(model, stationary=questions.model_stationary, traces=questions.model_traces)
    menu |= _of(model, occupancy=questions.model_occupancy)
    if not isinstance(model, MarkovChain):
        menu |= _of(model, returns=samples.model_returns, running_mean=samples.model_mean)
    return menu


@menu_of.register
def _model(model: Model) -> Menu:
    require_model(model)
    menu = _of(model, graph=graph_figure, summary=matrices.overview_figure, matrix=matrices.matrix_figure)
    if not isinstance(model, MarkovChain):
        menu |= _later(lambda: rewards_of(model), rewards=vectors.values_figure)
        menu |= _of(model, values=questions.model_values, convergence=convergence.model_convergence)
        menu |= _planes(lambda: solve(model), model.states, model) | _of(model, gamma=questions.model_sweep)
    menu |= _of(model, condition=questions.model_condition) | _under_policy(model)
    return _first(_clearest(model), menu)


def _clearest(model: Model) -> str:
    """The graph if it can be drawn whole, and else the matrix if its rows can be named."""
    if model.n_states <= MOST_STATES and model.rows.n_entries <= MOST_MOVES:
        return "graph"
    return "matrix" if model.rows.n_pairs <= MOST_STATES else "summary"


def _over_states(subject: Callable[[], Any], labels: Labels, model: Any = None, policy: Any = None) -> Menu:
    """The figures of a number per state, on a map first if the states make one."""
    menu = _later(subject, values=vectors.values_figure, summary=vectors.summary_figure)
    if vectors.is_numeric(labels):
        menu |= _later(subject, curve=vectors.curve_figure)
    if isinstance(policy, Policy):
        menu |= _later(subject, policy=maps.policy_figure)
    planes = _planes(subject, labels, model)
    if "surface" not in planes:
        return menu | planes
    return _first("surface" if isinstance(model, GridMDP) else "map", menu | planes)


def _planes(subject: Callable[[], Any], labels: Labels, model: Any) -> Menu:
    """States on a grid have a map and a surface. Numbered ones have a map, once they are given a shape."""
    if natural_lattice(labels, model if isinstance(model, GridMDP) else None):
        return _later(subject, map=maps.map_figure, surface=maps.surface_figure)
    return _later(subject, map=maps.map_figure) if labels[:4] == [0, 1, 2, 3] else {}


@menu_of.register
def _vector(vector: LabelledVector) -> Menu:
    return _over_states(lambda: vector, vector.labels, getattr(vector, "model", None), policy_of(vector))


def _with_model(result: Any, model: Model, policy: Any) -> Menu:
    """A result's own figures, and then its model's, under its policy."""
    policy = None if model.layout.actions is None else policy
    menu = _vector(result) | _given(_of(model, graph=graph_figure), values=result, policy=policy)
    if policy is not None:
        menu |= _later(lambda: getattr(result, "solution", result).q_matrix, q=matrices.heatmap_figure)
    discounts = _of(model, gamma=questions.model_sweep, condition=questions.model_condition)
    menu |= _given(_under_policy(model) | discounts, policy=policy)
    return menu | {kind: choice for kind, choice in _model(model).items() if kind not in menu}


@menu_of.register
def _solution(solution: Solution) -> Menu:
    return _with_model(solution, solution.model, solution.choices)


@menu_of.register
def _estimate(fit: Estimate) -> Menu:
    counts = _later(lambda: fit.counts, counts=matrices.heatmap_figure)
    if fit.gamma is None:
        return _model(fit.model) | counts
    return _with_model(fit, fit.model, fit.policy) | counts


@menu_of.register
def _average(solution: AverageSolution) -> Menu:
    def bias() -> Any:
        return replace(quantity_of(solution.bias), policy=solution.policy, model=solution.model)

    def graph(model: Model, *, start: Any = None, states: Any = None, direction: str | None = None) -> Figure:
        return graph_figure(model, values=bias(), start=start, states=states, direction=direction)

    menu = _over_states(bias, solution.states, solution.model, solution.policy)
    menu |= _of(solution.gain, gain=vectors.values_figure) | _of(solution.model, graph=graph)
    return menu | _given(_of(solution.model, stationary=questions.model_stationary), policy=solution.policy)


@menu_of.register
def _horizon(solution: HorizonSolution) -> Menu:
    return _table(solution.values) | (_plan(solution.policy) if solution.policy else {})


@menu_of.register
def _plan(plan: Plan) -> Menu:
    return _of(plan, policy=maps.plan_figure)


@menu_of.register
def _policy(policy: Policy) -> Menu:
    return _of(policy, policy=maps.policy_figure)


@menu_of.register
def _table(table: LabelledMatrix) -> Menu:
    timed = _of(table, traces=matrices.traces_figure) if table.rows.noun == "step" else {}
    return timed | _of(table, heatmap=matrices.heatmap_figure)


@menu_of.register
def _sweep(swept: Sweep) -> Menu:
    return _of(swept, gamma=questions.sweep_figure, condition=questions.condition_figure) | _table(swept)


@menu_of.register
def _cohort(cohort: Cohort) -> Menu:
    return _table(cohort.trace) | (_of(cohort.by_step, rewards=matrices.traces_figure) if cohort.totals else {})


@menu_of.register
def _absorption(found: Absorption) -> Menu:
    menu = _later(lambda: found.probabilities, probabilities=matrices.absorption_figure)
    menu |= _later(lambda: found.steps, steps=vectors.values_figure)
    menu |= _later(lambda: found.fundamental, fundamental=matrices.heatmap_figure)
    return _first("steps", menu) if len(found.targets) == 1 else menu


@menu_of.register
def _hitting(found: Hitting) -> Menu:
    def answer(name: str, title: str) -> Choice:
        return Choice(vectors.values_figure, lambda: replace(quantity_of(getattr(found, name)), title=title))

    titles = {"probability": "Probability of reaching the target", "steps": "Expected steps to the target"}
    titles |= {} if isinstance(found.model, MarkovChain) else {"reward": "Expected reward until the target"}
    return {name: answer(name, title) for name, title in titles.items()}


@menu_of.register
def _structure(structure: Structure) -> Menu:
    return _of(structure, classes=shapes.classes_figure)


@menu_of.register
def _spectrum(spectrum: Spectrum) -> Menu:
    return _of(spectrum, eigenvalues=shapes.spectrum_figure)


@menu_of.register
def _checked(report: Report) -> Menu:
    if report.model is None:
        raise ModelError("The check found no valid model, so there is nothing to draw. Print it to see the findings.")
    residuals = {} if report.residuals is None else _of(report.residuals, residuals=vectors.values_figure)
    return residuals | menu_of(report.model)


@menu_of.register
def _sample(sample: MonteCarlo) -> Menu:
    return _of(sample, returns=samples.returns_figure, running_mean=samples.mean_figure)


@menu_of.register
def _episodes(episodes: Episodes) -> Menu:
    menu = _of(episodes, paths=samples.paths_figure, lengths=samples.lengths_figure)
    if isinstance(episodes, BeliefEpisodes):
        menu = _later(lambda: episodes[0].beliefs, beliefs=matrices.traces_figure) | menu  # type: ignore[attr-defined]
    if isinstance(episodes.model, MarkovChain) or episodes.model.gamma is None:
        return menu
    menu |= _of(episodes, returns=samples.episode_returns)
    return _first("returns", menu) if len(episodes) >= 30 else menu


@menu_of.register
def _episode(episode: Episode) -> Menu:
    held = _later(lambda: episode.beliefs, beliefs=matrices.traces_figure) if isinstance(episode, BeliefEpisode) else {}
    return held | _of(episode, paths=samples.path_figure)


def _curves(run: Learned | History) -> Menu:
    return _of(run, learning=learning.learning_figure, error=learning.error_figure, rewards=learning.reward_figure)


menu_of.register(History, _curves)


@menu_of.register
def _learned(run: Learned) -> Menu:
    menu = _curves(run) | _vector(run) | _of(run.visits, visits=vectors.values_figure)
    if run.has_q:
        menu |= _later(lambda: run.q_matrix, q=matrices.heatmap_figure)
    if run.model is not None:
        menu |= _given(_of(run.model, graph=graph_figure), values=run, policy=run.policy)
    return menu


@menu_of.register
def _pomdp(model: POMDP) -> Menu:
    hidden = _of(model.mdp, graph=graph_figure, summary=matrices.overview_figure, matrix=matrices.matrix_figure)
    menu = hidden | _of(model, observations=beliefs.observations_figure)
    menu |= _later(lambda: solve(model, time_limit=_POMDP_SECONDS), alpha=beliefs.alpha_figure)
    return _first(_clearest(model.mdp), menu)


@menu_of.register
def _plans(solution: POMDPSolution | POMDPHorizonSolution) -> Menu:
    menu = _of(solution, alpha=beliefs.alpha_figure, heatmap=beliefs.vectors_figure)
    return _first("alpha" if solution.model.n_states == 2 else "heatmap", menu)


def _regulated(subject: Callable[[], Any], endless: bool) -> Menu:
    menu = _later(subject, response=control.response_figure, values=control.cost_figure, gains=control.gains_figure)
    return menu | (_later(subject, eigenvalues=control.poles_figure) if endless else {})


@menu_of.register
def _lqr(model: LQR) -> Menu:
    return _regulated(lambda: solve(model), endless=True)


@menu_of.register
def _regulator(solution: LQRSolution | LQRHorizonSolution) -> Menu:
    return _regulated(lambda: solution, endless=isinstance(solution, LQRSolution))


@menu_of.register
def _trajectories(runs: Trajectories) -> Menu:
    return _of(runs, traces=control.trajectories_figure, returns=control.costs_figure)


@menu_of.register
def _infinite(model: InfiniteModel) -> Menu:
    return _later(lambda: solve(model), values=vectors.values_figure)


@menu_of.register
def _sequence(things: list | tuple | Iterator | ClassDistributions) -> Menu:  # type: ignore[type-arg]
    """The iterates of one run, or results to compare."""
    rest = iter(things)
    first = next(rest, None)
    if isinstance(first, Iterate):
        run = convergence.Iterates(first, rest, endless=isinstance(things, Endless))
        return _of(run, convergence=convergence.convergence_figure)
    results = [first, *itertools.islice(rest, _MOST_RESULTS)]
    names = [_called(each, place) for place, each in enumerate(results)]
    if len(set(names)) < len(names):
        names = [f"{place}: {name}" for place, name in enumerate(names)]
    return _several(dict(zip(names, results, strict=True)), things)


def _called(result: Any, place: int) -> str:
    if isinstance(result, Estimate):
        return f"{result.n_transitions:,} transitions"
    return result.method if isinstance(result, Learned) else f"result {place}"


@menu_of.register
def _named(results: dict) -> Menu:  # type: ignore[type-arg]
    return _several(results, results)


def _several(results: dict[Any, Any], given: Any) -> Menu:
    if not results or not all(
        isinstance(each, LabelledVector) and not isinstance(each, Spectrum) for each in results.values()
    ):
        raise ModelError(
            f"This {type(given).__name__} has no figure. Give iterates, or results with a value per state, such as "
            "{'before': solve(one), 'after': solve(other)}. Make a matrix into a model first, with MarkovChain(P)."
        )
    menu: Menu = {}
    if len(results) <= marks.MOST_LINES:
        if all(isinstance(each, Learned) for each in results.values()):
            menu |= _of(results, error=learning.errors_figure, rewards=learning.rewards_figure)
            menu = _first("rewards", menu) if any(each.model is None for each in results.values()) else menu
        menu |= _of(results, values=comparisons.side_by_side)
    if len(results) <= _MOST_RESULTS and all(isinstance(each, Estimate) for each in results.values()):
        menu |= _of(results, error=comparisons.estimate_errors)
    if not menu:
        raise ModelError(f"One figure tells at most {marks.MOST_LINES} results apart. Give fewer.")
    return menu
