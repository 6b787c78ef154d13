"""The columns of a long table, or of a Parquet file, which Polars holds."""

from __future__ import annotations

from collections.abc import Collection, Iterable
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import polars as pl

from sojourn.errors import ModelError
from sojourn.io.columns import Column, Kind, Mark
from sojourn.io.spelling import INVISIBLE, SPACES, TWO_WAYS
from sojourn.kernels.arrays import Array, Floats, Ints, Mask
from sojourn.kernels.threads import in_parallel
from sojourn.models.labels import Labels

_SAMPLE = 1000  # rows that show how a column's labels are arranged
_BLOCK = 100_000  # rows that one thread looks up at a time


@dataclass(frozen=True, eq=False)
class LongColumn(Column):
    cells: pl.Series

    @property
    def name(self) -> str:
        return self.cells.name

    @property
    def kind(self) -> Kind:
        dtype = self.cells.dtype
        if dtype.is_numeric():
            return "whole" if dtype.is_integer() else "real"
        if dtype.is_nested() or dtype in (pl.Binary, pl.Duration):
            return "textless"
        return "text" if dtype == pl.String else "other"

    def __len__(self) -> int:
        return len(self.cells)

    def __getitem__(self, row: int) -> Any:
        return self.cells[row]

    def count_blanks(self) -> int:
        return self.cells.null_count()

    def blanks(self) -> Mask:
        return self.cells.is_null().to_numpy()

    def take(self, rows: Ints | slice) -> Self:
        return type(self)(self.cells[rows])

    def filled(self) -> Self:
        return type(self)(self.cells.drop_nulls())

    def without(self, texts: Collection[str]) -> Self:
        if self.kind == "text":
            return type(self)(self.cells.set(self.cells.is_in(list(texts)), None))
        return type(self)(self.cells.fill_nan(None)) if self.cells.dtype.is_float() and "NaN" in texts else self

    def joined(self, *others: Self) -> Self:
        return type(self)(pl.concat([column.cells.rechunk() for column in (self, *others)], rechunk=True))

    def _as_text(self) -> pl.Series:
        if self.kind == "textless":
            raise ModelError(f"{self.name} holds values of type {self.cells.dtype}. Expected text or numbers.")
        texts = self.cells.cast(pl.String)
        return texts.str.strip_suffix(".0") if self.cells.dtype.is_float() else texts

    def texts(self) -> list[str | None]:
        return self._as_text().to_list()

    def series(self) -> pl.Series:
        return self.cells

    def coded(self, *others: Self) -> tuple[list[str], list[Ints]]:
        distinct, codes = pl.Series("label", [], dtype=pl.String), []
        for column in (self, *others):
            distinct, own = _coded(column._as_text().alias("label"), distinct)
            codes.append(own)
        return distinct.to_list(), codes

    def numbered(self, *others: Self, noun: str) -> tuple[Labels, list[Ints]] | None:
        columns = [column.cells for column in (self, *others)]
        return _numbered(columns, noun) if all(map(len, columns)) else None

    def plain_numbers(self, mark: Mark) -> tuple[Floats, Mask | None]:
        cells = self.cells
        if cells.dtype.is_numeric() or cells.dtype in (pl.Boolean, pl.Null):
            return _to_array(_filled(cells if cells.dtype == pl.Float64 else cells.cast(pl.Float64))), None
        if cells.dtype != pl.String:
            raise ModelError(f"{self.name} holds values of type {cells.dtype}. Expected numbers.")
        numbers = cells.cast(pl.Float64, strict=False)
        odd = cells.is_not_null() & ~numbers.is_finite().fill_null(False)
        if odd.any() or mark() != ".":
            numbers = cells.str.replace(",", ".", literal=True).cast(pl.Float64, strict=False)
            odd = cells.is_not_null() & (~numbers.is_finite().fill_null(False) | cells.str.contains(TWO_WAYS))
        return _to_array(_filled(numbers)), odd.to_numpy() if odd.any() else None

    def number_shapes(self) -> Iterable[str]:
        if self.kind != "text":
            return []
        marked = self.cells.filter(self.cells.str.contains("[.,]"))
        return marked.str.replace_all("[1-9]", "1").str.replace_all(r"\d{5,}", "11111").unique().to_list()


def long_column(cells: pl.Series, tidy: bool = False) -> LongColumn:
    """Categories become text. With `tidy`, text is treated as `spelling.tidy` does, and "" becomes a blank."""
    if isinstance(cells.dtype, pl.Categorical | pl.Enum):
        cells = cells.cast(pl.String)
    if tidy and cells.dtype == pl.String:
        if (cells.str.len_bytes() != cells.str.len_chars()).any() or cells.str.contains("  ", literal=True).any():
            cells = cells.str.replace_all(INVISIBLE, "").str.replace_all(SPACES, " ").str.normalize("NFC")
        cells = cells.str.strip_chars()
        cells = cells.replace("", None) if cells.str.len_bytes().min() == 0 else cells
    return LongColumn(cells)


def _filled(numbers: pl.Series) -> pl.Series:
    return numbers.fill_null(0) if numbers.has_nulls() else numbers


def _to_array(cells: pl.Series) -> Array:
    """Numbers without nulls as an array. NumPy joins the pieces several times faster than Polars, in huge pages."""
    if cells.n_chunks() == 1:
        return cells.to_numpy()
    return np.concatenate([piece.to_numpy() for piece in cells.get_chunks()])


def _coded(cells: pl.Series, known: pl.Series) -> tuple[pl.Series, Ints]:
    """`known` and the new labels as they first appear, and the position of each cell among those."""
    if len(cells) <= _SAMPLE:
        return _looked_up(cells, known)
    if known.is_empty() and (coded := _few(cells)):
        return coded
    if len(cells.head(_SAMPLE).rle()) < _SAMPLE / 2:  # a run of equal cells is looked up once
        runs = cells.rle().struct.unnest()
        known, codes = _looked_up(runs["value"].alias("label"), known)
        return known, np.repeat(codes, _to_array(runs["len"]))
    return _guessed(cells, known if len(known) else _unique(cells)) if len(cells) > _BLOCK else _looked_up(cells, known)


def _unique(cells: pl.Series) -> pl.Series:
    return cells.to_frame().lazy().unique(maintain_order=True).collect(engine="streaming").to_series()


def _few(cells: pl.Series) -> tuple[pl.Series, Ints] | None:
    """The short way for labels that all appear in the first rows, as actions mostly do."""
    known = cells.head(_SAMPLE).unique(maintain_order=True)
    if not cells.tail(_SAMPLE).is_in(known.to_list()).all():
        return None
    code = pl.col("label").cast(pl.Enum(known), strict=False).to_physical().cast(pl.Int32)
    codes = cells.to_frame().lazy().select(code).collect(engine="streaming").to_series()
    return None if codes.has_nulls() else (known, _to_array(codes))


def _guessed(cells: pl.Series, known: pl.Series) -> tuple[pl.Series, Ints]:
    """A label's hash points to its likely position, which is checked. Only the misses need a join, which is slower."""
    slots = np.zeros(8 << len(known).bit_length(), dtype=np.int32)

    def slots_of(labels: pl.Series) -> Ints:
        return labels.hash().to_numpy().view(np.int64) & (len(slots) - 1)

    def guess(start: int) -> tuple[Ints, pl.Series]:
        block, own = cells.slice(start, _BLOCK), codes[start : start + _BLOCK]
        own[:] = slots[slots_of(block)]
        wrong = known.gather(own.view(np.uint32)) != block
        return start + np.flatnonzero(wrong.to_numpy()), block.filter(wrong)

    known, codes = known.rechunk(), np.empty(len(cells), dtype=np.int32)
    slots[slots_of(known)] = np.arange(len(known))
    rows, misses = zip(*in_parallel(guess, range(0, len(cells), _BLOCK)), strict=True)
    known, codes[np.concatenate(rows)] = _looked_up(pl.concat(misses), known)
    return known, codes


def _looked_up(cells: pl.Series, known: pl.Series) -> tuple[pl.Series, Ints]:
    if known.is_empty():
        known = _unique(cells)
        if len(known) == len(cells):
            return known, np.arange(len(known), dtype=np.int32)
    index = known.to_frame().with_columns(code=pl.int_range(len(known), dtype=pl.Int32))
    joined = cells.to_frame().lazy().join(index.lazy(), on="label", how="left", maintain_order="left")
    found = joined.select("code").collect(engine="streaming").to_series()
    if not found.has_nulls():
        return known, _to_array(found)
    fresh, later = _looked_up(cells.filter(found.is_null()), known.clear())  # such as terminal states
    codes = _to_array(found.fill_null(0)).copy()
    codes[found.is_null().to_numpy()] = len(known) + later
    return pl.concat([known, fresh]), codes


def _numbered(columns: list[pl.Series], noun: str) -> tuple[Labels, list[Ints]] | None:
    """The short way for labels that are small whole numbers, written plainly: no hashing."""
    if not all(cells.dtype.is_integer() or (cells.dtype == pl.String and cells[0].isdecimal()) for cells in columns):
        return None
    numbers = [cells.cast(pl.Int32, strict=False) for cells in columns]
    if any(each.has_nulls() for each in numbers):
        return None
    codes = in_parallel(_to_array, numbers)
    size = max(int(each.view(np.uint32).max()) for each in codes) + 1
    if size > 4 * len(codes[0]) + 1000:
        return None
    for cells, each in zip(columns, codes, strict=True):
        if cells.dtype == pl.String:  # 007 and +7 are longer than 7
            digits = len(each) + sum(np.count_nonzero(each >= 10**power) for power in range(1, len(str(size))))
            if cells.str.len_bytes().cast(pl.Int64).sum() != digits:
                return None
    used = np.zeros(size, dtype=bool)
    for each in codes:
        for part in (each[:_SAMPLE], each):
            used[part] = True
            if used.all():
                return Labels(size, noun), codes
    positions = np.cumsum(used, dtype=np.int32) - 1
    return Labels(np.flatnonzero(used), noun), [positions[each] for each in codes]
