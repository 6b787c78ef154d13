"""Every criterion on the GPU backend, and each of its ways to evaluate a policy."""

import itertools
from fractions import Fraction

import numpy as np
import oracle
import pytest
from backend_suite import random_model
from scipy import sparse

import sojourn as sj
from sojourn.backends.choice import open_backend
from sojourn.backends.gpu import evaluation, krylov, matrix
from sojourn.models import rows as rows_module

pytestmark = pytest.mark.usefixtures("cupy")


def random_transitions(seed, n=4):
    rng = np.random.default_rng(seed)
    return [
        (state, action, int(successor), 1 / count, float(rng.choice([-3, -1, 0, 0, 2]) * (state < n - 1)))
        for state, action in itertools.product(range(n), range(2))
        for count in [int(rng.integers(1, 3))]
        for successor in (rng.integers(n, size=count) if state < n - 1 else [state] * count)
    ]


@pytest.mark.parametrize("sense", ["max", "min"])
@pytest.mark.parametrize("gamma", [0.9, 1 - 1e-12, 1])
def test_bounds_hold_exactly(gamma, sense):
    for seed in range(5):
        transitions = random_transitions(seed)
        true, undefined = oracle.optimal_values(oracle.table_of(transitions), gamma, sense)
        if not undefined:
            solution = sj.solve(sj.MDP.from_transitions(transitions, gamma, sense=sense), device="gpu")
            assert oracle.within(solution.values, true, solution.error_bound)


def test_gains_and_biases_of_multichain_models():
    for seed in range(4):
        model = sj.MDP.from_transitions(random_transitions(seed, n=5))
        found, exact = sj.solve_average(model, device="gpu"), sj.solve_average(model, exact=True)
        assert oracle.within(found.gain.values, exact.gain.values, found.error_bound)
        own = sj.solve_average(sj.induce(model, found.policy), exact=True)
        assert oracle.within(found.bias.values, own.bias.values, found.bias.error_bound)


def test_average_reward_of_a_larger_model():
    dense = random_model(130, 2, 4, 1.0)
    found = sj.solve_average(dense.model(), device="gpu")
    h = found.bias.values
    assert abs(dense.backup(h)[0] - h - found.gain.values).max() < 1e-6


def test_a_tolerance_beyond_float64_is_refined_on_the_card():
    n, gamma = 150, 1 - 2.0**-30
    P = np.full((n, n), 1 / 256)
    P[:, 0] += 1 - n / 256
    r = np.random.default_rng(0).integers(-9, 9, n).astype(float)
    solution = sj.solve(sj.MRP(P, r, gamma), tol=1e-7, device="gpu")
    future = Fraction(gamma) / (1 - Fraction(gamma)) * Fraction(P[0] @ r)
    assert solution.error_bound <= 1e-7
    assert oracle.within(solution.values, [Fraction(each) + future for each in r], solution.error_bound)


def test_total_cost_until_a_goal_with_64_bit_indices(monkeypatch):
    monkeypatch.setattr(rows_module, "index_type", lambda _: np.int64)
    dense = random_model(140, 3, 3, 1.0, reach=9)
    goal = slice(*dense.offsets[:2])
    dense.r = -1 - abs(dense.r)
    dense.P[goal], dense.r[goal] = np.eye(140)[0], 0
    solution = sj.solve(dense.model(), tol=1e-6, device="gpu")
    dense.P[goal] = 0
    assert abs(solution.values - dense.optimum()).max() <= solution.error_bound + 1e-10 <= 1.01e-6


def test_a_mixed_policy_and_a_sweep():
    dense = random_model(130, 3, 4, 0.9)
    counts = np.diff(dense.offsets)
    P, r = np.add.reduceat(dense.P, dense.offsets[:-1]) / counts[:, None], np.add.reduceat(dense.r, dense.offsets[:-1])
    mixed = sj.evaluate(dense.model(), "uniform", device="gpu")
    assert abs(mixed.values - np.linalg.solve(np.eye(130) - 0.9 * P, r / counts)).max() <= mixed.error_bound + 1e-12
    swept = sj.sweep(dense.model(), [0, 0.5, 0.95], device="gpu")
    for dense.gamma, solution in zip([0, 0.5, 0.95], swept.solutions, strict=True):
        assert abs(solution.values - dense.optimum()).max() <= solution.error_bound + 1e-12


def test_overflow_is_refused():
    with pytest.raises(sj.ModelError, match="overflow"):
        sj.solve(sj.MRP(np.eye(130), np.full(130, 1e308), 0.9), device="gpu")


def walk(n, moves):
    """Round a ring, by {stride: probability}."""
    return sum(p * np.roll(np.eye(n), stride, axis=1) for stride, p in moves.items())


def residual_of(P, gamma, transpose=False, tol=1e-9, scale=1.0):
    """As a share of the tolerance, and whether the CPU was asked."""
    n = len(P)
    rhs = np.random.default_rng(0).normal(size=n) * scale
    backend = open_backend(sj.MarkovChain(sparse.csr_array(P)).rows, gamma, "gpu")
    x = backend.download(backend.evaluate(backend.upload(np.arange(n)), backend.upload(rhs), tol * scale, transpose))
    left = rhs - x + gamma * (P.T if transpose else P) @ x
    return abs(left).max() / (tol * scale), backend._host.cache_info().misses > 0


@pytest.mark.parametrize(
    ("moves", "transpose", "scale"),
    [
        ({1: 1.0}, False, 1.0),
        ({1: 0.5, 0: 0.49999, 7: 0.00001}, False, 1e300),
        ({1: 0.3, -1: 0.2, 12: 0.25, -12: 0.25}, False, 1e-300),
        ({0: 0.99, 1: 0.004, -13: 0.006}, False, 1.0),
        ({1: 0.3, -1: 0.2, 12: 0.4, -12: 0.1}, True, 1e300),
    ],
)
def test_slow_chains_are_evaluated_on_the_card(monkeypatch, moves, transpose, scale):
    if scale != 1:
        monkeypatch.setattr(matrix, "_QUICK_ENTRIES", 0)
    share, on_host = residual_of(walk(150, moves), 0.9999, transpose, scale=scale)
    assert share <= 1.1
    assert not on_host


@pytest.mark.parametrize(("gamma", "reach"), [(0.9, 12), (0.9999, 30)])
def test_replayed_steps_follow_each_new_policy(stand_in, monkeypatch, gamma, reach):
    dense, launches = random_model(300, 20, 3, gamma, reach=reach), []
    expected = dense.optimum()
    for entries in (0, matrix._QUICK_ENTRIES):
        monkeypatch.setattr(matrix, "_QUICK_ENTRIES", entries)
        before, captured = stand_in.stream.launches, stand_in.stream.captured
        solution = sj.solve(dense.model(), tol=1e-4, device="gpu")
        launches.append(stand_in.stream.launches - before)
        assert abs(solution.values - expected).max() <= solution.error_bound + 1e-7
    assert launches[1] < launches[0] / 2
    assert stand_in.stream.captured - captured < 100  # each run of steps is recorded once, not once per policy


def test_a_transposed_hub_is_a_long_row():
    P = 0.9 * walk(400, {1: 1.0})
    P[:, 5] += 0.1
    assert residual_of(P, 0.99, transpose=True) == (pytest.approx(0, abs=1.1), False)


def test_a_narrow_chain_goes_to_the_cpu(monkeypatch):
    monkeypatch.setattr(evaluation, "_TRIAL", 40)
    assert residual_of(walk(200, {1: 0.5, -1: 0.5}), 0.99999) == (pytest.approx(0, abs=1), True)


def test_a_krylov_method_that_fails_leaves_it_to_the_cpu(monkeypatch):
    monkeypatch.setattr(krylov, "_DIVERGED", 1.0)
    assert residual_of(walk(200, {1: 0.5, -9: 0.5}), 0.9999, transpose=True) == (pytest.approx(0, abs=1), True)
