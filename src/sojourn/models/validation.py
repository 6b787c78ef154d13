"""From a model as it was given to one that every kernel can trust."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from sojourn.errors import ModelError
from sojourn.kernels.arrays import Array, Floats, Ints, Mask, owners, segment_sums, starts_of
from sojourn.models.labels import labels_for
from sojourn.models.layout import Layout, segment_of
from sojourn.models.numbers import as_floats
from sojourn.models.rows import Rows

ROW_SUM_TOLERANCE = 1e-5
NEGATIVE_ROUNDING = -1e-13  # what 1 - sum(others) can come to
_NEAR_ONE = 1 - ROW_SUM_TOLERANCE * 1.000001, 1 + ROW_SUM_TOLERANCE * 1.000001
_POSITIVE = 5e-324, 1.79e308
_MOST_OF_A_KIND = 100


@dataclass(frozen=True)
class Fault:
    """One thing wrong with a model."""

    code: str
    message: str
    state: int | None = None  # the position of the state at fault, so that a reader can give its line


class InvalidModel(ModelError):
    """Reads as the first fault of a model; `faults` lists the others too, up to 100 of each kind."""

    def __init__(self, message: str, faults: tuple[Fault, ...] = ()) -> None:
        super().__init__(message)
        self.faults = faults


@dataclass(frozen=True, eq=False)
class Draft:
    """A model with the right shapes and indices, whose numbers are not yet checked.

    Its rows hold the numbers as given, fractions included. Rows and states may be empty. `as_matrix` says that
    they were laid out by a user, who may have swapped from and to.
    """

    rows: Rows
    layout: Layout
    as_matrix: bool = False

    def take(self, pairs: Ints, counts: Ints) -> Draft:
        """Keep `pairs`, of which each state has `counts`."""
        rows = self.rows.take(pairs, starts_of(counts))
        codes = None if self.layout.actions is None else self.layout.action_codes()[pairs]
        return replace(self, rows=rows, layout=replace(self.layout, offsets=rows.offsets, codes=codes))

    def relabelled(self, states: Any, actions: Any) -> Draft:
        """The same model under other names, in the same order. None keeps the present ones."""
        layout = self.layout
        if states is not None:
            layout = replace(layout, states=labels_for(states, len(layout.states), "state"))
        if actions is not None:
            layout = replace(layout, actions=labels_for(actions, len(layout.actions or ()), "action"))
        return replace(self, layout=layout)

    def with_loops(self, states: Ints, r: Array | None = None) -> Draft:
        """Replace what `states` do by staying put: as terminal states, or paying `r` per pair under each action."""
        rows, layout = self.rows, self.layout
        counts, owner = np.diff(rows.offsets), rows.pair_states()
        looping = np.isin(owner, states)
        pairs, codes = np.where(looping, -1, np.arange(rows.n_pairs)), layout.action_codes()
        if r is None:
            counts[states] = 1
            places = np.searchsorted(owner[~looping], states)
            pairs, codes = (np.insert(each[~looping], places, -1) for each in (pairs, codes))
        moves = (states + rows.first_state, 0) if r is None else (owner[looping] + rows.first_state, r[looping])
        rows = rows.take(pairs, starts_of(counts), moves)
        return Draft(rows, replace(layout, offsets=rows.offsets, codes=None if layout.actions is None else codes))


def validate(draft: Draft, terminal: Ints, normalize: bool, sense: str) -> tuple[Draft, Rows]:
    """The draft without unavailable actions and zeros, and its rows in float64; or `InvalidModel`."""
    if draft.rows.n_columns == 0:
        raise ModelError("The model is empty. It needs at least one state.")
    with np.errstate(over="ignore", invalid="ignore"):
        paid = draft.rows.r, draft.rows.rewards
        finite = all(each is None or np.isfinite(as_floats(each)).all() for each in paid)
        if not finite and draft.layout.actions is not None:
            draft = _without_unavailable(draft, -np.inf if sense == "max" else np.inf)
        faults: list[Fault] = []
        as_given = draft
        if len(terminal) and not _already_ended(draft, terminal):
            faults += _terminal_rewards(draft, terminal)
            draft = draft.with_loops(terminal)
        if not as_floats(draft.rows.given).min(initial=1.0) > 0:
            draft = _without_zeros(draft)
            faults += _bad_probabilities(draft)
        rows = _in_floats(draft.rows)
        sums = rows.row_sums()
        suspect = (as_given.as_matrix or not normalize) and not _all_within(sums, *_NEAR_ONE)
        if suspect and (unit := _column_total(as_given, terminal, normalize)):
            faults += _transposed_rows(as_given, unit, normalize)
        else:
            faults += _bad_sums(draft, sums, normalize)
        if not finite:
            faults += _bad_rewards(draft, sense)
    if faults:
        raise InvalidModel(faults[0].message, tuple(faults))
    return Draft(draft.rows, draft.layout), rows.scaled(sums)


def _already_ended(draft: Draft, terminal: Ints) -> bool:
    """Whether these states have just their free loop, as in a model that was validated before: nothing is copied."""
    rows, layout = draft.rows, draft.layout
    pairs = rows.offsets[terminal]
    if (rows.offsets[terminal + 1] != pairs + 1).any() or (rows.indptr[pairs + 1] != rows.indptr[pairs] + 1).any():
        return False
    entries = rows.indptr[pairs]
    loops = (rows.indices[entries] == terminal + rows.first_state) & (rows.given[entries] == 1) & (rows.r[pairs] == 0)
    free = rows.rewards is None or not rows.rewards[entries].any()
    return bool(loops.all() and free and (layout.actions is None or (layout.action_codes(pairs) < 0).all()))


def _in_floats(rows: Rows) -> Rows:
    given = as_floats(rows.given)
    rewards = None if rows.rewards is None else as_floats(rows.rewards)
    return replace(rows, p=given, given=given, r=as_floats(rows.r), rewards=rewards)


def _where(mask: Mask) -> list[int]:
    return np.flatnonzero(mask)[:_MOST_OF_A_KIND].tolist()


def _without_unavailable(draft: Draft, marker: float) -> Draft:
    rows = draft.rows
    available = rows.r != marker
    if rows.rewards is not None:
        available &= segment_sums((rows.rewards == marker) & (rows.given != 0), rows.indptr) == 0
    return draft.take(np.flatnonzero(available), segment_sums(available, rows.offsets))


def _without_zeros(draft: Draft) -> Draft:
    rows = draft.rows
    given = as_floats(rows.given)
    kept = ~((given <= 0) & (given >= NEGATIVE_ROUNDING))
    given, rewards = rows.given[kept], None if rows.rewards is None else rows.rewards[kept]
    indptr = starts_of(segment_sums(kept, rows.indptr))
    rows = replace(rows, indptr=indptr, indices=rows.indices[kept], p=given, given=given, rewards=rewards)
    return Draft(rows, draft.layout)


def _state(draft: Draft, pair: int) -> int:
    return draft.rows.first_state + segment_of(draft.rows.offsets, pair)


def _pair(draft: Draft, entry: int) -> int:
    return segment_of(draft.rows.indptr, entry)


def _move(draft: Draft, entry: int) -> str:
    return f"from {draft.layout.place(_pair(draft, entry))} to {draft.layout.states[int(draft.rows.indices[entry])]!r}"


def _bad_probabilities(draft: Draft) -> Iterator[Fault]:
    given = as_floats(draft.rows.given)
    for entry in _where(np.isnan(given)):
        yield Fault(
            "not_a_number",
            f"The probability {_move(draft, entry)} is NaN. Give a number; 0 if impossible.",
            _state(draft, _pair(draft, entry)),
        )
    for entry in _where(given < 0):
        yield Fault(
            "negative_probability",
            f"The probability {_move(draft, entry)} is negative: {given[entry]:.12g}. Give a number from 0 to 1.",
            _state(draft, _pair(draft, entry)),
        )


def _all_within(sums: Floats, low: float, high: float) -> bool:
    return bool(low <= sums.min(initial=1.0) and sums.max(initial=1.0) <= high)


def _column_total(draft: Draft, terminal: Ints, normalize: bool) -> int:
    """1, or 100 for percentages, if the columns of every action's matrix sum to that and its rows do not; else 0.

    A terminal state's column may be empty. Whole numbers to be rescaled are counts, unless most columns make just 100.
    """
    rows, given = draft.rows, as_floats(draft.rows.given)
    codes = np.maximum(draft.layout.action_codes(), 0).astype(np.int64)
    width = int(codes.max(initial=0)) + 1
    if rows.all_states is not None or rows.n_pairs != width * rows.n_columns:
        return 0
    total, least = given.sum(), rows.n_pairs - width * len(terminal)
    units = [unit for unit in (1, 100) if 0.97 * least <= total / unit <= 1.03 * rows.n_pairs]
    if not units:
        return 0
    columns = np.bincount(codes[owners(rows.indptr)] * rows.n_columns + rows.indices, given, minlength=rows.n_pairs)
    excused = np.isin(np.arange(rows.n_pairs) % rows.n_columns, terminal) & (columns == 0)
    if excused.all():
        return 0
    if normalize and (given == np.rint(given)).all():
        units = [100] if np.mean(columns[~excused] == 100) >= 0.5 else []
    for unit in units:
        columns_off = abs(columns[~excused] / unit - 1).max()
        if not columns_off <= 0.021:
            continue
        sums = segment_sums(given, rows.indptr)[~np.isin(rows.pair_states(), terminal)]
        rows_off = abs(sums / unit - 1).max(initial=0.0)
        exact = unit == 1 and columns_off <= 1e-3 < rows_off
        # In a printed table no sum is exact, and in a log's counts each row is within one of its column.
        rounded = rows_off > 0.05 and np.allclose(given, given.round(4 if unit == 1 else 2), rtol=1e-7, atol=0)
        if exact or rounded:
            return unit
    return 0


def _transposed_rows(draft: Draft, unit: int, normalize: bool) -> Iterator[Fault]:
    sums = segment_sums(as_floats(draft.rows.given), draft.rows.indptr)
    remedy = " If the rows really are weights, divide each by its sum yourself." * normalize
    for pair in _where(abs(sums / unit - 1) > 1e-3):
        yield Fault(
            "transposed",
            f"Probabilities from {draft.layout.place(pair)} sum to {sums[pair]:.12g}, not {unit}. The columns sum to "
            f"{unit}, so the matrix is probably transposed: a row is from, a column is to.{remedy}",
            _state(draft, pair),
        )


def _bad_sums(draft: Draft, sums: Floats, normalize: bool) -> Iterator[Fault]:
    rows, layout = draft.rows, draft.layout
    low, high = _POSITIVE if normalize else _NEAR_ONE
    if _all_within(sums, low, high) and (rows.offsets[1:] > rows.offsets[:-1]).all():
        return
    stuck = segment_sums(sums != 0, rows.offsets) == 0
    for position in _where(stuck):
        state = layout.states[rows.first_state + position]
        acts = rows.offsets[position] < rows.offsets[position + 1]
        cause = "its probabilities sum to 0" if acts else "it has no available action"
        yield Fault(
            "dead_end",
            f"State {state!r} has no way out: {cause}. If the process ends there, "
            f"declare it with terminal=[{state!r}]; otherwise check its spelling or add its transitions.",
            rows.first_state + position,
        )
    for pair in _where(((sums < low) | (sums > high)) & ~stuck[rows.pair_states()]):
        if sums[pair] == 0:
            remedy = "Add its transitions, or mark the action unavailable with a reward of -inf (inf for costs)."
        elif 0 < sums[pair] < np.inf:
            remedy = "Correct them, or pass normalize=True to rescale rows that hold counts or rounded numbers."
        else:
            remedy = "Give numbers from 0 to 1."
        message = f"Probabilities from {layout.place(pair)} sum to {sums[pair]:.12g}, not 1. {remedy}"
        yield Fault("row_sum", message, _state(draft, pair))


def _bad_rewards(draft: Draft, sense: str) -> Iterator[Fault]:
    rows = draft.rows
    paid = as_floats(rows.r if rows.rewards is None else rows.rewards)
    marker = "-inf" if sense == "max" else "inf"
    hint = "" if draft.layout.actions is None else f", or {marker} to mark the action unavailable"
    for at in _where(~np.isfinite(paid)):
        place = f"of {draft.layout.place(at)}" if rows.rewards is None else _move(draft, at)
        value = "NaN" if np.isnan(paid[at]) else paid[at]
        yield Fault(
            "bad_reward",
            f"The reward {place} is {value}. Give a finite number{hint}.",
            _state(draft, at if rows.rewards is None else _pair(draft, at)),
        )


def _terminal_rewards(draft: Draft, terminal: Ints) -> Iterator[Fault]:
    rows = draft.rows
    pays = rows.r != 0
    if rows.rewards is not None:
        pays = segment_sums((rows.rewards != 0) & (rows.given != 0), rows.indptr) > 0
    for pair in _where(pays & np.isin(rows.pair_states(), terminal)):
        entries = slice(rows.indptr[pair], rows.indptr[pair + 1])
        paid = rows.r[pair : pair + 1] if rows.rewards is None else rows.rewards[entries]
        yield Fault(
            "terminal_reward",
            f"Terminal {draft.layout.place(pair)} is given the reward {float(paid[paid != 0][0]):.12g}, but a terminal "
            "state earns nothing. Put the reward on the transitions into it.",
            _state(draft, pair),
        )
