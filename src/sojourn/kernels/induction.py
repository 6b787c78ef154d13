"""Many steps of backward induction in one loop."""

import numpy as np

from sojourn.kernels.arrays import Floats, Ints
from sojourn.kernels.jit import fast_inline, fused_inline, fused_kernel, kernel

WIDEST = 4  # rows up to this long are padded to one width, so that their loops unroll


@kernel
def pad(indptr: Ints, indices: Ints, p: Floats, width: int, new_indices: Ints, new_p: Floats) -> None:
    """Give each row `width` entries, by repeating its last successor with probability 0."""
    for pair in range(len(indptr) - 1):
        start, stop = np.int64(indptr[pair]), np.int64(indptr[pair + 1])
        for k in range(width):
            new_indices[pair * width + k] = indices[min(start + k, stop - 1)]
            new_p[pair * width + k] = p[start + k] if start + k < stop else 0.0


@fused_inline
def _sweep_padded(
    first: int, last: int, width: int, offsets: Ints, indices: Ints, p: Floats, r: Floats, gamma: float, v: Floats,
    out: Floats, policy: Ints,
) -> tuple[float, float]:  # fmt: skip
    low, high = np.inf, -np.inf
    for at in range(first, last):
        state = np.uint64(at)
        best, choice = -np.inf, offsets[state]
        for pair in range(offsets[state], offsets[state + np.uint64(1)]):
            start = np.uint64(pair) * np.uint64(width)
            total = p[start] * v[indices[start]]
            for k in range(1, width):
                total += p[start + np.uint64(k)] * v[indices[start + np.uint64(k)]]
            q = r[pair] + gamma * total
            best, choice = (q if q > best else best), (pair if q > best else choice)
        out[state], policy[state] = best, choice
        low, high = min(low, best - v[state]), max(high, best - v[state])
    return low, high


@fused_kernel
def induct_padded(
    first: int, last: int, top: int, count: int, values: Floats, pairs: Ints, width: int, offsets: Ints, indices: Ints,
    p: Floats, r: Floats, gamma: float,
) -> float:  # fmt: skip
    """The steps `top`, `top - 1`, ... Step t is in row t of `values` and of `pairs`, modulo their lengths.

    Returns the sum over the steps of the largest |change|.
    """
    moved = 0.0
    for step in range(top, top - count, -1):
        v, out, policy = values[(step + 1) % len(values)], values[step % len(values)], pairs[step % len(pairs)]
        if width == 1:
            low, high = _sweep_padded(first, last, 1, offsets, indices, p, r, gamma, v, out, policy)
        elif width == 2:
            low, high = _sweep_padded(first, last, 2, offsets, indices, p, r, gamma, v, out, policy)
        elif width == 3:
            low, high = _sweep_padded(first, last, 3, offsets, indices, p, r, gamma, v, out, policy)
        else:
            low, high = _sweep_padded(first, last, WIDEST, offsets, indices, p, r, gamma, v, out, policy)
        moved += max(-low, high)
    return moved


@fast_inline
def _dot(start: int, stop: int, left: int, p: Floats, v: Floats) -> float:
    total = 0.0
    for k in range(np.uint64(stop - start)):
        total += p[np.uint64(start) + k] * v[np.uint64(left) + k]
    return total


@fused_inline
def _mean(pair: int, indptr: Ints, indices: Ints, p: Floats, ordered: bool, v: Floats) -> float:
    start, stop, total = indptr[pair], indptr[np.uint64(pair) + np.uint64(1)], 0.0
    if ordered and stop - start >= 12 and indices[stop - np.uint32(1)] - indices[start] + np.uint32(1) == stop - start:
        return _dot(start, stop, indices[start], p, v)
    for k in range(start, stop):
        total += p[k] * v[indices[k]]
    return total


@fused_kernel
def induct_leading(
    top: int, count: int, values: Floats, pairs: Ints, offsets: Ints, indptr: Ints, indices: Ints, p: Floats,
    ordered: bool, r: Floats, gamma: float, ceilings: Floats, bars: Floats, held: Ints, size: float, roundoff: float,
) -> float:  # fmt: skip
    """As `induct_padded` for all states, but a pair is computed only once it could have caught up with the `held` one.

    No q rises by more than gamma times the greatest change of v. `ceilings[-1]` sums those rises, with a margin for all
    rounding. A pair's q is at most that sum plus its own ceiling, and `bars` has the highest among each state's pairs
    that are not held. `size` is the largest |v| at the start.
    """
    moved = 0.0
    for step in range(top, top - count, -1):
        v, out, policy = values[(step + 1) % len(values)], values[step % len(values)], pairs[step % len(pairs)]
        low, high, rise = np.inf, -np.inf, ceilings[-1]
        for at in range(len(v)):
            state = np.uint64(at)
            choice = kept = held[state]
            best = r[kept] + gamma * _mean(kept, indptr, indices, p, ordered, v)
            if not bars[state] < best - rise:
                ceilings[kept], bar, highest, second = best - rise, best - rise, -np.inf, -np.inf
                for pair in range(offsets[state], offsets[state + np.uint64(1)]):
                    if pair != kept and not ceilings[pair] < bar:
                        q = r[pair] + gamma * _mean(pair, indptr, indices, p, ordered, v)
                        ceilings[pair] = q - rise
                        if q > best or (q == best and pair < choice):
                            best, choice, bar = q, pair, q - rise
                    highest, second = max(highest, ceilings[pair]), max(second, min(highest, ceilings[pair]))
                held[state], bars[state] = choice, (second if ceilings[choice] == highest else highest)
            out[state], policy[state] = best, choice
            low, high = min(low, best - v[state]), max(high, best - v[state])
        moved += max(-low, high)
        ceilings[-1] = rise + gamma * high + 16 * roundoff * (size + moved + abs(rise))
    return moved
