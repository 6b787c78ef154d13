"""Models as YAML and JSON. `model.schema.json` describes the shape."""

from __future__ import annotations

import math
from pathlib import Path
from typing import Any

import numpy as np

from sojourn.errors import ModelError
from sojourn.io.document_moves import Moves
from sojourn.io.document_values import Misplaced, is_empty, read_keywords, read_mapping, read_number, wrong
from sojourn.io.settings import build, refuse_reward_choice
from sojourn.io.spelling import tidy
from sojourn.io.text import file_name, read_text
from sojourn.io.trees import Route, line_of, parse_json, parse_yaml
from sojourn.io.twins import minding_twins
from sojourn.kernels.arrays import Floats, Mask
from sojourn.models.finite import Model
from sojourn.models.numbers import as_gamma
from sojourn.models.validation import Fault, InvalidModel

KEYS = (
    "transitions", "rewards", "gamma", "discount_rate", "terminal", "sense", "start", "sets", "states", "actions",
    "reward_sd", "normalize", "name", "description", "$schema",
)  # fmt: skip


def read(path: Path, *, reward: str | None, **overrides: Any) -> Model:
    refuse_reward_choice(reward, "a YAML or JSON file")
    text, name, is_json = read_text(path), file_name(path), path.suffix.lower() == ".json"
    tree = (parse_json if is_json else parse_yaml)(text, name)
    try:
        tree = read_keywords(tree, KEYS, (), "a mapping with the key transitions")
        return _model(Moves(tree, keys_have_quotes=is_json), overrides)
    except Misplaced as error:
        message = f"{name}, line {line_of(text, error.route)}: {error.complaint}"
        raise (InvalidModel(message, error.faults) if error.faults else ModelError(message)) from None
    except RecursionError:
        raise ModelError(f"{name}: a label is nested too deeply. Expected text, a number or a list.") from None


def write(model: Model, path: Path) -> None:
    from sojourn.io.atomic import write_text
    from sojourn.io.document_writing import document_text

    write_text(path, document_text(model, as_json=path.suffix.lower() == ".json"))


def _model(moves: Moves, overrides: dict[str, Any]) -> Model:
    draft, settings = moves.draft(), _settings(moves)
    try:
        as_gamma(settings.get("gamma"), settings.get("discount_rate"))
    except ModelError as error:  # which must not hide the faults of the rows
        faults: tuple[Fault, ...] = (Fault("gamma", str(error)),)
        try:
            undiscounted: dict[str, Any] = overrides | {"gamma": 1}
            build(draft, moves.paid, settings, **undiscounted)
        except ModelError as other:
            faults += getattr(other, "faults", ())
        raise Misplaced(("discount_rate" if "discount_rate" in settings else "gamma",), str(error), faults) from None
    try:
        with minding_twins(draft, moves.states.listed is None, moves.actions.listed is None):
            model = build(draft, moves.paid, settings, **overrides)
    except InvalidModel as error:
        if not error.faults or error.faults[0].state is None:
            raise
        raise Misplaced(moves.route_to(error.faults[0].state), str(error), error.faults) from None
    for key in moves.idle_rewards:  # the model was built, so these states are terminal
        message = f"Terminal state {key!r} is given a reward, but earns nothing. Put it on the transitions into it."
        raise Misplaced(("rewards", key), message, (Fault("terminal_reward", message),))
    return model


def _settings(moves: Moves) -> dict[str, Any]:
    """The keys beside the transitions and rewards, as options of `from_draft`."""
    given = {key: value for key, value in moves.tree.items() if not is_empty(value)}
    named = read_mapping(given.get("sets"), ("sets",), "{name: [states]}")
    sets = {str(name): _flags(moves, members, ("sets", name), {}) for name, members in named.items()}
    options: dict[str, Any] = {"sets": sets, "terminal": _flags(moves, given.get("terminal"), ("terminal",), sets)}
    options |= {key: read_number(given[key], (key,)) for key in ("gamma", "discount_rate", "reward_sd") if key in given}
    if not 0 <= options.get("reward_sd", 0) < math.inf:
        raise wrong(given["reward_sd"], ("reward_sd",), "a standard deviation, 0 or more")
    if "start" in given:
        options["start"] = _start(moves, given["start"], sets)
    if "sense" in given:
        options["sense"] = _either(given["sense"], "sense", "max", "min")
    if "normalize" in given:
        options["normalize"] = _either(given["normalize"], "normalize", "true", "false") == "true"
    return options


def _flags(moves: Moves, value: Any, route: Route, sets: dict[str, Mask]) -> Mask:
    """Which states are named by a state, one of the `sets`, or a list of them."""
    flags = np.zeros(len(moves.labels), dtype=bool)
    for at, item in enumerate(value if isinstance(value, list) else [] if is_empty(value) else [value]):
        if isinstance(item, str) and item in sets and tidy(item) not in moves.states.codes:
            flags |= sets[item]
        else:
            flags[moves.position(item, (*route, at))] = True
    return flags


def _start(moves: Moves, value: Any, sets: dict[str, Mask]) -> Floats:
    if isinstance(value, list):
        raise wrong(value, ("start",), "a state, or weights as {state: weight}")
    if not isinstance(value, dict):
        return _flags(moves, value, ("start",), sets).astype(float)
    weights = np.zeros(len(moves.labels))
    for key, weight in value.items():
        weights[moves.position(key, ("start", key))] += read_number(weight, ("start", key))
    return weights


def _either(value: Any, key: str, one: str, other: str) -> str:
    word = str(value).strip().casefold() if isinstance(value, str | bool) else None
    if word is None or word not in (one, other):
        raise wrong(value, (key,), f"{one!r} or {other!r}")
    return word
