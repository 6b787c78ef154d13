"""Mistakes that must not pass unnoticed, and tables that come back as they went."""

from collections import namedtuple

import numpy as np
import polars as pl
import pytest
from scipy import sparse

import sojourn as sj

FORWARD = np.array([[0.2, 0.5, 0.3], [0.5, 0.1, 0.4], [0, 0, 1]])
Shelf = namedtuple("Shelf", "stock due")


@pytest.mark.parametrize(
    "build",
    [
        lambda: sj.MarkovChain(FORWARD.T, normalize=True),
        lambda: sj.MarkovChain(100 * FORWARD.T, normalize=True),
        lambda: sj.MarkovChain([[0.33, 0.5, 0], [0.33, 0.1, 0], [0.33, 0.4, 1]], normalize=True),
        lambda: sj.MRP(sparse.csr_array(FORWARD.T), [1, 2, 0], 0.9, normalize=True, terminal=[2]),
        lambda: sj.MarkovChain(FORWARD.T * [1, 1, 0], normalize=True, terminal=[2]),
        lambda: sj.MDP.from_action_matrices([FORWARD.T, np.eye(3)], 0, normalize=True),
        lambda: sj.MRP(FORWARD, 1).replace(P=FORWARD.T, normalize=True),
    ],
)
def test_normalize_refuses_a_transposed_matrix(build):
    with pytest.raises(sj.ModelError, match="transposed"):
        build()


@pytest.mark.parametrize("counts", [[[60, 39], [40, 61]], [[3, 1], [2, 2]], [[0.33, 0.66], [0.67, 0.33]]])
def test_normalize_takes_counts_and_rounded_rows(counts):
    expected = np.array(counts) / np.sum(counts, axis=1, keepdims=True)
    np.testing.assert_allclose(sj.MarkovChain(counts, normalize=True).P.toarray(), expected)


def test_a_valid_model_is_never_taken_for_transposed_later():
    rows = [(0, 0, 0.2), (0, 1, 0.4), (1, 0, 0.8), (1, 1, 0.6)]
    chain = sj.MarkovChain.from_transitions(rows, normalize=True)
    np.testing.assert_allclose(chain.replace(start=0).P.toarray(), [[1 / 3, 2 / 3], [4 / 7, 3 / 7]])


def test_results_cannot_be_reassigned():
    solution = sj.solve(sj.examples.student_mdp())
    attempts = [(solution, name) for name in ("values", "error_bound", "policy", "q_matrix")]
    attempts += [(sj.solve(solution.model).policy, "pairs"), (sj.occupancy(sj.examples.study()), "values")]
    for result, name in [*attempts, (solution.model, "sense")]:
        with pytest.raises(AttributeError, match="never changes"):
            setattr(result, name, 0)
        with pytest.raises(AttributeError, match="never changes"):
            delattr(result, name)


def shelves(kind):
    def step(shelf, order):
        yield kind(min(shelf[0] + shelf[1], 2), order), 0.5, -order
        yield kind(shelf[1], order), 0.5, 3 * shelf[0] - order

    return sj.MDP.from_function(kind(0, 0), [0, 1], step, 0.9)


@pytest.mark.parametrize(("kind", "names"), [(Shelf, ["stock", "due"]), (lambda *x: x, ["state_0", "state_1"])])
def test_tuples_get_a_column_per_entry_and_read_back(kind, names):
    model = shelves(kind)
    solution = sj.solve(model)
    table = solution.to_polars()
    assert table.columns == ["state", *names, "value", "action"]
    assert table.select(names).rows() == list(model.states)
    assert sj.evaluate(model, table.reverse()).policy == solution.policy
    assert sj.check(model, values=table.reverse()).ok


def test_awkward_labels_survive_a_frame():
    for labels in (["a\0", "a", "x" * 50], [1, 2, 10**50]):
        frame = sj.solve(sj.MRP(np.eye(3), 1, 0.5, labels)).to_polars()
        assert list(map(str, frame["state"])) == list(map(str, labels))


def test_a_random_policy_as_a_long_table():
    mdp = sj.MDP([[[1, 0], [0, 1]], [[0, 1], [0, 1]]], r=[[2, 0], [1, 1]], gamma=0.5)
    table = pl.DataFrame({"state": [0, 0, 1], "action": [0, 1, 0], "probability": [0.25, 0.75, 1]})
    assert sj.induce(mdp, table).r.tolist() == [0.5, 1]


def test_values_are_matched_by_whole_number_labels():
    model = sj.MRP(np.eye(3), [1, 2, 3], 0.5)
    backwards = sj.solve(sj.MRP(np.eye(3), [3, 2, 1], 0.5, states=[2, 1, 0]))
    assert sj.check(model, values=backwards).ok
    twice = pl.DataFrame({"state": [0, 0, 1, 2], "value": [9.0, 2, 4, 6]})
    assert "repeated" in str(sj.check(model, values=twice))


def test_arrays_may_leave_out_only_the_last_terminal_states():
    day = sj.examples.student_mdp()
    assert sj.check(day, values=[6, 6, 8, 10]).ok
    assert sj.evaluate(day, ["quit", "study", "study", "study"])["Class 1"] == pytest.approx(6)
    assert not sj.check(sj.MRP(np.eye(3), [0, 1, 1], 0.5, terminal=[0]), values=[2, 2]).ok


def test_matrix_is_read_by_label():
    assert sj.examples.student_mdp().matrix[("Class 3", "pub"), "Class 1"] == 0.2
    with pytest.raises(sj.ModelError, match="by position"):
        sj.examples.study().matrix[:2]


def test_a_block_answers_for_its_own_states():
    block = sj.MDP.from_pairs(np.eye(3), {2: {"b": 5}}, [0, 1, 3], 0.9, actions=[*"abcd"], first_state=1)
    assert block.actions_in(2) == ["a", "b"] and block.r.tolist() == [0, 0, 5]
    with pytest.raises(sj.ModelError, match="not in this block"):
        block.actions_in(0)
    with pytest.raises(sj.ModelError, match="cannot change"):
        block.replace(terminal=[1])
    for P in (np.empty((0, 5)), sparse.csr_array((0, 5))):
        for actions in (None, ["a", "b"]):
            assert sj.MDP.from_pairs(P, [], [0], 0.9, actions=actions, first_state=5).rows.n_states == 0


@pytest.mark.parametrize(
    "build",
    [
        lambda: sj.MarkovChain([[2, 2], [0, 1]], normalize="no"),
        lambda: sj.MarkovChain(np.eye(2), start={0: [1, 2]}),
        lambda: sj.MarkovChain(np.eye(2), states=np.array(3)),
        lambda: sj.MarkovChain(np.eye(2), sense=np.ones(2)),
        lambda: sj.MDP.from_pairs(np.eye(2), [1, 2], [[0, 1], [2]]),
        lambda: sj.MDP.from_pairs(np.eye(2), [1, 2], [0, 1, 2], actions=[[1], [2]]),
        lambda: sj.MDP.from_pairs(np.eye(2), [1, 2], [0, 1, 2], first_state="0"),
        lambda: sj.MDP.from_function(0, {0: ["go"]}, lambda s, a: [(1, 1, 0)]),
        lambda: sj.MDP.from_gymnasium("FrozenPond-v1"),
    ],
)
def test_odd_arguments_are_refused_by_name(build):
    with pytest.raises(sj.ModelError):
        build()


@pytest.mark.parametrize("name", [str, int, lambda n: 1000 * n - 5])
def test_a_frame_gives_the_same_model_as_its_rows(name):
    rng = np.random.default_rng(0)
    rows = [(name(s), name(a), name(int(rng.integers(1, 9))), 1.0, s) for s in range(8, 0, -1) for a in (3, 1)]
    frame = pl.DataFrame(rows, ["state", "action", "next_state", "probability", "reward"], orient="row")
    plain, framed = sj.MDP.from_transitions(rows), sj.MDP.from_transitions(frame)
    assert framed.states == plain.states and framed.actions == plain.actions
    assert all(framed.matrix[(s, a), to] == 1 for s, a, to, _, _ in rows)


def test_counts_whose_columns_happen_to_sum_near_100_or_to_1_are_not_transposed():
    assert sj.MarkovChain([[80, 30], [21, 72]], normalize=True).P[0, 0] == pytest.approx(8 / 11)
    assert sj.MarkovChain([[0, 1, 1], [1, 0, 0], [0, 0, 0]], normalize=True, terminal=[2]).P[0, 1] == 0.5
    with pytest.raises(sj.ModelError, match="transposed"):
        sj.MarkovChain([[33, 50, 0], [33, 10, 0], [33, 40, 100]], normalize=True)
