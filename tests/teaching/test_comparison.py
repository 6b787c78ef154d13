import math
import random
from fractions import Fraction

import pytest
from oracle import policy_values, table_of, within

import sojourn as sj


@pytest.mark.parametrize("sense", ["max", "min"])
def test_verdicts_agree_with_the_oracle(sense):
    verdicts = set()
    for seed in range(40):
        rng = random.Random(seed)
        rows = [(s, a, rng.randrange(3), 1, rng.randint(-2, 2)) for s in range(3) for a in range(2)]
        policies = [{state: rng.randrange(2) for state in range(3)} for _ in range(2)]
        first, second = (policy_values(table_of(rows), policy, 0.9) for policy in policies)
        gaps = [one - other for one, other in zip(first, second, strict=True)]
        edges = [gap if sense == "max" else -gap for gap in gaps]
        comparison = sj.compare(sj.MDP.from_transitions(rows, 0.9, sense=sense), *policies, tol=1e-9)
        assert within(comparison.values, gaps, comparison.error_bound) and comparison.error_bound <= 1e-9
        assert comparison.better == [state for state in range(3) if edges[state] > 1e-9]
        assert comparison.worse == [state for state in range(3) if edges[state] < -1e-9]
        assert comparison.dominates == bool(comparison.better and not comparison.worse)
        assert comparison.dominated == bool(comparison.worse and not comparison.better)
        verdicts.add(repr(comparison).split(":")[0].split(" in ")[0])
    assert len(verdicts) == 4


@pytest.mark.parametrize("exact", [False, True])
def test_equal_infinities_tie(exact):
    mdp = sj.examples.student_mdp()
    stuck = {"Facebook": "facebook", "Class 1": "facebook", "Class 2": "study", "Class 3": "study"}
    comparison = sj.compare(mdp, stuck | {"Class 1": "study"}, stuck, exact=exact)
    assert comparison["Facebook"] == 0 and comparison["Class 1"] == math.inf
    assert comparison.better == ["Class 1"] and comparison.dominates
    assert comparison.to_polars()["better"].to_list() == ["tie", "first", "tie", "tie", "tie"]


def test_exact_differences_and_frames():
    mdp = sj.examples.student_mdp()
    comparison = sj.compare(mdp, "uniform", sj.solve(mdp), exact=True)
    assert comparison["Facebook"] == Fraction(-108, 13) and comparison.error_bound == 0
    assert comparison.to_pandas().loc["Class 2", "second"] == 8


def test_a_model_without_actions_is_refused():
    with pytest.raises(sj.ModelError, match="no policies to compare"):
        sj.compare(sj.examples.study(), None, None)
