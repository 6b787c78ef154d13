"""One pool of threads for kernels that release the interpreter lock.

Numba's own `parallel=True` can abort when two threads call it or after a fork; this pool does neither.
"""

import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import TypeVar

from sojourn.errors import ModelError

Part = TypeVar("Part")
Result = TypeVar("Result")

_sharers = 1


def share_cores(processes: int) -> None:
    """From now on, take only this process's part of cores that so many use together."""
    global _sharers
    _sharers = processes


def usable_cores() -> set[int]:
    return os.sched_getaffinity(0) if hasattr(os, "sched_getaffinity") else set(range(os.cpu_count() or 1))


def thread_count() -> int:
    """`SOJOURN_THREADS` if set, else the cores that this process may use."""
    setting = os.environ.get("SOJOURN_THREADS", "").strip()
    if not setting:
        return max(len(usable_cores()) // _sharers, 1)
    if not (setting.isdecimal() and int(setting) > 0):
        raise ModelError(f"SOJOURN_THREADS is {setting!r}. Set it to a positive whole number, or unset it.")
    return int(setting)


@cache
def _pool() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(max(thread_count() - 1, 1), thread_name_prefix="sojourn")


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_pool.cache_clear)  # a child has none of the parent's threads


def in_parallel(work: Callable[[Part], Result], parts: Sequence[Part]) -> list[Result]:
    """`[work(part) for part in parts]`, shared between the calling thread and the pool."""
    if len(parts) == 1:
        return [work(parts[0])]
    results: dict[int, Result] = {}
    waiting = list(reversed(range(len(parts))))

    def drain() -> None:
        while True:
            try:
                index = waiting.pop()
            except IndexError:
                return
            results[index] = work(parts[index])

    helpers = [_pool().submit(drain) for _ in range(min(thread_count(), len(parts)) - 1)]
    try:
        drain()
    finally:
        waiting.clear()  # after Ctrl-C, no further part starts
        for helper in helpers:
            if not helper.cancel():
                helper.result()
    return [results[index] for index in range(len(parts))]
