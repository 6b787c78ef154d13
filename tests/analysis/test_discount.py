"""Sweeps, condition numbers and eigenvalues."""

import math

import chain_oracle as oracle
import numpy as np
import pytest
from scipy import sparse

import sojourn as sj


@pytest.mark.parametrize("sense", ["max", "min"])
def test_a_sweep_holds_its_bounds_in_the_order_given(sense):
    rng, gammas = np.random.default_rng(1), [0.9, 0, 0.999999, 0.5, 0.51, 0.99]
    mdp = sj.MDP(rng.random((6, 3, 6)) ** 4, rng.normal(size=(6, 3)), sense=sense, normalize=True)
    found = sj.sweep(mdp, gammas)
    assert found.gammas.tolist() == gammas
    for gamma, solution in zip(gammas, found.solutions, strict=True):
        cold = sj.solve(mdp.replace(gamma=gamma))
        assert abs(found[gamma] - cold.values).max() <= solution.error_bound + cold.error_bound
        assert solution.error_bound <= 1e-8 * abs(cold.values).max()
        assert solution.policy == cold.policy


def test_a_sweep_up_to_no_discount():
    found = sj.sweep(sj.examples.student(), [0.5, 0.9, 1])
    assert (round(found[0.9, "Class 1"], 1), found[1, "Class 1"]) == (-5.0, pytest.approx(-1016 / 81))
    assert list(found[:, "Sleep"]) == [0, 0, 0]
    assert found.condition_numbers[1] == math.inf


def test_warm_starts_save_sweeps():
    rng, gammas = np.random.default_rng(0), np.linspace(0.9, 0.91, 5)
    mdp = sj.MDP(rng.random((30, 5, 30)) ** 30, rng.random((30, 5)), normalize=True)
    cold = [sj.solve(mdp.replace(gamma=gamma)).iterations for gamma in gammas]
    assert sum(each.iterations for each in sj.sweep(mdp, gammas).solutions) < sum(cold)


@pytest.mark.parametrize("norm", [1, 2, math.inf])
def test_condition_number(norm):
    for P in map(oracle.wild_chain, range(15)):
        for gamma in (0, 0.9, 0.999):
            found = sj.condition_number(sj.MarkovChain(P), gamma, norm)
            assert found == pytest.approx(np.linalg.cond(np.eye(len(P)) - gamma * P, norm), rel=1e-10)
            assert found.error_bound < 1e-10 * found
    gamma = 1 - 2.0**-52
    assert sj.condition_number(sj.MarkovChain([[0, 1], [1, 0]]), gamma, norm) == pytest.approx(2.0**53, rel=1e-12)


@pytest.mark.parametrize("gamma", [0, 0.01, 0.97, 1 - 1e-7])
def test_the_euclidean_condition_number_of_larger_chains(gamma):
    n, rng = 250, np.random.default_rng(0)
    ring, scattered = np.roll(np.eye(n), 1, axis=1), rng.random((n, n)) * (rng.random((n, n)) < 0.02)
    for weights in (ring, ring + scattered, np.eye(n) + np.triu(scattered), rng.random((n, n))):
        P = weights / weights.sum(axis=1, keepdims=True)
        found, true = sj.condition_number(sj.MarkovChain(P), gamma), np.linalg.cond(np.eye(n) - gamma * P)
        assert abs(found - true) <= found.error_bound + 1e-15 * true**2
        assert found.error_bound < 1e-6 * found


def assert_spectrum(P, expected):
    found = sj.spectrum(sj.MarkovChain(P), len(expected))
    assert abs(found.values - expected).max() <= found.error_bound + 1e-15 < 1e-6
    return found


def test_roots_of_one():
    assert assert_spectrum(np.roll(np.eye(4), 1, axis=1), [1, 1j, -1j, -1]).gap == 0


def test_a_periodic_chain_keeps_both_its_roots_of_one():
    block = np.random.default_rng(0).dirichlet(np.ones(20), 20)
    found = sj.spectrum(sj.MarkovChain(np.kron([[0, 1], [1, 0]], block)), 4)
    assert found.values[:2].tolist() == [1, pytest.approx(-1)]


def test_a_defective_eigenvalue_is_found_exactly():
    P = np.eye(12, k=1) / 2
    P[:, 0] = P[-1, -1] = 0.5
    assert_spectrum(P, [1, *[0] * 11])


@pytest.mark.parametrize("n", [200, 5000])
def test_a_queue_with_drift(n):
    found = assert_spectrum(oracle.line(n, 0.25), [1, *np.multiply([1, -1], math.sqrt(0.75) * math.cos(math.pi / n))])
    assert found.error_bound < 1e-8


def test_a_large_plane():
    P = sparse.kron(*((sparse.eye_array(side) + oracle.line(side, 0.5)) / 2 for side in (50, 60)))
    slow, slower = ((1 + math.cos(math.pi / side)) / 2 for side in (50, 60))
    assert_spectrum(P, [1, slower, slow, slow * slower])


def test_a_dense_chain_that_is_not_reversible():
    P = np.random.default_rng(0).dirichlet(np.ones(60), 60)
    found = sj.spectrum(sj.MarkovChain(P), 5)
    np.testing.assert_allclose(found.moduli, np.sort(abs(np.linalg.eigvals(P)))[:-6:-1], atol=1e-12)
    assert found.error_bound < 1e-8


def test_a_large_chain_that_is_not_reversible_has_a_backward_bound():
    inner = oracle.from_cycles(1500, oracle.tangle(np.arange(1500), np.random.default_rng(0)))[0]
    found = assert_spectrum(sparse.kron([[0.99, 0.01], [0.02, 0.98]], inner), [1, 0.97])
    assert found.backward
    assert "a matrix that differs from P" in repr(found)


def test_eigenvalues_that_rounding_scatters_are_refused():
    P = np.eye(80, k=1) / 2
    P[:, 0] = P[-1, -1] = 0.5
    with pytest.raises(sj.AccuracyError, match=r"sensitive.*k=1"):
        sj.spectrum(sj.MarkovChain(P), 3)
