"""Matrix arithmetic that accounts for rounding: `Ball` bounds it, and `Dyadic` has none.

Both have +, -, @, .T and multiplication by a float, so one formula serves either.
"""

from __future__ import annotations

from dataclasses import dataclass
from fractions import Fraction
from typing import Any

import numpy as np

from sojourn.kernels.arrays import UNIT_ROUNDOFF, Floats

TINY = 1e-140  # factors count as at least this, so that a product's allowance for rounding covers underflow too


def _lifted(sizes: Floats) -> Floats:
    return sizes if sizes.min() >= TINY else np.maximum(sizes, TINY * np.sign(sizes))


@dataclass(frozen=True, eq=False)
class Ball:
    """A matrix, or a stack of them, whose entries lie within `radius` of `middle`. Exact zeros stay exact.

    >>> third = Ball.of(np.array([[1 / 3]]))
    >>> bool(0 < (third @ third).radius[0, 0] < 1e-16)
    True
    """

    middle: Floats
    radius: Floats

    @classmethod
    def of(cls, matrix: Floats) -> Ball:
        return cls(matrix, np.zeros(matrix.shape))

    @property
    def T(self) -> Ball:
        return Ball(self.middle.mT, self.radius.mT)

    @property
    def size(self) -> Floats:
        return abs(self.middle) + self.radius

    def ball(self) -> Ball:
        return self

    def __add__(self, other: Ball) -> Ball:
        return self._rounded(self.middle + other.middle, other)

    def __sub__(self, other: Ball) -> Ball:
        return self._rounded(self.middle - other.middle, other)

    def _rounded(self, total: Floats, other: Ball) -> Ball:
        radius = abs(total)
        radius *= UNIT_ROUNDOFF
        radius += self.radius
        radius += other.radius
        radius *= 1 + 8 * UNIT_ROUNDOFF
        return Ball(total, radius)

    def __mul__(self, factor: float) -> Ball:
        if factor == 1:
            return self
        radius = _lifted(self.radius) + UNIT_ROUNDOFF * _lifted(abs(self.middle))
        return Ball(self.middle * factor, radius * (max(abs(factor), TINY) * (1 + 8 * UNIT_ROUNDOFF)))

    def __matmul__(self, other: Ball) -> Ball:
        rounding = (self.middle.shape[-1] + 1) * UNIT_ROUNDOFF
        right = _lifted(abs(other.middle))
        doubt = rounding * right
        if other.radius.any():
            blur = _lifted(other.radius)
            doubt += blur
            right += blur
        radius = _lifted(abs(self.middle)) @ doubt
        if self.radius.any():
            radius += _lifted(self.radius) @ right
        radius *= 1 + 8 * rounding
        return Ball(self.middle @ other.middle, radius)


def symmetric_blocks(corner: Floats, below: Floats, rest: Floats) -> Floats:
    """[[corner, below'], [below, rest]], for matrices or stacks of them."""
    return np.concatenate([np.concatenate([corner, below.mT], -1), np.concatenate([below, rest], -1)], -2)


def positive(matrix: Ball, strictly: bool = True) -> bool:
    """Whether every symmetric matrix in the ball is proven positive definite; unless `strictly`, but for zero rows.

    Scaled to a unit diagonal, the middle is lowered by what outweighs the radii and the backward error of Cholesky's
    method, which is about n + 1 roundings an entry. The proof is that the method completes.

    >>> positive(Ball.of(np.array([[2.0, 1], [1, 2]]))), positive(Ball.of(np.ones((2, 2))))
    (True, False)
    """
    middle, n = matrix.middle, matrix.middle.shape[-1]
    identity = np.eye(n)
    if not strictly:
        middle = middle + identity * ~matrix.size.any(axis=-1, keepdims=True)
    diagonal = np.linalg.diagonal(middle)
    if not diagonal.min() > 0:
        return False
    scale = diagonal[..., None] ** -0.5
    doubt = (np.maximum(matrix.radius, matrix.radius.mT) * scale * scale.mT).sum(axis=-1, keepdims=True)
    shift = 1.001 * doubt + 1.01 * (n * (n + 5) + 2) * UNIT_ROUNDOFF
    try:
        return bool(np.isfinite(np.linalg.cholesky(middle * scale * scale.mT - shift * identity)).all())
    except np.linalg.LinAlgError:
        return False


@dataclass(frozen=True, eq=False)
class Dyadic:
    """A matrix of whole numbers times 2^exponent, which holds sums and products of floats exactly.

    >>> tenth = Dyadic.of(np.array([[0.1]]))
    >>> (tenth @ tenth - Dyadic.of(np.array([[0.1 * 0.1]]))).ball().middle.item()
    -8.326672684688674e-19
    """

    whole: Any
    exponent: int

    @classmethod
    def of(cls, matrix: Floats) -> Dyadic:
        from flint import fmpz_mat

        fractions, exponents = np.frexp(np.asarray_chkfinite(matrix))
        least = int(exponents.min())
        whole = np.ldexp(fractions, 53).astype(np.int64).astype(object) << (exponents - least).astype(object)
        return cls(fmpz_mat(whole.tolist()), least - 53)

    @property
    def T(self) -> Dyadic:
        return Dyadic(self.whole.transpose(), self.exponent)

    def ball(self) -> Ball:
        """The nearest floats. Raises `OverflowError` where there are none."""
        whole = np.array([[int(entry) for entry in row] for row in self.whole.tolist()], dtype=object)
        middle = (whole * (1 << max(self.exponent, 0)) / (1 << max(-self.exponent, 0))).astype(np.float64)
        return Ball(middle, 2 * UNIT_ROUNDOFF * np.maximum(abs(middle), TINY * (whole != 0)))

    def shortened(self) -> tuple[Dyadic, Ball]:
        """The nearest sum of two floats, and a ball that holds it."""
        high = Dyadic.of(self.ball().middle)
        short = high + Dyadic.of((self - high).ball().middle)
        return short, short.ball()

    def __add__(self, other: Dyadic) -> Dyadic:
        least = min(self.exponent, other.exponent)
        return Dyadic(self.whole * (1 << self.exponent - least) + other.whole * (1 << other.exponent - least), least)

    def __sub__(self, other: Dyadic) -> Dyadic:
        return self + Dyadic(-other.whole, other.exponent)

    def __mul__(self, factor: float) -> Dyadic:
        ratio = Fraction(factor)
        return Dyadic(self.whole * ratio.numerator, self.exponent + 1 - ratio.denominator.bit_length())

    def __matmul__(self, other: Dyadic) -> Dyadic:
        return Dyadic(self.whole * other.whole, self.exponent + other.exponent)
