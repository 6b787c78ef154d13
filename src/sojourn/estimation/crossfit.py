"""The transitions that judge a policy fitted to the same log without flattering it."""

from __future__ import annotations

from typing import Any

import numpy as np

from sojourn.errors import SojournError
from sojourn.estimation.log import Log
from sojourn.kernels.arrays import Ints
from sojourn.solvers.verbs import solve

FOLDS = 5


def _folds(log: Log) -> Ints:
    rows, ids = len(log.move), len(log.starts) - 1
    if ids < FOLDS:
        return (np.arange(rows) * FOLDS // rows).astype(np.int8)
    return np.repeat((np.arange(ids) % FOLDS).astype(np.int8), np.diff(log.starts))


def _best_actions(log: Log, gamma: Any, sense: str) -> Ints:
    """The optimal action in each state, or -1 where this part of the log supports none."""
    log = log.avoiding_dead_ends()
    none = np.full(len(log.states), -1)
    if not len(log.keys):
        return none
    model = log.model(gamma, sense)
    try:
        return model.layout.action_codes(solve(model).choices.pairs)
    except SojournError:  # with no discount, a part of the log may have no optimum though the whole has
        return none


def cross_fitted_log(log: Log, gamma: Any, sense: str) -> Log:
    """Each fold keeps the transitions that agree with the policy optimised on the other folds."""
    fold, kept = _folds(log), np.zeros(len(log.move), dtype=bool)
    for number in range(FOLDS):
        held_out = fold == number
        chosen = _best_actions(log.on_rows(~held_out), gamma, sense)[log.source]
        agrees = np.append((chosen < 0) | (chosen == log.action), False)
        kept |= held_out & agrees[log.move]
    emptied = ~log.on_rows(kept).left
    return log.on_rows(kept | np.append(emptied[log.source], False)[log.move]).without_actions()
