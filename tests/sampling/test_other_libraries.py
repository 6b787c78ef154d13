import sys

import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env
from scipy import sparse

import sojourn as sj

MODELS = [
    sj.MarkovChain({"dry": {"dry": 0.9, "wet": 0.1}, "wet": {"dry": 1}}),
    sj.examples.study().replace(r=[[-1, 2, 3], [-2, 2, 5], [-5, 1, 5]], reward_sd=1, start="Review"),
    sj.examples.student().replace(sets={"classes": ["Class 1", "Class 2"]}),
    sj.examples.student_mdp(0.9),
    sj.MDP([[[1, 0], [0, 1]], [[0, 1], [1, 0]]], [[3, 1], [2, 5]], 0.5, states=[(0, 1), (1, 1)], sense="min"),
]


@pytest.mark.parametrize("model", [*MODELS, sj.examples.tiger()])
@pytest.mark.filterwarnings("error", "ignore:.*not having a spec")
def test_gymnasiums_checker_passes(model):
    check_env(sj.to_gymnasium(model, render_mode="ansi"))


def test_an_environment_steps_as_its_model(repeated):
    env = sj.to_gymnasium(repeated, start=0, steps=1)
    env.reset(seed=0)
    steps = [(env.reset(), env.step(0))[1][:4] for _ in range(1200)]
    assert set(steps) == {(0, 0, False, True), (0, 2, False, True), (1, 0, False, True)}
    assert np.mean([step[0] for step in steps]) == pytest.approx(0.5, abs=0.05)
    with pytest.raises(sj.ModelError, match="from 0 to 1"):
        env.step(2)


def test_an_environment_gives_its_model_back(stock):
    back = sj.MDP.from_gymnasium(sj.to_gymnasium(stock), 0.9)
    assert sj.solve(back).values == pytest.approx(-np.array([12840, 11380, 11060]) / 481)


def test_an_unavailable_action_earns_what_an_available_one_does(stock):
    env = sj.to_gymnasium(stock, start=0)
    assert env.reset()[1]["action_mask"].tolist() == [1, 0]
    state, reward, _, _, info = env.step(1)
    assert (state, reward, info["action"]) == (2, -6, 0)


def test_a_pomdps_environment_shows_only_observations():
    tiger = sj.examples.tiger()
    env = sj.to_gymnasium(tiger, start="tiger-left")
    assert env.reset(seed=0) == (2, {})
    heard = [env.step(tiger.actions.index("listen"))[0] for _ in range(1000)]
    assert np.mean(heard) == pytest.approx(0.15, abs=0.04)


@pytest.mark.parametrize("model", MODELS)
def test_networkx_round_trip(model):
    pytest.importorskip("networkx")
    back = sj.from_networkx(sj.to_networkx(model))
    assert (type(back), back.states, back.gamma, back.terminal) == (
        type(model),
        model.states,
        model.gamma,
        model.terminal,
    )
    assert (back.sense, back.reward_sd, back.sets) == (model.sense, model.reward_sd, model.sets)
    assert np.array_equal(back.start, model.start) and np.array_equal(back.P.toarray(), model.P.toarray())
    assert np.array_equal(back.rows.entry_rewards(), model.rows.entry_rewards())
    assert all(back.layout.actions_in(state) == model.layout.actions_in(state) for state in model.states)


def test_networkx_keeps_repeated_outcomes(repeated):
    pytest.importorskip("networkx")
    graph = sj.to_networkx(repeated)
    assert [edge["reward"] for edge in graph[0][0].values()] == [0, 2]
    assert sj.solve(sj.from_networkx(graph)).values == pytest.approx(np.array([1010, 1080, 0]) / 139)


def test_graphs_as_people_build_them():
    nx = pytest.importorskip("networkx")
    assert sj.from_networkx(nx.path_graph(3)).P.toarray().tolist() == [[0, 1, 0], [0.5, 0, 0.5], [0, 1, 0]]
    graph = nx.DiGraph([("a", "a", {"count": 1}), ("a", "b", {"count": 3})])
    graph.nodes["a"]["reward"] = 3
    with pytest.raises(sj.ModelError, match=r"'count'.*weight="):
        sj.from_networkx(graph)
    with pytest.raises(sj.ModelError, match="'b' has no way out"):
        sj.from_networkx(graph, weight="count", normalize=True)
    assert sj.solve(sj.from_networkx(graph, 1, "count", normalize=True, terminal=["b"]))["a"] == pytest.approx(4)
    with pytest.raises(sj.ModelError, match="from 'b' to 'a' has no 'probability'"):
        sj.from_networkx(nx.DiGraph([("a", "b", {"probability": 1}), ("b", "a")]))


@pytest.mark.parametrize("model", MODELS[1:])
def test_quantecon_holds_the_same_problem(model):
    pytest.importorskip("quantecon")
    program, sign = sj.to_quantecon(model), 1 if model.sense == "max" else -1
    values = sign * sj.solve(model).values
    backed_up = np.maximum.reduceat(program.R + program.beta * (program.Q @ values), program.a_indptr[:-1])
    assert backed_up == pytest.approx(values)
    back = sj.solve(sj.from_quantecon(program))
    assert back.states == model.states and back.values == pytest.approx(values)
    assert all(back.policy[state] == action for state, action in (sj.solve(model).policy or {}).items())


def test_quantecons_forms_are_read():
    markov = pytest.importorskip("quantecon").markov
    R, Q = [[5, 10], [-1, -np.inf]], [[(0.5, 0.5), (0, 1)], [(0, 1), (0.5, 0.5)]]
    shuffled = markov.DiscreteDP(
        [-1, 10, 5], sparse.csr_matrix([(0, 1), (0, 1), (0.5, 0.5)]), 0.95, [1, 0, 0], [0, 1, 0]
    )
    for program in (markov.DiscreteDP(R, Q, 0.95), shuffled):
        solution = sj.solve(sj.from_quantecon(program))
        assert solution.values == pytest.approx([-60 / 7, -20]) and solution.policy == {0: 0, 1: 0}
    chain = sj.to_quantecon(MODELS[0])
    assert chain.P.tolist() == [[0.9, 0.1], [1, 0]] and sj.from_quantecon(chain).states == ["dry", "wet"]
    with pytest.raises(sj.ModelError, match="not list"):
        sj.from_quantecon([[1]])


@pytest.mark.parametrize("package", ["quantecon", "networkx", "gymnasium"])
def test_a_missing_package_names_the_install_command(package, monkeypatch):
    monkeypatch.setitem(sys.modules, package, None)
    with pytest.raises(sj.SojournError, match=f"pip install {package}"):
        getattr(sj, f"to_{package}")(MODELS[0])
