from fractions import Fraction

import pytest
from model_files import contents

import sojourn as sj
from sojourn.models.validation import InvalidModel

STUDY = """\
gamma: 0.9
rewards: {Review: -1, Practice: 2, Mastery: 5}
transitions:
  Review:   {Review: 0.55, Practice: 0.40, Mastery: 0.05}
  Practice: {Review: 0.15, Practice: 0.55, Mastery: 0.30}
  Mastery:  {Review: 0.05, Practice: 0.10, Mastery: 0.85}
"""


@pytest.fixture
def load(tmp_path):
    def load(text, suffix=".yaml", encoding="utf-8", **options):
        path = tmp_path / f"model{suffix}"
        path.write_bytes(text.encode(encoding))
        return sj.load(path, **options)

    return load


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_the_study_model(load, encoding):
    text = "# révision\r\n" + STUDY.replace("\n", "\r\n")
    assert contents(load(text, encoding=encoding)) == contents(sj.examples.study())


def test_labels_stay_as_typed(load):
    model = load("transitions: {on: {off: 1}, off: {no: 1}, no: {1.10: 1}, 1.10: {007: 1}, 007: {7: 1}, 7: {on: 1}}")
    assert isinstance(model, sj.MarkovChain) and model.states == ["on", "off", "no", "1.10", "007", "7"]
    assert all(type(state) is str for state in model.states)


def test_whole_numbers_are_numbers_unless_quoted(load):
    assert load("transitions: {10: {2: 1}}", terminal=["2"]).states == [2, 10]
    assert load('{"transitions": {"1": {"0": 1}}, "terminal": [0]}', ".json").states == [0, 1]
    assert load("transitions: {'10': {'2': 1}}", terminal=2).states == ["10", "2"]


def test_ratios_are_exact_and_percentages_round_once(load):
    model = load("gamma: 1/2\ntransitions: {a: {a: 1/3, b: 2/3}, b: {a: 8.33%, b: 91.67 %}}")
    assert model.given_gamma == Fraction(1, 2)
    assert model.draft.rows.given.tolist() == [Fraction(1, 3), Fraction(2, 3), 0.0833, 0.9167]


@pytest.mark.parametrize(
    "body",
    [
        "transitions: {a: {go: {reward: 2, to: {b: 1}}, stay: {to: {a: 1}}}}",
        "transitions: {a: {go: {reward: 2, to: b}, stay: {to: a}}, b: }",
        "Transitions: {a: {go: {Reward: 2, To: b}, stay: [{TO: a, Probability: 1}]}}",
        "transitions: {a: {go: {b: 1}, stay: {a: 1}}}\nrewards: {a: {go: 2}}",
        "transitions: {a: {go: [{to: b, probability: 1, reward: 2}], stay: {a: 1}, jump: {reward: -.inf, to: b}}}",
        "transitions: {a: {go: &go {reward: 2, to: b}, stay: {<<: *go, reward: 0, to: a}}}",
    ],
)
def test_ways_to_write_a_decision(load, body):
    model = load("gamma: 0.5\nterminal: b\n" + body)
    assert model.actions_in("a") == ["go", "stay"] and model.r.tolist() == [2, 0, 0]
    assert model.P.toarray().tolist() == [[0, 1], [1, 0], [0, 1]]


def test_ways_to_write_rewards_without_actions(load):
    assert load("transitions: {a: {reward: 3, to: {a: 1}}}").r.tolist() == [3]
    assert load("transitions: {a: {a: 0.5, b: 0.5}, b: {b: 1}}\nrewards: {a: {b: 4}}").r.tolist() == [2, 0]


def test_sets_can_be_terminal_and_the_start(load):
    text = "sets: {ends: [c], early: [a, b]}\nstart: early\ndiscount_rate: 25%\ntransitions: {a: {b: 1}, b: {c: 1}}"
    model = load(text, terminal="ends")
    assert (model.terminal, model.start.tolist(), model.gamma) == (["c"], [0.5, 0.5, 0], 0.8)
    assert load(text, terminal=["c"], gamma=0.5).gamma == 0.5


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("gamma", "gama", "line 1: the key 'gama' is unknown. Did you mean 'gamma'"),
        ("0.9", "90", r"line 1: gamma is 90.0, but must lie in \[0, 1\]"),
        ("0.9", "!!python/object/apply:os.getcwd []", "line 1: the tag .* is not supported"),
        ("Practice: 2", "Practise: 2", "line 2: There is no state 'Practise'. Did you mean 'Practice'"),
        ("Practice: 2", "Practice: 1e999", "line 2: rewards > Practice is '1e999'. Expected a number"),
        ("  Mastery: ", "  Review: ", "line 6: the key 'Review' is repeated"),
        ("Mastery: 0.30", "Review: 0.30", "line 5: the key 'Review' is repeated"),
        ("0.30", "a third", "line 5: transitions > Practice > Mastery is 'a third'. Expected a number"),
        ("0.30", "0.40", "line 5: Probabilities from state 'Practice' sum to 1.1"),
        ("Mastery: 0.30", "Mastry: 0.30", "line 5: State 'Mastry' has no way out"),
        ("0.30}", "0.30", "line 6: not valid YAML.* from line 5"),
        ("  Practice: {", "\tPractice: {", "line 5: not valid YAML.* no tabs"),
        ("{Review: 0.15, Practice: 0.55, Mastery: 0.30}", "{go: {Review: 1}}", "line 5: .* as in the rest"),
        ("0.85}\n", "0.85}\n---\ngamma: 1", "line 8: a second document"),
        ("gamma: 0.9", "terminal: [Mastery]", "line 6: Terminal state 'Mastery' is given the reward 5"),
        ("gamma: 0.9", "sense: least", "line 1: sense is 'least'. Expected 'max' or 'min'"),
        (STUDY, "", "there are no transitions"),
        (STUDY, "[1, 2]", "the file is a list. Expected a mapping"),
        (STUDY, "transitions:\n a:\n  go: {rewrad: 1, to: {a: 1}}", "line 3: the key 'rewrad' is unknown"),
        (
            STUDY,
            "terminal: b\ntransitions: {a: {b: 1}}\nrewards: {b: 1}",
            "line 3: Terminal state 'b' is given a reward",
        ),
        (STUDY, "transitions: {a: {go: {reward: 1, to: a}}}\nrewards: {a: 2}", "line 2: .* in one place"),
    ],
)
def test_a_mistake_is_named_with_its_line(load, old, new, message):
    with pytest.raises(sj.ModelError, match=f"model.yaml.*{message}"):
        load(STUDY.replace(old, new))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('{"transitions": {\n\t"a": {"a": 1},\n\t"a": {"a": 1}}}', "line 3: the key 'a' is repeated"),
        ('{"transitions": {\n"a": {\n"a": null}}}', "line 3: transitions > a > a is empty"),
        ('{"transitions": {"a": {"a": true}}}', "is True. Expected a number"),
        ('{"transitions":\n {"a": {"a": 1}', "line 2: not valid JSON"),
        ('{"transitions": {"a": {"a": 1},\n}}', "not valid JSON.*(no comma before a closing|trailing comma)"),
        ('// a note\n{"transitions": {}}', "line 1: not valid JSON.* no comments"),
        ("{'transitions': {}}", "no quotes but straight double ones"),
        ('{"gamma": 1,\n"Gamma": 0.5}', "line 2: the key 'Gamma' is repeated"),
        ('{"transitions": {"a": {"a": 1}},\n"Discount Rate": -1}', "line 2: discount_rate is -1"),
    ],
)
def test_json_mistakes_have_lines_too(load, text, message):
    with pytest.raises(sj.ModelError, match=f"model.json.*{message}"):
        load(text, ".json")


def test_an_invalid_model_keeps_all_its_faults(load):
    with pytest.raises(InvalidModel) as caught:
        load(STUDY.replace("0.55", "0.65"))
    assert [fault.code for fault in caught.value.faults] == ["row_sum", "row_sum"]


def test_bombs_are_refused(load):
    levels = [f"l{n + 1}: &l{n + 1} [{', '.join([f'*l{n}'] * 9)}]" for n in range(30)]
    with pytest.raises(sj.ModelError, match="aliases expand to more than 1,000,000"):
        load("\n".join(["l0: &l0 [x]", *levels]))
    with pytest.raises(sj.ModelError, match="no finished anchor"):
        load("transitions: &t {a: *t}")
    for suffix in (".yaml", ".json"):
        with pytest.raises(sj.ModelError, match=r"nested more than 32 deep|nesting depth"):
            load("[" * 200_000, suffix)
