"""The common case of average reward: one gain for all states, and policies that are cheap to evaluate.

For any model and any h, no policy gains more than max(Th - h), and a policy gains at least the least of its own
r + P h - h. Where those two meet, nothing need be known about the model's classes.
"""

from __future__ import annotations

import math

import numpy as np

from sojourn.backends.choice import gpu_if_faster, open_backend
from sojourn.backends.protocol import Backend, Vector
from sojourn.kernels.arrays import Ints
from sojourn.models.rows import Rows
from sojourn.solvers.answer import Answer
from sojourn.solvers.potential import staying_put
from sojourn.solvers.schedule import device_for

_LEAK = 1e-9  # 1 - gamma: it keeps every policy's equations regular, and tells apart those of equal gain
_SETTLED = 1e-3 * _LEAK  # of the rewards, so that those differences show
_TYPICAL_SWEEPS = 50
_ROUNDS = 60
_PATIENCE = 4
_SMALL_STATES = 2000  # up to here, a wasted round costs less than the general search's preparations


def plain_gain(rows: Rows, device: str) -> Answer | None:
    """The maximised gain with a bound that the caller judges; None once it is clear that this is not such a model."""
    device = device_for(rows, _TYPICAL_SWEEPS, gpu_if_faster(rows, device))
    leaky, plain = open_backend(rows, 1 - _LEAK, device), open_backend(rows, 1.0, device)
    found = _policy_iteration(leaky, _ROUNDS if rows.n_states <= _SMALL_STATES else _PATIENCE)
    if found is None:
        return None
    h, policy, iterations = found
    residual = _residual(plain, policy, h)
    h = _corrected(leaky, policy, h, residual, _LEAK * 1e-2 * _size(plain, plain.r[policy]))
    if h is None:
        return None
    sweep, (low, _) = plain.greedy(h), plain.extremes(_residual(plain, policy, h))
    noise = _noise(plain, h, low, sweep.high)
    low, high, pairs = low - noise, sweep.high + noise, plain.download(policy)
    if not math.isfinite(high - low):
        return None
    gain = _likeliest(rows, pairs, low, high)
    return Answer(np.full(rows.n_states, gain), pairs, 1.000001 * max(high - gain, gain - low), iterations + 1)


def _policy_iteration(backend: Backend, patience: int) -> tuple[Vector, Vector, int] | None:
    """Relative values, their policy and the rounds taken. Only `patience` rounds in a row may bring nothing."""
    h, sweep, least, idle = backend.zeros(), backend.greedy(None), math.inf, 0
    before = sweep.policy
    for rounds in range(1, _ROUNDS):
        gap, size = sweep.high - sweep.low, _size(backend, backend.r[sweep.policy])
        goal = max(_SETTLED * size, _noise(backend, h, sweep.low, sweep.high))
        if gap <= goal:
            return h, sweep.policy, rounds
        least, idle = (gap, 0) if gap < least / 2 else (least, idle + 1)
        if idle > patience or not gap < math.inf or (idle and not backend.total(sweep.policy != before)):
            return None
        rough = 1e-2 * gap * min(1.0, gap / (size or gap))
        h = _corrected(backend, sweep.policy, h, sweep.values - h, max(goal / 4, rough))
        if h is None:
            return None
        before, sweep = sweep.policy, backend.greedy(h)
    return None


def quick_wait(chain: Rows, anchor: int, device: str) -> float:
    """A bound on the expected steps from any state to `anchor`, if cheap evaluations give one; or else inf.

    It is the span of any w with P w - w >= c in the other states, over c. With a reward for each visit to the anchor,
    the relative values are such a w, and c is the anchor's share of time.
    """
    leaky, plain = open_backend(chain, 1 - _LEAK, device), open_backend(chain, 1.0, device)
    states = np.arange(chain.n_states)
    policy, visit = leaky.upload(states), leaky.upload(states == anchor)
    w = leaky.evaluate(policy, visit, 0.1 / chain.n_states, effort="quick")
    if w is None:
        return math.inf
    w = _centred(leaky, w)
    low, high = plain.extremes(visit + plain.propagate(policy, w) - w)
    pace = low - _noise(plain, w, low, high)
    least, most = plain.extremes(w)
    return 1.01 * (most - least) / pace if pace > 0 else math.inf


def _corrected(backend: Backend, policy: Vector, h: Vector, residual: Vector, tol: float) -> Vector | None:
    """The h whose `residual` would be constant. What all states share is left out, since the discount magnifies it."""
    low, high = backend.extremes(residual)
    if high - low <= tol:
        return h
    x = backend.evaluate(policy, residual - (low / 2 + high / 2), tol, effort="full" if backend.small else "quick")
    if x is None:
        return None
    return _centred(backend, h + _centred(backend, x))


def _centred(backend: Backend, vector: Vector) -> Vector:
    low, high = backend.extremes(vector)
    return vector - (low / 2 + high / 2)


def _residual(backend: Backend, policy: Vector, h: Vector) -> Vector:
    return backend.r[policy] + backend.propagate(policy, h) - h


def _size(backend: Backend, vector: Vector) -> float:
    low, high = backend.extremes(vector)
    return max(-low, high)


def _noise(backend: Backend, h: Vector, low: float, high: float) -> float:
    """The rounding in r + P h - h where that is from `low` to `high`. A worse action is further below than it errs."""
    size = 4 * _size(backend, h) + max(abs(low), abs(high))
    return 1.01 * backend.roundoff * size + (1e-323 * backend.roundoff * 2**53 if size else 0.0)


def _likeliest(rows: Rows, pairs: Ints, low: float, high: float) -> float:
    """What a state that stays put earns, so that a goal's 0 is reported as it is; or else the middle of the range."""
    stays = staying_put(rows, pairs)
    return float(rows.r[pairs[stays]].max()) + 0.0 if stays.any() else low / 2 + high / 2
