"""An incomplete factorisation of I - gamma P, applied in Eisenstat's form, and the vector steps of BiCGStab.

With the states in some order, I - gamma P = A - L - U is approximated by (D - L) D^-1 (D - U). Rows are stored
divided by D. The order is cut into parts that threads factor independently; an entry that crosses parts is kept
with L, its column shifted by n, so that it reads the finished backward solve from the second half of `work`.

`even` is the unit vector that an equal residual in all states becomes. An `image` counts less its `shared` part of it.
"""

import numpy as np

from sojourn.kernels.arrays import Floats, Ints
from sojourn.kernels.jit import fast_kernel, fused_kernel, kernel

_SHORT_ROW = 4


@kernel
def follow_flow(starts: Ints, stops: Ints, indices: Ints, p: Floats, order: Ints) -> None:
    """All states, each after its likely successors unless they lead back to it."""
    seen = np.zeros(len(order), dtype=np.bool_)
    path = np.empty(len(order), dtype=order.dtype)
    done = 0
    for root in range(len(order)):
        if seen[root]:
            continue
        seen[root], path[0], depth = True, root, 1
        while depth:
            state = path[depth - 1]
            top, best, choice = 0.0, 0.0, state
            for k in range(starts[state], stops[state]):
                if indices[k] != state:
                    top = max(top, p[k])
                    if p[k] > best and not seen[indices[k]]:
                        best, choice = p[k], indices[k]
            if best > 0.5 * top:
                seen[choice], path[depth] = True, choice
                depth += 1
            else:
                order[done] = state
                done, depth = done + 1, depth - 1


@kernel
def factor(
    first: int, last: int, begin: int, end: int, starts: Ints, stops: Ints, indices: Ints, p: Floats, gamma: float,
    order: Ints, position: Ints, lumping: float, lower: Ints, upper: Ints, columns: Ints, weights: Floats,
    pivots: Floats, excess: Floats, upper_sums: Floats, reuse: bool,
) -> None:  # fmt: skip
    """Factor rows `first:last` into `begin:end` of `columns` and `weights`: L from the front, U from the back.

    Row i of L is `lower[i, 0]:lower[i, 1]`, and of U `upper[i, 0]:upper[i, 1]`. `excess` is 2 - A / D. The share
    `lumping` of the fill that is dropped goes to the diagonal, which keeps slow, smooth errors from surviving.
    With `reuse`, the rows are those of a transpose, and A and D are the ones already in `excess` and `pivots`.
    """
    n = len(position)
    front, back = begin, end
    for row in range(first, last):
        front_start, back_stop = front, back
        diagonal, above, fill = 1.0 - gamma, 0.0, 0.0  # the diagonal is summed, since 1 - p would cancel
        for k in range(starts[order[row]], stops[order[row]]):
            column, weight = np.int64(position[indices[k]]), gamma * p[k]
            if column == row:
                continue
            diagonal += weight
            if row < column < last:
                back -= 1
                columns[back], weights[back] = column, weight
                above += weight
                continue
            if first <= column < row:
                returning = 0.0
                if upper[column, 1] - upper[column, 0] <= _SHORT_ROW:
                    for other in range(upper[column, 0], upper[column, 1]):
                        returning += weights[other] if columns[other] == row else 0.0
                fill += weight * (returning + lumping * (upper_sums[column] - returning))
            else:
                column, weight = column + n, -weight
            columns[front], weights[front] = column, weight
            front += 1
        diagonal = diagonal if diagonal > 0.0 else 1.0
        pivot = max(diagonal - fill, above + 1.0 - gamma, 1e-14 * diagonal)
        if reuse:
            diagonal, pivot = (2.0 - excess[row]) * pivots[row], pivots[row]
        scale = 1.0 / pivot
        for k in range(front_start, front):
            weights[np.uint64(k)] *= scale
        for k in range(back, back_stop):
            weights[np.uint64(k)] *= scale
        lower[row, 0], lower[row, 1], upper[row, 0], upper[row, 1] = front_start, front, back, back_stop
        pivots[row], excess[row], upper_sums[row] = pivot, 2.0 - diagonal * scale, above * scale


@fused_kernel
def solve_upper(first: int, last: int, upper: Ints, columns: Ints, weights: Floats, y: Floats, t: Floats) -> None:
    """t = (I - U)^-1 y."""
    for back in range(last - first):
        row = np.uint64(last - 1 - back)
        total = y[row]
        for k in range(upper[row, 0], upper[row, 1]):
            total += weights[k] * t[columns[k]]
        t[row] = total


@fused_kernel
def solve_lower(
    first: int, last: int, lower: Ints, columns: Ints, weights: Floats, excess: Floats, y: Floats, work: Floats,
    out: Floats, other: Floats, even: Floats,
) -> tuple[float, float, float]:  # fmt: skip
    """out = t + (I - L)^-1 (y - excess t), with t in the second half of `work`. Returns out . (other, out, even)."""
    t = work[len(y) :]
    cross = square = shared = 0.0
    for at in range(first, last):
        row = np.uint64(at)
        total = y[row] - excess[row] * t[row]
        for k in range(lower[row, 0], lower[row, 1]):
            total += weights[k] * work[columns[k]]
        work[row] = total
        total += t[row]
        out[row] = total
        cross += total * other[row]
        square += total * total
        shared += total * even[row]
    return cross, square, shared


@fast_kernel
def descend(
    first: int, last: int, size: float, direction: Floats, image: Floats, shared: float, even: Floats, shadow: Floats,
    pivots: Floats, tol: float, y: Floats, residual: Floats,
) -> tuple[float, float, float]:  # fmt: skip
    """Step along `direction`. Returns residual.shadow, the residual's square, and how many entries exceed `tol`."""
    cross = square = over = 0.0
    for at in range(first, last):
        row = np.uint64(at)
        y[row] += size * direction[row]
        left = residual[row] - size * (image[row] - shared * even[row])
        residual[row] = left
        cross += left * shadow[row]
        square += left * left
        over += 0.0 if abs(left * pivots[row]) <= tol else 1.0
    return cross, square, over


@fast_kernel
def turn(
    first: int, last: int, beta: float, omega: float, residual: Floats, image: Floats, shared: float, even: Floats,
    direction: Floats,
) -> None:  # fmt: skip
    for at in range(first, last):
        row = np.uint64(at)
        direction[row] = residual[row] + beta * (direction[row] - omega * (image[row] - shared * even[row]))
