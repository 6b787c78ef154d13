"""Iterating, comparing, checking and explaining."""

from functools import partial

import numpy as np

import sojourn as sj
from timing import inputs, rivals
from timing.cases import Job, Rival, case, close
from timing.inputs import STATES

SWEEPS = 20


@case(f"iterate: {SWEEPS} iterates with bounds", STATES)
def _(n):
    w = inputs.referrals(n)

    def ours(model):
        return [(step.error_bound, step.values) for step in sj.iterate(model, steps=SWEEPS)][-1][1]

    yield Job(ours, lambda: inputs.mdp(w))
    program = rivals.discrete_dp(w)

    def sweeps():
        v = np.zeros(n)
        for _ in range(SWEEPS):
            v = program.bellman_operator(v)
        return v

    yield Rival(sweeps, name="QuantEcon, no bound", check=close)


@case("compare", STATES)
def _(n):
    w, policies = inputs.referrals(n), (np.zeros(n, int), np.ones(n, int))
    yield Job(lambda model: sj.compare(model, *policies).better, lambda: inputs.named_mdp(w))
    evaluations = lambda model: [sj.evaluate(model, policy) for policy in policies]  # noqa: E731
    yield Rival(evaluations, lambda: inputs.mdp(w), name="two `evaluate`", goal=0.5)


@case("score", STATES)
def _(n):
    w = inputs.referrals(n)
    yield Job(lambda solution: sj.score(solution, w.r.reshape(n, 3)).regret, lambda: sj.solve(inputs.mdp(w)))
    yield rivals.solving(w, 0.5)


@case("explain", STATES)
def _(n):
    w = inputs.referrals(n)
    yield Job(lambda model: sj.explain(model, "site_3").text, lambda: inputs.named_mdp(w))
    yield rivals.solving(w, 0.5)


def arrays(scale, n):
    w = inputs.referrals(n)
    P = scale * w.P
    yield Job(lambda: str(sj.check(P, w.r, w.gamma, offsets=w.offsets)))
    yield Rival(lambda: inputs.mdp(w), name="`MDP.from_pairs`", goal=0.2)


case("check: valid arrays", STATES)(partial(arrays, 1))
case("check: every row faulty", STATES)(partial(arrays, 0.9))


@case("check: careers, no discount", STATES)
def _(n):
    w = inputs.careers(n)
    yield Job(lambda model: str(sj.check(model)), lambda: inputs.named_mdp(w))
    yield rivals.solving(w, 0.5)


def values(spoil, goal, n):
    w = inputs.referrals(n)
    given = spoil(sj.solve(inputs.mdp(w)).values)
    yield Job(lambda model: str(sj.check(model, values=given)), lambda: inputs.named_mdp(w))
    yield rivals.solving(w, goal)


case("check: right values", STATES)(partial(values, lambda v: v.round(2), 0.33))
case("check: values wrong for no usual reason", STATES)(partial(values, lambda v: v + np.sin(v), 0.05))
