"""Confidence intervals for transition probabilities: Wilson's, widened where ids differ."""

from __future__ import annotations

import numpy as np
import scipy  # which loads its special functions only when they are used

from sojourn.estimation.intervals import ENOUGH, ratio, serial
from sojourn.estimation.log import Log
from sojourn.kernels import logs
from sojourn.kernels.arrays import Floats, Ints


def wilson(p: Floats, trials: Floats, z: Floats) -> tuple[Floats, Floats]:
    """Wilson's score interval, written so that it ends exactly at a share of 0 or 1.

    >>> [round(float(limit), 4) for limit in wilson(np.float64(0), 3, 1.959964)]
    [0.0, 0.5615]
    """
    pull = z**2 / trials
    reach = pull / 2 + np.sqrt(pull * p * (1 - p) + pull**2 / 4)
    return p * (p / (p + reach)), 1 - (1 - p) * ((1 - p) / (1 - p + reach))


class Proportions:
    def __init__(self, log: Log, level: float) -> None:
        pairs = log.pair_tally
        self._trials = ratio(pairs.mass**2, pairs.squared_mass)  # the count, or Kish's effective size under weights
        self._z = scipy.special.ndtri((1 + level) / 2)
        clustered = self._clustered_quantiles(log, level) if log.n_clusters >= 2 else 0.0
        self.lower, self.upper = wilson(log.probability, self._trials[log.pair], np.maximum(self._z, clustered))

    def _clustered_quantiles(self, log: Log, level: float) -> Floats:
        sums = log.summed(logs.count_products, log.clusters, len(log.pair_keys), size=len(log.keys))
        (squares, products), (totals, ids) = np.split(sums.T, [len(log.keys)], axis=1)
        p, pair = log.probability, log.pair
        scatter = np.maximum(squares - 2 * p * products + p**2 * totals[pair], 0)
        inflation = ratio(ids, ids - 1)[pair] * ratio(scatter, log.pair_tally.squared_mass[pair] * p * (1 - p))
        if log.n_ids < 2:  # the counts of a rare move are too lumpy to judge by
            judged = np.flatnonzero(self._trials[pair] * np.minimum(p, 1 - p) >= ENOUGH)
            dependent = judged[serial(inflation[judged], ids[pair[judged]])]
            inflation = np.where(np.isin(np.arange(len(p)), dependent), inflation, 0.0)
        freedom, which = np.unique(np.maximum(ids - 1, 1), return_inverse=True)
        return scipy.special.stdtrit(freedom, (1 + level) / 2)[which[pair]] * np.sqrt(inflation)

    def unseen_upper(self, pairs: Ints) -> Floats:
        """The upper limit of a move that these rows of the model never made."""
        return wilson(np.zeros(len(pairs)), self._trials[pairs], self._z)[1]
