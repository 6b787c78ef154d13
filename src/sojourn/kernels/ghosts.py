"""Numbering the states that a block's rows name, in their order. One bit per state says which they are."""

import numpy as np

from sojourn.kernels.arrays import Array, Ints
from sojourn.kernels.jit import inline, kernel

_ONE = np.uint64(1)


@inline
def _count_bits(word: np.uint64) -> np.uint64:
    word -= (word >> _ONE) & np.uint64(0x5555555555555555)
    word = (word & np.uint64(0x3333333333333333)) + ((word >> np.uint64(2)) & np.uint64(0x3333333333333333))
    word = (word + (word >> np.uint64(4))) & np.uint64(0x0F0F0F0F0F0F0F0F)
    return (word * np.uint64(0x0101010101010101)) >> np.uint64(56)


@kernel
def mark(indices: Ints, first: int, stop: int, words: Array) -> None:
    """Set the bits of the states in `indices`, and of those in `first:stop`."""
    for state in range(first, stop):
        words[state >> 6] |= _ONE << np.uint64(state & 63)
    for index in indices:
        words[index >> 6] |= _ONE << np.uint64(index & 63)


@kernel
def renumber(indices: Ints, words: Array, before: Ints, new_indices: Ints, states: Ints) -> None:
    """Each index as its place among the marked states, which `states` lists. `before` counts those of earlier words."""
    for k in range(len(indices)):
        word, below = indices[k] >> 6, (_ONE << np.uint64(indices[k] & 63)) - _ONE
        new_indices[k] = np.uint64(before[word]) + _count_bits(words[word] & below)
    count = 0
    for at in range(len(words)):
        for bit in range(64 if words[at] else 0):
            if (words[at] >> np.uint64(bit)) & _ONE:
                states[count] = 64 * at + bit
                count += 1
