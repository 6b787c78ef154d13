"""Every form of log gives the same counts, and what cannot be read one way is refused with its place."""

import datetime as dt
import itertools
import subprocess
import sys
from collections import Counter

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

import sojourn as sj


def moves(fit):
    return {(state, to): count for state, to, count, *_ in fit.transitions(unseen=False).rows()}


def finding(fit, code):
    [found] = [each for each in fit.diagnostics if each.code == code]
    return found


FRAMES = {
    "dict": dict,
    "arrays": lambda columns: {name: np.array(values, dtype=object) for name, values in columns.items()},
    "records": lambda columns: pd.DataFrame(columns).to_dict("records"),
    "pandas": pd.DataFrame,
    "pandas-nullable": lambda columns: pd.DataFrame(columns).convert_dtypes(),
    "pandas-categories": lambda columns: pd.DataFrame(columns).astype("category"),
    "pandas-index": lambda columns: pd.DataFrame(columns).set_index(["id", "month"]),
    "polars": pl.DataFrame,
    "polars-lazy": pl.LazyFrame,
    "polars-categories": lambda columns: pl.DataFrame(columns).cast({"state": pl.Categorical}),
    "polars-enum": lambda columns: pl.DataFrame(columns).cast({"state": pl.Enum(["A", "unused", "NA"])}),
}
GAPPY = {
    "id": [2, 1, 1, 2, 1, 1, 2, 1],
    "month": [10, 5, 1, 9, 3, 2, 11, 4],
    "state": ["NA", "A", "A", "NA", None, "A", "A", "NA"],
}
GAPPY_MOVES = {("A", "A"): 1, ("NA", "A"): 2, ("NA", "NA"): 1}


@pytest.mark.parametrize("form", FRAMES)
def test_gaps_and_several_ids(form):
    fit = sj.estimate(FRAMES[form](GAPPY), time="month")
    assert fit.states == ["A", "NA"]
    assert moves(fit) == GAPPY_MOVES
    assert (fit.rows.total, fit.rows.censored, fit.rows.unknown, fit.rows.before_unknown) == (8, 2, 1, 1)
    assert "1 row" in finding(fit, "unknown_state").message


@pytest.mark.parametrize("null", [np.nan, pd.NA, pd.NaT])
def test_every_kind_of_null(null):
    log = GAPPY | {"state": [state or null for state in GAPPY["state"]]}
    assert moves(sj.estimate(log, time="month")) == moves(sj.estimate(pd.DataFrame(log), time="month")) == GAPPY_MOVES


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_files(tmp_path, suffix):
    path = tmp_path / f"log.{suffix}"
    getattr(pl.DataFrame(GAPPY).rename({"state": " State", "id": "ID"}), f"write_{suffix}")(path)
    assert moves(sj.estimate(path, time="month")) == GAPPY_MOVES


def test_a_file_keeps_ids_apart_and_may_lack_unused_rewards(tmp_path):
    (path := tmp_path / "log.csv").write_text("id,state,reward\n007,1,2\n007,10,NA\n7,10,4\n7,1,\n")
    fit = sj.estimate(path)
    assert (fit.n_ids, fit.states, fit.model.r.tolist()) == (2, [1, 10], [2, 4])


def test_state_seen_only_last():
    with pytest.raises(sj.ModelError, match=r"'z'.*row 5.*terminal=\['z'\].*dead_ends='censor'"):
        sj.estimate(list("xyxyxyz"))
    table = {(row[0], row[1]): row[3:] for row in sj.estimate(list("xyxyxyz"), terminal=["z"]).transitions().rows()}
    assert table["x", "x"] == (0, 0, pytest.approx(0.5615, abs=1e-4))
    assert (table["x", "y"][0], table["x", "y"][2], table["y", "z"][0]) == (1, 1, 1 / 3)


def test_dead_ends_are_censored_repeatedly():
    fit = sj.estimate(list("xyxyuvw"), dead_ends="censor")
    assert (fit.states, moves(fit), fit.rows.into_dead_ends) == (["x", "y"], {("x", "y"): 2, ("y", "x"): 1}, 3)
    assert finding(fit, "dead_ends_censored").states == finding(fit, "unused_state").states == ("u", "v", "w")


@given(st.data())
def test_random_logs_are_counted_as_by_hand(data):
    cells = data.draw(st.dictionaries(st.tuples(st.integers(0, 3), st.integers(0, 6)), st.sampled_from([*"abc", None])))
    cells |= {(9, time): state for time, state in enumerate("abca")}
    rows = data.draw(st.permutations(list(cells.items())))
    name = data.draw(st.sampled_from([int, str, lambda i: i * 2**59 - 2**62, lambda i: i + 0.5, lambda i: (i, "x")]))
    tick = data.draw(st.sampled_from([1, 0.1, 10**15]))
    log = {
        "id": [name(i) for (i, _), _ in rows],
        "time": [t * tick for (_, t), _ in rows],
        "state": [s for _, s in rows],
    }
    fit = sj.estimate(data.draw(st.sampled_from([dict, pd.DataFrame]))(log), gaps="split")
    expected = Counter((state, cells.get((i, t + 1))) for (i, t), state in rows)
    assert moves(fit) == {move: count for move, count in expected.items() if None not in move}
    assert fit.rows.total == len(rows)


def test_long_logs_with_rare_labels():
    rng = np.random.default_rng(0)
    state = pl.Series(["a", "b", None]).gather(rng.integers(0, 3, 60_000)).scatter([1, 2, 5], ["rare", "a", None])
    log = pl.DataFrame({"id": (np.arange(60_000) // 50).astype(str), "time": np.arange(60_000) % 50, "state": state})
    expected = Counter(move for path in np.array(state).reshape(-1, 50) for move in itertools.pairwise(path))
    fit = sj.estimate(log[rng.permutation(60_000)])
    assert moves(fit) == {move: count for move, count in expected.items() if None not in move}


def test_sequences():
    expected = {(1, 2): 2, (2, 1): 2}
    for log in (
        [1, 2, 1, 2, 1], (1, 2, 1, 2, 1), iter([1, 2, 1, 2, 1]), np.array([1, 2, 1, 2, 1], dtype=np.uint8),
        pd.Series([1, 2, 1, np.nan, 2, 1, 2]), pl.Series([1, 2, 1, None, 2, 1, 2]), [[1, 2, 1], [], [2, 1, 2]],
        np.array([[1, 2, 1], [2, 1, 2]]), [(1, 2), (2, 1, 2, 1)], pd.Series([[1, 2, 1], [2, 1, 2]]),
        pl.Series([[1, 2, 1], [2, 1, 2]]), np.ma.masked_equal([1, 2, 1, 0, 2, 1, 2], 0),
        pd.Categorical([1, 2, 1, 2, 1]),
    ):  # fmt: skip
        fit = sj.estimate(log)
        assert moves(fit) == expected
        assert list(map(type, fit.states)) == [int, int]
    assert sj.estimate([(0, 1), (1, 1), (0, 1)]).counts[(0, 1), (1, 1)] == 1


def test_the_order_of_states():
    assert sj.estimate(["r10", "R3", "r2", "r10"]).states == ["r2", "R3", "r10"]
    assert sj.estimate(pd.Categorical(list("lhl"), categories=list("lmh"), ordered=True)).states == ["l", "h"]
    assert np.asarray(sj.estimate(list("aaba"), states=["b", "a"]).counts).tolist() == [[0, 1], [1, 1]]


def test_labels_that_look_alike_are_pointed_out():
    fit = sj.estimate(["new", "NEW", "AA+", "AA-", "new.", "new"], spellings="keep")
    assert set(finding(fit, "similar_states").states) == {"new", "NEW", "new."}


DATES = {
    "1 month": [
        pd.date_range("2023-12-01", periods=6, freq="MS"), pd.date_range("2023-12-01", periods=6, freq="ME"),
        pd.date_range("2023-12-01", periods=6, freq="BME"), pd.period_range("2023-11", periods=6, freq="M"),
        pd.date_range("2024-01-01", periods=6, freq="MS", tz="Europe/London"),
        np.arange("2023-11", "2024-05", dtype="M8[M]"), [dt.date(2024, month, 15) for month in range(1, 7)],
        ["2023-11", "2023-12", "2024-01", "2024-02", "2024-03", "2024-04"],
    ],
    "1 day": [
        pd.date_range("2024-03-28", periods=6, tz="Europe/Paris"), [dt.timedelta(days=day) for day in range(6)],
        pl.datetime_range(dt.date(2024, 3, 28), dt.date(2024, 4, 2), "1d", time_zone="Europe/Paris", eager=True),
        pl.Series([f"{day}/01/2024" for day in range(10, 16)]), pd.to_timedelta(range(6), "D"),
    ],
    "1 hour": [pd.date_range("2024-10-27", periods=6, freq="h", tz="Europe/Paris")],
    "4 weeks": [pd.date_range("2024-01-01", periods=6, freq="28D")],
    "1 quarter": [pd.period_range("2023Q3", periods=6, freq="Q")],
    "1 year": [pd.date_range("2019-01-01", periods=6, freq="YS")],
    "0.1": [np.arange(6) * 0.1 + 2000, np.arange(6, dtype=np.float32) / 10],
    "1": [pd.Categorical(list("zyxwvu"), categories=list("zyxwvu"), ordered=True), ["8", "9", "10", "11", "12", "13"]],
}  # fmt: skip


@pytest.mark.parametrize(("step", "times"), [(step, times) for step, forms in DATES.items() for times in forms])
def test_steps_and_gaps_in_every_kind_of_time(step, times):
    def log(rows):
        picked = [times[row] for row in rows] if isinstance(times, list) else times[rows]
        return {"time": picked, "state": ["aababa"[row] for row in rows]}

    for options in ({}, {"step": step}):
        fit = sj.estimate(log([5, 1, 3, 2, 4, 0]), **options)
        assert (fit.step, fit.n_transitions, fit.counts["a", "a"]) == (step, 5, 1)
    if not isinstance(times, pd.Categorical):
        with pytest.raises(sj.ModelError, match=r"gap between row 2 .* and row 3 .*gaps='split'"):
            sj.estimate(log([0, 1, 2, 4, 5]))
        assert sj.estimate(log([0, 1, 2, 4, 5]), gaps="split").rows.before_gap == 1
        assert sj.estimate(log([0, 1, 2, 4, 5]), gaps="ignore").n_transitions == 4


def test_a_step_in_months_reads_any_day_as_its_month():
    log = {"time": ["2024-01-31", "2024-02-02", "2024-03-20", "2024-05-01"], "state": list("abab")}
    assert moves(sj.estimate(log, step="1mo", gaps="split")) == {("a", "b"): 1, ("b", "a"): 1}


CHURN = {"id": [1, 1, 2, 2, 3, 3, 3], "time": [1, 2, 1, 2, 1, 2, 3], "state": ["on"] * 7, "reward": [10] * 7}


def test_ids_that_stop_early_must_be_explained():
    with pytest.raises(sj.ModelError, match=r"2 of 3 ids stop.*id 1, time 2.*ended=True.*ended=False"):
        sj.estimate(CHURN, gamma=0.9)
    assert sj.estimate(CHURN, gamma=0.9, ended=False)["on"] == pytest.approx(100)
    ended = sj.estimate(CHURN, gamma=1, ended=True)
    assert (ended.states, ended["on"]) == (["on", "(end)"], pytest.approx(70 / 3))
    for flags in ([0, 1, 0, 1, 0, 0, 0], [True] * 4 + [False] * 3, ["no", "yes", "", "TRUE", "no", "no", None]):
        assert sj.estimate(CHURN | {"ended": flags}, gamma=1)["on"] == pytest.approx(30)


def test_terminal_states():
    fit = sj.estimate([list("abzz"), list("baz")], reward=[[1, 2, 5, 0], [2, 1, np.nan]], terminal="z", gamma=1)
    assert (fit.rows.terminal, fit["z"], fit.model.terminal) == (3, 0, ["z"])
    assert finding(fit, "terminal_reward").states == ("z",)
    assert sj.estimate([list("abz"), list("ba")], terminal="z", ended=True).model.terminal == ["z", "(end)"]


def test_unusual_number_types():
    assert sj.estimate([[0, 1, 2]], terminal=np.int64(2)).model.terminal == [2]
    wide = {"id": [2**100, 5, 2**100, 5], "time": [2, 1, 1, 2], "state": [1, 1, 2, 2]}
    assert moves(sj.estimate(pl.DataFrame(wide, dict.fromkeys(wide, pl.Int128)))) == {(1, 2): 1, (2, 1): 1}
    assert sj.estimate([0, 1, 0, 0], reward=[1e308, 1e308, -1e308]).model.r.tolist() == [0, 1e308]


def test_wide_tables():
    wide = {"id": [7, 8, 9], "age": [1, 2, 3], "Q1": ["a", None, None], "Q2": ["b", "a", None], "Q3": [None, "a", None]}
    wide["Q4"] = ["a", None, None]
    for frame in (wide, pd.DataFrame(wide), pl.DataFrame(wide)):
        fit = sj.estimate(frame, wide="Q1:Q4", terminal=[], dead_ends="censor")
        assert (moves(fit), fit.rows.unknown, fit.rows.into_dead_ends) == ({("a", "a"): 1}, 2, 1)
    paid = {"s1": ["a", "b"], "s2": ["b", "a"], "r1": [1, 2], "r2": [3, 4]}
    assert sj.estimate(paid, wide=["s1", "s2"], reward="r1:r2", ended=True).model.r.tolist() == [2.5, 2.5, 0]
    assert moves(sj.estimate(pd.DataFrame([[1, 2, 1], [2, 2, np.nan]]), wide=True)) == {(1, 2): 1, (2, 1): 1, (2, 2): 1}


def test_rows_that_name_their_next_state():
    log = {"state": list("aba"), "next_state": list("bab"), "reward": [1, 2, 3], "done": [False, False, True]}
    assert moves(sj.estimate(log, ended="done")) == {("a", "b"): 1, ("a", "(end)"): 1, ("b", "a"): 1}


def test_counts_in_every_form(tmp_path):
    source, target = list("aaab"), list("abza")
    (path := tmp_path / "counts.csv").write_text(",a,b,z\na,1,1,1\nb,1,,0\n")
    matrix, labels = [[1, 1, 1], [1, 0, 0], [0, 0, 4]], list("abz")
    first = sj.estimate(counts=matrix, states=labels, terminal="z")
    assert (moves(first), first.rows.terminal) == (dict.fromkeys(zip(source, target, strict=True), 1), 4)
    for options in (
        {"counts": pd.crosstab(pd.Series(source), pd.Series(target))}, {"counts": path}, {"log": first.counts},
        {"log": sparse.csr_array(matrix), "states": labels}, {"log": pd.DataFrame(matrix, labels, labels)},
        {"log": {"a": {"a": 1, "b": 1, "z": 1}, "b": {"a": 1}}}, {"log": first.transitions()},
        {"counts": first.counts.to_polars()},
    ):  # fmt: skip
        assert sj.estimate(**options, terminal="z").transitions().equals(first.transitions())


@pytest.mark.parametrize("example", ["student", "student_mdp"])
def test_simulated_episodes_are_a_log(example):
    model = getattr(sj.examples, example)()
    policy = {"policy": "uniform"} if example == "student_mdp" else {}
    episodes = sj.simulate(model, "Class 1", steps=12, episodes=400, seed=0, **policy)
    direct, framed = (sj.estimate(log, gamma=model.gamma, level=0.999) for log in (episodes, episodes.to_polars()))
    assert (direct.states, direct.model.terminal) == (model.states, ["Sleep"])
    for state, value in sj.solve(model).to_dict().items():
        assert framed[state] == pytest.approx(direct[state])
        assert direct.lower[state] - 1e-6 <= value <= direct.upper[state] + 1e-6


def test_episodes_keep_labels_of_any_type():
    model = sj.MDP.from_transitions([((0, 1), (1,), 5, 1, 2), (5, "back", (0, 1), 1, 0)], gamma=0.5)
    fit = sj.estimate(sj.simulate(model, 5, steps=9, policy="uniform", seed=0), gamma=0.5)
    assert dict(fit.policy) == {(0, 1): (1,), 5: "back"}


AB = {"id": ["u", "u", "u"], "time": [1, 2, 3], "state": list("aba")}


@pytest.mark.parametrize(
    ("log", "options", "message"),
    [
        ({"status": [1, 2], "day": [1, 2]}, {}, r"no column 'state'; its columns are 'status', 'day'.*wide="),
        (AB, {"reward": "spend"}, r"no column 'spend'; its columns are 'id', 'time', 'state'.*reward="),
        (AB | {"time": [1, 2, 2]}, {}, r"Duplicate time: row 1 \(id 'u', time 2\) and row 2"),
        (AB | {"time": [1, 2, 4]}, {}, r"gap between row 1 \(id 'u', time 2\).*gaps='split'"),
        (AB, {"step": 2, "gaps": "split"}, r"less than the step of 2 apart: row 0 \(id 'u'"),
        (AB | {"time": [1, None, 3]}, {}, r"time is missing in row 1 \(id 'u'\)"),
        (AB | {"time": ["2024-01-01", "soon", "2024-01-03"]}, {}, r"row 1 \(id 'u'\): time is 'soon'"),
        (pl.DataFrame(AB | {"time": ["2024-01-01", None, "2024-01-03"]}), {}, r"time is missing in row 1"),
        (AB | {"id": ["u", None, "u"]}, {}, r"id is missing in row 1 \(time 2\)"),
        (AB | {"reward": [1, np.inf, 0]}, {}, r"reward in row 1 \(id 'u', time 2\) is inf"),
        (AB | {"reward": [None, 1, 0]}, {}, r"reward in row 0 .* is missing"),
        (AB | {"reward": [1, "lots", 0]}, {}, r"row 1 \(id 'u', time 2\): reward is 'lots'"),
        (AB | {"reward": [1, 2]}, {}, "differ in length"),
        (AB | {"action": ["go", None, None]}, {}, "action is missing in row 1"),
        (AB | {"ended": [False, True, False]}, {}, "ended is true in row 1 .* goes on"),
        (AB | {"ended": ["no", "no", "maybe"]}, {}, "row 2 .* 'maybe'"),
        (AB, {"weight": [1, -1, 1]}, "weight is -1.0 in row 1"),
        (AB, {"terminal": "b"}, r"terminal state 'b' in row 1 \(id 'u', time 2\) is followed by 'a'"),
        (["a", "z", None, "a"], {"terminal": "z"}, "followed by 'a'"),
        (AB, {"terminal": "B"}, "Did you mean 'b'"),
        (AB, {"reward": {"c": 1}}, "no state 'c'"),
        (AB, {"states": ["a"]}, "not in states="),
        (AB, {"state": ["id", "state"]}, "must name one column"),
        (AB, {"step": "1 month"}, "plain numbers"),
        (AB, {"step": "soon"}, "positive number"),
        (AB, {"level": 95}, "between 0 and 1"),
        (AB, {"gamma": 2}, "gamma"),
        (AB, {"gaps": "fill"}, "'refuse', 'split', 'ignore'"),
        ([], {}, "no rows"),
        (["a"], {}, "no transitions"),
        ([None, None], {}, "no transitions"),
        (list("abc"), {"dead_ends": "censor"}, "2 into dead ends"),
        ([[1, 2], 3], {}, "sequence 1"),
        ([[1, 2, 1]], {"reward": [[1]]}, "3 states"),
        ([{1}, {2}], {}, "hashable"),
        (5, {}, "Give a file name"),
        (None, {}, "either a log or counts"),
        ([[1, 1], [1, 2]], {}, "for a matrix, give counts="),
        (np.eye(3), {}, "counts or sequences"),
        (None, {"counts": [[0.5, 0.5], [1, 0]]}, "whole numbers"),
        (None, {"counts": [[1, 2, 3], [4, 5, 6]]}, "counts has shape"),
        (None, {"counts": [[1, 2], [0, 0]]}, "dead end"),
        (None, {"counts": pd.crosstab(pd.Series([*"ab"]), pd.Series([*"ba"]), margins=True)}, "totals"),
    ],
)
def test_refusals(log, options, message):
    with pytest.raises(sj.ModelError, match=message):
        sj.estimate(log, **options)


def test_a_short_sequence_loads_nothing_heavy():
    probe = "import sys, sojourn; repr(sojourn.estimate([0, 1, 0, 0], reward=[1, 2, 3], gamma=0.5)); "
    subprocess.run([sys.executable, "-c", probe + "assert not {'numba', 'polars'} & set(sys.modules)"], check=True)
