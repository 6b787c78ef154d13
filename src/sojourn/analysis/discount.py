"""How an answer depends on the discount."""

from __future__ import annotations

import contextlib
import math
from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property
from itertools import islice
from typing import Any, Self

import numpy as np

from sojourn.analysis.chains import as_chain, check_fits, discount, is_list
from sojourn.analysis.occupancy import occupancy_matrix, occupancy_row
from sojourn.backends.choice import check_device, gpu_if_faster, guarding_the_card
from sojourn.errors import AccuracyError, ModelError
from sojourn.kernels.arrays import UNIT_ROUNDOFF, Floats, frozen
from sojourn.kernels.blas import blas_threads_for
from sojourn.models.finite import Model
from sojourn.models.labels import Labels
from sojourn.models.numbers import Number, as_gamma, as_typed
from sojourn.models.policies import induce, require_model
from sojourn.models.results import LabelledMatrix, LabelledVector, digits
from sojourn.models.rows import Rows
from sojourn.solvers.answer import RELATIVE_TARGET
from sojourn.solvers.solution import Solution
from sojourn.solvers.verbs import solve_from

_MOST_DISCOUNTS = 100_000
_EUCLIDEAN_STATES = 4000
_LANCZOS_STATES = 200  # up to here, finding every eigenvalue is as quick
_LANCZOS_RESTARTS = 20
_PLAIN_LEAK = 1e-6  # of 1 - gamma; below it, no inverse by subtraction is close enough
_NORMS = {1: 1, 2: 2, math.inf: math.inf, "inf": math.inf}


class Sweep(LabelledMatrix):
    """Optimal values, read as `sweep[gamma, state]`. `solutions` has the whole `Solution` for each of `gammas`."""

    def __init__(self, model: Model, gammas: list[float], solutions: list[Solution]) -> None:
        bound = max(solution.error_bound for solution in solutions)
        super().__init__(
            np.stack([each.values for each in solutions]), Labels(gammas, "gamma"), model.states, "value", bound
        )
        self.model, self.states = model, model.states
        self.gammas = frozen(np.array(gammas))
        self.solutions = tuple(solutions)

    def _row(self, position: int) -> LabelledVector:
        return self.solutions[position]

    @property
    def policies(self) -> list[Mapping[Any, Any] | None]:
        """The optimal policy at each gamma; None for a model without actions."""
        return [solution.policy for solution in self.solutions]

    @cached_property
    def condition_numbers(self) -> LabelledVector:
        """`condition_number` at each gamma; in an MDP, under the policy that is best there."""
        found = [condition_number(each.model, policy=each.policy) for each in self.solutions]
        return LabelledVector(np.array(found), self.rows, "condition number", max(each.error_bound for each in found))


def sweep(model: Any, gamma: Any, tol: float | None = None, device: str = "auto", *, policy: Any = None) -> Sweep:
    """Solve at each of several discounts, starting every solve from the ones before. Each has its own bound.

    `gamma` lists the discounts, and `tol` and `device` are those of `solve`. With a `policy`, in any form that `induce`
    takes, that policy is evaluated instead. The result has a row of values for each discount, in the order given.

    >>> sweep(sj.MRP([[0, 1], [1, 0]], r=[3, 0]), gamma=[0, 0.5])
    gamma  0  1
    0.0    3  0
    0.5    4  2
    """
    check_device(device)
    model = require_model(model) if policy is None else induce(model, policy)
    discounts = _discounts(gamma)
    check_fits("The sweep", len(discounts), model.n_states, "Give fewer discounts, or solve for one at a time.")
    return _sweep(model, discounts, tol, device)


@guarding_the_card
def _sweep(model: Model, discounts: dict[float, Number], tol: float | None, device: str) -> Sweep:
    solved: dict[float, Solution] = {}
    shared = gpu_if_faster(model.rows, device, solves=len(discounts))  # one upload serves them all
    for factor in sorted(discounts):
        guess = _extrapolated(list(islice(reversed(solved.items()), 2)), factor)
        try:
            discounted = model.replace(gamma=discounts[factor])
            solved[factor] = solve_from(discounted, guess, tol, device=shared if factor < 1 else device)
        except AccuracyError as error:
            raise AccuracyError(f"At gamma {factor!r}: {error}", error.error_bound) from None
    return Sweep(model, list(discounts), [solved[factor] for factor in discounts])


def _discounts(gamma: Any) -> dict[float, Number]:
    factors = [as_gamma(each) for each in (islice(gamma, _MOST_DISCOUNTS + 1) if is_list(gamma) else [gamma])]
    if not 0 < len(factors) <= _MOST_DISCOUNTS or None in factors:
        raise ModelError(f"Give gamma as a list of 1 to {_MOST_DISCOUNTS:,} discounts, such as [0.5, 0.9, 0.99].")
    return {float(factor): factor for factor in factors if factor is not None}


def _extrapolated(before: list[tuple[float, Solution]], gamma: float) -> Floats | None:
    """A guess on the line through the last two solutions, against the horizon 1 / (1 - gamma)."""
    if not before or gamma == 1:
        return None
    (near, latest), (far, earlier) = before[0], before[-1]
    reach = (gamma - near) * (1 - far) / ((near - far) * (1 - gamma)) if far < near else 0.0
    with np.errstate(over="ignore", invalid="ignore"):
        guess = latest.values + min(reach, 2.0) * (latest.values - earlier.values)
    return guess if np.isfinite(guess).all() else None


class Bounded(float):
    """A float within `error_bound` of the truth."""

    error_bound: float

    def __new__(cls, value: float, error_bound: float = 0.0) -> Self:
        number = super().__new__(cls, value)
        number.error_bound = float(error_bound)
        return number

    def __repr__(self) -> str:
        return digits(float(self), self.error_bound)

    def __str__(self) -> str:
        return repr(float(self))  # what is written to a file loses nothing


def condition_number(mrp: Any, gamma: Any = None, norm: Any = 2, *, policy: Any = None) -> Bounded:
    """The condition number of I - gamma P: by how much it can magnify a relative error in the rewards.

    `norm` is 2, as in `numpy.linalg.cond`, or 1 or `inf`, which also suit large models. The last is never more than
    (1 + gamma) / (1 - gamma). With gamma 1 the matrix is singular, and the answer is `inf`.

    `gamma` is the model's own by default. An MDP needs a `policy`, in any form that `induce` takes. The result is a
    float with an `error_bound`.

    >>> round(condition_number(sj.MarkovChain([[0, 1], [1, 0]]), gamma=0.9), 9)
    19.0
    """
    model = as_chain(mrp, policy, "condition_number")
    chain, factor, n = model.rows, discount(model, gamma, "condition_number"), model.n_states
    if not isinstance(norm, int | float | str | np.number) or norm not in _NORMS:
        raise ModelError(f"norm is {norm!r:.60}. Choose from 1, 2 and inf.")
    if factor == 1:
        return Bounded(math.inf)
    owner = chain.entry_pairs()
    moving = np.where(chain.indices == owner, 0.0, factor * chain.p)
    leaving = np.add.reduceat(moving, chain.indptr[:-1])
    diagonal, error = (1 - factor) + leaving, 2 * chain.roundoff
    if _NORMS[norm] == math.inf:
        value = float((diagonal + leaving).max()) / (1 - factor)
    elif norm == 1:
        visits, bound = occupancy_row(chain, factor, np.full(n, 1 / n))
        value = float((diagonal + np.bincount(chain.indices, moving, n)).max() * visits.max()) * n
        error += bound / visits.max() + chain.n_entries * UNIT_ROUNDOFF
    elif n <= _EUCLIDEAN_STATES:
        from scipy import sparse

        value, share = _euclidean(chain, factor, sparse.diags_array(diagonal) - replace(chain, p=moving).matrix())
        error = error * math.sqrt(4 * n) + share
    else:
        raise ModelError(
            f"The condition number in the 2-norm needs dense matrices, and is limited to {_EUCLIDEAN_STATES:,} "
            f"states; this model has {n:,}. Give norm='inf', the norm of the error bounds, or norm=1."
        )
    return Bounded(max(value, 1.0), 1.01 * error * value)


def _euclidean(chain: Rows, gamma: float, matrix: Any) -> tuple[float, float]:
    """The condition number in the 2-norm of the sparse `matrix`, I - gamma P, and its relative error."""
    n = chain.n_states
    dense = matrix.toarray()
    matrix = dense if chain.n_entries > n * n / 20 else matrix
    with blas_threads_for(n):
        inverse, error = _inverse(chain, gamma, matrix, dense)
        return _largest_stretch(matrix) * _largest_stretch(inverse), error + 20 * n * n * UNIT_ROUNDOFF


def _inverse(chain: Rows, gamma: float, matrix: Any, dense: Floats) -> tuple[Floats, float]:
    """The inverse and its relative error in the 2-norm: LAPACK's if its residual is small, or else by reduction."""
    n = chain.n_states
    if n > _LANCZOS_STATES and 1 - gamma > _PLAIN_LEAK:
        inverse: Floats = np.linalg.inv(dense).astype(np.float64, copy=False)
        residual = abs(matrix @ inverse - np.eye(n)) + 4 * chain.roundoff * abs(inverse).max(axis=0)
        error = 1.01 * math.sqrt(residual.sum(axis=0).max() * residual.sum(axis=1).max())
        if error <= RELATIVE_TARGET:
            return inverse, error
    inverse, bound = occupancy_matrix(chain, gamma)
    return inverse, bound / float(inverse.max())


def _largest_stretch(matrix: Any) -> float:
    """The 2-norm of a dense or sparse matrix. Lanczos gives it from below, and Cholesky proves it from above."""
    from scipy.linalg import lapack
    from scipy.sparse.linalg import ArpackError, aslinearoperator, eigsh

    n, gram = matrix.shape[0], matrix.T @ matrix
    gram = gram if isinstance(gram, np.ndarray) else gram.toarray()
    if n > _LANCZOS_STATES:
        margin, operator = n * n * UNIT_ROUNDOFF, aslinearoperator(matrix)
        start = np.random.default_rng(0).random(n)
        with contextlib.suppress(ArpackError):
            x = eigsh(operator.T @ operator, 1, v0=start, tol=margin, maxiter=_LANCZOS_RESTARTS)[1][:, 0]
            square = float(np.square(matrix @ x).sum() / (x @ x))
            if not lapack.dpotrf(np.eye(n) * (square * (1 + 4 * margin)) - gram, clean=False)[1]:
                return math.sqrt(square)
    return math.sqrt(np.linalg.eigvalsh(gram)[-1])


def effective_horizon(gamma: Any) -> Any:
    """1 / (1 - gamma), the sum of all the discounts, for a gamma as it was typed. Takes a list or a model too.

    >>> effective_horizon(0.9), effective_horizon([0, 0.5, 0.99, 1]).tolist()
    (10.0, [1.0, 2.0, 100.0, inf])
    """
    if is_list(gamma):
        return np.array([effective_horizon(each) for each in gamma])
    factor = gamma.given_gamma if isinstance(gamma, Model) else as_gamma(gamma)
    if factor is None:
        raise ModelError("There is no gamma, and none is guessed. Give a number from 0 to 1.")
    return math.inf if factor == 1 else float(1 / (1 - as_typed(factor)))
