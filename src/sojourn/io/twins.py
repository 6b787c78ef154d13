"""Labels that look alike. They may be two things, as Aa and aa are, or one thing typed in two ways."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from sojourn.io.spelling import look_alike
from sojourn.models.labels import Labels
from sojourn.models.validation import Draft, Fault, InvalidModel


def twins(labels: Labels | None) -> list[list[int]]:
    """The positions of each group of such labels."""
    return [] if labels is None or labels.default else look_alike(labels)


@contextmanager
def minding_twins(draft: Draft, states: bool = True, actions: bool = True) -> Iterator[None]:
    """Around the building of a model: twins that look like a slip are refused, and so named as the cause.

    `states` and `actions` are False where the file lists those labels, which shows that each is meant.
    """
    if states:
        _refuse_stranded(draft)
    if actions:
        _refuse_lone_actions(draft)
    try:
        yield
    except InvalidModel as error:
        state = error.faults[0].state if error.faults else None
        if state is None or not (remark := _remark(draft, state)):
            raise
        raise InvalidModel(f"{error} {remark}", error.faults) from None


def _alike(labels: Labels, group: list[int]) -> str:
    return (
        f"The {labels.noun}s {labels[group[0]]!r} and {labels[group[1]]!r} differ only in case, spacing or a full stop"
    )


def _slip(labels: Labels, group: list[int], sign: str, state: int) -> InvalidModel:
    message = (
        f"{_alike(labels, group)}, and {sign}. Spell them alike if they are one {labels.noun}, or else rename one."
    )
    return InvalidModel(message, (Fault("twin_labels", message, state),))


def _refuse_stranded(draft: Draft) -> None:
    """A misspelt state takes rows away from the real one, and nothing leads to it."""
    states = draft.layout.states
    if states.default:
        return
    entered = np.zeros(len(states), dtype=bool)
    entered[draft.rows.indices] = True
    for group in [] if entered.all() else twins(states):
        if _genotypes([str(states[state]) for state in group]):
            continue
        for state in group:
            if not entered[state]:
                pair = sorted([state, next(other for other in group if other != state)])
                raise _slip(states, pair, f"nothing leads to {states[state]!r}", state)


def _genotypes(names: list[str]) -> bool:
    """AA, Aa and aa, in any letter: a notation, in whose chains it is usual that nothing leads to one of them."""
    big, small = names[0][:1].upper(), names[0][:1].lower()
    return set(names) == {big + big, big + small, small + small}


def _refuse_lone_actions(draft: Draft) -> None:
    """Two actions that are meant are on offer in the same states."""
    actions = draft.layout.actions
    if actions is None:
        return
    for group in twins(actions):
        owners = draft.rows.pair_states()[np.isin(draft.layout.action_codes(), group)]
        states, counts = np.unique(owners, return_counts=True)
        if (counts == 1).any():
            state = int(states[np.argmax(counts)] if counts.max() > 1 else states[-1])
            raise _slip(actions, group, "some states have only one of them", state)


def _remark(draft: Draft, state: int) -> str:
    layout, own = draft.layout, slice(*draft.rows.offsets[state : state + 2])
    offered = set(layout.action_codes()[own].tolist())
    for labels, involved in ((layout.states, {state}), (layout.actions, offered)):
        for group in twins(labels):
            if labels is not None and involved.intersection(group):
                return f"{_alike(labels, group)}: if they are one, spell them alike."
    return ""
