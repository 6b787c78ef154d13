"""Checks of what the intervals assume: enough data, the Markov property, a steady process and alike ids."""

from __future__ import annotations

import math
from collections.abc import Iterator

import numpy as np
import scipy  # which loads its special functions only when they are used

from sojourn.estimation.findings import Finding
from sojourn.estimation.intervals import ENOUGH, ratio, unit_of
from sojourn.estimation.log import Log
from sojourn.kernels import logs
from sojourn.kernels.arrays import Array, Floats
from sojourn.kernels.readiness import runner
from sojourn.solvers.solution import Solution

_FEWEST = 8  # transitions from a state that takes part in a test
_FLAG_BELOW = 0.01
_ROUNDING = 1e-10  # below this share of its size, a quantity does not vary

_MESSAGES = {
    "order": "What happens next depends on the previous step, not only on the state ({}). "
    "Put more of the history into the state.",
    "time": "The process changes over time ({}). The values average over the period; fit its parts separately.",
    "heterogeneity": "Ids differ in ways that the state does not show ({}). The values may then be far from the "
    "population's mean return, and no interval repairs this. Fit each kind of id separately, or add it to the state.",
}


def size_findings(log: Log) -> Iterator[Finding]:
    count = np.bincount(log.source, log.tally.count, len(log.states))
    if len(thin := np.flatnonzero((count > 0) & (count < ENOUGH))):
        message = f"These states were left fewer than {ENOUGH} times, so their intervals are rough"
        yield Finding.about("thin_state", message, log.states, thin)
    if 2 <= log.n_ids < ENOUGH:
        yield Finding(
            "few_ids",
            f"Only {log.n_ids} ids have transitions. The intervals are wide because alike and unlike ids cannot be "
            "told apart, and they miss any kind of id that the log lacks.",
        )


def score_findings(log: Log, solution: Solution) -> Iterator[Finding]:
    """Score tests of whether the previous step, the time or the id's own past predicts a transition's residual."""
    finite = np.isfinite(solution.values)
    values = np.where(finite, solution.values, 0)
    log = log.keeping(finite[log.source] & finite[log.target])
    if len(log.repeats) or not len(log.keys):
        return
    for code, (score, spread, count) in zip(_MESSAGES, _scores(log, values, solution.model.gamma or 0), strict=True):
        statistic, rank = _quadratic_form(score, spread)
        if rank == 0 or (code == "heterogeneity" and log.n_ids < 2):
            continue
        one_sided = scipy.special.ndtr(-math.copysign(math.sqrt(statistic), score[0]))
        p = float(one_sided if code == "heterogeneity" else scipy.special.chdtrc(rank, statistic))
        if p < _FLAG_BELOW:
            effect = math.sqrt(statistic / count)
            evidence = f"{f'p = {p:.2g}' if p > 1e-16 else 'p < 1e-16'}, effect size {effect:.2g}"
            yield Finding(code, _MESSAGES[code].format(evidence), (), p, effect)


def _times(log: Log) -> Array:
    """The time of each row; without times, its place among its id's rows."""
    if log.time is not None:
        return log.time
    return np.arange(len(log.move), dtype=log.starts.dtype) - np.repeat(log.starts[:-1], np.diff(log.starts))


def _scores(log: Log, values: Floats, gamma: float) -> Iterator[tuple[Floats, Floats, float]]:
    """U, B and the number of transitions of each test, without the covariates that never vary within a state."""
    ahead = log.tally.reward + gamma * values[log.target]
    shift = gamma * values[log.target] - np.bincount(log.pair, log.probability * ahead)[log.pair]
    time = _times(log)
    cuts = np.quantile(time[log.move >= 0], [0.25, 0.5, 0.75], method="lower", overwrite_input=True).astype(float)
    scale = 1 / unit_of(values, log.reward_range)
    middle = runner(logs.middle_rows, len(log.move))(log.move, log.pair, log.pair_tally.count)
    covariates = logs.Covariates(time, cuts, log.source, log.target, shift, values, middle, scale)

    def sums(means: Floats) -> Floats:
        return log.summed(logs.score_sums, log.starts, covariates, means, size=2 * len(middle), width=3)

    halves = sums(np.empty((0, 3, 6))).reshape(-1, 2, 3, 6)
    means = _centres(halves)
    totals = halves.sum(axis=1) * (means[:, 0, :, :1] > 0)
    for test, table in enumerate(sums(means.reshape(-1, 3, 6))):
        count, spread = totals[:, test, 0], table[:3] + np.tril(table[:3], -1).T
        noisy = count @ means[:, 0, test, 2] > _ROUNDING * totals[:, test, 2].sum() + 1e-26 * count.sum()
        varies = noisy & (spread.diagonal() > _ROUNDING**2 * table[4])
        yield table[3, varies], spread[np.ix_(varies, varies)], float(count.sum())


def _centres(halves: Floats) -> Floats:
    """The `means` of `score_sums`, from its totals by state, half, test and quantity.

    A state's mean of a covariate takes in later visits, which earlier residuals have shaped. Centring on it biases U by
    a constant per state, enough to flag any log with hundreds of states. Centring each half on its own mean doubles
    that bias, so twice the first centre less the second has none.
    """
    totals = halves.sum(axis=1, keepdims=True)
    count = totals[..., 0]
    means = np.repeat(ratio(totals, totals[..., :1]), 2, axis=1)
    means[..., 0] = ratio(count, count - 1) * (count >= _FEWEST)
    means[..., 2] = np.maximum(means[..., 2] - means[..., 1] ** 2, 0)
    means[..., 3:] += means[..., 3:] - ratio(halves[..., 3:], halves[..., :1])
    return means


def _quadratic_form(score: Floats, spread: Floats) -> tuple[float, int]:
    """U' B^+ U and the rank of B, which is judged at unit diagonal."""
    size = np.sqrt(spread.diagonal())
    variances, axes = np.linalg.eigh(spread / np.outer(size, size))
    real = variances > _ROUNDING
    return float(((score / size @ axes[:, real]) ** 2 / variances[real]).sum()), int(real.sum())
