"""The upper bound: beliefs with bounds on their Q-values, and by convexity every mixture of them."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from sojourn.kernels.arrays import Floats, Ints, gather, owners, segment_argmax
from sojourn.kernels.convex import propose_mixtures, settle_mixtures, tighten
from sojourn.models.beliefs import NEGLIGIBLE, Beliefs, Branches
from sojourn.solvers.pomdp.problem import Growing, GrowingRows, Problem

_WIDEST_PROGRAM = 32  # states in a belief whose best mixture is found by a linear program
_FEW_TERMS = 100_000  # until there are more, every corner of a mixture is a term that sweeps can improve
_MOST_OUTCOMES = 10_000_000  # beyond which the first bound ignores the observations
_NARROW = 16  # states in a belief whose corners are always terms
_ROUNDS_UNUSED = 12  # after which a node is no longer offered to mixtures
_STEPS_A_CALL = 20_000_000


class UpperBound:
    """Nodes are beliefs, of which the first `n_states` are the corners. `q[node, action]` only ever falls.

    It exceeds the true Q-value by a share `roundoff` of itself, which pays for the rounding of sums that use it.
    A pair `node * n_actions + action` that has been backed up keeps one edge per observation: the next belief as a
    mixture of nodes. Sweeps over the edges then carry improvements round cycles at little cost.
    """

    def __init__(self, problem: Problem) -> None:
        self._problem, self._effort = problem, problem.effort
        n, width = problem.n_states, problem.n_actions
        corners = Beliefs.certain(n)
        self._known: dict[bytes, int] = {}
        corners.numbered(self._known)
        self._nodes, self._r = GrowingRows(*corners), Growing(problem.r_high)
        ceiling = problem.r_high.max() / (1 - problem.gamma)
        ceiling += 2 * problem.roundoff * abs(ceiling) / (1 - problem.gamma)
        self._q = Growing(np.full((n, width), ceiling))
        self._last_use = Growing(np.zeros(n, np.int64))
        self._round = 0
        if problem.dynamics.n_outcomes <= _MOST_OUTCOMES:
            edges, _, families = problem.dynamics.branch_all(corners)  # the fast informed bound
        else:
            families, successors, p = problem.dynamics.moves
            edges = Beliefs(np.arange(len(p) + 1), successors, p)
        self._terms, self._rest = GrowingRows(*edges), Growing(np.zeros((edges.size, width)))
        self._spans = Growing(np.column_stack([families[:-1], families[1:]]))
        self.index_points()

    @property
    def nodes(self) -> Beliefs:
        return Beliefs(*self._nodes.values)

    @property
    def q(self) -> Floats:
        return self._q.values

    @property
    def r(self) -> Floats:
        return self._r.values

    @property
    def bytes_used(self) -> int:
        entries, terms = len(self.nodes.states), len(self._terms.values[1])
        return 48 * entries + 12 * terms + self._rest.values.nbytes + 5 * self.q.nbytes + 200 * len(self.q)

    def add(self, beliefs: Beliefs) -> Ints:
        """The node of each belief, new ones included."""
        nodes, new = beliefs.numbered(self._known)
        if len(new):
            fresh, width = beliefs.take(new), self._problem.n_actions
            self._nodes.add(*fresh)
            self._r.add(fresh.expect(self._problem.r_high))
            self._q.add(np.full((len(new), width), np.inf))
            self._spans.add(np.zeros((len(new) * width, 2), np.int64))
            self._last_use.add(np.zeros(len(new), np.int64))
        return nodes

    def interpolate(self, nodes: Ints, beliefs: Beliefs) -> None:
        """Give `nodes`, whose beliefs these are, what the points now imply. A new node has no bound before this."""
        bounds = self._mix(beliefs, None)[2]
        self.q[nodes] = np.minimum(self.q[nodes], bounds + self._problem.roundoff * abs(bounds))
        self._last_use.values[nodes] = self._round

    def back_up(self, pairs: Ints, branches: Branches) -> tuple[Floats, Ints]:
        """Renew the edges of `pairs` and their Q-values. Returns each child's bound, and its node or -1."""
        children, _, families = branches
        links = np.array([self._known.get(key, -1) for key in children.normalised(NEGLIGIBLE).keys()])  # noqa: SIM118
        terms, rest, bounds = self._mix(children, links)
        self._spans.values[pairs] = len(self._rest) + np.column_stack([families[:-1], families[1:]])
        self._terms.add(*terms)
        self._rest.add(rest)
        self._sweep(self.q, pairs, (int(terms.starts[-1]) + len(rest)) * self._problem.n_actions, 1, 0.0)
        return bounds.max(axis=1), links

    def _mix(self, beliefs: Beliefs, links: Ints | None) -> tuple[Beliefs, Floats, Floats]:
        """Each belief as terms over nodes, what the rest of it is worth, and its bound for each action."""
        size, entries, width = beliefs.size, len(beliefs.states), self._problem.n_actions
        chosen, amounts = self._propose(beliefs, links)
        terms = Beliefs(np.empty(size + 1, np.int64), np.empty(2 * entries, np.uint32), np.empty(2 * entries))
        rest, bounds = np.zeros((size, width)), np.empty((size, width))
        widest = self._problem.n_states if len(self._terms.values[1]) < _FEW_TERMS else _NARROW
        self._effort.run(
            settle_mixtures, entries * (4 + 2 * width), tuple(beliefs), self._nodes.values, self.q,
            self._problem.n_states, self._problem.roundoff, widest, chosen, amounts, tuple(terms), rest, bounds,
        )  # fmt: skip
        return terms, rest, bounds

    def _propose(self, beliefs: Beliefs, links: Ints | None) -> tuple[Ints, Floats]:
        """Nodes and their amounts: the best mixture of points, or the belief's own node if that is as good."""
        size, entries = beliefs.size, len(beliefs.states)
        chosen, amounts, gained = np.zeros(entries, np.int64), np.zeros(entries), np.zeros(size)
        if len(self._points):
            anchors = self._index[1]
            candidates = np.add.reduceat((anchors[1:] - anchors[:-1])[beliefs.states], beliefs.starts[:-1])
            lengths = beliefs.lengths
            steps = int(candidates @ np.where(lengths <= _WIDEST_PROGRAM, lengths * (lengths + 4), 8)) + 10 * entries
            self._effort.share(
                propose_mixtures, steps, size, tuple(beliefs), *self._index, _WIDEST_PROGRAM, chosen, amounts, gained
            )
            chosen = self._points[chosen]
            self._last_use.values[chosen[amounts > 0]] = self._round
        if links is not None:
            own = np.add.reduceat(beliefs.weights * self._corner_values[beliefs.states], beliefs.starts[:-1])
            masses = beliefs.masses()
            own -= masses * self.q[links].max(axis=1)
            direct = (links >= self._problem.n_states) & (own >= gained * (1 - 1e-9))
            amounts[np.repeat(direct, beliefs.lengths)] = 0
            places = beliefs.starts[:-1][direct]
            chosen[places], amounts[places] = links[direct], masses[direct]
        return chosen, amounts

    def sweep(self, enough: float, steps: int, expired: Callable[[], bool]) -> bool:
        """Back up every edge for about `steps`. Returns True early once no Q-value falls by more than `enough`."""
        spans = self._spans.values
        pairs = np.flatnonzero(spans[:, 1] > spans[:, 0])[::-1].copy()
        if (spans[:, 1] - spans[:, 0]).sum() < 0.75 * len(self._rest):
            self._drop_old_edges(pairs)
        each = (len(self._terms.values[1]) + len(self._rest)) * self._problem.n_actions
        sweeps, began = 4, self._effort.steps
        while self._effort.steps < began + steps and not expired():
            sweeps = max(1, min(sweeps + sweeps // 2, _STEPS_A_CALL // each))
            before = self.q.copy()
            if self._sweep(self.q, pairs, each * sweeps, sweeps, enough) <= enough:
                return True
            if self._effort.steps - began > 8 * each:
                self._leap(pairs, before - self.q, each)
        return False

    def _leap(self, pairs: Ints, fall: Floats, each: int) -> None:
        """Near gamma 1 the sweeps crawl in one direction: go on along `fall` for as far as can be proven.

        If a sweep lowers every value that was moved, those lie above the sweeps' fixed point, and so above the truth.
        """
        moved = fall > 1e-3 * fall.max()
        origin, fall, pairs = self.q.copy(), fall * moved, pairs[moved.flat[pairs]]
        for power in range(1, 20):
            guess = origin - 4.0**power * fall
            swept = guess.copy()
            self._sweep(swept, pairs, each, 1, 0.0)
            if not (swept < guess)[moved].all():
                return
            self.q[:] = np.minimum(self.q, swept)

    def _sweep(self, q: Floats, pairs: Ints, steps: int, sweeps: int, enough: float) -> float:
        problem = self._problem
        return self._effort.run(
            tighten, steps, pairs, self._spans.values, self._terms.values, self._rest.values, self.r, problem.gamma,
            problem.roundoff, sweeps, enough, q,
        )  # fmt: skip

    def _drop_old_edges(self, pairs: Ints) -> None:
        spans = self._spans.values
        starts, edges = gather(spans.ravel(), 2 * pairs)
        spans[pairs] = np.column_stack([starts[:-1], starts[1:]])
        self._terms = GrowingRows(*Beliefs(*self._terms.values).take(edges))
        self._rest = Growing(self._rest.values[edges])

    def index_points(self, ageing: bool = True) -> None:
        """Choose the nodes that mixtures will draw on: those of recent use that lie below the corners' plane."""
        self._round += ageing
        n, values = self._problem.n_states, self.q.max(axis=1)
        self._corner_values = values[:n]
        recent = np.flatnonzero(self._last_use.values >= self._round - _ROUNDS_UNUSED)
        beliefs = self.nodes.take(recent)
        gains = beliefs.expect(values[:n, None])[:, 0] - values[recent]
        heaviest = segment_argmax(beliefs.weights, beliefs.starts)
        anchor, reach = beliefs.states[heaviest], gains / beliefs.weights[heaviest]
        order = np.lexsort((-reach, anchor))
        order = order[(gains[order] > 0) & (recent[order] >= n)]
        self._points = recent[order]
        anchors = np.searchsorted(anchor[order], np.arange(n + 1))
        points = beliefs.take(order)
        heavy_first = np.argsort(owners(points.starts) - 0.5 * points.weights)  # so that a poor fit shows early
        points = Beliefs(points.starts, points.states[heavy_first], points.weights[heavy_first])
        self._index = tuple(points), anchors, gains[order], reach[order]
