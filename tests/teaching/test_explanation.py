"""The derivation has every step, its arithmetic is right, and labels stay text."""

import html
import math
import re
from fractions import Fraction

import numpy as np
import pytest
from markdown_it import MarkdownIt

import sojourn as sj


def sums(text):
    """The value of every line of plain arithmetic, grouped by equation."""
    for block in text.split("\n\n"):
        lines = re.findall(r"= ((?:max|min)?[-+*/(), .\de]+)$", block, re.MULTILINE)
        if len(lines) > 1:
            yield [eval(line) for line in lines]


def flowing(explanation):
    return " ".join(explanation.text.split())


def test_the_steps_come_in_order_in_every_form():
    explanation = sj.explain(sj.examples.study(), "Review")
    steps = ["recursion", "Conditioning on the next state", "Markov property", "22.5301", "matrix form"]
    for form in (explanation.text, explanation.markdown, explanation.latex):
        places = [form.index(step) for step in steps]
        assert places == sorted(places)
    assert str(explanation) == explanation.text and explanation._repr_markdown_() == explanation.markdown
    assert explanation.text.isascii() and "\\" not in explanation.text


@pytest.mark.parametrize("sense", ["max", "min"])
@pytest.mark.parametrize("policy", [None, "uniform"])
@pytest.mark.parametrize("n", [3, 30])
def test_the_arithmetic_adds_up(sense, policy, n):
    rng = np.random.default_rng(n)
    P, R = rng.dirichlet(np.ones(n), (n, 3)), rng.normal(size=(n, 3, n))
    v, pick = np.zeros(n), np.mean if policy else getattr(np, sense)
    for _ in range(100):
        v = pick((P * (R + 0.7 * v)).sum(axis=2), axis=1)
    explanation = sj.explain(sj.MDP(P, R, 0.7, sense=sense), 1, policy)
    equations = list(sums(explanation.text))
    assert len(equations) >= 4 and equations[-1][-1] == pytest.approx(v[1], abs=1e-5)
    for values in equations:
        assert values == pytest.approx([values[-1]] * len(values), abs=1e-4)
    assert ("23 others" in explanation.text) == (n == 30)


def test_it_says_why_the_best_action_wins():
    mdp = sj.examples.student_mdp()
    assert "study beats the next best, pub, by 0.6: it is 9 better now, and 8.4 worse" in flowing(
        sj.explain(mdp, "Class 3")
    )
    assert "2 worse now, and 10 better" in flowing(sj.explain(mdp, "Class 2"))
    assert "terminal" in sj.explain(mdp, "Sleep").text


def test_a_policy_that_is_best_here_but_not_elsewhere_is_not_called_optimal():
    mdp = sj.examples.student_mdp()
    policy = dict(sj.solve(mdp).policy) | {"Class 2": "sleep"}
    assert "acting optimally" not in flowing(sj.explain(sj.evaluate(mdp, policy), "Class 3"))
    assert "study has the best q" in flowing(sj.explain(mdp, "Class 2", policy))
    assert "acting optimally" in flowing(sj.explain(sj.solve(mdp), "Class 3"))


def test_ties_infinities_and_fractions():
    rows = [("a", "idle", "a", 1, 0), ("a", "go", "end", 1, 3), ("b", "stay", "b", 1, -1), ("b", "go", "end", 1, 0)]
    model = sj.MDP.from_transitions([*rows, ("c", "x", "c", 1, 1), ("c", "y", "end", 1, 0)], 1, terminal=["end"])
    assert "go is chosen, but idle ties" in flowing(sj.explain(model, "a"))
    for exact in (False, True):
        infinite = sj.explain(model, "c", exact=exact)
        assert infinite.value == math.inf and r"\infty" in infinite.latex and "infinitely better" in flowing(infinite)
    exact = sj.explain(sj.MRP([[0.7, 0.3], [0.2, 0.8]], [1, 4], 0.9), 0, exact=True)
    assert exact.value == Fraction(272, 11) and "= 272/11" in exact.text and r"\tfrac{272}{11}" in exact.latex


LABELS = ["<b>x</b>", "$5 & 10%", r"\input{f}", "a_b^c~", "*x* | [y](z)", "line\nbreak", "<>", "# `c`", r"\(x\)"]


@pytest.mark.parametrize("label", LABELS)
def test_labels_stay_text(label):
    def explained(name):
        rows = [(name, name, "b", 0.5, 1), (name, name, name, 0.5, 1), (name, "y", "b", 1, 0), ("b", "y", name, 1, 0)]
        return sj.explain(sj.MDP.from_transitions(rows, 0.5), name)

    def tags(markdown):
        return re.findall(r"<[^>]*>", MarkdownIt().enable("table").render(markdown))

    def commands(latex):
        latex = re.sub(r"\\[#$%&_{}]|\\text(backslash|ascii\w+|less|greater|bar)\{\}|\{[][*`-]\}", "", latex)
        return re.findall(r"\\[A-Za-z]+|[#$%&_{}^~]", latex)

    odd, tame = explained(label), explained("tame!")
    shown = label if label.isprintable() else repr(label)
    assert shown in odd.text and shown in html.unescape(MarkdownIt().render(odd.markdown))
    assert tags(odd.markdown) == tags(tame.markdown) and odd.markdown.count("$") == tame.markdown.count("$")
    assert commands(odd.latex) == commands(tame.latex)


def test_bad_input():
    study = sj.examples.study()
    with pytest.raises(sj.ModelError, match="Did you mean 'Review'"):
        sj.explain(study, "Reveiw")
    with pytest.raises(sj.ModelError, match="no rewards"):
        sj.explain(sj.MarkovChain([[1]]), 0)
    with pytest.raises(sj.ModelError, match="An iterate"):
        sj.explain(next(sj.iterate(study)), "Review")
