"""PRISM's explicit files: NAME.tra with the .lab, .srew and .trew files beside it. Storm's dialect is read too."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from sojourn.errors import ModelError
from sojourn.io import explicit, notes
from sojourn.io.atomic import atomic_path
from sojourn.io.losses import loss
from sojourn.io.prism_files import PrismFile, Records, Structure, sibling, structures
from sojourn.io.text import PathLike
from sojourn.kernels.arrays import Array, Ints, starts_of
from sojourn.models.finite import MDP, MarkovChain, Model
from sojourn.models.rows import Rows

_FORM = "A set of PRISM files"
_COUNTS = "'STATES TRANSITIONS' or 'STATES CHOICES TRANSITIONS'"
_DECLARED = re.compile(r'\s*+([0-9]{1,18})="([^"]*+)"')
_SPARE_STATES = 1000  # that a file may declare beyond those which its transitions could name


def read(path: Path, *, reward: Any, **overrides: Any) -> Model:
    """States are numbered as in the files, whose labels become `sets`. A state's reward is added to its moves'."""
    parsed = _read_transitions(PrismFile(path))
    found = structures(path)
    chosen = explicit.choose_reward([each.name for each in found], reward, parsed.source)
    if chosen is not None:
        parsed = replace(parsed, rows=_with_rewards(parsed.rows, parsed.decides, found[chosen]), paid=True)
    if labels := sibling(path, ".lab"):
        parsed = replace(parsed, sets=_read_labels(PrismFile(labels), parsed.rows.n_states))
    return parsed.model(**overrides)


def _shape(decides: bool, last: str) -> str:
    return f"'STATE {'CHOICE ' * decides}SUCCESSOR {last}'"


def _read_header(file: PrismFile) -> tuple[bool, list[int] | None]:
    """Whether the model has actions, and its counts, which Storm's dialect leaves out."""
    header, counts = file.header(_COUNTS), None
    if header.isalpha():
        decides = file.decides(header)
    else:
        counts = file.counts(header, (2, 3, 4), _COUNTS)
        decides = file.decides("POMDP") if len(counts) == 4 else len(counts) == 3
    if file.decides_by_comment not in (None, decides):
        raise file.expected("the counts of the model type that the comment above names")
    return decides, counts


def _read_transitions(file: PrismFile) -> explicit.Parsed:
    decides, counts = _read_header(file)
    table = file.records(2 + decides, _shape(decides, "PROBABILITY"), declared=counts[-1] if counts else None)
    state, successor, m = table.keys[0], table.keys[-1], len(table.lines)
    n = counts[0] if counts else int(max(state.max(initial=-1), successor.max(initial=-1))) + 1
    if not 0 < n <= 2 * m + _SPARE_STATES:
        raise file.error(f"there cannot be {n:,} states with only {m:,} transitions. The file may be cut short.")
    table.check_states(n, 0, -1)
    table.refuse(np.array([len(text.split()) > 1 for text in table.texts])[table.rest], "one name of an action")
    choice = table.keys[1] if decides else np.zeros(m, dtype=np.int64)
    table.refuse(choice >= m, "a state's choices to be numbered 0, 1, 2 and so on")
    keys = state * (int(choice.max(initial=0)) + 1) + choice
    order = np.argsort(keys, kind="stable")
    heads = np.flatnonzero(np.diff(keys[order], prepend=-1))
    if decides:
        firsts, indptr = order[heads], np.append(heads, m)
        offsets = starts_of(np.bincount(state[firsts], minlength=n))
        skipped = choice[firsts] != np.arange(len(firsts)) - offsets[state[firsts]]
        table.refuse(firsts[skipped], "a state's choices to be numbered 0, 1, 2 and so on")
        if counts and counts[1] != len(firsts):
            raise file.error(f"the header declares {counts[1]:,} choices, but the file has {len(firsts):,}.")
        codes, lines = _choice_names(table, order, indptr), table.lines[firsts]
    else:
        offsets, indptr = np.arange(n + 1), starts_of(np.bincount(state, minlength=n))
        codes, lines = np.zeros(n, dtype=np.int64), np.full(n, file.line)
        lines[state[order[heads]]] = table.lines[order[heads]]
    given, indices = table.values[order], successor[order]
    rows = Rows(
        offsets, indptr, indices, given, np.zeros(len(lines)), given, None, explicit.increasing(indptr, indices)
    )
    return explicit.Parsed(file, file.note, rows, lines, decides, paid=False, names=table.texts, codes=codes, sets={})


def _choice_names(table: Records, order: Ints, indptr: Ints) -> Ints:
    seen: dict[str, int] = {}
    codes = np.array([seen.setdefault(text, code) for code, text in enumerate(table.texts)])[table.rest[order]]
    names = codes[indptr[:-1]]
    table.refuse(order[codes != np.repeat(names, np.diff(indptr))], "the same action on every line of a choice")
    return names


def _reward_records(path: Path, counted: bool, sizes: list[int], wholes: int, shape: str) -> Records:
    """`sizes` are what the header must begin with."""
    file, declared = PrismFile(path), None
    if counted:
        what = f"the counts '{' '.join(map(str, sizes))} REWARDS', as in the .tra file"
        *given, declared = file.counts(file.header(what), (len(sizes) + 1,), what)
        if given != sizes:
            raise file.expected(what)
    table = file.records(wholes, shape, declared=declared)
    table.refuse(table.rest != 0, shape)
    table.check_states(sizes[0], 0, -1)
    return table


def _with_rewards(rows: Rows, decides: bool, structure: Structure) -> Rows:
    n, r = rows.n_states, rows.r
    if structure.by_state:
        table = _reward_records(structure.by_state, structure.counted, [n], 1, "'STATE REWARD'")
        table.refuse_repeats(table.keys[0], "each state once")
        by_state = np.zeros(n, dtype=table.values.dtype)
        by_state[table.keys[0]] = table.values
        r = np.repeat(by_state, np.diff(rows.offsets))
    lengths = np.diff(rows.indptr)
    r = np.where(lengths > 0, r, 0)  # a deadlock without transitions never collects its reward
    if not structure.by_transition:
        return rows.with_rewards(r)
    sizes, shape = [n, rows.n_pairs] if decides else [n], _shape(decides, "REWARD")
    table = _reward_records(structure.by_transition, structure.counted, sizes, 2 + decides, shape)
    with np.errstate(over="ignore"):
        rewards = np.repeat(r, lengths) + _by_entry(rows, table, decides)
    r = np.zeros(rows.n_pairs, dtype=rewards.dtype)
    r[lengths > 0] = rewards[rows.indptr[:-1][lengths > 0]]
    return rows.with_rewards(r) if (rewards == np.repeat(r, lengths)).all() else replace(rows, r=r * 0, rewards=rewards)


def _by_entry(rows: Rows, table: Records, decides: bool) -> Array:
    state, missing = table.keys[0], "a transition that the .tra file has"
    pair = rows.offsets[state] + table.keys[1] if decides else state
    table.refuse(pair >= rows.offsets[state + 1], missing)
    keys, own = pair * rows.n_states + table.keys[-1], rows.entry_pairs() * np.int64(rows.n_states) + rows.indices
    table.refuse_repeats(keys, "each transition once")
    order = np.argsort(keys, kind="stable")
    row = np.append(order, len(keys))[np.searchsorted(keys[order], own)]
    row[np.append(keys, -1)[row] != own] = len(keys)
    table.refuse(np.bincount(row, minlength=len(keys) + 1)[:-1] == 0, missing)
    return np.append(table.values, 0)[row]


def _read_labels(file: PrismFile, n: int) -> dict[str, Ints]:
    what = """the labels' names, as in 0="init" 1="deadlock\""""
    header = file.header(what)
    if header == "#DECLARATION":
        names: dict[str, str] = {}
        while (line := file.next_line("#END").strip()) != "#END":
            names |= {name: name for name in line.split()}
    else:
        names = dict(_DECLARED.findall(header)) if re.fullmatch(f"(?:{_DECLARED.pattern})++", header) else {}
        if not names or len(set(names.values())) != header.count('"') // 2:
            raise file.expected(what + ", each once")
    table = file.records(1, "'STATE: LABEL LABEL ...'", valued=False)
    table.check_states(n, 0)
    table.refuse_repeats(table.keys[0], "each state once")

    def names_of(code: int) -> list[str]:
        if not names.keys() >= set(table.texts[code].split()):
            table.refuse(table.rest == code, "only labels that the header declares")
        return [names[key] for key in table.texts[code].split()]

    found = explicit.members_by_name(table.keys[0], table.rest, names_of)
    return {name: found.get(name, np.empty(0, dtype=np.int64)) for name in names.values()}


def variables(path: PathLike) -> dict[str, Array]:
    """The value of each variable in every state, from the .sta file beside `path`. Comparisons on them are masks."""
    file = PrismFile(Path(path).with_suffix(".sta"))
    header = file.header("'(NAME,NAME,...)'")
    if not re.fullmatch(r"\(.+\)", header):
        raise file.expected("'(NAME,NAME,...)'")
    names, shape = header[1:-1].split(","), f"'STATE:{header}'"
    table = file.records(1, shape, valued=False)
    table.refuse(table.keys[0] != np.arange(len(table.lines)), "the states in order, from 0")
    valid = re.compile(rf"\((?:(?:-?[0-9]{{1,18}}|true|false)(?:,(?!\))|(?=\)))){{{len(names)}}}\)").fullmatch
    table.refuse(np.array([not valid(text) for text in table.texts])[table.rest], shape)
    cells = ",".join(text[1:-1] for text in table.texts[1:]).replace("true", "1").replace("false", "0")
    values = np.array(cells.split(",") if cells else [], dtype=np.int64).reshape(-1, len(names))[table.rest - 1]
    first = table.texts[-1][1:-1].split(",") if cells else names
    return {name: values[:, at] == 1 if first[at].isalpha() else values[:, at] for at, name in enumerate(names)}


def write(model: Model, path: Path) -> None:
    """Write NAME.tra and NAME.lab, and NAME.srew or NAME.trew for the rewards; all of them, or none."""
    rows, merged = explicit.tidy_rows(model)
    if merged:
        raise loss(_FORM, ["outcome_rewards"], "It has one reward for each successor of an action.")
    own = {path.with_suffix(suffix) for suffix in (".srew", ".trew")}
    for other in (file for each in structures(path) for file in each.files if file not in own):
        raise ModelError(f"{other} would be read as a part of {path}. Move it away, or save under another name.")
    export, decides = notes.export(model, notes.is_identifier, _FORM), isinstance(model, MDP)
    files = {path: _transitions(model, rows, export), path.with_suffix(".lab"): _labels(export.sets)}
    if rows.rewards is not None or (decides and (rows.r != 0).any()):
        files[path.with_suffix(".trew")] = _transition_rewards(rows, decides)
    elif not isinstance(model, MarkovChain):
        files[path.with_suffix(".srew")] = _state_rewards(rows)
    with ExitStack() as stack:
        for target, text in files.items():
            with stack.enter_context(atomic_path(target)).open("w", encoding="utf-8", newline="") as file:
                file.writelines(text)
    for replaced in own - files.keys():
        replaced.unlink(missing_ok=True)


def _counts(rows: Rows, decides: bool, lines: int) -> str:
    return f"{rows.n_states} {f'{rows.n_pairs} ' * decides}{lines}\n"


def _moves(rows: Rows, decides: bool, values: Array, endings: Array) -> Iterator[str]:
    """A line for each entry whose value is not 0. `endings` holds the end of each pair's lines."""
    owner, pairs = rows.pair_states(), rows.entry_pairs()
    for first, last in explicit.blocks(rows):
        begin, end = rows.indptr[rows.offsets[[first, last]]]
        entries = begin + np.flatnonzero(values[begin:end] != 0)
        pair = pairs[entries]
        keys = [owner[pair], *[pair - rows.offsets[owner[pair]]] * decides, rows.indices[entries]]
        columns = *(key.tolist() for key in keys), explicit.texts(values[entries]), endings[pair].tolist()
        yield "".join(map(("{} " * len(keys) + "{}{}").format, *columns))


def _transitions(model: Model, rows: Rows, export: notes.Export) -> Iterator[str]:
    decides, codes = isinstance(model, MDP), model.layout.action_codes()
    yield f"# Transitions ({'MDP' if decides else 'DTMC'})\n" + (f"# {export.note}\n" if export.note else "")
    yield _counts(rows, decides, rows.n_entries)
    endings = np.array([*(f" {name}\n" for name in export.actions or ()), "\n"], dtype=object)
    yield from _moves(rows, decides, rows.p, endings[codes if export.actions else np.full(len(codes), -1)])


def _transition_rewards(rows: Rows, decides: bool) -> Iterator[str]:
    rewards = rows.entry_rewards()
    yield '# Reward structure "reward"\n# Transition rewards\n' + _counts(rows, decides, int((rewards != 0).sum()))
    yield from _moves(rows, decides, rewards, np.full(rows.n_pairs, "\n", dtype=object))


def _state_rewards(rows: Rows) -> Iterator[str]:
    r = rows.r[rows.offsets[:-1]]
    paying = np.flatnonzero(r != 0)
    yield '# Reward structure "reward"\n# State rewards\n' + _counts(rows, False, len(paying))
    yield from map("{} {}\n".format, paying.tolist(), explicit.texts(r[paying]))


def _labels(sets: dict[str, Ints]) -> Iterable[str]:
    listed = explicit.names_by_state([(str(at), members) for at, members in enumerate(sets.values())])
    yield "# Labels\n" + " ".join(f'{at}="{name}"' for at, name in enumerate(sets)) + "\n"
    yield from (f"{state}:{listed[state]}\n" for state in sorted(listed))
