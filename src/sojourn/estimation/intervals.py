"""Confidence intervals for values and mean rewards: the wider of a floored delta method and a clustered one."""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import scipy  # which loads its special functions only when they are used

from sojourn.estimation.influence import Visits
from sojourn.estimation.log import Log
from sojourn.graph.reach import Graph
from sojourn.kernels import logs
from sojourn.kernels.arrays import Array, Floats, Ints, Mask
from sojourn.models.finite import Model
from sojourn.models.results import digits

ENOUGH = 30  # transitions from a state, or ids
_BLOCK_CELLS = 1_000_000  # in one block of transposed solves
_TOGETHER = 64  # states: so few intervals cost little more than one
_LOPSIDED = 0.3  # a skew of the estimate that ids with normal effects seldom reach
_BY_CHANCE = 1e-4


def ratio(top: Array, bottom: Array) -> Floats:
    """0 where `bottom` is."""
    return np.divide(top, bottom, out=np.zeros(np.broadcast(top, bottom).shape), where=bottom != 0)


def unit_of(*sizes: Array) -> float:
    """A power of two near the largest size: in this unit, fourth powers neither overflow nor vanish."""
    largest = max(float(abs(each).max(initial=0.0)) for each in sizes)
    return math.ldexp(1.0, min(max(math.frexp(largest)[1], -1000), 1000))


def serial(inflation: Floats, blocks: Any) -> Mask:
    """Whether the blocks of a lone id vary by more than chance allows if the steps are those of a Markov chain."""
    freedom = np.maximum(blocks - 1, 1)
    return inflation * freedom > scipy.special.chdtri(freedom, _BY_CHANCE)


def _skew(variance: Floats, third: Floats) -> Floats:
    return ratio(third, variance * np.sqrt(variance))


def _margins(variance: Floats, skew: Floats, quantile: float) -> Floats:
    """How far an interval reaches below and above its estimate. It is stretched on the side of the skew."""
    stretch = skew * (2 * quantile**2 + 1) / 6
    return np.sqrt(variance) * (quantile + np.maximum([-stretch, stretch], 0))


@dataclass(frozen=True, eq=False)
class Spread:
    """For several estimates, the sums of the powers of what each transition, and each cluster, adds to the error."""

    squares: Floats
    floored: Floats
    cubes: Floats
    cluster_powers: Floats  # the second, third and fourth

    @property
    def dominated(self) -> Mask:
        """Whether the clusters differ, and fewer than ten hold most of the variance."""
        second, _, fourth = self.cluster_powers
        return (second**2 < 10 * fourth) & (second > 2 * self.squares)


class Residuals:
    """Sums of d = reward + ahead[move] - centre[pair] over the transitions of each row of a model, in `unit`s."""

    def __init__(self, log: Log, centre: Floats, ahead: Floats, level: float) -> None:
        self.log, self._level = log, level
        self.count = log.pair_tally.count
        self.unit = unit_of(centre, ahead, log.reward_range)
        self._centre = centre / self.unit
        self._terms = ahead - centre[log.pair], ratio(self.count, log.pair_tally.mass) / self.unit
        sums = log.summed(logs.residual_powers, log.clusters, *self._terms, size=len(centre))
        self._sum, self.squares, self.cubes, self._fourths = sums.T[:4]
        self.cluster_powers = sums.T[4:]  # the second, third and fourth of each cluster's own sum

    @cached_property
    def floored(self) -> Floats:
        """The unbiased sum of squares plus one pseudo-observation, which keeps a thin state from looking certain."""
        here, there = self.log.neighbours

        def near(terms: Floats) -> Floats:
            return np.bincount(here, terms, len(self.count)).astype(np.float64, copy=False)

        gap = self._centre[there] - self._centre[here]
        spread = self.squares[there] + 2 * gap * self._sum[there] + gap**2 * self.count[there]
        local = ratio(near(spread), near(self.count[there]))
        surprise = ratio(near(self._fourths[there]), near(self.squares[there]))
        overall = self.squares.sum() / max(self.count.sum(), 1)
        return self.count / np.maximum(self.count - 1, 1) * self.squares + np.maximum(local, surprise).clip(overall)

    def influence_powers(self, influence: Floats) -> Floats:
        """The sums over clusters of psi^2, psi^3 and psi^4, for each column."""
        log, width = self.log, influence.shape[1]
        if log.n_clusters < 2:
            return np.zeros((3, width))
        arguments = *self._terms, np.ascontiguousarray(influence)
        return log.summed(logs.influence_powers, log.clusters, *arguments, size=len(influence), width=1 + width // 4)

    def margins(self, spread: Spread) -> Floats:
        """The outermost of the floored and the clustered margins, in the units of the rewards."""
        p, ids, count = (1 + self._level) / 2, self.log.n_ids, self.log.n_clusters
        margins = _margins(spread.floored, _skew(spread.floored, spread.cubes), scipy.special.ndtri(p))
        if count < 2:
            return margins * self.unit
        second, third, fourth = spread.cluster_powers
        skew = _skew(second, third)
        variance = np.array([second, second])
        if ids >= ENOUGH:  # as with a thin state, allow for one more surprise, on the side where they came
            variance += ratio(fourth, second) * (spread.dominated & (np.array([-skew, skew]) > _LOPSIDED))
        if ids < 2:  # an estimate may rest on a few of the blocks, which shows as kurtosis
            variance *= serial(ratio(second, spread.squares), np.minimum(3 * ratio(second**2, fourth), count))
        clustered = _margins(variance * count / (count - 1), skew, scipy.special.stdtrit(count - 1, p))
        return np.maximum(margins, clustered) * self.unit


def reward_limits(log: Log, level: float) -> tuple[Floats, Floats]:
    """The interval of each row's mean reward: that of its value with gamma 0."""
    r = log.pair_tally.reward
    if log.known_rewards or not len(log.reward):
        return r, r
    d = Residuals(log, r, np.zeros(len(log.keys)), level)
    m = ratio(np.ones(len(r)), d.count)
    clustered = m ** np.array([[2], [3], [4]]) * d.cluster_powers
    below, above = d.margins(Spread(m**2 * d.squares, m**2 * d.floored, m**3 * d.cubes, clustered))
    return r - below, r + above


@dataclass(frozen=True)
class Interval:
    """An estimated `value`, and its `lower` and `upper` confidence limits."""

    value: float
    lower: float
    upper: float

    def __repr__(self) -> str:
        return f"Interval({', '.join(f'{name}={digits(each, most=6)}' for name, each in vars(self).items())})"


class ValueIntervals:
    """The intervals of a fitted reward process, each computed when it is first asked for."""

    def __init__(self, log: Log, model: Model, values: Floats, level: float) -> None:
        assert model.gamma is not None
        self._log, self._model, self._gamma, self._level = log, model, model.gamma, level
        self.values = values
        self._limits = np.full((2, len(values)), np.nan)
        self.dominated = np.zeros(len(values), dtype=bool)  # by a few ids, among the states computed so far

    @cached_property
    def endless(self) -> Mask:
        """With no discount, the states that may never reach a terminal one. They have no interval."""
        if self._gamma < 1:
            return np.zeros(len(self.values), dtype=bool)
        graph = Graph(self._model.rows)
        return graph.reaching(~graph.reaching(self._log.terminal))

    @cached_property
    def _residuals(self) -> Residuals:
        log, values = self._log.keeping(~self.endless[self._log.source]), np.where(self.endless, 0, self.values)
        return Residuals(log, values, self._gamma * values[log.target], self._level)

    @cached_property
    def _visits(self) -> Visits:
        return Visits(self._model.rows, self._gamma, ~(self.endless | self._log.terminal))

    def _margins(self, starts: Floats) -> tuple[Floats, Mask]:
        d = self._residuals
        m = ratio(self._visits.from_starts(starts), d.count[:, None])
        squared = m * m
        spread = Spread(d.squares @ squared, d.floored @ squared, d.cubes @ (squared * m), d.influence_powers(m))
        return d.margins(spread), spread.dominated & (d.log.n_ids > 1)

    def limits(self, positions: Ints) -> Floats:
        """The lower limits of these states, and their upper ones."""
        wanted = np.arange(len(self.values)) if len(self.values) <= _TOGETHER else positions
        new = wanted[np.isnan(self._limits[0, wanted])]
        self._limits[:, new[self.endless[new]]] = [[-math.inf], [math.inf]]
        new = new[~self.endless[new]]
        width = max(_BLOCK_CELLS // len(self.values), 1)
        for first in range(0, len(new), width):
            block = new[first : first + width]
            starts = np.zeros((len(self.values), len(block)))
            starts[block, np.arange(len(block))] = 1
            (below, above), self.dominated[block] = self._margins(starts)
            self._limits[:, block] = self.values[block] - below, self.values[block] + above
        return self._limits[:, positions]

    def of_cohort(self, weights: Floats) -> Interval:
        with np.errstate(invalid="ignore"):
            value = float(weights[weights > 0] @ self.values[weights > 0])
        if weights[self.endless].any():
            return Interval(value, -math.inf, math.inf)
        below, above = self._margins(weights[:, None])[0][:, 0].tolist()
        return Interval(value, value - below, value + above)
