"""Which states and moves a transition graph shows: all of them, or as many as can be read."""

from __future__ import annotations

import heapq
from dataclasses import dataclass
from typing import Any

import numpy as np

from sojourn.kernels.arrays import Ints
from sojourn.models.finite import Model
from sojourn.models.policies import Choices
from sojourn.plots import marks
from sojourn.plots.text import counted, spelled

MOST_STATES = 30
_NEIGHBOURS = 10
MOST_MOVES = 60
_MOST_BESIDE_POLICY = 36
_SPARSE_MOVES = 2.5  # per state, in a graph that cannot be shown whole
_MOST_ACTIONS = 6  # read in one state, where not all can be


@dataclass(frozen=True)
class Move:
    """`reward` is the mean over the outcomes that lead to `target`. `share` is the policy's chance of `pair`."""

    state: int
    pair: int
    target: int
    chance: float
    reward: float
    share: float


@dataclass(frozen=True)
class Network:
    states: list[int]
    moves: list[Move]
    notes: list[str]


def first_live(model: Model) -> int:
    """Where figures begin in a model that has no start: at its first state that is not terminal, if there is one."""
    live = np.ones(model.n_states, dtype=bool)
    live[model.terminal_positions] = False
    return int(live.argmax())


def network_of(model: Model, choices: Choices | None, start: Any = None, states: Any = None) -> Network:
    notes = []
    if states is not None:
        shown = marks.chosen(model.states, states, MOST_STATES).tolist()
    elif start is None and model.n_states <= MOST_STATES:
        shown = list(range(model.n_states))
    else:
        first = first_live(model) if start is None and model.start is None else int(model.start_weights(start).argmax())
        shown = _neighbourhood(model, choices, first)
        notes.append(f"The likeliest paths from {spelled(model.states[first], 30)}.")
    if len(shown) < model.n_states:
        notes.append(f"{len(shown)} of {counted(model.n_states, 'state')}.")
    among, rows = np.array(shown), model.rows
    offered = sum(int(rows.offsets[state + 1] - rows.offsets[state]) for state in shown)
    few = offered <= MOST_MOVES
    moves = [move for state in shown for move in _moves(model, choices, state, few, among)]
    if choices is not None and (not few or len(moves) > _MOST_BESIDE_POLICY) and offered > len(shown):
        moves = [move for move in moves if move.share]
        notes.append("Only chosen actions are drawn.")
    elif not few:
        notes.append("Not every action is drawn.")
    if len(moves) > MOST_MOVES or (len(shown) < model.n_states and states is None):
        moves, found = _likeliest(moves, max(12, round(_SPARSE_MOVES * min(len(shown), 16)))), len(moves)
        notes += ["Less likely moves are left out."] * (len(moves) < found)
    return Network(shown, moves, notes)


def _moves(model: Model, choices: Choices | None, state: int, every: bool, among: Ints | None = None) -> list[Move]:
    """The moves out of a state: those into `among`, or else the likeliest of each action."""
    rows, shares = model.rows, {}
    if state in model.terminal_positions:
        return []
    if choices is not None:
        own = slice(choices.offsets[state], choices.offsets[state + 1])
        weights = marks.floats(choices.weights[own])
        shares = dict(zip(choices.pairs[own].tolist(), (weights / weights.sum()).tolist(), strict=True))
    pairs: Any = range(rows.offsets[state], rows.offsets[state + 1])
    if not every:
        pairs = (sorted(shares, key=lambda pair: -shares[pair]) or pairs)[:_MOST_ACTIONS]
    moves = []
    for pair in pairs:
        entries = slice(rows.indptr[pair], rows.indptr[pair + 1])
        targets, which = np.unique(rows.indices[entries], return_inverse=True)
        chances = marks.floats(np.bincount(which, rows.p[entries]))
        paid = np.full(len(targets), rows.r[pair])
        if rows.rewards is not None:
            paid = np.bincount(which, rows.p[entries] / chances[which] * rows.rewards[entries])
        kept = marks.largest(chances, _NEIGHBOURS) if among is None else np.flatnonzero(np.isin(targets, among))
        moves += [Move(state, pair, int(targets[k]), chances[k], paid[k], shares.get(pair, 0.0)) for k in kept]
    return moves


def _neighbourhood(model: Model, choices: Choices | None, first: int) -> list[int]:
    """The states at the ends of the likeliest paths from `first`."""
    found: list[int] = []
    waiting = [(-1.0, 0, first)]
    while waiting and len(found) < _NEIGHBOURS:
        chance, depth, state = heapq.heappop(waiting)
        if state not in found:
            found.append(state)
            for move in _moves(model, choices, state, every=False):
                heapq.heappush(waiting, (chance * move.chance, depth + 1, move.target))
    return found


def _likeliest(moves: list[Move], count: int) -> list[Move]:
    """The likeliest way into and out of each state, and then the likeliest of the rest, up to `count`."""
    ranked = sorted(range(len(moves)), key=lambda at: -moves[at].chance)
    leaving = [at for at in reversed(ranked) if moves[at].state != moves[at].target]
    needed = {*{moves[at].state: at for at in leaving}.values(), *{moves[at].target: at for at in leaving}.values()}
    extra = [at for at in ranked if at not in needed][: max(count - len(needed), 0)]
    return [moves[at] for at in sorted([*needed, *extra])]
