"""Ways to solve (I - gamma P) x = rhs that several backends share."""

from __future__ import annotations

import math
from collections.abc import Callable

import numpy as np

from sojourn.backends.protocol import Vector
from sojourn.kernels.arrays import Floats, Ints
from sojourn.models.rows import Rows

DENSE_STATES = 120  # up to here, dense elimination beats setting up anything else
_UNORDERED_STATES = 500  # up to here, finding a good order costs more than the fill that it saves
_WINDOW = 16  # steps over which a rate is judged, at the least: the change need not shrink in each
_BAND_WORK = 6000  # multiplications per state
_BAND_CELLS = 1_000_000


def jacobi(
    step: Callable[[Vector], tuple[Vector, float, float]], rhs: Vector, gamma: float, tol: float, span: float,
    patience: float, extrapolate: bool, grace: int = 3,
) -> Vector | None:  # fmt: skip
    """Iterate x <- rhs + gamma P x; None once it is clear that this needs more than `patience` further steps.

    `step(x)` gives the next x with the least and the greatest change, and `span` is the change of the first.
    With `extrapolate`, the part of the change that all states share is summed to infinity instead of iterated.
    The first `grace` steps are taken whatever they show.
    """
    x, least, history = rhs, math.inf, []
    while True:
        x, low, high = step(x)
        middle = (low + high) / 2 if extrapolate else 0.0
        left = max(high - middle, middle - low)
        if left <= tol:
            if middle:
                x += gamma / (1 - gamma) * middle
            return x
        history.append(least := min(left, least))
        if len(history) >= grace:
            back = min(len(history) - 1, max(_WINDOW, len(history) // 2))
            rate = (least / history[-1 - back]) ** (1 / back)
            if not (rate < 1 and math.log(max(tol / least, 1e-16)) / math.log(rate) <= patience):
                return x if left <= 1e-15 * span else None


def factorised(chain: Rows, gamma: float, rhs: Floats, transpose: bool, order: Ints | None = None) -> Floats:
    """Solve by elimination, in `order` if given. The result is not finite if the matrix is singular in float64."""
    n, source = chain.n_states, chain.entry_pairs()
    strides = chain.indices - source
    weights = np.where(strides, -gamma * chain.p, 0.0)
    diagonal = (1 - gamma) - np.add.reduceat(weights, chain.indptr[:-1])  # summed, since 1 - p would cancel
    diagonal[diagonal == 0] = 1
    reach = _band(strides, n) if order is None and n > DENSE_STATES else None
    try:
        if reach:
            return _banded(source, strides, weights, diagonal, reach, rhs, transpose)
        if n <= DENSE_STATES or (n <= 5000 and chain.n_entries > n * n / 20):
            matrix = np.bincount(source * np.int64(n) + chain.indices, weights, n * n).reshape(n, n)
            matrix.flat[:: n + 1] = diagonal
            return np.asarray(np.linalg.solve(matrix.T if transpose else matrix, rhs), dtype=float)
        return _sparse(chain, weights, diagonal, order, rhs, transpose)
    except (np.linalg.LinAlgError, RuntimeError):
        return np.full(rhs.shape, np.nan)


def factorises_cheaply(chain: Rows) -> bool:
    """Whether `factorised` costs no more than a few Jacobi steps."""
    return chain.n_states <= DENSE_STATES or _band(chain.indices - chain.entry_pairs(), chain.n_states) is not None


def _band(strides: Ints, n: int) -> tuple[int, int] | None:
    """How far moves go ahead and behind, if that makes a narrow band."""
    ahead, behind = max(int(strides.max()), 0), max(-int(strides.min()), 0)
    narrow = (ahead + 2) * (behind + 2) <= _BAND_WORK and n * (2 * ahead + behind) <= _BAND_CELLS
    return (ahead, behind) if narrow else None


def _banded(
    source: Ints, strides: Ints, weights: Floats, diagonal: Floats, reach: tuple[int, int], rhs: Floats, transpose: bool
) -> Floats:
    """LAPACK's band form of the transpose, whose columns are dominated by the diagonal and so need no pivoting."""
    from scipy.linalg import lapack

    (ahead, behind), n = reach, len(diagonal)
    height = 2 * ahead + behind + 1
    band = np.bincount(source * height + (strides + (ahead + behind)), weights, n * height).reshape(n, height)
    band[:, ahead + behind] = diagonal
    factors, pivots, singular = lapack.dgbtrf(band.T, ahead, behind, overwrite_ab=True)
    if singular:
        raise np.linalg.LinAlgError
    return lapack.dgbtrs(factors, ahead, behind, rhs, pivots, trans=not transpose)[0]


def _sparse(chain: Rows, weights: Floats, diagonal: Floats, order: Ints | None, rhs: Floats, transpose: bool) -> Floats:
    """SuperLU on the rows read as columns, which gives the same transpose."""
    from scipy import sparse
    from scipy.sparse.linalg import splu

    n, kind = chain.n_states, chain.indptr.dtype
    states = np.arange(n + 1, dtype=kind)
    indptr, moves = chain.indptr + states, np.ones(chain.n_entries + n, dtype=bool)
    firsts = indptr[:-1]
    moves[firsts] = False
    data, indices = np.empty(len(moves)), np.empty(len(moves), dtype=kind)
    data[moves], data[firsts], indices[moves], indices[firsts] = weights, diagonal, chain.indices, states[:-1]
    flipped, side = sparse.csc_array((data, indices, indptr), shape=(n, n)), "N" if transpose else "T"
    unpivoted = {"diag_pivot_thresh": 0.0, "options": {"SymmetricMode": True}}
    if order is not None:
        factors = splu(flipped[order][:, order], "NATURAL", **unpivoted)
        x = np.empty(rhs.shape)
        x[order] = factors.solve(rhs[order], side)
        return x
    if n >= 20_000:
        return splu(flipped).solve(rhs, side)
    numbering = "NATURAL" if n <= _UNORDERED_STATES else "MMD_AT_PLUS_A"  # COLAMD fills in around a hub
    return splu(flipped, numbering, panel_size=1, relax=1, **unpivoted).solve(rhs, side)
