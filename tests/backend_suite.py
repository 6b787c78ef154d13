"""What every backend must do: each operation of the protocol, and whole solves.

A case takes a `Place`. The oracles are dense NumPy and exact fractions, and share no code with sojourn.
`backends/test_suite.py` runs every case on every backend present.
"""

import itertools
from dataclasses import dataclass
from fractions import Fraction

import numpy as np
import oracle
import pytest
from scipy import sparse

import sojourn as sj
from sojourn.backends.choice import open_backend

CASES = {}


def case(function):
    CASES[function.__name__] = function
    return function


class Place:
    """A device that holds whole models. The MPI ranks have one of their own, which holds a block."""

    def __init__(self, device):
        self.device = device

    def held(self, model):
        """What this process passes to a verb."""
        return model

    def own(self, model):
        """The states whose entries this process's vectors hold."""
        return slice(0, model.n_states)

    def open(self, model):
        return open_backend(model.rows, model.gamma, self.device)

    def solve(self, model, **options):
        return sj.solve(self.held(model), device=self.device, **options)


@dataclass
class Dense:
    """A model as plain arrays, a row per pair."""

    P: np.ndarray
    r: np.ndarray
    offsets: np.ndarray
    gamma: float

    def model(self, **options):
        return sj.MDP.from_pairs(sparse.csr_array(self.P), self.r, self.offsets, self.gamma, **options)

    def backup(self, v):
        """Each state's best q, and its pair."""
        q = self.r + self.gamma * (self.P @ v)
        pairs = np.array([start + q[start:stop].argmax() for start, stop in itertools.pairwise(self.offsets)])
        return q[pairs], pairs

    def system(self, pairs):
        return np.eye(len(pairs)) - self.gamma * self.P[pairs]

    def value(self, pairs):
        return np.linalg.solve(self.system(pairs), self.r[pairs])

    def optimum(self):
        v = self.value(self.offsets[:-1])
        while (self.backup(v)[0] - v).max() > 1e-13 * abs(v).max():
            v = self.value(self.backup(v)[1])
        return v


def random_model(n, actions, successors, gamma, reach=None, seed=0):
    """Up to `actions` per state. Successors lie anywhere, which mixes fast, or within `reach`, which is slow."""
    rng = np.random.default_rng(seed)
    counts = rng.integers(max(actions // 2, 1), actions + 1, n)
    state = np.repeat(np.arange(n), counts)[:, None]
    shape = len(state), successors
    moves = rng.integers(n, size=shape) if reach is None else (state + rng.integers(-reach, reach + 1, shape)) % n
    P = np.zeros((len(state), n))
    np.add.at(P, (np.arange(len(state))[:, None], moves), rng.random(shape) + 0.05)
    return Dense(P / P.sum(axis=1, keepdims=True), rng.normal(size=len(state)), np.append(0, counts.cumsum()), gamma)


def shared_rows(n=40):
    """An action picks the next level, so that many pairs have the same row."""
    levels = random_model(n, 1, 4, 0.95)
    r = np.random.default_rng(1).normal(size=n * n)
    return Dense(np.tile(levels.P, (n, 1)), r, np.arange(n + 1) * n, 0.95)


def shapes():
    yield random_model(150, 8, 9, 0.95)
    yield random_model(200, 2, 3, 0.999, reach=2)
    yield random_model(140, 1, 2, 0.99, reach=1)
    yield random_model(7, 3, 2, 0.5)
    yield shared_rows()


def small_transitions(seed, n=4):
    """Rows (state, action, next, p, reward) with repeated successors. The last state only stays put, for free."""
    rng, rows = np.random.default_rng(seed), []
    for state in range(n - 1):
        for action in rng.permutation(["rest", "work", "play"])[: rng.integers(1, 4)].tolist():
            weights = rng.random(3) + 0.1
            outcomes = zip(rng.integers(n, size=3).tolist(), weights / weights.sum(), rng.normal(size=3), strict=True)
            rows += [(state, action, *outcome) for outcome in outcomes]
    return rows, oracle.table_of([*rows, (n - 1, None, n - 1, 1, 0)])


class Opened:
    """A backend, with the parts of whole vectors that it holds."""

    def __init__(self, place, dense):
        model = dense.model()
        self.backend, self.states = place.open(model), place.own(model)
        self.pairs = slice(dense.offsets[self.states.start], dense.offsets[self.states.stop])

    def vector(self, array):
        return self.backend.upload(array[self.states])

    def policy(self, pairs):
        return self.backend.upload(pairs[self.states] - self.pairs.start)

    def expect(self, vector, array, tol=1e-12):
        np.testing.assert_allclose(self.backend.download(vector), array[self.states], rtol=0, atol=tol)


@case
def reductions_cover_all_states(place):
    opened = Opened(place, random_model(30, 3, 2, 0.9))
    backend, x = opened.backend, np.random.default_rng(0).normal(size=30)
    assert backend.extremes(opened.vector(x)) == (x.min(), x.max())
    assert backend.total(opened.vector(x)) == pytest.approx(x.sum(), abs=1e-12)
    assert backend.total(opened.vector(x) != backend.zeros()) == 30
    for state in (0, 29):
        assert np.isnan(backend.extremes(opened.vector(np.where(np.arange(30) == state, np.nan, x)))).all()


@case
def greedy_sweeps(place):
    for dense in shapes():
        opened, rng = Opened(place, dense), np.random.default_rng(2)
        n = len(dense.offsets) - 1
        v = np.zeros(n)
        for step in (0, 1, 0.01, 5):  # a backend may carry bounds from one sweep to the next
            v = v + step * rng.normal(size=n)
            sweep, (values, pairs) = opened.backend.greedy(opened.vector(v) if step else None), dense.backup(v)
            opened.expect(sweep.values, values)
            opened.expect(sweep.policy, pairs - opened.pairs.start)
            assert (sweep.low, sweep.high) == pytest.approx(((values - v).min(), (values - v).max()), abs=1e-12)


@case
def other_rewards(place):
    dense = random_model(150, 8, 9, 0.95)
    opened, v = Opened(place, dense), np.linspace(0, 1, 150)
    opened.backend.greedy(opened.vector(v))
    twin = opened.backend.with_rewards(opened.backend.upload(-dense.r[opened.pairs]))
    opened.expect(twin.greedy(opened.vector(v)).values, Dense(dense.P, -dense.r, dense.offsets, 0.95).backup(v)[0])
    opened.expect(opened.backend.greedy(opened.vector(v)).values, dense.backup(v)[0])


@case
def one_policy(place):
    for dense in shapes():
        opened, pairs = Opened(place, dense), dense.offsets[1:] - 1
        backend, policy, rhs = opened.backend, opened.policy(pairs), dense.r[pairs]
        opened.expect(backend.r[policy], rhs, 0)
        opened.expect(backend.propagate(policy, opened.vector(rhs)), dense.gamma * dense.P[pairs] @ rhs)
        for transpose, effort in (False, "full"), (True, "full"), (False, "careful"), (True, "direct"):
            system = dense.system(pairs).T if transpose else dense.system(pairs)
            x = backend.evaluate(policy, opened.vector(rhs), 1e-10, transpose, effort)
            opened.expect(x, np.linalg.solve(system, rhs), 1e-9 * abs(np.linalg.inv(system)).sum(axis=1).max())
        opened.expect(backend.evaluate(policy, backend.zeros(), 1e-10), np.zeros(len(pairs)), 0)


@case
def advantages_in_twice_the_precision(place):
    dense = random_model(9, 3, 3, 1 - 2.0**-30)
    opened, rng = Opened(place, dense), np.random.default_rng(3)
    high, low = 1e9 + rng.normal(size=9), 1e-8 * rng.normal(size=9)
    found, slack = opened.backend.advantages(opened.vector(high), opened.vector(low))
    v = [Fraction(one) + Fraction(other) for one, other in zip(high, low, strict=True)]
    owners = np.repeat(np.arange(9), np.diff(dense.offsets))
    assert slack < 1e-18
    for pair, computed in zip(range(len(owners))[opened.pairs], opened.backend.download(found), strict=True):
        row = list(map(Fraction, dense.P[pair]))
        future = sum(p * value for p, value in zip(row, v, strict=True)) / sum(row)
        true = Fraction(dense.r[pair]) + Fraction(dense.gamma) * future - v[owners[pair]]
        assert abs(Fraction(computed) - true) <= slack + 2e-15 * abs(true)


@case
def solves_of_every_shape(place):
    for dense in shapes():
        solution, true = place.solve(dense.model(), tol=1e-6), dense.optimum()
        assert solution.error_bound <= 1e-6
        for values in true, dense.value(solution.policy.pairs):
            assert abs(solution.values - values).max() <= solution.error_bound + 1e-12 * abs(true).max()


@case
def textbook_methods(place):
    dense = random_model(130, 3, 4, 0.7)
    for method in "direct", "value_iteration", "policy_iteration", "modified_policy_iteration":
        solution = place.solve(dense.model(), tol=1e-5, method=method)
        assert abs(solution.values - dense.optimum()).max() <= solution.error_bound + 1e-13 <= 1e-5


@case
def bounds_hold_exactly(place):
    """Both senses, a terminal state, labelled actions and rewards per transition."""
    for seed, (sense, gamma) in enumerate(itertools.product(["max", "min"], [0, 0.9, 0.9999])):
        rows, table = small_transitions(seed)
        solution = place.solve(sj.MDP.from_transitions(rows, gamma, range(4), terminal=[3], sense=sense))
        assert oracle.within(solution.values, oracle.optimal_values(table, gamma, sense)[0], solution.error_bound)
        assert oracle.within(solution.values, oracle.policy_values(table, solution.policy, gamma), solution.error_bound)
        assert solution.error_bound <= 1e-8 * abs(solution.values).max()
        assert (solution[3], solution.policy[3]) == (0, None)


@case
def gamma_very_near_one(place):
    dense = random_model(5, 2, 3, 1 - 1e-11, seed=4)
    dense.P[[0, -1]] = np.eye(5)[[0, -1]]  # two ways to stay for ever, so that the values lie far apart
    dense.r[[0, -1]] = 3, 4
    dense.P[: dense.offsets[1]] = dense.P[0]
    owners = np.repeat(np.arange(5), np.diff(dense.offsets))
    table = oracle.table_of([(owners[k], k, to, dense.P[k, to], dense.r[k]) for k, to in np.argwhere(dense.P)])
    solution = place.solve(dense.model())
    assert solution.precision == "double-double"
    assert oracle.within(solution.values, oracle.optimal_values(table, dense.gamma)[0], solution.error_bound)


@case
def a_reward_process_with_labels(place):
    P = [[0.55, 0.40, 0.05], [0.15, 0.55, 0.30], [0.05, 0.10, 0.85]]
    solution = place.solve(sj.MRP(P, [-1, 2, 5], 0.9, states=["Review", "Practice", "Mastery"]))
    true = np.linalg.solve(np.eye(3) - 0.9 * np.array(P), [-1, 2, 5])
    assert [solution["Review"], solution["Mastery"]] == pytest.approx(true[[0, 2]], abs=solution.error_bound + 1e-13)
    assert solution.policy is None


@case
def fixed_policies(place):
    rows, table = small_transitions(11, n=6)
    model = place.held(sj.MDP.from_transitions(rows, 0.9, range(6), terminal=[5]))
    last = {state: list(actions)[-1] for state, actions in table.items()}
    uniform = {state: dict.fromkeys(actions, 1) for state, actions in table.items()}
    for given, meant in (last, last), ("uniform", uniform), (last.get, last):
        solution = sj.evaluate(model, given, device=place.device)
        assert oracle.within(solution.values, oracle.policy_values(table, meant, 0.9), solution.error_bound)


@case
def finite_horizons(place):
    for dense, history in zip(shapes(), itertools.cycle([True, False])):
        v = np.cos(np.arange(len(dense.offsets) - 1))
        solution = sj.solve_horizon(place.held(dense.model()), 35, v, history=history, device=place.device)
        assert solution.error_bound < 1e-9
        for step in reversed(range(35)):
            v, pairs = dense.backup(v)
            if history or step == 0:
                assert abs(solution.values.values[step] - v).max() <= solution.error_bound
                assert solution.policy[step].to_list() == (pairs - dense.offsets[:-1]).tolist()


@case
def a_changing_horizon_with_costs_and_a_forbidden_end(place):
    stages = [random_model(12, 4, 1, 1.0, seed=seed) for seed in range(3)]
    final = np.where(np.arange(12) == 11, np.inf, 1.0)
    models = [place.held(stage.model(sense="min")) for stage in stages]
    solution, v = sj.solve_horizon(models, final=final, device=place.device), final
    for step, stage in reversed(list(enumerate(stages))):
        v = np.minimum.reduceat(stage.r + v[stage.P.argmax(axis=1)], stage.offsets[:-1])
        np.testing.assert_allclose(solution.values.values[step], v, rtol=0, atol=solution.error_bound)


@case
def refusals(place):
    with pytest.raises(sj.ModelError, match="overflow"):
        place.solve(sj.MRP([[1, 0], [0, 1]], [1, 1e308], 0.9))
    with pytest.raises(sj.AccuracyError, match="float64 cannot hold"):
        place.solve(random_model(5, 2, 2, 0.9).model(), tol=1e-25)
