"""Simulation and learning."""

from functools import partial

import numpy as np

import sojourn as sj
from timing import inputs
from timing.cases import Job, Rival, case, close

STEPS = (100, 300_000, 3_000_000)


def paths(make, episodes, steps):
    """Both sides keep their sampling tables, and end with the states in one array."""
    model, length = sj.MarkovChain(make()), max(steps // episodes, 1)
    yield Job(lambda: np.asarray(sj.simulate(model, 0, length, episodes, seed=0)))
    peer = sj.to_quantecon(model)

    def alike(ours, theirs):
        np.testing.assert_equal(ours.shape, theirs.shape)
        if steps >= STEPS[1]:
            close(ours.mean(), theirs.mean(), 0.03)

    yield Rival(
        lambda: peer.simulate(length + 1, init=0, num_reps=episodes, random_state=np.random.default_rng(0)),
        name="QuantEcon",
        check=alike,
    )


def referrals():
    return inputs.uniform(inputs.referrals(20_000))[0]


case("simulate: 9 states, one path", STEPS, "steps")(partial(paths, partial(inputs.dense, 9), 1))
case("simulate: 300 dense states, one path", STEPS, "steps")(partial(paths, partial(inputs.dense, 300), 1))
case("simulate: 20,000 states, 100 paths", STEPS, "steps")(partial(paths, referrals, 100))


@case("simulate: 100 steps of a new model", inputs.STATES)
def _(n):
    P, _ = inputs.uniform(inputs.referrals(n))
    yield Job(lambda model: sj.simulate(model, 0, 100, seed=0), lambda: sj.MarkovChain(P))
    from quantecon import MarkovChain

    yield Rival(lambda peer: peer.simulate(101, init=0), lambda: MarkovChain(P), name="QuantEcon")


@case("monte_carlo: careers", (10, 5000, 50_000), "episodes")
def _(episodes):
    P, r = inputs.middle(inputs.careers(100))
    model = sj.MRP(P, r, 1, terminal=[98, 99])
    yield Job(lambda: sj.monte_carlo(model, 0, episodes, seed=0))
    peer, length = sj.to_quantecon(sj.MarkovChain(P)), round(sj.absorption(model).steps[0])
    yield Rival(
        lambda: r[peer.simulate(length, init=0, num_reps=episodes)].sum(axis=1), name="QuantEcon, as many steps"
    )


@case("path_return", (5, 10_000, 100_000), "steps")
def _(steps):
    P, r = inputs.uniform(inputs.referrals(1000))
    states = inputs.names(1000)
    model, rewards = sj.MRP(P, r, 0.999, states), dict(zip(states, r.tolist(), strict=True))
    path = [states[at] for at in np.asarray(sj.simulate(sj.MarkovChain(P), 0, steps, seed=0))[0]]
    yield Job(lambda: sj.path_return(model, path))
    yield Rival(
        lambda: sum(0.999**step * rewards[state] for step, state in enumerate(path[:-1])),
        name="a Python sum, unchecked",
        goal=0.33,
        check=close,
    )


def learning(method, steps):
    w = inputs.referrals(50)
    model, policy = inputs.mdp(w), "uniform" if method in ("mc", "td") else None
    yield Job(lambda: sj.learn(model, method, steps, seed=0, policy=policy))
    if method == "q_learning" and steps == 10_000:  # the fewest that it takes; more would take seconds
        from mdptoolbox import mdp

        P = w.P.toarray().reshape(50, 3, 50).swapaxes(0, 1)
        peer = partial(mdp.QLearning, P, w.r.reshape(50, 3), w.gamma, n_iter=steps)
        yield Rival(lambda learner: learner.run(), peer, name="pymdptoolbox", goal=20)
    else:
        yield Rival(lambda: sj.simulate(model, 0, steps, policy="uniform", seed=0), name="`simulate`", goal=0.2)


for method in ("q_learning", "sarsa", "expected_sarsa", "td", "mc"):
    case(f"learn: {method}", (10_000, 100_000, 1_000_000), "steps")(partial(learning, method))


def stepping(env, steps):
    env.reset(seed=0)
    for step in range(steps):
        if any(env.step(step % 3)[2:4]):
            env.reset()


def lake(steps, goal):
    import gymnasium

    env = gymnasium.make("FrozenLake-v1")
    return env, Rival(lambda: stepping(env, steps), name="stepping FrozenLake", goal=goal)


@case("learn: a live environment", (100, 2000, 20_000), "steps")
def _(steps):
    env, baseline = lake(steps, 0.5)
    yield Job(lambda: sj.learn(env, "q_learning", steps, seed=0, gamma=0.99))
    yield baseline


@case("to_gymnasium: stepping", (100, 2000, 20_000), "steps")
def _(steps):
    model = inputs.mdp(inputs.referrals(1000))
    yield Job(lambda: stepping(sj.to_gymnasium(model, 0, 100), steps))
    yield lake(steps, 1)[1]
