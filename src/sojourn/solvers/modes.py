"""The modes of largest modulus of a large sparse matrix, by ARPACK."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from sojourn.errors import AccuracyError
from sojourn.kernels.arrays import Floats

_KRYLOV_WORK = 1e10  # numbers read
_TIED = 1e-12  # the share by which moduli may differ and rank alike


def dominant_space(
    matrix: Any, apply: Callable[[Floats], Floats], count: int, symmetric: bool, products_each: int = 1
) -> Floats:
    """A real orthonormal basis for at least the `count` modes of largest modulus of `apply`, a function of `matrix`.

    A Krylov space holds one copy of a repeated eigenvalue, and gets the others only by the luck of rounding. So what
    was found is projected out, and the search begins again elsewhere until it finds nothing larger.
    """
    from scipy.sparse.linalg import ArpackError, ArpackNoConvergence, LinearOperator, eigs, eigsh

    n, products, random = matrix.shape[0], 0, np.random.default_rng(1)
    basis, options, search = (
        np.empty((n, 0)),
        krylov_options(matrix, count, products_each),
        eigsh if symmetric else eigs,
    )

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
        basis = orthonormal(basis, vectors.real, vectors.imag)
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


def orthonormal(*parts: Floats) -> Floats:
    from scipy.linalg import orth

    return orth(np.hstack([part for part in parts if part.any()]), 1e-8)


def krylov_options(matrix: Any, count: int, products_each: int = 1) -> dict[str, Any]:
    n = matrix.shape[0]
    basis = min(max(3 * count, 40 if n > 200_000 or products_each > 1 else 80), n - 1)
    if basis * n > 250_000_000 or count >= basis - 1:
        raise _crowded(n, count)
    restarts = max(3, int(_KRYLOV_WORK / (basis * (products_each * matrix.nnz + basis * n / 4))))
    return {"ncv": basis, "maxiter": min(restarts, 500), "tol": 1e-13, "v0": np.random.default_rng(0).random(n)}


def _crowded(n: int, count: int) -> AccuracyError:
    return AccuracyError(
        f"The leading {count:,} eigenvalues of a class of {n:,} states could not be found: they are too many, or too "
        "close to the next ones in modulus. Give a smaller k."
    )
