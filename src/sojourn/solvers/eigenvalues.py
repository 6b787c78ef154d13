"""The eigenvalues of largest modulus of one communicating class, with what can be proven about them."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from sojourn.errors import AccuracyError
from sojourn.kernels.arrays import UNIT_ROUNDOFF, Array, Floats
from sojourn.solvers.reduction import DENSE_STATES

_GOOD = 1e-7  # a bound that is not worth improving on
_VERIFYING_WORK = 4e10
_KRYLOV_WORK = 1e10  # numbers read


@dataclass(frozen=True, eq=False)
class Eigenvalues:
    """Each of `values` has an eigenvalue within its `errors`. If `backward`, that holds only to first order.

    What is then proven is that each is an eigenvalue of some matrix within its error, in the 2-norm.
    """

    values: Array
    errors: Floats
    backward: bool = False


def leading(values: Array, count: int) -> Array:
    """The positions of the largest moduli. Among equal ones, the nearest to 1 is first, and the upper of a pair."""
    return np.lexsort((-values.imag, -np.round(values.real, 13), -np.round(abs(values), 13)))[:count]


def eigenvalues(block: Any, count: int, doubt: float) -> Eigenvalues:
    """At least the leading `count` of an irreducible CSR matrix whose entries may be off by the share `doubt`."""
    n = block.shape[0]
    dense = n <= DENSE_STATES or (count > n // 8 and n <= 3 * DENSE_STATES)
    symmetric, mismatch = _symmetrised(block)
    if mismatch < _GOOD:
        # Kahan's bound for a symmetric matrix under any perturbation, and LAPACK's own rounding.
        error = (math.log2(n) + 2) * (mismatch + doubt) + 10 * n * UNIT_ROUNDOFF
        values, residual = (
            (np.linalg.eigvalsh(symmetric.toarray()), 0.0) if dense else _symmetric_ends(symmetric, count)
        )
        return Eigenvalues(values, np.full(len(values), error + residual))
    return _general(block.toarray(), count, doubt) if dense else _arnoldi(block, count, doubt)


def _symmetrised(block: Any) -> tuple[Any, float]:
    """The symmetric matrix that a reversible chain is similar to, and the share by which it is not quite."""
    from scipy.sparse.csgraph import breadth_first_order

    flipped = block.T.tocsr()
    if not (np.array_equal(block.indptr, flipped.indptr) and np.array_equal(block.indices, flipped.indices)):
        return None, math.inf
    sources = np.repeat(np.arange(block.shape[0]), np.diff(block.indptr))
    tilts = (np.log(block.data) - np.log(flipped.data)) / 2
    parents = np.maximum(breadth_first_order(block, 0)[1], 0)
    heights, in_tree = np.zeros(block.shape[0]), (parents[block.indices] == sources) & (block.indices != 0)
    heights[block.indices[in_tree]] = tilts[in_tree]
    while parents.any():  # sums along the paths to the root, by doubling
        heights, parents = heights + heights[parents], parents[parents]
    mismatch = abs(heights[block.indices] - heights[sources] - tilts).max()
    rounding = 8 * UNIT_ROUNDOFF * (1 + abs(np.log(block.data)).max())
    flipped.data = np.sqrt(block.data) * np.sqrt(flipped.data)
    return flipped, 1.01 * float(mismatch + rounding)


def _general(matrix: Floats, count: int, doubt: float) -> Eigenvalues:
    """By Bauer and Fike for all at once. If some are nearly defective, the leading ones are verified one by one."""
    n = len(matrix)
    values, vectors = np.linalg.eig(matrix)
    noise = (doubt + 4 * (n + 4) * UNIT_ROUNDOFF) * (matrix @ abs(vectors) + abs(vectors))
    residuals = np.linalg.norm(abs(matrix @ vectors - vectors * values) + noise, axis=0)
    radius = float(np.linalg.norm(residuals)) * _inverse_norm(vectors)
    top = leading(values, count)
    crowds = (abs(values[top, None] - values) <= 2 * n * radius).sum(axis=1)  # overlapping discs share their contents
    errors = radius * (2 * crowds - 1)
    for at in np.flatnonzero(~(errors <= _GOOD))[: int(_VERIFYING_WORK / n**3) + 1]:
        errors[at] = min(errors[at], _verified(matrix, values[top[at]], vectors[:, top[at]], residuals[top[at]], doubt))
    return Eigenvalues(values[top], errors.astype(float))


def _inverse_norm(matrix: Array, doubt: float = 0.0) -> float:
    stretches = np.linalg.svd(matrix, compute_uv=False)
    least = stretches[-1] - (10 * len(matrix) * UNIT_ROUNDOFF) * stretches[0] - doubt
    return float(1 / least) if least > 0 else math.inf


def _verified(matrix: Floats, value: complex, vector: Array, residual: float, doubt: float) -> float:
    """Kantorovich's theorem, for Newton's method on one eigenpair."""
    n = len(matrix)
    bordered = np.block([[matrix - value * np.eye(n), -vector[:, None]], [vector.conj()[None, :], np.zeros((1, 1))]])
    growth = _inverse_norm(bordered if value.imag else bordered.real, doubt * math.sqrt(n))
    return 2 * growth * residual if 4 * growth * growth * residual < 1 else math.inf


def _symmetric_ends(matrix: Any, count: int) -> tuple[Floats, float]:
    """Eigenvalues from both ends of the spectrum, and a bound on their residuals."""
    from scipy.linalg import eigvalsh_tridiagonal
    from scipy.sparse import diags_array
    from scipy.sparse.csgraph import reverse_cuthill_mckee
    from scipy.sparse.linalg import ArpackError, eigsh

    n = matrix.shape[0]
    order = reverse_cuthill_mckee(matrix - diags_array(matrix.diagonal()), symmetric_mode=True)
    band = matrix[order][:, order].tocoo()
    width = int(abs(band.row - band.col).max())
    if width == 1:
        ranges = (0, count - 1), (n - count, n - 1)
        ends = [eigvalsh_tridiagonal(band.diagonal(), band.diagonal(1), "i", each) for each in ranges]
        return np.concatenate(ends), 0.0
    options = _krylov_options(matrix, count)
    try:
        if width * width > 16 * n:
            values, vectors = eigsh(matrix, count, **options)
        else:  # a line or a plane, which mixes slowly but factorises well
            values, vectors = eigsh(matrix.tocsc(), count, sigma=1 + 1e-9, **options)
            if _lowest(matrix, options) < -values.min():
                others = eigsh(matrix.tocsc(), count, sigma=-1 - 1e-9, **options)
                values, vectors = np.append(values, others[0]), np.hstack([vectors, others[1]])
    except ArpackError:
        raise _crowded(n, count) from None
    return values, float(np.linalg.norm(matrix @ vectors - vectors * values))


def _lowest(matrix: Any, options: dict[str, Any]) -> float:
    """Somewhat less than the least eigenvalue."""
    from scipy.sparse.linalg import eigsh

    least = 2 * float(matrix.diagonal().min()) - 1
    return least if least > -0.5 else float(eigsh(matrix, 1, which="SA", **options | {"tol": 1e-2})[0][0]) - 0.02


def _arnoldi(block: Any, count: int, doubt: float) -> Eigenvalues:
    from scipy.sparse.linalg import ArpackError, eigs

    try:
        (values, rights), (again, lefts) = (
            eigs(each, count + 1, **_krylov_options(block, count + 1)) for each in (block, block.T)
        )
    except ArpackError:
        raise _crowded(block.shape[0], count) from None
    noise = 2 * doubt * (block @ abs(rights) + abs(rights))
    residuals = np.linalg.norm(abs(block @ rights - rights * values) + noise, axis=0)
    lefts, again = np.hstack([lefts, lefts.conj()]), np.append(again, again.conj())
    overlaps = np.where(abs(again[:, None] - values) < 1e-6, abs(lefts.T @ rights), 0).max(axis=0)
    top = leading(values, count)
    return Eigenvalues(values[top], (2 * residuals / overlaps)[top], backward=True)


def _krylov_options(matrix: Any, count: int) -> dict[str, Any]:
    n = matrix.shape[0]
    basis = min(max(3 * count, 40 if n > 200_000 else 80), n - 1)
    if basis * n > 250_000_000 or count >= basis - 1:
        raise _crowded(n, count)
    restarts = max(3, int(_KRYLOV_WORK / (basis * (matrix.nnz + basis * n / 4))))
    return {"ncv": basis, "maxiter": min(restarts, 500), "tol": 1e-13, "v0": np.random.default_rng(0).random(n)}


def _crowded(n: int, count: int) -> AccuracyError:
    return AccuracyError(
        f"The leading {count:,} eigenvalues of a class of {n:,} states could not be found: they are too many, or too "
        "close to the next ones in modulus. Give a smaller k."
    )
