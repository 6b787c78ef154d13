"""The states that a user's functions lead to, found one expansion at a time."""

from __future__ import annotations

import itertools
import math
import struct
from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from numbers import Real
from typing import Any

import numpy as np

from sojourn.errors import ModelError
from sojourn.kernels.arrays import Array, Ints, frozen
from sojourn.models.labels import Labels, plain
from sojourn.models.numbers import as_floats, as_numbers
from sojourn.models.transitions import Transitions
from sojourn.models.validation import NEGATIVE_ROUNDING

_BATCH = 4096  # states whose outcomes are held as Python objects at one time
_MOST_IMPOSSIBLE = 1_000_000  # outcomes in a row that cannot happen


class Outgrown(ModelError):
    """More states were found than `max_states`."""


@dataclass(frozen=True, eq=False)
class Rules:
    """A model given by functions. Without `actions`, `step` takes a state alone."""

    actions: Callable[[Any], Iterable[Any]] | None
    step: Callable[..., Iterable[Any]]
    ends: Callable[[Any], Any] | None
    max_states: int
    reward_range: tuple[float, float] | None
    sense: str

    @property
    def barred(self) -> float:
        """The reward that marks an action as unavailable."""
        return math.nan if self.actions is None else math.inf if self.sense == "min" else -math.inf


@dataclass(eq=False)
class Batch:
    """What some expansions gave. The ends say where each state's pairs, and each pair's outcomes, stop."""

    states: list[int] = field(default_factory=list)
    state_ends: list[int] = field(default_factory=list)
    actions: list[Any] = field(default_factory=list)
    pair_ends: list[int] = field(default_factory=list)
    successors: list[int] = field(default_factory=list)
    chances: list[Any] = field(default_factory=list)
    rewards: list[Any] = field(default_factory=list)


class Explorer:
    """Numbers states as they are found, and keeps the outcomes of those that were expanded."""

    def __init__(self, rules: Rules, roots: Iterable[Any]) -> None:
        self.rules = rules
        self.found = list(dict.fromkeys(roots))
        self.terminal: list[int] = []
        self._positions = dict(zip(self.found, itertools.count()))
        self._codes: dict[Any, int] = defaultdict(itertools.count().__next__)
        self._columns: list[tuple[Array, ...]] = []
        self._impossible = (-1, 0)  # the pair that last had an impossible outcome, and how many
        if len(self.found) > rules.max_states:
            raise self._outgrown()

    def expand_all(self) -> None:
        waiting, done = enumerate(self.found), 0
        while done < len(self.found):
            self.expand(itertools.islice(waiting, _BATCH), Batch())
            done += _BATCH

    def expand(self, chosen: Iterable[tuple[int, Any]], batch: Batch) -> None:
        """Call the functions on each (position, state). `chosen` may watch `batch` and `found` grow as it yields."""
        rules, found, positions = self.rules, self.found, self._positions
        step, ends, barred, limit = rules.step, rules.ends, rules.barred, rules.max_states
        actions: Any = rules.actions
        decides, position_of = actions is not None, positions.get
        taken, pair_ends, states, state_ends = batch.actions, batch.pair_ends, batch.states, batch.state_ends
        successors, chances, rewards = batch.successors, batch.chances, batch.rewards
        state = action = None
        try:
            for position, state in chosen:
                if ends is not None and ends(state):
                    self.terminal.append(position)
                    continue
                for action in actions(state) if decides else (None,):
                    taken.append(action)
                    for following, chance, reward in step(state, action) if decides else step(state):
                        successor = position_of(following)
                        if successor is None:
                            if (chance <= 0.0 and chance >= NEGATIVE_ROUNDING) or reward == barred:
                                successor = self._never(position, len(taken))
                            else:
                                successor = positions[following] = len(found)
                                found.append(following)
                                if successor >= limit:
                                    raise self._outgrown()
                        successors.append(successor)
                        chances.append(chance)
                        rewards.append(reward)
                    pair_ends.append(len(successors))
                states.append(position)
                state_ends.append(len(taken))
        except Exception as error:
            self._blame(error, state, action, stepping=len(taken) > len(pair_ends))
            raise
        self._keep(batch)

    def _never(self, position: int, pair: int) -> int:
        """An outcome that cannot happen finds no state. It stays in place until validation drops it."""
        place = hash((position, pair))
        self._impossible = place, self._impossible[1] + 1 if self._impossible[0] == place else 1
        if self._impossible[1] > _MOST_IMPOSSIBLE:
            raise ModelError(
                f"step yields outcomes without end in state {self.found[position]!r}. Cut the distribution off, and "
                "give the last outcome the remaining probability."
            )
        return position

    def _outgrown(self) -> Outgrown:
        return Outgrown(
            f"More than max_states={self.rules.max_states:,} states are reachable, the latest being "
            f"{self.found[-1]!r:.80}. If the model is finite, raise max_states=. If it is infinite, give a gamma below "
            "1 and reward_range=(low, high), and solve finds its own cut-off."
        )

    def _call(self, state: Any, action: Any) -> str:
        return f"step({state!r:.80}, {action!r:.80})" if self.rules.actions else f"step({state!r:.80})"

    def _blame(self, error: Exception, state: Any, action: Any, stepping: bool) -> None:
        """Refuse what a function returned. An error raised inside one is the user's own, and only gains a note."""
        if isinstance(error, ModelError):
            return
        inside = error.__traceback__ is not None and error.__traceback__.tb_next is not None
        if inside or not isinstance(error, TypeError | ValueError):
            error.add_note(f"Raised by {self._call(state, action)}." if stepping else f"Raised in state {state!r:.80}.")
        elif stepping:
            raise ModelError(
                f"{self._call(state, action)} cannot be read ({error}). It must yield (next state, probability, "
                "reward), in that order, for each outcome, with hashable states: tuples, not lists."
            ) from None
        else:
            raise ModelError(f"actions({state!r:.80}) cannot be read ({error}). It must return a list.") from None

    def _keep(self, batch: Batch) -> None:
        if not batch.states:
            return
        pairs, outcomes = (np.diff(_integers(ends), prepend=0) for ends in (batch.state_ends, batch.pair_ends))
        for at in np.flatnonzero(pairs == 0)[:1]:
            raise _dead_end(f"State {self.found[batch.states[at]]!r} has no action")
        owner = np.repeat(_integers(batch.states), pairs)
        for pair in np.flatnonzero(outcomes == 0)[:1]:
            raise _dead_end(f"{self._call(self.found[owner[pair]], batch.actions[pair])} yields no outcome")
        try:
            codes = np.fromiter(map(self._codes.__getitem__, batch.actions), np.int32, len(batch.actions))
        except TypeError as error:
            raise ModelError(f"An action must be hashable ({error}). Use tuples, not lists.") from None
        state, action = np.repeat(owner, outcomes), np.repeat(codes, outcomes)
        chances, rewards = _numbers(batch.chances, "A probability"), _numbers(batch.rewards, "A reward")
        if self.rules.reward_range is not None:
            low, high = self.rules.reward_range
            paid = as_floats(rewards)
            strays = ((paid < low) | (paid > high)) & (paid != self.rules.barred) & (as_floats(chances) > 0)
            for at in np.flatnonzero(strays)[:1]:
                call = self._call(self.found[state[at]], list(self._codes)[action[at]])
                raise ModelError(
                    f"{call} pays {paid[at]:.12g}, outside reward_range=({low:.12g}, {high:.12g}). Widen the range to "
                    "hold every reward of the model. Its worse end may be infinite."
                )
        self._columns.append((state, action, _integers(batch.successors), chances, rewards))

    def table(self) -> Transitions:
        """The outcomes so far, over the states in the order in which they were found."""
        empty = (*[np.empty(0, dtype=np.int32)] * 3, np.empty(0), np.empty(0))
        self._columns = [tuple(frozen(np.concatenate(parts)) for parts in zip(empty, *self._columns, strict=True))]
        state, action, successors, chances, rewards = self._columns[0]
        if self.rules.actions is None:
            return Transitions(_labels(self.found, "state"), state, successors, chances, rewards)
        actions = _labels(list(self._codes), "action")
        return Transitions(_labels(self.found, "state"), state, successors, chances, rewards, actions, action)


def _dead_end(what: str) -> ModelError:
    return ModelError(
        f"{what}. If the process ends there, declare it with terminal=, a list of states or a function that tells "
        "them; otherwise check the functions."
    )


def _integers(values: list[int]) -> Ints:
    return np.frombuffer(struct.Struct(f"{len(values)}i").pack(*values), np.int32)  # thrice as fast as np.array


def _numbers(values: list[Any], name: str) -> Array:
    try:
        if set(map(type, values)) <= {float, int, bool, np.float64}:
            return np.frombuffer(struct.Struct(f"{len(values)}d").pack(*values))
        numbers = as_numbers(values, f"{name} from step")
    except (ModelError, struct.error):
        numbers = np.empty((0, 0))
    if numbers.ndim != 1:
        odd = next((value for value in values if not isinstance(value, Real)), "too large")
        raise ModelError(f"{name} from step is {odd!r:.60}. Yield (next state, probability, reward), with numbers.")
    return numbers


def _labels(found: list[Any], noun: str) -> Labels:
    if any(issubclass(kind, np.generic) for kind in set(map(type, found))):
        return Labels.distinct(map(plain, found), noun)
    return Labels.distinct(found, noun)
