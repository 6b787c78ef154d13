"""Where a learner's experience comes from: a model, or a live Gymnasium environment."""

from __future__ import annotations

import itertools
import math
from typing import Any, Protocol

import numpy as np

from sojourn.errors import ModelError
from sojourn.graph.end_components import end_components
from sojourn.graph.reach import Graph
from sojourn.kernels import updates
from sojourn.kernels.arrays import Mask, frozen, starts_of
from sojourn.kernels.readiness import runner
from sojourn.models.finite import MDP, Model
from sojourn.models.labels import Labels, listing, plain
from sojourn.models.layout import Layout
from sojourn.models.policies import Choices
from sojourn.models.rows import Rows
from sojourn.models.validation import Draft
from sojourn.sampling import endings
from sojourn.sampling.free_cycles import FreeCycles
from sojourn.sampling.outcomes import Outcomes
from sojourn.sampling.streams import Streams, uniforms
from sojourn.solvers.verbs import solve

MOST_PAIRS = 20_000_000  # in the table for a live environment


class Source(Protocol):
    frame: Model  # names the states and actions
    ends: Mask  # the states in which episodes are known to terminate

    def feed(self, agent: updates.Agent, stretch: updates.Stretch) -> None:
        """Give the agent one step of experience for each of the stretch's."""

    def free_cycles(self, allowed: Mask) -> FreeCycles:
        """The cycles of allowed pairs that are known to cost nothing."""

    def possible(self, visited: Mask) -> Mask:
        """The states that are known to be able to occur, given those that did."""


class ModelSource:
    """Episodes drawn from a model. Costs reach the agent as negative rewards."""

    def __init__(self, model: Model, start: Any, streams: Streams) -> None:
        self.frame = model
        self.ends = endings.terminal(model)
        weights = endings.first_weights(model, start)
        self._origins = np.flatnonzero(weights)
        self._starts = Outcomes.of_weights(weights)
        rows = model.rows if model.sense == "max" else model.rows.negated()
        self._paid = frozen(rows.r if rows.rewards is None else rows.rewards)
        self._keys, self._noise = streams.keys(4), streams.generator() if model.reward_sd else None
        self._cycles: FreeCycles | None = None

    def feed(self, agent: updates.Agent, stretch: updates.Stretch) -> None:
        model, steps = self.frame, len(stretch.epsilons)
        moves, by_entry = Outcomes.of_rows(model.rows), model.rows.rewards is not None
        noise = np.empty(0) if self._noise is None else self._noise.normal(0, model.reward_sd, steps)
        # A step of learning costs several of walking, and a run of several stretches is a long one.
        loop = runner(updates.run_model, 4 * int(agent.marks[-2]))
        paid, starts = self._paid, self._starts.table
        world = updates.World(moves.table, moves.entries, paid, by_entry, self.ends, starts, self._keys)
        loop(agent, stretch, world, noise)

    def possible(self, visited: Mask) -> Mask:
        everywhere = len(self._origins) + len(self.frame.terminal_positions) == len(visited)
        return np.ones_like(visited) if everywhere else endings.reachable(self.frame.rows, self._origins)

    def prepare_undiscounted(self, evaluated: Choices | None) -> None:
        """Without a discount, refuse a model in which learning has no finite values to settle on."""
        model = self.frame
        rows = model.rows if evaluated is None else evaluated.chain(model.rows)
        graph, seen = Graph(rows), endings.reachable(rows, self._origins)
        spent = endings.spent(graph)
        remedy = "Give a gamma below 1, or declare where the process ends with terminal=."
        endings.require_ending(graph, spent, seen, model.states, remedy)
        self.ends = spent  # an episode that can earn nothing more is as good as over
        live, gains = (seen & ~spent)[graph.owner], rows.r if model.sense == "max" else -rows.r
        if rows.n_pairs == rows.n_states:
            return
        if (end_components(graph, live).inner & (gains > 0)).any():
            endless = np.flatnonzero(seen & np.isinf(solve(model.replace(gamma=1)).values))
            if len(endless):
                raise ModelError(
                    f"With gamma 1 the value of {self._names(endless)} is infinite, because an episode that never "
                    "ends keeps gaining. Give a gamma below 1."
                )

    def free_cycles(self, allowed: Mask) -> FreeCycles:
        if self._cycles is None:
            graph = Graph(self.frame.rows)
            self._cycles = FreeCycles(graph, allowed & (graph.rows.r == 0) & ~self.ends[graph.owner])
        return self._cycles

    def _names(self, positions: Any) -> str:
        return f"state{'s' * (len(positions) > 1)} {listing(self.frame.states.take(positions[:6]), len(positions))}"


class LiveSource:
    """Episodes played in a Gymnasium environment, whose `action_mask`, if it gives one, is obeyed."""

    def __init__(self, env: Any, streams: Streams) -> None:
        if hasattr(env, "single_action_space"):
            raise ModelError("This is a vector of environments. Give a single one, from gymnasium.make.")
        self._env = env
        self._seed: int | None = streams.seed
        self._keys = streams.keys(2)
        observed, acted = _axes(env.observation_space, "observation"), _axes(env.action_space, "action")
        if (pairs := math.prod(map(len, [*observed, *acted]))) > MOST_PAIRS:
            raise ModelError(
                f"The environment has {pairs:,} state-action pairs, and a table holds {MOST_PAIRS:,} at most. "
                "Wrap it to give coarser observations."
            )
        states = _labels(observed, env.observation_space, "state")
        self._actions = _labels(acted, env.action_space, "action")
        self.frame: Model = _frame(states, self._actions)
        self.ends: Mask = np.zeros(len(states), dtype=bool)
        self._masks: dict[int, bytes] = {}
        self._free_moves: set[tuple[int, int]] = set()  # a pair and a state that it has led to
        self._unfree = np.zeros(pairs, dtype=bool)  # the pairs that have paid something, or ended an episode
        self._as_array = type(env.action_space).__name__.startswith("Multi")

    def feed(self, agent: updates.Agent, stretch: updates.Stretch) -> None:
        counts, width = agent.counts, len(self._actions)
        steps = counts[updates.STEPS] + np.arange(len(stretch.epsilons))
        openings, chances = (uniforms(key, steps).tolist() for key in self._keys)
        for now, chance in enumerate(chances):
            if counts[updates.STATE] < 0:
                observation, info = self._env.reset(seed=self._seed)
                self._seed = None  # later episodes go on from where the environment's generator is
                updates.begin(agent, stretch, now, self._enter(agent, observation, info), openings[now])
            action = self._actions[int(counts[updates.PAIR]) % width]
            outcome = self._env.step(np.array(action) if self._as_array else action)
            if len(outcome) != 5:
                raise ModelError("The environment's step does not tell terminated from truncated. Use Gymnasium's API.")
            observation, reward, terminated, truncated, info = outcome
            if not math.isfinite(reward := float(reward)):
                place = self.frame.layout.place(int(counts[updates.PAIR]))
                raise ModelError(f"The environment paid {reward} in {place}. Rewards must be finite.")
            following = self._enter(agent, observation, {} if terminated else info)
            self.ends[following] |= bool(terminated)
            if reward or terminated:
                self._unfree[counts[updates.PAIR]] = True
            elif agent.gamma == 1:
                self._free_moves.add((int(counts[updates.PAIR]), following))
            updates.observe(agent, stretch, now, reward, following, bool(terminated), bool(truncated), chance)

    def free_cycles(self, allowed: Mask) -> FreeCycles:
        """Those among the moves seen so far. Every pair is given a loop too, which changes no cycle."""
        loops = self.frame.rows
        pairs, targets = np.array(list(self._free_moves), dtype=np.int64).reshape(-1, 2).T
        counts = np.bincount(pairs, minlength=loops.n_pairs)
        order = np.argsort(np.append(np.arange(loops.n_pairs), pairs), kind="stable")
        indices, ones = np.append(loops.indices, targets)[order], np.ones(len(order))
        seen = Rows(loops.offsets, starts_of(counts + 1), indices, ones, loops.r, ones, ordered=False)
        return FreeCycles(Graph(seen), allowed & (counts > 0) & ~self._unfree)

    def possible(self, visited: Mask) -> Mask:
        return visited

    def _enter(self, agent: updates.Agent, observation: Any, info: Any) -> int:
        label = tuple(observation.tolist()) if isinstance(observation, np.ndarray) and observation.ndim else observation
        state = self.frame.states.find(label.item() if isinstance(label, np.ndarray) else label)
        if state is None:
            raise ModelError(f"The environment observes {plain(label)!r:.60}, which is not in its observation_space.")
        if "action_mask" in info:
            self._obey(agent, state, np.asarray(info["action_mask"], dtype=bool))
        return state

    def _obey(self, agent: updates.Agent, state: int, mask: Mask) -> None:
        if self._masks.get(state) == mask.tobytes():
            return
        name, pairs = self.frame.states[state], self.frame.layout.pairs_of(state)
        if state in self._masks:
            raise ModelError(
                f"The environment's action_mask in state {name!r} has changed, so its observations do not tell its "
                "state. Wrap it to observe whatever the mask depends on."
            )
        if mask.shape != pairs.shape or not mask.any():
            raise ModelError(f"The action_mask in state {name!r} must have {len(pairs)} flags and allow an action.")
        self._masks[state] = mask.tobytes()
        if agent.by_pair:
            agent.table[pairs[~mask]] = -math.inf
        if len(agent.policy):
            agent.policy[pairs[~mask]] = 0
            if not agent.policy[pairs].any():
                raise ModelError(f"The policy chooses only actions that the environment masks in state {name!r}.")


def _axes(space: Any, role: str) -> list[range]:
    """The values of each coordinate of a finite space."""
    from gymnasium import spaces

    if isinstance(space, spaces.Discrete):
        return [range(int(space.start), int(space.start + space.n))]
    if isinstance(space, spaces.MultiDiscrete) and space.nvec.ndim == 1:
        return [range(low, low + size) for low, size in zip(space.start.tolist(), space.nvec.tolist(), strict=True)]
    if isinstance(space, spaces.Tuple) and all(isinstance(part, spaces.Discrete) for part in space):
        return [axis for part in space for axis in _axes(part, role)]
    raise ModelError(
        f"The environment's {role}_space is a {type(space).__name__}, but a table needs Discrete, MultiDiscrete or a "
        "Tuple of Discrete. Wrap the environment to give one of those."
    )


def _labels(axes: list[range], space: Any, noun: str) -> Labels:
    return Labels(axes[0] if space.shape == () else itertools.product(*axes), noun)


def _frame(states: Labels, actions: Labels) -> MDP:
    """A model in which nothing happens, to carry the labels and to read policies by."""
    pairs = len(states) * len(actions)
    offsets, certain = np.arange(len(states) + 1) * len(actions), np.ones(pairs)
    rows = Rows(offsets, np.arange(pairs + 1), np.arange(pairs) // len(actions), certain, np.zeros(pairs), certain)
    return MDP.from_draft(Draft(rows, Layout(states, rows.offsets, actions)))
