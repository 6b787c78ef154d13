"""Worked examples with known answers."""

import itertools
import math
from fractions import Fraction

import numpy as np
import pytest
from oracle import within

import sojourn as sj
from sojourn.solvers.search import METHODS


def test_study():
    study = sj.examples.study()
    solution = sj.solve(study)
    assert solution["Review"] == pytest.approx(22.53012048192774, abs=1e-12)
    assert solution.values.round(3).tolist() == [22.530, 29.759, 36.988] and solution.policy is None
    moving = study.replace(r=[[-1, 2, 3], [-2, 2, 5], [-5, 1, 5]])
    assert moving.r == pytest.approx([0.4, 2.3, 4.1])
    assert sj.solve(moving).values.round(3).tolist() == [24.207, 28.711, 33.078]


def test_student():
    assert sj.solve(sj.examples.student()).values.round(1).tolist() == [-5.0, 0.9, 4.1, 10, 1.9, -7.6, 0]
    assert sj.solve(sj.examples.student(1)).values.round(1).tolist() == [-12.5, 1.5, 4.3, 10, 0.8, -22.5, 0]
    assert sj.solve(sj.examples.student(1), exact=True)["Class 1"] == Fraction(-1016, 81)


def test_student_with_decisions():
    solution = sj.solve(sj.examples.student_mdp(), exact=True)
    assert solution.to_dict() == {"Facebook": 6, "Class 1": 6, "Class 2": 8, "Class 3": 10, "Sleep": 0}
    assert list(solution.policy.values()) == ["quit", "study", "study", "study"]
    assert solution["Class 3", "pub"] == solution.q_matrix["Class 3", "pub"] == Fraction(47, 5)
    assert solution.best_actions("Class 3") == ["study"] and solution.best_actions("Sleep") == []


def test_a_solution_prints_and_becomes_a_frame():
    solution = sj.solve(sj.examples.student_mdp())
    assert repr(solution).splitlines()[2].split() == ["Facebook", "6", "quit"]
    assert solution.to_pandas().loc["Class 2", "action"] == "study"
    assert solution.to_polars().row(4) == ("Sleep", 0, None)
    assert solution.q_matrix.to_pandas().loc["Class 3", "pub"] == pytest.approx(9.4)
    assert solution.q_matrix.to_polars()["pub"].to_list()[:2] == [-math.inf] * 2
    assert len(repr(sj.solve(sj.MRP(np.eye(500), 1, 0.5))).splitlines()) == 23


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("tol", [None, 1.0])
def test_values_not_just_the_policy(method, tol):
    rows = [("good", "run", "good", 0.8, 10), ("good", "run", "worn", 0.2, 10)]
    rows += [("worn", "run", "worn", 1, 4), ("worn", "fix", "good", 1, -5)]
    solution = sj.solve(sj.MDP.from_transitions(rows, 0.999), tol, method)
    assert solution.policy == {"good": "run", "worn": "fix"} and solution.error_bound <= (tol or 8e-5)
    decimal_values = [Fraction(45005000, 5999), Fraction(44930000, 5999)]
    assert within(solution.values, decimal_values, solution.error_bound + 1e-11)  # 0.999 is not a binary number


@pytest.mark.parametrize(("sense", "sign"), [("max", -1), ("min", 1)])
def test_actions_differ_by_state(sense, sign):
    costs = [(0, "order", 2, 1, 6), (1, "order", 2, 1, 5), (1, "wait", 0, 0.5, 1), (1, "wait", 1, 0.5, 1)]
    costs += [(2, "wait", 1, 0.5, 2), (2, "wait", 2, 0.5, 2)]
    mdp = sj.MDP.from_transitions([(*row[:4], sign * row[4]) for row in costs], 0.9, sense=sense)
    expected = [Fraction(sign * each, 481) for each in (12840, 11380, 11060)]
    assert sj.solve(mdp, exact=True).values.tolist() == expected
    solution = sj.solve(mdp)
    assert solution.policy == {0: "order", 1: "wait", 2: "wait"} and solution.q_matrix[0, "wait"] == sign * math.inf


@pytest.mark.parametrize("exact", [False, True])
def test_a_tie_with_a_free_loop_in_every_order(exact):
    actions = [
        [("hall", "idle", "hall", 1, 0)],
        [("hall", "enter", "room", 1, 0)],
        [("room", "back", "hall", 1, 0)],
        [("room", "try", "won", 0.3, 1), ("room", "try", "lost", 0.7, 0)],
    ]
    for order in itertools.permutations(actions):
        mdp = sj.MDP.from_transitions(itertools.chain(*order), 1, terminal=["won", "lost"])
        solution = sj.solve(mdp, exact=exact)
        assert solution.policy == {"hall": "enter", "room": "try"}
        assert sorted(solution.best_actions("hall")) == ["enter", "idle"]
        assert float(solution["hall"]) == pytest.approx(0.3) == sj.evaluate(mdp, solution.policy)["hall"]


def test_costs_that_never_end_are_infinite():
    rows = [("a", "stay", "a", 1, 3), ("a", "go", "b", 1, 4), ("b", "go", "a", 1, 0), ("c", "stay", "c", 1, 1)]
    rows += [("c", "go", "a", 1, 0), ("d", "to_a", "a", 1, 0), ("d", "to_c", "c", 1, 50)]
    mdp = sj.MDP.from_transitions(rows, 1, sense="min")
    assert sj.solve(mdp).values.tolist() == [math.inf] * 4
    assert sj.solve(mdp.replace(gamma=0.9)).policy["d"] == "to_a"


def ring(rewards, way_out):
    rows = [(s, "on", (s + 1) % len(rewards), 1, r) for s, r in enumerate(rewards)]
    return sj.MDP.from_transitions([*rows, (0, "out", "end", 1, way_out)], 1, terminal="end")


def test_a_gain_lost_in_rounding_is_refused_unless_the_numbers_are_read_as_typed():
    for rewards in ([0.1, 0.2, -0.3], [-0.1, -0.2, 0.3]):
        with pytest.raises(sj.ModelError, match=r"cycle through states 0, 1, 2 .*rounding.*solve_average"):
            sj.solve(ring(rewards, 5))
    assert sj.solve(ring([0.1, 0.2, -0.3], 5), exact=True)[1] == Fraction(49, 10)
    with pytest.raises(sj.ModelError, match="rounding"):
        sj.solve(sj.MRP.from_transitions([(0, 0, 0.1, 9), (0, 0, 0.9, -1)], 1))


def test_a_balanced_cycle_is_refused_only_where_it_could_match_the_way_out():
    solution = sj.solve(ring([1, -1], 5))
    assert solution.values.tolist() == [5, 4, 0] and solution.policy[0] == "out"
    with pytest.raises(sj.ModelError, match="could match the best way out"):
        sj.solve(ring([1, -1], 1))


@pytest.mark.parametrize(("gain", "expected"), [(3, math.inf), (0.5, 7)])
def test_the_mean_gain_decides_between_heaven_and_hell(gain, expected):
    rows = [("s", "bet", "up", 0.5, 0), ("s", "bet", "down", 0.5, 0), ("s", "leave", "end", 1, 7)]
    rows += [("up", "stay", "up", 1, gain), ("down", "stay", "down", 1, -1)]
    solution = sj.solve(sj.MDP.from_transitions(rows, 1, terminal="end"))
    assert solution["s"] == pytest.approx(expected) and solution.policy["s"] == ("bet" if gain > 1 else "leave")


def test_small_values_keep_their_digits_beside_large_ones():
    rows = [(0, "a", 0, 1, 1e12), (1, "a", 1, 1, 1e-9), (1, "b", 2, 1, 0), (2, "a", 2, 1, 2e-9)]
    solution = sj.solve(sj.MDP.from_transitions(rows, 0.9))
    assert solution.policy[1] == "b" and solution[1] == pytest.approx(1.8e-8, rel=1e-9, abs=0)


def test_an_unused_penalty_does_not_widen_the_bound():
    solution = sj.solve(sj.MDP([[[1], [1]]], [[1e-6, -1e30]], 0.9))
    assert solution.error_bound < 1e-13 and solution.precision == "float64"


def test_precision_rises_by_itself():
    def precision(gamma):
        return sj.solve(sj.MRP([[0.3, 0.7, 0], [0.6, 0.4, 0], [0, 0, 1]], [1, 3, -2], gamma)).precision

    assert [precision(gamma) for gamma in (0.9, 1 - 1e-10, 1 - 2**-53)] == ["float64", "double-double", "rational"]


@pytest.mark.parametrize("gamma", [0.999, 1])
def test_an_overflow_is_refused_never_shown_as_infinite(gamma):
    with pytest.raises(sj.ModelError, match="overflow"):
        sj.solve(sj.MRP([[0.999, 0.001], [0, 1]], [1e307, 0], gamma))


def test_a_tolerance_finer_than_the_values_can_carry_is_refused_with_the_bound_reached():
    with pytest.raises(sj.AccuracyError, match="exact=True") as refusal:
        sj.solve(sj.examples.study(), tol=1e-20)
    assert 0 < refusal.value.error_bound < 1e-14


def test_a_method_that_crawls_gives_up():
    with pytest.raises(sj.AccuracyError, match="method='auto'"):
        sj.solve(sj.MRP([[0, 1], [1, 0]], [1, 0], 1 - 1e-9), method="value_iteration")


def test_exact_arithmetic_has_a_stated_limit():
    n = 700
    with pytest.raises(sj.AccuracyError, match=r"up to 600 states.*Leave out exact=True"):
        sj.solve(sj.MRP(np.roll(np.eye(n), 1, axis=1), np.arange(n), 0.5), exact=True)
