"""For programs that run on several ranks, under mpiexec. Run alone, such a program is its one rank."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import contextmanager
from numbers import Integral
from pathlib import Path
from typing import Any, get_args

from sojourn.backends.mpi.world import world
from sojourn.errors import ModelError
from sojourn.io import binary, files
from sojourn.io.text import PathLike
from sojourn.solvers.mpi.agreement import agree
from sojourn.solvers.mpi.gathering import Receivers, receivers

__all__ = ["block", "gathering", "load", "rank", "size"]


def rank() -> int:
    """This process's number among the ranks, from 0."""
    return world().rank


def size() -> int:
    """How many ranks there are."""
    return world().size


def block(n_states: int) -> range:
    """This rank's part of `n_states` states that are shared evenly. Its `start` is `from_pairs`' `first_state`."""
    if not isinstance(n_states, Integral) or n_states < 0:
        raise ModelError(f"n_states is {n_states!r:.60}, but must be a whole number, 0 or more.")
    n_states = int(n_states)  # a NumPy integer could overflow
    return range(n_states * rank() // size(), n_states * (rank() + 1) // size())


def load(
    path: PathLike, gamma: Any = None, reward: str | int | None = None, terminal: Any = None,
    sense: str | None = None, normalize: bool = False, *, sheet: str | None = None,
) -> Any:  # fmt: skip
    """This rank's block of the model in a `.sojourn` file, with about its part of the transitions.

    Every rank must call it, and if one fails, all raise its error. The arguments are those of `sojourn.load`.
    Only a `.sojourn` file can be read in slices: of any other, every rank gets the whole model.
    """
    ranks, seal = world(), None
    with ranks.in_step():
        with ranks.together():
            named = isinstance(path, str | os.PathLike)
            if named and os.fspath(path) == "-" and ranks.size > 1:
                raise ModelError("Standard input reaches only one rank. Give the name of a file that all can read.")
            if named and Path(path).suffix.lower() == ".sojourn" and sheet is None:
                settings = {"gamma": gamma, "reward": reward, "terminal": terminal, "sense": sense}
                model, seal = binary.read_part(path, ranks.rank, ranks.size, normalize=normalize, **settings)
            else:
                model = files.load(path, gamma, reward, terminal, sense, normalize, sheet=sheet)
        agree({"the checksum of the file": seal})
    return model


@contextmanager
def gathering(to: Receivers) -> Iterator[None]:
    """Within this, results are collected on "all" ranks (as they are outside it), on the "first", or on "none".

    The result of any other rank covers just that rank's own states, which are its `.states`.
    """
    if to not in get_args(Receivers):
        raise ModelError(f"gathering is to {to!r}. Choose from {', '.join(map(repr, get_args(Receivers)))}.")
    token = receivers.set(to)
    try:
        yield
    finally:
        receivers.reset(token)
