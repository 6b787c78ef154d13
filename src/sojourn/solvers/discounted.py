"""Discounted values, bounded by the least and the greatest change of one greedy sweep."""

from __future__ import annotations

import copy
import math

from sojourn.backends.protocol import Backend, Vector
from sojourn.kernels.arrays import UNIT_ROUNDOFF
from sojourn.solvers.answer import Answer, Target
from sojourn.solvers.progress import Progress
from sojourn.solvers.search import Search


def converge(
    backend: Backend, method: str, target: Target, progress: Progress, slack: float = 0.0, guess: Vector | None = None
) -> Answer:
    """Search from zero or `guess`, which it may overwrite, until the bound meets the target or float64 gives out."""
    gamma = backend.gamma
    horizon = gamma / (1 - gamma)
    search = Search(backend, method, guess, slack=slack)
    while True:
        shift, bound, largest = enclose(search)
        wanted = target.allowance(largest - bound)
        if bound <= wanted:
            break
        progress.show(f"Solving: iteration {search.iterations}, error at most {bound:.1e}")
        goal = max(wanted, target.allowance(largest) / 100) / max(horizon, 1e-300)
        if not search.advance(0.9 * goal):
            break
    if backend.small and search.evaluates and bound <= wanted:
        rough = copy.copy(search)
        search.polish()
        search = search if enclose(search)[1] <= wanted else rough
        shift, bound, _ = enclose(search)
    plain = bound + abs(shift) * (1 + 8 * UNIT_ROUNDOFF)
    if plain <= min(wanted, 4 * bound):  # leaving out a shift that is mere noise keeps small values beside large ones
        shift, bound = 0.0, plain
    values = search.sweep.values + shift if shift else search.sweep.values
    return Answer(values, search.sweep.policy, bound, search.iterations, search.too_slow)


def enclose(search: Search) -> tuple[float, float, float]:
    """A shift and a bound: the optimal values, and the greedy policy's, lie within the bound of Tv + shift.

    With d = Tv - v widened by its rounding error, both lie between Tv + h min d and Tv + h max d, where
    h = gamma / (1 - gamma). The third number is at most the largest |Tv + shift|, and close to it near the end.
    """
    gamma, sweep = search.backend.gamma, search.sweep
    horizon = gamma / (1 - gamma)
    shift = horizon * (sweep.low / 2 + sweep.high / 2)
    least, most = search.extremes
    bound = horizon * (search.gap + search.noise) + search.noise
    bound += 8 * UNIT_ROUNDOFF * (bound + abs(shift))
    largest = max(most + sweep.low + shift, -(least + sweep.high + shift))
    if search.iterations == 1 and least == most == 0:
        largest = max(sweep.high + shift, -(sweep.low + shift))
    return (shift, bound, largest) if math.isfinite(bound + largest) else (0.0, math.inf, 0.0)
