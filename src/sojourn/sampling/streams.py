"""Seeds and random streams. A draw depends on the seed, the episode and the step, never on the order of the work."""

from __future__ import annotations

import secrets
from typing import Any

import numpy as np

from sojourn.errors import ModelError
from sojourn.kernels.arrays import Array, Floats
from sojourn.kernels.drawing import as_uniform, random_bits


class Streams:
    """The randomness of one run. `seed` repeats it, also when none was given.

    >>> keys = Streams(7).keys(3)
    >>> bool((uniforms(keys, 5)[:2] == uniforms(Streams(7).keys(2), 5)).all())
    True
    """

    def __init__(self, seed: Any = None) -> None:
        if seed is None:
            seed = secrets.randbits(53)  # survives a reader of JSON that has only floats
        elif isinstance(seed, (np.random.Generator, np.random.SeedSequence, np.random.RandomState)):
            seed = int.from_bytes(np.random.default_rng(seed).bytes(6), "little")
        if not isinstance(seed, (int, np.integer)) or int(seed) < 0:
            raise ModelError(f"seed is {seed!r:.60}. Give a whole number, 0 or more, or a NumPy Generator.")
        self.seed = int(seed)

    def keys(self, count: int) -> Array:
        """One stream per episode. Asking for more leaves the first ones as they were."""
        root = np.random.SeedSequence(self.seed).generate_state(1, np.uint64)[0]
        return np.array([bits(root, 0)]) if count == 1 else bits(root, np.arange(count, dtype=np.uint64))

    def generator(self) -> np.random.Generator:
        """A fresh NumPy generator, independent of the keys, for what is drawn in one go, such as Gaussian noise."""
        return np.random.default_rng(np.random.SeedSequence(self.seed, spawn_key=(1,)))


@np.errstate(over="ignore")
def bits(keys: Array, counter: Any) -> Array:
    """The `counter`-th 64 random bits of each stream."""
    return random_bits(keys, counter)


def uniforms(keys: Array, counter: Any) -> Floats:
    """The same draws as numbers in [0, 1)."""
    return as_uniform(bits(keys, counter))
