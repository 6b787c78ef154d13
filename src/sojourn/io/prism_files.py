"""The files that make up one of PRISM's explicit models, and the shape that they share: a header over columns."""

from __future__ import annotations

import re
from dataclasses import dataclass
from itertools import count
from pathlib import Path

import numpy as np

from sojourn.io import notes
from sojourn.io.notes import Note
from sojourn.io.scanned import Lines, Words
from sojourn.kernels import scanning
from sojourn.kernels.arrays import Array, Ints, Mask

_NAME = re.compile(rb'(?m)^#[ \t]*Reward structure:?[ \t]*"([^"\n]*)"')
_NAME_WITHIN = 10_000  # bytes from the start of a file


@dataclass(frozen=True)
class Structure:
    """The files of one reward structure. Storm's have no header."""

    name: str
    by_state: Path | None
    by_transition: Path | None
    counted: bool = True

    @property
    def files(self) -> list[Path]:
        return [path for path in (self.by_state, self.by_transition) if path]


def sibling(path: Path, *endings: str) -> Path | None:
    """The first file there is whose name is that of `path` with one of `endings` for its extension."""
    return next((found for ending in endings if (found := path.with_name(path.stem + ending)).is_file()), None)


def structures(path: Path) -> list[Structure]:
    """NAME.srew and NAME.trew; NAME1.srew, NAME2.srew and so on; Storm's NAME.STRUCTURE.state.rew and .trans.rew."""
    found = []
    for number in count():
        tag = str(number or "")
        files = sibling(path, f"{tag}.srew", f"{tag}.rews"), sibling(path, f"{tag}.trew", f"{tag}.rewt")
        if number and (not any(files) or sibling(path, f"{tag}.tra")):  # the latter are another model's
            break
        if any(files):
            found.append(Structure(next((name for each in files if each and (name := _name(each))), ""), *files))
    storm = re.compile(re.escape(path.stem) + r"((?:\.[^.]+)?)\.(?:state|trans)\.rew")
    for tag in sorted({match[1] for each in path.parent.glob("*.rew") if (match := storm.fullmatch(each.name))}):
        if not (tag and sibling(path, f"{tag}.tra")):
            files = sibling(path, f"{tag}.state.rew"), sibling(path, f"{tag}.trans.rew")
            found.append(Structure(tag[1:], *files, counted=False))
    return found


def _name(path: Path) -> str:
    with path.open("rb") as file:
        match = _NAME.search(file.read(_NAME_WITHIN))
    return match[1].decode(errors="replace") if match else ""


class PrismFile(Lines):
    """One of the files."""

    decides_by_comment: bool | None = None

    def __init__(self, path: Path) -> None:
        super().__init__(path)
        self.note = Note(self)

    def header(self, what: str) -> str:
        """The first line that is neither blank nor a comment."""
        while not (line := self.next_line(what).strip()) or (line.startswith("#") and line != "#DECLARATION"):
            if line.startswith("# " + notes.MARK):
                self.note = Note.read(self, line[1:])
            elif kind := re.fullmatch(r"#\s*Transitions \((.*)\)", line):
                self.decides_by_comment = self.decides(kind[1])
        return line

    def counts(self, header: str, lengths: tuple[int, ...], what: str) -> list[int]:
        numbers = header.split()
        if len(numbers) not in lengths or not all(re.fullmatch("[0-9]{1,18}", number) for number in numbers):
            raise self.expected(what)
        return [int(number) for number in numbers]

    def records(self, wholes: int, shape: str, valued: bool = True, declared: int | None = None) -> Records:
        """The rest of the file: lines of `shape`, which begin with some whole numbers."""
        table, numbers, names = np.empty((wholes + 3, self.n_lines), dtype=np.int64), Words(self), Words(self)
        scan = scanning.scan_columns.sized(len(self.data))
        fault, line, rows = scan(self.data, self.at, self.line, valued, table, numbers.room, names.room)
        if fault:
            raise self.expected(shape, line)
        if declared is not None and rows != declared:
            problem = f"the header declares {declared:,} lines of {shape}, but {rows:,} follow"
            raise self.error(problem + (". The file may be cut short." if rows < declared else "."))
        *keys, values, rest, lines = table[:, :rows]
        return Records(self, keys, numbers.numbers(rows)[values], names.texts(), rest, lines)


@dataclass(frozen=True, eq=False)
class Records:
    """Row i stands on `lines[i]`: the `keys`, a value, and the text `texts[rest[i]]`."""

    file: PrismFile
    keys: list[Ints]
    values: Array
    texts: list[str]
    rest: Ints
    lines: Ints

    def refuse(self, rows: Mask | Ints, what: str) -> None:
        """Refuse the first of the chosen rows, if there is any."""
        if len(lines := self.lines[rows]):
            raise self.file.expected(what, int(lines.min()))

    def refuse_repeats(self, keys: Ints, what: str) -> None:
        order = np.argsort(keys, kind="stable")
        self.refuse(order[1:][np.diff(keys[order]) == 0], what)

    def check_states(self, n: int, *columns: int) -> None:
        for column in columns:
            self.refuse(self.keys[column] >= n, f"a state below {n}")
