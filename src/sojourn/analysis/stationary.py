"""The long-run share of time in each state."""

from __future__ import annotations

from typing import Any

import numpy as np

from sojourn.analysis.chains import Distribution, as_chain
from sojourn.errors import ModelError
from sojourn.graph.classes import Classes, classes_of, reachable
from sojourn.kernels.arrays import UNIT_ROUNDOFF, Floats
from sojourn.models.labels import listing
from sojourn.solvers.balance import Shares, class_shares
from sojourn.solvers.passage import visits


def stationary(model: Any, start: Any = None, *, policy: Any = None) -> Distribution:
    """The long-run share of time in each state: x = x P, summing to one. The chain may be periodic.

    With several recurrent classes the answer depends on `start`, a state or weights over states; the model's own
    start is used if it has one. An MDP needs a `policy`, in any form that `induce` takes.

    >>> stationary(sj.MarkovChain([[0.7, 0.3], [0.2, 0.8]], states=["dry", "wet"]))
    state  probability
    dry            0.4
    wet            0.6
    """
    model = as_chain(model, policy, "stationary")
    weights = model.start if start is None else model.start_weights(start)
    classes = classes_of(model.rows)
    closed = classes.closed.nonzero()[0]
    if len(closed) > 1:
        if weights is None:
            examples = listing(model.states.take(classes.firsts[closed[:6]]), len(closed))
            raise ModelError(
                f"The long run depends on the start: the chain has {len(closed):,} recurrent classes, those of "
                f"{examples}. Give start=, or read one distribution per class from structure(model).stationary."
            )
        closed = closed[reachable(model.rows, weights > 0)[classes.firsts[closed]]]
    shares = class_shares(classes, closed)
    if len(closed) > 1 and weights is not None:
        fates = _fates(classes, weights)
        error = 1.01 * (shares.error + fates.error)
        shares = Shares(shares.values * fates.values[classes.of_state], error, max(shares.method, fates.method))
    return Distribution(shares, model.states)


def _fates(classes: Classes, start: Floats) -> Shares:
    """The chance of ending up in each class."""
    chain = classes.chain
    before = visits(chain, ~classes.recurrent, start)
    arrivals = (start + before.values @ chain.matrix()) * classes.recurrent
    chances = np.bincount(classes.of_state, arrivals)
    error = before.error + chain.roundoff + (chain.n_entries + 3 * chain.n_states) * UNIT_ROUNDOFF
    return Shares(chances / chances.sum(), 2.1 * error, before.method)
