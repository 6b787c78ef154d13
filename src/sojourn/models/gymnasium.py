"""Drafts of models from Gymnasium's transition tables."""

from __future__ import annotations

import copy
import math
import random
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple, NoReturn

import numpy as np

from sojourn.errors import ModelError
from sojourn.models.labels import Labels, plain
from sojourn.models.optional import import_optional
from sojourn.models.transitions import read_transitions
from sojourn.models.validation import Draft

END = "(end)"

# Gymnasium's own wrappers that pass every step through as it is.
_TRANSPARENT = {
    "OrderEnforcing",
    "PassiveEnvChecker",
    "TimeLimit",
    "RecordEpisodeStatistics",
    "RecordVideo",
    "RenderCollection",
    "HumanRendering",
}
_PROBES = 4000


class Outcome(NamedTuple):
    probability: Any
    next_state: Any
    reward: Any
    terminated: bool


Table = dict[Any, dict[Any, list[Outcome]]]


def read_environment(env: Any, options: Mapping[str, Any]) -> tuple[Draft, dict[str, Any]]:
    """The draft of an environment or its table, and `options` with what the environment adds to them."""
    if isinstance(env, str):
        env = _made(env)
    core = getattr(env, "unwrapped", env)
    table = _read_table(getattr(core, "P", core))
    if hasattr(core, "step"):
        _compare_with_live_steps(env, table)
    rows = [
        (state, action, END if outcome.terminated else outcome.next_state, outcome.probability, outcome.reward)
        for state, actions in table.items()
        for action, outcomes in actions.items()
        for outcome in outcomes or [Outcome(0, state, 0, False)]
    ]
    ends = [END] if any(row[2] is END for row in rows) else []
    found = dict(options)
    names, action_names = found.pop("states", None), found.pop("actions", None)
    columns = "state", "action", "next_state", "probability", "reward"
    draft = read_transitions(rows, columns, [*table, *ends]).draft()
    draft = draft.relabelled(None if names is None else [*Labels(names), *ends], action_names)
    states = draft.layout.states
    found["terminal"] = [*states.take(states.select(found.get("terminal"))), *ends]
    weights = getattr(core, "initial_state_distrib", None)
    if weights is not None and len(weights) == len(table):
        found.setdefault("start", np.append(weights, np.zeros(len(ends))))
    return draft, found


def _made(name: str) -> Any:
    gymnasium = import_optional("gymnasium", "from_gymnasium")
    try:
        return gymnasium.make(name)
    except gymnasium.error.Error as error:
        raise ModelError(f"Gymnasium cannot make {name!r}. {error}") from None


def _items(container: Any, name: str) -> Iterable[tuple[Any, Any]]:
    if isinstance(container, Mapping):
        return ((plain(key), value) for key, value in container.items())
    if isinstance(container, list | tuple):
        return enumerate(container)
    raise ModelError(
        f"{name} is a {type(container).__name__}, not a transition table. Give an environment with one, as FrozenLake, "
        "Taxi and CliffWalking have in env.unwrapped.P; for any other, use learn."
    )


def _read_table(P: Any) -> Table:
    table: Table = {}
    for state, actions in _items(P, "The environment"):
        table[state] = {}
        for action, outcomes in _items(actions, f"P[{state!r}]"):
            try:
                table[state][action] = [Outcome(p, plain(to), paid, bool(over)) for p, to, paid, over in outcomes]
            except (TypeError, ValueError):
                raise ModelError(
                    f"P[{state!r}][{action!r}] is {outcomes!r:.80}. "
                    "Give a list of (probability, next state, reward, terminated)."
                ) from None
    if all(type(state) is int for state in table):
        return dict(sorted(table.items()))
    return table


def _refuse(problem: str) -> NoReturn:
    raise ModelError(
        f"The environment's live steps differ from its table: {problem}. "
        "To solve the table as it stands, pass env.unwrapped.P."
    )


def _layers(env: Any) -> Iterator[Any]:
    while env is not getattr(env, "unwrapped", env):
        yield env
        env = env.env


def _is_own(thing: Any, package: str) -> bool:
    return type(thing).__module__.startswith(package)


def _compare_with_live_steps(env: Any, table: Table) -> None:
    """Step a copy of the environment, unless it is one of Gymnasium's own, which draw from their tables."""
    core = getattr(env, "unwrapped", env)
    if getattr(core, "fickle_passenger", False) and getattr(core, "fickle_probability", 1):
        _refuse("a fickle passenger changes destination in ways that the table does not list")
    wrapped = any(type(layer).__name__ not in _TRANSPARENT or not _is_own(layer, "gymnasium") for layer in _layers(env))
    if not wrapped and _is_own(core, "gymnasium.envs.toy_text"):
        return
    try:
        trial = copy.deepcopy(env)
    except TypeError as error:
        raise ModelError(
            f"The environment cannot be copied to compare its steps with its table ({error}). Pass env.unwrapped.P."
        ) from None
    trial.unwrapped.render_mode = None
    rng = random.Random(0)
    state, over = trial.reset(seed=0)[0], False
    for _ in range(_PROBES):
        state = trial.reset()[0] if over else state
        if (not np.isscalar(state) and not isinstance(state, tuple)) or state not in table:
            _refuse(f"it observes {state!r:.60}, which is no state of the table")
        if over := not table[state]:
            continue
        state, over = _step(trial, state, rng.choice(list(table[state])), table)
    if hasattr(trial.unwrapped, "s"):  # where a state can be set, even outcomes that a walk seldom meets are tried
        for state, action in _rare_first(table, rng):
            trial.reset()
            trial.unwrapped.s = state
            _step(trial, state, action, table)


def _rare_first(table: Table, rng: random.Random) -> list[tuple[Any, Any]]:
    """Pairs to try: many times one for each kind of reward and ending, then the others."""
    pairs = [(state, action) for state, actions in table.items() for action in actions]
    kinds = {(each.reward, each.terminated): (s, a) for s, a in pairs for each in table[s][a]}
    return (list(kinds.values()) * 40)[:_PROBES] + rng.sample(pairs, min(len(pairs), _PROBES))


def _step(trial: Any, state: Any, action: Any, table: Table) -> tuple[Any, bool]:
    observed, reward, terminated, truncated, _ = trial.step(action)
    alike = (each for each in table[state][action] if each.probability and each.terminated == terminated)
    if not any(
        np.array_equal(each.next_state, observed) and math.isclose(each.reward, reward, rel_tol=1e-6) for each in alike
    ):
        _refuse(
            f"action {action!r} in state {state!r} gave state {plain(observed)!r:.60}, reward {plain(reward)} "
            f"and terminated={terminated}, which the table does not list"
        )
    return observed, terminated or truncated
