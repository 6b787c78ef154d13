"""Models as YAML and JSON. `model.schema.json` describes the shape."""

from __future__ import annotations

import difflib
import math
import re
from collections.abc import Collection
from fractions import Fraction
from pathlib import Path
from typing import Any

import numpy as np

from sojourn.errors import ModelError
from sojourn.io.atomic import write_text
from sojourn.io.document_writing import document_text
from sojourn.io.settings import build, refuse_reward_choice
from sojourn.io.spelling import compact_labels, implied_labels, label_text, number_text, spelled_number, tidy
from sojourn.io.stored_labels import restored_label
from sojourn.io.text import file_name, read_text
from sojourn.io.trees import Plain, Route, line_of, parse_json, parse_yaml
from sojourn.io.twins import minding_twins
from sojourn.models.finite import Model
from sojourn.models.labels import Labels, listing
from sojourn.models.numbers import Number, as_gamma
from sojourn.models.transitions import Transitions
from sojourn.models.validation import Draft, Fault, InvalidModel

KEYS = (
    "transitions", "rewards", "gamma", "discount_rate", "terminal", "sense", "start", "sets", "states", "actions",
    "reward_sd", "normalize", "name", "description", "$schema",
)  # fmt: skip


class _Misplaced(Exception):
    """Something wrong at a route, whose line is looked up only then."""

    def __init__(self, route: Route, complaint: str, faults: tuple[Fault, ...] = ()) -> None:
        self.route, self.complaint, self.faults = route, complaint, faults


def read(path: Path, *, reward: str | None, **overrides: Any) -> Model:
    refuse_reward_choice(reward, "a YAML or JSON file")
    text, name, is_json = read_text(path), file_name(path), Path(path).suffix.lower() == ".json"
    tree = (parse_json if is_json else parse_yaml)(text, name)
    try:
        document = _Document(tree, keys_have_quotes=is_json)
        model = _built(document, overrides)
    except _Misplaced as error:
        message = f"{name}, line {line_of(text, error.route)}: {error.complaint}"
        raise (InvalidModel(message, error.faults) if error.faults else ModelError(message)) from None
    except RecursionError:
        raise ModelError(f"{name}: a label is nested too deeply. Expected text, a number or a list.") from None
    except InvalidModel as error:
        state = error.faults[0].state if error.faults else None
        if state is None:
            raise
        line = line_of(text, document.route_to(state))
        raise InvalidModel(f"{name}, line {line}: {error}", error.faults) from None
    for key in document.idle_rewards:  # the model was built, so these states are terminal
        message = f"Terminal state {key!r} is given a reward, but earns nothing. Put it on the transitions into it."
        place = f"{name}, line {line_of(text, ('rewards', key))}"
        raise InvalidModel(f"{place}: {message}", (Fault("terminal_reward", message),))
    return model


def _built(document: _Document, overrides: dict[str, Any]) -> Model:
    """A discount out of range does not hide the faults of the rows."""
    draft, settings = document.draft(), document.settings()
    try:
        as_gamma(settings.get("gamma"), settings.get("discount_rate"))
    except ModelError as error:
        faults: tuple[Fault, ...] = (Fault("gamma", str(error)),)
        try:
            undiscounted: dict[str, Any] = overrides | {"gamma": 1}
            build(draft, document.paid, settings, **undiscounted)
        except ModelError as other:
            faults += getattr(other, "faults", ())
        raise _Misplaced(("discount_rate" if "discount_rate" in settings else "gamma",), str(error), faults) from None
    with minding_twins(draft, document.states.listed is None, document.actions.listed is None):
        return build(draft, document.paid, settings, **overrides)


def write(model: Model, path: Path) -> None:
    write_text(path, document_text(model, as_json=Path(path).suffix.lower() == ".json"))


def _is_empty(value: Any) -> bool:
    return value is None or (isinstance(value, Plain) and value in ("", "~", "null", "Null", "NULL"))


def _wrong(value: Any, route: Route, expected: str) -> _Misplaced:
    kinds: dict[type, str] = {dict: "a mapping", list: "a list"}
    kind = kinds.get(type(value), "empty" if _is_empty(value) else f"{value!r:.60}")
    where = " > ".join(str(step) for step in route if isinstance(step, str)) or "the file"
    return _Misplaced(route, f"{where if where.isprintable() else repr(where)} is {kind}. Expected {expected}.")


def _mapping(value: Any, route: Route, expected: str) -> dict[str, Any]:
    if _is_empty(value):
        return {}
    if not isinstance(value, dict):
        raise _wrong(value, route, expected)
    return value


def _number(value: Any, route: Route) -> Number:
    text = value if isinstance(value, str) else ""
    number = spelled_number(re.sub(r"(?<=\d)_(?=\d)", "", text) if "_" in text else text)  # as in 1_000
    if number is None:
        raise _wrong(value, route, "a number, such as 0.25, 25% or 1/4" + _number_hint(value, route))
    if "," in value and (other := spelled_number(value, ",")) is not None:
        raise _wrong(value, route, f"{number_text(number)} or {number_text(other)}, whichever is meant, with no comma")
    return number


def _number_hint(value: Any, route: Route) -> str:
    """What the YAML parser made of the usual slips."""
    key = str(route[-1])
    if _is_empty(value) and ":" in key:
        return ". Put a space after the colon"
    if (_is_empty(value) and key.isdecimal()) or (isinstance(value, str) and spelled_number(value, ",") is not None):
        return ". Write numbers without commas"
    return ""


def _refuse_strangers(table: dict[str, Any], known: Collection[str], route: Route) -> None:
    for key in table:
        if key not in known:
            meant = "gamma" if re.fullmatch(r"discount.?(factor)?", key.casefold()) else key[:50].casefold()
            close = difflib.get_close_matches(meant, known, n=1)  # a discount of 0.9 is no discount_rate of 0.9
            hint = f"Did you mean {close[0]!r}?" if close else f"Expected {', '.join(known)}."
            raise _Misplaced((*route, key), f"the key {key!r:.60} is unknown. {hint}")


def _scalar_label(value: Any) -> Any:
    if isinstance(value, Plain):
        return int(value) if re.fullmatch(r"0|-?[1-9][0-9]{0,4000}", value) else str(value)
    return value if isinstance(value, str) else {True: "true", False: "false", None: "null"}[value]


def _label(value: Any, route: Route) -> Any:
    try:
        return restored_label(value, _scalar_label)
    except ModelError as error:
        raise _Misplaced(route, str(error)) from None


class _Names:
    """The states or actions of a document: those that it lists, or else those that it mentions."""

    def __init__(self, tree: dict[str, Any], noun: str) -> None:
        self.noun = noun
        self.codes: dict[str, int] = {}
        self.listed: list[Any] | None = None
        self.quoted = False
        key = noun + "s"
        if _is_empty(tree.get(key)):
            return
        if not isinstance(tree[key], list):
            raise _wrong(tree[key], (key,), "a list of labels")
        self.listed = [_label(item, (key, at)) for at, item in enumerate(tree[key])]
        for at, label in enumerate(self.listed):
            if self.codes.setdefault(tidy(label_text(label)), at) != at:
                raise _Misplaced((key, at), f"the {noun} {label!r} is repeated. Give each once.")

    def add(self, text: str, route: Route) -> int:
        if self.listed is not None:
            return self.code(text, route)
        if not (key := tidy(text)):
            raise _Misplaced(route, f"a {self.noun} has no name. Expected a label.")
        return self.codes.setdefault(key, len(self.codes))

    def add_keys(self, table: dict[str, Any], route: Route) -> list[int]:
        """Keys that differ only in spaces or in how accents are stored are repeats."""
        codes = [self.add(key, (*route, key)) for key in table]
        if len(set(codes)) < len(codes):
            firsts: dict[int, str] = {}
            key = next(key for key, code in zip(table, codes, strict=True) if firsts.setdefault(code, key) != key)
            raise _Misplaced((*route, key), f"the key {key!r} is repeated. Give each once.")
        return codes

    def code(self, value: Any, route: Route) -> int:
        text = value if isinstance(value, str) else label_text(_label(value, route))
        code = self.codes.get(tidy(text))
        if code is None:
            try:
                Labels(list(self.codes), self.noun).index(str(text))
            except ModelError as error:
                raise _Misplaced(route, str(error)) from None
        return code or 0

    def labels(self) -> tuple[Labels, Any]:
        """The labels, and the position among them of each code."""
        if self.listed is not None or self.quoted:
            values = list(map(str, self.codes)) if self.listed is None else self.listed
            return compact_labels(values, self.noun), np.arange(len(values))
        return implied_labels(list(map(str, self.codes)), self.noun)


class _Document:
    """Walks a tree once, collecting a row per transition."""

    def __init__(self, tree: Any, keys_have_quotes: bool) -> None:
        self.tree = _mapping(tree, (), "a mapping with the key transitions")
        _refuse_strangers(self.tree, KEYS, ())
        self.moves = _mapping(self.tree.get("transitions"), ("transitions",), "a mapping from states")
        self.states, self.actions = _Names(self.tree, "state"), _Names(self.tree, "action")
        if not self.moves and not self.states.listed:
            raise _Misplaced(("transitions",), "there are no transitions. Expected transitions: {state: {next: p}}.")
        self.keys_have_quotes = keys_have_quotes
        self.decides: bool | None = True if self.actions.listed is not None else None
        self.paid = "rewards" in self.tree
        self.rows: list[tuple[int, int, int, Number, Number | None]] = []
        self.idle_rewards: list[str] = []
        self._note_quotes(self.states, self.moves)
        for state, (key, value) in zip(
            self.states.add_keys(self.moves, ("transitions",)), self.moves.items(), strict=True
        ):
            self._read_state(state, value, ("transitions", key))
        self.labels, self.positions = self.states.labels()

    def _note_quotes(self, names: _Names, table: dict[str, Any]) -> None:
        """In YAML, "1" in quotes is text."""
        names.quoted |= not self.keys_have_quotes and not all(isinstance(key, Plain) for key in table)

    def _read_state(self, state: int, value: Any, route: Route) -> None:
        if _is_empty(value) or value in ({}, []):
            return
        decides = isinstance(value, dict) and any(isinstance(item, dict | list) for item in value.values())
        decides = decides and not ("to" in value and isinstance(value.get("reward"), str))
        if self.decides is not None and self.decides != decides:
            shape = "{action: {reward: r, to: {next: p}}}" if self.decides else "{next: p}"
            raise _wrong(value, route, f"{shape}, as in the rest of the model")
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
            _refuse_strangers(value, ("reward", "to"), route)
            if "reward" in value:
                reward, self.paid = _number(value["reward"], (*route, "reward")), True
            value, route = value.get("to"), (*route, "to")
            if isinstance(value, str) and not _is_empty(value):
                value = {value: "1"}
        if isinstance(value, list):
            for at, outcome in enumerate(value):
                self._read_outcome(state, action, outcome, (*route, at), reward)
        elif isinstance(value, dict):
            for successor, (key, p) in zip(self.states.add_keys(value, route), value.items(), strict=True):
                self.rows.append((state, action, successor, _number(p, (*route, key)), reward))
        if len(self.rows) == count:
            raise _wrong(value, route, "the next states and their probabilities, as {next: p}")

    def _is_wrapped(self, value: dict[str, Any]) -> bool:
        """A state may itself be called "to" or "reward"."""
        if isinstance(value.get("to"), dict | list):
            return True
        return any(key in value and key not in self.states.codes for key in ("to", "reward")) and (
            "to" in value or bool(self.decides)
        )

    def _read_outcome(self, state: int, action: int, value: Any, route: Route, reward: Number | None) -> None:
        outcome = _mapping(value, route, "{to: next, probability: p, reward: r}")
        _refuse_strangers(outcome, ("to", "probability", "reward"), route)
        if not isinstance(outcome.get("to"), str):
            raise _wrong(outcome.get("to"), (*route, "to"), "the next state")
        if "reward" in outcome:
            if reward is not None:
                raise _Misplaced(route, "both the action and its outcome have a reward. Give it in one place.")
            reward, self.paid = _number(outcome["reward"], (*route, "reward")), True
        p = _number(outcome.get("probability"), (*route, "probability"))
        self.rows.append((state, action, self.states.add(outcome["to"], (*route, "to")), p, reward))

    def _shared_rewards(self) -> dict[tuple[int, int | None], tuple[Number, Route]]:
        """The top-level `rewards`: by state, and within it by action or, without actions, by next state."""
        shared: dict[tuple[int, int | None], tuple[Number, Route]] = {}
        inner = self.actions if self.decides else self.states
        present = {(row[0], row[1 if self.decides else 2]) for row in self.rows}
        moving = {state for state, _ in present}
        for key, value in _mapping(self.tree.get("rewards"), ("rewards",), "{state: reward}").items():
            route = ("rewards", key)
            state = self.states.code(key, route)
            for part, item in value.items() if isinstance(value, dict) else [(None, value)]:
                at: Route = route if part is None else (*route, part)
                code = None if part is None else inner.code(part, at)
                if code is not None and (state, code) not in present:
                    raise _Misplaced(at, f"{part!r} is not among the transitions of {key!r}, so it cannot pay.")
                if (state, code) in shared:
                    raise _Misplaced(at, f"the key {key!r} is repeated. Give each once.")
                shared[state, code] = _number(item, at), at
                if state not in moving and shared[state, code][0] != 0:
                    self.idle_rewards.append(key)
        return shared

    def _rewards(self) -> list[Number]:
        shared = self._shared_rewards() if "rewards" in self.tree else {}
        rewards = []
        for state, action, successor, _, own in self.rows:
            given, route = shared.get((state, action if self.decides else successor)) or shared.get(
                (state, None), (0.0, ())
            )
            if own and given:
                raise _Misplaced(route, "the state also has rewards among its transitions. Give them in one place.")
            rewards.append(own or given)
        return rewards

    def draft(self) -> Draft:
        def numbers(values: list[Number]) -> Any:
            return np.array(values, dtype=object if any(isinstance(x, Fraction) for x in values) else float)

        state, action, successor = (np.array([row[at] for row in self.rows], dtype=np.int64) for at in range(3))
        actions, places = self.actions.labels() if self.decides else (None, None)
        return Transitions(
            self.labels, self.positions[state], self.positions[successor], numbers([row[3] for row in self.rows]),
            numbers(self._rewards()) if self.paid else None, actions, None if places is None else places[action],
        ).draft()  # fmt: skip

    def route_to(self, position: int) -> Route:
        """Where a state's transitions are, or else where it is first led to."""
        code = int(np.flatnonzero(self.positions == position)[0])
        keys = {self.states.code(key, ()): key for key in self.moves}
        source = code if code in keys else next((row[0] for row in self.rows if row[2] == code), None)
        return ("transitions",) if source is None else ("transitions", keys[source])

    def _flags(self, value: Any, route: Route, sets: dict[str, Any]) -> Any:
        flags = np.zeros(len(self.labels), dtype=bool)
        for at, item in enumerate(value if isinstance(value, list) else [] if _is_empty(value) else [value]):
            if isinstance(item, str) and item in sets and tidy(item) not in self.states.codes:
                flags |= sets[item]
            else:
                flags[self.positions[self.states.code(item, (*route, at))]] = True
        return flags

    def _start(self, value: Any, sets: dict[str, Any]) -> Any:
        if isinstance(value, list):
            raise _wrong(value, ("start",), "a state, or weights as {state: weight}")
        if not isinstance(value, dict):
            return self._flags(value, ("start",), sets).astype(float)
        weights = np.zeros(len(self.labels))
        for key, weight in value.items():
            weights[self.positions[self.states.code(key, ("start", key))]] += _number(weight, ("start", key))
        return weights

    def _choice(self, key: str, meanings: dict[str, Any]) -> Any:
        value = self.tree[key]
        if not isinstance(value, str | bool) or str(value).strip().casefold() not in meanings:
            raise _wrong(value, (key,), listing(meanings, 2, 2).replace(",", " or"))
        return meanings[str(value).strip().casefold()]

    def settings(self) -> dict[str, Any]:
        given = {key: value for key, value in self.tree.items() if not _is_empty(value)}
        named = _mapping(given.get("sets"), ("sets",), "{name: [states]}")
        sets = {str(name): self._flags(members, ("sets", name), {}) for name, members in named.items()}
        options = {"sets": sets, "terminal": self._flags(given.get("terminal"), ("terminal",), sets)}
        options |= {key: _number(given[key], (key,)) for key in ("gamma", "discount_rate", "reward_sd") if key in given}
        if not 0 <= options.get("reward_sd", 0) < math.inf:
            raise _wrong(given["reward_sd"], ("reward_sd",), "a standard deviation, 0 or more")
        if "start" in given:
            options["start"] = self._start(given["start"], sets)
        if "sense" in given:
            options["sense"] = self._choice("sense", {"max": "max", "min": "min"})
        if "normalize" in given:
            options["normalize"] = self._choice("normalize", {"true": True, "false": False})
        return options
