import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse, stats

import sojourn as sj
from sojourn.kernels import readiness
from sojourn.sampling import simulation, walks
from sojourn.sampling.outcomes import Outcomes
from sojourn.sampling.simulation import path_return
from sojourn.sampling.streams import Streams, bits, uniforms


@settings(max_examples=60)
@given(st.lists(st.lists(st.floats(1e-15, 1), min_size=1, max_size=9), min_size=1, max_size=4), st.booleans())
def test_alias_tables_hold_the_probabilities(rows, uneven):
    rows = rows + [[1.0]] * 3000 + [[1.0] * 7] if uneven else rows
    p = np.concatenate([np.divide(row, sum(row)) for row in rows])
    outcomes = Outcomes.build(np.cumsum([0, *map(len, rows)]), p, np.arange(len(p)))
    assert bool(outcomes.table.width) != uneven
    widths = np.diff(outcomes.table.starts.astype(int))
    first = outcomes.table.slots[::2] / 2.0**64
    shares = np.column_stack([first, 1 - first]).ravel() / np.repeat(widths, 2 * widths)
    assert np.bincount(outcomes.entries, shares) == pytest.approx(p, rel=1e-12, abs=1e-18)


def test_streams_are_splitmix64_and_independent():
    assert bits(np.array([1234567], dtype=np.uint64), np.arange(1, 3)).tolist() == [
        6457827717110365317,
        3203168211198807973,
    ]
    draws = np.array([uniforms(Streams(seed).keys(5000), step) for seed in (0, 1) for step in (0, 1, 2)])
    assert abs(np.corrcoef(draws) - np.eye(6)).max() < 0.05
    assert stats.kstest(draws.ravel(), "uniform").pvalue > 0.001


@pytest.mark.parametrize("shape", [(1, 300_000), (3000, 100)])
@pytest.mark.parametrize("hub", [False, True])
def test_moves_follow_the_matrix(shape, hub):
    rng, n = np.random.default_rng(3), 120 if hub else 6
    P = np.zeros((n, n))
    for state in range(n):
        P[state, [0, (state + 1) % n, rng.integers(n)]] = rng.random(3) + 0.2
    P[0] = 1
    P /= P.sum(axis=1, keepdims=True)
    paths = np.asarray(sj.simulate(sj.MarkovChain(P), 0, shape[1], shape[0], seed=0))
    assert paths.shape == (shape[0], shape[1] + 1) and not paths[:, 0].any()
    counts = np.zeros((n, n))
    np.add.at(counts, (paths[:, :-1], paths[:, 1:]), 1)
    assert not counts[P == 0].any()
    expected = counts.sum(axis=1, keepdims=True) * P
    assert stats.chisquare(counts[P > 0], expected[P > 0], ddof=n - 1).pvalue > 0.001


@pytest.mark.parametrize(
    "model",
    [
        sj.MRP(sj.examples.study().P, [[-1, 2, 3], [-2, 2, 5], [-5, 1, 5]], 0.9, reward_sd=1),
        sj.MRP(np.roll(np.eye(11), 1, axis=1), np.arange(11)),  # legs are out of phase, and never meet
        sj.MRP([[0.999, 0.0005, 0.0005], [0, 1, 0], [0, 0, 1]], [1, 2, 3]),
        sj.MRP([[0.6, 0.3995, 0.0005], [0.5, 0.5, 0], [0, 0, 1]], [1, 2, 0], terminal=[2]),
    ],
)
def test_one_seed_gives_one_result_interpreted_or_compiled(model, both_ways):
    fast, slow = both_ways(lambda: sj.simulate(model, 0, 4000, 3, seed=5).to_polars())
    assert fast.equals(slow)


@pytest.mark.parametrize("choices", [1, 3])
def test_legs_that_are_slow_to_meet_are_mended_into_the_uncut_path(choices, both_ways):
    n, rng = 1100, np.random.default_rng(0)
    P = sum(np.eye(n)[rng.permutation(n)] for _ in range(choices)) / choices
    fast, slow = both_ways(lambda: sj.simulate(sj.MarkovChain(P), 0, 30_000, seed=5).indices)
    assert np.array_equal(fast, slow)


def test_one_seed_gives_one_result_on_any_threads_and_for_any_size(monkeypatch):
    model, results = sj.examples.student(), []
    for threads in ("1", "2", "7"):
        monkeypatch.setenv("SOJOURN_THREADS", threads)
        many, long = (
            sj.simulate(model, "Pub", None, 9000, seed=2),
            sj.simulate(sj.examples.study(), "Review", 1e5, seed=2),
        )
        results.append(np.concatenate([many.indices, long.indices, sj.monte_carlo(model, "Pub", 9000, seed=2).returns]))
    assert all(np.array_equal(results[0], other) for other in results)
    assert sj.simulate(model, "Pub", None, 5, seed=2).paths == many.paths[:5]
    assert sj.simulate(model, "Pub", None, 5, seed=3).paths != many.paths[:5]


@pytest.mark.parametrize("allowance", [3, 11, 40, 200])
def test_walks_begun_interpreted_are_finished_compiled(allowance, monkeypatch):
    expected = sj.monte_carlo(sj.examples.student(), "Facebook", 10, seed=1).returns
    monkeypatch.setattr(readiness, "allowance", lambda: allowance)
    assert sj.monte_carlo(sj.examples.student(), "Facebook", 10, seed=1).returns.tolist() == expected.tolist()


def test_a_run_without_a_seed_can_be_repeated():
    first = sj.simulate(sj.examples.study(), "Review", 50)
    assert sj.simulate(sj.examples.study(), "Review", 50, seed=first.seed).paths == first.paths
    twice = [sj.simulate(sj.examples.study(), "Review", 50, seed=np.random.default_rng(1)).paths for _ in range(2)]
    assert twice[0] == twice[1]


def test_episodes_end_and_their_returns_add_up():
    model = sj.examples.student()
    episodes = sj.simulate(model, "Class 1", 6, 200, seed=0)
    paid = dict(zip(model.states, model.r, strict=True))
    assert 0 < episodes.ended.sum() < 200
    for episode, total in zip(episodes, episodes.returns, strict=True):
        assert "Sleep" not in episode.states[:-1]
        assert episode.ended == (episode.states[-1] == "Sleep") and (episode.ended or len(episode) == 6)
        assert total == pytest.approx(sum(0.9**t * paid[state] for t, state in enumerate(episode.states[:-1])))
        assert path_return(model, episode) == total
    assert (np.asarray(episodes)[episodes.ended, -1] == "Sleep").all()
    assert sj.simulate(model, "Sleep").paths == [["Sleep"]] and sj.simulate(model, "Pub", 0).returns.tolist() == [0]


def test_episodes_print_as_paths():
    assert repr(sj.simulate(sj.examples.student(), "Pass")) == "Pass -> Sleep  (1 step, return 10)"
    text = repr(sj.simulate(sj.MarkovChain([[0, 1], [1, 0]]), 0, 101, 12))
    assert text.splitlines()[0].endswith("0 -> 1 -> ... -> 1  (101 steps)") and text.endswith("... and 2 more")


def test_starts_are_drawn_by_weight():
    firsts = np.asarray(sj.simulate(sj.examples.study(), {"Review": 1, "Mastery": 3}, 0, 8000, seed=0))[:, 0]
    assert set(firsts) == {"Review", "Mastery"} and (firsts == "Mastery").mean() == pytest.approx(0.75, abs=0.02)


def test_rewards_are_sampled_and_never_averaged(repeated):
    for policy in ({0: 0, 1: 0}, "uniform"):
        log = sj.simulate(repeated, 0, episodes=3000, policy=policy, seed=0).to_pandas()
        stays = log.reward[(log.state == 0) & (log.action == 0) & (log.state.shift(-1) == 0)]
        assert set(stays) == {0, 2} and stays.mean() == pytest.approx(1, abs=0.1)


def test_reward_noise_is_gaussian():
    rewards = sj.simulate(sj.MRP([[1]], [3], reward_sd=2), 0, 5000, seed=0)[0].rewards
    assert stats.kstest(rewards, stats.norm(3, 2).cdf).pvalue > 0.001


def test_unavailable_actions_are_never_sampled(stock):
    log = sj.simulate(stock, 0, 4000, policy="uniform", seed=0).to_polars().drop_nulls()
    taken = set(log.select("state", "action", log["reward"].abs()).rows())
    assert taken == {(0, "order", 6), (1, "order", 5), (1, "wait", 1), (2, "wait", 2)}


@pytest.mark.parametrize(
    ("model", "options"),
    [
        (sj.examples.study().replace(reward_sd=1), {"start": "Review", "steps": 5000}),
        (sj.examples.student(1), {"start": "Class 1", "episodes": 2000}),
        (sj.examples.student(), {"start": "Class 1", "episodes": 2000, "steps": 4}),
        (sj.examples.student_mdp(), {"start": "Class 1", "episodes": 500, "policy": "uniform", "steps": 5}),
    ],
)
def test_the_log_feeds_estimate_as_it_is(model, options):
    episodes = sj.simulate(model, seed=1, **options)
    log = episodes.to_polars()
    assert log.height == episodes.lengths.sum() + len(episodes)
    fit, exact = sj.estimate(log, gamma=model.gamma, level=0.999), sj.solve(model)
    assert all(fit.lower[state] - 1e-6 <= exact[state] <= fit.upper[state] + 1e-6 for state in model.states)


def test_labels_that_print_alike_stay_apart_in_the_log():
    log = sj.simulate(sj.MarkovChain([[0, 1], [1, 0]], states=[1, "1"]), 1, 3).to_polars()
    assert log.columns == ["id", "time", "state"] and log["state"].n_unique() == 2


def test_a_large_sparse_model_stays_sparse():
    n = 200_000
    ring = sparse.csr_array((np.ones(n), (np.arange(n) + 1) % n, np.arange(n + 1)))
    assert sj.simulate(sj.MarkovChain(ring), n - 2, 3).paths == [[n - 2, n - 1, 0, 1]]


def test_an_episode_that_cannot_end_is_refused():
    moves = {"new": {"day": 0.5, "gone": 0.5}, "day": {"night": 1}, "night": {"day": 1}, "last": {"gone": 1}}
    model = sj.MarkovChain(moves, terminal=["gone"])
    with pytest.raises(sj.ModelError, match=r"never end.*'day', 'night'.*steps="):
        sj.simulate(model, "new")
    assert sj.simulate(model, "last").paths == [["last", "gone"]]
    with pytest.raises(sj.ModelError, match=r"never end.*'Facebook'"):
        policy = {"Facebook": "facebook", "Class 1": "facebook", "Class 2": "sleep", "Class 3": "study"}
        sj.simulate(sj.examples.student_mdp(), "Class 1", policy=policy)


def test_an_episode_that_all_but_never_ends_is_refused(monkeypatch):
    model = sj.MRP([[1 - 1e-15, 1e-15], [0, 1]], [1, 0], 1, states=["on", "off"], terminal=["off"])
    monkeypatch.setattr(walks, "LONGEST_EPISODE", 5_000_000)
    monkeypatch.setattr(simulation, "MOST_STEPS", 6_000_000)
    for call in (sj.simulate, sj.monte_carlo):
        with pytest.raises(sj.ModelError, match=r"not ended after.*'on'"):
            call(model, "on", episodes=100_000)
    with pytest.raises(sj.ModelError, match="the most that are kept"):
        sj.simulate(model, "on", 1000, 100_000)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"steps": -1}, "steps is -1"),
        ({"steps": 2.5}, "whole number"),
        ({"steps": 10**13}, "the most that are kept"),
        ({"episodes": 0}, "episodes is 0"),
        ({"episodes": 10**12}, "episodes is"),
        ({"seed": -1}, "seed is -1"),
        ({"seed": "a"}, "seed is 'a'"),
        ({"start": "Reviw"}, "Did you mean 'Review'"),
        ({"start": None}, "start="),
        ({"policy": "uniform"}, "no actions"),
        ({"model": sj.examples.student_mdp(), "start": "Class 1"}, "policy="),
        ({"model": [[1]]}, "Expected a"),
    ],
)
def test_bad_input(options, message):
    with pytest.raises(sj.ModelError, match=message):
        sj.simulate(**{"model": sj.examples.study(), "start": "Review", "steps": 5} | options)


def test_the_return_of_a_given_path(repeated):
    day = ["Class 1", "Facebook", "Facebook", "Class 1", "Class 2", "Sleep"]
    assert path_return(sj.examples.student(0.5), day) == -3.125
    assert path_return(sj.examples.student_mdp(), ["Class 3", "Class 2", "Sleep"]) == 1
    assert path_return(repeated, [0, 0, "(end)"], [0, 1]) == pytest.approx(1 + 0.9 * 3)
    with pytest.raises(sj.ModelError, match="'Class 1' to 'Pass', which has probability 0"):
        path_return(sj.examples.student(), ["Class 1", "Pass"])
    with pytest.raises(sj.ModelError, match="actions="):
        path_return(sj.MDP([[[1], [1]]], [[1, 2]]), [0, 0])


def test_a_policy_may_change_with_time(repeated):
    plan = sj.solve_horizon(repeated, 4)
    episodes = sj.simulate(repeated, 0, episodes=5000, policy=plan, seed=0)
    assert episodes.returns.mean() == pytest.approx(plan[0], abs=0.15) and plan.policy[0] != plan.policy[3]
    for episode in episodes[:100]:
        assert episode.actions == [plan.policy[step][state] for step, state in enumerate(episode.states[:-1])]
        assert episode.ended or len(episode) == 4
    with pytest.raises(sj.ModelError, match="4 of the 5 steps"):
        sj.simulate(repeated, 0, 5, policy=plan.policy)


def test_a_pomdp_is_handed_over():
    assert sj.simulate(sj.examples.tiger(), steps=2, policy="listen", seed=0)[0].actions == ["listen"] * 2


def test_small_runs_load_nothing_heavy():
    probe = (
        "import sys, sojourn as sj; m = sj.examples.student(); print(sj.simulate(m, 'Pub', episodes=5)); "
        "sj.monte_carlo(m, 'Pub', 100); sj.learn(m, 'td', 1000); "
        "assert not {'numba', 'polars', 'gymnasium'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", probe], check=True, capture_output=True)


@pytest.mark.parametrize("threads", ["1", "3"])
@pytest.mark.parametrize("n", [11, 1200])
def test_a_walk_cut_into_legs_is_the_uncut_one(n, threads, monkeypatch):
    """On a ring, legs that begin in the wrong state may never meet the true path."""
    monkeypatch.setenv("SOJOURN_THREADS", threads)
    ring = np.roll(np.eye(n), 1, axis=1)
    model = sj.MRP(0.7 * ring + 0.3 * np.eye(n), ring)
    episodes = sj.simulate(model, 0, 150_000, 2, seed=3)
    table = Outcomes.of_rows(model.rows)
    for key, path, episode in zip(Streams(3).keys(2), np.asarray(episodes), episodes, strict=True):
        assert (table.draw(path[:-1], bits(key, np.arange(1, len(path))))[1] == path[1:]).all()
        assert (episode.rewards == np.diff(path) % n).all()
