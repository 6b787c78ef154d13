"""`with gpu():` makes device="gpu" work in a test: on the real card if there is one, and else in emulation."""

import contextlib
import shutil
import sys
from functools import cache

import pytest

from sojourn.backends.gpu import card


@cache
def has_card():
    try:
        import cupy
    except ImportError:
        return False
    return cupy.cuda.is_available()


@contextlib.contextmanager
def replacing(modules, started):
    """Other modules by these names, and no memory of the cards that were found without them."""
    with pytest.MonkeyPatch.context() as patch:
        for name, module in modules.items():
            patch.setitem(sys.modules, name, module)
        patch.setattr(card, "started", started)
        patch.setattr(card, "shunned", False)
        yield patch


_started = {}


@contextlib.contextmanager
def emulated():
    """Yields the stand-in for CuPy."""
    if not shutil.which("g++") or sys.platform != "linux":
        pytest.skip("emulating a GPU takes g++ on Linux")
    from emulated_gpu import cupy, sparse

    with replacing({"cupy": cupy, "cupyx.scipy.sparse": sparse}, _started) as patch:
        patch.setattr(card, "_BLOCKS_PER_PROCESSOR", 2)  # each block costs time, and so each takes several turns
        yield cupy


def gpu():
    """Yields CuPy, or its stand-in."""
    return contextlib.nullcontext(sys.modules["cupy"]) if has_card() else emulated()
