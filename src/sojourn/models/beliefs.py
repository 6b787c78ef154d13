"""Batches of sparse beliefs, and where actions and observations take them."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from sojourn.kernels.arrays import Floats, Ints, Mask, gather, owners, segment_sums
from sojourn.kernels.beliefs import Sparse, back_up_vectors, best_vectors, branch
from sojourn.kernels.effort import Effort
from sojourn.models.rows import Rows

NEGLIGIBLE = 1e-12  # a chance that a stored belief leaves out
_IGNORED_BITS = 12
KEY_PRECISION = 2.0 ** (_IGNORED_BITS - 51)  # beliefs with one key differ by at most this share of each weight


class Beliefs(NamedTuple):
    """Belief i gives `weights[k]` to `states[k]` for k in `starts[i]:starts[i + 1]`; it need not sum to one."""

    starts: Ints
    states: Ints
    weights: Floats

    @classmethod
    def of(cls, dense: Floats) -> Beliefs:
        """From one belief, or from a row for each."""
        rows = np.atleast_2d(dense)
        owner, states = np.nonzero(rows)
        return cls(np.searchsorted(owner, np.arange(len(rows) + 1)), states.astype(np.uint32), rows[owner, states])

    @classmethod
    def certain(cls, n: int) -> Beliefs:
        """One belief for each state, which is sure of it."""
        return cls(np.arange(n + 1), np.arange(n, dtype=np.uint32), np.ones(n))

    @classmethod
    def joined(cls, batches: list[Beliefs]) -> Beliefs:
        starts = np.cumsum(np.concatenate([[0], *(batch.lengths for batch in batches)]))
        return cls(starts, np.concatenate([b.states for b in batches]), np.concatenate([b.weights for b in batches]))

    @property
    def size(self) -> int:
        return len(self.starts) - 1

    @property
    def lengths(self) -> Ints:
        return self.starts[1:] - self.starts[:-1]

    def masses(self) -> Floats:
        return np.add.reduceat(self.weights, self.starts[:-1])

    def expect(self, table: Floats) -> Floats:
        """Each belief times a matrix that has a row per state."""
        return np.add.reduceat(self.weights[:, None] * table[self.states], self.starts[:-1])

    def dense(self, n: int) -> Floats:
        rows = np.zeros((self.size, n))
        rows[owners(self.starts), self.states] = self.weights
        return rows

    def means(self, groups: Ints, shares: Floats, n: int) -> Beliefs:
        """The mean belief over `n` states in each of the groups 0, 1, ..., where belief i counts for `shares[i]`."""
        cells = np.repeat(groups * n, self.lengths) + self.states
        sums = np.bincount(cells, self.weights * np.repeat(shares, self.lengths), (groups.max() + 1) * n)
        return Beliefs.of(np.asarray(sums, float).reshape(-1, n)).normalised()

    def take(self, chosen: Ints) -> Beliefs:
        starts, entries = gather(self.starts, chosen)
        return Beliefs(starts.astype(np.int64), self.states[entries], self.weights[entries])

    def normalised(self, least: float = 0.0) -> Beliefs:
        """Scaled to sum to one, without the chances below `least`."""
        weights = self.weights / np.repeat(self.masses(), self.lengths)
        kept: Mask = weights >= least
        if kept.all():
            return Beliefs(self.starts, self.states, weights)
        starts = np.append(0, np.cumsum(segment_sums(kept, self.starts)))
        return Beliefs(starts, self.states[kept], weights[kept]).normalised()

    def keys(self) -> list[bytes]:
        """Equal for beliefs that differ only by rounding, as a rule, and never for any others."""
        coded = np.empty(len(self.states), dtype=[("state", np.uint32), ("weight", np.int64)])
        coded["state"] = self.states
        coded["weight"] = (self.weights.view(np.int64) + (1 << _IGNORED_BITS - 1)) >> _IGNORED_BITS
        data = coded.tobytes()
        return [data[low:high] for low, high in pairwise((self.starts * coded.itemsize).tolist())]

    def numbered(self, known: dict[bytes, int]) -> tuple[Ints, Ints]:
        """Each belief's number in `known`, which gains the new ones; and where each of those first appears."""
        before = len(known)
        numbers = np.array([known.setdefault(key, len(known)) for key in self.keys()], dtype=np.int64)
        highest = np.maximum.accumulate(np.append(before - 1, numbers))
        return numbers, np.flatnonzero(highest[1:] > highest[:-1])


class Branches(NamedTuple):
    """What may follow several choices. Choice i has the children `families[i]:families[i + 1]`.

    A child is the next belief after its observation, times that observation's chance.
    """

    children: Beliefs
    observations: Ints
    families: Ints


class Dynamics:
    """A POMDP's probabilities as kernels take them, with one job's account of work."""

    def __init__(self, moves: Rows, sensor: Rows) -> None:
        self.effort = Effort()
        self.n_states, self.n_observations = moves.n_states, sensor.n_columns
        self.n_actions = moves.n_pairs // moves.n_states
        self.moves, self.sensor = _sparse(moves), _sparse(sensor)
        signals = np.diff(self.sensor[0]).reshape(self.n_states, self.n_actions)
        outcomes = segment_sums(signals[moves.indices, moves.entry_pairs() % self.n_actions], self.moves[0])
        self.n_outcomes = int(outcomes.sum())
        self._most_per_state = outcomes.reshape(signals.shape).max(axis=0)
        self._most = signals.sum(axis=0)

    def rooms(self, lengths: Ints) -> Ints:
        """`room` under all actions together."""
        return self.room(lengths[:, None], np.arange(self.n_actions)).sum(axis=1)

    def room(self, lengths: Ints, actions: Ints) -> Ints:
        """The most entries that the children can have, for beliefs of these lengths."""
        return np.minimum(lengths * self._most_per_state[actions], self._most[actions])

    def branch(self, beliefs: Beliefs, chosen: Ints, actions: Ints, wanted: Ints | None = None) -> Branches:
        """What follows `actions[i]` in belief `chosen[i]`: every possible observation, or just `wanted[i]`."""
        chosen, actions = chosen.astype(np.int64), actions.astype(np.int64)
        room = self.room(beliefs.starts[chosen + 1] - beliefs.starts[chosen], actions)
        entries = int(room.sum() if wanted is None else np.minimum(room, self.n_states).sum())
        rows = min(entries, len(chosen) * (self.n_observations if wanted is None else 1))
        wanted = np.full(len(chosen), -1) if wanted is None else wanted.astype(np.int64)
        starts, states, weights = np.empty(rows + 1, np.int64), np.empty(entries, np.uint32), np.empty(entries)
        observations, families = np.empty(rows, np.int64), np.empty(len(chosen) + 1, np.int64)
        scratch = np.zeros(self.n_states), np.zeros(self.n_observations, dtype=np.int64)
        self.effort.run(
            branch, 6 * int(room.sum()) + 10 * len(chosen), tuple(beliefs), chosen,
            actions, wanted, self.moves, self.sensor, *scratch, (starts, states, weights), observations, families,
        )  # fmt: skip
        rows = families[-1]
        children = Beliefs(starts[: rows + 1], states[: starts[rows]], weights[: starts[rows]])
        return Branches(children, observations[:rows], families)

    def branch_all(self, beliefs: Beliefs) -> Branches:
        """What follows every action in every belief, as choice `belief * n_actions + action`."""
        return self.branch(beliefs, *np.divmod(np.arange(beliefs.size * self.n_actions), self.n_actions))

    def batches(self, beliefs: Beliefs, entries: int) -> Iterator[Beliefs]:
        """`beliefs` in consecutive parts, whose children under all actions have about `entries` entries."""
        cuts = np.flatnonzero(np.diff(np.cumsum(self.rooms(beliefs.lengths)) // entries)) + 1
        return (beliefs.take(np.arange(*ends)) for ends in pairwise([0, *cuts, beliefs.size]))

    def best(self, beliefs: Beliefs, columns: Floats, count: int) -> tuple[Ints, Floats]:
        """Which of the vectors `columns[:, :count]` is highest at each belief, and how high."""
        best, values = np.zeros(beliefs.size, np.int64), np.empty(beliefs.size)
        steps = (len(beliefs.states) + 3 * beliefs.size) * (min(count, 12) + count // 6)  # many are scored at once
        self.effort.share(best_vectors, steps, beliefs.size, tuple(beliefs), columns, count, best, values)
        return best, values

    def back_up(self, actions: Ints, plans: Ints, vectors: Floats, r: Floats, gamma: float, roundoff: float) -> Floats:
        """The alpha vectors of taking `actions[i]`, and then earning `vectors[plans[i, observation]]`."""
        out = np.empty((len(actions), self.n_states))
        self.effort.share(
            back_up_vectors, len(actions) * self.backup_steps, len(actions), actions, plans, vectors, self.moves,
            self.sensor, r, gamma, roundoff, out,
        )  # fmt: skip
        return out

    @property
    def backup_steps(self) -> int:
        return 2 * (len(self.moves[1]) + len(self.sensor[1])) // self.n_actions + 4 * self.n_states


def _sparse(rows: Rows) -> Sparse:
    return rows.indptr.astype(np.int64), rows.indices.astype(np.uint32), rows.p.copy()
