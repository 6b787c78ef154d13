"""Drafts of models from matrices: the shapes are checked here, and the numbers in `validation`."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any, NoReturn

import numpy as np

from sojourn.errors import ModelError
from sojourn.kernels.arrays import Array, Ints, segment_sums, starts_of
from sojourn.models.cupy_input import on_host
from sojourn.models.labels import Labels, labels_for, plain
from sojourn.models.layout import Layout, segment_of
from sojourn.models.matrices import (
    Matrix,
    by_label,
    frame_parts,
    interleave,
    is_frame,
    is_keyed,
    is_sparse,
    read_matrix,
    read_square,
)
from sojourn.models.numbers import as_floats, as_number, as_numbers, is_sized, read_count
from sojourn.models.rows import Rows
from sojourn.models.validation import Draft


def optional_labels(labels: Any, noun: str = "state") -> Labels | None:
    return None if labels is None else Labels(labels, noun)


def _unpaid(matrix: Matrix, layout: Layout, as_matrix: bool) -> Draft:
    r = np.zeros(len(matrix.indptr) - 1)
    block = None if len(layout.offsets) - 1 == len(layout.states) else len(layout.states)
    rows = Rows(
        layout.offsets,
        matrix.indptr,
        matrix.indices,
        matrix.data,
        r,
        matrix.data,
        ordered=True,
        first_state=layout.first_state,
        all_states=block,
    )
    return Draft(rows, replace(layout, offsets=rows.offsets), as_matrix)


def from_square(P: Any, states: Any) -> Draft:
    """P[s, s'], without rewards."""
    matrix, states = read_square(P, "P", optional_labels(states))
    n = matrix.shape[0]
    return _unpaid(matrix, Layout(labels_for(states, n, "state"), np.arange(n + 1)), as_matrix=True)


def from_cube(P: Any, states: Any, actions: Any) -> Draft:
    """P[s, a, s'], without rewards."""
    if isinstance(P, list | tuple) and any(map(is_sparse, P)):
        raise ModelError("P is a list of sparse matrices. For one matrix per action, use MDP.from_action_matrices.")
    matrix = read_matrix(P, "P")
    shape = matrix.shape
    if len(shape) != 3 or shape[0] != shape[2]:
        advice = "Give a row of probabilities for each state and action."
        if len(shape) == 2:
            advice = "Without actions, use MRP; with one row per state-action pair, use MDP.from_pairs."
        elif shape[1] == shape[2]:
            advice = "For one matrix per action, use MDP.from_action_matrices."
        raise ModelError(f"P has shape {shape}, but must be (states, actions, states). {advice}")
    n, width, _ = shape
    layout = Layout(labels_for(states, n, "state"), np.arange(n + 1) * width, labels_for(actions, width, "action"))
    return _unpaid(matrix, layout, as_matrix=True)


def from_action_matrices(Ps: Any, r: Any, states: Any, actions: Any) -> Draft:
    """Ps[a][s, s'], with r per state, per (state, action), or as one matrix per action."""
    Ps, r = on_host(Ps), on_host(r)
    if isinstance(Ps, Mapping):
        actions = Labels(Ps if actions is None else actions, "action")
        Ps = _per_action(Ps, actions, "Ps")
    if not is_sized(Ps) or len(Ps) == 0:
        raise ModelError("Ps must be a list with one (states, states) matrix per action, and not be empty.")
    labels, matrices = optional_labels(states), []
    for position, P in enumerate(Ps):
        matrix, labels = read_square(P, f"Ps[{position}]", labels)
        matrices.append(matrix)
    draft = from_cube(interleave(matrices, "Ps"), labels, actions)
    if isinstance(r, Mapping) and r and all(map(_is_matrix, r.values())) and draft.layout.actions is not None:
        r = _per_action(r, draft.layout.actions, "r")
    if isinstance(r, list | tuple | np.ndarray) and is_sized(r) and len(r) and _is_matrix(r[0]):
        r = interleave([read_square(each, f"r[{at}]", labels)[0] for at, each in enumerate(r)], "r")
    return with_rewards(draft, r)


def _is_matrix(value: Any) -> bool:
    if isinstance(value, list | tuple):
        return bool(value) and isinstance(value[0], list | tuple | np.ndarray)
    return len(getattr(value, "shape", ())) == 2


def _per_action(table: Mapping[Any, Any], actions: Labels, name: str) -> list[Any]:
    if len(actions.positions(table)) < len(actions):
        missing = next(action for action in actions if action not in table)
        raise ModelError(f"{name} has no matrix for action {missing!r}. Give one per action.")
    return [table[action] for action in actions]


def from_pairs(P: Any, offsets: Any, states: Any, actions: Any, first_state: int | None) -> Draft:
    """P[pair, s'], without rewards. `actions` names each pair, or each position within a state."""
    first_state = None if first_state is None else read_count(first_state, "first_state")
    shape = tuple(getattr(P, "shape", ()))
    if first_state is not None and len(shape) == 2 and shape[0] == 0:  # a block without states
        P = Matrix(shape, np.zeros(1, np.int32), np.empty(0, np.int32), np.empty(0))
    matrix = read_matrix(P, "P")
    if len(matrix.shape) != 2:
        raise ModelError(f"P has shape {matrix.shape}, but must be (pairs, states). For P[s, a, s'], use MDP.")
    pairs, n = matrix.shape
    offsets, widest = _read_offsets(offsets, pairs)
    if first_state is None and len(offsets) - 1 != n:
        raise ModelError(f"offsets has {len(offsets)} entries, but P has {n} states. Give {n + 1}, from 0 to {pairs}.")
    if first_state is not None and first_state > n - (len(offsets) - 1):
        raise ModelError(f"A block of {len(offsets) - 1} states cannot begin at state {first_state} of {n}.")
    codes = None
    if is_sized(actions) and len(actions) == pairs != widest:
        actions, codes = _distinct(actions)
    elif first_state is None or actions is None or len(actions := Labels(actions, "action")) < widest:
        actions = labels_for(actions, widest, "action")  # only a block may leave some of them unused
    layout = Layout(labels_for(states, n, "state"), offsets, actions, codes, first_state or 0)
    draft = _unpaid(matrix, layout, as_matrix=first_state is None)
    if codes is not None:
        keys = draft.rows.pair_states().astype(np.int64) * len(actions) + codes
        order = np.argsort(keys, kind="stable")
        for pair in order[1:][np.diff(keys[order]) == 0][:1]:
            raise ModelError(
                f"Row {pair} repeats {draft.layout.place(pair)}. Give each action of a state its own label."
            )
    return draft


def _distinct(labels: Any) -> tuple[Labels, Ints]:
    if isinstance(labels, np.ndarray) and labels.dtype != object and labels.ndim == 1:
        distinct, codes = np.unique(labels, return_inverse=True)
        return Labels(distinct, "action"), codes
    try:
        actions = Labels(dict.fromkeys(map(plain, labels)), "action")
    except TypeError as error:
        raise ModelError(f"An action must be hashable ({error}). Use tuples, not lists.") from None
    return actions, actions.positions(labels)


def _read_offsets(given: Any, pairs: int) -> tuple[Ints, int]:
    offsets = np.asarray(on_host(given) if hasattr(given, "shape") else as_numbers(given, "offsets"))
    if offsets.dtype.kind not in "iu":
        numbers = as_floats(as_numbers(given, "offsets"))
        if not ((numbers == np.floor(numbers)) & (abs(numbers) <= pairs)).all():
            raise ModelError(f"offsets must hold whole numbers from 0 to {pairs}: the first row of each state.")
    offsets = offsets.astype(np.int64)
    if offsets.ndim != 1 or len(offsets) == 0 or offsets[0] != 0 or offsets[-1] != pairs:
        raise ModelError(
            f"offsets is {np.array2string(offsets, threshold=8)}, but must run from 0 to {pairs}, the rows of P. "
            "State s owns rows offsets[s]:offsets[s + 1]."
        )
    for state in np.flatnonzero(offsets[1:] < offsets[:-1])[:1]:
        raise ModelError(f"offsets falls from {offsets[state]} to {offsets[state + 1]} at state {state}. It must rise.")
    return offsets, int(np.diff(offsets).max(initial=0))


def with_rewards(draft: Draft, r: Any, terminal: Ints | None = None, prefer_pairs: bool = False) -> Draft:
    """Attach `r`: one number, or one per state, per state and action, per pair, or per transition."""
    rows, layout = draft.rows, draft.layout
    n, decides = rows.n_states, layout.actions is not None
    width = len(layout.actions or ())
    if r is None:
        raise ModelError("r is None. Give the rewards; for a model without any, use MarkovChain.")
    r = by_label(r, layout.states)
    if is_frame(r):
        r = aligned_table(r, layout) if decides else read_square(r, "r", layout.states)[0]
    elif is_keyed(r):
        if rows.all_states is None and _is_by_state(r, layout.states):
            vector = np.zeros(n, dtype=(amounts := as_numbers(list(r.values()), "r")).dtype)
            vector[layout.states.positions(r)] = amounts
            return with_rewards(draft, vector)
        if decides or not r or not all(map(is_keyed, r.values())):
            return _from_keys(r, draft)
        r = read_square(r, "r", layout.states)[0]
    if not (isinstance(r, Matrix) or is_sparse(r)):
        r = as_numbers(r, "r")
    shape, counts = tuple(r.shape), rows.offsets
    per_pair, per_action = shape == (rows.n_pairs,), decides and shape == (n, width)
    if per_pair and (prefer_pairs or shape != (n,)):
        return _paying(draft, _dense(r))
    if shape == (rows.n_pairs, rows.n_columns) and (prefer_pairs or not per_action):
        return _paying_on_moves(draft, read_matrix(r, "r"))
    if shape in ((), (n,), (n, 1)):
        paid = np.broadcast_to(_dense(r).ravel(), n).copy()
        if shape == () and terminal is not None:
            paid[terminal] = 0
        for state in np.flatnonzero((counts[1:] == counts[:-1]) & (paid != 0))[:1] if shape else ():
            _refuse_unearned(layout.states[rows.first_state + int(state)], paid[state])
        return _paying(draft, np.repeat(paid, np.diff(counts)))
    if per_action or (decides and shape == (n, width, rows.n_columns)):
        cells = rows.pair_states().astype(np.int64) * width + np.maximum(layout.action_codes(), 0)
        if per_action:
            return _paying(draft, _dense(r).ravel()[cells])
        return _paying_on_moves(draft, read_matrix(r, "r").take(cells, (rows.n_pairs, rows.n_columns)))
    forms = f"({n},) per state or ({n}, {n}) per transition"
    if prefer_pairs:
        forms = f"({rows.n_pairs},) per row of P or ({rows.n_pairs}, {rows.n_columns}) per transition"
    elif decides:
        forms = f"({n},) per state, ({n}, {width}) per action or ({n}, {width}, {n}) per transition"
    raise ModelError(f"r has shape {shape}, which does not fit P. Give {forms}.")


def _is_by_state(table: Mapping[Any, Any], states: Labels) -> bool:
    """Whether a mapping has a plain number for each of some states, which needs no walk through its keys."""
    return set(map(type, table.values())) <= {float, int, np.float64} and all(map(states.__contains__, table))


def _dense(r: Any) -> Array:
    if isinstance(r, Matrix):
        raise ModelError(f"The reward matrices have shape {r.shape}, which does not fit P. Give one per action.")
    return as_numbers(r.toarray(), "r") if is_sparse(r) else r


def _paying(draft: Draft, r: Array) -> Draft:
    return replace(draft, rows=draft.rows.with_rewards(r))


def _paying_on_moves(draft: Draft, matrix: Matrix) -> Draft:
    rows = draft.rows
    values = as_floats(matrix.data)
    for entry in np.flatnonzero(np.isnan(values))[:1]:
        place = draft.layout.place(segment_of(matrix.indptr, entry))
        successor = draft.layout.states[int(matrix.indices[entry])]
        raise ModelError(f"The reward from {place} to {successor!r} is NaN. Give a finite number; 0 if there is none.")
    # An action with no transitions can only be marked unavailable on a move that it does not make.
    marked = segment_sums(np.where(np.isinf(values), np.sign(values), 0.0), matrix.indptr)
    r = np.where((marked != 0) & (rows.indptr[1:] == rows.indptr[:-1]), np.copysign(np.inf, marked), 0.0)
    rewards = matrix.at(Matrix(matrix.shape, rows.indptr, rows.indices, rows.given))
    return replace(draft, rows=replace(rows, r=r, rewards=rewards))


def aligned_table(frame: Any, layout: Layout) -> Array:
    """A frame of rewards by state and action, in the model's order on each axis that carries labels."""
    rows, columns, cells = frame_parts(frame)
    if rows is not None and len(rows) == len(layout.states):
        cells = cells[np.argsort(layout.states.positions(rows))]
    if layout.actions is None or cells.shape != (len(layout.states), len(layout.actions)):
        if rows is not None or columns != Labels(len(columns)):
            raise ModelError(
                f"The table has {len(cells)} rows and the columns {columns}. Give a row for each of the "
                f"{len(layout.states)} states, and a column for each action of {layout.actions}."
            )
        return cells
    unnamed = columns == Labels(len(columns)) or (layout.actions.default and columns[0] not in layout.actions)
    return cells if unnamed else cells[:, np.argsort(layout.actions.positions(columns))]


def _from_keys(table: Mapping[Any, Any], draft: Draft) -> Draft:
    """Rewards keyed by state, then action, then next state, in tuples or nested. What is left out pays 0."""
    rows, layout = draft.rows, draft.layout
    depth = 1 if layout.actions is None else 2  # how many keys name a pair
    paid, moves = np.zeros(rows.n_pairs, dtype=object), {}
    for keys, value in _leaves(table, layout.states):
        reward = as_number(value, f"r[{', '.join(map(repr, keys))}]")
        if len(keys) > depth + 1:
            raise ModelError(f"r has {len(keys)} keys for one reward, {keys}. Give at most {depth + 1}.")
        state = layout.states.index(keys[0])
        pairs = layout.pair(*keys[:2]) if min(depth, len(keys)) == 2 else layout.pairs_of(state)
        if reward and not np.size(pairs):
            _refuse_unearned(keys[0], reward)
        if len(keys) > depth:
            moves[np.ravel(pairs)[0], layout.states.index(keys[-1])] = reward
        else:
            paid[pairs] = reward
    if not moves:
        return _paying(draft, as_numbers(paid, "r"))
    cells = sorted(moves)
    pairs, successors = np.array(cells).T
    indptr, data = starts_of(np.bincount(pairs, minlength=rows.n_pairs)), as_numbers([moves[at] for at in cells], "r")
    matrix = Matrix((rows.n_pairs, rows.n_columns), indptr, successors, data)
    rows, entries = _paying_on_moves(draft, matrix).rows, Matrix(matrix.shape, rows.indptr, rows.indices, rows.given)
    named = replace(matrix, data=np.ones(len(data))).at(entries) > 0
    rewards = np.where(named, rows.entry_rewards(), np.repeat(as_numbers(paid, "r"), np.diff(rows.indptr)))
    return replace(draft, rows=replace(rows, rewards=rewards))


def _leaves(table: Mapping[Any, Any], states: Labels) -> Iterator[tuple[tuple[Any, ...], Any]]:
    """Each value of a nested mapping, with its keys. An outer key that is a tuple and no state counts as several."""

    def below(keys: tuple[Any, ...], value: Any) -> Iterator[tuple[tuple[Any, ...], Any]]:
        if is_keyed(value) and len(keys) <= 3:
            for key, inner in value.items():
                yield from below((*keys, key), inner)
        else:
            yield keys, value

    for key, value in table.items():
        several = isinstance(key, tuple) and len(key) > 1 and key not in states and key[0] in states
        yield from below(key if several else (key,), value)


def _refuse_unearned(state: Any, reward: Any) -> NoReturn:
    raise ModelError(
        f"State {state!r} has no actions but the reward {float(reward):.12g}. Put it on the moves into it."
    )
