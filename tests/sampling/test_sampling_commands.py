import json

import pytest
from typer.testing import CliRunner

import sojourn as sj
from sojourn.cli import build_app


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("study", "student_mdp", "tiger"):
        sj.save(getattr(sj.examples, name)(), f"{name}.{'pomdp' if name == 'tiger' else 'yaml'}")
    app = build_app()

    def invoke(line):
        result = CliRunner().invoke(app, line, catch_exceptions=False)
        assert result.exit_code == 0, result.output
        return result.stdout

    return invoke


def test_simulate_prints_paths(run):
    assert run("simulate student_mdp.yaml --start 'Class 2' --policy optimal --seed 1").splitlines() == [
        "Class 2 -study-> Class 3 -study-> Sleep  (2 steps, return 8)",
        "1 episode, 2 steps; 1 reached a terminal state; seed 1.",
    ]
    [episode] = json.loads(run("simulate tiger.pomdp --steps 3 --policy listen --json"))["episodes"]
    assert episode["rewards"] == [-1, -1, -1] and len(episode["observations"]) == 3


def test_simulate_matches_the_library(run):
    record = json.loads(run("simulate study.yaml --start Review --steps 9 --episodes 3 --seed 4 --json"))
    episodes = sj.simulate(sj.examples.study(), "Review", 9, 3, seed=4)
    assert [each["states"] for each in record["episodes"]] == episodes.paths
    assert record["returns"] == episodes.returns.tolist()


@pytest.mark.parametrize("name", ["log.csv", "log.parquet"])
def test_a_simulated_log_feeds_estimate(run, name):
    starts = "--start 'Class 1' --start Facebook"
    run(f"simulate student_mdp.yaml {starts} --policy uniform --episodes 99 --seed 0 -o {name}")
    record = json.loads(run(f"estimate {name} --gamma 1 --json"))
    assert dict(zip(record["states"], record["values"], strict=True))["Class 1"] == pytest.approx(6)


def test_monte_carlo(run):
    record = json.loads(run("simulate study.yaml --start Review --monte-carlo --level 0.999 --seed 0 --json"))
    assert record["lower"] < 22.5301 < record["upper"] and len(record["returns"]) == 1000


def test_learn(run):
    record = json.loads(
        run("learn student_mdp.yaml --steps 5000 --alpha 0.5:0.1 --epsilon 0.5 --seed 0 --json --history")
    )
    assert dict(zip(record["states"], record["policy"], strict=True))["Facebook"] == "quit"
    assert record["history"]["values"][-1] == record["values"]
    assert run("learn study.yaml --method td --lam 0.5 --seed 0").startswith("state")


def test_learn_in_an_environment(run):
    line = "learn --env FrozenLake-v1 --env-option is_slippery=false --gamma 0.9 --steps 4000 --alpha 1 --seed 0 --json"
    assert json.loads(run(line))["values"][0] == pytest.approx(0.9**5)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("simulate study.yaml --start Review", "never end"),
        ("simulate study.yaml --start Nowhere --steps 1", "no state 'Nowhere'"),
        ("simulate student_mdp.yaml --start Facebook", "--policy optimal"),
        ("simulate study.yaml --start Review --monte-carlo --steps 4", "does not apply"),
        ("simulate study.yaml --start Review --steps 4 -o log.txt", "must end in"),
        ("learn", "either a model file"),
        ("learn study.yaml --alpha fast", "not a number"),
        ("learn tiger.pomdp", "POMDP"),
        ("learn --env Nothing-v0 --gamma 1", "Cannot make"),
        ("learn --env FrozenLake-v1 --env-option size=3 --gamma 1", "Cannot make"),
    ],
)
def test_bad_input(run, line, message):
    with pytest.raises(sj.ModelError, match=message):
        run(line)
