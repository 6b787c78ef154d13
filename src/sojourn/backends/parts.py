"""Sharing a loop over states between threads."""

from __future__ import annotations

from collections.abc import Callable
from itertools import pairwise
from typing import Any

import numpy as np

from sojourn.kernels.arrays import Ints
from sojourn.kernels.threads import in_parallel, thread_count

_WORTH_A_THREAD = 80_000  # entries; handing over fewer costs more than it saves
_HEAD_START = 60_000  # what the calling thread does while the others wake, so that it need not sleep in turn


class Parts:
    """Consecutive ranges of states with about equal work, given how many entries come before each state."""

    def __init__(self, before: Ints, weight: float = 1.0) -> None:
        n, work = len(before) - 1, int(before[-1])
        cost = int(weight * work + 2 * n)
        count = max(1, min(thread_count(), cost // _WORTH_A_THREAD))
        lead = min(_HEAD_START / max(cost, 1), 0.25)
        shares = lead + (1 - lead) * np.arange(1, count) / count
        cuts = np.searchsorted(before, (shares * work).astype(before.dtype)).tolist()
        self.ranges = list(pairwise(sorted({0, n, *cuts}))) or [(0, 0)]  # a rank may have no states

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
