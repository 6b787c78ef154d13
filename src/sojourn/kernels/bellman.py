"""Bellman backups. Each kernel covers states `first:last`, so that threads can share a sweep."""

import numpy as np

from sojourn.kernels.arrays import Floats, Ints
from sojourn.kernels.jit import fast_inline, fused_inline, fused_kernel, inline, kernel
from sojourn.kernels.prefetch import prefetch

_LONG_ROW = 12
_BATCH = 1024
_AHEAD = 12  # rows
_MIX = np.uint64(0x9E3779B97F4A7C15)
_PROBES = 8


@fast_inline
def _dot(start: int, stop: int, left: int, p: Floats, v: Floats) -> float:
    total = 0.0
    for k in range(np.uint64(stop - start)):
        total += p[np.uint64(start) + k] * v[np.uint64(left) + k]
    return total


@fused_inline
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


@inline
def _fetch_row(pair: int, indptr: Ints, indices: Ints, p: Floats) -> None:
    start = indptr[pair]
    prefetch(indices, start)
    prefetch(p, start)
    prefetch(indices, start + 8)
    prefetch(p, start + 8)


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


@fused_kernel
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


@fused_kernel
def challenge(
    first: int, last: int, offsets: Ints, indptr: Ints, indices: Ints, p: Floats, ordered: bool, r: Floats,
    gamma: float, v: Floats, out: Floats, policy: Ints, ceilings: Floats, rise: float,
) -> tuple[float, float]:  # fmt: skip
    """As `greedy`, from a `policy` and its gamma P v in `out`. A pair's q is at most `ceilings[pair] + rise`.

    The pairs that could still win are listed first and computed after, so that no branch waits for memory.
    """
    low, high = np.inf, -np.inf
    widest = np.int64(0)
    for state in range(first, last):
        widest = max(widest, np.int64(offsets[state + 1] - offsets[state]))
    pairs, states = np.empty(_BATCH + widest, dtype=policy.dtype), np.empty(_BATCH + widest, dtype=policy.dtype)
    done = first
    while done < last:
        begin, count = done, np.uint64(0)
        while done < last and count < _BATCH:
            held = policy[done]
            out[done] += r[held]
            bar = out[done] - rise
            for pair in range(offsets[done], offsets[done + 1]):
                pairs[count], states[count] = pair, done
                count += np.uint64((ceilings[pair] >= bar) & (pair != held))
            ceilings[held] = bar
            done += 1
        for at in range(count):
            pair, owner = pairs[at], states[at]
            _fetch_row(pairs[min(at + np.uint64(_AHEAD), count - np.uint64(1))], indptr, indices, p)
            q = r[pair] + gamma * _mean(indptr[pair], indptr[pair + 1], indices, p, v, ordered)
            ceilings[pair] = q - rise
            best, choice = out[owner], policy[owner]
            out[owner], policy[owner] = (q if q > best else best), (pair if q > best else choice)
        for state in range(begin, done):
            low, high = min(low, out[state] - v[state]), max(high, out[state] - v[state])
    return low, high


@kernel
def match_rows(
    first: int, last: int, offsets: Ints, indptr: Ints, indices: Ints, bits: Ints, codes: Ints, distinct: Ints
) -> int:
    """Number the different rows of these states, given the `bits` of p; -1 if `distinct` cannot list them all."""
    size = 64
    while size < 4 * len(distinct):
        size *= 2
    table, count = np.full(size, -1, dtype=np.int32), 0
    for pair in range(offsets[first], offsets[last]):
        start, stop = np.uint64(indptr[pair]), np.uint64(indptr[pair + 1])
        end = stop - np.uint64(1)
        key = (np.uint64(bits[start]) ^ np.uint64(indices[start])) * _MIX
        key = (key + np.uint64(bits[end]) + np.uint64(indices[end])) * _MIX
        slot = (key >> np.uint64(32)) & np.uint64(size - 1)
        for probe in range(_PROBES + 1):
            code = table[slot]
            if code < 0 or probe == _PROBES:  # a crowded slot only costs a row that is computed twice
                if count == len(distinct):
                    return -1
                table[slot], distinct[count], code = count, pair, count
                count += 1
                break
            other = np.uint64(indptr[distinct[code]])
            if np.uint64(indptr[distinct[code] + 1]) - other == stop - start:
                differences = 0
                for k in range(stop - start):
                    differences |= (bits[start + k] ^ bits[other + k]) | np.int64(
                        indices[start + k] ^ indices[other + k]
                    )
                if differences == 0:
                    break
            slot = (slot + np.uint64(1)) & np.uint64(size - 1)
        codes[pair] = code
    return count


@fused_kernel
def greedy_by_code(
    first: int, last: int, offsets: Ints, codes: Ints, futures: Floats, r: Floats, v: Floats, out: Floats, policy: Ints
) -> tuple[float, float]:
    """As `greedy`, where gamma P v of a pair is `futures[codes[pair]]`."""
    low, high = np.inf, -np.inf
    for state in range(first, last):
        best, choice = -np.inf, offsets[state]
        for pair in range(offsets[state], offsets[state + 1]):
            q = r[pair] + futures[codes[pair]]
            if q > best:
                best, choice = q, pair
        out[state], policy[state] = best, choice
        low, high = min(low, best - v[state]), max(high, best - v[state])
    return low, high


@fused_kernel
def step(
    first: int, last: int, starts: Ints, stops: Ints, indices: Ints, p: Floats, ordered: bool, gamma: float,
    rhs: Floats, x: Floats, out: Floats,
) -> tuple[float, float]:  # fmt: skip
    """out = gamma P x for the rows `starts:stops`; plus `rhs` if it is not empty, with the extremes of out - x."""
    low, high = np.inf, -np.inf
    for at in range(first, last):
        row = np.uint64(at)
        value = gamma * _mean(starts[row], stops[row], indices, p, x, ordered)
        if len(rhs):
            value += rhs[row]
            low, high = min(low, value - x[row]), max(high, value - x[row])
        out[row] = value
    return low, high


@fused_kernel
def stride(
    first: int, last: int, starts: Ints, stops: Ints, indices: Ints, p: Floats, ordered: bool, gamma: float,
    length: float, centre: float, residual: Floats, seen: Floats, out: Floats, x: Floats,
) -> tuple[float, ...]:  # fmt: skip
    """A Jacobi step stretched to `length`: out = residual - length A residual, where A = I - gamma P.

    `seen` is the residual as `indices` number it. `x` is kept one plain step ahead. Returns the extremes of `out`;
    then, for a = residual - centre and b = A a, the sums of a, b, a b and b b.
    """
    low, high = np.inf, -np.inf
    total = total_image = cross = square = 0.0
    for at in range(first, last):
        row = np.uint64(at)
        own = residual[row]
        image = own - gamma * _mean(starts[row], stops[row], indices, p, seen, ordered)
        left = own - length * image
        out[row] = left
        x[row] += (length - 1.0) * own + left
        low, high = min(low, left), max(high, left)
        own, image = own - centre, image - (1.0 - gamma) * centre
        total, total_image = total + own, total_image + image
        cross, square = cross + own * image, square + image * image
    return low, high, total, total_image, cross, square


@kernel
def measure_slots(first: int, last: int, offsets: Ints, indptr: Ints, lengths: Ints) -> None:
    """The longest row of each state."""
    for state in range(first, last):
        longest = np.int64(0)
        for pair in range(offsets[state], offsets[state + 1]):
            longest = max(longest, np.int64(indptr[pair + 1] - indptr[pair]))
        lengths[state] = longest


@kernel
def pack(
    first: int, last: int, indptr: Ints, indices: Ints, p: Floats, pairs: Ints, held: Ints, renumber: Ints,
    starts: Ints, stops: Ints, new_indices: Ints, new_p: Floats,
) -> None:  # fmt: skip
    """Copy the rows `pairs` to their `starts`, except those already `held`. Either that or `renumber` may be empty."""
    for row in range(first, last):
        ahead = min(row + _AHEAD, last - 1)
        if not len(held) or held[ahead] != pairs[ahead]:
            _fetch_row(pairs[ahead], indptr, indices, p)
        if len(held):
            if held[row] == pairs[row]:
                continue
            held[row] = pairs[row]
        to = np.uint64(starts[row])
        for k in range(indptr[pairs[row]], indptr[pairs[row] + 1]):
            new_indices[to], new_p[to] = (renumber[indices[k]] if len(renumber) else indices[k]), p[k]
            to += np.uint64(1)
        stops[row] = to


@kernel
def locate(first: int, last: int, indptr: Ints, policy: Ints, starts: Ints, stops: Ints) -> None:
    for state in range(first, last):
        starts[state], stops[state] = indptr[policy[state]], indptr[policy[state] + 1]
