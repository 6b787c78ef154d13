"""An array that is given as assignments with wildcards, of which the later ones win."""

from __future__ import annotations

import math
from collections import defaultdict

import numpy as np

from sojourn.kernels.arrays import Floats, Ints

ANY = -1


class Overwrites:
    """Takes time and memory in proportion to the assignments and to the cells asked for, whatever the shape.

    >>> table = Overwrites((2, 3))
    >>> table.assign([ANY, 1], 5.0); table.assign([0, ANY], 0.0)
    >>> [part.tolist() for part in table.nonzero()]
    [[4], [5.0]]
    """

    def __init__(self, shape: tuple[int, ...]) -> None:
        self.shape = shape
        self._strides = [math.prod(shape[axis + 1 :]) for axis in range(len(shape))]
        self._count = 0
        # By which axes are named: the cells, with 0 on the other axes; their values; and the assignments' numbers.
        self._rules: dict[tuple[bool, ...], tuple[list[int], list[float], list[int]]] = defaultdict(
            lambda: ([], [], [])
        )

    def assign(self, place: list[int], value: float) -> None:
        """Set a cell, or all that share the leading axes in `place`."""
        cells, values, order = self._rules[self._named(place, False)]
        cells.append(self._cell(place))
        values.append(value)
        order.append(self._count)
        self._count += 1

    def assign_block(self, place: list[int], positions: Ints, values: Floats) -> None:
        """Set all that share the leading axes in `place`: to `values` at the flat `positions`, and to 0 elsewhere."""
        self.assign(place, 0.0)
        rule = self._rules[self._named(place, True)]
        rule[0].extend((self._cell(place) + positions).tolist())
        rule[1].extend(values.tolist())
        rule[2].extend([self._count] * len(positions))
        self._count += 1

    def _named(self, place: list[int], others: bool) -> tuple[bool, ...]:
        return (*[index != ANY for index in place], *[others] * (len(self.shape) - len(place)))

    def _cell(self, place: list[int]) -> int:
        return sum([index * stride for index, stride in zip(place, self._strides, strict=False) if index > 0])

    def depends_on(self, axis: int) -> bool:
        return any(named[axis] and rule[0] for named, rule in self._rules.items())

    def _latest(self, named: tuple[bool, ...]) -> tuple[Ints, Floats, Ints]:
        cells, values, order = self._rules[named]
        distinct, last = np.unique(np.array(cells[::-1], dtype=np.int64), return_index=True)
        return distinct, np.array(values[::-1])[last], np.array(order[::-1], dtype=np.int64)[last]

    def at(self, *indices: Ints) -> Floats:
        """The values of the cells with these indices, one array per leading axis. Other axes must not matter."""
        found, newest = np.zeros(len(indices[0])), np.full(len(indices[0]), -1)
        for named in self._rules:
            cells, values, order = self._latest(named)
            if len(cells):
                wanted = np.zeros(len(found), dtype=np.int64)
                for index, stride, counts in zip(indices, self._strides, named, strict=False):
                    wanted += index.astype(np.int64) * stride if counts else 0
                places = np.minimum(np.searchsorted(cells, wanted), len(cells) - 1)
                newer = (cells[places] == wanted) & (order[places] > newest)
                found[newer], newest[newer] = values[places[newer]], order[places[newer]]
        return found

    def reach(self) -> int:
        """The cells that assignments other than 0 cover, with repeats."""
        return sum(
            int(np.count_nonzero(self._latest(named)[1]))
            * math.prod(size for size, fixed in zip(self.shape, named, strict=True) if not fixed)
            for named in self._rules
        )

    def nonzero(self) -> tuple[Ints, Floats]:
        """The flat positions and values of the cells that are not 0, in order."""
        covered = [np.empty(0, dtype=np.int64)]
        for named in self._rules:
            cells, values, _ = self._latest(named)
            cells = cells[values != 0]
            for size, stride, fixed in zip(self.shape, self._strides, named, strict=True):
                if len(cells) and not fixed:
                    cells = (cells[:, None] + np.arange(size) * stride).ravel()
            covered.append(cells)
        cells = np.sort(np.concatenate(covered))
        cells = cells[np.diff(cells, prepend=-1) > 0]
        values = self.at(*np.unravel_index(cells, self.shape))
        return cells[values != 0], values[values != 0]
