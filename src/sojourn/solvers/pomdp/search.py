"""Heuristic search for the beliefs at which the two bounds most need improving."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from sojourn.kernels.arrays import Floats, Ints, gather, owners
from sojourn.models.beliefs import NEGLIGIBLE, Beliefs, Branches
from sojourn.solvers.pomdp.lower import LowerBound
from sojourn.solvers.pomdp.problem import Problem
from sojourn.solvers.pomdp.upper import UpperBound

_WIDEST_BEAM = 128
_SWEEP_STEPS = 3_000_000  # that a round may always spend on each bound's sweeps


class Search:
    """Each round sends a beam of beliefs down from the start, backs both bounds up along it, and then sweeps them.

    As in HSVI and SARSOP, the beam takes the action with the best upper bound, and observations by their share of the
    gap. It is the same on every run: only the clock decides where it is cut off.
    """

    def __init__(self, problem: Problem, expired: Callable[[], bool]) -> None:
        self._problem, self._dynamics, self._expired = problem, problem.dynamics, expired
        self._random = np.random.default_rng(0)
        self.lower, self.upper = LowerBound(problem, expired), UpperBound(problem)
        enough = 1e-4 * float(np.ptp(problem.r.max(axis=1)) + abs(problem.r.max()))
        self.upper.sweep(enough, 500_000_000, expired)
        self._start = Beliefs.of(problem.model.start)
        self._root = self.upper.add(self._start)
        self.upper.interpolate(self._root, self._start)
        self.rounds = 0
        self._depth = 10  # of the last beam
        self._pruned_at = self._closed_at = self._closing_steps = 0

    def bounds(self) -> tuple[float, float, float]:
        """Bounds on the value of the start, and the size of the numbers that the lower one sums."""
        problem, start = self._problem, self._problem.model.start
        vector = self.lower.vector(int(self.lower.best(self._start)[0][0]))
        size = float(start @ abs(vector))
        low, high = float(start @ vector) - problem.roundoff * size, float(self.upper.q[self._root].max())
        return low - problem.underflow, high + problem.underflow, size

    def advance(self, gap: float, negligible: float) -> None:
        """One round. Beliefs that can move the start's bounds by less than a share `negligible` of `gap` are left."""
        effort, gamma = self._problem.effort, self._problem.gamma
        began = effort.steps
        self.rounds += 1
        levels = self._descend(gap, negligible)
        for nodes, taken in reversed(levels):
            if not self._expired():
                self._back_up(nodes, taken, gap * negligible * (1 - gamma) * 1e-3)
        steps = max((effort.steps - began) // 20, _SWEEP_STEPS)
        self.upper.sweep(0.02 * gap * (1 - gamma), steps, self._expired)
        if not self._expired():
            self.upper.index_points()
            self._tidy_lower(0.01 * gap)

    def _descend(self, gap: float, negligible: float) -> list[tuple[Ints, Ints]]:
        """Lower the upper bound level by level. Returns each level's nodes, and the pairs that led on from it."""
        problem, upper = self._problem, self.upper
        width = min(max(int(len(upper.q) - problem.n_states) // int(4 * self._depth), 4), _WIDEST_BEAM)
        nodes, shares, discount = self._root, np.ones(1), 1.0
        visited: set[int] = set()
        levels: list[tuple[Ints, Ints]] = []
        least_share = 1e-2 * negligible * (1 - problem.gamma) / width
        while len(nodes) and len(levels) < 30 + 10 * self.rounds and not self._expired():
            visited.update(nodes.tolist())
            discount *= problem.gamma
            pairs, children, parents, gaps, links = self._expand(nodes)
            worthy = discount * gaps > negligible * gap * children.masses()
            with np.errstate(invalid="ignore"):
                offered = shares[parents] * gaps / np.bincount(parents, gaps)[parents]
            worthy &= (offered > least_share) & np.array([link not in visited for link in links.tolist()])
            candidates = np.flatnonzero(worthy)
            race = self._random.exponential(size=len(candidates)) / offered[candidates]
            picked = np.sort(candidates[np.argsort(race)[:width]])
            levels.append((nodes, pairs[np.unique(parents[picked])]))
            if not len(picked):
                break
            nodes, merged = np.unique(upper.add(children.take(picked).normalised(NEGLIGIBLE)), return_inverse=True)
            # Each belief in the beam also stands for some of those that were passed over.
            shares = np.bincount(
                merged, np.maximum(offered[picked], offered[candidates].sum() / len(picked) * (len(candidates) > width))
            )
            upper.interpolate(nodes, upper.nodes.take(nodes))
        self._depth = max(len(levels), 1)
        return levels

    def _expand(self, nodes: Ints) -> tuple[Ints, Beliefs, Ints, Floats, Ints]:
        """Back up the upper bound. Returns each node's best pair; and its children with their parents, gaps and nodes."""
        upper, width = self.upper, self._problem.n_actions
        beliefs = upper.nodes.take(nodes)
        choices, branches = self._branch(nodes, beliefs)
        highs, links = upper.back_up(nodes[choices // width] * width + choices % width, branches)
        q = np.full(len(nodes) * width, -np.inf)
        q[choices] = upper.q[nodes].ravel()[choices]
        actions = q.reshape(-1, width).argmax(axis=1)
        starts, kept = gather(branches.families, np.searchsorted(choices, np.arange(len(nodes)) * width + actions))
        children = branches.children.take(kept)
        gaps = np.maximum(highs[kept] - self.lower.best(children)[1], 0)
        return nodes * width + actions, children, owners(starts), gaps, links[kept]

    def _branch(self, nodes: Ints, beliefs: Beliefs) -> tuple[Ints, Branches]:
        """The actions that the bounds have not ruled out, as pairs within `nodes`, and what follows them."""
        q = self.upper.q[nodes]
        choices = np.flatnonzero(q >= np.minimum(self.lower.best(beliefs)[1], q.max(axis=1))[:, None])
        return choices, self._dynamics.branch(beliefs, *np.divmod(choices, self._problem.n_actions))

    def _back_up(self, nodes: Ints, taken: Ints, least_gain: float) -> None:
        if len(taken):
            self.upper.back_up(
                taken, self._dynamics.branch(self.upper.nodes, *np.divmod(taken, self._problem.n_actions))
            )
        beliefs = self.upper.nodes.take(nodes)
        self.lower.back_up(beliefs, *self._branch(nodes, beliefs), least_gain)

    def _tidy_lower(self, precision: float) -> None:
        """Prune when the vectors have multiplied, and close the controller when that is cheap beside the search."""
        effort, lower, nodes = self._problem.effort, self.lower, self.upper.nodes
        allowed = int((effort.steps - self._closed_at) * 0.1) + _SWEEP_STEPS
        needed = 60 * lower.n_active * self._dynamics.backup_steps
        if needed <= allowed:
            lower.close(nodes.take(lower.prune(nodes)), precision, allowed)
            self._closed_at = effort.steps
        elif lower.n_active < 1.5 * self._pruned_at:
            return
        lower.prune(nodes)
        self._pruned_at = lower.n_active
