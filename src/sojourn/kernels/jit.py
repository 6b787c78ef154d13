"""The decorators that let one loop run interpreted or compiled.

Numba's cache sees edits only in a kernel's own file, so a kernel, its `inline` helpers and its constants stay together.
"""

import os
import sys
import threading
from collections.abc import Callable
from typing import Any, TypeVar

from sojourn.kernels.prefetch import teach_numba

Loop = Callable[..., Any]
F = TypeVar("F", bound=Loop)

# Up to this many inner steps, interpreting a loop costs less than importing Numba.
SMALL = 100_000
WITH_NUMBA = 5000  # up to this many, less than reading it from Numba's cache
_TINY = 200  # and up to this many, less than calling a loop that is compiled already

_REORDERING = {"reassoc", "contract"}
_unregistered: list[tuple[Callable[..., Any], dict[str, Any]]] = []
_lock = threading.Lock()


def _renew_lock() -> None:
    global _lock
    _lock = threading.Lock()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_renew_lock)


class Kernel:
    """A loop over arrays. `kernel.sized(steps)(...)` runs it in whichever form suits that much work."""

    def __init__(self, function: Loop, **options: Any) -> None:
        self.python = function
        self.__doc__ = function.__doc__
        self._options = {"nogil": True, "error_model": "numpy", **options}
        self._compiled: Loop | None = None
        self._steps = 0

    @property
    def compiled(self) -> Loop:
        if self._compiled is None:
            with _lock:
                self._compiled = self._compiled or self._compile()
        return self._compiled

    def sized(self, steps: int) -> Loop:
        """Many small calls add up to one that is worth compiling, and sooner once Numba is loaded."""
        if steps <= _TINY:
            return self.python
        self._steps += steps
        allowed = WITH_NUMBA if "numba" in sys.modules else 5 * SMALL
        return self.python if self._compiled is None and steps <= SMALL and self._steps <= allowed else self.compiled

    def _compile(self) -> Loop:
        import numba
        from numba.extending import register_jitable

        from sojourn.kernels.notice import announce_compiling

        announce_compiling()
        teach_numba()
        while _unregistered:
            helper, options = _unregistered.pop()
            register_jitable(forceinline=True, _nrt=False, error_model="numpy", **options)(helper)
        try:
            return numba.njit(cache=True, **self._options)(self.python)
        except RuntimeError:  # no writable folder for the cache
            return numba.njit(**self._options)(self.python)


def kernel(function: Loop) -> Kernel:
    """A loop that rounds exactly as written."""
    return Kernel(function)


def fused_kernel(function: Loop) -> Kernel:
    """A loop whose products and sums may be fused, but keep their order. The best choice for short inner loops."""
    return Kernel(function, fastmath={"contract"})


def fast_kernel(function: Loop) -> Kernel:
    """A loop whose sums may be reordered and fused. Not for compensated arithmetic."""
    return Kernel(function, fastmath=_REORDERING)


def inline(function: F) -> F:
    """A helper that kernels in the same file may call. It may not allocate: counting references would slow it."""
    _unregistered.append((function, {"fastmath": set()}))
    return function


def fused_inline(function: F) -> F:
    """An `inline` helper whose products and sums may be fused."""
    _unregistered.append((function, {"fastmath": {"contract"}}))
    return function


def fast_inline(function: F) -> F:
    """An `inline` helper whose sums may be reordered and fused."""
    _unregistered.append((function, {"fastmath": _REORDERING}))
    return function
