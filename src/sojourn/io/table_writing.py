"""A model as a transition table. What the five usual columns cannot hold goes into further ones."""

from __future__ import annotations

import json
from fractions import Fraction
from typing import Any

import numpy as np
import polars as pl

from sojourn.io.losses import loss
from sojourn.io.settings import holds_counts
from sojourn.io.spelling import implied_labels, label_text, number_text, same_labels, tidy
from sojourn.io.stored_labels import stored_labels
from sojourn.io.twins import twins
from sojourn.kernels.arrays import Array, Ints, segment_sums
from sojourn.models.finite import MarkovChain, Model
from sojourn.models.labels import Labels
from sojourn.models.numbers import as_typed

_FORM = "A table"


def transition_frame(model: Model) -> pl.DataFrame:
    """A row per outcome. A terminal state has one, a free loop.

    An action that no state has is kept by a last row, in which an infinite reward marks it as unavailable.
    """
    rows, actions, codes = model.draft.rows, model.layout.actions, model.layout.action_codes()
    pairs, heads = rows.entry_pairs(), rows.indptr[rows.offsets[:-1]]
    state, successor, p, rewards = rows.pair_states()[pairs], rows.indices, _probabilities(model), rows.entry_rewards()
    action, firsts = codes[pairs], np.full(len(actions or ()) + 1, -1)
    firsts[codes[::-1]] = rows.indptr[-2::-1]  # the spare last place takes the terminal states' -1
    if len(unused := np.flatnonzero(firsts[:-1] < 0)):
        firsts[unused] = len(state) + np.arange(len(unused))
        host, ones = np.full(len(unused), state[action.argmax()]), np.ones(len(unused))
        state, successor, action = np.append(state, host), np.append(successor, host), np.append(action, unused)
        p, rewards = np.append(p, ones), np.append(rewards, ones * (-np.inf if model.sense == "max" else np.inf))
    states, extra = _label_cells(model.states, heads, len(state))
    columns = {"state": states.gather(state)}
    if actions is not None:
        cells, more = _label_cells(actions, firsts[:-1], len(state))
        columns["action"] = cells.gather(pl.Series(action).set(pl.Series(action < 0), None))
        extra |= more
    columns |= {"next_state": states.gather(successor), "probability": _number_cells(p)}
    if not isinstance(model, MarkovChain):
        columns["reward"] = _number_cells(rewards)
    return pl.DataFrame(columns | _setting_cells(model, heads, len(state)) | extra)


def _sparse_cells(values: pl.Series, rows: Any, size: int) -> pl.Series:
    """A column that is empty except in `rows`."""
    places = pl.Series(rows, dtype=pl.Int64)
    order = places.arg_sort()  # older Polars scatters text only in order
    return values.clear(size).scatter(places.gather(order), values.gather(order)) if len(values) else values.clear(size)


def _number_cells(numbers: Array) -> pl.Series:
    if numbers.dtype != object:
        return pl.Series(numbers)
    return pl.Series([number_text(number) for number in numbers], dtype=pl.String)


def _probabilities(model: Model) -> Array:
    """As given, unless they are counts."""
    rows = model.draft.rows
    if not holds_counts(model):
        return rows.given
    if rows.given.dtype != object:
        return model.rows.p
    exact = np.array([as_typed(number) for number in rows.given], dtype=object)
    return exact / np.repeat(segment_sums(exact, rows.indptr), np.diff(rows.indptr))


def _label_cells(labels: Labels, firsts: Ints, size: int) -> tuple[pl.Series, dict[str, pl.Series]]:
    """A cell for each label, which first appears in row `firsts`. Where the cells alone would be read back as other
    labels or in another order, a further column has [position, label] as JSON."""
    if labels.default:
        return pl.Series(np.arange(len(labels))), {}
    texts = list(map(tidy, map(label_text, labels)))
    if len(set(texts)) < len(texts) or not all(texts) or not "".join(texts).replace("\n", "").isprintable():
        texts = [f"{at}: {label!a:.200}" for at, label in enumerate(labels)]
    implied = implied_labels([texts[at] for at in np.argsort(firsts).tolist()], labels.noun)[0]
    whole = len(labels) and all(type(label) is int and abs(label) < 10**15 for label in labels)
    cells = pl.Series(list(labels)) if whole else pl.Series(texts, dtype=pl.String)
    if same_labels(implied, labels) and not twins(labels):
        return cells, {}
    stored = pl.Series([json.dumps(pair) for pair in enumerate(stored_labels(labels, _FORM))])
    stored = stored.str.replace_all("  ", r"\u0020\u0020", literal=True)  # or reading would tidy them away
    return cells, {f"{labels.noun}_json": _sparse_cells(stored, firsts, size)}


def _setting_cells(model: Model, heads: Ints, size: int) -> dict[str, pl.Series]:
    def flags(positions: Ints) -> pl.Series:
        return _sparse_cells(pl.Series(np.ones(len(positions), dtype=bool)), heads[positions], size)

    gamma = model.given_gamma
    once = {
        "gamma": str(gamma) if isinstance(gamma, Fraction) else gamma,
        "sense": "min" if model.sense == "min" else None,
        "reward_sd": model.reward_sd or None,
    }
    cells = {name: _sparse_cells(pl.Series([value]), [0], size) for name, value in once.items() if value is not None}
    if len(model.terminal_positions):
        cells["state_is_terminal"] = flags(model.terminal_positions)
    if model.start is not None:
        where = np.flatnonzero(model.start)
        cells["start_weight"] = _sparse_cells(pl.Series(model.start[where]), heads[where], size)
    for name, members in model.set_positions.items():
        if not isinstance(name, str) or tidy(name) != name or not name.isprintable():
            raise loss(_FORM, ["sets"], f"The name {name!r} must be printable text without stray spaces.", "Rename it")
        cells[f"set:{name}"] = flags(members)
    return cells
