"""A few rounds of modified policy iteration, before anything dearer is tried on a discounted model.

The first policy looks one step ahead, so its chain says little about the best one's, and its exact value is a poor
guide. Looking some tens of steps ahead is cheap, and often all but settles the policy.
"""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from sojourn.backends.chain import Chains
from sojourn.backends.protocol import Sweep
from sojourn.kernels.arrays import Floats, Ints

_STEPS = 8  # per round
_FREE_ROUNDS = 2  # after which the gap must be shrinking, or the horizon short
_MOST_ROUNDS = 30
_SHORT_HORIZON = 100
_CONVERGING = 0.7  # the share of the gap that a round may leave, for another to follow
_SETTLED = 0.05  # the share of states that still change action


def look_ahead(
    greedy: Callable[[Floats], Sweep], chains: Chains, r: Floats, gamma: float, v: Floats, policy: Ints, tol: float
) -> bool:
    """Whether the gap shrank, or a restless policy settled. Only then are `v` and `policy` changed."""
    x, spare, held = v.copy(), np.empty(len(v)), policy
    gaps: list[float] = []
    for done in range(1, _MOST_ROUNDS + 1):
        if done > _FREE_ROUNDS:
            chains.compact()
        chain, rewards = chains.of(held), r.take(held)
        for _ in range(_STEPS):
            low, high = chain.step(gamma, rewards, x, spare)
            x, spare, gaps = spare, x, gaps or [high - low]
        sweep = greedy(x)
        gaps.append(sweep.high - sweep.low)
        shrank, converging = gaps[-1] < gaps[0] / 2, tol < gaps[-1] < _CONVERGING * gaps[-2]
        unsettled = np.count_nonzero(sweep.policy != held) >= _SETTLED * len(v)
        x, held = sweep.values, sweep.policy
        if not (converging or (unsettled and (shrank or done < _FREE_ROUNDS or 1 - gamma >= 1 / _SHORT_HORIZON))):
            break
    helped = shrank or (done > _FREE_ROUNDS and not unsettled)
    if helped:
        v[:], policy[:] = x + gamma / (1 - gamma) * (sweep.low / 2 + sweep.high / 2), held
    return helped
