"""What a solver may ask of the hardware."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, Literal, Protocol, Self

from sojourn.kernels.arrays import Array

# A vector over the backend's states (or pairs), wherever it lives. It supports NumPy's elementwise arithmetic.
Vector = Any
Effort = Literal["quick", "full", "careful", "direct"]


@dataclass(frozen=True, eq=False)
class Sweep:
    """One greedy sweep: `values` is Tv, and `policy` holds the pair that attains it in each state."""

    values: Vector
    policy: Vector
    low: float  # the least and the greatest Tv - v
    high: float


class Backend(Protocol):
    """One set of rows and one discount, for one solve on one thread. Rewards are maximised.

    With gamma 1, every policy given to `evaluate` must reach states that only stay put. The right-hand side and the
    solution are 0 there; a transposed solution holds what flows in.

    Under MPI every rank runs the same loop, and a vector holds only that rank's entries, perhaps none. So a loop may
    branch on a backend's attributes and on the numbers that its methods return, but never on a vector or a clock.
    """

    gamma: float
    n_states: int
    roundoff: float  # as `Rows.roundoff`
    choices: float  # pairs per state: what a greedy sweep costs, in steps of one policy
    relaxes: bool
    small: bool  # whether a solve is so cheap that it may as well run to the exact policy

    @property
    def r(self) -> Vector:
        """The reward of each pair."""

    def upload(self, array: Array) -> Vector: ...

    def download(self, vector: Vector) -> Array: ...

    def zeros(self) -> Vector: ...

    def extremes(self, vector: Vector) -> tuple[float, float]:
        """The least and the greatest entry over all states; NaN if any is."""

    def total(self, vector: Vector) -> float: ...

    def greedy(self, v: Vector | None) -> Sweep:
        """Tv, with every sum rounded in float64. None stands for zeros, which need no matrix."""

    def propagate(self, policy: Vector, x: Vector) -> Vector:
        """gamma P x under the policy, with every sum rounded in float64."""

    def evaluate(
        self, policy: Vector, rhs: Vector, tol: float, transpose: bool = False, effort: Effort = "full"
    ) -> Vector:
        """An x for which (I - gamma P) x is within about `tol` of `rhs` in every state, or as near as can be had.

        Nothing is trusted about it: callers check the residual. "quick" tries only what is cheap, and alone may
        give None; "direct" factorises the matrix, and "careful" does so where that is affordable.
        """

    def sweep_in_place(self, v: Vector) -> None:
        """One Gauss-Seidel sweep of greedy backups, in the order of the states."""

    def relax(self, v: Vector, policy: Vector, tol: float) -> bool:
        """Improve `v` and `policy` in place by greedy backups, for as long as that beats evaluating.

        Returns whether every state settled to within `tol`. Called only if `relaxes`.
        """

    def advantages(self, high: Vector, low: Vector) -> tuple[Vector, float]:
        """r + gamma P v - v per pair for v = high + low, in twice the working precision, and its absolute error."""

    def with_rewards(self, r: Vector) -> Self:
        """The same moves, paying `r` per pair."""
