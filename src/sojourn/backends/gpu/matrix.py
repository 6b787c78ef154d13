"""Sparse rows on the card, and how threads share them."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from sojourn.backends.gpu.card import PIECE, STATE, THREADS
from sojourn.backends.gpu.launcher import FLOAT, Launcher
from sojourn.backends.protocol import Vector
from sojourn.kernels.arrays import owners, starts_of
from sojourn.models.rows import Rows

_PER_LANE = 4  # entries of a mean row, which a lane loads in one go
_WARP_BITS = 5
_BLOCK_BITS = THREADS.bit_length() - 1
_ROUNDS_IN_A_BLOCK = 3  # rows that each group of lanes must have, for barriers between warps to pay
_QUICK_ENTRIES = 1_000_000  # of a chain whose step should take less time than Python takes to launch it


def _bits_for(count: float) -> int:
    """Of the least power of two that is at least about `count`."""
    return math.ceil(math.log2(max(0.95 * count, 1.0)))


def lane_bits_for(rows: Rows) -> int:
    """1 to 32 lanes per row."""
    return min(_bits_for(rows.n_entries / rows.n_pairs / _PER_LANE), _WARP_BITS)


def team_bits_for(choices: float, lane_bits: int) -> int:
    """Threads per state: lanes for all of its rows at once up to a warp, and up to a block if they are very many."""
    wanted = _bits_for(choices) + lane_bits
    if wanted <= _WARP_BITS:
        return wanted
    return min(max(int(math.log2(max(choices / _ROUNDS_IN_A_BLOCK, 1.0))) + lane_bits, _WARP_BITS), _BLOCK_BITS)


@dataclass(frozen=True, eq=False)
class Matrix:
    """Rows over `n` states. Where `policy` is given, state s has row `policy[s]` alone."""

    launcher: Launcher
    n: int
    lane_bits: int
    indptr: Vector
    indices: Vector
    p: Vector
    quick: bool = False  # whether runs of steps are replayed as graphs, for which their vectors must stay in place
    pieces: Vector = None  # those within the rows that are far longer than the rest, if any is
    owners: Vector = None  # the state of each piece
    policy: Vector = None

    @classmethod
    def of(cls, launcher: Launcher, rows: Rows) -> Self:
        card, lane_bits = launcher.card, lane_bits_for(rows)
        arrays = (rows.indptr, launcher.index), (rows.indices, STATE), (rows.p, FLOAT)
        indptr, indices, p = (card.resident(*each) for each in arrays)
        quick = rows.n_states * rows.n_entries <= _QUICK_ENTRIES * rows.n_pairs
        matrix = cls(launcher, rows.n_states, lane_bits, indptr, indices, p, quick)
        limit = 2 * PIECE << lane_bits  # as in `row_sum`
        if rows.longest <= limit:
            return matrix
        long = np.flatnonzero(np.diff(rows.indptr) > limit)
        first, last = (rows.indptr[long].astype(np.int64) + PIECE - 1) // PIECE, rows.indptr[long + 1] // PIECE
        starts = starts_of(last - first)
        row = owners(starts)
        pieces = (first - starts[:-1])[row] + np.arange(len(row))
        states = np.searchsorted(rows.offsets, long.astype(rows.offsets.dtype), "right") - 1
        return replace(matrix, pieces=card.upload(pieces, launcher.index), owners=card.upload(states[row], STATE))

    def run(self, name: str, count: int, bits: int, x: Vector, *arguments: object, without_loops: bool = False) -> None:
        """Launch `step` or `greedy` on `count` states; it is to multiply the rows by x."""
        launcher, sums = self.launcher, None
        if self.pieces is not None and x is not None:
            name, sums = f"{name}_ragged", launcher.empty(len(self.p) // PIECE)
            skipped = self.owners if without_loops else None
            launcher.run(
                "sum_pieces", len(self.pieces), _WARP_BITS, self.pieces, skipped, self.indices, self.p, x, sums
            )
        launcher.run(name, count, bits, self.lane_bits, self.indptr, self.indices, self.p, sums, *arguments)

    def step(
        self, gamma: float, x: Vector, out: Vector, *, rhs: Vector = None, diagonal: Vector = None, report: bool = False
    ) -> Vector:
        """out = rhs + gamma P x. With a `diagonal`, P loses its loops and its rows are divided by that.

        With `report`, the launcher's tally has the extremes of out - x.
        """
        arguments = self.policy, diagonal, gamma, rhs, x, out, self.launcher.report if report else None
        self.run("step", self.n, self.lane_bits, x, *arguments, without_loops=diagonal is not None)
        return out

    def vector(self, name: str) -> Vector:
        """Room for a number per state. A quick chain has one such vector by each name for the whole solve."""
        return self.launcher.kept(name, self.n) if self.quick else self.launcher.empty(self.n)

    def placed(self, name: str, values: Vector) -> Vector:
        """The values where `steps` can find them again. They must not be changed."""
        if not self.quick:
            return values
        kept = self.launcher.kept(name, self.n, values.dtype)
        kept[:] = values
        return kept

    def steps(
        self, gamma: float, x: Vector, count: int, buffers: tuple[Vector, Vector], *, rhs: Vector = None,
        diagonal: Vector = None, report: bool = False,
    ) -> Vector:  # fmt: skip
        """`count` times `step`, into each buffer in turn. Only the last reports."""
        turns = buffers[::-1] if x is buffers[0] else buffers

        def launch() -> None:
            for done in range(count):
                source, reports = turns[1 - done % 2] if done else x, report and done == count - 1
                self.step(gamma, source, turns[done % 2], rhs=rhs, diagonal=diagonal, report=reports)

        if self.quick:
            arrays = self.p, self.indptr, self.policy, x, rhs, diagonal, *turns[:count]
            self.launcher.replay((gamma, count, report, *map(id, arrays)), launch)
        else:
            launch()
        return turns[(count - 1) % 2]

    def diagonal(self, gamma: float) -> Vector:
        """Of I - gamma P: summed from the moves that leave, since 1 - p would cancel. An end, where it is 0, gets 1."""
        ones = self.launcher.cupy.ones(self.n)
        diagonal = self.step(gamma, ones, self.launcher.empty(self.n), diagonal=ones)
        diagonal += 1 - gamma
        diagonal += diagonal == 0
        return diagonal

    def under(self, policy: Vector) -> Self:
        """The chain of a policy, where its rows lie."""
        return self if len(self.indptr) == self.n + 1 else replace(self, policy=policy)

    def packed(self) -> Self:
        """The same chain with its rows side by side, so that many steps read nothing else.

        Those of a quick chain fit the card's cache wherever they lie, so it only has its policy put in place.
        """
        if self.policy is None:
            return self
        if self.quick or self.pieces is not None:
            return replace(self, policy=self.placed("policy", self.policy))
        launcher, cupy = self.launcher, self.launcher.cupy
        lengths = cupy.empty(self.n + 1, launcher.index)
        launcher.run("measure", self.n, 0, self.indptr, self.policy, lengths)
        indptr = cupy.cumsum(lengths, dtype=launcher.index)
        size = int(indptr[self.n])
        indices, p = cupy.empty(size, STATE), launcher.empty(size)
        source = self.lane_bits, self.indptr, self.indices, self.p, self.policy
        launcher.run("pack", self.n, self.lane_bits, *source, indptr, indices, p)
        return replace(self, indptr=indptr, indices=indices, p=p, policy=None)
