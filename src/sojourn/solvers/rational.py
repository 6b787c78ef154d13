"""The same numerical questions in rational arithmetic, by policy iteration on FLINT's fractions."""

from __future__ import annotations

import numbers
import time
from dataclasses import dataclass, replace
from fractions import Fraction
from typing import Any

import numpy as np
from flint import fmpq, fmpq_mat, fmpz

from sojourn.errors import AccuracyError
from sojourn.graph.end_components import EndComponents, end_components
from sojourn.graph.reach import Graph
from sojourn.kernels.arrays import Array, Ints, Mask, segment_argmax, starts_of
from sojourn.models.numbers import Number, as_floats
from sojourn.models.rows import Rows
from sojourn.solvers.absorbing import ends_of, mend, terminating_policy
from sojourn.solvers.answer import Answer, Target
from sojourn.solvers.arithmetic import Floating, Gains, doubts
from sojourn.solvers.potential import Width, restricted

MOST_STATES = 5000
MOST_TRANSITIONS = 500_000
MOST_COUPLED = 600  # states that can all reach each other under one policy
SECONDS = 60.0  # of processor time, where exact values were asked for
RESCUE_SECONDS = 10.0  # and where they only stand in for floating point

_INVERTED = 40  # states in a block whose inverse costs less than a solve with long fractions


class TooLarge(AccuracyError):
    """Rational arithmetic would take too long."""


def check_size(rows: Rows) -> None:
    if rows.n_states > MOST_STATES or rows.n_entries > MOST_TRANSITIONS:
        raise TooLarge(
            f"Rational arithmetic takes up to {MOST_STATES:,} states and {MOST_TRANSITIONS:,} transitions, and this "
            f"model has {rows.n_states:,} and {rows.n_entries:,}."
        )


def _fast(values: Array) -> Array:
    return np.array([fmpq(int(each.numerator), int(each.denominator)) for each in values.tolist()], dtype=object)


@numbers.Rational.register
@dataclass(frozen=True)
class _Reduced:
    """`Fraction` trusts a rational to be in lowest terms. Reducing it again would take quadratic time."""

    numerator: int
    denominator: int


def _fractions(values: Array) -> Array:
    reduced: list[Any] = [_Reduced(int(each.numerator), int(each.denominator)) for each in values.tolist()]
    return np.array([Fraction(each) for each in reduced], dtype=object)


def _solving_seconds(size: int, own: int, carried: int) -> float:
    """A low estimate for a block whose determinant has `own` bits, and whose right-hand side has `carried`."""
    reducing = [(bits / 8e6) ** 1.3 for bits in (own + carried, carried)]  # one greatest common divisor
    return float(2 * size * reducing[0] + size**2 * (1.5e-10 * own + 0.1 * reducing[1]))


def _in_flint(rows: Rows) -> Rows:
    p = _fast(rows.p)
    return replace(rows, p=p, given=p, r=_fast(rows.r), rewards=None)


class Rational:
    """Rows and answers hold `Fraction`s. A floating-point solve supplies the first policy."""

    decisive = True

    def __init__(self, floating: Floating, rounding: Number, rescue: bool = False) -> None:
        self.rounding = Fraction(rounding)
        self._floating = replace(floating, method="auto")
        self._allowed = RESCUE_SECONDS if rescue else SECONDS
        self._began: float | None = None

    def discounted(self, rows: Rows, gamma: Number, target: Target) -> Answer:
        guess = rows.offsets[:-1].astype(np.int64)
        if rows.n_pairs > rows.n_states:
            guess = self._floating.discounted(_rounded(rows), min(float(gamma), 1 - 1e-12), Target()).policy
        return self._optimise(_in_flint(rows), Fraction(gamma), guess, np.zeros(rows.n_states, dtype=bool))

    def absorbing(self, rows: Rows, target: Target) -> Answer:
        graph = Graph(rows)
        ends = ends_of(graph)
        guess = terminating_policy(graph, ends)
        if rows.n_pairs > rows.n_states:
            guess = mend(rows, ends, self._floating.absorbing(_rounded(rows), Target()).policy, guess)
        return self._optimise(_in_flint(rows), Fraction(1), guess, ends)

    def _optimise(self, rows: Rows, gamma: Fraction, policy: Ints, ends: Mask) -> Answer:
        """A strict improvement of a terminating policy terminates, as long as no cycle gains."""
        factor, iterations = fmpq(gamma.numerator, gamma.denominator), 0
        while True:
            iterations += 1
            chain = rows.take(policy)
            v = self.solve_chain(chain, factor, chain.r, ends)
            better = self._improved(rows, factor, v, policy)
            if better is policy:
                return Answer(_fractions(v), policy, 0.0, iterations, precision="rational")
            policy = better

    def _improved(self, rows: Rows, gamma: Any, v: Array, policy: Ints) -> Ints:
        """The greedy policy, keeping actions that tie; `policy` itself if all do."""
        if rows.n_pairs == rows.n_states:
            return policy
        common = fmpz(1)  # long fractions are slow to add; integers are not
        for each in v:
            common = common.lcm(each.q)
            self._afford(2e-9 * rows.n_entries * common.bit_length())
        q = rows.r * common + gamma * rows.expect(v * common)
        best = segment_argmax(q, rows.offsets)
        gains = (q[best] > q[policy]).astype(bool)
        return np.where(gains, best, policy) if gains.any() else policy

    def solve_chain(self, chain: Rows, gamma: Any, rhs: Array, cut: Mask) -> Array:
        """x = rhs + gamma P x, with x = 0 in the `cut` states; one strongly connected component at a time."""
        count, component = Graph(chain, ~cut).components()
        order, starts = np.argsort(component, kind="stable"), starts_of(np.bincount(component, minlength=count))
        x = np.full(chain.n_states, fmpq(0), dtype=object)
        for block in np.split(order, starts[1:-1]):
            if cut[block[0]]:
                continue
            size, place = len(block), {state: at for at, state in enumerate(block.tolist())}
            if size > MOST_COUPLED:
                raise TooLarge(
                    f"Rational arithmetic takes up to {MOST_COUPLED} states that all lead to each other, and this "
                    f"model has {size:,}."
                )
            matrix, known, own = fmpq_mat(size, size), fmpq_mat(size, 1, list(rhs[block])), 0
            for state, at in place.items():
                matrix[at, at], scale = 1, fmpz(1)
                for k in range(chain.indptr[state], chain.indptr[state + 1]):
                    weight = gamma * chain.p[k]
                    if (successor := int(chain.indices[k])) in place:
                        matrix[at, place[successor]] -= weight
                        scale = scale.lcm(weight.q)
                    else:
                        known[at, 0] += weight * x[successor]
                        self._afford()
                own += scale.bit_length()
            carried = max(each.height_bits() for each in known.entries())
            share = self._afford(_solving_seconds(size, own, carried))
            self._floating.progress.show(f"Solving in rational arithmetic: {share:.0%} of the time allowed")
            inverted = size <= _INVERTED and carried > own
            x[block] = (matrix.inv() * known if inverted else matrix.solve(known)).entries()
        return x

    def _afford(self, seconds: float = 0.0) -> float:
        """The share of the time that is used, unless `seconds` more would pass it: FLINT cannot be interrupted."""
        now = time.thread_time()
        self._began = now if self._began is None else self._began
        if now - self._began + seconds >= self._allowed:
            raise TooLarge(
                f"The fractions in this model grow too long for rational arithmetic to end within {self._allowed:g} s."
            )
        return (now - self._began) / self._allowed

    def gains(self, rows: Rows, component: Ints, width: Width) -> Gains:
        count = int(component.max()) + 1
        low, high, zero = np.empty(count, dtype=object), np.empty(count, dtype=object), np.zeros(count, dtype=bool)
        policy, doubt = np.empty(rows.n_states, dtype=np.int64), doubts(rows, self.rounding)
        for number in range(count):
            states = np.flatnonzero(component == number)
            part, pairs = restricted(rows, states)
            part = _in_flint(part)
            gain, best = self.best_gain(part, segment_argmax(part.r, part.offsets))
            low[number] = high[number] = gain
            zero[number] = gain == 0
            if gain and self.rounding:
                high[number], _ = self.best_gain(part.with_rewards(part.r + _fast(doubt[pairs])), best)
                low[number], best = self.best_gain(part.with_rewards(part.r - _fast(doubt[pairs])), best)
            policy[states] = pairs[best]
        return Gains(_fractions(low), _fractions(high), zero, policy)

    def best_gain(self, rows: Rows, policy: Ints) -> tuple[Any, Ints]:
        """The optimal gain of communicating rows, and a policy with one recurrent class that earns it."""
        graph, one = Graph(rows), fmpq(1)
        while True:
            chain = rows.take(policy)
            classes = end_components(Graph(chain))
            gains, earned, taken = self._returns(chain, classes)
            best = int(np.argmax(gains))
            if classes.count > 1:
                policy = policy.copy()
                graph.steer(policy, classes.of_state == best)
                continue
            better = self._improved(rows, one, earned - gains[best] * taken, policy)
            if better is policy:
                return gains[best], policy
            policy = better

    def _returns(self, chain: Rows, classes: EndComponents) -> tuple[Array, Array, Array]:
        """The gain of each class, and the reward and the time from each state until the first state of some class.

        A class's gain is the reward of one return to that state over the time that this takes.
        """
        anchors, one = _anchors(classes), fmpq(1)
        cut = np.isin(np.arange(chain.n_states), anchors)
        earned = self.solve_chain(chain, one, chain.r, cut)
        taken = self.solve_chain(chain, one, np.full(chain.n_states, one), cut)
        return (chain.r + chain.expect(earned))[anchors] / (1 + chain.expect(taken))[anchors], earned, taken

    def bias(self, chain: Rows) -> Array:
        """The h with g + h = r + P h whose long-run mean is 0 from every state."""
        chain, one = _in_flint(chain), fmpq(1)
        classes = end_components(Graph(chain))
        cut = np.isin(np.arange(chain.n_states), _anchors(classes))

        def long_run_mean(rewards: Array) -> Array:
            gains, _, _ = self._returns(chain.with_rewards(rewards), classes)
            settled = np.append(gains, fmpq(0))[classes.of_state]
            return settled + self.solve_chain(chain, one, chain.expect(settled), classes.members)

        relative = self.solve_chain(chain, one, chain.r - long_run_mean(chain.r), cut)
        return _fractions(relative - long_run_mean(relative))


def _anchors(classes: EndComponents) -> Ints:
    return np.unique(classes.of_state, return_index=True)[1][-classes.count :]


def _rounded(rows: Rows) -> Rows:
    p = as_floats(rows.p)
    return replace(rows, p=p, given=p, r=as_floats(rows.r), rewards=None)
