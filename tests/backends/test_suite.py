"""The cases of `backend_suite` on every backend that runs in this process. `test_ranks` runs them under MPI."""

import pytest

from backend_suite import CASES, Place


@pytest.fixture(params=["numpy", "cpu"])
def place(request):
    return Place(request.param)


@pytest.mark.parametrize("name", CASES)
def test_case(name, place):
    CASES[name](place)
