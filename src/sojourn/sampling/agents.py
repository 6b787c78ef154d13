"""A learner before its first step."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from sojourn.kernels import updates
from sojourn.kernels.arrays import Floats, Ints
from sojourn.models.numbers import as_floats
from sojourn.models.policies import Choices
from sojourn.models.rows import Rows

POINTS = 200  # in a history
_HISTORY_CELLS = 5_000_000


@dataclass(frozen=True, eq=False)
class Settings:
    """The checked arguments of `learn`. Without `choices`, the agent is epsilon-greedy."""

    rule: int
    choices: Choices | None
    steps: int
    pacing: int
    gamma: float
    lam: float
    episode_steps: int


def new_agent(rows: Rows, settings: Settings, initial: Floats) -> updates.Agent:
    """An agent for the states and pairs of `rows`, whose estimates begin at each state's `initial` value."""
    choices, remembers = settings.choices, settings.rule <= updates.EVERY_VISIT
    by_pair = choices is None or settings.rule > updates.TD
    table = np.repeat(initial, np.diff(rows.offsets)) if by_pair else initial
    weights = np.zeros(0 if choices is None else rows.n_pairs)
    if choices is not None:
        weights[choices.pairs] = as_floats(choices.weights)
        if by_pair:
            table[weights == 0] = -math.inf  # an action that is never tried must not look best
    traced, remembered = len(table) * (settings.lam > 0), min(settings.episode_steps, settings.steps) * remembers
    marks = _marks(settings.steps, rows.n_states, len(table))
    counts = np.zeros(updates.FINISHED + 1, dtype=np.int64)
    counts[updates.STATE] = -1
    return updates.Agent(
        rule=settings.rule,
        pacing=settings.pacing,
        by_pair=by_pair,
        gamma=settings.gamma,
        lam=settings.lam,
        episode_steps=settings.episode_steps,
        offsets=rows.offsets.astype(np.int64),
        policy=weights,
        table=table,
        visits=np.zeros(len(table), dtype=np.int64),
        traces=np.zeros(traced),
        paces=np.zeros(traced),
        seen_in=np.full(len(table) * remembers, -1),
        cells=np.zeros(traced + remembered, dtype=np.int64),
        rewards=np.zeros(remembered),
        counts=counts,
        earned=np.zeros(1),
        marks=np.append(marks, -1),
        snapshots=np.zeros((len(marks), rows.n_states)),
    )


def _marks(steps: int, states: int, cells: int) -> Ints:
    """The steps after which the values are noted. That reads the whole table, which must not outweigh the learning."""
    points = max(min(POINTS, steps, _HISTORY_CELLS // states, max(2 * steps, 200_000) // cells), 1)
    return np.arange(1, points + 1) * steps // points
