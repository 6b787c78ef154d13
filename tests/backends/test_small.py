"""The NumPy backend's shortcuts, against dense algebra and exact fractions."""

from fractions import Fraction

import numpy as np
import pytest

import sojourn as sj
from sojourn.backends import linear
from sojourn.backends.choice import open_backend


@pytest.mark.parametrize("transpose", [False, True])
@pytest.mark.parametrize("strides", [[0], [1, 2], [-3, 0], [-1, 0, 12], [-300, 1], [-1, 300], [-150, -7, 90, 200]])
@pytest.mark.parametrize("columns", [(), (3,)])
def test_every_shape_of_chain_is_factorised(strides, transpose, columns):
    n, rng = 300, np.random.default_rng(0)
    P = np.zeros((n, n))
    for stride in strides:
        P[np.arange(n), np.clip(np.arange(n) + stride, 0, n - 1)] += rng.random(n) + 0.1
    P /= P.sum(axis=1, keepdims=True)
    rhs = rng.normal(size=(n, *columns))
    x = linear.factorised(sj.MarkovChain(P).rows, 0.99, rhs, transpose)
    np.testing.assert_allclose(x, np.linalg.solve(np.eye(n) - 0.99 * (P.T if transpose else P), rhs), atol=1e-10)


def test_a_singular_band_gives_no_numbers():
    P = np.eye(200)[np.arange(200) ^ 1]
    assert not np.isfinite(linear.factorised(sj.MarkovChain(P).rows, 1.0, np.ones(200), False)).any()


@pytest.mark.parametrize("device", ["numpy", "cpu"])
@pytest.mark.parametrize("per_transition", [False, True])
def test_advantages_of_ragged_rows_keep_twice_the_digits(device, per_transition):
    n, rng = 60, np.random.default_rng(1)
    P = rng.random((n, 2, n)) * (rng.random((n, 2, n)) < 0.06) + np.eye(n)[:, None, :]
    P /= P.sum(axis=2, keepdims=True)
    rewards = 1000 + 1e-9 * rng.normal(size=(n, 2, n if per_transition else 1))
    rows = sj.MDP(P, rewards if per_transition else rewards[:, :, 0], 0.999).rows
    high, low = 1e6 + 1e-9 * rng.normal(size=n), 1e-11 * rng.normal(size=n)
    found, slack = open_backend(rows, 0.999, device).advantages(high, low)
    v, rewards = [Fraction(a) + Fraction(b) for a, b in zip(high, low, strict=True)], np.broadcast_to(rewards, P.shape)
    assert slack < 1e-22
    for pair, (state, action) in enumerate(np.ndindex(n, 2)):
        weights = {to: Fraction(P[state, action, to]) for to in np.flatnonzero(P[state, action])}
        total = sum(p * (Fraction(rewards[state, action, to]) + Fraction(0.999) * v[to]) for to, p in weights.items())
        exact = total / sum(weights.values()) - v[state]
        assert abs(Fraction(found[pair]) - exact) <= slack + rows.roundoff * abs(exact)
