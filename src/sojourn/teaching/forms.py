"""Which constructor's reader some raw probabilities call for."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

from sojourn.errors import ModelError
from sojourn.models import drafts
from sojourn.models.matrices import is_frame, is_keyed, is_sparse
from sojourn.models.numbers import as_number
from sojourn.models.transitions import column_named, from_nested, read_transitions
from sojourn.models.validation import Draft

# (r, states, actions) -> a draft; without rewards of its own if r is None
Reader = Callable[[Any, Any, Any], Draft]


def reader_for(P: Any, r: Any, offsets: Any) -> tuple[Reader, bool]:
    """The constructor's reader that the form of P calls for, and whether P itself holds rewards."""
    if offsets is not None:
        return _rewarding(lambda states, actions: drafts.from_pairs(P, offsets, states, actions, None), True), False
    if names := transition_columns(P, r):
        return _rewarding(
            lambda states, actions: read_transitions(P, names, states, actions).draft()
        ), "reward" in names
    if is_per_action(P):
        return lambda r, states, actions: drafts.from_action_matrices(P, 0 if r is None else r, states, actions), False
    if isinstance(P, Mapping) and any(is_keyed(row) and any(map(is_keyed, dict(row).values())) for row in P.values()):
        return _rewarding(partial(from_nested, P)), False
    if not isinstance(P, Mapping) and len(shape_of(P)) == 3:
        return _rewarding(partial(drafts.from_cube, P)), False
    return _rewarding(lambda states, actions: drafts.from_square(P, states)), False


def _rewarding(read: Callable[[Any, Any], Draft], per_pair: bool = False) -> Reader:
    def with_rewards(r: Any, states: Any, actions: Any) -> Draft:
        draft = read(states, actions)
        return draft if r is None else drafts.with_rewards(draft, r, None, per_pair)

    return with_rewards


def shape_of(value: Any) -> tuple[int, ...]:
    """An array's shape; for nested lists, that of their first rows."""
    if isinstance(value, list | tuple):
        return (len(value), *(shape_of(value[0]) if value else ()))
    return tuple(getattr(value, "shape", ()))


def is_per_action(P: Any) -> bool:
    """One matrix per action, as opposed to P[s, a, s']. Where both fit a dense array, it is the latter."""
    if isinstance(P, Mapping):
        return any(len(shape_of(each)) == 2 for each in P.values())
    if isinstance(P, list | tuple) and any(is_sparse(each) or is_frame(each) for each in P):
        return True
    shape = shape_of(P)
    return len(shape) == 3 and shape[0] != shape[1] == shape[2] and not is_sparse(P)


def transition_columns(P: Any, r: Any) -> tuple[str, ...] | None:
    """The columns of P if it is a list of transitions; None if it is a matrix."""
    first = P[0] if isinstance(P, list | tuple) and P else None
    if is_frame(P) or isinstance(P, Mapping) or isinstance(first, Mapping):
        headers = P.columns if is_frame(P) else P if first is None else first
        named = set(map(column_named, headers))
        if not named >= {"state", "next_state", "probability"}:
            return None
        decides, pays = "action" in named, "reward" in named
    elif isinstance(first, list | tuple) and 3 <= len(first) <= 5 and not shape_of(first[-1]):
        numbered = r is None and isinstance(first, tuple) and len(P) != len(first)
        if not (all(map(_is_name, first[:2])) or (numbered and all(type(cell) is int for cell in first[:2]))):
            return None
        decides = len(first) == 5 or (len(first) == 4 and _is_name(first[2]))
        pays = len(first) == 4 + decides
    else:
        return None
    return ("state", *("action",) * decides, "next_state", "probability", *("reward",) * (pays or decides))


def _is_name(cell: Any) -> bool:
    try:
        as_number(cell, "P")
    except ModelError:
        return cell is not None
    return False
