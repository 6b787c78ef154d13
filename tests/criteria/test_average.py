"""Gains, biases and policies against worked cases and a rational oracle."""

import itertools
import json
import os
import random
from fractions import Fraction

import numpy as np
import pytest
from oracle import class_gain, eliminate, reachable, table_of, within

import sojourn as sj

MODELS = int(os.environ.get("SOJOURN_TEST_MODELS", "120"))
REWARDS = [
    [0, 0, 0, 1],
    [0, 0, 1, -1],
    [0, 1, 2, 3, 5, -4],
    [0.1, 0.2, -0.3, 0, -0.7],
    [1e12, -1e12, 1e-9, 0, -3],
    [5e-200, -7e-200, 0],
    [3e200, -1e200, 0, -1e210],
    [1, 1 + 1e-13, 1 - 1e-7, 0],
]
WEIGHTS = [[1], [1, 2, 3], [0.1, 0.3, 0.7], [1, 1, 1e-9], [1, 1e-4, 1e-17]]


def long_run_mean(moves, rewards):
    chain = {s: (rewards[s], moves[s]) for s in moves}
    reach = {s: reachable(chain, s) for s in chain}
    recurrent = {s for s in chain if all(s in reach[t] for t in reach[s])}
    return eliminate({s: (class_gain(chain, reach[s]), {}) if s in recurrent else (0, moves[s]) for s in chain}), reach


def gain_and_bias(table, policy):
    moves, rewards = ({s: table[s][policy[s]][part] for s in table} for part in (1, 0))
    gain, reach = long_run_mean(moves, rewards)
    anchors = {s for s in table if s == min(reach[s]) and all(s in reach[t] for t in reach[s])}
    h = eliminate({s: (0, {}) if s in anchors else (rewards[s] - gain[s], moves[s]) for s in table})
    mean, _ = long_run_mean(moves, h)
    return [gain[s] for s in sorted(table)], [h[s] - mean[s] for s in sorted(table)]


def optimal_gain(table, sense):
    states, gains = sorted(table), []
    for choice in itertools.product(*(table[s].values() for s in states)):
        gain, _ = long_run_mean({s: choice[s][1] for s in states}, {s: choice[s][0] for s in states})
        gains.append([gain[s] for s in states])
    return [(max if sense == "max" else min)(column) for column in zip(*gains, strict=True)]


def random_transitions(rng, rewards=REWARDS, weights=WEIGHTS):
    n, rewards, weights = rng.randint(1, 5), rng.choice(rewards), rng.choice(weights)
    per_outcome, sinks = rng.random() < 0.3, rng.choice([0, rng.randint(0, min(3, n))])
    rows = [(s, 0, s, 1.0, rng.choice(rewards)) for s in range(sinks)]
    for state in range(sinks, n):
        for action in range(rng.randint(1, 3)):
            row, reward = [rng.choice(weights) for _ in range(rng.randint(1, 3))], rng.choice(rewards)
            for weight in row:
                paid = rng.choice(rewards) if per_outcome else reward
                rows.append((state, action, rng.randrange(n), weight / sum(row), paid))
    return rows


def check(rows, sense, device="auto"):
    table, model = table_of(rows), sj.MDP.from_transitions(rows, sense=sense)
    solution = sj.solve_average(model, device=device)
    gain, bias = gain_and_bias(table, solution.policy)
    assert within(solution.gain, optimal_gain(table, sense), solution.error_bound)
    assert within(solution.gain, gain, solution.error_bound)
    assert solution.error_bound <= 1e-8 * max(*np.abs(solution.gain), *abs(model.r[solution.policy.pairs]))
    assert within(solution.bias, bias, solution.bias.error_bound)
    assert solution.bias.error_bound <= 1e-8 * max(np.abs(solution.bias))
    return solution


@pytest.mark.parametrize("device", ["numpy", "cpu"])
def test_gain_policy_and_bias_lie_within_their_bounds(device, subtests):
    for seed in range(MODELS if device == "numpy" else MODELS // 4):
        rng = random.Random(f"{device}{seed}")
        with subtests.test(seed=seed):
            check(random_transitions(rng), rng.choice(["max", "min"]), device)


def test_exact_answers_equal_the_oracle():
    for seed in range(MODELS // 3):
        rng = random.Random(f"exact{seed}")
        rows = [(s, a, t, Fraction(p), Fraction(r)) for s, a, t, p, r in random_transitions(rng)]
        sense, table = rng.choice(["max", "min"]), table_of(rows)
        solution = sj.solve_average(sj.MDP.from_transitions(rows, sense=sense), exact=True)
        assert (list(solution.gain), list(solution.bias)) == gain_and_bias(table, solution.policy), seed
        assert list(solution.gain) == optimal_gain(table, sense), seed
        assert solution.error_bound == solution.bias.error_bound == 0


def test_the_policy_also_solves_the_equation_of_the_bias():
    """No action that keeps the gain does better than g + h, so nothing is thrown away on the way to a cycle."""
    for seed in range(MODELS):
        rows = random_transitions(random.Random(f"bias{seed}"), REWARDS[:3], WEIGHTS[:2])
        table = table_of(rows)
        gain, bias = gain_and_bias(table, sj.solve_average(sj.MDP.from_transitions(rows)).policy)
        for state, actions in table.items():
            for reward, moves in actions.values():
                if sum(p * gain[t] for t, p in moves.items()) > gain[state] - Fraction(1, 10**9):
                    assert reward + sum(p * bias[t] for t, p in moves.items()) < gain[state] + bias[state] + 1e-6, seed


def test_every_average_trap(shared):
    cases = [case for case in json.loads((shared / "cases/traps.json").read_text()) if case["criterion"] == "average"]
    assert len(cases) == 4
    for case in cases:
        solution = check(case["transitions"], case["sense"])
        assert within(solution.gain, case["expected"], solution.error_bound + 1e-15)
        assert solution.error_bound <= 1e-8 * max(map(abs, case["expected"]))
        assert solution.precision != "rational"


def test_costs_with_two_gains_and_a_periodic_best_cycle():
    moves = ["a stay a 3", "a go b 4", "b go a 0", "c stay c 1", "c go a 0", "d to_a a 0", "d to_c c 50"]
    rows = [(s, a, t, 1, int(cost)) for s, a, t, cost in map(str.split, moves)]
    solution = sj.solve_average(sj.MDP.from_transitions(rows, gamma=0.9, sense="min"))
    assert solution.policy == {"a": "go", "b": "go", "c": "stay", "d": "to_c"}
    assert within(solution.gain, [2, 2, 1, 1], solution.error_bound)
    assert within(solution.bias, [1, -1, 0, 49], solution.bias.error_bound)
    assert repr(solution).splitlines()[-1].split() == ["d", "1", "49", "to_c"]
    assert solution.to_polars().columns == ["state", "gain", "bias", "action"]
