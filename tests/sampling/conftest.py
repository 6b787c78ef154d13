import pytest

import sojourn as sj
from sojourn.kernels import readiness


@pytest.fixture(autouse=True)
def compiled(monkeypatch):
    """Whatever ran before, kernels are compiled unless a test asks otherwise."""
    monkeypatch.setattr(readiness, "allowance", lambda: 0)


@pytest.fixture
def both_ways(monkeypatch):
    """The results of a call with its kernels compiled, and interpreted."""

    def run(call):
        fast = call()
        with monkeypatch.context() as patch:
            patch.setattr(readiness, "allowance", lambda: 10**9)
            return fast, call()

    return run


@pytest.fixture(params=["max", "min"])
def stock(request):
    """Actions differ by state and all cost something, so a padded action would win."""
    sign = -1 if request.param == "max" else 1
    rows = [(0, "order", 2, 1, 6), (1, "order", 2, 1, 5), (1, "wait", 0, 0.5, 1), (1, "wait", 1, 0.5, 1)]
    rows += [(2, "wait", 1, 0.5, 2), (2, "wait", 2, 0.5, 2)]
    return sj.MDP.from_transitions([(*row[:4], sign * row[4]) for row in rows], 0.9, sense=request.param)


@pytest.fixture
def repeated():
    """A Gymnasium table that names a successor twice, with different rewards."""
    table = {
        0: {0: [(0.25, 0, 0, False), (0.25, 0, 2, False), (0.5, 1, 0, False)], 1: [(1, 1, 3, True)]},
        1: {0: [(0.5, 0, 10, True), (0.5, 0, -1, False)], 1: [(1, 1, -1, False)]},
    }
    return sj.MDP.from_gymnasium(table, 0.9)
