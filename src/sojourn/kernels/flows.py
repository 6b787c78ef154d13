"""The flows x[i] p[i, j] of a chain: bringing them into balance, and measuring what is left."""

import numpy as np

from sojourn.kernels.arrays import UNIT_ROUNDOFF, Floats, Ints
from sojourn.kernels.jit import fused_kernel, kernel


@fused_kernel
def settle(indptr: Ints, sources: Ints, p: Floats, leaving: Floats, x: Floats) -> float:
    """One Gauss-Seidel sweep of x[j] = inflow / leaving[j]. Returns the largest relative change."""
    change = 0.0
    for state in range(len(x)):
        inflow = 0.0
        for k in range(indptr[state], indptr[state + 1]):
            inflow += x[sources[k]] * p[k]
        new = inflow / leaving[state]
        change = max(change, abs(new - x[state]) / (new + x[state] + 1e-300))
        x[state] = new
    return 2 * change


@fused_kernel
def there_and_back(indptr: Ints, sources: Ints, p: Floats, leaving: Floats, x: Floats) -> None:
    """The same sweep up the states and then down, as a linear map on any x."""
    n = len(x)
    for at in range(2 * n):
        state, inflow = np.uint64(min(at, 2 * n - 1 - at)), 0.0
        for k in range(indptr[state], indptr[state + np.uint64(1)]):
            inflow += x[sources[k]] * p[k]
        x[state] = inflow / leaving[state]


@kernel
def wander(indptr: Ints, indices: Ints, p: Floats, state: int, draws: Floats) -> int:
    """Where a walk ends that takes one step per draw, or as many as a few entries per draw allow."""
    budget = 20 * len(draws)
    for draw in draws:
        k, last = np.int64(indptr[state]), np.int64(indptr[state + 1]) - 1
        while k < last and draw >= p[k]:
            draw, k, budget = draw - p[k], k + 1, budget - 1
        state = np.int64(indices[k]).item()
        if budget < 0:
            break
    return state


@kernel
def span(sources: Ints, targets: Ints, ranking: Ints, leaves: Ints, links: Ints) -> bool:
    """Kruskal's tree from the edges in the order of `ranking`; False if they do not connect the states.

    The tree comes as the order in which it can be pruned: state `leaves[k]` goes, with its last edge `links[k]`.
    """
    n = len(leaves) + 1
    leader, degree, mixed = np.empty(n, dtype=np.uint32), np.zeros(n, dtype=np.int64), np.zeros(n, dtype=np.int64)
    for state in range(n):
        leader[state] = state
    joined = 0
    for edge in ranking:
        a, b = leader[sources[edge]], leader[targets[edge]]
        while leader[a] != a:
            leader[a] = leader[leader[a]]
            a = leader[a]
        while leader[b] != b:
            leader[b] = leader[leader[b]]
            b = leader[b]
        if a != b:
            leader[max(a, b)] = min(a, b)
            for end in (sources[edge], targets[edge]):
                degree[end] += 1
                mixed[end] ^= edge  # once one edge is left, this is that edge
            joined += 1
            if joined == n - 1:
                break
    pruned = 0
    for state in range(n):
        leaf = state
        while leaf <= state and degree[leaf] == 1:
            link = mixed[leaf]
            leaves[pruned], links[pruned], degree[leaf], pruned = leaf, link, 0, pruned + 1
            leaf = np.int64(sources[link]).item() + np.int64(targets[link]).item() - leaf
            degree[leaf] -= 1
            mixed[leaf] ^= link
    return joined == n - 1


@kernel
def route(
    sources: Ints, targets: Ints, flows: Floats, unit: float, leaves: Ints, links: Ints, surplus: Floats, lost: Floats
) -> None:
    """Take the whole `unit`s out of every flow, and add those that cross each tree edge's cut to its `surplus`.

    The sums are of integers, so a weak link is not drowned by the rounding of the strong flows on either side.
    """
    net = np.zeros(len(leaves) + 1, dtype=np.int64)
    for edge in range(len(flows)):
        whole = np.int64(flows[edge] / unit)
        if whole:
            flows[edge] -= whole * unit
            net[targets[edge]] += whole
            net[sources[edge]] -= whole
    for k in range(len(leaves)):
        net[np.int64(sources[links[k]]) + np.int64(targets[links[k]]) - leaves[k]] += net[leaves[k]]
        part = net[leaves[k]] * unit
        surplus[k] += part
        lost[k] += UNIT_ROUNDOFF * (abs(part) + abs(surplus[k]))
