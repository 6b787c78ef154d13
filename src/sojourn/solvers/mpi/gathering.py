"""Collecting the ranks' results. It is done before a verb returns, so that reading a result needs no other rank."""

from __future__ import annotations

from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Literal

import numpy as np

from sojourn.backends.mpi.world import world
from sojourn.kernels.arrays import Array, Ints, starts_of
from sojourn.models.labels import Labels
from sojourn.models.layout import Layout
from sojourn.models.policies import Choices
from sojourn.solvers.mpi.share import Naming

Receivers = Literal["all", "first", "none"]

receivers: ContextVar[Receivers] = ContextVar("receivers", default="all")


@dataclass(frozen=True, eq=False)
class ChosenLayout(Layout):
    """Names only the pairs that a policy takes. `offsets` and `codes` run over those `chosen`, which rise."""

    chosen: Ints = field(kw_only=True)

    def action_codes(self, pairs: Ints | None = None) -> Ints:
        assert self.codes is not None
        return self.codes if pairs is None or pairs is self.chosen else self.codes[np.searchsorted(self.chosen, pairs)]

    def pairs_of(self, position: int) -> Ints:
        return self.chosen[self.offsets[position] : self.offsets[position + 1]]


def receives() -> bool:
    """Whether this rank's results cover all states, or only its own."""
    return receivers.get() == "all" or (receivers.get() == "first" and world().rank == 0) or world().size == 1


def gathered(part: Array) -> Array:
    """From an array whose last axis runs over this rank's states."""
    if receivers.get() == "none" or world().size == 1:
        return part
    return world().joined(part, everywhere=receivers.get() == "all")


def gathered_states(naming: Naming) -> Labels:
    return naming.layout.states if receives() else naming.own.states


def gathered_pairs(naming: Naming, pairs: Ints) -> Ints:
    """As rows of the whole model's P."""
    return gathered(np.add(pairs, naming.first_pair, dtype=np.int64))


def gathered_layout(naming: Naming, pairs: Ints, offsets: Ints, chosen: Ints) -> Layout:
    """What names the pairs `chosen`, which were gathered from each rank's `pairs`."""
    if naming.whole and (receivers.get() == "all" or world().size == 1):
        return naming.layout
    own = naming.own
    one_each = own.codes is None and len(pairs) == len(own.states)  # then no search for each pair's state is needed
    codes = gathered((pairs - own.offsets[:-1] if one_each else own.action_codes(pairs)).astype(np.int32))
    return ChosenLayout(gathered_states(naming), offsets, own.actions, codes, chosen=chosen)


def gathered_choices(naming: Naming, own: Choices) -> tuple[Choices, Layout]:
    pairs = gathered_pairs(naming, own.pairs)
    if world().largest(not own.deterministic):
        offsets = starts_of(gathered(np.diff(own.offsets).astype(np.int64)))
        choices = Choices(offsets, pairs, gathered(own.weights.astype(np.float64)))
    else:
        choices = Choices.certain(pairs)
    return choices, gathered_layout(naming, own.pairs, choices.offsets, pairs)
