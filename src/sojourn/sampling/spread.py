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
    part, count = _restricted(chain, live), int(live.sum())
    rewards = part.r if part.rewards is None else part.rewards
    unit = 2.0 ** (math.frexp(max(float(abs(rewards).max()), reward_sd))[1] - 1)  # keeps squares within range
    mean = optimise(Problem(part.with_rewards(part.r / unit), gamma))
    v = mean.values

    surprises = part.entry_rewards() / unit
    surprises += (gamma * v)[part.indices]
    surprises -= np.repeat(v, np.diff(part.indptr))
    pays = segment_sums(part.p * _squared(surprises, 2 * mean.error_bound), part.indptr)
    pays[:count] += (reward_sd / unit) ** 2
    within = optimise(Problem(part.with_rewards(pays), gamma * gamma))
    values, variances = np.zeros((2, len(live)))
    values[live], variances[live] = v[:count], within.values[:count] + within.error_bound
    variance = start @ (variances + _squared(values - start @ values, 2 * mean.error_bound))
    return unit * math.sqrt(max(float(variance), 0.0))


def _squared(gaps: Floats, error: float) -> Floats:
    """In place, the squares of what is left of `gaps` after their `error`, so that a certain return has no spread."""
    gaps -= gaps.clip(-error, error)
    return np.square(gaps, out=gaps)


def _restricted(chain: Rows, live: Mask) -> Rows:
    """The chain on the `live` states, and a last, terminal one for all the others if any of those is entered."""
    if live.all():
        return chain
    states = np.flatnonzero(live)
    if not chain.touching(~live)[live].any():  # a second closed class would slow the solver many times over
        taken = chain.take(states)
        return replace(taken, indices=(np.cumsum(live) - 1)[taken.indices])
    taken = chain.take(np.append(states, -1), moves=(states[0], 0))
    indices = np.where(live, np.cumsum(live) - 1, len(states))[taken.indices]
    indices[-1] = len(states)
    return replace(taken, indices=indices, ordered=False)
