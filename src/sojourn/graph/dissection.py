"""An order in which to eliminate the states of a sparse chain, so that little fills in."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from sojourn.kernels.arrays import Ints, unsigned
from sojourn.kernels.dissection import dissect
from sojourn.models.rows import Rows

_HUB = 20  # times the mean number of neighbours
_MOST_HUBS = 300


@dataclass(frozen=True, eq=False)
class Dissection:
    """Block b is `order[starts[b]:starts[b + 1]]`. It comes after its descendants, which begin at `lows[b]`."""

    order: Ints
    position: Ints
    starts: Ints
    lows: Ints


def dissection(chain: Rows, last: int | None, widest: int) -> Dissection | None:
    """None if some block would have over `widest` states. Hubs, which would bring everything close, go last."""
    from scipy import sparse

    n = chain.n_states
    pattern = sparse.csr_array((np.ones(chain.n_entries, dtype=bool), chain.indices, chain.indptr), shape=(n, n))
    pattern = pattern + pattern.T
    degrees = np.diff(pattern.indptr)
    hubs = np.flatnonzero(degrees > _HUB * degrees.mean())
    hubs = hubs[np.argsort(degrees[hubs])[-_MOST_HUBS:]]
    if last is not None:
        hubs = np.append(hubs[hubs != last], last)
    order = np.append(np.delete(np.arange(n), hubs), hubs).astype(np.uint32)
    position, lows, count = np.empty_like(order), np.full(n, -1), n - len(hubs)
    position[order] = np.arange(n)
    if not dissect.compiled(unsigned(pattern.indptr), unsigned(pattern.indices), order, position, count, widest, lows):
        return None
    lows[count : count + 1] = 0
    starts = np.flatnonzero(lows >= 0)
    return Dissection(order, position, np.append(starts, n), lows[starts])
