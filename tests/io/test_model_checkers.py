"""Storm's and PRISM's explicit files: published ones, round trips, Storm as a reader, and damaged files."""

import json
import math
import os
import random
import re
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import sojourn as sj
from sojourn.io.prism import variables
from sojourn.kernels import jit

FUZZ = int(os.environ.get("SOJOURN_TEST_FILES", "400"))
DRN = """// a comment
@type: MDP
@value_type: double
@parameters

@reward_models
time cost
@nr_states
3
@nr_choices
5
@model
state 0 [1, 0] init "two words"
//[x=0]
\taction go [0, 2]
\t\t1 : 0.25
\t\t2 : 3/4
\taction go [0.5, 3]
\t\t0 : 1
\taction __NOLABEL__ [0, 0]
\t\t2 : 1
state 1 [1, 0] goal
\taction 0 [0, 0]
\t\t1 : 1
state 2 [4, 0]
\taction stop [0, 7]
\t\t1 : 1
"""
PRISM = {
    "m.tra": "# Transitions (MDP)\n3 4 5\n0 0 1 0.25 go\n0 0 2 0.75 go\n0 1 0 1\n1 0 1 1\n2 0 1 1 stop\n",
    "m.lab": '0="init" 1="deadlock" 2="goal"\n0: 0\n1: 2\n',
    "m.srew": '# Reward structure "time"\n3 2\n0 1\n2 4\n',
    "m.trew": "3 4 1\n0 0 2 8\n",
    "m.sta": "(x,up)\n0:(-1,false)\n1:(0,true)\n2:(7,false)\n",
}


def put(folder, files):
    for name, text in files.items():
        (folder / name).write_bytes(text if isinstance(text, bytes) else text.encode())
    return folder / next(iter(files))


def published(shared):
    entries = json.loads((shared / "data" / "expected.json").read_text())["files"]
    return [
        (shared / "data" / entry["path"], entry["reference"])
        for entry in entries
        if entry["path"].startswith("explicit/") and "reference" in entry
    ]


def question(path, reference, query):
    """The model, and the arguments of `hitting`, that a query in PRISM's syntax stands for."""
    kind, name, sense, avoid, formula = re.fullmatch(
        r'([PR])(?:\{"(\w+)"\})?(min|max)?=\? \[(?:F|!"(\w+)" U) (.*)\]', query["query"]
    ).groups()
    model = sj.load(path, reward=name or (1 if reference["reward_models"] else None))
    target = query.get("target_states")
    if target is None:
        target = eval(re.sub(r'("\w+")', r"mask(\1)", formula).replace("!", "~"), {"mask": model.mask})
    return model, kind, target, sense, avoid


def test_every_published_query(shared):
    asked = 0
    for path, reference in published(shared):
        for query in reference["queries"]:
            model, kind, target, sense, avoid = question(path, reference, query)
            sizes = model.n_states, model.rows.n_pairs, model.rows.n_entries
            assert sizes == (reference["states"], reference["choices"], reference["transitions"])
            assert {name: len(members) for name, members in model.sets.items()} == reference["labels"]
            assert np.flatnonzero(model.start).tolist() == reference["initial_states"]
            assert isinstance(model, sj.MDP) == (reference["type"] == "MDP")
            result = sj.hitting(model, target, sense, avoid=avoid)
            found = result.probability if kind == "P" else result.reward
            assert found[0] == pytest.approx(float(query["value"]), rel=1e-9, abs=0), (path, query)
            asked += 1
    assert asked == 43


def test_storm_gets_the_same_answers_from_our_files(shared, tmp_path):
    stormpy = pytest.importorskip("stormpy")
    sound = stormpy.Environment()
    sound.solver().force_soundness = True
    for path, reference in published(shared):
        for query in reference["queries"]:
            model, kind, target, sense, avoid = question(path, reference, query)
            sets = {"there": model.mask(target), "fine": ~model.mask(avoid), "two words": 0}
            sj.save(model.replace(sets=sets, gamma=0.5), tmp_path / "m.drn", drop="outcome_rewards")
            theirs = stormpy.build_model_from_drn(tmp_path / "m.drn")
            if kind == "R" and not model.r.any():
                continue  # Storm has no answer for a structure that is all 0
            formula = f"{kind}{sense or ''}=? [" + ('"fine" U' if avoid else "F") + ' "there"]'
            result = stormpy.model_checking(theirs, stormpy.parse_property(formula), environment=sound)
            assert float(result[0]) == pytest.approx(float(query["value"]), rel=3e-6), (path, query)


def test_storm_reads_fractions_and_odd_names(tmp_path):
    stormpy = pytest.importorskip("stormpy")
    third = Fraction(10**20, 3 * 10**20 + 1)
    rows = [("a", "go on", "b", third / 2, 2), ("a", "go on", "a", 1 - third, 2), ("a", "go on", "b", third / 2, 2)]
    sj.save(sj.MDP.from_transitions(rows, terminal="b", sets={"end": "b"}), tmp_path / "m.drn")
    result = stormpy.model_checking(
        stormpy.build_model_from_drn(tmp_path / "m.drn"), stormpy.parse_property('Rmin=? [F "end"]')
    )
    assert float(result[0]) == pytest.approx(6)
    assert sj.solve(sj.load(tmp_path / "m.drn", gamma=1), exact=True)["a"] == 2 / third


@pytest.mark.parametrize("compiled", [False, True])
def test_what_the_files_mean(tmp_path, monkeypatch, compiled):
    if compiled:
        monkeypatch.setattr(jit, "SMALL", 0)
    model = sj.load(put(tmp_path, {"m.drn": "\ufeff" + DRN.replace("\n", "\r\n")}), reward="time")
    assert [model.actions_in(state) for state in model.states] == [["go", "go#2", 2], [0], ["stop"]]
    assert model.r.tolist() == [1, 1.5, 1, 1, 4]
    assert model.P.toarray()[0].tolist() == [0, 0.25, 0.75]
    assert model.sets == {"init": [0], "two words": [0], "goal": [1]}
    assert sj.load(tmp_path / "m.drn", reward=2).r.tolist() == [2, 3, 0, 0, 7]
    model = sj.load(put(tmp_path, PRISM), gamma=1, terminal=["goal", "2"], sense="min")
    assert (model.r.tolist(), model.terminal, model.actions_in(0)) == ([7, 1, 0, 0], [1, 2], ["go", 1])
    assert model.rows.rewards[:2].tolist() == [1, 9]
    assert model.sets == {"init": [0], "deadlock": [], "goal": [1]}
    values = variables(tmp_path / "m.tra")
    assert (values["x"].tolist(), (~values["up"]).tolist()) == ([-1, 0, 7], [True, False, True])


def test_looser_spellings(tmp_path):
    drn = "@type: DTMC\n@placeholders\n$0 : 1/2\n@reward_models\n\n@nr_states\n2\n@model\n"
    model = sj.load(put(tmp_path, {"m.drn": drn + "state 0 [3]\n1 : $0\n0 : $0\nstate 1 [0]\naction 0\n1 : 1"}))
    assert (model.P.toarray().tolist(), model.r.tolist(), model.start) == ([[0.5, 0.5], [0, 1]], [3, 0], None)
    storm = {
        "s.tra": "dtmc\n1 2 1\n0 1 0.5\n0 0 0.5\n",
        "s.lab": "#DECLARATION\ninit deadlock\n#END\n0 init\n2 deadlock\n",
        "s.flips.trans.rew": "0 1 4\n",
    }
    model = sj.load(put(tmp_path, storm), reward="flips")
    assert (model.terminal, sj.hitting(model, "deadlock").reward[0]) == ([2], pytest.approx(4))
    put(tmp_path, {"c1.tra": "1 1\n0 0 1\n", "c1.srew": "1 1\n0 5\n"})
    assert isinstance(sj.load(put(tmp_path, {"c.tra": "1 1\n0 0 1\n"})), sj.MarkovChain)


LABELS = st.one_of(
    st.sampled_from(["init", "deadlock", "a0", "a1", "set0", "go", "0", "__NOLABEL__", 'a "b"', "=1+1", "[x", 0, 1]),
    st.text(max_size=4),
    st.tuples(st.integers(-3, 3), st.text(max_size=2)),
)


@st.composite
def models(draw):
    def labels(n):
        return draw(st.just(range(n)) | st.lists(LABELS, min_size=n, max_size=n, unique=True))

    kind, n = draw(st.sampled_from([sj.MarkovChain, sj.MRP, sj.MDP])), draw(st.integers(1, 4))
    states, actions = list(labels(n)), list(labels(3)) if kind is sj.MDP else [None]
    subsets = st.lists(st.booleans(), min_size=n, max_size=n).map(np.array)
    terminal, by_outcome, rows = draw(subsets), draw(st.booleans()), []
    rewards = st.sampled_from([0, 1, -2.5, 1e-300, 0.1 + 0.2])
    for state in (state for state, ended in zip(states, terminal, strict=True) if not ended):
        for action in draw(st.lists(st.sampled_from(actions), min_size=1, unique=True)):
            reward = draw(rewards)
            for successor in draw(st.lists(st.sampled_from(states), min_size=1, unique=True)):
                paid = [draw(rewards) if by_outcome else reward] * (kind is not sj.MarkovChain)
                rows.append((state, *[action] * (kind is sj.MDP), successor, draw(st.floats(1e-9, 9)), *paid))
    return kind.from_transitions(
        rows, draw(st.sampled_from([None, 0, 0.9, Fraction(1, 3)])), states, terminal=terminal, normalize=True,
        sense=draw(st.sampled_from(["max", "min"])), reward_sd=draw(st.sampled_from([0, 0.5])),
        sets=draw(st.dictionaries(LABELS.filter(lambda name: isinstance(name, str)), subsets, max_size=3)),
        start=draw(st.none() | subsets.filter(np.any).map(lambda flags: flags * np.arange(1.0, n + 1))),
    )  # fmt: skip


def content(model):
    rows = model.rows
    moves = zip(rows.entry_pairs().tolist(), rows.indices.tolist(), rows.p, rows.entry_rewards(), strict=True)
    actions = [model.layout.actions_in(state) for state in model.states]
    settings = model.given_gamma, model.sense, model.reward_sd, model.terminal, model.sets
    return type(model), list(model.states), actions, sorted(moves), settings


@pytest.mark.parametrize("name", ["m.drn", "m.tra"])
@settings(max_examples=80)
@given(models())
def test_round_trips_keep_everything(tmp_path_factory, name, model):
    path = tmp_path_factory.getbasetemp() / name
    if name == "m.drn" and model.rows.rewards is not None:
        with pytest.raises(sj.ModelError, match="would lose how rewards depend"):
            sj.save(model, path)
        return
    sj.save(model, path)
    loaded = sj.load(path)
    assert content(loaded) == content(model)
    assert loaded.start is None if model.start is None else loaded.start == pytest.approx(model.start, rel=1e-15)


def test_saving_leaves_other_reward_structures_alone(tmp_path):
    path = put(tmp_path, PRISM | {"m1.srew": "3 0\n"})
    with pytest.raises(sj.ModelError, match=r"m1\.srew would be read"):
        sj.save(sj.load(path, reward="time"), path)
    assert path.read_text() == PRISM["m.tra"]


@pytest.mark.parametrize(
    ("name", "old", "new", "message"),
    [
        ("m.drn", "MDP", "CTMC", "line 2: the model type is CTMC"),
        ("m.drn", "MDP", "Markov Automaton", "Markov automaton"),
        ("m.drn", "MDP", "POMDP", "POMDP"),
        ("m.drn", "MDP", "DTMC", "line 18: state 0 has 3 actions"),
        ("m.drn", "@parameters\n", "@parameters\np q", "line 5: .*parametric"),
        ("m.drn", "0.25", "[0.2, 0.3]", "line 16: .*interval"),
        ("m.drn", "states\n3", "states\n999999999999", "line 9: .*only 27 lines"),
        ("m.drn", "choices\n5", "choices\n6", "line 11: @nr_choices is 6"),
        ("m.drn", "0.25", "0.2", "line 15: .*sum to 0.95.*normalize"),
        ("m.drn", "0.25", "nan", "line 16: expected a finite number"),
        ("m.drn", "2 : 3", "3 : 3", "line 17: expected a state below 3"),
        ("m.drn", "state 1", "state 2", "line 22: expected 'state 1'"),
        ("m.drn", "[4, 0]", "[4]", "line 25: expected 2 rewards"),
        ("m.drn", "time cost", "a b", "no single reward structure 'time'.*'a', 'b'"),
        ("m.drn", "// a comment", '// sojourn: {"terminal": [2]}', "line 1: .*has a way out"),
        ("m.tra", "(MDP)", "(CTMC)", "line 1: the model type is CTMC"),
        ("m.tra", "3 4 5", "3 4 5 2", "POMDP"),
        ("m.tra", "3 4 5", "99999999999 4 5", "line 2: there cannot be"),
        ("m.tra", "3 4 5", "3 4 6", "line 2: .*cut short"),
        ("m.tra", "0 1 0 1", "0 2 0 1", "line 5: .*numbered"),
        ("m.tra", "0 1 0 1", "0 1 0 20", "line 5: .*CTMC"),
        ("m.tra", "0.75 go", "0.75 on", "line 4: .*same action"),
        ("m.lab", "1: 2", "1: 3", r"m\.lab, line 3: .*declares"),
        ("m.srew", "3 2", "4 2", r"m\.srew, line 2"),
        ("m.srew", "2 4", "0 4", r"m\.srew, line 4: .*once"),
        ("m.trew", "0 0 2", "0 0 0", r"m\.trew, line 2: expected a transition that"),
    ],
)
def test_errors_name_the_line_and_what_was_expected(tmp_path, name, old, new, message):
    files = {"m.drn": DRN} if name == "m.drn" else PRISM
    with pytest.raises(sj.ModelError, match=message):
        sj.load(put(tmp_path, files | {name: files[name].replace(old, new, 1)}), reward="time")


def test_a_choice_of_rewards_is_not_guessed(tmp_path):
    with pytest.raises(sj.ModelError, match=r"2 reward structures\. Choose with reward= from 'time', 'cost'"):
        sj.load(put(tmp_path, {"m.drn": DRN}))


@pytest.mark.parametrize("files", [{"m.drn": DRN}, PRISM], ids=["drn", "tra"])
def test_a_file_cut_anywhere_is_refused(tmp_path, files):
    name, text = next(iter(files.items()))
    for length in range(text.rindex("1")):
        with pytest.raises(sj.ModelError, match=r"line \d+"):
            sj.load(put(tmp_path, files | {name: text[:length]}), reward="time")


@pytest.mark.parametrize("suffix", [".drn", ".tra"])
def test_damaged_files_give_a_model_or_a_refusal(tmp_path, suffix):
    (tmp_path / "own").mkdir()
    model = sj.examples.student_mdp().replace(start=[1, 2, 0, 0, 0], sets={"a b": "Sleep"})
    sj.save(model, tmp_path / "own" / f"m{suffix}")
    own = {path.name: path.read_text() for path in sorted((tmp_path / "own").iterdir())}
    pieces = [*'\n :,[]"{}#-0129/.\0\xff', "9" * 30, "1e999", "state ", "action ", "null", "[[]]", "true", "1/0", ""]
    outcomes = set()
    for seed in range(FUZZ):
        rng, folder = random.Random(seed), tmp_path / str(seed % 2)
        folder.mkdir(exist_ok=True)
        files = dict(own if seed % 2 else {"m.drn": DRN} if suffix == ".drn" else PRISM)
        for name in rng.choices(list(files), k=rng.randint(1, 3)):
            at = rng.randrange(len(files[name]))
            files[name] = files[name][:at] + rng.choice(pieces) + files[name][at + rng.choice([0, 1, 1, 3, 12]) :]
        put(folder, {name: text.encode("latin-1") for name, text in files.items()})
        try:
            loaded = sj.load(folder / f"m{suffix}", reward=1, normalize=seed % 5 == 0)
            assert all(math.isclose(total, 1) for total in loaded.P.sum(axis=1)), seed
            if "m.sta" in files:
                variables(folder / "m.tra")
            outcomes.add("read")
        except sj.ModelError:
            outcomes.add("refused")
    assert outcomes == {"read", "refused"}
