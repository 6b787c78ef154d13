"""Keeping BLAS to one thread where more would only wait for each other.

NumPy and SciPy each bring a pool of their own. Calls that alternate between the two, or a busy machine, can make modest
matrices take ten times as long.
"""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

_UNSHARED = 60  # rows, below which BLAS takes one thread anyway
_SHARED = 2500  # and from which on more repay waking them
_SETTING = threading.Lock()


@cache
def _pools() -> Any:
    import scipy.linalg.blas  # noqa: F401  (the controller sees only what is loaded)
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas")


@contextmanager
def blas_threads_for(size: int) -> Iterator[None]:
    """Around work on matrices of `size` rows."""
    if not _UNSHARED <= size < _SHARED or not _SETTING.acquire(blocking=False):
        yield
        return
    try:
        with _pools().limit(limits=1):
            yield
    finally:
        _SETTING.release()
