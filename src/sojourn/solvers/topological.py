"""Total reward by elimination, component by component: for models that flow one way or whose cycles are thin.

It needs no analysis beforehand. Where it succeeds, its proof shows that no cycle is free or gains.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from sojourn.graph.reach import Graph
from sojourn.kernels import topological
from sojourn.kernels.topological import COLUMNS, CROWDED, SOLVED, UNSETTLED
from sojourn.models.rows import Rows
from sojourn.solvers.answer import Answer

_SPARE_WORK = 300  # per entry, for components that fill in
_MOST_SPARE_WORK = 1e6
_PATIENT_WORK = 3e9  # about ten seconds
_PATIENT_CELLS = 5_000_000
PASSES = 20  # about how many loop steps an entry costs


@dataclass(frozen=True, eq=False)
class Outcome:
    """An answer, if one was proven; else what went wrong, as `kernels.topological` names it."""

    status: int
    answer: Answer | None = None


def eliminate(rows: Rows, patient: bool = False) -> Outcome:
    """Maximise the total reward, where a free self-loop is worth 0. `patient` allows far more fill."""
    n, steps = rows.n_states, PASSES * rows.n_entries
    order, starts = Graph(rows).downstream_first()
    count, component = len(starts) - 1, 0
    v, error, policy = np.empty(n), np.empty(n), np.empty(n, dtype=order.dtype)
    slack = 2 * rows.wobble * float(rows.reward_sizes().max()) if rows.wobble else 0.0
    r = rows.r.copy()  # writable like the rewards that stand in for it, so that the kernel has one type for both
    shared = count, starts, order, (*rows.pattern, rows.p), r, rows.roundoff, slack, v, error, policy
    if count == n:
        if topological.settle_alone.sized(steps)(0, *shared) < count:
            return Outcome(UNSETTLED)
    else:
        size = int(np.diff(starts).max())
        cells = min(rows.n_entries + 4 * n + (_PATIENT_CELLS if patient else 100_000), size * size)
        spare = _PATIENT_WORK if patient else min(_SPARE_WORK * rows.n_entries, _MOST_SPARE_WORK)
        place, rival, below = np.zeros_like(order), np.empty_like(order), np.empty(size)
        room = (
            np.empty((size, COLUMNS)), np.zeros(size), np.empty(size, dtype=np.int64),
            np.empty(size + 1, dtype=np.int64), np.empty(cells, dtype=rows.indices.dtype), np.empty(cells),
            np.array([float(spare)]),
        )  # fmt: skip
        scratch = rows.wobble, place, room, np.empty(rows.n_pairs), rival, below
        settle, reordered = topological.settle.sized(steps + patient * size**3 // 3), -1
        while component < count:
            component, status = settle(component, *shared, *scratch)
            if status == CROWDED and component != reordered:  # the model's own numbering may be banded
                order[starts[component] : starts[component + 1]][::-1].sort()
                reordered = component
            elif status != SOLVED:
                return Outcome(status)
    return Outcome(SOLVED, Answer(v, policy.astype(np.int64), float(error.max()), 1))
