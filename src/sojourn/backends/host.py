"""The NumPy backend, for small models: it compiles nothing."""

from __future__ import annotations

import copy
from collections.abc import Callable
from functools import cached_property
from typing import Self

import numpy as np

from sojourn.backends import linear
from sojourn.backends.protocol import Effort, Sweep, Vector
from sojourn.kernels import compensated, relaxation
from sojourn.kernels.arrays import Array, Floats, Ints, segment_argmax, unsigned
from sojourn.models.rows import Rows

_JACOBI_STEPS = 30  # about what a sparse factorisation costs
_LOOKAHEAD = 15  # sweeps
_ABREAST = 20  # entries that the interpreter adds up while NumPy takes one from every row


class HostVectors:
    """What the backends share whose vectors are NumPy arrays over the states of `rows`."""

    rows: Rows

    @property
    def r(self) -> Floats:
        return self.rows.r

    def with_rewards(self, r: Floats) -> Self:
        twin = copy.copy(self)
        twin.rows = self.rows.with_rewards(r)
        return twin

    def upload(self, array: Array) -> Array:
        return unsigned(array.astype(self.rows.indices.dtype)) if array.dtype.kind in "iu" else array.astype(float)

    def download(self, vector: Array) -> Array:
        return vector.astype(np.int64) if vector.dtype.kind == "u" else vector

    def zeros(self) -> Floats:
        return np.zeros(self.rows.n_states)


class NumpyBackend(HostVectors):
    """See `Backend` for what each method does."""

    small = True
    _steps = 0  # picks the form of the kernels that the compiled backend shares: here, interpreted

    def __init__(self, rows: Rows, gamma: float) -> None:
        self.rows = rows
        self.gamma = float(gamma)
        self.n_states = rows.n_states
        self.roundoff = rows.roundoff
        self.choices = rows.n_pairs / rows.n_states
        self.relaxes = 1 < self.choices <= 16 and rows.n_states > linear.DENSE_STATES
        self._mixes_fast = True  # until Jacobi steps stall

    @cached_property
    def _expect(self) -> Callable[[Floats], Floats]:
        return self.rows.expectation()

    def extremes(self, vector: Floats) -> tuple[float, float]:
        return float(vector.min()), float(vector.max())

    def total(self, vector: Array) -> float:
        return float(vector.sum())

    def greedy(self, v: Floats | None) -> Sweep:
        q = self.r if v is None else self.r + self.gamma * self._expect(v)
        policy = segment_argmax(q, self.rows.offsets)
        values = q[policy]
        return Sweep(values, self.upload(policy), *self.extremes(values if v is None else values - v))

    def propagate(self, policy: Ints, x: Floats) -> Floats:
        return self.gamma * self._expect(x)[policy]

    def evaluate(
        self, policy: Ints, rhs: Floats, tol: float, transpose: bool = False, effort: Effort = "full"
    ) -> Vector:
        chain = self.rows.take(self.download(policy))
        if effort in ("quick", "full") and not transpose and not linear.factorises_cheaply(chain):
            x = self._jacobi(chain, rhs, tol) if self._mixes_fast else None
            self._mixes_fast = x is not None
            if x is not None or effort == "quick":
                return x
        return linear.factorised(chain, self.gamma, rhs, transpose)

    def _jacobi(self, chain: Rows, rhs: Floats, tol: float) -> Floats | None:
        expect = chain.expectation()

        def step(x: Floats) -> tuple[Floats, float, float]:
            out = rhs + self.gamma * expect(x)
            return out, *self.extremes(out - x)

        return linear.jacobi(step, rhs, self.gamma, tol, float(abs(rhs).max()), _JACOBI_STEPS, self.gamma < 1)

    def sweep_in_place(self, v: Floats) -> None:
        rows = self.rows
        sweep = relaxation.sweep_in_place.sized(max(self._steps, rows.n_entries))
        sweep(*rows.pattern, rows.p, rows.r, self.gamma, v)

    def relax(self, v: Floats, policy: Ints, tol: float) -> bool:
        """Value iteration, for about as long as one sparse factorisation takes."""
        x = v
        for _ in range(_LOOKAHEAD):
            x = np.maximum.reduceat(self.r + self.gamma * self._expect(x), self.rows.offsets[:-1])
        sweep = self.greedy(x)
        v[:], policy[:] = sweep.values, sweep.policy
        return max(-sweep.low, sweep.high) <= tol

    def advantages(self, high: Floats, low: Floats) -> tuple[Floats, float]:
        out = np.empty(self.rows.n_pairs)
        return out, self._advantages(0, self.rows.n_states, high, low, out)

    def _advantages(self, first: int, last: int, high: Floats, low: Floats, out: Floats) -> float:
        rows = self.rows
        per_entry = rows.rewards is not None
        rewards = rows.r if rows.rewards is None else rows.rewards
        abreast = not self._steps and rows.n_entries > _ABREAST * rows.longest
        loop = compensated.advantages_abreast if abreast else compensated.advantages.sized(self._steps)
        arrays = *rows.pattern, rows.given, rewards, per_entry, self.gamma, high, low, rows.wobble, out
        return float(loop(first, last, *arrays))
