"""Rewards that the user states, by state or by state and action, instead of observing them."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from sojourn.errors import LabelError
from sojourn.estimation.coding import Coded, factorise
from sojourn.estimation.linking import find_label
from sojourn.kernels.arrays import Floats, Ints
from sojourn.models.labels import Labels
from sojourn.models.matrices import is_keyed
from sojourn.models.numbers import as_number


def _reward_finder(reward: Any, states: Labels, actions: Labels | None) -> Callable[[int, int], Any]:
    """The reward of a state and an action, by position. The action is -1 where there is none."""
    if callable(reward) and actions is None:
        return lambda state, _: reward(states[state])
    if callable(reward) and actions is not None:
        return lambda state, action: 0 if action < 0 else reward(states[state], actions[action])
    table: dict[Any, Any] = {}
    try:
        for key, value in reward.items():
            if actions is not None and isinstance(key, tuple) and len(key) == 2 and key not in states:
                key, value = key[0], {key[1]: value}
            if actions is not None and is_keyed(value):
                table |= {(find_label(states, key), find_label(actions, name)): paid for name, paid in value.items()}
            else:
                table[find_label(states, key)] = value
    except LabelError as error:
        raise LabelError(f"reward= names something that is not in the log. {error}") from None
    return lambda state, action: table.get((state, action), table.get(state, 0))


def stated_rewards(reward: Any, states: Labels, state: Ints, action: Coded | None = None) -> Floats:
    """Each row's reward from a function or mapping of the state, or of the state and action. The default is 0."""
    actions = None if action is None else Labels(action.labels, "action")
    find, width = _reward_finder(reward, states, actions), len(actions or ()) + 1
    pairs = factorise(state if action is None else state.astype(np.int64) * width + action.codes + 1)
    paid = [0 if key < 0 else as_number(find(key // width, key % width - 1), "reward") for key in pairs.labels]
    return pairs.lookup(paid, 0, np.float64)
