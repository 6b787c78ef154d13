"""Sparse state reduction, one dense front at a time. Nothing here subtracts.

States are numbered in the order of their elimination. Block b eliminates `starts[b]:starts[b + 1]`; its front is
`members[spans[b]:spans[b + 1]]`, those states and then the later ones that they touch. From `cells[b]` on, `inward`
has a line per eliminated state with the weights into it from each member, its own place holding its pivot; `outward`
has the shares of its moves to each member. A line begins at the state's own place.
"""

import math

import numpy as np

from sojourn.kernels.arrays import Floats, Ints
from sojourn.kernels.jit import fast_inline, fast_kernel, fused_kernel, inline, kernel

TINY = 1e-300  # stands in for a pivot of 0


@inline
def _line(k: int, size: int) -> int:
    """Where, within a block's cells, the line of its state k would have its place 0."""
    return k * size - k * (k + 1) // 2


@kernel
def group_moves(
    indptr: Ints, indices: Ints, p: Floats, position: Ints, block: Ints, firsts: Ints, ends: Ints, weights: Floats
) -> None:
    """Sort the moves by the block of whichever end goes first, without loops. `firsts` arrives zeroed."""
    for filling in range(2):
        for state in range(len(position)):
            here = position[state]
            for k in range(indptr[state], indptr[state + 1]):
                there = position[indices[k]]
                if here != there:
                    owner = block[min(here, there)]
                    firsts[owner] += -1 if filling else 1
                    if filling:
                        ends[firsts[owner], 0], ends[firsts[owner], 1], weights[firsts[owner]] = here, there, p[k]
        for owner_at in range(1, 0 if filling else len(firsts)):
            firsts[owner_at] += firsts[owner_at - 1]


@kernel
def list_members(starts: Ints, lows: Ints, firsts: Ints, ends: Ints, members: Ints, spans: Ints, children: Ints) -> int:
    """Fill in each front and how many earlier ones hand it their remainder.

    Returns the most cells that remainders take up at once, or -1 if `members` is too short.
    """
    seen, stack = np.zeros(starts[-1], dtype=np.int64), np.empty(len(lows), dtype=np.int64)
    top = count = held = peak = 0
    for b in range(len(lows)):
        end = starts[b + 1]
        if count + starts[-1] > len(members):
            return -1
        for state in range(starts[b], end):
            members[count], count = state, count + 1
        for k in range(firsts[b], firsts[b + 1]):
            later = max(ends[k, 0], ends[k, 1])
            if later >= end and seen[later] <= b:
                seen[later], members[count], count = b + 1, later, count + 1
        while top and starts[stack[top - 1]] >= lows[b]:
            top, child = top - 1, stack[top - 1]
            rest = spans[child] + starts[child + 1] - starts[child]
            children[b] += 1
            held -= (spans[child + 1] - rest) ** 2
            for k in range(rest, spans[child + 1]):
                if members[k] >= end and seen[members[k]] <= b:
                    seen[members[k]], members[count], count = b + 1, members[k], count + 1
        spans[b + 1], stack[top], top = count, b, top + 1
        held += (count - spans[b] - (end - starts[b])) ** 2
        peak = max(peak, held)
    return peak


@fast_inline
def _reduce(front: Floats, height: int, width: int, count: int) -> None:
    for k in range(count):
        row, length, pivot = np.uint64(k * width + k + 1), np.uint64(width - k - 1), 0.0
        for j in range(length):
            pivot += front[row + j]
        pivot = front[k * width + k] = max(pivot, TINY)
        for j in range(length):
            front[row + j] /= pivot
        for i in range(k + 1, height):
            weight, other = front[i * width + k], np.uint64(i * width + k + 1)
            if weight > 0.0:
                for j in range(length):
                    front[other + j] += weight * front[row + j]


@fast_kernel
def reduce_rows(front: Floats, height: int, width: int) -> None:
    """Eliminate the state of every row of a flattened matrix."""
    _reduce(front, height, width, height)


@fused_kernel
def small_balance(indptr: Ints, indices: Ints, p: Floats, x: Floats) -> tuple[float, int, int, float]:
    """Reduce a small irreducible chain as one front, and fill x with its stationary distribution.

    Returns the least positive number met, the filled cells, the most in a row, and how far the rows are from 1.
    """
    n = len(x)
    front, off = np.zeros(n * n), 0.0
    for state in range(n):
        total, row = 0.0, np.uint64(state * n)
        for k in range(indptr[state], indptr[state + 1]):
            front[row + np.uint64(indices[k])] += p[k]
            total += p[k]
        x[state], off = 0.0, off + abs(total - 1)
    _reduce(front, n, n, n - 1)
    x[n - 1] = front[n * n - 1] = 1.0
    least, filled, longest, total = 1.0, 0, 0, 0.0
    for state in range(n - 1, -1, -1):
        row, length = np.uint64(state * n), 0
        weight = x[state] = x[state] / front[state * n + state]
        least, total = min(least, weight), total + weight
        for j in range(np.uint64(state)):
            x[j] += weight * front[row + j]
        for j in range(np.uint64(n)):
            if front[row + j] > 0.0:
                length += 1
                if front[row + j] < least:
                    least = front[row + j]
        filled, longest = filled + length, max(longest, length)
    for state in range(n):
        x[state] /= total
    return least if total < np.inf else 0.0, filled, longest, off


@fused_kernel
def advance(
    b: int, resume: bool, large: int, starts: Ints, spans: Ints, members: Ints, children: Ints, cells: Ints,
    firsts: Ints, ends: Ints, weights: Floats, front: Floats, local: Ints, stack: Ints, remainders: Floats,
    state: Ints, inward: Floats, outward: Floats, smallest: Floats,
) -> int:  # fmt: skip
    """Work through the blocks from b, up to one whose front is `large`. That one is left assembled in `front`,
    for the caller to reduce and `resume` from. `state` has the heights of `stack` and of `remainders`.
    """
    top, held, least = state[0], state[1], smallest[0]
    while b < len(children):
        count, size = starts[b + 1] - starts[b], spans[b + 1] - spans[b]
        if not resume:
            for k in range(np.uint64(size * size)):
                front[k] = 0.0
            for i in range(size):
                local[members[spans[b] + i]] = i
            for k in range(firsts[b], firsts[b + 1]):
                front[local[ends[k, 0]] * size + local[ends[k, 1]]] += weights[k]
            for _ in range(children[b]):
                top, child = top - 1, stack[top - 1]
                rest = np.uint64(spans[child] + starts[child + 1] - starts[child])
                length = np.uint64(spans[child + 1]) - rest
                held -= np.int64(length * length)
                for r in range(length):
                    row, source = np.uint64(local[members[rest + r]] * size), np.uint64(held) + r * length
                    for c in range(length):
                        front[row + local[members[rest + c]]] += remainders[source + c]
            if size >= large:
                break
            _reduce(front, size, size, count)
        resume = False
        for k in range(count):
            line = cells[b] + _line(k, size)
            inward[line + k] = front[k * size + k]
            for i in range(k + 1, size):
                into, onto = front[i * size + k], front[k * size + i]
                inward[line + i] = into
                least = min(least, into if into > 0.0 else 1.0, onto if onto > 0.0 else 1.0)
                if len(outward):
                    outward[line + i] = onto
        for i in range(count, size):
            for c in range(np.uint64(size - count)):
                remainders[np.uint64(held) + c] = front[np.uint64(i * size + count) + c]
            held += size - count
        stack[top], top, b = b, top + 1, b + 1
    state[0], state[1], smallest[0] = top, held, least
    return b


@kernel
def balance(
    starts: Ints, spans: Ints, members: Ints, cells: Ints, inward: Floats, halvings: Floats, x: Floats, powers: Ints
) -> None:
    """The stationary weights as x 2^powers, for they may span far more than float64 does. `halvings[k]` is 2^-k."""
    lowest, most = -(2**60), len(halvings) - 1
    for b in range(len(starts) - 2, -1, -1):
        size = spans[b + 1] - spans[b]
        for k in range(starts[b + 1] - starts[b] - 1, -1, -1):
            line, state, power, inflow = cells[b] + _line(k, size), starts[b] + k, lowest, 0.0
            for i in range(k + 1, size):
                if inward[line + i] > 0.0:
                    power = max(power, powers[members[spans[b] + i]])
            for i in range(k + 1, size):
                if inward[line + i] > 0.0:
                    other = members[spans[b] + i]
                    inflow += inward[line + i] * x[other] * halvings[min(power - powers[other], most)]
            if inflow > 0.0:
                x[state], shift = math.frexp(inflow / inward[line + k])
                powers[state] = power + shift
            elif inward[line + k] <= TINY:  # the last state of its class
                x[state], powers[state] = 1.0, 0
            else:
                x[state], powers[state] = 0.0, lowest


@fused_kernel
def carry_forward(starts: Ints, spans: Ints, members: Ints, cells: Ints, inward: Floats, y: Floats) -> None:
    """Turn what each state pays per step, in the columns of y, into what it earns until it reaches a later state."""
    for b in range(len(starts) - 1):
        size = spans[b + 1] - spans[b]
        for k in range(starts[b + 1] - starts[b]):
            line, state = cells[b] + _line(k, size), starts[b] + k
            for column in range(y.shape[1]):
                y[state, column] /= inward[line + k]
            for i in range(k + 1, size):
                if inward[line + i] > 0.0:
                    for column in range(y.shape[1]):
                        y[members[spans[b] + i], column] += inward[line + i] * y[state, column]


@fused_kernel
def carry_back(starts: Ints, spans: Ints, members: Ints, cells: Ints, outward: Floats, y: Floats) -> None:
    """Add what is earned from that later state on."""
    for b in range(len(starts) - 2, -1, -1):
        size = spans[b + 1] - spans[b]
        for k in range(starts[b + 1] - starts[b] - 1, -1, -1):
            line, state = cells[b] + _line(k, size), starts[b] + k
            for i in range(k + 1, size):
                if outward[line + i] > 0.0:
                    for column in range(y.shape[1]):
                        y[state, column] += outward[line + i] * y[members[spans[b] + i], column]
