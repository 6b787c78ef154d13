"""Whatever carries labels is read by them, and nothing given is dropped in silence."""

from collections import namedtuple
from fractions import Fraction

import numpy as np
import pandas as pd
import polars as pl
import pytest

import sojourn as sj

P = np.array([[0.5, 0.5], [0.25, 0.75]])
CUBE = np.stack([P, P[::-1]], axis=1)
NAMES = {"states": ["a", "b"], "actions": ["x", "y"]}
BACKWARDS = sj.solve(sj.MRP(P, [1, 3], 0, states=["b", "a"]), exact=True)
VECTORS = {
    "pandas column": pd.DataFrame({"r": [1, 3]}, index=["b", "a"]),
    "polars column": pl.DataFrame({"state": ["b", "a"], "r": [1, 3]}),
    "bare column": pd.DataFrame({"r": [3, 1]}),
    "bare series": pd.Series([3, 1]),
    "result": BACKWARDS,
    "exported result": BACKWARDS.to_polars(),
}


@pytest.mark.parametrize("form", VECTORS)
def test_a_vector_is_aligned_by_label(form):
    vector = VECTORS[form]
    assert sj.MRP(P, vector, states=["a", "b"]).r.tolist() == [3, 1]
    assert sj.MDP(CUBE, vector, **NAMES).r.tolist() == [3, 3, 1, 1]
    assert sj.MarkovChain(P, ["a", "b"], start=vector).start.tolist() == [0.75, 0.25]


def test_a_column_of_numbered_states_is_no_column_of_rewards():
    assert sj.MRP(P, pl.DataFrame({"state": [1, 0], "r": [1, 3]})).r.tolist() == [3, 1]


def test_numbered_keys_give_states_in_their_own_order():
    moves = {1: {0: 0.5, 2: 0.5}, 2: {1: 0.5, 3: 0.5}}
    for model in (
        sj.MRP(moves, [0, 0, 0.5, 0], 1, terminal=[0, 3]),
        sj.MDP({state: {"bet": row} for state, row in moves.items()}, [0, 0, 0.5, 0], 1, terminal=[0, 3]),
    ):
        assert sj.solve(model, exact=True).values.tolist() == [0, Fraction(1, 3), Fraction(2, 3), 0]


@pytest.mark.parametrize(
    "r", [{("a", "y", "b"): 4, "b": 1}, {"a": {"y": {"b": 4}}, "b": 1}, {("a", "y"): {"b": 4}, "b": {"x": 1, "y": 1}}]
)
def test_transition_rewards_by_key(r):
    assert sj.MDP(CUBE, r, **NAMES).r.tolist() == [0, 3, 1, 1]


def test_transition_rewards_by_key_without_actions():
    assert sj.MRP(P, {("a", "b"): 4, "b": 2, ("b", "a"): 0}, states=["a", "b"]).r.tolist() == [2, 1.5]


def test_a_cross_tabulation_need_not_be_square():
    counts = pd.crosstab(pd.Series(["new", "trial", "trial", "trial"]), pd.Series(["trial", "trial", "won", "lost"]))
    funnel = sj.MRP(counts, {("trial", "won"): 1}, 1, terminal=["won", "lost"], normalize=True)
    assert sj.solve(funnel, exact=True)["new"] == Fraction(1, 2)


@pytest.mark.parametrize("frame", [pl.DataFrame(P), pl.DataFrame(P).lazy()])
def test_a_bare_polars_matrix_takes_the_given_labels(frame):
    assert np.array_equal(sj.MarkovChain(frame, ["a", "b"]).P.toarray(), P)


def test_a_matrix_result_is_read_by_label():
    shares = sj.occupancy(sj.MRP(P, 0, 0.5, ["a", "b"]), as_distribution=True)
    assert np.allclose(sj.MarkovChain(shares).P.toarray(), shares)
    assert np.allclose(sj.MarkovChain(shares, ["b", "a"]).P.toarray(), np.asarray(shares)[::-1, ::-1])
    mdp = sj.MDP(CUBE, [[1, 2], [3, 4]], 0, **NAMES)
    assert np.allclose(sj.MDP(CUBE, sj.solve(mdp).q_matrix, 0, ["b", "a"], ["y", "x"]).r, [4, 3, 2, 1])


def test_rows_with_named_fields():
    Row = namedtuple("Row", "state next_state reward probability")
    rows = [Row("a", "b", 0.5, 1), Row("b", "a", 7, 1)]
    records = pd.DataFrame(rows).to_records(index=False)
    for table in (rows, records, pl.DataFrame(rows).lazy()):
        assert sj.MRP.from_transitions(table, normalize=True).r.tolist() == [0.5, 7]
    sparing = [{"state": "a", "next": "b", "p": 1}, {"state": "b", "next": "a", "p": 1, "reward": 5}]
    assert sj.MRP.from_transitions(sparing).r.tolist() == [0, 5]


@pytest.mark.parametrize(
    "chosen",
    [pd.Series([False, True], ["b", "a"]), pd.Series([True, False]), {"a": True, "b": False}, lambda s: s == "a"],
)
def test_states_chosen_by_flags(chosen):
    assert sj.MarkovChain(P, ["a", "b"], terminal=chosen).terminal == ["a"]


def test_one_reward_for_action_matrices_passes_over_terminal_states():
    assert sj.MDP.from_action_matrices([P, P], -1, terminal=[1]).r.tolist() == [-1, -1, 0]


def test_a_solution_is_a_policy_in_every_form_that_it_gives():
    mdp = sj.MDP(CUBE, [[1, 2], [3, 0]], 0.9, **NAMES)
    best = sj.solve(mdp)
    assert best.policy.to_dict() == {"a": "y", "b": "x"}
    assert "a" in best
    assert best["a"] not in best
    for policy in (
        best.to_pandas()[::-1], best.to_polars().reverse(), best.policy.to_pandas(), best.policy.to_polars(),
        list(best.policy.indices), best.policy.indices.astype(float), pd.Series(["y", "x"]),
        {("a", "y"): 1, ("b", "x"): 1},
    ):  # fmt: skip
        assert sj.evaluate(mdp, policy).policy == {"a": "y", "b": "x"}


REFUSED = {
    r"'b' has no actions but the reward 5": lambda: sj.MDP({"a": {"x": {"b": 1}}}, [1, 5], terminal="b"),
    r"column 'done'.*terminal=": lambda: sj.MRP.from_transitions(
        pd.DataFrame({"state": [0], "next": [0], "p": [1], "reward": [1], "done": [True]})
    ),
    r"False does not say which states": lambda: sj.MarkovChain(P, terminal=False),
    r"State 1 is chosen with 10": lambda: sj.MarkovChain(P, terminal={1: 10}),
    r"termnal= is no option.*terminal": lambda: sj.MarkovChain(P, termnal=[0]),
    r"sets is a list": lambda: sj.MarkovChain(P, sets=[0]),
    r"P holds None.*position \[1, 0\]": lambda: sj.MarkovChain([[1, 0], [None, 1]]),
    r"No state labels both": lambda: sj.MarkovChain(pd.DataFrame(P, ["a", "b"], ["A", "B"])),
    r"a column for each action": lambda: sj.MDP(np.ones((2, 3, 2)) / 2, pd.DataFrame(P, ["a", "b"]), states=["a", "b"]),
    r"The policy is \{0, 1\}": lambda: sj.induce(sj.MDP(CUBE, 0), {0, 1}),
}


@pytest.mark.parametrize("message", REFUSED)
def test_what_cannot_be_read_is_refused(message):
    with pytest.raises(sj.ModelError, match=message):
        REFUSED[message]()
