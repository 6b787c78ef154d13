"""Matrices in any of the forms that users hold them, read into compressed rows."""

from __future__ import annotations

import math
import sys
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from sojourn.errors import ModelError
from sojourn.kernels.arrays import Array, Ints, gather, owners, starts_of
from sojourn.models.labels import Labels
from sojourn.models.numbers import as_numbers


@dataclass(frozen=True, eq=False)
class Matrix:
    """A private copy of a user's array. All axes but the last are flattened into rows, whose columns increase."""

    shape: tuple[int, ...]
    indptr: Ints
    indices: Ints
    data: Array

    def take(self, rows: Ints, shape: tuple[int, ...]) -> Matrix:
        indptr, entries = gather(self.indptr, rows)
        return Matrix(shape, indptr, self.indices[entries], self.data[entries])

    def at(self, other: Matrix) -> Array:
        """This matrix's values at the entries of another of the same shape."""
        if np.array_equal(self.indptr, other.indptr) and np.array_equal(self.indices, other.indices):
            return self.data
        keys, wanted = (owners(m.indptr).astype(np.int64) * m.shape[-1] + m.indices for m in (self, other))
        found = np.searchsorted(keys, wanted)
        return np.where(np.append(keys, -1)[found] == wanted, np.append(self.data, 0)[found], 0)


def is_sparse(value: Any) -> bool:
    return "scipy.sparse" in sys.modules and sys.modules["scipy.sparse"].issparse(value)


def is_frame(value: Any) -> bool:
    return hasattr(value, "columns")


def is_keyed(value: Any) -> bool:
    """Whether a vector is looked up by label: a mapping or a pandas Series."""
    return hasattr(value, "items") and not is_frame(value) and not is_sparse(value)


def read_matrix(value: Any, name: str) -> Matrix:
    """Nested lists, a NumPy array or a SciPy sparse array of two or more axes."""
    if isinstance(value, Matrix):
        return value
    if is_sparse(value):
        return _from_sparse(value, name)
    dense = value if isinstance(value, np.ndarray) and type(value) is np.ndarray and value.dtype == float else None
    dense = as_numbers(value, name) if dense is None else dense
    if dense.size == 0:
        raise ModelError(f"{name} is empty, with shape {dense.shape}. A model needs at least one state and action.")
    if dense.ndim < 2:
        raise ModelError(f"{name} has shape {dense.shape}, but must be a matrix. Give one row per state.")
    rows = dense.reshape(-1, dense.shape[-1])
    present = rows != 0
    columns = np.broadcast_to(np.arange(rows.shape[1], dtype=np.int32), rows.shape)
    return Matrix(dense.shape, starts_of(np.count_nonzero(present, axis=1)), columns[present], rows[present])


def _from_sparse(matrix: Any, name: str) -> Matrix:
    from scipy import sparse

    shape = matrix.shape
    if len(shape) < 2 or 0 in shape:
        raise ModelError(f"{name} has shape {shape}, but must be a matrix that is not empty. Give one row per state.")
    if matrix.dtype.kind not in "biuf":
        raise ModelError(f"{name} holds numbers of type {matrix.dtype}. Give real numbers only.")
    _check_indices(matrix, name)  # SciPy's own routines trust them
    if len(shape) > 2:
        matrix = matrix.reshape((math.prod(shape[:-1]), shape[-1]))
    if matrix.format == "csr":
        used = matrix.indptr[-1]
        arrays = matrix.data[:used].astype(np.float64), matrix.indices[:used].copy(), matrix.indptr.copy()
        rows = sparse.csr_array(arrays, shape=matrix.shape)
    else:
        rows = sparse.csr_array(matrix.astype(np.float64))
    rows.sum_duplicates()
    return Matrix(shape, rows.indptr, rows.indices, rows.data)


def _check_indices(matrix: Any, name: str) -> None:
    axes: list[tuple[Ints, int]] = []
    if matrix.format in ("csr", "csc", "bsr"):
        major, minor = np.floor_divide(matrix.shape, getattr(matrix, "blocksize", 1))
        major, minor = (minor, major) if matrix.format == "csc" else (major, minor)
        indptr, stored = matrix.indptr, min(len(matrix.indices), len(matrix.data))
        if len(indptr) != major + 1 or indptr[0] != 0 or indptr[-1] > stored or (indptr[1:] < indptr[:-1]).any():
            raise ModelError(
                f"The indptr of sparse {name} must rise from 0 to its {stored} entries in {major} steps, "
                "and does not. Rebuild the matrix."
            )
        axes = [(matrix.indices[: indptr[-1]], minor)]
    elif matrix.format == "coo":
        axes = list(zip(matrix.coords, matrix.shape, strict=True))
    for indices, size in axes:
        if len(indices) and indices.view(f"u{indices.itemsize}").max() >= size:  # negative ones wrap to huge
            entry = int(np.argmax((indices < 0) | (indices >= size)))
            row = f", in row {np.searchsorted(matrix.indptr, entry, 'right') - 1}," if matrix.format == "csr" else ""
            raise ModelError(
                f"Entry {entry} of sparse {name}{row} has index {indices[entry]}, out of range for shape "
                f"{matrix.shape}. Indices run from 0 to {size - 1}: correct it, or enlarge the shape."
            )


def read_square(value: Any, name: str, states: Labels | None) -> tuple[Matrix, Labels | None]:
    """A states-by-states matrix, and its labels. A labelled frame or nested mapping is aligned by label."""
    if isinstance(value, Mapping) and not is_sparse(value):
        return _from_mapping(value, name, states)
    if is_frame(value):
        value, states = _align_frame(value, name, states)
    matrix = read_matrix(value, name)
    if len(matrix.shape) != 2 or matrix.shape[0] != matrix.shape[1]:
        advice = "For P[s, a, s'], use MDP." if len(matrix.shape) == 3 else "Give one row and one column per state."
        raise ModelError(f"{name} has shape {matrix.shape}, but must be square. {advice}")
    return matrix, states


def _from_mapping(table: Mapping[Any, Any], name: str, states: Labels | None) -> tuple[Matrix, Labels]:
    for state, row in table.items():
        if not is_keyed(row):
            raise ModelError(f"{name}[{state!r}] is {row!r:.60}. Give a mapping from next state to number.")
    cells = [(state, successor, value) for state, row in table.items() for successor, value in row.items()]
    if states is None:
        states = Labels(dict.fromkeys([*table, *(cell[1] for cell in cells)]))
    rows, columns = (states.positions(cell[axis] for cell in cells) for axis in (0, 1))
    order = np.lexsort((columns, rows))
    indptr = starts_of(np.bincount(rows, minlength=len(states)))
    data = as_numbers([cell[2] for cell in cells], name)
    if data.ndim != 1:
        raise ModelError(f"{name} must map each state and next state to one number.")
    return Matrix((len(states), len(states)), indptr, columns[order], data[order]), states


def frame_parts(value: Any) -> tuple[Labels | None, Labels, Array]:
    """A frame's row labels (its index or a first column of text, if it has either), column labels and cells."""
    import narwhals as nw

    frame = nw.from_native(value, eager_only=True)
    columns, index = list(frame.columns), nw.maybe_get_index(frame)
    if index is not None and list(index) != list(range(len(frame))):
        return Labels(list(index)), Labels(columns), frame.to_numpy()
    if len(columns) > 1 and frame.schema[columns[0]] in (nw.String, nw.Categorical, nw.Enum):
        return Labels(frame.get_column(columns[0]).to_list()), Labels(columns[1:]), frame.drop(columns[0]).to_numpy()
    return None, Labels(columns), frame.to_numpy()


def _align_frame(value: Any, name: str, states: Labels | None) -> tuple[Array, Labels | None]:
    rows, columns, cells = frame_parts(value)
    if cells.shape[0] != cells.shape[1]:
        return cells, states
    numbered = Labels(len(columns))
    if rows is None and columns == numbered:
        return cells, states
    if columns == numbered and rows is not None and set(rows) != set(columns):
        columns = rows
    if rows is None:  # a default index is a set of labels only if the columns are the same ones
        rows = numbered if set(map(str, columns)) == set(map(str, numbered)) else columns
    if set(map(str, rows)) == set(columns):  # a header read from a file is text
        columns = Labels(rows.take(Labels(map(str, rows)).positions(columns)))
    states = rows if states is None else states
    for label in [*rows, *columns, *states]:
        if not (label in rows and label in columns and label in states):
            raise ModelError(
                f"{label!r} does not label both a row and a column of {name}. Use the same states on both."
            )
    return cells[np.ix_(rows.positions(states), columns.positions(states))], states


def interleave(matrices: list[Matrix], name: str) -> Matrix:
    """One (S, S) matrix per action, as a single (S, A, S) one."""
    for action, matrix in enumerate(matrices):
        if matrix.shape != matrices[0].shape:
            raise ModelError(
                f"Matrix {action} of {name} has shape {matrix.shape}, but the first has {matrices[0].shape}. "
                "Give every action the same states."
            )
    n, count = matrices[0].shape[0], len(matrices)
    stacked = Matrix(
        (count, n, n),
        starts_of(np.concatenate([np.diff(matrix.indptr) for matrix in matrices])),
        np.concatenate([matrix.indices for matrix in matrices]),
        np.concatenate([matrix.data for matrix in matrices]),
    )
    return stacked.take(np.arange(count * n).reshape(count, n).T.ravel(), (n, count, n))
