"""Time `solve_horizon` beside QuantEcon's backward induction, and `solve_average` beside Storm's long-run average.

    python benchmarks/criteria.py horizon|average|slow [small|medium|large] [family ...]

`slow` times `solve_average` alone, on slowly mixing control models. Building a model is never timed.
"""

import multiprocessing
import sys
import time
from collections.abc import Callable
from typing import Any

import families
import numpy as np
import workloads
from scipy import sparse
from workloads import Workload, assemble

import sojourn as sj

STEPS = 100
PEER_SECONDS = 3.0  # after which Storm is stopped


def service(n: int, seed: int = 0) -> Workload:
    """One queue whose cheapest server only just keeps up: it drifts nowhere, and so mixes in about n^2 steps."""
    state, speed = np.divmod(np.arange(3 * n), 3)
    rate = np.array([0.3, 0.3003, 0.31])[speed]
    weights = np.stack(np.broadcast_arrays(rate, 0.7 - rate, 0.3), axis=1)
    r = -state / n - np.array([0, 0.2, 3])[speed]
    return assemble(np.clip(state[:, None] + np.arange(-1, 2), 0, n - 1), weights, r, np.full(n, 3), 1.0)


def warehouse(n: int, seed: int = 0) -> Workload:
    """A large store that sells a few units a day and may order a lorry load, at a fixed cost."""
    stock, lorries = np.divmod(np.arange(3 * n), 3)
    level = np.minimum(stock + 50 * lorries**2, n - 1)
    demand = np.array([0.1, 0.2, 0.3, 0.25, 0.15])
    left = np.maximum(level[:, None] - np.arange(5), 0)
    r = 4 * (level - left @ demand) - (level - stock) - 60 * (lorries > 0) - 0.01 * level
    return assemble(left, demand, r, np.full(n, 3), 1.0)


ALL = workloads.FAMILIES | families.FAMILIES
SLOW = {
    "service": (service, {"small": 1000, "medium": 100_000, "large": 1_000_000}),
    "warehouse": (warehouse, {"small": 1000, "medium": 100_000, "large": 1_000_000}),
    "backlog": ALL["backlog"],
    "queue": (workloads.queue, {"small": 30, "medium": 316, "large": 999}),
}


def timed(run: Callable[[], Any], enough: float = 0.3) -> tuple[float, Any]:
    """The least time of up to five runs, and the result."""
    times: list[float] = []
    while len(times) < 5 and sum(times) < enough:
        began = time.perf_counter()
        result = run()
        times.append(time.perf_counter() - began)
    return min(times), result


def horizon(w: Workload, model: sj.MDP) -> str:
    from quantecon.markov import DiscreteDP, backward_induction

    state = np.repeat(np.arange(len(w.offsets) - 1), np.diff(w.offsets))
    problem = DiscreteDP(w.r, sparse.csr_matrix(w.P), w.gamma, state, np.arange(len(state)) - w.offsets[state])
    backward_induction(problem, 1)
    sj.solve_horizon(model, STEPS)
    theirs, (values, _) = timed(lambda: backward_induction(problem, STEPS))
    ours, solution = timed(lambda: sj.solve_horizon(model, STEPS))
    assert np.abs(values - solution.values).max() <= 2 * solution.error_bound
    return f"{ours:9.4f} s  QuantEcon {theirs:9.4f} s  {theirs / ours:6.1f}x  bound {solution.error_bound:.0e}"


def storm_average(w: Workload, pipe: Any) -> None:
    """Storm's defaults: a relative precision of 1e-6, without its sound mode."""
    import stormpy
    from stormpy import models

    (pairs, n), P = w.P.shape, w.P.tocoo()
    builder = stormpy.datastructures.SparseMatrixBuilder[float](
        rows=pairs, columns=n, entries=P.nnz, has_custom_row_grouping=True, row_groups=n
    )
    builder.add_next_values(P.row.tolist(), P.col.tolist(), P.data.tolist(), w.offsets[:-1].tolist())
    labels = models.StateLabeling(n)
    labels.add_label("init")
    labels.add_label_to_state("init", 0)
    reward = models.SparseRewardModel[float](optional_state_action_reward_vector=w.r.tolist())
    mdp = models.SparseMdp[float](models.SparseModelComponents[float](builder.build(), labels, {"r": reward}))
    query = stormpy.parse_property("Rmax=? [LRA]")
    pipe.send("built")
    seconds, result = timed(lambda: stormpy.model_checking(mdp, query))
    pipe.send((seconds, result.get_finite_value_vector()[0]))


def average(w: Workload, model: sj.MDP) -> str:
    sj.solve_average(model)
    ours, solution = timed(lambda: sj.solve_average(model))
    here, there = multiprocessing.Pipe()
    peer = multiprocessing.get_context("spawn").Process(target=storm_average, args=(w, there))
    peer.start()
    there.close()
    here.recv()
    theirs, gain = here.recv() if here.poll(PEER_SECONDS) else (PEER_SECONDS, None)
    peer.kill()
    peer.join()
    versus = "stopped" if gain is None else f"differs by {abs(gain - solution[0]):.0e}"
    return f"{ours:9.4f} s  Storm {theirs:9.4f} s  {theirs / ours:6.1f}x  bound {solution.error_bound:.0e}  {versus}"


def slow(w: Workload, model: sj.MDP) -> str:
    ours, solution = timed(lambda: sj.solve_average(model))
    later, bias = timed(lambda: solution.bias, enough=1e-9)
    accuracy = f"{bias.error_bound / np.abs(bias).max():.0e} of its size"
    return f"{ours:7.2f} s  gain {solution[0]:.9g} +- {solution.error_bound:.0e}  bias {later:.2f} s, within {accuracy}"


def main(race: str = "horizon", size: str = "medium", *names: str) -> None:
    models = SLOW if race == "slow" else ALL
    warm = workloads.queue(60)
    sj.solve_average(sj.MDP.from_pairs(warm.P, warm.r, warm.offsets))  # loads the compiled loops
    for name in names or models:
        make, sizes = models[name]
        w = make(sizes[size], 0)
        model = sj.MDP.from_pairs(w.P, w.r, w.offsets, w.gamma)
        line = {"horizon": horizon, "average": average, "slow": slow}[race](w, model)
        print(f"{name:10} {model.n_states:9,} states {line}", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
