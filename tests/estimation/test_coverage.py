"""A seeded slice of the coverage study."""

import runpy
from pathlib import Path

import numpy as np
import pytest

import sojourn as sj


@pytest.fixture(scope="module")
def benchmark():
    return runpy.run_path(str(Path(__file__).parents[2] / "benchmarks" / "interval_coverage.py"))


@pytest.mark.parametrize("name", ["One id, 200 rows", "Churn, gamma 1, 15 ids", "5 ids with their own levels"])
def test_intervals_cover(benchmark, name):
    figures = benchmark["study"](benchmark["SCENARIOS"][name], 200, seed=100)
    assert 90.5 <= figures["V"] <= 99.5  # three standard errors either side of 95
    assert min(figures["P"], figures["r"]) >= 89
    assert figures["flagged"] > 50 if "own levels" in name else figures["flagged"] < 6


def test_cross_fitting_repairs_the_optimism_of_tied_actions(benchmark):
    figures = benchmark["study_decisions"](0, 25, seed=100)
    assert figures["plain"] < 60
    assert figures["optimum"] >= 80


def test_errors_shrink_with_the_root_of_the_length():
    model = sj.examples.study().replace(reward_sd=1)
    exact, fits = sj.solve(model).values, []
    for steps in (50, 5000):
        fits.append(
            [
                sj.estimate(sj.simulate(model, "Review", steps, seed=seed), gamma=0.9, dead_ends="censor")
                for seed in range(10)
            ]
        )
    short, long = (np.mean([abs(fit["Review"] - exact[0]) for fit in each]) for each in fits)
    assert 4 < short / long < 25
    assert np.mean([fit.lower["Review"] < exact[0] < fit.upper["Review"] for fit in fits[1]]) >= 0.8


def test_a_lone_id_with_lasting_surprises_is_covered():
    """Each shock to the reward lasts 8 steps, so steps taken as independent would cover about half the time."""
    rng, held = np.random.default_rng(0), []
    for _ in range(60):
        fit = sj.estimate(rng.integers(2, size=2000), reward=rng.normal(size=250).repeat(8), gamma=0.5)
        paid = fit.rewards()
        held.append([fit.lower[0] < 0 < fit.upper[0], paid["lower"][0] < 0 < paid["upper"][0]])
    assert (np.mean(held, axis=0) > 0.85).all()


def test_a_lone_id_whose_moves_come_in_spells_gets_wider_probabilities():
    rng = np.random.default_rng(0)
    path = (rng.random(10_000) < rng.choice([0.1, 0.9], 100).repeat(100)).astype(int)
    fit = sj.estimate(path)
    own, plain = (each.transitions().row(0) for each in (fit, sj.estimate(counts=fit.counts)))
    assert own[-1] - own[-2] > 2 * (plain[-1] - plain[-2])


def test_many_states_raise_no_false_alarm():
    n = 600
    walk = 0.2 * np.eye(n) + 0.4 * (np.roll(np.eye(n), 1, axis=1) + np.roll(np.eye(n), -1, axis=1))
    model = sj.MRP(walk, 3 * np.sin(np.arange(n) / 5), reward_sd=1)
    logs = (sj.simulate(model, np.ones(n), 30, 600, seed=seed) for seed in range(6))
    found = [each.code for log in logs for each in sj.estimate(log, gamma=0.9).diagnostics if each.p_value is not None]
    assert len(found) <= 1
