"""Heuristic search for the beliefs at which the two bounds most need improving."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from sojourn.kernels.arrays import Floats, Ints, gather, owners
from sojourn.models.beliefs import NEGLIGIBLE, Beliefs, Branches
from sojourn.solvers.pomdp.lower import LowerBound
from sojourn.solvers.pomdp.problem import Growing, Problem
from sojourn.solvers.pomdp.upper import UpperBound

_WIDEST_BEAM = 128
_BEAM_ENTRIES = 2_000_000  # in the children of one level
_CLOSING_ENTRIES = 10_000_000  # in the children of a controller's beliefs
_CLOSING_SHARE = 0.3  # of the search's work
_LEAST_RISE = 1e-3  # share of the gap that counts as progress
_BUSIEST = 50  # beliefs that get a controller node of their own
_SIDE_TRIALS = 16  # corners that a round may also search from
_SIDE_DEPTH = 10
_OPENING = 3  # rounds
_STUCK = 0.95  # share of the first gap: if they leave more, every later round has side trials
_SWEEP_STEPS = 3_000_000  # that a round may always spend on each bound's sweeps


class _Expansion(NamedTuple):
    """One pair for each node of a level, and their children: each with its parent, its gap, and its node or -1."""

    pairs: Ints
    children: Beliefs
    parents: Ints
    gaps: Floats
    links: Ints


class Search:
    """Each round sends a beam of beliefs down from the start, backs both bounds up along it, and then sweeps them.

    As in HSVI and SARSOP, the beam takes the action with the best upper bound, and observations by their share of the
    gap; now and then it follows the policy instead. Effort is counted in steps, so every run takes the same course,
    and the clock decides only where it is cut off.
    """

    def __init__(self, problem: Problem, expired: Callable[[], bool]) -> None:
        self._problem, self._dynamics, self._expired = problem, problem.dynamics, expired
        problem.effort.expect(200 * problem.n_actions * problem.dynamics.n_outcomes)  # the first bounds' sweeps
        self._random = np.random.default_rng(0)
        self.lower, self.upper = LowerBound(problem, expired), UpperBound(problem)
        self.upper.sweep(1e-4 * float(abs(problem.r.max(axis=1)).max()), 500_000_000, expired)
        self._start = Beliefs.of(problem.model.start)
        self._root = self.upper.add(self._start)
        self.upper.interpolate(self._root, self._start)
        self._visits = Growing(np.zeros(len(self.upper.q)))  # the discounted share of the beams that each node has had
        self.rounds = 0
        self._depth = 10  # of the last beam
        self._first_gap, self._stuck = 0.0, False
        self._pruned_to = 1  # vectors
        self._closed_at = 0  # steps
        self._stalled_at, self._stalled_since = self.bounds()[0], (0, 0)  # the round and steps of its last rise

    @property
    def bytes_used(self) -> int:
        return self.lower.bytes_used + self.upper.bytes_used

    def bounds(self) -> tuple[float, float, float]:
        """Bounds on the value of the start, and the size of the numbers that the lower one sums."""
        problem, start = self._problem, self._problem.model.start
        vector = self.lower.vector(int(self.lower.best(self._start)[0][0]))
        size = float(start @ abs(vector))
        return (
            float(start @ vector) - problem.roundoff * size - problem.underflow,
            self._high() + problem.underflow,
            size,
        )

    def _high(self) -> float:
        return float(self.upper.q[self._root].max())

    def advance(self, gap: float, negligible: float) -> None:
        """One round. Beliefs that can move the start's bounds by less than a share `negligible` of `gap` are left."""
        effort, per_step = self._problem.effort, gap * (1 - self._problem.gamma)
        began = effort.steps
        self.rounds += 1
        self._trial(gap, negligible, by_policy=self.rounds % 6 == 4)
        self._first_gap = self._first_gap or gap
        if self.rounds == _OPENING + 1:
            self._stuck = gap > _STUCK * self._first_gap
        if self._stuck:
            self._side_trials(gap)
        steps = max((effort.steps - began) // 20, _SWEEP_STEPS)
        for _ in range(40):  # for as long as sweeping pays
            before = self._high()
            if self.upper.sweep(0.02 * per_step, steps, self._expired) or before - self._high() < 0.003 * gap:
                break
        if not self._expired():
            self.upper.index_points()
            self._tidy_lower(0.01 * gap)
            self._break_stall(gap)

    def _trial(self, gap: float, negligible: float, by_policy: bool) -> None:
        levels = self._descend(self._root, 30 + 10 * self.rounds, gap, negligible, by_policy)
        self._depth = max(len(levels), 1)
        self._ascend(levels, gap, negligible)

    def _side_trials(self, gap: float) -> None:
        """Short trials from the corners that the beams lean on, and whose own bounds are far apart.

        Every mixture ends in corners. While those are valued as if the state stayed known, so is every belief.
        """
        upper, nodes, n = self.upper, self.upper.nodes, self._problem.n_states
        visits, highs = self._visits.values.copy(), upper.q[:n].max(axis=1)
        weights = np.bincount(nodes.states, nodes.weights * np.repeat(visits, nodes.lengths), n)
        weights = weights * (highs - self.lower.best(Beliefs.certain(n))[1])
        corners = self._sample(np.flatnonzero(weights > 0), weights, _SIDE_TRIALS)[0]
        for corner in corners[np.argsort(-highs[corners]), None]:
            self._ascend(self._descend(corner, _SIDE_DEPTH, gap, 0.3, by_policy=False), gap, 0.3)
            if self._expired():
                break
            upper.index_points(ageing=False)
        self._visits.values[: len(visits)], self._visits.values[len(visits) :] = visits, 0

    def _ascend(self, levels: list[tuple[Ints, Ints]], gap: float, negligible: float) -> None:
        for nodes, taken in reversed(levels):
            if not self._expired():
                self._back_up(nodes, taken, 1e-3 * negligible * gap * (1 - self._problem.gamma))

    def _break_stall(self, gap: float) -> None:
        """While the lower bound stands still, back it up at the corners too, after 4, 8, 16... rounds.

        A loose upper bound sees no need to gather information, so the beam may never reach the beliefs from which the
        reward can be had. Plans that pay once the state is known give the beliefs that it does reach a reason to look.
        """
        effort, n, low = self._problem.effort, self._problem.n_states, self.bounds()[0]
        if low > self._stalled_at + _LEAST_RISE * gap:
            self._stalled_at, self._stalled_since = low, (self.rounds, effort.steps)
        rounds, steps = self.rounds - self._stalled_since[0], effort.steps - self._stalled_since[1]
        if rounds < 4 or rounds & (rounds - 1):
            return
        never_rose = self._stalled_since[0] == 0  # otherwise it may simply be near the optimum
        limit, count = effort.steps + (steps + 50 * _SWEEP_STEPS if never_rose else steps // 20), len(self.upper.q)
        while effort.steps < limit and not self._expired():
            before = self.lower.n_active
            for size in (n, count):
                nodes = np.sort(self._random.permutation(size)[:_WIDEST_BEAM])
                self._back_up(nodes, nodes[:0], _LEAST_RISE * gap)
            if self.lower.n_active == before:
                break
        while not self._expired() and (risen := self.bounds()[0]) > low + _LEAST_RISE * gap:
            low = risen  # a new kind of plan, which only its own beliefs can refine
            self._trial(gap, 0.2, by_policy=True)
            self._tidy_lower(0.01 * gap)

    def _descend(
        self, root: Ints, depth: int, gap: float, negligible: float, by_policy: bool
    ) -> list[tuple[Ints, Ints]]:
        """Lower the upper bound level by level. Returns each level's nodes, and the pairs that led on from it."""
        problem, upper = self._problem, self.upper
        width = min(max((len(upper.q) - problem.n_states) // (8 * self._depth), 4), _WIDEST_BEAM)
        least_share = 1e-2 * negligible * (1 - problem.gamma) / width
        nodes, shares, discount = root, np.ones(1), 1.0
        visited: set[int] = set()  # cycles are left to the sweeps
        levels: list[tuple[Ints, Ints]] = []
        while len(levels) < depth and not self._expired():
            visited.update(nodes.tolist())
            self._visits.values[nodes] += shares * discount
            discount *= problem.gamma
            pairs, children, parents, gaps, links = self._expand(nodes, by_policy)
            offered = shares[parents] * (gaps / np.maximum(np.bincount(parents, gaps), 1e-300)[parents])
            worthy = (discount * gaps > negligible * gap * children.masses()) & (offered > least_share)
            worthy &= np.array([link not in visited for link in links.tolist()])
            affordable = max(_BEAM_ENTRIES // int(self._dynamics.rooms(children.lengths.max(keepdims=True))[0]), 1)
            picked, shares = self._sample(np.flatnonzero(worthy), offered, min(width, affordable))
            levels.append((nodes, pairs[np.unique(parents[picked])]))
            if not len(picked):
                break
            nodes, merged = np.unique(upper.add(children.take(picked).normalised(NEGLIGIBLE)), return_inverse=True)
            shares = np.asarray(np.bincount(merged, shares), float)
            self._visits.add(np.zeros(len(upper.q) - len(self._visits)))
            upper.interpolate(nodes, upper.nodes.take(nodes))
        return levels

    def _sample(self, candidates: Ints, shares: Floats, count: int) -> tuple[Ints, Floats]:
        """Up to `count` candidates, drawn by their shares, which grow to stand for those that were passed over."""
        if len(candidates) <= count:
            return candidates, shares[candidates]
        race = self._random.exponential(size=len(candidates)) / shares[candidates]
        picked = np.sort(candidates[np.argsort(race)[:count]])
        return picked, np.maximum(shares[picked], shares[candidates].sum() / count)

    def _expand(self, nodes: Ints, by_policy: bool) -> _Expansion:
        """Back up the upper bound at `nodes`, and choose the action to follow from each."""
        upper, width = self.upper, self._problem.n_actions
        beliefs = upper.nodes.take(nodes)
        choices, branches, planned = self._branch(nodes, beliefs)
        highs, links = upper.back_up(nodes[choices // width] * width + choices % width, branches)
        q = np.full((len(nodes), width), -np.inf)
        q.flat[choices] = upper.q[nodes].flat[choices]
        actions = q.argmax(axis=1)
        if by_policy:
            actions = np.where(q[np.arange(len(nodes)), planned] > -np.inf, planned, actions)
        starts, kept = gather(branches.families, np.searchsorted(choices, np.arange(len(nodes)) * width + actions))
        children = branches.children.take(kept)
        gaps = np.maximum(highs[kept] - self.lower.best(children)[1], 0)
        return _Expansion(nodes * width + actions, children, owners(starts), gaps, links[kept])

    def _branch(self, nodes: Ints, beliefs: Beliefs) -> tuple[Ints, Branches, Ints]:
        """The actions that the bounds leave open, as pairs within `nodes`; what follows them; and the policy's."""
        q, (vectors, lows) = self.upper.q[nodes], self.lower.best(beliefs)
        choices = np.flatnonzero(q >= np.minimum(lows, q.max(axis=1))[:, None])
        branches = self._dynamics.branch(beliefs, *np.divmod(choices, self._problem.n_actions))
        return choices, branches, self.lower.action_of(vectors)

    def _back_up(self, nodes: Ints, taken: Ints, least_gain: float) -> None:
        upper = self.upper
        if len(taken):
            upper.back_up(taken, self._dynamics.branch(upper.nodes, *np.divmod(taken, self._problem.n_actions)))
        beliefs = upper.nodes.take(nodes)
        self.lower.back_up(beliefs, *self._branch(nodes, beliefs)[:2], least_gain)

    def _tidy_lower(self, precision: float) -> None:
        """Close the controller when the search has earned the time, and prune when the vectors have multiplied."""
        effort, lower, nodes, n = self._problem.effort, self.lower, self.upper.nodes, self._problem.n_states
        allowed = int((effort.steps - self._closed_at) * _CLOSING_SHARE) + _SWEEP_STEPS
        count = self._pruned_to
        valuing = 100 * count * self._dynamics.backup_steps
        improving = count * count * self._dynamics.rooms(nodes.lengths[-1000:]).mean() / 3
        if valuing + improving / self._problem.n_actions <= allowed:
            # A vector's node sits at the centre of the beliefs that it serves. The busiest are taken first.
            visits, served = self._visits.values + 1e-9, lower.prune(nodes)
            busiest = np.argsort(-visits)[:_BUSIEST]
            beliefs = Beliefs.joined([nodes.means(served, visits, n), nodes.take(busiest)])
            order = np.argsort(-np.append(np.bincount(served, visits), visits[busiest]))
            any_action = bool(valuing + 5 * improving <= allowed)
            room = self._dynamics.rooms(beliefs.lengths[order]) / (1 if any_action else self._problem.n_actions)
            fitting = np.cumsum(room) <= _CLOSING_ENTRIES
            lower.close(beliefs.take(order[: max(fitting.sum(), 1)]), any_action, precision, allowed)
            self._closed_at = effort.steps
        elif lower.n_active < 1.5 * self._pruned_to:
            return
        if not self._expired():
            lower.prune(nodes)
            self._pruned_to = lower.n_active
