"""Intervals and diagnostics against worked cases and a plain restatement of the formulas."""

import math
import pickle

import log_oracle as reference
import numpy as np
import pytest
from pytest import approx

import sojourn as sj
from sojourn.backends.cpu import CpuBackend


def random_paths(seed, n=4, ids=6, longest=30, actions=1):
    rng = np.random.default_rng(seed)
    P = rng.dirichlet(np.full(n, 0.7), (n, actions))
    paths = []
    for _ in range(ids):
        state, level, path = rng.integers(n), rng.normal(), []
        for _ in range(rng.integers(longest // 2, longest)):
            action = int(rng.integers(actions))
            path.append((int(state), state + level + rng.lognormal(), action))
            state = rng.choice(n, p=P[state, action])
        paths.append(path)
    paths[0] += [(state, 1.0, 0) for state in [*range(n), 0]]  # every state is left
    return paths


def fitted(paths, decisions=False, **options):
    state, reward, action = ([[row[at] for row in path] for path in paths] for at in range(3))
    return sj.estimate(state, reward=reward, action=action if decisions else None, **options)


def triple(fit, state):
    return fit[state], fit.lower[state], fit.upper[state]


def codes(fit):
    return {finding.code for finding in fit.diagnostics}


def test_worked_cases():
    one = sj.estimate([0, 0, 1, 1, 0, 1, 1, 1, 0], reward=[1, 3, 0, 2, 2, 1, 0, 4, 9], gamma=0.5)
    assert triple(one, 0) == approx((3.612903, 0.983108, 6.283753), abs=1e-6)
    paths, rewards = [[0, 0, 1, 1], [0, 1, 2], [1, 0, 0, 2]], [[1, 3, 4, 9], [2, 6, 0], [5, 1, 2, 0]]
    three = sj.estimate(paths, reward=rewards, terminal=[2], gamma=1)
    assert triple(three, 0) == approx((12, -18.783518, 60.610418), abs=1e-6)
    assert triple(three, 2) == (0, 0, 0)


@pytest.mark.parametrize(
    ("seed", "n", "ids", "level"), [(0, 3, 1, 0.95), (1, 4, 2, 0.8), (2, 9, 5, 0.99), (3, 5, 35, 0.95)]
)
def test_intervals_follow_the_formulas(seed, n, ids, level):
    paths = random_paths(seed, n, ids)
    fit, steps = fitted(paths, gamma=0.8, level=level), reference.steps_of(paths)
    for state, start in enumerate(np.eye(n)):
        assert triple(fit, state) == approx(reference.interval(steps, n, 0.8, start, level))
        assert fit.rewards().row(state)[2:] == approx(reference.interval(steps, n, 0, start, level))
    weights = np.arange(n) / np.arange(n).sum()
    assert tuple(vars(fit.interval(weights)).values()) == approx(reference.interval(steps, n, 0.8, weights, level))
    assert fit.transitions().height == n * n
    for j, k, _, *numbers in fit.transitions().rows():
        assert numbers == approx(reference.probability_interval(steps, j, k, level), abs=1e-9)


@pytest.mark.parametrize(("seed", "ids", "longest"), [(0, 12, 20), (1, 3, 60), (2, 5, 6)])
def test_optimal_values_are_cross_fitted(seed, ids, longest):
    paths = random_paths(seed, 4, ids, longest, actions=3)
    fit, steps = fitted(paths, decisions=True, gamma=0.7), reference.steps_of(paths)
    starts = np.cumsum([0, *map(len, paths)])

    def fold(step):
        return step.id % 5 if ids >= 5 else (starts[step.id] + step.time) * 5 // starts[-1]

    policy, pooled = reference.optimal_policy(steps, 4, 0.7), reference.cross_fitted(steps, 4, 0.7, fold)
    assert dict(fit.policy) == policy
    for state, start in enumerate(np.eye(4)):
        plain = reference.interval([step for step in steps if step.action == policy[step.state]], 4, 0.7, start)
        crossed = reference.interval(pooled, 4, 0.7, start)
        assert triple(fit.evaluate(policy), state) == approx(plain)
        assert triple(fit.cross_fitted, state) == approx(crossed)
        assert triple(fit, state) == approx((plain[0], min(plain[1], crossed[1]), max(plain[2], crossed[2])))
    assert fit.evaluate(policy).rows.total == fit.rows.total == starts[-1]


def test_a_policy_needs_pairs_that_were_seen():
    fit = sj.estimate(list("ababa"), action=["go", "go", "wait", "go"], reward=[1, 2, 3, 4], gamma=0.5)
    assert fit.model.actions_in("b") == ["go"]
    assert fit.counts[("b", "go"), "a"] == 2
    assert fit.rewards().select("state", "action", "reward").rows() == [
        ("a", "go", 1),
        ("a", "wait", 3),
        ("b", "go", 3),
    ]
    assert fit.evaluate({"a": "go", "b": "go", "never seen": "go"})["a"] == approx((1 + 0.5 * 3) / 0.75)
    with pytest.raises(sj.ModelError, match="'b' has no action 'wait'"):
        fit.evaluate({"a": "go", "b": "wait"})
    with pytest.raises(sj.ModelError, match="random"):
        fit.evaluate("uniform")


def test_costs_are_minimised():
    paths = random_paths(5, actions=2, ids=7)
    costs = [[(state, -reward, action) for state, reward, action in path] for path in paths]
    gain, cost = fitted(paths, True, gamma=0.6), fitted(costs, True, gamma=0.6, sense="min")
    assert np.asarray(cost.upper) == approx(-np.asarray(gain.lower))


def test_score_tests_follow_the_formulas():
    rng = np.random.default_rng(0)
    paths = []
    for level in rng.normal(size=40):
        noise = np.convolve(rng.normal(size=13), [1, 1], "valid")
        paths.append([(int(rng.integers(3)), 0.5 * level + noise[time] + 0.1 * time, 0) for time in range(12)])
    found = {each.code: (each.p_value, each.effect) for each in fitted(paths, gamma=0.5).diagnostics if each.effect}
    expected = reference.score_tests(reference.steps_of(paths), 3, 0.5)
    assert found.keys() == expected.keys()
    for code, figures in expected.items():
        assert found[code] == approx(figures, rel=1e-6, abs=0)


def test_a_log_without_surprises_trips_no_test():
    fit = sj.estimate([[0, 1, 2] * 40] * 30, reward={0: 0.1, 1: 0.7, 2: 1e3}, gamma=0.9)
    assert fit.diagnostics == []
    assert fit.model.r.tolist() == [0.1, 0.7, 1e3]


def test_findings_about_size():
    paths = random_paths(0, ids=35, longest=8)
    assert "few_ids" not in codes(fitted(paths, gamma=0.5))
    assert {"few_ids", "thin_state"} <= codes(fitted(paths[:3]))
    paths[1] = [(state, 1000.0, 0) for state in [0, 1, 2, 3] * 5]
    fit, steps = fitted(paths, gamma=0.5), reference.steps_of(paths)
    assert "few_ids_dominate" in codes(fit)
    assert triple(fit, 0) == approx(reference.interval(steps, 4, 0.5, np.eye(4)[0]))
    assert fit.rewards().row(0)[2:] == approx(reference.interval(steps, 4, 0, np.eye(4)[0]))


def test_states_that_may_never_end_have_no_interval():
    safe, rewards = [list("aaz"), list("az")], [[1, 3], [2]]
    fit = sj.estimate([*safe, list("bz"), list("bccc")], reward=[*rewards, [1], [1, 0, 0]], terminal="z", gamma=1)
    assert triple(fit, "b") == (approx(1), -math.inf, math.inf)
    assert triple(fit, "a") == approx(triple(sj.estimate(safe, reward=rewards, terminal="z", gamma=1), "a"))
    assert [each.states for each in fit.diagnostics if each.code == "never_ends"] == [("b", "c")]
    assert fit.interval({"a": 1, "b": 1}).upper == math.inf
    endless = sj.estimate([list("abab"), list("z")], reward={"a": 1}, terminal="z", gamma=1)
    assert triple(endless, "a") == (math.inf, -math.inf, math.inf)
    assert "never_ends" in repr(endless)


def test_the_model_is_returned_even_without_values():
    cancelling = sj.estimate(list("abcabca"), reward={"a": 0.1, "b": 0.2, "c": -0.3}, gamma=1)
    assert cancelling.model.n_states == 3
    assert "no_values" in repr(cancelling)
    with pytest.raises(sj.ModelError, match="gamma"):
        sj.estimate(list("aba")).lower["a"]


@pytest.mark.parametrize("scale", [1e-120, 1e120])
def test_the_units_of_rewards_do_not_matter(scale):
    paths = random_paths(1)
    plain = fitted(paths, gamma=0.9)
    scaled = fitted([[(state, reward * scale, 0) for state, reward, _ in path] for path in paths], gamma=0.9)
    assert np.asarray(scaled.upper) / scale == approx(np.asarray(plain.upper))
    assert codes(scaled) == codes(plain)


def test_weights_count_like_copies_of_an_id_but_add_no_certainty():
    paths = random_paths(2)
    weighted, copied = fitted(paths, gamma=0.9, weight=[2, 1, 1, 1, 1, 0]), fitted([paths[0], *paths[:5]], gamma=0.9)
    assert weighted.values == approx(copied.values)
    assert weighted.rows.zero_weight == len(paths[5]) - 1
    heavy, plain = fitted(paths, gamma=0.9, weight=[500] * 6), fitted(paths, gamma=0.9)
    assert np.asarray(heavy.lower) == approx(np.asarray(plain.lower))
    assert heavy.transitions().to_numpy() == approx(plain.transitions().to_numpy())


def test_counts_give_the_intervals_of_one_trajectory():
    path = [state for state, _, _ in random_paths(3, ids=1, longest=200)[0]]
    whole = sj.estimate(path, reward={0: 1, 2: 5}, gamma=0.9)
    counted = sj.estimate(counts=np.asarray(whole.counts), reward=[1, 0, 5, 0], gamma=0.9)
    assert counted.to_polars().to_numpy() == approx(whole.to_polars().to_numpy())
    assert counted.transitions().equals(whole.transitions())


def test_many_states_are_solved_one_at_a_time(monkeypatch):
    """Copies of a small log have its intervals, even if the backend's first answers are useless."""
    rng, n, copies = np.random.default_rng(0), 3, 700
    path, reward = [*rng.integers(n, size=30), 0, 1, 2, 0], rng.normal(size=34)
    small = sj.estimate(path, reward=reward, gamma=0.9)
    states = np.column_stack([np.add.outer(n * np.arange(copies), path), np.full(copies, np.nan)])
    large = sj.estimate(states.ravel(), reward=np.tile([*reward, 0], copies), gamma=0.9)
    assert triple(large, n * 500 + 1) == approx(triple(small, 1))
    assert large.transitions().height == copies * np.count_nonzero(small.counts)
    assert large.transitions(state=7).height == n * copies
    solve = CpuBackend.evaluate
    monkeypatch.setattr(
        CpuBackend, "evaluate", lambda *args: solve(*args) if args[-1] == "direct" else args[2] * np.nan
    )
    assert triple(large, 2) == approx(triple(small, 2))


def test_an_estimate_keeps_its_own_data_and_can_be_pickled():
    state, reward = np.arange(60) % 3, np.arange(60.0)
    expected = sj.estimate(state, reward=reward, gamma=0.5).lower[0]
    fit = sj.estimate(state, reward=reward, gamma=0.5)
    state[:], reward[:] = 0, 0
    assert fit.lower[0] == expected == pickle.loads(pickle.dumps(fit)).lower[0]
    assert fit.to_pandas().loc[0, "lower"] == fit.lower.to_dict()[0] == expected
