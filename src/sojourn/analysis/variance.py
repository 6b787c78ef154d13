"""The variance of the return."""

from __future__ import annotations

import contextlib
import math
from typing import Any

import numpy as np

from sojourn.analysis.chains import as_chain
from sojourn.errors import AccuracyError, ModelError
from sojourn.graph.classes import classes_of
from sojourn.graph.reach import Graph
from sojourn.kernels.arrays import UNIT_ROUNDOFF, Floats, Mask
from sojourn.models.finite import Model
from sojourn.models.results import LabelledVector
from sojourn.models.rows import Rows
from sojourn.solvers.answer import RELATIVE_TARGET
from sojourn.solvers.balance import LOOSEST
from sojourn.solvers.optimum import Problem, optimise
from sojourn.solvers.passage import totals
from sojourn.solvers.verbs import discount_of

_ELIMINATED_STATES = 200  # beyond this, a discounted sum is quicker by iteration
_REFUSED = 1e-4  # a bound beyond this share of the largest variance
_LEAST_REWARD = 1e-120  # below this, the squares of rounding errors underflow
_MEAN_TARGET = 1e-14  # of the largest value: the variance rests on differences between values


class Variance(LabelledVector):
    """The variance of the return from each state, with its `mean` and its standard deviation `sd`."""

    def __init__(self, values: Floats, error_bound: float, mean: LabelledVector) -> None:
        super().__init__(values, mean.labels, "variance", error_bound)
        self.mean = mean

    @property
    def sd(self) -> LabelledVector:
        """The standard deviation of the return."""
        roots = np.sqrt(self.values)
        finite = roots[np.isfinite(roots)]
        bound = self.error_bound / max(finite.min(initial=math.inf), math.sqrt(self.error_bound), 1e-300)
        return LabelledVector(
            roots, self.labels, "sd", float(bound + 4 * UNIT_ROUNDOFF * (finite.max(initial=0) + bound))
        )


def return_variance(mrp: Any, *, policy: Any = None) -> Variance:
    """The variance of the discounted return from each state, with transition rewards and `reward_sd` counted.

    It solves w = E[(reward + gamma v' - v)^2] + reward_sd^2 + gamma^2 P w, which subtracts no squares.
    An MDP needs a `policy`, in any form that `induce` takes.

    >>> flips = sj.MRP({"toss": {"toss": 0.5, "done": 0.5}}, r=[1, 0], gamma=1, terminal=["done"])
    >>> round(return_variance(flips)["toss"], 9)
    2.0
    """
    gamma = float(discount_of(mrp))
    model = as_chain(mrp, policy, "return_variance")
    chain = model.rows
    if 0 < (size := max(float(abs(chain.entry_rewards()).max()), model.reward_sd)) < _LEAST_REWARD:
        raise ModelError(
            f"No reward exceeds {size:.2g}, so the variance underflows float64. Give them in smaller units."
        )
    live = np.ones(chain.n_states, dtype=bool) if gamma < 1 else _transient(model)
    noisy = np.full(chain.n_states, model.reward_sd > 0)
    noisy[model.terminal_positions] = live[model.terminal_positions] = False
    with np.errstate(over="ignore", invalid="ignore"):
        noise = noisy * np.float64(model.reward_sd) ** 2
        v, v_bound = _mean(chain, gamma, live)
        spread, doubt = _surprises(chain, gamma, v, v_bound)
        w, bound = _squares(chain, gamma, live, spread + noise, doubt)
        unseen = (RELATIVE_TARGET * abs(v).max()) ** 2  # a spread too small to show beside the mean
        if bound > LOOSEST * w.max() + unseen:
            w, bound = min((w, bound), _by_moments(chain, gamma, live, noise, v, v_bound), key=lambda found: found[1])
    if not bound <= _REFUSED * w.max() + unseen:
        raise AccuracyError(
            f"A variance of up to {w.max():.2g} could be proven only to within {bound:.2g}: the horizon is so long "
            "that rounding hides the differences between values. Give a lower gamma.",
            bound,
        )
    if (endless := noisy & ~live).any():
        w[Graph(chain).reaching(endless)] = math.inf
    return Variance(w, bound, LabelledVector(v, model.states, "mean", v_bound))


def _squares(chain: Rows, gamma: float, live: Mask, pays: Floats, doubt: Floats) -> tuple[Floats, float]:
    """The sum of `pays` under the discount gamma^2, where each may be off by its `doubt`."""
    if not np.isfinite(pays + doubt).all():
        raise ModelError("The variance overflows float64. Give the rewards in larger units.")
    w, bound = _summed(chain, gamma * gamma, live, pays)
    if gamma < 1:  # gamma^2 was rounded
        doubt = doubt + UNIT_ROUNDOFF * (chain.expect(w) + bound)
    doubt = doubt + 4 * UNIT_ROUNDOFF * pays
    enough = RELATIVE_TARGET / 3 * w.max() if chain.n_states > _ELIMINATED_STATES else 0.0  # to spare another solve
    if gamma < 1 and (most := float(doubt.max()) / (1 - gamma * gamma)) <= enough:
        return w, bound + 2 * most
    missed, missed_bound = _summed(chain, gamma * gamma, live, doubt)
    return w, bound + (2 if gamma < 1 else 1.01) * (float(missed.max()) + missed_bound)


def _by_moments(
    chain: Rows, gamma: float, live: Mask, noise: Floats, v: Floats, v_bound: float
) -> tuple[Floats, float]:
    """The second moment less the squared mean. Where a rare end makes both huge, this is the more accurate way."""
    rewards, there = chain.entry_rewards(), v[chain.indices]
    terms = rewards * (rewards + 2 * gamma * there)
    doubts = abs(rewards) * (2 * v_bound + 2 * chain.roundoff * (abs(rewards) + 2 * abs(there)))
    pays, doubt = (np.add.reduceat(chain.p * each, chain.indptr[:-1]) for each in (terms, doubts))
    gains, gain_bound = _squares(chain, gamma, live, np.maximum(pays, 0) + noise, doubt)
    losses, loss_bound = _squares(chain, gamma, live, np.maximum(-pays, 0), 0 * doubt)
    rounding = 4 * UNIT_ROUNDOFF * float((gains + losses + v * v).max())
    bound = gain_bound + loss_bound + v_bound * (2 * float(abs(v).max()) + v_bound) + rounding
    return np.maximum(gains - losses - v * v, 0), bound


def _transient(model: Model) -> Mask:
    chain = model.rows
    recurrent = classes_of(chain).recurrent
    for state in np.flatnonzero(recurrent & (chain.reward_sizes() > 0))[:1]:
        raise ModelError(
            f"State {model.states[state]!r} is returned to for ever and pays a reward, so with gamma 1 the return has "
            "no limit and no variance. Give a gamma below 1, or make the process end with terminal=."
        )
    return ~recurrent


def _summed(chain: Rows, gamma: float, live: Mask, pays: Floats) -> tuple[Floats, float]:
    states, values = np.flatnonzero(live), np.zeros(len(live))
    if gamma < 1 and chain.n_states > _ELIMINATED_STATES:
        answer = optimise(Problem(chain.with_rewards(pays * live), gamma))
        return np.maximum(answer.values, 0) * live, answer.error_bound
    found, bound = totals(chain, states, pays[states, None], gamma)
    values[states] = found[:, 0]
    return values, bound


def _mean(chain: Rows, gamma: float, live: Mask) -> tuple[Floats, float]:
    problem = Problem(chain, gamma)
    try:
        answer = optimise(problem)
    except AccuracyError:  # it ends too rarely for a residual to show
        (gains, gain_bound), (losses, loss_bound) = (
            _summed(chain, gamma, live, np.maximum(sign * chain.r, 0)) for sign in (1, -1)
        )
        return gains - losses, gain_bound + loss_bound + chain.roundoff * float((gains + losses).max())
    tol = _MEAN_TARGET * float(abs(answer.values).max())
    if chain.n_states > _ELIMINATED_STATES:  # no closer than the variance needs
        spread = float(_surprises(chain, gamma, answer.values, 0.0)[0].max())
        tol = max(tol, RELATIVE_TARGET / 16 * (1 - gamma * gamma) * math.sqrt(spread))
    if 0 < tol < answer.error_bound:
        with contextlib.suppress(AccuracyError):
            answer = optimise(Problem(chain, gamma, guess=answer.values), tol)
    return answer.values * live, answer.error_bound


def _surprises(chain: Rows, gamma: float, v: Floats, v_bound: float) -> tuple[Floats, Floats]:
    """The mean square of reward + gamma v' - v in each state, and how far off that may be."""
    owner, rewards = chain.entry_pairs(), chain.entry_rewards()
    here, there = v[owner], v[chain.indices]
    step, fading = there - here, (1 - gamma) * there
    surprise = rewards + step - fading
    off = np.where(chain.indices == owner, 1 - gamma, 2) * v_bound  # on a loop, the error of v all but cancels
    off += 4 * UNIT_ROUNDOFF * (abs(rewards) + abs(step) + abs(fading))
    spread = np.add.reduceat(chain.p * surprise**2, chain.indptr[:-1])
    doubt = np.add.reduceat(chain.p * off * (2 * abs(surprise) + off), chain.indptr[:-1])
    return spread, doubt + 2 * chain.roundoff * spread
