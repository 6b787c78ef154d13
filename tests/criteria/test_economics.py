"""`cost_effectiveness` against enumeration in fractions, and a cohort's tables."""

import itertools
from fractions import Fraction

import numpy as np
import polars as pl
import pytest

import sojourn as sj

LIFE = sj.MarkovChain([[0.8, 0.2], [0, 1]], states=["alive", "dead"])


def strategy(cost, effect, people=1):
    return sj.cohort(LIFE, {"alive": people}, 1, {"cost": cost, "QALYs": effect})


@pytest.mark.parametrize("seed", range(40))
def test_the_frontier_is_what_no_strategy_or_mix_beats(seed):
    rng = np.random.default_rng(seed)
    points = sorted({tuple(point) for point in rng.integers(0, 9, (7, 2)).tolist()}, key=lambda _: rng.random())
    runs = {point: strategy(point[0] / 10, point[1] / 10, people=rng.integers(1, 99)) for point in points}
    result = sj.cost_effectiveness(runs)
    for point in points:
        cost, effect = point
        others = [other for other in points if other != point]
        mixed = [
            c + Fraction(effect - e, f - e) * (d - c)
            for (c, e), (d, f) in itertools.permutations(others, 2)
            if e < effect < f
        ]
        if any(c <= cost and e >= effect for c, e in others):
            assert result.status[point] == "dominated"
        else:
            assert result.status[point] == ("extendedly dominated" if min(mixed, default=cost) < cost else "frontier")
    for (c, e), (d, f) in itertools.pairwise(result.frontier):
        assert abs(result.icer[d, f] - (d - c) / (f - e)) <= result.icer.error_bound < 1e-9
    assert result.best(1.37) == max(points, key=lambda point: 1.37 * point[1] - point[0])


def test_equal_strategies_are_tied_and_have_no_ratio():
    result = sj.cost_effectiveness({"a": strategy(0.1 + 0.2, 1), "b": strategy(0.3, 1, people=7)})
    assert sorted(result.status.values()) == ["frontier", "tied"]
    assert result.to_polars()["icer"].null_count() == 2


def test_refusals():
    run = strategy(1, 1)
    with pytest.raises(sj.ModelError, match="two or more"):
        sj.cost_effectiveness([run, run])
    with pytest.raises(sj.ModelError, match="no reward 'years'"):
        sj.cost_effectiveness({"a": run, "b": run}, effect="years")
    with pytest.raises(sj.ModelError, match="price is -1"):
        sj.cost_effectiveness({"a": run, "b": run}).best(-1)


def test_rewards_come_from_a_table_by_label():
    table = pl.DataFrame({"State": ["dead", "alive"], "cost": [0, 10], "QALYs": [0.0, 0.5]})
    run = sj.cohort(LIFE, "alive", 2, table)
    assert run.totals == pytest.approx({"cost": 18, "QALYs": 0.9})
    assert run.to_polars().row(1, named=True) == pytest.approx(
        {"step": 1, "alive": 0.8, "dead": 0.2, "cost": 8, "QALYs": 0.4}
    )


def test_amounts_by_state_are_not_taken_for_named_rewards():
    with pytest.raises(sj.ModelError, match="Give these amounts a name"):
        sj.cohort(LIFE, "alive", 2, {"alive": 10})


def test_a_large_cohort_follows_the_dense_product():
    P = np.random.default_rng(0).dirichlet(np.ones(60), 60)
    run = sj.cohort(sj.MarkovChain(P), 7, 5)
    assert abs(run.trace[5] - np.linalg.matrix_power(P, 5)[7]).max() <= run.error_bound < 1e-11


def test_a_tie_with_a_dominated_strategy_is_dominated_too():
    def run(cost, years):
        return sj.cohort(sj.MarkovChain([[1]]), 0, 1, {"cost": {0: cost}, "years": {0: years}})

    runs = {"none": run(0, 0), "this": run(4, 2), "that": run(4, 2), "most": run(5, 3), "same": run(5, 3)}
    status = sj.cost_effectiveness(runs).status
    assert list(status.values()) == ["frontier", *["extendedly dominated"] * 2, "frontier", "tied"]
    with pytest.raises(sj.ModelError, match="both 'cost'"):
        sj.cost_effectiveness(runs, effect="cost")
