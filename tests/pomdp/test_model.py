import pickle

import numpy as np
import pytest
from pomdp_oracle import random_arrays
from scipy import sparse

import sojourn as sj

STAY = [[[1, 0]], [[0, 1]]]


def inspection():
    Z = {"ok": {"green": 0.8, "amber": 0.2}, "bad": {"green": 0.1, "amber": 0.4, "red": 0.5}}
    return sj.POMDP(STAY, Z, 0, states=["ok", "bad"], actions=["look"])


def test_update_follows_bayes_rule():
    belief = sj.update_belief(inspection(), [0.6, 0.4], "look", "green")
    assert np.asarray(belief) == pytest.approx([12 / 13, 1 / 13], abs=1e-15)
    assert sj.update_belief(inspection(), belief, "look", "red").to_dict() == {"ok": 0, "bad": 1}


@pytest.mark.parametrize("belief", [[1, 0], (1, 0), "ok", {"ok": 1}])
def test_impossible_observation_names_action_and_observation(belief):
    with pytest.raises(sj.ModelError, match=r"'red' is impossible after action 'look'.*'green', 'amber'"):
        sj.update_belief(inspection(), belief, "look", "red")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (([0.5, 0.4], "look", "red"), "belief sums to 0.9"),
        (([1.5, -0.5], "look", "red"), "belief gives state 'bad'"),
        (([np.nan, 1], "look", "red"), "belief gives state 'ok'"),
        (([1, 0, 0], "look", "red"), r"belief has shape \(3,\)"),
        (("ok", "peek", "red"), "no action 'peek'"),
        (("ok", "look", "gren"), "Did you mean 'green'"),
    ],
)
def test_bad_updates(arguments, message):
    with pytest.raises(sj.ModelError, match=message):
        sj.update_belief(inspection(), *arguments)


def test_update_of_a_large_sparse_model():
    random, n = np.random.default_rng(0), 3000
    P = sparse.csr_array((np.ones(5 * n), (np.repeat(np.arange(n), 5), random.integers(0, n, 5 * n))), shape=(n, n)) / 5
    Z = sparse.csr_array((np.ones(n), (np.arange(n), np.arange(n) // 3)))
    model = sj.POMDP.from_mdp(sj.MDP.from_action_matrices([P], np.zeros(n)), Z)
    belief = np.zeros(n)
    belief[random.choice(n, 12, replace=False)] = 1 / 12
    joint = (belief @ P)[:, None] * Z.toarray()
    for seen in np.flatnonzero(joint.sum(axis=0))[::7]:
        assert np.allclose(sj.update_belief(model, belief, 0, seen), joint[:, seen] / joint[:, seen].sum())


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"Z": [[0.5, 0.4], [0, 1]]}, "reaching state 0 under action 0 sum to 0.9, not 1"),
        ({"Z": [[1.5, -0.5], [0, 1]]}, "observing 1 on reaching state 0 under action 0 is -0.5"),
        ({"Z": [[np.nan, 1], [0, 1]]}, "is nan"),
        ({"Z": [[[1, 0], [0, 1]]]}, "axes seem to be swapped"),
        ({"Z": {0: {"x": 1}}}, "reaching state 1 under action 0 sum to 0"),
        ({"observations": ["x"]}, "1 labels for the 2 observations"),
        ({"r": np.zeros((2, 1, 2, 3))}, r"Give \(2, 1, 2, 2\)"),
        ({"r": np.full((2, 1, 2, 2), np.nan)}, "reward of state 0 under action 0 is nan"),
        ({"P": [[[1, 0]] * 2] * 2, "r": [[0, 0], [0, -np.inf]]}, "State 1 lacks action 1"),
    ],
)
def test_bad_models(changes, message):
    with pytest.raises(sj.ModelError, match=message):
        sj.POMDP(**{"P": STAY, "Z": np.eye(2), "r": 0} | changes)


def test_rewards_by_observation_are_averaged_and_survive_replace():
    P, Z, r, start = random_arrays(3)
    model = pickle.loads(pickle.dumps(sj.POMDP(P, Z, r, 0.9, start=start))).replace(gamma=0.5)
    assert model.r == pytest.approx(np.einsum("sat,tao,sato->sa", P, Z, r).ravel())
    assert (model.gamma, model.start.tolist()) == (0.5, pytest.approx(start))
    assert np.allclose(model.P.toarray().reshape(P.shape), P)
    assert np.allclose(model.Z.toarray().reshape(Z.shape), Z)
    with pytest.raises(sj.ModelError, match="give a new r"):
        model.replace(Z=Z)


def test_actions_are_matched_by_label_and_terminal_states_need_none():
    P = {"a": {"go": {"end": 1}, "wait": {"a": 1}}, "b": {"wait": {"b": 1}, "go": {"a": 1}}}
    model = sj.POMDP(P, np.ones((3, 1)), {"a": {"go": 5}}, 0.5, terminal=["end"], start="b")
    assert sj.update_belief(model, None, "go", 0)["a"] == 1
    assert sj.update_belief(model, "end", "wait", 0)["end"] == 1
    assert sj.solve(model).lower == pytest.approx(2.5)


def test_belief_mdp_of_the_tiger():
    beliefs = sj.examples.tiger().belief_mdp()
    solution = sj.solve(beliefs)
    assert solution[(0.5, 0.5)] == pytest.approx(19.3713684, abs=1e-6)
    assert solution.policy[(0.85, 0.15)] == "listen"
    assert sj.solve_horizon(sj.examples.tiger().belief_mdp(depth=3), 3)[(0.5, 0.5)] == pytest.approx(2.3098)


def test_belief_mdp_without_end_is_refused():
    P, Z, r, _ = random_arrays(0)
    with pytest.raises(sj.ModelError, match=r"More than 200 beliefs.*depth="):
        sj.POMDP(P, Z, r).belief_mdp(max_states=200)


def test_a_frame_of_observations_is_aligned_by_label():
    pd, pl = pytest.importorskip("pandas"), pytest.importorskip("polars")
    frame = pd.DataFrame([[0.1, 0.9], [0.8, 0.2]], index=["r", "l"], columns=["x", "y"])
    by_pair = frame.set_axis(pd.MultiIndex.from_tuples([("r", 0), ("l", 0)]))
    for Z in (frame, pl.DataFrame({"state": ["r", "l"], "x": [0.1, 0.8], "y": [0.9, 0.2]})):
        model = sj.POMDP(STAY, Z, [1, 0], states=["l", "r"])
        assert (model.Z.toarray().tolist(), model.observations) == ([[0.8, 0.2], [0.1, 0.9]], ["x", "y"])
    for Z in (frame, by_pair):
        model = sj.POMDP(STAY, Z, [1, 0], states=["l", "r"], observations=["y", "x"])
        assert model.Z.toarray().tolist() == [[0.2, 0.8], [0.9, 0.1]]
    with pytest.raises(sj.ModelError, match="Z has a row 'r'"):
        sj.POMDP(STAY, frame, [1, 0], states=["l", "m"])
    with pytest.raises(sj.ModelError, match="Z has a column 'x'"):
        sj.POMDP(STAY, frame, [1, 0], states=["l", "r"], observations=["y", "z"])
