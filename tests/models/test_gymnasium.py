from fractions import Fraction

import gymnasium as gym
import numpy as np
import pytest
from oracle import policy_values, table_of, within

import sojourn as sj

TAXI = max(name for name in gym.registry if name.startswith("Taxi"))
ENVIRONMENTS = [
    ("FrozenLake-v1", {}),
    ("FrozenLake8x8-v1", {}),
    ("FrozenLake-v1", {"is_slippery": False}),
    ("CliffWalking-v1", {}),
    ("CliffWalking-v1", {"is_slippery": True}),
    (TAXI, {}),
]


def transitions_of(env):
    end = len(env.unwrapped.P)
    listed = [
        (state, action, end if over else int(to), p, reward)
        for state, actions in env.unwrapped.P.items()
        for action, outcomes in actions.items()
        for p, to, reward, over in outcomes
    ]
    return [*listed, (end, None, end, 1, 0)]


@pytest.mark.parametrize("device", ["numpy", "cpu"])
@pytest.mark.parametrize("gamma", [0.99, 1])
@pytest.mark.parametrize(("name", "settings"), ENVIRONMENTS)
def test_policy_earns_the_values_and_no_action_beats_them(name, settings, gamma, device):
    env = gym.make(name, **settings)
    solution = sj.solve(sj.MDP.from_gymnasium(env, gamma), device=device)
    table = table_of(transitions_of(env))
    earned = policy_values(table, solution.policy.to_list(), gamma)
    assert within(solution.values, earned, solution.error_bound)
    for state, actions in table.items():
        for reward, moves in actions.values():
            q = reward + Fraction(gamma) * sum(p * earned[to] for to, p in moves.items())
            assert q <= earned[state] + Fraction(1, 10**9)


def test_known_values():
    lake = sj.MDP.from_gymnasium(gym.make("FrozenLake-v1"), 1)
    assert sj.solve(lake)[0] == pytest.approx(14 / 17, abs=1e-9)
    assert lake.states[-1] == "(end)" and lake.terminal == ["(end)"]
    assert lake.start.tolist() == [1] + [0] * 16
    assert sj.solve(sj.MDP.from_gymnasium(gym.make("CliffWalking-v1"), 1))[36] == pytest.approx(-13, abs=1e-9)
    taxi = sj.MDP.from_gymnasium(gym.make(TAXI), 1)
    assert taxi.start @ sj.solve(taxi).values == pytest.approx(7.93, abs=1e-9)


def test_repeated_outcomes_add_up_and_terminated_belongs_to_the_step():
    P = {
        0: {0: [(0.25, 0, 0, False), (0.25, 0, 2, False), (0.5, 1, 0, False)], 1: [(1, 1, 3, True)]},
        1: {0: [(0.5, 0, 10, True), (0.5, 0, -1, False)], 1: [(1, 1, -1, False)]},
    }
    model = sj.MDP.from_gymnasium(P, 0.9)
    assert sj.solve(model, exact=True).values.tolist() == [Fraction(1010, 139), Fraction(1080, 139), 0]
    q = np.asarray(sj.solve(model).q_matrix)
    assert q[:2] == pytest.approx(np.array([[7.2661871, 3], [7.7697842, 5.9928058]]))
    assert model.P[[0]].toarray().tolist() == [[0.5, 0.5, 0]]
    assert model.rows.rewards[:2].tolist() == [0, 2]


def test_states_and_actions_can_be_named():
    model = sj.MDP.from_gymnasium(
        gym.make("FrozenLake-v1", is_slippery=False),
        0.9,
        states=[(row, column) for row in range(4) for column in range(4)],
        actions=["left", "down", "right", "up"],
    )
    assert sj.solve(model).policy[3, 2] == "right"


class Unchanged(gym.Wrapper):
    pass


@pytest.mark.parametrize(
    "make",
    [
        lambda: gym.make(TAXI, fickle_passenger=True),
        lambda: gym.wrappers.TransformReward(gym.make("FrozenLake8x8-v1"), lambda reward: 100 * reward),
        lambda: gym.wrappers.ClipReward(gym.make(TAXI), -10, 1),
        lambda: gym.wrappers.FlattenObservation(gym.make("FrozenLake-v1")),
        lambda: gym.wrappers.StickyAction(gym.make("CliffWalking-v1"), 0.25),
    ],
)
def test_an_environment_that_departs_from_its_table_is_refused(make):
    with pytest.raises(sj.ModelError, match=r"differ from its table.*env\.unwrapped\.P"):
        sj.MDP.from_gymnasium(make(), 0.9)


def test_a_harmless_wrapper_passes_and_the_environment_is_left_alone():
    env = Unchanged(gym.make(TAXI))
    before, _ = env.reset(seed=5)
    assert sj.MDP.from_gymnasium(env, 0.9).n_states == 501
    assert env.unwrapped.s == before


def test_an_environment_without_a_table_is_refused():
    with pytest.raises(sj.ModelError, match="not a transition table"):
        sj.MDP.from_gymnasium(gym.make("CartPole-v1"), 0.9)
