"""The ends of float64's range, very long fractions, and searches that stray."""

import json
import random
from decimal import Decimal
from fractions import Fraction

import numpy as np
import pytest

import sojourn as sj
from sojourn.io.results import json_text
from sojourn.solvers import rational


def within_bound(solution, state, true):
    return abs(Fraction(solution[state]) - true) <= solution.error_bound


@pytest.mark.parametrize("weight", [1e-320, 1e-160, 1, 1e300])
@pytest.mark.parametrize("unit", [1e-300, 1e-160, 1, 1e300])
@pytest.mark.parametrize("sign", [1, -1])
def test_mean_rewards_whatever_the_size_of_the_weights(weight, unit, sign):
    rows = [("a", "end", weight, 0.3 * unit), ("a", "end", 2 * weight, sign * unit)]
    model = sj.MRP.from_transitions(rows, 0.5, terminal="end", normalize=True)
    assert within_bound(sj.solve(model), "a", (Fraction(0.3 * unit) + 2 * Fraction(sign * unit)) / 3)


def test_a_loss_too_small_for_float64_still_adds_up():
    model = sj.MRP.from_transitions([(0, 0, 1, 0), (0, 0, 1e-320, -1e-6)], 1)
    assert sj.solve(model)[0] == -np.inf


def test_refinement_with_tiny_weights():
    gamma, rows = 1 - 1e-13, [(0, "stay", 0, 1e-160, 1e-200), (0, "quit", 1, 1, 0)]
    solution = sj.solve(sj.MDP.from_transitions(rows, gamma, terminal=[1], normalize=True))
    assert within_bound(solution, 0, Fraction(1e-200) / (1 - Fraction(gamma)))


def test_subnormal_values_are_not_called_exact():
    solution = sj.solve(sj.MRP([[1]], [1e-320], 0.9), tol=1e-300)
    assert within_bound(solution, 0, Fraction(1e-320) / (1 - Fraction(0.9)))


def test_ties_among_the_largest_values():
    assert sj.solve(sj.MDP([[[1], [1]]], [[1.5e307, 1e307]], 0.9)).best_actions(0) == [0]


def test_a_gamma_that_rounds_to_one():
    model = sj.MRP([[1]], [1], discount_rate=1e-20)
    with pytest.raises(sj.AccuracyError, match=r"gamma is 1 - 1e-20.*exact=True"):
        sj.solve(model)
    assert sj.solve(model, exact=True)[0] == 10**20 + 1


def chain_of_cycles(n):
    """Pairs of states that lead to each other, and on to the next pair."""
    rng = random.Random(0)
    chances = [Fraction(rng.randrange(1, 10**40), 10**40) for _ in range(n)]
    rows = [row for s, p in enumerate(chances) for row in ((s, s ^ 1, p, 1), (s, min(s + 2, n), 1 - p, 1))]
    return sj.MRP.from_transitions(rows, 1, terminal=[n]), chances


def test_very_long_fractions_are_solved_and_printed():
    model, chances = chain_of_cycles(160)
    solution = sj.solve(model, exact=True)
    v = solution.values
    assert all(v[s] == 1 + p * v[s ^ 1] + (1 - p) * v[min(s + 2, 160)] for s, p in list(enumerate(chances))[::9])
    assert v[0].denominator > 10**4300
    assert f"~{float(v[0]):.10g}" in repr(solution)
    above, below = json.loads(json_text(v[0])).split("/")
    assert (Decimal(above), Decimal(below)) == v[0].as_integer_ratio()


def test_rational_arithmetic_gives_up(monkeypatch):
    model, _ = chain_of_cycles(10)
    monkeypatch.setattr(rational, "RESCUE_SECONDS", 0)
    with pytest.raises(sj.AccuracyError, match="best bound proven") as refusal:
        sj.solve(model, tol=1e-30)
    assert refusal.value.error_bound < 1e-12
    assert sj.solve(model, exact=True).error_bound == 0
    monkeypatch.setattr(rational, "SECONDS", 0)
    with pytest.raises(sj.AccuracyError, match=r"grow too long.*Leave out exact=True"):
        sj.solve(model, exact=True)


def test_gauss_seidel_near_gamma_one():
    n, gamma = 30, 1 - 1e-9
    rows = [(s, to, p, -1) for s in range(1, n) for to, p in ((s - 1, 0.75), (min(s + 1, n - 1), 0.25))]
    model = sj.MRP.from_transitions(rows, gamma, terminal=[0])
    solution, direct = sj.solve(model, method="gauss_seidel"), sj.solve(model, tol=1e-12)
    assert abs(solution.values - direct.values).max() <= solution.error_bound + 1e-12
    assert solution.iterations < 2000


def test_a_large_lake_turns_to_its_plateaus():
    lakes = pytest.importorskip("gymnasium.envs.toy_text.frozen_lake")
    lake = sj.MDP.from_gymnasium(lakes.FrozenLakeEnv(desc=lakes.generate_random_map(100, 0.9, seed=1)), 1)
    solution = sj.solve(lake)
    own = sj.evaluate(lake, solution.policy)
    assert solution.iterations < 80
    assert abs(own.values - solution.values).max() <= own.error_bound + solution.error_bound <= 2e-8
    assert (np.maximum.reduceat(solution.q, lake.offsets[:-1]) - solution.values).max() <= 2 * solution.error_bound
