"""Figures, until they are JSON, and reports."""

from functools import partial

import sojourn as sj
from timing import inputs, rivals
from timing.cases import Job, Rival, case
from timing.inputs import FEWER_STATES, STATES

UNNOTICED = 0.1  # seconds


def named(n):
    return inputs.named_mdp(inputs.referrals(n))


def solved(n):
    return sj.solve(named(n))


def plain_figure(n):
    import plotly.graph_objects as go

    values = inputs.referrals(n).r[::3]
    return Rival(lambda: go.Figure(go.Scatter(y=values)).to_json(), name="a Plotly line", goal=0.2, enough=UNNOTICED)


def figure(make, kind, options, n):
    yield Job(lambda thing: sj.plot(thing, kind, **options).to_json(), lambda: make(n))
    yield plain_figure(n)


for name, make, kind in [
    ("a model", named, "graph"),
    ("a model", named, "matrix"),
    ("a model", named, "summary"),
    ("a solution", solved, "values"),
    ("a solution", solved, "policy"),
    ("a solution", solved, "q"),
    ("a horizon", lambda n: sj.solve_horizon(named(n), 20), "heatmap"),
    ("a sweep", lambda n: sj.sweep(named(n), [0.5, 0.7, 0.9]), "gamma"),
    ("a simulation", lambda n: sj.simulate(named(100), "site_0", 9, n, "uniform", seed=0), "paths"),
    ("Monte Carlo", lambda n: sj.monte_carlo(sj.examples.student(), "Class 1", n, seed=0), "running_mean"),
    ("learning", lambda n: sj.learn(named(100), "q_learning", 10 * n, seed=0), "learning"),
    ("an estimate", lambda n: sj.estimate(inputs.visits(100 * n, 3 + n // 1000), gamma=0.9), "counts"),
]:
    sizes = FEWER_STATES if kind == "counts" else STATES
    case(f"plot: {kind} of {name}", sizes, "states or samples")(partial(figure, make, kind, {}))


@case("plot: map of a solution", STATES)
def _(n):
    side = int(n**0.5)
    solution = sj.solve(inputs.mdp(inputs.battery(n)).replace(gamma=0.5))
    yield from figure(lambda _: solution, "map", {"shape": (side, side)}, n)


@case("plot: convergence of a model", FEWER_STATES)
def _(n):
    yield Job(lambda model: sj.plot(model, "convergence", steps=100).to_json(), lambda: named(n))
    iterating = lambda model: list(sj.iterate(model, steps=100))  # noqa: E731
    yield Rival(iterating, lambda: named(n), name="`iterate`", goal=0.33, enough=UNNOTICED)


@case("plot_kinds", STATES)
def _(n):
    yield Job(sj.plot_kinds, lambda: solved(n))
    yield rivals.solving(inputs.referrals(n), 1)


def report(make, n):
    w = make(n)
    yield Job(lambda model: sj.report(model, "report.html"), lambda: inputs.named_mdp(w))
    yield Rival(sj.solve, lambda: inputs.mdp(w), name="`solve`", goal=0.02, enough=1)


case("report: referrals", STATES)(partial(report, inputs.referrals))
case("report: battery", FEWER_STATES)(partial(report, inputs.battery))
case("report: careers, no discount", FEWER_STATES)(partial(report, inputs.careers))
