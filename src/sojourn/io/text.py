"""A file's bytes, and those bytes as text."""

from __future__ import annotations

import codecs
import locale
import os
import sys
from pathlib import Path

from sojourn.errors import ModelError

PathLike = str | os.PathLike[str]

_UNICODE = ("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be")


class MissingFile(ModelError, FileNotFoundError):
    """There is no file at the path."""


def require_path(path: object, call: str) -> None:
    if not isinstance(path, str | os.PathLike):
        raise ModelError(f"The path is a {type(path).__name__}. Call {call} with the name of a file.")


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
    """Text in UTF-8, UTF-16 or one code page: that of `SOJOURN_CODE_PAGE`, or else on Windows the system's.

    The page is never guessed, since a few short labels read as well in one as in another.

    >>> decode("café".encode("utf-16"), "menu.csv")
    'café'
    """
    if data.isascii() and b"\0" not in data:  # loading chardet takes a third of a small command's time
        return data.decode()
    import chardet

    page = os.environ.get("SOJOURN_CODE_PAGE") or (locale.getencoding() if os.name == "nt" else "utf-8")
    try:
        page = codecs.lookup(page).name  # Windows calls UTF-8 cp65001
        found = chardet.detect(
            data,
            max_bytes=len(data) + 1,
            compat_names=False,
            include_encodings=(*_UNICODE, page),
            no_match_encoding=page,
        )
        return data.decode(found["encoding"] or "utf-8")  # it names none for text with control characters
    except UnicodeDecodeError as error:
        line = len(data[: error.start + 1].splitlines())
        tried = "UTF-8" if page == "utf-8" else f"UTF-8 or {page}"
        raise ModelError(
            f'{name}, line {line}: the text is not in {tried}. Save the file as UTF-8 (in Excel, "CSV UTF-8"), or name '
            "its code page, as in SOJOURN_CODE_PAGE=cp1252 for Western European text."
        ) from None
    except (ValueError, LookupError):
        raise ModelError(f"The code page {page!r} is unknown. Set SOJOURN_CODE_PAGE to one such as cp1251.") from None


def read_text(path: PathLike) -> str:
    """The whole file as text, without a byte-order mark. Line ends stay as they are."""
    return decode(read_bytes(path), file_name(path))
