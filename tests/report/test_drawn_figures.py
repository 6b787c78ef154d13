"""The figures of `plot`, as Chromium draws them."""

import numpy as np
import pytest
from gallery import gallery
from plotly.offline import get_plotlyjs

import sojourn as sj

DRAW = """async ([json, width]) => {
    document.body.innerHTML = `<div style="width:${width}px"></div>`;
    const {data, layout} = JSON.parse(json), holder = document.body.firstChild;
    await Plotly.newPlot(holder, data, layout);
    const frame = holder.querySelector("svg").getBoundingClientRect();
    const words = [...holder.querySelectorAll("svg text")].filter(node => node.textContent.trim()).map(node => {
        const {left, right, top, bottom} = node.getBoundingClientRect();
        const turned = /rotate\\((-?[1-8]\\d)/.test(node.getAttribute("transform"));
        return {text: node.textContent, left, right, top, bottom, turned};
    }).filter(word => word.right > word.left);
    return {words, width: frame.right, links: holder.querySelectorAll("svg a, img").length};
}"""


@pytest.fixture(scope="module")
def draw(browser):
    page, errors = browser.new_page(), []
    page.on("pageerror", lambda event: errors.append(event))
    page.on("console", lambda message: message.type == "error" and errors.append(message.text))
    page.add_script_tag(content=get_plotlyjs())
    yield lambda figure, width: page.evaluate(DRAW, [figure.to_json(), width])
    page.close()
    assert not errors


def overlap(one, other):
    across = min(one["right"], other["right"]) - max(one["left"], other["left"])
    return across > 1 and min(one["bottom"], other["bottom"]) - max(one["top"], other["top"]) > 4


def test_no_words_overlap_or_are_cut_off_on_a_phone(draw):
    for name, thing in gallery().items():
        if (figure := sj.plot(thing)).data[0].type == "surface":  # drawn by WebGL, which has no text to measure
            continue
        drawn = draw(figure, 360)
        level = [word for word in drawn["words"] if not word["turned"]]
        assert all(word["right"] <= drawn["width"] + 1 for word in level), name
        assert not [(a["text"], b["text"]) for at, a in enumerate(level) for b in level[:at] if overlap(a, b)], name


def test_labels_stay_text(draw):
    labels = ["<b>x</b>", "<a href=/>y", "&amp; &#60;", "$x^2$ %{y}", '"q" [end]', "a<br>b"]
    n = len(labels)
    chain = sj.MRP((np.eye(n) + np.roll(np.eye(n), 1, 1)) / 2, np.arange(n), 0.5, states=labels)
    choice = sj.MDP(np.ones((1, n, 1)), [np.arange(n)], 0.5, actions=labels)
    figures = [sj.plot(chain, kind) for kind in ("graph", "values", "gamma", "occupancy", "traces")]
    figures += [sj.plot(sj.solve(choice), "q"), sj.plot(dict.fromkeys(labels, sj.solve(chain)))]
    figures += [sj.plot(sj.monte_carlo(chain, labels[0], 10, seed=0), title=" ".join(labels))]
    for figure in figures:
        drawn = draw(figure, 900)
        text = "\n".join(word["text"] for word in drawn["words"])
        assert [label for label in labels if label not in text] == [] and not drawn["links"]
