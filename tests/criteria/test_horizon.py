"""Backward induction against the same recursion in fractions."""

import math
import random
from fractions import Fraction

import numpy as np
import pytest
from oracle import table_of, within

import sojourn as sj

REWARDS = [[0, 1, -1], [0.1, 0.2, -0.3, 0], [1e12, -1e12, 1e-9, -3], [5e-200, -7e-200], [3e200, -1e210], [1e-320, 0]]


def random_transitions(rng, n, rewards):
    rows = []
    for state in range(n):
        for action in rng.sample("abcd", rng.randint(1, 3)):
            row = [rng.choice([1, 3, 0.7, 1e-17]) for _ in range(rng.randint(1, 3))]
            rows += [(state, action, rng.randrange(n), weight / sum(row), rng.choice(rewards)) for weight in row]
    return rows


def induct(stages, final, pick):
    """Values at each step, where `pick(step, state, q)` reduces {action: q} to one."""
    values = [[Fraction(value) if math.isfinite(value) else value for value in final]]
    for step, (table, gamma) in reversed(list(enumerate(stages))):
        ahead = [Fraction(gamma) * value if gamma else 0 for value in values[0]]
        q = {s: {a: r + sum(p * ahead[t] for t, p in to.items()) for a, (r, to) in table[s].items()} for s in table}
        values.insert(0, [pick(step, state, q[state]) for state in sorted(table)])
    return values


@pytest.mark.parametrize("device", ["numpy", "cpu"])
@pytest.mark.parametrize("seed", range(30))
def test_values_and_policy_lie_within_the_bound(device, seed):
    rng = random.Random(seed)
    n, rewards, sense = rng.randint(1, 4), rng.choice(REWARDS), rng.choice(["max", "min"])
    varies = rng.random() < 0.5
    steps = rng.choice([1, 2, 5] if varies else [0, 1, 7, 35])
    stages = [
        (random_transitions(rng, n, rewards), rng.choice([0, 0.5, 0.99, 1])) for _ in range(steps if varies else 1)
    ]
    models = [sj.MDP.from_transitions(rows, gamma, range(n), sense=sense) for rows, gamma in stages]
    stages = [(table_of(rows), gamma) for rows, gamma in stages] * (1 if varies else steps)
    final = [rng.choice([*rewards, *rewards, -math.inf if sense == "max" else math.inf]) for _ in range(n)]
    source = rng.choice([models, models.__getitem__]) if varies else models[0]
    solution = sj.solve_horizon(source, steps, final, device=device)
    best = induct(stages, final, lambda step, state, q: (max if sense == "max" else min)(q.values()))
    earned = induct(stages, final, lambda step, state, q: q[solution.policy[step][state]])
    assert len(solution.values) == steps + 1 and len(solution.policy) == steps
    for step in range(steps + 1):
        assert within(solution.values[step], best[step], solution.error_bound)
        assert within(solution.values[step], earned[step], solution.error_bound)
    values = np.asarray(solution.values)
    assert solution.error_bound <= 1e-11 * abs(values[np.isfinite(values)]).max(initial=0) + 1e-315
    start = sj.solve_horizon(source, steps, final, history=False, device=device)
    assert start.values.shape == (1, n) and within(start.values[0], best[0], start.error_bound)


@pytest.mark.parametrize(("choices", "length"), [(2, 3), (8, 10)], ids=["in place", "skipping"])
@pytest.mark.parametrize("forbidden", [0, 300])
def test_a_large_model_agrees_with_plain_numpy(choices, length, forbidden):
    from scipy import sparse

    rng, n = np.random.default_rng(0), 400_000 // (choices * length)
    entries = n * choices * length
    arrays = np.full(entries, 1 / length), rng.integers(n, size=entries), np.arange(0, entries + 1, length)
    P, r, v = sparse.csr_array(arrays, shape=(n * choices, n)), rng.normal(size=n * choices), rng.normal(size=n)
    v[:forbidden] = -np.inf
    solution = sj.solve_horizon(sj.MDP.from_pairs(P, r, np.arange(n + 1) * choices, 0.95), 40, v, device="cpu")
    for _ in range(40):
        q = (r + 0.95 * (P @ v)).reshape(n, choices)
        v = q.max(axis=1)
    assert np.allclose(solution.values[0], v, rtol=0, atol=2 * solution.error_bound)
    assert (solution.policy[0].indices == q.argmax(axis=1)).all()


def test_the_sixtieth_textbook_iterate():
    solution = sj.solve_horizon(sj.examples.study(), 60)
    assert np.round(np.asarray(solution.values[0]), 3).tolist() == [22.471, 29.7, 36.929]
    assert solution.policy is None and solution["Review"] == solution.values[0, "Review"]


def test_final_values_in_every_form():
    study = sj.examples.study()
    forever = sj.solve(study)
    assert np.allclose(sj.solve_horizon(study, 5, forever).values[0], forever.values)
    assert np.allclose(
        sj.solve_horizon(study, 2, sj.solve_horizon(study, 3)).values[0], sj.solve_horizon(study, 5).values[0]
    )
    for final in ({"Mastery": 7}, [0, 0, 7], lambda state: 7 * (state == "Mastery")):
        assert list(sj.solve_horizon(study, 1, final).values[1]) == [0, 0, 7]
    assert sj.solve_horizon(sj.examples.student(), 0, 3).values[0].to_dict()["Sleep"] == 0
    assert sj.solve_horizon(sj.MarkovChain([[0.5, 0.5], [0, 1]]), 3, [0, 1])[0] == 7 / 8


def test_the_result_reads_as_a_table():
    solution = sj.solve_horizon(sj.examples.student_mdp(), 2)
    assert solution.to_polars().columns == ["step", "state", "value", "action"]
    assert len(solution.to_polars()) == 15
    assert "first action" in repr(solution) and solution.policy[-1]["Class 2"] == "sleep"
    with pytest.raises(sj.ModelError, match=r"policy\[step\]\[state\]"):
        solution.policy["Class 2"]


def test_a_pomdp_is_handed_to_its_own_solver():
    P, Z = np.ones((1, 2, 1)), np.ones((1, 2, 1))
    assert sj.solve_horizon(sj.POMDP(P, Z, [[1, 2]], 0.5), 3).lower == pytest.approx(3.5)


ONE = sj.MRP([[1]], [1], states=["a"])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((ONE, -1), "whole number"),
        ((ONE, 2.5), "whole number"),
        ((ONE,), "steps is None"),
        ((ONE, math.inf), "whole number"),
        ((ONE, 10**12), "history=False"),
        (([ONE], 2), "1 models for 2 steps"),
        (([ONE, sj.MRP([[1]], [1], states=["b"])], 2), "step 1 has the states"),
        (([ONE, ONE.replace(sense="min")], 2), "step 1 has sense 'min'"),
        ((lambda step: ONE if step < 2 else None, 3), "At step 2: Expected a MarkovChain"),
        ((ONE, 1, [1, 2]), r"final: it has shape \(2,\)"),
        ((ONE, 1, {"b": 1}), "final: There is no state 'b'"),
        ((ONE, 1, [math.nan]), "final: state 'a' has the value nan"),
        ((ONE, 1, [math.inf]), "-inf to forbid"),
        ((sj.MRP([[1]], [-1e307]), 100), "overflow"),
        ((sj.MRP(np.eye(2), [-1e307, 0]), 100, [0, -math.inf]), "overflow"),
        ((sj.MarkovChain([[1]]), 1), "no rewards"),
    ],
)
def test_bad_input_is_named(arguments, message):
    with pytest.raises(sj.ModelError, match=message):
        sj.solve_horizon(*arguments)


@pytest.mark.parametrize("history", [True, False])
@pytest.mark.parametrize(("actions", "successors"), [(1, 1), (2, 2), (3, 3), (4, 4), (2, 9), (15, 3), (6, 30)])
def test_compiled_steps_that_pad_rows_or_skip_pairs_match_a_plain_recursion(actions, successors, history):
    rng, n, steps = np.random.default_rng(successors), 30, 75
    P = np.zeros((n, actions, n))
    for row in P.reshape(-1, n):
        row[rng.choice(n, rng.integers(max(successors - 1, 1), successors + 1), replace=False)] = 1
    P /= P.sum(axis=2, keepdims=True)
    r, final = rng.integers(-3, 4, (n, actions)), 100 * rng.normal(size=n)
    solution = sj.solve_horizon(sj.MDP(P, r, 0.99), steps, final, history=history, device="cpu")
    v = final
    for step in reversed(range(steps)):
        q = r + 0.99 * P @ v
        v = q.max(axis=1)
        if history or not step:
            assert abs(solution.values[step] - v).max() <= solution.error_bound < 1e-8
            assert abs(q[np.arange(n), solution.policy[step].to_list()] - v).max() <= solution.error_bound
