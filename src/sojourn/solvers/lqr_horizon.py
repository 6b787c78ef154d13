"""The linear-quadratic regulator over a fixed number of steps."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache
from types import SimpleNamespace
from typing import Any

import numpy as np

from sojourn.errors import AccuracyError, ModelError
from sojourn.kernels.arrays import UNIT_ROUNDOFF, Floats, frozen
from sojourn.kernels.blas import blas_threads_for
from sojourn.kernels.enclosures import Ball, Dyadic, positive
from sojourn.models.lqr import LQR, read_form
from sojourn.solvers.answer import RELATIVE_TARGET
from sojourn.solvers.definite import relative_error
from sojourn.solvers.progress import Progress
from sojourn.solvers.regulators import LQRHorizonSolution, LQRSolution
from sojourn.solvers.riccati import LEAST_MARGIN, Step, rounding_margin, symmetric, trace_product, within
from sojourn.solvers.schedule import blaming, read_steps

MOST_STEPS = 1_000_000
MOST_CELLS = 100_000_000  # in the matrices of all steps
_BLOCK_CELLS = 50_000  # of the steps that are verified together
_SETTLED = 8 * UNIT_ROUNDOFF  # a change in P that is mere rounding
_USELESS = 1e-3  # a bound above this share of the costs is refused
_EXACT_CELLS = 1_500_000  # of all steps, up to which exact arithmetic may redo them

_Schedule = LQR | Sequence[LQR] | Callable[[int], LQR]


def solve_lqr_horizon(model: _Schedule, steps: int | None, final: Any = None) -> LQRHorizonSolution:
    """The least expected cost of `steps` steps and then x' final x. No control need stabilise the system.

    `model` may be a list with one `LQR` per step, or a function of the step. `final` is given as Q is, or is an
    earlier solution.

    >>> solve_lqr_horizon(sj.LQR(A=1, B=1, Q=1, R=1), 3).P.ravel().round(9).tolist()
    [1.6, 1.5, 1.0, 0.0]
    """
    first, models = _read_models(model, steps)
    steps, (n, m) = len(models), first.B.shape
    K, P, X = np.empty((steps, m, n)), np.empty((steps + 1, n, n)), np.zeros((steps + 1, n, n))
    constant, constant_bound = np.zeros(steps + 1), np.zeros(steps + 1)
    P[-1], X[-1], constant[-1], constant_bound[-1] = _read_final(final, n)
    with Progress() as progress, np.errstate(all="ignore"), blas_threads_for(n):
        settled = _recurse(models, K, P, progress)
        if not _prove_definite(models[settled:], K[settled:], P[settled:], X[settled:]):
            K, P, X = _prove(models, K, P, X, progress)
        elif settled:
            X[:settled] = X[settled]
        for begin, end in _blocks(K):
            noise, span = _stacked(models[begin:end]).noise, slice(begin, end + 1)
            if noise.any() or constant[end] or constant_bound[end]:
                _add_noise(noise, first.gamma, P[span], X[span], constant[span], constant_bound[span])
    if not np.isfinite(constant_bound[:-1]).all() and np.isfinite(constant[-1]):
        raise ModelError("The cost of the noise overflows float64. Give fewer steps, or larger units.")
    bound = float(np.linalg.diagonal(X).max())
    K, P, constant, X, constant_bound = map(frozen, (K, P, constant, X, constant_bound))
    return LQRHorizonSolution(first, models, K, P, constant, X, constant_bound, bound)


def _blocks(K: Floats) -> list[tuple[int, int]]:
    """Ranges of steps to take together, from the last."""
    steps, m, n = K.shape
    length = max(_BLOCK_CELLS // (n + m) ** 2, 1)
    return [(max(end - length, 0), end) for end in range(steps, 0, -length)]


def _prove_definite(models: tuple[LQR, ...], K: Floats, P: Floats, X: Floats) -> bool:
    """Fill in the spreads, if the short proof meets the default target."""
    if X[-1].any() or not positive(Ball.of(P[-1]), strictly=False):
        return False
    share = 0.0
    for begin, end in _blocks(K):
        system = _stacked(models[begin:end])
        share = max(share, relative_error(system, K[begin:end], P[begin:end], P[begin + 1 : end + 1]))
        if not share <= RELATIVE_TARGET:
            return False
    np.multiply(P[:-1], share, out=X[:-1])
    return True


def _prove(
    models: tuple[LQR, ...], K: Floats, P: Floats, X: Floats, progress: Progress
) -> tuple[Floats, Floats, Floats]:
    """K, P and their spreads, redone with exact steps if float64 misses the default target."""
    (steps, m, n), proven = K.shape, True
    for begin, end in _blocks(K):
        progress.show(f"Proving the bound: {end:,} steps to go")
        proven = proven and _enclose(_stacked(models[begin:end]), K[begin:end], P[begin : end + 1], X[begin : end + 1])
    tight = proven and X.max() <= RELATIVE_TARGET * abs(P).max()
    if not tight and steps * ((n + m) ** 2 + 150) <= _EXACT_CELLS:
        precise = K.copy(), P.copy(), X.copy()
        if _recurse_precisely(models, *precise, progress):
            (K, P, X), proven = precise, True
    if not proven or (steps and X.max() > _USELESS * max(abs(P).max(), abs(models[0].Q).max())):
        raise AccuracyError(
            "No useful bound could be proven: rounding errors grow too fast, as when an unstable mode costs "
            "nothing or is barely within reach of B. Give it a cost in Q, or give fewer steps."
        )
    return K, P, X


def _read_models(model: _Schedule, steps: int | None) -> tuple[LQR, tuple[LQR, ...]]:
    first = model if isinstance(model, LQR) else model(0) if callable(model) else model[0]
    count = len(model) if steps is None and isinstance(model, Sequence) else read_steps(steps)
    most = min(MOST_STEPS, MOST_CELLS // (first.n_states * (2 * first.n_states + first.n_controls)))
    if count > most:
        raise ModelError(f"steps is {count:,}, but at most {most:,} are kept of this model. Give fewer, or use solve.")
    if isinstance(model, LQR):
        return model, (model,) * count
    if callable(model):
        model = [_at_step(model, step) for step in range(count)]
    if len(model) < count:
        raise ModelError(f"The list holds {len(model)} models for {count} steps. Give one per step.")
    for step, each in enumerate(model[:count]):
        if not isinstance(each, LQR) or each.B.shape != first.B.shape or each.gamma != first.gamma:
            raise ModelError(
                f"The model at step {step} is {each!r:.80}, but the first is {first!r}. "
                "Give every step an LQR with the same sizes and gamma."
            )
    return first, tuple(model[:count])


def _at_step(source: Callable[[int], LQR], step: int) -> LQR:
    with blaming(f"At step {step}"):
        return source(step)


def _read_final(final: Any, n: int) -> tuple[Floats, Floats, float, float]:
    """P, its spread, the constant and its bound."""
    constant, spread = 0.0, np.zeros((n, n))
    if isinstance(final, LQRSolution):
        final, constant = final.P, final.constant
    elif isinstance(final, LQRHorizonSolution):
        final, constant = final.P[0], float(final.constant[0])
    form = read_form(0 if final is None else final, "final", n, "state")
    if (form == form.T).all():
        return form, spread, constant, 0.0
    mean = symmetric(Ball.of(form))
    return mean.middle, within(mean.radius, spread), constant, 0.0


def _stacked(stages: tuple[LQR, ...]) -> Any:
    """The arrays of some steps, stacked if they differ."""
    if len(set(stages)) == 1:
        return stages[0]
    names = ("A", "B", "Q", "R", "N", "noise")
    arrays = {name: np.stack([getattr(stage, name) for stage in stages]) for name in names}
    return SimpleNamespace(gamma=stages[0].gamma, **arrays)


def _recurse(models: tuple[LQR, ...], K: Floats, P: Floats, progress: Progress) -> int:
    """Fill in K and P from the last P. Returns a step that all earlier ones repeat: once P settles, it is copied."""
    steady = len(set(models)) == 1
    for t in reversed(range(len(models))):
        K[t], P[t] = _step_back(models[t], P[t + 1], t)
        if t % 8:
            continue
        progress.show(f"Solving: {t:,} steps to go")
        for late in np.flatnonzero(~np.isfinite(P[t : t + 8]).all(axis=(1, 2)))[-1:]:
            raise ModelError(
                f"The cost from step {t + late} on overflows float64, as when the system cannot be stabilised. "
                "Give fewer steps, or a lower gamma."
            )
        units = np.sqrt(abs(P[t].diagonal()))
        if steady and t and (abs(P[t] - P[t + 1]) <= _SETTLED * units * units[:, None]).all():
            K[:t], P[:t] = K[t], P[t]
            return t - 1
    return 0


def _step_back(model: LQR, following: Floats, step: int) -> tuple[Floats, Floats]:
    """The gain and the cost, in the form that adds costs up and so keeps them semidefinite."""
    A, B, R, cross = model.A, model.B, model.R, model.N.T
    later = model.gamma * following
    pull = B.T.dot(later)
    curvature = R + pull.dot(B)
    _, gain, failed = _lapack().dposv(curvature, pull.dot(A) + cross)
    if failed and np.isfinite(curvature).all():
        raise ModelError(
            f"At step {step} no single control is best: R + gamma B'PB has the eigenvalue "
            f"{np.linalg.eigvalsh(curvature)[0]:.6g}, so some control is free or pays without limit. "
            "Give a positive definite R, and check the signs of Q, N and final: they are costs."
        )
    F = A - B.dot(gain)
    cost = model.Q + gain.T.dot(R.dot(gain) - cross - cross) + F.T.dot(later).dot(F)
    return gain, (cost + cost.T) * 0.5


@cache
def _lapack() -> Any:
    from scipy.linalg import lapack

    return lapack


def _enclose(system: Any, K: Floats, P: Floats, X: Floats) -> bool:
    """Fill in the spreads from the last one, and verify them."""
    step = Step.of(system, K, Ball.of(P[:-1]), Ball.of(P[1:]))
    F, sizes, identity = step.F.middle, step.F.size, np.eye(P.shape[-1])
    for attempt in range(4):
        try:
            margins = step.margin(X[1:] if attempt else None)
        except np.linalg.LinAlgError:
            break
        if attempt:
            margins = 2**attempt * (margins + rounding_margin(sizes, X[1:]))
        inexact = np.logical_or.accumulate(margins[::-1] + X[-1].diagonal() > 0)[::-1]
        margins = np.maximum(margins, LEAST_MARGIN * inexact)  # costs that die out must not take X into underflow
        halves, gamma = margins[:, None] * identity / 2, system.gamma / 2
        for t in reversed(range(len(K))):
            half = gamma * (F[t].T @ X[t + 1] @ F[t]) + halves[t]
            X[t] = half + half.T
        if step.encloses(Ball.of(X[:-1]), Ball.of(X[1:])):
            return True
    return False


def _recurse_precisely(models: tuple[LQR, ...], K: Floats, P: Floats, X: Floats, progress: Progress) -> bool:
    """Correct K, P and X, with exact steps between matrices that are each the sum of two in float64."""
    cost, spread, zero = Dyadic.of(P[-1]), Dyadic.of(X[-1]), Dyadic.of(np.zeros_like(P[-1]))
    try:
        for t in reversed(range(len(models))):
            progress.show(f"Solving precisely: {t + 1:,} steps to go")
            step = Step.of(models[t], K[t], zero, cost)
            K[t] -= np.linalg.solve(step.S.ball().middle, step.G.ball().middle)
            step = Step.of(models[t], K[t], zero, cost)
            cost, rounded_cost = step.E.shortened()
            step = replace(step, E=step.E - cost)
            rough, later = step.rounded(), spread.ball().middle
            margin = 4 * rough.margin(later) + UNIT_ROUNDOFF * rounding_margin(rough.F.size, later)
            following, exact = spread, step.F.T @ spread @ step.F * step.gamma + Dyadic.of(np.diag(margin))
            spread, rounded_spread = exact.shortened()
            if not step.encloses(spread, following):
                return False
            P[t], X[t] = rounded_cost.middle, within(rounded_cost.radius + rounded_spread.radius, rounded_spread.middle)
    except (np.linalg.LinAlgError, ValueError, OverflowError):
        return False
    return True


def _add_noise(noise: Floats, gamma: float, P: Floats, X: Floats, constant: Floats, bound: Floats) -> None:
    """Fill in c_t = gamma (c_(t+1) + trace(P_(t+1) noise)) and its bound."""
    costs, errors = trace_product(P[1:], X[1:], noise)
    for t in reversed(range(len(costs))):
        constant[t] = gamma * (constant[t + 1] + costs[t])
        rounding = 4 * UNIT_ROUNDOFF * abs(constant[t])
        bound[t] = (gamma * (bound[t + 1] + errors[t]) + rounding) * (1 + 8 * UNIT_ROUNDOFF)
