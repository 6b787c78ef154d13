"""Models given by functions or grids, regulators and POMDPs."""

import math
from functools import partial

import numpy as np

import sojourn as sj
from timing import inputs
from timing.cases import Job, Rival, case, close
from timing.inputs import DENSE_STATES

FUNCTION_STATES = (9, 5000, 50_000)
LQR_STATES = (4, 60, 130)
STEPS = 100


def clinic(room, state, staff=1):
    """Patients wait and are then treated. The callback does next to nothing: the hardest case for the ratio."""
    waiting, treated = state
    reward, admitted = -min(waiting + treated, 40) - staff, 0.25 + 0.1 * staff
    yield (min(waiting + 1, room), treated), 0.2, reward
    yield ((waiting - 1, treated + 1) if waiting and treated < room else state), admitted, reward
    yield (waiting, max(treated - 1, 0)), 0.8 - admitted, reward


def callbacks(step, states, actions):
    def call_all():
        for state in states:
            for action in actions:
                for _ in step(state, action):
                    pass

    return Rival(call_all, name="the callbacks alone", goal=0.33)


@case("MDP.from_function", FUNCTION_STATES)
def _(n):
    step = partial(clinic, math.isqrt(n) - 1)
    yield Job(lambda: sj.MDP.from_function((0, 0), range(3), step, 0.99))
    yield callbacks(step, list(np.ndindex(math.isqrt(n), math.isqrt(n))), range(3))


@case("MRP.from_function", FUNCTION_STATES)
def _(n):
    step = partial(clinic, math.isqrt(n) - 1)
    yield Job(lambda: sj.MRP.from_function((0, 0), step, 0.99))
    yield callbacks(step, list(np.ndindex(math.isqrt(n), math.isqrt(n))), [1])


@case("solve: infinitely many states", (10, 100, 1000), "steps of horizon")
def _(horizon):
    build = partial(sj.MDP.from_function, (0, 0), range(3), gamma=1 - 1 / horizon)
    yield Job(lambda: sj.solve(build(partial(clinic, math.inf), reward_range=(-42, 0)))[0, 0])
    yield Rival(
        lambda: sj.solve(build(partial(clinic, 40)))[0, 0], name="cut off at 40, no bound", goal=0.2, check=close
    )


def fishery(stocks, effort, weather):
    prey, predators = stocks
    caught = effort * prey
    grown = prey + weather * 0.4 * prey * (1 - prey) - 0.2 * prey * predators - caught
    return (grown, predators * (0.9 + 0.2 * prey)), np.sqrt(caught) - effort


@case("discretize: two axes, 5 actions, 3 shocks", inputs.STATES)
def _(n):
    axis, efforts, weathers = np.linspace(0, 1, math.isqrt(n)), np.linspace(0, 0.3, 5), {0.8: 0.3, 1: 0.4, 1.2: 0.3}
    yield Job(lambda: sj.discretize(fishery, [axis, axis], efforts, 0.95, weathers))
    points = np.reshape(np.meshgrid(axis, axis), (2, -1))

    def locate():
        moved = (fishery(points, effort, weather)[0] for effort in efforts for weather in weathers)
        return [np.searchsorted(axis, each) for each in moved]

    yield Rival(locate, name="stepping and finding the cells", goal=0.2)


def regulator(n):
    A, B = inputs.springs(n)
    return A, B, np.eye(n), np.eye(B.shape[1])


@case("LQR, solve: masses and springs", LQR_STATES)
def _(n):
    A, B, Q, R = regulator(n)
    yield Job(lambda: sj.solve(sj.LQR(A, B, Q, R)).P)
    import control
    import quantecon

    yield Rival(lambda: quantecon.LQ(R, Q, A, B, beta=1).stationary_values()[0], name="QuantEcon", check=close)
    yield Rival(lambda: control.dlqr(A, B, Q, R)[1], name="python-control", check=close)


@case(f"solve_horizon: LQR, {STEPS} steps", LQR_STATES)
def _(n):
    A, B, Q, R = regulator(n)
    yield Job(lambda: sj.solve_horizon(sj.LQR(A, B, Q, R), STEPS, Q).P[0])
    import quantecon

    def recursion():
        peer = quantecon.LQ(R, Q, A, B, beta=1, T=STEPS, Rf=Q)
        for _ in range(STEPS):
            peer.update_values()
        return peer.P

    yield Rival(recursion, name="QuantEcon", check=close)


@case("simulate: LQR", (20, 2000, 20_000), "steps")
def _(steps):
    A, B, Q, R = regulator(4)
    model = sj.LQR(A, B, Q, R, 0.99)
    yield Job(lambda: sj.simulate(model, np.ones(4), steps, seed=0).states[0])
    import quantecon

    yield Rival(
        lambda: quantecon.LQ(R, Q, A, B, beta=0.99).compute_sequence(np.ones(4), steps)[0].T,
        name="QuantEcon",
        check=close,
    )


@case("POMDP: dense arrays", DENSE_STATES)
def _(n):
    P, Z, r = inputs.patrol(n)
    yield Job(lambda: sj.POMDP(P, Z, r, 0.9))
    yield Rival(lambda: sj.MDP(P, r, 0.9), name="`MDP`", goal=0.33)


@case("POMDP.from_mdp", inputs.STATES)
def _(n):
    w, Z = inputs.referrals(n), np.random.default_rng(0).dirichlet(np.ones(4), n)
    yield Job(lambda model: sj.POMDP.from_mdp(model, Z), lambda: inputs.mdp(w))
    yield Rival(lambda: inputs.mdp(w), name="`MDP.from_pairs`", goal=0.33)


@case("update_belief", inputs.STATES)
def _(n):
    w, Z = inputs.referrals(n), np.random.default_rng(0).dirichlet(np.ones(4), n)
    model, belief, (P, _) = sj.POMDP.from_mdp(inputs.mdp(w), Z), np.full(n, 1 / n), inputs.middle(w)
    yield Job(lambda: sj.update_belief(model, belief, 1, 2))

    def bayes():
        joint = belief @ P * Z[:, 2]
        return joint / joint.sum()

    yield Rival(bayes, name="SciPy", goal=0.5, check=close)


def belief_tree(P, Z, r, gamma, depth):
    """The value of the uniform belief over `depth` steps, from every sequence of actions and observations."""

    def values(beliefs, left):
        q = beliefs @ r
        if left > 1:
            after = np.einsum("bat,tao->baot", np.tensordot(beliefs, P, 1), Z)
            q += gamma * values(after.reshape(-1, len(r)), left - 1).reshape(after.shape[:3]).sum(axis=2)
        return q.max(axis=1)

    return values(np.full((1, len(r)), 1 / len(r)), depth)[0]


@case("solve: POMDP, to a gap of 0.01", (3, 30, 300))
def _(n):
    P, Z, r = inputs.patrol(n)
    yield Job(lambda model: sj.solve(model, 0.01), lambda: sj.POMDP(P, Z, r, 0.5))
    yield Rival(
        lambda: belief_tree(P, Z, r, 0.5, 7),
        name="NumPy tree of depth 7",
        check=lambda ours, theirs: np.testing.assert_array_less([theirs, ours.lower], [ours.upper, theirs + 0.02]),
    )


@case("solve_horizon: POMDP, 3 steps", (3, 30, 300))
def _(n):
    P, Z, r = inputs.patrol(n)
    yield Job(lambda model: sj.solve_horizon(model, 3).value(), lambda: sj.POMDP(P, Z, r, 0.9))
    yield Rival(lambda: belief_tree(P, Z, r, 0.9, 3), name="NumPy tree, one belief only", goal=0.01, check=close)


@case("simulate: POMDP, 100 steps", (1, 200, 2000), "episodes")
def _(episodes):
    P, Z, r = inputs.patrol(30)
    model = sj.POMDP(P, Z, r, 0.5)
    solution = sj.solve(model, 0.05)
    yield Job(lambda: sj.simulate(model, steps=100, episodes=episodes, policy=solution, seed=0))
    beliefs = np.full((episodes, 30), 1 / 30)

    def filtering():
        for _ in range(100):
            joint = beliefs @ P[:, 0] * Z[:, 0, 0]
            joint /= joint.sum(axis=1, keepdims=True)

    yield Rival(filtering, name="NumPy, the belief updates alone", goal=0.1)
