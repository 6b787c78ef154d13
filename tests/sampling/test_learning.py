import math

import gymnasium as gym
import numpy as np
import pytest

import sojourn as sj

STUDY = [22.53012048192774, 29.759, 36.988]
UNIFORM = np.array([-30, -17, 35, 96, 0]) / 13


class Script(gym.Env):
    """Plays back episodes of (observation, reward), whatever the agent does. The last step of each ends as told."""

    observation_space = gym.spaces.Discrete(4)
    action_space = gym.spaces.Discrete(1)

    def __init__(self, *episodes, truncated=False):
        self.episodes, self.truncated = list(episodes), truncated

    def reset(self, *, seed=None, options=None):
        first, *self.left = self.episodes.pop(0)
        return first, {}

    def step(self, action):
        observation, reward = self.left.pop(0)
        return observation, reward, not self.left and not self.truncated, not self.left and self.truncated, {}


@pytest.mark.parametrize(
    ("method", "options", "values"),
    [
        # States 0, 1, 0 pay 1, 2, 4 and gamma is 1/2, so the returns are 3, 4, 4.
        ("mc", {}, [3, 4]),
        ("every_visit_mc", {}, [3.5, 4]),
        ("td", {"alpha": 0.5}, [2.25, 1.125]),
        ("td", {"alpha": lambda n: 1 / n}, [2.5, 2.5]),
        ("td", {"alpha": (1, 0)}, [1, 1.25]),
        ("td", {"alpha": 0.5, "initial": 2}, [3, 2.5]),
        ("sarsa", {"alpha": 0.5}, [2.25, 1.125]),
        # Errors 1, 9/4 and 103/32; traces (1, 0), (1/4, 1) and (17/16, 1/4).
        ("td", {"alpha": 0.5, "lam": 0.5}, [25 / 32 + 103 / 64 * 17 / 16, 9 / 8 + 103 / 256]),
    ],
)
def test_updates_by_hand(method, options, values):
    env = Script([0, (1, 1), (0, 2), (3, 4)])
    result = sj.learn(env, method, 3, gamma=0.5, policy="uniform", **options)
    assert result.values[:2].tolist() == values
    assert result[3] == 0 and result.unvisited == [2]
    assert result.history.episode_rewards.tolist() == [7] and result.history.episode_ends.tolist() == [3]


@pytest.mark.parametrize("method", ["mc", "td", "sarsa", "expected_sarsa", "q_learning"])
@pytest.mark.parametrize(("truncated", "value"), [(False, 1), (True, 6)])
def test_truncation_is_not_termination(method, truncated, value):
    env = Script([0, (1, 1)], truncated=truncated)
    assert sj.learn(env, method, 1, gamma=0.5, alpha=1, initial=10, policy="uniform")[0] == value


@pytest.mark.parametrize(
    ("method", "lam"), [("mc", 0), ("every_visit_mc", 0), ("td", 0), ("td", 0.7), ("td", 1), ("sarsa", 0.5)]
)
def test_prediction_converges_by_default(method, lam):
    noisy = sj.examples.study().replace(reward_sd=1)
    result = sj.learn(noisy, method, 1_000_000, seed=0, lam=lam)
    assert result.values == pytest.approx(STUDY, abs=0.3) and result.policy is None
    errors = result.history.error(sj.solve(noisy))
    assert errors[-1] == pytest.approx(abs(result.values - STUDY).max(), abs=1e-3) and errors[-1] < errors[:5].max()
    following = sj.learn(sj.examples.student_mdp(), method, 400_000, seed=0, lam=lam, policy="uniform")
    assert following.values == pytest.approx(UNIFORM, abs=0.2)


@pytest.mark.parametrize("method", ["mc", "sarsa", "expected_sarsa", "q_learning"])
def test_control_converges_by_default(method, stock):
    result = sj.learn(sj.examples.student_mdp(), method, 100_000, seed=0)
    assert result.values == pytest.approx([6, 6, 8, 10, 0], abs=0.05)
    assert result.policy.to_list() == ["quit", "study", "study", "study", None]

    sign = 1 if stock.sense == "min" else -1
    result = sj.learn(stock, method, 400_000, seed=0)
    assert result.policy == {0: "order", 1: "wait", 2: "wait"}
    assert result.values == pytest.approx(sign * np.array([12840, 11380, 11060]) / 481, abs=0.25)
    assert result[0, "wait"] == result.q_matrix[2, "order"] == sign * math.inf


def test_q_learning_with_repeated_outcomes(repeated):
    q = np.asarray(sj.learn(repeated, "q_learning", 500_000, seed=0).q_matrix)
    assert q == pytest.approx(np.array([[7.2661871, 3], [7.7697842, 5.9928058], [0, 0]]), abs=0.1)


@pytest.mark.parametrize("method", ["sarsa", "expected_sarsa"])
def test_a_constant_epsilon_gives_the_values_of_the_exploring_policy(method):
    # One state, two arms that pay 1 and 0; the worse is pulled with chance epsilon / 2.
    result = sj.learn(sj.MDP([[[1], [1]]], [[1, 0]], 0.5), method, 200_000, seed=0, epsilon=0.4)
    assert result.q == pytest.approx([1.8, 0.8], abs=0.02)
    assert np.mean(result.history.episode_rewards) == pytest.approx(80, abs=1)


def test_an_action_that_the_policy_never_takes_is_not_believed(stock):
    result = sj.learn(stock, "q_learning", 50_000, seed=0, policy={1: "order"})
    assert math.isnan(result[1, "wait"]) and result.policy[1] == "order"
    assert result.values == pytest.approx(sj.evaluate(stock, {1: "order"}).values, abs=0.3)


@pytest.mark.parametrize("method", ["mc", "every_visit_mc", "td", "sarsa", "expected_sarsa", "q_learning"])
def test_interpreted_and_compiled_agree(method, repeated, both_ways):
    options = {"policy": "uniform", "lam": 0.6} if method == "td" else {"epsilon": lambda t: t**-0.3}
    fast, slow = both_ways(lambda: sj.learn(repeated.replace(reward_sd=1), method, 700, seed=4, **options))
    assert np.array_equal(fast.history.values, slow.history.values)
    assert np.array_equal(fast.history.episode_rewards, slow.history.episode_rewards)


def test_a_step_size_by_visit_outlasts_a_stretch():
    model = sj.examples.student()
    given, default = (sj.learn(model, "every_visit_mc", 60_000, 0, alpha=alpha) for alpha in (lambda n: 1 / n, None))
    assert np.array_equal(given.values, default.values)


def test_an_undeclared_free_loop_ends_an_undiscounted_episode():
    assert sj.learn(sj.MRP([[0.5, 0.5], [0, 1]], [1, 0], 1), "mc", 20_000, 0)[0] == pytest.approx(2, abs=0.1)


def walk(env, policy):
    path = [env.reset()[0]]
    while path[-1] != 47 and len(path) < 50:
        path.append(env.step(policy[path[-1]])[0])
    return path


def test_on_the_cliff_q_learning_is_optimal_and_sarsa_is_safe():
    env = gym.make("CliffWalking-v1")
    bold, safe = (sj.learn(env, method, 25_000, 0, gamma=1, epsilon=0.1) for method in ("q_learning", "sarsa"))
    assert walk(env, bold.policy) == [36, *range(24, 36), 47]
    assert sj.evaluate(sj.MDP.from_gymnasium(env, 1), bold.policy)[36] == pytest.approx(-13)
    path = walk(env, safe.policy)
    assert path[-1] == 47 and not set(path) & set(range(26, 34))
    assert safe.history.episode_rewards[-200:].mean() > bold.history.episode_rewards[-200:].mean()


def test_q_learning_solves_frozen_lake():
    env = gym.make("FrozenLake-v1")
    model = sj.MDP.from_gymnasium(env, 0.99)
    for source in (env, model):
        result = sj.learn(source, "q_learning", 100_000, seed=0, gamma=0.99)
        assert sj.evaluate(model, result.policy)[0] == pytest.approx(0.542025932)
        assert result.history.error(sj.solve(model))[-1] < 0.1


def test_a_live_run_repeats_and_reads_tuples():
    first, second = (sj.learn(gym.make("Blackjack-v1"), "mc", 1000, seed=1, gamma=1) for _ in range(2))
    assert np.array_equal(first.q, second.q) and first.policy[20, 10, 0] == 0
    assert "never visited" in repr(first)


def test_an_environments_mask_is_obeyed(stock):
    result = sj.learn(sj.to_gymnasium(stock), "q_learning", 3000, seed=0, gamma=0.9)
    assert result.policy.to_list() == [0, 1, 1] and result[0, 1] == -math.inf


def test_history_as_a_table():
    history = sj.learn(sj.examples.study(), "td", 1000, seed=0).history
    frame = history.to_polars()
    assert frame.row(-1) == (1000, "Mastery", history["Mastery"][-1]) and frame.height == 3 * len(history)


@pytest.mark.parametrize("method", ["mc", "sarsa", "expected_sarsa", "q_learning"])
@pytest.mark.parametrize(("sense", "prize", "value"), [("max", 1, 0.3), ("min", -1, -0.3), ("max", -1, 0)])
def test_a_free_cycle_keeps_no_estimate_that_was_too_high(method, sense, prize, value):
    rows = [("hall", "idle", "hall", 1, 0), ("hall", "enter", "room", 1, 0), ("room", "back", "hall", 1, 0)]
    rows += [("room", "try", "won", 0.3, prize), ("room", "try", "lost", 0.7, 0)]
    model = sj.MDP.from_transitions(rows, 1, terminal=["won", "lost"], sense=sense)
    result = sj.learn(model, method, 50_000, seed=0, initial=5 if sense == "max" else -5)
    assert [result["hall"], result["room"]] == pytest.approx([value] * 2, abs=0.06)
    assert sj.evaluate(model, result.policy)["hall"] == pytest.approx(value)


def test_q_learning_solves_frozen_lake_without_a_discount():
    env = gym.make("FrozenLake-v1")
    model = sj.MDP.from_gymnasium(env, 1)
    for source, steps in ((env, 100_000), (model, 500_000)):
        result = sj.learn(source, "q_learning", steps, seed=1, gamma=1)
        assert sj.evaluate(model, result.policy)[0] == pytest.approx(14 / 17)
        assert result[0] == pytest.approx(14 / 17, abs=0.03)


GAINING = [("hall", "idle", "hall", 1, 1), ("hall", "try", "out", 1, 0)]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"method": "dqn"}, "Choose from"),
        ({"method": "td"}, "policy="),
        ({"steps": 0}, "steps is 0"),
        ({"alpha": 2}, "alpha is 2"),
        ({"alpha": (1, 2, 3)}, "a pair"),
        ({"epsilon": lambda t: 1 - t / 10}, r"epsilon\(11\)"),
        ({"epsilon": 0.1, "policy": "uniform"}, "Leave one out"),
        ({"lam": 0.5}, "only to 'td'"),
        ({"initial": math.nan}, "finite"),
        ({"start": "Sleep"}, "terminal state"),
        ({"source": "FrozenLake-v1"}, "not str"),
        ({"source": sj.MRP([[1]], [1])}, "no gamma"),
        ({"source": sj.examples.study(), "gamma": 1}, "never end"),
        ({"source": sj.MRP([[1]], [-1e308], 0.9)}, "overflow"),
        ({"source": sj.MDP.from_transitions(GAINING, 1, terminal=["out"])}, "'hall' is infinite"),
        ({"source": Script()}, "gamma="),
        ({"source": Script(), "gamma": 1, "start": 0}, "Leave out start="),
        ({"source": Script([9]), "gamma": 1}, "observes 9"),
        ({"source": Script([0, (1, math.nan)]), "gamma": 1}, "paid nan"),
        ({"source": gym.make_vec("FrozenLake-v1", 2), "gamma": 1}, "a vector of"),
        ({"source": gym.make("CartPole-v1"), "gamma": 1}, "is a Box"),
    ],
)
def test_bad_input(options, message):
    with pytest.raises(sj.ModelError, match=message):
        sj.learn(**{"source": sj.examples.student_mdp(), "method": "q_learning", "steps": 100} | options)


def test_the_error_bound_holds_for_the_optimum_and_the_policy(stock):
    exact = np.array([12840, 11380, 11060]) / 481 * (1 if stock.sense == "min" else -1)
    rough, fine = (sj.learn(stock, "q_learning", steps, seed=0) for steps in (20, 50_000))
    for run in (rough, fine):
        errors = [abs(run.values - truth).max() for truth in (exact, sj.evaluate(stock, run.policy).values)]
        assert max(errors) <= run.error_bound <= max(errors) + 1e-6
    assert fine.error_bound < 0.2 < rough.error_bound
    predicted = sj.learn(stock, "expected_sarsa", 50_000, seed=0, policy="uniform")
    assert predicted.error_bound < 0.2
    assert predicted.evaluated[1] == {"order": 0.5, "wait": 0.5} and fine.evaluated is None
    assert sj.learn(sj.to_gymnasium(stock), "q_learning", 10, gamma=0.9).error_bound == math.inf


def test_the_error_leaves_out_states_that_cannot_occur():
    model = sj.MRP([[1, 0], [0, 1]], [1, 100], 0.5)
    for source, options in ((model, {"start": 0}), (sj.to_gymnasium(model, 0), {"gamma": 0.5})):
        assert sj.learn(source, "q_learning", 500, seed=0, **options).history.error([2, 200])[-1] < 0.01
