"""Every form of input gives the same model."""

import copy
import pickle
import tracemalloc
from fractions import Fraction

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import sparse

import sojourn as sj

STATES = ["a", "b", "c"]
P = np.array([[0.5, 0.5, 0], [0, 0.25, 0.75], [1, 0, 0]])
NESTED = {"a": {"a": 0.5, "b": 0.5}, "b": {"c": 0.75, "b": 0.25}, "c": {"a": 1}}
CUBE = np.stack([P, np.eye(3)], axis=1)
R = np.array([[1.0, 0], [2, 3], [-1, 4]])
ROWS = [
    (s, "xy"[a], t, CUBE[i, a, j], R[i, a]) for i, s in enumerate(STATES) for a in (0, 1) for j, t in enumerate(STATES)
]
COLUMNS = ["state", "action", "next_state", "probability", "reward"]


@pytest.mark.parametrize(
    ("matrix", "states"),
    [
        (P.tolist(), STATES),
        (np.asfortranarray(P), np.array(STATES)),
        (P.astype(np.float32), tuple(STATES)),
        *((kind(P), STATES) for kind in (sparse.csr_matrix, sparse.csc_array, sparse.coo_array, sparse.lil_array)),
        *((kind(P), STATES) for kind in (sparse.dok_array, sparse.dia_array, sparse.bsr_array)),
        (NESTED, None),
        (dict(reversed(NESTED.items())), STATES),
        (pd.DataFrame(P, index=STATES, columns=STATES)[["c", "a", "b"]], None),
        (pd.DataFrame(P, index=STATES, columns=STATES).iloc[::-1], STATES),
        (pd.DataFrame(P, columns=STATES), None),
        (pl.DataFrame({"from": STATES, **dict(zip(STATES, P.T, strict=True))}).select("from", "b", "c", "a"), None),
        ([["1/2", Fraction(1, 2), 0], [0, "1/4", 0.75], [1, 0, 0]], STATES),
    ],
)
def test_forms_of_a_chain(matrix, states):
    chain = sj.MarkovChain(matrix, states)
    assert chain.states == STATES
    assert chain.P.toarray().tolist() == P.tolist()


@pytest.mark.parametrize(
    "r",
    [
        [1, 0, 3],
        {"c": 3, "a": 1},
        pd.Series([3, 0, 1], index=["c", "b", "a"]),
        pd.Series([1, 0, 3]),
        np.array([[1], [0], [3]]),
        [[0, 2, 99], [0, 3, -1], [3, 0, 0]],
        sparse.csr_array([[0, 2, 99], [0, 3, -1], [3, 0, 0]]),
        {"a": {"b": 2}, "c": {"a": 3}},
    ],
)
def test_forms_of_a_reward(r):
    assert sj.MRP(P, r, states=STATES).r.tolist() == [1, 0, 3]


NAMES = {"states": STATES, "actions": ["x", "y"]}
PER_MOVE = np.repeat(R[:, :, None], 3, axis=2)


@pytest.mark.parametrize(
    "build",
    [
        lambda: sj.MDP(CUBE, R, **NAMES),
        lambda: sj.MDP(CUBE.tolist(), PER_MOVE, **NAMES),
        lambda: sj.MDP(sparse.coo_array(CUBE), sparse.csr_array(R), **NAMES),
        lambda: sj.MDP(CUBE, pd.DataFrame(R, STATES, ["x", "y"]).iloc[::-1, ::-1], **NAMES),
        lambda: sj.MDP({s: {"x": NESTED[s], "y": {s: 1}} for s in STATES}, {row[:2]: row[4] for row in ROWS}),
        lambda: sj.MDP.from_action_matrices([P, sparse.eye_array(3)], R, **NAMES),
        lambda: sj.MDP.from_action_matrices(CUBE.transpose(1, 0, 2), PER_MOVE.transpose(1, 0, 2), **NAMES),
        lambda: sj.MDP.from_action_matrices(
            {"x": P, "y": np.eye(3)}, {"y": np.diag(R[:, 1]), "x": PER_MOVE[:, 0]}, states=STATES
        ),
        lambda: sj.MDP.from_pairs(sparse.csr_array(CUBE.reshape(6, 3)), R.ravel(), [0, 2, 4, 6], **NAMES),
        lambda: sj.MDP.from_pairs(
            CUBE.reshape(6, 3), PER_MOVE.reshape(6, 3), [0, 2, 4, 6], None, STATES, list("xyxyxy")
        ),
        lambda: sj.MDP.from_transitions(ROWS),
        lambda: sj.MDP.from_transitions(iter(sorted(ROWS, key=lambda row: row[2])), states=STATES),
        lambda: sj.MDP.from_transitions(pd.DataFrame(ROWS, columns=["From", "Action", "Next State", "p", "Reward"])),
        lambda: sj.MDP.from_transitions(pl.DataFrame(ROWS, COLUMNS, orient="row").select(reversed(COLUMNS))),
        lambda: sj.MDP.from_transitions([dict(zip(COLUMNS, row, strict=True)) for row in ROWS]),
        lambda: pickle.loads(pickle.dumps(sj.MDP(CUBE, R, **NAMES))),
        lambda: copy.deepcopy(sj.MDP(CUBE, R, **NAMES)),
        lambda: sj.MDP(CUBE[:, ::-1], R, **NAMES).replace(P=CUBE),
        lambda: sj.MDP(CUBE[:, ::-1], -R, **NAMES).replace(P=sparse.csr_array(CUBE.reshape(6, 3)), r=R.ravel()),
    ],
)
def test_forms_of_a_decision_process(build):
    mdp = build()
    assert (mdp.states, mdp.actions, mdp.offsets.tolist()) == (STATES, ["x", "y"], [0, 2, 4, 6])
    assert mdp.P.toarray().tolist() == CUBE.reshape(6, 3).tolist()
    assert mdp.r.tolist() == R.ravel().tolist()
    assert not mdp.r.flags.writeable


@pytest.mark.parametrize(("sense", "marker"), [("max", -np.inf), ("min", np.inf)])
@pytest.mark.parametrize("per_move", [False, True])
@pytest.mark.parametrize("row", [[0, 0, 0], [0, 1, 0]])
def test_an_infinite_reward_marks_an_action_unavailable(sense, marker, per_move, row):
    cube, r = CUBE.copy(), (PER_MOVE if per_move else R).copy()
    cube[1, 0], r[1, 0] = row, marker
    mdp = sj.MDP(cube, r, 0.5, sense=sense, **NAMES)
    solution = sj.solve(mdp)
    assert mdp.actions_in("b") == solution.best_actions("b") == ["y"]
    assert solution["b", "x"] == solution.q_matrix["b", "x"] == marker


def test_rows_off_by_rounding_are_accepted_and_the_input_is_left_alone():
    rows = np.array([[1 - (0.34 + 0.56 + 0.1), 0.34, 0.56, 0.1], [0.5, 0.5, 0, 0], [0.25, 0, 0.75, 0], [1, 0, 0, 0]])
    before = rows.copy()
    assert rows[0, 0] < 0 and sj.MarkovChain(rows).P[0, 0] == 0
    assert (rows == before).all()
    single = sj.MarkovChain(np.array([[0.1, 0.2, 0.7]] * 3, dtype=np.float32))
    assert single.P.sum(axis=1) == pytest.approx(1, abs=1e-15)
    printed = [[0.3333] * 3, [0.5, 0.5, 0], [0, 0.25, 0.75]]
    with pytest.raises(sj.ModelError, match=r"state 0 sum to 0\.9999, .*normalize=True"):
        sj.MarkovChain(printed)
    assert sj.solve(sj.MRP(printed, 1, 0.5, normalize=True), exact=True).values.tolist() == [2, 2, 2]


def test_later_changes_to_the_input_change_nothing():
    matrix, r, offsets = sparse.csr_array(P), np.ones(3), np.arange(4, dtype=np.int32)
    models = [sj.MDP.from_pairs(matrix, r, offsets, 0.5), sj.MRP(matrix, r, 0.5)]
    matrix.data[:], matrix.indices[:], r[:], offsets[:] = 7, 0, 9, 0
    for model in models:
        assert sj.solve(model).values == pytest.approx(2)
        with pytest.raises(AttributeError, match="replace"):
            model.gamma = 0.1


def test_labels_may_be_any_hashable_values_and_are_never_positions():
    labels = [(0, 1), 0, None]
    solution = sj.solve(sj.MDP(CUBE, R, 0, states=labels))
    assert [solution[label] for label in labels] == [1, 3, 4]
    assert solution[(0, 1), 1] == 0 and solution[0, 0] == 2
    with pytest.raises(KeyError, match="no state 2"):
        solution[2]


def test_whole_numbers_are_ordered_by_size():
    assert sj.MarkovChain.from_transitions([(10, 2, 1), (2, -1, 1), (-1, 10, 1)]).states == [-1, 2, 10]
    assert sj.MarkovChain.from_transitions(np.array([[1, 0, 1.0], [0, 1, 1.0]])).states == [0, 1]


def test_cancelling_transition_rewards_keep_their_digits():
    model = sj.MRP.from_transitions([(0, 0, 0.25, 1e20), (0, 0, 0.5, 1), (0, 0, 0.25, -1e20)], 0.5)
    assert model.r.tolist() == [0.5]


def test_replace():
    study = sj.examples.study()
    assert study.replace(gamma=0.5).gamma == 0.5 and study.gamma == 0.9
    assert study.replace(discount_rate=0.25).gamma == 0.8
    assert sj.solve(study.replace(absorbing="Mastery"))["Mastery"] == pytest.approx(50)
    ended = study.replace(terminal=["Mastery"], gamma=1)
    assert ended.terminal == ["Mastery"] and sj.solve(ended, exact=True)["Review"] == Fraction(140, 57)
    assert sj.examples.student_mdp().replace(r=-1, gamma=1).r.tolist() == [-1] * 8 + [0]
    with pytest.raises(sj.ModelError, match="sum to 2"):
        study.replace(P=2 * P)
    with pytest.raises(sj.ModelError, match="new r too"):
        sj.MRP(P, P).replace(P=np.eye(3))


def test_a_block_of_states_stands_alone_but_is_not_solved_alone():
    block = sj.MDP.from_pairs(CUBE.reshape(6, 3)[2:], [2, 3, 0, 0], [0, 2, 4], 0.9, first_state=1, terminal=[2])
    assert block.P.toarray().tolist() == [[0, 0.25, 0.75], [0, 1, 0], [0, 0, 1]]
    with pytest.raises(sj.ModelError, match="only 2 of its 3 states"):
        sj.solve(block)


@pytest.mark.parametrize("per_move", [False, True])
def test_sparse_stays_sparse(per_move):
    n = 200_000
    here = np.arange(n)
    walk = sparse.csr_array((np.full(2 * n, 0.5), (np.tile(here, 2), np.append(here, np.minimum(here + 1, n - 1)))))
    reset = sparse.csr_array((np.ones(n), (here, 0 * here)), shape=(n, n))
    r = np.stack([here == n - 1, np.full(n, 0.01)], axis=1)
    if per_move:
        r = [sparse.csr_array(([1.0], ([n - 1], [n - 1])), shape=(n, n)), 0.01 * reset]
    sj.solve(sj.MDP.from_action_matrices([walk, reset], r, 0.9))  # compiles, which is slow while memory is traced
    tracemalloc.start()
    solution = sj.solve(sj.MDP.from_action_matrices([walk, reset], r, 0.9, actions=["walk", "reset"]))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 100e6
    assert abs(solution.values - np.maximum(0.1, 10 * (9 / 11) ** here[::-1])).max() <= solution.error_bound + 1e-14
    assert np.flatnonzero(np.asarray(solution.policy) == "walk").tolist() == list(range(n - 23, n))
