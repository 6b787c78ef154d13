"""The one internal form of every finite model: a sparse row of outcomes per state-action pair."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from sojourn.kernels.arrays import (
    UNIT_ROUNDOFF,
    Array,
    Floats,
    Ints,
    Mask,
    frozen,
    gather,
    index_type,
    owners,
    segment_sums,
    unsigned,
)
from sojourn.kernels.compensated import exact_sums

SMALL_PRODUCT = 2000  # entries, below which NumPy does the work and a model is spared the import of SciPy
LEAST_FLOAT = 5e-324  # stands in for a smaller number, whose sign matters without a discount


@dataclass(frozen=True, eq=False)
class Rows:
    """State s owns pairs `offsets[s]:offsets[s + 1]`, and a pair owns entries `indptr[pair]:indptr[pair + 1]`.

    Entry k leads to state `indices[k]` with probability `p[k]`. A row may name a successor more than once. In a
    validated model every state has a pair, every pair has an entry, and every `p` is positive. Numbers are float64,
    or `Fraction`s in object arrays for rational arithmetic. The arrays are made read-only, not copied.

    The true probabilities are `given` over its exact row sums, and the true reward of a pair is the mean of
    `rewards` under them, or else `r`. `p` and `r` match those to within `roundoff`.
    """

    offsets: Ints
    indptr: Ints
    indices: Ints
    p: Array
    r: Array  # expected reward per pair
    given: Array  # the same array as p unless rows had to be rescaled
    rewards: Array | None = None  # per entry, where the reward depends on the outcome
    ordered: bool = False  # whether successors are known to increase strictly along every row
    wobble: float = 0.0  # the relative error of `given`, where it was computed rather than given
    first_state: int = 0  # with `all_states`, places a block of consecutive states within a larger model
    all_states: int | None = None

    def __post_init__(self) -> None:
        kind = index_type(max(len(self.indices), len(self.indptr), self.n_columns))
        for name in ("offsets", "indptr", "indices"):
            object.__setattr__(self, name, frozen(np.ascontiguousarray(getattr(self, name), dtype=kind)))
        for array in (self.p, self.r, self.given, self.rewards):
            if array is not None:
                frozen(array)

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_negated"}

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__dict__.update(state)
        self.__post_init__()  # copies and pickles come back writable

    @property
    def n_states(self) -> int:
        return len(self.offsets) - 1

    @property
    def n_columns(self) -> int:
        return self.all_states or self.n_states

    @property
    def n_pairs(self) -> int:
        return len(self.indptr) - 1

    @property
    def n_entries(self) -> int:
        return len(self.indices)

    @property
    def rational(self) -> bool:
        return bool(self.p.dtype == object)

    @cached_property
    def longest(self) -> int:
        """The most entries in any row."""
        return int(np.diff(self.indptr).max(initial=0))

    @property
    def roundoff(self) -> float:
        """A computed r + gamma P v - v is off by at most this times |r| + gamma P|v| + |v|."""
        return (3 * self.longest + 20) * UNIT_ROUNDOFF + 2 * self.wobble

    @property
    def slack(self) -> float:
        """The absolute error that `wobble` leaves in any of `r`, underflow of the probabilities included."""
        if not self.wobble:
            return 0.0
        lost = self.longest * LEAST_FLOAT * float(abs(self.entry_rewards()).max())
        return 2 * self.wobble * float(self.reward_sizes().max()) + 2 * lost

    @property
    def pattern(self) -> tuple[Ints, Ints, Ints]:
        """`offsets`, `indptr` and `indices` as kernels take them."""
        return unsigned(self.offsets), unsigned(self.indptr), unsigned(self.indices)

    def pair_states(self) -> Ints:
        """The state that owns each pair."""
        return owners(self.offsets)

    def entry_pairs(self) -> Ints:
        """The pair that owns each entry."""
        return owners(self.indptr)

    def entry_rewards(self) -> Array:
        return np.repeat(self.r, np.diff(self.indptr)) if self.rewards is None else self.rewards

    def reward_sizes(self) -> Array:
        """The expected absolute reward of each pair: the scale at which its input was rounded."""
        return abs(self.r) if self.rewards is None else segment_sums(self.p * abs(self.rewards), self.indptr)

    def matrix(self) -> Any:
        """A SciPy CSR view of shape (pairs, states). It shares the read-only arrays and may hold duplicates."""
        from scipy import sparse

        return sparse.csr_array((self.p, self.indices, self.indptr), shape=(self.n_pairs, self.n_columns), copy=False)

    def expect(self, v: Array) -> Array:
        """P v: the mean of `v` over the successors of each pair."""
        return self.expectation()(v)

    def expectation(self) -> Callable[[Array], Array]:
        """`expect` as a function, which saves its set-up over many calls."""
        if self.rational or self.n_entries < SMALL_PRODUCT:
            return lambda v: np.add.reduceat(self.p * v[self.indices], self.indptr[:-1])
        return self.matrix().__matmul__

    def touching(self, states: Mask) -> Mask:
        """The pairs that may lead into `states`."""
        return np.logical_or.reduceat(states[self.indices], self.indptr[:-1])

    def with_rewards(self, r: Array) -> Rows:
        """The same moves, paying `r` per pair."""
        return replace(self, r=r, rewards=None)

    def negated(self) -> Rows:
        """Made once, so that a GPU finds the same rewards resident at the next solve."""
        return self._negated

    @cached_property
    def _negated(self) -> Rows:
        return replace(self, r=0 - self.r, rewards=None if self.rewards is None else 0 - self.rewards)

    def take(self, pairs: Ints, offsets: Ints | None = None, moves: tuple[Any, Any] | None = None) -> Rows:
        """The chosen pairs grouped by new `offsets`; by default one per state, which is the chain of a policy.

        Each -1 among `pairs` is a new pair with one certain outcome; `moves` has their successors and rewards.
        """
        new = pairs < 0
        indptr, entries = gather(self.indptr, pairs, new)
        places = indptr[:-1][new]
        successors, paid = moves or (0, 0)

        def pick(values: Array, chosen: Ints, holes: Array, filling: Any) -> Array:
            picked = values.take(chosen, mode="clip") if len(values) else np.empty(len(chosen), values.dtype)
            picked[holes] = filling
            return picked

        p = pick(self.p, entries, places, 1)
        return replace(
            self,
            offsets=np.arange(len(pairs) + 1) if offsets is None else offsets,
            indptr=indptr,
            indices=pick(self.indices, entries, places, successors),
            p=p,
            r=pick(self.r, pairs, new, paid),
            given=p if self.given is self.p else pick(self.given, entries, places, 1),
            rewards=None if self.rewards is None else pick(self.rewards, entries, places, paid),
        )

    def row_sums(self) -> Floats:
        """The sum of `given` in each row, empty ones included."""
        if self.n_entries < SMALL_PRODUCT:
            return segment_sums(self.given, self.indptr)
        from scipy import sparse

        # With every entry in one column, the product jumps about in no vector. It beats NumPy's sums on short rows.
        column = np.zeros(self.n_entries, dtype=self.indices.dtype)
        return sparse.csr_array((self.given, column, self.indptr), shape=(self.n_pairs, 1), copy=False) @ np.ones(1)

    def scaled(self, sums: Floats | None = None) -> Rows:
        """Derive `p` and `r` from `given` and `rewards`. Rows that sum to one as nearly as floats can are shared."""
        sums = self.row_sums() if sums is None else sums
        off = max(sums.max(initial=1.0) - 1, 1 - sums.min(initial=1.0))
        p = self.given
        if off > 8 * UNIT_ROUNDOFF and off > (self.longest + 8) * UNIT_ROUNDOFF:
            p = self.given / np.repeat(sums, np.diff(self.indptr))
            np.maximum(p, LEAST_FLOAT, out=p)
        return replace(self, p=p, r=self.r if self.rewards is None else self._mean_rewards(p, self.rewards, sums))

    def _mean_rewards(self, p: Floats, rewards: Floats, sums: Floats) -> Floats:
        least, most = (extreme.reduceat(rewards, self.indptr[:-1]) for extreme in (np.minimum, np.maximum))
        with np.errstate(over="ignore", invalid="ignore"):
            means = np.clip(segment_sums(p * rewards, self.indptr), least, most)
            cancelling = np.flatnonzero((least < 0) & (most > 0))
            steps = 4 * len(cancelling) * self.n_entries // max(self.n_pairs, 1)
            exact_sums.sized(steps)(unsigned(self.indptr), self.given, rewards, cancelling, means)
            means[cancelling] /= sums[cancelling]
            largest = np.maximum(-least, most)
            in_range = abs(means) * np.minimum(sums, 1) / np.maximum(largest, 1) > 1e-280
            extreme = np.flatnonzero((least < most) & ~(in_range & np.isfinite(means)))
            if len(extreme):
                means[extreme] = np.clip(self._extreme_means(extreme, rewards, sums), least[extreme], most[extreme])
        return means

    def _extreme_means(self, pairs: Ints, rewards: Floats, sums: Floats) -> Floats:
        """The means of rows in which a product may underflow or overflow, with the exponents kept apart."""
        indptr, entries = gather(self.indptr, pairs)
        (weights, shifts), (values, powers), (mass, unit) = map(
            np.frexp, (self.given[entries], rewards[entries], sums[pairs])
        )
        powers = np.where(values == 0, -3000, powers + shifts)
        scale = np.maximum.reduceat(powers, indptr[:-1]) - 950
        values, totals = np.ldexp(values, powers - np.repeat(scale, np.diff(indptr))), np.empty(len(pairs))
        starts = unsigned(indptr.astype(self.indptr.dtype))
        exact_sums.sized(4 * len(entries))(starts, frozen(weights), frozen(values), np.arange(len(pairs)), totals)
        return np.sign(totals) * np.maximum(abs(np.ldexp(totals / mass, scale - unit)), LEAST_FLOAT)
