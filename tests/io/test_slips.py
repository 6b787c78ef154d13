"""Files as people and other programs leave them: each gives the clean result, or a message that names the cause."""

import pytest
from model_files import contents

import sojourn as sj

MOVES = "state,next_state,probability,reward\n"
CHOICES = "state,action,next_state,probability,reward\n"


@pytest.fixture(params=["in lists", "in Polars"])
def load(tmp_path, monkeypatch, request):
    """Short and long tables are held in different ways, which must read alike."""
    if request.param == "in Polars":
        monkeypatch.setattr("sojourn.io.sheets._FEW_CELLS", 0)

    def load(text, suffix=".csv", **options):
        (tmp_path / f"m{suffix}").write_bytes(text.encode())
        return sj.load(tmp_path / f"m{suffix}", **options)

    return load


@pytest.mark.parametrize("typed", ["Class  1", "Class\xa01 ", "Class 1\u200b", "\ufeffClass 1", "Class\u202f1"])
@pytest.mark.parametrize("copies", [1, 5000])
def test_stray_spaces_and_invisible_marks_make_no_new_state(load, typed, copies):
    text = CHOICES + "Class 1,wait,Class 1,1,1\n" * copies + "{},go,Class 1,1,5\n"
    assert contents(load(text.format(typed), normalize=True)) == contents(load(text.format("Class 1"), normalize=True))


@pytest.mark.parametrize("normalize", [False, True])
@pytest.mark.parametrize(
    ("text", "message"),
    [
        (CHOICES + "Low,wait,Low,1,1\nlow,go,Low,1,5\n", "line 3: The states 'Low' and 'low' differ only in case"),
        (CHOICES + "S 1,wait,S 1,1,1\nS1,go,S 1,1,5\n", "line 3: The states 'S 1' and 'S1' differ"),
        (CHOICES + "Low,wait,Low,1,1\nLow.,go,Low,1,5\n", "line 3: The states 'Low' and 'Low.' differ"),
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


WEATHER = [[0.5, 0.5], [0.1, 0.9]]


@pytest.mark.parametrize(
    ("text", "states"),
    [
        ('"","V1","V2"\n"1",0.5,0.5\n"2",0.1,0.9\n', [1, 2]),  # R, without names
        ('"","X2","X1"\n"1",0.5,0.5\n"2",0.9,0.1\n', [1, 2]),
        ('"","Class.1","no.show"\n"Class 1",0.5,0.5\n"no-show",0.1,0.9\n', ["Class 1", "no-show"]),
        ('"","A","B"\n"1",0.5,0.5\n"2",0.1,0.9\n', ["A", "B"]),
        ('"from"\t"to"\t"p"\n"1"\t"A"\t"A"\t.5\n"2"\t"A"\t"B"\t.5\n"3"\t"B"\t"A"\t.1\n"4"\t"B"\t"B"\t.9\n', ["A", "B"]),
        (",A,B\n0,0.5,0.5\n1,0.1,0.9\n", ["A", "B"]),  # pandas, with its index
        (",state,0,1\n0,1,.1,.9\n1,0,.5,.5\n", [0, 1]),
        ("to,A,B\nfrom,,\nA,.5,.5\nB,.1,.9\n", ["A", "B"]),
        ("from,A,B,All\nA,5,5,10\nB,1,9,10\nAll,6,14,20\n", ["A", "B"]),  # crosstab(margins=True)
        ("from,A,B\nA,.5,.5\nB,.1,.9\nAll,.3,.7\n", ["A", "B"]),
        ("from,A,All\nA,.5,.5\nAll,.1,.9\n", ["A", "All"]),
        ("from,to,p\n0,0.0,.5\n0,1.0,.5\n1,0.0,.1\n1,1.0,.9\n", [0, 1]),
        ("source,target,weight\nA,A,5\nA,B,5\nB,A,1\nB,B,9\n", ["A", "B"]),
        (",A,B\nA,.5,.5\nB,.1,.9\n\nSource: our survey,,\nData as of May\n", ["A", "B"]),
        ("from,to,p\nA,A,.5\nA,B,.5\nB,A,.1\nB,B,.9\n\nSource: our survey\n", ["A", "B"]),
    ],
)  # fmt: skip
def test_tables_that_other_programs_write(load, text, states):
    assert contents(load(text, ".txt", normalize=True))["states"] == list(map(repr, states))
    assert load(text, normalize=True).P.toarray().tolist() == WEATHER


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (",A,B\nA,.5,.5\nB,.1,.9\nreward,1,2\n", "line 4: 'reward' is a row"),
        ("0,1,0\n1,0,0\n1,0,0\n", "a matrix without labels"),
        ("0,0.5,0.5\n1,0,0\n0,1,0\n", "a matrix without labels"),
        ("state,option,next,p,reward\nA,x,A,1,1\nA,y,A,1,5\n", "sum to 1 for each state and 'option'"),
        ("state,next,p,Reward (EUR),Reward (USD)\nA,A,1,1,2\n", "Choose one with reward="),
    ],
)
def test_rescaling_hides_no_misreading(load, text, message):
    with pytest.raises(sj.ModelError, match=message):
        load(text, normalize=True)


TWO_AMOUNTS = ",well,ill,dead,Cost (£),Utility\nwell,.9,.08,.02,100,1\nill,0,.7,.3,2500,.6\n"


@pytest.mark.parametrize("last_row", ["", "dead,0,0,1,0,0\n"])
def test_a_matrix_beside_several_amounts(load, last_row):
    text = TWO_AMOUNTS + last_row
    for column, amounts in (("Cost (£)", [100, 2500, 0]), ("utility", [1, 0.6, 0])):
        model = load(text, reward=column, terminal="dead")
        assert model.states == ["well", "ill", "dead"] and model.r.tolist() == amounts
    with pytest.raises(sj.ModelError, match=r"complete without 'Utility'.*reward="):
        load(text, terminal="dead", normalize=True)


def test_rescaling_does_not_hide_a_transposed_matrix(load):
    with pytest.raises(sj.ModelError, match="transposed"):
        load(",a,b\na,0.2,0.6\nb,0.8,0.4\n", normalize=True)


def test_rewards_with_gaps_under_an_unknown_header_are_not_ignored(load):
    with pytest.raises(sj.ModelError, match="'income' holds numbers"):
        load("state,action,next,p,income\na,x,a,1,\na,y,a,1,5\n")


def test_other_headers_for_rewards_and_settings(load):
    assert load("state,next,p,Payoff\nA,A,1,3\n").r.tolist() == [3]
    assert load("state,next,p,Immediate cost\nA,A,1,3\n").sense == "min"
    assert load("state,next,p,Reward (EUR),Reward (USD)\nA,A,1,1,2\n", reward="Reward (USD)").r.tolist() == [2]
    assert load("Unnamed: 0,state,action,next,p\n0,A,x,A,1\n1,A,y,A,1\n").actions == ["x", "y"]
    assert load(",A,B,reward,gamma\nA,.5,.5,1,0.9\nB,.1,.9,2,\n").gamma == 0.9


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("rewards:\n  A: 1,500\ntransitions: {A: {A: 1}}", "line 2: .*Expected 1500 or 1.5"),
        ("discount: 0.9\ntransitions: {A: {A: 1}}", "Did you mean 'gamma'"),
        ("gamma: 0,9\ntransitions: {A: {A: 1}}", "without commas"),
        ("transitions: {A: {A: 0,5, B: 0,5}}", "without commas"),
        ("transitions: {A: {A: 0,4, B: 0,6}}", "without commas"),
        ("transitions: {A: {A:0.5, B:0.5}}", "a space after the colon"),
    ],
)
def test_slips_in_typed_yaml(load, text, message):
    with pytest.raises(sj.ModelError, match=message):
        load(text, ".yaml")


def test_yaml_numbers_with_underscores(load):
    assert load("rewards: {A: 1_000}\ntransitions: {A: {A: 1}}", ".yaml").r.tolist() == [1000]


@pytest.mark.parametrize("suffix", [".csv", ".xlsx", ".parquet", ".sojourn"])
def test_odd_spaces_and_long_whole_numbers_come_back(tmp_path, suffix):
    states = ["a  b", "a b", "a   b", "c\u200b"]
    model = sj.MRP([[1, 0, 0, 0]] * 4, [10**30 + 1, 0, 0, 0], states=states)
    sj.save(model, tmp_path / f"m{suffix}")
    assert contents(sj.load(tmp_path / f"m{suffix}")) == contents(model)


def test_signs_tell_ratings_apart(load):
    model = load(",AA,A,A-\nAA,1,0,0\nA,0,1,0\nA+,0,0,1\n", terminal="A-")
    assert model.states == ["AA", "A", "A+", "A-"]


def test_an_action_that_appears_only_in_the_middle_of_a_long_table(load):
    rows = [f"s{state},{action},s{state},1,0\n" for state in range(1500) for action in ("stay", "go")]
    model = load(CHOICES + "".join([*rows[:1500], "s749,rare,s0,1,7\n", *rows[1500:]]))
    assert model.actions == ["stay", "go", "rare"] and model.r.sum() == model.r[1500] == 7


def test_counts_beside_probabilities_are_not_taken_for_rewards(load):
    assert not load("state,action,next_state,probability,count\na,x,b,1,10\nb,x,a,1,20\n").r.any()


def test_genotypes_are_three_states_even_if_nothing_leads_to_one(tmp_path):
    (tmp_path / "mating.csv").write_text("state,next_state,probability\nGG,GG,1\nGg,GG,0.5\nGg,Gg,0.5\ngg,Gg,1\n")
    assert sj.absorption(sj.load(tmp_path / "mating.csv")).steps["gg"] == pytest.approx(3)
