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
