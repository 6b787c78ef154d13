"""Optimal values of any rows with a proven bound, in whatever precision that takes; or a refusal."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from fractions import Fraction

import numpy as np

from sojourn.backends.choice import guarding_the_card
from sojourn.errors import AccuracyError, ModelError
from sojourn.kernels.arrays import UNIT_ROUNDOFF, Floats, Ints, largest_finite
from sojourn.models.labels import Labels, listing
from sojourn.models.numbers import Number, as_typed
from sojourn.models.rationals import rational_rows
from sojourn.models.rows import Rows
from sojourn.solvers.answer import Answer, Target
from sojourn.solvers.arithmetic import INPUT_ROUNDING, Arithmetic, Floating, Undecided
from sojourn.solvers.progress import Progress

OVERFLOW = "The values overflow float64, whose largest number is 1.8e308. Give the rewards in larger units."


@dataclass(frozen=True, eq=False)
class Problem:
    """Rows to optimise. `fractions(as_typed)` gives them exactly, where they are not simply the floats in `rows`."""

    rows: Rows
    gamma: Number
    states: Labels | None = None
    sense: str = "max"
    fractions: Callable[[bool], Rows] | None = None
    guess: Floats | None = None  # finite values from which a discounted search begins; the bound does not trust them

    def name(self, positions: Ints) -> str:
        labels = (self.states or Labels(self.rows.n_states)).take(positions[:6])
        return f"state{'s' * (len(positions) > 1)} {listing(labels, len(positions))}"


@guarding_the_card
def optimise(
    problem: Problem, tol: float | None = None, method: str = "auto", device: str = "auto", exact: bool = False
) -> Answer:
    """An answer in NumPy arrays whose bound meets the target: float64, then twice that, then rational arithmetic."""
    target = Target(tol)
    with Progress() as progress, np.errstate(all="ignore"):
        guess = problem.guess if problem.guess is None or problem.sense == "max" else -problem.guess
        floating = Floating(method, device, progress, guess=guess)
        if exact:
            return _in_fractions(problem, floating, typed=True)
        if problem.gamma < 1 and float(problem.gamma) == 1:
            raise AccuracyError(
                f"gamma is 1 - {float(1 - problem.gamma):.3g}, which float64 cannot tell from 1. "
                "Give gamma=1 for no discount, or exact=True."
            )
        try:
            answer = _solve(problem, problem.rows, float(problem.gamma), floating, target)
            if target.met_by(answer):
                return answer
            refusal = _refusal(problem, answer, target, method)
            if answer.too_slow:
                raise refusal
        except Undecided as undecided:
            refusal = AccuracyError(str(undecided))
        from sojourn.solvers.rational import TooLarge

        try:
            answer = rounded_answer(_in_fractions(problem, floating, typed=False))
        except TooLarge:
            raise refusal from None
    if not target.met_by(answer):
        raise _refusal(problem, answer, target, method)
    return answer


def _solve(problem: Problem, rows: Rows, gamma: Number, arithmetic: Arithmetic, target: Target) -> Answer:
    rows = rows if problem.sense == "max" else rows.negated()
    if gamma < 1:
        answer = arithmetic.discounted(rows, gamma, target)
    else:
        from sojourn.solvers.total import solve_total

        answer = solve_total(rows, arithmetic, target, problem.name)
    return answer if problem.sense == "max" else replace(answer, values=0 - answer.values)


def _in_fractions(problem: Problem, floating: Floating, typed: bool) -> Answer:
    from sojourn.solvers.rational import Rational, TooLarge, check_size

    try:
        check_size(problem.rows)
        rows = problem.fractions(typed) if problem.fractions else rational_rows(problem.rows, typed)
        gamma = as_typed(problem.gamma) if typed else Fraction(float(problem.gamma))
        arithmetic = Rational(floating, 0 if typed else INPUT_ROUNDING, rescue=not typed)
        answer = _solve(problem, rows, gamma, arithmetic, Target(0.0))
    except TooLarge as error:
        raise TooLarge(f"{error} Leave out exact=True for values with a proven bound.") from None
    values = [Fraction(value) if abs(value) < math.inf else float(value) for value in answer.values.tolist()]
    return replace(answer, values=np.array(values, dtype=object), precision="rational")


def rounded_answer(answer: Answer) -> Answer:
    try:
        values = answer.values.astype(np.float64)
    except OverflowError:
        raise ModelError(OVERFLOW) from None
    both = zip(values.tolist(), answer.values, strict=True)
    errors = (abs(Fraction(rounded) - true) for rounded, true in both if math.isfinite(rounded))
    bound = max((math.nextafter(float(error), math.inf) for error in errors if error), default=0.0)
    return replace(answer, values=values, error_bound=bound)


def _refusal(problem: Problem, answer: Answer, target: Target, method: str) -> AccuracyError | ModelError:
    return refusal_of(answer, target, method, problem.gamma, largest_finite(problem.rows.r))


def refusal_of(
    answer: Answer, target: Target, method: str, gamma: Number, largest_reward: float
) -> AccuracyError | ModelError:
    """Why an answer misses its target."""
    bound, largest = answer.error_bound, largest_finite(answer.values)
    if not bound < math.inf and (largest_reward > 1e280 or largest > 1e290):
        return ModelError(OVERFLOW)
    wanted = target.allowance(largest)
    reached = f"The best bound proven is {bound:.2g}" if bound < math.inf else "No bound could be proven"
    if answer.too_slow:
        cause = f"{method} has all but stopped after {answer.iterations:,} sweeps. Use method='auto'"
    elif bound <= 4 * UNIT_ROUNDOFF * largest or answer.precision == "rational":
        cause = f"float64 cannot hold values of size {largest:.2g} that closely. Give a larger tol, or exact=True"
    elif gamma < 1:
        cause = f"the solve stopped making progress with gamma {float(gamma)!r}. Give a larger tol or a lower gamma"
    else:
        cause = "the best policies may take too many steps to end. Give a larger tol, or a gamma below 1"
    return AccuracyError(f"{reached}, where {wanted:.2g} is needed: {cause}.", bound)
