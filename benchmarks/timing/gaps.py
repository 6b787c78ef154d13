"""How far each case is from its goals, as a factor: above 1, it misses."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

from timing.runner import Comparison, Outcome, Result

FAIR_GROWTH = 20  # for ten times the work; the rest allows for leaving the processor's caches
NOTICED_SECONDS = 0.05
FAIR_MEMORY = 4  # times the rival's
NOTICED_MEMORY = 200e6


@dataclass(frozen=True, order=True)
class Gap:
    factor: float
    case: str
    reason: str


def duration(seconds: float) -> str:
    if seconds < 0.9995e-3:
        return f"{seconds * 1e6:.0f} µs"
    return f"{seconds * 1e3:.3g} ms" if seconds < 0.9995 else f"{seconds:.3g} s"


def times(ratio: float) -> str:
    return f"{ratio:,.0f}x" if ratio >= 10 else f"{ratio:.2g}x"


def megabytes(count: float) -> str:
    return f"{count / 1e6:,.0f} MB"


def hardest(outcome: Outcome) -> Comparison | None:
    """The rival that leaves sojourn the least time."""
    return min(outcome.comparisons, key=lambda rival: rival.theirs.seconds / rival.goal, default=None)


def growth(result: Result) -> float | None:
    usual, large = (result.outcomes.get(size, Outcome()).ours for size in ("usual", "large"))
    return large.seconds / usual.seconds if usual and large else None


def _gaps(result: Result) -> Iterator[Gap]:
    name = result.case.name
    for size, outcome in result.outcomes.items():
        ours, rival = outcome.ours, hardest(outcome)
        if outcome.failure:
            yield Gap(math.inf, name, f"{size}: {outcome.failure}")
        if ours and rival:
            theirs = rival.theirs
            yield Gap(
                ours.seconds / max(theirs.seconds / rival.goal, rival.enough),
                name,
                f"{size}: {duration(ours.seconds)}, against {duration(theirs.seconds)} for {rival.name}"
                + (f" (goal {times(rival.goal)})" if rival.goal != 1 else ""),
            )
            yield Gap(
                ours.memory / max(FAIR_MEMORY * theirs.memory, NOTICED_MEMORY),
                name,
                f"{size}: {megabytes(ours.memory)}, against {megabytes(theirs.memory)} for {rival.name}",
            )
    if grown := growth(result):
        seconds = result.outcomes["large"].ours.seconds
        factor = min(grown / FAIR_GROWTH, seconds / NOTICED_SECONDS)
        yield Gap(factor, name, f"ten times the work takes {times(grown)} the time, {duration(seconds)}")


def worst_gaps(results: list[Result]) -> list[Gap]:
    """The worst gap of each case that has one, worst first."""
    worst = (max(_gaps(result), default=None) for result in results)
    return sorted((gap for gap in worst if gap and gap.factor > 1), reverse=True)
