"""The iterates are the textbook's, and each one's bound holds against a rational oracle."""

import itertools
import math
import pickle
import random

import numpy as np
import pytest
from oracle import optimal_values, policy_values, table_of, within

import sojourn as sj

METHODS = ["value_iteration", "gauss_seidel", "policy_iteration", "modified_policy_iteration"]


def random_rows(rng):
    n, rewards = rng.randint(2, 4), rng.choice([[0, 0, 1], [0, -1, -2], [0, 0, -3, -1, 1], [1e9, -1e9, 1e-3, 0]])
    rows = [(0, 0, 0, 1, 0)]
    for state in range(1, n):
        for action in range(rng.randint(1, 3)):
            reward = rng.choice(rewards)
            rows += [(state, action, rng.randrange(n), p, reward) for p in rng.choice([[1], [0.3, 0.7]])]
    return rows


@pytest.mark.parametrize("method", METHODS)
def test_every_bound_covers_the_optimum_and_the_policy(method):
    bounded = 0
    for seed in range(60):
        rng = random.Random(f"{method}{seed}")
        rows, gamma, sense = random_rows(rng), rng.choice([0, 0.5, 0.999, 1, 1]), rng.choice(["max", "min"])
        table, model = table_of(rows), sj.MDP.from_transitions(rows, gamma, sense=sense)
        true, undefined = optimal_values(table, gamma, sense)
        if undefined and method == "policy_iteration":
            continue
        start = rng.choice([None, [0, *(rng.uniform(-5, 5) for _ in true[1:])]])
        for step in sj.iterate(model, method, start, steps=12):
            assert gamma == 1 or step.error_bound < math.inf, seed
            if step.error_bound < math.inf:
                bounded += gamma == 1
                assert within(step.values, true, step.error_bound), seed
                assert within(step.values, policy_values(table, step.policy, gamma), step.error_bound), seed
        if method == "policy_iteration":
            assert step.values.tolist() == pytest.approx(true, rel=1e-7, abs=step.error_bound), seed
            assert step.error_bound <= 1e-6 * max(abs(value) for value in [*true, 1] if abs(value) < math.inf), seed
    assert bounded > 10


@pytest.mark.parametrize("sense", ["max", "min"])
def test_iterates_are_those_of_plain_loops(sense):
    rng = np.random.default_rng(1)
    P, r, start = rng.dirichlet(np.ones(5), (5, 3)), rng.normal(size=(5, 3)), rng.normal(size=5)
    model, pick = sj.MDP(P, r, 0.8, sense=sense), np.argmax if sense == "max" else np.argmin

    def backups(v, count):
        actions = pick(r + 0.8 * P @ v, axis=1)
        for _ in range(count):
            v = (r + 0.8 * P @ v)[range(5), actions]
        return v

    def in_place(v):
        v = v.copy()
        for state in range(5):
            v[state] = backups(v, 1)[state]
        return v

    rules = [lambda v: backups(v, 1), in_place, lambda v: backups(v, 400), lambda v: backups(v, 3)]
    for method, rule in zip(METHODS, rules, strict=True):
        v = start
        for number, step in enumerate(list(sj.iterate(model, method, start, steps=6, sweeps=3)), 1):
            v = rule(v)
            assert step.values == pytest.approx(v, abs=1e-12) and step.iterations == number, method


def test_the_sixtieth_iterate_and_the_contraction_bound():
    study = sj.examples.study()
    true, steps = sj.solve(study).values, list(itertools.islice(sj.iterate(study), 60))
    assert steps[0].values.tolist() == [-1, 2, 5]
    assert steps[-1].values.round(3).tolist() == [22.471, 29.7, 36.929]
    for k, step in enumerate(steps, 1):
        assert abs(step.values - true).max() <= step.error_bound <= 0.9**k * 5 / 0.1
    assert "22.47" in repr(steps[-1]) and "Iterate 60" in repr(steps[-1])


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("gamma", [0.9, 1])
def test_every_method_takes_a_model_without_actions(method, gamma):
    student = sj.examples.student(gamma)
    *_, last = sj.iterate(student, method, steps=400)
    assert last.policy is None and abs(last.values - sj.solve(student, exact=True).values).max() < 1e-6
    assert last.error_bound < 1e-6


def test_a_run_stopped_early_has_a_bound_that_shows_it():
    rows = [("good", "run", "good", 0.8, 10), ("good", "run", "worn", 0.2, 10)]
    rows += [("worn", "run", "worn", 1, 4), ("worn", "fix", "good", 1, -5)]
    *_, last = sj.iterate(sj.MDP.from_transitions(rows, 0.999), steps=50)
    assert dict(last.policy) == {"good": "run", "worn": "fix"}
    assert 7000 < 45005000 / 5999 - last["good"] <= last.error_bound


def test_a_policy_is_improved_step_by_step():
    first, *_, last = sj.iterate(sj.examples.student_mdp(), "policy_iteration", policy="uniform")
    assert first.values * 13 == pytest.approx([-30, -17, 35, 96, 0])
    assert first.policy["Class 3"] == {"study": 0.5, "pub": 0.5} and first["Class 3", "study"] == 10
    assert last.values == pytest.approx([6, 6, 8, 10, 0]) and last.error_bound < 1e-9


def test_sweeps_from_a_policy_begin_at_its_values():
    mdp = sj.examples.student_mdp()
    uniform = sj.evaluate(mdp, "uniform")
    assert next(sj.iterate(mdp, policy="uniform")).values == pytest.approx(np.max(uniform.q_matrix, axis=1))


@pytest.mark.parametrize("method", METHODS)
def test_ties_without_a_discount_go_to_the_policy_that_ends(method):
    rows = [("hall", "idle", "hall", 1, 0), ("hall", "enter", "room", 1, 0), ("room", "back", "hall", 1, 0)]
    rows += [("room", "try", "won", 0.3, 1), ("room", "try", "lost", 0.7, 0)]
    *_, last = sj.iterate(sj.MDP.from_transitions(rows, 1, terminal=["won", "lost"]), method, steps=5)
    assert dict(last.policy) == {"hall": "enter", "room": "try"} and last.error_bound < 1e-9


def test_a_wrong_fixed_point_keeps_a_large_bound():
    model = sj.MDP.from_transitions([("a", "idle", "a", 1, 0), ("a", "go", "end", 1, 1)], 1, terminal=["end"])
    *_, last = sj.iterate(model, values={"a": 5}, steps=3)
    assert last["a"] == 5 and last.error_bound >= 4


def test_policy_iteration_gets_past_a_stall():
    model = sj.MDP.from_transitions([("a", "go", "end", 1, -1), ("a", "idle", "a", 1, 0)], 1, terminal=["end"])
    assert [step["a"] for step in sj.iterate(model, "policy_iteration", policy={"a": "go"})] == [-1, 0]


def test_infinite_values_have_iterates_but_no_bound():
    step = next(sj.iterate(sj.examples.study().replace(gamma=1)))
    assert step.values.tolist() == [-1, 2, 5] and step.error_bound == math.inf and "within inf" in repr(step)


def test_an_iterate_can_be_pickled():
    step = pickle.loads(pickle.dumps(next(sj.iterate(sj.examples.student_mdp(0.9)))))
    assert step.policy["Class 3"] == "study" and 0 < step.error_bound < math.inf


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"method": "linear_program"}, "has no iterates"),
        ({"method": "vi"}, "'value_iteration'"),
        ({"values": [0, 0]}, "5 states"),
        ({"values": [math.inf, 0, 0, 0, 0]}, "'Facebook' is inf"),
        ({"values": [0] * 5, "policy": "uniform"}, "Start from one"),
        ({"steps": -1}, "steps is -1"),
        ({"sweeps": 1.5}, "sweeps is 1.5"),
    ],
)
def test_bad_input_is_refused_before_the_first_iterate(options, message):
    with pytest.raises(sj.ModelError, match=message):
        sj.iterate(sj.examples.student_mdp(), **options)


def test_endless_lists_and_overflows_are_refused():
    with pytest.raises(sj.ModelError, match="never end"):
        list(sj.iterate(sj.examples.study()))
    with pytest.raises(sj.ModelError, match="Iterate 2 overflows"):
        list(sj.iterate(sj.MRP([[1]], [1e308], 0.99), steps=3))
