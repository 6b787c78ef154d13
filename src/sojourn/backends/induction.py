"""Backward induction written straight into its results, where a backend's copies would cost as much as its sweeps."""

from __future__ import annotations

from functools import partial

from sojourn.backends.chain import Chains
from sojourn.backends.cpu import CpuBackend
from sojourn.backends.parts import Parts
from sojourn.backends.protocol import Backend
from sojourn.backends.sweeps import Sweeper, sweeper_for
from sojourn.kernels import bellman
from sojourn.kernels.arrays import Floats, Ints, unsigned

_CHEAP_SWEEP = 20_000  # entries, below which skipping or sharing rows saves less than it costs


class InPlace:
    """Greedy sweeps from each row of a table of values into the row before."""

    def __init__(self, backend: CpuBackend, parts: Parts) -> None:
        rows = backend.rows
        self._parts = parts
        self._model = *rows.pattern, rows.p, rows.ordered, rows.r, backend.gamma

    @classmethod
    def attempt(cls, backend: Backend) -> InPlace | None:
        """None unless the backend is the compiled one, and has no better sweep than the plain one."""
        if type(backend) is not CpuBackend:
            return None
        rows = backend.rows
        parts = Parts(rows.indptr.take(rows.offsets))
        plain = rows.n_entries <= _CHEAP_SWEEP or type(sweeper_for(rows, backend.gamma, parts, Chains(rows))) is Sweeper
        return cls(backend, parts) if plain else None

    def fill(self, steps: range, values: Floats, pairs: Ints) -> float:
        """Returns the sum over the steps of the largest change in any value."""
        greedy, pairs, moved = bellman.greedy.compiled, unsigned(pairs), 0.0
        if len(self._parts.ranges) == 1:
            sweep = partial(greedy, *self._parts.ranges[0], *self._model)
        else:
            sweep = partial(self._parts.extremes, greedy, *self._model)
        v = values[steps[0] + 1]
        for step in steps:
            low, high = sweep(v, v := values[step], pairs[step])
            moved += high if high > -low else -low
        return moved
