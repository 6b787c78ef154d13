"""How a case is written.

A case is a generator that takes the size of its input. It yields sojourn's job first, and then each job to set beside
it. Only the jobs are timed. Peers are imported after the first yield, so that a missing one costs only its comparison.

    @case("stationary: dense", (5, 300, 650), "states")
    def _(n):
        P = inputs.dense(n)
        yield Job(sj.stationary, fresh=lambda: sj.MarkovChain(P))
        from quantecon import gth_solve
        yield Rival(lambda: gth_solve(P), name="QuantEcon", check=close)
"""

import importlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

SIZES = ("small", "usual", "large")
AREAS = ("models", "solving", "chains", "hitting", "extensions", "teaching", "sampling", "estimation", "files",
         "results", "plots", "commands")  # fmt: skip
INSTANT = 0.002  # seconds within which a call is fast enough, whatever its rival takes


@dataclass(frozen=True)
class Job:
    """`call()`, or `call(fresh())` where a second call on the same object could reuse the work of the first."""

    call: Callable[..., Any]
    fresh: Callable[[], Any] | None = None


@dataclass(frozen=True, kw_only=True)
class Rival(Job):
    """A peer, or a baseline. Its time over sojourn's should reach `goal`, unless sojourn takes under `enough` seconds.

    `check(ours, theirs)` raises if the two answers differ.
    """

    name: str
    goal: float = 1
    enough: float = INSTANT
    check: Callable[[Any, Any], None] | None = None


Jobs = Callable[[Any], Iterator[Job]]


@dataclass(frozen=True)
class Case:
    """The name is 'what it covers: on which input'. The large input needs about ten times the usual one's work."""

    area: str
    name: str
    inputs: dict[str, Any]
    unit: str
    jobs: Jobs

    @property
    def covers(self) -> list[str]:
        return self.name.partition(":")[0].split(", ")


_cases: list[Case] = []


def case(name: str, sizes: tuple[Any, ...], unit: str = "states") -> Callable[[Jobs], Jobs]:
    """Register a case. `sizes` follows SIZES; a size that is missing or None is not run."""

    def register(jobs: Jobs) -> Jobs:
        inputs = {size: n for size, n in zip(SIZES, sizes, strict=False) if n is not None}
        area = getattr(jobs, "func", jobs).__module__.rpartition(".")[2]
        _cases.append(Case(area, name, inputs, unit, jobs))
        return jobs

    return register


def all_cases() -> list[Case]:
    for area in AREAS:
        importlib.import_module(f"timing.areas.{area}")
    return list(_cases)


def close(ours: Any, theirs: Any, tolerance: float = 3e-6) -> None:
    """Agreement to a share of the largest value."""
    ours, theirs = np.asarray(ours, dtype=float).ravel(), np.asarray(theirs, dtype=float).ravel()
    scale = np.abs(theirs[np.isfinite(theirs)]).max(initial=0)
    np.testing.assert_allclose(ours, theirs, rtol=0, atol=tolerance * scale)
