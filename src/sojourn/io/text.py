"""A file's bytes, and those bytes as text."""

from __future__ import annotations

import os
import sys
from pathlib import Path

from sojourn.errors import ModelError

PathLike = str | os.PathLike[str]

_UNICODE = ("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be")


class MissingFile(ModelError, FileNotFoundError):
    """There is no file at the path."""


def file_name(path: PathLike) -> str:
    """What a message calls the file."""
    return "standard input" if os.fspath(path) == "-" else os.fspath(path)


def existing(path: PathLike) -> Path:
    """The path of a file that is there."""
    found = Path(path).expanduser()
    if found.is_dir():
        raise ModelError(f"{file_name(path)} is a folder. Give a file.")
    if not found.exists():
        raise MissingFile(f"There is no file {file_name(path)}. Check its name and folder.")
    return found


def read_bytes(path: PathLike) -> bytes:
    """The whole file; `-` is standard input."""
    return sys.stdin.buffer.read() if os.fspath(path) == "-" else existing(path).read_bytes()


def decode(data: bytes, name: str) -> str:
    """Text in UTF-8, UTF-16 or one Windows code page. A few short labels are too little to tell code pages apart.

    >>> decode("café".encode("cp1252"), "menu.csv"), decode("café".encode("utf-16"), "menu.csv")
    ('café', 'café')
    """
    import chardet

    page = os.environ.get("SOJOURN_CODE_PAGE") or "cp1252"
    try:
        found = chardet.detect(
            data, max_bytes=len(data) + 1, include_encodings=(*_UNICODE, page), no_match_encoding=page
        )
    except ValueError:
        raise ModelError(f"SOJOURN_CODE_PAGE is {page!r}. Set it to a code page such as cp1251, or unset it.") from None
    try:
        return data.decode(found["encoding"] or "utf-8")
    except UnicodeError:
        raise ModelError(f"{name} is not text in UTF-8, UTF-16 or {page}. Save it as UTF-8.") from None


def read_text(path: PathLike) -> str:
    """The whole file as text, without a byte-order mark. Line ends stay as they are."""
    return decode(read_bytes(path), file_name(path))
