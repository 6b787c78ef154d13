"""Storm's direct encoding: a DTMC or an MDP in one `.drn` file."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from sojourn.io import explicit, notes
from sojourn.io.atomic import atomic_path
from sojourn.io.losses import loss
from sojourn.io.notes import Export, Note
from sojourn.io.scanned import Lines, Words
from sojourn.kernels import scanning
from sojourn.kernels.arrays import Ints
from sojourn.models.finite import MDP, MarkovChain, Model
from sojourn.models.rows import Rows

_FORM = "A DRN file"
_UNNAMED = "__NOLABEL__"
_LABEL = re.compile(r'"([^"]+)"|([^\s"]+)')
_LABELS = re.compile(r'(?:\s*+(?:"[^"]++"|[^\s"\[!{][^\s"]*+))*+')
_FIRST_REWARDS = re.compile(rb"(?m)^[ \t]*+(?:state|action) [^\n\[\"]*+\[([^\n\]]*+)\]")
_spells_label = re.compile(r'[^"\x00-\x1f\ud800-\udfff]+').fullmatch


@dataclass
class _Header:
    note: Note
    decides: bool | None = None
    rewards: list[str] = field(default_factory=list)
    counts: dict[str, tuple[int, int]] = field(default_factory=dict)  # by section: the number, and its line
    placeholders: dict[bytes, bytes] = field(default_factory=dict)


def read(path: Path, *, reward: Any, **overrides: Any) -> Model:
    """States are numbered as in the file, whose labels become `sets`. A state's reward is added to its actions'."""
    source = Lines(path)
    parsed = _read_body(source, _read_header(source), reward)
    return parsed.model(**overrides)


def _read_header(source: Lines) -> _Header:
    header, seen = _Header(Note(source)), set()
    while (line := source.next_line("@model").strip()) != "@model":
        section, _, value = (part.strip() for part in line.partition(":"))
        if line.startswith("// " + notes.MARK):
            header.note = Note.read(source, line[2:])
        elif line.startswith("$") and "@placeholders" in seen:
            header.placeholders[section.encode()] = value.encode()
        elif section in seen:
            raise source.error(f"{section} is given twice. Keep one.")
        elif line and not line.startswith("//"):
            seen.add(section)
            _read_section(source, header, section, value)
    for section in sorted({"@type", "@nr_states"} - seen):
        raise source.error(f"expected {section} before @model.")
    if first := _FIRST_REWARDS.search(source.data, source.at, source.at + 10_000):  # an editor may trim a blank name
        header.rewards += [""] * (first[1].count(b",") + 1 - len(header.rewards))
    return header


def _read_section(source: Lines, header: _Header, section: str, value: str) -> None:
    if section == "@type":
        header.decides = source.decides(value)
    elif section == "@value_type":
        if value not in ("double", "rational"):
            raise source.expected("the value type double or rational (parametric and interval models are not read)")
    elif section == "@parameters":
        if source.data[source.at : source.at + 1] != b"@" and source.next_line("an empty line").strip():
            raise source.expected("no parameters (parametric models are not read: export one with values for them)")
    elif section == "@reward_models":
        names = "" if source.data[source.at : source.at + 1] == b"@" else source.next_line("names of reward models")
        header.rewards = re.split("[ \t]", names.removesuffix(" ")) if names else []
    elif section in ("@nr_states", "@nr_choices"):
        number = source.next_line("a count").strip()
        if not re.fullmatch("0*[1-9][0-9]{0,17}", number):
            raise source.expected(f"a positive whole number after {section}")
        if int(number) > source.n_lines:
            problem = f"{section} is {int(number):,}, but the file has only {source.n_lines:,} lines"
            raise source.error(f"{problem}. It may be cut short.")
        header.counts[section] = int(number), source.line
    elif section != "@placeholders":
        raise source.expected("a section of a DRN header, such as '@type: MDP'")


def _scan(source: Lines, header: _Header, chosen: int | None, numbers: Words, names: Words) -> list[Ints]:
    n, width = header.counts["@nr_states"][0], len(header.rewards)
    tables = source.table(3), source.table(4), source.table(2)
    scan = scanning.scan_drn.sized(len(source.data))
    fault, line, *counts = scan(
        source.data, source.at, source.line, n, chosen or 0, width, *tables, numbers.room, names.room
    )
    if fault:
        expected = {
            scanning.STATE: "'state 0'",
            scanning.IN_ORDER: f"'state {counts[0]}'" if counts[0] < n else "no more states",
            scanning.IN_RANGE: f"a state below {n}, which is @nr_states",
            scanning.REWARDS: f"{width} reward{'s' * (width != 1)} in brackets, one for each of @reward_models",
            scanning.LINE_END: "'action NAME [REWARDS]'",
        }.get(fault, "a state, an action, or 'SUCCESSOR : PROBABILITY'")
        raise source.expected(expected, line)
    states, pairs, _ = filled = [table[:, :count] for table, count in zip(tables, counts, strict=True)]
    if counts[0] < n:
        raise source.expected(f"'state {counts[0]}' of {n:,}", line + 1)
    if states[0, -1] == counts[1] or pairs[0, -1] == counts[2]:
        raise source.expected(f"the transitions of state {n - 1}", line + 1)
    declared, line = header.counts.get("@nr_choices", (counts[1], 0))
    if header.decides and declared != counts[1]:
        raise source.error(f"@nr_choices is {declared:,}, but the file has {counts[1]:,}. It may be cut short.", line)
    return filled


def _read_body(source: Lines, header: _Header, reward: Any) -> explicit.Parsed:
    chosen = explicit.choose_reward(header.rewards, reward, source)
    numbers, names = Words(source), Words(source)
    (firsts, state_rewards, labels), pairs, (successors, p) = _scan(source, header, chosen, numbers, names)
    begins, action_rewards, codes, lines = pairs
    offsets, indptr = np.append(firsts, len(begins)), np.append(begins, len(p))
    choices, texts = np.diff(offsets), names.texts()
    for state in np.flatnonzero(choices != 1)[:1] if not header.decides else ():
        line = lines[offsets[state] + (choices[state] > 1)]
        raise source.error(f"state {state} has {choices[state]} actions, but each state of a DTMC has one.", line)
    values = numbers.numbers(len(p), header.placeholders)
    with np.errstate(over="ignore"):
        r, given = np.repeat(values[state_rewards], choices) + values[action_rewards], values[p]

    def labels_of(code: int) -> list[str]:
        if not _LABELS.fullmatch(texts[code]):
            raise source.expected("labels that are words, or are in double quotes", names.line(code))
        return [quoted or bare for quoted, bare in _LABEL.findall(texts[code])]

    rows = Rows(offsets, indptr, successors.copy(), given, r, given, ordered=explicit.increasing(indptr, successors))
    return explicit.Parsed(
        source,
        header.note,
        rows,
        lines,
        decides=bool(header.decides),
        paid=chosen is not None,
        names=["" if text == _UNNAMED else text for text in texts],
        codes=codes,
        sets=explicit.members_by_name(np.arange(len(labels)), labels, labels_of),
    )


def write(model: Model, path: Path) -> None:
    """Rewards are the structure "reward". What DRN has no section for, such as gamma, goes in a comment."""
    rows, _ = explicit.tidy_rows(model)
    if rows.rewards is not None and (rows.rewards != np.repeat(rows.r, np.diff(rows.indptr))).any():
        raise loss(_FORM, ["outcome_rewards"], instead="Save as .tra or .sojourn")
    export = notes.export(model, _spells_label, _FORM)
    header = [
        *([f"// {export.note}"] if export.note else []),
        f"@type: {'MDP' if isinstance(model, MDP) else 'DTMC'}",
        f"@value_type: {'rational' if rows.rational else 'double'}",
        *("@parameters", "", "@reward_models", "" if isinstance(model, MarkovChain) else "reward"),
        *("@nr_states", str(rows.n_states), "@nr_choices", str(rows.n_pairs), "@model", ""),
    ]
    with atomic_path(path) as draft, draft.open("w", encoding="utf-8", newline="") as file:
        file.write("\n".join(header))
        file.writelines(_body(model, rows, export))


def _body(model: Model, rows: Rows, export: Export) -> Iterator[str]:
    quoted = [(name if notes.is_identifier(name) else f'"{name}"', members) for name, members in export.sets.items()]
    labels, codes = explicit.names_by_state(quoted), model.layout.action_codes()
    paid = not isinstance(model, MarkovChain)
    actions = [*export.actions, _UNNAMED] if export.actions else [*range(max(int(codes.max()), 0) + 1), 0]
    for first, last in explicit.blocks(rows):
        offsets = rows.offsets[first : last + 1]
        pairs, indptr = slice(offsets[0], offsets[-1]), rows.indptr[offsets[0] : offsets[-1] + 1]
        entries = slice(indptr[0], indptr[-1])
        moves = zip(rows.indices[entries].tolist(), explicit.texts(rows.p[entries]), strict=True)
        lines = [f"\t\t{successor} : {p}\n" for successor, p in moves]
        heads = zip((indptr - indptr[0]).tolist(), codes[pairs].tolist(), explicit.texts(rows.r[pairs]), strict=False)
        for at, code, r in heads:
            lines[at] = f"\taction {actions[code]}{f' [{r}]' * paid}\n{lines[at]}"
        for state, at in enumerate((rows.indptr[offsets[:-1]] - indptr[0]).tolist(), first):
            lines[at] = f"state {state}{' [0]' * paid}{labels.get(state, '')}\n{lines[at]}"
        yield "".join(lines)
