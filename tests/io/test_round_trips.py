import enum
import json
import os
import subprocess
import sys
from fractions import Fraction
from importlib import resources

import numpy as np
import polars as pl
import pytest
import yaml
from hypothesis import given, settings
from model_files import contents, full_model, models

import sojourn as sj
from sojourn.io.atomic import atomic_path
from sojourn.io.documents import KEYS
from sojourn.io.losses import PARTS, refuse_losses, without

SUFFIXES = [".yaml", ".json", ".csv", ".tsv", ".xlsx", ".parquet", ".sojourn"]
SCHEMA = json.loads(resources.files("sojourn.io").joinpath("model.schema.json").read_text())


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("round_trips")


def reloaded(model, path, **options):
    sj.save(model, path, **options)
    return sj.load(path)


@settings(max_examples=int(os.environ.get("SOJOURN_TEST_EXAMPLES", 60)))
@given(models())
def test_every_format_keeps_everything(folder, model):
    for suffix in SUFFIXES:
        assert contents(reloaded(model, folder / f"model{suffix}")) == contents(model), suffix


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_a_model_with_one_of_everything(tmp_path, suffix):
    assert contents(reloaded(full_model(), tmp_path / f"model{suffix.upper()}")) == contents(full_model())


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_whole_numbers_beyond_64_bits_stay_numbers(tmp_path, suffix):
    model = sj.MarkovChain([[0, 1], [1, 0]], [2**70, 1])
    assert contents(reloaded(model, tmp_path / f"model{suffix}")) == contents(model)


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_counts_come_back_without_asking_to_normalize(tmp_path, suffix):
    model = sj.MRP([[1, 3], [2, 0]], [1, 2], normalize=True)
    assert reloaded(model, tmp_path / f"model{suffix}").P.toarray().tolist() == [[0.25, 0.75], [1, 0]]


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_arguments_override_the_file(tmp_path, suffix):
    path = tmp_path / f"model{suffix}"
    sj.save(sj.MRP([[0, 1, 0], [0, 0, 1], [0, 0, 0]], [1, 0, 0], 0.5, terminal=[2]), path)
    model = sj.load(path, gamma="90%", terminal=["1"], sense="min")
    assert (model.gamma, model.terminal, model.sense) == (0.9, [1, 2], "min")


@pytest.mark.parametrize("suffix", [*SUFFIXES, ".drn", ".tra"])
@pytest.mark.parametrize("actions", [None, ["a", "b", "c", "d"]])
@pytest.mark.parametrize("sense", ["max", "min"])
def test_an_action_that_no_state_has_is_kept(tmp_path, suffix, actions, sense):
    no = -np.inf if sense == "max" else np.inf
    P, r = [[[1, 0]] * 4, [[0.5, 0.5]] * 4], [[0, 0, 0, 0], [1, no, 2, no]]
    model = sj.MDP(P, r, actions=actions, sense=sense, terminal=[0])
    back = reloaded(model, tmp_path / f"model{suffix}")
    assert back.actions == model.actions and contents(back) == contents(model)


@pytest.mark.parametrize("suffix", [".drn", ".tra"])
def test_many_distinct_numbers_come_back_to_the_last_bit(tmp_path, monkeypatch, suffix):
    monkeypatch.setattr("sojourn.io.explicit._BLOCK", 100)
    monkeypatch.setattr("sojourn.io.scanned._MANY_WORDS", 100)
    rng = np.random.default_rng(0)
    r = rng.normal(size=90) * 10.0 ** rng.integers(-300, 300, 90)
    model = sj.MDP(rng.dirichlet(np.full(9, 0.2), (9, 10)), r.reshape(9, 10))
    back = reloaded(model, tmp_path / f"model{suffix}")
    assert np.array_equal(back.draft.rows.given, model.rows.p) and np.array_equal(back.r, model.r)


def test_a_pomdp_file_keeps_an_exact_discount_and_refuses_missing_actions(tmp_path):
    model = sj.MDP([[[1.0], [1.0]]], [[1, 2]], discount_rate=0.03)
    assert reloaded(model, tmp_path / "model.pomdp").given_gamma == Fraction(100, 103)
    for lacking in (sj.MDP([[[1.0], [1.0]]], [[1, -np.inf]]), sj.MDP.from_transitions([], states=[0], terminal=[0])):
        with pytest.raises(sj.ModelError, match="offers every action in every state"):
            sj.save(lacking, tmp_path / "model.pomdp")


def test_text_that_a_workbook_could_take_for_markup_comes_back(tmp_path):
    labels = ["<r><t>a</t></r>", "<r>", "_x000D_", "http://a.b", "{=1}", "a&b"]
    model = sj.MRP(np.eye(6), [0.1 + 0.2, 1e-300, -1e22, 2**53 - 1, 1 / 3, 0], states=labels)
    assert contents(reloaded(model, tmp_path / "model.xlsx")) == contents(model)


def test_small_files_load_without_heavy_packages(tmp_path):
    paths = [tmp_path / f"model{suffix}" for suffix in (".csv", ".xlsx", ".yaml")]
    for path in paths:
        sj.save(full_model(), path)
    (tmp_path / "matrix.csv").write_text("Title\n;a;b;reward\na;0,5;50%;1.200,5\nb;;1;(3)\n")
    probe = "import sys, sojourn; list(map(sojourn.load, sys.argv[1:])); print({'polars', 'numba'} & set(sys.modules))"
    command = [sys.executable, "-c", probe, *paths, tmp_path / "matrix.csv"]
    assert subprocess.run(command, capture_output=True, text=True, check=True).stdout == "set()\n"


def test_a_plain_model_gets_just_the_usual_columns(tmp_path):
    gym = pytest.importorskip("gymnasium")
    lake = sj.MDP.from_gymnasium(gym.make("FrozenLake-v1"))
    assert contents(reloaded(lake, tmp_path / "lake.csv")) == contents(lake)
    assert "json" not in (tmp_path / "lake.csv").read_text()
    sj.save(sj.examples.study(), tmp_path / "study.csv", drop="gamma")
    assert pl.read_csv(tmp_path / "study.csv").columns == ["state", "next_state", "probability", "reward"]


def test_formulas_stay_text_in_a_spreadsheet(tmp_path):
    import openpyxl

    model = sj.MarkovChain([[0, 1], [1, 0]], ["=1+1", "-2"])
    sj.save(model, tmp_path / "model.xlsx")
    cell = openpyxl.load_workbook(tmp_path / "model.xlsx").active["A2"]
    assert (cell.value, cell.data_type) == ("=1+1", "s")
    assert reloaded(model, tmp_path / "model.csv").states == ["=1+1", "-2"]
    assert (tmp_path / "model.csv").read_text().splitlines()[1] == "'=1+1,-2,1.0"


@settings(max_examples=25)
@given(models())
def test_what_is_saved_fits_the_schema(folder, model):
    validator = pytest.importorskip("jsonschema").Draft202012Validator(SCHEMA)
    sj.save(model, folder / "model.json")
    validator.validate(json.loads((folder / "model.json").read_text(encoding="utf-8")))


def test_the_schema_knows_the_readers_keys_and_refuses_mistakes(tmp_path):
    validator = pytest.importorskip("jsonschema").Draft202012Validator
    validator.check_schema(SCHEMA)
    assert set(SCHEMA["properties"]) == set(KEYS)
    sj.save(sj.examples.student_mdp(), tmp_path / "model.yaml")
    good = yaml.safe_load((tmp_path / "model.yaml").read_text())
    assert validator(SCHEMA).is_valid(good)
    mistakes = [{"gamma": 2}, {"gama": 1}, {"transitions": {"a": {"a": "half"}}}, {"transitions": {"a": {"a": -1}}}]
    assert not any(validator(SCHEMA).is_valid(good | mistake) for mistake in mistakes)


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_labels_that_no_file_can_rebuild_are_refused_until_dropped(tmp_path, suffix):
    model = sj.MarkovChain([[0, 1], [1, 0]], list(enum.Enum("Light", "RED GREEN")))
    with pytest.raises(sj.ModelError, match=r"would lose the labels.*type Light.*drop=\['labels'\]"):
        sj.save(model, tmp_path / f"model{suffix}")
    assert not list(tmp_path.iterdir())
    assert reloaded(model, tmp_path / f"model{suffix}", drop=["labels"]).states == [0, 1]


@pytest.mark.parametrize("part", PARTS)
def test_dropping_a_part_lifts_its_refusal_and_keeps_the_values(part):
    model = full_model()
    if part == "fractions":
        model = model.replace(r=Fraction(10**20 + 1, 3**40))
    with pytest.raises(sj.ModelError, match=f"This would lose .*--drop {part}"):
        refuse_losses(model, "This", [part])
    less = without(model, [part])
    refuse_losses(less, "This", [part])
    assert np.allclose(less.r, model.r) and (less.P != model.P).nnz == 0


def test_a_failed_save_leaves_the_old_file(tmp_path):
    path = tmp_path / "model.csv"
    path.write_text("old")
    with pytest.raises(KeyboardInterrupt), atomic_path(path) as draft:
        draft.write_text("half")
        raise KeyboardInterrupt
    assert [(each.name, each.read_text()) for each in tmp_path.iterdir()] == [("model.csv", "old")]


@pytest.mark.skipif(os.name != "posix", reason="permissions and links")
@pytest.mark.parametrize("suffix", [".yaml", ".sojourn"])
def test_saving_keeps_permissions_and_links(tmp_path, suffix):
    real, link = tmp_path / f"real{suffix}", tmp_path / f"link{suffix}"
    real.touch()
    real.chmod(0o640)
    link.symlink_to(real)
    sj.save(sj.examples.study(), link)
    assert link.is_symlink() and real.stat().st_mode & 0o777 == 0o640 and sj.load(real).n_states == 3


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda folder: sj.load(folder / "absent.csv"), "There is no file .*absent.csv"),
        (lambda folder: sj.load(folder), "is a folder"),
        (lambda folder: sj.load(__file__), r"must end in one of \.yaml"),
        (lambda folder: sj.load_table(3), "The path is a int"),
        (lambda folder: sj.save(sj.MarkovChain([[1]], ["x" * 140_000]), folder / "model.csv"), "text as long as"),
        (lambda folder: sj.save(sj.MarkovChain([[1]], ["x" * 40_000]), folder / "model.xlsx"), "text as long as"),
        (lambda folder: sj.save(sj.MarkovChain([[1]], sets={"a\0": [0]}), folder / "model.csv"), "printable text"),
        (lambda folder: sj.load(3), "The path is a int"),
        (lambda folder: sj.save(full_model(), folder / "absent" / "model.csv"), "there is no folder"),
        (lambda folder: sj.save(full_model(), folder / "model.txt"), "must end in"),
        (lambda folder: sj.save([1], folder / "model.csv"), "Cannot save a list"),
        (lambda folder: sj.save(full_model(), folder / "model.csv", drop="colour"), "Cannot drop 'colour'"),
        (lambda folder: sj.save(sj.MarkovChain([[1]], ["\ud800"]), folder / "model.yaml"), "not valid Unicode"),
        (lambda folder: sj.save(sj.examples.tiger(), folder / "model.yaml"), "would lose the POMDP's observations"),
    ],
)
def test_wrong_calls(tmp_path, call, message):
    with pytest.raises(sj.ModelError, match=message):
        call(tmp_path)
