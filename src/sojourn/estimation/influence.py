"""The transposed solves behind an interval: how much a surprise in each state moves a value."""

from __future__ import annotations

from functools import cached_property

import numpy as np

from sojourn.backends import linear
from sojourn.backends.choice import open_backend
from sojourn.backends.protocol import Backend, Effort
from sojourn.errors import AccuracyError
from sojourn.kernels.arrays import Floats, Mask
from sojourn.models.rows import Rows

FACTORISED_STATES = 2000  # up to here a factorisation is cheap whatever its fill
_RESIDUAL = 1e-9  # the share of the visits that may go unaccounted for


class Visits:
    """Expected discounted visits to the `live` states of a chain; the other states are treated as ends."""

    def __init__(self, rows: Rows, gamma: float, live: Mask) -> None:
        states = np.arange(rows.n_states)
        self._chain = rows.take(np.where(live, states, -1), moves=(states[~live], 0))
        self._gamma, self._live = gamma, live

    @cached_property
    def _backend(self) -> Backend:
        return open_backend(self._chain, self._gamma)

    def from_starts(self, starts: Floats) -> Floats:
        """Solve (I - gamma P)' x = start for each column of `starts`."""
        if self._chain.n_states <= FACTORISED_STATES:
            visits = linear.factorised(self._chain, self._gamma, starts, transpose=True)
        else:
            visits = np.column_stack([self._iterate(start) for start in starts.T])
        visits[~self._live] = 0
        if not np.isfinite(visits).all():
            raise self._failure()
        return visits

    def _iterate(self, start: Floats) -> Floats:
        """A Krylov method can break down on a single state's start, so check it, and correct it by other means."""
        backend, flows = self._backend, self._chain.matrix().T
        policy = backend.upload(np.arange(len(start)))
        visits, residual = np.zeros(len(start)), start * self._live
        efforts: tuple[Effort, ...] = ("full", "full", "full", "direct")
        for effort in efforts:
            tol = _RESIDUAL / len(start)
            step = backend.download(backend.evaluate(policy, backend.upload(residual), tol, True, effort))
            if np.isfinite(step).all():
                visits += step * self._live
            residual = (start - visits + self._gamma * (flows @ visits)) * self._live
            if abs(residual).sum() <= _RESIDUAL + self._chain.roundoff * abs(visits).sum():
                return visits
        raise self._failure()

    def _failure(self) -> AccuracyError:
        return AccuracyError(
            f"The interval cannot be computed: at gamma {self._gamma} the fitted chain is singular in float64. "
            "Use a smaller gamma."
        )
