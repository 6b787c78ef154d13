"""Which method solves for total reward in floating point: elimination, iteration, or a remedy for their failures."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from sojourn.backends.choice import is_small
from sojourn.errors import AccuracyError
from sojourn.graph.reach import Graph
from sojourn.kernels.arrays import segment_sums, starts_of
from sojourn.kernels.jit import SMALL
from sojourn.kernels.topological import CROWDED, ENDLESS, TIED
from sojourn.models.rows import Rows
from sojourn.solvers.absorbing import Wandering, ends_of
from sojourn.solvers.answer import Answer, Target
from sojourn.solvers.arithmetic import Arithmetic, Floating, Undecided
from sojourn.solvers.plateaus import across_plateaus
from sojourn.solvers.topological import PASSES, Outcome, eliminate

_STICKY = 1e-6  # a loop that is left more rarely than this is taken out before iterating
_ENDLESS = (
    "The expected number of steps to the end, or the reward until then, overflows float64, whose largest number is "
    "1.8e308. Give a gamma below 1, or the rewards in larger units."
)


class Routes:
    """One solve's attempts. A method that the caller named, or rational arithmetic, is left to do as it is told."""

    def __init__(self, arithmetic: Arithmetic) -> None:
        self._arithmetic = arithmetic
        self._free = isinstance(arithmetic, Floating) and arithmetic.method == "auto"
        self._device = arithmetic.device if isinstance(arithmetic, Floating) else None
        self._last: tuple[Rows, Outcome] | None = None

    def at_once(self, rows: Rows, target: Target) -> Answer | None:
        """The answer for any rows, if elimination alone proves it."""
        if not self._free or (rows.rewards is not None and not _one_signed(rows)):
            return None  # whether rewards cancel in a cycle is judged by the rounding of the input
        answer = self._eliminated(rows).answer
        return answer if answer is not None and target.met_by(answer) else None

    def absorbing(self, rows: Rows, target: Target) -> Answer:
        """As `Arithmetic.absorbing`."""
        if not self._free:
            return self._arithmetic.absorbing(rows, target)
        return self._best(rows, target, plateaus=rows.n_pairs > rows.n_states)

    def _best(self, rows: Rows, target: Target, plateaus: bool = False) -> Answer:
        outcome, self._last = self._eliminated(rows), None
        if outcome.status == ENDLESS and rows.n_pairs == rows.n_states:
            raise Undecided(_ENDLESS)
        attempts: list[Callable[[], Answer | None]] = [lambda: outcome.answer, lambda: self._iterated(rows, target)]
        if outcome.status == CROWDED and self._device != "numpy":
            attempts.append(lambda: eliminate(rows, patient=True).answer)
            attempts.append(lambda: _reduced(rows, target) if _reducible(rows) else None)
        if plateaus:
            level = outcome.status == TIED or 2 * np.count_nonzero(rows.r) < rows.n_pairs
            attempts.insert(1 if level else len(attempts), lambda: across_plateaus(rows, target, self._best))
            if level and outcome.status != TIED:  # iterating is quicker, unless it strays onto a plateau
                attempts.insert(1, lambda: self._hastily(rows, target))
        found = []
        for attempt in attempts:
            if (answer := attempt()) is not None:
                if target.met_by(answer):
                    return answer
                found.append(answer)
        return min(found, key=lambda answer: answer.error_bound if answer.error_bound < math.inf else math.inf)

    def _eliminated(self, rows: Rows) -> Outcome:
        if self._last is None or self._last[0] is not rows:
            self._last = rows, eliminate(rows) if self._eliminates(rows) else Outcome(CROWDED)
        return self._last[1]

    def _eliminates(self, rows: Rows) -> bool:
        """Not where it would be slow to interpret and nothing else needs compiling, nor in place of a chosen device."""
        if PASSES * rows.n_entries <= SMALL:
            return self._device in ("auto", "numpy", "cpu")
        return self._device == "cpu" or (self._device == "auto" and not is_small(rows))

    def _hastily(self, rows: Rows, target: Target) -> Answer | None:
        assert isinstance(self._arithmetic, Floating)
        try:
            return Routes(replace(self._arithmetic, hasty=True))._iterated(rows, target)
        except Wandering:
            return None

    def _iterated(self, rows: Rows, target: Target) -> Answer:
        jumps = _jumps(rows) if _one_signed(rows) else None
        if jumps is None:
            return self._arithmetic.absorbing(rows, target)
        answer = self._arithmetic.absorbing(jumps, target)
        # Rewards of one sign that are each off by a small share move the values by no more than that share.
        moved = 3 * rows.roundoff * (float(abs(answer.values).max()) + answer.error_bound)
        return replace(answer, error_bound=answer.error_bound * (1 + rows.roundoff) + moved)


def by_reduction(rows: Rows, target: Target) -> Answer | None:
    """The totals of a large chain that surely ends, by elimination even where that takes more room than the rows.

    On a grid that is many times faster than iterating. None for other rows, or if the bound misses the target.
    """
    if is_small(rows) or not _reducible(rows):
        return None
    outcome = eliminate(rows)
    answer = _reduced(rows, target) if outcome.status == CROWDED and _jumps(rows) is None else outcome.answer
    return answer if answer is not None and target.met_by(answer) else None


def _reducible(rows: Rows) -> bool:
    return rows.n_pairs == rows.n_states and not rows.wobble and _one_signed(rows)


def _reduced(chain: Rows, target: Target) -> Answer | None:
    from sojourn.solvers.passage import earnings

    try:
        return earnings(chain, np.flatnonzero(~ends_of(Graph(chain))), target)
    except AccuracyError:
        return None


def _one_signed(rows: Rows) -> bool:
    paid = rows.r if rows.rewards is None else rows.rewards
    return bool(paid.min() >= 0 or paid.max() <= 0)


def _jumps(rows: Rows) -> Rows | None:
    """The same values from rows that skip the wait in a self-loop, and pay for it at once. None if none waits long."""
    if rows.p.min() >= _STICKY:
        return None
    graph = Graph(rows)
    kept = (rows.indices != np.repeat(graph.owner, np.diff(rows.indptr))) | np.repeat(graph.loops, np.diff(rows.indptr))
    loops = np.flatnonzero(~kept)
    if np.bincount(np.searchsorted(rows.indptr, loops, "right"), rows.p[loops]).max(initial=0) < 1 - 2 * _STICKY:
        return None  # before any copy is made
    given, indptr = rows.given[kept], starts_of(segment_sums(kept, rows.indptr))
    leaks = segment_sums(given, indptr) / rows.row_sums()
    if not 1e-290 < leaks.min() < _STICKY or ((rows.r != 0) & (abs(rows.r) < 1e-290)).any():
        return None
    jumps = replace(rows, indptr=indptr, indices=rows.indices[kept], given=given, r=rows.r / leaks, rewards=None)
    return jumps.scaled()
