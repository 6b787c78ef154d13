"""A file's bytes, and those bytes as text."""

from __future__ import annotations

import os
import sys
from pathlib import Path

from sojourn.errors import ModelError

PathLike = str | os.PathLike[str]

_UNICODE = ("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be")

# The Windows code pages, each with its weight. A few short labels are weak evidence, so the usual page counts for
# more, and those that take a lone sign such as ° or µ for their own count for less.
_PAGES = dict.fromkeys(("cp1250", "cp1251", "cp1253", "cp1254", "cp1255", "cp1256", "cp932", "gb18030", "cp949"), 1.0)
_PAGES |= {"cp1252": 1.7, "cp1257": 0.8, "cp874": 0.45, "big5hkscs": 0.45}
_CLEAR_LEAD = 1.2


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
    """Text in UTF-8, UTF-16 or a Windows code page. Two readings that are about as likely are refused.

    >>> decode("café".encode("cp1252"), "menu.csv"), decode("солнце".encode("cp1251"), "weather.csv")
    ('café', 'солнце')
    """
    import chardet

    named = os.environ.get("SOJOURN_CODE_PAGE")
    try:
        found = chardet.detect_all(
            data, ignore_threshold=True, max_bytes=len(data) + 1, compat_names=False,
            include_encodings=(*_UNICODE, *([named] if named else _PAGES)), no_match_encoding=named or "cp1252",
        )  # fmt: skip
    except ValueError:
        raise ModelError(f"SOJOURN_CODE_PAGE is {named!r}. Set it to a page such as cp1251, or unset it.") from None
    odds = {each["encoding"] or "utf-8": each["confidence"] + 1e-9 for each in found}
    odds = {page: chance * _PAGES.get(page, 1) for page, chance in odds.items()}
    best = max(odds, key=odds.__getitem__)
    try:
        text = data.decode(best)
    except UnicodeError:
        raise ModelError(
            f"{name} is not text in UTF-8, UTF-16 or {named or 'a code page'}. Save it as UTF-8."
        ) from None
    for rival in (page for page in odds if page != best and odds[page] * _CLEAR_LEAD > odds[best]):
        lines = zip(text.splitlines(), data.decode(rival, "replace").splitlines(), strict=False)
        for number, (this, that) in enumerate(lines, 1):
            if this != that:
                raise ModelError(
                    f"{name}, line {number}: the encoding is unclear. It may be {best} ({this!r:.80}) or {rival} "
                    f"({that!r:.80}). Save the file as UTF-8, or set SOJOURN_CODE_PAGE to the right one."
                )
    return text


def read_text(path: PathLike) -> str:
    """The whole file as text, without a byte-order mark. Line ends stay as they are."""
    return decode(read_bytes(path), file_name(path))
