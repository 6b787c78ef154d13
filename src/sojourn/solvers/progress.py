"""A line on the terminal that shows how a long solve is going."""

from __future__ import annotations

import os
import sys
import threading
import time
from types import TracebackType
from typing import Self

QUIET_SECONDS = 1.5
_REFRESH_SECONDS = 0.2


class Progress:
    """Silent at first, and always off a terminal or off the main thread. The line is erased on leaving.

    A launcher such as mpiexec hides the terminal behind a pipe; `SOJOURN_PROGRESS=1` shows the line even so.
    """

    def __init__(self, silent: bool = False) -> None:
        terminal = sys.stderr is not None and (sys.stderr.isatty() or os.environ.get("SOJOURN_PROGRESS") == "1")
        self._active = terminal and not silent and threading.current_thread() is threading.main_thread()
        self._began = time.monotonic()
        self._due = self._began + QUIET_SECONDS
        self._width = 0

    def show(self, text: str) -> None:
        if self._active and (now := time.monotonic()) >= self._due:
            self._due = now + _REFRESH_SECONDS
            line = f"{text} ({now - self._began:.0f} s)"
            self._width = max(self._width, len(line))
            print("\r" + line.ljust(self._width), end="", file=sys.stderr, flush=True)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type[BaseException] | None, error: BaseException | None, at: TracebackType | None) -> None:
        if self._width:
            print("\r" + " " * self._width + "\r", end="", file=sys.stderr, flush=True)
