"""`recency` against a plain loop, and against a step log that was derived elsewhere."""

import datetime

import numpy as np
import polars as pl
import pytest

import sojourn as sj


@pytest.mark.parametrize("seed", range(10))
def test_rows_match_a_loop(seed):
    rng = np.random.default_rng(seed)
    ids, times, amounts = rng.choice([*"abcdef"], 25).tolist(), rng.integers(-9, 40, 25), rng.integers(0, 9, 25)
    expected = []
    for customer in sorted(set(ids)):
        own = [(t // 3, x) for who, t, x in zip(ids, times, amounts, strict=True) if who == customer and t <= 31]
        for period in range(min(own, default=(10,))[0] + 1, 11):
            before = {each for each, _ in own if each < period}
            earned = None if period == 10 else sum(x for each, x in own if each == period)
            lately = max(sum(each >= period - 4 for each in before), 1)
            expected.append((customer, 3 * period, f"r{min(period - max(before), 4)} f{min(lately, 3)}", earned))
    log = sj.recency({"id": ids, "time": times, "reward": amounts}, step=3, longest=4, frequency=3, until=31)
    assert log.rows() == expected


def test_cdnow(shared):
    logs = shared / "data" / "logs"
    log, known = sj.recency(logs / "cdnow_transactions.csv", time="date", reward="spend"), logs / "cdnow_monthly.csv"
    assert log["state"].to_list() == pl.read_csv(known)["state"].to_list()
    fit = sj.estimate(known, time="month", reward="spend", gamma=0.99)
    np.testing.assert_allclose(sj.estimate(log, gamma=0.99).values, fit.values)


@pytest.mark.parametrize(
    ("step", "times", "begins"),
    [
        ("1 week", ["2024-01-07", "2024-01-09"], datetime.date(2024, 1, 8)),
        ("1 quarter", [20240229, 20240502], datetime.date(2024, 4, 1)),
        (None, [datetime.datetime(2024, 1, 31, 23), datetime.datetime(2024, 2, 1)], datetime.date(2024, 2, 1)),
        (0.1, [0.2, 0.3], pytest.approx(0.3)),
    ],
)
def test_periods_follow_the_calendar(step, times, begins):
    assert sj.recency({"id": [1, 1], "time": times}, reward=False, step=step).rows() == [(1, begins, "r1", None)]


@pytest.mark.parametrize(
    ("changes", "options", "complaint"),
    [
        ({"reward": [1, None]}, {}, "reward in row 1"),
        ({"id": [1, None]}, {}, "id is missing"),
        ({"id": [1]}, {}, "for each purchase"),
        ({}, {"until": "2020-01-01"}, "make 0 rows"),
        ({}, {"until": 5}, "Give a date"),
        ({}, {"step": 7}, "times are dates"),
        ({}, {"time": "day"}, "no column 'day'"),
        ({"time": [1, 4]}, {"until": 0}, "make 0 rows"),
        ({"id": [1] * 200, "time": [*range(199), 999], "reward": [1] * 200}, {}, "row 199, at 999"),
        ({"time": [0, 10**12]}, {}, "1,000,000,000,000 rows"),
    ],
)
def test_refusals(changes, options, complaint):
    with pytest.raises(sj.ModelError, match=complaint):
        sj.recency({"id": [1, 1], "time": ["2024-01-05", "2024-03-01"], "reward": [1, 2]} | changes, **options)


def test_a_refund_is_no_purchase():
    rows = {"id": [1, 1, 1, 2, 1], "time": [0, 1, 3, 2, 5], "reward": [-1, 5, -5, -9, 2]}
    with pytest.raises(sj.ModelError, match=r"row 0 is -1\. Give refunds=True"):
        sj.recency(rows)
    expected = [(1, 2, "r1", 0), (1, 3, "r2", -5), (1, 4, "r3", 0), (1, 5, "r4", None)]
    assert sj.recency(rows, refunds=True).rows() == expected
    assert sj.recency(rows, refunds=False)["state"].to_list() == ["r1", "r1", "r2", "r1", "r2", "r1", "r2", "r3"]


@pytest.mark.parametrize("form", [list, pl.Series, lambda texts: list(map(datetime.datetime.fromisoformat, texts))])
def test_a_month_ends_by_the_local_clock(form):
    times = form(["2024-01-31T23:30:00-05:00", "2024-02-29T23:30:00.5Z", "2024-04-01T00:30:00+02:00"])
    log = sj.recency({"id": [1, 1, 1], "time": times, "reward": [5, 1, 2]})
    assert [(day.month, *rest) for _, day, *rest in log.rows()] == [(2, "r1", 1), (3, "r1", 0), (4, "r2", None)]
