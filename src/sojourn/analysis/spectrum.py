"""The leading eigenvalues of a chain, which say how fast it forgets where it began."""

from __future__ import annotations

import math
from collections.abc import Iterator
from fractions import Fraction
from typing import Any

import numpy as np

from sojourn.analysis.chains import as_chain
from sojourn.errors import AccuracyError, ModelError
from sojourn.graph.classes import Classes, classes_of
from sojourn.kernels.arrays import UNIT_ROUNDOFF, Array, Floats, Ints, frozen
from sojourn.kernels.blas import blas_threads_for
from sojourn.models.display import stacked, text_table
from sojourn.models.finite import Model
from sojourn.models.labels import Labels
from sojourn.models.results import LabelledVector, bound_text, digits, polars_frame, shown_positions
from sojourn.models.rows import Rows
from sojourn.solvers.eigenvalues import Eigenvalues, eigenvalues, leading

_DEFAULT_COUNT = 6
_LOOSEST = 1e-5
_EXACT_STATES = 40  # up to here, a class whose eigenvalues are sensitive gets its characteristic polynomial


class Spectrum(LabelledVector):
    """Eigenvalues by falling modulus, read by rank from 0. They are real unless some are not; `moduli` has their sizes.

    Each is within `error_bound` of an eigenvalue of P. If `backward` is set, that holds to first order, and what is
    proven is that each is an eigenvalue of a matrix within `error_bound`, in the 2-norm, of P with its states rescaled.
    That happens only in a class of over 2,000 states that is not reversible.
    """

    def __init__(self, values: Array, error: float, backward: bool) -> None:
        super().__init__(values, Labels(len(values), "rank"), "eigenvalue", error)
        self.backward = backward
        self.moduli: Floats = frozen(abs(values))

    @property
    def gap(self) -> float:
        """1 less the second largest modulus: the share of its distance from the limit that a step removes."""
        return float(1 - self.moduli[1]) if len(self) > 1 else math.nan

    def to_polars(self) -> Any:
        """A row per eigenvalue, with its rank, real and imaginary parts, and modulus."""
        parts = {"real": self.values.real, "imaginary": self.values.imag, "modulus": self.moduli}
        return polars_frame({"rank": self.labels, **parts})

    def __repr__(self) -> str:
        def text(value: complex) -> str:
            real, imaginary = (digits(float(part), self.error_bound) for part in (value.real, abs(value.imag)))
            return real if imaginary == "0" else f"{real} {'+' if value.imag > 0 else '-'} {imaginary}i"

        lines = [
            (str(at), text(self.values[at]), digits(self.moduli[at], self.error_bound))
            for at in shown_positions(len(self))
        ]
        kind = "of a matrix that differs from P, rescaled, by at most" if self.backward else "within"
        table = text_table(("rank", "eigenvalue", "modulus"), lines, len(self))
        return stacked(f"Spectrum, {kind} {bound_text(self.error_bound)}", table)


def spectrum(model: Any, k: Any = None, *, policy: Any = None) -> Spectrum:
    """The `k` eigenvalues of P with the largest moduli, repeated ones included; by default 6. The first is 1.

    Those of I - gamma P are 1 - gamma times these. An MDP needs a `policy`, in any form that `induce` takes.

    >>> spectrum(sj.MarkovChain([[0.7, 0.3], [0.2, 0.8]])).values.round(9).tolist()
    [1.0, 0.5]
    """
    model = as_chain(model, policy, "spectrum")
    if k is not None and (isinstance(k, bool) or not isinstance(k, int | np.integer) or k < 1):
        raise ModelError(f"k is {k!r:.60}. Give how many eigenvalues you want: a whole number, 1 or more.")
    count = min(int(k or _DEFAULT_COUNT), model.n_states)
    classes = classes_of(model.rows)
    if classes.periods.sum() >= count:
        parts = [_on_the_circle(classes.periods)]
    else:
        with np.errstate(all="ignore"):
            parts = list(_by_class(model, classes, count))
    values, errors = np.concatenate([part.values for part in parts]), np.concatenate([part.errors for part in parts])
    values[abs(values - 1).argmin()] = 1
    backward = any(part.backward for part in parts)
    errors += backward * np.maximum(abs(values) - 1, 0)
    values /= np.maximum(abs(values), 1)  # so that rounding puts no other root of 1 before 1 itself
    top = leading(values, count)
    values, errors = values[top], errors[top]
    for rank in np.flatnonzero(~(errors <= _LOOSEST))[:1]:
        raise AccuracyError(
            f"The eigenvalue of rank {rank}, near {values[rank]:.3g}, is so sensitive that rounding may have moved it "
            f"by over {_LOOSEST:g}, as a repeated one or a strong one-way drift makes it. Give k={max(rank, 1)}.",
            float(errors[rank]),
        )
    error = float(errors.max()) + 4 * UNIT_ROUNDOFF
    return Spectrum(values if values.imag.any() else values.real.copy(), error, backward)


def _on_the_circle(periods: Ints) -> Eigenvalues:
    """A closed class of period d has the d-th roots of 1, and nothing else has modulus 1."""
    lengths = np.repeat(periods, periods)
    turns = (np.arange(len(lengths)) - np.repeat(np.cumsum(periods) - periods, periods)) / lengths
    return Eigenvalues(np.where(turns == 0.5, -1, np.exp(2j * np.pi * turns)), np.full(len(turns), 32 * UNIT_ROUNDOFF))


def _by_class(model: Model, classes: Classes, count: int) -> Iterator[Eigenvalues]:
    """P is block triangular, so its eigenvalues are those of its classes."""
    P, doubt = model.P, model.rows.roundoff
    single = P.diagonal()[classes.firsts[classes.sizes == 1]]
    yield Eigenvalues(single, doubt * single)
    order, starts = classes.grouped
    blocks = P[order][:, order].sorted_indices() if len(classes.sizes) > 1 else P
    # No eigenvalue of a class exceeds the greatest chance of staying in it.
    stays = np.repeat(classes.of_state, np.diff(P.indptr)) == classes.of_state[P.indices]
    ceilings = np.maximum.reduceat(np.add.reduceat(P.data * stays, P.indptr[:-1])[order], starts[:-1]) * (1 + doubt)
    floors = np.sort(np.append(single * (1 - doubt), np.zeros(count)))[-count:]  # of the largest moduli so far
    larger = np.flatnonzero(classes.sizes > 1)
    for number in larger[np.argsort(-ceilings[larger], kind="stable")]:
        if ceilings[number] <= floors[0]:
            return
        span = slice(starts[number], starts[number + 1])
        block = blocks[span, span]
        with blas_threads_for(block.shape[0]):
            found = eigenvalues(block, count, doubt)
        if not found.errors.max() <= 1e-9 and classes.sizes[number] <= _EXACT_STATES:
            found = _exactly(model.rows, order[span])
        yield found
        floors = np.sort(np.append(floors, np.fmax(abs(found.values) - found.errors, 0)))[-count:]


def _exactly(chain: Rows, states: Ints) -> Eigenvalues:
    import flint

    place = {state: at for at, state in enumerate(states.tolist())}
    matrix = flint.fmpq_mat(len(states), len(states))
    for state, row in place.items():
        entries = slice(chain.indptr[state], chain.indptr[state + 1])
        weights = list(map(Fraction, chain.given[entries].tolist()))
        total = sum(weights)
        for successor, weight in zip(chain.indices[entries].tolist(), weights, strict=True):
            if successor in place:
                matrix[row, place[successor]] += flint.fmpq(*(weight / total).as_integer_ratio())
    roots = [root for root, times in matrix.charpoly().complex_roots() for _ in range(times)]
    errors = np.array([float(root.rad()) for root in roots]) + 4 * UNIT_ROUNDOFF
    return Eigenvalues(np.array([complex(root) for root in roots]), errors)
