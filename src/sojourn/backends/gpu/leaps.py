"""Evaluating a chain whose moves are nearly certain, as in ageing, routing or growth without noise.

No polynomial in P is quicker there than one step per move. But with only its likeliest move kept in each state, the
chain is solved exactly by pointer jumping, which covers 2^k moves in k rounds. The other moves are iterated on.
"""

from __future__ import annotations

from sojourn.backends import linear
from sojourn.backends.gpu.card import STATE
from sojourn.backends.gpu.matrix import Matrix
from sojourn.backends.protocol import Vector

_NEGLIGIBLE = 1e-6  # the weight of what lies beyond the last round
_MOST_ROUNDS = 60
_PATIENCE = 20  # solves of the kept moves


def by_leaps(chain: Matrix, gamma: float, rhs: Vector, size: float, tol: float) -> Vector | None:
    """The x with (I - gamma P) x within `tol` of `rhs`, or None if the other moves matter too much."""
    launcher, n, diagonal = chain.launcher, chain.n, chain.diagonal(gamma)
    moves, *spares = ((launcher.cupy.empty(n, STATE), launcher.empty(n), launcher.empty(n)) for _ in range(3))
    launcher.run("likeliest", n, 0, chain.indptr, chain.indices, chain.p, chain.policy, gamma, diagonal, *moves[:2])
    residual = chain.step(gamma, rhs, launcher.empty(n))  # that of x = rhs, where the iteration begins
    rounds = 0  # counted in the first solve

    def solve_kept(sums: Vector) -> Vector:
        nonlocal rounds
        now, counting = (*moves[:2], sums), not rounds
        for done in range(_MOST_ROUNDS if counting else rounds):
            launcher.run("leap", n, 0, *now, *spares[done % 2], launcher.report if counting else None)
            now, rounds = spares[done % 2], max(rounds, done + 1)
            if counting and not launcher.tally().high > _NEGLIGIBLE:
                break
        return now[2]

    def improve(x: Vector) -> tuple[Vector, float, float]:
        change = solve_kept(residual / diagonal)
        moved = chain.step(gamma, change, moves[2], rhs=residual, report=True)
        low, high = launcher.tally()[2:]
        launcher.combine(residual, (1, moved), (-1, change))
        return x + change, low, high

    return linear.jacobi(improve, rhs, gamma, tol, size, _PATIENCE, extrapolate=False)
