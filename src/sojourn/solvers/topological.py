"""Total reward by elimination, component by component: for models that flow one way or whose cycles are thin.

It needs no analysis beforehand. Where it succeeds, its proof shows that no cycle is free or gains.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from sojourn.backends.chain import renumbered
from sojourn.graph.reach import Graph
from sojourn.kernels import topological
from sojourn.kernels.arrays import Ints
from sojourn.kernels.topological import COLUMNS, CROWDED, SOLVED, UNSETTLED
from sojourn.models.rows import Rows
from sojourn.solvers.answer import Answer

_SPARE_WORK = 300  # per entry, for components that fill in
_MOST_SPARE_WORK = 1e6
_PATIENT_WORK = 3e9  # about ten seconds
_PATIENT_CELLS = 5_000_000
_CACHED_STATES = 20_000
_THIN = 4  # entries per state, up to which a copy of the rows costs little
PASSES = 20  # about how many loop steps an entry costs


@dataclass(frozen=True, eq=False)
class Outcome:
    """An answer, if one was proven; else what went wrong, as `kernels.topological` names it."""

    status: int
    answer: Answer | None = None


def eliminate(rows: Rows, patient: bool = False) -> Outcome:
    """Maximise the total reward, where a free self-loop is worth 0. `patient` allows far more fill."""
    order, starts = Graph(rows).downstream_first()
    if len(starts) > rows.n_states:
        return _eliminate(rows, order, starts, 1, patient)
    size = int(np.diff(starts).max())
    revisits = rows.n_pairs > rows.n_states and size > max(_CACHED_STATES, rows.n_states / 8)
    if revisits and rows.n_entries <= _THIN * rows.n_states and _scatters(order) and not rows.wobble:
        return _eliminate_copy(rows, order, starts, size, patient)
    return _eliminate(rows, order, starts, size, patient)


def _scatters(order: Ints) -> bool:
    return bool(np.median(abs(order[1::64].astype(np.int64) - order[:-1:64])) > 8)


def _eliminate_copy(rows: Rows, order: Ints, starts: Ints, size: int, patient: bool) -> Outcome:
    """Policy iteration passes over a large component many times, and a copy in its order keeps those in cache."""
    numbers, position = np.arange(len(order), dtype=order.dtype), np.empty_like(order)
    position[order] = numbers
    copy = renumbered(rows, order, position)
    outcome = _eliminate(copy, numbers, starts, size, patient, order)
    if (answer := outcome.answer) is None:
        return outcome
    policy = (answer.policy - copy.offsets[:-1]).take(position) + rows.offsets[:-1]
    return Outcome(SOLVED, replace(answer, values=answer.values.take(position), policy=policy))


def _eliminate(rows: Rows, order: Ints, starts: Ints, size: int, patient: bool, own: Ints | None = None) -> Outcome:
    """`size` is that of the largest component, and `own` has the model's own number for each state of a copy."""
    n, steps, count, component = rows.n_states, PASSES * rows.n_entries, len(starts) - 1, 0
    v, error, policy = np.empty(n), np.empty(n), np.empty(n, dtype=order.dtype)
    slack = rows.slack
    shared = count, starts, order, (*rows.pattern, rows.p), rows.r, rows.roundoff, slack, v, error, policy
    if size == 1 and topological.settle_alone.sized(steps)(0, *shared) < count:
        return Outcome(UNSETTLED)
    if size > 1:
        place, rival, below = np.zeros_like(order), np.empty_like(order), np.empty(size)
        scratch = rows.wobble, place, _room(rows, size, patient), np.empty(rows.n_pairs), rival, below
        settle, reordered = topological.settle.sized(steps + patient * size**3 // 3), -1
        while component < count:
            component, status = settle(component, *shared, *scratch, reordered)
            if status == CROWDED and component != reordered:  # the model's own numbering may be banded
                members, reordered = order[starts[component] : starts[component + 1]], component
                members[::-1] = np.sort(members) if own is None else members[np.argsort(own[members])]
            elif status != SOLVED:
                return Outcome(status)
    return Outcome(SOLVED, Answer(v, policy.astype(np.int64), float(error.max()), 1))


def _room(rows: Rows, size: int, patient: bool) -> topological.Room:
    kind = rows.indices.dtype
    most = rows.n_entries if rows.n_pairs == rows.n_states else 3 * rows.n_entries // 4  # the rest is per pair
    usual = min(most, 4 * size * rows.n_entries // rows.n_pairs) + size + 100_000
    cells = min(usual + patient * _PATIENT_CELLS, size * size, np.iinfo(kind).max)
    spare = _PATIENT_WORK if patient else min(_SPARE_WORK * rows.n_entries, _MOST_SPARE_WORK)
    heap, bounds, columns = (np.empty(length, dtype=kind) for length in (size, size + 1, cells))
    return np.empty((size, COLUMNS)), np.zeros(size), heap, bounds, columns, np.empty(cells), np.array([float(spare)])
