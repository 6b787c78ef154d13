"""Models given by functions: finite ones are enumerated, and infinite ones are explored by `solve`."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice
from typing import Any

import numpy as np

from sojourn.errors import ModelError
from sojourn.kernels.arrays import Ints
from sojourn.models.display import Shown
from sojourn.models.exploration import Batch, Explorer, Rules
from sojourn.models.finite import MDP, MRP, Model
from sojourn.models.labels import Labels, listing, plain
from sojourn.models.numbers import as_floats, as_gamma, as_number, as_numbers, read_sense
from sojourn.models.transitions import Transitions

MOST_STATES = 2**31 - 2


@dataclass(frozen=True, eq=False, repr=False)
class InfiniteModel(Shown):
    """A discounted model with bounded rewards, whose states `solve` finds as far as they matter to `starts`.

    `from_function` makes one from its `rules`, `gamma` and `normalize`. Only `solve` and `check` take it.
    """

    rules: Rules
    starts: tuple[Any, ...]
    gamma: float
    normalize: bool = False

    finite_refusal = (
        "This needs a finite model, and an InfiniteModel can only be given to solve. For a finite one, leave "
        "reward_range out of from_function, and keep the states within a limit."
    )

    def __post_init__(self) -> None:
        if self.gamma is None or self.gamma == 1:
            raise ModelError(f"gamma is {self.gamma}, but an infinite model needs a discount. Give a gamma below 1.")
        best = self.reward_range[self.sense == "max"]
        if not math.isfinite(best):
            raise ModelError(
                f"reward_range is {self.reward_range}, so a state that is not yet found could be worth any amount. "
                f"Give a finite {'upper' if self.sense == 'max' else 'lower'} end."
            )
        explorer = Explorer(self.rules, self.starts)  # so that mistakes show where the model is made
        explorer.expand(list(enumerate(self.starts)), Batch())
        self.truncated(explorer)

    @property
    def sense(self) -> str:
        """Whether the numbers are rewards ("max") or costs ("min")."""
        return self.rules.sense

    @property
    def reward_range(self) -> tuple[float, float]:
        """The least and the greatest that any step may pay."""
        assert self.rules.reward_range is not None
        return self.rules.reward_range

    def truncated(self, explorer: Explorer) -> Model:
        """What is explored, in which every state that was not expanded is terminal."""
        table = explorer.table()
        ends = np.ones(len(table.states), dtype=bool)
        ends[table.state] = False
        kind = MRP if self.rules.actions is None else MDP
        return kind.from_draft(table.draft(), self.gamma, terminal=ends, sense=self.sense, normalize=self.normalize)

    def replace(self, **changes: Any) -> InfiniteModel:
        """A copy with another `start`, `gamma`, `reward_range` or `max_states`."""
        for name in changes.keys() - {"start", "gamma", "discount_rate", "reward_range", "max_states"}:
            raise ModelError(f"{name}= cannot be changed in an infinite model. Call from_function again.")
        rules = replace(
            self.rules,
            max_states=_read_limit(changes.get("max_states", self.rules.max_states)),
            reward_range=_read_range(changes.get("reward_range", self.reward_range)),
        )
        gamma = as_gamma(changes.get("gamma"), changes.get("discount_rate"))
        starts = tuple(_read_start(changes["start"])) if "start" in changes else self.starts
        return InfiniteModel(rules, starts, self.gamma if gamma is None else float(gamma), self.normalize)

    def __repr__(self) -> str:
        start = listing(self.starts, len(self.starts))
        minimising = ", minimising" * (self.sense == "min")
        return f"InfiniteModel(from {start}, rewards in {self.reward_range}, gamma={self.gamma!r}{minimising})"


def from_functions(
    kind: type[Model],
    start: Any,
    actions: Any,
    step: Any,
    gamma: Any,
    max_states: Any,
    reward_range: Any,
    *,
    terminal: Any = None,
    states: Any = None,
    sense: str = "max",
    **options: Any,
) -> Any:
    """The work of `from_function`. `actions` is ignored unless `kind` is an MDP."""
    if not callable(step):
        raise ModelError(f"step is {step!r:.60}. Give a function that yields (next state, probability, reward).")
    weights = _read_start(start)
    listed = [] if callable(terminal) else _read_terminal(terminal, weights)
    ends = terminal if callable(terminal) else set(listed).__contains__ if listed else None
    choices = _read_actions(actions) if issubclass(kind, MDP) else None
    limits = None if reward_range is None else _read_range(reward_range)
    rules = Rules(choices, step, ends, _read_limit(max_states), limits, read_sense(sense))
    discount = as_gamma(gamma, options.pop("discount_rate", None))
    if limits is not None and discount is not None and discount < 1 and states is None:
        for name in options.keys() - {"normalize"}:
            raise ModelError(f"{name}= does not apply to an infinite model. Leave it out, or leave out reward_range.")
        return InfiniteModel(rules, tuple(weights), float(discount), **options)
    order = None if states is None else Labels(states)
    explorer = Explorer(rules, [*weights, *islice(order or (), rules.max_states + 1)])
    explorer.expand_all()
    table = explorer.table()
    if missing := [state for state in listed if state not in table.states]:
        raise ModelError(
            f"terminal= names {listing(missing, len(missing))}, which cannot be reached. Check the spelling, or give "
            "a function that tells whether a state is terminal."
        )
    table, places = _in_order(table, order)
    flags = np.zeros(len(places), dtype=bool)
    flags[places[explorer.terminal]] = True
    return kind.from_draft(table.draft(), discount, terminal=flags, sense=sense, start=weights, **options)


def _in_order(table: Transitions, order: Labels | None) -> tuple[Transitions, Ints]:
    """States as `order` has them, or whole numbers by size, as in `from_transitions`; and where each state went."""
    states, places = _by_size(table.states) if order is None else (order, order.positions(table.states))
    if (places[1:] < places[:-1]).any():
        table = replace(table, state=places[table.state], next_state=places[table.next_state])
    if table.actions is not None and table.action is not None:
        actions, codes = _by_size(table.actions)
        table = replace(table, actions=actions, action=codes[table.action])
    return replace(table, states=states), places


def _by_size(labels: Labels) -> tuple[Labels, Ints]:
    places = np.arange(len(labels), dtype=np.int32)
    if set(map(type, labels)) != {int}:
        return labels, places
    if labels == Labels(len(labels)):
        return Labels(len(labels), labels.noun), places
    whole = np.asarray(labels[:], dtype=None if max(map(abs, labels)) < 2**63 else object)
    order = np.argsort(whole, kind="stable")
    places[order] = places.copy()
    if whole.min() == 0 and whole.max() == len(labels) - 1:
        return Labels(len(labels), labels.noun), places
    return Labels.distinct(whole[order].tolist(), labels.noun), places


def _read_start(start: Any) -> dict[Any, Any]:
    """Weights by state, from one state, a list of them, or a mapping."""
    try:
        if isinstance(start, Mapping):
            weights = dict(start)
        else:
            weights = dict.fromkeys(map(plain, start if isinstance(start, list | range) else [start]), 1)
    except TypeError as error:
        raise ModelError(f"A state must be hashable ({error}). Give start as a tuple, not an array.") from None
    if not weights:
        raise ModelError("start is empty. Give a state, a list of states, or weights by state.")
    return weights


def _read_terminal(terminal: Any, starts: Iterable[Any]) -> list[Any]:
    """A tuple is one state in a model that starts from a tuple."""
    if terminal is None:
        return []
    alike = isinstance(terminal, tuple | frozenset) and any(isinstance(start, tuple | frozenset) for start in starts)
    try:
        single = alike or isinstance(terminal, str) or not isinstance(terminal, Iterable)
        return list(dict.fromkeys([terminal] if single else terminal))
    except TypeError as error:
        raise ModelError(f"A terminal state must be hashable ({error}). Use tuples, not lists.") from None


def _read_actions(actions: Any) -> Callable[[Any], Iterable[Any]]:
    if callable(actions):
        return actions
    if isinstance(actions, Mapping):
        return partial(_listed, dict(actions))
    return partial(_everywhere, list(Labels(actions, "action")))


def _listed(actions: Mapping[Any, Any], state: Any) -> Any:
    """A state that the mapping lacks has no action, and is refused as a dead end."""
    return actions.get(state, ())


def _everywhere(actions: list[Any], _: Any) -> list[Any]:
    return actions


def _read_limit(max_states: Any) -> int:
    limit = as_number(max_states, "max_states")
    if not limit >= 1:
        raise ModelError(f"max_states is {max_states!r}. Give a whole number, 1 or more.")
    return int(min(limit, MOST_STATES))


def _read_range(reward_range: Any) -> tuple[float, float]:
    ends = as_floats(as_numbers(reward_range, "reward_range"))
    if ends.shape != (2,) or not ends[0] <= ends[1]:
        raise ModelError(f"reward_range is {reward_range!r:.60}. Give (low, high), which hold every reward of a step.")
    return float(ends[0]), float(ends[1])
