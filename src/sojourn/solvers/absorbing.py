"""Total reward until the end, where never ending is worth minus infinity.

The rows have `ends`: states whose pairs are all free loops. From every other state some policy surely reaches one.
"""

from __future__ import annotations

import math

import numpy as np

from sojourn.backends.protocol import Backend, Vector
from sojourn.graph.reach import Graph
from sojourn.kernels.arrays import UNIT_ROUNDOFF, Ints, Mask
from sojourn.models.rows import Rows
from sojourn.solvers.answer import Answer, Target
from sojourn.solvers.progress import Progress
from sojourn.solvers.search import Search

_FIRST_GUESS = 100.0  # of the expected number of steps, until one is computed
_CEILING_STEPS = 200


class Wandering(Exception):
    """A hasty search met a policy that takes too long to end for any bound."""


def ends_of(graph: Graph) -> Mask:
    return ~graph.any_pair(~graph.loops | (graph.rows.r != 0))


def terminating_policy(graph: Graph, ends: Mask) -> Ints:
    policy = graph.rows.offsets[:-1].astype(np.int64)
    if graph.rows.n_pairs > graph.rows.n_states:
        graph.steer(policy, ends)
    return policy


def mend(rows: Rows, ends: Mask, policy: Ints, proper: Ints) -> Ints:
    """`policy` where it may reach an end, and the terminating `proper` elsewhere. The mixture terminates."""
    if np.array_equal(policy, proper):
        return policy
    chosen = np.zeros(rows.n_pairs, dtype=bool)
    chosen[policy] = True
    arrives = Graph(rows, chosen).reaching(ends)
    return policy if arrives.all() else np.where(arrives, policy, proper)


class Absorbing:
    """Searches and proofs for one set of moves, under whichever rewards the backend holds."""

    def __init__(self, rows: Rows, backend: Backend, hasty: bool = False) -> None:
        self._hasty = hasty
        graph = Graph(rows)
        self._rows, self._ends = rows, ends_of(graph)
        self._backend = backend
        self._policy = backend.upload(terminating_policy(graph, self._ends))
        self._live = backend.upload(~self._ends)
        self._horizon = _FIRST_GUESS
        self._chain_steps: tuple[Vector, float] | None = None
        self._may_circle = backend.choices > 1 and graph.pruned(~graph.pairs_of(self._ends)).any()

    def _guard(self, policy: Vector, proper: Vector) -> Vector:
        backend = self._backend
        if not self._may_circle:
            return policy
        chosen = backend.download(policy)
        mended = mend(self._rows, self._ends, chosen, backend.download(proper))
        return policy if mended is chosen else backend.upload(mended)

    def converge(
        self, backend: Backend, method: str, target: Target, progress: Progress, slack: float, guess: Vector = None
    ) -> Answer:
        """Search until the bound meets the target, or float64 can do no better."""
        if guess is None and backend.choices == 1 and method == "auto" and not backend.small:
            guess = self._one_solve(backend, target)
        search = Search(backend, method, guess, self._policy, self._guard, slack)
        if search.gap == 0 and search.noise == 0 and search.policy() is search.sweep.policy:
            return Answer(search.v, search.sweep.policy, 0.0, 1)
        if guess is None:
            search.start_from(self._policy)
        while True:
            largest = max(-search.extremes[0], search.extremes[1])
            wanted = 0.99 * target.allowance(largest)
            reach = 4 * (search.gap + search.noise)
            if reach * self._horizon <= wanted:
                if backend.small and search.evaluates:
                    search.polish()
                bound = self._enclose(backend, search, slack)
                if bound <= wanted:
                    break
                if self._hasty and not bound < math.inf:
                    raise Wandering
                self._horizon = 2 * max(self._horizon, bound / reach if bound < math.inf else 500 * self._horizon)
            if self._hasty and search.struggles:
                raise Wandering
            progress.show(f"Solving: iteration {search.iterations}, residual {search.gap:.1e}")
            if not search.advance(0.2 * wanted / self._horizon):
                bound = self._enclose(backend, search, slack)
                break
        self._policy = search.policy()
        return Answer(search.v * self._live, self._policy, bound, search.iterations, search.too_slow)

    def _steps(self, backend: Backend, policy: Vector) -> tuple[Vector, float]:
        """As `expected_steps`. A chain has the same under all rewards."""
        found = self._chain_steps or expected_steps(backend, policy, self._live)
        if backend.choices == 1:
            self._chain_steps = found
        return found

    def _one_solve(self, backend: Backend, target: Target) -> Vector:
        """A chain's values. Its steps say how small the residual must be, and Krylov methods gain by not stopping."""
        policy, r = self._policy, backend.r[self._policy]
        low, high = backend.extremes(r)
        size, level = max(-low, high), low if -low > high else high
        if size == 0:
            return backend.zeros()
        steps, progress = self._steps(backend, policy)
        if progress > 0:
            self._horizon = backend.extremes(steps)[1] / progress / 2
        even = backend.extremes(r - level * self._live) == (0, 0)
        v = level * steps if even else backend.evaluate(policy, r, 0.1 * size)
        low, high = backend.extremes(v)
        largest = max(-low, high)
        tol = max(0.05 * target.allowance(largest) / self._horizon, backend.roundoff * largest)
        return v + backend.evaluate(policy, r + backend.propagate(policy, v) - v, tol)

    def _enclose(self, backend: Backend, search: Search, slack: float) -> float:
        """A bound on how far v is below the optimum, and above the value of the search's policy.

        If w >= 0 and w - P w >= c > 0 outside the ends, the policy terminates within w / c expected steps, and
        loses at most the residual in each. Any U >= TU lies above every terminating policy; one is found by paying
        a small bonus per step, which makes the search prefer the longest of the nearly tied ways to the end.
        """
        v, policy = search.v, search.policy()
        if not search.noise < math.inf:
            return math.inf
        steps, progress = self._steps(backend, policy)
        if not progress > 0:
            return math.inf
        longest = backend.extremes(steps)[1] / progress
        low, high = backend.extremes(search.residual(policy, v))
        stray = self._stray(v)
        below = (search.noise - min(low, 0.0)) * longest + stray
        if backend.choices == 1:
            return max(below, (search.noise + high) * longest + stray) * (1 + 8 * UNIT_ROUNDOFF)
        bonus = 3 * (max(search.sweep.high, -low) + search.noise)
        paid = backend.r + bonus * backend.upload(np.repeat(~self._ends, np.diff(self._rows.offsets)))
        ceiling = Search(backend.with_rewards(paid), "auto", v + bonus * steps, policy, self._guard, slack)
        for _ in range(_CEILING_STEPS):
            if ceiling.sweep.high + ceiling.noise <= bonus:
                above = backend.extremes(ceiling.v - v)[1] + self._stray(ceiling.v)
                return max(below, above) * (1 + 8 * UNIT_ROUNDOFF)
            if ceiling.noise > bonus or not ceiling.advance(bonus):
                break
        return math.inf

    def _stray(self, v: Vector) -> float:
        """How far v is from 0 at the ends. Evaluations should leave nothing there, and no residual would show it."""
        low, high = self._backend.extremes(v - v * self._live)
        return max(-low, high)


def expected_steps(backend: Backend, policy: Vector, live: Vector) -> tuple[Vector, float]:
    """Rough expected numbers of steps w, and a c with w - P w >= c in every live state; 0 if none is found."""
    steps = backend.evaluate(policy, live, 0.05) * live
    least, most = backend.extremes(steps)
    _, shortfall = backend.extremes(live + backend.propagate(policy, steps) - steps)
    progress = 1 - shortfall - 1.01 * backend.roundoff * (2 * most + 2)
    return steps, progress if least >= 0 and progress > 0.1 else 0.0
