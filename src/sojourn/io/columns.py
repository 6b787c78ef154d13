"""The cells under one header. A short table keeps them in lists, so that reading it does not load Polars."""

from __future__ import annotations

import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal, Self

import numpy as np

from sojourn.errors import ModelError
from sojourn.io.spelling import TWO_WAYS
from sojourn.kernels.arrays import Floats, Ints, Mask
from sojourn.models.labels import Labels

if TYPE_CHECKING:
    import polars as pl

Place = Callable[[int], str]  # where a row is, for messages
Mark = Callable[[], str | None]  # the decimal mark of a column's table, if it is known
Kind = Literal["text", "whole", "real", "other", "textless"]  # "other" values print, as dates do; lists do not

EMPTY = -1  # the code of an empty cell

_plain_number = re.compile(rf"(?!{TWO_WAYS})-?[0-9]+\.?[0-9]*(?:[eE][+-]?[0-9]+)?").fullmatch


class Column(ABC):
    """An empty cell is None. Methods that take `others` want columns of the same class."""

    @property
    @abstractmethod
    def name(self) -> str: ...

    @property
    @abstractmethod
    def kind(self) -> Kind: ...

    @abstractmethod
    def __len__(self) -> int: ...

    @abstractmethod
    def __getitem__(self, row: int) -> Any: ...

    @abstractmethod
    def count_blanks(self) -> int: ...

    @abstractmethod
    def blanks(self) -> Mask: ...

    @abstractmethod
    def take(self, rows: Ints | slice) -> Self: ...

    @abstractmethod
    def without(self, texts: Collection[str]) -> Self:
        """The column with the cells that hold one of `texts` emptied."""

    @abstractmethod
    def joined(self, *others: Self) -> Self:
        """The columns end to end."""

    @abstractmethod
    def texts(self) -> list[str | None]: ...

    @abstractmethod
    def series(self) -> pl.Series: ...

    @abstractmethod
    def coded(self, *others: Self) -> tuple[list[str], list[Ints]]:
        """The distinct texts of columns without blanks, as they first appear, and each cell's position among them."""

    def numbered(self, *others: Self, noun: str) -> tuple[Labels, list[Ints]] | None:
        """Labels and codes at once, where the cells are whole numbers and there is a shorter way than `coded`."""
        return None

    @abstractmethod
    def plain_numbers(self, mark: Mark) -> tuple[Floats, Mask | None]:
        """The numbers that need no thought, with 0 for blanks, and which cells are left to be spelled out."""

    @abstractmethod
    def number_shapes(self) -> Iterable[str]:
        """Texts that show every way in which the cells use points and commas."""

    def filled(self) -> Self:
        return self.take(np.flatnonzero(~self.blanks())) if self.count_blanks() else self

    def spread(self, codes: Ints) -> Ints:
        """The codes of the `filled` cells, each in its row."""
        if len(codes) == len(self):
            return codes
        spread = np.full(len(self), EMPTY, dtype=codes.dtype)
        spread[~self.blanks()] = codes
        return spread

    def distinct(self) -> tuple[list[str], Ints]:
        """The texts as they first appear, and a code for every cell."""
        texts, (codes,) = self.filled().coded()
        return texts, self.spread(codes)

    def refusal(self, row: Any, place: Place, complaint: str) -> ModelError:
        value = "empty" if (cell := self[int(row)]) is None else f"{cell!r:.60}"
        return ModelError(f"{place(int(row))}: {self.name} is {value}. {complaint}")


@dataclass(frozen=True, eq=False)
class ShortColumn(Column):
    header: str
    cells: Sequence[str | None]

    @property
    def name(self) -> str:
        return self.header

    @property
    def kind(self) -> Kind:
        return "text"

    def __len__(self) -> int:
        return len(self.cells)

    def __getitem__(self, row: int) -> str | None:
        return self.cells[row]

    def count_blanks(self) -> int:
        return self.cells.count(None)

    def blanks(self) -> Mask:
        return np.array([cell is None for cell in self.cells], dtype=bool)

    def take(self, rows: Ints | slice) -> Self:
        cells = self.cells[rows] if isinstance(rows, slice) else [self.cells[row] for row in rows.tolist()]
        return type(self)(self.name, cells)

    def without(self, texts: Collection[str]) -> Self:
        return type(self)(self.name, [None if cell in texts else cell for cell in self.cells])

    def joined(self, *others: Self) -> Self:
        return type(self)(self.name, [cell for column in (self, *others) for cell in column.cells])

    def texts(self) -> list[str | None]:
        return list(self.cells)

    def series(self) -> pl.Series:
        import polars as pl

        return pl.Series(self.name, self.cells, dtype=pl.String)

    def coded(self, *others: Self) -> tuple[list[str], list[Ints]]:
        known: dict[Any, int] = {}
        codes = [[known.setdefault(cell, len(known)) for cell in column.cells] for column in (self, *others)]
        return list(known), [np.array(each, dtype=np.int32) for each in codes]

    def plain_numbers(self, mark: Mark) -> tuple[Floats, Mask | None]:
        values = np.array([0.0 if not cell else float(cell) if _plain_number(cell) else np.nan for cell in self.cells])
        return values, None if (plain := np.isfinite(values)).all() else ~plain

    def number_shapes(self) -> Iterable[str]:
        return filter(None, self.cells)
