"""The greedy sweep, with the pairs shared evenly among threads however unevenly the states own them."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from sojourn.backends.gpu.card import STATE
from sojourn.backends.gpu.matrix import Matrix, team_bits_for
from sojourn.backends.protocol import Vector
from sojourn.kernels.arrays import Ints, owners, starts_of
from sojourn.models.rows import Rows

_TURNS = 16  # that a team takes over one heat
_TOLERATED = 4  # heats' worth of pairs in one state, in any model
_ENTRIES_PER_TURN = 500_000  # that the whole card should sweep while one team takes a turn


class Heats(NamedTuple):
    """Groups of consecutive pairs, each within one state, with `offsets` like those of states."""

    offsets: Vector
    states: Vector  # that own them; None where they are the states themselves
    final: Vector  # where each state's heats begin


class Greedy:
    """A team of threads finds each state's best pair.

    A state with far more pairs than the rest would keep the card waiting for its one team. So its pairs are cut into
    heats, which are swept like states, and a second launch picks among their winners.
    """

    def __init__(self, rows: Rows, matrix: Matrix) -> None:
        self._matrix, self._launcher = matrix, (launcher := matrix.launcher)
        self._bits = team_bits_for(rows.n_pairs / rows.n_states, matrix.lane_bits)
        card, offsets, at_once = launcher.card, rows.offsets, 1 << self._bits - matrix.lane_bits
        self.heats = Heats(card.resident(offsets, launcher.index), None, None)
        most = card.once(offsets, "most pairs", lambda: int(np.diff(offsets).max()))
        if most > at_once * max(_TOLERATED * _TURNS, rows.n_entries // _ENTRIES_PER_TURN):
            size = max(_TURNS * at_once, int(most**0.5))  # so that neither launch has a long wait
            self.heats = card.once(offsets, ("heats", size, launcher.index), lambda: self._cut(offsets, size))

    def _cut(self, offsets: Ints, size: int) -> Heats:
        card, index = self._launcher.card, self._launcher.index
        final = starts_of((np.diff(offsets) - 1) // size + 1)
        states = owners(final)
        starts = np.append(offsets[states] + size * (np.arange(len(states)) - final[states]), offsets[-1])
        return Heats(card.upload(starts, index), card.upload(states, STATE), card.upload(final, index))

    def launch(self, r: Vector, gamma: float, v: Vector | None, out: Vector, policy: Vector, report: bool) -> None:
        """Without waiting. With `report`, the launcher's tally has the extremes of Tv - v."""
        launcher, matrix, bits, (offsets, _, final) = self._launcher, self._matrix, self._bits, self.heats
        if final is None:
            tally = launcher.report if report else None
            matrix.run("greedy", matrix.n, bits, v, bits, offsets, r, gamma, v, out, policy, tally)
            return
        count = len(offsets) - 1
        best, winners = launcher.empty(count), launcher.cupy.empty(count, launcher.index)
        matrix.run("greedy", count, bits, v, bits, offsets, r, gamma, v, best, winners, None)
        launcher.run("best_of_heats", matrix.n, 0, final, best, winners, v, out, policy, launcher.report)
