import numpy as np
import pytest
from pomdp_oracle import random_arrays

import sojourn as sj


def agrees(returns, value):
    return abs(returns.mean() - value) <= 4 * returns.std() / np.sqrt(len(returns))


def test_returns_agree_with_the_solutions():
    tiger = sj.examples.tiger()
    solution, plan = sj.solve(tiger), sj.solve_horizon(tiger, 10)
    assert agrees(sj.simulate(tiger, steps=200, episodes=5000, policy=solution, seed=0).returns, solution.lower)
    assert agrees(sj.simulate(tiger, episodes=20_000, policy=plan, seed=0).returns, plan.value())
    assert agrees(sj.simulate(tiger, steps=1, episodes=5000, policy="uniform", seed=0).returns, -91 / 3)


def test_each_step_is_possible_and_pays_its_own_reward():
    P, Z, r, start = random_arrays(5)
    episodes = sj.simulate(sj.POMDP(P, Z, r, 0.9, start=start), steps=15, episodes=5, policy="uniform", seed=1)
    for episode in episodes:
        belief = start
        steps = zip(episode.states, episode.actions, episode.states[1:], episode.observations, strict=False)
        for step, (s, a, following, o) in enumerate(steps):
            assert P[s, a, following] * Z[following, a, o] > 0
            assert episode.rewards[step] == r[s, a, following, o]
            belief = belief @ P[:, a] * Z[:, a, o]
            assert np.allclose(episode.beliefs[step + 1], belief / belief.sum())
        assert episode.total == pytest.approx(episode.rewards @ 0.9 ** np.arange(15))


def test_a_function_sees_the_tracked_belief():
    def policy(belief):
        return "open-right" if belief["tiger-left"] > 0.9 else "open-left" if belief["tiger-left"] < 0.1 else "listen"

    tiger = sj.examples.tiger()
    own, solved = (sj.simulate(tiger, steps=30, episodes=4, policy=each, seed=2) for each in (policy, sj.solve(tiger)))
    assert own.to_polars().equals(solved.to_polars())
    assert own.to_polars()["observation"].to_list()[:31] == [*own[0].observations, None]


def test_episodes_stop_in_terminal_states():
    model = sj.POMDP([[[0.5, 0.5]], [[0, 1]]], np.ones((2, 1)), [1, 0], 1, terminal=[1], start=0)
    episodes = sj.simulate(model, episodes=2000, seed=0)
    assert episodes.ended.all()
    assert agrees(episodes.returns, 2)
    assert np.array_equal(episodes.returns[:50], sj.simulate(model, episodes=50, seed=0).returns)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"steps": 5}, "cannot see the state"),
        ({"steps": 5, "policy": {"tiger-left": "listen"}}, "cannot see the state"),
        ({"steps": 5, "policy": lambda belief: "run"}, "no action 'run'"),
        ({"policy": "listen"}, "Give steps="),
        ({"policy": "listen", "steps": 10**6, "episodes": 10**6}, "Ask for fewer"),
    ],
)
def test_refusals(options, message):
    with pytest.raises(sj.ModelError, match=message):
        sj.simulate(sj.examples.tiger(), **options)


def test_a_horizon_policy_is_followed_like_its_solution():
    tiger = sj.examples.tiger()
    plan = sj.solve_horizon(tiger, 4)
    first, second = (sj.simulate(tiger, episodes=30, policy=each, seed=0).returns for each in (plan, plan.policy))
    assert np.array_equal(first, second)
