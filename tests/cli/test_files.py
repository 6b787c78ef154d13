import itertools
import json
import subprocess
import sys
from fractions import Fraction

import numpy as np
import pytest
from model_files import contents
from typer.testing import CliRunner

import sojourn as sj
from sojourn.cli import build_app
from sojourn.io.results import json_text, write_result
from sojourn.io.tables import open_table
from sojourn.models.labels import Labels

STUDY_VALUES = [1870 / 83, 2470 / 83, 3070 / 83]


def sojourn(*arguments, given=None):
    command = [sys.executable, "-m", "sojourn", *map(str, arguments)]
    return subprocess.run(command, input=given, capture_output=True, timeout=120)


def invoke(*arguments, given=None):
    return CliRunner().invoke(build_app(), list(map(str, arguments)), given, catch_exceptions=False)


@pytest.mark.parametrize(("suffix", "unused"), [(".yaml", "polars"), (".json", "polars"), (".csv", "openpyxl")])
def test_solving_a_small_file_is_light(tmp_path, suffix, unused):
    sj.save(sj.examples.study(), tmp_path / f"study{suffix}")
    command = [sys.executable, "-X", "importtime", "-m", "sojourn", "solve", tmp_path / f"study{suffix}", "--json"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    answer = json.loads(done.stdout)
    assert answer["states"] == ["Review", "Practice", "Mastery"]
    assert answer["values"] == pytest.approx(STUDY_VALUES, abs=answer["error_bound"] + 1e-13)
    assert not {"numba", "plotly", unused} & {line.split("|")[-1].strip() for line in done.stderr.splitlines()}


def test_an_example_piped_into_solve():
    done = sojourn("solve", "-", given=sojourn("example", "student_mdp").stdout)
    assert done.returncode == 0 and done.stdout.decode().splitlines()[2].split() == ["Class", "1", "6", "study"]


def test_bad_input_ends_in_one_message():
    done = sojourn("solve", "-", given=b"transitions:\n  a: {a: x}\n")
    assert (done.returncode, done.stdout) == (2, b"")
    assert done.stderr.startswith(b"Error: standard input, line 2:") and done.stderr.count(b"\n") == 1


@pytest.mark.parametrize("suffix", [".yaml", ".json", ".csv", ".tsv", ".xlsx", ".parquet", ".sojourn"])
def test_standard_input_shows_its_format(tmp_path, suffix):
    invoke("example", "study", "-o", tmp_path / f"study{suffix}")
    answer = json.loads(invoke("solve", "-", "--json", given=(tmp_path / f"study{suffix}").read_bytes()).stdout)
    assert answer["values"] == pytest.approx(STUDY_VALUES)


def test_options_reach_numbered_states():
    table = "state,next_state,probability,reward\n1,1,0.5,2\n1,5,0.5,2\n"
    answer = json.loads(invoke("solve", "-", "--gamma", "1", "--terminal", "5", "--json", given=table).stdout)
    assert answer["states"] == [1, 5] and answer["values"] == pytest.approx([4, 0])


def test_every_listed_example_prints_a_file_that_loads(tmp_path):
    names = [line.split()[0] for line in invoke("example").stdout.splitlines()]
    assert {"study", "student", "student_mdp", "tiger"} <= set(names)
    for name in names:
        model = getattr(sj.examples, name)()
        path = tmp_path / ("model.pomdp" if isinstance(model, sj.POMDP) else "model.yaml")
        path.write_bytes(invoke("example", name).stdout_bytes)
        assert repr(sj.load(path)) == repr(model)
    with pytest.raises(sj.ModelError, match=r"(?s)no example 'studdy'.*student_mdp"):
        invoke("example", "studdy")


def test_a_chain_of_conversions_loses_nothing(tmp_path):
    paths = [tmp_path / f"m.{end}" for end in ("yaml", "csv", "xlsx", "parquet", "sojourn", "tsv", "json")]
    invoke("example", "student_mdp", "-o", paths[0])
    for source, target in itertools.pairwise(paths):
        assert invoke("convert", source, target).exit_code == 0
    assert contents(sj.load(paths[-1])) == contents(sj.examples.student_mdp())
    invoke("convert", paths[0], "-o", paths[1], "--drop", "labels", "--gamma", "0.5")
    assert (sj.load(paths[1]).states, sj.load(paths[1]).gamma) == (list(range(5)), 0.5)


@pytest.mark.parametrize("suffix", [".csv", ".tsv", ".xlsx", ".parquet"])
def test_result_tables(tmp_path, suffix):
    rows = [("=1+1", "@go", "end", 1, 0.1 + 0.2), ("loop", "stay", "loop", 1, -1)]
    model = sj.MDP.from_transitions(rows, 1, terminal="end")
    sj.save(model, tmp_path / "model.yaml")
    assert invoke("solve", tmp_path / "model.yaml", "-o", tmp_path / f"values{suffix}").stdout == ""
    table = open_table(tmp_path / f"values{suffix}")
    assert table.frame.drop("value").rows() == [("=1+1", "@go"), ("loop", "stay"), ("end", None)]
    assert table.numbers("value").tolist() == sj.solve(model).values.tolist()
    assert table.numbers("value")[1] == -np.inf


def test_results_as_json(tmp_path):
    record = {
        "states": Labels([(0, 1), "a"]),
        "v": np.array([[np.inf, np.nan]]),
        "n": np.int64(2),
        "f": [Fraction(1, 3)],
    }
    expected = {"states": [[0, 1], "a"], "v": [["inf", None]], "n": 2, "f": ["1/3"]}
    write_result(tmp_path / "result.json", {}, record)
    assert json.loads(json_text(record)) == json.loads((tmp_path / "result.json").read_text()) == expected
    with pytest.raises(sj.ModelError, match=r"must end in \.csv"):
        write_result(tmp_path / "result.txt", {}, record)


def test_a_result_never_replaces_its_model(tmp_path):
    path = tmp_path / "study.csv"
    sj.save(sj.examples.study(), path)
    with pytest.raises(sj.ModelError, match="the model itself"):
        invoke("solve", path, "-o", tmp_path / ".." / tmp_path.name / "study.csv")
    assert contents(sj.load(path)) == contents(sj.examples.study())


def test_a_label_outside_the_pipes_code_page_is_escaped(monkeypatch):
    monkeypatch.setenv("PYTHONIOENCODING", "cp1252")
    done = sojourn("solve", "-", given="gamma: 0.5\nrewards: {晴: 1}\ntransitions: {晴: {晴: 1}}".encode())
    assert (done.returncode, done.stdout.split()[2]) == (0, rb"\u6674")


@pytest.mark.parametrize("suffix", [".csv", ".parquet", ".sojourn", ".json"])
def test_a_full_disk_leaves_the_old_file(tmp_path, suffix):
    resource = pytest.importorskip("resource")
    path, limits = tmp_path / f"m{suffix}", resource.getrlimit(resource.RLIMIT_FSIZE)
    large = sj.MarkovChain(np.random.default_rng(0).random((50, 50)), normalize=True)
    sj.save(large, path)
    sj.save(sj.examples.study(), path)
    with pytest.raises(OSError, match="too large"):
        try:
            resource.setrlimit(resource.RLIMIT_FSIZE, (5000, limits[1]))
            sj.save(large, path)
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert contents(sj.load(path)) == contents(sj.examples.study()) and list(tmp_path.iterdir()) == [path]
