"""Infinite models. What lies beyond the explored states is valued at its worst and at its best, until the two agree."""

from __future__ import annotations

import heapq
import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from sojourn.backends.choice import open_backend
from sojourn.errors import AccuracyError, LabelError, ModelError
from sojourn.graph.reach import Graph
from sojourn.kernels.arrays import UNIT_ROUNDOFF, Floats, Ints, Mask, largest_finite, segment_sums, starts_of
from sojourn.models.display import stacked
from sojourn.models.exploration import Batch, Explorer, Outgrown
from sojourn.models.finite import MDP, Model
from sojourn.models.functions import InfiniteModel
from sojourn.models.labels import Labels
from sojourn.models.policies import Policy
from sojourn.models.results import LabelledVector, bound_text
from sojourn.models.rows import Rows
from sojourn.solvers.answer import Target
from sojourn.solvers.optimum import OVERFLOW, Problem, optimise
from sojourn.solvers.progress import Progress

_FIRST_ROUND = 256  # expansions; each later round adds as many as were made before it
_NEGLIGIBLE = 1e-12  # a share of time below which frontier states are expanded alike


@dataclass(frozen=True, eq=False)
class Bracket:
    """Bounds on the value of every state found, as rewards. `policy` earns `lower`, whatever it does further out."""

    explored: Model
    frontier: Mask
    lower: Floats
    upper: Floats
    policy: Ints
    hopeful: Ints  # the policy that counts on the best beyond the frontier
    noise: float  # the part of each bound that comes from solving

    def centred(self) -> tuple[Floats, Floats]:
        """The middles, and how far from them the ends are."""
        middle = np.where(np.isfinite(self.lower), self.lower / 2 + self.upper / 2, self.upper)
        return middle, np.maximum(self.upper - middle, middle - self.lower) * (1 + 4 * UNIT_ROUNDOFF)


class FrontierSolution(LabelledVector):
    """The values of the start, and of every other state that is known within `error_bound`.

    `lower` and `upper` bound the value of every state that was found. `policy` has an action for each one that was
    expanded, and earns a value between those bounds whatever is done further out.
    """

    method = "frontier_expansion"

    def __init__(self, model: InfiniteModel, bracket: Bracket, wanted: float, iterations: int) -> None:
        explored, (middle, radius) = bracket.explored, bracket.centred()
        known = np.flatnonzero(radius <= wanted)
        maximising = model.sense == "max"
        values = middle[known] if maximising else 0 - middle[known]
        super().__init__(values, Labels.distinct(explored.states.take(known)), "value", float(radius[known].max()))
        ends = (bracket.lower, bracket.upper) if maximising else (0 - bracket.upper, 0 - bracket.lower)
        self.model = model
        self.states = self.labels
        self.lower = LabelledVector(ends[0], explored.states, "lower")
        self.upper = LabelledVector(ends[1], explored.states, "upper")
        self.policy = Policy(explored.layout, bracket.policy) if isinstance(explored, MDP) else None
        self.iterations = iterations
        self._explored = explored

    def __getitem__(self, key: Any) -> Any:
        found = self.lower.labels
        if key in self.states:
            return super().__getitem__(key)
        if isinstance(key, tuple) and len(key) == 2 and key not in found and key[0] in self.states and self.policy:
            low, high = self._q_bounds(*key)
            rounding = 4 * self._explored.rows.roundoff * (abs(low) + abs(high))
            if (high - low) / 2 <= self.error_bound + rounding < np.inf:
                return low / 2 + high / 2
            raise LabelError(f"The Q-value of {key!r} is known only to lie in [{low:.6g}, {high:.6g}]. Lower tol.")
        known = f"is known only to lie in [{self.lower[key]:.6g}, {self.upper[key]:.6g}]" if key in found else None
        raise LabelError(
            f"State {key!r} {known or 'was not reached'}: the bound at the start does not need it. "
            f"Solve model.replace(start=[{key!r}]) for its value."
        )

    def best_actions(self, state: Any) -> list[Any]:
        """The actions whose Q-value the bounds cannot tell from the best."""
        if not isinstance(self._explored, MDP):
            raise ModelError("This model has no actions. Its values are in .values.")
        sign, value = 1 if self.model.sense == "max" else -1, self[state]
        bounds = {action: self._q_bounds(state, action) for action in self._explored.actions_in(state)}
        rounding = 4 * self._explored.rows.roundoff * (abs(value) + float(abs(self.values).max()))
        least = sign * value - self.error_bound - rounding
        return [action for action, ends in bounds.items() if max(sign * end for end in ends) >= least]

    def _q_bounds(self, state: Any, action: Any) -> tuple[float, float]:
        row = self._explored.rows.take(np.array([self._explored.layout.pair(state, action)]))
        low, high = (row.r[0] + self.model.gamma * row.expect(end.values)[0] for end in (self.lower, self.upper))
        return float(low), float(high)

    def __repr__(self) -> str:
        heading = (
            f"Solution, within {bound_text(self.error_bound)} in {len(self):,} of {len(self.lower):,} states found"
        )
        return stacked(heading, super().__repr__())


def solve_frontier(model: InfiniteModel, tol: float | None = None) -> FrontierSolution:
    """Expand the states that matter most to the starts, until the bound at each of them meets the target."""
    explorer, starts = Explorer(model.rules, model.starts), len(model.starts)
    waiting = [(0.0, position) for position in range(starts)]
    budget, wanted, rounds = max(_FIRST_ROUND, starts), math.inf, 0
    with Progress() as progress:
        while True:
            rounds += 1
            full = _expand(explorer, waiting, budget, model.gamma)
            bracket = _bracket(model, explorer, wanted / 8)
            wanted = _wanted(model, bracket, tol)
            if wanted < _reached(bracket, starts) <= 4 * bracket.noise:
                bracket = _bracket(model, explorer, wanted / 8)
            reached = _reached(bracket, starts)
            if reached <= wanted:
                return FrontierSolution(model, bracket, wanted, rounds)
            if full or not bracket.frontier.any() or reached <= 2 * bracket.noise:
                raise _refusal(model, bracket, reached, wanted, full)
            progress.show(f"Solving: {len(explorer.found):,} states found, error at most {reached:.1e}")
            waiting, budget = _priorities(bracket, model.gamma, starts), int(np.count_nonzero(~bracket.frontier))


def _reached(bracket: Bracket, starts: int) -> float:
    return float(bracket.centred()[1][:starts].max())


def _largest(bracket: Bracket) -> float:
    return max(largest_finite(bracket.lower), largest_finite(bracket.upper))


def _wanted(model: InfiniteModel, bracket: Bracket, tol: float | None) -> float:
    """By default a share of the starts' values or their chosen rewards; of the range, while those could all be 0."""
    starts = slice(len(model.starts))
    value = np.maximum(bracket.lower[starts], -bracket.upper[starts]).max()
    paid = abs(bracket.explored.r[bracket.policy])
    scale = max(value, paid[starts].max())
    if scale <= 0:
        scale = paid.max() or max(abs(end) for end in model.reward_range if math.isfinite(end))
    return Target(tol).allowance(float(scale))


def _expand(explorer: Explorer, waiting: list[tuple[float, int]], budget: int, gamma: float) -> bool:
    """Expand best first, by minus the logarithm of a state's discounted chance. Returns whether room ran out."""
    batch, found, limit = Batch(), explorer.found, explorer.rules.max_states
    widest, full = 0, False

    def likeliest() -> Iterator[tuple[int, Any]]:
        nonlocal widest, full
        for _ in range(budget):
            full = len(found) + widest > limit
            if full or not waiting:
                return
            distance, position = heapq.heappop(waiting)
            known, first = len(found), len(batch.successors)
            yield position, found[position]
            widest = max(widest, len(found) - known)
            for successor, chance in zip(batch.successors[first:], batch.chances[first:], strict=True):
                if successor == known:
                    share = min(gamma * float(chance), 1.0)
                    heapq.heappush(waiting, (distance - math.log(share if share > 0 else 1e-300), successor))
                    known += 1

    try:
        explorer.expand(likeliest(), batch)
    except Outgrown:
        raise Outgrown(
            f"The search found more than max_states={limit:,} states before it met its bound. Raise max_states=, or "
            "give a larger tol. Each step must have finitely many outcomes."
        ) from None
    return full


def _bracket(model: InfiniteModel, explorer: Explorer, accuracy: float) -> Bracket:
    explored = model.truncated(explorer)
    frontier = np.zeros(explored.n_states, dtype=bool)
    frontier[explored.terminal_positions] = True
    frontier[explorer.terminal] = False
    low, high = model.reward_range
    if model.rules.ends is not None:  # the process may end, and earn nothing from then on
        low, high = min(low, 0.0), max(high, 0.0)
    rows, low, high = (explored.rows, low, high) if model.sense == "max" else (explored.rows.negated(), -high, -low)
    side = partial(_side, gamma=model.gamma, accuracy=accuracy, starts=len(model.starts))
    best = side(_paying(rows, frontier, high), 1)
    if math.isfinite(low):
        worst = side(_paying(rows, frontier, low), -1)
        lower, policy = worst.values, worst.policy
    else:
        inside, pairs = _avoiding(rows, frontier)
        worst = side(inside, -1)
        safe = pairs[worst.policy] >= 0
        lower, policy = np.where(safe, worst.values, -np.inf), np.where(safe, pairs[worst.policy], best.policy)
    lower[explorer.terminal] = best.values[explorer.terminal] = 0
    return Bracket(explored, frontier, lower, best.values, policy, best.policy, max(worst.noise, best.noise))


class _Side(NamedTuple):
    """Bounds on one side of the optimal values, and about how much solving added to them at the starts."""

    values: Floats
    policy: Ints
    noise: float


def _side(rows: Rows, sign: int, gamma: float, accuracy: float, starts: int) -> _Side:
    """Upper bounds, or with a negative sign lower ones that the policy earns."""
    ceiling = float(abs(rows.r).max()) / (1 - gamma)
    if not ceiling < 1e300:
        raise ModelError(f"{OVERFLOW} The worse end of reward_range may be infinite instead.")
    attainable = 4 * UNIT_ROUNDOFF * ceiling
    answer = optimise(Problem(rows, gamma), max(accuracy, attainable) if 0 < accuracy < math.inf else None)
    v, size = answer.values, float(abs(answer.values[:starts]).max())
    plain = _Side(_beyond(v, sign * answer.error_bound), answer.policy, answer.error_bound + 4 * UNIT_ROUNDOFF * size)
    floor = 3 * rows.roundoff * size / (1 - gamma)
    if answer.error_bound <= max(accuracy, floor):
        return plain
    # A wide range makes values at the frontier so large that their rounding hides those at the starts. What v lacks is
    # itself the value of a model, which pays the advantages; there each state's rounding counts only as it is visited.
    own = v[rows.pair_states()]
    rounding = rows.roundoff * (abs(rows.r) + gamma * rows.expect(abs(v)) + abs(own))
    advantages = rows.r + gamma * rows.expect(v) - own + 2 * sign * rounding
    attainable = 16 * UNIT_ROUNDOFF * (answer.error_bound + 3 * float(rounding.max()) / (1 - gamma))
    rest = optimise(Problem(rows.with_rewards(advantages), gamma), max(accuracy, attainable))
    values = np.nextafter(v + _beyond(rest.values, sign * rest.error_bound), sign * math.inf)
    return _Side(values, rest.policy, rest.error_bound + floor)


def _beyond(values: Floats, shift: float) -> Floats:
    """values + shift, rounded away from the values."""
    return np.nextafter(values + shift, math.copysign(math.inf, shift)) if shift else values.copy()


def _paying(rows: Rows, frontier: Mask, reward: float) -> Rows:
    """The loop of each frontier state pays `reward` for ever."""
    loops = rows.offsets[:-1][frontier]
    r, rewards = rows.r.copy(), None if rows.rewards is None else rows.rewards.copy()
    r[loops] = reward
    if rewards is not None:
        rewards[rows.indptr[loops]] = reward
    return replace(rows, r=r, rewards=rewards)


def _avoiding(rows: Rows, frontier: Mask) -> tuple[Rows, Ints]:
    """The pairs that can keep off the frontier for ever, and which they were. A state without one gets a loop, -1."""
    graph = Graph(rows)
    safe = graph.pruned(~graph.pairs_of(frontier) & ~rows.touching(frontier))
    doomed = np.flatnonzero(~graph.any_pair(safe))
    pairs = np.arange(rows.n_pairs)
    pairs[rows.offsets[doomed]] = -1
    kept = safe | (pairs < 0)
    return rows.take(pairs[kept], starts_of(segment_sums(kept, rows.offsets)), (doomed, 0)), pairs[kept]


def _priorities(bracket: Bracket, gamma: float, starts: int) -> list[tuple[float, int]]:
    """A heap of the frontier, by the time that the hopeful policy spends there: that is what keeps the bounds apart."""
    backend = open_backend(bracket.explored.rows, gamma)
    source = np.zeros(len(bracket.frontier))
    source[:starts] = (1 - gamma) / starts
    with np.errstate(all="ignore"):
        policy = backend.upload(bracket.hopeful)
        time = backend.download(backend.evaluate(policy, backend.upload(source), _NEGLIGIBLE, transpose=True))
    positions = np.flatnonzero(bracket.frontier)
    shares = np.fmax(time[positions], 0)
    distances = -np.log(shares + max(1e-6 * shares.max(), _NEGLIGIBLE**2))
    return sorted(zip(distances.tolist(), positions.tolist(), strict=True))


def _refusal(model: InfiniteModel, bracket: Bracket, reached: float, wanted: float, full: bool) -> Exception:
    if not full:
        return AccuracyError(
            f"The best bound proven is {reached:.2g}, where {wanted:.2g} is needed: float64 cannot hold values of size "
            f"{_largest(bracket):.2g} that closely. Give a larger tol, or a narrower reward_range.",
            reached,
        )
    room = f"With max_states={model.rules.max_states:,}"
    if math.isinf(reached):
        return Outgrown(
            f"{room}, no policy was found that stays among them, and reward_range has an infinite end, so nothing "
            "bounds the value. Give a finite range, capping the rewards if need be, or raise max_states=."
        )
    return Outgrown(
        f"{room}, the bound at the start is {bound_text(reached)}, where {wanted:.2g} is needed. "
        "Raise max_states=, or give a larger tol, a lower gamma or a narrower reward_range."
    )
