"""Run each case in a process of its own, so that a crash, a hang or a lack of memory ends only that case."""

import gc
import importlib
import multiprocessing
import os
import time
import warnings
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

import psutil

import sojourn as sj
from timing.cases import Case
from timing.measure import Measurement, measure, print_profile

TICK = 0.05  # seconds between looks at a running case
LIBRARIES = ("polars", "pandas", "plotly.graph_objects", "networkx", "gymnasium", "openpyxl", "scipy.sparse.linalg",
             "quantecon", "stormpy", "pydtmc", "control")  # fmt: skip


@dataclass(frozen=True)
class Settings:
    clock: Callable[[], float] = time.perf_counter
    seconds: float = 40
    memory: float = 6e9
    profile: bool = False


@dataclass(frozen=True)
class Comparison:
    name: str
    theirs: Measurement
    goal: float
    enough: float


@dataclass
class Outcome:
    """One case at one size. A `failure` is sojourn's, or a disagreement; a `note` is a rival's failure."""

    ours: Measurement | None = None
    comparisons: list[Comparison] = field(default_factory=list)
    failure: str = ""
    note: str = ""

    def stop(self, reason: str) -> None:
        if self.ours is None:
            self.failure = reason
        else:
            self.note = f"a rival did not finish ({reason})"


@dataclass(frozen=True)
class Result:
    case: Case
    outcomes: dict[str, Outcome]
    spent: float = 0  # seconds, with the inputs and the rivals


def warm_up() -> None:
    """Import everything and start Numba once, for all the forks. Polars must not run here: its threads cannot fork."""
    for name in LIBRARIES:
        with suppress(ImportError):
            importlib.import_module(name)
    for name in sj.__all__:
        getattr(sj, name)
    sj.simulate(sj.examples.study(), "Review", steps=200_000, seed=0)
    gc.freeze()


def _describe(error: BaseException) -> str:
    return f"{type(error).__name__}: {' '.join(str(error).split())[:200]}"


def _contest(case: Case, size: str, settings: Settings, report: Callable[[Outcome], None]) -> Outcome:
    outcome = Outcome()
    try:
        jobs = case.jobs(case.inputs[size])
        ours = next(jobs)
        outcome.ours, answer = measure(ours, settings.clock)
        if settings.profile:
            print_profile(ours)
        report(outcome)
        for rival in jobs:
            theirs, their_answer = measure(rival, settings.clock)
            try:
                if rival.check:
                    rival.check(answer, their_answer)
            except Exception as error:
                outcome.failure = f"differs from {rival.name} ({_describe(error)})"
            else:
                outcome.comparisons.append(Comparison(rival.name, theirs, rival.goal, rival.enough))
            report(outcome)
    except Exception as error:
        outcome.stop(_describe(error))
    return outcome


def _work(case: Case, sizes: list[str], settings: Settings, folder: Path, pipe: Connection) -> None:
    """Sends (outcome so far, whether it is final) for each size in turn."""
    os.chdir(folder)
    warnings.simplefilter("ignore")
    for size in sizes:
        pipe.send((_contest(case, size, settings, lambda outcome: pipe.send((outcome, False))), True))


def _family(worker: psutil.Process) -> list[psutil.Process]:
    return [worker, *worker.children(recursive=True)]


def _receive(pipe: Connection, worker: psutil.Process, settings: Settings) -> Any:
    """Ticks are counted, not the clock, so that suspending the whole run stops nothing."""
    for tick in range(1, round(settings.seconds / TICK) + 1):
        if pipe.poll(TICK):
            return pipe.recv()
        with suppress(psutil.NoSuchProcess):
            watched = _family(worker) if tick % 10 == 0 else [worker]  # finding children reads all of /proc
            if sum(process.memory_info().rss for process in watched) > settings.memory:
                raise MemoryError(f"stopped at {settings.memory / 1e9:.3g} GB")
    raise TimeoutError(f"stopped after {settings.seconds:g} s")


def _supervise(case: Case, sizes: list[str], settings: Settings, folder: Path) -> dict[str, Outcome]:
    """The outcomes up to the first size at which the worker is lost."""
    here, there = multiprocessing.Pipe(duplex=False)
    process = multiprocessing.get_context("fork").Process(target=_work, args=(case, sizes, settings, folder, there))
    process.start()
    there.close()
    worker, outcomes = psutil.Process(process.pid), {}
    try:
        for size in sizes:
            outcomes[size], final = Outcome(), False
            while not final:
                outcomes[size], final = _receive(here, worker, settings)
    except (EOFError, MemoryError, TimeoutError) as error:
        outcomes[size].stop(str(error) or "the process died")
    finally:
        for member in _family(worker):
            with suppress(psutil.NoSuchProcess):
                member.kill()
        process.join()
        here.close()
    return outcomes


def run(case: Case, sizes: Iterable[str], settings: Settings, folder: Path) -> Result:
    """`folder` is the working directory of every case, so that they can share the files that they write."""
    outcomes: dict[str, Outcome] = {}
    began = settings.clock()
    while remaining := [size for size in case.inputs if size in sizes and size not in outcomes]:
        outcomes |= _supervise(case, remaining, settings, folder)
    return Result(case, outcomes, settings.clock() - began)
