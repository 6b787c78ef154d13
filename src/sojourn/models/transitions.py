"""Drafts of models from lists of transitions."""

from __future__ import annotations

import itertools
import re
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from sojourn.errors import LabelError, ModelError
from sojourn.kernels.arrays import Array, Ints, Mask, gather, index_type, starts_of
from sojourn.kernels.threads import in_parallel
from sojourn.models.drafts import optional_labels
from sojourn.models.labels import Labels, is_list, listing, plain
from sojourn.models.layout import Layout
from sojourn.models.matrices import eager_frame, is_frame, is_keyed, states_named
from sojourn.models.numbers import as_numbers
from sojourn.models.rows import Rows
from sojourn.models.validation import Draft

# The columns of a transition table, and the other headers that mean the same.
COLUMNS = {
    "state": ("state", "from", "fromstate", "source", "currentstate", "s"),
    "action": ("action", "a"),
    "next_state": ("nextstate", "next", "to", "tostate", "target", "successor", "s'"),
    "probability": ("probability", "prob", "p"),
    "reward": ("reward", "r"),
}


def column_named(header: Any) -> str | None:
    """Which column of a transition table a header means, in any case or spacing.

    >>> column_named(" Next State ")
    'next_state'
    """
    key = re.sub(r"[\s_.-]", "", str(header)).casefold()
    return next((name for name, spellings in COLUMNS.items() if key in spellings), None)


@dataclass(frozen=True, eq=False)
class Transitions:
    """A table of transitions whose labels are already coded as positions. `from_transitions` takes it as it is.

    The columns may be in any row order; the model takes over the arrays. A state's actions keep the order in
    which they first appear.
    """

    states: Labels
    state: Ints
    next_state: Ints
    probability: Array
    reward: Array | None = None
    actions: Labels | None = None
    action: Ints | None = None

    def draft(self) -> Draft:
        n = len(self.states)
        order, heads, first = self._grouping()
        sizes = np.diff(heads, append=len(self.state))
        indptr, owner = starts_of(sizes), self.state[first]
        counts = np.bincount(owner, minlength=n)
        filled: Any = slice(None)
        if self.action is None and len(owner) < n:  # a state with no transitions keeps an empty row, as in a matrix
            indptr, counts, filled = starts_of(np.bincount(owner, sizes, n).astype(int)), np.ones(n, dtype=int), owner
        columns: list[Any] = [self.probability, self.next_state, self.reward]
        if order is not None:
            columns = in_parallel(lambda column: None if column is None else column.take(order), columns)
        given, indices, rewards = columns
        r = np.zeros(len(indptr) - 1, dtype=float if rewards is None else rewards.dtype)
        if rewards is not None and not _within_rows(rewards[1:] != rewards[:-1], heads):
            r[filled], rewards = rewards[heads], None
        ordered = not _within_rows(indices[1:] <= indices[:-1], heads)
        rows = Rows(starts_of(counts), indptr, indices, given, r, given, rewards, ordered)
        codes = None if self.action is None else self.action[first]
        return Draft(rows, Layout(self.states, rows.offsets, self.actions, codes))

    def _keys(self, rows: Any) -> Ints:
        key = self.state[rows].astype(np.int64)
        if self.actions is not None and self.action is not None:
            key *= len(self.actions)
            key += self.action[rows]
        return key

    def _grouping(self) -> tuple[Ints | None, Ints, Ints]:
        """The order that puts each pair's rows together (None if they are), where each pair then begins, and the
        table's first row of each."""
        if (self.state[1:] >= self.state[:-1]).all():
            heads = _run_heads([self.state] if self.action is None else [self.state, self.action])
            key = self._keys(heads)
            if (key[1:] > key[:-1]).all() or np.diff(np.sort(key)).all():
                return None, heads, heads
        order, key = _sorted(self._keys(slice(None)))
        heads = _run_heads([key])
        first = order[heads]
        if self.action is None:
            return order, heads, first
        pairs = _sorted(first.astype(np.int64))[0]
        pairs = pairs[_sorted(self.state[first[pairs]].astype(np.int64))[0]]
        starts, places = gather(np.append(heads, len(key)).astype(order.dtype), pairs)
        return order.take(places), starts[:-1], first[pairs]


def _run_heads(columns: list[Ints]) -> Ints:
    """The rows that differ from the one before."""
    begins = np.zeros(len(columns[0]), dtype=bool)
    begins[:1] = True
    for column in columns:
        begins[1:] |= column[1:] != column[:-1]
    return np.flatnonzero(begins)


def _sorted(keys: Ints) -> tuple[Ints, Ints]:
    """A stable argsort of int64 keys, which it uses up, and the sorted keys. Packing in the positions is faster."""
    bits = len(keys).bit_length()
    if int(keys.max(initial=0)).bit_length() + bits > 63:
        return np.argsort(keys, kind="stable"), np.sort(keys)
    order: Any = np.arange(len(keys), dtype=index_type(len(keys)))
    keys <<= bits
    keys |= order
    keys.sort()
    np.bitwise_and(keys, (1 << bits) - 1, out=order, casting="unsafe")
    keys >>= bits
    return order, keys


def _within_rows(steps: Mask, heads: Ints) -> bool:
    """Whether `steps` holds between some entry and the next of the same row."""
    steps[heads[1:] - 1] = False
    return bool(steps.any())


def read_transitions(table: Any, names: tuple[str, ...], states: Any, actions: Any = None) -> Transitions:
    """Rows or a frame with the columns `names`, of which a last `reward` may be left out."""
    if isinstance(table, Transitions):
        return _reordered(table, optional_labels(states))
    columns = _named_columns(table, names) if is_frame(table) or isinstance(table, Mapping) else _split(table, names)
    if len(columns["state"]) == 0 and states is None:
        raise ModelError("The list of transitions is empty. A model needs at least one.")
    labels, (state, next_state) = _encode([columns["state"], columns["next_state"]], optional_labels(states), "state")
    numbers = {
        name: as_numbers(columns[name], f"The {name} column")
        for name in names[-2:]
        if name in columns.keys() - {"next_state"}
    }
    for name, values in numbers.items():
        if values.ndim != 1:
            raise ModelError(f"The {name} column must hold one number per row.")
    coded = Transitions(labels, state, next_state, numbers["probability"], numbers.get("reward"))
    if "action" not in names:
        return coded
    action_labels, [action] = _encode([columns["action"]], optional_labels(actions, "action"), "action")
    return replace(coded, actions=action_labels, action=action)


def _reordered(table: Transitions, states: Labels | None) -> Transitions:
    if states is None:
        return table
    positions = states.positions(table.states)
    return replace(table, states=states, state=positions[table.state], next_state=positions[table.next_state])


def _split(table: Any, names: tuple[str, ...]) -> dict[str, Any]:
    form = f"({', '.join(names)})"
    if isinstance(table, str) or not is_list(table):
        raise ModelError(f"The transitions are a {type(table).__name__}. Give rows {form}, or read a file with load.")
    lengths = {len(names), len(names) - (names[-1] == "reward")}
    if isinstance(table, np.ndarray) and table.ndim == 2 and table.shape[1] in lengths:
        return dict(zip(names, table.T, strict=False))
    rows = list(table)
    fields = getattr(getattr(table, "dtype", None), "names", None) or getattr(rows[0] if rows else (), "_fields", ())
    if set(names) - {"reward"} <= set(map(column_named, fields)) and len({len(row) for row in rows}) == 1:
        named = {field: [row[at] for row in rows] for at, field in enumerate(fields)}
        if "reward" not in names or "reward" in map(column_named, fields):
            return _named_columns(named, names)
    if rows and all(isinstance(row, Mapping) for row in rows):
        blanks = {key: 0 if column_named(key) == "reward" else None for row in rows for key in row}
        return _named_columns({key: [row.get(key, blank) for row in rows] for key, blank in blanks.items()}, names)
    for number, row in enumerate(rows):
        if isinstance(row, str | Mapping) or not hasattr(row, "__len__") or len(row) not in lengths:
            raise ModelError(f"Transition {number} is {row!r:.80}. Give each as {form}.")
    return {name: [row[at] if at < len(row) else 0 for row in rows] for at, name in enumerate(names)}


def _named_columns(table: Any, names: tuple[str, ...]) -> dict[str, Any]:
    table = eager_frame(table) if is_frame(table) else table
    headers = list(table.columns if is_frame(table) else table)
    found: dict[str | None, Any] = {}
    for header in headers:
        name = column_named(header)
        if name is not None and found.setdefault(name, header) != header:
            raise ModelError(f"The columns {found[name]!r} and {header!r} both mean {name}. Keep one.")
        if name is not None and name not in names:
            raise ModelError(f"The table has a column {header!r}. Use {'MDP' if name == 'action' else 'MRP'} for it.")
    strangers = [header for header in headers if column_named(header) is None]
    for header in strangers:
        if str(header).casefold() in ("done", "terminated") and any(flag == 1 for flag in table[header]):
            raise ModelError(
                f"The table has a column {header!r}, but only a state can be terminal. Lead those rows to states "
                "named in terminal=, and drop the column."
            )
    for name in names:
        if name not in found and (name != "reward" or strangers):
            raise ModelError(
                f"The table has no {name} column; its columns are {listing(headers, len(headers), 12)}. "
                f"Name them {', '.join(names)}."
            )
    if is_frame(table):
        series = {name: table.get_column(found[name]) for name in names if name in found}
        return {name: _cells(each, labels=name not in ("probability", "reward")) for name, each in series.items()}
    if len({len(table[header]) for header in found.values()}) > 1:
        raise ModelError("The columns of the table differ in length. Give one value per transition in each.")
    return {name: table[found[name]] for name in names if name in found}


@dataclass(frozen=True, eq=False)
class _Texts:
    """A column whose row k holds `distinct[codes[k]]`, which spares making a Python string of every cell."""

    distinct: list[str]
    codes: Ints

    def __len__(self) -> int:
        return len(self.codes)


def _cells(series: Any, labels: bool) -> Any:
    if series.dtype.is_numeric():
        return series.to_numpy()
    if not (labels and series.implementation.is_polars() and str(series.dtype) == "String") or series.null_count():
        return series.to_list()
    import polars as pl

    distinct = series.to_native().unique(maintain_order=True)
    return _Texts(distinct.to_list(), series.to_native().cast(pl.Enum(distinct)).to_physical().to_numpy())


def _by_size(numbers: Array) -> tuple[list[Any], Ints]:
    """The distinct numbers in order, and each one's place among them. Positions are counted, not sorted."""
    if numbers.dtype.kind in "iu" and len(numbers) and 0 <= numbers.min() <= numbers.max() < len(numbers):
        used = np.zeros(int(numbers.max()) + 1, dtype=bool)
        used[numbers] = True
        return np.flatnonzero(used).tolist(), (np.cumsum(used) - 1)[numbers]
    distinct, codes = np.unique(numbers, return_inverse=True)
    seen = distinct.tolist()
    return list(map(int, seen)) if all(isinstance(each, float) and each.is_integer() for each in seen) else seen, codes


def _as_they_appear(columns: list[Any], noun: str) -> tuple[list[Any], Ints]:
    """The distinct labels, and each cell's place among them."""
    positions: dict[Any, int] = defaultdict(itertools.count().__next__)

    def places(column: Any) -> Ints:
        if isinstance(column, _Texts):
            return places(column.distinct)[column.codes]
        return np.fromiter(map(positions.__getitem__, column), np.int64)

    try:
        codes = np.concatenate([places(column) for column in columns])
    except TypeError as error:
        raise ModelError(f"A {noun} label must be hashable ({error}). Use tuples, not lists.") from None
    return list(map(plain, positions)), codes


def _encode(columns: list[Any], labels: Labels | None, noun: str) -> tuple[Labels, list[Ints]]:
    """Positions for columns of labels. Whole numbers are put in order, and others as they first appear."""
    if all(isinstance(column, np.ndarray) and column.dtype.kind in "iuf" for column in columns):
        seen, codes = _by_size(np.concatenate(columns))
    else:
        seen, codes = _as_they_appear(columns, noun)
    for code, label in enumerate(seen):
        if label is None or type(label).__name__ == "NAType" or label != label:
            row = int(np.argmax(codes == code)) % len(columns[0])
            raise ModelError(f"Transition {row} has {label} for a {noun}. Fill it in, or leave the row out.")
    if labels is None and all(type(label) is int for label in seen):
        labels = Labels(
            len(seen) if min(seen, default=0) == 0 and max(seen, default=-1) == len(seen) - 1 else sorted(seen), noun
        )
    labels = Labels(seen, noun) if labels is None else labels
    try:
        return labels, np.split(labels.positions(seen)[codes], len(columns))
    except LabelError as error:
        raise LabelError(f"A transition names a {noun} that is not in {noun}s=. {error}") from None


def from_nested(P: Mapping[Any, Any], states: Any, actions: Any) -> Draft:
    """P[state][action][next], without rewards."""
    rows = []
    for state, choices in P.items():
        if not is_keyed(choices) or not all(is_keyed(moves) and len(moves) for moves in choices.values()):
            raise ModelError(
                f"P[{state!r}] is {choices!r:.60}. Give {{action: {{next state: probability}}}}, or use "
                "MDP.from_action_matrices for one matrix per action, or MDP.from_gymnasium for lists of outcomes."
            )
        rows += [(state, action, *move) for action, moves in choices.items() for move in moves.items()]
    states = states_named([*P, *(row[2] for row in rows)]) if states is None else states
    return read_transitions(rows, ("state", "action", "next_state", "probability"), states, actions).draft()
