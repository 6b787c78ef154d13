"""Gains of controlled models with deep wells, by policy iteration in as many digits as their relative values need.

With a leak of 10^-d, a policy's discounted values v are found by elimination in d digits and some more. Whatever v is,
the gain lies between the extremes of Tv - v, and these meet once 10^d far exceeds the time between wells.
"""

from __future__ import annotations

import decimal
from dataclasses import dataclass, replace
from decimal import Decimal

import numpy as np

from sojourn.graph.dissection import affordable_dissection
from sojourn.kernels.arrays import Array, Floats, Ints, segment_argmax
from sojourn.models.rows import Rows
from sojourn.solvers.arithmetic import Floating, Gains
from sojourn.solvers.potential import Width, restricted
from sojourn.solvers.progress import Progress

_FIRST_DIGITS = 40
_SPARE_DIGITS = 40
_WORK = 6e7  # products of short decimals, or their equivalent: under a minute
_MOST_FILL = 1e7  # products in one elimination
_HUGE = 1e300


@dataclass(frozen=True)
class Deep(Floating):
    """Floating point, and long decimals for the components that it leaves too wide."""

    def gains(self, rows: Rows, component: Ints, width: Width) -> Gains:
        found = super().gains(rows, component, width)
        low, high, policy = found.low.copy(), found.high.copy(), found.policy.copy()
        paid = float(abs(rows.r[policy]).max())
        allowed = np.maximum(width.allowed(low, high, np.full(len(low), paid)), 8 * rows.roundoff * paid)
        search = _LongSearch(self.progress)
        for number in np.flatnonzero(~(high - low <= allowed)):
            states = np.flatnonzero(component == number)
            part, pairs = restricted(rows, states)
            better = None if rows.wobble else search.run(part, np.searchsorted(pairs, policy[states]), width)
            if better is not None:
                low[number], high[number], policy[states] = better[0], better[1], pairs[better[2]]
        return replace(found, low=low, high=high, policy=policy, iterations=found.iterations + search.iterations)


class _LongSearch:
    """One allowance of work, for any number of components."""

    def __init__(self, progress: Progress) -> None:
        self._progress, self._work, self.iterations = progress, 0.0, 0

    def run(self, rows: Rows, policy: Ints, width: Width) -> tuple[float, float, Ints] | None:
        """A gain that the returned policy earns, and one that none exceeds. None if that would take too long."""
        digits = _FIRST_DIGITS
        if 20 * rows.n_entries > _WORK - self._work or abs(rows.r).max() > _HUGE / 1e20:
            return None
        weights, r = _decimals(rows.given), _decimals(rows.r)
        while (plan := _elimination(rows.take(policy))) is not None:
            order, products = plan
            eliminating = (products / 4 + 8 * rows.n_states) * (1 + (digits / 200) ** 2)
            self._work += eliminating + rows.n_entries * (2 + digits / 100)
            if self._work > _WORK:
                break
            self.iterations += 1
            self._progress.show(f"Solving in {digits:,} digits: {self._work / _WORK:.0%} of the work allowed")
            with decimal.localcontext(decimal.Context(digits + _SPARE_DIGITS, Emin=-(10**8), Emax=10**8)):
                v = _values(rows, weights, r, policy, order, Decimal(10) ** -digits)
                drift, slack = _drifts(rows, weights, v)
            noise = 1.01 * rows.roundoff * (abs(rows.r) + abs(drift)) + slack
            least, most = rows.r + drift - noise, rows.r + drift + noise
            low, high = least[policy].min(keepdims=True), most.max(keepdims=True)
            allowed = width.allowed(low, high, abs(rows.r[policy]).max(keepdims=True))
            if high - low <= max(allowed[0], 4 * noise[policy].max()):
                return float(low[0]), float(high[0]), policy
            best = segment_argmax(least, rows.offsets)
            improves = least[best] > most[policy] + allowed / 4
            policy, digits = np.where(improves, best, policy), digits if improves.any() else 2 * digits
        return None


def _decimals(values: Floats) -> Array:
    return np.array(list(map(Decimal, values.tolist())), dtype=object)


def _elimination(chain: Rows) -> tuple[Ints, float] | None:
    """An order of the states, and the products that eliminating in it takes at the most, which is in full blocks."""
    found = affordable_dissection(chain, None, _MOST_FILL, _MOST_FILL)
    return found and (found[0].order, found[1].work)


def _values(rows: Rows, weights: Array, r: Array, policy: Ints, order: Ints, leak: Decimal) -> Array:
    """The v with leak v = r + P v - v under the policy. Each pivot is the sum of what leaves its state."""
    n, indptr, indices = rows.n_states, rows.indptr.tolist(), rows.indices.tolist()
    moves: list[dict[int, Decimal]] = [{} for _ in range(n)]
    sources: list[set[int]] = [set() for _ in range(n)]
    totals = np.add.reduceat(weights, rows.indptr[:-1])[policy]
    leaks, v = totals * leak, totals * r[policy]
    for state, pair in enumerate(policy.tolist()):
        for k in range(indptr[pair], indptr[pair + 1]):
            moves[state][indices[k]] = moves[state].get(indices[k], 0) + weights[k]
            sources[indices[k]].add(state)
    for state in order.tolist():
        row = moves[state]
        row.pop(state, None)
        scale = 1 / (leaks[state] + sum(row.values()))
        leaks[state], v[state] = leaks[state] * scale, v[state] * scale
        for successor in row:
            row[successor] *= scale
            sources[successor].remove(state)
        for source in sources[state] - {state}:
            weight = moves[source].pop(state)
            leaks[source] += weight * leaks[state]
            v[source] += weight * v[state]
            for successor, chance in row.items():
                moves[source][successor] = moves[source].get(successor, 0) + weight * chance
                sources[successor].add(source)
    for state in order[::-1].tolist():
        v[state] += sum(chance * v[successor] for successor, chance in moves[state].items())
    return v


def _drifts(rows: Rows, weights: Array, v: Array) -> tuple[Floats, float]:
    """P v - v per pair, rounded to floats, and its error before that. One beyond `_HUGE` settles nothing."""
    starts, own = rows.indptr[:-1], v[rows.pair_states()[rows.entry_pairs()]]
    drifts = np.add.reduceat(weights * (v[rows.indices] - own), starts) / np.add.reduceat(weights, starts)
    slack = (4 * rows.longest + 20) * Decimal(max(map(abs, v))).scaleb(1 - decimal.getcontext().prec)
    return np.clip(drifts.astype(float), -_HUGE, _HUGE), float(slack) + 1e-320
