"""Sharing a loop over states between threads."""

from __future__ import annotations

from collections.abc import Callable
from itertools import pairwise
from typing import Any

import numpy as np

from sojourn.kernels.arrays import Ints
from sojourn.kernels.threads import in_parallel, thread_count

_WORTH_A_THREAD = 80_000  # entries; handing over fewer costs more than it saves


class Parts:
    """Consecutive ranges of states with about equal work, given how many entries come before each state."""

    def __init__(self, before: Ints, weight: float = 1.0) -> None:
        n, work = len(before) - 1, int(before[-1])
        count = max(1, min(thread_count(), int(weight * work + 2 * n) // _WORTH_A_THREAD))
        cuts = np.searchsorted(before, (np.arange(1, count) * (work / count)).astype(before.dtype)).tolist()
        self.ranges = list(pairwise(sorted({0, n, *cuts})))

    @classmethod
    def whole(cls, n: int) -> Parts:
        parts = cls.__new__(cls)
        parts.ranges = [(0, n)]
        return parts

    def run(self, kernel: Callable[..., Any], *arguments: Any) -> list[Any]:
        return in_parallel(lambda part: kernel(*part, *arguments), self.ranges)

    def extremes(self, kernel: Callable[..., tuple[float, float]], *arguments: Any) -> tuple[float, float]:
        lows, highs = zip(*self.run(kernel, *arguments), strict=True)
        return min(lows), max(highs)

    def sums(self, kernel: Callable[..., tuple[float, ...]], *arguments: Any) -> list[float]:
        return [sum(column) for column in zip(*self.run(kernel, *arguments), strict=True)]
