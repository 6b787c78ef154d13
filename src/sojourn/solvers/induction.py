"""The loop of backward induction, and its bound."""

from __future__ import annotations

import math
from typing import Protocol

import numpy as np

from sojourn.backends.choice import gpu_if_faster, is_small, open_backend
from sojourn.backends.induction import Fill, filler
from sojourn.backends.protocol import Backend, Vector
from sojourn.errors import ModelError
from sojourn.kernels.arrays import UNIT_ROUNDOFF, Floats, largest_finite
from sojourn.models.finite import Model
from sojourn.models.layout import Layout
from sojourn.models.rows import Rows
from sojourn.solvers.optimum import OVERFLOW
from sojourn.solvers.progress import Progress
from sojourn.solvers.schedule import device_for

_STRIDE = 32  # steps for which the sum of the changes stands in for measuring |v|


class Stages(Protocol):
    """What is needed of a `Schedule`."""

    steps: int
    varies: bool
    first: Model

    def at(self, step: int) -> Model: ...


class Induction:
    """Fills `values` and `pairs`, with a row for each step or, without a `history`, just for step 0.

    A sweep adds its own rounding to gamma times the error so far. That holds for the optimum and the policy alike.
    """

    def __init__(self, schedule: Stages, final: Floats, history: bool, device: str) -> None:
        first, kept = schedule.first, schedule.steps + 1 if history else 1
        self._schedule, self._device, self._maximises = schedule, device, first.sense == "max"
        self.values = np.empty((kept, len(final)))
        self.values[-1] = final if self._maximises else -final
        kind = np.int64 if schedule.varies else first.rows.indptr.dtype
        self.pairs = np.empty((min(kept, schedule.steps), len(final)), dtype=kind)
        self._model: Model | None = None
        self._backend: Backend | None = None
        self._v: Vector = None
        self._fill: Fill | None = None

    @np.errstate(all="ignore")
    def run(self, progress: Progress) -> tuple[list[Layout], float]:
        """The layout of each kept step, or one for all, and the bound."""
        schedule, layouts = self._schedule, []
        self._forbids = bool(self._largest(not np.isfinite(self.values[-1]).all()))
        size, error, bound = self._largest(_largest_allowed(self.values[-1])), 0.0, 0.0
        stride = 1 if schedule.varies or self._forbids else _STRIDE
        for last in range(schedule.steps - 1, -1, -stride):
            steps = range(last, max(last - stride, -1), -1)
            if (model := schedule.at(last)) is not self._model:
                self._open(model)
            if self._forbids and not size + self._largest(largest_finite(model.rows.r)) < 1e308:
                raise ModelError(OVERFLOW)  # or it would pass for a forbidden state
            before, moved = size, self._sweep(steps, size)
            size = self._size()
            peak = max(before, size) if len(steps) == 1 else before + moved
            if not (size < math.inf and peak < math.inf):
                raise ModelError(OVERFLOW)
            # |r| + gamma P|v| is at most |Tv| + 2 |v| for a best action, and a worse one is further below than it errs.
            roundoff, gamma = 1.01 * self._roundoff, self._gamma
            rounding = len(steps) * (3 * roundoff * peak + (roundoff * 2**53 * 1e-323 if peak else 0.0) + self._slack)
            if steps[-1] < len(self.pairs):
                bound = max(bound, error + rounding)
                layouts += [model.layout] * schedule.varies
            error = (gamma ** len(steps) * error + rounding) * (1 + 8 * UNIT_ROUNDOFF)
            progress.show(f"Solving: {steps[-1]:,} steps to go")
        if not self._maximises:
            np.subtract(0, self.values, out=self.values)
        return layouts[::-1] or [schedule.first.layout], bound

    def _largest(self, own: float) -> float:
        """Of a number that each process has for its own states. Here, one has them all."""
        return own

    def _open(self, model: Model) -> None:
        rows = model.rows if self._maximises else model.rows.negated()
        first, self._model = self._model is None, model
        self._roundoff, self._slack = self._largest(rows.roundoff), self._largest(rows.slack)
        self._gamma = 1.0 if model.gamma is None else float(model.gamma)
        self._backend = self._open_backend(rows, self._gamma)
        if self._backend is None:  # without a history, two rows take turns
            self._table = self.values if len(self.values) > self._schedule.steps else np.repeat(self.values, 2, axis=0)
        elif first:
            self._v = self._backend.upload(self.values[-1])

    def _open_backend(self, rows: Rows, gamma: float) -> Backend | None:
        """None where a compiled loop fills the tables itself."""
        device, steps = self._device, self._schedule.steps
        plain = not (self._forbids or self._schedule.varies)
        if plain:  # else each new model would be uploaded, or -inf looked for on the host
            device = gpu_if_faster(rows, device, sweeps=steps, results=len(self.pairs))
        device = device_for(rows, steps, device)
        if plain and (device == "cpu" or (device == "auto" and not is_small(rows))):
            self._fill = filler(rows, gamma, steps)
        return open_backend(rows, gamma, device) if self._fill is None else None

    def _sweep(self, steps: range, size: float) -> float:
        """Returns a bound on how far any value moved on the way. `size` is the largest |value| before."""
        backend, moved = self._backend, 0.0
        if backend is None:
            assert self._fill is not None
            moved = self._fill(steps, self._table, self.pairs, size)
            self._v = self._table[steps[-1] % len(self._table)]
            if not steps[-1]:
                self.values[0] = self._v
            return moved
        for step in steps:
            sweep = backend.greedy(self._v if backend.gamma else None)  # 0 times -inf is 0 here
            self._v, moved = sweep.values, moved + max(-sweep.low, sweep.high)
            if step < len(self.pairs):
                self.values[step], self.pairs[step] = backend.download(sweep.values), backend.download(sweep.policy)
        return moved

    def _size(self) -> float:
        if self._backend is None:
            return max(-float(self._v.min()), float(self._v.max()))
        if self._forbids:
            return self._largest(_largest_allowed(self._backend.download(self._v)))
        low, high = self._backend.extremes(self._v)
        return max(-low, high)


def _largest_allowed(values: Floats) -> float:
    """The largest |value| of a state that is not forbidden."""
    return float(abs(values[values > -math.inf]).max(initial=0.0))
