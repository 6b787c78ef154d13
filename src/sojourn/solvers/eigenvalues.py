"""The eigenvalues of largest modulus of one communicating class, with what can be proven about them."""

from __future__ import annotations

import math
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np

from sojourn.errors import AccuracyError
from sojourn.kernels.arrays import UNIT_ROUNDOFF, Array, Floats, Ints, owners
from sojourn.solvers.balance import balanced
from sojourn.solvers.modes import dominant_space, krylov_options, orthonormal
from sojourn.solvers.reduction import DENSE_STATES
from sojourn.solvers.subchains import chain_rows

_GOOD = 1e-7  # a bound that is not worth improving on
_VERIFYING_WORK = 4e10
_FEW_STATES = 300  # up to here all eigenvalues take no longer than a few
_STRIDE = 17  # steps taken at once to spread out slow modes; a prime, so that it is rarely a multiple of a period
_PROBES = 32  # so many normal draws have a length below 1 with a chance of under 1e-18
_DETUNING = 1e-9  # by which a shift misses its eigenvalue, so that the matrix can be factorised
_PROBED_STATES = 250_000
_PROBED_ERROR = 1e-6


@dataclass(frozen=True, eq=False)
class Eigenvalues:
    """Each of `values` has an eigenvalue within its `errors`. If `backward`, that holds only to first order.

    What is then proven is that each is an eigenvalue of some matrix within its error, in the 2-norm, of the
    given one under a diagonal similarity.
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
    many = n <= _FEW_STATES or (count > n // 8 and n <= 3 * DENSE_STATES)
    symmetric, mismatch = _symmetrised(block)
    if mismatch < _GOOD:
        # Kahan's bound for a symmetric matrix under any perturbation, and LAPACK's own rounding.
        error = (math.log2(n) + 2) * (mismatch + doubt) + 10 * n * UNIT_ROUNDOFF
        if many or n <= DENSE_STATES:
            return Eigenvalues(np.linalg.eigvalsh(symmetric.toarray()), np.full(n, error))
        values, residual = _symmetric_ends(symmetric, count)
        return Eigenvalues(values, np.full(len(values), error + residual))
    if n > _FEW_STATES // 10:
        block, doubt = _levelled(block), doubt + 3 * UNIT_ROUNDOFF
    if many or (n <= DENSE_STATES and block.nnz > n * n / 10):
        return _general(block.toarray(), count, doubt)
    if n > DENSE_STATES:
        return _arnoldi(block, count, doubt)
    with suppress(AccuracyError):
        if not (found := _arnoldi(block, count, doubt)).backward:
            return found
    return _general(block.toarray(), count, doubt)


def _levelled(block: Any) -> Any:
    """A similar matrix, scaled by the roots of the stationary weights. A drift then makes no eigenvalue sensitive."""
    source = owners(block.indptr)
    try:
        weights = balanced(chain_rows(block.indptr, block.indices, block.data / block.sum(axis=1)[source])).values
    except AccuracyError:
        return block
    roots, scaled = np.sqrt(np.maximum(weights, 1e-300)), block.copy()
    scaled.data *= roots[source] / roots[block.indices]
    return scaled if 1e-290 < scaled.data.min() <= scaled.data.max() < 2 else block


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
    growth = _inverse_norm(bordered if value.imag else bordered.real, doubt * float(np.linalg.norm(matrix)))
    return _newton_radius(growth, residual)


def _newton_radius(growth: float, residual: float) -> float:
    """`growth` bounds the norm of the inverse Jacobian."""
    return 2 * growth * residual if 4 * growth * growth * residual < 1 else math.inf


def _probed(matrix: Any, value: complex, vector: Array, residual: float, doubt: float) -> float:
    """As `_verified`, for a matrix that factorises sparsely.

    If the Jacobian takes Z to within R of random normal columns G, its least singular value is at least
    (|u'G| - |R|) / |Z| for some unit vector u that does not depend on G.
    """
    n = len(vector)
    if not value.imag:
        value, vector = value.real, vector.real
    draws = np.random.default_rng(2).normal(size=(n + 1, _PROBES))
    solve = _inverse(matrix, value + _DETUNING, pivoting=0.1)
    moves, along = solve(draws[:-1].astype(vector.dtype)), solve(vector)
    turns = (draws[-1] - vector.conj() @ moves) / (vector.conj() @ along)
    moves += along[:, None] * turns
    missed = np.vstack([matrix @ moves - value * moves - vector[:, None] * turns, vector.conj() @ moves]) - draws
    size = math.hypot(np.linalg.norm(moves), np.linalg.norm(turns))
    rounding = (2 * doubt + n * UNIT_ROUNDOFF) * (np.linalg.norm(matrix @ abs(moves)) + 3 * size)
    return _newton_radius(2 * size, residual) if np.linalg.norm(missed) + rounding < 0.49 else math.inf


def _symmetric_ends(matrix: Any, count: int) -> tuple[Floats, float]:
    """Eigenvalues from both ends of the spectrum, and a bound on their residuals."""
    from scipy.linalg import eigvalsh_tridiagonal

    n, (order, width) = matrix.shape[0], _band(matrix)
    if width == 1:
        band, ranges = matrix[order][:, order], ((0, count - 1), (n - count, n - 1))
        ends = [eigvalsh_tridiagonal(band.diagonal(), band.diagonal(1), "i", each) for each in ranges]
        return np.concatenate(ends), 0.0
    if not _flat(width, n):
        basis = dominant_space(matrix, matrix.dot, count, symmetric=True)
    else:
        basis = dominant_space(matrix, _inverse(matrix, 1 + 1e-9), count, symmetric=True)
        if _may_reach(matrix, -np.linalg.eigvalsh(basis.T @ (matrix @ basis))[-count]):
            basis = orthonormal(basis, dominant_space(matrix, _inverse(matrix, -1 - 1e-9), count, symmetric=True))
    image = matrix @ basis
    projected = basis.T @ image
    return np.linalg.eigvalsh(projected), 1.01 * float(np.linalg.norm(image - basis @ projected))


def _band(matrix: Any) -> tuple[Ints, int]:
    """An order of the states that keeps moves short, and the longest move in it."""
    from scipy.sparse import triu
    from scipy.sparse.csgraph import reverse_cuthill_mckee

    links = triu(matrix + matrix.T, 1)
    order = reverse_cuthill_mckee(links.tocsr())
    place = np.argsort(order)
    return order, int(abs(place[links.row] - place[links.col]).max())


def _flat(width: int, n: int) -> bool:
    """Whether a band is that of a line or a plane, which mixes slowly but factorises well."""
    return width * width <= 16 * n


def _inverse(matrix: Any, shift: complex, pivoting: float = 0.0) -> Callable[[Array], Array]:
    """What solves (matrix - shift) x = y. A definite matrix needs no pivoting."""
    from scipy.sparse import eye_array
    from scipy.sparse.linalg import splu

    shifted = (matrix - shift * eye_array(matrix.shape[0])).tocsc()
    return splu(shifted, "MMD_AT_PLUS_A", diag_pivot_thresh=pivoting, options={"SymmetricMode": True}).solve


def _may_reach(matrix: Any, level: float) -> bool:
    """Whether the least eigenvalue may lie below `level`."""
    from scipy.sparse.linalg import eigsh

    if 2 * matrix.diagonal().min() - 1 >= level:
        return False
    options = krylov_options(matrix, 1) | {"tol": 1e-2}
    return bool(eigsh(matrix, 1, which="SA", **options)[0][0] - 0.02 < level)


def _arnoldi(block: Any, count: int, doubt: float) -> Eigenvalues:
    """Proven one by one where the matrix factorises and they are simple. Otherwise the errors are to first order."""
    n = block.shape[0]
    flat = _flat(_band(block)[1], n)
    for stride in (_STRIDE, 1) if flat else (1,):
        values, rights = _modes(block, count, stride)
        top = leading(values, count)
        values, rights = values[top], rights[:, top]
        noise = 2 * doubt * (block @ abs(rights) + abs(rights))
        residuals = np.linalg.norm(abs(block @ rights - rights * values) + noise, axis=0)
        if residuals.max() < 1e-11:  # or else the stride lost the modes that fade fast
            break
    if n <= DENSE_STATES or (flat and n <= _PROBED_STATES):
        errors = np.full(count, np.inf)
        with suppress(RuntimeError):  # exactly singular
            for at in range(count):
                errors[at] = _probed(block, values[at], rights[:, at], residuals[at], doubt)
                if not errors[at] <= _PROBED_ERROR:
                    break
            else:
                return Eigenvalues(values, errors)
    again, lefts = _modes(block.T, count, stride)
    overlaps = np.where(abs(again[:, None] - values) < 1e-6, abs(lefts.T @ rights), 0).max(axis=0)
    return Eigenvalues(values, 2 * residuals / overlaps, backward=True)


def _modes(matrix: Any, count: int, stride: int) -> tuple[Array, Array]:
    def apply(x: Floats) -> Floats:
        for _ in range(stride):
            x = matrix @ x
        return x

    basis = dominant_space(matrix, apply, count, symmetric=False, products_each=stride)
    values, vectors = np.linalg.eig(basis.T @ (matrix @ basis))
    return values, basis @ vectors
