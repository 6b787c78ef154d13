"""The command as one of several ranks under mpiexec: rank 0 speaks for all, and an error on any ends them all."""

from __future__ import annotations

import itertools
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stderr, redirect_stdout
from typing import NoReturn

import typer

from sojourn.backends.mpi.launch import end_all, launched
from sojourn.errors import ModelError


def _device() -> str | None:
    """What `solve` is given as --device. It is needed before the options are parsed, which may fail."""
    if sys.argv[1:2] != ["solve"]:
        return None
    words = [part for word in sys.argv[2:] for part in (word.split("=", 1) if word.startswith("--") else [word])]
    return ["auto", *(value for name, value in itertools.pairwise(words) if name == "--device")][-1]


@contextmanager
def as_one_rank() -> Iterator[None]:
    """Start MPI if it is asked for, and silence all ranks but the first."""
    if _device() == "mpi" and "--help" not in sys.argv:
        from sojourn.backends.mpi.world import world

        world()
    if _device() != "mpi" or launched()[0] == 0:
        yield
        return
    with open(os.devnull, "w") as nowhere, redirect_stdout(nowhere), redirect_stderr(nowhere):
        yield


def refuse_repeating(device: str) -> None:
    """Whoever starts several ranks and names no device surely meant them to share the work."""
    if device == "auto" and (size := launched()[1]) > 1:
        raise ModelError(
            f"This is one of {size} ranks, each of which would solve the whole model by itself. "
            "Give --device mpi to share the work, or --device cpu if that is what you want."
        )


def fail(message: str) -> NoReturn:
    """Exit with status 2 and one message, however many ranks have met the error."""
    rank, size = launched()
    if size > 1 and _device() == "mpi":
        end_all(lambda: typer.echo(f"Error: {message}", err=True), 2)
    if rank == 0 or _device() != "auto":
        typer.echo(f"Error: {message}", err=True)
    sys.exit(2)
