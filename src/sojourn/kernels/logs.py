"""Sums over the rows of a sorted log.

Id i owns rows `starts[i]:starts[i + 1]`. `move[row]` numbers the row's (state, action, next state), and is negative
if the row is no transition. `unit[move]` is the state or state-action pair that the move leaves. A column that the log
lacks is an empty array. A row's residual is (reward + shift[move]) * factor[unit], times its weight.
"""

from typing import NamedTuple

import numpy as np

from sojourn.kernels.arrays import Array, Floats, Ints
from sojourn.kernels.jit import inline, kernel

# The covariates of the three score tests lie in consecutive columns.
TEST_COLUMNS = (0, 3, 6, 7)


class Steps(NamedTuple):
    """The rows of a log."""

    starts: Ints
    move: Ints
    reward: Floats
    weight: Floats
    repeats: Floats
    unit: Ints


class Covariates(NamedTuple):
    """What the score tests read beside the rows. Residuals, values and rewards are multiplied by `scale`."""

    time: Array  # per row
    cuts: Floats  # the quartiles of the times
    state: Ints  # per move
    target: Ints  # per move
    shift: Floats  # per move
    values: Floats  # per state
    middle: Ints  # per unit: the row at which the second half of its transitions begins
    scale: float


@inline
def _entry(column: Floats, row: int, absent: float) -> float:
    return column[row] if len(column) else absent


@kernel
def tally_moves(move: Ints, reward: Floats, weight: Floats, repeats: Floats, size: int) -> Floats:
    """Per move: its count, the sums of its weights and squared weights, a reward, and the weighted excess over that.

    Summing the excess keeps the mean of equal rewards exact.
    """
    sums = np.zeros((size, 5))
    for row in range(len(move)):
        m = move[row]
        if m >= 0:
            times, w, paid = _entry(repeats, row, 1.0), _entry(weight, row, 1.0), _entry(reward, row, 0.0)
            if sums[m, 0] == 0:
                sums[m, 3] = paid
            sums[m, 0] += times
            sums[m, 1] += times * w
            sums[m, 2] += times * w * w
            sums[m, 4] += times * w * (paid - sums[m, 3])
    return sums


@kernel
def residual_powers(first: int, last: int, steps: Steps, shift: Floats, factor: Floats) -> Floats:
    """Per unit: the sums of d, d^2, d^3 and d^4, then of the 2nd to 4th powers of each id's own sum of d."""
    starts, move, reward, weight, repeats, unit = steps
    sums, own = np.zeros((len(factor), 7)), np.zeros(len(factor))
    for i in range(first, last):
        for row in range(starts[i], starts[i + 1]):
            m = move[row]
            if m >= 0:
                u = unit[m]
                d = (_entry(reward, row, 0.0) + shift[m]) * factor[u] * _entry(weight, row, 1.0)
                term = _entry(repeats, row, 1.0) * d
                own[u] += term
                sums[u, 0] += term
                sums[u, 1] += term * d
                sums[u, 2] += term * d * d
                sums[u, 3] += term * d * d * d
        for row in range(starts[i], starts[i + 1]):
            if move[row] >= 0:
                u = unit[move[row]]
                total, own[u] = own[u], 0.0
                sums[u, 4] += total * total
                sums[u, 5] += total * total * total
                sums[u, 6] += total * total * total * total
    return sums


@kernel
def influence_powers(first: int, last: int, steps: Steps, shift: Floats, factor: Floats, influence: Floats) -> Floats:
    """Per column of `influence`: the sums over ids of psi^2, psi^3 and psi^4, for psi = sum of influence[unit] d."""
    starts, move, reward, weight, _, unit = steps
    n, width = influence.shape
    sums, psi, own = np.zeros((3, width)), np.zeros(width), np.zeros(n)
    visitor, visited = np.full(n, -1), np.empty(n + 1, dtype=np.int64)
    for i in range(first, last):
        count = 0
        for row in range(starts[i], starts[i + 1]):
            m = move[row]
            if m >= 0:
                u = unit[m]
                own[u] += (_entry(reward, row, 0.0) + shift[m]) * factor[u] * _entry(weight, row, 1.0)
                visited[count] = u
                count += 1 if visitor[u] != i else 0
                visitor[u] = i
        for k in range(count):
            j = visited[k]
            total, own[j] = own[j], 0.0
            for column in range(width):
                psi[column] += total * influence[j, column]
        for column in range(width):
            value, psi[column] = psi[column], 0.0
            sums[0, column] += value * value
            sums[1, column] += value * value * value
            sums[2, column] += value * value * value * value
    return sums


@kernel
def count_products(first: int, last: int, steps: Steps, n_units: int) -> Floats:
    """With c an id's count of a move and n its count of the unit: c^2 and c n per move, then n^2 and n > 0 per unit."""
    starts, move, _, weight, _, unit = steps
    sums = np.zeros((len(unit) + n_units, 2))
    by_move, by_unit = sums[: len(unit)], sums[len(unit) :]
    made, left = np.zeros(len(unit)), np.zeros(n_units)
    for i in range(first, last):
        for row in range(starts[i], starts[i + 1]):
            m = move[row]
            if m >= 0:
                w, u = _entry(weight, row, 1.0), unit[m]
                by_unit[u, 1] += 1.0 if left[u] == 0 else 0.0
                made[m] += w
                left[u] += w
        for row in range(starts[i], starts[i + 1]):
            m = move[row]
            if m >= 0:
                w, u = _entry(weight, row, 1.0), unit[m]
                by_move[m, 0] += w * made[m]
                by_move[m, 1] += w * left[u]
                by_unit[u, 0] += w * left[u]
        for row in range(starts[i], starts[i + 1]):
            m = move[row]
            if m >= 0:
                made[m] = left[unit[m]] = 0.0
    return sums


@kernel
def middle_rows(move: Ints, unit: Ints, count: Floats) -> Ints:
    """The row at which the second half of each unit's `count` transitions begins."""
    left, middle = count / 2, np.zeros(len(count), dtype=np.int64)
    for row in range(len(move)):
        if move[row] >= 0 and left[unit[move[row]]] > 0:
            left[unit[move[row]]] -= 1
            middle[unit[move[row]]] = row + 1
    return middle


@kernel
def score_sums(first: int, last: int, steps: Steps, covariates: Covariates, means: Floats) -> Floats:
    """One of the two passes of the score tests. Unit u's two halves are the cells 2u and 2u + 1.

    With no `means`, the result holds for each cell and test the count and the sums of d, d^2 and each covariate.
    `means` has that layout, and holds a factor for B (0 leaves the cell out), d's mean and variance, and the centre of
    each covariate. Given them, the result holds for each test B, then U, then the uncentred diagonal of B, as rows.
    """
    starts, move, reward, _, _, unit = steps
    time, cuts, state, target, shift, values, middle, scale = covariates
    centred = len(means) > 0
    sums = np.zeros((3, 5, 3)) if centred else np.zeros((2 * len(middle), 3, 6))
    x = np.zeros(7)
    for i in range(first, last):
        before, earlier, count = -1, 0.0, 0
        for row in range(starts[i], starts[i + 1]):
            m = int(move[row])
            if m >= 0:
                u = 2 * unit[m] + (1 if row >= middle[unit[m]] else 0)
                d = (_entry(reward, row, 0.0) + shift[m]) * scale
                follows = before >= 0 and target[before] == state[m]
                if follows:
                    x[0] = values[state[before]] * scale
                    x[1] = 1.0 if state[before] == state[m] else 0.0
                    x[2] = _entry(reward, row - 1, 0.0) * scale
                for k in range(3):
                    x[3 + k] = 1.0 if time[row] > cuts[k] else 0.0
                x[6] = earlier / (count + 1)
                for test in range(0 if follows else 1, 3):
                    low, width = TEST_COLUMNS[test], TEST_COLUMNS[test + 1] - TEST_COLUMNS[test]
                    if centred and means[u, test, 0]:
                        e = d - means[u, test, 1]
                        spread = means[u, test, 0] * (e * e + means[u, test, 2]) / 2
                        for k in range(width):
                            sums[test, 4, k] += x[low + k] * x[low + k] * spread
                            x[low + k] -= means[u, test, 3 + k]
                            sums[test, 3, k] += x[low + k] * e
                            for j in range(k + 1):
                                sums[test, k, j] += x[low + k] * x[low + j] * spread
                    elif not centred:
                        sums[u, test, 0] += 1.0
                        sums[u, test, 1] += d
                        sums[u, test, 2] += d * d
                        for k in range(width):
                            sums[u, test, 3 + k] += x[low + k]
                earlier += d
                count += 1
            before = m
    return sums
