"""The MPI backend: the CPU's kernels on each rank's own rows, and PETSc for what ties the ranks together."""

from __future__ import annotations

import math
from functools import cached_property
from typing import Self

import numpy as np

from sojourn.backends import linear
from sojourn.backends.chain import NOTHING, Chains
from sojourn.backends.host import HostVectors
from sojourn.backends.mpi.halo import halo_for
from sojourn.backends.mpi.krylov import Krylov, user_chose_solver
from sojourn.backends.mpi.world import world
from sojourn.backends.parts import Parts
from sojourn.backends.protocol import Effort, Sweep, Vector
from sojourn.backends.striding import Strides
from sojourn.backends.sweeps import Sweeper, sweeper_for
from sojourn.kernels import compensated
from sojourn.kernels.arrays import Array, Floats, Ints, frozen
from sojourn.models.rows import Rows

_KRYLOV_STEPS = 200  # about what assembling a matrix and solving with it cost, in Jacobi steps
_SWEEPS = 20  # in a round of relaxing: about as dear as a few Krylov steps
_FIRST_ROUNDS = 12  # before any evaluation: that of a policy which goes round in circles is the dearest
_CALM = 0.02  # of the busiest round: with fewer changes of action, evaluating is better


class MpiBackend(HostVectors):
    """Vectors are NumPy arrays over this rank's states, and a policy holds positions among this rank's pairs.

    `rows` is the rank's block, which may be empty. All ranks make the same calls. See `Backend` for what each does.
    """

    small = False

    def __init__(self, rows: Rows, gamma: float) -> None:
        self._world = world()
        shapes = self._world.each((rows.n_states, rows.n_pairs, rows.n_entries, rows.roundoff, user_chose_solver()))
        counts, pairs, entries, roundoffs, chosen = zip(*shapes, strict=True)
        self.gamma, self.n_states, self.roundoff = float(gamma), sum(counts), max(roundoffs)
        self.choices = sum(pairs) / self.n_states
        self._mixes_fast = not any(chosen)
        self.relaxes = 1 < self.choices <= 16 and not any(chosen)
        self._busiest = 0.0  # the most changes of action in any round of relaxing
        self._halo = halo_for(rows, list(counts), sum(entries))
        self._room = self._halo.room()
        self._krylov = Krylov(rows, self.gamma, self.n_states, self.roundoff)
        self.rows = self._halo.rows
        self._parts, self._chains = Parts(rows.indptr.take(rows.offsets)), Chains(self.rows)

    def close(self) -> None:
        """Free what PETSc holds for this backend and its twins."""
        self._krylov.release()
        self._halo.release()

    def with_rewards(self, r: Floats) -> Self:
        vars(self).pop("_sweeper", None)  # it holds bounds on q
        return super().with_rewards(r)

    @cached_property
    def _sweeper(self) -> Sweeper:
        return sweeper_for(self.rows, self.gamma, self._parts, self._chains)

    def _spread(self, own: Floats, room: Floats | None = None) -> Floats:
        return self._halo.spread(np.require(own, np.float64, ["C", "W"]), self._room if room is None else room)

    def extremes(self, vector: Floats) -> tuple[float, float]:
        return self._world.extremes(float(vector.min(initial=math.inf)), float(vector.max(initial=-math.inf)))

    def total(self, vector: Array) -> float:
        return self._world.total(float(vector.sum()))

    def greedy(self, v: Floats | None) -> Sweep:
        """The sweeper's own extremes are of no use: it takes the first entries that it is given for its states'."""
        sweep = self._sweeper.greedy(None if v is None else self._spread(v))
        return Sweep(sweep.values, sweep.policy, *self.extremes(sweep.values if v is None else sweep.values - v))

    def propagate(self, policy: Ints, x: Floats) -> Floats:
        out = np.empty(len(x))
        self._chains.of(policy).step(self.gamma, NOTHING, self._spread(x), out)
        return out

    def evaluate(
        self, policy: Ints, rhs: Floats, tol: float, transpose: bool = False, effort: Effort = "full"
    ) -> Vector:
        rhs = np.require(rhs, np.float64, ["C", "W"])
        low, high = self.extremes(rhs)
        size = max(-low, high)
        if not 0 < size < math.inf:
            return rhs.copy()
        if self._mixes_fast and effort in ("quick", "full") and not transpose:
            step = Strides(self._chains, policy, self.gamma, rhs, self._spread, self._world.pooled)
            patience = max(_KRYLOV_STEPS, self.choices)  # steps that cost less than one greedy sweep need no better way
            if (x := linear.jacobi(step, rhs, self.gamma, tol, size, patience, self.gamma < 1)) is not None:
                return x
            self._mixes_fast = False
        return None if effort == "quick" else self._krylov.solve(policy, rhs, tol, transpose, effort)

    def sweep_in_place(self, v: Floats) -> None:
        """Never reached: a solve across ranks refuses method="gauss_seidel" before it starts."""
        raise NotImplementedError("A sweep in the order of the states is serial.")

    def relax(self, v: Floats, policy: Ints, tol: float) -> bool:
        """Plain sweeps while many states change their action, but not for much longer than evaluating has taken."""
        for _ in range(_FIRST_ROUNDS + self._krylov.steps // 4):
            sweep = self.greedy(v)
            for _ in range(_SWEEPS):
                sweep = self.greedy(sweep.values)
            switched = self.total(sweep.policy != policy)
            v[:], policy[:], self._busiest = sweep.values, sweep.policy, max(self._busiest, switched)
            if (settled := max(-sweep.low, sweep.high) <= tol) or switched <= _CALM * self._busiest:
                return settled
        return False

    def advantages(self, high: Floats, low: Floats) -> tuple[Floats, float]:
        rows, seen = self.rows, (self._spread(high), self._spread(low, self._halo.room()))
        offsets, indptr, indices = rows.pattern
        first, out = rows.first_state, np.empty(rows.n_pairs)
        offsets = frozen(np.pad(offsets, (first, 0)))  # so that a state's number is also its place in the vectors
        rewards = (rows.r, False) if rows.rewards is None else (rows.rewards, True)
        arrays = offsets, indptr, indices, rows.given, *rewards, self.gamma, *seen, rows.wobble, out

        def part(start: int, stop: int) -> float:
            return float(compensated.advantages.compiled(first + start, first + stop, *arrays))

        return out, self._world.largest(max(self._parts.run(part)))
