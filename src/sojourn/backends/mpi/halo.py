"""Bringing a rank the values of the other ranks' states that its rows lead to: its ghosts."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from sojourn.backends.mpi.world import petsc, world
from sojourn.kernels import ghosts
from sojourn.kernels.arrays import Array, Floats, Ints, starts_of, unsigned
from sojourn.models.rows import Rows

_ENTRIES_PER_STATE = 16  # of the whole model, in a rank's rows: from here, whole vectors are leaner than new indices
_CROWDED = 0.3  # the share of all states that are a rank's ghosts, from which listing them costs more than it saves


class Halo:
    """Every rank gets whole vectors, so that its rows serve as they are.

    `rows` index the vectors that `spread` gives, in which the rank's own states begin at `rows.first_state`.
    """

    def __init__(self, rows: Rows, counts: list[int]) -> None:
        self.rows, self._counts = rows, counts

    def room(self) -> Floats:
        return np.empty(self.rows.n_columns)

    def spread(self, own: Floats, room: Floats) -> Floats:
        """A vector with its ghosts, valid until `room` is used again."""
        if len(self._counts) == 1:
            return own
        world().comm.Allgatherv(own, (room, self._counts))
        return room

    def release(self) -> None:
        """Free what PETSc holds."""


class SparseHalo(Halo):
    """A rank gets only the values that it needs. Its rows are renumbered, in the same order."""

    def __init__(self, rows: Rows, counts: list[int], named: Array) -> None:
        PETSc, comm = petsc(), world().comm
        indices, states = _compacted(rows, named)
        first = int(np.searchsorted(states, states.dtype.type(rows.first_state)))
        super().__init__(replace(rows, indices=indices, first_state=first, all_states=len(states)), counts)
        self._own = PETSc.Vec().createMPI((rows.n_states, sum(counts)), comm=comm)
        self._all = PETSc.Vec().createSeq(len(states), comm=PETSc.COMM_SELF)
        needed = PETSc.IS().createGeneral(states.astype(PETSc.IntType, copy=False), comm=PETSc.COMM_SELF)
        self._scatter = PETSc.Scatter().create(self._own, needed, self._all, None)

    def spread(self, own: Floats, room: Floats) -> Floats:
        self._own.placeArray(own)
        self._all.placeArray(room)
        self._scatter.scatter(self._own, self._all)
        self._own.resetArray()
        self._all.resetArray()
        return room

    def release(self) -> None:
        for held in (self._scatter, self._own, self._all):
            held.destroy()


def _compacted(rows: Rows, named: Array) -> tuple[Ints, Ints]:
    """New indices, and the state that each stands for."""
    before = starts_of(np.bitwise_count(named)).astype(np.int64)
    indices, states = np.empty_like(rows.indices), np.empty(before[-1], dtype=rows.indices.dtype)
    ghosts.renumber.compiled(rows.pattern[2], named, before, unsigned(indices), states)
    return indices, states


def halo_for(rows: Rows, counts: list[int], all_entries: int) -> Halo:
    """Whole vectors where they are small beside a rank's rows, or where a rank needs much of them anyway."""
    all_copies = sum(counts) * len(counts)
    if len(counts) == 1 or all_entries >= _ENTRIES_PER_STATE * all_copies:
        return Halo(rows, counts)
    named = np.zeros(sum(counts) // 64 + 1, dtype=np.uint64)  # a bit per state
    ghosts.mark.compiled(rows.pattern[2], rows.first_state, rows.first_state + rows.n_states, named)
    all_ghosts = world().total(float(np.bitwise_count(named).sum())) - sum(counts)
    return Halo(rows, counts) if all_ghosts >= _CROWDED * all_copies else SparseHalo(rows, counts, named)
