"""Exact answers about small chains, and large chains whose answers are known. Shares no code with sojourn."""

from fractions import Fraction

import numpy as np
from oracle import eliminate, reachable
from scipy import sparse


def exact_rows(P):
    rows = [{j: Fraction(p) for j, p in enumerate(row) if p} for row in np.asarray(P).tolist()]
    return [{j: p / sum(row.values()) for j, p in row.items()} for row in rows]


def closed_classes(P):
    chain = {i: (0, row) for i, row in enumerate(exact_rows(P))}
    reach = {i: reachable(chain, i) for i in chain}
    return sorted({tuple(sorted(reach[i])) for i in chain if all(i in reach[j] for j in reach[i])})


def totals(P, inside, pays, gamma=1):
    """The expected discounted sum of pays[i] until the chain leaves `inside`."""
    rows, gamma = exact_rows(P), Fraction(gamma)
    return eliminate({i: (pays[i], {j: gamma * p for j, p in rows[i].items() if j in inside}) for i in inside})


def visits(P, inside, gamma=1):
    """{(from, to): expected discounted visits}."""
    columns = {j: totals(P, inside, {i: int(i == j) for i in inside}, gamma) for j in inside}
    return {(i, j): columns[j][i] for i in inside for j in inside}


def class_distribution(P, members):
    rows, (anchor, *others) = exact_rows(P), members
    between = visits(P, others)
    weights = {anchor: 1} | {j: sum(rows[anchor].get(i, 0) * between[i, j] for i in others) for j in others}
    return {j: Fraction(weight) / sum(weights.values()) for j, weight in weights.items()}


def fate(P, members):
    """The chance of ending in a closed class, from each state."""
    rows, recurrent = exact_rows(P), {i for each in closed_classes(P) for i in each}
    transient = [i for i in range(len(rows)) if i not in recurrent]
    at_once = {i: sum(rows[i].get(j, 0) for j in members) for i in transient}
    return {i: int(i in members) for i in recurrent} | totals(P, transient, at_once)


def wild_chain(seed):
    """A few states with missing moves, and chances down to 1e-30."""
    rng = np.random.default_rng(seed)
    n = int(rng.integers(1, 8))
    weights = rng.random((n, n)) * (rng.random((n, n)) < 0.35) * 10.0 ** rng.choice([0, 0, -8, -17, -30], (n, n))
    weights[np.arange(n), rng.integers(n, size=n)] += 1
    return weights / weights.sum(axis=1, keepdims=True)


def from_cycles(n, cycles):
    """A chain, seldom reversible, from (sources, targets, flow) whose moves form cycles; and its distribution."""
    sources, targets, flows = (
        np.concatenate(part) for part in zip(*(np.broadcast_arrays(*c) for c in cycles), strict=True)
    )
    through = np.bincount(sources, flows, n)
    return sparse.csr_array((flows / through[sources], (sources, targets)), shape=(n, n)), through / through.sum()


def tangle(states, rng, scale=1.0):
    """Cycles that mix `states` in a few steps, and that fill in under elimination."""
    tours = [rng.permutation(states)[: len(states) // share] for share in (1, 1, 2, 3)]
    return [(tour, np.roll(tour, 1), scale * rng.uniform(0.5, 2)) for tour in tours]


def both_ways(sources, targets, flow):
    return [(sources, targets, flow), (targets, sources, flow)]


def plane(side, rng, tilt=1.0):
    """Cycles round each square of a grid, with flows that fall by `tilt` from one diagonal to the next."""
    cells = np.arange(side * side).reshape(side, side)
    corners = [part.ravel() for part in (cells[:-1, :-1], cells[:-1, 1:], cells[1:, 1:], cells[1:, :-1])]
    flows = rng.uniform(0.5, 2, len(corners[0])) * tilt ** (corners[0] // side + corners[0] % side)
    return [(corners[at], corners[at - 1], flows) for at in range(4)]


def line(n, up):
    """A walk that goes up with chance `up`, else down, and stays put instead of leaving either end."""
    states = np.arange(n)
    targets = np.concatenate([np.minimum(states + 1, n - 1), np.maximum(states - 1, 0)])
    ups = np.broadcast_to(up, n)
    return sparse.csr_array((np.concatenate([ups, 1 - ups]), (np.tile(states, 2), targets)), shape=(n, n))
