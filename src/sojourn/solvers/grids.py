"""The solution of a grid model, read at any point."""

from __future__ import annotations

from functools import cached_property
from typing import Any

import numpy as np

from sojourn.errors import AccuracyError, ModelError
from sojourn.kernels.arrays import Floats, frozen
from sojourn.models.continuous import GridMDP, build
from sojourn.models.display import stacked, text_table
from sojourn.models.grids import Grid, Weights
from sojourn.models.labels import plain
from sojourn.models.results import digits, shown_positions
from sojourn.solvers.optimum import Problem, optimise
from sojourn.solvers.solution import Solution

REFINED_TRANSITIONS = 30_000_000  # the most that a finer grid may have; beyond it, a coarser one is compared


class GridSolution(Solution):
    """A `Solution` whose `error_bound` is for the grid model. `grid_error` estimates how far that is from the truth.

    A point x is a number on a bare grid. Otherwise it has one coordinate per axis, each a number or an array.

    >>> model = sj.discretize(lambda x, a: (x + a, -abs(x)), np.linspace(-2, 2, 5), [-1, 0, 1], gamma=0.5)
    >>> solution = sj.solve(model)
    >>> round(solution.value(1.5), 6), solution.action(1.5)
    (-1.75, -1)
    """

    model: GridMDP

    @property
    def _floats(self) -> Floats:
        return self.values.astype(float, copy=False)

    def value(self, x: Any) -> Any:
        """The value at points within the grid, by multilinear interpolation; 0 where the process has ended."""
        points, shape = self.model.continuum.grid.points(x)
        ended = self.model.continuum.ended(points).reshape(shape)
        return plain(np.where(ended, 0.0, self.model.interpolate(self._floats, x))[()])

    def action(self, x: Any) -> Any:
        """The best of the actions for one step from x itself, followed by `value`. At a node it is `policy`'s.

        An action is shaped like a point. Where the process has ended it is None, or masked in an array.
        """
        continuum, width = self.model.continuum, self.model.continuum.actions.size
        points, shape = continuum.grid.points(x)
        ended = continuum.ended(points)
        best, moving = np.zeros(len(ended), dtype=np.int64), np.flatnonzero(~ended)
        for first in range(0, len(moving), continuum.block):
            chosen = moving[first : first + continuum.block]
            weights = Weights(continuum.grid, len(chosen) * width, len(continuum.chances))
            r = continuum.sample(points[:, chosen], weights)
            with np.errstate(invalid="ignore"):
                q = r + (self.model.gamma or 0.0) * weights.finish().expect(self._floats)
            q = np.fmax(q if self.model.sense == "max" else -q, -np.finfo(float).max)
            best[chosen] = np.where(r == continuum.barred, -np.inf, q).reshape(-1, width).argmax(axis=1)
        self._follow_policy(points, best)
        actions = continuum.actions.shown(continuum.actions.at(best))
        if ended.any():
            actions = np.ma.masked_array(actions, np.broadcast_to(ended, actions.shape))
        return None if not shape and ended[0] else plain(actions.reshape((*actions.shape[:-1], *shape))[()])

    def _follow_policy(self, points: Floats, best: Any) -> None:
        """At the nodes, ties go the way of the policy, which never circles for ever."""
        grid = self.model.continuum.grid
        places = [np.searchsorted(axis[:-1], row) for axis, row in zip(grid.axes, points, strict=True)]
        nodes = np.ravel_multi_index(places, grid.shape)
        exact = (grid.at(nodes) == points).all(axis=0)
        best[exact] = np.maximum(self.model.layout.action_codes(self.choices.pairs[nodes[exact]]), 0)

    @property
    def left_grid(self) -> float:
        """The greatest probability, over the nodes, that the policy's next step leaves the grid."""
        return min(float(self.model.outside[self.choices.pairs].max()), 1.0)

    def exits(self, x: Any) -> Any:
        """The expected discounted number of steps from x that leave the grid under the policy."""
        return self.model.interpolate(self._exits, x)

    @cached_property
    def _exits(self) -> Floats:
        chain = self.model.rows.take(self.choices.pairs).with_rewards(self.model.outside[self.choices.pairs])
        return np.maximum(optimise(Problem(chain, self.model.gamma or 0.0)).values, 0)

    @property
    def grid_error(self) -> float:
        """An estimate, and no bound, of the largest distance between `value` and the continuous problem's.

        It solves the problem again at another spacing. It cannot see the effect of the grid's edges, or of the
        quadrature.
        """
        return float(self._errors.max())

    def grid_error_at(self, x: Any) -> Any:
        """The same estimate near x."""
        return self.model.interpolate(self._errors, x)

    @cached_property
    def _errors(self) -> Floats:
        """At each node, the largest error in the cells around it, if it at least halves with the spacing."""
        from scipy.ndimage import maximum_filter

        model, own = self.model, self.model.continuum.grid
        other = model.resampled(Grid.finer)
        refines = other.transitions <= REFINED_TRANSITIONS
        if not refines:
            other = model.resampled(Grid.coarser)
            if (other.grid.size, other.actions.size) == (own.size, model.continuum.actions.size) and any(
                model.continuous
            ):
                raise AccuracyError(
                    "The grid is too large to refine and too coarse to thin out. Give more nodes per axis."
                )
        try:
            rows = build(other, model.given_gamma).rows
        except ModelError as error:
            error.args = (f"On the {'finer' if refines else 'coarser'} grid: {error}",)
            raise
        values = optimise(Problem(rows, model.gamma or 0.0, sense=model.sense)).values
        (fine, on_fine), (coarse, on_coarse) = [(own, self._floats), (other.grid, values)][:: -1 if refines else 1]
        between = coarse.weights(fine.at(np.arange(fine.size)).astype(float)).expect(on_coarse)
        with np.errstate(invalid="ignore"):
            gaps = np.where(between == on_fine, 0.0, np.nan_to_num(abs(between - on_fine), nan=np.inf, posinf=np.inf))
        gaps = maximum_filter(gaps.reshape(fine.shape), [5 if flag else 1 for flag in model.continuous], mode="nearest")
        if refines:
            gaps = 2 * gaps[tuple(slice(None, None, 1 + flag) for flag in model.continuous)]
        return frozen(gaps.ravel() + self.error_bound)

    def __repr__(self) -> str:
        lines = [f"{self._printed()[0]} for the grid model; .grid_error estimates the grid's own error"]
        if self.left_grid:
            lines.append(f"A step leaves the grid with probability up to {self.left_grid:.3g}, and stops at its edge")
        shown = shown_positions(len(self))
        actions = self.model.layout.action_labels(self.choices.pairs[shown])
        table = [
            (_short(self.states[at]), digits(self.values[at], self.error_bound), _short(action))
            for at, action in zip(shown, actions, strict=True)
        ]
        return stacked(*lines, text_table(("state", "value", "action"), table, len(self)))


def _short(point: Any) -> str:
    return f"({', '.join(map(_short, point))})" if isinstance(point, tuple) else digits(point, most=6)
