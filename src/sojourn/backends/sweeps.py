"""Three ways to compute Tv on the CPU, of which a model's shape picks one."""

from __future__ import annotations

import numpy as np

from sojourn.backends.chain import NOTHING, Chain, Chains
from sojourn.backends.parts import Parts
from sojourn.backends.protocol import Sweep
from sojourn.kernels import bellman
from sojourn.kernels.arrays import Floats, Ints
from sojourn.kernels.threads import in_parallel
from sojourn.models.rows import Rows


class Sweeper:
    """Computes every pair."""

    def __init__(self, rows: Rows, gamma: float, parts: Parts) -> None:
        self.rows, self.gamma, self.parts = rows, gamma, parts

    def greedy(self, v: Floats | None) -> Sweep:
        offsets = self.rows.pattern[0]
        out, policy = np.empty(self.rows.n_states), np.empty(self.rows.n_states, dtype=offsets.dtype)
        if v is None:
            return Sweep(out, policy, *self.parts.extremes(bellman.myopic.compiled, offsets, self.rows.r, out, policy))
        return Sweep(out, policy, *self._fill(v, out, policy))

    def _arrays(self) -> tuple[object, ...]:
        return *self.rows.pattern, self.rows.p, self.rows.ordered, self.rows.r, self.gamma

    def _fill(self, v: Floats, out: Floats, policy: Ints) -> tuple[float, float]:
        return self.parts.extremes(bellman.greedy.compiled, *self._arrays(), v, out, policy)


class Skipping(Sweeper):
    """Carries an upper bound on every q from sweep to sweep, and computes only the pairs that could win.

    No q rises by more than gamma max (v' - v). A margin for all rounding on the way keeps every skip sound.
    """

    def __init__(self, rows: Rows, gamma: float, parts: Parts, chains: Chains) -> None:
        super().__init__(rows, gamma, parts)
        self._chains = chains
        self._ceilings = rows.r.copy()  # q at v = 0
        self._policy = rows.pattern[0][:-1].copy()
        self._v = np.zeros(rows.n_columns)
        self._rise = self._size = 0.0

    def greedy(self, v: Floats | None) -> Sweep:
        sweep = super().greedy(v)
        self._policy, self._size = sweep.policy, self._size + max(-sweep.low, sweep.high)
        return sweep

    def _fill(self, v: Floats, out: Floats, policy: Ints) -> tuple[float, float]:
        step = float(np.subtract(v, self._v, out=self._v).max())
        self._v[:] = v
        size = 4 * max(-float(v.min()), float(v.max()))
        self._rise += self.gamma * step + 4 * self.rows.roundoff * (self._size + size + abs(self._rise))
        self._size = size
        if not np.isfinite(self._rise):
            self._ceilings[:], self._rise, self._size = np.inf, 0.0, 0.0
        policy[:] = self._policy
        self._chains.of(policy).step(self.gamma, NOTHING, v, out)
        arrays = *self._arrays(), v, out, policy, self._ceilings, self._rise
        return self.parts.extremes(bellman.challenge.compiled, *arrays)


class Sharing(Sweeper):
    """Computes P v once for pairs with the same row, as when an action sets a level before chance moves it."""

    def __init__(self, rows: Rows, gamma: float, parts: Parts, codes: Ints, distinct: list[Ints]) -> None:
        super().__init__(rows, gamma, parts)
        _, indptr, indices = rows.pattern
        self._codes = codes
        self._chains = {
            part: Chain(indptr[pairs], indptr[1:][pairs], indices, rows.p, rows.ordered, Parts.whole(len(pairs)))
            for part, pairs in zip(parts.ranges, distinct, strict=True)
        }

    @classmethod
    def attempt(cls, rows: Rows, gamma: float, parts: Parts) -> Sharing | None:
        """None unless there are few more different rows than states."""
        codes, match = np.empty(rows.n_pairs, dtype=np.uint32), bellman.match_rows.compiled

        def distinct_in(part: tuple[int, int]) -> Ints | None:
            pairs = int(rows.offsets[part[1]] - rows.offsets[part[0]])
            distinct = np.empty(min(2 * rows.n_columns, pairs // 4, 2**28) + 1, dtype=rows.pattern[0].dtype)
            count = match(*part, *rows.pattern, rows.p.view(np.int64), codes, distinct)
            return distinct[:count] if count >= 0 else None

        found = [each for each in in_parallel(distinct_in, parts.ranges) if each is not None]
        return cls(rows, gamma, parts, codes, found) if len(found) == len(parts.ranges) else None

    def _fill(self, v: Floats, out: Floats, policy: Ints) -> tuple[float, float]:
        choose, offsets = bellman.greedy_by_code.compiled, self.rows.pattern[0]

        def fill_part(first: int, last: int) -> tuple[float, float]:
            chain = self._chains[first, last]
            futures = np.empty(len(chain.starts))
            chain.step(self.gamma, NOTHING, v, futures)
            return choose(first, last, offsets, self._codes, futures, self.rows.r, v, out, policy)

        return self.parts.extremes(fill_part)


def sweeper_for(rows: Rows, gamma: float, parts: Parts, chains: Chains) -> Sweeper:
    choices, length = rows.n_pairs / max(rows.n_states, 1), rows.n_entries / max(rows.n_pairs, 1)
    if choices >= 12 and length >= 2.5 and (sharing := Sharing.attempt(rows, gamma, parts)):
        return sharing
    return Skipping(rows, gamma, parts, chains) if choices >= 3 and length >= 5 else Sweeper(rows, gamma, parts)
