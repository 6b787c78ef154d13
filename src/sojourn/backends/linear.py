"""Ways to solve (I - gamma P) x = rhs that several backends share."""

from __future__ import annotations

import math
from collections.abc import Callable

import numpy as np

from sojourn.backends.protocol import Vector
from sojourn.kernels.arrays import Floats, Ints
from sojourn.models.rows import Rows

DENSE_STATES = 120  # up to here, dense elimination beats setting up anything else


def jacobi(
    step: Callable[[Vector], tuple[Vector, float, float]], rhs: Vector, gamma: float, tol: float, span: float,
    patience: float, extrapolate: bool,
) -> Vector | None:  # fmt: skip
    """Iterate x <- rhs + gamma P x; None once it is clear that this needs more than `patience` further steps.

    `step(x)` gives the next x with the least and the greatest change, and `span` is the change of the first.
    With `extrapolate`, the part of the change that all states share is summed to infinity instead of iterated.
    """
    x, history = rhs, [span]
    while True:
        x, low, high = step(x)
        middle = (low + high) / 2 if extrapolate else 0.0
        left = max(high - middle, middle - low)
        if left <= tol:
            if middle:
                x += gamma / (1 - gamma) * middle
            return x
        history.append(left)
        if len(history) > 3:
            rate = (left / history[-3]) ** 0.5
            if not (rate < 1 and math.log(max(tol / left, 1e-16)) / math.log(rate) <= patience):
                return x if left <= 1e-15 * span else None


def factorised(chain: Rows, gamma: float, rhs: Floats, transpose: bool, order: Ints | None = None) -> Floats:
    """Solve by elimination, in `order` if given. The result is not finite if the matrix is singular in float64."""
    n, source = chain.n_states, chain.entry_pairs()
    weights = np.where(chain.indices == source, 0.0, gamma * chain.p)
    diagonal = (1 - gamma) + np.add.reduceat(weights, chain.indptr[:-1])  # summed, since 1 - p would cancel
    diagonal[diagonal == 0] = 1
    try:
        if n <= DENSE_STATES or (n <= 5000 and chain.n_entries > n * n / 20):
            matrix = np.bincount(source * np.int64(n) + chain.indices, -weights, n * n).reshape(n, n)
            matrix.flat[:: n + 1] = diagonal
            return np.asarray(np.linalg.solve(matrix.T if transpose else matrix, rhs), dtype=float)
        from scipy import sparse
        from scipy.sparse.linalg import splu

        # Rows read as columns give the transpose, which needs no pivoting.
        starts = chain.indptr[:-1]
        arrays = np.insert(-weights, starts, diagonal), np.insert(chain.indices, starts, np.arange(n))
        flipped = sparse.csc_array((*arrays, chain.indptr + np.arange(n + 1, dtype=starts.dtype)), shape=(n, n))
        if order is not None:
            factors = splu(flipped[order][:, order], "NATURAL", diag_pivot_thresh=0.0, options={"SymmetricMode": True})
            x = np.empty(n)
            x[order] = factors.solve(rhs[order], "N" if transpose else "T")
            return x
        factors = splu(flipped, diag_pivot_thresh=0.0, panel_size=1, relax=1) if n < 20_000 else splu(flipped)
        return factors.solve(rhs, "N" if transpose else "T")
    except (np.linalg.LinAlgError, RuntimeError):
        return np.full(n, np.nan)
