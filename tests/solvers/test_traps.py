"""Small models on which solvers go wrong or hang."""

import json
import math

import numpy as np
import pytest
from oracle import policy_values, table_of, within

import sojourn as sj


@pytest.mark.parametrize("device", ["numpy", "cpu"])
def test_every_discounted_and_total_trap(shared, device, subtests):
    cases = [case for case in json.loads((shared / "cases/traps.json").read_text()) if case["criterion"] != "average"]
    assert len(cases) >= 20
    for case in cases:
        with subtests.test(case["name"]):
            check(case, device)


def check(case, device):
    model = sj.MDP.from_transitions(case["transitions"], case["gamma"], sense=case["sense"])
    if case["expected"] == "refuse":
        with pytest.raises(sj.ModelError, match=r"cycle through states 0, 1.*solve_average"):
            sj.solve(model, device=device)
        return
    solution = sj.solve(model, device=device)
    expected = np.array([float(value) for value in case["expected"]])
    largest = np.abs(expected[np.isfinite(expected)]).max()
    assert solution.error_bound <= 1e-8 * largest
    assert within(solution.values, expected, solution.error_bound + math.ulp(largest) / 2)  # `expected` is rounded
    earned = policy_values(table_of(case["transitions"]), solution.policy, case["gamma"])
    assert within(solution.values, earned, solution.error_bound)
