"""The ranks of one job: starting MPI, reductions, and keeping the ranks in step when one of them fails."""

from __future__ import annotations

import atexit
import logging
import math
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from importlib.util import find_spec
from typing import Any, TypeVar

import numpy as np

from sojourn.backends.mpi.launch import end_all, guard_ranks, launched, others_may_wait
from sojourn.errors import ModelError, SojournError
from sojourn.kernels.arrays import Array
from sojourn.kernels.threads import share_cores, thread_count, usable_cores

T = TypeVar("T")

_INSTALL = (
    "Install it with: micromamba install -c conda-forge petsc4py mpi4py mpich; or, to build on an MPI of your own: "
    "pip install 'sojourn[mpi]'"
)
_SPIN = 0.002  # seconds for which a rank that is early keeps asking, before it naps between the questions
_NAP = 0.0005


@cache
def world() -> World:
    """Starts MPI, unless the program has."""
    for package in ("petsc4py", "mpi4py"):
        if find_spec(package) is None:
            raise SojournError(f"device='mpi' needs {package}. {_INSTALL}")
    expected = launched()[1]
    try:
        from mpi4py import MPI
    except (ImportError, RuntimeError) as error:
        raise SojournError(f"mpi4py cannot load MPI ({str(error).splitlines()[0]}). {_INSTALL}") from None
    if MPI.COMM_WORLD.size == 1 < expected:
        raise SojournError(
            f"{expected} ranks were started, but each is alone: this mpiexec does not belong to the MPI that mpi4py "
            "uses. Use the one that was installed with it."
        )
    guard_ranks()
    return World(MPI)


@cache
def petsc() -> Any:
    """PETSc, which all ranks start together. It reads `PETSC_OPTIONS`, but not the program's arguments."""
    import petsc4py

    world()
    petsc4py.init(["sojourn", "-no_signal_handler"])
    from petsc4py import PETSc

    return PETSc


@cache
def leave() -> None:
    """On exit, tell any rank that waits for this one, even if that takes starting MPI."""
    with suppress(SojournError):  # where MPI cannot start, no rank waits
        if others_may_wait():
            world().leave()


def check_index_range(count: int, what: str, remedy: str = "") -> None:
    """Refuse a count that PETSc's integers cannot hold."""
    if count >= 2**31 and _index_bits() < 64:
        raise ModelError(
            f"There are {count:,} {what}, but this PETSc has 32-bit indices, which count to {2**31 - 1:,}. "
            f"Use a PETSc that was configured with --with-64-bit-indices{remedy}."
        )


def _index_bits() -> int:
    return int(np.iinfo(petsc().IntType).bits)


class World:
    """All ranks. Each must call every method, in the same order, and then gets the same answer."""

    def __init__(self, mpi: Any) -> None:
        self._mpi, self.comm = mpi, mpi.COMM_WORLD
        self.rank: int = self.comm.rank
        self.size: int = self.comm.size
        self._cores_shared = False
        if self.rank > 0:
            logging.getLogger("sojourn").disabled = True
        if self.size > 1:
            atexit.register(leave)

    def each(self, value: T) -> list[T]:
        """Every rank's value."""
        return self.comm.allgather(value)

    def pooled(self, items: list[T]) -> list[T]:
        """All ranks' items, in their order."""
        return [item for theirs in self.each(items) for item in theirs]

    def largest(self, value: float) -> float:
        return self.extremes(0.0, float(value))[1]

    def extremes(self, low: float, high: float) -> tuple[float, float]:
        """The least `low` and the greatest `high`; NaN if any is, which MPI's own maximum may drop."""
        mine, found = np.array([-low, high, math.isnan(low) or math.isnan(high)]), np.empty(3)
        self.comm.Allreduce(mine, found, self._mpi.MAX)
        return (math.nan, math.nan) if found[2] else (-float(found[0]), float(found[1]))

    def total(self, value: float) -> float:
        """Summed here in the order of the ranks, since MPI may round differently on each."""
        parts = np.empty(self.size)
        self.comm.Allgather(np.array([value]), parts)
        return float(parts.sum())

    def joined(self, part: Array, everywhere: bool = True) -> Array:
        """All ranks' parts, joined along the last axis. If not `everywhere`, all but rank 0 keep their own part."""
        counts = self.each(part.shape[-1])
        receives = everywhere or self.rank == 0
        with self.together():
            whole = np.empty((*part.shape[:-1], sum(counts)), part.dtype) if receives else part
        for at in np.ndindex(part.shape[:-1]):
            own = np.ascontiguousarray(part[at])
            if everywhere:
                self.comm.Allgatherv(own, (whole[at], counts))
            else:
                self.comm.Gatherv(own, (whole[at], counts) if receives else None)
        return whole

    @contextmanager
    def together(self) -> Iterator[None]:
        """Work that each rank does alone, with no collective call. If it fails on any, all raise the first's error."""
        try:
            yield
        except Exception as error:
            failure: Exception | None = error
        else:
            failure = None
        first_failed, first_left = self._roll_call(failed=failure is not None)
        if first_left is not None:
            raise SojournError(
                f"Rank {first_left} has ended, while others wait for it. Every rank must make the same calls."
            ) from failure
        if first_failed is not None:
            shared = self.comm.bcast(_portable(failure, self.rank) if failure else None, first_failed)
            if failure is None or self.rank != first_failed:
                raise shared
            if isinstance(failure, SojournError):
                raise failure
            raise shared from failure

    @contextmanager
    def in_step(self) -> Iterator[None]:
        """Collective work. Its refusals arise on all ranks alike; any other error ends the job, caught or not."""
        with self.together():  # the ranks may arrive far apart, or not at all
            thread_count()  # a bad setting would otherwise be refused only by ranks that have it, and have states
        self._share_cores()
        try:
            yield
        except BaseException as error:
            if self.size == 1 or isinstance(error, SojournError):
                raise
            self._abandon(error)

    def _abandon(self, error: BaseException) -> None:
        sys.stderr = sys.__stderr__  # the command silences all ranks but the first
        if isinstance(error, MemoryError):
            end_all(lambda: print(f"Error: {_portable(error, self.rank)}", file=sys.stderr), 2)
        if isinstance(error, KeyboardInterrupt):
            end_all(lambda: print("Interrupted.", file=sys.stderr), 130)
        end_all(lambda: sys.__excepthook__(type(error), error, error.__traceback__), 1)

    def _roll_call(self, failed: bool = False, leaving: bool = False) -> tuple[int | None, int | None]:
        """The first rank that has failed, and the first that is leaving while another is not."""
        mine = np.where([failed, leaving, not leaving], self.rank, self.size)
        first = np.empty_like(mine)
        request, began = self.comm.Iallreduce(mine, first, self._mpi.MIN), time.monotonic()
        while not request.Test():
            if time.monotonic() - began > _SPIN:
                time.sleep(_NAP)
        failing, left, staying = (int(rank) if rank < self.size else None for rank in first)
        return failing, None if staying is None else left

    def leave(self) -> None:
        """Answer every roll call until all ranks are leaving, so that none waits for this one for ever."""
        while self._roll_call(leaving=True)[1] is not None:
            pass

    def _share_cores(self) -> None:
        if not self._cores_shared:
            machine, mine = self.comm.Split_type(self._mpi.COMM_TYPE_SHARED), usable_cores()
            share_cores(sum(bool(mine & theirs) for theirs in machine.allgather(mine)))
            machine.Free()
            self._cores_shared = True


def _portable(error: Exception, rank: int) -> Exception:
    """What all ranks raise. It is of one kind on each, so that a program catches it on all or on none."""
    if isinstance(error, SojournError):
        return error
    if isinstance(error, MemoryError):
        return SojournError(f"Rank {rank} has run out of memory. Use more machines, or fewer ranks on each.")
    return SojournError(f"Rank {rank} failed with {type(error).__name__}: {error}")
