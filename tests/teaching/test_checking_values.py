"""Each mistake is made here in plain NumPy, on random models, and `check` has to name it."""

import math

import numpy as np
import pandas as pd
import polars as pl
import pytest

import sojourn as sj


def named(report):
    assert not report.ok and report.findings[0].code == "wrong_values"
    return [finding.code for finding in report.findings[1:]]


def solved(P, r, gamma):
    return np.linalg.solve(np.eye(len(r)) - gamma * P, r)


def swept(P, r, gamma, count, pick=np.max):
    v = np.zeros(len(r))
    for _ in range(count):
        v = r + gamma * P @ v if r.ndim == 1 else pick(r + gamma * P @ v, axis=1)
    return v


def in_place(P, r, gamma, count):
    v = np.zeros(len(r))
    for state in list(range(len(r))) * count:
        v[state] = r[state] + gamma * P[state] @ v
    return v


MISTAKES = [
    ("transposed_values", lambda P, r, g: solved(P.T, r, g)),
    ("gamma_on_reward", lambda P, r, g: solved(P, g * r, g)),
    ("gamma_left_out", lambda P, r, g: swept(P, r, 1, 50)),
    ("gamma_left_out", lambda P, r, g: r + P @ solved(P, r, g)),
    ("gamma_left_out", lambda P, r, g: solved(P, r, 1 - 1e-15)),
    ("next_state_reward", lambda P, r, g: solved(P, P @ r, g)),
    ("normalised", lambda P, r, g: (1 - g) * solved(P, r, g)),
    ("wrong_sign", lambda P, r, g: -solved(P, r, g)),
    ("stopped_early", lambda P, r, g: swept(P, r, g, 5)),
    ("stopped_early", lambda P, r, g: in_place(P, r, g, 3)),
    ("stopped_early", lambda P, r, g: r),
    ("other_gamma", lambda P, r, g: solved(P, r, 0.65)),
    ("wrong_order", lambda P, r, g: np.roll(solved(P, r, g), 1)),
]


@pytest.mark.parametrize(("code", "make"), MISTAKES)
@pytest.mark.parametrize("decimals", [3, 15])
def test_mistakes_in_a_reward_process(code, make, decimals):
    for seed, gamma in enumerate([0.6, 0.8, 0.9, 0.99, 0.999]):
        rng = np.random.default_rng(seed)
        P, r = rng.dirichlet(np.ones(4 + seed), 4 + seed), rng.normal(2, 5, 4 + seed)
        values, sense = make(P, r, gamma).round(decimals), ["max", "min"][seed % 2]
        report = sj.check(P, r, gamma, values, sense=sense)
        assert named(report) == [code], gamma
        assert report.residuals.values == pytest.approx(r + gamma * P @ values - values, abs=1e-13 * abs(values).max())
        assert report.error == pytest.approx(abs(values - solved(P, r, gamma)).max(), rel=1e-5)


def test_mistakes_in_a_decision_process():
    rng = np.random.default_rng(3)
    P, r = rng.dirichlet(np.ones(5), (5, 3)), rng.normal(2, 3, (5, 3))
    for code, values in [
        ("transposed_values", swept(P.transpose(2, 1, 0), r, 0.7, 200)),
        ("gamma_on_reward", swept(P, 0.7 * r, 0.7, 200)),
        ("wrong_sense", swept(P, r, 0.7, 200, np.min)),
        ("uniform_policy", swept(P, r, 0.7, 200, np.mean)),
        ("other_policy", solved(P[:, 0], r[:, 0], 0.7)),
        ("stopped_early", swept(P, r, 0.7, 4)),
    ]:
        assert named(sj.check(P, r, 0.7, values.round(4))) == [code]


def test_transition_rewards_summed_unweighted_even_where_a_move_is_impossible():
    P, R = np.array([[0.5, 0.5, 0], [0.1, 0.6, 0.3], [0, 0.2, 0.8]]), np.array([[-1, 2, 3], [-2, 2, 5], [-5, 1, 5]])
    for r in (R.sum(1), (R * (P > 0)).sum(1), R.mean(1)):
        assert named(sj.check(P, R, 0.9, solved(P, r, 0.9).round(2))) == ["unweighted_rewards"]
    assert named(sj.check([P, P], [R, R - 1], 0.9, solved(P, R.sum(1), 0.9))) == ["unweighted_rewards"]


def test_mistakes_in_a_model_that_ends():
    student = sj.examples.student()
    P, r = student.P.toarray(), student.r
    undiscounted = [-1016 / 81, 1.5, 4.3, 10, 0.8, -22.5, 0]
    assert sj.check(student, values=[-5.0, 0.9, 4.1, 10, 1.9, -7.6, 0]).ok
    assert sj.check(student, gamma=1, values=undiscounted).ok
    assert named(sj.check(student, values=undiscounted)) == ["gamma_left_out"]
    assert named(sj.check(student, values=solved(P.T, r, 0.9))) == ["transposed_values"]
    assert named(sj.check(student, gamma=1, values=swept(P, r, 1, 30))) == ["stopped_early"]
    assert named(sj.check(student, gamma=1, values=swept(P, P @ r, 1, 2000))) == ["next_state_reward"]
    assert named(sj.check(student, gamma=1, values=solved(P, r, 0.9))) == ["other_gamma"]


def test_a_small_residual_does_not_excuse_a_large_error():
    rows = [("good", "run", "good", 0.8, 10), ("good", "run", "worn", 0.2, 10)]
    rows += [("worn", "run", "worn", 1, 4), ("worn", "fix", "good", 1, -5)]
    assert sj.check(rows, gamma=0.999, values=[7502, 7490]).ok and sj.check(rows, gamma=0.999, values=[7500, 7490]).ok
    report = sj.check(rows, gamma=0.999, values=[7497.1, 7484.6])
    assert named(report) == ["stopped_early"] and report.residual < 0.02


def test_iterations_from_elsewhere_and_mistakes_made_roughly_are_named():
    study = sj.examples.study()
    P, r = study.P.toarray(), study.r
    *_, high = sj.iterate(study, values=[100, 50, 80], steps=30)
    assert named(sj.check(study, values=high)) == ["stopped_early"]
    assert named(sj.check(study, values=swept(P, P @ r, 0.9, 90))) == ["next_state_reward"]


def test_a_slip_gets_no_invented_cause():
    for seed in range(30):
        rng = np.random.default_rng(seed)
        P, r = rng.dirichlet(np.ones(4), 4), rng.normal(2, 5, 4)
        values = solved(P, r, 0.9)
        values[2] += rng.choice([-3, 0.02, 1])
        report = sj.check(P, r, 0.9, values.round(3))
        assert named(report) == [] and "State 2 is given" in report.findings[0].message, seed


@pytest.mark.parametrize("style", ["{:.0f}", "{:.1f}", "{:.3f}", "{:.3g}", "{:.5e}", "{!r}"])
def test_values_rounded_for_print_pass(style):
    for seed in range(20):
        rng = np.random.default_rng(seed)
        P, r, gamma = rng.dirichlet(np.ones(4) / 3, 4), rng.normal(0, 30, 4), rng.choice([0.5, 0.9, 0.9999])
        values = [float(style.format(value)) for value in solved(P, r, gamma).tolist()]
        assert sj.check(P, r, gamma, values).ok and sj.check(P, r, gamma, np.float32(values)).ok, seed


def test_rounding_excuses_no_more_than_it_explains():
    study = sj.examples.study()
    assert sj.check(study, values=[22.53012048192774, 29.759, 36.988]).ok
    assert not sj.check(study, values=[22.53, 29.76, 37.0]).ok
    assert not sj.check(study, values=[22.5, 29.8, 37.1]).ok
    assert not sj.check(study.replace(r=[-0.01, 0.02, 0.05]), values=[0, 0, 0]).ok
    assert not sj.check(study, values=[22.5, 29.8, 37.0], tol=0.01).ok
    assert sj.check(study, values=[22.471, 29.7, 36.929], tol=0.1).ok


def test_values_in_every_form():
    student = sj.examples.student()
    solution = sj.solve(student)
    table = dict(reversed(solution.to_dict().items()))
    frame = {"state": list(table), "value": list(table.values())}
    without_the_end = {state: value for state, value in table.items() if state != "Sleep"}
    for values in (
        solution, table, without_the_end, pd.Series(table), pd.Series(solution.values), pl.DataFrame(frame),
        solution.to_pandas(), solution.values[:, None], sj.solve(student, exact=True), table.get,
    ):  # fmt: skip
        assert sj.check(student, values=values).ok, values
    for values, message in [({"Pass": 10}, "none for 'Class 1'"), ([1, 2], "7 states"), ([math.nan] * 7, "NaN")]:
        [finding] = sj.check(student, values=values).findings
        assert finding.code == "values" and message in finding.message


def test_infinite_values_and_a_missing_gamma():
    study = sj.examples.study()
    assert sj.check(study, gamma=1, values=[math.inf] * 3).ok
    assert not sj.check(study, gamma=1, values=[1e16] * 3).ok and not sj.check(study, values=[math.inf] * 3).ok
    assert "no gamma" in sj.check(study.P, study.r, values=[1, 2, 3]).findings[0].message


def test_values_printed_to_two_significant_digits_pass():
    student = sj.examples.student().replace(gamma=1)
    assert sj.check(student, values=[-13, 1.5, 4.3, 10, 0.8, -23, 0]).ok
    assert not sj.check(student, values=[-12, 1.5, 4.3, 10, 0.8, -23, 0]).ok
