"""Vectors and matrices that are read by label."""

from __future__ import annotations

import contextlib
import math
from collections.abc import Collection, Iterator, Mapping
from decimal import ROUND_CEILING, Context
from fractions import Fraction
from operator import itemgetter
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from sojourn.errors import ModelError
from sojourn.kernels.arrays import Array, frozen
from sojourn.models.display import Shown, text_table
from sojourn.models.labels import Labels, plain
from sojourn.models.matrices import is_sparse
from sojourn.models.optional import import_optional

DENSE_LIMIT = 250_000_000  # cells in a dense result: 2 GB
_SHOWN = 20
_MOST_PARTS = 16  # of a tuple that get columns; a longer one is a board or a history, not a few quantities
_REDUCTIONS = {"all", "any", "argmax", "argmin", "cumsum", "dot", "max", "mean", "min", "sum"}
_ARRAY_READS = _REDUCTIONS | {"T", "astype", "copy", "dtype", "ndim", "ravel", "round", "size", "tolist"}
_LONGEST_SHOWN = 10**40  # a fraction of larger numbers is printed as a decimal, marked ~


def digits(value: Any, error_bound: float = 0.0, most: int = 10) -> str:
    """A number to the digits that its bound supports, and to `most` significant ones at the most.

    >>> digits(22.530120481, 3e-4), digits(1e-12, 1e-9), digits(-math.inf)
    ('22.53', '0', '-inf')
    """
    if isinstance(value, Fraction) and max(abs(value.numerator), value.denominator) > _LONGEST_SHOWN:
        return f"~{Context(prec=most).divide(value.numerator, value.denominator):g}"
    if not isinstance(value, float | np.floating) or not math.isfinite(value):
        return "" if value is None else str(value)
    if 0 < error_bound < math.inf and value:
        places = min(math.floor(-math.log10(2 * error_bound)), most - 1 - math.floor(math.log10(abs(float(value)))))
        value = round(float(value), places)
    return f"{value + 0.0:.{most}g}"


def bound_text(error_bound: float) -> str:
    """A bound to two digits, rounded up so that it still holds.

    >>> bound_text(1.21e-9)
    '1.3e-09'
    """
    return f"{float(Context(prec=2, rounding=ROUND_CEILING).create_decimal(repr(float(error_bound)))):.2g}"


def shown_positions(count: int, most: int = _SHOWN) -> list[int]:
    """The rows that a printed table shows: all, or both ends."""
    return list(range(count)) if count <= most else [*range(most // 2), *range(count - most // 2, count)]


def polars_frame(columns: Mapping[str, Any], parts: bool = True) -> Any:
    """A Polars frame. Labels of mixed or compound types become text, and fractions become floats.

    With `parts`, states that are tuples also get a column for each of their entries.
    """
    import polars as pl

    series = []
    for name, values in columns.items():
        series.append(_series(name, values))
        if parts and name == "state" and isinstance(values, Labels):
            series += [_series(part, cells) for part, cells in _parts(values, columns).items()]
    return pl.DataFrame(series)


def _series(name: str, values: Any) -> Any:
    import polars as pl

    if isinstance(values, Labels) and values.default:
        values = np.asarray(values)
    if isinstance(values, np.ndarray) and values.dtype != object:
        return pl.Series(name, values)
    cells = list(values)
    kinds = set(map(type, cells)) - {type(None)}
    if Fraction in kinds and kinds <= {Fraction, float, int}:
        return pl.Series(name, [None if cell is None else float(cell) for cell in cells])
    if len(kinds) == 1 and kinds <= {str, int, float, bool}:
        with contextlib.suppress(TypeError, OverflowError):  # whole numbers too long for any column
            return pl.Series(name, cells)
    return pl.Series(name, [None if cell is None else str(cell) for cell in cells])


def _parts(states: Labels, taken: Collection[str]) -> dict[str, list[Any]]:
    """The entries of tuples, under their field names or as state_0, state_1, ... Other states have none."""
    sample = next((state for state in states[:2] if isinstance(state, tuple)), ())
    if not 0 < len(sample) <= _MOST_PARTS:
        return {}
    blank = (None,) * len(sample)
    tuples = [state if isinstance(state, tuple) else blank for state in states]
    if set(map(len, tuples)) != {len(sample)}:
        return {}
    fields = getattr(sample, "_fields", ())
    if not fields or not set(fields).isdisjoint(taken):
        fields = [f"state_{field}" for field in fields or range(len(sample))]
    columns = {field: list(map(itemgetter(at), tuples)) for at, field in enumerate(fields) if field not in taken}
    return {field: _alike(cells) for field, cells in columns.items()}


def _alike(cells: list[Any]) -> list[Any]:
    """Whole numbers beside floats as floats, and NumPy's numbers as Python's, so that a column stays numeric."""
    kinds = set(map(type, cells))
    if any(issubclass(kind, np.generic) for kind in kinds):
        cells = list(map(plain, cells))
        kinds = set(map(type, cells))
    return [float(cell) if type(cell) is int else cell for cell in cells] if float in kinds else cells


def pandas_index(labels: Labels) -> Any:
    items = np.asarray(labels) if labels.default else list(labels)
    return import_pandas().Index(items, name=labels.noun, tupleize_cols=False)


def import_pandas() -> Any:
    return import_optional("pandas", "to_pandas")


class _ArrayLike(NDArrayOperatorsMixin, Shown):
    """Arithmetic on a labelled result gives a plain array, and the methods that read an array work on it."""

    if not TYPE_CHECKING:  # or any misspelt attribute would pass the type check

        def __getattr__(self, name: str) -> Any:
            if name not in _ARRAY_READS:
                raise AttributeError(f"{type(self).__name__!r} object has no attribute {name!r}")
            return getattr(np.asarray(self), name)

    def __array_ufunc__(self, ufunc: Any, method: str, *inputs: Any, **options: Any) -> Any:
        if any(isinstance(out, _ArrayLike) for out in options.get("out", ())):
            options.pop("out")  # x += 1 makes a new array
        arrays = (np.asarray(each) if isinstance(each, _ArrayLike) else each for each in inputs)
        return getattr(ufunc, method)(*arrays, **options)


class LabelledVector(_ArrayLike):
    """One number per label, each within `error_bound` of the truth.

    `x[label]` reads one. `values` and `np.asarray(x)` are the array, in the order of `labels`, and arithmetic gives
    plain arrays.

    >>> LabelledVector(np.array([0.25, 0.75]), Labels(["dry", "wet"]))["wet"]
    0.75
    """

    def __init__(self, values: Array, labels: Labels, name: str = "value", error_bound: float = 0.0) -> None:
        self.values = frozen(values)
        self.labels = labels
        self.name = name
        self.error_bound = error_bound

    @property
    def shape(self) -> tuple[int, ...]:
        return self.values.shape

    def __getitem__(self, label: Any) -> Any:
        return plain(self.values[self.labels.index(label)])

    def __len__(self) -> int:
        return len(self.labels)

    def __iter__(self) -> Iterator[Any]:
        return iter(self.values.tolist())

    def __contains__(self, label: object) -> bool:
        return label in self.labels

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return np.array(self.values, dtype=dtype, copy=copy)

    def to_dict(self) -> dict[Any, Any]:
        """Label to number."""
        return dict(zip(self.labels, self, strict=True))

    def to_pandas(self) -> Any:
        """A Series indexed by label."""
        return import_pandas().Series(self.values, index=pandas_index(self.labels), name=self.name, copy=True)

    def to_polars(self) -> Any:
        """A frame of labels and numbers."""
        return polars_frame({self.labels.noun: self.labels, self.name: self.values}, parts=False)

    def __repr__(self) -> str:
        lines = [(str(self.labels[at]), digits(self.values[at], self.error_bound)) for at in shown_positions(len(self))]
        return text_table((self.labels.noun, self.name), lines, len(self))


class LabelledMatrix(_ArrayLike):
    """A dense or sparse matrix whose entries are each within `error_bound` of the truth.

    `x[row, column]` reads one by its labels, `x[row]` a row and `x[:, column]` a column. `values` is the array, with
    the labels `rows` and `columns`; `np.asarray(x)` is always dense.

    >>> sj.examples.study().matrix["Review", "Practice"]
    0.4
    """

    def __init__(
        self, values: Any, rows: Labels, columns: Labels, name: str = "value", error_bound: float = 0.0
    ) -> None:
        self.values: Any = values.tocsr() if is_sparse(values) else frozen(values)
        self.rows = rows
        self.columns = columns
        self.name = name
        self.error_bound = error_bound

    @property
    def shape(self) -> tuple[int, ...]:
        return len(self.rows), len(self.columns)

    def _row(self, position: int) -> LabelledVector:
        row = self.values[[position]].toarray()[0] if is_sparse(self.values) else self.values[position]
        return LabelledVector(row, self.columns, self.name, self.error_bound)

    def __getitem__(self, key: Any) -> Any:
        if isinstance(key, tuple) and len(key) == 2 and key not in self.rows:
            row, column = key
            if isinstance(row, slice) and row == slice(None):
                cells = self.values[:, [self.columns.index(column)]]
                cells = cells.toarray() if is_sparse(cells) else cells
                return LabelledVector(cells[:, 0], self.rows, self.name, self.error_bound)
            if isinstance(column, slice) and column == slice(None):
                return self._row(self.rows.index(row))
            return plain(self.values[self.rows.index(row), self.columns.index(column)])
        return self._row(self.rows.index(key))

    def __len__(self) -> int:
        return len(self.rows)

    def __iter__(self) -> Iterator[LabelledVector]:
        return map(self._row, range(len(self)))

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        if not is_sparse(self.values):
            return np.array(self.values, dtype=dtype, copy=copy)
        if math.prod(self.shape) > DENSE_LIMIT:
            raise ModelError(f"A dense array of shape {self.shape} is too large. Use .values, which is sparse.")
        return np.asarray(self.values.toarray(), dtype=dtype)

    def to_pandas(self) -> Any:
        """A dense frame with the labels on both axes."""
        index, columns = pandas_index(self.rows), pandas_index(self.columns)
        return import_pandas().DataFrame(np.asarray(self), index=index, columns=columns, copy=True)

    def to_polars(self) -> Any:
        """A dense frame whose first column labels the rows."""
        names = [str(label) for label in self.columns]
        if len(set(names)) < len(names):
            names = [repr(label) for label in self.columns]
        first = self.rows.noun
        while first in names:
            first += "_"
        cells = np.asarray(self)
        if cells.dtype == float and 0 < len(cells) < len(names):  # a column made from Python costs microseconds
            wide = polars_frame({str(at): row for at, row in enumerate(cells)}).transpose(column_names=names)
            return wide.insert_column(0, _series(first, self.rows))
        return polars_frame({first: self.rows, **dict(zip(names, cells.T, strict=True))}, parts=False)

    def __repr__(self) -> str:
        columns = shown_positions(len(self.columns), 8)
        table = [[self.rows.noun, *(str(self.columns[at]) for at in columns)]]
        for row in shown_positions(len(self)):
            table.append([str(self.rows[row]), *(digits(self.values[row, at], self.error_bound, 6) for at in columns)])
        if len(columns) < len(self.columns):
            for line in table:
                line.insert(1 + len(columns) // 2, "...")
        return text_table(table[0], table[1:], len(self))
