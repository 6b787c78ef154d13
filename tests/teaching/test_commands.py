"""`sojourn check` and `sojourn solve`, through the program's own entry point."""

import io
import json
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import polars as pl
import pytest

import sojourn as sj
from sojourn.cli import main

FAULTY = """
gamma: 1.5
rewards: {a: 1, b: inf}
transitions:
  a: {a: 0.5, b: 0.4}
  b: {a: -0.5, b: 1, c: 0.5}
"""
TIGER = """
discount: 0.95
values: reward
states: left right
actions: listen open-left open-right
observations: left right
T: listen identity
T: open-left uniform
T: open-right uniform
O: listen
0.85 0.15
0.15 0.85
O: open-left uniform
O: open-right uniform
R: listen : * : * : * -1
R: open-left : left : * : * -100
R: open-left : right : * : * 10
R: open-right : left : * : * 10
R: open-right : right : * : * -100
"""


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    """Runs a command line in a folder that holds study.yaml and student.yaml, and the `files` given."""
    monkeypatch.chdir(tmp_path)
    sj.save(sj.examples.study(), "study.yaml")
    sj.save(sj.examples.student_mdp(), "student.yaml")

    def run(line, *more, files=None, stdin=""):
        for name, text in (files or {}).items():
            Path(name).write_text(text)
        monkeypatch.setattr(sys, "argv", ["sojourn", *line.split(), *more])
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(stdin.encode())))
        with pytest.raises(SystemExit) as ended:
            main()
        out, err = capsys.readouterr()
        record = json.loads(out) if "--json" in line and out else None
        return SimpleNamespace(status=ended.value.code, out=out, err=err, json=record)

    return run


def codes(result):
    return sorted(finding["code"] for finding in result.json["findings"])


def test_check_lists_every_fault_of_a_file(run):
    for result in (run("check bad.yaml --json", files={"bad.yaml": FAULTY}), run("check - --json", stdin=FAULTY)):
        assert result.status == 1 and result.json["ok"] is False
        assert set(codes(result)) == {"bad_reward", "dead_end", "gamma", "negative_probability", "row_sum"}
    assert "sum to 0.9" in run("check bad.yaml").out
    assert codes(run("check broken.yaml --json", files={"broken.yaml": "transitions: {a: "})) == ["file"]


def test_the_exit_status_tells_wrong_from_not_run(run):
    assert run("check study.yaml").status == run("check study.yaml --gamma 1").status == 0
    assert run("check study.yaml --gamma 1 --strict").status == run("check study.yaml --gamma 2").status == 1
    for line in (
        "check none.yaml",
        "check study.yaml --values none.csv",
        "check - --values -",
        "check study.yaml --tol 1",
    ):
        result = run(line)
        assert result.status == 2 and result.err.startswith("Error: ") and not result.out


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("v.json", "[22.53, 29.76, 36.99]"),
        ("v.json", '{"Mastery": 36.99, "Review": 22.53, "Practice": 29.76}'),
        ("v.yaml", "values: {Mastery: 3070/83, Review: 22.53, Practice: 29.76}"),
        ("v.csv", "Value,State\n36.99,Mastery\n22.53,Review\n29.76,Practice\n"),
        ("v.csv", "state;value\nMastery;36,99\nReview;22,53\nPractice;29,76\n"),
        ("v.csv", ",0\nMastery,36.99\nReview,22.53\nPractice,29.76\n"),
        ("v.csv", "Mastery,36.99\nReview,22.53\nPractice,29.76\n"),
        ("v.csv", "Mastery,Review,Practice\n36.99,22.53,29.76\n"),
        ("v.csv", ",value\n0,22.53\n1,29.76\n2,36.99\n"),
        ("v.csv", "22.53,29.76,36.99\n"),
        ("v.txt", "2.253e+01\n2.976e+01\n3.699e+01\n"),
    ],
)
def test_values_files(run, name, text):
    result = run(f"check study.yaml --values {name} --json", files={name: text})
    assert result.status == 0 and 0 < result.json["residual"] < 0.01, result.out


def test_wrong_values_and_unreadable_ones_fail(run):
    result = run("check study.yaml --values - --json", stdin="[22.471, 29.700, 36.929]")
    assert result.status == 1 and codes(result) == ["stopped_early", "wrong_values"]
    assert run("check study.yaml --values - --tol 0.1", stdin="[22.471, 29.700, 36.929]").status == 0
    for text in ("state,value\nReview,1\nReview,2\n", "state,value\nReview,much\n", "a,b,c\n1,2,3\n4,5,6\n", ""):
        result = run("check study.yaml --values v.csv --json", files={"v.csv": text})
        assert result.status == 1 and codes(result) == ["values"] and "could not be read" not in result.out


@pytest.mark.parametrize("name", ["out.json", "out.csv", "out.xlsx", "out.parquet"])
@pytest.mark.parametrize("states", [None, [(0, "x"), (1, "y")], ["007", "7"]])
def test_what_solve_writes_is_read_as_values_and_as_a_policy(run, name, states):
    sj.save(sj.MDP([[[1, 0], [0, 1]], [[1, 0], [0, 1]]], [[0, 1], [4, 2]], 0.5, states), "model.json")
    assert run(f"solve model.json -o {name}").status == 0
    assert run(f"check model.json --values {name}").status == 0
    assert run(f"solve model.json --policy {name} --exact --json").json["values"] == ["4", "6"]


def test_a_gain_is_given_even_where_the_bias_cannot_be_proven(run):
    lines = ["state,next_state,probability,reward"]
    for state in range(1000):  # two deep wells, mirror images of each other
        up = 0.75 if state % 500 < 250 else 0.25
        lines += [
            f"{state},{min(state + 1, 999)},{up},{state // 500}",
            f"{state},{max(state - 1, 0)},{1 - up},{state // 500}",
        ]
    found = run("solve wells.csv --average --json", files={"wells.csv": "\n".join(lines)}).json
    assert found["gain"] == pytest.approx([0.5] * 1000)
    assert found["bias"] is None


def test_exact_gains(run):
    assert run("solve study.yaml --average --exact --json").json["gain"] == ["23/7"] * 3
    uniform = run("solve student.yaml --average --policy uniform --exact --json").json
    assert "96/13" in uniform["bias"]


def test_exact_values_of_fixed_policies(run):
    uniform = run("solve student.yaml --policy uniform --exact --json").json
    assert uniform["values"] == ["-30/13", "-17/13", "35/13", "96/13", "0"] and uniform["error_bound"] == 0
    assert uniform["policy"][3:] == [{"study": 0.5, "pub": 0.5}, None]
    assert "96/13" in run("solve student.yaml --policy uniform --exact").out
    files = {
        "p.yaml": "{Facebook: quit, Class 1: study, Class 2: sleep, Class 3: {pub: 1/2, study: 50%}}",
        "p.csv": "state,action,p\nFacebook,quit,1\nClass 1,study,1\nClass 2,sleep,1\nClass 3,pub,.5\nClass 3,study,.5",
    }
    for name in files:
        values = run(f"solve student.yaml --policy {name} --exact --json", files=files).json["values"]
        assert values == ["-2", "-2", "0", "53/8", "0"]


def test_average(run):
    record = run("solve study.yaml --average --json").json
    study = sj.examples.study()
    assert record["gain"] == pytest.approx(np.linalg.matrix_power(study.P.toarray(), 200) @ study.r)
    assert record["policy"] is None
    assert "gain" in run("solve student.yaml --average --policy uniform").out
    assert len(run("solve student.yaml --average --json").json["policy"]) == 5


def test_horizon(run):
    assert run("solve study.yaml --horizon 60 --json").json["values"] == pytest.approx([22.471, 29.7, 36.929], abs=5e-4)
    record = run("solve student.yaml --horizon 2 --history --json").json
    assert record["values"] == record["values_by_step"][0] == [-1, -1, 8, 10, 0]
    assert [step[2] for step in record["policy_by_step"]] == ["study", "sleep"]
    assert run("solve student.yaml --horizon 2 --history -o plan.csv").status == 0
    assert pl.read_csv("plan.csv").shape == (15, 4)
    assert run("solve student.yaml --horizon 1 --policy uniform --json").json["values"] == [-0.5, -1.5, -1, 5.5, 0]
    assert run("solve student.yaml --horizon 0 --json").json["values"] == [0] * 5
    assert run("solve study.yaml --horizon 2 --history").status == 0


def test_explain(run):
    assert "study beats the next best" in run("solve student.yaml --explain", "Class 3").out
    assert "1870/83" in run("solve study.yaml --explain Review --exact --json").json["explanation"]["text"]
    assert run("solve study.yaml --explain Review -o review.tex").status == 0
    assert r"\gamma" in Path("review.tex").read_text()
    sj.save(sj.MRP([[1]], [1], 0.5), "numbered.yaml")
    assert "v(0) = 1 + 0.5" in run("solve numbered.yaml --explain 0").out


def test_a_pomdp(run):
    record = run("solve tiger.pomdp --tol 1e-3 --time-limit 30 --json", files={"tiger.pomdp": TIGER}).json
    assert record["lower"] <= 19.3714 and 19.3713 <= record["upper"] <= record["lower"] + 1e-3
    assert record["action"] == "listen" and "listen" in run("solve tiger.pomdp --tol 1").out
    record = run("solve tiger.pomdp --horizon 2 --json").json
    assert record["lower"] <= -1.95 <= record["upper"] <= record["lower"] + 1e-9
    assert run("check tiger.pomdp").status == 0
    for option in ("--exact", "--average", "--policy uniform", "--explain left", "--method direct", "--device cpu"):
        result = run(f"solve tiger.pomdp {option}")
        assert result.status == 2 and f"{option.split()[0]} does not apply to a POMDP" in result.err


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("study.yaml --average --horizon 3", "--horizon does not apply with --average"),
        ("study.yaml --average --gamma 0.5 --exact", "--gamma does not apply"),
        ("study.yaml --horizon 3 --explain Review", "--explain does not apply with --horizon"),
        ("study.yaml --history", "only with --horizon"),
        ("study.yaml --time-limit 3", "only to a POMDP"),
        ("study.yaml --policy uniform", "--policy does not apply to this MRP"),
        ("study.yaml --explain Reveiw", "Did you mean 'Review'"),
        ("study.yaml -o values.md", "must end in"),
        ("student.yaml --policy none.csv", "no file none.csv"),
        ("student.yaml --policy study.yaml", "no state"),
    ],
)
def test_what_does_not_apply_is_refused_by_name(run, line, message):
    result = run(f"solve {line}")
    assert result.status == 2 and message in result.err and not result.out


def test_small_jobs_load_nothing_heavy(run):
    Path("v.json").write_text("[1, 2, 3]")
    probe = """
import sys
from sojourn.cli import build_app
for line in ("check study.yaml --values v.json", "solve student.yaml --policy uniform --explain Sleep"):
    build_app()(line.split(), standalone_mode=False)
assert not {"numba", "polars", "plotly"} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", probe], check=True, capture_output=True)
