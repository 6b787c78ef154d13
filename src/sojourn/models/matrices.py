"""Matrices in any of the forms that users hold them, read into compressed rows."""

from __future__ import annotations

import math
import sys
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from sojourn.errors import ModelError
from sojourn.kernels.arrays import Array, Ints, gather, owners, starts_of
from sojourn.models.cupy_input import is_cupy_sparse, on_host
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
    return ("scipy.sparse" in sys.modules and sys.modules["scipy.sparse"].issparse(value)) or is_cupy_sparse(value)


def is_frame(value: Any) -> bool:
    return hasattr(type(value), "columns") or hasattr(value, "columns")  # asking a lazy frame itself would warn


def is_keyed(value: Any) -> bool:
    """Whether a vector is looked up by label: a mapping or a pandas Series."""
    return hasattr(value, "items") and not is_frame(value) and not is_sparse(value)


def read_matrix(value: Any, name: str) -> Matrix:
    """Nested lists, or a dense or sparse array of two or more axes, from NumPy, SciPy or CuPy."""
    if isinstance(value, Matrix):
        return value
    value = on_host(value)
    if is_sparse(value):
        return _from_sparse(value, name)
    dense = value if isinstance(value, np.ndarray) and type(value) is np.ndarray and value.dtype == float else None
    dense = as_numbers(value, name) if dense is None else dense
    if dense.size == 0 and not (dense.ndim == 2 and dense.shape[1]):  # a rank's block may have no rows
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


def states_named(mentions: Iterable[Any]) -> Labels:
    """The states as they first appear; but 0..n-1 in their own order, so that entry s of a vector is state s."""
    states = Labels(dict.fromkeys(mentions))
    numbered = all(type(label) is int and 0 <= label < len(states) for label in states)
    return Labels(len(states)) if numbered else states


def _from_mapping(table: Mapping[Any, Any], name: str, states: Labels | None) -> tuple[Matrix, Labels]:
    for state, row in table.items():
        if not is_keyed(row):
            raise ModelError(f"{name}[{state!r}] is {row!r:.60}. Give a mapping from next state to number.")
    cells = [(state, successor, value) for state, row in table.items() for successor, value in row.items()]
    if states is None:
        states = states_named([*table, *(cell[1] for cell in cells)])
    rows, columns = (states.positions(cell[axis] for cell in cells) for axis in (0, 1))
    order = np.lexsort((columns, rows))
    indptr = starts_of(np.bincount(rows, minlength=len(states)))
    data = as_numbers([cell[2] for cell in cells], name)
    if data.ndim != 1:
        raise ModelError(f"{name} must map each state and next state to one number.")
    return Matrix((len(states), len(states)), indptr, columns[order], data[order]), states


def eager_frame(value: Any) -> Any:
    """A caller's frame through Narwhals, collected if it is lazy."""
    import narwhals as nw

    frame = nw.from_native(value, pass_through=True)
    if not isinstance(frame, nw.DataFrame | nw.LazyFrame):
        raise ModelError(f"A {type(value).__name__} cannot be read as a table. Give a pandas or Polars frame.")
    return frame.collect() if isinstance(frame, nw.LazyFrame) else frame


def _is_result(value: Any) -> bool:
    """Whether this is a `LabelledMatrix`."""
    return isinstance(getattr(value, "rows", None), Labels)


def frame_parts(value: Any) -> tuple[Labels | None, Labels, Array]:
    """A frame's row labels (its index or a first column of labels, if it has either), column labels and cells."""
    if _is_result(value):
        return None if value.rows.default else value.rows, value.columns, np.asarray(value)
    import narwhals as nw

    frame = eager_frame(value)
    columns, index = list(frame.columns), nw.maybe_get_index(frame)
    rows = None if index is None or list(index) == list(range(len(frame))) else Labels(list(index))
    if len(columns) > 1 and _holds_labels(columns[0], frame.schema[columns[0]], index):
        rows, columns, frame = Labels(frame.get_column(columns[0]).to_list()), columns[1:], frame.drop(columns[0])
    unnamed = columns == [f"column_{at}" for at in range(len(columns))]  # as Polars heads a bare array
    return rows, Labels(len(columns) if unnamed else columns), frame.to_numpy()


def _holds_labels(header: Any, dtype: Any, index: Any) -> bool:
    import narwhals as nw

    if index is not None and not all(isinstance(label, int) for label in index):
        return False
    named = dtype.is_integer() and str(header).casefold() in ("state", "from")
    return named or dtype in (nw.String, nw.Categorical, nw.Enum)


def by_label(value: Any, states: Labels) -> Any:
    """A result over states, a Series or a frame of one column, as a mapping if its labels matter and else as an array.

    A CuPy array is brought to the host. Anything else is returned as it is.
    """
    if isinstance(getattr(value, "labels", None), Labels):
        labels, values = value.labels, np.asarray(value)
    elif is_keyed(value) and not isinstance(value, Mapping):
        labels, values = Labels(value.index), np.asarray(value)
    elif is_frame(value) and not _is_result(value) and len((parts := frame_parts(value))[1]) == 1:
        labels, values = parts[0], parts[2][:, 0]
    else:
        return on_host(value)
    if labels is None or labels == states or (0 not in states and labels == Labels(len(states))):
        return values
    return dict(zip(labels, values.tolist(), strict=True))


def _align_frame(value: Any, name: str, states: Labels | None) -> tuple[Any, Labels | None]:
    """A cross-tabulation has no row for a state that is never left, and no column for one that is never entered."""
    if _is_result(value) and value.rows == value.columns and states in (None, value.rows):
        return value.values, value.rows
    rows, columns, cells = frame_parts(value)
    numbered, square = Labels(len(columns)), cells.shape[0] == cells.shape[1]
    if rows is None and (columns == numbered or not square):
        return cells, states
    if square and columns == numbered and rows is not None and set(rows) != set(columns):
        columns = rows
    if rows is None:  # a default index is a set of labels only if the columns are the same ones
        rows = numbered if set(map(str, columns)) == set(map(str, numbered)) else columns
    if set(map(str, rows)) == set(columns):  # a header read from a file is text
        columns = Labels(rows.take(Labels(map(str, rows)).positions(columns)))
    if set(rows).isdisjoint(columns):
        raise ModelError(
            f"No state labels both a row and a column of {name}: they are {rows} and {columns}. Match them."
        )
    states = states_named([*rows, *columns]) if states is None else states
    aligned = np.zeros((len(states), len(states)), dtype=cells.dtype)
    aligned[np.ix_(states.positions(rows), states.positions(columns))] = cells
    return aligned, states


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
