"""Continuous problems on grids, against closed forms and SciPy's interpolation."""

import math
from itertools import pairwise

import numpy as np
import pytest
from scipy.interpolate import RegularGridInterpolator

import sojourn as sj
from sojourn.solvers import grids

LINE = np.linspace(-1, 1, 5)


def normal(sd, count):
    nodes, weights = np.polynomial.hermite_e.hermegauss(count)
    return sd * nodes, weights / weights.sum()


def regulator(nodes):
    def step(x, u, w):
        return 0.9 * x + u + w, x * x + u * u

    return sj.discretize(step, np.linspace(-3, 3, nodes), np.linspace(-2, 2, nodes), 0.9, normal(0.2, 3), sense="min")


def growth(nodes):
    def step(k, saved):
        return saved, np.where(saved < k**0.4, np.log(k**0.4 - saved), -np.inf)

    return sj.discretize(step, np.linspace(0.05, 0.5, nodes), np.linspace(0.051, 0.49, nodes + 3), 0.9)


def growth_value(k):
    return (math.log(1 - 0.36) + 0.36 / 0.64 * math.log(0.36)) / 0.1 + 0.4 / 0.64 * np.log(k)


def test_a_regulator_converges_to_the_closed_form():
    truth, x, errors = sj.solve(sj.LQR(0.9, 1, 1, 1, 0.9, noise=0.04)), np.linspace(-2.9, 2.9, 301), []
    for nodes in (21, 41, 81, 161):
        solution = sj.solve(regulator(nodes))
        errors.append(abs(solution.value(x) - truth.value(x)).max())
        assert nodes > 100 or errors[-1] <= solution.grid_error <= 4 * errors[-1]
    assert all(finer < coarser / 3 for coarser, finer in pairwise(errors)) and errors[-1] < 0.01
    assert solution.action(x) == pytest.approx(truth.action(x)[:, 0], abs=0.04) and solution.left_grid == 0


def test_log_growth_converges_to_the_closed_form():
    k, errors = np.linspace(0.05, 0.5, 200), []
    for nodes in (20, 80, 320):
        solution = sj.solve(growth(nodes))
        errors.append(abs(solution.value(k) - growth_value(k)).max())
    assert errors[1] < errors[0] / 8 and errors[2] < errors[1] / 8 and errors[2] < 2e-4
    assert solution.action(k) == pytest.approx(0.36 * k**0.4, abs=2e-3)
    assert errors[2] <= solution.grid_error <= 4 * errors[2]
    assert solution.grid_error_at(0.4) <= solution.grid_error


def test_a_grid_too_large_to_refine_is_compared_with_a_coarser_one(monkeypatch):
    monkeypatch.setattr(grids, "REFINED_TRANSITIONS", 100)
    solution, k = sj.solve(growth(40)), np.linspace(0.05, 0.5, 200)
    error = abs(solution.value(k) - growth_value(k)).max()
    assert error <= solution.grid_error <= 10 * error


@pytest.mark.parametrize("sizes", [(4, 3, 5), (14, 13, 15)])
def test_rows_interpolate_as_scipy_does(sizes):
    rng = np.random.default_rng(1)
    axes = [np.sort(rng.uniform(-1, 1, size)) for size in sizes]
    A, B, nodes, chances = (
        rng.normal(size=(3, 3)) / 2,
        rng.normal(size=(3, 2)) / 4,
        rng.normal(size=(2, 3)) / 9,
        [0.3, 0.7],
    )
    model = sj.discretize(
        lambda x, a, w: (A @ x + B @ a + w[:, None], x[0] * a[1] + w[2]),
        axes,
        [[-1, 1], [0.0, 0.5]],
        0.9,
        (nodes, chances),
    )
    v = rng.normal(size=sizes)
    x, a = np.repeat(list(model.states), 4, axis=0), np.tile(list(model.actions), (v.size, 1))
    following = x @ A.T + a @ B.T + nodes[:, None]
    clipped = np.clip(following, [axis[0] for axis in axes], [axis[-1] for axis in axes])
    assert model.P @ v.ravel() == pytest.approx(chances @ RegularGridInterpolator(axes, v)(clipped))
    assert model.outside == pytest.approx(chances @ (clipped != following).any(axis=-1))
    assert model.r == pytest.approx(x[:, 0] * a[:, 1] + chances @ nodes[:, 2])
    solution, points = sj.solve(model), clipped[0, :50]
    assert solution.value(points.T) == pytest.approx(
        RegularGridInterpolator(axes, solution.values.reshape(sizes))(points)
    )
    assert tuple(solution.action(model.states[7])) == solution.policy[model.states[7]]
    assert solution.action(points.T).shape == (2, 50)


def test_what_leaves_the_grid_is_reported():
    solution = sj.solve(sj.discretize(lambda x, a, w: (x + w, x), LINE, [0], 0.5, {0: 0.75, 0.5: 0.25}))
    assert solution.left_grid == 0.25 and solution.exits(1.0) == pytest.approx(0.5)
    assert "for the grid model" in repr(solution) and "leaves the grid" in repr(solution)


def test_terminal_points_end_the_process():
    def step(x, a):
        return x + np.where(a == "run", 0.5, 0.25), np.where(a == "run", 3, 1)

    model = sj.discretize(step, LINE, ["walk", "run"], 1, terminal=lambda x: x >= 1, sense="min", start=-0.75)
    solution = sj.solve(model)
    assert solution.values == pytest.approx([8, 6, 4, 2, 0]) and model.start.tolist() == [0.5, 0.5, 0, 0, 0]
    assert solution.action(0.1) == "walk" and solution.action(1.0) is None
    assert solution.action([0.1, 1.0]).tolist() == ["walk", None]
    assert len(model.outside) == len(model.r)


def test_whole_number_axes_are_not_refined():
    def step(x, a):
        return (x[0] / 2, 1 - x[1]), np.array([1.0, 2.0])[x[1].astype(int)] + a

    finer = sj.discretize(step, [LINE, [0, 1]], [0, 1], 0.9).refined()
    assert finer.shape == (9, 2) and finer.actions == [0, 1]
    assert sj.discretize(lambda x, a: (x / 2, x), range(5), [0.0, 1.0], 0.9).refined().shape == (9,)


def test_a_grid_model_is_an_ordinary_mdp(tmp_path):
    model = regulator(7)
    assert sj.solve(model.replace(gamma=0.5)).value(0.1) < sj.solve(model).value(0.1)
    assert type(model.replace(r=np.zeros(7))) is sj.MDP
    sj.save(model, tmp_path / "grid.sojourn")
    assert sj.solve(sj.load(tmp_path / "grid.sojourn")).values == pytest.approx(sj.solve(model).values)
    assert sj.evaluate(model, sj.solve(model).policy).values == pytest.approx(sj.solve(model).values)


def test_step_may_change_its_arguments():
    def step(x, a, w):
        x *= 0.5
        return x, 0

    assert sj.discretize(step, LINE, [0], 0.9, {0: 0.5, 1: 0.5}).P[[0]].toarray().tolist() == [[0, 1, 0, 0, 0]]


def stay(x, a, w=0):
    return x, 0


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda: sj.discretize(lambda x, a: (x, np.log(x)), LINE, [0], 0.9), "reward nan at x=-1.0 under action 0"),
        (lambda: sj.discretize(lambda x, a: (1 / x, 0), LINE, [0], 0.9), "not finite at x=0.0"),
        (lambda: sj.discretize(lambda x, a: (x, np.log(abs(x))), LINE, [0], 0.9), "No action is available at x=0.0"),
        (lambda: sj.discretize(lambda x, a: x, LINE, [0], 0.9), "must return"),
        (lambda: sj.discretize(lambda x, a: (x.T, 0), [LINE, LINE], [0], 0.9), "a row per variable"),
        (lambda: sj.discretize(stay, LINE[::-1], [0], 0.9), "increasing"),
        (lambda: sj.discretize(stay, [0.0], [0], 0.9), "two or more"),
        (lambda: sj.discretize(stay, np.meshgrid(LINE, LINE), [0], 0.9), "not as a mesh"),
        (lambda: sj.discretize(stay, [LINE, 3], [0], 0.9), "An axis of grid is 3"),
        (lambda: sj.discretize(stay, LINE, np.array(1.0), 0.9), "actions is"),
        (lambda: sj.discretize(stay, LINE, [], 0.9), "actions is"),
        (lambda: sj.discretize(stay, LINE, [1, 1], 0.9), "repeats"),
        (lambda: sj.discretize(stay, LINE, [0], 0.9, ([0, 1], [1, 1])), "sum to 2"),
        (lambda: sj.discretize(stay, LINE, [0], 0.9, [0, 1, 2]), "nodes, weights"),
        (lambda: sj.discretize(stay, [LINE] * 30, [0], 0.9), "the limit is"),
        (lambda: sj.solve(regulator(5)).value(3.5), r"3.5 lies outside the grid, which covers \[-3, 3\]"),
        (lambda: sj.solve(sj.discretize(stay, [LINE, LINE], [0], 0.9)).value([0, 0, 0]), "2 coordinates"),
    ],
)
def test_refusals_name_the_cause(call, words):
    with pytest.raises(sj.ModelError, match=words):
        call()


def drift(x, a):
    return x + a, -1


def test_an_end_that_no_node_stands_for_is_refused():
    axis = np.linspace(0, 1, 11)
    for terminal in (lambda x: x > 1, lambda x: (x > 1) | (x <= 0), lambda x: abs(x - 0.55) < 0.01):
        with pytest.raises(sj.ModelError, match=r"ends at x=.*Widen the grid"):
            sj.discretize(drift, axis, [0.25], 0.9, terminal=terminal)
    solution = sj.solve(sj.discretize(drift, axis, [0.25], 0.9, terminal=lambda x: x >= 0.75))
    assert solution.value([0.7, 0.76]) == pytest.approx([-1, 0])


def test_actions_and_shocks_are_not_misread():
    axis = np.linspace(0, 1, 3)
    for moves in ([(0, 1), (1, 0)], np.array([[0, 1], [1, 0], [-1, 0]])):
        with pytest.raises(sj.ModelError, match="moves or axes"):
            sj.discretize(drift, [axis, axis], moves, 0.9)
    assert len(sj.discretize(drift, [axis, axis], [(0, 1), (0, 1)], 0.9).actions) == 4
    with pytest.raises(sj.ModelError, match="mixes names and numbers"):
        sj.discretize(drift, axis, ["stay", 1], 0.9)
    with pytest.raises(sj.ModelError, match=r"dict\(shocks\)"):
        sj.discretize(lambda x, a, w: (x + w, 1), axis, [0], 0.9, [(-1, 0.5), (1, 0.5)], normalize=True)
    switch = sj.solve(sj.discretize(lambda x, on: (x, 4.0 * on * (1 - on) + ~on), axis, [True, False], 0.5))
    assert (switch.action(0.3), switch.value(0.3)) == (False, pytest.approx(2))
    assert switch.grid_error < 1e-6  # there is no half of a switch


def test_other_results_and_starts_may_lie_between_nodes():
    model = sj.discretize(lambda x, a: (x, x[0] + 2 * x[1]), [[0.0, 1], [0.0, 1]], [0], 0.5)
    assert model.interpolate(sj.evaluate(model, "uniform"), [0.25, 0.5]) == pytest.approx(2.5)
    assert model.interpolate(sj.solve_horizon(model, 2).values[0], [0.25, 0.5]) == pytest.approx(1.875)
    assert model.start_weights((0.25, 0)).tolist() == [0.75, 0, 0.25, 0]
    assert model.start_weights((1.0, 0.0)).tolist() == [0, 0, 1, 0]
    line = sj.discretize(lambda x, a: (x, x), [0.0, 1], [0], 0.5)
    assert sj.simulate(line, 0.25, 1, 4000, "uniform", seed=0).returns.mean() == pytest.approx(0.25, abs=0.03)
