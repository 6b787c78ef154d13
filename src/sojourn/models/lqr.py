"""Linear dynamics with a quadratic cost."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from sojourn.errors import ModelError
from sojourn.kernels.arrays import Floats, frozen
from sojourn.models.display import notebook_html, stacked
from sojourn.models.labels import Labels
from sojourn.models.matrices import is_sparse
from sojourn.models.numbers import as_floats, as_gamma, as_numbers
from sojourn.models.results import LabelledMatrix

_ROUNDING = 1e-9  # the share by which a computed matrix may miss being symmetric or semidefinite


@dataclass(frozen=True, eq=False, init=False, repr=False)
class LQR:
    """The system x' = Ax + Bu + w, in which a step costs x'Qx + u'Ru + 2x'Nu.

    With n states and m controls, `A` and `Q` are (n, n), `B` and `N` are (n, m), and `R` is (m, m). `noise` is the
    (n, n) covariance of w, which has mean zero. For `Q`, `R` and `noise` a vector is the diagonal, and a number a
    multiple of the identity. The discount is `gamma`, or else given by `discount_rate`. The cost is minimised over
    the controls that stabilise the system: gamma^t |x|^2 must tend to 0.

    >>> LQR([[1, 1], [0, 1]], [0, 1], Q=[1, 0], R=0.5, gamma=0.95)
    LQR(2 states, 1 control, gamma=0.95)
    """

    A: Floats
    B: Floats
    Q: Floats
    R: Floats
    gamma: float
    N: Floats
    noise: Floats

    finite_refusal = (
        "This needs a finite model, and an LQR has continuous states. Use solve, simulate or solve_horizon, "
        "or put it on a grid with discretize."
    )

    def __init__(
        self, A: Any, B: Any, Q: Any, R: Any, gamma: Any = 1, N: Any = None, noise: Any = None, *,
        discount_rate: Any = None,
    ) -> None:  # fmt: skip
        A = np.atleast_2d(finite_array(A, "A"))
        n = len(A)
        if A.shape != (n, n):
            raise ModelError(f"A has shape {A.shape}. Give a square matrix, with a row and a column per state.")
        B = read_matrix(B, "B", n, None, "a row per state and a column per control")
        m = B.shape[1]
        N = np.zeros((n, m)) if N is None else read_matrix(N, "N", n, m, "a row per state and a column per control")
        discount = as_gamma(None if discount_rate is not None and gamma == 1 else gamma, discount_rate)
        if discount is None:
            raise ModelError("gamma is None. Give a number from 0 to 1; 1 means no discount.")
        matrices = {
            "A": A, "B": B, "Q": read_form(Q, "Q", n, "state"), "R": read_form(R, "R", m, "control"), "N": N,
            "noise": _read_noise(noise, n),
        }  # fmt: skip
        self.__dict__.update({name: frozen(matrix) for name, matrix in matrices.items()}, gamma=float(discount))

    def __reduce__(self) -> tuple[Any, ...]:
        return LQR, (self.A, self.B, self.Q, self.R, self.gamma, self.N, self.noise)  # copies stay read-only

    @property
    def n_states(self) -> int:
        """The length of x."""
        return len(self.A)

    @property
    def n_controls(self) -> int:
        """The length of u."""
        return len(self.R)

    def replace(self, **changes: Any) -> LQR:
        """A copy with other values for any of the constructor's arguments."""
        for name in changes.keys() - {*self.__dict__, "discount_rate"}:
            raise ModelError(f"{name}= does not apply to an LQR. Choose from A, B, Q, R, N, noise and gamma.")
        kept = self.__dict__ | ({"gamma": 1} if changes.get("discount_rate") is not None else {})
        return LQR(**kept | changes)

    def points(self, x: Any, name: str = "x") -> Floats:
        """One state or many, with the coordinates along the last axis. With one state variable it may be left out."""
        points = finite_array(x, name)
        if self.n_states == 1 and points.shape[-1:] != (1,):
            points = points[..., None]
        if points.shape == (self.n_states, 1) and self.n_states > 1:
            points = points[:, 0]
        if points.shape[-1:] != (self.n_states,):
            raise ModelError(f"{name} has shape {points.shape}. Give {self.n_states} numbers, or rows of that many.")
        return points

    def __repr__(self) -> str:
        n, m = self.B.shape
        noisy = ", with noise" * bool(self.noise.any())
        return f"LQR({n} state{'s' * (n != 1)}, {m} control{'s' * (m != 1)}, gamma={self.gamma!r}{noisy})"

    def _repr_html_(self) -> str:
        matrices = {name: getattr(self, name) for name in ("A", "B", "Q", "R", "N", "noise")}
        return notebook_html(stacked(repr(self), *(matrix_table(*each) for each in matrices.items() if each[1].any())))


def matrix_table(name: str, matrix: Floats, error_bound: float = 0.0) -> str:
    """A matrix under its name, to the digits that its bound supports."""
    height, width = matrix.shape
    return repr(LabelledMatrix(matrix.view(), Labels(height, name), Labels(width), name, error_bound))


def finite_array(values: Any, name: str) -> Floats:
    """A new array of at least one number, all finite."""
    array = as_floats(as_numbers(values.toarray() if is_sparse(values) else values, name))
    if not array.size:
        raise ModelError(f"{name} is empty. Give at least one number.")
    for place in np.argwhere(~np.isfinite(np.atleast_1d(array)))[:1].tolist():
        raise ModelError(f"{name}{place} is {np.atleast_1d(array)[tuple(place)]}. Give finite numbers.")
    return array


def read_matrix(values: Any, name: str, rows: int, columns: int | None, meaning: str) -> Floats:
    """A vector is one column, or else the only row."""
    given = finite_array(values, name)
    matrix = given if given.ndim > 1 else given.reshape((1, -1) if rows == 1 else (-1, 1))
    if matrix.shape != (rows, columns or matrix.shape[1]):
        wanted = f"({rows}, {columns or 'm'})"
        raise ModelError(f"{name} has shape {given.shape}, but needs {wanted}. Give it {meaning}.")
    return matrix


def read_form(values: Any, name: str, size: int, noun: str) -> Floats:
    """A symmetric matrix, from itself, its diagonal or a multiple of the identity."""
    matrix = finite_array(values, name)
    if matrix.shape in ((), (size,)):
        return matrix * np.eye(size)
    if matrix.shape != (size, size):
        raise ModelError(
            f"{name} has shape {matrix.shape}, but needs ({size}, {size}). Give it a row and a column per {noun}."
        )
    for i, j in np.argwhere(abs(matrix / 2 - matrix.T / 2) > _ROUNDING * abs(matrix).max())[:1].tolist():
        remedy = "C @ C.T for shocks loaded by C" if name == "noise" else f"({name} + {name}.T) / 2"
        raise ModelError(
            f"{name} is not symmetric: {name}[{i}, {j}] is {matrix[i, j]:.12g} and {name}[{j}, {i}] is "
            f"{matrix[j, i]:.12g}. Correct it, or give {remedy}."
        )
    return matrix


def _read_noise(noise: Any, n: int) -> Floats:
    if noise is None:
        return np.zeros((n, n))
    covariance = read_form(noise, "noise", n, "state: it is a covariance, C @ C.T for shocks loaded by C")
    variances = np.linalg.eigvalsh(covariance)
    if variances[0] < -_ROUNDING * variances[-1] or covariance.diagonal().min() < 0:
        raise ModelError(
            f"noise gives some direction the variance {variances[0]:.6g}. Give a covariance matrix, "
            "which is positive semidefinite."
        )
    return covariance
