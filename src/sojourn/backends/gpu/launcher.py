"""Calling the kernels of gpu.cu, and reading what they report."""

from __future__ import annotations

from collections.abc import Callable, Hashable
from typing import Any, NamedTuple

import numpy as np

from sojourn.backends.gpu.card import THREADS, Card
from sojourn.backends.protocol import Vector

FLOAT = np.dtype(np.float64)

Launch = tuple[Any, tuple[int], tuple[int], tuple[Any, ...]]  # a kernel, its grid, its block and its arguments


class Tally(NamedTuple):
    """Two sums and two extremes, whose meaning each kernel states. The extremes are NaN if any term is."""

    first: float
    second: float
    low: float
    high: float

    @property
    def size(self) -> float:
        return max(-self.low, self.high)


class Launcher:
    """For one solve on one thread. Launches return at once: only `tally` waits for the card."""

    def __init__(self, card: Card, index: np.dtype[Any]) -> None:
        self.card, self.cupy, self.index = card, card.cupy, index
        self.report = self.cupy.zeros(4 * (2 + card.most_blocks), FLOAT)  # as `publish` lays it out
        self._result = self.report[:4]
        self._kept: dict[str, Vector] = {}
        self._noted: list[Launch] | None = None
        self._graphs: dict[Hashable, tuple[Any, list[Launch]]] = {}

    def run(self, name: str, count: int, bits: int, *arguments: Any) -> None:
        """Give each of `count` items 2^bits threads. The kernel gets `count`, and then the arguments.

        CuPy checks none against the kernel's own. An int is passed as 64 bits, a float as a double, None as null.
        """
        blocks = min((count << bits) // THREADS + 1, self.card.most_blocks)
        kernel = self.card.kernel(name, self.index)
        if self._noted is None:
            kernel((blocks,), (THREADS,), (count, *arguments))
        else:
            self._noted.append((kernel, (blocks,), (THREADS,), (count, *arguments)))

    def replay(self, key: Hashable, job: Callable[[], object]) -> None:
        """Launch what `job` launches as one CUDA graph, which is recorded the first time that `key` is seen.

        `job` may only allocate and call `run`. The graph keeps its arrays alive, so `key` can name them by id.
        """
        if key not in self._graphs:
            launches: list[Launch] = []
            self._noted = launches
            try:
                job()
            finally:
                self._noted = None
            self._graphs[key] = self._captured(launches), launches
        self._graphs[key][0].launch()

    def _captured(self, launches: list[Launch]) -> Any:
        """On a stream that no other waits for, since the default one cannot be captured. Nothing runs there."""
        stream = self.cupy.cuda.Stream(non_blocking=True)
        stream.begin_capture()
        try:
            for kernel, *call in launches:
                kernel(*call, stream=stream)
        finally:
            graph = stream.end_capture()
        return graph

    def tally(self) -> Tally:
        """Of the last kernel that was given `report`."""
        first, second, below, above = self._result.get().tolist()
        return Tally(first, second, 0.0 - below, above)

    def empty(self, length: int) -> Vector:
        return self.cupy.empty(length, FLOAT)

    def kept(self, name: str, length: int, dtype: np.dtype[Any] = FLOAT) -> Vector:
        """The same array whenever it is asked for by this name."""
        if name not in self._kept:
            self._kept[name] = self.cupy.empty(length, dtype)
        return self._kept[name]

    def extremes(self, vector: Vector) -> Tally:
        """And, first, the sum."""
        self.run("extremes", len(vector), 0, vector, self.report)
        return self.tally()

    def combine(self, out: Vector, *terms: tuple[float, Vector], other: Vector = None, scale: Vector = None) -> Vector:
        """out = the sum of up to three multiples of vectors.

        With `other`, `tally` then gives out . other, out . out and the extremes of out * scale.
        """
        (a, x), (b, y), (c, z) = (*terms, (0.0, None), (0.0, None))[:3]
        report = None if other is None else self.report
        self.run("combine", len(out), 0, float(a), x, float(b), y, float(c), z, other, scale, out, report)
        return out
