"""The CPU time and size of figures, beside the solve that they show.

    python benchmarks/plots.py [STATES]

A figure's time includes turning it into JSON, and whatever its kind has to compute.
"""

import sys
import time
from collections.abc import Callable
from typing import Any

import workloads

import sojourn as sj


def timed(call: Callable[..., Any], *arguments: Any) -> tuple[Any, float]:
    began = time.process_time()
    return call(*arguments), time.process_time() - began


def as_json(thing: Any, kind: str) -> str:
    return sj.plot(thing, kind).to_json()


def measure(name: str, model: Any, shown: bool = True) -> None:
    solution, solving = timed(sj.solve, model)
    lines = [f"{name}: {model!r}, solved in {solving:.3f} s"]
    for thing, kind in ((model, "summary"), (solution, "values"), (solution, "graph"), (solution, "policy")):
        text, seconds = timed(as_json, thing, kind)
        lines.append(f"  {kind:8} {seconds:7.3f} s  {seconds / solving:7.2f} x solve  {len(text) / 1000:5.0f} kB")
    if shown:
        print("\n".join(lines))


def garnet(states: int) -> Any:
    built = workloads.garnet(states)
    return sj.MDP.from_pairs(built.P, built.r, built.offsets, built.gamma)


if __name__ == "__main__":
    measure("warming up", garnet(50_000), shown=False)
    measure("student", sj.examples.student_mdp())
    measure("random", garnet(int(sys.argv[1]) if sys.argv[1:] else 1_000_000))
