"""Time the questions about chains.

    python benchmarks/chains.py peers     stationary and structure beside QuantEcon
    python benchmarks/chains.py large     a million states; further words choose among the chains
    python benchmarks/chains.py sweep     a warm-started sweep beside separate solves

Building a model is not timed, for either library. QuantEcon keeps its answers, so it gets a new object each time.
"""

import sys
import time
import tracemalloc
from collections.abc import Callable
from typing import Any

import chain_families as chains
import numpy as np
import workloads

import sojourn as sj

BESIDE_PEER = [
    *((chains.dense, n) for n in (3, 30, 100, 300, 1000, 2000)),
    *((chains.random, n) for n in (100, 1000, 3000)),
    *((chains.queue, n) for n in (100, 1000, 3000)),
    (chains.tandem, 2500),
    (chains.stages, 3000),
]
TOO_LARGE_TO_DENSIFY = [(family, 200_000) for family in (chains.random, chains.queue, chains.tandem, chains.stages)]
LARGE = {family.__name__: family for family in (chains.random, chains.queue, chains.tandem, chains.halves)}


def best(call: Callable[[Any], Any], prepare: Callable[[], Any] = lambda: None, budget: float = 0.15) -> float:
    """The least time of as many calls as fit in the budget; at most 500, and two unless one takes over a second."""
    times: list[float] = []
    while len(times) < 500 and sum(times) < (budget if len(times) > 1 else 1.0):
        subject, began = prepare(), time.perf_counter()
        call(subject)
        times.append(time.perf_counter() - began)
    return min(times)


def race(P: Any, with_stationary: bool) -> str:
    from quantecon import MarkovChain

    def our_structure(_: Any) -> Any:
        found = sj.structure(model)
        return found.class_of, found.is_recurrent, found.periods

    def their_structure(peer: Any) -> Any:
        return peer.communication_classes_indices, peer.recurrent_classes_indices, peer.period

    model, cells = sj.MarkovChain(P), []
    unique = len(sj.structure(model).periods) == 1
    questions = [(our_structure, their_structure)]
    if with_stationary:
        questions.append(
            (
                lambda _: sj.stationary(model) if unique else list(sj.structure(model).stationary),
                lambda peer: peer.stationary_distributions,
            )
        )
    for ours, theirs in questions:
        mine, other = best(ours), best(theirs, lambda: MarkovChain(P))
        cells.append(f"{1000 * mine:9.3f} ms {other / mine:7.1f}x")
    return "   ".join(cells)


def peers() -> None:
    race(chains.dense(3), True)
    print(f"{'chain':16}{'structure':>21}{'stationary':>24}")
    for family, n in BESIDE_PEER + TOO_LARGE_TO_DENSIFY:
        print(f"{family.__name__:8}{n:8}{race(family(n), (family, n) in BESIDE_PEER)}", flush=True)


def large(*names: str) -> None:
    for name in names or LARGE:
        for n in (30_000, 1_000_000):  # the first loads the compiled code
            model = sj.MarkovChain(LARGE[name](n))
            size = model.P.data.nbytes + model.P.indices.nbytes + model.P.indptr.nbytes
            for call, options in [(sj.stationary, {}), (sj.occupancy, {"start": 0, "gamma": 0.99})]:
                tracemalloc.start()
                began = time.perf_counter()
                answer = call(model, **options)
                seconds, peak = time.perf_counter() - began, tracemalloc.get_traced_memory()[1]
                tracemalloc.stop()
                if n > 30_000:
                    memory = f"{peak / 1e6:5.0f} MB ({peak / size:.1f} matrices)"
                    print(f"{name:8}{call.__name__:12}{seconds:6.2f} s  {memory}  within {answer.error_bound:.1e}")


def sweep() -> None:
    gammas = np.linspace(0.9, 0.99, 19)

    def compare(w: workloads.Workload) -> str:
        model = sj.MDP.from_pairs(w.P, w.r, w.offsets)
        sj.sweep(model, gammas[:2])
        warm = best(lambda _: sj.sweep(model, gammas))
        cold = best(lambda _: [sj.solve(model.replace(gamma=gamma)) for gamma in gammas])
        return f"{warm:6.2f} s {cold / warm:5.1f}x"

    for name in ("garnet", "grid", "inventory"):
        print(f"{name:10}{compare(workloads.build(name, 'medium'))}", flush=True)


if __name__ == "__main__":
    task, *words = sys.argv[1:] or ["peers"]
    {"peers": peers, "large": large, "sweep": sweep}[task](*words)
