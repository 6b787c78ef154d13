"""What the figures say, against numbers worked out here."""

import json
import math
import os
import subprocess
import sys
from collections import namedtuple

import numpy as np
import pytest
from gallery import cart, endless, gallery, gridworld, random_mdp

import sojourn as sj
from sojourn.models.labels import Labels
from sojourn.models.results import LabelledVector

P = np.array([[0.55, 0.40, 0.05], [0.15, 0.55, 0.30], [0.05, 0.10, 0.85]])
R = np.array([-1, 2, 5])
INVERSE = np.linalg.inv(np.eye(3) - 0.9 * P)
VALUES = INVERSE @ R
STUDY = sj.examples.study()


def named(figure, start):
    return next(trace for trace in figure.data if (trace.name or "").startswith(start))


def note(figure):
    return figure.layout.title.subtitle.text.replace("<br>", " ")


def test_every_result_has_a_small_default_figure_with_titled_axes():
    for name, thing in gallery().items():
        figure = sj.plot(thing)
        axes = (figure.layout.xaxis, figure.layout.yaxis)
        assert figure.layout.title.text and figure.data, name
        assert all(axis.title.text or axis.visible is False for axis in axes), name
        assert len(figure.to_json()) < 300_000, name


def test_the_graph_has_every_move_as_wide_as_it_is_likely():
    figure = sj.plot(STUDY)
    assert named(figure, "states").text == (
        "Review<br><b>\N{MINUS SIGN}1</b>",
        "Practice<br><b>2</b>",
        "Mastery<br><b>5</b>",
    )
    assert list(map(float, named(figure, "moves").text)) == P.ravel().tolist()
    widths = [shape.line.width for shape in figure.layout.shapes if "C" in shape.path]
    assert np.corrcoef(widths, P.ravel())[0, 1] == pytest.approx(1)


@pytest.mark.parametrize("direction", ["down", "right"])
def test_arrows_point_at_their_targets(direction):
    figure = sj.plot(STUDY, direction=direction)
    boxes = np.c_[named(figure, "states").x, named(figure, "states").y]
    heads = [shape.path for shape in figure.layout.shapes if shape.line.width == 0]
    tips = [np.array(path[1:].split("L")[0].split(","), float) for path in heads]
    assert [np.hypot(*(boxes - tip).T).argmin() for tip in tips] == [0, 1, 2] * 3


def test_the_graph_marks_the_chosen_actions():
    moves = named(sj.plot(sj.solve(sj.examples.student_mdp()), "graph"), "moves")
    marked = [
        text.split()[0] for text, colour in zip(moves.text, moves.textfont.color, strict=True) if colour == "#0072B2"
    ]
    assert marked == ["quit", "study", "study", "study"]


def test_a_near_certainty_is_not_shown_as_one():
    assert named(sj.plot(sj.MarkovChain([[0.99999, 0.00001], [0, 1]])), "moves").text[0] == "0.99999"


@pytest.mark.parametrize("model", [random_mdp(3000), random_mdp(25, 1, 25), random_mdp(4, 50), random_mdp(30, 2, 30)])
def test_no_graph_is_a_hairball(model):
    figure = sj.plot(model, "graph")
    assert len(named(figure, "states").text) <= 30 and len(named(figure, "moves").text) <= 100
    assert any(words in note(figure) for words in ("left out", "Not every", " of 3,000 states"))


def test_a_summary_has_the_extremes_and_counts_every_state():
    values = np.random.default_rng(0).normal(size=50_000)
    figure = sj.plot(LabelledVector(values, Labels(len(values))))
    assert figure.layout.yaxis.ticktext[0] == str(values.argmax())
    assert figure.layout.yaxis.ticktext[-1] == str(values.argmin())
    assert named(figure, "states").y.sum() == 50_000 and len(figure.to_json()) < 20_000


def test_intervals_are_the_estimates_own():
    fit = gallery()["estimate"]
    dots = sj.plot(fit).data[0]
    assert dots.x - dots.error_x.arrayminus == pytest.approx(fit.lower.values)
    assert dots.x + dots.error_x.array == pytest.approx(fit.upper.values)


def test_the_error_of_value_iteration_and_its_bound():
    figure = sj.plot(STUDY, "convergence", steps=40)
    errors = [abs(np.linalg.matrix_power(0.9 * P, k) @ VALUES).max() for k in range(41)]
    assert named(figure, "error").y == pytest.approx(errors)
    assert named(figure, "contraction").y == pytest.approx(VALUES.max() * 0.9 ** np.arange(41))
    assert named(sj.plot(sj.iterate(STUDY, steps=40)), "error").y == pytest.approx(errors[1:])
    assert 40 < len(named(sj.plot(sj.iterate(STUDY)), "error").y) < 200


@pytest.mark.parametrize("method", ["value_iteration", "gauss_seidel", "policy_iteration", "modified_policy_iteration"])
def test_no_bound_lies_under_the_error(method):
    error, *bounds = sj.plot(random_mdp(12), "convergence", method=method).data
    assert bounds and not any((bound.y < error.y * (1 - 1e-6)).any() for bound in bounds)


def test_values_and_condition_against_gamma():
    gammas = [0.9, 0, 0.5]
    matrices = [np.eye(3) - gamma * P for gamma in sorted(gammas)]
    assert named(sj.plot(sj.sweep(STUDY, gammas)), "Review").y == pytest.approx(
        [np.linalg.solve(m, R)[0] for m in matrices]
    )
    assert sj.plot(STUDY, "condition", gamma=gammas).data[0].y == pytest.approx(list(map(np.linalg.cond, matrices)))


def test_occupancy_stationary_and_cohort():
    assert sj.plot(STUDY, "occupancy").data[0].z == pytest.approx(INVERSE)
    assert sj.plot(STUDY, "occupancy", as_distribution=True).data[0].z == pytest.approx(INVERSE / 10)
    assert sj.plot(STUDY, "stationary").data[0].x == pytest.approx(np.linalg.matrix_power(P, 500)[0])
    trace = named(sj.plot(sj.cohort(STUDY, {"Review": 100}, 5)), "Mastery")
    assert trace.y == pytest.approx([100 * np.linalg.matrix_power(P, t)[0, 2] for t in range(6)])


def test_many_traces_still_add_up():
    figure = sj.plot(sj.distribution(random_mdp(40, 1), 0, 10))
    assert len(figure.data) == 7 and sum(trace.y for trace in figure.data) == pytest.approx(1)


def test_a_long_curve_keeps_its_oscillation():
    y = sj.plot(sj.distribution(sj.MarkovChain([[0, 1], [1, 0]]), 0, 20_000)).data[0].y
    assert len(y) <= 2000 and all(set(y[at : at + 4]) == {0, 1} for at in range(len(y) - 3))


def test_returns_and_the_running_mean():
    sample = sj.monte_carlo(STUDY, "Practice", 500, seed=0)
    histogram, running = sj.plot(sample), sj.plot(sample, "running_mean")
    assert histogram.data[0].y.sum() == 500 and named(histogram, "exact").x[0] == pytest.approx(VALUES[1])
    mean, band = named(running, "running"), named(running, "95%")
    assert mean.y == pytest.approx([sample.returns[:count].mean() for count in mean.x])
    assert sorted(band.y[band.x == 500]) == [sample.lower, sample.upper]


@pytest.mark.parametrize("reward", [0, 1e-300, 0.1, 1e300])
def test_returns_that_are_all_alike(reward):
    sample = sj.monte_carlo(sj.MRP([[1]], [reward], 0.5), 0, 20, seed=0)
    assert sj.plot(sample).data[0].y.tolist() == [20]
    assert named(sj.plot(sample, "running_mean"), "exact").y[0] == pytest.approx(2 * reward)


def test_learning_is_held_against_the_exact_values():
    run = sj.learn(STUDY, "td", 500, seed=0)
    begun = run.history.steps > 0
    assert sj.plot(run, "error").data[0].y == pytest.approx(abs(run.history.values - VALUES).max(axis=1)[begun])
    assert named(sj.plot(run), "exact").y[0] == pytest.approx(VALUES[0])


@pytest.mark.parametrize("label", [lambda row, column: (row, column), lambda row, column: (column, 2 - row)])
def test_arrows_on_a_map_point_as_the_actions_are_named(label):
    solution = sj.solve(gridworld(label=label))
    figure = sj.plot(solution)
    cells, turned = named(figure, "cells"), figure.layout.xaxis.title.text == "x"
    assert turned == (label(0, 1) != (0, 1)) == (figure.layout.yaxis.range[0] < figure.layout.yaxis.range[1])
    for x, y, text in zip(cells.x, cells.y, cells.text, strict=True):
        assert text[0] == {"up": "↑", "right": "→", None: "<"}[solution.policy[(x, y) if turned else (y, x)]]


def test_diagonal_moves_have_diagonal_arrows():
    moves = {"↖": (-1, -1), "↗": (-1, 1), "↙": (1, -1), "↘": (1, 1)}

    def step(cell, action):
        yield tuple(np.clip(np.add(cell, moves[action]), 0, 4).tolist()), 1, cell == (1, 2)

    solution = sj.solve(sj.MDP.from_function((0, 0), lambda cell: moves, step, gamma=0.9))
    cells = named(sj.plot(solution), "cells")
    assert [text[0] for text in cells.text] == [solution.policy[y, x] for x, y in zip(cells.x, cells.y, strict=True)]


def test_arrows_follow_a_winding_track():
    track = [(0, 0), (0, 1), (0, 2), (1, 2), (1, 1), (1, 0), (2, 0), (2, 1), (2, 2)]
    rows = [(track[at], "forward", track[at + 1], 1, -1) for at in range(8)]
    rows += [(track[at], "back", track[at - 1], 1, -1) for at in range(1, 8)]
    cells = named(sj.plot(sj.solve(sj.MDP.from_transitions(rows, 1, terminal=[(2, 2)]))), "cells")
    assert "".join(text[0] for text in cells.text[:8]) == "→→↓↓←←→→"


def test_wind_does_not_bend_the_arrows():
    moves, wind = {"↑": (-1, 0), "↓": (1, 0), "←": (0, -1), "→": (0, 1)}, [0, 0, 0, 1, 1, 1, 2, 2, 1, 0]

    def step(cell, action):
        target = np.clip(np.add(cell, moves[action]) - [wind[cell[1]], 0], 0, [6, 9])
        yield tuple(target.tolist()), 1, cell == (3, 7)

    solution = sj.solve(sj.MDP.from_function((3, 0), lambda cell: moves, step, gamma=0.9))
    cells = named(sj.plot(solution), "cells")
    assert [text[0] for text in cells.text] == [solution.policy[y, x] for x, y in zip(cells.x, cells.y, strict=True)]


def test_an_evaluated_policy_is_kept_across_discounts():
    mdp = sj.MDP([[[1], [1]]], [[1, 3]], 0.9)
    figure = sj.plot(sj.evaluate(mdp, "uniform"), "gamma", gamma=[0, 0.5])
    assert figure.data[0].y == pytest.approx([2, 4]) and "same policy" in note(figure)
    assert sj.plot(mdp, "gamma", gamma=[0, 0.5]).data[0].y == pytest.approx([3, 6])


def test_long_labels_that_differ_in_the_middle_are_told_apart():
    names = [f"Wear of the machine at level {level} on the main bearing" for level in range(3)]
    model = sj.MRP(P, R, 0.9, names)
    matrix, curves = sj.plot(model, "matrix").layout, sj.plot(model, "traces").data
    for shown in (matrix.xaxis.ticktext, matrix.yaxis.ticktext, [curve.name for curve in curves]):
        assert [text[:2] for text in shown] == ["…0", "…1", "…2"]


def test_long_actions_that_differ_in_the_middle_are_told_apart():
    orders = [f"Order a total of {count} units of stock" for count in (10, 20)]
    solution = sj.solve(sj.MDP([[[0, 1], [0, 1]], [[1, 0], [1, 0]]], np.eye(2), 0.5, actions=orders))
    column = sj.plot(solution).layout.yaxis2.ticktext
    captions = named(sj.plot(solution, "graph"), "moves").text
    assert "…10 " in column[0] and "…20 " in column[1]
    assert [caption[:3] for caption in captions] == ["…10", "…20"] * 2


def test_the_occupancy_takes_gamma_as_a_fraction():
    figure = sj.plot(STUDY.replace(gamma=0.5), "occupancy", gamma="9/10")
    assert figure.data[0].z == pytest.approx(INVERSE) and "0.9" in note(figure)


def test_costs_are_called_costs_against_the_discount():
    layout = sj.plot(sj.MDP([[[1], [1]]], [[1, 3]], 0.9, sense="min"), "gamma").layout
    assert (layout.title.text, layout.yaxis.title.text) == ("Optimal costs against the discount", "Cost")


def test_a_slippery_lake_takes_a_shape():
    gymnasium = pytest.importorskip("gymnasium")
    solution = sj.solve(sj.MDP.from_gymnasium(gymnasium.make("FrozenLake-v1"), 0.99))
    figure = sj.plot(solution, "map", shape=(4, 4))
    assert figure.data[0].z.ravel() == pytest.approx(solution.values[:16])
    for state, text in enumerate(named(figure, "cells").text):
        assert solution.policy[state] is None or text[0] == "←↓→↑"[solution.policy[state]]


def test_a_surface_has_its_axes_the_right_way_round():
    solution = sj.solve(cart())
    surface = sj.plot(solution).data[0]
    assert surface.type == "surface" and surface.z[2, 5] == pytest.approx(solution.value([surface.x[5], surface.y[2]]))


def test_the_best_alpha_vector_is_marked_by_its_action():
    plans = gallery()["plans"]
    for action in ("listen", "open-left", "open-right"):
        trace = named(sj.plot(plans), action)
        x, y = (each[np.isfinite(trace.y)][5] for each in (trace.x, trace.y))
        assert (plans.action([x, 1 - x]), plans.value([x, 1 - x])) == (action, pytest.approx(y))


def test_a_regulator_follows_its_closed_loop():
    solution = sj.solve(gallery()["lqr"])
    path = [np.linalg.matrix_power(solution.closed_loop, t)[0] @ [2, 0] for t in range(6)]
    assert named(sj.plot(solution, start=[2, 0], steps=5), "x[0]").y == pytest.approx(path)


def test_infinite_values_are_shown_as_such():
    solution = sj.solve(endless())
    assert sj.plot(solution).layout.yaxis2.ticktext[:2] == ("<b>∞</b>", "<b>\N{MINUS SIGN}∞</b>")
    assert named(sj.plot(solution, "graph"), "states").text[0] == "up<br><b>∞</b>"
    assert "∞ in 1 state" in note(sj.plot(solution, "summary"))
    assert named(sj.plot(sj.sweep(endless(), [0.5, 1])), "∞").x.tolist() == [1]
    assert np.nansum(named(sj.plot(sj.occupancy(endless())), "∞").z) == 4


def test_labels_that_print_alike_keep_their_own_rows():
    figure = sj.plot(sj.solve(sj.MRP(np.eye(3), [1, 2, 3], 0, states=[1, "1", "2024-01-01"])))
    assert figure.data[0].y.tolist() == [0, 1, 2] and figure.layout.yaxis.ticktext == ("1", "1", "2024-01-01")


@pytest.mark.parametrize("r", [[0, 0], [1e308, -1e308], [1e-310, 0], [1, 1 + 1e-15]])
def test_extreme_numbers_draw(r):
    solution = sj.solve(sj.MRP(np.eye(2), r, 0))
    for kind in ("values", "summary", "graph", "curve", "matrix"):
        layout = json.loads(sj.plot(solution, kind).to_json())["layout"]
        assert all(map(math.isfinite, layout["xaxis"].get("range", [])))


def test_an_unknown_kind_lists_those_that_apply():
    with pytest.raises(sj.ModelError, match=r"'pie'.*'returns', 'running_mean'\.$"):
        sj.plot(gallery()["sample"], "pie")
    assert "values" in sj.plot_kinds(STUDY) and not {"values", "map"} & set(sj.plot_kinds(gallery()["chain"]))


@pytest.mark.parametrize(
    ("thing", "kind", "options", "message"),
    [
        (P, None, {}, "ndarray has no figure"),
        (P.tolist(), None, {}, "MarkovChain"),
        ([], None, {}, "no figure"),
        (STUDY, ["graph"], {}, "choose from 'graph'"),
        (STUDY, None, {"colour": 1}, "no option 'colour'. It takes values"),
        (STUDY, None, {"direction": "up"}, "'down' or 'right'"),
        (STUDY, None, {"values": [1, 2, 3]}, "result over this model's states"),
        (STUDY, "values", {"states": ["Reveiw"]}, "Did you mean 'Review'"),
        (STUDY, "values", {"states": []}, "room for 1 to"),
        (STUDY, "convergence", {"steps": 0}, "whole number"),
        (STUDY, "condition", {"gamma": []}, "list of"),
        (STUDY.replace(gamma=None), "values", {}, "gamma"),
        (random_mdp(6), "map", {"shape": (2, 2)}, "4 cells, and there are 6 states"),
        (random_mdp(6), "map", {}, "Give shape="),
    ],
)
def test_bad_input_is_named(thing, kind, options, message):
    with pytest.raises(sj.ModelError, match=message):
        sj.plot(thing, kind, **options)


def test_a_graph_needs_no_programs_and_prints_nothing():
    probe = (
        "import sys, sojourn as sj; sj.plot(sj.examples.student()); assert not {'numba', 'polars'} & set(sys.modules)"
    )
    run = subprocess.run([sys.executable, "-c", probe], capture_output=True, env=os.environ | {"PATH": ""})
    assert (run.returncode, run.stdout, run.stderr) == (0, b"", b"")


def test_a_model_too_dense_for_a_whole_graph_shows_its_matrix():
    model = random_mdp(12, 1, 12)
    assert sj.plot(model).data[0].z == pytest.approx(model.P.toarray())


def test_every_kind_of_the_smallest_results_draws():
    ended = sj.MDP([[[1]]], [[0]], 0.5, terminal=[0])
    results = [sj.solve(ended), sj.solve_horizon(ended, 2), sj.cohort(STUDY, "Review", 0), sj.LQR(1, 1, 1, 1)]
    results += [sj.monte_carlo(STUDY, "Review", 1, seed=0), sj.simulate(sj.examples.student(), "Sleep")]
    assert all(sj.plot(result, kind).layout.title.text for result in results for kind in sj.plot_kinds(result))


@pytest.mark.parametrize("kind", ["returns", "graph"])
def test_a_figure_does_not_start_in_a_terminal_state(kind):
    chain = sj.MRP(np.eye(40, k=-1) + np.diag(np.arange(40) == 0), np.arange(40), 0.9, terminal=[0])
    assert "from 1." in sj.plot(chain, kind).layout.title.subtitle.text


def test_pairs_too_large_for_a_grid_are_plain_labels():
    cells = [(10**400, 0), (0, 0), (0, 1), (1, 0), (1, 1)]
    assert sj.plot(sj.solve(sj.MRP(np.eye(5), range(5), 0.5, states=cells))).data[0].z.tolist() == [[2, 4], [6, 8]]


def test_the_frontier_joins_the_strategies_that_are_not_dominated():
    frontier, beaten = sj.plot(gallery()["treatments"]).data
    assert (frontier.x.tolist(), frontier.y.tolist()) == ([1, 3, 4], [100, 300, 500])
    assert frontier.text[1] == "&lt;b&gt;drug&lt;/b&gt;" and "ICER 200" in frontier.hovertext[2]
    assert beaten.text == ("dear",) and "dominated" in beaten.hovertext[0]


def test_a_learner_is_not_blamed_for_states_that_cannot_occur():
    model = sj.MRP([[1, 0], [0, 1]], [1, 100], 0.5, start=0)
    assert np.nanmin(sj.plot(sj.learn(model, "td", 2000, seed=0), "error").data[0].y) < 1


def test_sarsa_under_a_given_policy_is_held_against_that_policy():
    day = sj.examples.student_mdp()
    run = sj.learn(day, "expected_sarsa", 3000, policy="uniform", seed=0)
    error = abs(run.values - sj.evaluate(day, "uniform").values).max()
    assert sj.plot(run, "error").data[0].y[-1] == pytest.approx(error)


def test_a_named_tuple_names_the_axes_of_a_map():
    Stock = namedtuple("Stock", "shop depot")
    for label, titles in ((Stock, ("depot", "shop")), (lambda *cell: cell, ("Column", "Row"))):
        states = [label(shop, depot) for shop in range(2) for depot in range(3)]
        drawn = sj.plot(sj.solve(sj.MRP(np.eye(6), range(6), 0.5, states=states)))
        assert (drawn.layout.xaxis.title.text, drawn.layout.yaxis.title.text) == titles
        assert drawn.data[0].z.shape == (2, 3)
