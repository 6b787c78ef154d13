"""A checked log in the form that every statistic reads, and the model that it implies."""

from __future__ import annotations

import math
from dataclasses import dataclass, field, replace
from functools import cached_property, reduce
from typing import Any

import numpy as np

from sojourn.backends.parts import Parts
from sojourn.graph.reach import Graph
from sojourn.kernels import logs
from sojourn.kernels.arrays import Array, Floats, Ints, Mask, index_type, starts_of
from sojourn.kernels.jit import SMALL, Kernel
from sojourn.kernels.readiness import runner
from sojourn.kernels.threads import thread_count
from sojourn.models.finite import MDP, MRP
from sojourn.models.labels import Labels
from sojourn.models.rows import Rows
from sojourn.models.transitions import Transitions

_FEWEST_BLOCKS, _SHORTEST_BLOCK = 30, 10


def absent() -> Floats:
    """A column that the log lacks, as kernels take it."""
    return np.empty(0)


@dataclass(frozen=True, eq=False)
class Tally:
    """Sums over the transitions of each move, or of each row of a model."""

    count: Floats
    mass: Floats  # the sum of the weights
    squared_mass: Floats
    reward: Floats  # the weighted mean

    def take(self, chosen: Array) -> Tally:
        return Tally(*(column[chosen] for column in vars(self).values()))

    def grouped(self, group: Ints, size: int) -> Tally:
        columns = self.count, self.mass, self.squared_mass
        count, mass, squared = (np.bincount(group, each, size).astype(np.float64, copy=False) for each in columns)
        anchor = np.zeros(size)
        anchor[group] = self.reward
        half = np.bincount(group, self.mass / mass[group] * (self.reward / 2 - anchor[group] / 2), size)
        return Tally(count, mass, squared, (anchor / 2 + half) * 2)  # in halves, no difference overflows


@dataclass(frozen=True, eq=False)
class Log:
    """Rows sorted by id and time; id i owns rows `starts[i]:starts[i + 1]`.

    A move is a distinct (state, action, next state). `move[row]` is its position in `keys`, or -1 if the row is no
    transition. `keys` rise, and code the three as (state * actions + action) * states + next state.
    """

    states: Labels
    actions: Labels | None
    terminal: Mask
    keys: Ints
    move: Ints
    starts: Ints
    time: Array | None = None
    reward: Floats = field(default_factory=absent)
    weight: Floats = field(default_factory=absent)
    repeats: Floats = field(default_factory=absent)  # in a table of counts, how many transitions a row stands for
    known_rewards: bool = False  # stated by the user, not observed

    @property
    def n_actions(self) -> int:
        return 1 if self.actions is None else len(self.actions)

    @cached_property
    def source(self) -> Ints:
        return self.keys // (self.n_actions * len(self.states))

    @cached_property
    def action(self) -> Ints:
        return self.keys // len(self.states) % self.n_actions

    @cached_property
    def target(self) -> Ints:
        return self.keys % len(self.states)

    @cached_property
    def tally(self) -> Tally:
        tally_moves = runner(logs.tally_moves, len(self.move))
        with np.errstate(invalid="ignore", over="ignore"):  # rewards are checked once it is known which are used
            count, mass, squared, anchor, excess = tally_moves(
                self.move, self.reward, self.weight, self.repeats, len(self.keys)
            ).T
            return Tally(count, mass, squared, anchor + excess / np.where(mass > 0, mass, 1))

    @property
    def n_transitions(self) -> int:
        return int(self.tally.count.sum())

    @cached_property
    def n_ids(self) -> int:
        """How many ids have transitions."""
        return self._count_used(self.starts)

    @cached_property
    def clusters(self) -> Ints:
        """Where each run of rows begins that is taken to be independent of the others.

        They are the ids. A lone id is cut into blocks, which grow in both length and number with the log.
        """
        if self.n_ids > 1 or len(self.repeats) or self.n_transitions < _FEWEST_BLOCKS * _SHORTEST_BLOCK:
            return self.starts
        blocks = max(_FEWEST_BLOCKS, math.isqrt(self.n_transitions))
        return np.arange(blocks + 1) * len(self.move) // blocks

    @cached_property
    def n_clusters(self) -> int:
        return self.n_ids if self.clusters is self.starts else self._count_used(self.clusters)

    def _count_used(self, starts: Ints) -> int:
        return int(np.count_nonzero(np.maximum.reduceat(self.move, starts[:-1]) >= 0))

    @cached_property
    def reward_range(self) -> Floats:
        """The extremes of the rewards that are used, and of 0."""
        used = self.move[: len(self.reward)] >= 0
        return np.array([self.reward.min(where=used, initial=0.0), self.reward.max(where=used, initial=0.0)])

    def summed(self, kernel: Kernel, starts: Ints, *arguments: Any, size: int, width: int = 1) -> Floats:
        """A kernel's sums over the ids or clusters that begin at `starts`.

        Each thread fills its own table of `size` rows, so a large table gets one. A row costs about `width` steps.
        """
        rows, steps = len(self.move), logs.Steps(starts, self.move, self.reward, self.weight, self.repeats, self.pair)
        shared = rows > SMALL and size * thread_count() <= rows
        parts = Parts(starts) if shared else Parts.whole(len(starts) - 1)
        return reduce(np.add, parts.run(runner(kernel, rows * width), steps, *arguments))

    def keeping(self, moves: Mask) -> Log:
        """The log in which only the rows that make `moves` are transitions."""
        if moves.all():
            return self
        kept = self._renumbered(np.where(moves, np.cumsum(moves) - 1, -1), self.keys[moves])
        vars(kept)["tally"] = self.tally.take(moves)
        return kept

    def on_rows(self, rows: Mask) -> Log:
        """The log in which only these rows can be transitions."""
        fewer = replace(self, move=np.where(rows, self.move, -1))
        return fewer.keeping(fewer.tally.count > 0)

    def without_actions(self) -> Log:
        keys, merged = np.unique(self.source * len(self.states) + self.target, return_inverse=True)
        return replace(self._renumbered(merged, keys), actions=None)

    def _renumbered(self, numbers: Ints, keys: Ints) -> Log:
        table: Array = np.append(numbers, -1).astype(index_type(len(keys)))
        return replace(self, keys=keys, move=table[self.move])

    def on_states(self, states: Mask) -> Log:
        """Forget the other states, which are in no move."""
        if states.all():
            return self
        number = np.cumsum(states) - 1
        keys = (number[self.source] * self.n_actions + self.action) * int(states.sum()) + number[self.target]
        labels = Labels(self.states.take(np.flatnonzero(states)))
        fewer = replace(self, states=labels, terminal=self.terminal[states], keys=keys)
        vars(fewer)["tally"] = self.tally
        return fewer

    @property
    def left(self) -> Mask:
        """The states that some move leaves."""
        return np.bincount(self.source, minlength=len(self.states)) > 0

    @property
    def entered(self) -> Mask:
        return np.bincount(self.target, minlength=len(self.states)) > 0

    def avoiding_dead_ends(self) -> Log:
        """Drop the moves into states that are never left and not terminal, until there is no such move."""
        ones, offsets = np.ones(len(self.keys)), starts_of(np.bincount(self.source, minlength=len(self.states)))
        each_move_a_choice = Rows(offsets, np.arange(len(ones) + 1), self.target, ones, ones, ones)
        graph = Graph(each_move_a_choice)
        return self.keeping(graph.pruned(graph.usable, safe=self.terminal))

    @cached_property
    def pair_keys(self) -> Ints:
        """state * actions + action for each row of the model. A state that is never left has one row, a loop."""
        pairs = self.keys // len(self.states)
        return np.union1d(pairs[np.diff(pairs, prepend=-1) > 0], np.flatnonzero(~self.left) * self.n_actions)

    @cached_property
    def pair(self) -> Ints:
        """The row of the model that each move belongs to."""
        return np.searchsorted(self.pair_keys, self.keys // len(self.states))

    @cached_property
    def pair_tally(self) -> Tally:
        return self.tally.grouped(self.pair, len(self.pair_keys))

    @cached_property
    def probability(self) -> Floats:
        return self.tally.mass / self.pair_tally.mass[self.pair]

    @cached_property
    def neighbours(self) -> tuple[Ints, Ints]:
        """The pattern of C + C' + I over the model's rows. With actions, a pair's neighbours take the same action."""
        n, here, there = len(self.pair_keys), self.pair, self.target
        if self.actions is not None:
            wanted = self.target * self.n_actions + self.action
            there = np.searchsorted(self.pair_keys, wanted).clip(max=n - 1)
            seen = self.pair_keys[there] == wanted
            here, there = here[seen], there[seen]
        keys = np.sort(np.concatenate([here * n + there, there * n + here, np.arange(n) * (n + 1)]))
        return np.divmod(keys[np.diff(keys, prepend=-1) > 0], n)

    def model(self, gamma: Any, sense: str) -> MRP | MDP:
        """Shares and mean rewards. States that are never left are terminal in it."""
        action = None if self.actions is None else self.action
        reward = self.pair_tally.reward[self.pair]
        table = Transitions(self.states, self.source, self.target, self.probability, reward, self.actions, action)
        kind = MRP if self.actions is None else MDP
        return kind.from_transitions(table, gamma, terminal=~self.left, sense=sense)
