"""Chains too large for a dense matrix, built so that their answers are known."""

from fractions import Fraction

import chain_oracle as oracle
import numpy as np
import pytest
from scipy import sparse
from scipy.sparse.linalg import spsolve

import sojourn as sj
from sojourn.solvers import reduction
from sojourn.solvers.flows import Flows


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture
def no_room(monkeypatch):
    """Chains of a few thousand states then take the path of those that are too tangled to eliminate."""
    monkeypatch.setattr(reduction, "MOST_WORK", 1e6)


def assert_stationary(P, expected, method):
    found, seen = sj.stationary(sj.MarkovChain(P)), expected > 1e-60
    error = abs(found.values[seen] / expected[seen] - 1).max()
    assert found.method == method
    assert error <= min(found.relative_error, 1e-8)
    assert abs(found.values - expected).max() <= found.error_bound
    assert found.values.min() >= 0


def two_tangles(rng, link, n=6000):
    halves = [*oracle.tangle(np.arange(n // 2), rng), *oracle.tangle(np.arange(n // 2, n), rng, 0.01)]
    return oracle.from_cycles(n, halves + oracle.both_ways([0], [n - 1], link))


def test_fast_mixing(rng):
    assert_stationary(*oracle.from_cycles(5000, oracle.tangle(np.arange(5000), rng)), "iteration")


@pytest.mark.parametrize("link", [1e-100, 1e-17, 1e-7, 0.01])
def test_weak_links_between_halves_that_fill_in(rng, no_room, link):
    assert_stationary(*two_tangles(rng, link), "iteration")


def test_many_communities(rng, no_room):
    groups = np.arange(6000).reshape(60, -1)
    cycles = [cycle for group in groups for cycle in oracle.tangle(group, rng, rng.uniform(0.1, 1))]
    assert_stationary(*oracle.from_cycles(6000, cycles + oracle.tangle(groups.ravel(), rng, 1e-5)), "iteration")


@pytest.mark.parametrize("tilt", [1.0, 0.3])
def test_plane(rng, tilt):
    P, expected = oracle.from_cycles(150**2, oracle.plane(150, rng, tilt))
    order = rng.permutation(150**2)
    assert_stationary(P[order][:, order], expected[order], "elimination")


def test_plane_by_iteration(rng, no_room):
    assert_stationary(*oracle.from_cycles(60**2, oracle.plane(60, rng, 0.7)), "iteration")


def test_weak_link_between_planes(rng):
    first, n = oracle.plane(50, rng), 2500
    second = [(sources + n, targets + n, 3 * flows) for sources, targets, flows in oracle.plane(50, rng)]
    assert_stationary(*oracle.from_cycles(2 * n, first + second + oracle.both_ways([7], [n], 1e-17)), "elimination")


@pytest.mark.parametrize("n", [150, 600, 20_000])
@pytest.mark.parametrize("up", [2.0**-20, 0.25, 0.75])
def test_queue_whose_probabilities_span_more_than_float64(n, up):
    ratio = min(up / (1 - up), (1 - up) / up)
    expected = (1 - ratio) * ratio ** np.arange(n)
    assert_stationary(oracle.line(n, up), expected if up < 0.5 else expected[::-1], "elimination")


def test_two_wells_behind_a_barrier_beyond_float64():
    states = np.arange(4000)
    well = (1 / 3) ** np.minimum(states, states[::-1])
    assert_stationary(oracle.line(4000, np.where(states < 2000, 0.25, 0.75)), well / well.sum(), "elimination")


def test_a_hub_that_every_state_returns_to():
    states = np.arange(5000)
    targets = np.concatenate([0 * states, np.minimum(states + 1, 4999)])
    P = sparse.csr_array((np.full(10_000, 0.5), (np.tile(states, 2), targets)))
    assert_stationary(P, 0.5 ** (states + 1), "elimination")


def test_the_bound_from_flows_sees_a_wrong_share_between_halves(rng):
    P, expected = two_tangles(rng, 1e-17)
    flows, wrong = Flows(sj.MarkovChain(P).rows), expected * np.repeat([1, 1 + 1e-5], 3000)
    assert flows.error(expected) < 1e-9
    assert 1e-5 <= flows.error(wrong) < 1e-4


def test_thousands_of_closed_classes(rng):
    ups = rng.uniform(0.1, 0.9, 3000)
    pairs = sparse.kron(sparse.diags_array(ups), [[0, 1], [0, 0]]) + sparse.kron(
        sparse.diags_array(1 - ups), [[1, 0], [0, 0]]
    )
    pairs += sparse.kron(sparse.eye_array(3000), [[0, 0], [1, 0]])
    found = sj.stationary(sj.MarkovChain(pairs), np.ones(6000))
    np.testing.assert_allclose(found.values[1::2], ups / (1 + ups) / 3000, rtol=1e-12)


def test_a_long_cycle_has_its_length_as_period(rng):
    tour = rng.permutation(5000)
    found = sj.structure(sj.MarkovChain(oracle.from_cycles(5000, [(tour, np.roll(tour, 1), 1.0)])[0]))
    assert (found.periods, found.irreducible, found.ergodic) == ([5000], True, False)


def test_gamblers_ruin():
    n, stakes = 30_000, np.arange(30_001)
    found = sj.absorption(sj.MarkovChain(oracle.line(n + 1, 0.5), terminal=[0, n]))
    np.testing.assert_allclose(found.probabilities[:, n], stakes / n, rtol=1e-11)
    assert abs(found.steps.values - stakes * (n - stakes)).max() <= found.steps.error_bound < 1e-8 * n * n


@pytest.mark.parametrize("shape", ["plane", "tangle"])
def test_leaks_too_small_to_show(rng, request, shape):
    n, leak = 3600, 1e-17
    if shape == "tangle":
        request.getfixturevalue("no_room")
    P, shares = oracle.from_cycles(n, oracle.plane(60, rng) if shape == "plane" else oracle.tangle(np.arange(n), rng))
    leaks = sparse.csr_array(([leak, 3 * leak], ([5, 900], [0, 1])), shape=(n, 2))
    chain = sj.MarkovChain(sparse.block_array([[P, leaks], [None, sparse.eye_array(2)]]))
    rates = leak * shares[[5, 900]] * [1, 3]  # it has long been in balance when it leaves
    found = sj.absorption(chain)
    np.testing.assert_allclose(found.steps.values[:n], 1 / rates.sum(), rtol=1e-8)
    np.testing.assert_allclose(found.probabilities.values[:n, 0], rates[0] / rates.sum(), rtol=1e-8)
    np.testing.assert_allclose(sj.stationary(chain, 0).values[n:], rates / rates.sum(), rtol=1e-9)
    np.testing.assert_allclose(sj.occupancy(chain, 0, gamma=1).values[:n], shares / rates.sum(), rtol=1e-9)


def test_the_time_until_a_rare_end_is_exponential(rng):
    P, shares = oracle.from_cycles(400, oracle.plane(20, rng))
    P = sparse.block_array([[P, sparse.csr_array(([1e-17], ([5], [0])), shape=(400, 1))], [None, [[1]]]])
    found = sj.return_variance(sj.MRP(P, [1] * 400 + [0], gamma=1))
    assert abs(found.values[:400] - (1e-17 * shares[5]) ** -2).max() <= found.error_bound < 1e-6 * found[0]


def test_a_wait_beyond_float64_is_refused():
    with pytest.raises(sj.AccuracyError, match="1e200 steps"):
        _ = sj.absorption(sj.MarkovChain(oracle.line(3000, 0.75), terminal=[0])).steps


def test_a_row_of_occupancy(rng):
    P, shares = oracle.from_cycles(2500, oracle.plane(50, rng))
    chain, start = sj.MarkovChain(P), np.eye(1, 2500, 3)[0]
    found = sj.occupancy(chain, 3, gamma=0.99)
    assert abs(found.values - spsolve(sparse.eye_array(2500) - 0.99 * P.T, start)).max() <= found.error_bound < 1e-8
    assert found.values.min() >= 0
    np.testing.assert_allclose(sj.occupancy(chain, 3, True, gamma=1 - 1e-15), shares, rtol=1e-9)


@pytest.mark.parametrize("n", [70, 330])
def test_dense_blocks(rng, n):
    P = rng.random((n, n))
    P /= P.sum(axis=1, keepdims=True)
    chain, inverse = sj.MarkovChain(P), np.linalg.inv(np.eye(n) - 0.9 * P)
    np.testing.assert_allclose(sj.occupancy(chain, gamma=0.9), inverse, rtol=1e-11)
    np.testing.assert_allclose(sj.stationary(chain), np.linalg.matrix_power(P, 32)[0], rtol=1e-11)


def test_a_large_chain_that_heads_for_its_exit_is_not_eliminated(monkeypatch):
    side = 320
    x, y = np.divmod(np.arange(side * side), side)
    left, down = np.maximum(x - 1, 0) * side + y, x * side + np.maximum(y - 1, 0)
    first, second = np.where(x > 0, left, down), np.where(y > 0, down, left)
    P = sparse.csr_array((np.full(2 * side * side, 0.5), (np.tile(x * side + y, 2), np.append(first, second))))
    P.resize(side * side, side * side)
    monkeypatch.setattr(reduction, "sparsely_reduced", None)
    steps = sj.absorption(sj.MarkovChain(P)).steps
    assert abs(steps.values - (x + y)).max() <= steps.error_bound <= 1e-8 * 2 * side


def test_steps_to_absorption_on_a_plane_meet_the_default_target():
    side = 201
    line = sparse.diags_array([0.25, 0.5, 0.25], offsets=[-1, 0, 1], shape=(side, side)).tolil()
    line[0, 0] = line[-1, -1] = 0.75
    same, x = sparse.eye_array(side), np.arange(side * side) // side
    chain = sj.MarkovChain((sparse.kron(line, same) + sparse.kron(same, line)) / 2)
    steps = sj.absorption(chain.replace(absorbing=(x == 0) | (x == side - 1))).steps
    assert abs(steps.values - 4.0 * x * (side - 1 - x)).max() <= steps.error_bound <= 1e-8 * steps.values.max()


@pytest.mark.parametrize("wells", [1, 2, 3])
def test_rare_exits_from_wells_on_a_plane(wells):
    """Across the plane the walk is free, so it takes as long as the birth-death chain along it, which is known."""
    length, width = 180, 150
    x = np.arange(length)
    up = np.where((x * 2 * wells // length) % 2, 0.0625, 0.25)
    down = 0.3125 - up
    up[-1] = 0
    along = sparse.diags_array([down[1:], 0.5 - up - down, up[:-1]], offsets=[-1, 0, 1]).tolil()
    along[0, 0] += down[0]
    across = (sparse.eye_array(width) + oracle.line(width, 0.5)) / 4
    chain = sj.MarkovChain(sparse.kronsum(across, along))
    back = [Fraction(0)] * (length + 1)  # the steps from each place to the one before
    for at in range(length - 1, 0, -1):
        back[at] = (1 + Fraction(up[at]) * back[at + 1]) / Fraction(down[at])
    expected = np.repeat(np.cumsum(back[:-1]).astype(float), width)
    steps = sj.hitting(chain, np.arange(length * width) < width).steps
    assert expected.max() > 1e16
    assert abs(steps.values - expected).max() <= steps.error_bound <= 1e-8 * expected.max()
