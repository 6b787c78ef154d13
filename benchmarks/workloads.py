"""Benchmark models as plain arrays, so that every solver is timed on the same work.

    build("grid", "medium")  ->  Workload(P, r, offsets, gamma)

P has one row per state-action pair, grouped by state: rows offsets[s]:offsets[s + 1]
are the actions of state s. Reward r is per row and is maximised.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy import sparse, stats


@dataclass(frozen=True)
class Workload:
    P: sparse.csr_array
    r: np.ndarray
    offsets: np.ndarray
    gamma: float


def assemble(successors: np.ndarray, weights: np.ndarray, r: np.ndarray, actions: np.ndarray, gamma: float) -> Workload:
    """Pack (pairs, k) tables of successors and weights; `actions` counts the pairs of each state."""
    pairs, k = successors.shape
    weights = np.broadcast_to(weights, (pairs, k))
    P = sparse.csr_array(
        (
            (weights / weights.sum(axis=1, keepdims=True)).ravel(),
            successors.ravel().astype(np.int32),
            np.arange(pairs + 1, dtype=np.int32) * k,
        ),
        shape=(pairs, len(actions)),
    )
    P.sum_duplicates()
    P.eliminate_zeros()
    return Workload(P, np.ascontiguousarray(r, dtype=float).ravel(), np.concatenate([[0], np.cumsum(actions)]), gamma)


def grid_moves(side: int) -> np.ndarray:
    """The cell above, to the right, below and to the left of each cell; itself where a border is in the way."""
    y, x = np.divmod(np.arange(side * side), side)
    steps = [(-1, 0), (0, 1), (1, 0), (0, -1)]
    return np.stack([np.clip(y + dy, 0, side - 1) * side + np.clip(x + dx, 0, side - 1) for dy, dx in steps], axis=1)


def garnet(n: int, seed: int = 0) -> Workload:
    """Random successors: mixes in a few steps, has no locality, and fills in under LU."""
    rng = np.random.default_rng(seed)
    return assemble(rng.integers(n, size=(8 * n, 10)), rng.random((8 * n, 10)), rng.random(8 * n), np.full(n, 8), 0.99)


def grid(side: int, seed: int = 0) -> Workload:
    """A slippery grid with rough terrain and one goal: values travel a long way."""
    rng = np.random.default_rng(seed)
    n = side * side
    moves = grid_moves(side)
    successors = moves[:, [[a, (a + 1) % 4, (a + 3) % 4] for a in range(4)]]
    cost = np.where(rng.random(n) < 0.2, 10.0, 1.0)
    goal = rng.integers(n)
    successors[goal], cost[goal] = goal, 0.0
    return assemble(successors.reshape(-1, 3), np.array([0.8, 0.1, 0.1]), -np.repeat(cost, 4), np.full(n, 4), 0.999)


def inventory(capacity: int, seed: int = 0) -> Workload:
    """Ordering with a fixed cost and Poisson demand: many actions, long banded rows."""
    rng = np.random.default_rng(seed)
    actions = np.minimum(capacity - np.arange(capacity + 1), 99) + 1
    stock = np.repeat(np.arange(capacity + 1), actions)
    order = np.arange(len(stock)) - np.repeat(np.cumsum(actions) - actions, actions)
    demand = np.arange(40)
    pmf = stats.poisson.pmf(demand, rng.uniform(14, 16))
    pmf /= pmf.sum()
    left = np.maximum((stock + order)[:, None] - demand, 0)
    sold = stock + order - left @ pmf
    r = 5 * sold - 2 * order - 40 * (order > 0) - 0.05 * (stock + order)
    return assemble(left, pmf, r, actions, 0.995)


def queue(buffer: int, seed: int = 0) -> Workload:
    """Two queues in tandem with admission and speed control: slow, diffusive mixing."""
    rng = np.random.default_rng(seed)
    side = buffer + 1
    first, second = (np.repeat(q, 4) for q in np.divmod(np.arange(side * side), side))
    admit, fast = np.divmod(np.tile(np.arange(4), side * side), 2)
    arrival, service = rng.uniform(0.28, 0.30), np.where(fast, 0.38, 0.27)
    here = first * side + second
    enters = (admit == 1) & (first < buffer)
    successors = np.stack(
        [here + side * enters, here - (side - 1) * ((first > 0) & (second < buffer)), here - (second > 0), here], axis=1
    )
    weights = np.stack(np.broadcast_arrays(arrival, service, 0.31, 0.69 - arrival - service), axis=1)
    r = 10 * arrival * enters - (first + 2 * second) / side - 0.3 * fast
    return assemble(successors, weights, r, np.full(side * side, 4), 0.9995)


def savings(assets: int, seed: int = 0) -> Workload:
    """A household's saving under persistent income: hundreds of actions, short rows."""
    rng = np.random.default_rng(seed)
    levels = 7
    income = np.exp(np.linspace(-0.8, 0.8, levels))
    drift = stats.norm.pdf(np.arange(levels) - np.arange(levels)[:, None], scale=rng.uniform(0.6, 0.8))
    wealth = np.linspace(0, 30, assets)
    consumption = (1.015 * wealth[:, None] + income).reshape(-1, 1) - wealth
    state, saved = np.nonzero(consumption > 0.05)
    return assemble(
        saved[:, None] * levels + np.arange(levels),
        drift[state % levels],
        np.log(consumption[state, saved]),
        np.bincount(state),
        0.98,
    )


def forest(ages: int, seed: int = 0) -> Workload:
    """Wait or cut under a risk of fire: a long chain with resets, two actions."""
    rng = np.random.default_rng(seed)
    age = np.arange(ages)
    fire = rng.uniform(1.5, 2.5) / ages
    successors = np.zeros((ages, 2, 2), dtype=int)
    successors[:, 0, 1] = np.minimum(age + 1, ages - 1)
    r = np.stack([np.full(ages, 0.001), 100 * (age / ages) ** 2], axis=1)
    return assemble(successors.reshape(-1, 2), np.array([fire, 1 - fire]), r, np.full(ages, 2), 0.999)


FAMILIES: dict[str, tuple[Callable[[int, int], Workload], dict[str, int]]] = {
    "garnet": (garnet, {"small": 300, "medium": 50_000, "large": 1_000_000}),
    "grid": (grid, {"small": 16, "medium": 250, "large": 1000}),
    "inventory": (inventory, {"small": 60, "medium": 1000, "large": 10_000}),
    "queue": (queue, {"small": 15, "medium": 200, "large": 700}),
    "savings": (savings, {"small": 30, "medium": 500, "large": 1500}),
    "forest": (forest, {"small": 200, "medium": 200_000, "large": 5_000_000}),
}


def build(family: str, size: str, seed: int = 0) -> Workload:
    make, sizes = FAMILIES[family]
    return make(sizes[size], seed)
