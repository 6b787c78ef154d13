"""`iterate`: the textbook methods, one iterate at a time."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator
from functools import cache, cached_property, partial
from typing import Any

import numpy as np

from sojourn.backends.protocol import Sweep
from sojourn.errors import AccuracyError, ModelError
from sojourn.kernels.arrays import Floats, Ints, frozen
from sojourn.models.display import stacked, text_table
from sojourn.models.finite import MDP, Model
from sojourn.models.numbers import read_count
from sojourn.models.policies import Choices, read_policy
from sojourn.models.results import bound_text, digits, shown_positions
from sojourn.solvers.absorbing import ends_of, mend, terminating_policy
from sojourn.solvers.solution import Solution
from sojourn.solvers.verbs import evaluate
from sojourn.teaching.operator import Operator, differences
from sojourn.teaching.values import read_values

METHODS = ("value_iteration", "gauss_seidel", "policy_iteration", "modified_policy_iteration")


class Iterate(Solution):
    """One iterate, read like a `Solution`; `iterations` is its number.

    The optimal values and those of `policy` lie within `error_bound` of `values`. The bound is inf where one of them
    is infinite and the iterate is not, or is undefined.
    """

    def __init__(
        self,
        bellman: Operator,
        method: str,
        number: int,
        v: Floats,
        choose: Callable[[], Choices],
        prove: Callable[[], float],
    ) -> None:
        # Solution's constructor takes the policy and the bound ready made. Here they may cost a solve, so they wait.
        self.values, self.name = frozen(bellman.sign * v + 0.0), "value"
        self.model, self.layout = bellman.model, bellman.model.layout
        self.labels = self.states = bellman.model.states
        self.method, self.iterations, self.precision = method, number, "float64"
        self._choose, self._prove = choose, prove

    @cached_property
    def choices(self) -> Choices:  # type: ignore[override]
        return self._choose()

    @cached_property
    def error_bound(self) -> float:  # type: ignore[override]
        return self._prove()

    def __getstate__(self) -> dict[str, Any]:
        settled = {"choices": self.choices, "error_bound": self.error_bound, "_choose": None, "_prove": None}
        return vars(self) | settled

    def __repr__(self) -> str:
        shown = shown_positions(len(self))
        columns = {"state": self.states.take(np.array(shown)), "value": map(digits, self.values[shown])}
        if self.model.layout.actions is not None and self.choices.deterministic:
            columns["action"] = self.model.layout.action_labels(self.choices.pairs[shown])
        lines = [["" if cell is None else str(cell) for cell in line] for line in zip(*columns.values(), strict=True)]
        title = f"Iterate {self.iterations} of {self.method}, within {bound_text(self.error_bound)}"
        return stacked(title, text_table(list(columns), lines, len(self)))


class Endless(Iterator[Iterate]):
    """Iterates without an end, which `list` is told not to collect."""

    def __init__(self, iterates: Iterator[Iterate]) -> None:
        self._iterates = iterates

    def __next__(self) -> Iterate:
        return next(self._iterates)

    def __length_hint__(self) -> int:
        raise ModelError("These iterates never end, so they fit in no list. Give steps=, or leave a loop with break.")


def iterate(
    model: Model,
    method: str = "value_iteration",
    values: Any = None,
    policy: Any = None,
    *,
    steps: int | None = None,
    sweeps: int = 20,
) -> Iterator[Iterate]:
    """The iterates V1, V2, ... of a textbook method, from zero, from `values`, or from the values of `policy`.

    - "value_iteration": V' = TV = max_a r + gamma P V.
    - "gauss_seidel": the same backups in place, in the order of the states.
    - "modified_policy_iteration": `sweeps` backups under the greedy policy.
    - "policy_iteration": the values of each policy in turn, beginning with `policy` itself.

    An iterate's `policy` is greedy for its values; in policy iteration it is the one evaluated. Policy iteration ends
    when no action improves. The other methods go on for `steps` iterates, or for ever.

    >>> *_, last = iterate(sj.examples.study(), steps=60)
    >>> last.values.round(3).tolist(), round(last.error_bound, 3)
    ([22.471, 29.7, 36.929], 0.059)
    """
    bellman = Operator(model)
    if str(method) not in METHODS:
        reason = (
            "has no iterates; use solve" if str(method) in ("direct", "linear_program") else "is not a textbook method"
        )
        raise ModelError(f"method {method!r} {reason}. iterate takes {', '.join(map(repr, METHODS))}.")
    if values is not None and policy is not None:
        raise ModelError(
            "Both values and policy are given. Start from one; to evaluate a policy by sweeps from some values, "
            "use iterate(induce(model, policy), values=values)."
        )
    steps, sweeps = None if steps is None else read_count(steps, "steps"), read_count(sweeps, "sweeps", 1)
    choices = None if policy is None else read_policy(model, policy)
    if method == "policy_iteration":
        iterates = _policies(bellman, choices or _first_policy(bellman, _start(bellman, values)))
        return itertools.islice(iterates, steps)
    v = _start(bellman, values if choices is None else evaluate(model, choices))
    iterates = _sweeps(bellman, method, v, sweeps)
    return Endless(iterates) if steps is None else itertools.islice(iterates, steps)


def _start(bellman: Operator, values: Any) -> Floats:
    model = bellman.model
    v = np.zeros(model.n_states) if values is None else bellman.sign * read_values(model, values)
    v[model.terminal_positions] = 0
    for position in np.flatnonzero(np.isinf(v))[:1]:
        raise ModelError(
            f"The starting value of state {model.states[position]!r} is {bellman.sign * v[position]}. "
            "Start from finite values, or from a policy that ends."
        )
    return v


def _sweeps(bellman: Operator, method: str, v: Floats, sweeps: int) -> Iterator[Iterate]:
    sweep = bellman.sweep(v)
    for number in itertools.count(1):
        if method == "gauss_seidel":
            v = bellman.in_place(v)
        elif method == "modified_policy_iteration":
            v = bellman.following(sweep.policy, sweep.values, sweeps - 1)
        else:
            v = sweep.values
        if not np.isfinite(v).all():
            raise ModelError(f"Iterate {number} overflows float64. Give the rewards in larger units.")
        sweep = bellman.sweep(v)
        yield _swept(bellman, method, number, v, sweep)


def _swept(bellman: Operator, method: str, number: int, v: Floats, sweep: Sweep) -> Iterate:
    if bellman.gamma < 1:
        choices, bound = Choices.certain(sweep.policy), bellman.contraction_bound(v, sweep)
        return Iterate(bellman, method, number, v, lambda: choices, lambda: bound)
    pairs = cache(partial(bellman.greedy, v))
    return Iterate(
        bellman, method, number, v, lambda: Choices.certain(pairs()), lambda: bellman.total_bound(v, pairs())
    )


def _first_policy(bellman: Operator, v: Floats) -> Choices:
    """Greedy; and without a discount, one that ends where that can be done."""
    pairs = bellman.greedy(v)
    if bellman.gamma == 1:
        ends = ends_of(bellman.graph)
        pairs = mend(bellman.rows, ends, pairs, terminating_policy(bellman.graph, ends))
    return Choices.certain(pairs)


def _policies(bellman: Operator, choices: Choices) -> Iterator[Iterate]:
    seen = set()
    for number in itertools.count(1):
        own = evaluate(bellman.model, choices if isinstance(bellman.model, MDP) else None)
        yield _evaluated(bellman, number, own)
        current = choices.pairs if choices.deterministic else None
        pairs = _improved(bellman, own, current)
        if current is not None and np.array_equal(pairs, current):
            return
        if (key := hash(pairs.tobytes())) in seen:
            raise AccuracyError(f"Policy iteration is back at an earlier policy after {number} steps. Use solve.")
        seen.add(key)
        choices = Choices.certain(pairs)


def _evaluated(bellman: Operator, number: int, own: Solution) -> Iterate:
    v = bellman.sign * own.values

    def prove() -> float:
        discounted = bellman.gamma < 1
        gap = bellman.contraction_bound(v, bellman.sweep(v)) if discounted else bellman.distance(v, bellman.optimum)
        return max(gap, own.error_bound)

    return Iterate(bellman, "policy_iteration", number, v, lambda: own.choices, prove)


def _improved(bellman: Operator, own: Solution, current: Ints | None) -> Ints:
    """The greedy step. Without a discount it can stall short of the optimum, and then the optimal policy follows."""
    pairs = bellman.greedy(bellman.sign * own.values, own.error_bound, current)
    if bellman.gamma < 1 or current is None or not np.array_equal(pairs, current):
        return pairs
    best = bellman.optimum
    if best is None or abs(differences(best.values, own.values)).max() <= 2 * (best.error_bound + own.error_bound):
        return pairs
    return best.choices.pairs
