"""The classroom and users' cases, and refusals."""

import math
import pickle
import subprocess
import sys

import numpy as np
import pytest
from chain_oracle import line

import sojourn as sj

SPLIT = sj.MarkovChain(
    {"new": {"new": 0.2, "day": 0.5, "gone": 0.3}, "day": {"night": 1}, "night": {"day": 1}, "gone": {"gone": 1}}
)
STUDY = sj.examples.study()


def close(found, expected):
    np.testing.assert_allclose(np.asarray(found), expected, rtol=1e-12, atol=1e-14)


def test_rows_off_by_rounding():
    rows = [[1 - (0.34 + 0.56 + 0.1), 0.34, 0.56, 0.1], [0.5, 0.5, 0, 0], [0.25, 0, 0.75, 0], [1, 0, 0, 0]]
    close(sj.stationary(sj.MarkovChain(rows)), np.array([50, 34, 112, 5]) / 201)
    printed = sj.MarkovChain([[0.3333] * 3, [0.5, 0.5, 0], [0, 0.25, 0.75]], normalize=True)
    close(sj.stationary(printed), np.array([3, 4, 4]) / 11)


def test_two_closed_classes_one_periodic():
    found = sj.structure(SPLIT)
    assert found.classes == [["new"], ["day", "night"], ["gone"]]
    assert (found.recurrent, found.periods) == ([["day", "night"], ["gone"]], [2, 1])
    assert (found.transient, found.absorbing, found.ergodic) == (["new"], ["gone"], False)
    close(list(found.stationary), [[0, 0.5, 0.5, 0], [0, 0, 0, 1]])
    close(sj.absorption(SPLIT).probabilities["new"], [5 / 8, 3 / 8])
    close(sj.stationary(SPLIT, "new"), [0, 5 / 16, 5 / 16, 3 / 8])
    close(sj.stationary(SPLIT.replace(start="day")), [0, 0.5, 0.5, 0])
    for steps in (1001, [1000, 1001]):
        trace = sj.distribution(SPLIT, "new", steps)
        close([trace[1000], trace[1001]], [[0, 5 / 48, 25 / 48, 3 / 8], [0, 25 / 48, 5 / 48, 3 / 8]])
    with pytest.raises(sj.ModelError, match=r"depends on the start.*'day', 'gone'.*start="):
        sj.stationary(SPLIT)


def test_study():
    assert sj.structure(STUDY).ergodic
    close(sj.stationary(STUDY), np.array([15, 26, 57]) / 98)
    close(sj.distribution(STUDY, "Review", [10**15])[10**15], np.array([15, 26, 57]) / 98)
    close((np.asarray(sj.occupancy(STUDY)) @ STUDY.r)[0], 22.53012048192774)
    close(np.asarray(sj.occupancy(STUDY, as_distribution=True)).sum(axis=1), 1)
    close(sj.spectrum(STUDY), [1, 0.65, 0.3])
    assert [sj.effective_horizon(gamma) for gamma in (0, 0.5, 0.9, 0.99, 1, STUDY)] == [1, 2, 10, 100, math.inf, 10]
    mastered = sj.absorption(STUDY.replace(absorbing=["Mastery"]))
    close(mastered.fundamental, np.array([[180, 160], [60, 180]]) / 57)
    close(mastered.steps, [340 / 57, 240 / 57, 0])


def test_without_a_discount_recurrent_states_are_visited_for_ever():
    expected = [[1.25, *[math.inf] * 3], [0, math.inf, math.inf, 0], [0, math.inf, math.inf, 0], [0, 0, 0, math.inf]]
    close(sj.occupancy(SPLIT, gamma=1), expected)
    close([sj.occupancy(SPLIT, state, gamma=1) for state in SPLIT.states], expected)


CALLS = {
    "structure": (), "stationary": (), "distribution": ("Class 1", 2), "occupancy": (), "absorption": (),
    "return_variance": (), "condition_number": (), "spectrum": (),
}  # fmt: skip


@pytest.mark.parametrize("name", CALLS)
def test_an_mdp_needs_a_policy(name):
    call, mdp = getattr(sj, name), sj.examples.student_mdp(0.9)
    with pytest.raises(sj.ModelError, match="induce"):
        call(mdp, *CALLS[name])
    with pytest.raises(sj.ModelError, match="Expected a MarkovChain"):
        call([[1.0]], *CALLS[name])
    answer = call(mdp, *CALLS[name], policy="uniform")
    assert repr(pickle.loads(pickle.dumps(answer))) == repr(call(sj.induce(mdp, "uniform"), *CALLS[name]))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: sj.occupancy(SPLIT), "no gamma"),
        (lambda: sj.occupancy(SPLIT, "new", True, gamma=1), "stationary"),
        (lambda: sj.stationary(STUDY, "Reveiw"), "Did you mean 'Review'"),
        (lambda: sj.distribution(STUDY, "Review", -1), "whole number"),
        (lambda: sj.distribution(STUDY, "Review", [1.5]), "whole number"),
        (lambda: sj.distribution(STUDY, "Review", []), "empty"),
        (lambda: sj.distribution(STUDY, "Review", 10**12), "list of only the steps"),
        (lambda: sj.distribution(SPLIT, "new", [10**15]), "rounding could move"),
        (lambda: sj.spectrum(STUDY, 0), "1 or more"),
        (lambda: sj.condition_number(STUDY, norm="fro"), "Choose from"),
        (lambda: sj.sweep(STUDY, []), "list of"),
        (lambda: sj.sweep(STUDY, [0.5, 1.5]), r"\[0, 1\]"),
        (lambda: sj.sweep(SPLIT, [0.5]), "no rewards"),
        (lambda: sj.effective_horizon(math.nan), r"\[0, 1\]"),
        (lambda: sj.return_variance(STUDY.replace(gamma=1)), "no limit"),
        (lambda: sj.return_variance(STUDY.replace(r=[0, 1e200, 0])), "overflows"),
    ],
)
def test_refusals(call, message):
    with pytest.raises(sj.SojournError, match=message):
        call()


def test_dense_answers_that_cannot_fit_name_the_call_for_one_row():
    long = sj.MarkovChain(line(60_000, 0.5), terminal=[0])
    with pytest.raises(sj.ModelError, match=r"occupancy\(model, start=state\)"):
        sj.occupancy(long, gamma=0.9)
    with pytest.raises(sj.ModelError, match=r"occupancy\(model, start=state, gamma=1\)"):
        _ = sj.absorption(long).fundamental
    with pytest.raises(sj.ModelError, match="norm='inf'"):
        sj.condition_number(long, 0.9)


def test_small_chains_compile_nothing():
    probe = (
        "import sys, sojourn as sj; m = sj.examples.student();"
        "[repr(f(m)) for f in (sj.structure, sj.stationary, sj.occupancy, sj.absorption, sj.return_variance,"
        " sj.spectrum, sj.condition_number)]; sj.sweep(m, [0.5, 0.9]); sj.stationary(sj.examples.study());"
        "assert not {'numba', 'polars'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", probe], check=True)
