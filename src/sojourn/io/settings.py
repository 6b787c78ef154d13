"""A model from a file's draft and settings, which the caller's arguments override."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from sojourn.errors import ModelError
from sojourn.io.spelling import label_text, spelled_number, tidy
from sojourn.models.finite import MDP, MRP, MarkovChain, Model
from sojourn.models.labels import Labels
from sojourn.models.validation import ROW_SUM_TOLERANCE, Draft


def given_gamma(gamma: Any) -> Any:
    """A discount that may be text, such as 0.9, 9/10 or 90%."""
    if not isinstance(gamma, str):
        return gamma
    number = spelled_number(gamma)
    if number is None:
        raise ModelError(f"gamma is {gamma!r:.60}. Give a number from 0 to 1, such as 0.9.")
    return number


def named_states(chosen: Any, states: Labels, sets: Mapping[str, Any] | None = None) -> Any:
    """`chosen`, where text or a whole number that is no label or set stands for the label that prints that way.

    >>> named_states(["2", "goal"], Labels(5), {"goal": [4]})
    [2, 'goal']
    """
    printed: dict[str, Any] = {}

    def meant(item: Any) -> Any:
        if type(item) not in (str, int) or item in states or item in (sets or ()):
            return item
        text = tidy(str(item))
        if states.default:
            return int(text) if text.isdecimal() and len(text) < 19 else item
        if not printed:
            printed.update((tidy(label_text(label)), label) for label in states)
        return printed.get(text, item)

    several = isinstance(chosen, Iterable) and not (isinstance(chosen, str) or hasattr(chosen, "dtype"))
    return [meant(item) for item in chosen] if several and chosen not in states else meant(chosen)


def build(
    draft: Draft,
    paid: bool,
    own: Mapping[str, Any],
    *,
    gamma: Any = None,
    terminal: Any = None,
    sense: str | None = None,
    normalize: bool = False,
) -> Model:
    """`own` has the file's options for `from_draft`. Without actions, a model that is not `paid` is a chain.

    The `terminal` states join the file's own, which have no transitions to go back to.
    """
    options = dict(own)
    if gamma is not None:
        options |= {"gamma": given_gamma(gamma), "discount_rate": None}
    if sense is not None:
        options["sense"] = sense
    options["normalize"] = normalize or options.get("normalize", False)
    states = draft.layout.states
    if terminal is not None:
        sets = {name: states.select(members) for name, members in options.get("sets", {}).items()}
        flags = np.zeros(len(states), dtype=bool)
        flags[states.select(options.get("terminal"), sets)] = True
        flags[states.select(named_states(terminal, states, sets), sets)] = True
        options["terminal"] = flags
    kind = MDP if draft.layout.actions is not None else MRP if paid else MarkovChain
    return kind.from_draft(draft, **options)


def refuse_reward_choice(reward: str | None, form: str) -> None:
    if reward not in (None, "reward", "rewards"):
        raise ModelError(f"reward is {reward!r}, but {form} holds only one set of rewards. Leave reward= out.")


def refuse_sheet(sheet: str | None, name: str) -> None:
    if sheet is not None:
        raise ModelError(f"{name} is no workbook, so it has no sheets. Leave sheet= out.")


def holds_counts(model: Model) -> bool:
    """Whether the numbers as given would need `normalize` to be read again."""
    return bool((abs(model.rows.row_sums() - 1) > ROW_SUM_TOLERANCE).any())
