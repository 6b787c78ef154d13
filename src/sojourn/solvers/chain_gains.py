"""A chain's gains from its stationary distributions, which need no relative values and subtract nothing.

This serves chains with deep wells, whose relative values no floating-point number can hold closely enough.
"""

from __future__ import annotations

import numpy as np

from sojourn.graph.classes import classes_of
from sojourn.kernels.arrays import UNIT_ROUNDOFF
from sojourn.models.rows import Rows
from sojourn.solvers.answer import Answer
from sojourn.solvers.balance import UNDERFLOW, class_shares
from sojourn.solvers.passage import totals


def chain_gains(chain: Rows) -> Answer:
    classes = classes_of(chain)
    shares = class_shares(classes, np.flatnonzero(classes.closed))
    gain = np.bincount(classes.of_state, shares.values * chain.r)[classes.of_state]
    size = float(np.bincount(classes.of_state, shares.values * abs(chain.r)).max())
    error = (shares.error + chain.roundoff + chain.n_states * UNIT_ROUNDOFF) * size + UNDERFLOW * abs(chain.r).sum()
    if len(transient := np.flatnonzero(~classes.recurrent)):
        least = gain[classes.recurrent].min()
        pays = chain.expect(np.where(classes.recurrent, gain - least, 0.0))[transient]
        above, bound = totals(chain, transient, pays[:, None]) if pays.any() else (pays[:, None], 0.0)
        gain[transient] = least + above[:, 0]
        error += bound + 2 * chain.roundoff * size
    return Answer(gain, np.arange(chain.n_states), 1.01 * float(error), 1)
