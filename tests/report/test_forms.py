"""Every model and every public verb's result prints briefly, and has an HTML form that says the same."""

import copy
import html
import pickle
import re

import numpy as np
import pytest

import sojourn as sj
from sojourn.models.labels import Labels
from sojourn.models.results import LabelledVector

TAG = "<b>$x$&"
STATES = [TAG, "red\x1b[31m\n", "end"]
P = [[0.5, 0.25, 0.25], [0.25, 0.5, 0.25], [0, 0, 1]]
chain = sj.MarkovChain(P, STATES)
mrp = sj.MRP(P, [1, 2, 0], 0.9, STATES, terminal=["end"])
mdp = sj.MDP.from_action_matrices([P, np.eye(3)], [[1, 0], [2, 0], [0, 0]], 0.9, STATES, [TAG, "rest"])
tiger, lqr = sj.examples.tiger(), sj.LQR([[1, 1], [0, 1]], [0, 1], Q=[1, 0], R=0.5, gamma=0.95)
endless = sj.MRP.from_function(0, step=lambda n: [(n + 1, 1, 1 / (n + 1))], gamma=0.5, reward_range=(0, 1))


def grid():
    return sj.discretize(lambda x, a: (x + a, -abs(x)), np.linspace(-2, 2, 500), [-1, 0, 1], gamma=0.5)


def parts(result, *names):
    return [result, *(getattr(result, name) for name in names)]


RESULTS = {
    "MarkovChain": lambda: [chain],
    "MRP": lambda: [mrp, endless],
    "MDP": lambda: [mdp],
    "POMDP": lambda: [tiger],
    "LQR": lambda: [lqr],
    "Policy": lambda: [sj.solve(mdp).policy],
    "Solution": lambda: parts(sj.solve(mdp, exact=True), "q_matrix"),
    "absorption": lambda: parts(sj.absorption(chain), "fundamental"),
    "check": lambda: [sj.check(mrp, values=[1, 2, 3]), sj.check([[2]])],
    "cohort": lambda: parts(sj.cohort(chain, TAG, 1000, {TAG: [1, 2, 0]}), "trace"),
    "compare": lambda: [sj.compare(mdp, "uniform", sj.solve(mdp).policy)],
    "cost_effectiveness": lambda: [
        sj.cost_effectiveness({
            name: sj.cohort(chain, TAG, 3, {"cost": [at, 2, 0], "years": [at, 1, 0]}) for at, name in enumerate(STATES)
        })
    ],
    "discretize": lambda: [grid(), sj.solve(grid())],
    "distribution": lambda: [sj.distribution(chain, TAG, 500)],
    "estimate": lambda: parts(sj.estimate(sj.simulate(mrp, TAG, 9, 30, seed=0).to_polars(), gamma=0.9), "lower"),
    "evaluate": lambda: [sj.evaluate(mdp, "uniform")],
    "hitting": lambda: parts(sj.hitting(mrp, "end"), "steps"),
    "induce": lambda: [sj.induce(mdp, "uniform")],
    "iterate": lambda: [next(sj.iterate(mdp))],
    "learn": lambda: parts(sj.learn(mdp, "q_learning", 200, seed=0), "history"),
    "monte_carlo": lambda: [sj.monte_carlo(mrp, TAG, 20, seed=0)],
    "occupancy": lambda: [sj.occupancy(mrp), sj.occupancy(mrp, TAG)],
    "return_variance": lambda: [sj.return_variance(mrp)],
    "score": lambda: [sj.score(mdp, np.eye(3, 2), TAG)],
    "simulate": lambda: [
        runs := sj.simulate(mrp, TAG, 5, 50, seed=0), runs[0], sj.simulate(lqr, [1, 0], 3),
        sj.simulate(tiger, steps=3, policy="listen"),
    ],
    "solve": lambda: [sj.solve(mdp), sj.solve(tiger, tol=1), sj.solve(lqr), sj.solve(endless)],
    "solve_average": lambda: [sj.solve_average(mdp)],
    "solve_horizon": lambda: [
        *parts(sj.solve_horizon(mdp, 100), "policy", "values"), sj.solve_horizon(tiger, 2), sj.solve_horizon(lqr, 3)
    ],
    "spectrum": lambda: [sj.spectrum(chain)],
    "stationary": lambda: [sj.stationary(chain)],
    "structure": lambda: parts(sj.structure(chain), "stationary"),
    "sweep": lambda: [sj.sweep(mdp, [0.5, 0.9])],
    "update_belief": lambda: [sj.update_belief(tiger, tiger.start, "listen", "hear-left")],
}  # fmt: skip
# Numbers, files, other libraries' objects, models covered above, inputs, and `explain`, which has a Markdown form.
OTHERS = {
    "AccuracyError", "ModelError", "Reward", "SojournError", "condition_number", "effective_horizon", "examples",
    "explain", "from_networkx", "from_quantecon", "load", "load_table", "mpi", "path_return", "plot", "plot_kinds",
    "recency", "report", "save", "to_gymnasium", "to_networkx", "to_quantecon",
}  # fmt: skip


def words(markup):
    return html.unescape(re.sub("<[^>]*>", " ", markup)).split()


def test_every_public_name_is_walked():
    assert set(sj.__all__) - OTHERS == set(RESULTS)


@pytest.mark.parametrize("verb", RESULTS)
def test_a_result_is_short_in_both_forms(verb):
    for result in RESULTS[verb]():
        text, markup = repr(result), result._repr_html_()
        assert len(text) < 2500 and text.count("\n") < 30 and " at 0x" not in text and "\x1b" not in text + markup
        assert set(re.findall(r"<(\w+)", markup)) <= {"div", "p", "table", "thead", "tbody", "tr", "th", "td"}
        assert len(markup) < 15_000
        if verb != "Policy":
            assert words(markup)[: len(text.split())] == text.split()
        assert "<table>" in markup or not re.search(r"^state +\S", text, re.MULTILINE)


def test_only_supported_digits_are_shown():
    rough = LabelledVector(np.array([22.530120481, -np.inf]), Labels(["a", "b"]), error_bound=3e-4)
    assert words(rough._repr_html_()) == ["state", "value", "a", "22.53", "b", "-inf"]
    number = sj.condition_number(sj.MarkovChain([[0, 1], [1, 0]]), gamma=0.9)
    assert repr(number) == "19" and float(str(number)) == number


def test_a_model_shows_its_transitions():
    model = sj.MDP.from_transitions([("a", "go", "a", 0.25, 2), ("a", "go", "b", 0.75, 4)], terminal=["b"])
    shown = " ".join(words(model._repr_html_()))
    assert shown.endswith("state action next_state probability reward a go a 0.25 2 a go b 0.75 4 b b 1 0")


def test_a_repr_is_ordinary_text():
    text = repr(sj.solve(mdp))
    assert pickle.loads(pickle.dumps(text)) == copy.deepcopy(text) == f"{sj.solve(mdp)}"
