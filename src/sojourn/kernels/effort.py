"""One account of work for a job that calls many kernels, each too briefly to justify compiling it."""

import time
from typing import Any

from sojourn.kernels.jit import SMALL, WITH_NUMBA, Kernel
from sojourn.kernels.readiness import compiling_pays
from sojourn.kernels.threads import in_parallel, thread_count

_INTERPRETED = 6 * SMALL  # compiling a job's several kernels costs more than compiling one
_WORTH_A_THREAD = 150_000
_PIECE = 100_000_000  # steps in one call, so that Ctrl-C is heard


class Effort:
    """Runs kernels interpreted until the job as a whole is large, and keeps a clock that stops for the compiler."""

    def __init__(self) -> None:
        self.steps = 0
        self._interpreted = WITH_NUMBA if compiling_pays(0) else _INTERPRETED
        self._began = time.monotonic()
        self._ready: set[str] = set()

    @property
    def seconds(self) -> float:
        return time.monotonic() - self._began

    def expect(self, steps: int) -> None:
        """A job that is sure to be large need not begin by interpreting."""
        if steps > _INTERPRETED:
            self._interpreted = -1

    def run(self, kernel: Kernel, steps: int, *arguments: Any) -> Any:
        """Call `kernel`, which will take about `steps` inner steps."""
        self.steps += steps
        if self.steps <= self._interpreted:
            return kernel.python(*arguments)
        if kernel.python.__name__ not in self._ready:
            self._compile(kernel, arguments)
        return kernel.compiled(*arguments)

    def share(self, kernel: Kernel, steps: int, count: int, *arguments: Any) -> None:
        """Call `kernel(first, last, *arguments)` on ranges that cover `count` independent items."""
        parts = min(max(2 * thread_count(), steps // _PIECE), steps // _WORTH_A_THREAD, count)
        if parts <= 1 or self.steps + steps <= self._interpreted:
            self.run(kernel, steps, 0, count, *arguments)
            return
        self.steps += steps
        if kernel.python.__name__ not in self._ready:
            self._compile(kernel, (0, count, *arguments))
        ranges = [(count * part // parts, count * (part + 1) // parts) for part in range(parts)]
        in_parallel(lambda ends: kernel.compiled(*ends, *arguments), ranges)

    def _compile(self, kernel: Kernel, arguments: tuple[Any, ...]) -> None:
        paused = time.monotonic()
        import numba

        dispatcher: Any = kernel.compiled
        if not numba.config.DISABLE_JIT:
            dispatcher.compile(tuple(map(numba.typeof, arguments)))
        self._ready.add(kernel.python.__name__)
        self._began += time.monotonic() - paused
