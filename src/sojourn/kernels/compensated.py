"""Sums that keep the digits which plain floating point loses to cancellation."""

from typing import Any

import numpy as np

from sojourn.kernels.arrays import Floats, Ints, owners
from sojourn.kernels.jit import inline, kernel

_SPLITTER = 2.0**27 + 1
_UNIT = 2.0**-53

Double = tuple[Any, Any]  # a number as the sum of a high and a low part
Sums = tuple[Any, ...]  # a total and what it lost; then the weight, and three sizes that bound its error


@inline
def _two_sum(a: float, b: float) -> tuple[float, float]:
    """a + b rounded, and exactly what the rounding lost."""
    total = a + b
    part = total - a
    return total, (a - (total - part)) + (b - part)


@inline
def _halves(a: float) -> tuple[float, float]:
    scale = 1.0 + (2.0**30 - 1.0) * (abs(a) > 2.0**990)  # keeps the product below from overflowing
    shrunk = a / scale
    stretched = _SPLITTER * shrunk
    high = (stretched - (stretched - shrunk)) * scale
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


@inline
def _add_outcome(sums: Sums, weight: Any, reward: Any, gamma: float, there: Double, here: Double) -> Sums:
    """`sums` with weight * (reward + gamma there - here) added. Like `_mean`, it serves numbers and arrays alike."""
    total, carry, mass, size, spread, largest = sums
    future, lost = _two_product(gamma, there[0])
    step, lost_in_step = _two_sum(future, -here[0])
    term, lost_in_term = _two_sum(step, reward)
    tail = (lost + lost_in_step + lost_in_term) + (gamma * there[1] - here[1])
    product, lost_in_product = _two_product(weight, term)
    total, lost_in_total = _two_sum(total, product)
    return (
        total,
        carry + (lost_in_total + (lost_in_product + weight * tail)),
        mass + weight,
        size + weight * (abs(reward) + abs(future) + abs(here[0])),
        spread + weight * (abs(term) + abs(tail)),
        np.maximum(largest, abs(reward) + abs(there[0]) + abs(here[0])),
    )


@inline
def _mean(sums: Sums, count: Any, wobble: float) -> tuple[Any, Any]:
    """The mean of `count` outcomes, and its absolute error apart from its own rounding."""
    total, carry, mass, size, spread, largest = sums
    length = count + 6.0
    error = 4.0 * (length * _UNIT) ** 2 * (size / mass) + 4.0 * wobble * (spread / mass)
    # Underflow, in the weights too if they were computed.
    underflow = (largest > 0.0) * length * (1.0 + (1.0 + (largest if wobble else 0.0 * mass)) / mass)
    return (total + carry) / mass, error + underflow * 1e-322


@kernel
def advantages(
    first: int, last: int, offsets: Ints, indptr: Ints, indices: Ints, weights: Floats, rewards: Floats,
    per_entry: bool, gamma: float, high: Floats, low: Floats, wobble: float, out: Floats,
) -> float:  # fmt: skip
    """out[pair] = sum p (reward + gamma v' - v) for v = high + low, in about twice the working precision.

    p is `weights` over their exact sum, each uncertain by the share `wobble`. Apart from the relative error of a
    rounded mean, no result is off by more than the number returned.
    """
    slack = 0.0
    for state in range(first, last):
        for pair in range(offsets[state], offsets[state + 1]):
            sums = 0.0, 0.0, 0.0, 0.0, 0.0, 0.0
            for k in range(indptr[pair], indptr[pair + 1]):
                reward, there = rewards[k] if per_entry else rewards[pair], (high[indices[k]], low[indices[k]])
                sums = _add_outcome(sums, weights[k], reward, gamma, there, (high[state], low[state]))
            out[pair], error = _mean(sums, float(indptr[pair + 1] - indptr[pair]), wobble)
            if not error <= _UNIT * abs(out[pair]):
                slack = max(slack, error) if np.isfinite(out[pair]) else np.inf
    return slack


def advantages_abreast(
    first: int, last: int, offsets: Ints, indptr: Ints, indices: Ints, weights: Floats, rewards: Floats,
    per_entry: bool, gamma: float, high: Floats, low: Floats, wobble: float, out: Floats,
) -> float:  # fmt: skip
    """`advantages` without a compiler: NumPy takes the first outcome of every pair at once, then the second."""
    pairs, states = np.arange(offsets[first], offsets[last]), first + owners(offsets[first : last + 1])
    starts, counts = indptr[pairs], indptr[pairs + 1] - indptr[pairs]
    sums, here = (np.zeros(len(pairs)),) * 6, (high[states], low[states])
    for place in range(int(counts.max())):
        k = starts + np.minimum(counts - 1, place)  # a row that has ended repeats its last outcome, with no weight
        reward, there = rewards[k if per_entry else pairs], (high[indices[k]], low[indices[k]])
        sums = _add_outcome(sums, weights[k] * (place < counts), reward, gamma, there, here)
    means, errors = _mean(sums, counts, wobble)
    out[pairs] = means
    return float(errors[~(errors <= _UNIT * abs(means))].max(initial=0.0)) if np.isfinite(means).all() else np.inf
