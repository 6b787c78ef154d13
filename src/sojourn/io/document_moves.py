"""The transitions and rewards of a YAML or JSON model."""

from __future__ import annotations

from dataclasses import replace
from fractions import Fraction
from typing import Any, NamedTuple

import numpy as np

from sojourn.io.document_values import Misplaced, Names, is_empty, read_keywords, read_mapping, read_number, wrong
from sojourn.io.spelling import spelled_number
from sojourn.io.trees import Plain, Route
from sojourn.kernels.arrays import Array
from sojourn.models.numbers import Number
from sojourn.models.transitions import Transitions
from sojourn.models.validation import Draft


class _Move(NamedTuple):
    """Labels are the codes of `Names`. Without actions, `action` is 0."""

    state: int
    action: int
    successor: int
    probability: Number
    reward: Number | None


def _numbers(values: list[Number]) -> Array:
    return np.array(values, dtype=object if Fraction in set(map(type, values)) else float)


class Moves:
    """Walks a tree once, collecting a row per transition."""

    def __init__(self, tree: dict[str, Any], keys_have_quotes: bool) -> None:
        self.tree = tree
        self.by_state = read_mapping(self.tree.get("transitions"), ("transitions",), "a mapping from states")
        self.states, self.actions = Names(self.tree, "state"), Names(self.tree, "action")
        if not self.by_state and not self.states.listed:
            raise Misplaced(("transitions",), "there are no transitions. Expected transitions: {state: {next: p}}.")
        self.keys_have_quotes = keys_have_quotes
        self.decides: bool | None = True if self.actions.listed is not None else None
        self.paid = "rewards" in self.tree
        self.rows: list[_Move] = []
        self.idle_rewards: list[str] = []  # the keys of states that have a reward but no transitions
        self._note_quotes(self.states, self.by_state)
        codes = self.states.add_keys(self.by_state, ("transitions",))
        for state, (key, value) in zip(codes, self.by_state.items(), strict=True):
            self._read_state(state, value, ("transitions", key))
        self.labels, self.positions = self.states.labels()

    def _note_quotes(self, names: Names, table: dict[str, Any]) -> None:
        """In YAML, "1" in quotes is text."""
        names.quoted |= not self.keys_have_quotes and not all(isinstance(key, Plain) for key in table)

    def _read_state(self, state: int, value: Any, route: Route) -> None:
        if is_empty(value) or value in ({}, []):
            return
        decides = isinstance(value, dict) and any(isinstance(item, dict | list) for item in value.values())
        decides = decides and not ("to" in value and isinstance(value.get("reward"), str))
        if self.decides is not None and self.decides != decides:
            shape = "{action: {reward: r, to: {next: p}}}" if self.decides else "{next: p}"
            raise wrong(value, route, f"{shape}, as in the rest of the model")
        self.decides = decides
        if not decides:
            self._read_choice(state, 0, value, route)
            return
        self._note_quotes(self.actions, value)
        for action, (key, choice) in zip(self.actions.add_keys(value, route), value.items(), strict=True):
            self._read_choice(state, action, choice, (*route, key))

    def _read_choice(self, state: int, action: int, value: Any, route: Route) -> None:
        """{reward: r, to: outcomes}, or just the outcomes."""
        reward, count = None, len(self.rows)
        if isinstance(value, dict) and self._is_wrapped(value):
            value = read_keywords(value, ("reward", "to"), route, "")
            if "reward" in value:
                reward, self.paid = read_number(value["reward"], (*route, "reward")), True
            value, route = value.get("to"), (*route, "to")
            if isinstance(value, str) and not is_empty(value):
                value = {value: "1"}
        if isinstance(value, list):
            for at, outcome in enumerate(value):
                self._read_outcome(state, action, outcome, (*route, at), reward)
        elif isinstance(value, dict):
            for successor, (key, p) in zip(self.states.add_keys(value, route), value.items(), strict=True):
                self.rows.append(_Move(state, action, successor, read_number(p, (*route, key)), reward))
        if len(self.rows) == count:
            raise wrong(value, route, "the next states and their probabilities, as {next: p}")

    def _is_wrapped(self, value: dict[str, Any]) -> bool:
        """Whether it is {reward: r, to: outcomes}. A state may itself be called "to" or "reward"."""
        for key in value.keys() & ("to", "To", "TO"):
            names_state = (
                isinstance(value[key], str) and key not in self.states.codes and spelled_number(value[key]) is None
            )
            if names_state or isinstance(value[key], dict | list):
                return True
        return any(key in value and key not in self.states.codes for key in ("to", "reward")) and (
            "to" in value or bool(self.decides)
        )

    def _read_outcome(self, state: int, action: int, value: Any, route: Route, reward: Number | None) -> None:
        keys, shape = ("to", "probability", "reward"), "{to: next, probability: p, reward: r}"
        outcome = read_keywords(value, keys, route, shape)
        if not isinstance(outcome.get("to"), str):
            raise wrong(outcome.get("to"), (*route, "to"), "the next state")
        if "reward" in outcome:
            if reward is not None:
                raise Misplaced(route, "both the action and its outcome have a reward. Give it in one place.")
            reward, self.paid = read_number(outcome["reward"], (*route, "reward")), True
        p = read_number(outcome.get("probability"), (*route, "probability"))
        self.rows.append(_Move(state, action, self.states.add(outcome["to"], (*route, "to")), p, reward))

    def _shared_rewards(self) -> dict[tuple[int, int | None], tuple[Number, Route]]:
        """The top-level `rewards`: by state, and within it by action or, without actions, by next state."""
        shared: dict[tuple[int, int | None], tuple[Number, Route]] = {}
        inner = self.actions if self.decides else self.states
        present = {(row.state, row.action if self.decides else row.successor) for row in self.rows}
        moving = {state for state, _ in present}
        for key, value in read_mapping(self.tree.get("rewards"), ("rewards",), "{state: reward}").items():
            route = ("rewards", key)
            state = self.states.code(key, route)
            for part, item in value.items() if isinstance(value, dict) else [(None, value)]:
                at: Route = route if part is None else (*route, part)
                code = None if part is None else inner.code(part, at)
                if code is not None and (state, code) not in present:
                    raise Misplaced(at, f"{part!r} is not among the transitions of {key!r}, so it cannot pay.")
                if (state, code) in shared:
                    raise Misplaced(at, f"the key {key!r} is repeated. Give each once.")
                shared[state, code] = read_number(item, at), at
                if state not in moving and shared[state, code][0] != 0:
                    self.idle_rewards.append(key)
        return shared

    def _rewards(self) -> list[Number]:
        shared = self._shared_rewards() if "rewards" in self.tree else {}
        rewards = []
        for state, action, successor, _, own in self.rows:
            key = state, action if self.decides else successor
            given, route = shared.get(key) or shared.get((state, None)) or (0.0, ())
            if own and given:
                raise Misplaced(route, "the state also has rewards among its transitions. Give them in one place.")
            rewards.append(own or given)
        return rewards

    def draft(self) -> Draft:
        state, action, successor = (np.array([row[at] for row in self.rows], dtype=np.int64) for at in range(3))
        p, rewards = _numbers([row.probability for row in self.rows]), _numbers(self._rewards()) if self.paid else None
        moves = Transitions(self.labels, self.positions[state], self.positions[successor], p, rewards)
        if self.decides:
            actions, places = self.actions.labels()
            moves = replace(moves, actions=actions, action=places[action])
        return moves.draft()

    def position(self, label: Any, route: Route) -> int:
        return int(self.positions[self.states.code(label, route)])

    def route_to(self, position: int) -> Route:
        """Where a state's transitions are, or else where it is first led to."""
        code = int(np.flatnonzero(self.positions == position)[0])
        keys = {self.states.code(key, ()): key for key in self.by_state}
        source = code if code in keys else next((row.state for row in self.rows if row.successor == code), None)
        return ("transitions",) if source is None else ("transitions", keys[source])
