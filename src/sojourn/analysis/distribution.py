"""Where a chain is after each step."""

from __future__ import annotations

from typing import Any

import numpy as np

from sojourn.analysis.chains import as_chain, check_fits, is_list
from sojourn.errors import AccuracyError, ModelError
from sojourn.kernels.arrays import UNIT_ROUNDOFF, Floats
from sojourn.models.labels import Labels
from sojourn.models.results import LabelledMatrix
from sojourn.models.rows import Rows
from sojourn.solvers.balance import LOOSEST
from sojourn.solvers.progress import Progress
from sojourn.solvers.reduction import DENSE_STATES
from sojourn.solvers.schedule import read_steps

_MOST_WORK = 2e11  # entries read
_STEP_COST = 3000  # of a step through Python, in entries
_BLAS_SPEED = 20  # multiplications in the time that a sparse entry takes


def distribution(model: Any, start: Any = None, steps: Any = None, *, policy: Any = None) -> LabelledMatrix:
    """The distribution start P^t for t = 0..steps, a row each; or only at the steps in a list.

    `start` is a state or weights over states, which are scaled to sum to one; by default it is the model's own.
    An MDP needs a `policy`, in any form that `induce` takes.

    >>> distribution(sj.MarkovChain([[0.5, 0.5], [0, 1]], states=["up", "down"]), "up", 2)
    step    up  down
    0        1     0
    1      0.5   0.5
    2     0.25  0.75
    """
    model = as_chain(model, policy, "distribution")
    x, chain = model.start_weights(start), model.rows
    times = _times(steps, model.n_states)
    trace = np.empty((len(times), model.n_states))
    stepping = max(times) * (chain.n_entries + _STEP_COST)
    squaring = max(times).bit_length() * (model.n_states**3 / _BLAS_SPEED + len(times) * (len(x) ** 2 + _STEP_COST))
    if model.n_states <= 2 * DENSE_STATES and squaring < stepping:
        bound = _by_squaring(chain, x, times, trace)
    elif stepping <= _MOST_WORK:
        bound = _by_steps(chain, x, times, trace)
    else:
        raise ModelError(
            f"{max(times):,} steps of a chain with {chain.n_entries:,} transitions would take too long. "
            "Give fewer steps, or use stationary(model, start) for the long run."
        )
    bound += (int(np.count_nonzero(x)) + 2) * UNIT_ROUNDOFF * float(trace.max())
    if not bound <= LOOSEST:
        raise AccuracyError(
            f"Over {max(times):,} steps, rounding could move a probability by {min(bound, 1):.2g}. "
            "Give fewer steps, or use stationary(model, start) for the long run.",
            bound,
        )
    return LabelledMatrix(trace, Labels(times, "step"), model.states, "probability", bound)


def _times(steps: Any, width: int) -> range | list[int]:
    remedy = "Give a list of only the steps that you need, such as steps=[10, 100]."
    if not is_list(steps):
        last = read_steps(steps)
        check_fits("The distribution at every step", last + 1, width, remedy)
        return range(last + 1)
    if isinstance(steps, range) and steps:  # len() overflows on a long one
        check_fits("The distribution at these steps", steps.index(steps[-1]) + 1, width, remedy)
    times = list(dict.fromkeys(read_steps(each) for each in steps))
    if not times:
        raise ModelError("steps is empty. Give a number of steps, or a list of them.")
    check_fits("The distribution at these steps", len(times), width, remedy)
    return times


def _by_steps(chain: Rows, x: Floats, times: range | list[int], trace: Floats) -> float:
    """Nothing is subtracted, so each step adds a few roundings to the relative error of every probability."""
    n = chain.n_states
    backwards = chain.matrix().T
    backwards = backwards.toarray() if n * n <= 4 * chain.n_entries + _STEP_COST else backwards
    now, order = 0, np.argsort(times)
    with Progress() as progress:
        for row in order.tolist():
            while now < times[row]:
                x, now = backwards @ x, now + 1
                if not now % 64:
                    progress.show(f"Step {now:,} of {times[order[-1]]:,}")
            trace[row] = x
    np.minimum(trace, 1, out=trace)
    per_step = chain.roundoff + (int(np.bincount(chain.indices).max()) + chain.longest) * UNIT_ROUNDOFF
    return float(np.expm1(now * per_step) * trace.max()) + now * chain.n_entries * 5e-324


def _by_squaring(chain: Rows, x: Floats, times: range | list[int], trace: Floats) -> float:
    """Errors are sums over a row. Squaring doubles one, less the share of it that the chain has forgotten."""
    rounding = 3 * (chain.n_states + 2) * UNIT_ROUNDOFF
    power, error, bound = chain.matrix().toarray(), chain.roundoff + rounding, 0.0
    trace[:] = x
    left = np.array(times, dtype=np.int64)
    while True:
        if (odd := left % 2 == 1).any():
            trace[odd] = trace[odd] @ power
            bound += (error + rounding) * (1 + bound)
        left //= 2
        if not left.any():
            np.minimum(trace, 1, out=trace)
            return bound
        remembered = 1 - float(power.min(axis=0).sum()) + 2 * rounding
        power = power @ power
        power /= power.sum(axis=1, keepdims=True)
        error = min(error * (1 + remembered) + 3 * rounding, 2.0)
