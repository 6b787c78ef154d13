"""`hitting` against every deterministic policy in rationals, and against closed forms on large models."""

import itertools
import math
import pickle
import random
from fractions import Fraction

import numpy as np
import pytest
from oracle import eliminate, reachable, table_of, within
from scipy import sparse

import sojourn as sj

WEIGHTS = [[1], [1, 2, 3], [0.1, 0.3, 0.7], [1, 1, 1e-9], [1, 1e-4, 1e-17]]


def answers_of(table, policy, target, avoid):
    """The probability, steps and reward of one policy, per state."""
    chain = {s: (0, {}) if s in target | avoid else table[s][policy[s]] for s in table}
    hopeful = {s for s in chain if reachable(chain, s) & target}
    chance = eliminate({s: (int(s in target), chain[s][1] if s in hopeful else {}) for s in chain})
    sure = [s for s in chain if chance[s] == 1]
    steps = eliminate({s: (int(s not in target), chain[s][1]) for s in sure})
    reward = eliminate({s: chain[s] for s in sure})
    found = {"probability": chance, "steps": steps, "reward": reward}
    return {name: [values.get(s, math.inf) for s in sorted(table)] for name, values in found.items()}


@pytest.mark.parametrize("sense", ["max", "min"])
def test_values_and_policies_match_the_best_of_all_policies(sense):
    for seed in range(200):
        rng = random.Random(seed)
        n, weights, width = rng.randint(2, 6), rng.choice(WEIGHTS), rng.choice([1, 2, 2])
        costs = rng.choice([[0, 0, 1], [1, 2.5], [0, 1e-9, 1e9]] + [[-1, 0, 3]] * (width == 1 or sense == "max"))
        rows = [
            (s, a, rng.randrange(n), rng.choice(weights), rng.choice(costs))
            for s in range(n)
            for a in range(rng.randint(1, width))
            for _ in range(rng.randint(1, 3))
        ]
        target, avoid = {0}, {1} if rng.random() < 0.3 else set()
        table, model = table_of(rows), sj.MDP.from_transitions(rows, normalize=True)
        every = [answers_of(table, policy, target, avoid) for policy in itertools.product(*table.values())]
        result = sj.hitting(model, 0, sense, avoid=sorted(avoid))
        for name in ("probability", "steps", "reward"):
            found = getattr(result, name)
            best = [(max if sense == "max" else min)(each[name][s] for each in every) for s in range(n)]
            assert within(found, best, found.error_bound), (seed, name)
            assert within(found, answers_of(table, found.policy, target, avoid)[name], found.error_bound), (seed, name)
            assert found.error_bound <= 1e-8 * max([1, *(abs(value) for value in best if value < math.inf)])


def walk(n, up, down):
    """A birth-death chain that stays put with what is left."""
    stay = np.full(n, 1 - up - down)
    stay[0], stay[-1] = stay[0] + down, stay[-1] + up
    return sparse.diags_array([np.full(n - 1, down), stay, np.full(n - 1, up)], offsets=[-1, 0, 1], format="csr")


def test_a_slow_walk_in_any_numbering():
    n = 30_001
    order = np.random.default_rng(0).permutation(n)
    place = np.argsort(order)
    chain = sj.MarkovChain(walk(n, 0.25, 0.25)[order][:, order])
    steps = sj.hitting(chain, [place[0], place[-1]]).steps
    assert abs(steps.values - 2.0 * order * (n - 1 - order)).max() <= steps.error_bound <= 1e-8 * steps.values.max()
    chance = sj.hitting(chain, place[-1], avoid=place[0]).probability
    assert abs(chance.values - order / (n - 1)).max() <= chance.error_bound <= 1e-8


def test_rare_events_keep_their_digits():
    chain = sj.MarkovChain(walk(301, 0.125, 0.5))
    assert sj.hitting(chain, 300, avoid=0).probability[1] == pytest.approx(3 / (4**300 - 1), rel=1e-12, abs=0)
    steps = sj.hitting(chain, 300).steps
    assert abs(Fraction(steps[0]) - sum(Fraction(8 * (4**k - 1), 3) for k in range(1, 301))) <= steps.error_bound
    assert steps.error_bound <= 1e-8 * steps[0]


def test_steps_beyond_float64_are_refused():
    with pytest.raises(sj.AccuracyError, match="overflow"):
        sj.hitting(sj.MarkovChain(walk(6000, 0.125, 0.5)), 5999).steps  # noqa: B018


def scattered(n, width, seed=0):
    rng = np.random.default_rng(seed)
    columns = rng.integers(n, size=(n, width))
    columns[:, 0] = np.roll(np.arange(n), 1)
    return sparse.csr_array((np.full(n * width, 1 / width), columns.ravel(), np.arange(n + 1) * width), shape=(n, n))


def test_loops_that_leak_below_rounding_in_a_large_chain_that_mixes_fast():
    n, leak = 8000, 2.0**-57
    moves = scattered(n, 4).tolil()
    moves.setdiag(0)
    moves = sparse.csr_array(moves / moves.sum(axis=1)[:, None])
    quick = sj.hitting(sj.MarkovChain(moves), range(100)).steps
    slow = sj.hitting(sj.MarkovChain(leak * moves + sparse.eye_array(n)), range(100)).steps
    assert abs(slow.values * leak - quick.values).max() <= slow.error_bound * leak + quick.error_bound + 1e-12


def test_a_dense_block_with_a_leak_below_rounding():
    n, leak = 700, 1e-17
    P = np.zeros((n + 1, n + 1))
    P[:n, :n], P[:n, n], P[n, n] = 1 / n, leak, 1
    assert sj.hitting(sj.MarkovChain(P), n).steps.values[:n] == pytest.approx(1 / leak, rel=1e-9)


def test_a_free_cycle_is_no_way_to_save_costs():
    rows = [("a", "wait", "b", 1, 0), ("b", "wait", "a", 1, 0), ("a", "go", "end", 1, 5), ("b", "go", "end", 1, 3)]
    result = sj.hitting(sj.MDP.from_transitions(rows, terminal="end", sense="min"), "end")
    assert result.reward["a"] == pytest.approx(3)
    assert dict(result.reward.policy) == {"a": "wait", "b": "go"}
    assert result.probability.to_dict() == {"a": 0, "b": 0, "end": 1}
    assert pickle.loads(pickle.dumps(result.reward)).policy["b"] == "go"


def test_a_cycle_that_pays_makes_the_least_cost_unbounded():
    rows = [("a", "earn", "a", 1, -1), ("a", "go", "end", 1, 5)]
    assert sj.hitting(sj.MDP.from_transitions(rows, terminal="end"), "end", "min").reward["a"] == -math.inf


def test_targets_by_name_and_bad_questions():
    chain = sj.MarkovChain([[0.5, 0.5], [0, 1]], states=["on", "off"], sets={"down": ["off"], "none": []})
    assert sj.hitting(chain, "down").steps["on"] == pytest.approx(2)
    assert sj.hitting(chain, "down").steps.policy is None
    assert sj.hitting(chain, "none").probability.to_dict() == {"on": 0, "off": 0}
    assert "1 of 2 states" in repr(sj.hitting(chain, "off"))
    for arguments, words in [(("of",), "no state or set"), ((None,), "target"), (("off", "most"), "sense")]:
        with pytest.raises(sj.SojournError, match=words):
            sj.hitting(chain, *arguments)
    with pytest.raises(sj.ModelError, match="no rewards"):
        sj.hitting(chain, "off").reward  # noqa: B018


def test_two_tangled_halves_joined_by_links_below_rounding():
    n, link = 1100, 2.0**-57
    half = scattered(n, 4)
    bridge, leak = sparse.eye_array(n) * link, sparse.csr_array(np.full((n, 1), link))
    P = sparse.block_array([[half, bridge, None], [bridge, half, leak], [None, None, [[1.0]]]], format="csr")
    steps = sj.hitting(sj.MarkovChain(P), 2 * n).steps
    assert abs(steps.values[:-1] * link - np.repeat([3, 2], n)).max() <= steps.error_bound * link + 1e-14 <= 4e-8


def test_a_walk_on_a_grid_to_a_tolerance_below_the_reductions_own():
    side = 101
    line, same = walk(side, 0.25, 0.25), sparse.eye_array(side)
    chain = sj.MarkovChain((sparse.kron(line, same) + sparse.kron(same, line)) / 2)
    x = np.arange(side * side) // side
    steps = sj.hitting(chain, (x == 0) | (x == side - 1), tol=1e-9).steps
    assert abs(steps.values - 4.0 * x * (side - 1 - x)).max() <= steps.error_bound <= 1e-9
