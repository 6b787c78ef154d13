"""Bellman backups. Each kernel covers states `first:last`, so that threads can share a sweep."""

import numpy as np

from sojourn.kernels.arrays import Floats, Ints
from sojourn.kernels.jit import fast_inline, inline, kernel

_LONG_ROW = 12


@fast_inline
def _dot(start: int, stop: int, left: int, p: Floats, v: Floats) -> float:
    total = 0.0
    for k in range(np.uint64(stop - start)):
        total += p[np.uint64(start) + k] * v[np.uint64(left) + k]
    return total


@inline
def _mean(start: int, stop: int, indices: Ints, p: Floats, v: Floats, ordered: bool) -> float:
    """One row of P times v. A long row of consecutive states needs none of its indices."""
    total = 0.0
    if stop - start >= _LONG_ROW:
        if ordered and indices[stop - np.uint32(1)] - indices[start] + np.uint32(1) == stop - start:
            return _dot(start, stop, indices[start], p, v)
        odd, one = 0.0, np.uint64(1)
        for half in range(np.uint64(stop - start) >> one):  # two sums, so that neither waits for the other
            at = np.uint64(start) + half + half
            total += p[at] * v[indices[at]]
            odd += p[at + one] * v[indices[at + one]]
        if (stop - start) & np.uint32(1):
            odd += p[np.uint64(stop) - one] * v[indices[np.uint64(stop) - one]]
        return total + odd
    for k in range(start, stop):
        total += p[k] * v[indices[k]]
    return total


@kernel
def myopic(first: int, last: int, offsets: Ints, r: Floats, out: Floats, policy: Ints) -> tuple[float, float]:
    """The greedy sweep from zero."""
    low, high = np.inf, -np.inf
    for state in range(first, last):
        best, choice = -np.inf, offsets[state]
        for pair in range(offsets[state], offsets[state + 1]):
            if r[pair] > best:
                best, choice = r[pair], pair
        out[state], policy[state] = best, choice
        low, high = min(low, best), max(high, best)
    return low, high


@kernel
def greedy(
    first: int, last: int, offsets: Ints, indptr: Ints, indices: Ints, p: Floats, ordered: bool, r: Floats,
    gamma: float, v: Floats, out: Floats, policy: Ints,
) -> tuple[float, float]:  # fmt: skip
    """out = Tv and its policy; returns the least and the greatest Tv - v."""
    low, high = np.inf, -np.inf
    for state in range(first, last):
        best, choice = -np.inf, offsets[state]
        for pair in range(offsets[state], offsets[state + 1]):
            q = r[pair] + gamma * _mean(indptr[pair], indptr[pair + 1], indices, p, v, ordered)
            if q > best:
                best, choice = q, pair
        out[state], policy[state] = best, choice
        low, high = min(low, best - v[state]), max(high, best - v[state])
    return low, high


@kernel
def step(
    first: int, last: int, indptr: Ints, indices: Ints, p: Floats, ordered: bool, policy: Ints, gamma: float,
    rhs: Floats, weight: float, x: Floats, out: Floats,
) -> tuple[float, float]:  # fmt: skip
    """out = weight * rhs + gamma P x under the policy; returns the least and the greatest out - x."""
    low, high = np.inf, -np.inf
    for state in range(first, last):
        pair = policy[state]
        value = weight * rhs[state] + gamma * _mean(indptr[pair], indptr[pair + 1], indices, p, x, ordered)
        out[state] = value
        low, high = min(low, value - x[state]), max(high, value - x[state])
    return low, high


@kernel
def pack(
    first: int, last: int, indptr: Ints, indices: Ints, p: Floats, pairs: Ints, new_indptr: Ints, new_indices: Ints,
    new_p: Floats,
) -> None:  # fmt: skip
    """Copy the rows `pairs[first:last]` to where `new_indptr` puts them."""
    for row in range(first, last):
        to = np.uint64(new_indptr[row])
        for k in range(indptr[pairs[row]], indptr[pairs[row] + 1]):
            new_indices[to], new_p[to] = indices[k], p[k]
            to += np.uint64(1)
