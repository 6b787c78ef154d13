import json
import pickle
import subprocess
import sys
from fractions import Fraction

import numpy as np
import pytest
from pomdp_oracle import Exact, exact, random_arrays, rows

import sojourn as sj
from sojourn.solvers.pomdp import anytime, horizon, tree, upper


def tiger_value(gamma):
    """Listen until one side leads by two, then open the other door: solved by hand, for the binary numbers."""
    right, wrong = rows([0.85, 0.15])
    gamma, agree = Fraction(gamma), right**2 + wrong**2
    paid = -1 - gamma + gamma**2 * (10 * right**2 - 100 * wrong**2)
    return paid / (1 - gamma**2 * (1 - agree) - gamma**3 * agree)


@pytest.mark.parametrize(("gamma", "tol"), [(0.95, 1e-9), (0.75, 1e-10), (0.9999, 1e-3), (1 - 1e-6, 10)])
def test_tiger_is_bracketed(gamma, tol):
    solution = sj.solve(sj.examples.tiger(gamma), tol=tol)
    assert solution.lower <= tiger_value(gamma) <= solution.upper <= solution.lower + tol
    assert solution.converged
    assert [solution.action(b) for b in ([0.5, 0.5], "tiger-right")] == ["listen", "open-left"]


def test_tiger_compiles_nothing():
    probe = (
        "import sys, sojourn as sj; tiger = sj.examples.tiger(); solution = sj.solve(tiger); "
        "sj.simulate(tiger, steps=20, policy=solution); assert round(solution.lower, 3) == 19.371; "
        "assert not {'numba', 'polars'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", probe], check=True)


@pytest.mark.parametrize("seed", range(12))
def test_bounds_hold_and_the_policy_earns_the_lower_one(seed, monkeypatch):
    if seed % 3 == 0:  # the rules for wide beliefs and large models
        for name in ("_WIDEST_PROGRAM", "_NARROW", "_FEW_TERMS", "_MOST_OUTCOMES"):
            monkeypatch.setattr(upper, name, 1)
    P, Z, r, start = random_arrays(seed)
    gamma, sign = (0, 0.3, 0.6, 0.8)[seed % 4], -1 if seed % 5 == 0 else 1
    model = sj.POMDP(P, Z, sign * r, gamma, start=start, sense="max" if sign > 0 else "min")
    solution = sj.solve(model, tol=1e-5 * abs(r).max())
    low, high = sorted([sign * solution.lower, sign * solution.upper])
    oracle, vectors = Exact(P, Z, r, gamma), exact(sign * np.asarray(solution.alpha_vectors))

    # V <= T_policy V in exact arithmetic is what makes the policy earn V.
    assert low <= max(vectors @ rows(model.start))
    for belief in rows([start, *np.eye(len(start)), *np.random.default_rng(seed).random((3, len(start)))]):
        best = np.argmax(vectors @ belief)
        following = oracle.q(belief, solution.alpha_actions[best], lambda child: max(vectors @ child))
        assert vectors[best] @ belief <= following

    # An independent method: many exact steps, with the least and the most that can follow them.
    steps = 1 if gamma == 0 else int(np.log(1e-7) / np.log(gamma)) if seed % 4 < 3 else 12
    finite = sj.solve_horizon(model, steps)
    tail = gamma**steps * abs(r).max() / (1 - gamma) + finite.error_bound
    assert low - tail <= sign * finite.value() <= high + tail


@pytest.mark.parametrize("seed", range(4))
def test_a_state_in_view_gives_the_exact_mdp_value(seed):
    P, _, r, _ = random_arrays(2 * seed, most_states=6)
    r[0, 0] = -1e9 * abs(r).max()  # a penalty that is never paid must not blur the bounds
    truth = sj.solve(sj.MDP(rows(P), exact(r), Fraction(0.99)), exact=True)[0]
    solution = sj.solve(sj.POMDP(P, np.eye(len(P)), r, 0.99, start=0))
    assert solution.lower <= truth <= solution.upper
    assert solution.gap <= 1e-6 * abs(truth)


def test_the_same_request_gives_the_same_answer():
    P, Z, r, start = random_arrays(6)
    first, second = (sj.solve(sj.POMDP(P, Z, r, 0.9, start=start), tol=1e-4 * abs(r).max()) for _ in range(2))
    assert np.array_equal(first.alpha_vectors, second.alpha_vectors)
    assert first.upper == second.upper


def test_no_time_still_gives_valid_bounds():
    solution = sj.solve(sj.examples.tiger(), tol=1e-6, time_limit=1e-9)
    assert not solution.converged
    assert solution.lower <= tiger_value(0.95) <= solution.upper
    assert "time_limit" in repr(solution)


def test_what_cannot_be_reached_is_refused(monkeypatch):
    with pytest.raises(sj.AccuracyError, match=r"between 19\.37136.*rounding.*larger tol"):
        sj.solve(sj.examples.tiger(), tol=1e-17)
    monkeypatch.setattr(anytime, "MEMORY_LIMIT", 1)
    with pytest.raises(sj.AccuracyError, match="filled"):
        sj.solve(sj.examples.tiger(), tol=1e-3)
    assert not sj.solve(sj.examples.tiger()).converged


@pytest.mark.parametrize(
    ("changes", "options", "message"),
    [
        ({"gamma": 1}, {}, "no discount.*solve_horizon"),
        ({"gamma": None}, {}, "no gamma"),
        ({"gamma": 1 - 1e-15}, {}, "within rounding of 1"),
        ({"r": 1e305}, {}, "larger units"),
        ({}, {"tol": 0}, "tol is 0"),
        ({}, {"time_limit": np.nan}, "time_limit is nan"),
    ],
)
def test_refusals(changes, options, message):
    with pytest.raises(sj.SojournError, match=message):
        sj.solve(sj.examples.tiger().replace(**changes), **options)


@pytest.mark.parametrize("method", ["either", "tree", "pruning"])
@pytest.mark.parametrize("seed", range(4))
def test_horizon_matches_enumeration(seed, method, monkeypatch):
    if method == "tree":
        monkeypatch.setattr(horizon, "_MOST_PRUNING", 0)
    if method == "pruning":
        monkeypatch.setattr(tree, "_MOST_ENTRIES", 0)
    P, Z, r, start = random_arrays(seed + 20, most_choices=2 + seed % 2)
    steps, gamma, final = 3 if seed % 2 else 4, 1 if seed < 2 else 0.9, np.linspace(-1, 1, len(P)) * abs(r).max()
    sign = -1 if seed == 3 else 1
    model = sj.POMDP(P, Z, sign * r, gamma, start=start, sense="max" if sign > 0 else "min")
    solution, oracle = sj.solve_horizon(model, steps, sign * final), Exact(P, Z, r, gamma)
    assert solution.error_bound < 1e-8 * abs(r).max()
    other = np.full(len(P), 1 / len(P))
    for belief, step, value in [(start, 0, solution.values[0]), (start, 2, solution.values[2]), (other, 1, None)]:
        value = Fraction(sign * (solution.value(belief, step) if value is None else value))
        assert abs(oracle.optimum(rows(belief), steps - step, exact(final)) - value) <= solution.error_bound
        earned = oracle.earned(rows(belief), lambda b, t: solution.policy[t](b), step, steps, exact(final))
        assert abs(earned - value) <= solution.error_bound


def test_long_horizon_approaches_the_infinite_one():
    solution = pickle.loads(pickle.dumps(sj.solve_horizon(sj.examples.tiger(0.75), 90)))
    assert solution.lower - 1e-9 <= tiger_value(0.75) <= solution.upper + 1e-9
    vectors, actions = solution.alpha_vectors(88)
    assert (len(vectors), set(actions)) == (5, {"listen", "open-left", "open-right"})


def test_horizon_refusals(monkeypatch):
    tiger = sj.examples.tiger()
    assert sj.solve_horizon(tiger, 0, {"tiger-left": 4}).value() == 2
    with pytest.raises(sj.ModelError, match="finite penalty"):
        sj.solve_horizon(tiger, 2, [0, -np.inf])
    with pytest.raises(sj.ModelError, match="step is 2"):
        sj.solve_horizon(tiger, 2).action(step=2)
    monkeypatch.setattr(horizon, "_MOST_PRUNING", 0)
    monkeypatch.setattr(tree, "_MOST_ENTRIES", 500)
    with pytest.raises(sj.AccuracyError, match=r"Give at most \d steps"):
        sj.solve_horizon(tiger, 50)


def test_published_models(shared):
    entries = json.loads((shared / "data/expected.json").read_text())["files"]
    references = {entry["path"]: entry["reference"] for entry in entries if entry["path"].endswith(".pomdp")}
    assert len(references) == len(list((shared / "data/pomdp").rglob("*.pomdp")))
    for path, known in references.items():
        model = sj.load(shared / "data" / path)
        assert (model.P.nnz, model.Z.nnz) == (known["nonzero_T"], known["nonzero_O"]), path
        assert model.start @ model.r.reshape(model.n_states, -1) == pytest.approx(known["immediate_at_start_by_action"])
        for steps, value in known["finite_horizon_value"].items():
            assert sj.solve_horizon(model, int(steps)).value() == pytest.approx(value, abs=1e-9), path
        model = model.replace(gamma=known["infinite_horizon"]["discount"])
        low, high = known["infinite_horizon"]["optimal_value_interval"]
        solution = sj.solve(model, tol=max(high - low, 1e-3))
        assert solution.lower <= high and low <= solution.upper, path
        if model.n_states > 50 or "4x3" in path:
            returns = sj.simulate(model, steps=150, episodes=100, policy=solution, seed=0).returns
            margin = 4 * returns.std() / 10
            assert solution.lower - margin <= returns.mean() <= solution.upper + margin, path


def test_a_tol_that_is_too_far_off_is_given_up(monkeypatch):
    random = np.random.default_rng(0)
    P, Z = random.dirichlet(np.full(40, 0.03), (40, 3)), random.dirichlet(np.full(8, 0.3), (40, 3))
    model = sj.POMDP(P, Z, random.normal(size=(40, 3)), 0.95)
    monkeypatch.setattr(anytime, "PATIENCE", 0)
    with pytest.raises(sj.AccuracyError, match=r"more than an hour.*time_limit") as refusal:
        sj.solve(model, tol=1e-9)
    assert 1e-9 < refusal.value.error_bound < np.inf


def test_the_third_argument_is_the_time_limit():
    assert "time_limit" in sj.solve(sj.examples.tiger(), 1e-6, 1e-9).obstacle


def test_a_cycle_of_beliefs_is_closed_at_once():
    """Blind, with actions that set the state; the best plan alternates them, earning 2 and 3."""
    P, gamma = np.eye(2)[[[0, 0, 1], [0, 0, 1]]], 0.999
    solution = sj.solve(sj.POMDP(P, np.ones((2, 1)), [[-2, -2, 2], [3, 1, -3]], gamma, start=[0.81, 0.19]), tol=1e-4)
    assert solution.lower == pytest.approx(0.81 * 2 - 0.19 * 3 + gamma * (3 + 2 * gamma) / (1 - gamma**2), abs=1e-4)
    assert solution.iterations < 10


def test_a_reward_that_needs_long_information_gathering_is_found():
    """A slipping robot must pass its dock, find a landmark, and come back. Wandering is worth 0."""
    here, stay = np.arange(100), np.eye(100)
    P = np.stack([0.8 * np.roll(stay, by, axis=1) + 0.2 * stay for by in (-1, 1, 0)], axis=1)
    seen, r = np.where(here % 20 == 0, 0.9, 0.02), np.outer(np.where(here % 50 == 37, 1, -1), [0, 0, 1])
    model = sj.POMDP(P, np.c_[1 - seen, seen], r, 0.99, start=(here < 5) / 5)
    assert sj.solve(model, tol=70).lower > 1
