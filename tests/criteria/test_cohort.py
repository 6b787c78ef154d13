"""Cohort traces and totals against published figures, closed forms and fractions."""

import csv
import json
import math
import random
from fractions import Fraction

import numpy as np
import pytest
from oracle import within

import sojourn as sj
from sojourn.analysis.payments import Reward, cycle_weights

LIFE = sj.MarkovChain([[0.8, 0.2], [0, 1]], states=["alive", "dead"])


@pytest.mark.parametrize(("correction", "years"), [(None, 2440), ("end", 1952), ("half", 2196), ("simpson", 2187)])
def test_when_in_the_cycle_people_count(correction, years):
    rewards = {"years": {"alive": 1}, "entry": Reward(once=5), "deaths": {"alive": {"dead": 1}}}
    run = sj.cohort(LIFE, {"alive": 1000}, 3, rewards, correction=correction)
    assert list(run.trace[:, "alive"]) == pytest.approx([1000, 800, 640, 512])
    assert np.asarray(run.trace).sum(axis=1) == pytest.approx([1000] * 4)
    assert run.totals == pytest.approx({"years": years, "entry": 5000, "deaths": 488})
    assert list(run.by_step[:, "deaths"]) == pytest.approx([200, 160, 128, 0])


@pytest.mark.parametrize("steps", range(9))
def test_corrections_integrate_what_they_should(steps):
    times = np.arange(steps + 1)
    for name, degree in [("start", 0), ("end", 0), ("half", 1), ("simpson", 3 if steps > 1 else 1)]:
        for power in range(degree + 1):
            assert cycle_weights(name, steps) @ times**power == pytest.approx(steps ** (power + 1) / (power + 1))


@pytest.mark.parametrize("strategy", ["standard_of_care", "A", "B", "AB"])
def test_sick_sicker_to_the_dollar(shared, strategy):
    with (shared / "data/logs/sick_sicker_parameters.csv").open() as file:
        x = {row["name"]: float(row["value"]) for row in csv.DictReader(file)}
    files = json.loads((shared / "data/expected.json").read_text())["files"]
    reference = next(file["reference"] for file in files if "sick_sicker" in file["path"])
    a, b = "A" in strategy, "B" in strategy
    model = sj.MarkovChain(reference["treatment_B_matrix" if b else "standard_of_care_matrix"], reference["states"])
    drugs = a * x["c_trtA"] + b * x["c_trtB"]
    rewards = {
        "cost": Reward([x["c_H"], x["c_S1"] + drugs, x["c_S2"] + drugs, 0], discount_rate=x["d_c"]),
        "qalys": Reward([x["u_H"], x["u_trtA" if a else "u_S1"], x["u_S2"], 0], discount_rate=x["d_e"]),
    }
    corrections = {
        "no_correction_t_0_to_74": None,
        "no_correction_t_0_to_75": np.ones(76),
        "half_cycle": "half",
        "darth_correction": np.array([1, *[2, 4] * 37, 1]) / 3,
        "textbook_simpson_order": np.array([1, *[4, 2] * 37, 1]) / 3,
    }
    for name, correction in corrections.items():
        totals = sj.cohort(model, "H", 75, rewards, correction=correction).totals
        assert totals == pytest.approx(reference["totals"][strategy][name], rel=1e-12)
    totals = sj.cohort(model, "H", 75, rewards, correction=corrections["darth_correction"]).totals
    assert {"cost": round(totals["cost"]), "qalys": round(totals["qalys"], 3)} == reference["published"][strategy]


@pytest.mark.parametrize("seed", range(12))
def test_everything_may_vary_and_stays_within_the_bounds(seed):
    rng = random.Random(seed)
    n, steps = rng.randint(1, 3), rng.randint(4, 7)
    exact = np.vectorize(Fraction, otypes=[object])

    def draw(choices, *shape):
        return np.array([rng.choice(choices) for _ in range(math.prod(shape))], dtype=float).reshape(shape)

    weights, amounts = draw([1, 3, 0.1, 1e-17], steps, n, n), rng.choice([[0.1, -0.3, 7], [1e12, -1e12, 1]])
    Ps = weights / weights.sum(axis=2, keepdims=True)
    states, moves, once, start = (
        draw(amounts, steps + 1, n),
        draw(amounts, steps, n, n),
        draw(amounts, n),
        draw([1, 9], n),
    )
    rewards = {"all": Reward(states, transitions=lambda t: moves[t], once=once, gamma=0.9), "moves": moves}
    run = sj.cohort([sj.MarkovChain(P) for P in Ps], start, steps, rewards, 0.7, "half")
    x, everything, moved = exact(start), exact(start) @ exact(once), 0
    for t in range(steps + 1):
        assert within(run.trace[t], x, run.trace.error_bound)
        everything += Fraction(0.9) ** t * (x @ exact(states[t])) / (2 if t in (0, steps) else 1)
        if t < steps:
            P = exact(Ps[t]) / exact(Ps[t]).sum(axis=1, keepdims=True)
            paid = x @ (P * exact(moves[t])).sum(axis=1)
            x, everything, moved = x @ P, everything + Fraction(0.9) ** t * paid, moved + Fraction(0.7) ** t * paid
    assert within([run.totals["all"]], [everything], run.error_bounds["all"])
    assert within([run.totals["moves"]], [moved], run.error_bounds["moves"])
    assert run.error_bound <= 1e-9 * max(amounts)


def test_a_plan_earns_what_backward_induction_promised():
    model = sj.examples.student_mdp().replace(gamma=0.9)
    plan = sj.solve_horizon(model, 3)
    assert sj.cohort(model, "Class 1", 3, policy=plan).totals["reward"] == pytest.approx(plan["Class 1"])
    run = sj.cohort(model, "Class 3", 1, {"pubs": {"Class 3": {"pub": 1}}}, policy="uniform")
    assert run.totals["pubs"] == pytest.approx(0.5)


def test_no_steps_and_no_rewards():
    assert sj.cohort(LIFE, "alive", 0, {"a": Reward(1, transitions=np.ones((2, 2)), once=2)}).totals == {"a": 2}
    assert "alive" in repr(sj.cohort(LIFE, "alive", 2))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"start": "asleep"}, "no state 'asleep'"),
        ({"steps": 10**10}, "would take 160 GB"),
        ({"rewards": [1, 0]}, "Give each reward a name"),
        ({"rewards": {"cost": [1, 2, 3]}}, r"Reward 'cost'.*shape \(3,\)"),
        ({"rewards": {"cost": {"asleep": 1}}}, "Reward 'cost'.*no state 'asleep'"),
        ({"rewards": {"cost": lambda t: [math.nan if t == 2 else 0, 0]}}, "at step 2: state 'alive' pays nan"),
        ({"rewards": {"cost": [[1, 0]] * 3}, "correction": "half"}, "lists 3 steps.*Give 4"),
        ({"rewards": {"cost": [[1, 0]]}}, "it has 1 rows"),
        ({"rewards": {"cost": [[1, 0]] * 2}, "steps": 2}, "a row per step or a matrix over transitions"),
        ({"rewards": {"cost": Reward(transitions=[1, 0])}}, "one number per state"),
        ({"rewards": {"cost": Reward(1, gamma=3)}}, "Reward 'cost': gamma is 3"),
        ({"rewards": {"cost": None}}, "empty"),
        ({"rewards": {"cost": 1e308}}, "overflows"),
        ({"correction": "middle"}, "'half', 'simpson'"),
        ({"correction": [1, 1, 1]}, "4 weights"),
        ({"correction": [1, 1, -1, 1]}, "step 2 the weight -1"),
        ({"model": LIFE.replace(terminal="dead"), "rewards": {"cost": {"dead": 1}}}, "'dead' is terminal"),
        ({"model": sj.examples.student_mdp(), "start": "Class 1"}, "needs policy="),
    ],
)
def test_bad_input_is_named(options, message):
    with pytest.raises(sj.ModelError, match=message):
        sj.cohort(**{"model": LIFE, "start": "alive", "steps": 3} | options)
