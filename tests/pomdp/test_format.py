import json
import random
import subprocess
import sys

import numpy as np
import pytest
from pomdp_oracle import random_arrays

import sojourn as sj

HEAD = "discount: 0.9\nvalues: reward\nstates: a b c\nactions: x y\nobservations: 2\n"
BODY = "T: * identity\nO: * uniform\n"
EVERY_FORM = """# a comment: with T: in it
observations: lo hi  actions: R reset
start include: a 2
states: a b c   values: cost  discount : 9e-1
T: R identity   T: R : a uniform
T:R:c reset     # the start belief
T: reset
 1 0 0  0 1 0
 0 0 1
T: reset : b  .5 0 +.5
T: reset : c : * 0.0  T: 1 : 2 : 0 1
O: * uniform  O: R : b 0.25 0.75  O: reset : * : lo 1  O: reset : * : hi 0
R: * : * : * : * 1   R: R : a  1 2 3 4 5 6
R: R : b : b -4 8   R: reset : * : c : lo -2
"""


@pytest.fixture
def load(tmp_path):
    def load(text, **options):
        (tmp_path / "m.pomdp").write_bytes(text.encode())
        return sj.load(tmp_path / "m.pomdp", **options)

    return load


@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
def test_every_form(load, newline):
    model = load(EVERY_FORM.replace("\n", newline))
    P, Z = model.P.toarray().reshape(3, 2, 3), model.Z.toarray().reshape(3, 2, 2)
    assert np.allclose(P[:, 0], [[1 / 3] * 3, [0, 1, 0], [0.5, 0, 0.5]])
    assert np.allclose(P[:, 1], [[1, 0, 0], [0.5, 0, 0.5], [1, 0, 0]])
    assert Z.transpose(1, 0, 2).tolist() == [[[0.5, 0.5], [0.25, 0.75], [0.5, 0.5]], [[1, 0]] * 3]
    assert model.r == pytest.approx([(1.5 + 3.75 + 5.5) / 3, 1, 5, -0.5, 1, 1])
    assert (model.gamma, model.sense, model.start.tolist()) == (0.9, "min", [0.5, 0, 0.5])


@pytest.mark.parametrize(
    ("line", "start"),
    [
        ("", [1 / 3] * 3),
        ("start: uniform", [1 / 3] * 3),
        ("start: b", [0, 1, 0]),
        ("start: 2", [0, 0, 1]),
        ("start: 1 0 0", [1, 0, 0]),
        ("start: a c", [0.5, 0, 0.5]),
        ("start exclude: 0", [0, 0.5, 0.5]),
    ],
)
def test_starts(load, line, start):
    assert load(f"{HEAD}{line}\n{BODY}").start == pytest.approx(start)


def test_later_entries_win_as_in_a_dense_array(load):
    chance = random.Random(0)
    for _ in range(20):
        r, lines = np.zeros((2, 3, 3, 2)), []
        for value in range(12):
            place = [chance.choice(["*", *range(size)]) for size in r.shape][: chance.choice([2, 3, 4, 4])]
            block = np.array([chance.choice([0, value]) for _ in range(r[(0,) * len(place)].size)])
            r[tuple(slice(None) if at == "*" else at for at in place)] = block.reshape(r.shape[len(place) :])
            lines.append(f"R: {' : '.join(map(str, place))} {' '.join(map(str, block))}")
        model = load(HEAD + "T: * uniform O: * uniform\n" + "\n".join(lines))
        assert model.r == pytest.approx(r.mean(axis=(2, 3)).T.ravel())


def test_a_file_without_observations_is_an_mdp(load, tmp_path):
    model = load("discount: 0.5 states: 2 actions: 1 T: 0 uniform R: 0 1 3 5 7 R: 0 : 1 : 1 9")
    assert isinstance(model, sj.MDP)
    sj.save(model, tmp_path / "again.pomdp")
    assert sj.load(tmp_path / "again.pomdp").r.tolist() == model.r.tolist() == [2, 7]


def test_options_override_the_file(load):
    model = load(HEAD + "T: * : * 2 1 1\nO: * : * 3 1", gamma=0.5, sense="min", terminal=["c"], normalize=True)
    assert (model.gamma, model.sense, model.terminal) == (0.5, "min", ["c"])
    assert (model.P.toarray()[0].tolist(), model.Z.toarray()[0].tolist()) == ([0.5, 0.25, 0.25], [0.75, 0.25])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "line 1: expected 'states:'"),
        ("discount 0.9", "line 1: expected ':' after 'discount'"),
        ("#\ndiscount: 1.5", "line 2: the discount is 1.5"),
        ("values: money", "expected reward or cost, but found 'money'"),
        ("states: a b\n a", "line 2: 'a' cannot name"),
        ("states: 0", "whole number from 1"),
        (HEAD + "states: 2", "line 6: states is given twice"),
        (HEAD + "start: 0.5 0.5\n" + BODY, "line 6: start has 2 probabilities for 3 states"),
        (HEAD + "start: 0.5 0.4 0\n" + BODY, "line 6: start sums to 0.9"),
        (HEAD + "start exclude: a b c\n" + BODY, "line 6: start leaves no state"),
        (HEAD + BODY + "T: z : a : a 1", "line 8: there is no action 'z'"),
        (HEAD + BODY + "T: x : 3 : a 1", "line 8: there is no state 3"),
        (HEAD + BODY + "T: x : a\n1 0\nT: y identity", "line 10: expected number 3 of 3.*found 'T'"),
        (HEAD + BODY + "T: x : a\n1 0 0 0", "line 9: .*has all its numbers"),
        (HEAD + BODY + "T: x : a\n1 -1 1", "line 9: the probability is -1"),
        (HEAD + BODY + "R: x : a : * : * nan", "line 8: expected a reward"),
        (HEAD + BODY + "R: x : a : * : * 1e999", "line 8: 1e999 is beyond"),
        (HEAD + BODY + "R: x : a :\n\n", "line 8: .*the end of the file"),
        (HEAD + BODY + "O: x identity", "line 8: identity"),
        (HEAD + BODY + "T: x : a : b 0.5", "state 'a' under action 'x' sum to 1.5"),
        (HEAD + "T: * identity", "observation probabilities on reaching state 'a'"),
        ("states: 1000000 actions: 9 observations: 2 T: * uniform", "the limit is 50,000,000"),
        ("states: 40000000 actions: 1 observations: 2", "T has 0 entries"),
        ("states: 99999999999999999999", "whole number from 1"),
    ],
)
def test_faults_are_placed(load, text, message):
    with pytest.raises(sj.ModelError, match=message):
        load(text)


def assert_same(model, other):
    for name in ("states", "actions", "observations", "gamma", "sense", "terminal"):
        assert getattr(model, name) == getattr(other, name)
    assert (model.P != other.P).nnz == (model.Z != other.Z).nnz == 0
    assert np.array_equal(model.outcome_rewards, other.outcome_rewards)
    assert np.array_equal(model.r, other.r)
    assert model.start == pytest.approx(other.start, rel=1e-15)


@pytest.mark.parametrize("seed", range(9))
def test_round_trips(seed, tmp_path):
    P, Z, r, start = random_arrays(seed)
    r = r[..., 0] if seed == 3 else r
    model = sj.POMDP(P, Z, r, None if seed == 4 else 0.9, start=start, sense="min" if seed % 3 else "max")
    sj.save(model, tmp_path / "m.pomdp")
    assert "e-" not in (tmp_path / "m.pomdp").read_text()
    assert_same(model, sj.load(tmp_path / "m.pomdp"))


def test_any_label_round_trips_and_the_file_stays_standard(load, tmp_path):
    states = ["a b", "a_b", "x\nT: 0 # é", (1, 2), 7, "uniform"]
    P = np.eye(6)[np.minimum(np.arange(6) + 1, 5), None]
    model = sj.POMDP(P, np.ones((6, 1)), 1, 0.9, states, ["*"], [""], terminal=["uniform"], sets={"first": ["a b"]})
    sj.save(model, tmp_path / "saved.pomdp")
    text = (tmp_path / "saved.pomdp").read_text()
    assert_same(model, load(text))
    assert load(text).mdp.sets == {"first": ["a b"]}
    assert load(text.partition("\n")[2]).states == ["a_b", "a_b_1", "x_T_0_", "s_1_2", "s_7", "s_uniform"]
    assert load(text + "T: * : s_uniform uniform").terminal == []


def test_damaged_files_are_read_or_refused(load):
    chance, outcomes = random.Random(0), set()
    spares = [
        *EVERY_FORM.split(),
        ":",
        "*",
        "-1",
        "1e308",
        "99999999999999999999",
        "²",
        "\0",
        "exclude",
        "# sojourn: {",
    ]
    for _ in range(400):
        words = EVERY_FORM.replace("\n", " \n ").split(" ")
        for _ in range(chance.randint(1, 3)):
            at = chance.randrange(len(words))
            words[at : at + chance.choice([0, 1, 1, 5])] = chance.sample(spares, chance.randint(0, 1))
        try:
            outcomes.add(type(load(" ".join(words))))
        except sj.ModelError:
            outcomes.add(None)
    assert outcomes >= {sj.POMDP, None}


def test_the_command_solves_a_file(tmp_path):
    sj.save(sj.examples.tiger(), tmp_path / "tiger.pomdp")
    command = [sys.executable, "-m", "sojourn", "solve", tmp_path / "tiger.pomdp", "--json"]
    printed = json.loads(subprocess.run(command, capture_output=True, check=True).stdout)
    assert round(printed["lower"], 3) == round(printed["upper"], 3) == 19.371


def loaded(tmp_path, text):
    (tmp_path / "model.pomdp").write_text(text)
    return sj.load(tmp_path / "model.pomdp")


def test_a_sign_may_stand_apart_from_its_number(tmp_path):
    model = loaded(tmp_path, HEAD + BODY + "R: x : a : * : * - 5\nR: y : a : a +\t2 + 4")
    assert model.r[:2].tolist() == [-5, 3]


@pytest.mark.parametrize("line", ["values cost", "discount 0.5", "start uniform", "start include a"])
def test_a_setting_without_its_colon_is_not_more_names(tmp_path, line):
    with pytest.raises(sj.ModelError, match="line 4: expected ':' after"):
        loaded(tmp_path, f"states: a b\nactions: x\nobservations: u v\n{line}\n{BODY}")


def test_a_keyword_may_still_be_a_name(tmp_path):
    model = loaded(tmp_path, "states:\nstart values end\nactions:\nx\nstart\ny\nobservations: 1\n" + BODY)
    assert (model.states, model.actions) == (["start", "values", "end"], ["x", "start", "y"])


def test_numbers_are_not_both_names_and_positions(tmp_path):
    head = "states: 1 2\nactions: x\nobservations: 1\n" + BODY
    assert loaded(tmp_path, head + "R: x : 1 : * : * 7").r.tolist() == [7, 0]
    with pytest.raises(sj.ModelError, match="line 6: there is no state '0'"):
        loaded(tmp_path, head + "R: x : 0 : * : * 5\nR: x : 1 : * : * 7")


def test_the_command_gives_the_policy_and_its_own_remedies(tmp_path):
    sj.save(sj.examples.tiger(), tmp_path / "tiger.pomdp")
    command = [sys.executable, "-m", "sojourn", "solve", str(tmp_path / "tiger.pomdp")]
    record = json.loads(subprocess.run([*command, "--json"], capture_output=True, check=True).stdout)
    assert record["alpha_actions"][np.argmax(np.array(record["alpha_vectors"]) @ [0.99, 0.01])] == "open-right"
    assert "use --horizon" in subprocess.run([*command, "--gamma", "1"], capture_output=True, text=True).stderr
