"""Real logs against reference figures."""

import json

import numpy as np
import polars as pl
import pytest
from pytest import approx

import sojourn as sj


@pytest.fixture
def data(shared):
    files = json.loads((shared / "data" / "expected.json").read_text())["files"]
    references = {entry["path"]: entry.get("reference") for entry in files}
    return lambda name: (shared / "data" / "logs" / name, references[f"logs/{name}"])


def check_chain(fit, expected):
    assert fit.states == expected["states"]
    assert np.asarray(fit.counts).tolist() == expected["counts"]
    assert fit.model.P.toarray() == approx(np.array(expected["mle"]), abs=1e-15)
    assert fit.log_likelihood == approx(expected["log_likelihood"])
    assert np.asarray(sj.stationary(fit.model)) == approx(expected["stationary"])


def test_mvad(data):
    path, expected = data("mvad.csv")
    fit = sj.estimate(path, wide="Jul.93:Jun.99")
    check_chain(fit, expected)
    assert np.asarray(sj.hitting(fit.model, "employment").steps) == approx(expected["mean_months_to_employment"])
    weighted = sj.estimate(path, wide="Sep.93:Jun.99", weight="weight")
    assert weighted.model.P.toarray() == approx(np.array(expected["weighted_mle_from_Sep93"]))


def test_alofi(data):
    path, expected = data("alofi_rain.csv")
    check_chain(sj.estimate(path, state="rain", time="day"), expected)


def test_cav(data):
    path, expected = data("cav.csv")
    with pytest.raises(sj.ModelError, match=r"line 2 \(id '100002'.*gaps='ignore'"):
        sj.estimate(path, id="PTNUM", time="years", terminal=4)
    fit = sj.estimate(path, id="PTNUM", time="years", terminal=4, gaps="ignore")
    assert (fit.states, fit.n_ids, fit.rows.total) == (expected["states"], expected["ids"], expected["rows"])
    assert np.asarray(fit.counts).tolist() == expected["counts"]
    assert fit.model.P.toarray()[:3] == approx(np.array(expected["per_visit_mle_rows_1_to_3"]))


def test_cdnow(data):
    path, expected = data("cdnow_monthly.csv")
    for gamma, values in expected["discounted_value"].items():
        fit = sj.estimate(path, time="month", reward="spend", gamma=float(gamma))
        assert fit.values == approx(values, rel=1e-9)
    check_chain(fit, expected)
    assert fit.model.r == approx(expected["reward_mean"], rel=1e-12)
    assert (fit.step, fit.n_ids, fit.rows.total) == ("1 month", expected["ids"], expected["rows"])
    undiscounted = fit.model.replace(gamma=1)
    assert np.asarray(sj.solve_horizon(undiscounted, 12).values[0]) == approx(expected["total_over_12_steps"], rel=1e-9)
    assert np.asarray(sj.solve_average(undiscounted).gain) == approx(expected["long_run_reward_per_step"], rel=1e-8)


def test_a_list_of_purchases_is_no_step_log(data):
    with pytest.raises(sj.ModelError, match="Duplicate time"):
        sj.estimate(data("cdnow_transactions.csv")[0], state="cds", time="date")


@pytest.mark.parametrize("groups", ["all_groups", "group_4"])
def test_bus_engines(data, groups):
    path, figures = data("rust_bus.csv")
    log = path if groups == "all_groups" else pl.read_csv(path).filter(group=4)
    fit, expected = sj.estimate(log, time="period"), figures[groups]
    assert (fit.n_ids, fit.n_transitions) == (expected["ids"], expected["transitions"])
    keep, replace = (fit.transitions(unseen=False).filter(action=action) for action in ("keep", "replace"))
    assert np.bincount(keep["next_state"] - keep["state"], keep["count"]).tolist() == expected["keep_increment_counts"]
    assert np.bincount(replace["next_state"], replace["count"]).tolist() == expected["replace_next_state_counts"]
    assert keep["state"].n_unique() == expected["states_seen_with_keep"]
    assert replace["state"].n_unique() == expected["states_seen_with_replace"]


@pytest.mark.parametrize("groups", ["all_groups", "group_4"])
def test_bus_engines_as_rust_counted_them(data, groups):
    path, figures = data("rust_bus.csv")
    log = pl.read_csv(path).sort("id", "period")
    log = log if groups == "all_groups" else log.filter(group=4)
    # He rounds the mileage of the month after a replacement up.
    fresh = pl.col("mileage").shift(-1).over("id").truediv(5000).ceil().cast(int)
    following = pl.when(action="replace").then(fresh).otherwise(pl.col("state").shift(-1).over("id"))
    moves = sj.estimate(log.with_columns(next_state=following), time="period").transitions(unseen=False)
    counts = np.bincount(moves["next_state"] - moves["state"] * (moves["action"] == "keep"), moves["count"])
    assert counts.tolist() == figures[groups]["increment_counts_rust_convention"]
    assert counts / counts.sum() == approx(figures[groups]["increment_probabilities_rust_convention"])
    if groups == "all_groups":
        return
    rows = [
        (state, action, min(origin + rise, 89), p, reward)
        for state in range(90)
        for action, origin, reward in (("keep", state, -0.002293 * state), ("replace", 0, -10.075))
        for rise, p in enumerate(counts / counts.sum())
    ]
    for gamma, expected in figures["group_4_mdp"].items():
        solution = sj.solve(sj.MDP.from_transitions(rows, float(gamma)))
        assert solution[0] == approx(expected["value_at_state_0"], rel=1e-8)
        replaced = (state for state in range(90) if solution.policy[state] == "replace")
        assert next(replaced, None) == expected["replace_from_state"]
