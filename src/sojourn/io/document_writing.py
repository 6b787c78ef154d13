"""The YAML or JSON text of a model, in the shortest shape that holds all of it."""

from __future__ import annotations

import json
from fractions import Fraction
from typing import Any

import numpy as np
import yaml

from sojourn.io.losses import loss
from sojourn.io.settings import holds_counts
from sojourn.io.spelling import implied_labels, label_text, same_labels, tidy
from sojourn.io.stored_labels import stored_labels
from sojourn.io.twins import twins
from sojourn.models.finite import MarkovChain, Model
from sojourn.models.labels import Labels
from sojourn.models.numbers import Number

_FORM = "A YAML or JSON file"


class _Dumper(getattr(yaml, "CSafeDumper", yaml.SafeDumper)):  # type: ignore[misc]
    def ignore_aliases(self, data: Any) -> bool:
        return True


def document_text(model: Model, as_json: bool = False) -> str:
    tree = _Writer(model, as_json).tree()
    if not as_json:
        return yaml.dump(tree, Dumper=_Dumper, sort_keys=False, default_flow_style=None, allow_unicode=True, width=116)
    moves = tree.pop("transitions")
    lines = [f"  {_json(key)}: {_json(value)}," for key, value in tree.items()]
    states = ",\n".join(f"    {_json(str(state))}: {_json(value)}" for state, value in moves.items())
    return "\n".join(["{", *lines, '  "transitions": {', states, "  }", "}", ""])


def _json(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False)


def _number(number: Number) -> Any:
    if isinstance(number, Fraction) and number.denominator > 1:
        return str(number)
    if -(2**53) < number < 2**53:
        return int(number) if number == int(number) else float(number)
    return f"{number}/1" if isinstance(number, Fraction) else float(number)


def _keys(labels: Labels) -> list[Any]:
    keys = [label if type(label) is int else label_text(label) for label in labels]
    if len({tidy(str(key)) for key in keys}) < len(keys):
        raise loss(_FORM, ["labels"], f"Two {labels.noun}s differ only in type or in spaces.")
    return keys


class _Writer:
    def __init__(self, model: Model, as_json: bool) -> None:
        self.model, self.as_json = model, as_json
        rows, actions = model.draft.rows, model.layout.actions
        self.states = _keys(model.states)
        self.actions = None if actions is None else _keys(actions)
        self.indptr, self.successors = rows.indptr.tolist(), rows.indices.tolist()
        self.p, self.r = (list(map(_number, numbers.tolist())) for numbers in (rows.given, rows.r))
        self.rewards = None if rows.rewards is None else list(map(_number, rows.rewards.tolist()))
        self.moving = np.setdiff1d(np.arange(model.n_states), model.terminal_positions).tolist()
        self.reserved = "to" in self.states or "reward" in self.states

    def outcomes(self, pair: int) -> tuple[Any, Any]:
        """A pair's outcomes, and its reward if they share one."""
        entries = range(self.indptr[pair], self.indptr[pair + 1])
        paid = [self.r[pair]] * len(entries) if self.rewards is None else [self.rewards[at] for at in entries]
        shared = paid[0] if len(set(paid)) == 1 else None
        table = {self.states[self.successors[at]]: self.p[at] for at in entries}
        if shared is not None and len(table) == len(entries) and not self.reserved:
            return table, shared
        listed = [{"to": self.states[self.successors[at]], "probability": self.p[at]} for at in entries]
        if shared is None:
            listed = [outcome | {"reward": reward} for outcome, reward in zip(listed, paid, strict=True)]
        return listed, shared

    def body(self) -> dict[str, Any]:
        if self.actions is None:
            parts = {self.states[state]: self.outcomes(state) for state in self.moving}
            moves = {state: outcomes for state, (outcomes, _) in parts.items()}
            rewards = {state: reward for state, (_, reward) in parts.items() if reward is not None}
            chain = isinstance(self.model, MarkovChain)
            return {"transitions": moves} if chain else {"rewards": rewards, "transitions": moves}
        offsets, codes = self.model.rows.offsets.tolist(), self.model.layout.action_codes().tolist()
        moves = {}
        for state in self.moving:
            choices = moves[self.states[state]] = {}
            for pair in range(offsets[state], offsets[state + 1]):
                outcomes, reward = self.outcomes(pair)
                choices[self.actions[codes[pair]]] = outcomes if reward is None else {"reward": reward, "to": outcomes}
        return {"transitions": moves}

    def listed(self, labels: Labels, keys: list[Any], mentions: Any) -> dict[str, Any]:
        """The list of labels, unless reading would find the same ones in the same order without it."""
        texts = [tidy(str(keys[at])) for at in dict.fromkeys(mentions)]
        found = texts and all(texts) and same_labels(implied_labels(texts, labels.noun)[0], labels)
        found = found and not twins(labels)
        if found and (self.as_json or not any(type(label) is tuple for label in labels)):  # YAML may quote tuples
            return {}
        return {labels.noun + "s": stored_labels(labels, _FORM)}

    def names(self) -> dict[str, Any]:
        model = self.model
        live = ~np.isin(model.rows.pair_states(), model.terminal_positions)
        successors = model.rows.indices[np.repeat(live, np.diff(model.rows.indptr))]
        names = self.listed(model.states, self.states, [*self.moving, *successors.tolist()])
        if model.layout.actions is not None and self.actions is not None:
            names |= self.listed(model.layout.actions, self.actions, model.layout.action_codes()[live].tolist())
        return names

    def tree(self) -> dict[str, Any]:
        model, states = self.model, self.states
        start: Any = None
        if model.start is not None:
            start = {states[at]: _number(model.start[at]) for at in np.flatnonzero(model.start)}
        settings = {
            "gamma": None if model.given_gamma is None else _number(model.given_gamma),
            "sense": "min" if model.sense == "min" else None,
            "reward_sd": model.reward_sd or None,
            "normalize": holds_counts(model) or None,
            "terminal": [states[at] for at in model.terminal_positions] or None,
            "start": start,
            "sets": {name: [states[at] for at in members] for name, members in model.set_positions.items()} or None,
        }
        if not all(isinstance(name, str) for name in model.set_positions):
            raise loss(_FORM, ["sets"], "Their names must be text.", "Rename them")
        return {key: value for key, value in settings.items() if value is not None} | self.names() | self.body()
