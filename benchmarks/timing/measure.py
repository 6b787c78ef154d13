"""The time and the peak memory of one job."""

import cProfile
import ctypes
import gc
import os
import pstats
import re
import resource
import subprocess
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from timing.cases import Job

REPEAT_WITHIN = 0.03  # seconds in which to repeat a quick job
ONCE_FROM = 0.4  # and from which a job is not repeated at all
MOST_RUNS = 30
BYTECODE = Path("bytecode")  # of the commands, which must not compile their imports each time, whatever the settings


@dataclass(frozen=True)
class Measurement:
    seconds: float
    memory: int


@dataclass(frozen=True)
class Finished:
    """What a command printed, and the most memory that it held."""

    output: str
    memory: int


def cpu_time() -> float:
    """Of all threads, and of the commands that have ended."""
    usages = map(resource.getrusage, (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))
    return sum(usage.ru_utime + usage.ru_stime for usage in usages)


def peak_memory(pid: int | str = "self") -> int:
    """The kernel's high-water mark of resident memory; 0 for a process that has ended."""
    found = re.search(r"VmHWM:\s*(\d+) kB", Path(f"/proc/{pid}/status").read_text())
    return 1024 * int(found[1]) if found else 0


def reset_peak_memory() -> int:
    """Give freed memory back first: reusing it would hide a rise."""
    gc.collect()
    with suppress(AttributeError):  # only glibc has it
        ctypes.CDLL(None).malloc_trim(0)
    Path("/proc/self/clear_refs").write_text("5")
    return peak_memory()


def python(*arguments: Any, **environment: str) -> Finished:
    """Run a new interpreter. Its peak is polled, since the one that `wait` reports includes the parent's."""
    command, pipe, peak = [sys.executable, *map(str, arguments)], subprocess.PIPE, 0
    environment |= {"PYTHONPYCACHEPREFIX": str(BYTECODE.resolve()), "PYTHONDONTWRITEBYTECODE": ""}
    with subprocess.Popen(command, stdout=pipe, stderr=pipe, text=True, env=os.environ | environment) as process:
        while process.returncode is None:
            peak = max(peak, peak_memory(process.pid))
            with suppress(subprocess.TimeoutExpired):
                output, errors = process.communicate(timeout=0.005)
    if process.returncode:
        raise RuntimeError(f"exit status {process.returncode}: {errors.strip()[-200:]}")
    return Finished(output, peak)


def _prepared(job: Job) -> Callable[[], Any]:
    return partial(job.call, job.fresh()) if job.fresh else job.call


def _timed(call: Callable[[], Any], clock: Callable[[], float]) -> tuple[float, Any]:
    began = clock()
    answer = call()
    return clock() - began, answer


def _modules() -> int:
    """How many this process has imported, and the commands have compiled."""
    return len(sys.modules) + sum(len(files) for _, _, files in os.walk(BYTECODE))


def measure(job: Job, clock: Callable[[], float]) -> tuple[Measurement, Any]:
    """The least time of some runs, with the memory and answer of the first. One that compiled or imported is redone."""
    from numba.core import event

    for _ in range(2):
        call, modules = _prepared(job), _modules()
        before = reset_peak_memory()
        with event.install_recorder("numba:compile") as compiled:
            first, answer = _timed(call, clock)
        memory = answer.memory if isinstance(answer, Finished) else peak_memory() - before
        if not compiled.buffer and _modules() == modules:
            break
    times, began = [first], clock()
    while first < ONCE_FROM and len(times) < MOST_RUNS and (len(times) < 2 or clock() - began < REPEAT_WITHIN):
        times.append(_timed(_prepared(job), clock)[0])
    return Measurement(min(times), memory), answer


def print_profile(job: Job) -> None:
    """In CPU time, of all threads."""
    call, profile = _prepared(job), cProfile.Profile(time.process_time)
    profile.runcall(call)
    pstats.Stats(profile).strip_dirs().sort_stats("cumulative").print_stats(30).sort_stats("time").print_stats(8)
    sys.stdout.flush()
