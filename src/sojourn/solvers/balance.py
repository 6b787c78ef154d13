"""The stationary distribution of each closed class, every probability accurate relative to its own size."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import NoReturn

import numpy as np

from sojourn.errors import AccuracyError
from sojourn.graph.classes import Classes
from sojourn.kernels.arrays import UNIT_ROUNDOFF, Floats, Ints
from sojourn.kernels.flows import wander
from sojourn.kernels.readiness import compiling_pays
from sojourn.models.rows import Rows
from sojourn.solvers.answer import RELATIVE_TARGET
from sojourn.solvers.flows import Flows
from sojourn.solvers.progress import Progress
from sojourn.solvers.reduction import ONE_FRONT, Reduction, reduced, small_balance, sparsely_reduced, suits_dense
from sojourn.solvers.subchains import closed_part

LOOSEST = 1e-6  # the relative error up to which an iterated answer is accepted
UNDERFLOW = 1e-80  # what a probability may be off by besides

_FEW_CLASSES = 500  # beyond this, small classes are reduced together
_SMALL_CLASS = 200


@dataclass(frozen=True, eq=False)
class Shares:
    """Numbers that are not negative, each within the share `error` of itself, plus UNDERFLOW."""

    values: Floats
    error: float
    method: str = "elimination"

    @property
    def error_bound(self) -> float:
        return self.error * float(self.values.max(initial=0.0)) + UNDERFLOW if self.error else 0.0


def class_shares(classes: Classes, wanted: Ints) -> Shares:
    """A vector over all states that holds the stationary distribution of each wanted class."""
    if len(classes.closed) == 1 < classes.chain.n_states:
        return balanced(classes.chain)
    chain, sizes = classes.chain, classes.sizes[wanted]
    x, errors, methods = np.zeros(chain.n_states), [0.0], {"elimination"}
    x[classes.firsts[wanted[sizes == 1]]] = 1
    alone = wanted[sizes > 1]
    if len(small := wanted[(sizes > 1) & (sizes <= _SMALL_CLASS)]) > _FEW_CLASSES:
        states = np.flatnonzero(np.isin(classes.of_state, small))
        reduction = sparsely_reduced(closed_part(chain, states), None, False, math.inf)
        if reduction is not None and not reduction.underflowed:
            x[states] = _normalised(reduction, classes.of_state[states])
            errors.append(reduction.error)
            alone = wanted[sizes > _SMALL_CLASS]
    for number in alone.tolist():
        members = classes.members(number)
        shares = balanced(closed_part(chain, members))
        x[members] = shares.values
        errors.append(shares.error)
        methods.add(shares.method)
    return Shares(x, max(errors), max(methods))


def balanced(chain: Rows, last: int | None = None) -> Shares:
    """The stationary distribution of an irreducible chain. With `last`, underflow is harmless even beside its share."""
    n = chain.n_states
    if n <= ONE_FRONT and compiling_pays(0) and (found := small_balance(chain)):
        return Shares(*found)
    with np.errstate(all="ignore"):
        if suits_dense(chain):
            return _eliminated(chain, last) or _refuse_range()
        flows, x = Flows(chain), np.full(n, 1 / n)
        error = flows.error(x) if flows.quickly(x) else math.inf
        if error <= LOOSEST:
            return Shares(x, error, "iteration")
        if (shares := _eliminated(chain, last, x)) is not None:
            return shares
        with Progress() as progress:
            progress.show("Balancing the flows")
            for better in flows.improving(x, lambda coarse: balanced(coarse).values):
                if (latest := flows.error(better)) <= LOOSEST:
                    return Shares(better, latest, "iteration")
                error = min(error, latest)
    reached = f"a relative error of {error:.2g} was proven" if error < math.inf else "no bound could be proven"
    raise AccuracyError(
        f"A class of {n:,} states is too tangled to eliminate, and by iteration {reached}: it mixes too slowly, or "
        "some of its states are rarer than 1e-250. Merge or drop rare states, or use distribution for a finite time.",
        error,
    )


def _eliminated(chain: Rows, pinned: int | None, guess: Floats | None = None) -> Shares | None:
    """None if too much would fill in. Underflow is harmless when a likely state goes last, so try for one."""
    last = pinned
    if last is None and guess is not None:
        draws = np.random.default_rng(0).random(min(4 * chain.n_states, 500_000))
        last = wander.compiled(*chain.pattern[1:], chain.p, int(guess.argmax()), draws)
    tried: list[int | None] = []
    while last not in tried and len(tried) < 4:
        tried.append(last)
        if (reduction := reduced(chain, last)) is None:
            return None
        x = _normalised(reduction)
        if reduction.sound if pinned in (None, last) else not reduction.underflowed:
            error = reduction.error + chain.n_states * UNIT_ROUNDOFF
            del reduction
            if error * x.max() > RELATIVE_TARGET and compiling_pays(chain.n_entries):
                error = min(error, Flows(chain).error(x))
            return Shares(x, error)
        last = int(x.argmax()) if None in tried and pinned is None else None
    return _refuse_range()


def _refuse_range() -> NoReturn:
    raise AccuracyError(
        "Some parts of this chain take over 1e200 steps to reach each other, so float64 cannot tell how they share "
        "the time. Cut the links between them and give start=, or use distribution for a finite time."
    )


def _normalised(reduction: Reduction, groups: Ints | None = None) -> Floats:
    x, powers = reduction.weights()
    if groups is None:
        x = np.ldexp(x, np.maximum(powers - powers.max(), -2000).astype(np.int32))
        return x / x.sum()
    highest = np.full(groups.max() + 1, powers.min())
    np.maximum.at(highest, groups, powers)
    x = np.ldexp(x, np.maximum(powers - highest[groups], -2000).astype(np.int32))
    return x / np.bincount(groups, x)[groups]
