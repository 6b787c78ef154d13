"""`sojourn estimate`."""

import json
import sys

import numpy as np
import polars as pl
import pytest

import sojourn as sj
from sojourn.cli import main

LOG = """customer,month,state,spend
a,2024-01,new,5
a,2024-02,loyal,9
a,2024-03,loyal,7
a,2024-04,gone,
b,2024-02,new,3
b,2024-03,gone,
"""
FIT = "estimate log.csv --id customer --time month --reward spend"


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "log.csv").write_text(LOG)

    def run(line, status=0):
        monkeypatch.setattr(sys, "argv", ["sojourn", *line.split()])
        with pytest.raises(SystemExit) as stop:
            main()
        out, err = capsys.readouterr()
        assert stop.value.code == status, err
        return out or err

    return run


def test_the_table_and_json_agree_with_the_library(run):
    fit = sj.estimate("log.csv", id="customer", time="month", reward="spend", terminal="gone", gamma=1)
    record = json.loads(run(f"{FIT} --terminal gone --gamma 1 --json"))
    assert (record["states"], record["values"]) == (["gone", "loyal", "new"], pytest.approx([0, 16, 12]))
    assert (record["upper"], record["rows"]["total"], record["step"]) == (list(fit.upper), 6, "1 month")
    text = run(f"{FIT} --terminal gone --gamma 1")
    assert text.splitlines()[2].split()[:3] == ["loyal", "2", "16"]
    assert "6 rows: 4 transitions, 2 terminal" in text
    assert "probability" in run(f"{FIT} --terminal gone")


@pytest.mark.parametrize("name", ["model.yaml", "model.json", "model.sojourn"])
def test_the_saved_model_feeds_solve(run, name):
    assert "Saved" in run(f"{FIT} --terminal gone --gamma 1 -o {name}")
    assert json.loads(run(f"solve {name} --json"))["values"] == pytest.approx([0, 16, 12])


def test_tables_are_written(run):
    run(f"{FIT} --terminal gone --table rewards -o rewards.csv")
    assert pl.read_csv("rewards.csv")["reward"].to_list() == [8, 4]
    run(f"{FIT} --terminal gone --gamma 1 -o values.csv")
    assert pl.read_csv("values.csv")["value"].to_list() == pytest.approx([0, 16, 12])


def test_wide_tables_counts_and_actions(run, tmp_path):
    (tmp_path / "wide.csv").write_text("id,t1,t2,t3\n1,1,1,2\n2,1,2,\n")
    (tmp_path / "counts.csv").write_text("from,1,2\n1,1,2\n")
    for source in ("wide.csv --wide t1:t3", "counts.csv --counts"):
        record = json.loads(run(f"estimate {source} --terminal 2 --earns 1=4 --gamma 1 --json"))
        assert (record["states"], record["values"]) == ([1, 2], pytest.approx([6, 0]))
    (tmp_path / "acts.csv").write_text("state,action,reward\n" + "s,low,1\ns,high,2\n" * 10)
    record = json.loads(run("estimate acts.csv --gamma 0.5 --json"))
    assert (record["policy"], record["cross_fitted"]["values"]) == (["high"], pytest.approx([4]))


def test_a_huge_table_says_which_intervals_it_left_out(run, monkeypatch):
    monkeypatch.setattr("sojourn.estimation.influence.FACTORISED_STATES", 10)
    monkeypatch.setattr("sojourn.cli.commands.estimate._MOST_WORK", 0)
    pl.DataFrame({"state": np.arange(100) % 30, "reward": np.arange(100)}).write_csv("ring.csv")
    assert "--all-intervals" in run("estimate ring.csv --gamma 0.5")
    assert json.loads(run("estimate ring.csv --gamma 0.5 --json"))["lower"].count(None) == 10
    assert None not in json.loads(run("estimate ring.csv --gamma 0.5 --json --all-intervals"))["lower"]


@pytest.mark.parametrize(
    ("line", "parts"),
    [
        (f"{FIT} --ended false", ["line 4 (id 'a'", "--terminal 'gone'", "--dead-ends censor"]),
        (f"{FIT} --time false --terminal gone --step 1", ["column with --time."]),
        ("estimate log.csv --id customer --time month --terminal gone --gamma 0.9 -o m.yaml", ["--reward", "'spend'"]),
        ("estimate log.csv --time month", ["--id customer", "--id false"]),
        ("estimate log.csv --time month --id false", ["--time false", "Duplicate time", "line 3", "line 6", "--id"]),
        ("estimate log.csv --state status", ["'customer', 'month', 'state', 'spend'", "--state"]),
        (f"{FIT} --terminal gone --table values", ["--gamma"]),
        (f"{FIT} --terminal gone -o log.csv", ["-o names the log itself", "replace log.csv"]),
        (f"{FIT} --terminal gone -o model.txt", [".yaml"]),
        ("estimate absent.csv", ["absent.csv"]),
    ],
)
def test_refusals_name_the_place_and_the_option(run, line, parts):
    message = run(line, status=2)
    assert all(part in message for part in parts), message
