"""Seeded inputs that nothing in sojourn was tuned on."""

import math
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse
from workloads import Workload, assemble

import sojourn as sj

STATES = (9, 20_000, 200_000)
FEWER_STATES = (9, 2_000, 20_000)  # for calls that make Python objects of every transition
DENSE_STATES = (9, 300, 950)  # ten times the entries
CUBIC_STATES = (9, 300, 650)  # ten times the work of an elimination


def referrals(n: int) -> Workload:
    """A small world, which mixes fast: each of 3 actions leads to two near states and two far ones."""
    rng = np.random.default_rng(11)
    state = np.repeat(np.arange(n), 3)[:, None]
    near = (state + np.c_[np.ones(3 * n, int), rng.integers(-9, 10, 3 * n)]) % n
    successors = np.c_[near, rng.integers(n, size=(3 * n, 2))]
    weights = rng.uniform(0.5, 1.5, (3 * n, 4)) * [3, 3, 1, 1]
    return assemble(successors, weights, rng.gamma(2, 1, 3 * n), np.full(n, 3), 0.97)


def battery(n: int) -> Workload:
    """A lattice, which mixes slowly: sell, hold or buy a charge that leaks and earns, while the price wanders."""
    side = math.isqrt(n)
    state, trade = np.divmod(np.arange(3 * side * side), 3)
    charge, price = np.divmod(state, side)
    after = np.clip(charge + trade - 1, 0, side - 1)
    level = price / side
    successors = np.c_[
        after * side + np.minimum(price + 1, side - 1),
        after * side + np.maximum(price - 1, 0),
        np.maximum(after - 1, 0) * side + price,
    ]
    weights = np.c_[0.5 - 0.1 * level, 0.4 + 0.1 * level, np.full(len(state), 0.05)]
    reserve = 0.1 * level * np.sqrt(charge)
    r = 3 + reserve + (charge - after) * (1 + level) - 0.05 * (trade != 1)
    return assemble(successors, weights, r, np.full(side * side, 3), 0.995)


def likely_state(n: int) -> int:
    """Of `battery`: no charge, at the middle price. LU loses its digits on the way to an unlikely one."""
    return math.isqrt(n) // 2


def careers(n: int) -> Workload:
    """Ranks that are climbed at one of 3 paces, with setbacks. The last two states, quitting and the top, absorb."""
    rng = np.random.default_rng(12)
    rank, pace = np.divmod(np.arange(3 * n), 3)
    top = n - 1
    up = rank + 1 + pace * rng.integers(1, 5, 3 * n)
    back = np.maximum(rank - rng.integers(1, 4, 3 * n), 0)
    successors = np.c_[np.where(up >= top - 1, top, up), back, rank, np.full(3 * n, top - 1)]
    successors[-6:] = rank[-6:, None]
    weights = np.c_[np.full(3 * n, 0.5), 0.1 + 0.1 * pace, np.full(3 * n, 0.2), (1 + pace) / n]
    return assemble(successors, weights, np.where(rank < top - 1, rng.random(3 * n), 0), np.full(n, 3), 1)


def dense(n: int) -> np.ndarray:
    """Every move is possible, and near ones are likelier."""
    weights = np.random.default_rng(13).exponential(size=(n, n)) / (1 + abs(np.arange(n) - np.arange(n)[:, None]))
    return weights / weights.sum(axis=1, keepdims=True)


def names(n: int, stem: str = "site") -> list[str]:
    return [f"{stem}_{at}" for at in range(n)]


def mdp(w: Workload, **options: Any) -> sj.MDP:
    return sj.MDP.from_pairs(w.P, w.r, w.offsets, w.gamma, **options)


def named_mdp(w: Workload) -> sj.MDP:
    return mdp(w, states=names(w.P.shape[1]), actions=["low", "middle", "high"])


def uniform(w: Workload) -> tuple[sparse.csr_array, np.ndarray]:
    """P and r when the 3 actions are taken at random."""
    return (w.P[0::3] + w.P[1::3] + w.P[2::3]) / 3, w.r.reshape(-1, 3).mean(axis=1)


def middle(w: Workload) -> tuple[sparse.csr_array, np.ndarray]:
    """P and r under the second action."""
    return w.P[1::3], w.r[1::3]


def model_path(n: int, suffix: str, named: bool) -> Path:
    return Path(f"{'named' if named else 'numbered'}{n}{suffix}")


def model_file(n: int, suffix: str, named: bool = True) -> Path:
    """`referrals` in a file, which later cases find in the working directory."""
    path = model_path(n, suffix, named)
    if not path.exists():
        sj.save(storable(referrals(n), suffix, named), path)
    return path


def storable(w: Workload, suffix: str, named: bool) -> sj.MDP:
    """Model checkers' files need a start."""
    model = named_mdp(w) if named else mdp(w)
    return model.replace(start=model.states[0]) if suffix in (".drn", ".tra", ".pomdp") else model


def visits(rows: int, states: int = 30, length: int = 25) -> Any:
    """A log in order of id and time. Ids of `length` rows mostly step to a near state, and spend a skewed amount."""
    import polars as pl

    rng = np.random.default_rng(14)
    steps = np.where(rng.random(rows) < 0.2, rng.integers(states, size=rows), rng.integers(-1, 3, rows))
    state = steps.cumsum() % states
    ids, times = np.divmod(np.arange(rows), length)
    labels = pl.Series(names(states, "tier")).gather(state)
    return pl.DataFrame({"id": ids, "time": times, "state": labels, "reward": rng.gamma(2, 1 + state % 5)})


def springs(n: int) -> tuple[np.ndarray, np.ndarray]:
    """A and B of n / 2 masses in a row, joined by springs, with a motor on every second mass."""
    masses = n // 2
    stiffness = 2 * np.eye(masses) - np.eye(masses, k=1) - np.eye(masses, k=-1)
    A = np.eye(n) + 0.1 * np.block([[0 * stiffness, np.eye(masses)], [-stiffness, -0.05 * np.eye(masses)]])
    return A, 0.1 * np.eye(n)[:, masses::2]


def patrol(n: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """P, Z and r of an intruder who drifts along n places. Guard one of 3 zones, whose noisy alarm is then heard."""
    rng = np.random.default_rng(15)
    drift = sum(share * np.roll(np.eye(n), by, axis=1) for share, by in [(0.5, 0), (0.3, n // 7 + 1), (0.2, -1)])
    guarded = (3 * np.arange(n) // n)[:, None] == np.arange(3)
    alarm = np.where(guarded, 0.9, 0.1)
    r = guarded * rng.uniform(0.8, 1.2, (n, 1))
    return np.repeat(drift[:, None], 3, axis=1), np.stack([1 - alarm, alarm], axis=2), r
