"""Time LQR beside QuantEcon and python-control, `from_function` beside its callbacks, and `discretize`.

python benchmarks/extensions.py [lqr] [functions] [infinite] [grids] [--quick]
"""

import math
import sys
import time
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

import sojourn as sj

QUICK = "--quick" in sys.argv


def seconds(job: Callable[[], object], runs: int = 3) -> float:
    """The fastest run, so that loading compiled code does not count."""
    times = []
    for _ in range(1 if QUICK else runs):
        began = time.perf_counter()
        job()
        times.append(time.perf_counter() - began)
    return min(times)


def report(title: str, ours: float, others: dict[str, float]) -> None:
    ratios = "".join(f"   {name} {theirs:.4f} s, ratio {ours / theirs:.2f}" for name, theirs in others.items())
    print(f"{title:48} {ours:8.4f} s{ratios}", flush=True)


def regulators() -> None:
    import control
    import quantecon

    rng = np.random.default_rng(0)
    for n, m in ((4, 1), (30, 6), (200, 40)):
        model = sj.LQR(rng.normal(size=(n, n)) * 1.1 / math.sqrt(n), rng.normal(size=(n, m)), 1, 1)
        A, B, Q, R = model.A, model.B, model.Q, model.R
        peer = partial(quantecon.LQ, R, Q, A, B, beta=1)

        def peer_horizon(peer: Any = peer, Q: Any = Q) -> None:
            recursion = peer(T=100, Rf=Q)
            for _ in range(100):
                recursion.update_values()

        peers = {
            "python-control": seconds(partial(control.dlqr, A, B, Q, R), 2),
            "QuantEcon": seconds(lambda peer=peer: peer().stationary_values(), 2),
        }
        report(f"LQR, {n} states", seconds(partial(sj.solve, model), 2), peers)
        if n < 100:
            ours = seconds(partial(sj.solve_horizon, model, 100, Q))
            report(f"LQR, {n} states, 100 steps", ours, {"QuantEcon": seconds(peer_horizon)})


def queue(room: float) -> tuple[Any, Any, Any]:
    """Callbacks that do next to nothing, which is the hardest case for the ratio."""

    def step(n: int, action: str) -> Any:
        admits = action == "admit" and n < room
        yield n + admits, 0.45, 20.0 * admits - n
        yield max(n - 1, 0), 0.55, -n

    return 0, lambda n: ("admit", "reject"), step


def tandem(room: float) -> tuple[Any, Any, Any]:
    def step(state: tuple[int, int], speed: int) -> Any:
        first, second = state
        reward, served = -min(first + 2 * second, 50) - speed, 0.2 + 0.1 * speed
        yield (min(first + 1, room), second), 0.25, reward
        yield ((first - 1, second + 1) if first and second < room else state), served, reward
        yield (first, max(second - 1, 0)), 0.75 - served, reward

    return (0, 0), lambda state: range(3), step


def inventory(room: int) -> tuple[Any, Any, Any]:
    def step(stock: int, order: int) -> Any:
        for demand in range(10):
            sold = min(demand, stock + order)
            yield stock + order - sold, math.comb(9, demand) / 512, 5 * sold - 2 * order - 0.1 * stock

    return 0, lambda stock: range(min(8, room - stock) + 1), step


def callbacks(states: list[Any], actions: Any, step: Any) -> None:
    for state in states:
        for action in actions(state):
            for _ in step(state, action):
                pass


def functions() -> None:
    for name, problem in (("queue", queue(100_000)), ("tandem queues", tandem(315)), ("inventory", inventory(10_000))):
        build = partial(sj.MDP.from_function, *problem, 0.99)
        states = list(build().states)
        alone = seconds(partial(callbacks, states, *problem[1:]))
        report(f"from_function, {name}, {len(states):,} states", seconds(build), {"callbacks": alone})


def infinite() -> None:
    for name, problem, limits in (
        ("queue", queue(math.inf), (-math.inf, 20)),
        ("tandem queues", tandem(math.inf), (-52, 0)),
    ):
        for gamma in (0.99, 0.9999):
            model = sj.MDP.from_function(*problem, gamma, reward_range=limits)
            found = len(sj.solve(model).lower)
            report(f"infinite {name}, gamma {gamma}, {found:,} found", seconds(partial(sj.solve, model), 1), {})


def pendulum(x: Any, torque: Any, gust: float = 0.0) -> Any:
    angle, speed = x
    faster = speed + 0.05 * (9.8 * np.sin(angle) + torque + gust)
    turned = (angle + 0.05 * faster + np.pi) % (2 * np.pi) - np.pi
    return (turned, faster), -(angle**2 + 0.1 * speed**2 + 0.01 * torque**2)


def grids() -> None:
    nodes = 100 if QUICK else 1000
    grid, torques = [np.linspace(-np.pi, np.pi, nodes), np.linspace(-8, 8, nodes)], np.linspace(-2, 2, 5)
    for shocks in (None, {-1: 0.25, 0: 0.5, 1: 0.25}):
        build = partial(sj.discretize, pendulum, grid, torques, 0.95, shocks)
        report(f"discretize, {nodes**2:,} states, {build().rows.n_entries:,} entries", seconds(build, 1), {})


if __name__ == "__main__":
    parts = {"lqr": regulators, "functions": functions, "infinite": infinite, "grids": grids}
    for part in [name for name in sys.argv[1:] if name in parts] or parts:
        parts[part]()
