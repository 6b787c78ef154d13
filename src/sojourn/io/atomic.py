"""Writing that leaves either the whole new file or the old one."""

from __future__ import annotations

import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from sojourn.errors import ModelError
from sojourn.io.text import PathLike


def writable(path: PathLike) -> Path:
    """The file that a path leads to; or the refusal to write it, which a command can give before its work."""
    try:
        target = Path(os.path.realpath(Path(path).expanduser()))
        target.exists()
    except (OSError, ValueError) as error:  # a name that is too long, or holds a NUL
        raise ModelError(f"Cannot write {os.fspath(path)!r:.100}: {getattr(error, 'strerror', error)}.") from None
    if not target.parent.is_dir():
        raise ModelError(f"Cannot write {path}: there is no folder {Path(path).parent}. Create it first.")
    if target.exists() and not (target.is_file() and os.access(target, os.W_OK)):
        raise ModelError(f"Cannot write {path}: it is {'read-only' if target.is_file() else 'not a file'}.")
    return target


@contextmanager
def atomic_path(path: PathLike) -> Iterator[Path]:
    """A temporary path to write to. It replaces `path` if the block ends well, and is removed otherwise.

    Nest several to write a set of files: none is replaced until all are written. A link is written through, and a
    file that is replaced keeps its permissions.
    """
    target = writable(path)
    draft = target.with_name(f".{os.urandom(6).hex()}.part{Path(path).suffix}")
    try:
        draft.touch(0o600 if target.exists() else 0o666, exist_ok=False)
    except OSError as error:
        raise ModelError(f"Cannot write {path}: {error.strerror}.") from None
    try:
        mode = stat.S_IMODE((target if target.exists() else draft).stat().st_mode)
        yield draft
        with draft.open("rb+") as written:
            os.fsync(written.fileno())
        draft.chmod(mode)
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)


def write_text(path: PathLike, text: str) -> None:
    """Write UTF-8 text atomically."""
    with atomic_path(path) as draft:
        draft.write_bytes(text.encode())
