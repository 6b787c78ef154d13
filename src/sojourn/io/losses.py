"""What a format cannot hold: a refusal by default, and left out only where the user says so."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable
from dataclasses import replace
from fractions import Fraction
from typing import Any

import numpy as np

from sojourn.errors import ModelError
from sojourn.models.finite import Model
from sojourn.models.labels import Labels, listing
from sojourn.models.numbers import as_floats, as_typed
from sojourn.models.validation import Draft


def _has_fractions(model: Model) -> bool:
    """Whether some fraction would not come back from its float, even under `exact=True`."""
    rows = model.draft.rows
    exact = [array for array in (rows.given, rows.r, rows.rewards) if array is not None and array.dtype == object]
    return any(isinstance(x, Fraction) and as_typed(float(x)) != x for array in exact for x in array)


def _has_labels(model: Model) -> bool:
    return any(labels and labels != Labels(len(labels)) for labels in (model.states, model.layout.actions))


# For each part of a model: whether the model has it, and what a message calls it.
PARTS: dict[str, tuple[Callable[[Model], bool], str]] = {
    "gamma": (lambda model: model.given_gamma is not None, "gamma"),
    "sense": (lambda model: model.sense == "min", "that the numbers are costs to minimise"),
    "terminal": (lambda model: len(model.terminal_positions) > 0, "which states are terminal"),
    "start": (lambda model: model.start is not None, "the start"),
    "sets": (lambda model: bool(model.set_positions), "the named sets of states"),
    "reward_sd": (lambda model: model.reward_sd != 0, "the noise on rewards"),
    "outcome_rewards": (lambda model: model.rows.rewards is not None, "how rewards depend on the outcome"),
    "fractions": (_has_fractions, "the exact fractions"),
    "labels": (_has_labels, "the labels"),
}


def refuse_losses(model: Model, form: str, lacks: Iterable[str], detail: str = "") -> None:
    """Refuse to write `model` if it has any of the `PARTS` that `form` (such as "A DRN file") `lacks`.

    A writer names only what it really cannot keep for this model. `detail` is a sentence that says more.
    """
    lost = [name for name in lacks if PARTS[name][0](model)]
    if lost:
        raise loss(form, lost, detail)


def loss(form: str, lost: list[str], detail: str = "", instead: str = "Save as .sojourn") -> ModelError:
    """The refusal itself, for a writer that has found out by its own means."""
    what = " and ".join(PARTS[name][1] for name in lost)
    options = " ".join(f"--drop {name}" for name in lost)
    remedy = f"{instead}, or leave that out with drop={lost!r} ({options})."
    return ModelError(" ".join(filter(None, [f"{form} would lose {what}.", detail, remedy])))


def without(model: Model, parts: str | Collection[str]) -> Model:
    """The model less the named parts: labels become positions, and rewards on outcomes become their means."""
    parts = {parts} if isinstance(parts, str) else set(parts)
    for unknown in parts - PARTS.keys():
        raise ModelError(f"Cannot drop {unknown!r}. Choose from {listing(PARTS, len(PARTS), most=len(PARTS))}.")
    rows, layout = model.draft.rows, model.layout
    if "outcome_rewards" in parts and rows.rewards is not None:
        rows = rows.with_rewards(model.r)
    if "fractions" in parts:
        given = as_floats(rows.given)
        rewards = None if rows.rewards is None else as_floats(rows.rewards)
        rows = replace(rows, p=given, given=given, r=as_floats(rows.r), rewards=rewards)
    if "terminal" in parts and layout.codes is not None:
        layout = replace(layout, codes=np.maximum(layout.codes, 0), actions=layout.actions or Labels(1, "action"))
    if "labels" in parts:
        actions = None if layout.actions is None else Labels(len(layout.actions), "action")
        layout = replace(layout, states=Labels(model.n_states), actions=actions)
    options: dict[str, Any] = {name: value for name, value in model.options().items() if name not in parts}
    gamma = None if "gamma" in parts else model.given_gamma
    return model.from_draft(Draft(rows, layout), gamma, normalize=True, **options)
