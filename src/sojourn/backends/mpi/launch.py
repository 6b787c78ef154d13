"""What a launcher such as mpiexec says of this process, and how one rank's error ends them all.

`import sojourn` loads this module, so it imports nothing heavy, and starts MPI at the most on exit.
"""

from __future__ import annotations

import atexit
import math
import os
import re
import signal
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from importlib.util import find_spec
from types import TracebackType
from typing import Any, NoReturn

_VARIABLES = ("PMI_RANK", "PMI_SIZE"), ("OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE")
_OWNER = "SOJOURN_RANK_PROCESS"  # a rank's children inherit the launcher's variables, but are no ranks
_FAILED = 32749  # the tag of a rank's notice that it has failed; MPI allows at least 32767
_GRACE = 0.5  # seconds in which ranks that fail together hear of each other
_FLUSH = 0.1  # seconds for a launcher to pass a message on before it kills its sender
_LONGEST_WAIT = 20  # seconds, for another rank to end the job

_guarded = False


def launched() -> tuple[int, int]:
    """This process's rank and the number of ranks, as far as they are known without starting MPI."""
    if (comm := _running()) is not None:
        return comm.rank, comm.size
    for names in _VARIABLES if os.environ.get(_OWNER) in (None, str(os.getpid())) else ():
        rank, size = (os.environ.get(name, "") for name in names)
        if rank.isdecimal() and size.isdecimal():
            return int(rank), int(size)
    return 0, 1


def _running() -> Any:
    """All ranks' communicator, if MPI has been started and not yet ended."""
    mpi = sys.modules.get("mpi4py.MPI")
    return mpi.COMM_WORLD if mpi is not None and mpi.Is_initialized() and not mpi.Is_finalized() else None


def others_may_wait() -> bool:
    """Whether MPI runs, or may yet be started: in that, the ranks wait for each other too."""
    possible = "mpi4py.MPI" not in sys.modules and find_spec("petsc4py") is not None
    return launched()[1] > 1 and (possible or _running() is not None)


def end_all(report: Callable[[], object], status: int) -> NoReturn:
    """End every rank, wherever it waits. Of the ranks that fail together, only the first calls `report`."""
    comm = _running()
    if comm is None:  # nothing can be sent, so a rank speaks only if no lower one has ended the job by then
        time.sleep(2 * _GRACE * math.log2(1 + launched()[0]))
    elif not _first_to_fail(comm):
        time.sleep(_LONGEST_WAIT)
    try:
        report()
        sys.stderr.flush()
        sys.stdout.flush()
    finally:
        time.sleep(_FLUSH)
        os.dup2(os.open(os.devnull, os.O_WRONLY), 2)  # or MPI adds a message of its own
        if comm is not None:
            comm.Abort(status)
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
        signal.raise_signal(signal.SIGTERM)  # after a mere exit, MPICH would leave the others waiting to start
        os._exit(status)


def _first_to_fail(comm: Any) -> bool:
    for rank in range(comm.rank + 1, comm.size):
        comm.Isend(b"", rank, _FAILED).Free()
    deadline = time.monotonic() + _GRACE
    while not comm.Iprobe(tag=_FAILED):
        if time.monotonic() > deadline:
            return True
        time.sleep(0.01)
    return False


def guard_ranks() -> None:
    """Among several ranks, let no uncaught exception or early exit leave the others waiting for this one for ever."""
    global _guarded
    if _guarded or launched()[1] == 1:
        return
    _guarded, show, os.environ[_OWNER] = True, sys.excepthook, str(os.getpid())

    def on_error(kind: type[BaseException], error: BaseException, trace: TracebackType | None) -> None:
        if others_may_wait():
            end_all(lambda: show(kind, error, trace), 1)
        show(kind, error, trace)

    sys.excepthook = on_error
    if _names_mpi():
        from sojourn.backends.mpi.world import leave

        atexit.register(leave)


def _names_mpi() -> bool:
    """Whether the script or its arguments say "mpi". Other programs' ranks may never come to a roll call."""
    texts = sys.orig_argv[1:]
    with suppress(OSError, AttributeError, TypeError), open(sys.modules["__main__"].__file__ or "", "rb") as script:
        texts.append(script.read().decode("latin-1"))
    return any(re.search(r"(?<![\w/-])mpi(?![\w/-])", text) for text in texts)
