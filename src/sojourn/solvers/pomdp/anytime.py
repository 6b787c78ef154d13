"""`solve` for a POMDP: when to stop the search, and what to say then."""

from __future__ import annotations

import math
from typing import Any

from sojourn.errors import AccuracyError, ModelError
from sojourn.models.labels import Labels
from sojourn.models.numbers import as_number
from sojourn.models.pomdp import POMDP
from sojourn.models.results import LabelledMatrix, bound_text
from sojourn.solvers.answer import RELATIVE_TARGET
from sojourn.solvers.pomdp.problem import Problem
from sojourn.solvers.pomdp.search import Search
from sojourn.solvers.pomdp.solution import POMDPSolution, interval_text
from sojourn.solvers.progress import Progress

DEFAULT_SECONDS = 10.0
DEFAULT_SHARE = 1e-6  # of the value: the target when neither limit is given
MEMORY_LIMIT = 2_000_000_000
PATIENCE = 30.0  # seconds before a `tol` without a time limit may be judged out of reach
_HOPELESS = 3600.0  # seconds that it would still take
_IDLE_ROUNDS = 12


def solve_pomdp(model: POMDP, tol: float | None = None, time_limit: float | None = None) -> POMDPSolution:
    """Bounds on the optimal value of the start belief, and alpha vectors whose policy earns a value between them.

    The search ends when the bounds are within `tol` of each other, or after `time_limit` seconds with the bounds
    reached. Without either, it aims for a millionth of the value for up to 10 seconds.

    >>> solution = solve_pomdp(sj.examples.tiger())
    >>> round(solution.lower, 3), round(solution.upper, 3), solution.action([0.99, 0.01])
    (19.371, 19.371, 'open-right')
    """
    tol, time_limit = _positive(tol, "tol"), _positive(time_limit, "time_limit")
    if time_limit == math.inf:
        time_limit, patient = None, True
    else:
        patient = False
    share = DEFAULT_SHARE if time_limit is None else RELATIVE_TARGET
    seconds = time_limit or (DEFAULT_SECONDS if tol is None and not patient else math.inf)
    problem = _discounted(model)
    with Progress() as progress:
        status = "Finding first bounds"

        def expired() -> bool:
            progress.show(status)
            return problem.effort.seconds >= seconds

        search, pace = Search(problem, expired), _Pace()
        while True:
            low, high, size = search.bounds()
            target = tol or max(share * max(size, abs(high)), 4 * problem.underflow)
            lower, upper = (low, high) if model.sense == "max" else (0 - high, 0 - low)
            status = f"The value is {interval_text(lower, upper)}"
            pace.record(problem.effort.seconds, high - low, len(search.upper.q))
            obstacle = _obstacle(search, pace, target, judge_pace=seconds == math.inf and not patient)
            if high - low <= target or obstacle or expired():
                break
            search.advance(high - low, pace.negligible())
    if high - low > target and obstacle and tol is not None and time_limit is None:
        raise AccuracyError(
            f"The value is {interval_text(lower, upper)}, a gap of {bound_text(high - low)} where tol is {tol:g}: "
            f"{obstacle}. Give a larger tol, or a time_limit in seconds to take the bounds reached by then.",
            high - low,
        )
    vectors, actions = search.lower.policy()
    table = LabelledMatrix(problem.sign * vectors + 0.0, Labels(len(vectors), "vector"), model.states)
    return POMDPSolution(model, lower, upper, table, actions, high - low <= target, search.rounds, len(search.upper.q))


def _positive(value: Any, name: str) -> float | None:
    if value is not None and not (value := float(as_number(value, name))) > 0:
        raise ModelError(f"{name} is {value}, but must be a positive number.")
    return value


def _discounted(model: POMDP) -> Problem:
    if model.gamma is None or model.gamma == 1:
        cause = "has no gamma, and none is guessed" if model.gamma is None else "has no discount (gamma is 1)"
        raise ModelError(
            f"This POMDP {cause}; without a discount, no method can bound every POMDP's value over an infinite horizon. "
            "Give a gamma below 1, as in model.replace(gamma=0.95), or a finite horizon with solve_horizon."
        )
    problem = Problem(model, 1 / (1 - model.gamma))
    if 100 * problem.roundoff > 1 - model.gamma:
        raise AccuracyError(f"gamma is {model.gamma!r}, within rounding of 1. Give a lower one, or use solve_horizon.")
    return problem


class _Pace:
    """How the gap has been closing."""

    def __init__(self) -> None:
        self._history: list[tuple[float, float, int]] = []
        self.idle = 0  # rounds in a row that neither found a belief nor narrowed the gap

    def record(self, seconds: float, gap: float, beliefs: int) -> None:
        if self._history:
            _, last_gap, last_beliefs = self._history[-1]
            self.idle = self.idle + 1 if beliefs == last_beliefs and gap >= last_gap * (1 - 1e-6) else 0
        self._history.append((seconds, gap, beliefs))

    def negligible(self) -> float:
        """The share of the gap that the next round may ignore: now shallow, now deep, and deeper when stuck."""
        return (0.7, 0.3, 0.7, 0.1)[len(self._history) % 4] * 0.3**self.idle

    def hopeless(self, target: float) -> bool:
        """Whether `target` is far off, even if every stretch as long as the last half cuts the gap as that one did."""
        now, gap, _ = self._history[-1]
        if now < PATIENCE or gap <= target:
            return False
        earlier = next(
            then for seconds, then, _ in reversed(self._history) if seconds <= now / 2 or then == self._history[0][1]
        )
        return math.log(gap / target) > math.log(earlier / gap) * math.log2(1 + _HOPELESS / now)


def _obstacle(search: Search, pace: _Pace, target: float, judge_pace: bool) -> str | None:
    if pace.idle >= _IDLE_ROUNDS:
        return "rounding keeps the bounds from coming any closer"
    if search.lower.bytes_used + search.upper.bytes_used > MEMORY_LIMIT:
        return f"the search has filled the {MEMORY_LIMIT / 1e9:g} GB that it may use"
    if judge_pace and pace.hopeless(target):
        return "at the present pace that would take more than an hour"
    return None
