"""Episodes of a POMDP, in which the policy sees only its belief."""

from __future__ import annotations

import itertools
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from sojourn.errors import AccuracyError, LabelError, ModelError
from sojourn.kernels.arrays import Array, Floats, Ints, frozen, starts_of
from sojourn.models.beliefs import Beliefs, Dynamics
from sojourn.models.labels import Labels, listing
from sojourn.models.numbers import read_count
from sojourn.models.pomdp import POMDP
from sojourn.models.results import LabelledMatrix, LabelledVector
from sojourn.sampling.endings import terminal
from sojourn.sampling.episodes import Episode, Episodes
from sojourn.sampling.outcomes import Outcomes
from sojourn.sampling.streams import Streams, bits, uniforms
from sojourn.solvers.controls import Controls
from sojourn.solvers.pomdp.horizon import POMDPHorizonSolution
from sojourn.solvers.pomdp.solution import POMDPSolution
from sojourn.solvers.progress import Progress

MOST_STEPS = 50_000_000  # kept by one call
LONGEST_EPISODE = 100_000  # steps, where no number is asked for
_BATCH_CELLS = 10_000_000  # episodes that advance together, times the states

# Takes distinct beliefs, the belief of each episode, the step, and a uniform number per episode; gives their actions.
Chooser = Callable[[Beliefs, Ints, int, Floats], Ints]


def simulate_pomdp(
    model: POMDP, start: Any = None, steps: int | None = None, episodes: int = 1, policy: Any = None, seed: Any = None
) -> BeliefEpisodes:
    """Sample episodes whose first state is drawn from the belief `start`, by default the model's own.

    `policy` is a solution, a function from belief to action, one action to repeat, or "uniform".

    >>> simulate_pomdp(sj.examples.tiger(), "tiger-left", 2, policy="listen", seed=1)
    tiger-left -listen-> tiger-left -listen-> tiger-left  (2 steps, return -1.95)
    """
    policy = policy.solution if isinstance(policy, Controls) else policy
    belief, choose = model.belief(start), _chooser(model, policy)
    horizon = policy.steps if isinstance(policy, POMDPHorizonSolution) else None
    steps = horizon if steps is None else read_count(steps, "steps", 0, MOST_STEPS if horizon is None else horizon)
    streams = Streams(seed)
    keys = streams.keys(read_count(episodes, "episodes", 1, MOST_STEPS))
    if not model.terminal:
        if steps is None:
            raise ModelError("An episode would never end. Give steps=, or declare where it ends with terminal=.")
        _check_size(steps * len(keys))
    walker, size = _Walker(model, choose), max(_BATCH_CELLS // model.n_states, 1)
    with Progress() as progress:
        for first in range(0, len(keys), size):
            walker.walk(belief, np.arange(first, min(first + size, len(keys))), keys, steps, progress)
    return BeliefEpisodes(model, belief, streams, *walker.record())


def _check_size(steps: int) -> None:
    if steps > MOST_STEPS:
        raise ModelError(f"These episodes take more than the {MOST_STEPS:,} steps that are kept. Ask for fewer.")


def _chooser(model: POMDP, policy: Any) -> Chooser:
    actions = model.actions
    if isinstance(policy, POMDPSolution | POMDPHorizonSolution):
        if policy.states != model.states:
            raise ModelError("The policy was solved for a model with other states. Solve this one.")
        own, dynamics = actions.positions(policy.model.actions), model.dynamics()
        return lambda beliefs, held, step, _: own[policy.choose(beliefs, step, dynamics)][held]
    if policy in actions or (policy is None and len(actions) == 1):
        return lambda beliefs, held, step, _: np.full(len(held), actions.find(policy) or 0)
    if isinstance(policy, str) and policy == "uniform":
        return lambda beliefs, held, step, luck: (luck * len(actions)).astype(np.int64)
    if not callable(policy):
        raise ModelError(
            f"policy is {policy!r:.60}, but a POMDP's policy cannot see the state. Give solve(model), a function from "
            f"belief to action, 'uniform', or one of the actions {listing(actions, len(actions))}."
        )

    def ask(beliefs: Beliefs, held: Ints, step: int, _: Floats) -> Ints:
        rows = beliefs.dense(model.n_states)
        try:
            return actions.positions(policy(LabelledVector(rows[at], model.states, "belief")) for at in held.tolist())
        except LabelError as error:
            raise LabelError(f"The policy failed at step {step}. {error}") from None

    return ask


class _Walker:
    """Advances many episodes together. Those that have seen the same things share one belief."""

    def __init__(self, model: POMDP, choose: Chooser) -> None:
        self._model, self._choose, self._dynamics = model, choose, model.dynamics()
        self._moves, self._sensor = Outcomes.of_rows(model.moves), Outcomes.of_rows(model.sensor)
        self._ends, self._paid = terminal(model.mdp), model.moves.entry_rewards()
        self._outcome_starts = None if model.outcome_rewards is None else model.outcomes().starts
        self._rows: list[tuple[Array, ...]] = []  # episode, state, action, observation and reward
        self._taken = 0

    def walk(self, start: Floats, ids: Ints, keys: Array, steps: int | None, progress: Progress) -> None:
        width, count = len(self._model.actions), len(self._model.observations)
        states = Outcomes.of_weights(start).draw(0, bits(keys[ids], 0))[1]
        beliefs, held = Beliefs.of(start), np.zeros(len(ids), np.int64)
        for step in itertools.count():
            over = self._ends[states] | (step == steps)
            if over.any():
                nothing = np.full(over.sum(), -1)
                self._keep(ids[over], states[over], nothing, nothing, np.zeros(len(nothing)))
                ids, states, held = ids[~over], states[~over], held[~over]
            if not len(ids):
                return
            if steps is None and step == LONGEST_EPISODE:
                raise ModelError(f"An episode has not ended after {step:,} steps, and may never. Give steps=.")
            actions = self._choose(beliefs, held, step, uniforms(keys[ids], 3 * step + 1))
            moves, successors = self._moves.draw(states * width + actions, bits(keys[ids], 3 * step + 2))
            signals, seen = self._sensor.draw(successors * width + actions, bits(keys[ids], 3 * step + 3))
            self._keep(ids, states, actions, seen, self._rewards(moves, signals, successors * width + actions))
            self._taken += len(ids)
            _check_size(self._taken)
            histories, held = np.unique((held * width + actions) * count + seen, return_inverse=True)
            beliefs = _updated(self._dynamics, beliefs, *np.unravel_index(histories, (beliefs.size, width, count)))
            numbers, distinct = beliefs.numbered({})
            beliefs, held, states = beliefs.take(distinct), numbers[held].astype(np.int64), successors
            progress.show(f"Simulating: {self._taken:,} steps")

    def _rewards(self, moves: Ints, signals: Ints, reached: Ints) -> Floats:
        if self._outcome_starts is None or self._model.outcome_rewards is None:
            return self._paid[moves]
        return self._model.outcome_rewards[self._outcome_starts[moves] + signals - self._model.sensor.indptr[reached]]

    def _keep(self, *columns: Array) -> None:
        self._rows.append((*(column.astype(np.int32) for column in columns[:-1]), columns[-1]))

    def record(self) -> tuple[Ints, Ints, Ints, Ints, Floats]:
        """Where each episode's rows begin; and their states, actions, observations and rewards."""
        ids, states, actions, seen, rewards = map(np.concatenate, zip(*self._rows, strict=True))
        order, bounds = np.argsort(ids, kind="stable"), starts_of(np.bincount(ids)).astype(np.int64)
        return bounds, states[order], actions[order], seen[order], rewards[order]


def _updated(dynamics: Dynamics, beliefs: Beliefs, chosen: Ints, actions: Ints, seen: Ints) -> Beliefs:
    children = dynamics.branch(beliefs, chosen, actions, seen).children
    if children.size < len(chosen):
        raise AccuracyError("The chance of the true state fell below 1e-308, the least in float64. Use another seed.")
    return children.normalised()


@dataclass(frozen=True, eq=False, repr=False)
class BeliefEpisode(Episode):
    """`observations[t]` is seen after `actions[t]`, and `beliefs[t]` is held in `states[t]`.

    `start` is the first belief, over the states of `model`.
    """

    observations: list[Any]
    model: POMDP
    start: Floats

    @cached_property
    def beliefs(self) -> LabelledMatrix:
        model, dynamics, held = self.model, self.model.dynamics(), [Beliefs.of(self.start)]
        actions, seen = model.actions.positions(self.actions or ()), model.observations.positions(self.observations)
        for step in range(len(self)):
            held.append(_updated(dynamics, held[-1], np.zeros(1, int), actions[[step]], seen[[step]]))
        table = Beliefs.joined(held).dense(model.n_states)
        return LabelledMatrix(table, Labels(len(held), "step"), model.states, "belief")


class BeliefEpisodes(Episodes):
    """`Episodes` of a POMDP's hidden states. The log also has the observation that each row's step led to."""

    def __init__(
        self,
        pomdp: POMDP,
        start: Floats,
        streams: Streams,
        bounds: Ints,
        states: Ints,
        actions: Ints,
        seen: Ints,
        rewards: Floats,
    ) -> None:
        super().__init__(pomdp.mdp, None, pomdp.moves, streams, bounds, states, None)
        self.pomdp, self._start, self._seen = pomdp, start, seen
        self._actions, self._rewards = actions, frozen(rewards)

    def _episode(self, number: int, steps: int) -> BeliefEpisode:
        low, path = self.bounds[number], super()._episode(number, steps)
        seen = self.pomdp.observations.take(self._seen[low : low + steps])
        return BeliefEpisode(**vars(path), observations=seen, model=self.pomdp, start=self._start)

    def _columns(self, labelled: Any) -> dict[str, Any]:
        return super()._columns(labelled) | {"observation": labelled(self.pomdp.observations, self._seen)}
