import math

import numpy as np
import pytest

import sojourn as sj

RARE = sj.MRP([[0, 0.01, 0.99], [0, 1, 0], [0, 0, 1]], [[0, 1, 0], [0, 0, 0], [0, 0, 0]], 1, terminal=[1, 2])
JACKPOT = sj.MRP([[0, 0.01, 0.99], [0, 1, 0], [0, 0, 1]], [0, 1, 0], 0.9)
LONG_SHOT = sj.MRP([[0, 0.01, 0.5, 0.49], [0, 0.998, 0, 0.002], [0, 0, 0, 1], [0, 0, 0, 1]], [0, 1, 1, 0], 1)


@pytest.mark.parametrize(
    ("model", "start", "value", "episodes", "most"),
    [
        (sj.examples.study().replace(reward_sd=1), "Review", 22.53012048192774, 200, 0.98),
        (sj.examples.student(1), "Class 1", -1016 / 81, 100, 0.99),
        (RARE, 0, 0.01, 100, 1),  # a third of the samples hold no win
        (RARE, 0, 0.01, 500, 1),
        (JACKPOT, 0, 0.09, 100, 1),
        (JACKPOT.replace(r=[0, 100, 0], reward_sd=0.1), 0, 9, 100, 1),  # the returns vary even without a win
        (LONG_SHOT, 0, 5.5, 50, 1),
    ],
)
def test_intervals_cover_at_their_rate(model, start, value, episodes, most):
    results = [sj.monte_carlo(model, start, episodes, seed=seed) for seed in range(400)]
    assert 0.925 <= np.mean([each.lower <= value <= each.upper for each in results]) <= most


@pytest.mark.parametrize("gamma", [0, 0.7, 1])
def test_the_least_width_follows_from_the_exact_variance(gamma):
    model = sj.examples.student(gamma).replace(reward_sd=0.5)
    start, exact = model.start_weights({"Class 1": 1, "Pass": 2, "Sleep": 1}), sj.return_variance(model)
    variance = start @ (exact.values + (exact.mean.values - start @ exact.mean.values) ** 2)
    assert sj.monte_carlo(model, start, 2).sd == pytest.approx(math.sqrt(variance))


def test_noise_is_paid_until_the_end():
    model = sj.MRP([[0, 1, 0], [0, 0.9, 0.1], [0, 0, 1]], [1, 0, 0], 1, terminal=[2], reward_sd=1)
    assert sj.monte_carlo(model, 0, 20_000, seed=0).returns.var() == pytest.approx(11, rel=0.1)


def test_returns_have_the_true_spread():
    # Each step's reward is +-1 plus noise, independently: the variance is (1 + sd^2) / (1 - gamma^2).
    model = sj.MRP([[0.5, 0.5], [0.5, 0.5]], [[1, -1], [1, -1]], 0.8, reward_sd=2)
    result = sj.monte_carlo(model, 0, 40_000, seed=0)
    assert result.returns.var() == pytest.approx(5 / 0.36, rel=0.03)
    assert result.upper - result.lower == pytest.approx(2 * 1.96 * math.sqrt(5 / 0.36 / 40_000), rel=0.03)
    assert result.running_mean[-1] == pytest.approx(result.mean)


@pytest.mark.parametrize("gamma", [0, 0.5, 0.99, 0.9999])
def test_cutting_episodes_off_biases_nothing(gamma):
    result = sj.monte_carlo(sj.MRP([[1]], [1], gamma), 0, 3)
    assert result.lower <= 1 / (1 - gamma) <= result.upper < result.lower * (1 + 1e-8)


def test_a_huge_late_reward_is_reached():
    line = np.eye(400, k=1)
    model = sj.MRP(line, [1.0] * 398 + [1e18, 0], 0.9, terminal=[399])
    assert sj.monte_carlo(model, 0, 2).mean == pytest.approx(10 + 1e18 * 0.9**398)


def test_policies_costs_and_weighted_starts(stock):
    result = sj.monte_carlo(stock, [0.5, 0, 0.5], 4000, sj.solve(stock), seed=0, level=0.999)
    assert result.lower < (12840 + 11060) / 962 * (1 if stock.sense == "min" else -1) < result.upper
    mixed = sj.monte_carlo(sj.examples.student_mdp(), "Class 3", 4000, "uniform", seed=0, level=0.999)
    assert mixed.lower < 96 / 13 < mixed.upper


def test_one_episode_claims_nothing():
    result = sj.monte_carlo(sj.examples.study(), "Review", 1, seed=0)
    assert (result.lower, result.upper) == (-math.inf, math.inf) and "1 episode" in repr(result)


@pytest.mark.parametrize("unit", [1e-200, 1e200])
def test_units_do_not_matter(unit):
    study = sj.examples.study()
    plain, scaled = (sj.monte_carlo(study.replace(r=study.r * each), "Review", 50, seed=0) for each in (1, unit))
    assert [scaled.lower / unit, scaled.upper / unit] == pytest.approx([plain.lower, plain.upper])


def test_without_a_discount_a_free_loop_is_an_end():
    assert sj.monte_carlo(sj.MRP([[0, 1], [0, 1]], [4, 0], 1), 0, 10).mean == 4


@pytest.mark.parametrize(
    ("model", "options", "message"),
    [
        (sj.MRP([[1]], [1], 1), {}, "never end"),
        (sj.MRP([[1]], [1]), {}, "no gamma"),
        (sj.MarkovChain([[1]]), {}, "no rewards"),
        (sj.MRP([[1]], [1e308], 0.9), {}, "overflows"),
        (sj.MRP([[1]], [1], 0.9), {"level": 95}, "0.95"),
    ],
)
def test_refusals(model, options, message):
    with pytest.raises(sj.ModelError, match=message):
        sj.monte_carlo(model, 0, 10, **options)


def test_with_gamma_0_a_certain_first_reward_is_certain():
    estimate = sj.monte_carlo(sj.examples.study().replace(gamma=0), "Review", 10, seed=0)
    assert (estimate.lower, estimate.upper) == pytest.approx((-1, -1))
