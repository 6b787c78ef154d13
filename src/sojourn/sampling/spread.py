"""How widely a model's returns vary, which a sample can understate by any amount."""

from __future__ import annotations

import math
from dataclasses import replace

import numpy as np

from sojourn.kernels.arrays import Floats, Mask, segment_sums
from sojourn.models.rows import Rows
from sojourn.solvers.optimum import Problem, optimise


def return_sd(chain: Rows, gamma: float, reward_sd: float, start: Floats, live: Mask) -> float:
    """The standard deviation of the return from weights over states, if nothing is earned outside the `live` ones.

    The variance is the value, under the discount gamma^2, of each step's squared surprise.
    """
    if not live.any():
        return 0.0
    part = _restricted(chain, live)
    rewards, start = part.entry_rewards(), np.append(start[live], start[~live].sum())
    unit = 2.0 ** (math.frexp(max(float(abs(rewards).max()), reward_sd))[1] - 1)  # keeps squares within range
    mean = optimise(Problem(part.with_rewards(part.r / unit), gamma))
    v = mean.values

    def beyond_error(gaps: Floats) -> Floats:
        return np.maximum(abs(gaps) - 2 * mean.error_bound, 0)

    surprises = beyond_error(rewards / unit + gamma * v[part.indices] - v[part.entry_pairs()])
    pays = segment_sums(part.p * surprises**2, part.indptr)
    pays[:-1] += (reward_sd / unit) ** 2
    within = optimise(Problem(part.with_rewards(pays), gamma * gamma))
    variance = start @ (within.values + within.error_bound + beyond_error(v - start @ v) ** 2)
    return unit * math.sqrt(max(variance, 0))


def _restricted(chain: Rows, live: Mask) -> Rows:
    """The chain on the `live` states, and a last, terminal one that stands for all the others."""
    states = np.flatnonzero(live)
    taken = chain.take(np.append(states, -1), moves=(0, 0))
    indices = np.where(live, np.cumsum(live) - 1, len(states))[taken.indices]
    indices[-1] = len(states)
    return replace(taken, indices=indices, ordered=False)
