"""The report in a real browser, without a network."""

import itertools
import subprocess
import sys

import numpy as np
import openpyxl
import pytest
from scipy import sparse

import sojourn as sj

EVERY_SECTION = [
    "summary", "checks", "graph", "values", "discount", "convergence", "occupancy", "returns", "long-run", "bellman",
]  # fmt: skip
ROWS = "rows => rows.map(row => [...row.cells].map(cell => cell.textContent))"
# The forest: wait for a better harvest at the risk of a fire, or cut now.
FOREST_P = np.array([[[0.1, 0.9, 0], [1, 0, 0]], [[0.1, 0, 0.9], [1, 0, 0]], [[0.1, 0, 0.9], [1, 0, 0]]])
FOREST_R = np.array([[0, 0], [0, 1], [4, 2.0]])


@pytest.fixture(scope="module")
def context(browser):
    with browser.new_context(offline=True, viewport={"width": 375, "height": 700}) as opened:
        yield opened


@pytest.fixture
def show(context, tmp_path):
    """Opens a model's report on a phone. Any request, message in the console or sideways scrolling fails the test."""
    page, trouble, path = context.new_page(), [], tmp_path / "report.html"
    page.on("console", lambda message: message.type == "error" and trouble.append(message.text))
    page.on("pageerror", lambda event: trouble.append(event))
    page.on("request", lambda request: request.url.startswith((path.as_uri(), "data:")) or trouble.append(request.url))

    def opened(model, **options):
        sj.report(model, path, **options)
        page.goto(path.as_uri())
        page.wait_for_selector("body[data-drawn]", timeout=120_000)
        assert page.locator("figure:has(.main-svg .trace, .main-svg .hm)").count() == page.locator("figure").count()
        assert page.evaluate("document.documentElement.scrollWidth") <= 375
        return page

    yield opened
    page.close()
    assert trouble == []


def sections(page):
    return page.eval_on_selector_all("section", "all => all.map(each => each.id)")


def table(page, section):
    return page.locator(f"#{section} table").first.locator("tbody tr").evaluate_all(ROWS)


def read(text):
    return float(text.replace("\N{MINUS SIGN}", "-").replace("∞", "inf"))


def slide(page):
    """Moves the slider over all of its stops by the keyboard. Yields each gamma."""
    page.press("#gamma", "Home")
    for _ in range(int(page.get_attribute("#gamma", "max")) + 1):
        yield float(page.text_content("#discount output"))
        page.keyboard.press("ArrowRight")


def best_forest_policy(gamma):
    def values(policy):
        return np.linalg.solve(np.eye(3) - gamma * FOREST_P[range(3), policy], FOREST_R[range(3), policy])

    policy = max(itertools.product(range(2), repeat=3), key=lambda each: values(each).sum())
    return values(policy), [["wait", "cut"][action] for action in policy]


def test_the_slider_moves_the_values_and_the_policy_to_the_right_ones(show):
    page = show(sj.MDP(FOREST_P, FOREST_R, 0.96, ["young", "grown", "old"], ["wait", "cut"]))
    assert sections(page) == EVERY_SECTION and page.locator(".refusal").count() == 0
    assert page.text_content("#discount output") == "0.96"
    assert [read(row[1]) for row in table(page, "values")] == pytest.approx(best_forest_policy(0.96)[0], rel=1e-5)
    policies = set()
    for gamma in slide(page):
        values, actions = best_forest_policy(gamma)
        rows = table(page, "discount")
        assert [read(row[1]) for row in rows] == pytest.approx(values, rel=1e-5)
        assert [row[3] for row in rows[1:]] == actions[1:]  # the first state has a tie at gamma 0
        assert page.locator(".changed").count() == (actions[1] == "cut")
        assert "within" in (note := page.text_content("#discount [role=status]")) or "Exact" in note
        policies.add(tuple(actions))
    assert gamma == 0.999 and len(policies) > 1

    page.select_option("#derived", label="old")
    derivation = page.locator(".derivation:visible").inner_text()
    assert f"{best_forest_policy(0.96)[0][2]:.6g}" in derivation and "\\" not in derivation


def test_labels_stay_text(show, awkward_labels):
    labels = [label for label in awkward_labels if set(label) & set('<&"{$\\')]
    rows = [(a, a, b, 1, len(a)) for a, b in zip(labels, labels[1:] + labels[:1], strict=True)]
    page = show(sj.MDP.from_transitions(rows, 0.5), title="</title><b>T</b>")
    assert page.title() == page.text_content("h1") == "</title><b>T</b>"
    assert [(row[0], row[2]) for row in table(page, "values")] == list(zip(labels, labels, strict=True))
    assert [(row[0], row[3]) for row in table(page, "discount")] == list(zip(labels, labels, strict=True))
    assert page.locator("option").all_text_contents() == labels
    assert "v(<b>bold</b>)" in page.locator(".derivation:visible").inner_text()
    assert "<b>bold</b>" in page.locator("#values figure text").all_text_contents()
    assert page.locator("main img, main i, .derivation b").count() == 0 and page.evaluate("window.ran") is None


def test_infinite_values_are_shown_as_such(show):
    page = show(sj.MRP(np.eye(3), [1, -1, 0], 1, ["up", "down", "flat"]))
    assert [read(row[1]) for row in table(page, "values")] == [np.inf, -np.inf, 0]
    assert [read(row[1]) for row in table(page, "discount")] == [np.inf, -np.inf, 0]
    assert "infinite" in page.text_content("#checks") and "returns" not in sections(page)


def test_a_trap_does_not_flatten_the_curves_against_gamma(show):
    trap = "A trap with a long name, from which there is no way out"
    page = show(
        sj.MRP.from_transitions([("a", "end", 0.5, 1), ("a", trap, 0.5, 1), (trap, trap, 1, 1)], 1, terminal="end")
    )
    assert 20 < page.eval_on_selector("#discount .plot", "plot => plot.layout.yaxis.range[1]") < 30  # 1 / (1 - 0.95)
    assert page.locator(".derivation:visible table").first.bounding_box()["width"] <= 375
    assert page.eval_on_selector(".derivation td:last-child", "cell => cell.getBoundingClientRect().right") <= 375


def test_a_chain_has_only_the_sections_that_apply(show):
    page = show(sj.MarkovChain([[0.7, 0.3], [0.2, 0.8]], ["dry", "wet"]))
    assert sections(page) == ["summary", "checks", "graph", "long-run"]
    assert "“wet”, with 60%" in page.text_content("#long-run")


def test_a_fitted_log_shows_its_intervals(show):
    fit = sj.estimate(sj.simulate(sj.examples.study(), "Review", 20, 40, seed=1).to_polars(), gamma=0.9)
    page = show(fit)
    for state, _, *numbers in table(page, "values"):
        assert list(map(read, numbers)) == pytest.approx([fit[state], fit.lower[state], fit.upper[state]], rel=1e-3)
    assert "800 observed transitions" in page.text_content("#summary")


def test_a_large_model_is_summarised(show, tmp_path):
    n, rng = 3000, np.random.default_rng(0)
    P = sparse.csr_array((np.full(3 * n, 1 / 3), rng.integers(n, size=3 * n), np.arange(0, 3 * n + 1, 3)))
    r = rng.normal(size=n)
    page = show(sj.MRP(P, r, 0.5), start=7)
    values = sum(itertools.accumulate(range(60), lambda v, _: 0.5 * (P @ v), initial=r))
    ranked = np.argsort(-values)
    assert [int(row[0]) for row in table(page, "values")] == [7, *ranked[:10], *ranked[-10:]]
    assert [read(row[1]) for row in table(page, "values")][1:11] == pytest.approx(values[ranked[:10]], rel=1e-5)
    assert (tmp_path / "report.html").stat().st_size < 6e6


def test_a_pomdp_has_its_bounds_and_its_actions(show):
    page = show(sj.examples.tiger())
    assert "19.37" in page.text_content("#summary")
    assert table(page, "values") == [["tiger-left", "open-right"], ["tiger-right", "open-left"]]


def written(tmp_path, model, **options):
    """The page without its scripts."""
    sj.report(model, tmp_path / "page.html", **options)
    return (tmp_path / "page.html").read_text(encoding="utf-8").partition("</main>")[0]


def test_no_gamma_is_guessed(tmp_path):
    text = written(tmp_path, sj.MDP(FOREST_P, FOREST_R))
    assert 'id="values"' not in text and 'id="discount"' in text
    assert "The long-run reward is 3.24 per step" in text  # 0.9 * 0.9 * 4


def test_infinite_values_do_not_choose_the_policy_of_the_long_run(tmp_path):
    text = written(tmp_path, sj.MDP(FOREST_P, FOREST_R, 1))
    assert "The long-run reward is 3.24 per step" in text and "best first action" not in text


def test_a_refusal_is_shown_and_the_rest_is_written(tmp_path):
    text = written(tmp_path, sj.MRP([[0, 1], [1, 0]], [1, -1], 1))
    assert 'class="error"' in text and "solve_average" in text and 'id="values"' not in text and "period 2" in text


def test_a_policy_replaces_the_best_one(tmp_path):
    text = written(tmp_path, sj.examples.student_mdp(), policy="uniform", start="Class 3")
    assert f"From “Class 3”, the expected total reward under the given policy is {96 / 13:.6g}." in text


def test_a_log_without_rewards_is_a_chain(tmp_path):
    text = written(tmp_path, sj.estimate(list("abbabcabca"), gamma=0.9))
    assert "Markov chain with 3 states, fitted to 9" in text and 'id="discount"' not in text


def test_costs_are_best_where_they_are_least(tmp_path):
    text = written(tmp_path, sj.MRP(np.eye(2), [1, 3], 0.5, ["cheap", "dear"], sense="min"))
    assert "The best place to be is “cheap” (2), and the worst is “dear” (6)." in text


def test_endless_episodes_are_not_sampled(tmp_path):
    assert "too long to sample" in written(tmp_path, sj.examples.study().replace(gamma=1 - 1e-9))


@pytest.mark.parametrize(
    ("model", "name", "options", "message"),
    [
        (sj.examples.study(), "study.yaml", {}, r"ends in \.html"),
        (sj.examples.study(), "missing/a.html", {}, "no folder"),
        (sj.examples.study(), "a.html", {"start": "Reveiw"}, "Did you mean 'Review'"),
        (sj.examples.study(), "a.html", {"seed": -1}, "seed is -1"),
        (sj.examples.tiger(), "a.html", {"start": 0}, "do not apply"),
        ([[1]], "a.html", {}, "not a list"),
    ],
)
def test_bad_input_leaves_the_old_page(tmp_path, model, name, options, message):
    (tmp_path / "a.html").write_text("old")
    with pytest.raises(sj.ModelError, match=message):
        sj.report(model, tmp_path / name, **options)
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("a.html", "old")]


def run(folder, *words):
    return subprocess.run(
        [sys.executable, "-m", "sojourn", "report", *words], cwd=folder, capture_output=True, text=True
    )


def test_the_command_takes_a_model(tmp_path):
    sj.save(sj.examples.study(), tmp_path / "study.yaml")
    assert run(tmp_path, "study.yaml", "--gamma", "0", "--start", "Mastery").stderr == "Wrote study.html.\n"
    assert "From “Mastery”, the expected discounted reward is 5." in (tmp_path / "study.html").read_text("utf-8")


def test_the_command_tells_a_log_from_a_faulty_model(tmp_path):
    (tmp_path / "log.csv").write_text("id,state\n1,a\n1,b\n1,a\n2,b\n2,b\n")
    assert run(tmp_path, "log.csv", "-o", "fit.html").returncode == 0
    assert "fitted to 3 observed transitions" in (tmp_path / "fit.html").read_text("utf-8")
    (tmp_path / "model.csv").write_text("state,next_state,probability\na,a,0.5\n")
    refused = run(tmp_path, "model.csv")
    assert refused.returncode == 2 and "0.5" in refused.stderr and not (tmp_path / "model.html").exists()


def test_a_discretised_model_says_that_its_bound_is_for_the_grid(tmp_path):
    line = sj.discretize(lambda x, a: (x + a, -(x**2)), np.linspace(-1, 1, 5), [-0.5, 0.5], 0.5)
    for model, warned in ((line, True), (sj.examples.study(), False)):
        sj.report(model, tmp_path / "page.html")
        assert ("Every bound on this page is for that grid" in (tmp_path / "page.html").read_text("utf-8")) == warned


def test_an_infinite_model_lists_its_actions(show):
    def step(n, action):
        yield (n + 1, 1, 0) if action == "climb" else (0, 1, 1 if n == 2 else 0)

    page = show(sj.MDP.from_function(0, ["climb", "jump"], step, 0.5, reward_range=(0, 1)))
    assert table(page, "values")[:3] == [["0", "climb"], ["1", "climb"], ["2", "jump"]]


def test_the_command_takes_counts_from_a_sheet(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["notes"])
    sheet = book.create_sheet("moves")
    for row in (["", "a", "b"], ["a", 30, 10], ["b", 20, 40]):
        sheet.append(row)
    book.save(tmp_path / "book.xlsx")
    assert run(tmp_path, "book.xlsx", "--counts", "--sheet", "moves").returncode == 0
    assert "fitted to 100 observed transitions" in (tmp_path / "book.html").read_text("utf-8")
