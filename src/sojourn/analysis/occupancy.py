"""The expected discounted number of visits to each state."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from sojourn.analysis.chains import as_chain, check_fits, discount
from sojourn.backends.choice import open_backend
from sojourn.errors import ModelError
from sojourn.graph.classes import classes_of, reachable
from sojourn.graph.reach import Graph
from sojourn.kernels.arrays import UNIT_ROUNDOFF, Floats
from sojourn.models.results import LabelledMatrix, LabelledVector
from sojourn.models.rows import Rows
from sojourn.solvers.answer import RELATIVE_TARGET
from sojourn.solvers.balance import LOOSEST
from sojourn.solvers.passage import all_visits, visits
from sojourn.solvers.reduction import DENSE_STATES

_RESIDUAL_FLOOR = 1e-8  # of 1 - gamma; below it, rounding alone spoils a bound from the residual


def occupancy(
    model: Any, start: Any = None, as_distribution: bool = False, *, gamma: Any = None, policy: Any = None
) -> LabelledMatrix | LabelledVector:
    """(I - gamma P)^-1: the expected discounted visits from each state (row) to each state (column).

    With `start`, a state or weights over states, only that row is computed. Times the rewards, it gives the values.
    `as_distribution` multiplies by 1 - gamma, so that each row sums to one. With gamma 1, a recurrent state that can
    be reached is visited `inf` times. `gamma` is the model's own by default.
    An MDP needs a `policy`, in any form that `induce` takes.

    >>> occupancy(sj.MarkovChain([[0, 1], [1, 0]]), start=0, gamma=0.5)
    state       visits
    0      1.333333333
    1     0.6666666667
    """
    model = as_chain(model, policy, "occupancy")
    factor, n = discount(model, gamma, "occupancy"), model.n_states
    if as_distribution and factor == 1:
        raise ModelError(
            "With gamma 1 the visits never end, so they make no distribution. Use stationary(model, start) for the "
            "long-run share of time, or give a gamma below 1."
        )
    if start is None:
        check_fits("The occupancy matrix", n, n, "Use occupancy(model, start=state) for one row.")
        values, bound = occupancy_matrix(model.rows, factor)
    else:
        values, bound = occupancy_row(model.rows, factor, model.start_weights(start))
    if as_distribution:
        values *= 1 - factor
        values, bound = np.minimum(values, 1, out=values), bound * (1 - factor) + 4 * UNIT_ROUNDOFF
    name = "probability" if as_distribution else "visits"
    if start is None:
        return LabelledMatrix(values, model.states, model.states, name, bound)
    return LabelledVector(values, model.states, name, bound)


def occupancy_matrix(chain: Rows, gamma: float) -> tuple[Floats, float]:
    n = chain.n_states
    if gamma < 1:
        return all_visits(chain, np.arange(n), gamma)
    classes = classes_of(chain)
    transient = np.flatnonzero(~classes.recurrent)
    values = np.zeros((n, n))
    values[np.ix_(transient, transient)], bound = all_visits(chain, transient)
    graph = Graph(chain)
    for number in np.flatnonzero(classes.closed).tolist():
        values[np.ix_(np.flatnonzero(graph.reaching(classes.of_state == number)), classes.members(number))] = math.inf
    return values, bound


def occupancy_row(chain: Rows, gamma: float, start: Floats) -> tuple[Floats, float]:
    if gamma == 0:
        return start.copy(), len(start) * UNIT_ROUNDOFF * float(start.max())
    if 1 - gamma > _RESIDUAL_FLOOR and chain.n_states > DENSE_STATES and (found := _by_residual(chain, gamma, start)):
        return found
    inside = np.ones(chain.n_states, dtype=bool) if gamma < 1 else ~classes_of(chain).recurrent
    seen = visits(chain, inside, start, gamma)
    if gamma == 1:
        return np.where(reachable(chain, start > 0) & ~inside, math.inf, seen.values), seen.error_bound
    return seen.values, seen.error_bound


def _by_residual(chain: Rows, gamma: float, start: Floats) -> tuple[Floats, float] | None:
    """The errors of a row add up to at most its residuals over 1 - gamma. None if that is too loose."""
    n, matrix, backend = chain.n_states, chain.matrix(), open_backend(chain, gamma)
    terms = np.bincount(chain.indices, minlength=n) + 8
    row_errors = (3 * np.diff(chain.indptr) + 8) * UNIT_ROUNDOFF + abs(chain.expect(np.ones(n)) - 1) + 2 * chain.wobble
    x, residual, previous = np.zeros(n), start, math.inf
    with np.errstate(all="ignore"):
        while True:
            missing = RELATIVE_TARGET * float(x.max()) / previous  # the share of the last bound that may remain
            tol = max(1e-11, 1e-3 * missing) * float(abs(residual).max())
            step = backend.evaluate(backend.upload(np.arange(n)), backend.upload(residual), tol, transpose=True)
            x = np.maximum(x + backend.download(step), 0)
            arriving = start + gamma * (x @ matrix)
            residual = arriving - x
            noise = float(terms @ arriving) * UNIT_ROUNDOFF + float(row_errors @ x)
            bound = 1.01 * (float(abs(residual).sum()) + noise) / (1 - gamma)
            bound += int(np.count_nonzero(start)) * UNIT_ROUNDOFF * (float(x.max()) + bound)
            if bound <= RELATIVE_TARGET * x.max():
                return x, bound
            if not bound < previous / 100 or bound < 3 * noise / (1 - gamma):
                return (x, bound) if bound <= LOOSEST * x.max() else None
            previous = bound
