"""Episodes under a policy that changes with time, as `solve_horizon` gives it."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from sojourn.errors import ModelError
from sojourn.kernels.arrays import Array, Ints
from sojourn.models.finite import Model
from sojourn.models.policies import read_policy
from sojourn.sampling.endings import terminal
from sojourn.sampling.episodes import Episodes
from sojourn.sampling.outcomes import Outcomes
from sojourn.sampling.streams import Streams, bits
from sojourn.solvers.horizon import HorizonSolution, Plan


def read_plan(policy: Any, steps: int | None) -> tuple[Plan, int] | None:
    """The plan that `policy` is or holds, with the steps to follow it for; None for any other policy."""
    if policy is None:
        return None
    plan, horizon = (policy.policy, policy.steps) if isinstance(policy, HorizonSolution) else (policy, None)
    if not isinstance(plan, Plan):
        return None
    if steps is None:
        steps = len(plan) if horizon is None else horizon
    if steps > len(plan):
        raise ModelError(
            f"The policy has actions for {len(plan):,} of the {steps:,} steps. Give fewer steps, or solve over more "
            "with history=True."
        )
    return plan, steps


def follow_plan(model: Model, plan: Plan, steps: int, streams: Streams, keys: Array, first: Ints) -> Episodes:
    """All the episodes advance together, a step at a time."""
    every_pair, rows = read_policy(model, "uniform"), model.rows
    moves, ends = Outcomes.of_rows(rows), terminal(model)
    path, entries = (np.zeros((len(keys), steps + 1), dtype=rows.indices.dtype) for _ in range(2))
    path[:, 0] = first
    for step in range(steps):
        pairs = read_policy(model, plan[step]).pairs[path[:, step]]
        entries[:, step], path[:, step + 1] = moves.draw(pairs, bits(keys, step + 1))
    kept = np.ones(path.shape, dtype=bool)
    kept[:, 1:] = ~ends[path[:, :-1]]
    bounds = np.append(0, np.cumsum(kept.sum(axis=1)))
    return Episodes(
        model, every_pair, replace(rows, rewards=rows.entry_rewards()), streams, bounds, path[kept], entries[kept]
    )
