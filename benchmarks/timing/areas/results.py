"""Labels, printing and frames, on models whose states have names."""

from functools import partial

import numpy as np
import pandas as pd
import polars as pl

import sojourn as sj
from timing import inputs
from timing.cases import Job, Rival, case, close
from timing.inputs import STATES


def named(n):
    return inputs.named_mdp(inputs.referrals(n))


def named_chain(n):
    return sj.MarkovChain(inputs.uniform(inputs.careers(n))[0], inputs.names(n))


def solved(n):
    return sj.solve(named(n))


# How to make each thing from a size, and how many rows a frame of it has for each unit of that size.
THINGS = {
    "a solution": (solved, 1),
    "a policy": (lambda n: solved(n).policy, 1),
    "a Q matrix": (lambda n: solved(n).q_matrix, 1),
    "a horizon of 5": (lambda n: sj.solve_horizon(named(n), 5), 6),
    "5 distributions": (lambda n: sj.distribution(named_chain(n), "site_0", 4), 5),
    "episodes": (lambda n: sj.simulate(named(100), "site_0", 9, n, "uniform", seed=0), 10),
}
ONLY_PRINTED = {
    "a model": named,
    "a structure": lambda n: sj.structure(named_chain(n)),
    "an absorption": lambda n: sj.absorption(named_chain(n)),
}


def columns(n, repeats=1):
    return {"state": inputs.names(n) * repeats, "value": np.ones(n * repeats)}


def printing(make, n):
    yield Job(repr, lambda: make(n))
    frame = pd.DataFrame(columns(n))
    yield Rival(lambda: repr(frame), name="pandas", goal=0.1, enough=0.05)


def converting(method, library, make, repeats, n):
    yield Job(lambda thing: getattr(thing, method)(), lambda: make(n))
    data = columns(n, repeats)
    yield Rival(lambda: library.DataFrame(data), name="a frame of names and numbers", goal=0.33)


for name, make in ({name: make for name, (make, _) in THINGS.items()} | ONLY_PRINTED).items():
    case(f"repr: {name}", STATES)(partial(printing, make))
for method, library in [("to_polars", pl), ("to_pandas", pd)]:
    for name, (make, repeats) in THINGS.items():
        case(f"{method}: {name}", STATES)(partial(converting, method, library, make, repeats))


def looking_up(read, n):
    states = inputs.names(n)
    yield Job(lambda solution: [read(solution, state) for state in states[:10_000]], lambda: solved(n))
    yield Rival(
        lambda series: [series[state] for state in states[:10_000]],
        lambda: pd.Series(np.ones(n), states),
        name="a pandas Series",
        goal=0.5,
    )


for name, read in {
    "values": lambda solution, state: solution[state],
    "Q values": lambda solution, state: solution[state, "low"],
    "actions": lambda solution, state: solution.policy[state],
    "best actions": lambda solution, state: solution.best_actions(state),
}.items():
    case(f"Solution: up to 10,000 {name} by label", STATES)(partial(looking_up, read))


@case("Policy: as a dict", STATES)
def _(n):
    yield Job(lambda policy: dict(policy.items()), lambda: solved(n).policy)
    states = inputs.names(n)
    yield Rival(
        lambda: dict(zip(states, states, strict=True)),
        name="`dict(zip())`",
        goal=0.33,
        check=lambda a, b: close(len(a), n),
    )
