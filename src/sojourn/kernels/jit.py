"""The decorators that let one loop run interpreted or compiled.

Numba's cache sees edits only in a kernel's own file, so a kernel, its `inline` helpers and its constants stay together.
"""

import os
import threading
from collections.abc import Callable
from typing import Any, Generic, TypeVar

F = TypeVar("F", bound=Callable[..., Any])

# Up to this many inner steps, interpreting a loop costs less than importing Numba.
SMALL = 100_000

_REORDERING = {"reassoc", "contract"}
_unregistered: list[tuple[Callable[..., Any], dict[str, Any]]] = []
_lock = threading.Lock()


def _renew_lock() -> None:
    global _lock
    _lock = threading.Lock()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_renew_lock)


class Kernel(Generic[F]):
    """A loop over arrays. `kernel.sized(steps)(...)` runs it in whichever form suits that much work."""

    def __init__(self, function: F, **options: Any) -> None:
        self.python = function
        self.__doc__ = function.__doc__
        self._options = {"nogil": True, "error_model": "numpy", **options}
        self._compiled: F | None = None

    @property
    def compiled(self) -> F:
        if self._compiled is None:
            with _lock:
                self._compiled = self._compiled or self._compile()
        return self._compiled

    def sized(self, steps: int) -> F:
        return self.python if steps <= SMALL else self.compiled

    def _compile(self) -> F:
        import numba
        from numba.extending import register_jitable

        while _unregistered:
            helper, options = _unregistered.pop()
            register_jitable(forceinline=True, _nrt=False, error_model="numpy", **options)(helper)
        try:
            return numba.njit(cache=True, **self._options)(self.python)
        except RuntimeError:  # no writable folder for the cache
            return numba.njit(**self._options)(self.python)


def kernel(function: F) -> Kernel[F]:
    """A loop that rounds exactly as written."""
    return Kernel(function)


def fast_kernel(function: F) -> Kernel[F]:
    """A loop whose sums may be reordered and fused. Not for compensated arithmetic."""
    return Kernel(function, fastmath=_REORDERING)


def inline(function: F) -> F:
    """A helper that kernels in the same file may call. It may not allocate: counting references would slow it."""
    _unregistered.append((function, {}))
    return function


def fast_inline(function: F) -> F:
    """An `inline` helper whose sums may be reordered and fused."""
    _unregistered.append((function, {"fastmath": _REORDERING}))
    return function
