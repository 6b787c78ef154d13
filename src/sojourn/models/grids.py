"""Product grids, and multilinear interpolation on them."""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np

from sojourn.errors import ModelError
from sojourn.kernels.arrays import Array, Floats, Ints, Mask, frozen, segment_sums, starts_of
from sojourn.kernels.interpolation import spread
from sojourn.models.labels import Labels
from sojourn.models.lqr import finite_array
from sojourn.models.matrices import is_keyed


@dataclass(frozen=True, eq=False)
class Grid:
    """Every combination of the values on some axes, the last of which varies fastest.

    `flat` says that the one axis was given bare, so that a point is a number. An axis of floats samples a continuum.
    """

    axes: tuple[Array, ...]
    flat: bool

    @classmethod
    def read(cls, given: Any, name: str) -> Grid:
        if not _is_list(given):
            raise ModelError(f"{name} is {given!r:.60}. Give an array of values, or a list of one for each axis.")
        flat = not _is_list(next(iter(given)))
        return cls(tuple(_read_axis(axis, name) for axis in ([given] if flat else given)), flat)

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(map(len, self.axes))

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    def labels(self, noun: str) -> Labels:
        values = [axis.tolist() for axis in self.axes]
        return Labels.distinct(values[0] if self.flat else itertools.product(*values), noun)

    def at(self, positions: Ints) -> Array:
        """The points at `positions`, with a row per axis."""
        places = np.unravel_index(positions, self.shape)
        return np.array([axis[place] for axis, place in zip(self.axes, places, strict=True)])

    def shown(self, points: Array) -> Array:
        """A copy of some points, in the shape that a user's function takes and gives."""
        return (points[0] if self.flat else points).copy()

    def finer(self, which: Sequence[bool]) -> Grid:
        """With a node added in the middle of every cell of the chosen axes."""
        axes = [
            np.insert(axis.astype(float), range(1, len(axis)), axis[:-1] / 2 + axis[1:] / 2) if chosen else axis
            for axis, chosen in zip(self.axes, which, strict=True)
        ]
        return Grid(tuple(axes), self.flat)

    def coarser(self, which: Sequence[bool]) -> Grid:
        """With every other node of the chosen axes, and both ends."""
        axes = [
            np.append(axis[:-1:2], axis[-1]).astype(float) if chosen else axis
            for axis, chosen in zip(self.axes, which, strict=True)
        ]
        return Grid(tuple(axes), self.flat)

    def is_point(self, x: Any) -> bool:
        if self.flat:
            return isinstance(x, Real)
        return _is_list(x) and not is_keyed(x) and len(x) == len(self.axes) and all(isinstance(at, Real) for at in x)

    def points(self, x: Any) -> tuple[Floats, tuple[int, ...]]:
        """A user's points with a row per axis, and the shape of one number for each."""
        given = finite_array(x, "x")
        points = given[None] if self.flat or (len(self.axes) == 1 and not given.ndim) else given
        if points.shape[:1] != (len(self.axes),):
            raise ModelError(
                f"x has shape {given.shape}. Give {len(self.axes)} coordinates, each a number or an array."
            )
        return points.reshape(len(self.axes), -1), points.shape[1:]

    def weights(self, points: Floats) -> Weights:
        """A row for each point, which must lie within the grid."""
        weights = Weights(self, points.shape[1], 1)
        weights.add(points[None], np.ones(1), np.ones(points.shape[1], dtype=bool))
        for at in np.flatnonzero(weights.outside)[:1]:
            ranges = " by ".join(f"[{axis[0]:.6g}, {axis[-1]:.6g}]" for axis in self.axes)
            point = self.shown(points)[..., at].tolist()
            raise ModelError(f"The point {point} lies outside the grid, which covers {ranges}. Widen the grid.")
        return weights.finish()


def _is_list(given: Any) -> bool:
    ordered = isinstance(given, list | tuple | range) or getattr(given, "shape", ()) != ()
    return ordered and len(given) > 0


def _read_axis(given: Any, name: str) -> Array:
    if not _is_list(given) or (getattr(given, "ndim", 0) != 1 and any(map(_is_list, given))):
        raise ModelError(f"An axis of {name} is {given!r:.60}. Give each as a list of values, not as a mesh.")
    axis = np.array(given)
    if axis.dtype.kind == "U" and not all(isinstance(value, str) for value in given):
        raise ModelError(f"An axis of {name} mixes names and numbers: {given!r:.60}. Give one kind or the other.")
    if axis.dtype.kind not in "biuU":
        axis = finite_array(given, name)
    if len(np.unique(axis)) < len(axis):
        raise ModelError(
            f"An axis of {name} repeats a value. Give each once; for several variables, give a list of axes."
        )
    return frozen(axis.astype(np.int64) if axis.dtype.kind == "u" else axis)


class Weights:
    """Sparse rows over the nodes of a grid, each the mean over some outcomes of their interpolation weights."""

    def __init__(self, grid: Grid, rows: int, outcomes: int) -> None:
        room = rows * self.longest(grid, outcomes)  # memory that is never written is never taken
        self.indices, self.p = np.empty(room, dtype=np.int32), np.empty(room)
        self.indptr, self.outside = np.zeros(rows + 1, dtype=np.int32), np.zeros(rows)
        self.between = np.zeros(len(grid.axes), dtype=bool)
        self._nodes = np.concatenate(grid.axes, dtype=float)
        self._axes = starts_of(np.array(grid.shape)).astype(np.int64)
        self._seen, self._filled = np.zeros(grid.size, dtype=np.int32), 0
        self._spread = spread.sized(8 * rows * outcomes * 2 ** len(grid.axes))

    @staticmethod
    def longest(grid: Grid, outcomes: int) -> int:
        return int(min(outcomes * 2 ** len(grid.axes), grid.size))

    def add(self, points: Floats, chances: Floats, live: Mask) -> None:
        """The next rows, from `points[outcome, axis, row]`. Those that are not `live` stay empty."""
        first = self._filled
        last = self._filled = first + len(live)
        with np.errstate(over="ignore"):
            self._spread(
                np.ascontiguousarray(points), chances.copy(), live, self._nodes, self._axes, self._seen,
                int(self.indptr[first]), self.indptr[first + 1 : last + 1], self.indices, self.p,
                self.outside[first:last], self.between,
            )  # fmt: skip

    def finish(self) -> Weights:
        for array in (self.indices, self.p):
            array.resize(int(self.indptr[-1]), refcheck=False)
        return self

    def expect(self, values: Floats) -> Floats:
        return segment_sums(self.p * values[self.indices], self.indptr)
