"""A model's numbers as exact fractions."""

from __future__ import annotations

from dataclasses import replace
from fractions import Fraction
from functools import cache
from typing import TYPE_CHECKING

import numpy as np

from sojourn.kernels.arrays import Array, segment_sums
from sojourn.models import numbers
from sojourn.models.finite import Model
from sojourn.models.rows import Rows

if TYPE_CHECKING:
    from sojourn.models.policies import Choices

SMALL_ENOUGH = 5000  # entries that turn into fractions in no noticeable time


def fractions_of(values: Array, as_typed: bool) -> Array:
    """Read 0.55 as 11/20 if `as_typed`, and otherwise as the binary number that stands for it."""
    read = cache(numbers.as_typed if as_typed else Fraction)
    source = values if as_typed else numbers.as_floats(values)
    return np.array([value if type(value) is Fraction else read(value) for value in source.tolist()], dtype=object)


def rational_rows(rows: Rows, as_typed: bool) -> Rows:
    """Rows of fractions that sum to exactly one."""
    given = fractions_of(rows.given, as_typed)
    p = given / np.repeat(segment_sums(given, rows.indptr), np.diff(rows.indptr))
    rewards = None if rows.rewards is None else fractions_of(rows.rewards, as_typed)
    r = fractions_of(rows.r, as_typed) if rewards is None else segment_sums(p * rewards, rows.indptr)
    return replace(rows, p=p, given=p, r=r, rewards=rewards, wobble=0.0)


def rational_chain(model: Model, choices: Choices, as_typed: bool) -> Rows:
    """The rows that a policy induces, mixed without rounding."""
    rows = rational_rows(model.draft.rows.take(choices.pairs, choices.offsets), as_typed)
    return replace(choices, pairs=np.arange(rows.n_pairs)).chain(rows, fractions_of(choices.weights, as_typed))
