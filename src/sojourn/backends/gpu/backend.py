"""The GPU backend: vectors are CuPy arrays, and the rows stay on the card for as long as their model lives."""

from __future__ import annotations

import copy
from collections.abc import Callable
from functools import cache
from typing import Self

import numpy as np

from sojourn.backends.gpu.card import open_card
from sojourn.backends.gpu.costs import make_room
from sojourn.backends.gpu.evaluation import Evaluator
from sojourn.backends.gpu.greedy import Greedy
from sojourn.backends.gpu.launcher import FLOAT, Launcher
from sojourn.backends.gpu.matrix import Matrix, team_bits_for
from sojourn.backends.protocol import Backend, Effort, Sweep, Vector
from sojourn.kernels.arrays import Array
from sojourn.models.rows import Rows

_BATCH = 32  # sweeps between two looks at how relaxing goes
_MOST_BATCHES = 128
_CALM = 0.5  # the share of its peak to which the count of changed actions falls before evaluating is better


class GpuBackend:
    """See `Backend` for what each method does. `open_host` gives a backend on the CPU, for what is serial by nature."""

    small = False

    def __init__(self, rows: Rows, gamma: float, open_host: Callable[[], Backend]) -> None:
        card = open_card()
        make_room(card, rows)
        self.gamma, self.n_states, self.roundoff = float(gamma), rows.n_states, rows.roundoff
        self.choices = rows.n_pairs / rows.n_states
        self.relaxes = 1 < self.choices <= 16
        self._rows, self._card, self._host = rows, card, cache(open_host)
        self._launcher = Launcher(card, rows.indptr.dtype)
        self._matrix = Matrix.of(self._launcher, rows)
        self._greedy = Greedy(rows, self._matrix)
        self._evaluator = Evaluator(rows, self.gamma, self._matrix, self._host)
        self._r, self._entry_rewards = card.resident(rows.r, FLOAT), rows.rewards
        self._paid_host: Backend | None = None

    @property
    def r(self) -> Vector:
        return self._r

    def with_rewards(self, r: Vector) -> Self:
        twin = copy.copy(self)
        twin._r, twin._entry_rewards, twin._paid_host = r, None, None
        return twin

    def upload(self, array: Array) -> Vector:
        return self._card.upload(array, self._launcher.index if array.dtype.kind in "iu" else FLOAT)

    def download(self, vector: Vector) -> Array:
        return self._card.download(vector, np.dtype(np.int64) if vector.dtype.kind == "i" else vector.dtype)

    def zeros(self) -> Vector:
        return self._card.cupy.zeros(self.n_states)

    def extremes(self, vector: Vector) -> tuple[float, float]:
        return self._launcher.extremes(vector)[2:]

    def total(self, vector: Vector) -> float:
        return self._launcher.extremes(vector if vector.dtype == FLOAT else vector.astype(FLOAT)).first

    def greedy(self, v: Vector | None) -> Sweep:
        out, policy = self._launcher.empty(self.n_states), self._card.cupy.empty(self.n_states, self._launcher.index)
        self.back_up(v, out, policy, report=True)
        return Sweep(out, policy, *self._launcher.tally()[2:])

    def back_up(self, v: Vector | None, out: Vector, policy: Vector, report: bool) -> None:
        """Launch a greedy sweep, without waiting for it."""
        self._greedy.launch(self._r, self.gamma, v, out, policy, report)

    def propagate(self, policy: Vector, x: Vector) -> Vector:
        return self._matrix.under(policy).step(self.gamma, x, self._launcher.empty(len(x)))

    def evaluate(
        self, policy: Vector, rhs: Vector, tol: float, transpose: bool = False, effort: Effort = "full"
    ) -> Vector:
        return self._evaluator.evaluate(policy, rhs, tol, transpose, effort)

    def sweep_in_place(self, v: Vector) -> None:
        if self._paid_host is None:
            self._paid_host = self._host().with_rewards(self.download(self._r))
        values = self.download(v)
        self._paid_host.sweep_in_place(values)
        v[:] = self.upload(values)

    def relax(self, v: Vector, policy: Vector, tol: float) -> bool:
        """Plain sweeps, which the host need not wait for, while a wave of new actions runs through the states."""
        spare, peak = self._launcher.empty(len(v)), 0.0
        for _ in range(_MOST_BATCHES):
            before = policy.copy()
            for left in reversed(range(_BATCH // 2)):
                self.back_up(v, spare, policy, report=False)
                self.back_up(spare, v, policy, report=not left)
            change = self._launcher.tally()
            if change.size <= tol:
                return True
            switched = self.total(policy != before)
            peak = max(peak, switched)
            if switched <= _CALM * peak:
                break
        return False

    def advantages(self, high: Vector, low: Vector) -> tuple[Vector, float]:
        rows, launcher, matrix = self._rows, self._launcher, self._matrix
        weights = self._card.resident(rows.given, FLOAT)
        rewards = None if self._entry_rewards is None else self._card.resident(self._entry_rewards, FLOAT)
        out, bits = launcher.empty(rows.n_pairs), team_bits_for(self.choices, 0)
        offsets, states, _ = self._greedy.heats
        model = offsets, states, matrix.indptr, matrix.indices, weights, self._r, rewards, self.gamma
        count, wobble = len(offsets) - 1, float(rows.wobble)
        launcher.run("advantages", count, bits, bits, *model, high, low, wobble, out, launcher.report)
        return out, launcher.tally().high
