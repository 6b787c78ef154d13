"""Higher precision from the same float64 loops.

Rewards r + gamma P v - v give a model with the same optimal policies, whose values are those of the original less
v. Computed in twice the working precision, they are small and accurate, and so is the correction that they solve for.
"""

from __future__ import annotations

import math
from dataclasses import replace
from typing import Protocol

from sojourn.backends.protocol import Backend, Vector
from sojourn.kernels.arrays import UNIT_ROUNDOFF
from sojourn.solvers.answer import Answer, Target
from sojourn.solvers.progress import Progress

_ROUNDS = 8


class Converge(Protocol):
    def __call__(
        self, backend: Backend, method: str, target: Target, progress: Progress, slack: float, guess: Vector = None
    ) -> Answer: ...


def refined(
    backend: Backend, converge: Converge, method: str, target: Target, progress: Progress, slack: float,
    first: Converge | None = None,
) -> Answer:  # fmt: skip
    """The first answer that meets the target, or else the best that float64 values can carry.

    `first` stands in for `converge` on the model itself, but not on its corrections.
    """

    def wanted(answer: Answer) -> float:
        return target.allowance(_size(backend, answer.values) - answer.error_bound)

    best = (first or converge)(backend, method, target, progress, slack)
    if best.error_bound <= wanted(best) or best.too_slow:
        return best
    method = "value_iteration" if method == "gauss_seidel" else method  # in place, a constant error dies slowly
    high, low, iterations, previous = best.values, backend.zeros(), best.iterations, math.inf
    for _ in range(_ROUNDS):
        size = _size(backend, high)
        rewards, slack = backend.advantages(high, low)
        if not math.isfinite(size + slack):
            break
        part = converge(backend.with_rewards(rewards), method, Target(target.allowance(size) / 4), progress, slack)
        iterations += part.iterations
        low = low + part.values
        carried = part.error_bound + 2 * UNIT_ROUNDOFF * _size(backend, low)
        total = high + low
        share = total - high
        high, low = total, (high - (total - share)) + (low - share)
        bound = (carried + _size(backend, low)) * (1 + 4 * UNIT_ROUNDOFF)
        if bound < best.error_bound or not best.error_bound < math.inf:
            best = Answer(high, part.policy, bound, iterations, part.too_slow, "double-double")
        change = _size(backend, part.values)
        if best.error_bound <= wanted(best) or part.too_slow or not change < previous / 2:
            break
        previous = change
    return replace(best, iterations=iterations)


def _size(backend: Backend, vector: object) -> float:
    low, high = backend.extremes(vector)
    return max(-low, high) if low <= high else math.inf
