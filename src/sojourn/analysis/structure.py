"""The classes of a chain and their periods."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property
from itertools import pairwise
from typing import Any, overload

import numpy as np

from sojourn.analysis.chains import Distribution, as_chain
from sojourn.graph.classes import Classes, classes_of
from sojourn.kernels.arrays import Ints, Mask, frozen, starts_of
from sojourn.models.display import Shown, stacked, text_table
from sojourn.models.labels import Labels, listing
from sojourn.models.results import polars_frame, shown_positions
from sojourn.solvers.balance import class_shares


class ClassDistributions(Shown, Sequence[Distribution]):
    """The stationary distribution of each recurrent class, over all states. Each is computed when first read."""

    def __init__(self, classes: Classes, states: Labels) -> None:
        self._classes, self._states = classes, states
        self._numbers = np.flatnonzero(classes.closed)
        self._latest: tuple[int, Distribution] | None = None  # all of them could take the square of the states

    def __len__(self) -> int:
        return len(self._numbers)

    @overload
    def __getitem__(self, at: int) -> Distribution: ...
    @overload
    def __getitem__(self, at: slice) -> list[Distribution]: ...
    def __getitem__(self, at: int | slice) -> Distribution | list[Distribution]:
        if isinstance(at, slice):
            return [self[each] for each in range(len(self))[at]]
        number, latest = int(self._numbers[at]), self._latest
        if latest is None or latest[0] != number:
            latest = self._latest = number, Distribution(class_shares(self._classes, np.array([number])), self._states)
        return latest[1]

    def __repr__(self) -> str:
        parts = [*map(repr, self[:4]), *[f"and {len(self) - 4:,} more"] * (len(self) > 4)]
        return stacked(parts[0], *(stacked("", part) for part in parts[1:]))


class Structure(Shown):
    """Which states communicate, and which are returned to for ever. Classes are in the order of their first states."""

    def __init__(self, classes: Classes, states: Labels) -> None:
        self._classes, self.states = classes, states

    @property
    def class_of(self) -> Ints:
        """Each state's place in `classes`."""
        return frozen(self._classes.of_state.view())

    @property
    def is_recurrent(self) -> Mask:
        """A flag for each state."""
        return frozen(self._classes.recurrent.view())

    def _listed(self, chosen: Mask) -> list[list[Any]]:
        if len(chosen) == 1:
            return [list(self.states)]
        states = np.flatnonzero(chosen[self.class_of])
        labels = self.states.take(states[np.argsort(self.class_of[states], kind="stable")])
        return [labels[begin:end] for begin, end in pairwise(starts_of(self._classes.sizes[chosen]).tolist())]

    @property
    def classes(self) -> list[list[Any]]:
        """The sets of states that can all reach each other."""
        return self._listed(np.ones_like(self._classes.closed))

    @property
    def recurrent(self) -> list[list[Any]]:
        """The classes that are never left."""
        return self._listed(self._classes.closed)

    @property
    def transient(self) -> list[Any]:
        """The states that are sooner or later left for good."""
        return self.states.take(np.flatnonzero(~self.is_recurrent))

    @property
    def absorbing(self) -> list[Any]:
        """The states that only stay put."""
        return self.states.take(self._classes.firsts[self._classes.closed & (self._classes.sizes == 1)])

    @property
    def periods(self) -> list[int]:
        """The period of each recurrent class."""
        return self._classes.periods.tolist()

    @property
    def irreducible(self) -> bool:
        """Whether every state can reach every other."""
        return len(self._classes.closed) == 1

    @property
    def aperiodic(self) -> bool:
        """Whether every recurrent class has period 1, so that the distribution has a limit from any start."""
        return bool((self._classes.periods == 1).all())

    @property
    def ergodic(self) -> bool:
        """Whether the chain is irreducible and aperiodic."""
        return self.irreducible and self.aperiodic

    @cached_property
    def stationary(self) -> ClassDistributions:
        """One distribution per recurrent class. Every stationary distribution is a mixture of them."""
        return ClassDistributions(self._classes, self.states)

    def to_polars(self) -> Any:
        """A row per state, with the number of its class and whether it is recurrent."""
        return polars_frame({"state": self.states, "class": self.class_of, "recurrent": self.is_recurrent})

    def __repr__(self) -> str:
        classes, lines = self._classes, []
        periods = np.zeros(len(classes.closed), dtype=int)
        periods[classes.closed] = classes.periods
        for number in shown_positions(len(periods)):
            members = classes.members(number)
            kind = "transient" if not periods[number] else "absorbing" if len(members) == 1 else "recurrent"
            lines.append((listing(self.states.take(members[:4]), len(members), 4), kind, str(periods[number] or "")))
        verdict = "ergodic" if self.ergodic else "irreducible, periodic" if self.irreducible else "reducible"
        return stacked(f"Structure: {verdict}", text_table(("class", "kind", "period"), lines, len(periods)))


def structure(model: Any, *, policy: Any = None) -> Structure:
    """The communicating classes of a chain, which are recurrent, and their periods. Any positive chance is a link.

    An MDP needs a `policy`, in any form that `induce` takes.

    >>> found = structure(sj.MarkovChain({"new": {"day": 1}, "day": {"night": 1}, "night": {"day": 1}}))
    >>> found.recurrent, found.transient, found.periods
    ([['day', 'night']], ['new'], [2])
    """
    model = as_chain(model, policy, "structure")
    return Structure(classes_of(model.rows), model.states)
