"""Sums that keep the digits which plain floating point loses to cancellation."""

import numpy as np

from sojourn.kernels.arrays import Floats, Ints
from sojourn.kernels.jit import inline, kernel

_SPLITTER = 2.0**27 + 1
_UNIT = 2.0**-53


@inline
def _two_sum(a: float, b: float) -> tuple[float, float]:
    """a + b rounded, and exactly what the rounding lost."""
    total = a + b
    part = total - a
    return total, (a - (total - part)) + (b - part)


@inline
def _halves(a: float) -> tuple[float, float]:
    scale = 2.0**30 if abs(a) > 2.0**990 else 1.0  # keeps the product below from overflowing
    stretched = _SPLITTER * (a / scale)
    high = (stretched - (stretched - a / scale)) * scale
    return high, a - high


@inline
def _two_product(a: float, b: float) -> tuple[float, float]:
    """a * b rounded, and exactly what the rounding lost, short of underflow."""
    product = a * b
    a_high, a_low = _halves(a)
    b_high, b_low = _halves(b)
    return product, a_low * b_low - (((product - a_high * b_high) - a_low * b_high) - a_high * b_low)


@inline
def _absorb(parts: Floats, count: int, term: float) -> int:
    """Add `term` to the exact sum held in `parts[:count]`, smallest first; return the new count."""
    kept = 0
    for index in range(count):
        term, lost = _two_sum(term, parts[index])
        if lost != 0.0 and np.isfinite(lost):
            parts[kept] = lost
            kept += 1
    parts[kept] = term
    return kept + 1


@kernel
def exact_sums(indptr: Ints, weights: Floats, values: Floats, chosen: Ints, out: Floats) -> None:
    """The weighted sum of each chosen row, with the right sign and a small relative error whatever cancels."""
    parts = np.empty(2200)  # parts share no binary digit, and float64 spans fewer than this
    for row in chosen:
        count = 0
        for k in range(indptr[row], indptr[row + 1]):
            product, lost = _two_product(weights[k], values[k])
            count = _absorb(parts, _absorb(parts, count, lost), product)
        total = 0.0
        for index in range(count - 1, -1, -1):
            total += parts[index]
        out[row] = total


@kernel
def advantages(
    first: int,
    last: int,
    offsets: Ints,
    indptr: Ints,
    indices: Ints,
    weights: Floats,
    rewards: Floats,
    per_entry: bool,
    gamma: float,
    high: Floats,
    low: Floats,
    wobble: float,
    out: Floats,
) -> float:
    """out[pair] = sum p (reward + gamma v' - v) for v = high + low, in about twice the working precision.

    p is `weights` over their exact sum, each uncertain by the share `wobble`. Apart from the relative error of a
    rounded mean, no result is off by more than the number returned.
    """
    slack = 0.0
    for state in range(first, last):
        for pair in range(offsets[state], offsets[state + 1]):
            total, carry, mass, size, spread, largest = 0.0, 0.0, 0.0, 0.0, 0.0, 0.0
            for k in range(indptr[pair], indptr[pair + 1]):
                reward = rewards[k] if per_entry else rewards[pair]
                successor = indices[k]
                future, lost = _two_product(gamma, high[successor])
                step, lost_in_step = _two_sum(future, -high[state])
                term, lost_in_term = _two_sum(step, reward)
                tail = (lost + lost_in_step + lost_in_term) + (gamma * low[successor] - low[state])
                product, lost_in_product = _two_product(weights[k], term)
                total, lost_in_total = _two_sum(total, product)
                carry += lost_in_total + (lost_in_product + weights[k] * tail)
                mass += weights[k]
                size += weights[k] * (abs(reward) + abs(future) + abs(high[state]))
                largest = max(largest, abs(reward) + abs(high[successor]) + abs(high[state]))
                spread += weights[k] * (abs(term) + abs(tail))
            out[pair] = (total + carry) / mass
            length = float(indptr[pair + 1] - indptr[pair]) + 6.0
            error = 4.0 * (length * _UNIT) ** 2 * (size / mass) + 4.0 * wobble * (spread / mass)
            if largest > 0.0:  # underflow, in the weights too if they were computed
                error += length * 1e-322 * (1.0 + (1.0 + (largest if wobble else 0.0)) / mass)
            if not error <= _UNIT * abs(out[pair]):
                slack = max(slack, error) if np.isfinite(out[pair]) else np.inf
    return slack
