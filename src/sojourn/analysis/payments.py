"""The rewards of a cohort: when each is paid, how it is discounted, and how people count within a cycle."""

from __future__ import annotations

import math
from dataclasses import KW_ONLY, dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from sojourn.errors import ModelError
from sojourn.kernels.arrays import UNIT_ROUNDOFF, Floats
from sojourn.models import drafts
from sojourn.models.finite import Model
from sojourn.models.matrices import is_keyed, is_sparse
from sojourn.models.numbers import Number, as_floats, as_gamma, as_numbers
from sojourn.models.policies import Choices
from sojourn.models.rows import Rows
from sojourn.solvers.horizon import state_values
from sojourn.solvers.schedule import blaming

CORRECTIONS = ("start", "end", "half", "simpson")

_OWN: Any = object()


@dataclass(frozen=True, eq=False)
class Reward:
    """One reward of a cohort, in up to three parts that add up, with a discount of its own if one is given.

    - `each_step`: anything that `cohort` takes as a reward.
    - `transitions`: paid on a move, as a matrix or `{state: {next: amount}}`, or a list or function of these by step.
    - `once`: paid to everyone at the start, as one number or by state.
    - `gamma` or `discount_rate`: its discount, in place of the cohort's.

    >>> life = sj.MarkovChain([[0.5, 0.5], [0, 1]], states=["alive", "dead"])
    >>> cost = Reward({"alive": 10}, transitions={"alive": {"dead": 100}}, once=5)
    >>> sj.cohort(life, "alive", 1, {"cost": cost}).totals["cost"]
    65.0
    """

    each_step: Any = None
    _: KW_ONLY
    transitions: Any = None
    once: Any = None
    gamma: Any = None
    discount_rate: Any = None

    @classmethod
    def of_model(cls, **options: Any) -> Reward:
        """Whatever the model in force pays."""
        return cls(_OWN, **options)


def cycle_weights(correction: Any, steps: int) -> Floats:
    """How much the head count at each of the steps 0..steps counts. Those of a named correction sum to `steps`.

    Simpson's rule takes cycles in pairs, so an odd number ends with three under his 3/8 rule.

    >>> (3 * cycle_weights("simpson", 4)).tolist(), (8 * cycle_weights("simpson", 3)).tolist()
    ([1.0, 4.0, 2.0, 4.0, 1.0], [3.0, 9.0, 9.0, 3.0])
    """
    forms = f"Give {', '.join(map(repr, CORRECTIONS))}, or {steps + 1} weights: one for each of the steps 0 to {steps}."
    if correction is not None and not isinstance(correction, str):
        weights = as_floats(as_numbers(correction, "correction"))
        if weights.shape != (steps + 1,):
            raise ModelError(f"correction has shape {weights.shape}. {forms}")
        for at in np.flatnonzero(~((weights >= 0) & (weights < math.inf)))[:1]:
            raise ModelError(f"correction gives step {at} the weight {weights[at]}. Give a finite number, 0 or more.")
        return weights
    if (correction or "start") not in CORRECTIONS or correction == "":
        raise ModelError(f"correction is {correction!r:.60}. {forms}")
    weights = np.zeros(steps + 1)
    if correction == "simpson" and steps > 1:
        paired = steps - 3 * (steps % 2)
        for place, share in enumerate((1 / 3, 4 / 3, 1 / 3)):
            weights[place : paired + place : 2] += share
        if paired < steps:
            weights[paired:] += np.array([3, 9, 9, 3]) / 8
        return weights
    late = {None: 0.0, "start": 0.0, "end": 1.0}.get(correction, 0.5)
    weights[:-1] += 1 - late
    weights[1:] += late
    return weights


@dataclass(frozen=True, eq=False)
class _Rate:
    """The expected payment in each state, and the expected size of what it is the mean of."""

    mean: Floats
    size: Floats
    on_moves: bool

    @cached_property
    def largest(self) -> float:
        return float(self.size.max())

    @cached_property
    def cancels(self) -> bool:
        """Whether some payment is negative. Otherwise a sum of them is its own size."""
        return not np.array_equal(self.mean, self.size)


class _Part:
    """A reward for each step, which is read again only when it or the model changes."""

    def __init__(self, given: Any, model: Model, steps: int, on_moves: bool) -> None:
        self._given, self._on_moves = given, on_moves
        self._listed = _is_listed(given, model, steps, on_moves)
        self._read: tuple[Model, Choices, _Rate] | None = None

    def ends_before(self, step: int) -> bool:
        """Whether this is known to be paid on moves, of which there is none at `step`, the last."""
        return self._on_moves or (step > 0 and self._read is not None and self._read[2].on_moves)

    def at(self, step: int, model: Model, choices: Choices) -> _Rate:
        given = self._given
        if self._listed and step >= len(given):
            raise ModelError(
                f"it lists {len(given)} steps, but this correction also counts people at the end of the last. "
                f"Give {step + 1}."
            )
        if self._listed or callable(given):
            given = given[step] if self._listed else given(step)
        elif self._read is not None and self._read[0] is model and self._read[1] is choices:
            return self._read[2]
        rows = model.rows if given is _OWN else _paying(model, given)
        if self._on_moves and rows.rewards is None and rows.r.any():
            raise ModelError("transitions has one number per state. Give a matrix, or {state: {next: amount}}.")
        chain = rows if rows.n_pairs == rows.n_states else choices.chain(rows)
        self._read = model, choices, _Rate(chain.r, chain.reward_sizes(), rows.rewards is not None or self._on_moves)
        return self._read[2]


def _is_listed(given: Any, model: Model, steps: int, on_moves: bool) -> bool:
    """Whether a reward holds one entry per step, rather than one per state."""
    if not isinstance(given, list | tuple | np.ndarray) or getattr(given, "ndim", 1) == 0 or len(given) == 0:
        return False
    entry, n = given[0], model.n_states
    nested = is_keyed(entry) or is_sparse(entry) or hasattr(entry, "columns")
    shape = None if nested else (len(given), *as_numbers(entry, "it").shape)
    actions = model.layout.actions
    if shape in ([(n, n)] if actions is None else [(n, len(actions)), (n, len(actions), n)]):
        if n in (steps, steps + 1) and shape == (n, n) and actions is None and not on_moves:
            raise ModelError(
                f"it has shape {shape}, which may mean a row per step or a matrix over transitions. Give "
                "lambda t: table[t] for the first, or Reward(transitions=matrix) for the second."
            )
        return False
    if shape is not None and len(shape) == 1:
        return False
    if len(given) < steps:
        raise ModelError(f"it has {len(given)} rows. Give one per step ({steps}), or a matrix over the {n} states.")
    return True


def _paying(model: Model, given: Any) -> Rows:
    """The model's rows with another reward, in any form that a model takes."""
    draft = replace(model.draft, rows=model.rows)
    rows = drafts.with_rewards(draft, given, model.terminal_positions).rows
    rewards = None if rows.rewards is None else as_floats(rows.rewards)
    rows = replace(rows, r=as_floats(rows.r), rewards=rewards)
    amounts = rows.r if rewards is None else rewards
    for at in np.flatnonzero(~np.isfinite(amounts))[:1]:
        place = model.layout.place(int(at if rewards is None else rows.entry_pairs()[at]))
        raise ModelError(f"{place} pays {amounts[at]}. Give a finite number.")
    rows = rows if rewards is None else rows.scaled()
    ends = model.terminal_positions
    for at in ends[rows.r[rows.offsets[ends]] != 0][:1]:
        raise ModelError(
            f"state {model.states[at]!r} is terminal and earns nothing. Put the amount on the moves into it, with "
            "Reward(transitions=...), or make it absorbing instead."
        )
    return rows


class Account:
    """What one reward has paid at each step."""

    def __init__(self, name: Any, reward: Any, gamma: Number | None, weights: Floats, model: Model) -> None:
        reward = reward if isinstance(reward, Reward) else Reward(reward)
        self.name, self.paid = name, np.zeros(len(weights))
        self._weights, self._steps = weights, len(weights) - 1
        self._discount, self._size, self._largest, self._terms = 1.0, 0.0, 0.0, model.n_states
        with blaming(f"Reward {name!r}"):
            own = as_gamma(reward.gamma, reward.discount_rate)
            self._gamma = gamma if own is None else own
            given = (reward.each_step, False), (reward.transitions, True)
            self._parts = [_Part(part, model, self._steps, moves) for part, moves in given if part is not None]
            self._once = None if reward.once is None else state_values(model, reward.once)
            if self._once is None and not self._parts:
                raise ModelError("it is empty. Give an amount per state, per transition or once.")
            if self._once is not None and not np.isfinite(self._once).all():
                raise ModelError("once is not finite. Give a number.")

    def count(self, step: int, people: Floats, model: Model, choices: Choices) -> None:
        """Call for each step in turn."""
        if step == 0 and self._once is not None:
            self._add(0, 1.0, people, _Rate(self._once, abs(self._once), False))
        last = step == self._steps
        for part in self._parts:
            if last and (not self._weights[step] or part.ends_before(step)):
                continue
            with blaming(f"Reward {self.name!r} at step {step}"):
                rate = part.at(step, model, choices)
            self._add(step, self._discount * (not last if rate.on_moves else self._weights[step]), people, rate)
        gamma = model.gamma if self._gamma is None else self._gamma
        self._discount *= 1.0 if gamma is None else float(gamma)

    def _add(self, step: int, weight: float, people: Floats, rate: _Rate) -> None:
        amount = float(people @ rate.mean)
        self.paid[step] += weight * amount
        self._size += weight * (float(people @ rate.size) if rate.cancels else amount)
        self._largest = max(self._largest, rate.largest * max(weight, 1.0))

    def total(self) -> float:
        if not self._size < 1e308:
            raise ModelError(f"The total of reward {self.name!r} overflows float64. Give it in larger units.")
        return math.fsum(self.paid)

    def error_bound(self, drift: float) -> float:
        """`drift` is the relative error of the trace, and covers that of a mean reward too."""
        share = drift + 1.01 * (self._terms + 2 * self._steps + 10) * UNIT_ROUNDOFF
        underflow = (self._steps + 1) ** 2 * 1e-300 * max(self._largest, 1e-10) if self._largest else 0.0
        return float(1.01 * share * self._size + underflow)
