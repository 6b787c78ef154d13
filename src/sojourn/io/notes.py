"""What model checkers' formats have no place for, kept in one comment that those tools pass over."""

from __future__ import annotations

import json
import re
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from sojourn.errors import ModelError
from sojourn.io.scanned import Lines
from sojourn.io.stored_labels import restored_label, stored_label, stored_labels
from sojourn.kernels.arrays import Ints
from sojourn.models.finite import Model
from sojourn.models.labels import Labels

MARK = "sojourn: "
INITIAL = "init"

# Whether a format can spell a name
Spelling = Callable[[str], Any]
is_identifier: Spelling = re.compile(r"(?!__NOLABEL__\Z)[A-Za-z_][A-Za-z0-9_]*").fullmatch


def written_names(labels: Labels, spells: Spelling, prefix: str, taken: str | None = None) -> list[str]:
    """Each label itself where the format can spell it, and otherwise its position after `prefix`.

    >>> written_names(Labels(["go", "go on", 7]), is_identifier, "a")
    ['go', 'a1', 'a2']
    """
    own = [label if type(label) is str and label != taken and spells(label) else None for label in labels]
    while not set(own).isdisjoint(f"{prefix}{at}" for at, name in enumerate(own) if name is None):
        prefix += "_"
    return [name or f"{prefix}{at}" for at, name in enumerate(own)]


@dataclass(frozen=True, eq=False)
class Export:
    """A model's names as a file spells them, and the comment from which the rest comes back."""

    actions: list[str] | None  # None where they are just the positions within each state
    sets: dict[str, Ints]  # the initial states first
    note: str | None


def export(model: Model, spells: Spelling, form: str) -> Export:
    """`spells` says which names of sets the format takes. Both tools need an initial state: by default, the first."""
    note: dict[str, Any] = {}
    initial = np.array([0]) if model.start is None else np.flatnonzero(model.start)
    if model.start is None or not np.array_equal(model.start[initial], np.full(len(initial), 1 / len(initial))):
        note["start"] = None if model.start is None else model.start[initial].tolist()
    own = model.set_positions
    shares_initial = INITIAL in own and np.array_equal(own[INITIAL], initial)
    names = written_names(Labels(list(own)), spells, "set", None if shares_initial else INITIAL)
    sets = {INITIAL: initial} | dict(zip(names, own.values(), strict=True))
    if sets.keys() != own.keys() or not all(map(len, own.values())):
        note["sets"] = list(zip(names, stored_labels(Labels(list(own)), form), strict=True))
    actions = None
    if model.layout.actions is not None and not _positional(model, model.layout.actions):
        actions = written_names(model.layout.actions, is_identifier, "a")
        note["actions"] = stored_labels(model.layout.actions, form)
    if not model.states.default:
        note["states"] = stored_labels(model.states, form)
    settings = {
        "gamma": model.given_gamma is not None and stored_label(model.given_gamma),
        "sense": model.sense == "min" and "min",
        "reward_sd": model.reward_sd or False,
        "terminal": model.terminal_positions.tolist() or False,
    }
    note |= {name: value for name, value in settings.items() if value is not False}
    return Export(actions, sets, MARK + json.dumps(note) if note else None)


def _positional(model: Model, actions: Labels) -> bool:
    codes, offsets = model.layout.action_codes(), model.rows.offsets
    in_place = (codes < 0) | (codes == np.arange(len(codes)) - offsets[model.rows.pair_states()])
    return actions.default and len(actions) == np.diff(offsets).max() and bool(in_place.all())


@dataclass(frozen=True, eq=False)
class Note:
    """The comment as it was read. `fields` may hold anything."""

    source: Lines
    line: int = 0
    fields: dict[str, Any] = field(default_factory=dict)

    @classmethod
    def read(cls, source: Lines, comment: str) -> Note:
        """From the line that was just read, less the format's mark of a comment."""
        note = cls(source, source.line)
        try:
            note.fields.update(json.loads(comment.strip().removeprefix(MARK)))
        except (ValueError, TypeError, RecursionError):
            raise note.misfit("is not a JSON object") from None
        return note

    def misfit(self, problem: str) -> ModelError:
        return self.source.error(f"the sojourn comment {problem}. Correct it, or delete the line.", self.line)

    def restored(self, name: str, kind: type | tuple[type, ...]) -> Any:
        """A field as labels or a number; None if it is absent."""
        try:
            value = restored_label(self.fields.get(name))
        except (ModelError, RecursionError):
            value = NotImplemented
        if value is not None and not isinstance(value, kind):
            raise self.misfit(f"has an unreadable {name!r}")
        return value

    def states(self, n: int) -> Labels:
        labels = self.restored("states", tuple)
        if labels is not None and len(labels) != n:
            raise self.misfit(f"names {len(labels):,} states, but the file has {n:,}")
        return Labels(n if labels is None else labels)

    def numbers(self, name: str, kind: type) -> Any:
        values = self.restored(name, tuple) or ()
        if not (set(map(type, values)) <= {kind} and all(0 <= value < 2**62 for value in values)):
            raise self.misfit(f"has an unreadable {name!r}")
        return np.array(values, dtype=kind)

    def sets(self, found: dict[str, Ints]) -> dict[Any, Ints]:
        """The file's sets under their own names, without initial states that were written only for the tools."""
        renamed = self.restored("sets", tuple)
        if renamed is None:
            return found
        if not all(isinstance(each, tuple) and len(each) == 2 for each in renamed):
            raise self.misfit("has an unreadable 'sets'")
        names = dict(renamed)
        added = {name: members for name, members in found.items() if name not in names and name != INITIAL}
        return added | {own: found.get(name, np.empty(0, dtype=np.int64)) for name, own in names.items()}
