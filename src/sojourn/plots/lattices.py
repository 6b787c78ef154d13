"""States that lie on a plane, and the directions in which actions move across it."""

from __future__ import annotations

import itertools
from dataclasses import dataclass, replace
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from sojourn.errors import ModelError
from sojourn.kernels.arrays import Floats, Ints, Mask, gather, owners
from sojourn.models.continuous import GridMDP
from sojourn.models.finite import Model
from sojourn.models.labels import Labels
from sojourn.models.numbers import read_count
from sojourn.plots import marks
from sojourn.plots.text import number

_WHOLE = (int, np.integer)
_STRAYS = 3  # states off the grid, such as an added end
_SPARSEST = 4  # cells per state
_COMPASS_ACTIONS = 9
_SAMPLE = 5000  # states that settle the direction of each action
_STEADY = 0.6  # the share of an action's movement that must go one way, for that to be its direction
_DIAGONAL = 0.75  # the shorter side of a diagonal heading, over the longer


@dataclass(frozen=True, eq=False)
class Lattice:
    """`cells[i, j]` is the position of the state at `y[i]` and `x[j]`, or -1. A `board` is made of whole squares."""

    cells: Ints
    x: Floats
    y: Floats
    titles: tuple[str, str] = ("Column", "Row")
    downwards: bool = True
    board: bool = True
    note: str = ""

    def places(self, n_states: int) -> Floats:
        """The column and row of each state; NaN for one that has none."""
        places = np.full((n_states, 2), np.nan)
        rows, columns = np.nonzero(self.cells >= 0)
        places[self.cells[rows, columns]] = np.c_[columns, rows]
        return places


# Reading a million labels takes longer than drawing them, and every menu and map of a model asks again.
_BOARDS: WeakKeyDictionary[Labels, Lattice | None] = WeakKeyDictionary()


def _is_cell(label: Any) -> bool:
    if not isinstance(label, tuple) or len(label) != 2:
        return False
    row, column = label
    return isinstance(row, _WHOLE) and isinstance(column, _WHOLE) and abs(int(row)) + abs(int(column)) < 2**53


def natural_lattice(labels: Labels, model: Model | None, at: Any = None) -> Lattice | None:
    """The grid of a discretised model, or that of states labelled by pairs of whole numbers."""
    if isinstance(model, GridMDP):
        return _section(model, at) if len(model.shape) > 1 and min(model.shape[:2]) > 1 else None
    if not any(map(_is_cell, itertools.islice(labels, _STRAYS + 1))):
        return None
    if labels not in _BOARDS:
        _BOARDS[labels] = _board(labels)
    if (board := _BOARDS[labels]) is None:
        return None
    if fields := getattr(labels[int(board.cells.max())], "_fields", None):
        board = replace(board, titles=(fields[1], fields[0]))
    return _oriented(board, model)


def _board(labels: Labels) -> Lattice | None:
    positions = np.flatnonzero(np.fromiter(map(_is_cell, labels), bool, len(labels)))
    points = np.fromiter(itertools.chain.from_iterable(labels.take(positions)), float).reshape(-1, 2)
    low, sides = points.min(axis=0), np.ptp(points, axis=0) + 1
    if len(labels) - len(positions) > _STRAYS or sides.min() < 2 or sides.prod() > _SPARSEST * len(positions):
        return None
    cells = np.full(sides.astype(int), -1)
    cells[tuple((points - low).astype(int).T)] = positions
    rows, columns = (first + np.arange(side) for first, side in zip(low, cells.shape, strict=True))
    return Lattice(cells, columns, rows)


def lattice_of(labels: Labels, model: Model | None, shape: Any = None, at: Any = None) -> Lattice:
    if shape is None:
        if (lattice := natural_lattice(labels, model, at)) is None:
            raise ModelError("These states are not labelled (row, column). Give shape=(rows, columns) to lay them out.")
        return lattice
    if not isinstance(shape, tuple | list) or len(shape) != 2:
        raise ModelError(f"shape is {shape!r:.60}. Give (rows, columns).")
    height, width = (read_count(side, "A side of shape", 1, len(labels)) for side in shape)
    if not 0 <= len(labels) - height * width <= 1:
        raise ModelError(
            f"shape ({height}, {width}) has {height * width:,} cells, and there are {len(labels):,} states. "
            "Give a cell to every state, or to all but a last one that is the end."
        )
    return Lattice(np.arange(height * width).reshape(height, width), np.arange(float(width)), np.arange(float(height)))


def _section(model: GridMDP, at: Any) -> Lattice:
    """The first two axes, with any others held where they are in the state `at`, or at their middles."""
    held: Any = [side // 2 for side in model.shape]
    if at is not None:
        held = np.unravel_index(model.states.index(at), model.shape)
    cells = np.arange(model.n_states).reshape(model.shape)[(slice(None), slice(None), *held[2:])]
    others = ", ".join(f"x[{k}] = {number(model.grid[k][held[k]])}" for k in range(2, len(held)))
    x, y = map(marks.floats, model.grid[:2])
    return Lattice(cells.T, x, y, ("x[0]", "x[1]"), False, False, others and f"At {others}.")


def _oriented(lattice: Lattice, model: Model | None) -> Lattice:
    """Labels are (row, column), unless actions named for directions show that they are (x, y)."""
    if model is None or model.layout.actions is None or len(model.layout.actions) > _COMPASS_ACTIONS:
        return lattice
    names = [str(action).casefold() for action in model.layout.actions]
    upwards = [code for code, name in enumerate(names) if name in ("up", "north", "n", "u", "^", "↑")]
    if not upwards:
        return lattice
    across, down = _headings(model, lattice.places(model.n_states))[upwards[0]]
    if np.isnan(across):
        return lattice
    if abs(across) > abs(down):
        titles = ("x", "y") if lattice.titles == Lattice.titles else lattice.titles[::-1]
        return Lattice(lattice.cells.T, lattice.y, lattice.x, titles, bool(across < 0))
    return replace(lattice, downwards=bool(down <= 0))


def _drifts(model: Model, places: Floats, pairs: Ints, reach: float) -> Floats:
    """The mean step of each pair, in cells. No outcome counts for more than `reach`."""
    rows = model.rows
    starts, entries = gather(rows.indptr, pairs)
    owner, origins = owners(starts), np.searchsorted(rows.offsets, pairs.astype(rows.offsets.dtype), "right") - 1
    steps = np.clip(np.nan_to_num(places[rows.indices[entries]] - places[origins[owner]]), -reach, reach)
    return np.transpose([np.bincount(owner, rows.p[entries] * step, len(pairs)) for step in steps.T])


def _headings(model: Model, places: Floats) -> Floats:
    """The mean step of each action over the whole grid, which walls and traps do not bend.

    It is NaN for an action that leads different ways in different places, such as "forward" on a winding track.
    """
    assert model.layout.actions is not None
    states = np.random.default_rng(0).choice(model.n_states, min(model.n_states, _SAMPLE), replace=False)
    starts, pairs = gather(model.rows.offsets, states)
    owner, codes, drifts = owners(starts), model.layout.action_codes(pairs), _drifts(model, places, pairs, 1)
    wind = _means(owner, drifts, len(states))[owner]  # what all the actions of a state have in common
    acting, count = codes >= 0, len(model.layout.actions)

    def steady(steps: Floats) -> Mask:
        across, down, moved = _means(codes[acting], np.c_[steps, np.hypot(*steps.T)][acting], count).T
        return np.greater(np.hypot(across, down), _STEADY * moved)

    headings = _means(codes[acting], drifts[acting], count)
    return np.where((steady(drifts) | steady(drifts - wind))[:, None], headings, np.nan)


def _means(groups: Ints, table: Floats, count: int) -> Floats:
    """The mean row of each group."""
    totals = np.array([np.bincount(groups, column, count) for column in table.T], dtype=float)
    return np.transpose(totals / np.maximum(np.bincount(groups, minlength=count), 1))


def _straightened(headings: Floats) -> Floats:
    """Along the nearer axis, whatever the wind adds, unless a heading is plainly diagonal."""
    sides = abs(headings)
    return np.where(sides < _DIAGONAL * sides.max(axis=1, keepdims=True), 0, headings)


def arrows(model: Model, lattice: Lattice, pairs: Ints) -> list[str]:
    """Where each pair tends to lead, as it looks on the page. A dot is for no direction, and nothing for no action."""
    places, codes, actions = lattice.places(model.n_states), model.layout.action_codes(pairs), model.layout.actions
    steps = _drifts(model, places, pairs, np.inf)
    if lattice.board and actions is not None and len(actions) <= _COMPASS_ACTIONS:
        headings = _headings(model, places)[codes]
        steps = np.where(np.isnan(headings), steps, _straightened(headings) if len(actions) <= 5 else headings)
    angles = np.arctan2(steps[:, 1] * (-1 if lattice.downwards else 1), steps[:, 0])
    turns = np.round(angles / (np.pi / 4)).astype(int) % 8
    moving = np.hypot(*steps.T) > 0.02
    # U+FE0E asks for the plain arrow where a phone would show an emoji.
    glyphs = ["→↗↑↖←↙↓↘"[turn] + "\ufe0e" * (turn % 2) for turn in turns.tolist()]
    return [
        "" if code < 0 else glyph if moves else "•" for code, glyph, moves in zip(codes, glyphs, moving, strict=True)
    ]
