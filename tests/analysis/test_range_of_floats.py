"""Answers that float64 cannot hold are refused, never given as 0 or inf."""

import pytest

import sojourn as sj

STUDY = sj.examples.study()


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda: sj.return_variance(STUDY.replace(r=[1e-200, 2e-200, 5e-200])), "underflows"),
        (lambda: sj.solve(sj.LQR(1, 1, 1, 1, gamma=0.99, noise=1e308)).value(1), "overflow"),
        (lambda: sj.discretize(lambda x, a: (0 * x, x), [-1e308, 1e308], [0], 0.5), "distances on axis 0"),
        (lambda: sj.discretize(lambda x, a: (x, x), [2**60, 2**60 + 1], [0], 0.5), "distances on axis 0"),
        (lambda: sj.distribution(STUDY, "Review", range(10**30)), "limit"),
        (lambda: sj.absorption(sj.MarkovChain([[1, 1e-250], [0, 1]])).steps, "to leave its transient states"),
    ],
)
def test_refusals(call, words):
    with pytest.raises(sj.SojournError, match=words):
        call()


def test_the_variance_of_small_rewards_scales_with_them():
    unit = 2.0**-350
    usual, small = sj.return_variance(STUDY).sd, sj.return_variance(STUDY.replace(r=STUDY.r * unit)).sd
    assert abs(small.values / unit - usual.values).max() <= small.error_bound / unit + usual.error_bound < 1e-9
