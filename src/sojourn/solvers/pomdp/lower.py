"""The lower bound: a finite-state controller, and for each of its nodes an alpha vector that the node surely earns."""

from __future__ import annotations

import itertools
from collections.abc import Callable

import numpy as np

from sojourn.kernels.arrays import Floats, Ints, gather, owners, segment_argmax
from sojourn.models.beliefs import NEGLIGIBLE, Beliefs, Branches
from sojourn.solvers.pomdp.problem import Growing, Problem

_DENSE_UNKNOWNS = 400  # a controller this small is valued by one linear solve
_MOST_IMPROVEMENTS = 30
_MOST_MATCHED = 3000  # children that are looked up among a controller's beliefs
_MOST_SWEEPS = 3000
_BAND = 64  # states transposed at a time, to stay in cache


class LowerBound:
    """Vector i is at most the reward of `actions[i]` plus the discounted value of `plans[i, observation]`.

    So a policy that always follows the highest vector earns at least that vector's value. Only the active vectors,
    which are highest at some known belief, are searched; the others are kept while a plan still leads to them.
    """

    def __init__(self, problem: Problem, expired: Callable[[], bool]) -> None:
        self._problem, self._dynamics, self._expired = problem, problem.dynamics, expired
        actions = np.arange(problem.n_actions)
        plans = np.repeat(actions[:, None], self._dynamics.n_observations, axis=1).astype(np.uint32)
        guess = problem.r_low.T / (1 - problem.gamma)
        blind = self._evaluate(actions, plans, guess, 1e-8 * float(abs(guess).max()), 200_000_000)
        self._vectors, self._actions, self._plans = Growing(blind), Growing(actions), Growing(plans)
        self._activate(actions)

    @property
    def n_active(self) -> int:
        return len(self._active)

    @property
    def bytes_used(self) -> int:
        return 2 * self._vectors.values.nbytes + self._plans.values.nbytes + self._columns.nbytes

    def policy(self) -> tuple[Floats, Ints]:
        """The vectors and their actions."""
        self._collect()
        return self._vectors.values, self._actions.values

    def best(self, beliefs: Beliefs) -> tuple[Ints, Floats]:
        """The highest vector at each belief, and its value."""
        columns, values = self._dynamics.best(beliefs, self._columns, self.n_active)
        return self._active.values[columns], values

    def action_of(self, vectors: Ints) -> Ints:
        return self._actions.values[vectors]

    def vector(self, number: int) -> Floats:
        return self._vectors.values[number]

    def back_up(self, beliefs: Beliefs, choices: Ints, branches: Branches, least_gain: float) -> None:
        """Add the best plan for each belief that gains by it. `branches` follow `choices`, which are as pairs."""
        problem = self._problem
        owner, actions = np.divmod(choices, problem.n_actions)
        successors, values = self.best(branches.children)
        q = beliefs.expect(problem.r_low)[owner, actions]
        q += problem.gamma * np.add.reduceat(values, branches.families[:-1])
        top = segment_argmax(q, np.searchsorted(owner, np.arange(beliefs.size + 1)))
        top = top[q[top] > self.best(beliefs)[1] + least_gain + 4 * problem.roundoff * abs(q[top])]
        if len(top):
            plans = self._plan(branches, successors, top)
            distinct = _distinct(np.c_[actions[top], plans])[0]
            actions, plans = actions[top[distinct]], plans[distinct]
            self._add(self._backed_up(actions, plans, self._vectors.values), actions, plans)

    def _plan(self, branches: Branches, successors: Ints, choices: Ints) -> Ints:
        """What follows each observation of `choices`. An impossible one is treated as the likeliest."""
        likeliest = segment_argmax(branches.children.masses(), branches.families)[choices]
        plans = np.repeat(successors[likeliest, None].astype(np.uint32), self._dynamics.n_observations, axis=1)
        starts, children = gather(branches.families, choices)
        plans[owners(starts), branches.observations[children]] = successors[children]
        return plans

    def _backed_up(self, actions: Ints, plans: Ints, vectors: Floats) -> Floats:
        problem = self._problem
        return self._dynamics.back_up(actions, plans, vectors, problem.r_low, problem.gamma, problem.roundoff)

    def _add(self, vectors: Floats, actions: Ints, plans: Ints) -> None:
        before, after = self.n_active, self.n_active + len(vectors)
        if after > self._columns.shape[1]:
            self._activate(self._active.values, len(vectors))
        self._columns[:, before:after] = vectors.T
        self._active.add(np.arange(len(self._vectors), len(self._vectors) + len(vectors)))
        self._vectors.add(vectors)
        self._actions.add(actions)
        self._plans.add(plans)

    def _activate(self, active: Ints, spare: int = 0) -> None:
        self._active = Growing(active)
        self._columns = np.empty((self._problem.n_states, (3 * len(active) // 2 + spare + 8) | 8))
        for low in range(0, self._problem.n_states, _BAND):
            self._columns[low : low + _BAND, : len(active)] = self._vectors.values[active, low : low + _BAND].T

    def prune(self, beliefs: Beliefs) -> Ints:
        """Leave active only the vectors that are highest at one of `beliefs`. Returns each belief's among them."""
        active, highest = np.unique(self.best(beliefs)[0], return_inverse=True)
        self._active = Growing(active)
        self._collect()
        self._activate(self._active.values)
        return highest

    def _collect(self) -> None:
        """Forget the vectors that no plan of an active one leads to."""
        plans, needed = self._plans.values, np.zeros(len(self._vectors), dtype=bool)
        frontier = self._active.values
        while len(frontier):
            needed[frontier] = True
            reached = plans[frontier].ravel()
            frontier = np.unique(reached[~needed[reached]])
        if needed.mean() < 0.9:
            renumbered = np.cumsum(needed) - 1
            self._active = Growing(renumbered[self._active.values])
            self._plans = Growing(renumbered[plans[needed]].astype(np.uint32))
            self._vectors, self._actions = Growing(self._vectors.values[needed]), Growing(self._actions.values[needed])

    def close(self, beliefs: Beliefs, any_action: bool, precision: float, steps: int) -> None:
        """Point-based policy iteration on a controller with one node for each of `beliefs`; add what it earns.

        A backup looks one step further ahead, whereas this follows every cycle to its end. Without `any_action` each
        node keeps the policy's action, which is cheaper.
        """
        problem, limit = self._problem, self._problem.effort.steps + steps // 2
        held = self.best(beliefs)[0]
        owner, options = np.nonzero(any_action | (self.action_of(held)[:, None] == np.arange(problem.n_actions)))
        branches, r = self._dynamics.branch(beliefs, owner, options), beliefs.expect(problem.r_low)[owner, options]
        highest, homes = np.unique(held, return_index=True)  # a home is a belief that a vector serves
        vectors, values = self._vectors.values[highest], np.zeros(beliefs.size)
        own = _own_nodes(branches.children, beliefs)
        for _ in range(_MOST_IMPROVEMENTS):
            successors, later = self._dynamics.best(branches.children, vectors.T.copy(), len(vectors))
            q = r + problem.gamma * np.add.reduceat(later, branches.families[:-1])
            top = segment_argmax(q, np.searchsorted(owner, np.arange(beliefs.size + 1)))
            actions, plans = options[top], self._plan(branches, successors, top)
            links = self._plan(branches, np.where(own >= 0, own, homes[successors]), top)
            kept, heirs = _distinct(np.c_[actions, plans, links])
            actions, vectors = actions[kept], self._backed_up(actions[kept], plans[kept], vectors)
            plans, homes = heirs[links[kept]].astype(np.uint32), kept.astype(np.intp)
            change, values = np.ptp(q[top] - values), q[top]
            if change <= precision * (1 - problem.gamma) or problem.effort.steps > limit or self._expired():
                break
        vectors = self._evaluate(actions, plans, vectors, precision, steps // 2)
        self._add(vectors, actions, plans + np.uint32(len(self._vectors)))

    def _evaluate(self, actions: Ints, plans: Ints, guess: Floats, precision: float, steps: int) -> Floats:
        """Vectors that a closed controller surely earns, within `precision` of its value if `steps` allow."""
        problem = self._problem
        vectors = self._solve(actions, plans) if guess.size <= _DENSE_UNKNOWNS else np.ascontiguousarray(guess)
        limit = problem.effort.steps + steps
        for sweep in itertools.count():
            following = self._backed_up(actions, plans, vectors)
            change = following - vectors
            least = change.min()
            settled = change.max() - least <= precision * (1 - problem.gamma)
            if settled or sweep == _MOST_SWEEPS or problem.effort.steps > limit or self._expired():
                break
            vectors = following
        # Adding c to every vector adds gamma c to its backup, so this makes each at most its own backup.
        shift = least / (1 - problem.gamma)
        shift -= 2 * problem.roundoff * abs(shift) / (1 - problem.gamma)
        return np.nextafter(vectors + shift, -np.inf) if shift else vectors

    def _solve(self, actions: Ints, plans: Ints) -> Floats:
        problem, model = self._problem, self._problem.model
        cells, n = model.outcomes(), problem.n_states
        chances = np.repeat(model.moves.p, np.diff(cells.starts)) * cells.chance
        node, cell = np.nonzero(actions[:, None] == cells.action)
        system = np.eye(len(actions) * n)
        columns = plans[node, cells.observation[cell]] * n + cells.next_state[cell]
        np.subtract.at(system, (node * n + cells.state[cell], columns), problem.gamma * chances[cell])
        return np.asarray(np.linalg.solve(system, problem.r_low.T[actions].ravel()), float).reshape(len(actions), n)


def _own_nodes(children: Beliefs, beliefs: Beliefs) -> Ints:
    """Which of `beliefs` each child is, or -1. Going there keeps apart the steps of a cycle that one vector serves."""
    if children.size > _MOST_MATCHED:
        return np.full(children.size, -1)
    known = {key: node for node, key in enumerate(beliefs.keys())}
    return np.array([known.get(key, -1) for key in children.normalised(NEGLIGIBLE).keys()])  # noqa: SIM118


def _distinct(rows: Ints) -> tuple[Ints, Ints]:
    """Where each different row first appears, and which of those every row is."""
    whole = np.ascontiguousarray(rows).view(np.dtype((np.void, rows[0].nbytes)))[:, 0]
    _, first, numbers = np.unique(whole, return_index=True, return_inverse=True)
    return first, numbers
