"""Loops that follow the textbook to the letter, where the solvers' own take short cuts."""

import numpy as np

from sojourn.kernels.arrays import Floats, Ints
from sojourn.kernels.jit import kernel


@kernel
def backups_in_place(offsets: Ints, indptr: Ints, indices: Ints, p: Floats, r: Floats, gamma: float, v: Floats) -> None:
    """One plain backup of each state in turn. Unlike the solvers' sweep, it does not sum a state's loop to itself."""
    for state in range(len(v)):
        best = -np.inf
        for pair in range(offsets[state], offsets[state + 1]):
            mean = 0.0
            for k in range(indptr[pair], indptr[pair + 1]):
                mean += p[k] * v[indices[k]]
            best = max(best, r[pair] + gamma * mean)
        v[state] = best
