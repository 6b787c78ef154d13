"""The linear-quadratic regulator: a Riccati solver, then Newton's method until the bound is proven."""

from __future__ import annotations

import math
import warnings
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any

import numpy as np

from sojourn.errors import AccuracyError, ModelError
from sojourn.kernels.arrays import UNIT_ROUNDOFF, Floats, frozen
from sojourn.kernels.blas import blas_threads_for
from sojourn.kernels.enclosures import Ball, Dyadic, positive
from sojourn.models.lqr import LQR
from sojourn.solvers.answer import Target
from sojourn.solvers.definite import relative_error
from sojourn.solvers.regulators import LQRSolution
from sojourn.solvers.riccati import LEAST_MARGIN, Step, joint_cost, rounding_margin, symmetric, within
from sojourn.solvers.verbs import read_tol

_BREAKDOWN = (np.linalg.LinAlgError, ValueError, OverflowError)
_DOUBLINGS = 64
_NEWTON_STEPS = 60
_EXACT_STEPS = 12
_MARGINAL = 1e-7  # how far rounding moves a double eigenvalue


def solve_lqr(model: LQR, tol: float | None = None) -> LQRSolution:
    """The stabilising solution of P = Q + gamma A'PA - K'SK, where S = R + gamma B'PB and SK = gamma B'PA + N'.

    Each entry of P is within `tol` of the truth; by default, within 1e-8 times the largest entry of P or Q.

    >>> solution = solve_lqr(sj.LQR(A=2, B=1, Q=0, R=1))
    >>> solution.P.round(9).item(), solution.K.round(9).item()
    (3.0, 1.5)
    """
    target, best = Target(read_tol(tol)), None
    with np.errstate(all="ignore"), blas_threads_for(len(model.A)):
        for solution in _solutions(model):
            if solution.error_bound <= target.allowance(_scale(solution)):
                return solution
            best = solution if best is None or solution.error_bound < best.error_bound else best
        if best is None:
            raise _diagnosis(model)
    raise AccuracyError(
        f"The best bound proven for P is {best.error_bound:.2g}, where {target.allowance(_scale(best)):.2g} is needed; "
        f"its entries reach {abs(best.P).max():.2g}. Give a larger tol.",
        best.error_bound,
    )


def _scale(solution: LQRSolution) -> float:
    model = solution.model
    return float(max(abs(solution.P).max() - solution.error_bound, abs(model.Q).max()) or abs(model.R).max())


def _solutions(model: LQR) -> Iterator[LQRSolution]:
    """Proven solutions, from ever more work."""
    with suppress(*_BREAKDOWN):
        P, K = _by_doubling(model)
        if (share := relative_error(model, K, P, P)) < math.inf and positive(Ball.of(P)):
            yield LQRSolution(model, frozen(K), frozen(P), frozen(share * P), 1)
        yield from _proven(model, K, Ball.of(P), 1, hasty=True)
    for guess in (_direct, _from_any_stabiliser):
        with suppress(*_BREAKDOWN):
            P, K = guess(model)
            yield from _proven(model, K, Ball.of(P), 1)
            exact = Dyadic.of(P)
            for iteration in range(2, 2 + _EXACT_STEPS):
                change, K = _correction(model, exact, K)
                exact += Dyadic.of(change)
                yield from _proven(model, K, exact, iteration)


def _by_doubling(model: LQR) -> tuple[Floats, Floats]:
    """The cost of 1, 2, 4, ... steps. It needs an invertible R, and a cost for every unstable mode."""
    inverse, identity = np.linalg.inv(model.R), np.eye(model.n_states)
    offset = inverse.dot(model.N.T)
    A = math.sqrt(model.gamma) * (model.A - model.B.dot(offset))
    reach, P = model.gamma * model.B.dot(inverse).dot(model.B.T), model.Q - model.N.dot(offset)
    for _ in range(_DOUBLINGS):
        damping = np.linalg.inv(identity + reach.dot(P))
        damped = damping.dot(A)
        P = P + A.T.dot(P).dot(damped)
        following = A.dot(damped)
        if not (size := np.vdot(following, following)) > UNIT_ROUNDOFF**1.5:
            break
        A, reach = following, reach + A.dot(damping).dot(reach).dot(A.T)
    if not size < 1:
        raise np.linalg.LinAlgError("The closed loop is not stable.")
    return _with_gain(model, P)


def _with_gain(model: LQR, P: Floats) -> tuple[Floats, Floats]:
    P = symmetric(P)
    pull = model.gamma * model.B.T.dot(P)
    return P, np.linalg.solve(model.R + pull.dot(model.B), pull.dot(model.A) + model.N.T)


def _direct(model: LQR) -> tuple[Floats, Floats]:
    from scipy.linalg import solve_discrete_are

    A, B = math.sqrt(model.gamma) * model.A, math.sqrt(model.gamma) * model.B
    with warnings.catch_warnings(action="ignore"):  # about conditioning, which the proof settles
        return _with_gain(model, solve_discrete_are(A, B, symmetric(model.Q), symmetric(model.R), s=model.N))


def _from_any_stabiliser(model: LQR) -> tuple[Floats, Floats]:
    """Where the costs are too badly scaled for SciPy, policy iteration can start from the gain for plain ones."""
    strengths = abs(model.B).max(axis=0)
    strengths[strengths == 0] = 1
    K = _direct(LQR(model.A, model.B / strengths, 1, 1, model.gamma))[1] / strengths[:, None]
    return _newton(model, np.zeros_like(model.A), K)


def _newton(model: LQR, P: Floats, K: Floats) -> tuple[Floats, Floats]:
    """Policy iteration, until its steps are small and have stopped shrinking."""
    previous = math.inf
    for _ in range(_NEWTON_STEPS):
        change, K = _correction(model, Ball.of(P), K)
        P, size = P + change, abs(change).max()
        if previous <= size <= 1e-4 * abs(P).max():
            break
        previous = size
    return P, K


def _correction(model: LQR, P: Any, K: Floats) -> tuple[Floats, Floats]:
    """What takes P to the cost of K, and the best gain against that cost."""
    step = Step.of(model, K, P, P).rounded()
    F, B = step.F.middle, model.B
    change = _accumulator(F, model.gamma)(step.E.middle)
    pull = model.gamma * B.T @ change
    return change, K - np.linalg.solve(step.S.middle + pull @ B, step.G.middle - pull @ F)


def _accumulator(F: Floats, gamma: float, hasty: bool = False) -> Callable[[Floats], Floats]:
    """What solves X = cost + gamma F'XF, by doubling the horizon.

    Unless `hasty`, that is done on a Schur form, whose powers keep their eigenvalues.
    """
    power, inward = math.sqrt(gamma) * F, np.eye(len(F))
    outward = inward
    if not hasty:
        from scipy.linalg import matrix_balance, schur

        balanced, (units, _) = matrix_balance(power, permute=False, separate=True)
        power, basis = schur(balanced)
        inward, outward = units[:, None] * basis, basis.T / units
    powers: list[Floats] = []
    while not abs(power).max() <= UNIT_ROUNDOFF:
        if len(powers) == _DOUBLINGS or not np.isfinite(power).all():
            raise np.linalg.LinAlgError("The closed loop is not stable.")
        powers.append(power)
        power = power @ power

    def accumulated(cost: Floats) -> Floats:
        total = inward.T @ cost @ inward
        for each in powers:
            total += each.T @ total @ each
        return symmetric(np.asarray_chkfinite(outward.T @ total @ outward))

    return accumulated


def _proven(model: LQR, K: Floats, P: Any, iterations: int, hasty: bool = False) -> Iterator[LQRSolution]:
    """The solution, if a spread X can be verified. X > 0 and X > gamma F'XF also prove that K stabilises."""
    step, lift = Step.of(model, K, P, P), type(P).of
    rough = step.rounded()
    accumulated, margin = _accumulator(rough.F.middle, model.gamma, hasty), rough.margin()
    for attempt in range(1, 5):
        floor = max(1e-4 ** (4 - attempt) * margin.min(where=margin > 0, initial=margin.max()), LEAST_MARGIN)
        room = np.diag(np.maximum(margin, floor))
        X = lift(accumulated(room))
        for _ in range(attempt if lift == Dyadic.of else 0):
            X += lift(accumulated((lift(room) - X + step.F.T @ X @ step.F * model.gamma).ball().middle))
        spread = X.ball()
        if step.encloses(X, X, strictly=True) and positive(spread):
            rounded = P.ball()
            widened = within(rounded.radius + spread.radius, spread.middle)
            yield LQRSolution(model, frozen(K), frozen(rounded.middle), frozen(widened), iterations)
            return
        margin = 2**attempt * rough.margin(spread.middle)
        if lift == Ball.of:
            margin += rounding_margin(rough.F.size, spread.middle)


def _unreached(A: Floats, B: Floats) -> Any:
    """The eigenvalues of A on the part of the state that no input through B moves."""
    from scipy.linalg import svd

    inputs = B / np.maximum(abs(B).max(axis=0), 1e-300)
    threshold, size = 1e-13 * len(A), abs(A).max()
    while len(A):
        basis, strengths, _ = svd(inputs)
        reached = int((strengths > threshold).sum())
        if not reached:
            break
        turned = basis.T @ A @ basis
        A, inputs = turned[reached:, reached:], turned[reached:, :reached] / (size or 1)
    return np.linalg.eigvals(A)


def _diagnosis(model: LQR) -> ModelError | AccuracyError:
    """Why no solution could be proven."""
    root = math.sqrt(model.gamma)
    growth = float(abs(_unreached(model.A, model.B)).max(initial=0.0))
    if root * growth >= 1 - 1e-13:
        return ModelError(
            f"The system cannot be stabilised: A has an eigenvalue of size {growth:.6g} on a part of the state that B "
            f"does not move. Add a control that reaches it, give a gamma below {growth**-2:.6g}, or use solve_horizon."
        )
    cost = joint_cost(model)
    least = np.linalg.eigvalsh(cost)[0]
    if least < -1e-12 * abs(cost).max():
        return ModelError(
            f"No control could be proven to minimise the cost, which can be negative: [[Q, N], [N', R]] has the "
            f"eigenvalue {least:.6g}. Check the signs (Q and R are costs, not rewards), or raise Q or R."
        )
    if not positive(Ball.of(symmetric(model.R) / (abs(model.R).max() or 1))):
        return ModelError(
            "No single control is best: R is singular, and some control costs nothing now or later. "
            "Give a positive definite R, however small."
        )
    offset = np.linalg.solve(model.R, model.N.T)
    for size in abs(_unreached((model.A - model.B @ offset).T, model.Q - model.N @ offset)):
        if abs(root * size - 1) <= _MARGINAL:
            return ModelError(
                f"No stabilising control is best: a mode of size {size:.6g} neither decays nor costs anything, so "
                "damping it more slowly is always cheaper. Give it a cost in Q, or give a lower gamma."
            )
    return AccuracyError(
        "No stabilising solution could be proven: the Riccati equation is too ill-conditioned for float64, as when an "
        "unstable mode is barely within reach of B. Add controls, rescale the states, or give a lower gamma."
    )
