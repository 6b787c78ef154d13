"""On random small models with awkward scales, ties and cycles, the bound holds against a rational oracle."""

import math
import os
import random
from fractions import Fraction

import pytest
from oracle import optimal_values, policy_values, table_of, within

import sojourn as sj
from sojourn.backends import linear

MODELS = int(os.environ.get("SOJOURN_TEST_MODELS", "150"))
GAMMAS = [0, 1e-9, 0.5, 0.9, 0.999, 1 - 1e-6, 1 - 1e-10, 1 - 1e-14, 1 - 2**-53]
REWARDS = [
    [0, 0, 0, 1],
    [0, 0, 1, -1],
    [0, -1, -2, -1],
    [0, 0, -3, -2, -1, 1],
    [0.1, 0.2, -0.3, 0, -0.7],
    [1e12, -1e12, 1e-9, 0, -3],
    [5e-200, -7e-200, 0],
    [3e200, -1e200, 0, -1e210],
    [1, 1 + 1e-13, 1 - 1e-15, 0],
]
WEIGHTS = [[1], [1, 2, 3], [0.1, 0.3, 0.7], [1, 1, 1e-9], [1, 1e-4, 1e-17]]


def random_transitions(rng):
    n, rewards, weights = rng.randint(1, 5), rng.choice(REWARDS), rng.choice(WEIGHTS)
    per_outcome, sinks = rng.random() < 0.3, rng.randint(0, min(2, n))
    rows = [(s, 0, s, 1.0, rng.choice([0, 0, 0, *rewards])) for s in range(sinks)]
    for state in range(sinks, n):
        for action in range(rng.randint(1, 3)):
            row, reward = [rng.choice(weights) for _ in range(rng.randint(1, 3))], rng.choice(rewards)
            for weight in row:
                paid = rng.choice(rewards) if per_outcome else reward
                rows.append((state, action, rng.randrange(n), weight / sum(row), paid))
    return rows


def meets_default_target(solution):
    largest = max((abs(value) for value in solution.values if math.isfinite(value)), default=0)
    return solution.error_bound <= 1e-8 * largest


def is_nearly_balanced(table, sense):
    """Whether nudging the rewards as rounding might makes some policy's total change between inf and not."""
    totals = []
    for nudge in (-1, 1):
        nudged = [(s, a, t, p, Fraction(r) + nudge * abs(Fraction(r)) / 10**14) for s, a, t, p, r in table]
        totals.append(
            [
                value if value is None or abs(value) == math.inf else 0
                for value in optimal_values(table_of(nudged), 1, sense)[0]
            ]
        )
    return totals[0] != totals[1]


@pytest.fixture(params=["numpy", "cpu"])
def device(request, monkeypatch):
    if request.param == "cpu":
        monkeypatch.setattr(linear, "DENSE_STATES", 0)  # so that tiny models meet the iterative kernels
    return request.param


@pytest.mark.parametrize("gammas", [GAMMAS, [1]], ids=["discounted", "total"])
def test_values_and_policy_lie_within_the_bound(device, gammas):
    answered = 0
    for seed in range(MODELS):
        rng = random.Random(seed)
        rows, gamma, sense = random_transitions(rng), rng.choice(gammas), rng.choice(["max", "min"])
        table = table_of(rows)
        true, undefined = optimal_values(table, gamma, sense)
        try:
            solution = sj.solve(sj.MDP.from_transitions(rows, gamma, sense=sense), device=device)
        except sj.ModelError as refusal:
            assert gamma == 1 and "solve_average" in str(refusal), seed
            assert undefined or is_nearly_balanced(rows, sense), seed
            continue
        answered += 1
        assert meets_default_target(solution), seed
        assert within(solution.values, true, solution.error_bound), seed
        assert within(solution.values, policy_values(table, solution.policy, gamma), solution.error_bound), seed
    assert answered > 0.85 * MODELS


@pytest.mark.parametrize(
    "method", ["direct", "value_iteration", "gauss_seidel", "policy_iteration", "modified_policy_iteration"]
)
def test_every_method_keeps_the_promise(device, method):
    answered = 0
    for seed in range(MODELS // 5):
        rng = random.Random(f"{method}{seed}")
        rows, gamma = random_transitions(rng), rng.choice([0, 0.5, 0.95, 1])
        try:
            solution = sj.solve(sj.MDP.from_transitions(rows, gamma), method=method, device=device)
        except sj.SojournError as refusal:
            assert gamma == 1 and ("solve_average" in str(refusal) or "method='auto'" in str(refusal)), seed
            continue
        answered += 1
        table = table_of(rows)
        assert within(solution.values, optimal_values(table, gamma)[0], solution.error_bound), seed
        assert within(solution.values, policy_values(table, solution.policy, gamma), solution.error_bound), seed
    assert answered > 0.7 * (MODELS // 5)


def test_random_policies_are_evaluated_within_the_bound(device):
    for seed in range(MODELS // 2):
        rng = random.Random(f"policy{seed}")
        rows, gamma = random_transitions(rng), rng.choice([*GAMMAS, 1, 1])
        table = table_of(rows)
        weights = {s: {a: rng.choice([1, 1, 3, 1e-7]) for a in actions} for s, actions in table.items()}
        policy = {s: {a: w / sum(row.values()) for a, w in row.items()} for s, row in weights.items()}
        true = policy_values(table, policy, gamma)
        try:
            solution = sj.evaluate(sj.MDP.from_transitions(rows, gamma), policy, device=device)
        except sj.ModelError as refusal:
            assert gamma == 1 and "solve_average" in str(refusal), seed
            continue
        assert meets_default_target(solution), seed
        assert within(solution.values, true, solution.error_bound), seed


def test_exact_values_equal_the_oracle():
    for seed in range(MODELS // 2):
        rng = random.Random(f"exact{seed}")
        rows = [(s, a, t, Fraction(p), Fraction(r)) for s, a, t, p, r in random_transitions(rng)]
        gamma, table = rng.choice([Fraction(9, 10), Fraction(999_999, 10**6), 1]), table_of(rows)
        true, undefined = optimal_values(table, gamma)
        try:
            solution = sj.solve(sj.MDP.from_transitions(rows, gamma), exact=True)
        except sj.ModelError:
            assert undefined, seed
            continue
        assert solution.values.tolist() == true == policy_values(table, solution.policy, gamma), seed
        assert solution.error_bound == 0
