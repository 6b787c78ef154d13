"""A close bound on the totals of a large chain that lingers in wells for too long for any residual to show its error.

With one state of each well as an anchor, at which the chain stops too, nothing takes long. Residuals then bound what
is earned until an anchor, and each chance of reaching one, relative to its own size. The small chain between the
anchors is reduced without a subtraction, so it keeps that accuracy.
"""

from __future__ import annotations

import math
from collections.abc import Iterator

import numpy as np

from sojourn.kernels.arrays import UNIT_ROUNDOFF, Floats, Ints
from sojourn.kernels.flows import wander
from sojourn.models.rows import Rows
from sojourn.solvers.reduction import LONGEST_WAIT, DenseReduction, Reduction, reduced
from sojourn.solvers.subchains import chain_rows, residuals

_MOST_ANCHORS = 8  # each takes another elimination
_WALK = 500_000  # steps
_NEGLIGIBLE = 1e-250  # a chance that makes no difference within the longest wait
_UNDERFLOW = 1e-285  # of the largest value: what underflow may hide in one residual
_EXIT, _PAID, _STEPS = -3, -2, -1  # the columns after those of the anchors


def anchored_totals(stopping: Rows, pays: Floats, steps: Floats) -> Iterator[tuple[Floats, float]]:
    """The totals of `pays` until the last state and their bound, with ever more anchors. `steps` are roughly known."""
    n, anchors = stopping.n_states, np.empty(0, dtype=np.int64)
    random = np.random.default_rng(0)
    for _ in range(_MOST_ANCHORS):
        pairs = np.arange(n)
        pairs[anchors] = -1
        cut = stopping.take(pairs, moves=(n - 1, 0))
        deepest = wander.compiled(*cut.pattern[1:], cut.p, int(steps.argmax()), random.random(_WALK))
        if deepest == n - 1:
            return
        anchors, pairs[deepest] = np.append(anchors, deepest), -1
        cut = stopping.take(pairs, moves=(n - 1, 0))
        if (reduction := reduced(cut, n - 1, True)) is None or not reduction.sound:
            return
        x, errors = _until_anchors(cut, reduction, anchors, pays)
        steps = x[:, _STEPS]
        del cut, reduction
        yield _joined(stopping.take(anchors), pays[anchors], x, errors)


def _until_anchors(cut: Rows, reduction: Reduction, anchors: Ints, pays: Floats) -> tuple[Floats, Floats]:
    """From each state: the chance of each anchor and of the exit, what is paid, the steps; and the errors of those."""
    n, count = cut.n_states, len(anchors)
    columns = np.zeros((n, count + 3))
    columns[:, _EXIT], columns[:, _PAID], columns[:, _STEPS] = cut.expect(1.0 * (np.arange(n) == n - 1)), pays, 1
    columns[anchors] = columns[-1] = 0
    columns[anchors, np.arange(count)] = 1
    x = reduction.totals(columns)
    for values, column in zip(x.T, columns.T, strict=True):
        residual, noise = residuals(cut, column, values)
        column[:] = abs(residual) + noise + _UNDERFLOW * max(values.max(), 1.0)
    errors = reduction.totals(columns) * (1.01 + 2 * reduction.error)
    x[-1, _EXIT] = 1
    return x, errors


def _joined(leaving: Rows, pays: Floats, x: Floats, errors: Floats) -> tuple[Floats, float]:
    """`leaving` has the anchors' own rows, and `pays` what they pay."""
    count = len(pays)
    onward, doubts = (
        np.add.reduceat(leaving.p[:, None] * each[leaving.indices], leaving.indptr[:-1]) for each in (x, errors)
    )
    onward[:, _PAID] += pays
    doubts += leaving.roundoff * onward
    wobble = 1.01 * float((doubts / (onward + _NEGLIGIBLE))[:, :_PAID].max())
    if not wobble < 1e-3:
        return x[:, _PAID], math.inf
    size = count + 1
    p = np.vstack([onward[:, :_PAID], np.eye(size)[-1]]).ravel()
    between = DenseReduction(chain_rows(size * np.arange(size + 1), np.tile(np.arange(size), size), p, wobble), count)
    columns = np.column_stack([onward[:, _PAID], doubts[:, _PAID], np.ones(count)])
    totals, inherited, waits = between.totals(np.vstack([columns, np.zeros(3)]))[:-1].T
    values = x[:, _PAID] + x[:, :count] @ totals
    missed = between.error * totals + (1 + between.error) * inherited
    bound = errors[:, _PAID] + errors[:, :count] @ (totals + missed) + x[:, :count] @ missed
    bound += (count + 2) * UNIT_ROUNDOFF * values
    return values, 1.01 * float(bound.max()) if waits.max() < LONGEST_WAIT else math.inf
