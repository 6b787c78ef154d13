"""`check` reports every fault of a model, in whatever form it comes, and never raises."""

import math
import random

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import sparse

import sojourn as sj

GOOD = [[0.5, 0.5, 0], [0.25, 0.25, 0.5], [0, 0, 1]]
BAD = [[0.5, 0.6, 0], [-0.25, 0.75, 0.5], [0, 0, 1]]
NAMES = ["ad", "mail", "buy"]


def codes(report):
    return sorted({finding.code for finding in report.findings})


def forms(P):
    """(probabilities, options) for one matrix in every form, with or without two copies of it as actions."""
    nested = {NAMES[s]: dict(zip(NAMES, row, strict=True)) for s, row in enumerate(P)}
    rows = [(s, t, p) for s, row in nested.items() for t, p in row.items()]
    columns = dict(zip(["state", "next_state", "probability"], zip(*rows, strict=True), strict=True))
    yield from ((each, {}) for each in (P, np.array(P), sparse.csr_array(P), sparse.coo_matrix(P), nested, rows))
    yield from ((each, {}) for each in (pd.DataFrame(P, NAMES, NAMES), pl.DataFrame(columns), columns))
    yield from ((each, {}) for each in ([P, P], [sparse.csr_array(P)] * 2, {"x": P, "y": P}, np.stack([P, P], 1)))
    yield {s: {"x": row, "y": row} for s, row in nested.items()}, {}
    yield [(s, action, t, p) for s, t, p in rows for action in "xy"], {}
    yield np.repeat(P, 2, axis=0), {"offsets": [0, 2, 4, 6]}


def test_every_form_is_read():
    true = np.linalg.solve(np.eye(3) - 0.9 * np.array(GOOD), [1, 2, 3])
    for P, options in forms(GOOD):
        report = sj.check(P, [1, 2, 3], 0.9, true, **options)
        assert report.ok and report.findings == [] and report.residual < 1e-12, P
        assert sj.check(P, **options).ok


def test_every_fault_is_reported_at_once_in_every_form():
    for P, options in forms(BAD):
        report = sj.check(P, [1, math.nan, 3], 1.5, **options)
        assert codes(report) == ["bad_reward", "gamma", "negative_probability", "row_sum"], P
        assert not report.ok and not report and report.model is None


def test_bad_shapes_and_labels_hide_nothing():
    report = sj.check(BAD, [1, math.inf], -1, [1, 2, 3], states=["a", "b"], actions=["x", "x"], sense="most")
    assert codes(report) == [
        "bad_reward", "gamma", "labels", "negative_probability", "option", "row_sum", "shape", "values_unchecked",
    ]  # fmt: skip
    assert sum(finding.code == "labels" for finding in report.findings) == 2


def test_refused_labels_do_not_make_the_terminal_state_a_fault_too():
    report = sj.check([[0, 1, 0], [0, 0, 1], [0, 0, 0]], states=["a", "a", "end"], terminal=["end"])
    assert [finding.code for finding in report.findings] == ["labels"]


def test_each_unknown_terminal_state_is_named_and_the_known_ones_count():
    report = sj.check([[0, 1, 0], [0, 0, 1], [0, 0, 0]], states=NAMES, terminal=["buy", "mial", "gone"])
    assert [finding.code for finding in report.findings] == ["labels", "labels"]
    assert "Did you mean 'mail'" in report.findings[0].message


@pytest.mark.parametrize(
    ("P", "expected"),
    [
        ([[0.5, 0.6, 0], [-0.1, 1.1]], ["negative_probability", "row_sum", "shape"]),
        ([[0.5, 0.6], [-0.1, 1.1], [1, 0]], ["negative_probability", "row_sum", "shape"]),
        (sparse.csr_array([[0.5, 0.6, 0], [0, 1, 0]]), ["row_sum", "shape"]),
        ([["half", 0.5], [0.5, 0.6]], ["not_a_number", "row_sum"]),
        ([["half", "half"], [0.5, 0.6]], ["not_a_number", "row_sum"]),
        ([[0.5, None], [0.5, 0.5]], ["not_a_number"]),
    ],
)
def test_rows_of_an_unreadable_matrix_are_checked_too(P, expected):
    assert codes(sj.check(P)) == expected


def test_rows_really_wrong():
    report = sj.check([[0.2, 0.5, 0], [0.5, 0.1, 0], [0.3, 0.4, 1]], states=NAMES)
    assert codes(report) == ["transposed"] and "'ad' sum to 0.7" in report.findings[0].message
    [finding] = sj.check([[0.5, 0.5, 0], [0.4, 0.8, 0.4], [0, 0, 1]], states=NAMES).findings
    assert "'mail' sum to 1.6" in finding.message


def test_rows_off_by_rounding():
    assert sj.check(np.array([[0.1, 0.2, 0.7]] * 3, dtype=np.float32)).findings == []
    printed = [[0.3333] * 3, [0.5, 0.5, 0], [0, 0.25, 0.75]]
    assert "normalize=True" in repr(sj.check(printed)) and sj.check(printed, normalize=True).ok


def test_odd_gammas():
    study = sj.examples.study()
    for gamma, code in [(0.03, "odd_gamma"), (0, "odd_gamma"), (1, "infinite_values")]:
        report = sj.check(study, gamma=gamma)
        assert report.ok and codes(report) == [code]
    assert codes(sj.check(study, gamma=90)) == codes(sj.check(study, gamma=math.nan)) == ["gamma"]
    assert sj.check(sj.examples.student_mdp()).findings == []
    assert codes(sj.check([[0, 1], [1, 0]], [1, -1], 1)) == ["undefined_total"]


def test_a_total_that_solve_refuses_is_a_fault():
    rows = [("a", "on", "b", 1, 1), ("b", "on", "a", 1, -1), ("a", "out", "end", 1, -5)]
    assert codes(sj.check(rows, gamma=1, terminal=["end"])) == ["undefined_total"]


def test_a_model_takes_new_rewards():
    chain = sj.MarkovChain(GOOD)
    assert sj.check(chain, [0, 0, 0], 0.5, [0, 0, 0]).ok
    assert codes(sj.check(chain, [1, 2], 0.5)) == ["shape"]


def test_nothing_makes_it_raise():
    junk = [
        None, 0, -1, 0.9, math.nan, "", "x", b"x", [], [[]], {}, {1: 2}, {1: {2: None}}, {1: {2: {}}}, [None], object(),
        [1, [2]], [[1, [2]], [3, 4]], [[1j]], np.ones((2, 2, 2, 2)), np.array(1.0), np.array(["a"]), set(), [[1e400]],
        [[10**400]], GOOD, BAD, [1, 2, 3], [GOOD, [[1]]], sparse.eye_array(3), pd.DataFrame(), pd.Series([1, 2, 3]),
        pl.DataFrame({"state": [1]}), [("a", "b")], [("a", "b", 1), None], sj.examples.study(), len, np.arange(3),
        np.full(3, 1e308), [math.inf] * 3, True, "a\0b",
    ]  # fmt: skip
    names = ["r", "gamma", "values", "states", "actions", "terminal", "sense", "offsets", "start", "sets", "normalize"]
    rng = random.Random(0)
    cases = [(P, {}) for P in junk]
    for P in (GOOD, [GOOD, GOOD], sj.examples.study()):
        cases += [(P, {"r": [1, 2, 3], "gamma": 0.9, name: each}) for name in names for each in junk]
    cases += [(rng.choice(junk), {name: rng.choice(junk) for name in rng.sample(names, 3)}) for _ in range(1000)]
    for P, options in cases:
        report = sj.check(P, **options)
        assert report.ok == (report.model is not None) or "values" in options or options.get("gamma") == 1
        assert repr(report).startswith("OK" if report.ok else "Not OK")


def test_a_large_faulty_model_stays_sparse_and_its_report_short():
    report = sj.check(0.9 * sparse.eye_array(200_000), np.ones(5), 2)
    assert codes(report) == ["gamma", "row_sum", "shape"] and len(repr(report).splitlines()) < 20


def test_a_model_per_step_is_valid_if_the_states_agree():
    ageing = [sj.MarkovChain([[1 - risk, risk], [0, 1]], states=["alive", "dead"]) for risk in (0.1, 0.2, 0.4)]
    assert not sj.check(ageing).findings
    (finding,) = sj.check([*ageing, sj.MarkovChain([[1]])]).findings
    assert "at step 3" in finding.message


def test_a_file_with_several_reward_structures_is_valid(shared):
    path = shared / "data/explicit/robot/robot.tra"
    assert not sj.check(path).findings
    assert "reward=" in sj.check(path, values=[0]).findings[0].message


def test_one_sheet_of_a_workbook(tmp_path):
    import openpyxl

    book = openpyxl.Workbook()
    for name, stay in (("right", 0.5), ("wrong", 0.7)):
        sheet = book.create_sheet(name)
        for row in (["from", "up", "down"], ["up", stay, 0.5], ["down", 0, 1]):
            sheet.append(row)
    book.save(path := tmp_path / "two.xlsx")
    assert sj.check(path, sheet="right").ok and codes(sj.check(path, sheet="wrong")) == ["row_sum"]
