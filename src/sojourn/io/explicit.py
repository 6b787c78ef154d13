"""What Storm's and PRISM's explicit formats have in common: numbered states with labels, and named choices."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from fractions import Fraction
from itertools import count, pairwise
from typing import Any

import numpy as np

from sojourn.errors import ModelError
from sojourn.io.notes import INITIAL, Note, is_identifier, written_names
from sojourn.io.scanned import Lines
from sojourn.io.settings import build, named_states
from sojourn.io.spelling import number_text
from sojourn.kernels.arrays import Array, Ints, Mask, gather, segment_sums, starts_of
from sojourn.models.finite import Model
from sojourn.models.labels import Labels, listing
from sojourn.models.layout import Layout
from sojourn.models.numbers import as_floats
from sojourn.models.rationals import rational_rows
from sojourn.models.rows import Rows
from sojourn.models.validation import ROW_SUM_TOLERANCE, Draft, InvalidModel

_BLOCK = 100_000  # transitions written at a time


class RewardNotChosen(ModelError):
    """A file has `count` reward structures, and none was named."""

    def __init__(self, message: str, count: int = 0) -> None:
        super().__init__(message)
        self.count = count


def choose_reward(names: list[str], reward: Any, source: Lines) -> int | None:
    """The position of the structure that `reward` names, or numbers from 1 as PRISM does. None if there is none."""
    if reward is None and len(names) <= 1:
        return 0 if names else None
    if isinstance(reward, str) and names.count(reward) == 1:
        return names.index(reward)
    if str(reward) in (numbers := [str(at + 1) for at in range(len(names))]):
        return numbers.index(str(reward))
    if not names:
        raise ModelError(f"{source.path} has no reward structures. Leave reward= out.")
    problem = f"has {len(names)} reward structures" if reward is None else f"has no single reward structure {reward!r}"
    choices = listing(names, len(names), 20)
    message = f"{source.path} {problem}. Choose with reward= from {choices}, or by number from 1."
    raise RewardNotChosen(message, len(names)) if reward is None else ModelError(message)


def members_by_name(states: Ints, codes: Ints, names_of: Callable[[int], list[str]]) -> dict[str, Ints]:
    """Sets of states, given a code for the list of names that each of `states` has; code 0 is the empty list."""
    states, codes = states[codes != 0], codes[codes != 0]
    order = np.argsort(codes, kind="stable")
    used, firsts = np.unique(codes[order], return_index=True)
    parts: dict[str, list[Ints]] = {}
    for code, members in zip(used.tolist(), np.split(states[order], firsts[1:]), strict=False):
        for name in dict.fromkeys(names_of(code)):
            parts.setdefault(name, []).append(members)
    return {name: np.sort(np.concatenate(each), kind="stable") for name, each in parts.items()}


@dataclass(frozen=True, eq=False)
class Parsed:
    """A file's content. Pair i begins on `lines[i]`, and its name is `names[codes[i]]`, which is "" for none."""

    source: Lines
    note: Note
    rows: Rows
    lines: Ints
    decides: bool
    paid: bool
    names: list[str]
    codes: Ints
    sets: dict[str, Ints]

    def model(self, *, terminal: Any, normalize: bool, **options: Any) -> Model:
        rows, note = self.rows, self.note
        states, sets = note.states(rows.n_states), note.sets(self.sets)
        ends = self._own_ends()
        actions, codes = self._actions(ends) if self.decides else (None, None)
        ends[states.select(named_states(terminal, states, sets), sets)] = True
        if not normalize:
            self._check_rows(ends)
        draft = Draft(rows, Layout(states, rows.offsets, actions, codes))
        if terminal is not None:
            draft = draft.with_loops(np.flatnonzero(ends))
        own = {
            "terminal": ends,
            "sets": {name: _selection(members, states) for name, members in sets.items()},
            "start": self._start(),
            "gamma": note.restored("gamma", (float, int, Fraction)),
            "sense": note.restored("sense", str) or "max",
            "reward_sd": note.restored("reward_sd", (float, int)) or 0,
        }
        try:
            return build(draft, self.paid, own, normalize=normalize, **options)
        except InvalidModel as error:
            raise self._placed(error, ends) from None

    def _bad_pairs(self, flags: Mask, ends: Mask) -> Ints:
        pairs = np.flatnonzero(flags)
        return pairs[~ends[np.searchsorted(self.rows.offsets, pairs, "right") - 1]]

    def _check_rows(self, ends: Mask) -> None:
        p = as_floats(self.rows.given)
        if p.max(initial=0) > 1 + ROW_SUM_TOLERANCE:
            for pair in self._bad_pairs(segment_sums(p > 1 + ROW_SUM_TOLERANCE, self.rows.indptr) > 0, ends)[:1]:
                problem = "expected probabilities, but found a number above 1. The rates of a CTMC are not read"
                raise self.source.error(f"{problem}; for counts, pass normalize=True.", self.lines[pair])

    def _placed(self, error: InvalidModel, ends: Mask) -> ModelError:
        """The same refusal with the line of its first fault, where that has one."""
        p, indptr = as_floats(self.rows.given), self.rows.indptr
        sums = segment_sums(p, indptr)
        faulty = {
            "negative_probability": segment_sums(p < 0, indptr) > 0,
            "row_sum": abs(sums - 1) > ROW_SUM_TOLERANCE,
        }.get(error.faults[0].code, np.zeros(0, dtype=bool))
        for pair in self._bad_pairs(faulty, ends)[:1]:
            return InvalidModel(str(self.source.error(str(error), self.lines[pair])), error.faults)
        return error

    def _own_ends(self) -> Mask:
        """States that the comment calls terminal, and deadlocks that the file leaves without transitions."""
        rows, noted = self.rows, self.note.numbers("terminal", int)
        if (noted >= rows.n_states).any():
            raise self.note.misfit("calls a state terminal that the file does not have")
        before = rows.indptr[rows.offsets] if len(noted) or "deadlock" in self.sets else rows.indptr
        starts, entries = gather(before, noted)
        if (rows.indices[entries] != np.repeat(noted, np.diff(starts))).any():
            raise self.note.misfit("calls a state terminal that has a way out")
        ends, stuck = np.zeros(rows.n_states, dtype=bool), self.sets.get("deadlock", noted[:0])
        ends[noted] = ends[stuck[before[stuck] == before[stuck + 1]]] = True
        return ends

    def _start(self) -> Array | None:
        initial = self.sets.get(INITIAL, np.empty(0, dtype=int))
        if self.note.fields.get("start", True) is None or not len(initial):
            return None
        weights, start = self.note.numbers("start", float), np.zeros(self.rows.n_states)
        if len(weights) not in (0, len(initial)):
            raise self.note.misfit(f"weighs {len(weights):,} initial states, but the file has {len(initial):,}")
        start[initial] = weights if len(weights) else 1
        return start

    def _actions(self, ends: Mask) -> tuple[Labels, Ints | None]:
        """A choice without a name is called by its position, and the second "go" of a state is "go#2"."""
        rows = self.rows
        owner, widest = rows.pair_states(), int(np.diff(rows.offsets).max())
        if (noted := self.note.restored("actions", tuple)) is not None:
            return self._noted_actions(Labels(noted, "action"), owner, ends)
        place = np.arange(rows.n_pairs, dtype=owner.dtype) - rows.offsets[owner]
        known: dict[Any, int] = {at: at for at in range(widest)}
        meaning = np.array([known.setdefault(_label(name), len(known)) if name else -1 for name in self.names])
        codes = meaning[self.codes]
        np.copyto(codes, place, where=codes < 0)
        if np.array_equal(codes, place):
            return Labels(widest, "action"), None
        labels, repeats = list(known), dict[tuple[int, int], Iterator[int]]()
        for pair in _repeats(owner, codes).tolist():
            copies = repeats.setdefault((owner[pair], codes[pair]), count(2))
            codes[pair] = known.setdefault(f"{labels[codes[pair]]}#{next(copies)}", len(known))
        for pair in _repeats(owner, codes)[:1] if repeats else ():
            raise self.source.expected("a name that the state's other actions do not have", self.lines[pair])
        used = np.bincount(codes, minlength=len(known)) > 0
        kept = [label for label, flag in zip(known, used, strict=True) if flag]
        return Labels(kept, "action"), (np.cumsum(used) - 1)[codes]

    def _noted_actions(self, actions: Labels, owner: Ints, ends: Mask) -> tuple[Labels, Ints]:
        known = {name: at for at, name in enumerate(written_names(actions, is_identifier, "a"))}
        codes = np.array([known.get(name, -1) for name in self.names])[self.codes]
        for pair in np.append(np.flatnonzero((codes < 0) & ~ends[owner]), _repeats(owner, codes))[:1]:
            raise self.note.misfit(f"does not fit the action on line {self.lines[pair]}")
        return actions, codes


def _label(name: str) -> Any:
    return int(name) if name.isascii() and name.isdecimal() and len(name) < 19 and name == str(int(name)) else name


def _repeats(owner: Ints, codes: Ints) -> Ints:
    """The pairs whose code an earlier pair of their state has."""
    keys = owner * np.int64(codes.max(initial=0) + 2) + codes
    order = np.argsort(keys, kind="stable")
    return order[1:][np.diff(keys[order]) == 0]


def _selection(members: Ints, states: Labels) -> Any:
    """Positions in the form in which a model takes them fastest."""
    if len(members) < len(states) / 64 and states.default:
        return members
    flags = np.zeros(len(states), dtype=bool)
    flags[members] = True
    return flags


def increasing(indptr: Ints, indices: Ints) -> bool:
    """Whether successors rise strictly along every row."""
    rising = np.ones(len(indices) + 1, dtype=bool)
    np.greater(indices[1:], indices[:-1], out=rising[1:-1])
    rising[indptr] = True
    return bool(rising.all())


def tidy_rows(model: Model) -> tuple[Rows, bool]:
    """Rows that sum to one and name each successor once, in order; and whether that merged different rewards."""
    given = model.draft.rows
    exact = any(array is not None and array.dtype == object for array in (given.given, given.r, given.rewards))
    rows = rational_rows(given, as_typed=True) if exact else model.rows
    if rows.ordered or increasing(rows.indptr, rows.indices):
        return rows, False
    pairs = rows.entry_pairs()
    order = np.lexsort((rows.indices, pairs))
    new = np.append(True, (np.diff(rows.indices[order]) != 0) | (np.diff(pairs) != 0))
    heads, rewards = np.flatnonzero(new), None if rows.rewards is None else rows.rewards[order]
    p, indptr = np.add.reduceat(rows.p[order], heads), starts_of(segment_sums(new, rows.indptr))
    merged = rewards is not None and bool((~new[1:] & (rewards[1:] != rewards[:-1])).any())
    rewards = None if rewards is None else rewards[heads]
    return replace(rows, indptr=indptr, indices=rows.indices[order][heads], p=p, given=p, rewards=rewards), merged


def blocks(rows: Rows) -> Iterator[tuple[int, int]]:
    """Ranges of states whose text is small enough to hold."""
    cuts = np.searchsorted(rows.indptr[rows.offsets], np.arange(0, rows.n_entries, _BLOCK)).tolist()
    edges = sorted({*cuts, rows.n_states})
    return pairwise(edges)


def texts(numbers: Array) -> list[str]:
    """Each number as the shortest text that reads back the same."""
    if numbers.dtype == float and len(numbers) > _BLOCK // 2:  # Polars finds those digits ten times faster
        import polars as pl

        return pl.Series(numbers).cast(pl.String).str.strip_suffix(".0").to_list()
    distinct, codes = np.unique(numbers, return_inverse=True)
    return np.array([number_text(number) for number in distinct.tolist()], dtype=object)[codes].tolist()


def names_by_state(sets: list[tuple[str, Ints]]) -> dict[int, str]:
    """For each state in some set, the sets' names, each after a space."""
    listed: dict[int, str] = {}
    for name, members in sets:
        for state in members.tolist():
            listed[state] = f"{listed.get(state, '')} {name}"
    return listed
