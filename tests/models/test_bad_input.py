"""Each fault is a ModelError that names the place, the number and the remedy."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import sojourn as sj

STATES = ["ad", "mail", "buy"]
GOOD = [[0.5, 0.5, 0], [0.2, 0.4, 0.4], [0, 0, 1]]
CUBE = np.stack([GOOD, GOOD], axis=1)
NAN, INF = np.nan, np.inf


def chain(row, **options):
    return sj.MarkovChain([GOOD[0], row, GOOD[2]], STATES, **options)


def spoiled(kind, **arrays):
    matrix = kind(np.array(GOOD))
    for name, (position, value) in arrays.items():
        getattr(matrix, name)[position] = value
    return sj.MarkovChain(matrix)


def pairs(offsets, **options):
    return sj.MDP.from_pairs(CUBE.reshape(6, 3), np.zeros(6), offsets, **options)


CASES = {
    r"from state 'mail' to 'mail' is NaN\. Give": lambda: chain([0.5, NAN, 0.5]),
    r"from state 'mail' to 'ad' is negative: -0\.1\. Give": lambda: chain([-0.1, 0.6, 0.5]),
    r"negative: -1e-09": lambda: chain([-1e-9, 0.5, 0.5], normalize=True),
    r"'mail' sum to inf": lambda: chain([INF, 0, 0], normalize=True),
    r"'mail' sum to 1\.6, not 1.*normalize=True": lambda: chain([0.4, 0.8, 0.4]),
    r"State 'mail' has no way out.*terminal=\['mail'\]": lambda: chain([0, 0, 0], normalize=True),
    r"'ad' sum to 0\.7, .*columns sum to 1.*transposed": lambda: sj.MarkovChain(
        [[0.2, 0.5, 0], [0.5, 0.1, 0], [0.3, 0.4, 1]], STATES
    ),
    r"under action 0 sum to 0\.7.*transposed": lambda: sj.MDP(CUBE.transpose(2, 1, 0), 0),
    r"row 0 has 3 entries and row 1 has 2": lambda: chain([0.5, 0.5]),
    r"P holds 'half'": lambda: chain(["half", 0.5, 0]),
    r"P holds None": lambda: chain([None, 0.5, 0.5]),
    r"P holds .*1j": lambda: sj.MarkovChain([[1j]]),
    r"shape \(2, 3\), but must be square": lambda: sj.MarkovChain(GOOD[:2]),
    r"shape \(3,\), but must be a matrix": lambda: sj.MarkovChain(GOOD[0]),
    r"shape \(2, 3, 3\).*from_action_matrices": lambda: sj.MDP([GOOD, GOOD], 0),
    r"list of sparse matrices.*from_action_matrices": lambda: sj.MDP([sparse.eye_array(2)] * 2, 0),
    r"Matrix 1 of Ps has shape \(2, 2\)": lambda: sj.MDP.from_action_matrices([GOOD, np.eye(2)], 0),
    r"r has shape \(2,\).*\(3,\) per state": lambda: sj.MRP(GOOD, [1, 2]),
    r"r has shape \(2, 3\).*\(3, 2\) per action": lambda: sj.MDP(CUBE, np.zeros((2, 3))),
    r"reward of state 'mail' is NaN": lambda: sj.MRP(GOOD, [0, NAN, 0], states=STATES),
    r"reward of state 1 is -inf": lambda: sj.MRP(GOOD, [0, -INF, 0]),
    r"reward from state 0 to 1 is NaN": lambda: sj.MRP(GOOD, [[0, NAN, 0]] * 3),
    r"state 0 under action 1 is -inf.* or inf to mark": lambda: sj.MDP(CUBE, [[0, -INF]] * 3, sense="min"),
    r"State 0 has no way out": lambda: sj.MDP(CUBE, [[-INF, -INF], [0, 0], [0, 0]]),
    r"state 1 under action 0 sum to 0, .*unavailable": lambda: sj.MDP([[[1, 0], [1, 0]], [[0, 0], [0, 1]]], 0),
    r"gamma is 1\.5, but must lie in \[0, 1\]": lambda: sj.MRP(GOOD, 0, 1.5),
    r"gamma is -0\.1": lambda: sj.MRP(GOOD, 0, 0.5).replace(gamma=-0.1),
    r"gamma is nan": lambda: sj.MRP(GOOD, 0, NAN),
    r"Both gamma and discount_rate": lambda: sj.MRP(GOOD, 0, 0.5, discount_rate=0.03),
    r"no gamma, and none is guessed": lambda: sj.solve(sj.MRP(GOOD, 0)),
    r"no rewards to value": lambda: sj.solve(sj.MarkovChain(GOOD)),
    r"not list": lambda: sj.solve(GOOD),
    r"sense is 'maximise'": lambda: sj.MDP(CUBE, 0, sense="maximise"),
    r"reward_sd is -1": lambda: sj.MRP(GOOD, 0, reward_sd=-1),
    r"label 'a' is repeated, at positions 0 and 2": lambda: sj.MarkovChain(GOOD, ["a", "b", "a"]),
    r"action label 'go' is repeated": lambda: sj.MDP(CUBE, 0, actions=["go", "go"]),
    r"Row 1 repeats state 0 under action 'x'": lambda: pairs([0, 2, 4, 6], actions=list("xxxyxy")),
    r"2 state labels for the 3 states": lambda: sj.MarkovChain(GOOD, ["a", "b"]),
    r"must be hashable": lambda: sj.MarkovChain(GOOD, [[0], [1], [2]]),
    r"given as a set": lambda: sj.MarkovChain(GOOD, set(STATES)),
    r"no state 'Buy'\. Did you mean 'buy'": lambda: sj.MarkovChain(GOOD, STATES, terminal=["Buy"]),
    r"no state 'x'\. The states are 'ad', 'mail', 'buy'": lambda: sj.MRP(GOOD, {"x": 1}, states=STATES),
    r"State 'bb' has no way out": lambda: sj.MarkovChain({"a": {"bb": 1}, "b": {"a": 1}}),
    r"not in states=.*no state 'c'": lambda: sj.MarkovChain.from_transitions([("a", "c", 1)], states=["a"]),
    r"State 'w' has no way out.*spelling": lambda: sj.MarkovChain(pd.DataFrame(GOOD, list("xyz"), list("xyw"))),
    r"Terminal state 'buy' is given the reward 5.*transitions into it": lambda: sj.MRP(
        GOOD, [0, 0, 5], 1, STATES, terminal="buy"
    ),
    r"Terminal state 'b' is given the reward 2": lambda: sj.MRP({"a": {"b": 1}}, {"b": 2}, terminal="b"),
    r"Entry 2 of sparse P, in row 1, has index 7": lambda: spoiled(sparse.csr_array, indices=(2, 7)),
    r"has index -1, out of range": lambda: spoiled(sparse.csc_array, indices=(0, -1)),
    r"has index 3, out of range": lambda: spoiled(sparse.coo_array, row=(0, 3)),
    r"indptr of sparse P must rise": lambda: spoiled(sparse.csr_array, indptr=(1, 99)),
    r"offsets is \[0 2 4\], but must run from 0 to 6": lambda: pairs([0, 2, 4]),
    r"offsets falls from 5 to 4 at state 1": lambda: pairs([0, 5, 4, 6]),
    r"offsets has 3 entries, but P has 3 states": lambda: pairs([0, 3, 6]),
    r"State 1 has no way out": lambda: pairs([0, 3, 3, 6]),
    r"P is empty": lambda: sj.MarkovChain([]),
    r"model is empty": lambda: sj.MarkovChain({}),
    r"not empty": lambda: sj.MarkovChain(sparse.csr_array((0, 0))),
    r"transitions is empty": lambda: sj.MDP.from_transitions([]),
    r"Transition 1 is \(0, 0\)": lambda: sj.MDP.from_transitions([(0, 0, 0, 1, 0), (0, 0)]),
    r"Transition 0 has None for a state": lambda: sj.MRP.from_transitions([(0, None, 1, 0)]),
    r"no probability column; its columns are 'state', 'next'": lambda: sj.MRP.from_transitions(
        {"state": [0], "next": [0]}
    ),
    r"no reward column.*'rewrd'": lambda: sj.MRP.from_transitions({"state": [0], "next": [0], "p": [1], "rewrd": [1]}),
    r"start gives state 'mail' the weight -1": lambda: sj.MarkovChain(GOOD, STATES, start=[1, -1, 1]),
    r"tol is 0\.0.*exact=True": lambda: sj.solve(sj.examples.study(), tol=0),
    r"method is 'vi'\. Choose from 'auto'": lambda: sj.solve(sj.examples.study(), method="vi"),
    r"device is 'tpu'": lambda: sj.solve(sj.examples.study(), device="tpu"),
}


@pytest.mark.parametrize("message", CASES)
def test_bad_input(message):
    with pytest.raises(sj.ModelError, match=message):
        CASES[message]()


def test_a_model_error_is_a_value_error():
    assert issubclass(sj.ModelError, ValueError) and issubclass(sj.AccuracyError, sj.SojournError)
