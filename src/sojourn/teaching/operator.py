"""A model's Bellman operator T, applied as a textbook does, and what it proves about a vector of values."""

from __future__ import annotations

import math
from functools import cached_property

import numpy as np

from sojourn.backends.choice import open_backend
from sojourn.backends.protocol import Sweep
from sojourn.errors import SojournError
from sojourn.graph.end_components import end_components
from sojourn.graph.reach import Graph
from sojourn.kernels.arrays import UNIT_ROUNDOFF, Floats, Ints, Mask, first_in_segment, largest_finite, segment_argmax
from sojourn.kernels.textbook import backups_in_place
from sojourn.models.finite import MDP, Model
from sojourn.models.policies import Choices
from sojourn.models.rows import Rows
from sojourn.solvers.solution import Solution
from sojourn.solvers.verbs import discount_of, evaluate, solve

_ROUND_UP = 1 + 8 * UNIT_ROUNDOFF


def differences(first: Floats, second: Floats) -> Floats:
    """first - second, and 0 where both are the same infinity."""
    with np.errstate(invalid="ignore", over="ignore"):
        return np.where(first == second, 0.0, first - second)


def sign_of(model: Model) -> int:
    """What turns the model's own numbers into rewards to maximise, and back."""
    return 1 if model.sense == "max" else -1


def maximising(model: Model) -> Rows:
    """The model's rows with rewards to maximise."""
    return model.rows if model.sense == "max" else model.rows.negated()


def is_optimal(solution: Solution) -> bool:
    """A solution does not say whether `solve` or `evaluate` made it, but no action improves on the former's."""
    model = solution.model
    if not isinstance(model, MDP) or not solution.choices.deterministic:
        return not isinstance(model, MDP)
    q, v = sign_of(model) * solution.q.astype(float), sign_of(model) * solution.values.astype(float)
    margin = 2 * solution.error_bound + 8 * model.rows.roundoff * largest_finite(v)
    return not (q > np.repeat(v + margin, np.diff(model.offsets))).any()


def q_values(rows: Rows, gamma: float, v: Floats) -> Floats:
    """r + gamma P v per pair, where v may be infinite. A pair that may lead to both infinities gets -inf."""
    with np.errstate(invalid="ignore", over="ignore"):
        q = rows.r + gamma * rows.expect(v)
    return np.where(np.isnan(q), -np.inf, q)


class Operator:
    """Its vectors are rewards to maximise: `sign` times the model's own values."""

    def __init__(self, model: Model) -> None:
        self.model = model
        self.gamma = float(discount_of(model))
        self.rows, self.sign = maximising(model), sign_of(model)
        self._backend = open_backend(self.rows, self.gamma, "auto")
        self._evaluated: tuple[Ints, Solution | None] | None = None

    def sweep(self, v: Floats) -> Sweep:
        """Tv and its greedy policy, in NumPy arrays, for a finite v."""
        backend = self._backend
        with np.errstate(invalid="ignore", over="ignore"):
            sweep = backend.greedy(backend.upload(v))
        return Sweep(backend.download(sweep.values), backend.download(sweep.policy), sweep.low, sweep.high)

    def in_place(self, v: Floats) -> Floats:
        """Each state's backup uses the new values of the states before it."""
        rows, v = self.rows, v.copy()
        with np.errstate(invalid="ignore", over="ignore"):
            backups_in_place.sized(10 * rows.n_entries)(*rows.pattern, rows.p, rows.r, self.gamma, v)
        return v

    def following(self, pairs: Ints, v: Floats, steps: int) -> Floats:
        """`steps` backups under one policy."""
        backend = self._backend
        policy, x = backend.upload(pairs), backend.upload(v)
        r = backend.r[policy]
        with np.errstate(invalid="ignore", over="ignore"):
            for _ in range(steps):
                x = r + backend.propagate(policy, x)
        return backend.download(x)

    def noise(self, v: Floats, change: float) -> float:
        """The most that rounding adds to a best action's q - v, where |Tv - v| is at most `change`."""
        size = 4 * largest_finite(v) + change
        return 1.01 * self.rows.roundoff * size + (1e-323 * self.rows.roundoff * 2**53 if size else 0)

    def contraction_bound(self, v: Floats, sweep: Sweep) -> float:
        """With a discount, the optimum and the greedy policy's values are within |Tv - v| / (1 - gamma) of v."""
        change = max(-sweep.low, sweep.high)
        bound = (change + self.noise(v, change)) / (1 - self.gamma) * _ROUND_UP
        return bound if math.isfinite(bound) else math.inf

    @cached_property
    def optimum(self) -> Solution | None:
        """None where the optimal values are undefined or cannot be proven."""
        try:
            return solve(self.model)
        except SojournError:
            return None

    def distance(self, v: Floats, proven: Solution | None) -> float:
        """A bound on how far v is from the true values of a solution."""
        if proven is None:
            return math.inf
        return (float(abs(differences(self.sign * v, proven.values)).max()) + proven.error_bound) * _ROUND_UP

    def total_bound(self, v: Floats, pairs: Ints) -> float:
        """Without a discount T does not contract, and its residual proves nothing: compare with proven values."""
        bound = self.distance(v, self.optimum)
        if self.optimum is None or bound == math.inf or np.array_equal(pairs, self.optimum.choices.pairs):
            return bound
        if self._evaluated is None or not np.array_equal(pairs, self._evaluated[0]):
            try:
                self._evaluated = pairs, evaluate(self.model, Choices.certain(pairs))
            except SojournError:
                self._evaluated = pairs, None
        return max(bound, self.distance(v, self._evaluated[1]))

    def greedy(self, v: Floats, error: float = 0.0, current: Ints | None = None) -> Ints:
        """A best pair in each state, given v to within `error`. A `current` pair stays unless it is surely beaten.

        Without a discount, a tie goes to an action that makes for the end: another might circle for ever.
        """
        rows = self.rows
        if rows.n_pairs == rows.n_states:
            return np.arange(rows.n_states)
        q = q_values(rows, self.gamma, v)
        pairs = segment_argmax(q, rows.offsets)
        margin = 2 * (error + self.noise(v, largest_finite(differences(q[pairs], v))))
        tied = q >= np.repeat(q[pairs] - margin, np.diff(rows.offsets))
        if self.gamma == 1:
            self._make_for_the_end(pairs, tied, abs(v) <= margin)
        return pairs if current is None else np.where(tied[current], current, pairs)

    @cached_property
    def graph(self) -> Graph:
        return Graph(self.rows)

    def _make_for_the_end(self, pairs: Ints, tied: Mask, worthless: Mask) -> None:
        graph = self.graph
        rests = end_components(graph, tied & (self.rows.r == 0) & worthless[graph.owner])
        pairs[rests.members] = first_in_segment(rests.inner, self.rows.offsets)[rests.members]
        graph.steer(pairs, rests.members, tied)
