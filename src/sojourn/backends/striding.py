"""Jacobi steps whose length follows the residual, after Barzilai and Borwein.

Where a chain is lazy or diffusive they need a fraction of the plain steps, at the same cost each. Where it mixes at
random, the length stays near 1.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from sojourn.backends.chain import Chains
from sojourn.kernels import bellman
from sojourn.kernels.arrays import Floats, Ints

_SHORTEST, _LONGEST = 0.5, 30.0
_LONG_RUN = 30  # steps, after which a copy of the policy's rows pays even if no other policy follows


class Strides:
    """A `step` for `linear.jacobi`. With a discount, what all states share does not count towards a length.

    Where processes share the states, `spread` adds the others' entries to a vector, and `pooled` joins all their lists.
    """

    def __init__(
        self, chains: Chains, policy: Ints, gamma: float, rhs: Floats, spread: Callable[[Floats], Floats] = np.asarray,
        pooled: Callable[[list[Any]], list[Any]] = list,
    ) -> None:  # fmt: skip
        self.count = 0
        self._spread, self._pooled, self._n_states = spread, pooled, sum(pooled([len(rhs)]))
        self._chains, self._policy, self._gamma = chains, policy, gamma
        self._chain = chains.of(policy)
        self._x, self._residual, self._buffers = rhs.copy(), rhs, np.empty((2, len(rhs)))
        self._length, self._centre = 1.0, pooled(rhs[:1].tolist())[0] if gamma < 1 else 0.0

    def __call__(self, _: Floats) -> tuple[Floats, float, float]:
        if self.count == _LONG_RUN and self._chains.compact():
            self._chain = self._chains.of(self._policy)
        chain, out, n = self._chain, self._buffers[self.count % 2], self._n_states
        vectors = self._residual, self._spread(self._residual), out, self._x
        arguments = *chain.arrays, chain.ordered, self._gamma, self._length, self._centre, *vectors
        lows, highs, *sums = zip(*self._pooled(chain.parts.run(bellman.stride.compiled, *arguments)), strict=True)
        low, high = min(lows), max(highs)
        total, image, cross, square = (float(sum(column)) for column in sums)
        if self._gamma < 1:
            cross, square, self._centre = cross - total * image / n, square - image * image / n, low / 2 + high / 2
        self._length = min(max(cross / square, _SHORTEST), _LONGEST) if cross > 0 and 0 < square < np.inf else 1.0
        self._residual, self.count = out, self.count + 1
        return self._x, low, high
