"""Questions about chains."""

from functools import partial

import numpy as np
from scipy import sparse
from scipy.sparse import linalg

import sojourn as sj
from timing import inputs, rivals
from timing.cases import Job, Rival, case, close
from timing.inputs import CUBIC_STATES, STATES

STEPS = 100


def chain(make, n):
    """P, and a maker of new models of it."""
    P, _ = inputs.uniform(make(n))
    return P, lambda: sj.MarkovChain(P)


def first_state(P):
    return np.eye(1, P.shape[0])[0]


def classes(make, n):
    def ours(model):
        found = sj.structure(model)
        return found.class_of, found.is_recurrent, found.periods

    P, fresh = chain(make, n)
    yield Job(ours, fresh)
    from quantecon import MarkovChain

    yield Rival(
        lambda peer: (peer.communication_classes_indices, peer.recurrent_classes_indices, peer.period),
        lambda: MarkovChain(P),
        name="QuantEcon",
        check=lambda ours, theirs: close([ours[0].max() + 1, len(ours[2])], [len(theirs[0]), len(theirs[1])]),
    )


case("structure: referrals", STATES)(partial(classes, inputs.referrals))
case("structure: careers", STATES)(partial(classes, inputs.careers))


@case("stationary: dense", CUBIC_STATES)
def _(n):
    P = inputs.dense(n)
    yield Job(sj.stationary, lambda: sj.MarkovChain(P))
    from quantecon import MarkovChain

    yield Rival(lambda peer: peer.stationary_distributions, lambda: MarkovChain(P), name="QuantEcon", check=close)
    yield from rivals.pydtmc(P, lambda peer: peer.pi[0])


@case("stationary: referrals", STATES)
def _(n):
    P, fresh = chain(inputs.referrals, n)
    yield Job(sj.stationary, fresh)

    def power_method():
        share, change = np.full(n, 1 / n), 1
        while change > 1e-12:
            share, before = share @ P, share
            change = np.abs(share - before).sum()
        return share

    yield Rival(power_method, name="SciPy power method, no bound", goal=0.5, check=close)


@case("stationary: battery", STATES)
def _(n):
    P, fresh = chain(inputs.battery, n)
    yield Job(sj.stationary, fresh)

    def by_lu():
        pinned = inputs.likely_state(n)
        others = np.arange(P.shape[0]) != pinned
        share = np.insert(rivals.direct(P[others][:, others].T, P[[pinned]].toarray()[0, others]), pinned, 1)
        return share / share.sum()

    yield Rival(by_lu, name="SciPy LU", check=close)


def trace(P):
    shares = np.empty((STEPS + 1, P.shape[0]))
    shares[0] = first_state(P)
    for step in range(STEPS):
        shares[step + 1] = shares[step] @ P
    return shares


@case(f"distribution: {STEPS} steps", STATES)
def _(n):
    P, fresh = chain(inputs.battery, n)
    yield Job(lambda model: sj.distribution(model, 0, STEPS), fresh)
    yield Rival(lambda: trace(P), name="SciPy products", check=close)
    yield from rivals.pydtmc(P, lambda peer: peer.propagate(STEPS, 0, output_last=False))


@case(f"cohort, Reward: {STEPS} cycles", STATES)
def _(n):
    P, r = inputs.middle(inputs.careers(n))
    rewards = {"cost": sj.Reward(r, gamma=0.97)}
    yield Job(lambda model: sj.cohort(model, 0, STEPS, rewards).totals["cost"], lambda: sj.MarkovChain(P))
    yield Rival(lambda: 0.97 ** np.arange(STEPS) @ (trace(P)[:-1] @ r), name="SciPy products", check=close)


@case("cost_effectiveness", (3, 30, 300), "strategies")
def _(count):
    def runs():
        survivals = np.linspace(0.5, 0.9, count)
        lives = (sj.MarkovChain([[p, 1 - p], [0, 1]]) for p in survivals)
        rewards = (
            {"cost": [price, 0], "years": [1, 0]} for price in np.random.default_rng(0).random(count) + survivals
        )
        return {at: sj.cohort(life, 0, 10, paid) for at, (life, paid) in enumerate(zip(lives, rewards, strict=True))}

    given = runs()
    yield Job(lambda: sj.cost_effectiveness(given))
    yield Rival(runs, name="its cohorts", goal=5)


@case("occupancy: the whole matrix", CUBIC_STATES)
def _(n):
    P = inputs.dense(n)
    yield Job(lambda model: sj.occupancy(model, gamma=0.97), lambda: sj.MarkovChain(P))
    yield Rival(lambda: np.linalg.inv(np.eye(n) - 0.97 * P), name="NumPy `inv`, no bound", goal=0.5, check=close)


@case("occupancy: one row", STATES)
def _(n):
    P, fresh = chain(inputs.referrals, n)
    yield Job(lambda model: sj.occupancy(model, 0, gamma=0.97), fresh)
    yield Rival(lambda: rivals.krylov(0.97 * P.T, first_state(P)), name="SciPy BiCGStab", check=close)


@case("absorption: careers", STATES)
def _(n):
    def ours(model):
        found = sj.absorption(model)
        return np.asarray(found.steps)[: n - 2], np.asarray(found.probabilities)[: n - 2]

    def check(ours, theirs):
        close(ours[0], theirs[:, 0])
        close(ours[1], theirs[:, 1:])

    P, fresh = chain(inputs.careers, n)
    yield Job(ours, fresh)
    yield Rival(
        lambda: rivals.direct(P[:-2, :-2], np.c_[np.ones(n - 2), P[:-2, -2:].toarray()]), name="SciPy LU", check=check
    )
    yield from rivals.pydtmc(P, lambda peer: np.c_[peer.absorption_times("mean"), peer.ap().T], check)


@case("return_variance", STATES)
def _(n):
    P, r = inputs.uniform(inputs.referrals(n))
    yield Job(sj.return_variance, lambda: sj.MRP(P, r, 0.97))

    def two_solves():
        v = rivals.krylov(0.97 * P, r)
        return rivals.krylov(0.97**2 * P, 0.97**2 * (P @ v**2 - (P @ v) ** 2))

    yield Rival(two_solves, name="SciPy BiCGStab", check=close)


@case("spectrum: dense, all", (9, 150, 320))
def _(n):
    P = inputs.dense(n)
    yield Job(lambda model: sj.spectrum(model, n), lambda: sj.MarkovChain(P))
    moduli = lambda ours, theirs: close(np.sort(np.abs(ours)), np.sort(np.abs(theirs)))  # noqa: E731
    yield Rival(lambda: np.linalg.eigvals(P), name="NumPy `eigvals`, no bound", goal=0.33, check=moduli)


@case("spectrum: battery, 3 leading", (9, 400, 4000))
def _(n):
    P, fresh = chain(inputs.battery, n)
    yield Job(lambda model: sj.spectrum(model, 3), fresh)
    yield Rival(
        lambda: linalg.eigs(P, 3, sigma=1.0001, return_eigenvectors=False),
        name="SciPy ARPACK, no bound",
        goal=0.33,
        check=lambda ours, theirs: close(np.sort(np.abs(ours))[1:], np.sort(np.abs(theirs))[1:]),
    )


@case("condition_number: dense", CUBIC_STATES)
def _(n):
    P = inputs.dense(n)
    yield Job(sj.condition_number, lambda: sj.MRP(P, np.ones(n), 0.97))
    yield Rival(lambda: np.linalg.cond(np.eye(n) - 0.97 * P), name="NumPy `cond`", goal=0.5, check=close)


@case("condition_number: referrals", (9, 450, 1000))
def _(n):
    P, r = inputs.uniform(inputs.referrals(n))
    yield Job(sj.condition_number, lambda: sj.MRP(P, r, 0.97))
    A = sparse.eye_array(n) - 0.97 * P
    extreme = partial(linalg.svds, A, 1, tol=1e-4, return_singular_vectors=False, rng=0)
    yield Rival(
        lambda: extreme(which="LM") / extreme(which="SM"), name="SciPy `svds`", check=partial(close, tolerance=1e-3)
    )
