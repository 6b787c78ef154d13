"""Every belief that a few steps can reach, level by level, with repeats merged."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from sojourn.kernels.arrays import Floats, Ints
from sojourn.models.beliefs import Beliefs
from sojourn.solvers.pomdp.problem import Problem

_MOST_ENTRIES = 20_000_000  # in all levels together
_ENTRIES_A_BELIEF = 6  # what a belief costs besides its entries
_BATCH_ENTRIES = 1_000_000


class _Edges(NamedTuple):
    """Choice i of one level has `counts[i]` outcomes, each with a chance and a belief of the next level."""

    counts: Ints
    chances: Floats
    successors: Ints


class Tree:
    """A tree of `depth` decisions. The leaves, which outnumber all the rest, are valued as they are made."""

    def __init__(self, problem: Problem, roots: Beliefs) -> None:
        self._problem, self._dynamics = problem, problem.dynamics
        self.levels, self.depth = [roots], 0
        self._edges: list[_Edges] = []
        self._stored = 0

    @property
    def next_entries(self) -> int:
        """At most how much the next level takes to store."""
        room = self._dynamics.room(self.levels[-1].lengths[:, None], np.arange(self._problem.n_actions))
        return int((room + _ENTRIES_A_BELIEF * np.minimum(room, self._dynamics.n_observations)).sum())

    @property
    def full(self) -> bool:
        return self.depth > 0 and self._stored + self.next_entries > _MOST_ENTRIES

    def grow(self, show: Callable[[], None] = lambda: None) -> None:
        self.depth += 1
        if self.depth == 1:
            return
        known: dict[bytes, int] = {}
        found, edges = [], []
        for batch in self._dynamics.batches(self.levels[-1], _BATCH_ENTRIES):
            show()
            children, _, families = self._dynamics.branch_all(batch)
            reached = children.normalised()
            successors, new = reached.numbered(known)
            found.append(reached.take(new))
            edges.append((np.diff(families), children.masses(), successors))
        self.levels.append(Beliefs.joined(found))
        self._edges.append(_Edges(*map(np.concatenate, zip(*edges, strict=True))))
        self._stored += len(self.levels[-1].states) + _ENTRIES_A_BELIEF * len(known) + len(self._edges[-1].chances)

    def solve(self, vectors: Floats, depth: int, show: Callable[[], None] = lambda: None) -> list[tuple[Floats, Ints]]:
        """The value and best action of each belief in the first `depth` levels, if `vectors` value what follows."""
        columns, sums = np.ascontiguousarray(vectors.T), []
        for batch in self._dynamics.batches(self.levels[depth - 1], _BATCH_ENTRIES):
            show()
            children, _, families = self._dynamics.branch_all(batch)
            sums.append(np.add.reduceat(self._dynamics.best(children, columns, len(vectors))[1], families[:-1]))
        answers = [self._best(depth - 1, np.concatenate(sums))]
        for level in range(depth - 2, -1, -1):
            counts, chances, successors = self._edges[level]
            later = np.add.reduceat(chances * answers[-1][0][successors], np.cumsum(counts) - counts)
            answers.append(self._best(level, later))
        return answers[::-1]

    def _best(self, level: int, later: Floats) -> tuple[Floats, Ints]:
        problem = self._problem
        rewards = [batch.expect(problem.r) for batch in self._dynamics.batches(self.levels[level], _BATCH_ENTRIES)]
        q = np.concatenate(rewards) + problem.gamma * later.reshape(-1, problem.n_actions)
        return q.max(axis=1), q.argmax(axis=1)
