import pytest

import sojourn as sj

nx = pytest.importorskip("networkx")


@pytest.mark.parametrize(("name", "sense"), [("Reward", "max"), ("cost", "min")])
def test_what_an_edge_pays_is_not_dropped(name, sense):
    model = sj.from_networkx(nx.DiGraph([(0, 1, {"p": 1, name: 3, "Action": "go"}), (1, 0, {"p": 1, "Action": "go"})]))
    assert (model.r.tolist(), model.sense, model.actions) == ([3, 0], sense, ["go"])


def test_a_reward_comes_before_a_cost():
    model = sj.from_networkx(nx.DiGraph([(0, 0, {"p": 1, "reward": 3, "cost": 5})]))
    assert (model.r.tolist(), model.sense) == ([3], "max")
