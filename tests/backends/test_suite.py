"""The cases of `backend_suite` on every backend that runs in this process. `test_ranks` runs them under MPI."""

from contextlib import nullcontext

import pytest
from backend_suite import CASES, Place
from emulated_gpu import gpu


@pytest.fixture(params=["numpy", "cpu", "gpu"])
def place(request):
    with gpu() if request.param == "gpu" else nullcontext():
        yield Place(request.param)


@pytest.mark.parametrize("name", CASES)
def test_case(name, place):
    CASES[name](place)
