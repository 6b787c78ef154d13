"""Files as people and other programs leave them: each gives the clean result, or a message that names the cause."""

import pytest
from model_files import contents

import sojourn as sj

MOVES = "state,next_state,probability,reward\n"
CHOICES = "state,action,next_state,probability,reward\n"


@pytest.fixture
def load(tmp_path):
    def load(text, suffix=".csv", **options):
        (tmp_path / f"m{suffix}").write_bytes(text.encode())
        return sj.load(tmp_path / f"m{suffix}", **options)

    return load


@pytest.mark.parametrize("typed", ["Class  1", "Class\xa01 ", "Class 1\u200b", "\ufeffClass 1", "Class\u202f1"])
@pytest.mark.parametrize("copies", [1, 6000])
def test_stray_spaces_and_invisible_marks_make_no_new_state(load, typed, copies):
    text = CHOICES + "Class 1,wait,Class 1,1,1\n" * copies + "{},go,Class 1,1,5\n"
    assert contents(load(text.format(typed), normalize=True)) == contents(load(text.format("Class 1"), normalize=True))


@pytest.mark.parametrize("normalize", [False, True])
@pytest.mark.parametrize(
    ("text", "message"),
    [
        (CHOICES + "Low,wait,Low,1,1\nlow,go,Low,1,5\n", "line 3: The states 'Low' and 'low' differ only in case"),
        (CHOICES + "S 1,wait,S 1,1,1\nS1,go,S 1,1,5\n", "line 3: The states 'S 1' and 'S1' differ"),
        (MOVES + "A,A,.5,1\na,B,.5,1\nB,A,1,2\n", "line 3: The states 'A' and 'a' differ"),
        (MOVES + "A,b,1,1\nB,B,1,2\n", "line 2: State 'b' has no way out.*'B' and 'b' differ"),
        (CHOICES + "A,wait,B,1,1\nB,Wait,A,1,5\n", "line 3: The actions 'wait' and 'Wait' differ"),
        (CHOICES + "A,go,A,.5,1\nA,Go,B,.5,1\nB,go,A,1,5\n", "line 2: .*The actions 'go' and 'Go' differ"),
    ],
)
def test_a_label_typed_two_ways_is_named(load, text, message, normalize):
    with pytest.raises(sj.ModelError, match=message):
        load(text, normalize=normalize)


def test_a_label_typed_two_ways_in_yaml(load):
    text = "transitions:\n  Low: {wait: {to: Low}}\n  low: {go: {to: Low}}\n"
    with pytest.raises(sj.ModelError, match="line 3: The states 'Low' and 'low' differ"):
        load(text, ".yaml")
    assert load("states: [Low, low]\n" + text, ".yaml").states == ["Low", "low"]


def test_genotypes_are_different_states(load):
    model = load("from,to,p\nAA,AA,1\nAa,AA,.25\nAa,Aa,.5\nAa,aa,.25\naa,aa,1\n")
    assert model.states == ["AA", "Aa", "aa"]
    assert load(",Aa,aa\nAa,0,1\naa,0,1\n").states == ["Aa", "aa"]


@pytest.mark.parametrize("suffix", [".csv", ".yaml", ".json"])
def test_twins_that_are_meant_come_back(tmp_path, suffix):
    model = sj.MDP.from_transitions([("A", "x", "a", 1, 1), ("a", "X", "a", 1, 2)])
    sj.save(model, tmp_path / f"m{suffix}")
    assert contents(sj.load(tmp_path / f"m{suffix}")) == contents(model)
