"""The eigenvalues of largest modulus of one communicating class, with what can be proven about them."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from sojourn.errors import AccuracyError
from sojourn.kernels.arrays import UNIT_ROUNDOFF, Array, Floats
from sojourn.solvers.reduction import DENSE_STATES

_GOOD = 1e-7  # a bound that is not worth improving on
_VERIFYING_WORK = 4e10
_KRYLOV_WORK = 1e10  # numbers read
_TIED = 1e-12  # the share by which moduli may differ and rank alike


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
        if dense:
            return Eigenvalues(np.linalg.eigvalsh(symmetric.toarray()), np.full(n, error))
        values, residual = _symmetric_ends(symmetric, count)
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

    n = matrix.shape[0]
    order = reverse_cuthill_mckee(matrix - diags_array(matrix.diagonal()), symmetric_mode=True)
    band = matrix[order][:, order].tocoo()
    width = int(abs(band.row - band.col).max())
    if width == 1:
        ranges = (0, count - 1), (n - count, n - 1)
        ends = [eigvalsh_tridiagonal(band.diagonal(), band.diagonal(1), "i", each) for each in ranges]
        return np.concatenate(ends), 0.0
    if width * width > 16 * n:
        basis = _dominant_space(matrix, matrix.dot, count, symmetric=True)
    else:  # a line or a plane, which mixes slowly but factorises well
        basis = _dominant_space(matrix, _inverse(matrix, 1 + 1e-9), count, symmetric=True)
        if _may_reach(matrix, -np.linalg.eigvalsh(basis.T @ (matrix @ basis))[-count]):
            basis = _orthonormal(basis, _dominant_space(matrix, _inverse(matrix, -1 - 1e-9), count, symmetric=True))
    image = matrix @ basis
    projected = basis.T @ image
    return np.linalg.eigvalsh(projected), 1.01 * float(np.linalg.norm(image - basis @ projected))


def _inverse(matrix: Any, shift: float) -> Callable[[Floats], Floats]:
    from scipy.sparse import eye_array
    from scipy.sparse.linalg import splu

    shifted = (matrix - shift * eye_array(matrix.shape[0])).tocsc()  # definite, so it needs no pivoting
    return splu(shifted, "MMD_AT_PLUS_A", diag_pivot_thresh=0.0, options={"SymmetricMode": True}).solve


def _may_reach(matrix: Any, level: float) -> bool:
    """Whether the least eigenvalue may lie below `level`."""
    from scipy.sparse.linalg import eigsh

    if 2 * matrix.diagonal().min() - 1 >= level:
        return False
    options = _krylov_options(matrix, 1) | {"tol": 1e-2}
    return bool(eigsh(matrix, 1, which="SA", **options)[0][0] - 0.02 < level)


def _arnoldi(block: Any, count: int, doubt: float) -> Eigenvalues:
    def modes(matrix: Any) -> tuple[Array, Array]:
        basis = _dominant_space(matrix, matrix.dot, count, symmetric=False)
        values, vectors = np.linalg.eig(basis.T @ (matrix @ basis))
        return values, basis @ vectors

    (values, rights), (again, lefts) = modes(block), modes(block.T)
    noise = 2 * doubt * (block @ abs(rights) + abs(rights))
    residuals = np.linalg.norm(abs(block @ rights - rights * values) + noise, axis=0)
    overlaps = np.where(abs(again[:, None] - values) < 1e-6, abs(lefts.T @ rights), 0).max(axis=0)
    top = leading(values, count)
    return Eigenvalues(values[top], (2 * residuals / overlaps)[top], backward=True)


def _dominant_space(matrix: Any, apply: Callable[[Floats], Floats], count: int, symmetric: bool) -> Floats:
    """A real orthonormal basis for at least the `count` modes of largest modulus of `apply`, a function of `matrix`.

    A Krylov space holds one copy of a repeated eigenvalue, and gets the others only by the luck of rounding. So what
    was found is projected out, and the search begins again elsewhere until it finds nothing larger.
    """
    from scipy.sparse.linalg import ArpackError, ArpackNoConvergence, LinearOperator, eigs, eigsh

    n, products, random = matrix.shape[0], 0, np.random.default_rng(1)
    basis, options, search = np.empty((n, 0)), _krylov_options(matrix, count), eigsh if symmetric else eigs

    def outside(x: Floats) -> Floats:
        return x - basis @ (x @ basis) if basis.size else x

    def deflated(x: Floats) -> Floats:
        nonlocal products
        products += 1
        return outside(apply(outside(x)))

    operator = LinearOperator((n, n), deflated, dtype=float)
    try:
        values, vectors = search(operator, count, **options)
    except ArpackError:
        raise _crowded(n, count) from None
    options["maxiter"] = 3 + 4 * products // options["ncv"]  # a copy converges as fast as its twin did
    moduli = abs(values)
    while len(values):
        basis = _orthonormal(basis, vectors.real, vectors.imag)
        ranked = np.sort(moduli)[::-1]
        bar = ranked[count - 1] * (1 + _TIED)
        if count < 3 or ranked[0] <= bar:  # a copy would change nothing: the largest eigenvalue of all has none
            break
        try:
            values, vectors = search(operator, 1, **options | {"v0": random.normal(size=n)})
        except ArpackNoConvergence as stopped:
            values, vectors = stopped.eigenvalues, stopped.eigenvectors
        except ArpackError:  # as when nothing is left but zeros
            break
        values, vectors = values[abs(values) > bar], vectors[:, abs(values) > bar]
        moduli = np.concatenate([moduli, abs(values), abs(values[values.imag != 0])])
    return basis


def _orthonormal(*parts: Floats) -> Floats:
    from scipy.linalg import orth

    return orth(np.hstack([part for part in parts if part.any()]), 1e-8)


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
