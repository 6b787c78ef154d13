"""The page of limits gives the figures that the code has."""

import importlib
import re
from pathlib import Path

import pytest

PAGE = Path(__file__).parents[2] / "docs" / "limits.md"

# How a row begins, and the constants that it states.
ROWS = {
    "States that `from_function`": "models.finite.MAX_STATES",
    "Transitions of a discretised": "models.continuous.MOST_TRANSITIONS",
    "Beliefs in": "models.belief_mdp._MOST_CELLS",
    "Rows of the log": "estimation.recency.MOST_ROWS",
    "Rational": "solvers.rational.MOST_STATES,MOST_TRANSITIONS,MOST_COUPLED",
    '`method="linear_program"`': "solvers.linear_program.MOST_STATES,MOST_TRANSITIONS,TIME_LIMIT",
    "A method that only sweeps": "solvers.search._SWEEP_LIMIT",
    "The values that": "models.results.DENSE_LIMIT",
    "A POMDP's horizon": "solvers.pomdp.horizon.MOST_STEPS",
    "An LQR's horizon": "solvers.lqr_horizon.MOST_STEPS,MOST_CELLS",
    "A dense result": "models.results.DENSE_LIMIT",
    "Eliminating": "solvers.reduction.MOST_WORK",
    "Expected steps": "solvers.reduction.LONGEST_WAIT",
    "Steps times": "analysis.distribution._MOST_WORK",
    "Discounts": "analysis.discount._MOST_DISCOUNTS",
    "`condition_number`": "analysis.discount._EUCLIDEAN_STATES",
    "Episodes": "sampling.walks.MOST_EPISODES",
    "Steps that": "sampling.simulation.MOST_STEPS sampling.beliefs.MOST_STEPS",
    "An episode": "sampling.walks.LONGEST_EPISODE sampling.beliefs.LONGEST_EPISODE",
    "Simulating an LQR": "sampling.control.MOST_STEPS,MOST_CELLS",
    "State-action pairs": "sampling.sources.MOST_PAIRS",
    "YAML": "io.trees.DEEPEST,MOST_ALIASED",
    "CSV": "io.delimited.MOST_COLUMNS,MOST_EMPTY_CELLS",
    "XLSX": "io.workbooks.MOST_CELLS,_MOST_SHRINKAGE",
    "`.pomdp`": "io.pomdp_syntax.MOST_ENTRIES",
    "PRISM's": "io.prism._SPARE_STATES",
    "Ratios": "io.scanned.MOST_EXACT",
    "Graphviz": "io.diagrams.MOST_TRANSITIONS,_LONGEST_LABEL",
    "Mermaid": "io.diagrams.MERMAID_ARROWS,MERMAID_CHARACTERS",
}


@pytest.mark.parametrize(("opening", "constants"), ROWS.items(), ids=ROWS)
def test_a_row_has_the_figures_of_the_code(opening, constants):
    [row] = [line for line in PAGE.read_text(encoding="utf-8").splitlines() if line.startswith(f"| {opening}")]
    stated = [float(each.replace(",", "")) for each in re.findall(r"\d[\d,]*(?:e\d+)?", row)]
    for module, _, names in (each.rpartition(".") for each in constants.split()):
        for name in names.split(","):
            assert getattr(importlib.import_module(f"sojourn.{module}"), name) in stated, name
