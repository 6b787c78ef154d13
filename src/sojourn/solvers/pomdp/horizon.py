"""Exact values of a POMDP over a fixed number of steps.

Two methods meet in the middle. From the end, incremental pruning gives the alpha vectors of each step; from the start,
a tree lists the beliefs that can be reached. Whichever is cheaper takes the next step.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import cached_property, partial
from typing import Any

import numpy as np

from sojourn.errors import AccuracyError, ModelError
from sojourn.kernels.arrays import Floats, Ints, frozen
from sojourn.models.beliefs import KEY_PRECISION, Beliefs, Dynamics
from sojourn.models.display import Shown
from sojourn.models.labels import Labels
from sojourn.models.numbers import read_count
from sojourn.models.pomdp import POMDP
from sojourn.models.results import LabelledMatrix, bound_text, digits
from sojourn.solvers.controls import Controls
from sojourn.solvers.horizon import read_final
from sojourn.solvers.pomdp.problem import Problem
from sojourn.solvers.pomdp.pruning import Stage, TooMany, step_back
from sojourn.solvers.pomdp.tree import Tree
from sojourn.solvers.progress import Progress
from sojourn.solvers.schedule import blaming, read_steps

MOST_STEPS = 100_000
_MOST_PRUNING = 30_000_000_000  # inner steps for all stages together


def solve_pomdp_horizon(model: POMDP, steps: int, final: Any = None) -> POMDPHorizonSolution:
    """The best expected reward over `steps` decisions, ending with `final` per state. No gamma means no discount.

    >>> solution = solve_pomdp_horizon(sj.examples.tiger(), 3)
    >>> round(solution.value(), 4), solution.action(), solution.action([0.97, 0.03], step=2)
    (2.3098, 'listen', 'open-right')
    """
    if (steps := read_steps(steps)) > MOST_STEPS:
        raise ModelError(f"steps is {steps:,}, past a POMDP's limit of {MOST_STEPS:,}. Give a gamma, and use solve.")
    with blaming("final"):
        last = read_final(model.mdp, final)
        if not (abs(last) < 1e200).all():
            raise ModelError("it is infinite, or nearly so. A state that cannot be seen needs a finite penalty.")
    problem = Problem(model, steps + 1)
    stages = [Stage(problem.sign * last[None, :], np.zeros(1, np.int64), 0.0)]
    tree = Tree(problem, Beliefs.of(model.start))
    with Progress() as progress:
        _meet(problem, steps, stages, tree, progress)
        return POMDPHorizonSolution(problem, steps, stages, tree, partial(progress.show, "Valuing the beliefs"))


def _meet(problem: Problem, steps: int, stages: list[Stage], tree: Tree, progress: Progress) -> None:
    """Add to `stages` and grow `tree` until together they span `steps`."""
    free = 100_000 if steps <= 20 else 20_000_000  # work for which a stage is preferred, since it serves every belief
    spent = failed_at = 0
    while (left := steps - tree.depth - len(stages) + 1) > 0:
        show = partial(progress.show, f"Solving: {left:,} steps to go")
        rival = _MOST_PRUNING if tree.full else max(20 * tree.next_entries, free)
        allowed, began = min(rival, _MOST_PRUNING - spent), problem.effort.steps
        if allowed > 4 * failed_at:
            try:
                stages.append(step_back(problem, stages[-1], allowed, show))
            except TooMany:
                failed_at = allowed
            spent += problem.effort.steps - began
        elif not tree.full:
            tree.grow(show)
        else:
            raise AccuracyError(
                f"The exact solution over {steps:,} steps is too large: the first {tree.depth:,} pass through "
                f"{tree.levels[-1].size:,} beliefs, and the last {len(stages) - 1:,} need {len(stages[-1].vectors):,} "
                f"alpha vectors. Give at most {steps - left:,} steps, or use solve, with a gamma below 1."
            )


class POMDPHorizonSolution(Shown):
    """`value(belief, step)` and `action(belief, step)`, by default for the start belief at step 0.

    `values[t]` is what the start belief is worth at step t, for t = 0..steps, and `policy[t]` takes a belief to an
    action. The optimal values and the policy's own lie within `error_bound` of these, and so between `lower` and
    `upper` at the start.
    """

    method = "backward_induction"

    def __init__(self, problem: Problem, steps: int, stages: list[Stage], tree: Tree, show: Callable[[], None]) -> None:
        self.model, self.steps = problem.model, steps
        self._problem, self._stages, self._tree = problem, stages, tree  # stages go by the steps left
        self._answers = tree.solve(stages[-1].vectors, tree.depth, show) if tree.depth else []
        self._known: dict[int, dict[bytes, int]] = {}
        self.error_bound = self._error_bound()
        value = self.value()
        self.lower, self.upper = value - self.error_bound, value + self.error_bound

    def _error_bound(self) -> float:
        """A choice in the tree can also lose twice the rounding of the values that it compares."""
        problem = self._problem
        largest = size = float(abs(self._stages[-1].vectors).max())
        bound = max(stage.error + 2 * problem.roundoff * float(abs(stage.vectors).max()) for stage in self._stages)
        drift, regret, worst = problem.roundoff * size, 0.0, 0.0
        for _ in range(self._tree.depth):
            size = problem.largest_reward + problem.gamma * size
            drift = problem.gamma * drift + (KEY_PRECISION + 2 * problem.roundoff) * size
            regret = problem.gamma * regret + 2 * drift
            worst, largest = max(worst, drift + regret), max(largest, size)
        return bound + worst + problem.roundoff * largest + problem.underflow

    @property
    def states(self) -> Labels:
        return self.model.states

    @cached_property
    def values(self) -> Floats:
        return frozen(np.array([self.value(None, step) for step in range(self.steps + 1)]))

    @cached_property
    def policy(self) -> Controls:
        return Controls.of(self)

    def value(self, belief: Any = None, step: int = 0) -> float:
        """What a belief is worth from `step` to the end."""
        step, tree = self._step(step, self.steps), self._tree
        if belief is None and step < tree.depth:
            answers = tree.solve(self._stages[-1].vectors, tree.depth - step) if step else self._answers
            return self._problem.sign * float(answers[0][0][0]) + 0.0
        return self._problem.sign * float(self._look_up(Beliefs.of(self.model.belief(belief)), step)[0][0]) + 0.0

    def action(self, belief: Any = None, step: int = 0) -> Any:
        """The best action for a belief at `step`."""
        actions = self._look_up(Beliefs.of(self.model.belief(belief)), self._step(step, self.steps - 1))[1]
        return self.model.actions[int(actions[0])]

    def choose(self, beliefs: Beliefs, step: int, dynamics: Dynamics) -> Ints:
        """The position of the action for each of many beliefs."""
        return self._look_up(beliefs, step)[1]

    def alpha_vectors(self, step: int = 0) -> tuple[LabelledMatrix, list[Any]]:
        """The vectors whose best gives the value of any belief at `step`, and the action that each begins with."""
        left, problem = self.steps - self._step(step, self.steps - 1), self._problem
        stage, limit = self._stages[min(left, len(self._stages) - 1)], problem.effort.steps + _MOST_PRUNING
        with Progress() as progress:
            for reached in range(len(self._stages) - 1, left):
                show = partial(progress.show, f"Pruning: {left - reached:,} steps to go")
                try:
                    stage = step_back(problem, stage, limit - problem.effort.steps, show)
                except TooMany:
                    raise AccuracyError(
                        f"Step {step} has too many alpha vectors to list. Ask for step {self.steps - reached} or a "
                        "later one, or use value(belief) and action(belief), which need none."
                    ) from None
        labels = Labels(len(stage.vectors), "vector")
        table = LabelledMatrix(problem.sign * stage.vectors + 0.0, labels, self.states, "value", stage.error)
        return table, self.model.actions.take(stage.actions)

    def _step(self, step: Any, last: int) -> int:
        if read_count(step, "step") > last:
            raise ModelError(f"step is {step}, but the horizon has {self.steps:,} decisions, counted from 0.")
        return int(step)

    def _look_up(self, beliefs: Beliefs, step: int) -> tuple[Floats, Ints]:
        """Values and actions: from a stage, from the tree of the start, or else from a tree of their own."""
        if step >= self._tree.depth:
            vectors, actions, _ = self._stages[self.steps - step]
            best, values = self._problem.dynamics.best(beliefs, vectors.T.copy(), len(vectors))
            return values, actions[best]
        known = self._positions(step)
        places = np.array([known.get(key, -1) for key in beliefs.keys()])  # noqa: SIM118
        values, actions = (answer[places] for answer in self._answers[step])
        if len(missing := np.flatnonzero(places < 0)):
            values[missing], actions[missing] = self._search(beliefs.take(missing), self._tree.depth - step)
        return values, actions

    def _positions(self, step: int) -> dict[bytes, int]:
        if step not in self._known:
            self._known[step] = {key: place for place, key in enumerate(self._tree.levels[step].keys())}
        return self._known[step]

    def _search(self, roots: Beliefs, depth: int) -> tuple[Floats, Ints]:
        tree = Tree(self._problem, roots)
        while tree.depth < depth and not tree.full:
            tree.grow()
        if tree.depth == depth:
            return tree.solve(self._stages[-1].vectors, depth)[0]
        if roots.size == 1:
            raise AccuracyError("Too many beliefs can follow this one. Solve model.replace(start=belief) instead.")
        halves = [self._search(roots.take(half), depth) for half in np.array_split(np.arange(roots.size), 2)]
        return np.concatenate([half[0] for half in halves]), np.concatenate([half[1] for half in halves])

    def __repr__(self) -> str:
        noun, first = "value" if self.model.sense == "max" else "cost", ""
        if self.steps:
            first = f"; the best first action is {self.action()!r}"
        return (
            f"Over {self.steps:,} step{'s' * (self.steps != 1)}, the {noun} of the start belief is "
            f"{digits(self.value(), self.error_bound)}, within {bound_text(self.error_bound)}{first}."
        )
