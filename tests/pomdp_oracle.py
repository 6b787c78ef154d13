"""POMDP values by enumeration in exact fractions, sharing no code with the product."""

from fractions import Fraction

import numpy as np


def exact(array):
    return np.vectorize(Fraction, otypes=[object])(np.asarray(array, dtype=float))


def rows(array):
    array = exact(array)
    return array / array.sum(axis=-1, keepdims=True)


class Exact:
    """P[s, a, s'], Z[s', a, o] and r[s, a] or r[s, a, s', o]. Beliefs are not rescaled: values are homogeneous."""

    def __init__(self, P, Z, r, gamma):
        self.joint = rows(P)[..., None] * rows(Z).transpose(1, 0, 2)[None]
        self.r = exact(r) if np.ndim(r) == 2 else (exact(r) * self.joint).sum(axis=(2, 3))
        self.gamma = Fraction(gamma)

    def q(self, belief, action, later):
        children = np.tensordot(belief, self.joint[:, action], axes=1).T
        return belief @ self.r[:, action] + self.gamma * sum(later(child) for child in children if child.any())

    def optimum(self, belief, steps, final):
        if steps == 0:
            return belief @ final
        actions = range(self.r.shape[1])
        return max(self.q(belief, a, lambda child: self.optimum(child, steps - 1, final)) for a in actions)

    def earned(self, belief, policy, step, steps, final):
        if step == steps:
            return belief @ final
        action = policy((belief / belief.sum()).astype(float), step)
        return self.q(belief, action, lambda child: self.earned(child, policy, step + 1, steps, final))


def random_arrays(seed, most_states=4, most_choices=3):
    """Sparse rows, and rewards of any size that may depend on the outcome."""
    random = np.random.default_rng(seed)
    n, (width, count) = random.integers(2, most_states + 1), random.integers(2, most_choices + 1, 2)

    def chances(*shape):
        weights = random.random(shape) * (random.random(shape) < 0.6)
        weights[..., 0] += weights.sum(axis=-1) == 0
        return weights / weights.sum(axis=-1, keepdims=True)

    r = random.normal(size=(n, width, n, count) if seed % 2 else (n, width)) * 10.0 ** random.integers(-6, 7)
    return chances(n, width, n), chances(n, width, count), r, chances(n)
