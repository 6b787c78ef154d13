"""Solving (I - gamma P) x = rhs for one policy on the CPU, by the cheapest method that is seen to work."""

from __future__ import annotations

import math
from functools import cached_property

import numpy as np

from sojourn.backends import linear
from sojourn.backends.chain import Chain, Chains
from sojourn.backends.krylov import Factored
from sojourn.backends.ordering import Ordering
from sojourn.backends.striding import Strides
from sojourn.graph.dissection import affordable_dissection
from sojourn.kernels import envelope, triangular
from sojourn.kernels.arrays import Floats, Ints
from sojourn.models.rows import Rows

_KRYLOV_STEPS = 35  # about what a Krylov solve costs in Jacobi steps, on short rows
_WORTH_COMPACTING = 6  # Jacobi steps per policy
_EARNED_GRACE = 12  # steps before they are judged, once they have worked: a few states may hold out at first
_MANY_PRODUCTS = 30  # a Krylov solve that takes more is worth a fresh order
_KRYLOV_SETUP = 1e6  # and what it costs at the least, in multiplications
_LUMPING = 0.9  # all of the fill would be best for the smoothest errors, but is unstable
_MANY_ACTIONS = 16
_ALWAYS_FACTORISED = 3000  # states, whose LU is within `_LU_WORK` even when it is full
_LU_WORK = 1e10  # multiplications: some seconds
_LU_CELLS = 5e7


class Evaluator:
    """Jacobi steps while the chain mixes fast; then elimination if its moves stay near the diagonal; then BiCGStab."""

    def __init__(self, rows: Rows, gamma: float, chains: Chains) -> None:
        self._rows, self._gamma, self._chains = rows, gamma, chains
        self._mixes_fast, self._grace = True, 3
        self.cost = math.inf  # of the last Krylov solve, in steps of one policy
        self._order: tuple[Ints, bool] | None = None  # and whether the model is smooth along it
        self._kept: tuple[bool, Factored] | None = None  # a model with one policy is factored once

    @cached_property
    def ordering(self) -> Ordering:
        return Ordering(self._rows)

    def factorised(self, policy: Ints, rhs: Floats, transpose: bool) -> Floats | None:
        """Sparse LU, or None if it would fill in too much. It cannot be interrupted, so its work is counted first."""
        chain = self._rows.take(policy.astype(np.int64))
        if chain.n_states <= _ALWAYS_FACTORISED:
            return linear.factorised(chain, self._gamma, rhs, transpose)
        found = affordable_dissection(chain, None, _LU_WORK, _LU_CELLS)
        return found and linear.factorised(chain, self._gamma, rhs, transpose, found[0].order)

    def quickly(self, policy: Ints, rhs: Floats, size: float, tol: float) -> Floats | None:
        if self._mixes_fast and (x := self._jacobi(policy, rhs, size, tol)) is not None:
            return x
        self._mixes_fast = False
        return self._eliminate(self._chains.of(policy), rhs)

    def _jacobi(self, policy: Ints, rhs: Floats, size: float, tol: float) -> Floats | None:
        step = Strides(self._chains, policy, self._gamma, rhs)
        long_rows = min(max(1.0, self._rows.n_entries / self._rows.n_pairs / 20), 3.0)  # only Jacobi vectorises
        x = linear.jacobi(step, rhs, self._gamma, tol, size, _KRYLOV_STEPS * long_rows, self._gamma < 1, self._grace)
        if x is not None and step.count >= _WORTH_COMPACTING:
            self._chains.compact()
            self._grace = _EARNED_GRACE
        return x

    def reconsider(self) -> None:
        """The policy has changed so much that Jacobi steps deserve another try."""
        self._mixes_fast = True

    def _eliminate(self, chain: Chain, rhs: Floats) -> Floats | None:
        n = len(rhs)
        entries, cells = n * self._rows.n_entries / self._rows.n_pairs, np.empty(n + 1, dtype=np.int64)
        still = np.empty(n, dtype=bool)
        limits = max(12 * (entries + 4 * n), _KRYLOV_SETUP), max(entries + 6 * n, _KRYLOV_SETUP / 10)
        if not envelope.plan.compiled(*chain.arrays[:3], *limits, cells, still):
            return None
        x = rhs.copy()
        envelope.solve.compiled(*chain.arrays, self._gamma, cells, still, x)
        return x

    def slowly(self, policy: Ints, rhs: Floats, size: float, tol: float, transpose: bool, v: Floats | None) -> Floats:
        """`v` hints at where the policy leads. If nothing converges, the result is one step of value iteration."""
        rows, chain = self._rows, self._chains.of(policy)
        if self._kept is None or self._kept[0] != transpose:
            self._kept = None
            order, smooth = self._order = self._order or self._choose_order(chain, policy, v)
            self._kept = transpose, Factored(chain, self._gamma, order, _LUMPING * smooth, transpose)
        x, products = self._kept[1].solve(rhs, size, tol, patience=50)
        self.cost = math.inf if x is None else 10 + 2.5 * products
        if rows.n_pairs > rows.n_states or x is None:
            self._kept = None
            if products > _MANY_PRODUCTS or rows.n_pairs <= _MANY_ACTIONS * rows.n_states:
                self._order = None
        if x is not None:
            return x
        order = np.empty(rows.n_states, dtype=policy.dtype)
        triangular.follow_flow.compiled(*chain.arrays, order)
        x, _ = Factored(chain, self._gamma, order, 0.0, transpose).solve(rhs, size, tol, patience=300)
        if x is None:
            x = self.factorised(policy, rhs, transpose)
        return rhs.copy() if x is None else x

    def _choose_order(self, chain: Chain, policy: Ints, v: Floats | None) -> tuple[Ints, bool]:
        rows = self._rows
        if rows.n_pairs <= _MANY_ACTIONS * rows.n_states:
            ordering = self.ordering
        else:  # among many actions, the others say little about where this one leads
            ordering = Ordering(rows.take(policy.astype(np.int64)))
            policy = ordering.rows.pattern[0][:-1]
        order, nearly_certain = ordering.for_policy(policy, v)
        if nearly_certain:
            triangular.follow_flow.compiled(*chain.arrays, order)
        return order, ordering.smooth
