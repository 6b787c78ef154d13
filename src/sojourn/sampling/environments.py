"""Models as Gymnasium environments. Importing this needs Gymnasium; `to_gymnasium` is the way in."""

from __future__ import annotations

from functools import cached_property
from typing import Any

import gymnasium
import numpy as np

from sojourn.errors import ModelError
from sojourn.kernels.arrays import Array
from sojourn.models.finite import Model
from sojourn.models.pomdp import POMDP
from sojourn.sampling.endings import first_weights, terminal
from sojourn.sampling.outcomes import Outcomes

Step = tuple[int, float, bool, bool, dict[str, Any]]


class _FiniteEnv(gymnasium.Env[Any, Any]):
    """The state is `s`, as in Gymnasium's own tabular environments."""

    metadata = {"render_modes": ["ansi"], "render_fps": 4}  # noqa: RUF012 - Gymnasium declares it per instance

    def __init__(self, model: Model, observations: int, start: Any, render_mode: str | None) -> None:
        if render_mode not in (None, "ansi"):
            raise ModelError(f"render_mode is {render_mode!r}. Give 'ansi', or leave it out.")
        self.model, self.render_mode = model, render_mode
        self.observation_space = gymnasium.spaces.Discrete(observations)
        self._width = max(len(model.layout.actions or ()), 1)
        self.action_space = gymnasium.spaces.Discrete(self._width)
        anywhere = start is None and model.start is None
        self.initial_state_distrib = first_weights(model) if anywhere else model.start_weights(start)
        self.s: int | None = None
        self._starts, self._ends = Outcomes.of_weights(self.initial_state_distrib), terminal(model)
        self._sign = 1.0 if model.sense == "max" else -1.0

    def _draw(self, outcomes: Outcomes, row: int) -> tuple[int, int]:
        entry, target = outcomes.draw(row, np.uint64(self.np_random.random() * 2.0**64))
        return int(entry), int(target)

    def _restart(self, seed: int | None) -> int:
        super().reset(seed=seed)
        self.s = self._draw(self._starts, 0)[1]
        return self.s

    def _current(self, action: Any) -> int:
        if self.s is None:
            raise gymnasium.error.ResetNeeded("Call reset before step.")
        if not ((type(action) is int and 0 <= action < self._width) or self.action_space.contains(action)):
            raise ModelError(f"The action is {action!r}. Give its position, from 0 to {self._width - 1}.")
        return self.s

    def render(self) -> Any:
        return None if self.render_mode is None or self.s is None else str(self.model.states[self.s])


class ModelEnv(_FiniteEnv):
    """A chain, an MRP or an MDP, with its state in view."""

    def __init__(self, model: Model, start: Any = None, render_mode: str | None = None) -> None:
        super().__init__(model, model.n_states, start, render_mode)
        self._codes = np.maximum(model.layout.action_codes(), 0)
        self._paid = self._sign * model.rows.entry_rewards() + 0.0
        self._moves = Outcomes.of_rows(model.rows)

    def action_masks(self) -> Array:
        """1 for each action that is available now."""
        mask = np.zeros(self._width, dtype=np.int8)
        mask[self._codes[self._pairs(self._current(0))]] = 1
        return mask

    def _pairs(self, state: int) -> slice:
        offsets = self.model.layout.offsets
        return slice(offsets.item(state), offsets.item(state + 1))

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[int, dict[str, Any]]:
        return self._restart(seed), {"action_mask": self.action_masks()}

    def step(self, action: int) -> Step:
        state = self._current(action)
        pairs = self._pairs(state)
        codes = self._codes[pairs].tolist()
        # Gymnasium's tools draw from the whole space. A stand-in, unlike a padded reward, changes no optimal value.
        pair = pairs.start + (codes.index(action) if action in codes else 0)
        entry, self.s = self._draw(self._moves, pair)
        reward = float(self._paid[entry])
        if self.model.reward_sd and not self._ends[state]:
            reward += self.np_random.normal(0, self.model.reward_sd)
        info = {"action_mask": self.action_masks(), "action": int(self._codes[pair])}
        return self.s, reward, bool(self._ends[self.s]), False, info

    @cached_property
    def P(self) -> dict[int, dict[int, list[tuple[float, int, float, bool]]]]:
        """`P[state][action]` lists (probability, next state, reward, terminated) for the available actions."""
        rows = self.model.rows
        columns = rows.p, rows.indices, self._paid, self._ends[rows.indices]
        outcomes, bounds = list(zip(*(each.tolist() for each in columns), strict=True)), rows.indptr.tolist()
        table: dict[int, dict[int, Any]] = {state: {} for state in range(rows.n_states)}
        for pair, (state, code) in enumerate(zip(rows.pair_states().tolist(), self._codes.tolist(), strict=True)):
            table[state][code] = outcomes[bounds[pair] : bounds[pair + 1]]
        return table


class HiddenEnv(_FiniteEnv):
    """A POMDP. Nothing has been seen at a reset, which gives one more observation, after the model's own."""

    def __init__(self, pomdp: POMDP, start: Any = None, render_mode: str | None = None) -> None:
        super().__init__(pomdp.mdp, len(pomdp.observations) + 1, pomdp.belief(start), render_mode)
        self.pomdp = pomdp
        self._paid = pomdp.moves.entry_rewards() if pomdp.outcome_rewards is None else pomdp.outcome_rewards
        self._outcome_starts = None if pomdp.outcome_rewards is None else pomdp.outcomes().starts

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[int, dict[str, Any]]:
        self._restart(seed)
        return len(self.pomdp.observations), {}

    def step(self, action: int) -> Step:
        moves, sensor = self.pomdp.moves, self.pomdp.sensor
        outcome, self.s = self._draw(Outcomes.of_rows(moves), self._current(action) * self._width + int(action))
        reached = self.s * self._width + int(action)
        signal, seen = self._draw(Outcomes.of_rows(sensor), reached)
        if self._outcome_starts is not None:
            outcome = self._outcome_starts[outcome] + signal - sensor.indptr[reached]
        return seen, self._sign * float(self._paid[outcome]), bool(self._ends[self.s]), False, {}
