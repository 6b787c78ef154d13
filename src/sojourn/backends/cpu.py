"""The compiled backend: Numba kernels on every core."""

from __future__ import annotations

import sys
from functools import cached_property

import numpy as np

from sojourn.backends import linear
from sojourn.backends.blocks import Schedule, packed
from sojourn.backends.host import NumpyBackend
from sojourn.backends.krylov import Factored
from sojourn.backends.parts import Parts
from sojourn.backends.protocol import Effort, Sweep
from sojourn.kernels import bellman, triangular
from sojourn.kernels.arrays import Floats, Ints
from sojourn.models.rows import Rows

P = {"lump": 0.9, "budget": 400, "patience": 30}


class CpuBackend(NumpyBackend):
    """See `Backend` for what each method does."""

    small = False

    def __init__(self, rows: Rows, gamma: float) -> None:
        super().__init__(rows, gamma)
        self.relaxes = self.choices <= 16
        self._parts = Parts(rows.indptr.take(rows.offsets))
        self._latest: Floats | None = None  # values, from which to guess where the policy leads

    @property
    def _steps(self) -> int:
        return sys.maxsize

    @cached_property
    def _schedule(self) -> Schedule:
        return Schedule(self.rows)

    def greedy(self, v: Floats | None) -> Sweep:
        rows = self.rows
        offsets = rows.pattern[0]
        out, policy = np.empty(rows.n_states), np.empty(rows.n_states, dtype=offsets.dtype)
        if v is None:
            low, high = self._parts.extremes(bellman.myopic.compiled, offsets, rows.r, out, policy)
        else:
            arrays = *rows.pattern, rows.p, rows.ordered, rows.r, self.gamma, v, out, policy
            low, high = self._parts.extremes(bellman.greedy.compiled, *arrays)
        self._latest = v
        return Sweep(out, policy, low, high)

    def _step(
        self, rows: Rows, policy: Ints, rhs: Floats, weight: float, x: Floats, out: Floats
    ) -> tuple[float, float]:
        arrays = *rows.pattern[1:], rows.p, rows.ordered, policy, self.gamma, rhs, weight, x, out
        return self._policy_parts.extremes(bellman.step.compiled, *arrays)

    @cached_property
    def _policy_parts(self) -> Parts:
        rows = self.rows
        return Parts((rows.indptr.take(rows.offsets) / self.choices).astype(np.int64))

    def propagate(self, policy: Ints, x: Floats) -> Floats:
        out = np.empty(len(x))
        self._step(self.rows, policy, x, 0.0, x, out)
        return out

    def evaluate(
        self, policy: Ints, rhs: Floats, tol: float, transpose: bool = False, effort: Effort = "full"
    ) -> Floats | None:
        low, high = self.extremes(rhs)
        size = max(-low, high)
        if not 0 < size < np.inf:
            return rhs.copy()
        if effort == "direct" or self.rows.n_states <= linear.DENSE_STATES:
            return linear.factorised(packed(self.rows, policy), self.gamma, rhs, transpose)
        if self._mixes_fast and not transpose:
            x = self._jacobi(policy, rhs, size, tol)
            if x is not None:
                return x
            self._mixes_fast = False
        return None if effort == "quick" else self._krylov(policy, rhs, size, tol, transpose)

    def _jacobi(self, policy: Ints, rhs: Floats, size: float, tol: float) -> Floats | None:
        rows, steps, buffers = self.rows, 0, (np.empty(len(rhs)), np.empty(len(rhs)))

        def step(x: Floats) -> tuple[Floats, float, float]:
            nonlocal rows, policy, steps
            steps += 1
            if steps == P.get("pack", 1) and self.choices > 2:
                rows, policy = packed(rows, policy), np.arange(len(policy), dtype=policy.dtype)
            out = buffers[steps % 2]
            return out, *self._step(rows, policy, rhs, 1.0, x, out)

        return linear.jacobi(step, rhs, self.gamma, tol, size, P["patience"], self.gamma < 1)

    def _krylov(self, policy: Ints, rhs: Floats, size: float, tol: float, transpose: bool) -> Floats:
        order = self._schedule.order(policy, self._latest)
        if self._schedule.agreement < 0.8 and self._schedule.certainty > 0.9:
            triangular.follow_flow.compiled(*self.rows.pattern[1:], self.rows.p, policy, order)
        x, done = Factored(self.rows, self.gamma, policy, order, P["lump"], transpose).solve(rhs, size, tol, 50)
        if not done:
            x, done = Factored(self.rows, self.gamma, policy, order, 0.0, transpose).solve(rhs, size, tol, 200)
        return x

    def relax(self, v: Floats, policy: Ints, tol: float) -> bool:
        settled = self._schedule.relax(self.r, self.gamma, v, policy, tol, P["budget"] / self.choices)
        self._latest = v
        return settled

    def advantages(self, high: Floats, low: Floats) -> tuple[Floats, float]:
        out = np.empty(self.rows.n_pairs)
        return out, max(self._parts.run(self._advantages, high, low, out))
