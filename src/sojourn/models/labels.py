"""The names of states and actions."""

from __future__ import annotations

import contextlib
import difflib
import itertools
import numbers
import operator
from collections.abc import Collection, Hashable, Iterable, Iterator, Mapping, Sequence
from typing import Any, overload

import numpy as np

from sojourn.errors import LabelError, ModelError
from sojourn.kernels.arrays import Array, Ints
from sojourn.models.cupy_input import on_host
from sojourn.models.numbers import is_sized

_MOST_LABELS = 2**40


def plain(label: Any) -> Any:
    """A NumPy scalar as the Python value that prints without its type."""
    return label.item() if isinstance(label, np.generic) and label.dtype.kind not in "Mm" else label


def listing(labels: Iterable[Any], total: int, most: int = 6) -> str:
    """The first few of `total` labels, for a message.

    >>> listing("abcd", 4, most=2)
    "'a', 'b' and 2 more"
    """
    shown = ", ".join(repr(label) for label in itertools.islice(labels, most))
    return shown if total <= most else f"{shown} and {total - most:,} more"


def is_list(value: Any) -> bool:
    """Whether a value can be gone through. An array without axes, or a sparse matrix, only claims so."""
    return isinstance(value, Iterable) and (is_sized(value) or not hasattr(value, "__len__"))


class Labels(Sequence[Any]):
    """Distinct hashable names in a fixed order. `Labels(n)` is 0..n-1 and takes no memory.

    It reads like a list. `noun` says what the names are of, for messages and headers.

    >>> Labels(["low", "high"]).index("high")
    1
    """

    def __init__(self, labels: int | Iterable[Hashable], noun: str = "state") -> None:
        self.noun, labels = noun, on_host(labels)
        self._items: Sequence[Any]
        self._positions: dict[Any, int] | None = None
        if isinstance(labels, Labels):
            self._items, self._positions = labels._items, labels._positions
        elif isinstance(labels, numbers.Integral | range):
            self._items = labels if isinstance(labels, range) else range(int(labels))
            if self._items[_MOST_LABELS:]:
                raise ModelError(f"There are more than {_MOST_LABELS:,} {noun}s. Give their true number, or a list.")
        elif isinstance(labels, str | set | frozenset) or not is_list(labels):
            raise ModelError(f"The {noun}s are given as a {type(labels).__name__}. Give a list of labels, in order.")
        else:
            simple = isinstance(labels, np.ndarray) and labels.dtype.kind not in "MmO"
            self._items = tuple(np.asarray(labels).tolist() if simple else map(plain, labels))
            self._index()

    @classmethod
    def distinct(cls, labels: Iterable[Hashable], noun: str = "state") -> Labels:
        """From plain Python values that are known to differ. They are indexed only when one is first looked up."""
        made = cls(0, noun)
        made._items = tuple(labels)
        return made

    def _index(self) -> dict[Any, int]:
        if self._positions is not None:
            return self._positions
        try:
            positions = dict(zip(self._items, itertools.count()))
        except TypeError as error:
            raise ModelError(f"A {self.noun} label must be hashable ({error}). Use tuples, not lists.") from None
        if len(positions) < len(self._items):
            first, label = next((at, label) for at, label in enumerate(self._items) if positions[label] != at)
            raise ModelError(
                f"The {self.noun} label {label!r} is repeated, at positions {first} and {positions[label]}. "
                f"Give each {self.noun} its own label."
            )
        self._positions = positions
        return positions

    @property
    def default(self) -> bool:
        """Whether the labels are just the positions."""
        return self._items == range(len(self._items))

    def find(self, label: Any) -> int | None:
        """The position of `label`, or None."""
        try:
            if not isinstance(self._items, range):
                if self._positions is None:
                    hash(label)  # a mask or a list is no label, and needs no index
                return (self._positions or self._index()).get(label)
            whole = int(label) if isinstance(label, int | float | np.number | np.bool_) else None
            return self._items.index(whole) if whole is not None and whole == label else None
        except (TypeError, ValueError, OverflowError):
            return None

    def index(self, label: Any, start: int = 0, stop: int | None = None) -> int:
        """The position of `label`, or a `LabelError` that suggests what was meant."""
        position = self.find(label)
        if position is None:
            raise LabelError(f"There is no {self.noun} {plain(label)!r}. {self._hint(label)}")
        return position

    def _hint(self, label: Any) -> str:
        if isinstance(label, slice | list | np.ndarray):
            return f"Give one {self.noun}'s label. To read a result by position, use np.asarray(result)[...]."
        texts = {str(known).casefold(): known for known in self._items[:5000]}
        for close in difflib.get_close_matches(str(label).casefold(), texts, n=1, cutoff=0.75):
            if isinstance(label, str) or isinstance(texts[close], str):
                return f"Did you mean {texts[close]!r}?"
        return f"The {self.noun}s are {listing(self, len(self))}."

    def positions(self, labels: Iterable[Any]) -> Ints:
        """The position of each of many labels."""
        if self.default and isinstance(labels, np.ndarray) and labels.dtype.kind in "iu":
            for stranger in labels[(labels < 0) | (labels >= len(self))][:1]:
                self.index(stranger)
            return labels.astype(np.int64)
        labels = labels if isinstance(labels, Collection) else list(labels)
        if not isinstance(self._items, range):
            with contextlib.suppress(KeyError, TypeError):  # `index` names the stranger
                return np.fromiter(map(self._index().__getitem__, labels), dtype=np.int64)
        elif set(map(type, labels)) == {int} and self.default and 0 <= min(labels) <= max(labels) < len(self):
            return np.fromiter(labels, dtype=np.int64)
        return np.fromiter(map(self.index, labels), dtype=np.int64)

    def spelled(self, cells: Sequence[Any]) -> Sequence[Any]:
        """The labels that a frame's cells stand for: `to_polars` writes a tuple, or a mix of types, as text."""
        if not len(cells) or set(map(type, cells)) != {str} or set(map(type, self)) == {str}:
            return cells
        printed = {str(label): label for label in self}
        return [cell if cell in self else printed.get(cell, cell) for cell in cells]

    def select(self, chosen: Any, sets: Mapping[str, Ints] | None = None) -> Ints:
        """The sorted positions of one label, a named set, several of either, a Boolean mask, or a test of the label."""
        sets = sets or {}
        if chosen is None:
            return np.empty(0, dtype=np.int64)
        chosen = on_host(chosen)
        if isinstance(chosen, bool | np.bool_) and not (len(self) and isinstance(self[0], bool)):
            raise ModelError(f"{chosen} does not say which {self.noun}s are meant. Give a list of them, or None.")
        if (position := self.find(chosen)) is not None:
            return np.array([position])
        if isinstance(chosen, str) and chosen in sets:
            return sets[chosen]
        if isinstance(chosen, str) and sets:
            raise LabelError(f"There is no {self.noun} or set {chosen!r}. The sets are {listing(sets, len(sets))}.")
        if callable(chosen) and not isinstance(chosen, Iterable):
            return np.flatnonzero([bool(chosen(label)) for label in self])
        if isinstance(chosen, str) or not is_list(chosen):
            return np.array([self.index(chosen)])
        if isinstance(chosen, Mapping) or (hasattr(chosen, "items") and getattr(chosen, "dtype", None) == np.bool_):
            chosen = self._flagged(dict(chosen))
        items = chosen if isinstance(chosen, np.ndarray) else list(chosen)
        flags = len(items) and isinstance(items[0], bool | np.bool_)
        if flags and (isinstance(items, np.ndarray) or not isinstance(self[0], bool)):
            if len(items) != len(self):
                raise ModelError(f"A mask of {len(items)} flags cannot select from {len(self)} {self.noun}s.")
            return np.flatnonzero(items)
        if sets and not isinstance(items, np.ndarray):
            groups = [self.select(item, sets) for item in items if item not in self]
            return np.unique(np.concatenate([self.positions(filter(self.__contains__, items)), *groups]))
        return np.unique(self.positions(items))

    def _flagged(self, flags: Mapping[Any, Any]) -> Array:
        """A mask from flags by label, or from a Series with no index of its own."""
        for label, flag in flags.items():
            if not isinstance(flag, bool | np.bool_):
                raise ModelError(f"{self.noun.title()} {label!r} is chosen with {flag!r:.60}. Give a list of labels.")
        if 0 not in self and list(flags) == list(range(len(self))):
            return np.array(list(flags.values()))
        mask = np.zeros(len(self), dtype=bool)
        mask[self.positions(flags)] = list(flags.values())
        return mask

    def take(self, positions: Ints) -> list[Any]:
        """The labels at `positions`."""
        return positions.tolist() if self.default else list(map(self._items.__getitem__, positions.tolist()))

    def __len__(self) -> int:
        return len(self._items)

    @overload
    def __getitem__(self, position: int) -> Any: ...
    @overload
    def __getitem__(self, position: slice) -> list[Any]: ...
    def __getitem__(self, position: int | slice) -> Any:
        return list(self._items[position]) if isinstance(position, slice) else self._items[position]

    def __iter__(self) -> Iterator[Any]:
        return iter(self._items)

    def __contains__(self, label: object) -> bool:
        return self.find(label) is not None

    def __eq__(self, other: object) -> bool:
        if isinstance(other, Labels) and type(self._items) is type(other._items):
            return self._items is other._items or self._items == other._items
        return isinstance(other, Sequence) and len(self) == len(other) and all(map(operator.eq, self, other))

    def __hash__(self) -> int:
        return hash(tuple(self._items))

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        if isinstance(self._items, range):
            return np.arange(self._items.start, self._items.stop, self._items.step, dtype=dtype)
        if set(map(type, self._items)) in ({str}, {int}, {float}, {bool}):
            return np.array(self._items, dtype=dtype)
        return np.fromiter(self._items, dtype=object, count=len(self))

    def __repr__(self) -> str:
        return f"[{listing(self, len(self), most=20)}]"


def labels_for(labels: Any, count: int, noun: str) -> Labels:
    """Exactly `count` labels: the given ones, or else 0..count-1."""
    named = Labels(count if labels is None else labels, noun)
    if len(named) != count:
        raise ModelError(f"There are {len(named)} {noun} labels for the {count} {noun}s of P. Give one label each.")
    return named
