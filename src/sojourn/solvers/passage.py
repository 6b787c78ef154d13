"""What a chain does before it leaves a set of states: the visits from one start, or totals from every start."""

from __future__ import annotations

import math
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace

import numpy as np

from sojourn.backends.choice import open_backend
from sojourn.errors import AccuracyError
from sojourn.graph.classes import reachable
from sojourn.kernels.arrays import UNIT_ROUNDOFF, Floats, Ints, Mask
from sojourn.kernels.flows import wander
from sojourn.kernels.readiness import compiling_pays
from sojourn.models.rows import Rows
from sojourn.solvers.anchors import anchored_totals
from sojourn.solvers.answer import Answer, Target
from sojourn.solvers.arithmetic import Floating
from sojourn.solvers.balance import LOOSEST, UNDERFLOW, Shares, balanced
from sojourn.solvers.flows import Flows, heaviest
from sojourn.solvers.progress import Progress
from sojourn.solvers.reduction import ONE_FRONT, DenseReduction, Reduction, reduced
from sojourn.solvers.subchains import closed_part, residuals, with_exit

_QUICK_WORK = 6000  # multiplications per entry and column, up to which elimination comes before iteration
_SLIGHT_WORK = 2e9  # and in all, up to which it always does
_DRIFTING_STATES = 100_000  # from here on, a chain that heads for its exit is iterated: that takes far less memory
_WALKS = 100
_MOST_TRAPS = 50


def renewal(chain: Rows, inside: Mask, start: Floats, gamma: float = 1.0) -> tuple[Shares, float]:
    """The shares of time in a chain that starts afresh whenever it leaves `inside`, and the share spent doing that.

    Their ratios are the expected visits. `start` sums to one within `inside`, which the chain surely leaves.
    """
    states = np.flatnonzero(inside)
    renewing = with_exit(chain, states, gamma, start[states])
    seen = np.flatnonzero(reachable(renewing, np.arange(len(states) + 1) == len(states)))
    shares = balanced(closed_part(renewing, seen), len(seen) - 1)
    x = np.zeros(chain.n_states)
    x[states[seen[:-1]]] = shares.values[:-1]
    return Shares(x, shares.error, shares.method), float(shares.values[-1])


def visits(chain: Rows, inside: Mask, start: Floats, gamma: float = 1.0) -> Shares:
    """The expected discounted visits to each state before the chain leaves `inside`."""
    mass = float(start[inside].sum())
    if not mass:
        return Shares(np.zeros(chain.n_states), 0.0)
    shares, renewing = renewal(chain, inside, start / mass, gamma)
    if not renewing > 1e-200:
        raise _too_long()
    return Shares(shares.values * (mass / renewing), 2.1 * shares.error, shares.method)


def totals(chain: Rows, states: Ints, pays: Floats, gamma: float = 1.0) -> tuple[Floats, float]:
    """The expected discounted sum of each column of `pays` until the chain leaves `states`, and a bound.

    `pays` has a row for each of `states` and is not negative. It may have been rounded as a row of `p` is.
    """
    return _Passage(with_exit(chain, states, gamma)).totals(pays) if len(states) else (pays.copy(), 0.0)


def earnings(chain: Rows, states: Ints, target: Target) -> Answer:
    """The total of the chain's rewards until it leaves `states`. They have one sign there, and are 0 elsewhere.

    A large reduction's own bound counts every rounding. Where that misses the target, closer ones are sought.
    """
    values, policy = np.zeros(chain.n_states), np.arange(chain.n_states)
    if not len(states):
        return Answer(values, policy, 0.0, 0)
    with np.errstate(all="ignore"):
        estimates = _estimates(chain, states)
        values[states], bound = next(estimates)
        with suppress(AccuracyError, StopIteration):
            while not target.met_by(Answer(values, policy, bound, 1)):
                closer, closer_bound = next(estimates)
                if closer_bound < bound:
                    values[states], bound = closer, closer_bound
    return Answer(values, policy, bound, 1)


def _estimates(chain: Rows, states: Ints) -> Iterator[tuple[Floats, float]]:
    """The totals in `states` and a bound, from ever more work."""
    passage, pays, sign = _Passage(with_exit(chain, states)), abs(chain.r[states]), 1 if chain.r.min() >= 0 else -1
    found, bound = passage.totals(np.asarray(pays[:, None], float))
    v = np.zeros(chain.n_states)
    v[states] += sign * found[:, 0]
    yield v[states], bound
    if chain.wobble:  # the rows themselves are not known to twice the precision
        residual, slack = (each[states] for each in residuals(chain, chain.r, v))
    else:
        residual, most = open_backend(chain, 1.0).advantages(v, np.zeros(len(v)))
        residual, slack = residual[states], np.full(len(states), most)
    if (slack + abs(residual)).max() < 0.01 * pays.max():  # or else the values' own rounding drowns it
        parts = np.maximum(residual, 0), np.maximum(-residual, 0), slack + 2 * chain.roundoff * abs(residual)
        found, bound = passage.totals(np.column_stack(parts))
        rounding = 4 * UNIT_ROUNDOFF * (abs(v).max() + found.max())
        yield v[states] + (found[:, 0] - found[:, 1]), float(1.01 * (3 * bound + found[:, 2].max() + rounding))
    if passage.reduction is not None and len(states) > ONE_FRONT:
        stopping, steps = passage.stopping, passage.totals(np.ones((len(states), 1)))[0][:, 0]
        del passage
        for values, bound in anchored_totals(stopping, np.append(pays, 0), steps):
            yield sign * values[:-1] + 0.0, bound


class _Passage:
    """A chain that stops in its last state. Once eliminated, it serves any further pays."""

    def __init__(self, stopping: Rows) -> None:
        self.stopping, self._last = stopping, stopping.n_states - 1
        self.reduction: Reduction | None = None

    @np.errstate(all="ignore")
    def totals(self, pays: Floats) -> tuple[Floats, float]:
        stopping, pays = self.stopping, np.vstack([pays, np.zeros(pays.shape[1])])
        if self.reduction is None and not (pays.shape[1] <= 3 and self._drifts()):
            quick = max(_QUICK_WORK * stopping.n_entries * pays.shape[1], _SLIGHT_WORK)
            self.reduction = reduced(stopping, self._last, True, quick)
        if self.reduction is None:
            with suppress(AccuracyError):
                values, bound = _iterated(stopping, pays)
                return values[:-1], bound
            self.reduction = reduced(stopping, self._last, True)
        values, bound = _eliminated(self.reduction, pays) if self.reduction else _through_traps(stopping, pays)
        return values[:-1], bound

    def _drifts(self) -> bool:
        """Whether walks from many states all end in a few times the width of a plane of this size."""
        chain, random = self.stopping, np.random.default_rng(0)
        if chain.n_states < _DRIFTING_STATES:
            return False
        steps = 10 * math.isqrt(chain.n_states)
        starts = random.integers(chain.n_states, size=_WALKS).tolist()
        return all(
            wander.compiled(*chain.pattern[1:], chain.p, at, random.random(steps)) == self._last for at in starts
        )


def all_visits(chain: Rows, states: Ints, gamma: float = 1.0) -> tuple[Floats, float]:
    """The expected discounted visits from each of `states` to each before the chain leaves them, and a bound."""
    n = len(states)
    if not n:
        return np.empty((0, 0)), 0.0
    with np.errstate(all="ignore"):
        stopping = with_exit(chain, states, gamma)
        values, bound = _eliminated(reduced(stopping, n, True) or DenseReduction(stopping, n), np.eye(n + 1, n))
    return values[:-1], bound


def _eliminated(reduction: Reduction, pays: Floats) -> tuple[Floats, float]:
    if not reduction.sound:
        raise _too_long()
    values = reduction.totals(pays)
    if not (largest := float(values.max())) < math.inf:
        raise _too_long()
    return values, reduction.error * largest + UNDERFLOW * float(pays.max())


def _iterated(stopping: Rows, pays: Floats) -> tuple[Floats, float]:
    """By the general solver of total rewards, a column at a time."""
    values, bound = np.empty_like(pays), 0.0
    with Progress() as progress:
        for column in range(pays.shape[1]):
            rows = replace(stopping, r=pays[:, column].copy(), wobble=stopping.roundoff)
            answer = Floating("auto", "cpu" if compiling_pays(rows.n_entries) else "auto", progress).absorbing(
                rows, Target()
            )
            values[:, column], bound = np.maximum(answer.values, 0), max(bound, answer.error_bound)
            if not answer.error_bound <= LOOSEST * values[:, column].max():
                raise AccuracyError(
                    f"The {len(pays) - 1:,} transient states are too tangled to eliminate, and are left too slowly for "
                    "iteration to prove a bound. Merge some states, or use distribution for a finite time.",
                    answer.error_bound,
                )
    return values, bound + stopping.roundoff * float(values.max())


def _through_traps(stopping: Rows, pays: Floats) -> tuple[Floats, float]:
    """For sets that are left too rarely for any residual to show it.

    The visits from one state in each trap give its totals without a subtraction. With those states as further exits
    that pay their totals, nothing takes long any more.
    """
    n = stopping.n_states - 1
    inside, everywhere = np.arange(n + 1) < n, np.append(np.full(n, 1 / n), 0)
    shares, renewing = renewal(stopping, inside, everywhere)
    x = np.append(shares.values[:n], renewing)
    groups = Flows(with_exit(stopping, np.arange(n), 1.0, everywhere[:n])).groups(x)[:n]
    anchors = heaviest(x[:n], np.unique(groups, return_inverse=True)[1])
    anchors = np.sort(anchors[np.argsort(-x[anchors])[:_MOST_TRAPS]])
    pairs, pays, error = np.arange(n + 1), pays.copy(), 0.0
    known = np.empty((len(anchors), pays.shape[1]))
    for at, anchor in enumerate(anchors):
        seen = visits(stopping, inside, (pairs == anchor).astype(float))
        known[at], error = seen.values @ pays, max(error, seen.error + n * UNIT_ROUNDOFF)
    pairs[anchors], pays[anchors] = -1, known
    values, bound = _iterated(stopping.take(pairs, moves=(n, 0)), pays)
    return values, bound + error * float(known.max())


def _too_long() -> AccuracyError:
    return AccuracyError(
        "The chain is expected to take over 1e200 steps to leave its transient states, which float64 cannot follow. "
        "Treat the states that it lingers in as a closed class, or ask about a finite time with distribution."
    )
