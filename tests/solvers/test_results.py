"""Reading the results of `solve` and `solve_horizon`."""

from fractions import Fraction

import pytest

import sojourn as sj


def machine(penalty):
    P = [[[1, 0], [0, 1]], [[0, 1], [0, 1]]]
    return sj.MDP(P, [[1.1, penalty], [0.37, 0.37]], 0.9, states=["old", "new"], actions=["keep", "swap"])


@pytest.mark.parametrize("penalty", [-5.0, -1e12, -1e30])
def test_the_bound_of_q_covers_a_penalty_and_spoils_no_other_digits(penalty):
    q, gamma = sj.solve(machine(penalty)).q_matrix, Fraction(0.9)
    true = Fraction(penalty) + gamma * Fraction(0.37) / (1 - gamma)
    assert abs(Fraction(q["old", "swap"]) - true) <= q.error_bound <= 1e-11 + 1e-15 * -penalty
    assert "3.7" in repr(q)


def test_a_horizon_solution_reads_like_its_first_step():
    solution = sj.solve_horizon(machine(-5), 2)
    assert "old" in solution and "other" not in solution
    assert list(solution) == pytest.approx([1.1 * 1.9, 0.37 * 1.9])


def test_a_horizon_ignores_no_device():
    for model in sj.examples.tiger(), sj.LQR([[1]], [[1]], [[1]], [[1]]):
        with pytest.raises(sj.ModelError, match="device= does not apply"):
            sj.solve_horizon(model, 2, device="gpu")
    with pytest.raises(sj.ModelError, match="device is 'cuda'"):
        sj.solve_horizon(machine(-5), 0, device="cuda")
