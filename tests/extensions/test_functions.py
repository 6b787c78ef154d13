"""Models given by functions, finite and infinite."""

import functools
import itertools
import math
import pickle
from fractions import Fraction

import numpy as np
import pytest

import sojourn as sj


def queue(gamma=0.95, room=math.inf, dearest=math.inf, sign=1, **options):
    """M/M/1 admission control: an admitted job pays 20, and each one waiting costs 1 a step."""

    def step(n, action):
        cost = min(n, dearest)
        admits = action == "admit" and n < room
        yield n + admits, 0.45, sign * (20 * admits - cost)
        yield max(n - 1, 0), 0.55, -sign * cost

    return sj.MDP.from_function(0, lambda n: ("admit", "reject"), step, gamma, **options)


def walk(n):
    return [(n + 1, 0.5, 1), (n - 1, 0.5, 1)]


@pytest.mark.parametrize(
    ("gamma", "dearest", "limits"), [(0.95, 8, (-8, 20)), (0.999, 3, (-3, 20)), (0.99, math.inf, (-math.inf, 20))]
)
def test_a_long_finite_queue_confirms_the_bound(gamma, dearest, limits):
    solution = sj.solve(queue(gamma, dearest=dearest, reward_range=limits))
    finite = queue(gamma, room=3000, dearest=dearest)
    truth = sj.solve(finite, tol=1e-9)
    assert 0 in solution.states and solution.error_bound <= 1e-8 * abs(solution[0])
    earned = sj.evaluate(finite, lambda n: solution.policy.get(n) or "admit", tol=1e-9)
    for values in (truth, earned):
        assert all(abs(solution[n] - values[n]) <= solution.error_bound + 1e-9 for n in solution.states)
        assert all(solution.lower[n] - 1e-9 <= values[n] <= solution.upper[n] + 1e-9 for n in solution.lower.labels)
    assert solution[0, "admit"] == pytest.approx(truth[0, "admit"])


@pytest.mark.parametrize("limits", [(-1e9, 1), (-1e15, 1), (-1e12, 1e12)])
def test_a_very_wide_range_costs_no_accuracy(limits):
    model = sj.MRP.from_function(0, lambda n: [(n + 1, 0.5, -n), (0, 0.5, 0)], 0.75, reward_range=limits)
    solution = sj.solve(model)
    assert abs(Fraction(solution[0]) + Fraction(6, 5)) <= solution.error_bound <= 1.2e-8
    assert sj.solve(queue(reward_range=(limits[0], 1e3)))[0] == pytest.approx(sj.solve(queue(room=99))[0])


@pytest.mark.parametrize("seed", range(8))
def test_bounds_hold_on_random_models_that_drift(seed):
    def step(n, a):
        rng = np.random.default_rng([seed, n, a])
        return zip(
            np.clip(n + rng.integers(-9, 14, 3), 0, 900).tolist(),
            rng.dirichlet([1] * 3),
            rng.uniform(-1, 2, 3),
            strict=True,
        )

    step, options = functools.cache(lambda n, a, step=step: list(step(n, a))), {"sense": ["max", "min"][seed % 2]}
    solution = sj.solve(sj.MDP.from_function(0, 2, step, 0.9, reward_range=(-1, 2), **options), tol=1e-3)
    finite = sj.MDP.from_function(0, 2, step, 0.9, **options)
    for values in (sj.solve(finite), sj.evaluate(finite, lambda n: solution.policy.get(n) or 0)):
        slack = values.error_bound
        assert all(solution.lower[n] - slack <= values[n] <= solution.upper[n] + slack for n in solution.lower.labels)
        assert abs(values[0] - solution[0]) <= solution.error_bound + slack <= 1.01e-3


def test_costs_mirror_rewards():
    gains = sj.solve(queue(reward_range=(-math.inf, 20)))
    costs = sj.solve(queue(sign=-1, sense="min", reward_range=(-20, math.inf)))
    assert costs[0] == -gains[0] and costs.upper[7] == -gains.lower[7] and costs.policy == gains.policy


@pytest.mark.parametrize("tol", [1e-2, 1e-6, 1e-11])
def test_a_walk_on_the_integers_has_its_closed_form(tol):
    model = sj.MRP.from_function(0, lambda n: [(n + 1, 0.5, n == 0), (n - 1, 0.5, n == 0)], 0.999, reward_range=(0, 1))
    solution = sj.solve(model, tol=tol * 10)
    assert abs(solution[0] - 1 / math.sqrt(1 - 0.999**2)) <= solution.error_bound + 1e-12
    assert solution.error_bound <= tol * 10 and solution.policy is None


def test_a_distant_prize_behind_one_of_many_doors_is_found():
    def step(state, door):
        return [((door, state[1] + 1), 1, float(door == 17 and state[1] >= 400))]

    model = sj.MDP.from_function((0, 0), lambda s: [s[0]] if s[1] else range(30), step, 0.99, reward_range=(0, 1))
    solution = sj.solve(model, tol=1e-4)
    assert abs(solution[0, 0] - 0.99**400 / 0.01) <= solution.error_bound and solution.policy[0, 0] == 17


def test_ending_counts_as_a_reward_of_zero():
    model = sj.MRP.from_function(0, lambda n: [(n + 1, 1, 1)], 0.999, terminal=lambda n: n == 700, reward_range=(1, 1))
    solution = sj.solve(model)
    assert abs(solution[0] - (1 - 0.999**700) / 0.001) <= solution.error_bound + 1e-10 and solution[700] == 0


def test_a_state_outside_the_bound_is_refused_with_a_way_to_get_it():
    model = queue(dearest=8, reward_range=(-8, 20))
    with pytest.raises(KeyError, match=r"replace\(start=\[5000\]\)"):
        sj.solve(model)[5000]
    assert sj.solve(model.replace(start=[5000]))[5000] == pytest.approx((0.45 * 20 - 8) / 0.05)


def test_a_finite_model_is_the_one_that_its_transitions_give():
    rng = np.random.default_rng(0)
    table = {
        (s, a): [
            (int(t), p, float(rng.normal())) for t, p in zip(rng.integers(0, 5000, 3), (0.5, 0.3, 0.2), strict=True)
        ]
        for s in range(5000)
        for a in (2, 1)
    }
    model = sj.MDP.from_function(77, [2, 1], lambda s, a: table[s, a], 0.9)
    rows = [(*pair, *outcome) for pair, outcomes in table.items() if pair[0] in model.states for outcome in outcomes]
    other = sj.MDP.from_transitions(rows, 0.9)
    assert type(model) is sj.MDP and model.states == other.states and model.actions == other.actions
    assert (model.P != other.P).nnz == 0 and (model.r == other.r).all()
    assert model.start[model.states.index(77)] == 1


def test_other_calls_take_a_finite_model():
    def step(n):
        return [(min(n + 1, 30), 0.25, n), (max(n - 1, 0), 0.75, n)]

    assert sj.solve_average(sj.MRP.from_function(0, step)).gain == pytest.approx(0.5)


def test_fractions_stay_exact():
    third = Fraction(1, 3)
    model = sj.MRP.from_function(1, lambda n: [(n + 1, third, n == 2), (n - 1, 2 * third, 0)], 1, terminal=(0, 3))
    assert sj.solve(model, exact=True)[1] == Fraction(1, 7)


def test_what_cannot_happen_finds_no_state():
    def step(n, a):
        return [(n + a, 1, -math.inf if abs(n + a) > 2 else 0), (n + 100, 0, 5)]

    model = sj.MDP.from_function(0, [-1, 1], step, 0.5)
    assert model.states == [-2, -1, 0, 1, 2] and model.actions_in(2) == [-1]


def test_labels_of_any_kind_keep_their_order():
    moves = {(0, 0): "hall", "hall": frozenset("a"), frozenset("a"): (1, 1)}
    model = sj.MRP.from_function((0, 0), lambda s: [(moves[s], 1, 2)], 1, terminal=(1, 1))
    assert model.states == [*moves, (1, 1)] and sj.solve(model)[0, 0] == 6
    backwards = list(model.states)[::-1]
    again = sj.MRP.from_function((0, 0), lambda s: [(moves[s], 1, 2)], 1, terminal=(1, 1), states=backwards)
    assert sj.solve(again).values.tolist() == [0, 2, 4, 6]


def test_an_error_in_a_callback_is_the_users_own():
    with pytest.raises(ZeroDivisionError) as caught:
        sj.MDP.from_function(2, ["down"], lambda n, a: [(n - 1, 1, 1 / n)], 0.9)
    assert caught.value.__notes__ == ["Raised by step(0, 'down')."]


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda: queue(max_states=500), "max_states=500.*reward_range"),
        (lambda: queue(1, max_states=500, reward_range=(-1e9, 20)), "gamma below 1"),
        (lambda: sj.solve(queue(reward_range=(-8, 20))), r"step\(9, 'admit'\) pays -9, outside"),
        (lambda: queue(reward_range=(0, 1)), "pays 20, outside"),
        (lambda: queue(reward_range=(1, 0)), r"Give \(low, high\)"),
        (lambda: queue(reward_range=(0, math.inf)), "finite upper end"),
        (lambda: sj.solve(sj.MRP.from_function(0, walk, 0.9999, reward_range=(0, 2), max_states=99)), "bound at the"),
        (lambda: sj.solve(sj.MRP.from_function(0, walk, 0.9, reward_range=(-np.inf, 2), max_states=600)), "infinite"),
        (lambda: sj.MRP.from_function(0, lambda n: [(0, 0.5, 1)], 0.9), "state 0 sum to 0.5"),
        (lambda: sj.MRP.from_function(0, lambda n: [(1, 0.5, 1)], 0.9, reward_range=(0, 1)), "state 0 sum to 0.5"),
        (lambda: sj.MRP.from_function(0, lambda n: [(0, 1)], 0.9), r"step\(0\) cannot be read"),
        (lambda: sj.MRP.from_function(0, lambda n: (0, 1, 0), 0.9), r"step\(0\) cannot be read"),
        (lambda: sj.MRP.from_function(0, lambda n: [([0], 1, 0)], 0.9), "hashable"),
        (lambda: sj.MRP.from_function(0, lambda n: [(0, 1, None)], 0.9), "reward from step is None"),
        (lambda: sj.MRP.from_function(0, lambda n: [(0, 1, math.nan)], 0.9), "NaN"),
        (lambda: sj.MRP.from_function(0, lambda n: [], 0.9), "terminal="),
        (lambda: sj.MRP.from_function(0, lambda n: ((k, 0.0, 0) for k in itertools.count())), "without end"),
        (lambda: sj.MDP.from_function(0, lambda n: [], print, 0.9), "State 0 has no action.*terminal="),
        (lambda: sj.MDP.from_function(0, lambda n: None, print, 0.9), r"actions\(0\) cannot be read"),
        (lambda: queue(room=3, terminal=["full"]), "'full', which cannot be reached"),
        (lambda: sj.solve_average(queue(reward_range=(-math.inf, 20))), "InfiniteModel"),
        (lambda: sj.save(queue(reward_range=(-math.inf, 20)), "queue.json"), "InfiniteModel"),
    ],
)
def test_refusals_name_the_cause(call, words):
    with pytest.raises(sj.ModelError, match=words):
        call()


def test_a_bound_beyond_float64_is_refused():
    with pytest.raises(sj.AccuracyError, match="larger tol"):
        sj.solve(queue(dearest=8, reward_range=(-8, 20)), tol=1e-25)


def test_check_takes_an_infinite_model():
    model = queue(reward_range=(-math.inf, 20))
    assert sj.check(model).ok and not sj.check(model, gamma=1).ok and not sj.check(model, values=[1]).ok


def climb(n, action):
    return [(n + 1, 1, -1 if action == "slow" else 1)]


@pytest.mark.parametrize(("sense", "best"), [("max", ["fast", "brisk"]), ("min", ["slow"])])
def test_an_infinite_solution_lists_its_best_actions_and_can_be_pickled(sense, best):
    model = sj.MDP.from_function(0, ["slow", "fast", "brisk"], climb, 0.5, reward_range=(-1, 1), sense=sense)
    assert pickle.loads(pickle.dumps(sj.solve(model))).best_actions(0) == best
