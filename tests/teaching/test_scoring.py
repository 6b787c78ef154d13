"""`score` against figures worked out with NumPy alone."""

import gymnasium
import numpy as np
import pytest

import sojourn as sj


@pytest.mark.parametrize("sense", ["max", "min"])
@pytest.mark.parametrize("seed", range(5))
def test_figures_match_a_dense_calculation(seed, sense):
    rng, sign = np.random.default_rng(seed), 1 if sense == "max" else -1
    P, r = np.zeros((6, 3, 6)), rng.normal(size=(6, 3))
    P[:, :, :5] = rng.dirichlet(np.ones(5), (6, 3))  # nothing leads to the last state
    true = np.zeros((6, 3))
    for _ in range(200):
        true = r + 0.8 * P @ true.max(axis=1)
    learned = true + rng.normal(size=(6, 3))
    chosen = np.arange(6), learned.argmax(axis=1)
    earned = np.linalg.solve(np.eye(6) - 0.8 * P[chosen], r[chosen])

    result = sj.score(sj.MDP(P, sign * r, 0.8, sense=sense, start=0), sign * learned)
    errors = abs(learned - true)[:5]
    expected = sign * earned[0], sign * true[0].max(), true[0].max() - earned[0], errors.max(), errors.mean()
    found = result.value, result.optimum, result.regret, result.q_error, result.mean_q_error
    assert abs(np.subtract(found, expected)).max() <= result.error_bound + 1e-14 < 1e-7
    assert result.states == [0, 1, 2, 3, 4]
    assert result.mistakes == np.flatnonzero((chosen[1] != true.argmax(axis=1))[:5]).tolist()
    assert result.optimal_share == pytest.approx((chosen[1] == true.argmax(axis=1))[:5].mean())


def test_every_form_of_a_live_learners_table():
    exact = sj.solve(sj.MDP.from_gymnasium("FrozenLake-v1", gamma=0.9))
    run = sj.learn(gymnasium.make("FrozenLake-v1"), "q_learning", 3000, seed=0, gamma=0.9)
    table = np.asarray(run.q_matrix)
    forms = run, table, dict(enumerate(table)), {key: table[key] for key in np.ndindex(table.shape)}
    results = [sj.score(exact, form) for form in forms]
    assert len({result.q_error for result in results}) == 1
    assert results[0].states == sorted(set(range(16)) - {5, 7, 11, 12, 15})
    perfect = sj.score(exact, exact.q_matrix)
    assert perfect.q_error == 0 and perfect.regret <= perfect.error_bound and perfect.mistakes == []


def test_a_policy_that_never_ends_has_infinite_regret():
    result = sj.score(sj.examples.student_mdp(), np.zeros((4, 5)))
    assert result.value == -np.inf and result.regret == np.inf and result.optimum == pytest.approx(7.5)


@pytest.mark.parametrize(
    ("q", "complaint"),
    [
        (np.zeros((3, 5)), "shape"),
        (np.full((5, 5), np.nan), "nan for state 'Facebook'"),
        (np.full((5, 5), -np.inf), "every action"),
        ({"Class 1": [1, 2]}, "each of the actions"),
        ({"Class 9": {"study": 1}}, "no state"),
        ("table", "not a number"),
    ],
)
def test_bad_tables_are_refused(q, complaint):
    with pytest.raises(sj.ModelError, match=complaint):
        sj.score(sj.examples.student_mdp(), q)


def test_the_yardstick_must_be_the_optimum():
    day = sj.examples.student_mdp()
    with pytest.raises(sj.ModelError, match="not the optimum"):
        sj.score(sj.evaluate(day, "uniform"), np.zeros((5, 5)))


def test_check_takes_a_policy():
    day = sj.examples.student_mdp()
    assert sj.check(day, values=[-2.3, -1.3, 2.7, 7.4], policy="uniform").ok
    assert not sj.check(day, values=[6, 6, 8, 10], policy="uniform").ok
    assert sj.check(day, values=[6, 6, 8, 10], policy={"Class 1": "nap"}).findings[0].code == "policy"
