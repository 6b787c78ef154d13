"""The time and size of a report, beside the time of the solves in it.

Run as `python benchmarks/report.py [small | FAMILY SIZE]`, such as `forest 1000000` or `grid 1000`.
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import workloads

import sojourn as sj
from sojourn.plots.report.slider import stops


def timed(call, *arguments, clock=time.perf_counter, **options):
    began = clock()
    call(*arguments, **options)
    return clock() - began


def small(folder):
    """The whole command, in a new process: first with nothing compiled, and then again."""
    for name in ("study", "student_mdp"):
        sj.save(getattr(sj.examples, name)(), folder / "model.yaml")
        command = [sys.executable, "-m", "sojourn", "report", "model.yaml"]
        settings = {"cwd": folder, "env": os.environ | {"NUMBA_CACHE_DIR": str(folder / name)}, "capture_output": True}
        first, again = (timed(subprocess.run, command, check=True, **settings) for _ in range(2))
        print(f"{name}: first {first:.2f} s, again {again:.2f} s, {megabytes(folder):.1f} MB")


def large(folder, family, size):
    """In seconds of CPU, summed over the cores."""
    workload = workloads.FAMILIES[family][0](int(size), 0)
    model = sj.MDP.from_pairs(workload.P, workload.r, workload.offsets, workload.gamma)
    sj.solve(model.replace(gamma=0.1))  # loads the kernels
    solves = sum(timed(sj.solve, model.replace(gamma=gamma), clock=time.process_time) for gamma in stops(model))
    whole = timed(sj.report, model, folder / "model.html", clock=time.process_time)
    print(f"{model}: report {whole:.1f} s, {megabytes(folder):.1f} MB; its {len(stops(model))} solves {solves:.1f} s")


def megabytes(folder):
    return (folder / "model.html").stat().st_size / 1e6


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        large(Path(scratch), *sys.argv[1:]) if len(sys.argv) == 3 else small(Path(scratch))
