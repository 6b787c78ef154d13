"""Checking that the ranks hold one model between them, and ask the same of it."""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import numpy as np
from xxhash import xxh3_64

from sojourn.backends.mpi.world import world
from sojourn.errors import ModelError
from sojourn.io.stored_labels import stored_label
from sojourn.models.finite import Model
from sojourn.models.labels import Labels
from sojourn.models.rows import Rows


def agree(facts: Mapping[str, Any]) -> None:
    """Refuse, on every rank, the first fact that differs between two."""
    first, *others = world().each(dict(facts))
    for rank, theirs in enumerate(others, 1):
        for name, value in first.items():
            if theirs.get(name) != value:
                raise ModelError(
                    f"The ranks differ in {name}: rank 0 has {value!r}, but rank {rank} has {theirs.get(name)!r}. "
                    "Give every rank the same."
                )


def model_facts(model: Model) -> dict[str, Any]:
    return {
        "the kind of model": type(model).__name__,
        "the number of states": model.n_states,
        "gamma": model.gamma,
        "sense": model.sense,
        "the checksum of the states' labels": labels_checksum(model.states),
    }


def labels_checksum(labels: Labels) -> str:
    if labels.default or world().size == 1:
        return "none"
    simple = set(map(type, labels)) <= {str, int}
    return xxh3_64(ascii(list(labels if simple else map(_lasting, labels))).encode()).hexdigest()


def _lasting(label: Any) -> Any:
    """What is the same of a label in every process, which its `repr` and its hash need not be."""
    with suppress(TypeError):
        return stored_label(label)
    return type(label).__name__


def rows_checksum(rows: Rows) -> str:
    checksum = xxh3_64()
    for array in (rows.offsets, rows.indptr, rows.indices, rows.given, rows.r, rows.rewards):
        if array is not None and world().size > 1:
            checksum.update(np.ascontiguousarray(array).data)
    return checksum.hexdigest()


def check_tiling(blocks: list[range], states: Labels) -> None:
    """The ranks' blocks, in their order, must hold every state once. An empty one may claim to begin anywhere."""
    held = [(rank, block) for rank, block in enumerate(blocks) if block]
    remedy = "Give the ranks consecutive blocks, in their order, that cover every state once."
    covered, last = 0, 0
    for rank, block in sorted(held, key=lambda item: item[1].start):
        if block.start < covered:
            raise ModelError(f"Ranks {last} and {rank} both hold state {states[block.start]!r}. {remedy}")
        if block.start > covered:
            break
        if rank < last:
            raise ModelError(f"The block of rank {rank} comes after that of rank {last}. {remedy}")
        covered, last = block.stop, rank
    if covered < len(states):
        alone = " This process runs alone: start it with mpiexec." if len(blocks) == 1 else ""
        raise ModelError(f"No rank holds state {states[covered]!r}. {remedy}{alone}")


def check_terminals(model: Model, blocks: list[range]) -> None:
    """A rank need declare only its own terminal states, but none that their own rank has not."""
    ends, own = model.terminal_positions, blocks[world().rank]
    claims = world().comm.alltoall([ends[slice(*np.searchsorted(ends, [at.start, at.stop]))] for at in blocks])
    with world().together():
        for rank, claimed in enumerate(claims if own else ()):
            for position in np.setdiff1d(claimed, claims[world().rank], assume_unique=True)[:1]:
                raise ModelError(
                    f"State {model.states[position]!r} is terminal on rank {rank}, but not on rank {world().rank}, "
                    "which holds it. Give every rank the same terminal=."
                )
