"""Cassandra's `.pomdp` format. A file without observations holds an MDP.

What the format has no words for (labels that are not names, terminal states, sets, gamma as a fraction) goes in one
comment.
"""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator
from fractions import Fraction
from typing import Any

import numpy as np

from sojourn.errors import ModelError
from sojourn.io.atomic import write_text
from sojourn.io.losses import refuse_losses
from sojourn.io.overwrites import Overwrites
from sojourn.io.pomdp_syntax import MOST_ENTRIES, Statements
from sojourn.io.settings import build, refuse_reward_choice
from sojourn.io.spelling import spelled_number
from sojourn.io.text import PathLike, file_name, read_text
from sojourn.kernels.arrays import Array, Floats, Ints
from sojourn.models.finite import MDP
from sojourn.models.labels import Labels
from sojourn.models.layout import Layout
from sojourn.models.matrices import Matrix
from sojourn.models.pomdp import POMDP, every_action, paying
from sojourn.models.rows import Rows
from sojourn.models.validation import Draft

_FORM = "A .pomdp file"
_NOTE = "# sojourn: "
_RESERVED = {
    "discount", "values", "states", "actions", "observations", "T", "O", "R", "uniform", "identity", "reward", "cost",
    "start", "include", "exclude", "reset",
}  # fmt: skip
_UNREADABLE = (ValueError, SyntaxError, TypeError, MemoryError, RecursionError)


def read(path: PathLike, *, reward: str | None, normalize: bool, **overrides: Any) -> Any:
    """The `POMDP` in a file, or its `MDP`. Later entries overwrite earlier ones, and what is left out is 0."""
    refuse_reward_choice(reward, "a .pomdp file")
    text = read_text(path)
    parsed, note = Statements(text, file_name(path), normalize), _read_note(text)
    labels = {noun: _restored(names, note.get(f"{noun}s")) for noun, names in parsed.labels.items()}
    states, actions, rewards = labels["state"], labels["action"], parsed.tables["R"]
    moves = _by_pair(parsed.tables["T"], "T")
    offsets, unpaid = np.arange(len(states) + 1) * len(actions), np.zeros(len(states) * len(actions))
    rows = Rows(offsets, moves.indptr, moves.indices, moves.data, unpaid, moves.data, ordered=True)
    by_observation = "observation" in labels and rewards.depends_on(3)
    if not by_observation:
        state, action = np.divmod(rows.entry_pairs(), len(actions))
        rows = paying(rows, rewards.at(action, state, rows.indices))
    own = {"gamma": _exact_gamma(note, parsed.gamma), "sense": parsed.sense, **_noted_states(note, parsed, rows)}
    draft = Draft(rows, Layout(states, rows.offsets, actions))
    mdp = build(draft, True, own, normalize=normalize, **overrides)
    assert isinstance(mdp, MDP)
    mdp.__dict__["start"] = None if parsed.start is None else mdp.start_weights(parsed.start, normalize=False)
    if "observation" not in labels:
        return mdp
    paid = (lambda at: rewards.at(at.action, at.state, at.next_state, at.observation)) if by_observation else None
    Z = _by_pair(parsed.tables["O"], "O")
    return POMDP.from_mdp(mdp, Z, labels["observation"], normalize=normalize, rewards=paid)


def _by_pair(table: Overwrites, name: str) -> Matrix:
    """A table by (action, state, column) as rows by (state, action)."""
    width, n, count = table.shape
    reach = table.reach()
    if reach > MOST_ENTRIES:
        raise ModelError(
            f"The {name} entries cover {reach:,} probabilities, and the limit is {MOST_ENTRIES:,}. "
            "List the likely outcomes one by one, without wildcards or uniform."
        )
    if n * width > 1000 * (reach + 1000):
        raise ModelError(f"{name} has {reach:,} entries for {n:,} states and {width:,} actions. Give each a row.")
    cells, values = table.nonzero()
    action, state, column = np.unravel_index(cells, table.shape)
    pairs = state * width + action
    order = np.argsort(pairs, kind="stable")
    return Matrix(
        (n, width, count), np.searchsorted(pairs[order], np.arange(n * width + 1)), column[order], values[order]
    )


def _read_note(text: str) -> dict[Any, Any]:
    """The comment that `write` leaves. Like any comment, it is passed over where it makes no sense."""
    found = re.search(f"^{_NOTE}(.*)", text, re.MULTILINE)
    try:
        note = ast.literal_eval(found[1].strip()) if found else {}
    except _UNREADABLE:
        return {}
    return note if isinstance(note, dict) else {}


def _restored(names: Labels, noted: Any) -> Labels:
    """The labels in the note, as long as the file still has the names that they were written as."""
    if isinstance(noted, list) and len(noted) == len(names) and names == _names(noted, names.noun):
        return Labels(noted, names.noun)
    return names


def _exact_gamma(note: dict[Any, Any], gamma: float | None) -> Any:
    """The fraction in the note, as long as the file's discount is still its float."""
    exact = spelled_number(str(note.get("gamma")))
    return exact if exact is not None and float(exact) == gamma else gamma


def _noted_states(note: dict[Any, Any], parsed: Statements, rows: Rows) -> dict[str, Any]:
    """The note's sets, and those of its terminal states that still have no way out."""
    names = parsed.labels["state"]

    def flags(members: Any) -> Array:
        positions = map(names.find, members if isinstance(members, list) else [])
        return np.isin(np.arange(len(names)), [position for position in positions if position is not None])

    ends, origins = flags(note.get("terminal")), rows.pair_states()[rows.entry_pairs()]
    ends[origins[(rows.indices != origins) | (rows.entry_rewards() != 0)]] = False
    sets = note["sets"] if isinstance(note.get("sets"), dict) else {}
    return {"terminal": ends, "sets": {name: flags(members) for name, members in sets.items()}}


def write(model: Any, path: PathLike) -> None:
    """Write a `POMDP`, or an `MDP` in which every state has every action, with one line for each entry."""
    if not isinstance(model, POMDP | MDP):
        raise ModelError(
            f"{_FORM} holds a POMDP or an MDP, not a {type(model).__name__}. Save it as .yaml or .sojourn."
        )
    if isinstance(model, MDP):
        refuse_losses(model, _FORM, ["reward_sd", "fractions"])
        moving = model.n_states - len(model.terminal_positions)
        if not model.actions or np.count_nonzero(model.layout.action_codes() >= 0) < moving * len(model.actions):
            raise ModelError(
                f"{_FORM} offers every action in every state, and this MDP does not. Save it as .yaml or .sojourn."
            )
    write_text(path, "\n".join(_lines(model)) + "\n")


def _lines(model: POMDP | MDP) -> Iterator[str]:
    mdp, moves = (model.mdp, model.moves) if isinstance(model, POMDP) else (model, every_action(model))
    kinds = [mdp.states, mdp.actions, *([model.observations] if isinstance(model, POMDP) else [])]
    names: list[list[Any]] = [
        list(range(len(labels))) if labels.default else _names(list(labels), labels.noun) for labels in kinds
    ]
    yield from _note(mdp, kinds, names)
    if mdp.gamma is not None:
        yield f"discount: {_decimal(mdp.gamma)}"
    yield f"values: {'reward' if mdp.sense == 'max' else 'cost'}"
    for noun, labels, written in zip(("states", "actions", "observations"), kinds, names, strict=False):
        yield f"{noun}: {len(labels) if labels.default else ' '.join(written)}"
    if mdp.start is not None:
        yield f"start: {' '.join(map(_decimal, mdp.start.tolist()))}"
    states, actions, *seen = (np.array(each, dtype=str) for each in names)

    def pair_columns(pairs: Ints) -> list[Array]:
        return [actions[pairs % len(actions)], states[pairs // len(actions)]]

    matrix = moves.matrix().tocoo(copy=True)
    matrix.sum_duplicates()
    yield from _entries("T", [*pair_columns(matrix.row), states[matrix.col]], matrix.data)
    if isinstance(model, POMDP):
        sensor = model.sensor
        yield from _entries("O", [*pair_columns(sensor.entry_pairs()), seen[0][sensor.indices]], sensor.p)
    if isinstance(model, POMDP) and model.outcome_rewards is not None:
        at = model.outcomes()
        columns = [actions[at.action], states[at.state], states[at.next_state], seen[0][at.observation]]
        yield from _entries("R", columns, model.outcome_rewards)
    elif moves.rewards is None:
        yield from _entries("R", pair_columns(np.arange(moves.n_pairs)), moves.r, len(kinds) - 1)
    else:
        _refuse_repeated_moves(moves, model)
        yield from _entries("R", [*pair_columns(moves.entry_pairs()), states[moves.indices]], moves.rewards, len(seen))


def _refuse_repeated_moves(moves: Rows, model: POMDP | MDP) -> None:
    cells = moves.entry_pairs().astype(np.int64) * moves.n_states + moves.indices
    order = np.argsort(cells, kind="stable")
    if ((np.diff(cells[order]) == 0) & (np.diff(moves.entry_rewards()[order]) != 0)).any():
        detail = "It has one reward for each move, and here one move has several."
        if isinstance(model, MDP):
            refuse_losses(model, _FORM, ["outcome_rewards"], detail)
        raise ModelError(f"{_FORM} would lose rewards. {detail} Save model.replace(r=model.mdp.r) for their means.")


def _entries(name: str, columns: list[Array], values: Floats, wildcards: int = 0) -> Iterator[str]:
    yield ""
    kept = values != 0
    for *place, value in zip(*(column[kept].tolist() for column in [*columns, values]), strict=True):
        yield f"{name}: {' : '.join(place)}{' : *' * wildcards} {_decimal(value)}"


def _decimal(value: float) -> str:
    """The shortest digits that read back exactly. Cassandra's own reader takes no exponent."""
    text = repr(value)
    return np.format_float_positional(value, trim="0") if "e" in text else text


def _names(labels: list[Any], noun: str) -> list[Any]:
    """Distinct names that every reader of the format takes: a letter, and then letters, digits, - and _."""
    names: dict[str, None] = {}
    for position, label in enumerate(labels):
        name = re.sub(r"[^A-Za-z0-9_-]+", "_", str(label))
        name = name if re.match("[A-Za-z]", name) and name not in _RESERVED else noun[0] + "_" + name.strip("_")
        while name in names:
            name += f"_{position}"
        names[name] = None
    return list(names)


def _note(mdp: MDP, kinds: list[Labels], names: list[list[Any]]) -> Iterator[str]:
    note: dict[str, Any] = {}
    for noun, labels, written in zip(("states", "actions", "observations"), kinds, names, strict=False):
        if labels != written:
            note[noun] = [_literal(label, labels.noun) for label in labels]
    if isinstance(mdp.given_gamma, Fraction):
        note["gamma"] = str(mdp.given_gamma)
    if len(mdp.terminal_positions):
        note["terminal"] = [names[0][at] for at in mdp.terminal_positions]
    if mdp.set_positions:
        sets = mdp.set_positions.items()
        note["sets"] = {_literal(name, "set"): [names[0][at] for at in members] for name, members in sets}
    if note:
        yield f"{_NOTE}{note!a}"


def _literal(label: Any, noun: str) -> Any:
    try:
        if type(label) in (str, int) or ast.literal_eval(repr(label)) == label:
            return label
    except _UNREADABLE:
        pass
    raise ModelError(f"{_FORM} cannot hold the {noun} {label!r:.60}. Use text, numbers or tuples of them as labels.")
