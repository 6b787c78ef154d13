"""Backward induction written straight into its results, where a backend's copies would cost as much as its sweeps."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from sojourn.backends.parts import Parts
from sojourn.kernels import bellman, induction
from sojourn.kernels.arrays import Floats, Ints, unsigned
from sojourn.models.rows import Rows

_CACHED = 150_000  # entries, up to which one thread that skips pairs beats any other sweep
_WORTH_PADDING = 8  # steps

# (steps, values, pairs, the largest |v| before) -> the sum over the steps of the largest change in any value.
# Step t is in row t of both tables, modulo their lengths. The values are finite.
Fill = Callable[[range, Floats, Ints, float], float]


def filler(rows: Rows, gamma: float, steps: int) -> Fill | None:
    """None for a large model with many long rows, where the backend's own sweep shares or skips them."""
    few = rows.n_pairs < 12 * rows.n_states
    short = rows.longest <= induction.WIDEST and rows.longest * rows.n_pairs <= 2 * rows.n_entries
    if few and short and steps >= _WORTH_PADDING:
        return _padded(rows, gamma)
    if rows.n_entries <= _CACHED:
        return _leading(rows, gamma)
    plain = rows.n_pairs < 3 * rows.n_states or (few and rows.n_entries < 5 * rows.n_pairs)
    return _plain(rows, gamma) if plain else None


def _padded(rows: Rows, gamma: float) -> Fill:
    (offsets, indptr, indices), p, width = rows.pattern, rows.p, rows.longest
    if width * rows.n_pairs > rows.n_entries:
        indices, p = np.empty(width * rows.n_pairs, dtype=indices.dtype), np.empty(width * rows.n_pairs)
        induction.pad.compiled(indptr, rows.pattern[2], rows.p, width, indices, p)
        indices.flags.writeable = p.flags.writeable = False  # like a model's own, so that one compiled loop serves
    loop, model = induction.induct_padded.compiled, (width, offsets, indices, p, rows.r, gamma)
    parts = Parts(rows.indptr.take(rows.offsets))

    def fill(steps: range, values: Floats, pairs: Ints, size: float) -> float:
        pairs = unsigned(pairs)
        if len(parts.ranges) == 1:
            return float(loop(0, rows.n_states, steps[0], len(steps), values, pairs, *model))
        return float(sum(max(parts.run(loop, step, 1, values, pairs, *model)) for step in steps))

    return fill


def _leading(rows: Rows, gamma: float) -> Fill:
    ceilings, bars = np.full(rows.n_pairs + 1, np.inf), np.full(rows.n_states, np.inf)
    ceilings[-1], pattern = 0.0, rows.pattern
    model = *pattern, rows.p, rows.ordered, rows.r, gamma, ceilings, bars, pattern[0][:-1].copy()

    def fill(steps: range, values: Floats, pairs: Ints, size: float) -> float:
        loop = induction.induct_leading.compiled
        return float(loop(steps[0], len(steps), values, unsigned(pairs), *model, size, rows.roundoff))

    return fill


def _plain(rows: Rows, gamma: float) -> Fill:
    parts, model = Parts(rows.indptr.take(rows.offsets)), (*rows.pattern, rows.p, rows.ordered, rows.r, gamma)

    def fill(steps: range, values: Floats, pairs: Ints, size: float) -> float:
        moved = 0.0
        for step in steps:
            tables = values[(step + 1) % len(values)], values[step % len(values)], unsigned(pairs[step % len(pairs)])
            low, high = parts.extremes(bellman.greedy.compiled, *model, *tables)
            moved += max(-low, high)
        return moved

    return fill
