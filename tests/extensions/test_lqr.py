"""The linear-quadratic regulator, against closed forms, rational arithmetic and other libraries."""

import math
from fractions import Fraction

import numpy as np
import pytest

import sojourn as sj
from sojourn.kernels.enclosures import Ball, Dyadic, positive
from sojourn.solvers.definite import relative_error

CART = {"A": [[1, 0.1], [0, 1]], "B": [0.005, 0.1], "Q": [1, 0.1], "R": 0.5}
exact = np.vectorize(Fraction, otypes=[object])


def random_model(seed, n=4, m=2, gamma=0.95, **options):
    rng = np.random.default_rng(seed)
    root = rng.normal(size=(n + m, n + m))
    cost = root @ root.T
    A, B = rng.normal(size=(n, n)) * 1.3 / math.sqrt(n), rng.normal(size=(n, m))
    return sj.LQR(A, B, cost[:n, :n], cost[n:, n:], gamma, cost[:n, n:], **options)


def solved(matrix, rhs):
    """Gaussian elimination in fractions."""
    table = np.hstack([matrix, rhs])
    for i in range(len(table)):
        pivot = i + next(k for k, entry in enumerate(table[i:, i]) if entry)
        table[[i, pivot]] = table[[pivot, i]]
        table[i] /= table[i, i]
        for k in set(range(len(table))) - {i}:
            table[k] -= table[k, i] * table[i]
    return table[:, len(table) :]


def best_gain(model, P):
    A, B, R, N = map(exact, (model.A, model.B, model.R, model.N))
    return solved(R + Fraction(model.gamma) * B.T @ P @ B, Fraction(model.gamma) * B.T @ P @ A + N.T)


def closed_loop(model, K):
    A, B, Q, R, N = map(exact, (model.A, model.B, model.Q, model.R, model.N))
    return A - B @ K, Q + K.T @ R @ K - N @ K - K.T @ N.T


def cost_of(model, K):
    F, cost = closed_loop(model, K)
    system = exact(np.eye(F.size)) - Fraction(model.gamma) * np.kron(F.T, F.T)
    return solved(system, cost.reshape(-1, 1)).reshape(F.shape)


def assert_bound_holds(model, solution):
    """One exact Newton step from a gain that is nearly right gives the optimum to twice as many digits again."""
    own = cost_of(model, exact(solution.K))
    rounded = np.vectorize(lambda entry: entry.limit_denominator(10**60), otypes=[object])
    for truth in (own, cost_of(model, rounded(best_gain(model, own)))):
        assert abs(truth - exact(solution.P)).max() <= solution.error_bound


def test_of_two_solutions_the_stabilising_one_is_returned():
    solution = sj.solve(sj.LQR(2, 1, 0, 1))
    assert abs(solution.P.item() - 3) <= solution.error_bound <= 3e-8
    assert solution.K.item() == pytest.approx(1.5) and solution.eigenvalues == pytest.approx([0.5])
    assert solution.value(2) == pytest.approx(12) and solution.action(2) == pytest.approx([-3])
    assert solution.value([1, 2, 3]) == pytest.approx([3, 12, 27])


@pytest.mark.parametrize("seed", range(6))
def test_the_bound_holds_in_rational_arithmetic(seed):
    model = random_model(seed, n=3, m=1 + seed % 2, gamma=[1, 0.9, 0.5][seed % 3])
    solution = sj.solve(model)
    assert_bound_holds(model, solution)
    tight = sj.solve(model, tol=1e-15 * abs(solution.P).max() * 3)
    assert_bound_holds(model, tight)


@pytest.mark.parametrize(
    "model",
    [
        sj.LQR([[1, 1e-6], [0, 1]], [0, 1e-6], [1, 0], 1),
        sj.LQR([[1.1, 1e8], [1e-9, 0.9]], [1e8, 1], [1e-16, 1], 1),
        sj.LQR(1.5, 1e-12, 1, 1),
        sj.LQR(1, 1, 1e-18, 1),
        sj.LQR(1.2, 1, 1e40, 1e40),
        sj.LQR([[1, 1], [0, 1]], [0, 1], 1, 0),
        sj.LQR([[0.5, 0], [0, 2]], [0, 1], [0, 1], 1),
        sj.LQR(0.5, 1, 0, 1),
        sj.LQR(0.5, 1, -0.1, 1),
        sj.LQR(3, 1, 1, 1, gamma=0, N=0.5),
        sj.LQR([[1.05, -1], [0, 1]], [-1, 0], [[0, 0], [0, 0]], 1, gamma=1 / 1.04),
        sj.LQR([[2, 0], [0, 2.00001]], [1, 1], 1, 1),
    ],
    ids=lambda model: str(model.A.tolist()),
)
def test_awkward_systems_are_proven(model):
    assert_bound_holds(model, sj.solve(model))


@pytest.mark.parametrize("seed", range(3))
def test_agrees_with_python_control(seed):
    control = pytest.importorskip("control")
    model = random_model(seed, n=5 + 10 * seed, m=3, gamma=1)
    K, P, _ = control.dlqr(model.A, model.B, model.Q, model.R, model.N)
    solution = sj.solve(model)
    np.testing.assert_allclose(solution.P, P, atol=1e-8 * abs(P).max())
    np.testing.assert_allclose(solution.K, K, atol=1e-7)


def test_agrees_with_quantecon():
    quantecon = pytest.importorskip("quantecon")
    C = np.random.default_rng(0).normal(size=(4, 2))
    model = random_model(1, noise=C @ C.T)
    arguments = model.R, model.Q, model.A, model.B, C, model.N.T, model.gamma
    P, K, constant = quantecon.LQ(*arguments).stationary_values()
    solution = sj.solve(model)
    assert pytest.approx(P) == solution.P and pytest.approx(K) == solution.K
    assert solution.constant == pytest.approx(constant)
    peer, plan = quantecon.LQ(*arguments, T=7, Rf=np.eye(4)), sj.solve_horizon(model, 7, 1)
    for t in reversed(range(7)):
        peer.update_values()
        assert plan.P[t] == pytest.approx(peer.P) and plan.K[t] == pytest.approx(peer.F)
        assert plan.constant[t] == pytest.approx(peer.d)


@pytest.mark.parametrize(
    ("models", "final"),
    [
        ([random_model(0, 2, 1, noise=[1, 2])] * 6, [1, 3]),
        ([random_model(seed, 2, 2, noise=0.5) for seed in range(5)], None),
        ([sj.LQR(2, 0, 1, 1)] * 40, 1),
        ([sj.LQR([[9, 0], [0, 9.001]], [1, 1], 1, 1, noise=1)] * 9, None),
        ([sj.LQR([[2, 0], [0, 1]], [1, 1], [0, 1], 1)] * 8, None),
    ],
)
def test_the_horizon_bound_holds_in_rational_arithmetic(models, final):
    plan = sj.solve_horizon(models, None, final)
    best = own = exact(plan.P[-1])
    constant, x = 0, np.arange(1.0, len(best) + 1)
    for t, model in reversed(list(enumerate(models))):
        gamma = Fraction(model.gamma)
        constant = gamma * (constant + (best * exact(model.noise)).sum())
        (F, cost), (G, paid) = closed_loop(model, best_gain(model, best)), closed_loop(model, exact(plan.K[t]))
        best, own = cost + gamma * F.T @ best @ F, paid + gamma * G.T @ own @ G
        assert max(abs(truth - exact(plan.P[t])).max() for truth in (best, own)) <= plan.error_bound
        assert abs(exact(x) @ best @ exact(x) + constant - Fraction(plan.value(x, t))) <= plan.value_bound(x, t)
    assert plan.error_bound <= 1e-10 * abs(plan.P).max()


def test_a_long_horizon_approaches_the_stationary_solution():
    model = sj.LQR(**CART)
    plan, solution = sj.solve_horizon(model, 6000), sj.solve(model)
    assert abs(plan.P[0] - solution.P).max() <= plan.error_bound + solution.error_bound < 1e-9
    assert sj.solve_horizon(model, 3, final=solution).K[0] == pytest.approx(solution.K)
    assert sj.solve_horizon(model, 0, final=2).value([1, 1]) == 4


def test_a_free_unstable_mode_costs_nothing_over_any_horizon():
    plan = sj.solve_horizon(sj.LQR(2, 1, 0, 1), 2000)
    assert plan.error_bound == 0 and not plan.P.any()


def test_costs_may_die_out_below_the_smallest_float():
    plan = sj.solve_horizon(sj.LQR([[0.5, 0.1], [0, 0.9]], [0, 1], 0, 1), 12_000, final=1)
    assert plan.error_bound < 1e-13 and abs(plan.P[0]).max() < 1e-300


def test_a_bound_that_says_nothing_is_refused():
    with pytest.raises(sj.AccuracyError, match="unstable mode costs nothing"):
        sj.solve_horizon(sj.LQR(2 * np.eye(2), [1, 1], np.ones((2, 2)), 1), 60)


def test_undiscounted_noise_has_an_average_cost_and_an_infinite_total():
    solution = sj.solve(sj.LQR(2, 1, 0, 1, noise=0.5))
    assert solution.noise_cost == pytest.approx(1.5) and solution.value(1) == math.inf


def test_simulated_costs_agree_with_the_value():
    model = random_model(2, gamma=0.8, noise=np.ones((4, 4)))
    start, plan = [1, -1, 0, 2], sj.solve_horizon(model, 4, final=3)
    for policy, steps in ((sj.solve(model), 80), (plan, None)):
        returns = sj.simulate(model, start, steps, 4000, policy, seed=1).returns
        assert abs(returns.mean() - policy.value(start)) < 4 * returns.std() / math.sqrt(4000)


def test_every_form_of_policy_gives_the_same_path():
    model = sj.LQR(**CART, noise=0.01)
    solution = sj.solve(model)
    runs = [sj.simulate(model, [1, 0], 9, 2, each, 3) for each in (None, solution, solution.K, solution.action)]
    for run in runs:
        assert run.states == pytest.approx(runs[0].states)
    frame = runs[0].to_polars()
    assert frame.columns == ["episode", "step", "x0", "x1", "u0", "cost"] and frame["cost"].null_count() == 2
    assert frame["x1"].to_list() == runs[0].states[..., 1].ravel().tolist()


def test_a_changing_system_is_simulated_as_it_was_solved():
    models = [random_model(seed) for seed in range(5)]
    plan = sj.solve_horizon(models, 5, final=1)
    assert sj.simulate(models[0], [1, 2, 3, 4], policy=plan).returns == pytest.approx([plan.value([1, 2, 3, 4])])


def test_balls_hold_exact_products():
    rng = np.random.default_rng(0)
    for scale in (0, 8, 170):
        a, b, c = rng.normal(size=(3, 5, 5)) * 10.0 ** rng.integers(-scale, 1, size=(3, 5, 5))
        truth = (exact(a) @ exact(b) - exact(c)) * Fraction(0.3) @ exact(a).T
        for lift in (Ball.of, Dyadic.of):
            ball = ((lift(a) @ lift(b) - lift(c)) * 0.3 @ lift(a).T).ball()
            assert (abs(truth - exact(ball.middle)) <= exact(ball.radius)).all()


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda: sj.solve(sj.LQR(2, 0, 1, 1)), "cannot be stabilised.*gamma below 0.25"),
        (lambda: sj.solve(sj.LQR(2, 0, 0, 1)), "cannot be stabilised"),
        (lambda: sj.solve(sj.LQR(2 * np.eye(2), [1, 1], 1, 1)), "cannot be stabilised"),
        (lambda: sj.solve(sj.LQR([[0.5, 1], [0, 1]], [1, 0], 1, 1)), "cannot be stabilised"),
        (lambda: sj.solve(sj.LQR(1, 1, 0, 1)), "neither decays nor costs"),
        (lambda: sj.solve(sj.LQR(0.9, 1, -1, -1)), "costs, not rewards"),
        (lambda: sj.solve(sj.LQR(0.9, 1, -1, 1)), "costs, not rewards"),
        (lambda: sj.solve(sj.LQR(0.5, 0, 1, 0)), "R is singular"),
        (lambda: sj.solve(sj.LQR(**CART), exact=True), "exact= does not apply"),
        (lambda: sj.LQR([[1, 2]], 1, 1, 1), "square"),
        (lambda: sj.LQR(np.eye(2), [[1, 0]], 1, 1), r"B has shape \(1, 2\)"),
        (lambda: sj.LQR(np.eye(2), [1, 0], [[1, 1], [0, 1]], 1), "Q is not symmetric"),
        (lambda: sj.LQR(np.eye(2), [1, 0], 1, np.eye(2)), r"R has shape \(2, 2\)"),
        (lambda: sj.LQR([[1, np.nan], [0, 1]], [1, 0], 1, 1), r"A\[0, 1\] is nan"),
        (lambda: sj.LQR(1, 1, 1, 1, noise=-1), "covariance"),
        (lambda: sj.LQR(1, 1, 1, 1, gamma=2), "gamma is 2"),
        (lambda: sj.solve_horizon(sj.LQR(2, 0, 1, 1), 600), "overflows"),
        (lambda: sj.solve_horizon(sj.LQR(1, 1, 1, 0), 3), "At step 2"),
        (lambda: sj.solve_horizon(sj.LQR(1, 1, 1, 1), 10**9), "at most"),
        (lambda: sj.simulate(sj.LQR(**CART), [1, 0]), "steps="),
        (lambda: sj.simulate(sj.LQR(**CART), [1, 0, 0], 5), "start has shape"),
        (lambda: sj.simulate(sj.LQR(9, 1, 1, 1), 1, 500, policy=0), "unstable"),
        (lambda: sj.solve_average(sj.LQR(**CART)), "LQR"),
        (lambda: sj.save(sj.LQR(**CART), "cart.json"), "LQR"),
    ],
)
def test_refusals_name_the_cause(call, words):
    with pytest.raises(sj.ModelError, match=words):
        call()


def test_a_bound_beyond_float64_is_refused():
    with pytest.raises(sj.AccuracyError, match="larger tol"):
        sj.solve(sj.LQR(**CART), tol=1e-30)


def test_check_reports_a_system_that_cannot_be_stabilised():
    assert sj.check(sj.LQR(**CART)).ok and sj.check(sj.LQR(2, 0, 1, 1), gamma=0.2).ok
    assert "stabilised" in sj.check(sj.LQR(2, 0, 1, 1)).findings[0].message


def test_a_horizon_takes_a_function_of_the_step():
    """x' = x + u with Q = 1 and R = t + 1: P is 1 at the end, then 1 + 2/3, then 1 + 5/8."""
    asked = []
    plan = sj.solve_horizon(lambda t: asked.append(t) or sj.LQR(1, 1, 1, t + 1), 2, final=1)
    assert asked == [0, 1]
    assert [value(1) for value in plan.values] == pytest.approx([13 / 8, 5 / 3, 1])
    assert [control(1).item() for control in plan.policy] == pytest.approx([-5 / 8, -1 / 3])
    assert sj.simulate(plan.model, 1, policy=plan.policy).returns == pytest.approx([13 / 8])
    assert sj.solve(sj.LQR(2, 1, 0, 1)).policy(2) == pytest.approx([-3])


@pytest.mark.parametrize("seed", range(4))
def test_the_short_proof_covers_a_cost_matrix_that_is_off(seed):
    model = random_model(seed, n=2, m=1)
    solution, rng = sj.solve(model), np.random.default_rng(seed)
    noise = rng.normal(size=(2, 2)) * 1e-8
    P, K = solution.P + noise + noise.T, solution.K + rng.normal(size=(1, 2)) * 1e-5
    share = relative_error(model, K, P, P)
    assert share < 1e-3
    for truth in (solution.P, cost_of(model, exact(K)).astype(float)):
        assert abs(np.linalg.eigvals(np.linalg.solve(P, truth)) - 1).max() <= share


def test_a_settled_horizon_is_copied_within_its_bound():
    model = random_model(0, n=2, m=1, gamma=1)
    plan, limit = sj.solve_horizon(model, 200_000), sj.solve(model, tol=1e-13)
    assert abs(plan.P[:-1000] - limit.P).max() <= plan.spread[0].diagonal().max() + 1e-13 <= 1e-9


@pytest.mark.parametrize("gap", [0, 1e-17, -1e-16, -1e-9])
def test_a_matrix_that_is_barely_not_definite_is_not_proven_so(gap):
    assert not positive(Ball.of(np.array([[3, 3], [3, 3 + 3 * gap]])))
    assert not positive(Ball(np.array([[1, 0.9], [0.9, 1]]), np.array([[0, 0.1], [0.1, 0]])))
