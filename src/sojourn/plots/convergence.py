"""The error of an iteration, beside its bounds."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from sojourn.errors import ModelError
from sojourn.kernels.arrays import Floats, largest_finite
from sojourn.models.finite import Model
from sojourn.models.numbers import read_count
from sojourn.plots import marks
from sojourn.plots.quantities import discount_note
from sojourn.plots.text import GAMMA, MINUS, capital, counted
from sojourn.plots.theme import GREEN, VERMILION, Drawing, Panel, axis, figure, log_axis, stroke
from sojourn.solvers.solution import Solution
from sojourn.solvers.verbs import solve
from sojourn.teaching.iteration import Iterate, iterate

_MOST_STEPS = 100_000
_USUAL_STEPS = 500
_WORK = 1e8  # the transitions read for a figure whose steps were not asked for
_FEW = 12
_ENOUGH = 1e-4  # of the first error


@dataclass(frozen=True)
class Iterates:
    """What `iterate` gave, with its first iterate in view."""

    first: Iterate
    rest: Iterator[Any]
    endless: bool


def model_convergence(
    model: Model, *, method: str = "value_iteration", steps: int | None = None, exact: Solution | None = None
) -> Drawing:
    """A method's iterates from zero, until the error is small or for `steps`."""
    rest = iterate(model, method)
    from_zero = method in ("value_iteration", "gauss_seidel")
    return _figure(Iterates(next(rest), rest, True), steps, exact, from_zero)


def convergence_figure(iterates: Iterates, *, steps: int | None = None, exact: Solution | None = None) -> Drawing:
    return _figure(iterates, steps, exact, False)


def _figure(iterates: Iterates, steps: int | None, exact: Solution | None, from_zero: bool) -> Drawing:
    model, method = iterates.first.model, iterates.first.method
    exact = solve(model) if exact is None else exact
    if not isinstance(exact, Solution) or exact.labels != model.states:
        raise ModelError("exact must be the solution of the same model, from solve(model).")
    truth, gamma = marks.floats(exact.values), model.gamma or 0.0
    k, errors, proven = _measured(iterates, steps, truth, exact.error_bound)
    if from_zero:
        k, errors, proven = np.r_[0, k], np.r_[largest_finite(truth), errors], np.r_[math.nan, proven]
    resolved = errors > 2 * exact.error_bound
    notes = [discount_note(model.gamma)]
    if not np.isfinite(truth).all():
        notes.append(f"Left out: {counted(int(np.isinf(truth).sum()), 'state')} of infinite value.")
    if not resolved[-1]:
        notes.append(f"From iterate {k[resolved.sum()]:.0f} on, the error is too small to measure.")
    abrupt = not resolved[-1] and len(k) <= _FEW  # a logarithmic axis could not show it arrive
    traces = [marks.line(k, np.where(resolved, errors, 0 if abrupt else math.nan), "error", stroke(0, 3))]
    if gamma == 1:
        notes.append("Without a discount there is no contraction bound.")
    else:
        if method != "modified_policy_iteration":  # whose error can grow before it falls
            power = "k" if k[0] == 0 else f"k{MINUS}{k[0]:.0f}"
            bound = (errors[0] + 2 * exact.error_bound) * gamma ** (k - k[0])
            name = f"contraction bound, {GAMMA}<sup>{power}</sup> · first error"
            traces.append(marks.line(k, _positive(bound), name, stroke(1) | {"color": VERMILION}))
        traces.append(marks.line(k, _positive(proven), "bound from the residual", stroke(2) | {"color": GREEN}))
    top = 3 * max(largest_finite(trace["y"]) for trace in traces) or 1.0
    traces += marks.infinities(k, errors, (top, top))
    across = axis("Iterate k", **marks.whole_ticks(k[-1] - k[0]))
    title = f"Error of {method.replace('_', ' ')}".replace("gauss seidel", "Gauss-Seidel")
    name = "Largest error over the states"
    up = axis(name, rangemode="tozero") if abrupt else log_axis(name, *(trace["y"] for trace in traces))
    return figure(capital(title), notes, Panel(traces, across, up))


def _positive(values: Floats) -> Floats:
    return np.where(values > 0, values, math.nan)


def _measured(iterates: Iterates, steps: int | None, truth: Floats, noise: float) -> Floats:
    """Each iterate's number, error and own bound, as three rows. No iterate is kept."""
    first = iterates.first
    finite = slice(None) if np.isfinite(truth).all() else np.isfinite(truth)  # a slice copies nothing
    truth = truth[finite]
    automatic = steps is None and iterates.endless
    if automatic:
        steps = min(_USUAL_STEPS, max(10, int(_WORK / first.model.rows.n_entries)))
    most = _MOST_STEPS if steps is None else read_count(steps, "steps", 1, _MOST_STEPS)
    points: list[tuple[float, float, float]] = []
    for each in itertools.islice(itertools.chain([first], iterates.rest), most):
        if not isinstance(each, Iterate) or each.model is not first.model:
            raise ModelError("These are not the iterates of one model. Give what one call of iterate returns.")
        with np.errstate(over="ignore"):
            gaps = each.values[finite] - truth
            error = float(np.abs(gaps, out=gaps).max(initial=0))
        points.append((each.iterations, error, math.nan if first.model.gamma == 1 else each.error_bound))
        if error <= 2 * noise or (automatic and error <= _ENOUGH * points[0][1] < math.inf):
            break
    return np.array(points).T
