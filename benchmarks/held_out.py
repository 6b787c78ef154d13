"""Model families kept out of the tuning, to show how well the rules of the solver carry over."""

import numpy as np
from workloads import Workload, assemble


def warehouse(side: int, seed: int = 0) -> Workload:
    """Three products that share one restocking van: a lattice in three dimensions."""
    rng = np.random.default_rng(seed)
    n, strides = side**3, side ** np.arange(3)
    stock = np.arange(n)[:, None] // strides % side
    filled = np.minimum(stock[:, None, :] + 4 * np.eye(4, 3, dtype=int), side - 1)
    sold = np.maximum(filled[:, :, None, :] - np.eye(4, 3, dtype=int), 0)
    demand = np.append(rng.uniform(0.2, 0.3, 3), 0.25)
    r = (filled > 0) @ (3 * demand[:3]) - 0.01 * filled.sum(axis=2) - np.array([1, 1, 1, 0])
    return assemble((sold @ strides).reshape(-1, 4), demand, r, np.full(n, 4), 0.999)


def web(n: int, seed: int = 0) -> Workload:
    """Links whose targets follow a power law: a few hubs, and two to six choices a page."""
    rng = np.random.default_rng(seed)
    actions = rng.integers(2, 7, n)
    pairs = int(actions.sum())
    successors = rng.permutation(n)[(n * rng.random((pairs, 5)) ** 4).astype(int)]
    return assemble(successors, rng.random((pairs, 5)) ** 2 + 0.01, rng.exponential(size=pairs), actions, 0.97)


def fleet(machines: int, seed: int = 0) -> Workload:
    """Machines with four grades of wear and one mechanic: a product of small chains."""
    rng = np.random.default_rng(seed)
    n, strides = 4**machines, 4 ** np.arange(machines)
    choices = np.eye(machines + 1, machines, dtype=int)
    wear = (np.arange(n)[:, None] // strides % 4)[:, None, :] * (1 - choices)
    after = np.minimum(wear[:, :, None, :] + choices, 3) @ strides
    r = -(wear**2) @ rng.uniform(0.1, 0.3, machines) - 2 * choices.sum(axis=1)
    weights = np.append(rng.uniform(0.02, 0.08, machines), 0.6)
    return assemble(after.reshape(-1, machines + 1), weights, r, np.full(n, machines + 1), 0.995)


def trial(patients: int, seed: int = 0) -> Workload:
    """Learning a treatment's success rate, or settling for a known one: a triangle of counts that only grow."""
    known = np.random.default_rng(seed).uniform(0.55, 0.65)
    seen, wins = np.tril_indices(patients)
    state, mean, last = np.arange(len(seen)), (wins + 1) / (seen + 2), seen == patients - 1
    tried = np.where(last[:, None], state[:, None], (state + seen + 1)[:, None] + np.arange(2))
    successors = np.stack([tried, np.stack([state, state], axis=1)], axis=1).reshape(-1, 2)
    r = np.stack([mean, np.full(len(mean), known)], axis=1)
    weights = np.repeat(np.stack([1 - mean, mean], axis=1), 2, axis=0)
    return assemble(successors, weights, r, np.full(len(state), 2), 0.998)


FAMILIES = {
    "warehouse": (warehouse, {"small": 6, "medium": 40, "large": 90}),
    "web": (web, {"small": 300, "medium": 100_000, "large": 1_000_000}),
    "fleet": (fleet, {"small": 3, "medium": 7, "large": 9}),
    "trial": (trial, {"small": 20, "medium": 500, "large": 1800}),
}
