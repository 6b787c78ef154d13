"""Optimal values as a linear program, solved by HiGHS. It proves nothing: the search checks the point that it gives."""

from __future__ import annotations

from typing import Any

import numpy as np

from sojourn.errors import AccuracyError
from sojourn.graph.reach import Graph
from sojourn.kernels.arrays import Floats, Mask, segment_sums
from sojourn.models.rows import Rows
from sojourn.solvers.absorbing import ends_of
from sojourn.solvers.arithmetic import Undecided

MOST_STATES = 100_000
MOST_TRANSITIONS = 5_000_000
TIME_LIMIT = 60.0  # seconds; HiGHS cannot be interrupted

_LOWEST_REWARD = -1e15  # after scaling; HiGHS refuses numbers that it takes for infinite
_ADVICE = "Use method='auto'."


def program_values(rows: Rows, gamma: float) -> Floats:
    """Minimise sum_s v(s) subject to v(s) >= r(s, a) + gamma sum_s' P(s' | s, a) v(s') for every pair.

    With gamma 1 the rows are as `solvers.absorbing` describes them, and v is 0 at the ends.
    """
    from scipy.optimize import linprog

    if rows.n_states > MOST_STATES or rows.n_entries > MOST_TRANSITIONS:
        raise AccuracyError(
            f"The linear program takes up to {MOST_STATES:,} states and {MOST_TRANSITIONS:,} transitions, and this "
            f"model has {rows.n_states:,} and {rows.n_entries:,}. {_ADVICE}"
        )
    live = ~ends_of(Graph(rows))
    v = np.zeros(rows.n_states)
    if not live.any():
        return v
    matrix, r, unit = _constraints(rows, gamma, live)
    if not unit < np.inf:
        raise Undecided("The values overflow float64 in the linear program. Give the rewards in larger units.")
    result = linprog(
        np.ones(matrix.shape[1]), matrix, -np.maximum(r / unit, _LOWEST_REWARD), bounds=(None, None),
        method="highs-ipm", options={"time_limit": TIME_LIMIT},
    )  # fmt: skip
    if result.status == 1:
        raise AccuracyError(f"HiGHS did not finish the linear program within {TIME_LIMIT:g} s. {_ADVICE}")
    if not result.success:
        raise Undecided(
            "HiGHS could not solve the linear program: gamma is too near 1, or some probability too near 0, "
            f"for its tolerances. {_ADVICE}"
        )
    v[live] = unit * result.x
    return v


def _constraints(rows: Rows, gamma: float, live: Mask) -> tuple[Any, Floats, float]:
    """A matrix and rewards for `matrix @ v[live] <= -r`, and the size of the rewards that matter.

    HiGHS drops small coefficients. So each row is divided by its diagonal, which is summed rather than subtracted
    from one: a state that is left once in 1e17 steps keeps its way out.
    """
    from scipy import sparse

    owner, entry_pairs = rows.pair_states(), rows.entry_pairs()
    away = np.where(rows.indices == owner[entry_pairs], 0.0, gamma * rows.p)
    diagonal = (1 - gamma) + segment_sums(away, rows.indptr)
    used = live[owner] & (diagonal > 0)  # without a discount, a loop that is not an end never beats leaving
    diagonal[~used] = 1
    shape = rows.n_pairs, rows.n_states
    moves = sparse.csr_array((away / diagonal[entry_pairs], rows.indices, rows.indptr), shape=shape)
    own = sparse.csr_array((np.ones(rows.n_pairs), owner, np.arange(rows.n_pairs + 1)), shape=shape)
    r = np.where(used, rows.r / diagonal, -np.inf)
    best = np.maximum.reduceat(r, rows.offsets[:-1])[live]
    unit = float(abs(best).max()) or 1.0
    return (moves - own)[used][:, live], r[used], unit
