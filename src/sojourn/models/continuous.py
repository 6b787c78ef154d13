"""A problem with continuous states and actions, as an MDP on a grid."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from sojourn.errors import ModelError
from sojourn.kernels.arrays import Array, Floats, Ints, Mask, frozen, segment_sums, starts_of
from sojourn.models.finite import MDP
from sojourn.models.grids import Grid, Weights
from sojourn.models.labels import plain
from sojourn.models.layout import Layout
from sojourn.models.lqr import finite_array
from sojourn.models.numbers import as_floats, as_numbers
from sojourn.models.rows import Rows
from sojourn.models.validation import ROW_SUM_TOLERANCE, Draft

MOST_TRANSITIONS = 500_000_000  # 6 GB
_BLOCK = 32_768  # state-action pairs per call of the step function


@dataclass(frozen=True, eq=False)
class Continuum:
    """A step function and the grids on which it is sampled. `shocks` has a row per outcome, or is None."""

    step: Callable[..., Any]
    grid: Grid
    actions: Grid
    shocks: Floats | None
    chances: Floats
    terminal: Callable[[Array], Any] | None
    sense: str

    @property
    def transitions(self) -> int:
        """The most that the model can have."""
        return self.grid.size * self.actions.size * Weights.longest(self.grid, len(self.chances))

    @property
    def barred(self) -> float:
        """The reward that marks an action as unavailable."""
        return math.inf if self.sense == "min" else -math.inf

    @property
    def block(self) -> int:
        """How many states to sample at one time."""
        return max(min(_BLOCK, 64 * _BLOCK // len(self.chances)) // self.actions.size, 1)

    def ended(self, points: Floats) -> Mask:
        flags = False if self.terminal is None else np.asarray(self.terminal(self.grid.shown(points)))
        if np.shape(flags) not in ((), points.shape[1:]):
            raise ModelError(f"terminal gives shape {np.shape(flags)} for {points.shape[1]} points. Give a flag each.")
        return np.full(points.shape[1], flags, dtype=bool)

    def sample(self, points: Floats, weights: Weights, watch: Callable[[Floats], None] | None = None) -> Floats:
        """Add a row to `weights` for every action at every point, and return their expected rewards.

        `watch` is shown the next states of each outcome.
        """
        x = np.repeat(points, self.actions.size, axis=1)
        a = np.tile(self.actions.at(np.arange(self.actions.size)), points.shape[1])
        following, paid = np.empty((len(self.chances), *x.shape)), np.empty((len(self.chances), x.shape[1]))
        with np.errstate(all="ignore"):  # np.where computes what it then discards
            for outcome in range(len(self.chances)):
                shock = () if self.shocks is None else (self.shocks[outcome].copy(),)
                try:
                    result = self.step(self.grid.shown(x), self.actions.shown(a), *shock)
                except Exception as error:
                    shapes = f"x of shape {self.grid.shown(x).shape} and a of shape {self.actions.shown(a).shape}"
                    error.add_note(f"step takes many points at once, here {shapes}. Write it with NumPy's functions.")
                    raise
                self._store(result, following[outcome], paid[outcome])
            live = ~(paid == self.barred).any(axis=0)
            r = np.where(live, np.einsum("k,kn->n", self.chances, paid), self.barred)
        for at in np.flatnonzero(live & ~(np.isfinite(r) & np.isfinite(following).all(axis=(0, 1))))[:1]:
            what = "a next state that is not finite" if math.isfinite(r[at]) else f"the reward {r[at]}"
            raise ModelError(
                f"step gives {what} at x={self.grid.shown(x)[..., at].tolist()} under action "
                f"{self.actions.shown(a)[..., at].tolist()!r}. Mark an action that is not allowed with a reward of "
                f"{self.barred}: np.where(allowed, reward, {'-' * (self.barred < 0)}np.inf)."
            )
        for at in np.flatnonzero(~live.reshape(-1, self.actions.size).any(axis=1))[:1]:
            raise ModelError(
                f"No action is available at x={self.grid.shown(points)[..., at].tolist()}: every reward is "
                f"{self.barred}. Add an action that is allowed there, or keep the grid away from that point."
            )
        if watch is not None:
            for reached in following:
                watch(reached if live.all() else reached[:, live])
        weights.add(following, self.chances, live)
        return r

    def require_ends_on_grid(self, any_node_ends: bool, reached: Floats) -> None:
        """Only nodes can be terminal, so an end that none stands for would be passed over."""
        low, high = (np.array([[axis[end]] for axis in self.grid.axes], dtype=float) for end in (0, -1))
        if any_node_ends:
            reached = reached[:, ((reached < low) | (reached > high)).any(axis=0)]
        if not reached.size:
            return
        lost = self.ended(reached) & ~(any_node_ends & self.ended(np.clip(reached, low, high)))
        for at in np.flatnonzero(lost)[:1]:
            raise ModelError(
                f"The process ends at x={self.grid.shown(reached)[..., at].tolist()}, but at no node near it, so on "
                "this grid it would go on. Widen the grid, or add nodes, until it has some that terminal flags there."
            )

    def _store(self, result: Any, following: Floats, paid: Floats) -> None:
        try:
            state, reward = result if isinstance(result, tuple | list) else (None,)
            bare = self.grid.flat or (len(following) == 1 and not isinstance(state, tuple | list))
            for row, given in zip([*following, paid], [*([state] if bare else state), reward], strict=True):
                np.copyto(row, given, casting="same_kind")
        except (TypeError, ValueError):
            d, n = following.shape
            wanted = f"({n},)" if self.grid.flat else f"({d}, {n}), a row per variable"
            raise ModelError(
                f"step must return (next state, reward) as real numbers, for {n} points at once. The next state needs "
                f"the shape of x, {wanted}, and the reward ({n},)."
            ) from None


class GridMDP(MDP):
    """What `discretize` builds: an `MDP` whose states and actions are labelled by their coordinates.

    `outside` is the probability, for each row of P, of a step that left the grid and was moved to its edge.
    `continuous` flags the axes of the grid that stand for a continuum.
    """

    continuum: Continuum
    outside: Floats
    continuous: tuple[bool, ...]

    @classmethod
    def from_draft(cls, draft: Draft, gamma: Any = None, **options: Any) -> Any:
        """With other numbers, a model no longer follows its step function."""
        return MDP.from_draft(draft, gamma, **options)

    @property
    def grid(self) -> tuple[Array, ...]:
        """The nodes on each axis. `values.reshape(model.shape)` lays values out on them."""
        return self.continuum.grid.axes

    @property
    def shape(self) -> tuple[int, ...]:
        return self.continuum.grid.shape

    def interpolate(self, values: Any, x: Any) -> Any:
        """Any numbers over the states, such as a policy's values or one step of a horizon's, read at points x."""
        grid, given = self.continuum.grid, as_floats(as_numbers(np.asarray(values), "values"))
        if given.shape not in ((grid.size,), grid.shape):
            raise ModelError(f"values has shape {given.shape}. Give one number for each of the {grid.size:,} states.")
        points, shape = grid.points(x)
        return plain(grid.weights(points).expect(given.ravel()).reshape(shape)[()])

    def start_weights(self, start: Any = None, normalize: bool = True) -> Floats:
        """A point between nodes is a start too, as weights on the corners of its cell."""
        if "continuum" in self.__dict__ and self.continuum.grid.is_point(start):
            start = _start(self.continuum.grid, start)
        return super().start_weights(start, normalize)

    def resampled(self, change: Callable[[Grid, Any], Grid]) -> Continuum:
        """The same problem after `change` to the continuous axes of its states and actions."""
        own = self.continuum
        actions = change(own.actions, [axis.dtype.kind == "f" for axis in own.actions.axes])
        return replace(own, grid=change(own.grid, self.continuous), actions=actions)

    def refined(self) -> GridMDP:
        """The same problem with the spacing halved on every continuous axis."""
        return build(self.resampled(Grid.finer), self.given_gamma)


def discretize(
    step: Callable[..., Any], grid: Any, actions: Any, gamma: Any = None, shocks: Any = None, *, sense: str = "max",
    terminal: Callable[[Array], Any] | None = None, normalize: bool = False, **options: Any,
) -> GridMDP:  # fmt: skip
    """A continuous problem as an MDP, in which a next state is shared among the corners of its cell.

    `step(x, a)` returns (next state, reward) for arrays of points; with `shocks` it is `step(x, a, w)`, called for one
    node w at a time. `grid` and `actions` are each an array, or a list of one per variable; x or a then has a row per
    variable. `shocks` is (nodes, weights) or {node: weight}. A reward of -inf (inf for costs) marks an action as
    unavailable. `terminal(x)` flags the points where the process ends. `normalize=True` rescales the shocks' weights.
    `sense` and the `options` `start` (a point), `sets` and `discount_rate` are as for an `MDP`.

    >>> model = discretize(lambda x, a: (x / 2 + a, -x * x), np.linspace(-1, 1, 5), [-0.25, 0.25], gamma=0.9)
    >>> model.states, model.P[[0]].toarray()
    ([-1.0, -0.5, 0.0, 0.5, 1.0], array([[0.5, 0.5, 0. , 0. , 0. ]]))
    """
    if not callable(step) or not (terminal is None or callable(terminal)):
        name, given = ("terminal", terminal) if callable(step) else ("step", step)
        raise ModelError(f"{name} is {given!r:.60}. Give a function of arrays of points.")
    if sense not in ("max", "min"):
        raise ModelError(f"sense is {sense!r}. Give 'max' for rewards or 'min' for costs.")
    _refuse_listed_vectors(actions)
    states, choices = Grid.read(grid, "grid"), Grid.read(actions, "actions")
    for number, axis in enumerate(states.axes):
        if axis.dtype.kind == "U" or len(axis) < 2 or not (axis[1:] > axis[:-1]).all():
            raise ModelError(
                f"Axis {number} of the grid is {axis!s:.60}. Give two or more numbers in increasing order."
            )
        if not (math.isfinite(float(axis[-1]) - float(axis[0])) and np.diff(axis.astype(float)).all()):
            raise ModelError(f"float64 cannot hold the distances on axis {number} of the grid. Shift or rescale it.")
    if not choices.flat and any(axis.dtype.kind == "U" for axis in choices.axes):
        raise ModelError("actions has several axes, so they must hold numbers. Code the named ones as 0, 1, ...")
    nodes, chances = _read_shocks(shocks, normalize)
    return build(Continuum(step, states, choices, nodes, chances, terminal, sense), gamma, **options)


def _refuse_listed_vectors(actions: Any) -> None:
    """[(0, 1), (1, 0)] may be two moves, or two axes that make four."""
    rows = actions.tolist() if isinstance(actions, np.ndarray) and actions.ndim == 2 else None
    if isinstance(actions, list | tuple) and all(isinstance(row, tuple) for row in actions):
        rows = list(map(list, actions))
    if rows and len(set(map(len, rows))) == 1 and any(row != rows[0] for row in rows):
        raise ModelError(
            f"actions is {actions!r:.60}, which may list moves or axes. For every combination of axes, give a list of "
            "lists. For these moves alone, give range(len(moves)), and read np.array(moves)[a].T in step."
        )


def _read_shocks(shocks: Any, normalize: bool) -> tuple[Floats | None, Floats]:
    if shocks is None:
        return None, np.ones(1)
    pair = (list(shocks), list(shocks.values())) if isinstance(shocks, Mapping) else shocks
    if not isinstance(pair, tuple | list) or len(pair) != 2:
        raise ModelError(f"shocks is {shocks!r:.60}. Give (nodes, weights), or a mapping from node to weight.")
    if _lists_outcomes(pair):
        raise ModelError(f"shocks is {shocks!r:.60}, which seems to list (node, weight) pairs. Give dict(shocks).")
    nodes, weights = finite_array(pair[0], "The shocks' nodes"), finite_array(pair[1], "The shocks' weights")
    if weights.ndim != 1 or nodes.shape[:1] != weights.shape:
        raise ModelError(
            f"shocks has nodes of shape {nodes.shape} and weights of shape {weights.shape}. Give (nodes, weights), "
            "with one weight for each node, or for each row of nodes."
        )
    total = weights.sum()
    if weights.min() < 0 or not total > 0:
        raise ModelError(f"shocks has the weight {weights.min():.6g}. Give probabilities.")
    if not normalize and abs(total - 1) > ROW_SUM_TOLERANCE:
        raise ModelError(
            f"The weights of the shocks sum to {total:.12g}, not 1. Correct them, or pass normalize=True to rescale "
            "those of a quadrature rule."
        )
    return nodes[weights > 0], weights[weights > 0] / total


def _lists_outcomes(pair: Any) -> bool:
    """Whether two pairs make sense as (node, weight) each, and not as (nodes, weights)."""
    if not all(isinstance(row, tuple) and len(row) == 2 and all(map(np.isscalar, row)) for row in pair):
        return False
    table = finite_array(pair, "shocks")
    return bool(abs(table[:, 1].sum() - 1) <= ROW_SUM_TOLERANCE < abs(table[1].sum() - 1))


def build(continuum: Continuum, gamma: Any, start: Any = None, **options: Any) -> GridMDP:
    """Sample the step function at every node that is not terminal."""
    grid, width = continuum.grid, continuum.actions.size
    if continuum.transitions > MOST_TRANSITIONS:
        raise ModelError(
            f"{grid.size:,} states, {width:,} actions and their outcomes make up to {continuum.transitions:,} "
            f"transitions, and the limit is {MOST_TRANSITIONS:,}. Give fewer nodes, actions or shocks."
        )
    points = grid.at(np.arange(grid.size)).astype(float, copy=False)
    ended = continuum.ended(points)
    points = points[:, ~ended] if ended.any() else points
    weights, r = Weights(grid, points.shape[1] * width, len(continuum.chances)), np.empty(points.shape[1] * width)
    watch = None if continuum.terminal is None else partial(continuum.require_ends_on_grid, bool(ended.any()))
    for first in range(0, points.shape[1], continuum.block):
        last = first + continuum.block
        r[first * width : last * width] = continuum.sample(points[:, first:last], weights, watch)
    draft, available = _draft(continuum, weights.finish(), r, ended)
    first_weights = None if start is None else _start(grid, start)
    model = GridMDP.__new__(GridMDP)._build(
        draft, gamma, terminal=ended, sense=continuum.sense, start=first_weights, **options
    )
    outside = weights.outside[available]
    if ended.any():
        outside, moving = np.zeros(model.rows.n_pairs), outside
        outside[model.layout.action_codes() >= 0] = moving
    continuous = tuple(
        axis.dtype.kind == "f" or bool(off) for axis, off in zip(grid.axes, weights.between, strict=True)
    )
    model.__dict__.update(continuum=continuum, outside=frozen(outside), continuous=continuous)
    return model


def _draft(continuum: Continuum, weights: Weights, r: Floats, ended: Mask) -> tuple[Draft, Any]:
    """The available pairs, and which they are. A terminal state has none."""
    width, counts = continuum.actions.size, np.zeros(len(ended), dtype=np.int64)
    live = r != continuum.barred
    counts[~ended] = segment_sums(live, np.arange(0, len(r) + 1, width))
    available: Any = slice(None)
    indptr: Ints = weights.indptr
    codes = None
    if not live.all():
        available = np.flatnonzero(live)
        indptr, codes = np.append(indptr[available], indptr[-1]), (available % width).astype(np.int32)
    rows = Rows(starts_of(counts), indptr, weights.indices, weights.p, r[available], weights.p)
    layout = Layout(continuum.grid.labels("state"), rows.offsets, continuum.actions.labels("action"), codes)
    return Draft(rows, layout), available


def _start(grid: Grid, start: Any) -> Floats:
    """A point, as weights on the corners of its cell."""
    weights = grid.weights(grid.points(start)[0])
    return np.bincount(weights.indices, weights.p, minlength=grid.size).astype(float)
