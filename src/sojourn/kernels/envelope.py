"""Exact elimination of I - gamma P, for chains whose moves stay near the diagonal."""

import numpy as np

from sojourn.kernels.arrays import Floats, Ints, Mask
from sojourn.kernels.jit import fused_kernel, kernel


@kernel
def plan(
    starts: Ints, stops: Ints, indices: Ints, most_work: float, most_cells: float, cells: Ints, still: Mask
) -> bool:
    """Row i of U will fill `cells[i]:cells[i + 1]`. False as soon as the work or the cells pass their limits.

    `still` flags the states that only stay put. Their values are known at once, so moves to them may be of any length.
    """
    for row in range(len(starts)):
        still[row] = stops[row] - starts[row] == 1 and indices[starts[row]] == row
    cells[0], reach, work = 0, 0, 0.0
    for row in range(len(starts)):
        left = right = row
        for k in range(starts[row], stops[row]):
            column = row if still[indices[k]] else np.int64(indices[k]).item()
            left, right = min(left, column), max(right, column)
        reach = max(reach, right)
        cells[row + 1] = cells[row] + reach - row
        work += (row - left) + (cells[row] - cells[left])
        if work > most_work or cells[row + 1] > most_cells:
            return False
    return True


@fused_kernel
def solve(
    starts: Ints, stops: Ints, indices: Ints, p: Floats, gamma: float, cells: Ints, still: Mask, x: Floats
) -> None:
    """Overwrite the right-hand side `x` with the solution.

    Each pivot is the sum of what leaves its state, as in Grassmann, Taksar and Heyman's method: nothing is
    subtracted, so a leak far below rounding keeps its digits.
    """
    n, one = len(x), np.uint64(1)
    upper, leaks, row_of = np.empty(cells[n]), np.empty(n), np.zeros(n + 1)
    for at in range(n):
        if still[at] and gamma < 1.0:
            x[at] /= 1.0 - gamma
    for at in range(n):
        row = left = np.uint64(at)
        leak, value = 1.0 - gamma, x[row]
        if still[row]:
            leak = 1.0
        for k in range(starts[row], starts[row] if still[row] else stops[row]):
            if still[indices[k]]:
                leak += gamma * p[k]
                value += gamma * p[k] * x[indices[k]]
            else:
                row_of[indices[k]] += gamma * p[k]
                left = min(left, np.uint64(indices[k]))
        for column in range(left, row):
            weight, row_of[column] = row_of[column], 0.0
            leak += weight * leaks[column]
            value += weight * x[column]
            begin = np.uint64(cells[column])
            for k in range(np.uint64(cells[column + one]) - begin):
                row_of[column + one + k] += weight * upper[begin + k]
        row_of[row] = 0.0
        pivot, begin, width = leak, np.uint64(cells[row]), np.uint64(cells[row + one] - cells[row])
        for k in range(width):
            pivot += row_of[row + one + k]
        scale = 1.0 / pivot if pivot > 0.0 else 1.0
        for k in range(width):
            upper[begin + k], row_of[row + one + k] = row_of[row + one + k] * scale, 0.0
        leaks[row], x[row] = (leak * scale if pivot > 0.0 else 1.0), value * scale
    for at in range(n - 1, -1, -1):
        row = np.uint64(at)
        value, begin = x[row], np.uint64(cells[row])
        for k in range(np.uint64(cells[row + one]) - begin):
            value += upper[begin + k] * x[row + one + k]
        x[row] = value
