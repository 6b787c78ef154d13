"""`check`: everything that is wrong with a model, or with someone's values for it."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from sojourn.errors import AccuracyError, ModelError
from sojourn.graph.end_components import end_components
from sojourn.graph.reach import Graph
from sojourn.kernels.arrays import Floats
from sojourn.models.finite import MarkovChain, Model
from sojourn.models.functions import InfiniteModel
from sojourn.models.lqr import LQR
from sojourn.models.model import OPTIONS
from sojourn.models.policies import induce
from sojourn.models.results import LabelledVector, digits
from sojourn.solvers.arithmetic import Floating
from sojourn.solvers.fates import find_fates
from sojourn.solvers.optimum import Problem
from sojourn.solvers.progress import Progress
from sojourn.solvers.schedule import Schedule
from sojourn.solvers.solution import Solution
from sojourn.solvers.verbs import read_tol, solve
from sojourn.teaching.findings import Check, Finding, Findings
from sojourn.teaching.inspection import Reading, read_anything
from sojourn.teaching.mistakes import Suspect, likely_mistakes
from sojourn.teaching.operator import Operator, differences, maximising, q_values
from sojourn.teaching.rounding import tolerances
from sojourn.teaching.values import read_values

_OPTIONS = {*OPTIONS, "states", "actions", "offsets", "reward", "sheet"}

_LIKE_A_RATE = 0.1


@dataclass(frozen=True)
class Claim:
    """Someone's values, perhaps those of a policy. Each is read only once the model's labels are known."""

    values: Callable[[Model], Any] | None
    policy: Callable[[Model], Any] | None
    tol: float | None


def check(
    P: Any,
    r: Any = None,
    gamma: Any = None,
    values: Any = None,
    *,
    tol: float | None = None,
    policy: Any = None,
    **options: Any,
) -> Check:
    """Every fault of a model at once, and of `values` if they are given. It never raises on bad input.

    `P` is a model, the path of a file, or probabilities in any form that a constructor takes; `options` are the
    constructors' and `load`'s. Values pass if they are right to the digits that they show, or within `tol` if that
    is given. Otherwise the report has their Bellman residual, and names the mistake that would produce them. `r`
    and `gamma` are the rewards and the discount, or override a model's. With a `policy`, the values are meant to be
    that policy's. The result is a `Check`.

    >>> [finding.code for finding in check([[0.5, 0.6], [-0.1, 1.1]], r=[1, 2, 3], gamma=1.5).findings]
    ['gamma', 'shape', 'negative_probability', 'row_sum']
    >>> check(sj.examples.study(), values=[22.5, 29.8, 37.0]).ok
    True
    """
    for name in options.keys() - _OPTIONS:
        raise TypeError(f"check() got an unexpected keyword argument {name!r}")
    values_for, policy_for = (None if given is None else partial(_ready, given) for given in (values, policy))
    return check_with(P, r, gamma, options, Claim(values_for, policy_for, tol))


def _ready(given: Any, _: Model) -> Any:
    return given


def check_with(P: Any, r: Any, gamma: Any, options: dict[str, Any], claim: Claim) -> Check:
    """The work of `check`, which the command shares."""
    found, values, policy = Findings(), claim.values, claim.policy
    given = {name: each for name, each in options.items() if each is not None}
    reading = read_anything(P, r, gamma, given, found, valued=values is not None)
    if policy is not None and not found:
        reading = Reading(found.attempt("policy", lambda: induce(reading.model, policy(reading.model))))
    model = None if found else reading.model
    if isinstance(model, Model) and model.rows.all_states is None and not isinstance(model, MarkovChain):
        found.attempt("undefined_total", lambda: _check_discount(model, found))
    if isinstance(model, LQR):
        found.attempt("riccati", lambda: solve(model))
    if values is None:
        return Check(list(found), model)
    if model is None or not Check(found).ok:
        found.add(Finding("values_unchecked", "The values are not checked until the model is valid.", "warning"))
        return Check(list(found), model)
    measured = found.attempt("values", lambda: _check_values(reading, values, read_tol(claim.tol), found))
    return Check(list(found), model, *(measured or ()))


def _check_discount(model: Model, found: Findings) -> None:
    gamma = model.gamma
    if gamma is not None and gamma <= _LIKE_A_RATE:
        advice = f"If it is an interest rate, give discount_rate={gamma:g}." if gamma else "For no discount, give 1."
        counts = "hardly count" if gamma else "do not count"
        found.add(Finding("odd_gamma", f"gamma is {gamma:g}, so rewards after the first {counts}. {advice}", "warning"))
    if gamma != 1:
        return
    try:
        infinite = np.flatnonzero(~_finite_states(model))
    except AccuracyError as error:
        found.add(Finding("undecided_total", str(error), "warning"))
        return
    if len(infinite):
        message = (
            f"With gamma 1, the total reward of {_problem(model).name(infinite)} is infinite: the process may never "
            "end. Give a gamma below 1 or a terminal state, or use solve_average for the reward per step."
        )
        found.add(Finding("infinite_values", message, "warning"))


def _problem(model: Model) -> Problem:
    return Problem(model.rows, 1, model.states)


def _finite_states(model: Model) -> Any:
    """From the graph and the signs of the cycles alone, where they suffice."""
    rows = maximising(model)
    graph = Graph(rows)
    try:
        with Progress() as progress, np.errstate(all="ignore"):
            arithmetic = Floating("auto", "auto", progress)
            return find_fates(graph, end_components(graph, rows.r == 0), arithmetic, _problem(model).name).finite
    except AccuracyError:
        return np.isfinite(solve(model).values)


def _check_values(
    reading: Reading, values: Callable[[Model], Any], tol: float | None, found: Findings
) -> tuple[LabelledVector, float]:
    model = reading.model
    if isinstance(model, Schedule):
        raise ModelError("A list of models has values per step. Leave values out, and compare with solve_horizon.")
    if isinstance(model, LQR | InfiniteModel):
        raise ModelError(f"An {type(model).__name__} has no list of states to give values for. Leave values out.")
    if not isinstance(model, Model):
        raise ModelError(f"A {type(model).__name__} has a value per belief, not per state. Leave values out.")
    bellman = Operator(model)
    given = read_values(model, values(model))
    v = bellman.sign * given
    best = np.maximum.reduceat(q_values(bellman.rows, bellman.gamma, v), bellman.rows.offsets[:-1])
    residuals = LabelledVector(bellman.sign * differences(best, v) + 0.0, model.states, "residual")
    solution = solve(model)
    if tol is not None and solution.error_bound > tol / 10:
        solution = solve(model, tol / 10)
    tolerance = (tolerances(given, solution.values) if tol is None else np.full(len(v), tol)) + solution.error_bound
    errors = abs(differences(given, solution.values))
    if (errors > tolerance).any():
        found.add(_wrong_values(solution, given, np.where(errors > tolerance, errors, 0.0), residuals))
        if np.isfinite(v).all():
            found += likely_mistakes(
                Suspect(bellman, v, bellman.sign * solution.values, tolerance, reading.reward_sums)
            )
    return residuals, float(errors.max()) + solution.error_bound


def _wrong_values(solution: Solution, given: Floats, errors: Floats, residuals: LabelledVector) -> Finding:
    states, worst, roughest = solution.states, int(np.argmax(errors)), int(np.argmax(abs(residuals.values)))
    true = digits(solution.values[worst], solution.error_bound)
    return Finding(
        "wrong_values",
        f"The values are wrong in {np.count_nonzero(errors):,} of {len(states):,} states. State {states[worst]!r} is "
        f"given {digits(given[worst])}, but is worth {true}. The Bellman residual is "
        f"{abs(residuals.values[roughest]):.3g}, in state {states[roughest]!r}.",
    )
