"""Gains, biases and policies against worked cases and a rational oracle."""

import itertools
import json
import os
import random
from fractions import Fraction

import numpy as np
import pytest
from oracle import class_gain, eliminate, reachable, table_of, within
from scipy import sparse

import sojourn as sj

MODELS = int(os.environ.get("SOJOURN_TEST_MODELS", "80"))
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


def test_what_can_be_won_on_the_way_is_won():
    rows = [("hall", "idle", "hall", 1, 0), ("hall", "enter", "room", 1, 0), ("room", "back", "hall", 1, 0)]
    rows += [("room", "try", "won", 0.3, 1), ("room", "try", "lost", 0.7, 0)]
    solution = sj.solve_average(sj.MDP.from_transitions(rows, terminal=["won", "lost"]))
    assert solution.policy == {"hall": "enter", "room": "try"}
    assert list(solution.gain) == [0, 0, 0, 0]
    assert list(solution.bias) == pytest.approx([0.3, 0.3, 0, 0])


def halves(n, link, choices):
    """Two parts that mix fast and pay 0 and 1. The first is left with chance `link`, the second with thrice that.

    The second action, in the first part only, doubles that chance at a cost of 0.1.
    """
    rng, half = np.random.default_rng(0), n // 2
    rows = []
    for state in range(n):
        side = state // half
        for action in range(1 if side else choices):
            chance, reward = link * (3 if side else 1 + action), side - 0.1 * action
            rows += [(state, action, side * half + t, (1 - chance) / 4, reward) for t in rng.integers(half, size=3)]
            rows += [(state, action, side * half + (state + 1) % half, (1 - chance) / 4, reward)]
            rows += [(state, action, (state + half) % n, chance, reward)]
    return sj.MDP.from_transitions(rows)


@pytest.mark.parametrize("link", [1e-9, 1e-17])
@pytest.mark.parametrize(("choices", "gain"), [(1, 1 / 4), (2, 2 / 5 - 0.1 * 3 / 5)])
def test_weak_links_in_a_model_too_large_for_fractions(link, choices, gain):
    solution = sj.solve_average(halves(1400, link, choices), device="cpu")
    assert solution.error_bound <= 1e-8 * gain
    assert abs(np.asarray(solution.gain) - gain).max() <= solution.error_bound + 1e-15
    assert set(solution.policy.indices[:700]) == {choices - 1}
    rise = 1.1 / (5 * link) if choices == 2 else 1 / (4 * link)
    assert solution.bias[1399] - solution.bias[0] == pytest.approx(rise, rel=1e-7)


def walk(up, down):
    stay = 1 - np.append(up, 0) - np.append(0, down)
    return sparse.diags_array([down, stay, up], offsets=[-1, 0, 1])


def test_the_bias_of_a_large_chain_that_mixes_fast():
    """Rewards g + h - P h have the bias h. Each step is a mean of permutations, so all states are equally likely."""
    n, rng = 4096, np.random.default_rng(0)
    successors = np.stack([rng.permutation(n) for _ in range(4)], axis=1)
    P = sparse.csr_array((np.full(4 * n, 0.25), successors.ravel(), 4 * np.arange(n + 1)))
    h = rng.integers(1000, size=n).astype(float)
    bias = sj.solve_average(sj.MRP(P, 7 + h - P @ h)).bias
    assert abs(bias.values - (h - h.mean())).max() <= bias.error_bound <= 1e-8 * h.mean()


def test_two_deep_wells_have_a_gain_and_a_refused_bias():
    n = 6000
    up = np.where(np.arange(n - 1) < n // 2, 0.24, 0.26)
    up[n // 2 - 1] = 0.25
    solution = sj.solve_average(sj.MRP(walk(up, up[::-1]), np.arange(n)))  # symmetric, with a barrier of 1e-104
    assert abs(solution[0] - (n - 1) / 2) <= solution.error_bound <= 1e-8 * n
    with pytest.raises(sj.AccuracyError, match=r"bias.*gain and the policy still hold"):
        _ = solution.bias


def test_a_long_walk_without_drift():
    n = 50_000
    solution = sj.solve_average(sj.MRP(walk(np.full(n - 1, 0.25), np.full(n - 1, 0.25)), np.arange(n)))
    assert abs(solution[0] - (n - 1) / 2) <= solution.error_bound <= 1e-8 * n / 2
    bias = np.cumsum([0, *(2 * k * (n - k) for k in range(1, n))])  # exact, in integers
    assert (
        abs(np.asarray(solution.bias) - (bias - bias[-1] // 2)).max() <= solution.bias.error_bound <= 1e-10 * bias[-1]
    )


def test_many_classes_of_many_sizes_behind_one_choice():
    sizes = [3000, 2500, *range(1, 40)]
    firsts = np.cumsum([1, *sizes])
    rows = [(0, k, first, 1.0, 100.0 * (k != 7)) for k, first in enumerate(firsts[:-1])]
    for k, (first, size) in enumerate(zip(firsts, sizes, strict=False)):
        rows += [
            (first + i, 0, first + (i + 1) % size, 1.0, (i == 0) * size * (50 if k == 7 else k)) for i in range(size)
        ]
    solution = sj.solve_average(sj.MDP.from_transitions(rows))
    gains = [50 if k == 7 else k for k in range(len(sizes))]
    assert within(solution.gain, [50, *np.repeat(gains, sizes).tolist()], solution.error_bound)
    assert solution.policy[0] == 7
    assert within([solution.bias[1], solution.bias[3001]], [0, 2499 / 2], solution.bias.error_bound)


def test_tol_is_absolute_and_an_impossible_one_is_refused():
    model = sj.MRP([[0.7, 0.3], [0.2, 0.8]], r=[1, 4])
    assert sj.solve_average(model, tol=1e-13).error_bound <= 1e-13
    assert sj.solve_average(model, exact=True)[0] == Fraction(14, 5)
    with pytest.raises(sj.AccuracyError, match=r"float64 cannot hold a gain of 2\.8.*exact=True"):
        sj.solve_average(model, tol=1e-30)


def test_bad_input_is_named():
    with pytest.raises(sj.ModelError, match="no rewards"):
        sj.solve_average(sj.MarkovChain([[1]]))
    with pytest.raises(sj.ModelError, match="Expected a MarkovChain, MRP or MDP"):
        sj.solve_average([[1]])
    with pytest.raises(sj.ModelError, match="tol"):
        sj.solve_average(sj.examples.study(), tol=-1)
    with pytest.raises(sj.ModelError, match="overflow"):
        _ = sj.solve_average(sj.MRP([[1, 1e-200], [1e-200, 1]], r=[1e300, -1e300])).bias


def test_a_goal_that_beats_every_other_cycle_is_sought():
    rows = [(s, "wander", (s + 1) % 4, 1, -1) for s in range(4)] + [(3, "leave", 4, 1, -50), (4, "rest", 4, 1, 0)]
    assert check(rows, "max").policy[3] == "leave"
