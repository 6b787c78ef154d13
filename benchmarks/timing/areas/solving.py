"""Values and policies of finite models."""

from dataclasses import replace
from fractions import Fraction
from functools import partial

import numpy as np
from peers import PEERS

import sojourn as sj
from timing import inputs, rivals
from timing.cases import Job, Rival, case, close
from timing.inputs import FEWER_STATES, STATES

TOL = 1e-6
STEPS = 100


def discounted(make, peers, n):
    w = make(n)
    yield Job(lambda model: sj.solve(model, TOL), lambda: inputs.mdp(w))
    for peer in ["quantecon-pi", *peers] if n < 100 else peers:
        yield Rival(PEERS[peer](w, TOL), name="QuantEcon", goal=2, check=close)


case("solve: referrals", STATES)(partial(discounted, inputs.referrals, ["quantecon-mpi-5", "quantecon-mpi-20"]))
case("solve: battery", STATES)(partial(discounted, inputs.battery, ["quantecon-mpi-100"]))


@case("solve: careers, total reward", STATES)
def _(n):
    w = inputs.careers(n)
    yield Job(sj.solve, lambda: inputs.mdp(w))
    if n <= STATES[1]:
        yield rivals.storm(rivals.storm_model(w, [n - 2, n - 1]), 'Rmax=? [F "target"]')
    yield Rival(lambda: transient_values(w), name="SciPy LU of one policy", goal=0.2)


def transient_values(w):
    P, r = inputs.middle(w)
    return rivals.direct(P[:-2, :-2], r[:-2])


def textbook(method, peer_method, n):
    w = inputs.referrals(n)
    yield Job(lambda model: sj.solve(model, TOL, method), lambda: inputs.mdp(w))
    program = rivals.discrete_dp(w, dense=peer_method == "lp")
    yield Rival(lambda: program.solve(peer_method, epsilon=2 * TOL, max_iter=10**6).v, name="QuantEcon", check=close)


for method, peer_method, sizes in [
    ("value_iteration", "vi", FEWER_STATES),
    ("gauss_seidel", "vi", FEWER_STATES),
    ("modified_policy_iteration", "mpi", FEWER_STATES),
    ("policy_iteration", "pi", (9, 600, 1500)),
    ("linear_program", "lp", (9, 150, 320)),
]:
    case(f"solve: {method}", sizes)(partial(textbook, method, peer_method))


@case("solve: exact", (9, 30, 60))
def _(n):
    import flint

    w = inputs.referrals(n)
    yield Job(lambda model: sj.solve(model, exact=True), lambda: inputs.mdp(w))
    P, r = inputs.middle(w)
    A, b = (
        flint.fmpq_mat([[flint.fmpq(*x.as_integer_ratio()) for x in row] for row in M])
        for M in (np.eye(n) - w.gamma * P.toarray(), r[:, None])
    )
    yield Rival(lambda: A.solve(b), name="FLINT on one policy", goal=0.1)


def evaluation(make, solver, name, n):
    w = make(n)
    yield Job(lambda model: sj.evaluate(model, np.ones(model.n_states, int)), lambda: inputs.mdp(w))

    def by_hand():
        P, r = inputs.middle(w)
        return solver(w.gamma * P, r)

    yield Rival(by_hand, name=name, check=close)


case("evaluate: referrals", STATES)(partial(evaluation, inputs.referrals, rivals.krylov, "SciPy BiCGStab"))
case("evaluate: battery", STATES)(partial(evaluation, inputs.battery, rivals.direct, "SciPy LU"))


def average(make, storm_states, n):
    w = make(n)
    yield Job(lambda model: sj.solve_average(model).gain, lambda: inputs.mdp(w))
    if n <= storm_states:
        yield rivals.storm(rivals.storm_model(w), "Rmax=? [LRA]", sound=False)
    else:
        yield rivals.solving(w, 0.2)


case("solve_average: referrals", STATES)(partial(average, inputs.referrals, STATES[2]))
case("solve_average: battery", STATES)(partial(average, inputs.battery, STATES[1]))


@case("solve_average: referrals, the bias", STATES)
def _(n):
    w = inputs.referrals(n)
    yield Job(lambda solution: solution.bias, lambda: sj.solve_average(inputs.mdp(w)))
    yield rivals.solving(w, 0.2)


@case(f"solve_horizon: {STEPS} steps", STATES)
def _(n):
    w = inputs.battery(n)
    yield Job(lambda model: sj.solve_horizon(model, STEPS).values, lambda: inputs.mdp(w))
    from quantecon.markov import backward_induction

    program = rivals.discrete_dp(w)
    yield Rival(lambda: backward_induction(program, STEPS)[0], name="QuantEcon", check=close)


@case("sweep: 8 discounts", STATES)
def _(n):
    w, gammas = inputs.referrals(n), np.linspace(0.9, 0.97, 8)
    yield Job(lambda model: sj.sweep(model, gammas, TOL), lambda: inputs.mdp(w))
    solvers = [PEERS["quantecon-mpi-20"](replace(w, gamma=gamma), TOL) for gamma in gammas]
    yield Rival(lambda: [solve() for solve in solvers], name="QuantEcon", goal=2, check=close)


@case("effective_horizon", (1, 100, 1000), "discounts")
def _(n):
    gammas = np.linspace(0.5, 0.99, n)
    yield Job(lambda: sj.effective_horizon(gammas))
    as_typed = lambda: [float(1 / (1 - Fraction(str(gamma)))) for gamma in gammas]  # noqa: E731
    yield Rival(as_typed, name="`fractions`", goal=0.5, check=close)
