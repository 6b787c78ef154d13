"""A model read one part at a time, so that a fault in one part hides none in the others."""

from __future__ import annotations

import os
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from sojourn.errors import ModelError
from sojourn.kernels.arrays import Floats, Mask, starts_of
from sojourn.models import drafts
from sojourn.models.finite import MDP, MRP, MarkovChain, Model
from sojourn.models.functions import InfiniteModel
from sojourn.models.labels import Labels
from sojourn.models.layout import Layout
from sojourn.models.lqr import LQR
from sojourn.models.matrices import Matrix, is_frame, is_sparse, read_matrix
from sojourn.models.numbers import as_floats, as_gamma, as_number, as_numbers, read_sense
from sojourn.models.pomdp import POMDP
from sojourn.models.validation import Draft, validate
from sojourn.solvers.schedule import Schedule
from sojourn.teaching.findings import Finding, Findings
from sojourn.teaching.forms import Reader, is_per_action, reader_for, shape_of, transition_columns

_MOST_CELLS = 100  # unreadable ones that are reported


@dataclass(frozen=True)
class Reading:
    """`model` is None unless it is valid. `reward_sums` adds up each row of transition rewards as it was given."""

    model: Any = None
    reward_sums: Floats | None = None


def read_anything(P: Any, r: Any, gamma: Any, options: dict[str, Any], found: Findings, valued: bool) -> Reading:
    """A model, a list of one per step, a file, or arrays in any form that a constructor takes.

    `valued` says that there are values to check, which belong to one set of rewards.
    """
    rate = options.pop("discount_rate", None)
    gamma = found.attempt("gamma", lambda: as_gamma(gamma, rate))
    if isinstance(P, str | os.PathLike):
        P, gamma = _read_file(P, gamma, options, found, valued), None
        if P is None:
            return Reading()
    if isinstance(P, Model | POMDP | LQR | InfiniteModel):
        return Reading(_changed(P, r, gamma, options, found))
    if isinstance(P, list | tuple) and P and isinstance(P[0], Model):
        return Reading(found.attempt("shape", lambda: _each_step(P, r, gamma, options, found)))
    return _read_arrays(P, r, gamma, options, found)


def _each_step(models: Any, r: Any, gamma: Any, options: dict[str, Any], found: Findings) -> Schedule:
    schedule = Schedule(models, None)
    for step in range(schedule.steps):
        _changed(schedule.at(step), r, gamma, dict(options), found)
    return schedule


def _read_file(path: Any, gamma: Any, options: dict[str, Any], found: Findings, needs_rewards: bool) -> Any:
    """Takes the options that belong to `load`. Of several reward structures, all are read and the first is kept."""
    from sojourn.io.explicit import RewardNotChosen
    from sojourn.io.files import load

    settings = {
        name: options.pop(name) for name in ("reward", "sheet", "terminal", "sense", "normalize") if name in options
    }

    def read() -> Any:
        try:
            return load(path, gamma=gamma, **settings)
        except RewardNotChosen as several:
            if needs_rewards:
                raise
            numbers = range(several.count, 0, -1)
        for number in numbers:
            model = load(path, gamma=gamma, reward=str(number), **settings)
        return model

    return found.attempt("file", read)


def _changed(model: Any, r: Any, gamma: Any, options: dict[str, Any], found: Findings) -> Any:
    for name in options.keys() & {"states", "actions", "offsets", "reward", "sheet"}:
        found.add(Finding("option", f"{name}= does not apply to a model that is already built. Leave it out."))
        del options[name]
    if r is not None and isinstance(model, MarkovChain):
        model = MRP.from_draft(model.draft, normalize=True, **model.options())
    changes = options | {name: value for name, value in (("r", r), ("gamma", gamma)) if value is not None}
    return found.attempt("option" if r is None else "shape", lambda: model.replace(**changes)) if changes else model


def _read_arrays(P: Any, r: Any, gamma: Any, options: dict[str, Any], found: Findings) -> Reading:
    given_states = options.pop("states", None)
    states = found.attempt("labels", lambda: drafts.optional_labels(given_states))
    actions = found.attempt("labels", lambda: drafts.optional_labels(options.pop("actions", None), "action"))
    form = found.attempt("shape", partial(reader_for, P, r, options.pop("offsets", None)))
    draft = form and _read_moves(form[0], states, actions, found)
    if form is None or draft is None:
        _inspect_loosely(P, r, states, options, found)
        return Reading()
    read, pays = form
    if given_states is not None and draft.layout.states != states:
        _by_position(given_states, len(draft.layout.states), options)
    settings = _settings(draft.layout.states, options, found)
    if r is not None:
        draft = _with_rewards(draft, read, r, settings["terminal"], found)
    kind = MDP if draft.layout.actions is not None else MRP if pays or r is not None else MarkovChain
    model = found.attempt("option", lambda: kind.from_draft(draft, gamma, **settings | options))
    if model is None and options:
        found.attempt("option", lambda: kind.from_draft(draft, gamma, **settings))
    if model is None or found:
        return Reading()
    return Reading(model, _reward_sums(P, r, model))


def _with_rewards(draft: Draft, read: Reader, r: Any, terminal: Mask, found: Findings) -> Draft:
    """The draft paying `r`; or as it is, if `r` does not fit."""
    if np.isscalar(r):  # one reward for all states passes over the terminal ones
        paid = found.attempt("shape", lambda: drafts.with_rewards(draft, r, np.flatnonzero(terminal)))
    else:
        paid = found.attempt("shape", lambda: read(r, draft.layout.states, draft.layout.actions))
    if paid is None:
        _inspect_rewards(r, draft.layout.actions is not None, found)
    return paid or draft


def _by_position(labels: Any, count: int, options: dict[str, Any]) -> None:
    """The labels were refused. Options that use them would only repeat that fault."""
    chosen = options.pop("terminal", [])
    chosen = chosen if isinstance(chosen, list | tuple | set) else [chosen]
    usable = labels[:count] if isinstance(labels, list | tuple) else ()
    options["terminal"] = [at for at, label in enumerate(usable) if repr(label) in set(map(repr, chosen))]
    for name in ("start", "sets"):
        options.pop(name, None)


def _settings(states: Labels, options: dict[str, Any], found: Findings) -> dict[str, Any]:
    """Takes the options on which the other faults depend, leaving out whatever is wrong with them."""
    sense = found.attempt("option", partial(read_sense, options.pop("sense", "max"))) or "max"
    return {
        "terminal": _terminal(states, options.pop("terminal", None), options.get("sets"), found),
        "normalize": options.pop("normalize", False),
        "sense": sense,
    }


def _terminal(states: Labels, chosen: Any, sets: Any, found: Findings) -> Mask:
    named = found.attempt("labels", lambda: {name: states.select(each) for name, each in (sets or {}).items()})
    flags = np.zeros(len(states), dtype=bool)
    whole = Findings().attempt("labels", lambda: states.select(chosen, named))
    if whole is not None:
        flags[whole] = True
        return flags
    several = isinstance(chosen, list | tuple | set) and not any(isinstance(each, bool) for each in chosen)
    for each in list(chosen)[:_MOST_CELLS] if several else [chosen]:
        positions = found.attempt("labels", partial(states.select, each, named))
        flags[[] if positions is None else positions] = True
    return flags


def _read_moves(read: Reader, states: Labels | None, actions: Labels | None, found: Findings) -> Draft | None:
    """The probabilities, under whichever of the labels fit them."""
    if states is None and actions is None:
        return found.attempt("shape", lambda: read(None, None, None))
    if draft := Findings().attempt("labels", lambda: read(None, states, actions)):
        return draft
    if found.attempt("shape", lambda: read(None, None, None)) is None:
        return None
    states = found.attempt("labels", lambda: read(None, states, None)) and states  # type: ignore[assignment]
    actions = found.attempt("labels", lambda: read(None, None, actions)) and actions  # type: ignore[assignment]
    return read(None, states, actions)


def _inspect_loosely(P: Any, r: Any, states: Labels | None, options: dict[str, Any], found: Findings) -> None:
    """P is ragged, not square, or holds things that are no numbers. Its rows may have other faults too."""
    _inspect_rewards(r, len(shape_of(P)) == 3, found)
    listed = Findings().attempt("shape", lambda: transition_columns(P, r))
    if len(shape_of(P)) != 2 or is_frame(P) or listed:
        return
    unread: set[int] = set()
    matrix = Findings().attempt("shape", lambda: read_matrix(P, "P"))
    if matrix is None and isinstance(P, list | tuple | np.ndarray):
        matrix = Findings().attempt("shape", lambda: _legible_cells(P, unread, found))
    if matrix is None:
        return
    count, size = matrix.shape[0], max(matrix.shape)
    labels = states if states is not None and len(states) == size else Labels(size)
    ends = np.flatnonzero(_terminal(labels, options.get("terminal"), None, Findings())[:count])
    rows = drafts.from_pairs(replace(matrix, shape=(count, size)), np.arange(count + 1), None, None, 0).rows
    draft = Draft(rows, Layout(labels, rows.offsets))
    skipped = np.union1d(ends, np.array(sorted(unread), dtype=int))  # a row with a hole has no sum to judge
    found.attempt("shape", lambda: validate(draft, skipped, options.get("normalize", False), "max"))


def _legible_cells(P: Any, unread: set[int], found: Findings) -> Matrix:
    """The numbers of nested lists. Each cell that holds something else is reported, and its row noted."""
    rows, reported = [], 0
    for at, row in enumerate(P):
        try:
            rows.append(as_floats(as_numbers(row, "P")).ravel())
        except ModelError:
            unread.add(at)
            rows.append(np.ones(1))
            for column, cell in enumerate(row if reported < _MOST_CELLS else ()):
                reported += found.attempt("not_a_number", partial(as_number, cell, f"P[{at}][{column}]")) is None
    if reported:  # these say more than the refusal of the whole matrix
        found[:] = [each for each in found if not each.message.startswith("P holds")]
    lengths = np.array([len(row) for row in rows])
    columns = np.concatenate([np.arange(length) for length in lengths])
    return Matrix((len(rows), int(lengths.max())), starts_of(lengths), columns, np.concatenate(rows))


def _inspect_rewards(r: Any, decides: bool, found: Findings) -> None:
    """Rewards that could not be placed in the model may also be no finite numbers."""
    if not isinstance(r, list | tuple | np.ndarray) or any(map(is_sparse, r if isinstance(r, list | tuple) else ())):
        return
    given = found.attempt("shape", lambda: as_floats(as_numbers(r, "r")))
    if given is not None:
        for index in np.argwhere(np.isnan(given) if decides else ~np.isfinite(given))[:_MOST_CELLS].tolist():
            found.add(Finding("bad_reward", f"r{index} is {given[tuple(index)]}. Give a finite number."))


def _reward_sums(P: Any, r: Any, model: Model) -> Floats | None:
    """A model forgets the rewards of moves that cannot happen, but a careless sum over a row includes them."""
    if model.rows.rewards is None or is_frame(r):
        return None

    def sums() -> Floats:
        if is_per_action(P):
            totals = np.column_stack([np.asarray(_summable(each).sum(axis=-1)).ravel() for each in r])
        else:
            totals = np.asarray(_summable(r).sum(axis=-1))
        per_pair = totals.size == model.rows.n_pairs and totals.ndim == 1
        return as_floats(drafts.with_rewards(model.draft, totals, None, per_pair).rows.r)

    with np.errstate(invalid="ignore", over="ignore"):
        return Findings().attempt("shape", sums)


def _summable(matrix: Any) -> Any:
    return matrix if is_sparse(matrix) else as_floats(as_numbers(matrix, "r"))
