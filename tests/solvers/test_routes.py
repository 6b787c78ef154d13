"""Total reward by elimination, and where tied actions take exponentially long."""

import random
from itertools import product

import numpy as np
import pytest
from oracle import policy_values, table_of, within
from scipy import sparse

import sojourn as sj
from sojourn.solvers.answer import Answer, Target
from sojourn.solvers.plateaus import across_plateaus
from sojourn.solvers.topological import eliminate


def test_elimination_proves_models_of_many_small_components():
    for seed in range(25):
        rng, n = random.Random(seed), 24
        rows = [(0, 0, 0, 1, 0)]
        for s in range(1, n):
            for a in range(rng.randint(1, 3)):
                reward = rng.choice([-1, 0, 2.5, 1e-7])
                rows.append((s, a, rng.randrange(s), rng.choice([1, 0.3, 1e-3]), reward))
                rows += [(s, a, min(n - 1, rng.randrange(s + 4)), rng.random(), reward) for _ in range(2)]
        model = sj.MDP.from_transitions(rows, 1, normalize=True)
        answer, table = eliminate(model.rows).answer, table_of(rows)
        own = policy_values(table, answer.policy - model.offsets[:-1], 1)
        assert within(answer.values, own, answer.error_bound)
        best = sj.solve(model, method="policy_iteration")
        assert abs(answer.values - best.values).max() <= answer.error_bound + best.error_bound
        assert answer.error_bound <= 1e-10 * abs(answer.values).max()


def biased_walk(n, ruin):
    """Drift up or down, with 1 paid on reaching the top. The bottom reflects, or ends the walk."""
    states = np.repeat(np.arange(n), 4)
    steps, p = np.tile([-1, 1, -1, 1], n), np.tile([0.75, 0.25, 0.25, 0.75], n)
    successors = np.clip(states + steps, 0, n - 1)
    shape, starts = (2 * n, n), 2 * np.arange(2 * n + 1)
    P = sparse.csr_array((p, successors, starts), shape)
    r = sparse.csr_array((1.0 * ((successors == n - 1) & (states < n - 1)), successors, starts), shape)
    return sj.MDP.from_pairs(P, r, 2 * np.arange(n + 1), 1, terminal=[0] * ruin + [n - 1])


@pytest.mark.parametrize("ruin", [False, True])
def test_ties_that_take_exponentially_long(ruin):
    n = 20_000
    model = biased_walk(n, ruin)
    solution = sj.solve(model)
    true = 1 - ruin * (1 / 3) ** np.minimum(np.arange(n - 1), 100)
    assert abs(solution.values[:-1] - true).max() <= solution.error_bound + 1e-15 <= 1e-8
    assert abs(sj.evaluate(model, solution.policy).values[:-1] - true).max() <= 2e-8


def test_a_plateau_whose_pairs_all_pay_a_little():
    """The chance of winning is given per pair, and a patient player's is 1e-30 a step."""
    n = 6000
    states = np.repeat(np.arange(n), 2)
    win, lose = np.tile([1e-30, 0.5], n), np.where((states == 0) & (np.arange(2 * n) % 2 == 1), 0.5, 0.0)
    successors = np.c_[(states + 1) % n, np.full(2 * n, n), np.full(2 * n, n + 1)]
    moves = np.c_[1 - win - lose, win, lose].ravel(), successors.ravel(), 3 * np.arange(2 * n + 1)
    P = sparse.vstack([sparse.csr_array(moves, (2 * n, n + 2)), sparse.eye_array(2, n + 2, k=n)], format="csr")
    model = sj.MDP.from_pairs(P, np.r_[win, 0, 0], np.r_[2 * np.arange(n + 1), 2 * n + 1, 2 * n + 2], 1)
    solution = sj.solve(model)
    assert abs(solution.values[:n] - 1).max() <= solution.error_bound + 1e-15 <= 1e-8


def test_the_bound_across_plateaus_holds():
    proven = 0
    for seed in range(40):
        rng, n = random.Random(seed), 7
        rows = [(0, 0, 0, 1, 0)]
        for s, a in product(range(1, n), range(2)):
            leak, prize = rng.choice([1e-20, 1e-9, 0.3]), rng.choice([3, 3, 3, 3 - 1e-8, 1, -1])
            rows += [(s, a, 0, leak, prize * leak), (s, a, rng.randrange(1, n), 1 - leak, prize * leak)]
        model, table = sj.MDP.from_transitions(rows, 1), table_of(rows)
        answer = across_plateaus(model.rows, Target(), lambda part, _: eliminate(part).answer or unproven(part))
        if answer.error_bound <= 1e-6:
            proven += 1
            every = [policy_values(table, [0, *policy], 1) for policy in product(range(2), repeat=n - 1)]
            assert within(answer.values, list(map(max, zip(*every, strict=True))), answer.error_bound), seed
    assert proven >= 20


def unproven(rows):
    return Answer(np.zeros(rows.n_states), rows.offsets[:-1], np.inf, 0)


def test_a_large_component_in_a_scattered_numbering():
    n = 30_000
    name = np.random.default_rng(0).permutation(n)
    place = np.argsort(name)
    successors = name[np.clip(np.repeat(place, 4) + np.tile([-1, 0, -1, 1], n), 0, n - 1)]
    P = sparse.csr_array((np.tile([0.25, 0.75, 0.5, 0.5], n), successors, 2 * np.arange(2 * n + 1)), (2 * n, n))
    costs = np.repeat(np.sign(place), 2).astype(float)
    solution = sj.solve(sj.MDP.from_pairs(P, costs, 2 * np.arange(n + 1), 1, terminal=[name[0]], sense="min"))
    true = 4.0 * place - 2 * (place == n - 1)  # only the last state does better by the second action, which reflects
    assert abs(solution.values - true).max() <= solution.error_bound
    actions = solution.policy.indices[name]
    assert (actions[1:-2] == 0).all() and actions[-1] == 1  # the state between them is tied
