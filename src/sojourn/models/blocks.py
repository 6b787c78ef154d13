"""Cutting a model's rows into blocks of consecutive states."""

from __future__ import annotations

import bisect
from dataclasses import replace

from sojourn.kernels.arrays import Ints
from sojourn.models.rows import Rows


def balanced_block(offsets: Ints, indptr: Ints, part: int, parts: int) -> range:
    """The states of one of several parts with about equally many transitions. Only a few entries are read.

    >>> [balanced_block(np.arange(5), np.array([0, 6, 8, 10, 12]), part, 2) for part in range(2)]
    [range(0, 1), range(1, 4)]
    """
    n = len(offsets) - 1

    def before(state: int) -> int:
        return int(indptr.take(offsets[state], mode="clip"))  # a file's arrays are not yet known to be sound

    def cut(at: int) -> int:
        return n if at == parts else bisect.bisect_left(range(n), before(n) * at // parts, key=before)

    return range(cut(part), max(cut(part), cut(part + 1)))


def block_of(rows: Rows, states: range) -> Rows:
    """The rows of some of a whole model's states. The transitions are not copied."""
    if len(states) == rows.n_states:
        return rows
    offsets = rows.offsets[states.start : states.stop + 1]
    indptr = rows.indptr[offsets[0] : offsets[-1] + 1]
    entries = slice(indptr[0], indptr[-1])
    p = rows.p[entries]
    return replace(
        rows,
        offsets=offsets - offsets[0],
        indptr=indptr - indptr[0],
        indices=rows.indices[entries],
        p=p,
        r=rows.r[offsets[0] : offsets[-1]],
        given=p if rows.given is rows.p else rows.given[entries],
        rewards=None if rows.rewards is None else rows.rewards[entries],
        first_state=states.start,
        all_states=rows.n_states,
    )
