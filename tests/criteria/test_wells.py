"""Controlled walks between two wells, whose relative values are far beyond floating point."""

from fractions import Fraction

import pytest

import sojourn as sj


def two_wells(n, pull):
    """Each half draws the walk to its middle. The right one pays, and a push to the right costs."""
    for state in range(n):
        centre = n // 4 if state < n // 2 else 3 * n // 4
        for action, push in enumerate([-1 / 64, 1 / 64]):
            up, paid = (pull if state < centre else 1 - pull) + push, (state > n // 2) - action / 8
            yield state, action, min(state + 1, n - 1), up, paid
            yield state, action, max(state - 1, 0), 1 - up, paid


def earned(moves, policy):
    """A policy's gain, from detailed balance."""
    chosen = [move for move in moves if policy[move[0]] == move[1]]
    ups, shares = chosen[::2], [Fraction(1)]
    for here, there in zip(ups, chosen[3::2], strict=False):
        shares.append(shares[-1] * Fraction(here[3]) / Fraction(there[3]))
    return sum(share * Fraction(move[4]) for share, move in zip(shares, ups, strict=True)) / sum(shares)


def test_the_gain_is_that_of_rational_arithmetic():
    model = sj.MDP.from_transitions(list(two_wells(80, 31 / 32)))
    solution = sj.solve_average(model)
    assert abs(Fraction(solution[0]) - sj.solve_average(model, exact=True)[0]) <= solution.error_bound <= 1e-8


@pytest.mark.parametrize("way_out", [False, True])
def test_a_model_too_large_for_fractions(way_out):
    moves = list(two_wells(1000, 5 / 8))
    others = [("gate", 0, 0, 1, 0), ("gate", 1, "out", 1, 0), ("out", 0, "out", 1, 0.5)] * way_out
    solution = sj.solve_average(sj.MDP.from_transitions(moves + others))
    assert 1 - 1e-10 < solution[0] <= 1  # no step pays more, and the walk can be kept in the right well
    assert solution.error_bound <= 1e-8
    assert abs(earned(moves, solution.policy) - Fraction(solution[0])) <= solution.error_bound
    assert not way_out or (solution.policy["gate"], solution["out"]) == (0, pytest.approx(0.5))
