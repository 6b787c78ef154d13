"""The numerical questions that a solve asks, and their answers in floating point."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import partial
from typing import Protocol

import numpy as np

from sojourn.backends.choice import gpu_if_faster, open_backend
from sojourn.backends.protocol import Backend
from sojourn.errors import AccuracyError
from sojourn.kernels.arrays import Array, Floats, Ints, Mask
from sojourn.models.numbers import Number
from sojourn.models.rows import Rows
from sojourn.solvers import discounted
from sojourn.solvers.absorbing import Absorbing
from sojourn.solvers.answer import Answer, Target
from sojourn.solvers.potential import Width, bracket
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
    iterations: int = 1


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

    def gains(self, rows: Rows, component: Ints, width: Width) -> Gains:
        """For rows that are closed and communicating within each component. `width` is close enough."""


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
    hasty: bool = False  # whether a search for total reward may raise `Wandering`

    def discounted(self, rows: Rows, gamma: Number, target: Target) -> Answer:
        return self._run(rows, self._open(rows, float(gamma)), discounted.converge, target, self.guess)

    def absorbing(self, rows: Rows, target: Target) -> Answer:
        backend = self._open(rows, 1.0)
        return self._run(rows, backend, Absorbing(rows, backend, self.hasty).converge, target)

    def _open(self, rows: Rows, gamma: float) -> Backend:
        serial = self.method in ("direct", "gauss_seidel", "linear_program")  # a card would leave these to the host
        return open_backend(rows, gamma, self.device if serial else gpu_if_faster(rows, self.device))

    def _run(
        self, rows: Rows, backend: Backend, converge: Converge, target: Target, guess: Floats | None = None
    ) -> Answer:
        if self.method == "linear_program":
            from sojourn.solvers.linear_program import program_values

            guess = program_values(rows, backend.gamma)
        first = None if guess is None else partial(converge, guess=backend.upload(guess))
        slack = rows.slack
        answer = refined(backend, converge, self.method, target, self.progress, slack, first)
        return replace(answer, values=backend.download(answer.values), policy=backend.download(answer.policy))

    def gains(self, rows: Rows, component: Ints, width: Width) -> Gains:
        doubt = doubts(rows, self.rounding) if self.rounding else None
        low, high, policy, iterations = bracket(rows, component, width, doubt, self.device, self.progress)
        return Gains(low, high, np.zeros(len(low), dtype=bool), policy, iterations)
