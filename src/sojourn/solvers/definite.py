"""A short proof for a regulator whose cost C = [[Q, N], [N', R]] is positive definite: errors are a share of P.

In the notation of `solvers.riccati`, let P' >= 0 and C >= D, a diagonal, and let |E| + G' D^-1 G <= e D. Scaling P' by
1 + e or 1 - e leaves the step's own cost as it is, and that difference, at least e D, outweighs the residual. So both
inequalities hold with X = eP and X' = eP', to first order in e, and P > 0. With P' = P, also P > gamma F'PF.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from sojourn.kernels.arrays import UNIT_ROUNDOFF, Floats
from sojourn.kernels.enclosures import Ball, positive
from sojourn.solvers.riccati import joint_cost

_RANGE = 1e50  # with no factor above this and no floor below its inverse, underflow costs less than one rounding
_FIRST_ORDER = 1e-3


def relative_error(system: Any, K: Floats, P: Floats, following: Floats) -> float:
    """A share e for which the step from `following` to P is proven, even once eP is rounded; or else inf.

    `system` has the arrays of an `LQR`. Any of the arguments may be a stack of steps.
    """
    cost, n = joint_cost(system), P.shape[-1]
    if (floors := _floors(cost)) is None:
        return math.inf
    units = floors[..., None] ** -0.5
    sizes = _residual_sizes(system, cost, K, P, system.gamma * following, units[..., :n, :]) * units
    share = 1.05 * float(sizes[..., :n, :].max() + (sizes[..., n:, :] ** 2).sum(axis=-2).max()) + UNIT_ROUNDOFF
    return share if share < _FIRST_ORDER else math.inf


def _floors(cost: Floats) -> Floats | None:
    """A positive diagonal that the cost is proven to exceed."""
    floors = np.linalg.diagonal(cost)
    if not (floors.min() > 0 and abs(cost).max() < _RANGE):
        return None
    if np.count_nonzero(cost) > floors.size:
        units = floors[..., None] ** -0.5
        floors = floors * np.linalg.eigvalsh(cost * units * units.mT)[..., :1] / 2
        rest = cost - floors[..., None] * np.eye(cost.shape[-1])
        if not positive(Ball(rest, 3 * UNIT_ROUNDOFF * abs(cost))):
            return None
    return floors if floors.min() > 1 / _RANGE else None


def _residual_sizes(system: Any, cost: Floats, K: Floats, P: Floats, later: Floats, weights: Floats) -> Floats:
    """At least |E| above |G|, rounding included, times a column of `weights`."""
    A, B, (m, n) = system.A, system.B, K.shape[-2:]
    F, paid = A - B @ K, cost[..., :n] - cost[..., n:] @ K
    onward = later @ F
    E = paid[..., :n, :] - K.mT @ paid[..., n:, :] + F.mT @ onward - P
    G = paid[..., n:, :] + B.mT @ onward
    A, B, K, F, later, cost = map(abs, (A, B, K, F, later, cost))
    doubt = ((n + 3) * UNIT_ROUNDOFF) * F + ((m + 2) * UNIT_ROUNDOFF) * (A + B @ K)  # of F, and of a product with it
    if not max(doubt.max() / UNIT_ROUNDOFF, B.max(), K.max(), later.max()) < _RANGE:
        return np.full_like(cost[..., :1], np.inf)
    pulled, blurred = later @ ((F + doubt) @ weights), later @ (doubt @ weights)
    spent = ((2 * m + 8) * UNIT_ROUNDOFF) * (cost[..., :n] @ weights + cost[..., n:] @ (K @ weights))
    above = (abs(E) + UNIT_ROUNDOFF * abs(P)) @ weights + spent[..., :n, :] + K.mT @ spent[..., n:, :]
    above += doubt.mT @ pulled + F.mT @ blurred
    below = abs(G) @ weights + spent[..., n:, :] + 2 * (B.mT @ blurred)
    return np.concatenate([above, below], axis=-2)
