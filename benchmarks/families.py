"""More model families, each of another kind than those in `workloads`."""

import numpy as np
from scipy import sparse
from workloads import Workload, assemble


def shuffled(w: Workload, rng: np.random.Generator) -> Workload:
    """The same model with its states numbered at random."""
    order, counts = rng.permutation(len(w.offsets) - 1), np.diff(w.offsets)
    offsets = np.concatenate([[0], np.cumsum(counts[order])])
    pairs = np.repeat(w.offsets[order] - offsets[:-1], counts[order]) + np.arange(offsets[-1])
    rows = w.P[pairs]
    P = sparse.csr_array((rows.data, np.argsort(order).astype(np.int32)[rows.indices], rows.indptr), shape=rows.shape)
    P.sort_indices()
    return Workload(P, w.r[pairs], offsets, w.gamma)


def sailing(side: int, seed: int = 0) -> Workload:
    """Six headings across a sea with currents, to any of a few harbours; the states are numbered at random."""
    rng = np.random.default_rng(seed)
    n = side * side
    y, x = np.divmod(np.arange(n), side)

    def moved(dy: np.ndarray | int, dx: np.ndarray | int) -> np.ndarray:
        return np.clip(y + dy, 0, side - 1) * side + np.clip(x + dx, 0, side - 1)

    current = moved(np.rint(np.sin(7 * x / side)).astype(int), np.rint(np.cos(5 * y / side)).astype(int))
    headings = [moved(*step) for step in [(-1, 0), (-1, 1), (0, 1), (1, 0), (1, -1), (0, -1)]]
    successors = np.stack([np.stack([ahead, current[ahead], current], axis=1) for ahead in headings], axis=1)
    cost = rng.uniform(1, 2, (n, 6))
    harbours = rng.integers(n, size=3)
    successors[harbours], cost[harbours] = harbours[:, None, None], 0
    w = assemble(successors.reshape(-1, 3), np.array([0.75, 0.15, 0.1]), -cost, np.full(n, 6), 0.9999)
    return shuffled(w, rng)


def project(n: int, seed: int = 0) -> Workload:
    """Stages that only move forward, with rework in place: acyclic, deep, and numbered at random."""
    rng = np.random.default_rng(seed)
    state = np.repeat(np.arange(n), 3)[:, None]
    successors = np.minimum(state + rng.integers(1, 200, size=(3 * n, 4)), n - 1)
    successors[:, 0] = state[:, 0]
    r = np.where(state[:, 0] < n - 1, rng.normal(size=3 * n), 0)
    return shuffled(assemble(successors, rng.random((3 * n, 4)) + 0.1, r, np.full(n, 3), 0.999), rng)


def dense(n: int, seed: int = 0) -> Workload:
    """Wealth with wide, heavy-tailed shocks: every row is full."""
    rng = np.random.default_rng(seed)
    level = np.linspace(0, 1, n)
    effort = np.linspace(0, 1, 6)
    centre = (0.9 * level[:, None] + 0.1 * effort).reshape(-1, 1)
    weights = 1 / (1 + ((level - centre) / 0.03) ** 2) ** 2
    r = np.sqrt(level)[:, None] - 0.4 * effort**2 + 0.01 * rng.random((n, 6))
    return assemble(np.broadcast_to(np.arange(n), weights.shape), weights, r, np.full(n, 6), 0.98)


def clusters(n: int, seed: int = 0) -> Workload:
    """Fifty communities that mix fast inside and rarely with each other: fifty slow modes."""
    rng = np.random.default_rng(seed)
    size, state = n // 50, np.repeat(np.arange(n), 4)[:, None]
    successors = state // size * size + rng.integers(size, size=(4 * n, 6))
    successors[:, 0] = rng.integers(n, size=4 * n)
    weights = rng.random((4 * n, 6)) + 0.1
    weights[:, 0] *= 0.003
    r = rng.random(4 * n) + rng.random(50)[state[:, 0] // size]
    return assemble(successors, weights, r, np.full(n, 4), 0.998)


def reservoir(days: int, seed: int = 0) -> Workload:
    """A water level through the seasons: everything flows round one long cycle, so the chain is periodic."""
    rng = np.random.default_rng(seed)
    levels, releases = 150, 5
    day, level, release = np.unravel_index(np.arange(days * levels * releases), (days, levels, releases))
    season = np.sin(2 * np.pi * day / days)
    used = np.minimum(release, level)
    after = np.minimum((level - used)[:, None] + np.arange(4), levels - 1)
    weights = np.exp(0.6 * season[:, None] * np.arange(4))
    r = np.sqrt(used) * (1.2 - season + 0.2 * rng.random(days)[day]) - 0.01 * release
    return assemble((day[:, None] + 1) % days * levels + after, weights, r, np.full(days * levels, releases), 0.9995)


def backlog(n: int, seed: int = 0) -> Workload:
    """One long queue with batch arrivals and three speeds: a narrow band."""
    rng = np.random.default_rng(seed)
    state, speed = np.divmod(np.arange(3 * n), 3)
    service = np.array([0.3, 0.42, 0.55])[speed]
    weights = np.stack(np.broadcast_arrays(service, 0.72 - service, 0.16, 0.12), axis=1)
    r = -np.sqrt(state / n) * 40 - 0.02 * speed**2 + 0.02 * rng.random(n)[state]
    return assemble(np.clip(state[:, None] + np.arange(-1, 3), 0, n - 1), weights, r, np.full(n, 3), 0.9999)


def routes(n: int, seed: int = 0) -> Workload:
    """A random graph with certain moves: no mixing at all, and no locality."""
    rng = np.random.default_rng(seed)
    return assemble(rng.integers(n, size=(4 * n, 1)), np.ones(1), rng.random(4 * n), np.full(n, 4), 0.995)


FAMILIES = {
    "sailing": (sailing, {"small": 16, "medium": 200, "large": 600}),
    "project": (project, {"small": 300, "medium": 100_000, "large": 1_000_000}),
    "dense": (dense, {"small": 60, "medium": 800, "large": 2500}),
    "clusters": (clusters, {"small": 300, "medium": 20_000, "large": 200_000}),
    "reservoir": (reservoir, {"small": 3, "medium": 365, "large": 3000}),
    "backlog": (backlog, {"small": 300, "medium": 100_000, "large": 1_000_000}),
    "routes": (routes, {"small": 300, "medium": 100_000, "large": 1_000_000}),
}
