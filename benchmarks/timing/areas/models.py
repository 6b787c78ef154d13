"""Constructors and conversions."""

from functools import partial

import numpy as np
from scipy import sparse

import sojourn as sj
from timing import inputs, rivals
from timing.cases import Job, Rival, case, close
from timing.inputs import DENSE_STATES, FEWER_STATES, STATES

KINDS = {"MarkovChain": sj.MarkovChain, "MRP": sj.MRP, "MDP": sj.MDP}


def copying(P, goal=0.1):
    return Rival(P.copy, name="a copy of the matrix", goal=goal)


def table(n, kind="MDP"):
    """Named transitions, with the columns that this kind of model has."""
    import polars as pl

    w = inputs.referrals(n)
    P, r = (w.P, w.r) if kind == "MDP" else inputs.middle(w)
    entries, labels, width = P.tocoo(), pl.Series(inputs.names(n)), len(r) // n
    columns = {
        "state": labels.gather(entries.row // width),
        "action": pl.Series(["low", "middle", "high"]).gather(entries.row % width),
        "next_state": labels.gather(entries.col),
        "probability": entries.data,
        "reward": r[entries.row],
    }
    return pl.DataFrame(columns).drop({"MarkovChain": ["action", "reward"], "MRP": ["action"], "MDP": []}[kind])


def coding(rows):
    """The least that any builder does with labelled rows in Python."""
    codes = {}
    return np.array([(codes.setdefault(s, len(codes)), codes.setdefault(t, len(codes)), p) for s, t, p in rows])


@case("MarkovChain: dense", DENSE_STATES)
def _(n):
    P = inputs.dense(n)
    yield Job(lambda: sj.MarkovChain(P))
    yield Rival(lambda: sparse.csr_array(P), name="SciPy `csr_array`", check=lambda a, b: close(a.P.data, b.data))


@case("MarkovChain: nested mappings", FEWER_STATES)
def _(n):
    moves = {}
    for state, successor, p in table(n, "MarkovChain").iter_rows():
        moves.setdefault(state, {})[successor] = p
    yield Job(lambda: sj.MarkovChain(moves))
    rows = lambda: ((s, t, p) for s, row in moves.items() for t, p in row.items())  # noqa: E731
    yield Rival(lambda: coding(rows()), name="numbering in Python", goal=0.5)


@case("MRP: sparse, named", STATES)
def _(n):
    (P, r), states = inputs.uniform(inputs.referrals(n)), inputs.names(n)
    yield Job(lambda: sj.MRP(P, r, 0.97, states))
    yield Rival(lambda: (P.copy(), dict(zip(states, range(n), strict=True))), name="a copy and a dict", goal=0.33)


@case("MDP: dense", DENSE_STATES)
def _(n):
    P, r = np.stack([inputs.dense(n)] * 3, axis=1), np.ones((n, 3))
    yield Job(lambda: sj.MDP(P, r, 0.9))
    yield Rival(lambda: sparse.csr_array(P.reshape(-1, n)), name="SciPy `csr_array`")


@case("MDP.from_pairs", STATES)
def _(n):
    w = inputs.referrals(n)
    yield Job(lambda: inputs.mdp(w))
    yield copying(w.P)


@case("MDP.from_action_matrices", STATES)
def _(n):
    w = inputs.referrals(n)
    matrices = [w.P[action::3] for action in range(3)]
    yield Job(lambda: sj.MDP.from_action_matrices(matrices, w.r.reshape(n, 3), w.gamma))
    order = np.arange(3 * n).reshape(3, n).T.ravel()
    yield Rival(lambda: sparse.vstack(matrices)[order], name="SciPy, interleaving", goal=0.33)


def from_frame(kind, n):
    import polars as pl

    frame = table(n, kind)
    yield Job(lambda: KINDS[kind].from_transitions(frame))

    def coded():
        labels = pl.Enum(frame["state"].unique(maintain_order=True))
        return frame.cast({"state": labels, "next_state": labels})

    yield Rival(coded, name="Polars, coding the labels", goal=0.33)


for kind in KINDS:
    case(f"{kind}.from_transitions: a frame", STATES)(partial(from_frame, kind))


@case("MDP.from_transitions: tuples", FEWER_STATES)
def _(n):
    rows = table(n).rows()
    yield Job(lambda: sj.MDP.from_transitions(rows, 0.97))
    yield Rival(lambda: coding((s, t, p) for s, _, t, p, _ in rows), name="numbering in Python", goal=0.5)


@case("MDP.from_gymnasium: a lake", (16, 2500, 25_000))
def _(n):
    import gymnasium
    from gymnasium.envs.toy_text.frozen_lake import generate_random_map

    make = partial(gymnasium.make, "FrozenLake-v1", desc=generate_random_map(round(n**0.5), 0.9, seed=0))
    env = make()
    yield Job(lambda: sj.MDP.from_gymnasium(env, 0.99))
    yield Rival(make, name="`gymnasium.make`")


@case("MDP.replace: terminal states", STATES)
def _(n):
    w = inputs.referrals(n)
    yield Job(lambda model: model.replace(terminal=["site_1", "site_5"]), lambda: inputs.named_mdp(w))
    yield copying(w.P, 0.05)


@case("induce, Policy: a mapping of names", STATES)
def _(n):
    w = inputs.referrals(n)
    policy = dict.fromkeys(inputs.names(n), "middle")
    yield Job(lambda model: sj.induce(model, policy), lambda: inputs.named_mdp(w))
    codes = {"low": 0, "middle": 1, "high": 2}
    yield Rival(
        lambda states: w.P[w.offsets[:-1] + [codes[policy[state]] for state in states]],
        lambda: inputs.names(n),
        name="look-ups and SciPy rows",
        goal=0.5,
        check=lambda ours, theirs: close(ours.P.data, theirs.data),
    )


@case("induce: uniform", STATES)
def _(n):
    w = inputs.referrals(n)
    yield Job(lambda model: sj.induce(model, "uniform"), lambda: inputs.mdp(w))
    yield Rival(
        lambda: inputs.uniform(w), name="SciPy sums", goal=0.5, check=lambda a, b: close(a.P @ a.r, b[0] @ b[1])
    )


@case("to_quantecon", STATES)
def _(n):
    w = inputs.referrals(n)
    yield Job(sj.to_quantecon, lambda: inputs.mdp(w))
    yield Rival(lambda: rivals.discrete_dp(w), name="QuantEcon's constructor", goal=0.2)


@case("from_quantecon", STATES)
def _(n):
    w = inputs.referrals(n)
    program = rivals.discrete_dp(w)
    yield Job(lambda: sj.from_quantecon(program))
    yield Rival(lambda: inputs.mdp(w), name="`MDP.from_pairs`", goal=0.5)


@case("to_networkx", FEWER_STATES)
def _(n):
    import networkx

    P, _ = inputs.middle(inputs.referrals(n))
    yield Job(sj.to_networkx, lambda: sj.MarkovChain(P))
    yield Rival(lambda: networkx.from_scipy_sparse_array(P, create_using=networkx.DiGraph), name="NetworkX", goal=0.5)


@case("from_networkx", FEWER_STATES)
def _(n):
    import networkx

    graph = networkx.from_scipy_sparse_array(inputs.middle(inputs.referrals(n))[0], create_using=networkx.DiGraph)
    yield Job(lambda: sj.from_networkx(graph, weight="weight"))
    yield Rival(lambda: networkx.to_scipy_sparse_array(graph), name="NetworkX", goal=0.5)


@case("examples: all four", (4,), "models")
def _(_):
    examples = sj.examples
    yield Job(lambda: (examples.study(), examples.student(), examples.student_mdp(), examples.tiger()))
    yield Rival(lambda: [sparse.csr_array(np.eye(5)) for _ in range(4)], name="SciPy `csr_array`", goal=0.1)
