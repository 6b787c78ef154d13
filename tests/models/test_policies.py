from fractions import Fraction

import numpy as np
import pandas as pd
import pytest

import sojourn as sj

MDP = sj.examples.student_mdp()
BEST = {"Facebook": "quit", "Class 1": "study", "Class 2": "study", "Class 3": "study"}
UNIFORM = {state: dict.fromkeys(MDP.actions_in(state), 0.5) for state in BEST}
TABLE = pd.DataFrame(UNIFORM).T.reindex(index=list(MDP.states), columns=list(MDP.actions)).fillna(0)


@pytest.mark.parametrize(
    "policy",
    [
        BEST,
        {**BEST, "Sleep": None},
        BEST.get,
        pd.Series(BEST),
        [*BEST.values(), None],
        np.array([*BEST.values(), "anything"]),
        np.array([1, 2, 2, 2, 0]),
        np.eye(5)[[1, 2, 2, 2, 0]],
        {state: {action: 1} for state, action in BEST.items()},
    ],
)
def test_forms_of_a_fixed_policy(policy):
    solution = sj.evaluate(MDP, policy)
    assert solution.values == pytest.approx([6, 6, 8, 10, 0])
    assert solution.policy == BEST and solution["Class 3", "pub"] == pytest.approx(9.4)
    assert sj.induce(MDP, policy).r.tolist() == [0, -2, -2, 10, 0]


@pytest.mark.parametrize(
    "policy", ["uniform", UNIFORM, UNIFORM.get, TABLE.to_numpy(), TABLE.to_numpy().tolist(), TABLE.iloc[::-1, ::-1]]
)
def test_forms_of_a_random_policy(policy):
    expected = [Fraction(each, 13) for each in (-30, -17, 35, 96, 0)]
    assert sj.evaluate(MDP, policy, exact=True).values.tolist() == expected
    assert sj.solve(sj.induce(MDP, policy), exact=True).values.tolist() == expected
    assert sj.evaluate(MDP, policy).policy == UNIFORM


def test_a_solution_gives_its_policy_in_every_form_that_evaluate_takes():
    solution = sj.solve(MDP)
    assert solution.policy["Sleep"] is None and "Sleep" not in solution.policy and solution.policy.get("x") is None
    for policy in (solution, solution.policy, np.asarray(solution.policy), solution.policy.indices):
        assert sj.evaluate(sj.examples.student_mdp(), policy).policy == BEST


def test_numbers_are_labels_where_actions_are_numbers():
    mdp = sj.MDP([[[1], [1]]], [[5, 7]], 0, actions=[1, 0])
    assert sj.evaluate(mdp, np.array([1]))[0] == sj.evaluate(mdp, [1])[0] == 5


def test_the_induced_process_keeps_the_settings_and_the_outcomes():
    mrp = sj.induce(MDP, "uniform")
    assert isinstance(mrp, sj.MRP) and (mrp.gamma, mrp.terminal, mrp.states) == (1, ["Sleep"], MDP.states)
    assert mrp.rows.rewards[:2].tolist() == [-1, 0]


@pytest.mark.parametrize(
    ("policy", "message"),
    [
        ({**BEST, "Class 2": "pub"}, "State 'Class 2' has no action 'pub'. Choose from 'sleep', 'study'"),
        ({**BEST, "Class 2": "nap"}, "has no action 'nap'"),
        ({"Facebook": "quit"}, "no action for state 'Class 1'"),
        ({**BEST, "Class 4": "study"}, "no state 'Class 4'"),
        ({**BEST, "Class 2": {"study": 0.5, "sleep": 0.4}}, "state 'Class 2' sum to 0.9"),
        ({**BEST, "Class 2": {"study": 1.5, "sleep": -0.5}}, "under action 'sleep' the probability -0.5"),
        (np.full((5, 5), 0.2), "State 'Facebook' has no action 'study'"),
        (np.zeros(3, dtype=int), "3 entries for 5 states"),
        (np.full(5, 9), "no action 9"),
        ("greedy", "or 'uniform'"),
        (None, "The policy is None"),
    ],
)
def test_bad_policies(policy, message):
    with pytest.raises(sj.ModelError, match=message):
        sj.evaluate(MDP, policy)
