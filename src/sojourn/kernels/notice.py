"""Telling the user why a first call is slow."""

import logging
from functools import cache
from typing import Any


@cache
def announce_compiling() -> None:
    """From now on, the first of our kernels that Numba does not find in its cache is announced on standard error."""
    from numba.core import event

    class Announcer(event.Listener):  # type: ignore[misc]
        def on_start(self, compilation: Any) -> None:
            if str(compilation.data["dispatcher"].py_func.__module__).startswith("sojourn."):
                _announce()

        def on_end(self, compilation: Any) -> None:
            pass

    event.register("numba:compile", Announcer())


@cache
def _announce() -> None:
    logging.getLogger("sojourn").warning("sojourn is compiling for this machine. That takes some seconds, and is kept.")
