"""A user's column, from whichever library, as codes, sort keys, numbers or flags."""

from __future__ import annotations

import itertools
import numbers
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from sojourn.errors import ModelError
from sojourn.kernels.arrays import Array, Floats, Ints, Mask
from sojourn.kernels.jit import SMALL
from sojourn.models.labels import plain

Place = Callable[[int], str]

NO_NUMBER = ["", "NA", "N/A", "#N/A", "n/a", "NaN", "nan", "NULL", "null", "None"]
_NUMBER = re.compile("([0-9]{1,18})")
_SAMPLE = 20_000  # rows from which to guess the labels of a long column
_FLAGS = dict.fromkeys(("true", "t", "yes", "y", "1", "1.0"), True) | dict.fromkeys(
    ("false", "f", "no", "n", "0", "0.0", ""), False
)


@dataclass(frozen=True, eq=False)
class Coded:
    """Each row's position in `labels`, or -1 for a null. Labels that are `ordered` keep their order."""

    labels: Sequence[Any]
    codes: Ints
    ordered: bool = False

    def lookup(self, table: Any, null: Any = -1, dtype: Any = np.int32) -> Array:
        """Each row's entry in a table that has one per label."""
        return np.append(table, null).astype(dtype)[self.codes]

    def __len__(self) -> int:
        return len(self.codes)

    def first_row(self, code: int) -> int:
        return int(np.argmax(self.codes == code))


def library_of(column: Any) -> str:
    return next((name for kind in type(column).__mro__ if (name := kind.__module__.partition(".")[0]) in _READERS), "")


def is_null(value: Any) -> bool:
    return value is None or type(value).__name__ == "NAType" or bool(value != value)


def cell(column: Any, row: int) -> Any:
    return plain(column.iloc[row] if hasattr(column, "iloc") else column[row])


def numeric(column: Any) -> Array | None:
    """The column as an array, with NaN for nulls, if its type is one of numbers or flags."""
    library = library_of(column)
    if library == "polars" and column.dtype.is_numeric():
        if column.dtype.is_integer() and "128" in str(column.dtype):  # which NumPy lacks
            narrow = column.cast(int, strict=False)
            return narrow.to_numpy() if narrow.null_count() == column.null_count() else None
        return (column.cast(float) if column.dtype.is_decimal() else column).to_numpy()
    if library == "pandas" and column.dtype.kind in "biuf":
        return column.to_numpy(float, na_value=np.nan) if column.hasnans else column.to_numpy()
    if np.ma.isMaskedArray(column):
        return None
    return column if library == "numpy" and column.dtype.kind in "biuf" else None


def _from_objects(column: Any) -> Coded:
    try:
        positions = dict(zip(dict.fromkeys(column), itertools.count()))
    except TypeError as error:
        raise ModelError(f"A label in the log is not hashable ({error}). Use tuples, not lists.") from None
    return Coded(list(map(plain, positions)), np.fromiter(map(positions.__getitem__, column), np.int32, len(column)))


def _from_numpy(column: Array) -> Coded:
    if np.ma.isMaskedArray(column):
        return _from_objects(column.tolist())
    if column.dtype.kind in "iu" and int(column.max()) - int(low := column.min()) <= len(column):
        offsets = np.subtract(column, low, dtype=np.int64 if column.itemsize < 8 else None)
        seen = np.zeros(int(offsets.max()) + 1, dtype=bool)
        seen[offsets] = True
        labels = [int(low) + offset for offset in np.flatnonzero(seen).tolist()]
        return Coded(labels, (np.cumsum(seen, dtype=np.int32) - 1)[offsets])
    if column.dtype.kind == "U" and len(column) > SMALL:
        import polars as pl

        return _from_polars(pl.Series(column))
    if column.dtype.kind not in "biufMm":
        return _from_objects(column.tolist())
    distinct = np.unique(column)
    return Coded(list(map(plain, distinct)), np.searchsorted(distinct, column))


def _from_pandas(column: Any) -> Coded:
    if column.dtype == "category":
        return Coded(column.cat.categories.tolist(), column.cat.codes.to_numpy(), bool(column.cat.ordered))
    if isinstance(column.dtype, np.dtype) and column.dtype.kind in "iu":
        return _from_numpy(column.to_numpy())
    try:
        codes, labels = column.factorize()
    except TypeError:
        return _from_objects(column.tolist())
    return Coded(labels.tolist(), codes)


def _from_polars(column: Any) -> Coded:
    import polars as pl

    def positions(labels: pl.Series) -> pl.Series:
        coded = pl.first().cast(pl.Enum(labels), strict=False).to_physical().cast(pl.Int32).fill_null(-1)
        return column.to_frame().lazy().select(coded).collect(engine="streaming").to_series()

    if isinstance(column.dtype, pl.Enum):
        return Coded(column.dtype.categories.to_list(), positions(column.dtype.categories).to_numpy(), True)
    if column.dtype.is_integer() and not column.has_nulls() and (whole := numeric(column)) is not None:
        return _from_numpy(whole)
    if column.dtype.is_nested() or column.dtype in (pl.Object, pl.Null):
        return _from_objects([tuple(each) if isinstance(each, list) else each for each in column.to_list()])
    if column.dtype not in (pl.String, pl.Categorical):
        labels = column.drop_nulls().unique()
        codes = column.replace_strict(labels, np.arange(len(labels), dtype=np.int32), default=-1)
        return Coded(labels.to_list(), codes.to_numpy())
    labels = column.gather_every(len(column) // _SAMPLE + 1).drop_nulls().unique().cast(pl.String)
    if len(labels) > _SAMPLE // 4:  # the sample has missed many
        labels = column.drop_nulls().unique().cast(pl.String)
    codes = positions(labels).to_numpy()
    if np.count_nonzero(unmatched := codes < 0) > column.null_count():
        column = column.filter(unmatched)
        rare = column.drop_nulls().unique().cast(pl.String)
        late, codes = positions(rare).to_numpy(), codes.copy()
        codes[unmatched] = np.where(late < 0, -1, late + len(labels))
        labels = pl.concat([labels, rare])
    return Coded(labels.to_list(), codes)


_READERS = {"numpy": _from_numpy, "pandas": _from_pandas, "polars": _from_polars}


def factorise(column: Any) -> Coded:
    """The distinct values of a column that is not empty. None, NaN, NaT and NA are nulls."""
    if isinstance(column, Coded):
        return column
    coded = _READERS.get(library_of(column), _from_objects)(column)
    known = np.array([not is_null(label) for label in coded.labels], dtype=bool)
    if coded.ordered or library_of(column) == "pandas":  # categories may be unused
        known &= np.bincount(coded.codes.astype(np.intp) + 1, minlength=len(known) + 1)[1:] > 0
    if known.all():
        return coded
    codes = coded.lookup(np.where(known, np.cumsum(known) - 1, -1))
    return Coded(list(itertools.compress(coded.labels, known)), codes, coded.ordered)


def _natural(label: Any) -> tuple[Any, ...]:
    """A key that puts numbers first, 'r2' before 'r10', and 'employment' before 'FE'."""
    if isinstance(label, tuple):
        return 2, [_natural(part) for part in label]
    if not isinstance(label, str) and isinstance(label, numbers.Real):
        return 0, label
    parts: list[Any] = _NUMBER.split(str(label).casefold())
    parts[1::2] = map(int, parts[1::2])
    return 1, tuple(parts), str(label)


def encode(columns: Sequence[Any], retype: Callable[[list[Any]], list[Any]] = list) -> list[Coded]:
    """Several columns over one list of labels, in natural order. `retype` may turn a file's text into numbers."""
    parts = [factorise(column) for column in columns]
    seen = list(dict.fromkeys(label for part in parts for label in part.labels))
    labels = retype(seen)
    if all(isinstance(label, float) and label.is_integer() for label in labels):  # whole numbers beside a NaN
        labels = [int(label) for label in labels]
    order = list(range(len(seen)))
    if not (parts[0].ordered and len(parts[0].labels) == len(seen)):
        order.sort(key=lambda at: _natural(labels[at]))
    position, labels = {seen[at]: rank for rank, at in enumerate(order)}, [labels[at] for at in order]
    return [Coded(labels, part.lookup([position[label] for label in part.labels])) for part in parts]


def sort_keys(column: Any, place: Place) -> Ints:
    """Whole numbers in the order of the ids. Unless the ids are whole numbers, these are their ranks from 0."""
    values = numeric(column)
    if values is not None and values.dtype.kind in "iu":
        return values
    polars_text = library_of(column) == "polars" and str(column.dtype) == "String"
    if polars_text and not column.has_nulls():
        runs = column.rle().struct.unnest()  # an id's rows tend to lie together
        return np.repeat(runs["value"].rank("dense").to_numpy() - 1, runs["len"].to_numpy())
    coded = factorise(column)
    if coded.codes.min() < 0:
        raise ModelError(f"The id is missing in {place(coded.first_row(-1))}. Fill it in, or leave the row out.")
    try:
        order = sorted(range(len(coded.labels)), key=coded.labels.__getitem__)
    except TypeError:
        order = sorted(range(len(coded.labels)), key=lambda at: _natural(coded.labels[at]))
    return coded.lookup(np.argsort(order))


def doubtful_ids(column: Any, ranks: Ints) -> list[Any]:
    """The ids by rank, if a quick look finds one that is blank or two that may be one; otherwise none."""
    if numeric(column) is not None:
        return []
    rows = np.empty(int(ranks.max()) + 1, dtype=np.intp)
    changes = np.append(0, np.flatnonzero(ranks[1:] != ranks[:-1]) + 1)
    rows[ranks[changes]] = changes
    if library_of(column) == "polars" and str(column.dtype).startswith(("String", "Categorical", "Enum")):
        texts = column.gather(rows).cast(str)
        bare = texts.str.strip_chars().str.to_lowercase().str.strip_suffix(".0")
        return texts.to_list() if bare.n_unique() < len(rows) or (bare == "").any() else []
    ids = column.iloc[rows].tolist() if hasattr(column, "iloc") else [column[row] for row in rows.tolist()]
    spellings = {str(each).strip().lower().removesuffix(".0") for each in ids}
    return list(map(plain, ids)) if len(spellings) < len(ids) or "" in spellings else []


def to_floats(column: Any, name: str, place: Place) -> Floats:
    """A column of numbers, with NaN for nulls. It may share the user's memory."""
    values = numeric(column)
    if values is not None:
        return values.astype(np.float64, copy=False)
    coded = factorise(column)
    if all(isinstance(label, numbers.Number) and not isinstance(label, complex) for label in coded.labels):
        try:
            return coded.lookup([float(label) for label in coded.labels], np.nan, np.float64)
        except OverflowError:
            raise ModelError(f"{name} holds a number beyond 1.8e308. Give it in larger units.") from None
    import polars as pl

    from sojourn.io.cells import to_numbers

    texts = pl.Series(
        name, [None if (text := str(label).strip()) in NO_NUMBER else text for label in coded.labels], pl.String
    )
    read = to_numbers(texts, lambda code: sentence(place(coded.first_row(code))), blank=np.nan)
    return coded.lookup(read, np.nan, np.float64)


def sentence(place: str) -> str:
    return f"In {place}"


def to_flags(column: Any, name: str, place: Place) -> Mask:
    """A column of true and false, in any usual spelling. A null is false."""
    coded = factorise(column)
    flags = [_FLAGS.get(str(label).strip().casefold()) for label in coded.labels]
    if None in flags:
        code = flags.index(None)
        raise ModelError(f"In {place(coded.first_row(code))}: {name} is {coded.labels[code]!r}. Give true or false.")
    return coded.lookup(flags, False, bool)
