"""The compiled backend: Numba kernels on every core."""

from __future__ import annotations

import sys
from functools import cached_property
from typing import Self

import numpy as np

from sojourn.backends import linear
from sojourn.backends.chain import NOTHING, Chains
from sojourn.backends.evaluation import Evaluator
from sojourn.backends.host import NumpyBackend
from sojourn.backends.lookahead import look_ahead
from sojourn.backends.parts import Parts
from sojourn.backends.protocol import Effort, Sweep, Vector
from sojourn.backends.relaxing import Relaxer
from sojourn.backends.sweeps import Sweeper, sweeper_for
from sojourn.kernels.arrays import Floats, Ints
from sojourn.models.rows import Rows


class CpuBackend(NumpyBackend):
    """See `Backend` for what each method does."""

    small = False
    _steps = sys.maxsize

    def __init__(self, rows: Rows, gamma: float) -> None:
        super().__init__(rows, gamma)
        self.relaxes = self.choices <= 16  # else evaluating is far cheaper
        self._parts = Parts(rows.indptr.take(rows.offsets))
        self._chains = Chains(rows)
        self._evaluator = Evaluator(rows, self.gamma, self._chains)
        self._unexplored = rows.n_entries > rows.n_pairs  # where every move is certain, sweeps in place are as cheap
        self._latest: Floats | None = None  # values, from which to guess where the policy leads

    def with_rewards(self, r: Floats) -> Self:
        vars(self).pop("_sweeper", None)  # it holds bounds on q
        return super().with_rewards(r)

    @cached_property
    def _sweeper(self) -> Sweeper:
        return sweeper_for(self.rows, self.gamma, self._parts, self._chains)

    @cached_property
    def _relaxer(self) -> Relaxer:
        return Relaxer(self._evaluator.ordering)

    def greedy(self, v: Floats | None) -> Sweep:
        self._latest = v
        return self._sweeper.greedy(v)

    def propagate(self, policy: Ints, x: Floats) -> Floats:
        out = np.empty(len(x))
        self._chains.of(policy).step(self.gamma, NOTHING, x, out)
        return out

    def evaluate(
        self, policy: Ints, rhs: Floats, tol: float, transpose: bool = False, effort: Effort = "full"
    ) -> Vector:
        rhs = np.require(rhs, np.float64, ["C", "W"])  # any other layout would compile the kernels again
        low, high = self.extremes(rhs)
        size = max(-low, high)
        if not 0 < size < np.inf:
            return rhs.copy()
        if effort == "direct" or self.rows.n_states <= linear.DENSE_STATES:
            return super().evaluate(policy, rhs, tol, transpose, "direct")
        if effort == "careful" and (x := self._evaluator.factorised(policy, rhs, transpose)) is not None:
            return x
        x = None if transpose else self._evaluator.quickly(policy, rhs, size, tol)
        if x is not None or effort == "quick":
            return x
        return self._evaluator.slowly(policy, rhs, size, tol, transpose, self._latest)

    def relax(self, v: Floats, policy: Ints, tol: float) -> bool:
        self._latest = v
        if self._unexplored and self.gamma < 1 and not self._evaluator.ordering.one_way:
            self._unexplored = False
            if look_ahead(self._sweeper.greedy, self._chains, self.r, self.gamma, v, policy, tol):
                self._evaluator.reconsider()
                return False
        if self._evaluator.ordering.numbering is not None:
            self._chains.release()  # makes room for the renumbered copy
        return self._relaxer.relax(self.r, self.gamma, v, policy, tol, budget=self._evaluator.cost / self.choices)

    def advantages(self, high: Floats, low: Floats) -> tuple[Floats, float]:
        out = np.empty(self.rows.n_pairs)
        return out, max(self._parts.run(self._advantages, high, low, out))
