"""Mermaid and Graphviz themselves read what is saved, and draw the model's own labels and numbers."""

import functools
import json
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import sojourn as sj

DRAW = """async source => {
    document.body.innerHTML = (await mermaid.render("drawing", source)).svg;
    const lines = element => [...element.querySelectorAll("text:not(:has(tspan)), tspan, foreignObject > div")];
    const text = element => lines(element).map(line => line.innerText ?? line.textContent).join("\\n");
    return ["g.node", "g.edgeLabel"].map(selector => [...document.querySelectorAll(selector)].map(text));
}"""


@pytest.fixture(scope="module")
def mermaid(browser):
    """A page with one release of Mermaid. Sites lag behind the newest, and the releases draw text differently."""

    @functools.cache
    def page_with(package):
        script = Path(__file__).parent / "node_modules" / package / "dist/mermaid.min.js"
        if not script.exists():
            pytest.skip("Mermaid is not installed: run npm ci in tests/report")
        page = context.new_page()
        page.add_script_tag(path=script)
        return page

    with browser.new_context(offline=True) as context:
        yield page_with


def graphviz(path):
    if not shutil.which("dot"):
        pytest.skip("Graphviz is not installed")
    run = subprocess.run(["dot", "-Tjson", path], capture_output=True, check=True)
    assert run.stderr == b""
    return json.loads(run.stdout)


def drawn_text(element):
    return "\n".join(step["text"] for step in element.get("_ldraw_", []) if step["op"] == "T")


@pytest.fixture(params=["mermaid", "mermaid11", "graphviz"])
def draw(request, tmp_path):
    """The texts that appear on the nodes and on the arrows, sorted."""

    def texts(model):
        path = tmp_path / ("model.dot" if request.param == "graphviz" else "model.mmd")
        sj.save(model, path)
        if path.suffix == ".mmd":
            page = request.getfixturevalue("mermaid")(request.param)
            nodes, arrows = page.evaluate(DRAW, path.read_text(encoding="utf-8"))
        else:
            graph = graphviz(path)
            nodes, arrows = map(drawn_text, graph["objects"]), map(drawn_text, graph["edges"])
        return sorted(filter(None, nodes)), sorted(filter(None, arrows))

    return texts


def test_a_reward_process_shows_rewards_and_probabilities(draw):
    nodes, arrows = draw(sj.examples.study())
    assert nodes == ["Mastery\nreward 5", "Practice\nreward 2", "Review\nreward -1"]
    assert arrows == ["0.05", "0.05", "0.1", "0.15", "0.3", "0.4", "0.55", "0.55", "0.85"]


def test_outcomes_merge_unless_their_costs_differ(draw):
    rows = [("a", "go", "b", 0.25, 1), ("a", "go", "b", 0.25, 1), ("a", "go", "b", 0.5, 3), ("a", "wait", "a", 1, 2)]
    nodes, arrows = draw(sj.MDP.from_transitions(rows, 1, terminal=["b"], sense="min"))
    assert nodes == ["a", "b", "go"]
    assert arrows == ["0.5\ncost 1", "0.5\ncost 3", "wait\ncost 2"]


def test_a_pomdp_shows_its_observations(draw):
    nodes, arrows = draw(sj.examples.tiger())
    assert {"hear-left", "hear-right", "tiger-left"} <= set(nodes)
    assert arrows.count("0.85 after listen\n0.5 after open-left\n0.5 after open-right") == 2


def test_a_nearly_certain_move_is_not_shown_as_certain(draw):
    assert draw(sj.MarkovChain([[0.999999, 0.000001], [0, 1]], start=0))[1] == ["0.999999", "1", "1e-06"]


def test_labels_stay_text(draw, awkward_labels):
    after = awkward_labels[1:] + awkward_labels[:1]
    rows = [(label, label, following, 1, 0) for label, following in zip(awkward_labels, after, strict=True)]
    for texts in draw(sj.MDP.from_transitions(rows)):
        unwrapped = (text.replace("\n", " ").replace("\N{WORD JOINER}", "") for text in texts)
        assert sorted(unwrapped) == sorted(awkward_labels)


def test_empty_long_and_unprintable_labels_are_drawn(draw):
    nodes, _ = draw(sj.MarkovChain(np.eye(5), states=["", "x " * 20_000, "a\nb\0", 1, "1"]))
    assert {"'a\\nb\\x00'", "1"} <= set(nodes) and nodes.count("1") == 2


def test_convert_draws_the_right_arrows(tmp_path):
    sj.save(sj.examples.student(), tmp_path / "student.yaml")
    subprocess.run([sys.executable, "-m", "sojourn", "convert", "student.yaml", "student.gv"], cwd=tmp_path, check=True)
    graph, model = graphviz(tmp_path / "student.gv"), sj.examples.student()
    names = [drawn_text(node).split("\n")[0] for node in graph["objects"]]
    P = np.zeros((7, 7))
    for edge in graph["edges"]:
        P[model.states.index(names[edge["tail"]]), model.states.index(names[edge["head"]])] = drawn_text(edge)
    assert np.array_equal(P[:6], model.P.toarray()[:6]) and not P[6].any()


@pytest.mark.parametrize(("name", "n", "message"), [("a.mmd", 23, "500 arrows.*529.*dot"), ("a.dot", 317, "100,000")])
def test_too_large_a_diagram_is_refused(tmp_path, name, n, message):
    with pytest.raises(sj.ModelError, match=message):
        sj.save(sj.MarkovChain(np.full((n, n), 1 / n)), tmp_path / name)
    assert not list(tmp_path.iterdir())
