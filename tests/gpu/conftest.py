import pytest
from emulated_gpu import emulated, gpu

import sojourn.solvers.routes  # noqa: F401  (now, or it would keep what a test had patched)


@pytest.fixture
def cupy():
    """CuPy on the real card if there is one, and else its stand-in."""
    with gpu() as module:
        yield module


@pytest.fixture
def stand_in():
    """The stand-in even beside a real card, for tests that read its counters."""
    with emulated() as module:
        yield module
