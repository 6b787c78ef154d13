"""The linear program gives the values itself, and they carry the same proof as any other method's."""

import json
import random
from fractions import Fraction

import numpy as np
import pytest
from oracle import optimal_values, policy_values, table_of, within
from scipy import sparse

import sojourn as sj
from sojourn.solvers import linear_program
from sojourn.solvers.linear_program import program_values

MACHINE = [("good", "run", "good", 0.8, 10), ("good", "run", "worn", 0.2, 10)]
MACHINE += [("worn", "run", "worn", 1, 4), ("worn", "fix", "good", 1, -5)]


def test_the_program_alone_finds_discounted_and_total_values():
    machine = sj.MDP.from_transitions(MACHINE, 0.999)
    assert program_values(machine.rows, 0.999) == pytest.approx([45005000 / 5999, 44930000 / 5999], rel=1e-9)
    assert program_values(sj.examples.student_mdp().rows, 1.0) == pytest.approx([6, 6, 8, 10, 0])


@pytest.mark.parametrize("unit", [1e-200, 1, 1e200])
def test_a_leak_below_the_tolerances_of_highs_is_kept_in_any_unit(unit):
    model = sj.MRP([[1, 1e-17], [0, 1]], [-unit, 0], gamma=1)
    assert program_values(model.rows, 1.0)[0] == pytest.approx(-1e17 * unit, rel=1e-9, abs=0)


def test_random_models_meet_the_oracle():
    by_program = 0
    for seed in range(80):
        rng = random.Random(seed)
        n, gamma, sense = rng.randint(2, 5), rng.choice([0, 0.9, 0.9999, 1, 1]), rng.choice(["max", "min"])
        rows = [(0, 0, 0, 1, 0)]
        for state in range(1, n):
            for action in range(rng.randint(1, 3)):
                reward = rng.choice([0, 1, 2, 7, 1e25]) * (-1 if sense == "max" else 1)
                rows += [(state, action, rng.randrange(n), p, reward) for p in (0.25, 0.75)]
        solution = sj.solve(sj.MDP.from_transitions(rows, gamma, sense=sense), method="linear_program")
        table = table_of(rows)
        assert within(solution.values, optimal_values(table, gamma, sense)[0], solution.error_bound), seed
        assert within(solution.values, policy_values(table, solution.policy, gamma), solution.error_bound), seed
        by_program += solution.method == "linear_program"
    assert by_program >= 75


def test_traps(shared):
    for case in json.loads((shared / "cases/traps.json").read_text()):
        if case["criterion"] != "average" and case["expected"] != "refuse":
            model = sj.MDP.from_transitions(case["transitions"], case["gamma"], sense=case["sense"])
            expected = [float(value) for value in case["expected"]]
            assert sj.solve(model, method="linear_program").values == pytest.approx(expected, rel=1e-8), case["name"]


def test_a_tolerance_beyond_highs_is_still_met():
    solution = sj.solve(sj.MDP.from_transitions(MACHINE, 1 - 2**-10), tol=1e-11, method="linear_program")
    table = table_of(MACHINE)
    assert solution.error_bound <= 1e-11
    assert within(solution.values, optimal_values(table, Fraction(1023, 1024))[0], solution.error_bound)


def test_limits_are_refusals_that_name_the_way_on(monkeypatch):
    n = linear_program.MOST_STATES + 1
    with pytest.raises(sj.AccuracyError, match=r"takes up to 100,000 states.*method='auto'"):
        program_values(sj.MRP(sparse.eye_array(n), np.ones(n), 0.5).rows, 0.5)
    monkeypatch.setattr(linear_program, "TIME_LIMIT", 1e-9)
    rng = np.random.default_rng(0)
    model = sj.MDP(rng.dirichlet(np.ones(30), (30, 3)), rng.random((30, 3)), 0.9)
    with pytest.raises(sj.AccuracyError, match=r"did not finish.*method='auto'"):
        sj.solve(model, method="linear_program")
