"""Time `iterate` and the linear program beside QuantEcon, and `check` beside sojourn's own constructor and solve.

python benchmarks/teaching.py [states]
"""

import sys
import time
from collections.abc import Callable
from dataclasses import replace

import numpy as np
import workloads
from quantecon.markov import DiscreteDP

import sojourn as sj

SWEEPS = 20


def seconds(job: Callable[[], object]) -> float:
    """The faster of two runs, so that loading compiled code does not count."""
    times = []
    for _ in range(2):
        began = time.perf_counter()
        job()
        times.append(time.perf_counter() - began)
    return min(times)


def race(title: str, job: Callable[[], object], other: str, theirs: float) -> None:
    ours = seconds(job)
    print(f"{title:44} {ours:7.3f} s   {other:22} {theirs:7.3f} s   ratio {ours / theirs:5.2f}", flush=True)


def as_model(w: workloads.Workload) -> sj.MDP:
    return sj.MDP.from_pairs(w.P, w.r, w.offsets, w.gamma)


def as_peer(w: workloads.Workload, dense: bool = False) -> DiscreteDP:
    states = np.repeat(np.arange(len(w.offsets) - 1), np.diff(w.offsets))
    return DiscreteDP(w.r, w.P.toarray() if dense else w.P, w.gamma, states, np.arange(len(w.r)) - w.offsets[states])


def textbook_methods(w: workloads.Workload) -> None:
    model, peer = as_model(w), as_peer(w)

    def peer_sweeps() -> None:
        v = np.zeros(model.n_states)
        for _ in range(SWEEPS):
            v = peer.bellman_operator(v)

    def sweeps() -> list[float]:
        return [step.error_bound for step in sj.iterate(model, steps=SWEEPS)]

    race(f"iterate: {SWEEPS} iterates with bounds", sweeps, "QuantEcon, no bounds", seconds(peer_sweeps))
    small = workloads.garnet(300)
    model, peer = as_model(small), as_peer(small, dense=True)
    theirs = seconds(lambda: peer.solve("linear_programming", max_iter=10**6))
    race("linear_program: 300 states", lambda: sj.solve(model, method="linear_program"), "QuantEcon", theirs)


def checks(w: workloads.Workload) -> None:
    model, building = as_model(w), seconds(lambda: as_model(w))
    for title, each in (("valid", w), ("faulty", replace(w, P=0.9 * w.P, gamma=2.0))):
        job = lambda each=each: sj.check(each.P, each.r, each.gamma, offsets=each.offsets)  # noqa: E731
        race(f"check: {title} arrays", job, "MDP.from_pairs", building)
    true, solving = sj.solve(model).values, seconds(lambda: sj.solve(model))
    slip = true + (np.arange(len(true)) == 7)
    for title, values in (("right values", true.round(2)), ("a usual mistake", w.gamma * true), ("one slip", slip)):
        race(f"check: {title}", lambda values=values: sj.check(model, values=values), "solve", solving)


if __name__ == "__main__":
    workload = workloads.garnet(int(sys.argv[1]) if len(sys.argv) > 1 else 100_000)
    print(as_model(workload))
    textbook_methods(workload)
    checks(workload)
