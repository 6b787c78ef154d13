"""The `.sojourn` format: a model's own arrays, for models too large for text. docs/files.md gives the layout."""

from __future__ import annotations

import json
from collections.abc import Iterator
from contextlib import contextmanager
from fractions import Fraction
from pathlib import Path
from typing import Any

import numpy as np

from sojourn.errors import ModelError
from sojourn.io.atomic import atomic_path
from sojourn.io.container import Container, write_arrays
from sojourn.io.settings import build, holds_counts, refuse_reward_choice
from sojourn.io.stored_labels import restored_label, stored_label, stored_labels
from sojourn.io.text import PathLike, existing
from sojourn.kernels.arrays import Array, Ints, index_type
from sojourn.kernels.threads import in_parallel
from sojourn.models.blocks import balanced_block
from sojourn.models.finite import MarkovChain, Model
from sojourn.models.labels import Labels
from sojourn.models.layout import Layout
from sojourn.models.numbers import as_floats
from sojourn.models.rows import Rows
from sojourn.models.validation import Draft, InvalidModel

_FORM = "A .sojourn file"
_CHUNK = 2**15  # rows whose successors are checked together, while they are in the cache


def write(model: Model, path: Path) -> None:
    rows, layout = model.draft.rows, model.layout
    numbers = {"probabilities": rows.given, "rewards": rows.r, "outcome_rewards": rows.rewards}
    arrays = {
        "offsets": rows.offsets, "indptr": rows.indptr, "indices": rows.indices, "start": model.start,
        "terminal": model.terminal_positions.astype(np.int64),
        "action_codes": None if layout.codes is None else layout.codes.astype(np.int32, copy=False),
    }  # fmt: skip
    for name, values in numbers.items():
        arrays[name] = None if values is None else as_floats(values)
        if values is not None and values.dtype == object:
            exact = [[at, *value.as_integer_ratio()] for at, value in enumerate(values) if isinstance(value, Fraction)]
            arrays[f"{name}.exact"] = _json_array([[at, hex(above), hex(below)] for at, above, below in exact])
    for name, labels in (("states", model.states), ("actions", layout.actions)):
        if labels is not None and not labels.default:
            arrays[name] = _json_array(stored_labels(labels, _FORM))
    arrays |= {f"set.{at}": members.astype(np.int64) for at, members in enumerate(model.set_positions.values())}
    description = {
        "chain": isinstance(model, MarkovChain), "actions": None if layout.actions is None else len(layout.actions),
        "gamma": stored_label(model.given_gamma), "sense": model.sense, "reward_sd": model.reward_sd,
        "normalize": holds_counts(model), "ordered": rows.ordered,
        "sets": stored_labels(Labels(model.set_positions), _FORM),
    }  # fmt: skip
    with atomic_path(path) as draft:
        write_arrays(draft, description, {name: array for name, array in arrays.items() if array is not None})


def _json_array(value: Any) -> Array:
    return np.frombuffer(json.dumps(value, separators=(",", ":")).encode(), dtype=np.uint8)


def read(path: Path, **overrides: Any) -> Model:
    return read_block(path, 0, None, **overrides)


def read_block(path: PathLike, first_state: int, stop: int | None, **overrides: Any) -> Model:
    """The states at positions `first_state:stop`, as `MDP.from_pairs(..., first_state=)` would hold them.

    Only their transitions are read. `overrides` are `load`'s `gamma`, `terminal`, `sense` and `normalize`.
    """
    return _read_block(Container(existing(path)), first_state, stop, **overrides)


def read_part(path: PathLike, part: int, parts: int, **overrides: Any) -> tuple[Model, str]:
    """One of several blocks with about equally many transitions, and a checksum that tells the file from others."""
    file = Container(existing(path))
    states = balanced_block(file.unchecked("offsets"), file.unchecked("indptr"), part, parts)
    try:
        return _read_block(file, states.start, states.stop, **overrides), file.seal
    except InvalidModel as error:
        raise InvalidModel(f"{file.name}: {error}", error.faults) from None


def _read_block(file: Container, first_state: int, stop: int | None, reward: Any = None, **overrides: Any) -> Model:
    refuse_reward_choice(reward, "a .sojourn file")
    n = file.length("offsets") - 1
    stop = n if stop is None else stop
    if not 0 <= first_state <= stop <= n:
        raise ModelError(f"States {first_state}:{stop} are not a block of the {n} states in {file.name}.")
    with _expecting_sense(file):
        description = json.loads(file.description)
        draft, settings = _draft(file, description, first_state, stop), _settings(file, description, n)
        _check_actions(file, draft, settings["terminal"])
        paid = not description["chain"]
    return build(draft, paid, settings, **overrides)


@contextmanager
def _expecting_sense(file: Container) -> Iterator[None]:
    """The checksums hold, so only another program's mistake leads here."""
    try:
        yield
    except ModelError:
        raise
    except (ValueError, LookupError, TypeError, ArithmeticError, RecursionError) as error:
        raise file.damaged(f"its description makes no sense ({error!r:.80})") from None


def _starts(file: Container, name: str, start: int, stop: int, total: int) -> tuple[Ints, int, int]:
    """Segments `start:stop` counted from 0, with the range of items that they cover."""
    starts = file.read(name, "i", start, stop + 1)
    low, high = int(starts[0]), int(starts[-1])
    whole = (start > 0 or low == 0) and (stop + 1 < file.length(name) or high == total)
    if not (whole and 0 <= low <= high <= total and (starts[1:] > starts[:-1]).all()):
        raise file.damaged(f"its array {name} does not rise from 0 to {total}")
    if low:
        starts = starts - low
        file.release(name)
    return starts, low, high


def _numbers(file: Container, name: str, start: int, stop: int) -> Array:
    numbers = file.read(name, "f", start, stop)
    if f"{name}.exact" in file:
        numbers = numbers.astype(object)
        for at, above, below in json.loads(file.read(f"{name}.exact", "u").tobytes()):
            if start <= at < stop:
                numbers[at - start] = Fraction(int(above, 16), int(below, 16))
    return numbers


def _labels(file: Container, noun: str, count: int) -> Labels:
    if f"{noun}s" not in file:
        return Labels(count, noun)
    values = json.loads(file.read(f"{noun}s", "u").tobytes())
    if len(values) != count:
        raise file.damaged(f"it has {len(values)} labels for {count} {noun}s")
    return Labels.distinct(values if set(map(type, values)) <= {str, int} else map(restored_label, values), noun)


def _draft(file: Container, description: dict[str, Any], first: int, stop: int) -> Draft:
    n = file.length("offsets") - 1
    offsets, *pairs = _starts(file, "offsets", first, stop, file.length("indptr") - 1)
    indptr, *entries = _starts(file, "indptr", pairs[0], pairs[1], file.length("indices"))
    indices, ordered = file.read("indices", "i", *entries), bool(description["ordered"])
    _check_successors(file, indptr, indices, n, ordered)
    if indices.dtype != (kind := index_type(max(len(indices), len(indptr), n))):  # one block of a huge model
        indices, indptr = indices.astype(kind), indptr.astype(kind)
        file.release("indices")
        file.release("indptr")
    given = _numbers(file, "probabilities", *entries)
    rewards = _numbers(file, "outcome_rewards", *entries) if "outcome_rewards" in file else None
    rows = Rows(
        offsets, indptr, indices, given, _numbers(file, "rewards", *pairs), given, rewards, ordered,
        first_state=first, all_states=None if stop - first == n else n,
    )  # fmt: skip
    actions = None if description["actions"] is None else _labels(file, "action", int(description["actions"]))
    codes = file.read("action_codes", "i", *pairs) if "action_codes" in file else None
    return Draft(rows, Layout(_labels(file, "state", n), rows.offsets, actions, codes, first))


def _check_successors(file: Container, indptr: Ints, indices: Ints, n: int, ordered: bool) -> None:
    """Kernels check no bounds, so nothing that a file says of its indices is taken on trust."""

    def sound(row: int) -> bool:
        starts = indptr[row : row + _CHUNK + 1]
        part = indices[starts[0] : starts[-1]]
        if part.view(f"u{part.itemsize}").max() >= n:
            return False
        if not ordered:
            return True
        falls = part[1:] <= part[:-1]
        falls[starts[1:-1] - (starts[0] + 1)] = False
        return not falls.any()

    if not all(in_parallel(sound, range(0, len(indptr) - 1, _CHUNK))):
        raise file.damaged("a successor is out of range or out of order")


def _check_actions(file: Container, draft: Draft, terminal: Array) -> None:
    rows, layout = draft.rows, draft.layout
    if layout.actions is None:
        sound = rows.n_pairs == rows.n_states
    elif layout.codes is None:
        sound = int(np.diff(rows.offsets).max(initial=0)) <= len(layout.actions) < 2**31
    else:
        idle = np.searchsorted(rows.offsets, np.flatnonzero(layout.codes < 0), "right") - 1
        ended = bool(terminal[idle + rows.first_state].all())
        sound = ended and int(layout.codes.max(initial=-1)) < len(layout.actions) < 2**31
    if not sound:
        raise file.damaged("its actions do not fit its rows")


def _settings(file: Container, description: dict[str, Any], n: int) -> dict[str, Any]:
    def flags(name: str) -> Array:
        chosen = np.zeros(n, dtype=bool)
        chosen[file.read(name, "i")] = True
        return chosen

    return {
        "gamma": restored_label(description["gamma"]),
        "terminal": flags("terminal"),
        "start": file.read("start", "f") if "start" in file else None,
        "sets": {restored_label(name): flags(f"set.{at}") for at, name in enumerate(description["sets"])},
    } | {key: description[key] for key in ("sense", "reward_sd", "normalize")}
