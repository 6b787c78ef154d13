"""How the rows of a model are named."""

from __future__ import annotations

import bisect
from dataclasses import dataclass
from typing import Any

import numpy as np

from sojourn.errors import LabelError, ModelError
from sojourn.kernels.arrays import Ints, owners
from sojourn.models.labels import Labels, listing


def segment_of(starts: Ints, position: Any) -> int:
    """The segment that holds one position. NumPy's search would first convert all of `starts` to its type."""
    return bisect.bisect_right(starts, position) - 1


@dataclass(frozen=True, eq=False)
class Layout:
    """The state and action of every pair.

    `actions` is None in a model without decisions. `codes` holds each pair's position in `actions`, with -1 for the
    one pair of a terminal state; it is None where a state's pairs are simply its first actions in order.
    """

    states: Labels
    offsets: Ints
    actions: Labels | None = None
    codes: Ints | None = None
    first_state: int = 0

    def action_codes(self, pairs: Ints | None = None) -> Ints:
        """The position in `actions` of the given pairs, or of all; -1 for a terminal state's."""
        if self.codes is not None:
            return self.codes if pairs is None else self.codes[pairs]
        if pairs is None:
            return np.arange(self.offsets[-1], dtype=self.offsets.dtype) - self.offsets[owners(self.offsets)]
        return pairs - self.offsets[np.searchsorted(self.offsets, pairs.astype(self.offsets.dtype), "right") - 1]

    def pairs_of(self, position: int) -> Ints:
        """The rows of the state at a position of the whole model."""
        own = position - self.first_state
        if not 0 <= own < len(self.offsets) - 1:
            raise ModelError(
                f"The rows of state {self.states[position]!r} are not in this block of {len(self.offsets) - 1:,} "
                "states. Ask the rank that holds them."
            )
        return np.arange(self.offsets[own], self.offsets[own + 1])

    def action_labels(self, pairs: Ints) -> list[Any]:
        """The action of each pair; None where there is none."""
        if self.actions is None:
            return [None] * len(pairs)
        codes = self.action_codes(pairs)
        labels = self.actions.take(np.maximum(codes, 0)) if self.actions else [None] * len(pairs)
        for at in np.flatnonzero(codes < 0).tolist():
            labels[at] = None
        return labels

    def actions_in(self, state: Any) -> list[Any]:
        """The actions available in a state; none in a terminal one."""
        codes = self.action_codes(self.pairs_of(self.states.index(state)))
        return [] if self.actions is None else self.actions.take(codes[codes >= 0])

    def pair(self, state: Any, action: Any) -> int:
        """The row of an action in a state."""
        pairs = self.pairs_of(self.states.index(state))
        code = None if self.actions is None else self.actions.find(action)
        codes = range(len(pairs)) if self.codes is None else self.action_codes(pairs).tolist()
        if code is None or code not in codes:
            available = self.actions_in(state)
            choice = f"Choose from {listing(available, len(available))}." if available else "It needs none."
            raise LabelError(f"State {state!r} has no action {action!r}. {choice}")
        return int(pairs[codes.index(code)])

    def place(self, pair: int) -> str:
        """A pair, as a message names it."""
        state = self.states[self.first_state + segment_of(self.offsets, pair)]
        [action] = self.action_labels(np.array([pair]))
        return f"state {state!r}" if action is None else f"state {state!r} under action {action!r}"
