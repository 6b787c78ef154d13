"""A POMDP as its solvers see it: rewards to maximise, and how far rounding can move them."""

from __future__ import annotations

from typing import Any

import numpy as np

from sojourn.errors import ModelError
from sojourn.kernels.arrays import UNIT_ROUNDOFF, Array
from sojourn.models.pomdp import POMDP


class Problem:
    """`roundoff` exceeds the relative error of any sum over states, successors or observations, several times over.

    The true reward of a state and action lies between `r_low` and `r_high`, with that much to spare.
    """

    def __init__(self, model: POMDP, steps: float) -> None:
        self.model, self.dynamics = model, model.dynamics()
        self.effort = self.dynamics.effort
        self.gamma = 1.0 if model.gamma is None else model.gamma
        self.sign = 1.0 if model.sense == "max" else -1.0
        self.n_states, self.n_actions = model.n_states, len(model.actions)
        terms = model.n_states + len(model.observations) + model.moves.longest
        self.roundoff = (8 * terms + 64) * UNIT_ROUNDOFF + 4 * model.moves.wobble
        self.r = self.sign * model.r.reshape(self.n_states, self.n_actions)
        sizes = _reward_sizes(model).reshape(self.r.shape)
        self.largest_reward = float(sizes.max())
        if self.largest_reward * steps > 1e200:
            raise ModelError(
                "The values may exceed 1e200, too near the limit of float64. Give rewards in larger units."
            )
        self.underflow = 1e-250 * max(self.largest_reward, 1.0) * steps if self.largest_reward else 0.0
        self.r_low, self.r_high = self.r - self.roundoff * sizes, self.r + self.roundoff * sizes


def _reward_sizes(model: POMDP) -> Array:
    if model.outcome_rewards is None:
        return model.moves.reward_sizes()
    cells = model.outcomes()
    per_move = np.add.reduceat(cells.chance * abs(model.outcome_rewards), cells.starts[:-1])
    return np.add.reduceat(model.moves.p * per_move, model.moves.indptr[:-1])


class Growing:
    """An array that rows are added to. `values` is a view of it, good until the next addition."""

    def __init__(self, rows: Any) -> None:
        self._space = np.array(rows)
        self.values: Array = self._space

    def __len__(self) -> int:
        return len(self.values)

    def add(self, rows: Array) -> None:
        before, after = len(self.values), len(self.values) + len(rows)
        if after > len(self._space):
            self._space = np.empty((2 * after, *self._space.shape[1:]), self._space.dtype)
            self._space[:before] = self.values
        self._space[before:after] = rows
        self.values = self._space[:after]


class GrowingRows:
    """Sparse rows `(starts, indices, weights)` that more are added to."""

    def __init__(self, starts: Array, indices: Array, weights: Array) -> None:
        self._parts = Growing(starts), Growing(indices), Growing(weights)

    @property
    def values(self) -> tuple[Array, Array, Array]:
        return self._parts[0].values, self._parts[1].values, self._parts[2].values

    def add(self, starts: Array, indices: Array, weights: Array) -> None:
        self._parts[0].add(starts[1:] + len(self._parts[1]))
        self._parts[1].add(indices[: starts[-1]])
        self._parts[2].add(weights[: starts[-1]])
