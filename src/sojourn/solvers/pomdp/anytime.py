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
_NEGLIGIBLE_SHARES = (0.9, 0.6, 0.9, 0.2)  # of the gap, that rounds may ignore in turn: now shallow, now deep


def solve_pomdp(model: POMDP, tol: float | None = None, time_limit: float | None = None) -> POMDPSolution:
    """Bounds on the optimal value of the start belief, and alpha vectors whose policy earns a value between them.

    The search ends when the bounds are within `tol` of each other, or after `time_limit` seconds with the bounds
    reached. Without either, it aims for a millionth of the value for up to 10 seconds.

    >>> solution = solve_pomdp(sj.examples.tiger())
    >>> round(solution.lower, 3), round(solution.upper, 3), solution.action([0.99, 0.01])
    (19.371, 19.371, 'open-right')
    """
    tol, time_limit = _positive(tol, "tol"), _positive(time_limit, "time_limit")
    problem = _discounted(model)
    with Progress() as progress:
        run = _Run(problem, tol, time_limit, progress)
        obstacle = run.finish()
    if obstacle and tol is not None and time_limit is None:
        raise AccuracyError(
            f"{run.status}, a gap of {bound_text(run.gap)} where tol is {tol:g}: {obstacle}. "
            "Give a larger tol, or time_limit= in seconds to take the bounds reached by then.",
            run.gap,
        )
    search = run.search
    vectors, actions = search.lower.policy()
    table = LabelledMatrix(problem.sign * vectors + 0.0, Labels(len(vectors), "vector"), model.states)
    return POMDPSolution(model, *run.interval, table, actions, obstacle, search.rounds, len(search.upper.q))


def _positive(value: Any, name: str) -> float | None:
    if value is not None and not (value := float(as_number(value, name))) > 0:
        raise ModelError(f"{name} is {value}, but must be a positive number.")
    return value


def _discounted(model: POMDP) -> Problem:
    if model.gamma is None or model.gamma == 1:
        cause = "has no gamma, and none is guessed" if model.gamma is None else "has no discount (gamma is 1)"
        raise ModelError(
            f"This POMDP {cause}. Without a discount, its value over an infinite horizon cannot be bounded. "
            "Give a gamma below 1, such as gamma=0.95, or use solve_horizon for a fixed number of steps."
        )
    problem = Problem(model, 1 / (1 - model.gamma))
    if 100 * problem.roundoff > 1 - model.gamma:
        raise AccuracyError(f"gamma is {model.gamma!r}, within rounding of 1. Give a lower one, or use solve_horizon.")
    return problem


class _Run:
    """A search, its limits, and how its gap has been closing."""

    def __init__(self, problem: Problem, tol: float | None, time_limit: float | None, progress: Progress) -> None:
        self._problem, self._tol, self._progress = problem, tol, progress
        self._seconds = time_limit or (DEFAULT_SECONDS if tol is None else math.inf)
        self._share = DEFAULT_SHARE if time_limit is None else RELATIVE_TARGET
        self._may_give_up = time_limit is None
        self._history: list[tuple[float, float, int]] = []  # seconds, gap and beliefs
        self._idle = 0  # rounds in a row that neither found a belief nor narrowed the gap
        self.status = "Finding the first bounds"
        self.search = Search(problem, lambda: self._limit() is not None)

    def finish(self) -> str | None:
        """Search until the gap meets its target. Returns what kept it from that, if anything did."""
        while True:
            low, high, size = self.search.bounds()
            self.gap = high - low
            self.interval = (low, high) if self._problem.sign > 0 else (0 - high, 0 - low)
            self.status = f"The value is {interval_text(*self.interval)}"
            target = self._tol or max(self._share * max(size, abs(high)), 8 * self._problem.underflow)
            if self.gap <= target:
                return None
            self._record()
            if self._idle >= _IDLE_ROUNDS:
                return "rounding keeps the bounds from coming any closer"
            if self._may_give_up and self._hopeless(target):
                return "at the present pace that would take more than an hour"
            if limit := self._limit():
                return limit
            self.search.advance(self.gap, _NEGLIGIBLE_SHARES[len(self._history) % 4] * 0.3**self._idle)

    def _limit(self) -> str | None:
        self._progress.show(self.status)
        if self._history and self.search.bytes_used > MEMORY_LIMIT:
            return f"the search has filled the {MEMORY_LIMIT / 1e9:g} GB that it may use"
        return (
            f"its time_limit of {self._seconds:g} s was up" if self._problem.effort.seconds >= self._seconds else None
        )

    def _record(self) -> None:
        beliefs = len(self.search.upper.q)
        if self._history:
            _, last_gap, last_beliefs = self._history[-1]
            self._idle = self._idle + 1 if beliefs == last_beliefs and self.gap >= last_gap * (1 - 1e-6) else 0
        self._history.append((self._problem.effort.seconds, self.gap, beliefs))

    def _hopeless(self, target: float) -> bool:
        """Whether `target` is far off even if the gap falls twice as fast, on log-log axes, as it lately has."""
        now = self._history[-1][0]
        earlier = [gap for seconds, gap, _ in self._history if seconds <= now / 2]
        if now < PATIENCE or not earlier:
            return False
        return math.log(self.gap / target) > 2 * math.log(earlier[-1] / self.gap) * math.log2(1 + _HOPELESS / now)
