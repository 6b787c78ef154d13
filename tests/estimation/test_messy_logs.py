"""One slip in a log gives the clean log's result, or a message that names it."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from pytest import approx

import sojourn as sj

RNG = np.random.default_rng(0)
CLEAN = pd.DataFrame({"id": np.repeat([f"c{at}" for at in range(10)], 12), "time": np.tile(np.arange(12), 10)})
CLEAN = CLEAN.assign(state=RNG.choice(["active", "idle"], 120), action=RNG.choice(["call", "wait"], 120))
CLEAN = CLEAN.assign(reward=RNG.integers(0, 9, 120))
CLEAN.loc[[5, 11], ["state", "action"]] = "active", "call"


def slipped(column, value, row=5, log=CLEAN):
    log = log.astype({column: object})
    log.loc[row, column] = value
    return log


def table(log, **options):
    return sj.estimate(log, gamma=0.9, **options).to_polars().rows()


def codes(fit):
    return [finding.code for finding in fit.diagnostics]


@pytest.mark.parametrize("row", [5, 11])
@pytest.mark.parametrize(
    ("column", "value"),
    [
        *[("state", value) for value in ("ACTIVE", "active ", " Active", "active\u200b", "active\xa0", "active.")],
        ("action", "Call"),
        ("id", "c0 "),
    ],
)
def test_a_stray_spelling_is_refused_or_merged(column, value, row):
    log = slipped(column, value, row)
    for source in (log, pl.DataFrame(log.to_dict("list")), log.to_dict("list")):
        with pytest.raises(sj.ModelError, match=f"{column} .*1 time, first in row {row} .*spellings='merge'"):
            sj.estimate(source)
        assert table(source, spellings="merge") == table(CLEAN)
    assert "spellings_merged" in codes(sj.estimate(log, spellings="merge"))


@pytest.mark.parametrize("cell", ["1", "1.0"])
def test_a_number_and_its_text_are_alike(cell):
    with pytest.raises(sj.ModelError, match="another spelling of 1 "):
        sj.estimate([0, 1, 1, cell, 0])
    assert np.asarray(sj.estimate([0, 1, 1, cell, 0], spellings="merge").counts).tolist() == [[0, 1], [1, 2]]


@pytest.mark.parametrize("labels", [["AA", "Aa", "aa"], ["1 11", "11 1"], ["01", "1", "1.1", "1.10"], list("aA .")])
def test_labels_that_may_well_differ_are_kept(labels):
    assert set(sj.estimate(labels * 2).states) == set(labels)


def test_listed_states_and_the_case_of_ids_are_believed():
    assert len(sj.estimate(slipped("state", "ACTIVE"), states=["active", "ACTIVE", "idle"])) == 3
    assert "similar_ids" in codes(sj.estimate(slipped("id", "C0", 11)))
    assert "null_like_state" in codes(sj.estimate(slipped("state", "NA")))


@pytest.mark.parametrize("blank", ["", " "])
def test_blank_text_is_null_as_in_a_file(blank):
    assert table(slipped("state", blank)) == table(slipped("state", None))
    assert table(slipped("reward", blank, 11)) == table(slipped("reward", "n/a", 11)) == table(CLEAN)
    for column in ("id", "action", "reward"):
        with pytest.raises(sj.ModelError, match="missing"):
            sj.estimate(slipped(column, blank))


@pytest.mark.parametrize(
    ("spelling", "every", "step"), [("%Y%m", "MS", "1 month"), ("%Y%m%d", "ME", "1 month"), ("%Y%m%d", "7D", "1 week")]
)
def test_dates_written_as_whole_numbers(spelling, every, step):
    times = np.tile(pd.date_range("2023-11-01", periods=12, freq=every).strftime(spelling), 10)
    for column in (times, times.astype(int)):
        assert table(CLEAN.assign(time=column)) == table(CLEAN)
        assert sj.estimate(CLEAN.assign(time=column)).step == step
    assert sj.estimate(CLEAN.assign(time=CLEAN["time"] + 200_005)).step == "1"


def test_an_unnamed_id_is_refused_if_it_matters():
    log = CLEAN.rename(columns={"id": "CustomerID"}).drop(columns="time")
    with pytest.raises(sj.ModelError, match=r"10 trajectories apart\. Give id='CustomerID', or id=False"):
        sj.estimate(log)
    for harmless in (7, range(len(log))):
        assert sj.estimate(log.assign(CustomerID=harmless)).n_transitions == len(log) - 1
    assert sj.estimate(log, id=False).n_ids == 1


def test_an_unnamed_time_is_refused_if_the_rows_are_out_of_order():
    log = CLEAN.rename(columns={"time": "order_date"})
    assert "unused_column" in [each.code for each in sj.estimate(log.sort_values("order_date")).diagnostics]
    assert sj.estimate(log.assign(week_day=log["order_date"] % 7)).n_ids == 10
    with pytest.raises(sj.ModelError, match=r"'order_date' goes back in row 109\. Give time='order_date'"):
        sj.estimate(log[::-1])
    assert sj.estimate(log[::-1], time=False).n_ids == 10


def test_values_are_withheld_if_a_column_may_hold_the_rewards():
    log = CLEAN.rename(columns={"reward": "paid"}).assign(note="none")
    fit = sj.estimate(log, gamma=0.9)
    with pytest.raises(sj.ModelError, match="Give reward= one of 'paid', or reward=False"):
        fit.values  # noqa: B018
    assert "no_values" in repr(fit) and "paid" not in repr(sj.estimate(log))
    assert not sj.estimate(log, gamma=0.9, reward=False).values.any()
    assert not sj.estimate(log.drop(columns="paid"), gamma=0.9).values.any()


def test_a_row_with_a_next_state_does_not_count_twice():
    log = {"id": [1, 1, 2, 2], "time": [0, 1, 5, 5], "state": list("abaa"), "next_state": list("babb")}
    with pytest.raises(sj.ModelError, match="Duplicate time: row 2"):
        sj.estimate(log)


def test_a_sheet_is_chosen_by_name(tmp_path):
    with pd.ExcelWriter(path := tmp_path / "logs.xlsx") as book:
        CLEAN.to_excel(book, sheet_name="All", index=False)
        CLEAN[CLEAN["id"] == CLEAN["id"][0]].to_excel(book, sheet_name="One", index=False)
    assert [sj.estimate(path, sheet=name).n_ids for name in ("All", "One")] == [10, 1]


def test_a_series_in_another_order_is_not_paired_by_position():
    shuffled = CLEAN.sample(frac=1, random_state=0)
    with pytest.raises(sj.ModelError, match="another order"):
        sj.estimate(shuffled, reward=CLEAN["reward"])
    assert table(shuffled, reward=shuffled["reward"]) == table(CLEAN)


def test_simulated_costs_stay_costs():
    episodes = sj.simulate(sj.MDP([[[1], [1]]], [[1, 2]], sense="min"), 0, 100, policy="uniform", seed=0)
    assert sj.estimate(episodes, gamma=0.5)[0] == approx(2)


@pytest.mark.parametrize("counts", [[[362, 126], [136, 90]], [[8, 2], [2, 8]], [[3, 1], [2, 4]]])
@pytest.mark.parametrize("form", [list, np.array, pd.DataFrame, lambda rows: tuple(map(tuple, rows))])
def test_a_square_that_is_no_log_holds_counts(counts, form):
    assert np.asarray(sj.estimate(form(counts)).counts).tolist() == counts


def test_other_arguments_tell_counts_from_sequences():
    square = np.array([[0, 1], [1, 1]])
    assert sj.estimate(square, states=["dry", "wet"]).n_transitions == 3
    assert sj.estimate(square, reward=[1, 2]).n_transitions == 3
    assert sj.estimate(square, states=[0, 1]).n_transitions == sj.estimate(square.tolist()).n_transitions == 2
    assert sj.estimate([[10, 20], [10, 20]], terminal=20).states == [10, 20]


def test_cross_tables_hold_counts():
    crossed = pd.crosstab(pd.Series(list("aabb")), pd.Series(list("abac")))
    for log in (crossed, pl.DataFrame({"from": ["a", "b"], "a": [1, 1], "b": [1, 0], "c": [0, 1]})):
        assert np.asarray(sj.estimate(log, terminal="c").counts).tolist() == [[1, 1, 0], [1, 0, 1], [0, 0, 0]]


@pytest.mark.parametrize("corner", ["", "from", "state"])
def test_a_file_whose_rows_are_named_like_its_columns_holds_counts(corner, tmp_path):
    (path := tmp_path / "counts.csv").write_text(f"{corner},dry,wet\ndry,80,20\nwet,30,20\n")
    fit = sj.estimate(path, reward={"dry": 1}, gamma=0)
    assert (np.asarray(fit.counts).tolist(), fit.values.tolist()) == ([[80, 20], [30, 20]], [1, 0])


def test_one_stray_time_that_sets_the_step_is_named():
    with pytest.raises(sj.ModelError, match=r"further apart than row 5 \(id 'c0', time 5.5\)"):
        sj.estimate(slipped("time", 5.5))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"state": True}, "state is True"),
        ({"reward": [10**400, 0, 0]}, "beyond 1.8e308"),
        ({"time": [10**400, 0, 1]}, "beyond 1.8e308"),
        ({"time": pl.Series([[1], [2], [3]])}, "In row 0"),
    ],
)
def test_columns_of_no_use_are_refused(options, message):
    with pytest.raises(sj.ModelError, match=message):
        sj.estimate({"state": list("aba")}, **options)


DAYS = pd.date_range("2023-10-01", periods=len(CLEAN))
HARMLESS = {"month": DAYS.month, "Day": DAYS.day, "day_of_week": DAYS.day_of_week, "is_new_customer": DAYS.day > 9}
HARMLESS |= dict.fromkeys(("waitTime", "visits per month", "revenue_per_user", "state_id", "ActionID"), DAYS.day % 3)


@pytest.mark.parametrize("spare", [*({name: values} for name, values in HARMLESS.items()), {"user": [{}] * 120}])
def test_a_harmless_column_changes_nothing(spare):
    log = CLEAN.drop(columns=["id", "time"])
    assert table(log.assign(**spare)) == table(log)


def test_rows_with_their_next_state_need_no_id_if_episodes_come_whole():
    log = CLEAN.drop(columns="time").rename(columns={"id": "episode"}).assign(next_state=np.roll(CLEAN["state"], -1))
    fit = sj.estimate(log)
    assert fit.n_transitions == len(log) and "id='episode'" in str(fit.diagnostics)
    with pytest.raises(sj.ModelError, match="trajectories apart"):
        sj.estimate(log.sample(frac=1, random_state=0))


def test_neither_a_constant_date_nor_the_calendar_excuses_rows_in_reverse():
    log = CLEAN.drop(columns="time").assign(birth_year=1980)
    for name, times in (("order_date", DAYS), ("month", CLEAN["time"] + 1)):
        with pytest.raises(sj.ModelError, match=f"'{name}' goes back"):
            sj.estimate(log.assign(**{name: times})[::-1])


def test_an_empty_column_is_not_taken_for_the_rewards():
    assert not sj.estimate(CLEAN.drop(columns="reward").assign(remark=None), gamma=0.5).values.any()
