"""Where a chain ends up, and how long that takes."""

from __future__ import annotations

from functools import cached_property
from typing import Any

import numpy as np

from sojourn.analysis.chains import as_chain, check_fits
from sojourn.graph.classes import classes_of
from sojourn.kernels.arrays import gather, owners
from sojourn.models.display import Shown, stacked
from sojourn.models.finite import Model
from sojourn.models.labels import Labels
from sojourn.models.results import LabelledMatrix, LabelledVector
from sojourn.solvers.answer import Target
from sojourn.solvers.passage import all_visits, earnings, totals

_PRINTED_STATES = 2000  # a larger answer is not computed just to be shown


class Absorption(Shown):
    """How a chain enters its recurrent classes. Each part is computed when first read, and has its own bound.

    A class goes by the label of its first state; an absorbing state is a class of its own.
    """

    def __init__(self, model: Model) -> None:
        self.states, self._chain = model.states, model.rows
        self._classes = classes_of(model.rows)
        self._transient = np.flatnonzero(~self._classes.recurrent)

    @cached_property
    def transient(self) -> Labels:
        """The states that are sooner or later left for good."""
        return Labels(self.states.take(self._transient))

    @cached_property
    def targets(self) -> Labels:
        """The first state of each recurrent class."""
        return Labels(self.states.take(self._classes.firsts[self._classes.closed]))

    @cached_property
    def probabilities(self) -> LabelledMatrix:
        """The chance of ending up in each recurrent class (column) from each state (row)."""
        chain, classes, transient = self._chain, self._classes, self._transient
        n, width = chain.n_states, int(classes.closed.sum())
        remedy = "Use hitting(model, target).probability for one column, or stationary(model, start) for one row."
        check_fits("The table of absorption probabilities", n, width, remedy)
        column = (np.cumsum(classes.closed) - 1)[classes.of_state]
        values, bound = np.zeros((n, width)), 0.0
        values[classes.recurrent, column[classes.recurrent]] = 1
        if width == 1:
            values[:] = 1
        elif len(transient):
            starts, entries = gather(chain.indptr, transient)
            ending = classes.recurrent[chain.indices[entries]]
            cells = owners(starts)[ending] * np.int64(width) + column[chain.indices[entries[ending]]]
            at_once = np.bincount(cells, chain.p[entries[ending]], len(transient) * width).reshape(-1, width)
            chances, bound = totals(chain, transient, np.asarray(at_once, dtype=float))
            values[transient] = np.minimum(chances, 1)
        return LabelledMatrix(values, self.states, self.targets, "probability", bound)

    @cached_property
    def steps(self) -> LabelledVector:
        """The expected number of steps from each state until a recurrent one; 0 in those."""
        counting = self._chain.with_rewards(1.0 - self._classes.recurrent)
        answer = earnings(counting, self._transient, Target())
        return LabelledVector(answer.values, self.states, "steps", answer.error_bound)

    @cached_property
    def fundamental(self) -> LabelledMatrix:
        """(I - Q)^-1: the expected visits from each transient state (row) to each (column), the start included."""
        n = len(self._transient)
        check_fits("The fundamental matrix", n, n, "Use occupancy(model, start=state, gamma=1) for one row.")
        values, bound = all_visits(self._chain, self._transient)
        return LabelledMatrix(values, self.transient, self.transient, "visits", bound)

    @property
    def error_bound(self) -> float:
        """A bound that holds for both `probabilities` and `steps`."""
        return max(self.probabilities.error_bound, self.steps.error_bound)

    def __repr__(self) -> str:
        count, transient = int(self._classes.closed.sum()), len(self._transient)
        title = f"Absorption from {transient:,} transient state{'s' * (transient != 1)} into {count:,} recurrent class"
        title += "es" * (count != 1)
        if len(self.states) > _PRINTED_STATES:
            return title
        return stacked(title, repr(self.probabilities), "", repr(self.steps))


def absorption(model: Any, *, policy: Any = None) -> Absorption:
    """Where a chain ends up (`.probabilities`), after how many `.steps`, and its visits until then (`.fundamental`).

    The discount plays no part. An MDP needs a `policy`, in any form that `induce` takes.

    >>> ruin = absorption(sj.MarkovChain({1: {0: 0.5, 2: 0.5}, 2: {1: 0.5, 3: 0.5}}, terminal=[0, 3]))
    >>> round(ruin.probabilities[1, 3], 6), round(ruin.steps[1], 6), round(ruin.fundamental[1, 2], 6)
    (0.333333, 2.0, 0.666667)
    """
    return Absorption(as_chain(model, policy, "absorption"))
