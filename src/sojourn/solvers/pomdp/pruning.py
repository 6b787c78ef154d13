"""One exact backup of a set of alpha vectors, by incremental pruning."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from sojourn.kernels.arrays import Floats, Ints
from sojourn.kernels.convex import prune
from sojourn.solvers.pomdp.problem import Problem

_ALLOWANCE = 1e-11  # share of the values by which a vector that is dropped may still be best somewhere
_MOST_CELLS = 20_000_000


class Stage(NamedTuple):
    """The value function with some steps left. `error` bounds its distance from the optimum and from its policy's."""

    vectors: Floats
    actions: Ints
    error: float


class TooMany(Exception):
    """The backup would take more work or memory than it was allowed."""


def step_back(problem: Problem, stage: Stage, steps: int, show: Callable[[], None]) -> Stage:
    """The stage one step before `stage`, within about `steps` inner steps."""
    pruner = _Pruner(problem, steps, show)
    sets, losses = zip(*(pruner.sum_over_observations(stage.vectors, a) for a in range(problem.n_actions)), strict=True)
    vectors, actions = np.concatenate(sets), np.repeat(np.arange(problem.n_actions), [len(each) for each in sets])
    kept, loss = pruner.useful(vectors)
    size = problem.largest_reward + float(abs(stage.vectors).max())
    error = problem.gamma * stage.error + max(losses) + loss + 4 * problem.roundoff * size
    return Stage(vectors[kept], actions[kept], error)


class _Pruner:
    def __init__(self, problem: Problem, steps: int, show: Callable[[], None]) -> None:
        self._problem, self._limit, self._show = problem, problem.effort.steps + steps, show

    def _afford(self, steps: int, cells: int = 0) -> None:
        self._show()
        if self._problem.effort.steps + steps > self._limit or cells > _MOST_CELLS:
            raise TooMany

    def sum_over_observations(self, later: Floats, action: int) -> tuple[Floats, float]:
        """The useful plans that begin with `action`, and the most that leaving out the others can lose."""
        problem, dynamics = self._problem, self._problem.dynamics
        count, unpaid = len(later), np.zeros_like(problem.r)
        with_zero = np.vstack([later, np.zeros(problem.n_states)])
        total, lost = problem.r[None, :, action], 0.0
        for observation in range(dynamics.n_observations):
            self._afford(count * dynamics.backup_steps, count * dynamics.n_observations)
            plans = np.full((count, dynamics.n_observations), count, dtype=np.uint32)
            plans[:, observation] = np.arange(count)
            parts = dynamics.back_up(np.full(count, action), plans, with_zero, unpaid, problem.gamma, 0.0)
            kept, loss = self.useful(parts)
            self._afford(total.size * len(kept), total.size * len(kept))
            crossed, lost = len(total) > 1 and len(kept) > 1, lost + loss
            total = (total[:, None] + parts[kept]).reshape(-1, problem.n_states)
            if crossed:
                kept, loss = self.useful(total)
                total, lost = total[kept], lost + loss
        return total, lost

    def useful(self, vectors: Floats) -> tuple[Ints, float]:
        """The vectors that are best at some belief, and the most by which another can exceed them all."""
        total, n = vectors.shape
        kept, done = np.empty(total, np.int64), np.zeros(total, np.int64)
        seeds = np.unique(vectors.argmax(axis=0))
        count, first, lost = len(seeds), 0, 0.0
        kept[:count], done[seeds] = seeds, 1
        allowance = _ALLOWANCE * float(abs(vectors).max())
        while first < total and count < total:
            each = 2 * (count + n) * n * (min(count, n) + 2)
            last = min(total, first + max(1, min(8 + first, 100_000_000 // each)))
            self._afford(each * (last - first), n * n)
            before = count
            count, loss = self._problem.effort.run(
                prune, each * (last - first), np.ascontiguousarray(vectors), allowance, kept, count, first, last, done
            )
            self._problem.effort.steps += (count - before) * (each + vectors.size)
            first, lost = last, max(lost, loss)
        return np.sort(kept[:count]), lost
