"""The numerical questions that a solve asks, and their answers in floating point."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from functools import partial
from typing import Protocol

import numpy as np

from sojourn.backends.choice import open_backend
from sojourn.backends.protocol import Backend
from sojourn.errors import AccuracyError
from sojourn.kernels.arrays import Array, Floats, Ints, Mask, segment_argmax
from sojourn.models.numbers import Number
from sojourn.models.rows import Rows
from sojourn.solvers import discounted
from sojourn.solvers.absorbing import Absorbing
from sojourn.solvers.answer import Answer, Target
from sojourn.solvers.progress import Progress
from sojourn.solvers.refinement import Converge, refined

# Rewards this close, as a share of their size, may have been the same before they were rounded to binary.
INPUT_ROUNDING = 2.0**-49


class Undecided(AccuracyError):
    """Floating point cannot tell a sign that the answer depends on."""


@dataclass(frozen=True, eq=False)
class Gains:
    """Per component: the best reward per step is at most `high`, and `policy` earns at least `low`."""

    low: Array
    high: Array
    zero: Mask  # where it is known to be exactly 0
    policy: Ints


class Arithmetic(Protocol):
    """Rewards are maximised, and answers hold NumPy arrays. A bound may miss the target: the caller checks."""

    @property
    def decisive(self) -> bool:
        """Whether a sign left in doubt is the input's doing, not the arithmetic's."""

    @property
    def rounding(self) -> Number:
        """How far off an input reward may be, as a share of its size."""

    def discounted(self, rows: Rows, gamma: Number, target: Target) -> Answer: ...

    def absorbing(self, rows: Rows, target: Target) -> Answer:
        """Total reward of the best terminating policy, for rows as `solvers.absorbing` describes them."""

    def gains(self, rows: Rows, component: Ints, widths: bool) -> Gains:
        """For rows that are closed and communicating within each component. Signs suffice unless `widths`."""


def doubts(rows: Rows, rounding: Number) -> Array:
    """How far the rounding of the input may have moved each pair's reward. A reward of 0 is taken as meant."""
    return np.where(rows.r == 0, 0, rows.reward_sizes() * rounding)


@dataclass(frozen=True)
class Floating:
    """float64, refined where that is not enough."""

    method: str
    device: str
    progress: Progress
    decisive: bool = False
    rounding: Number = INPUT_ROUNDING
    guess: Floats | None = None  # of the maximised values, where a discounted search begins

    def discounted(self, rows: Rows, gamma: Number, target: Target) -> Answer:
        return self._run(rows, open_backend(rows, float(gamma), self.device), discounted.converge, target, self.guess)

    def absorbing(self, rows: Rows, target: Target) -> Answer:
        backend = open_backend(rows, 1.0, self.device)
        return self._run(rows, backend, Absorbing(rows, backend).converge, target)

    def _run(
        self, rows: Rows, backend: Backend, converge: Converge, target: Target, guess: Floats | None = None
    ) -> Answer:
        if self.method == "linear_program":
            from sojourn.solvers.linear_program import program_values

            guess = program_values(rows, backend.gamma)
        first = None if guess is None else partial(converge, guess=backend.upload(guess))
        slack = 2 * rows.wobble * float(rows.reward_sizes().max()) if rows.wobble else 0.0
        answer = refined(backend, converge, self.method, target, self.progress, slack, first)
        return replace(answer, values=backend.download(answer.values), policy=backend.download(answer.policy))

    def gains(self, rows: Rows, component: Ints, widths: bool) -> Gains:
        """The gain lies between the least and the greatest Th - h, for any h; discounted values make a good one."""
        count, owner = int(component.max()) + 1, rows.pair_states()
        low, high = np.full(count, -math.inf), np.full(count, math.inf)
        policy, doubt = rows.offsets[:-1].astype(np.int64), doubts(rows, self.rounding)
        for gamma in (1 - 1e-2, 1 - 1e-5, 1 - 1e-8, 1 - 1e-11):
            backend = open_backend(rows, gamma, self.device)
            h = backend.download(discounted.converge(backend, "auto", Target(), self.progress).values)
            change = rows.r + rows.expect(h) - h[owner]
            error = doubt + 1.01 * rows.roundoff * (abs(rows.r) + rows.expect(abs(h)) + abs(h)[owner])
            pairs = segment_argmax(change - error, rows.offsets)
            least = -_greatest(-(change - error)[pairs], component, count)
            policy = np.where((least > low)[component], pairs, policy)
            low, high = np.fmax(low, least), np.fmin(high, _greatest(change + error, component[owner], count))
            if ((low > 0) | (high < 0)).all() and (not widths or (high - low <= 1e-6 * abs(high)).all()):
                break
        return Gains(low, high, np.zeros(count, dtype=bool), policy)


def _greatest(values: Floats, groups: Ints, count: int) -> Floats:
    greatest = np.full(count, -math.inf)
    np.maximum.at(greatest, groups, values)
    return greatest
