"""`hitting` beside Storm, on generated models and on the protocols that ship with stormpy."""

import re
from functools import partial
from pathlib import Path

import numpy as np
from workloads import Workload

import sojourn as sj
from timing import inputs, rivals
from timing.cases import Job, Rival, case, close
from timing.inputs import FEWER_STATES, STATES

PUBLISHED = Path(__file__).resolve().parents[4] / "shared" / "data" / "explicit"


def steps_to_one_state(make, solver, name, n):
    (P, _), target = inputs.uniform(make(n)), inputs.likely_state(n)
    others = np.arange(P.shape[0]) != target
    yield Job(lambda model: sj.hitting(model, target).steps.values[others], lambda: sj.MarkovChain(P))
    yield Rival(lambda: solver(P[others][:, others], np.ones(others.sum())), name=name, goal=0.5, check=close)
    yield from rivals.pydtmc(P, lambda peer: peer.hitting_times("mean", target)[others])


case("hitting: referrals chain, steps to one state", STATES)(
    partial(steps_to_one_state, inputs.referrals, rivals.krylov, "SciPy BiCGStab, no bound")
)
case("hitting: battery chain, steps to one state", STATES)(
    partial(steps_to_one_state, inputs.battery, rivals.direct, "SciPy LU, no bound")
)


@case("hitting: referrals, least reward", STATES)
def _(n):
    w, target = inputs.referrals(n), np.arange(0, n, 20)
    yield Job(lambda model: sj.hitting(model, target, "min").reward, lambda: inputs.mdp(w))
    yield rivals.storm(rivals.storm_model(w, target), 'Rmin=? [F "target"]')


@case("hitting: careers, greatest probability", FEWER_STATES)
def _(n):
    w = inputs.careers(n)
    yield Job(lambda model: sj.hitting(model, n - 1).probability, lambda: inputs.mdp(w))
    yield rivals.storm(rivals.storm_model(w, [n - 1]), 'Pmax=? [F "target"]')


@case("hitting: careers chain, probability", FEWER_STATES)
def _(n):
    P, r = inputs.uniform(inputs.careers(n))
    yield Job(lambda model: sj.hitting(model, n - 1).probability, lambda: sj.MarkovChain(P))
    yield rivals.storm(rivals.storm_model(Workload(P, r, np.arange(n + 1), 1), [n - 1]), 'P=? [F "target"]')


def query(path, theirs, sense, reward, target):
    """`reward` is a reward structure, or None to ask for the probability."""
    quantity = "reward" if reward else "probability"
    fresh = partial(sj.load(path, reward=reward).replace, gamma=1)
    yield Job(lambda model: getattr(sj.hitting(model, target, sense or None), quantity), fresh)
    operator = f'R{{"{reward}"}}' if reward else "P"
    yield rivals.storm(theirs, f'{operator}{sense}=? [F "{target}"]')


def protocol(source, constant, question, size):
    """Storm builds the model with `constant` set to `size`, and exports it."""
    import stormpy.examples

    text = (Path(stormpy.examples.__file__).parent / "files" / source).read_text()
    path = Path(Path(source).name)
    path.write_text(re.sub(rf"(?m)^(const\s+\w+\s+{constant})\b[^;]*;", rf"\1 = {size};", text))
    theirs = stormpy.build_model(stormpy.parse_prism_program(path))
    stormpy.io.export_to_drn(theirs, path.with_suffix(".drn"))
    yield from query(path.with_suffix(".drn"), theirs, *question)


for name, source, constant, sizes, question in [
    ("brp, probability", "dtmc/brp-16-2.pm", "N", (16, 500, 5000), ("", None, "target")),
    ("csma, least time", "mdp/csma2-2.nm", "lambda", (30, 800, 8000), ("min", "time", "all_delivered")),
    ("coin, most steps", "mdp/coin2-2.nm", "K", (2, 3, 30), ("max", "steps", "finished")),
    ("firewire, most time", "mdp/firewire3-0.5.nm", "delay", (3, None, 30), ("max", "time", "elected")),
]:
    case(f"hitting: {name}", sizes, f"as `{constant}`")(partial(protocol, source, constant, question))


def published(path, question, _):
    import stormpy

    yield from query(path, stormpy.build_model_from_drn(path), *question)


for stem, states, question in [
    ("leader-3-5", 273, ("", "num_rounds", "elected")),
    ("two_dice", 169, ("max", None, "seven")),
]:
    if PUBLISHED.is_dir():
        case(f"hitting: published {stem}.drn", (states,))(partial(published, PUBLISHED / f"{stem}.drn", question))
