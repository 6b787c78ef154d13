"""Small chains with chances down to 1e-30, against rational arithmetic."""

import math
import sys
from fractions import Fraction

import chain_oracle as oracle
import numpy as np
import pytest

import sojourn as sj

SEEDS = range(60)


@pytest.fixture(params=["interpreted", "compiled"])
def either_form(request, monkeypatch):
    """Small chains use compiled loops only in a process that has imported Numba."""
    import numba  # noqa: F401

    if request.param == "interpreted":
        monkeypatch.delitem(sys.modules, "numba")


def assert_close(values, exact, bound):
    """Within the bound, and right to 12 digits however small."""
    for value, true in zip(np.ravel(values).tolist(), exact, strict=True):
        assert abs(Fraction(value) - true) <= min(bound, 1e-12 * true)


def period(P, members):
    links, walk, returns = (P > 0).astype(int), np.eye(len(P), dtype=int), []
    for step in range(1, 3 * len(P) + 1):
        walk = np.minimum(walk @ links, 1)
        returns += [step] * walk[members[0], members[0]]
    return math.gcd(*returns)


def test_structure_and_stationary(either_form):
    for P in map(oracle.wild_chain, SEEDS):
        chain, classes, n = sj.MarkovChain(P), oracle.closed_classes(P), len(P)
        found = sj.structure(chain)
        assert found.recurrent == [list(members) for members in classes]
        assert found.periods == [period(P, members) for members in classes]
        assert sorted(state for members in found.classes for state in members) == list(range(n))
        mixed = [0] * n
        for members, each in zip(classes, found.stationary, strict=True):
            shares, chance = oracle.class_distribution(P, members), oracle.fate(P, members)[0]
            assert_close(each, [shares.get(state, 0) for state in range(n)], each.error_bound)
            mixed = [before + chance * shares.get(state, 0) for state, before in enumerate(mixed)]
        answer = sj.stationary(chain, 0)
        assert_close(answer, mixed, answer.error_bound)


def test_absorption():
    for P in map(oracle.wild_chain, SEEDS):
        found, classes = sj.absorption(sj.MarkovChain(P)), oracle.closed_classes(P)
        states, transient = range(len(P)), list(found.transient)
        fates, steps = [oracle.fate(P, members) for members in classes], oracle.totals(P, transient, [1] * len(P))
        assert_close(found.probabilities, [each[i] for i in states for each in fates], found.probabilities.error_bound)
        assert_close(found.steps, [steps.get(i, 0) for i in states], found.steps.error_bound)
        assert_close(found.fundamental, oracle.visits(P, transient).values(), found.fundamental.error_bound)


@pytest.mark.parametrize("gamma", [0, 0.9, 1 - 2.0**-50])
def test_occupancy(gamma):
    for P in map(oracle.wild_chain, SEEDS[:25]):
        chain, exact = sj.MarkovChain(P), list(oracle.visits(P, range(len(P)), gamma).values())
        whole, row = sj.occupancy(chain, gamma=gamma), sj.occupancy(chain, 0, True, gamma=gamma)
        assert_close(whole, exact, whole.error_bound)
        assert_close(row, [(1 - Fraction(gamma)) * each for each in exact[: len(P)]], row.error_bound)


@pytest.mark.parametrize("steps", [9, [40, 3]])
def test_distribution(steps):
    for P in map(oracle.wild_chain, SEEDS[:12]):
        found, rows = sj.distribution(sj.MarkovChain(P), 0, steps), oracle.exact_rows(P)
        x = [int(state == 0) for state in range(len(P))]
        for step in range(max(found.rows) + 1):
            if step in found.rows:
                assert_close(found[step], x, found.error_bound)
            x = [sum(x[i] * row.get(j, 0) for i, row in enumerate(rows)) for j in range(len(P))]


@pytest.mark.parametrize("gamma", [0.5, 0.999, 1])
def test_variance_is_the_second_moment_less_the_squared_mean(gamma):
    for seed in SEEDS[:25]:
        P, g = oracle.wild_chain(seed), Fraction(gamma)
        ends = [state for members in oracle.closed_classes(P) for state in members] if gamma == 1 else []
        rewards = np.random.default_rng(seed).integers(-5, 6, P.shape)
        rewards[ends] = 0
        found = sj.return_variance(sj.MRP(P, rewards, gamma, reward_sd=0.5, terminal=ends))
        rows, paid, live = oracle.exact_rows(P), rewards.tolist(), [i for i in range(len(P)) if i not in ends]
        v = oracle.totals(P, live, {i: sum(p * paid[i][j] for j, p in rows[i].items()) for i in live}, g)
        squares = {
            i: Fraction(1, 4) + sum(p * paid[i][j] * (paid[i][j] + 2 * g * v.get(j, 0)) for j, p in rows[i].items())
            for i in live
        }
        second = oracle.totals(P, live, squares, g * g)
        exact = [second.get(i, 0) - v.get(i, 0) ** 2 for i in range(len(P))]
        assert max(abs(Fraction(value) - true) for value, true in zip(found, exact, strict=True)) <= found.error_bound
        assert found.error_bound <= 1e-8 * max(exact)


def test_variance_beside_a_huge_mean():
    flips = sj.MRP([[0.5, 0.5], [0.5, 0.5]], [1e8, 1e8 + 2], gamma=0.5)
    assert sj.return_variance(flips)[0] == pytest.approx(1 / 3, rel=1e-7)


def test_noise_that_never_ends_has_infinite_variance():
    idle = sj.MRP([[1, 0, 0], [0, 0, 1], [0, 0, 1]], [0, 1, 0], gamma=1, reward_sd=2, terminal=[2])
    assert list(sj.return_variance(idle)) == pytest.approx([math.inf, 4, 0])
