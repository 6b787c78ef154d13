"""What a chain does before it leaves a set of states: the visits from one start, or totals from every start."""

from __future__ import annotations

import math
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
from sojourn.solvers.answer import Answer, Target
from sojourn.solvers.arithmetic import Floating
from sojourn.solvers.balance import LOOSEST, UNDERFLOW, Shares, balanced
from sojourn.solvers.flows import Flows, heaviest
from sojourn.solvers.progress import Progress
from sojourn.solvers.reduction import DenseReduction, Reduction, reduced
from sojourn.solvers.subchains import closed_part, with_exit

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

    A large reduction's own bound counts every rounding. Where it misses the target, the totals of the residuals
    correct the values and give a closer one.
    """
    v, policy = np.zeros(chain.n_states), np.arange(chain.n_states)
    if not len(states):
        return Answer(v, policy, 0.0, 0)
    passage = _Passage(with_exit(chain, states))
    found, bound = passage.totals(abs(chain.r[states, None]))
    v[states] = found[:, 0] if chain.r.min() >= 0 else 0 - found[:, 0]
    answer = Answer(v, policy, bound, 1)
    if target.met_by(answer) or chain.wobble:
        return answer
    residual, slack = open_backend(chain, 1.0).advantages(v, np.zeros(len(v)))
    if not slack + abs(residual).max() < 1e-3 * abs(chain.r).max():  # the values' own rounding drowns it
        return answer
    residual = residual[states]
    parts = np.maximum(residual, 0), np.maximum(-residual, 0), slack + 2 * chain.roundoff * abs(residual)
    found, bound = passage.totals(np.column_stack(parts))
    v[states] += found[:, 0] - found[:, 1]
    rounding = 4 * UNIT_ROUNDOFF * (abs(v).max() + found.max())
    return Answer(v, policy, float(1.01 * (3 * bound + found[:, 2].max() + rounding)), 2)


class _Passage:
    """A chain that stops in its last state. Once eliminated, it serves any further pays."""

    def __init__(self, stopping: Rows) -> None:
        self._stopping, self._last = stopping, stopping.n_states - 1
        self._reduction: Reduction | None = None

    @np.errstate(all="ignore")
    def totals(self, pays: Floats) -> tuple[Floats, float]:
        stopping, pays = self._stopping, np.vstack([pays, np.zeros(pays.shape[1])])
        if self._reduction is None and not (pays.shape[1] <= 3 and self._drifts()):
            quick = max(_QUICK_WORK * stopping.n_entries * pays.shape[1], _SLIGHT_WORK)
            self._reduction = reduced(stopping, self._last, True, quick)
        if self._reduction is None:
            with suppress(AccuracyError):
                values, bound = _iterated(stopping, pays)
                return values[:-1], bound
            self._reduction = reduced(stopping, self._last, True)
        values, bound = _eliminated(self._reduction, pays) if self._reduction else _through_traps(stopping, pays)
        return values[:-1], bound

    def _drifts(self) -> bool:
        """Whether walks from many states all end in a few times the width of a plane of this size."""
        chain, random = self._stopping, np.random.default_rng(0)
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
