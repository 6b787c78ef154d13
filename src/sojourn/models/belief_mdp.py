"""The beliefs that a POMDP can reach, as the states of an MDP."""

from __future__ import annotations

import itertools
from typing import TYPE_CHECKING

import numpy as np

from sojourn.errors import ModelError
from sojourn.kernels.arrays import Floats, owners
from sojourn.models.beliefs import NEGLIGIBLE, Beliefs
from sojourn.models.finite import MDP
from sojourn.models.labels import Labels
from sojourn.models.numbers import read_count
from sojourn.models.transitions import Transitions

if TYPE_CHECKING:
    from sojourn.models.pomdp import POMDP

_MOST_CELLS = 50_000_000  # probabilities in all the labels together
_BATCH_ENTRIES = 1_000_000


def reachable_beliefs(model: POMDP, start: Floats, depth: int | None, max_states: int) -> MDP:
    """Search breadth first. The start belief is state 0."""
    depth = None if depth is None else read_count(depth, "depth", 1)
    most = min(read_count(max_states, "max_states", 1), _MOST_CELLS // model.n_states)
    dynamics, width = model.dynamics(), len(model.actions)
    r = model.r.reshape(-1, width)
    known: dict[bytes, int] = {}
    frontier = Beliefs.of(start)
    frontier.numbered(known)
    levels, columns, done = [frontier], [], 0
    for level in itertools.count() if depth is None else range(depth):
        found = []
        for batch in dynamics.batches(frontier, _BATCH_ENTRIES):
            children, _, families = dynamics.branch_all(batch)
            reached = children.normalised(NEGLIGIBLE)
            successors, new = reached.numbered(known)
            if len(known) > most:
                remedy = ", or raise max_states" if most == max_states else ""
                raise ModelError(
                    f"More than {most:,} beliefs can be reached within {level + 1} steps, and there may be no end to "
                    f"them. Solve the POMDP itself, or give depth= to stop after fewer steps{remedy}."
                )
            choice = owners(families)
            paid = batch.expect(r).ravel()[choice]
            columns.append((done + choice // width, successors, children.masses(), paid, choice % width))
            found.append(reached.take(new))
            done += batch.size
        frontier = Beliefs.joined(found)
        levels.append(frontier)
        if not frontier.size:
            break
    state, successor, p, reward, action = map(np.concatenate, zip(*columns, strict=True))
    states = _labels(Beliefs.joined(levels).dense(model.n_states))
    table = Transitions(states, state, successor, p, reward, model.actions, action)
    weights = np.eye(1, len(states))[0]
    unexpanded = np.arange(len(states)) >= done
    return MDP.from_draft(table.draft(), model.mdp.given_gamma, sense=model.sense, terminal=unexpanded, start=weights)


def _labels(beliefs: Floats) -> Labels:
    """Rounded to 12 places, so that they can be typed, except where that would repeat a label."""
    labels: dict[tuple[float, ...], None] = {}
    for belief, rounded in zip(beliefs, map(tuple, beliefs.round(12).tolist()), strict=True):
        label = tuple(belief.tolist()) if rounded in labels else rounded
        while label in labels:
            label = tuple(np.nextafter(label, 0).tolist())
        labels[label] = None
    return Labels(labels)
