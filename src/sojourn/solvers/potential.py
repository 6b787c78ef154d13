"""Relative values h for which Th - h is nearly constant. The gain lies between its extremes, whatever h is.

Rewards r + P h - h give a model with the same gains. Each round computes them in twice the working precision, and adds
to h their values under a discount close to 1. What is left of Th - h is then about (1 - gamma) times the correction,
so a round gains as many digits as the discount's horizon exceeds the time that the chain takes to mix. The discount
keeps every policy's equations regular, periodic and multichain ones too, and the search is any discounted solve's.
"""

from __future__ import annotations

import math
from dataclasses import dataclass, replace

import numpy as np

from sojourn.backends.choice import open_backend
from sojourn.backends.protocol import Backend, Vector
from sojourn.kernels.arrays import Array, Floats, Ints, Mask, gather, segment_argmax
from sojourn.models.rows import Rows
from sojourn.solvers.progress import Progress
from sojourn.solvers.search import Search
from sojourn.solvers.weak_links import quickened

_FIRST_LEAK = 1e-5  # 1 - gamma
_LEAST_LEAK = 2.0**-50
_PATIENCE = 3  # evaluations in a row that may fail, as iterative ones can when the leak is small
_SETBACKS = 4  # rounds that may end so and gain nothing
_SHRINK = 1e-3  # what a round should leave of the width
_ROUNDS = 120
_LEAPS = 12
_LARGE = 2000  # states


@dataclass(frozen=True)
class Width:
    """How far apart the bounds on a gain may be: `tol`, or else a `share` of the gain.

    A gain near 0 is known well enough within `floor` times the largest reward that the policy collects.
    """

    share: float
    tol: float | None = None
    floor: float = 1e-14

    def allowed(self, low: Array, high: Array, paid: Array) -> Array:
        if self.tol is not None:
            return np.full(len(low), self.tol)
        return np.maximum(self.share * np.minimum(abs(low), abs(high)), self.floor * paid)


class Groups:
    """States numbered by group, from 0."""

    def __init__(self, of_state: Ints) -> None:
        self.of_state, self.count = of_state, int(of_state.max()) + 1

    def greatest(self, values: Floats) -> Floats:
        if self.count == 1:
            return np.array([values.max()])
        greatest = np.full(self.count, -math.inf)
        np.maximum.at(greatest, self.of_state, values)
        return greatest

    def least(self, values: Floats) -> Floats:
        return np.array([values.min()]) if self.count == 1 else -self.greatest(-values)

    def spread(self, per_group: Floats) -> Floats:
        """Each state's number, in a form that broadcasts."""
        return per_group if self.count == 1 else per_group[self.of_state]


@dataclass(frozen=True, eq=False)
class Potential:
    """h = `high` + `low`. In each state Th - h is at most `most`, and r + P h - h under `policy` at least `least`."""

    backend: Backend
    high: Vector
    low: Vector
    advantages: Vector  # r + P h - h per pair, as computed
    slack: float
    policy: Ints
    least: Floats
    most: Floats
    iterations: int = 0

    def relative_to(self, state: int) -> Floats:
        """h - h[state], rounded only after the subtraction."""
        high, low = self.backend.download(self.high), self.backend.download(self.low)
        return (high - high[state]) + (low - low[state])

    def widened(self, values: Floats, sign: int) -> Floats:
        """Computed advantages, moved past their true values."""
        return values + sign * (1.01 * self.backend.roundoff * abs(values) + 1.01 * self.slack)


class Settler:
    """Finds a potential for rows in which no pair leaves its group, and each group's states share one best gain."""

    def __init__(
        self, rows: Rows, groups: Groups, width: Width, device: str, progress: Progress, leaps: int = _LEAPS
    ) -> None:
        self.rows, self.groups, self.width = rows, groups, width
        self._device, self._progress = device, progress
        self._leak, self._leaps = _FIRST_LEAK, leaps
        self._failed = False  # whether the last round's evaluations did
        self._favoured: Vector | None = None
        self._discounted: Backend | None = None
        self.backend = open_backend(rows, 1.0, device)
        self.iterations = 0

    def run(self) -> Potential:
        """The first potential that is as narrow as asked, or else the best that could be found."""
        backend = self.backend
        plain = (backend.r, 0.0) if not self.rows.wobble else backend.advantages(backend.zeros(), backend.zeros())
        now = best = self._measure(backend.zeros(), backend.zeros(), *plain, 0.0)
        width, wanted = self._unsettled(now)
        narrowest, idle, leaps, setbacks = math.inf, 0, 0, 0
        for _ in range(_ROUNDS):
            if not 0 < width < math.inf or idle > 1 or setbacks > _SETBACKS:
                break
            narrowest, before = min(narrowest, width), width
            now = self._moved(now, self._correction(now, width, wanted), wanted)
            width, wanted = self._unsettled(now)
            best = now if width < narrowest else best
            idle = idle + 1 if self._leak == _LEAST_LEAK and not width < 0.7 * narrowest else 0
            stalled = 0.5 * before < width < math.inf
            if self._failed:
                setbacks += 1 if stalled or not setbacks else 0
                self._set_leak(min(30 * self._leak, _FIRST_LEAK))
                continue
            if width <= 10 * _SHRINK * before or ((leaps or setbacks) and not stalled):
                continue
            if stalled and leaps < self._leaps and (leap := self._leap(now, width)) is not None:
                now, leaps = self._moved(now, leap, wanted), leaps + 1
                width, wanted = self._unsettled(now)
                self._set_leak(_FIRST_LEAK)
            else:
                self._set_leak(max(self._leak * _SHRINK * min(max(before / width - 1, 0.1), 100), _LEAST_LEAK))
        return replace(best, iterations=self.iterations + 1)

    def _set_leak(self, leak: float) -> None:
        if leak != self._leak:
            self._leak, self._discounted = leak, None

    def _leap(self, now: Potential, width: float) -> Vector | None:
        """A correction across links too weak for any discount: that of the policy's chain with time sped up on them."""
        greedy = self.backend.download(self.backend.with_rewards(now.advantages).greedy(None).policy)
        faster = quickened(self.rows.take(greedy).with_rewards(now.most), self.groups.count)
        if faster is None:
            return None
        chain, speed = faster
        rough = Width(0.0, _SHRINK * width / 10)
        found = Settler(chain, self.groups, rough, self._device, self._progress, leaps=0).run()
        self.iterations += found.iterations
        return self.backend.upload(speed * found.relative_to(0))

    def _moved(self, now: Potential, x: Vector, wanted: float) -> Potential:
        backend, groups = self.backend, self.groups
        if groups.count > 1:
            x = x - backend.upload(groups.least(backend.download(x))[groups.of_state])
        low = now.low + x
        if backend.small:  # where twice the precision is interpreted, and so worth doing without
            h = now.high + low
            slack = 4.1 * backend.roundoff * float(abs(h).max()) + 1e-300
            if slack <= wanted / 20 and not self.rows.wobble:
                advantages = self.rows.r + self.rows.expect(h) - h[self.rows.pair_states()]
                return self._measure(h, backend.zeros(), advantages, slack, wanted)
        high = now.high + low
        share = high - now.high
        low = (now.high - (high - share)) + (low - share)
        return self._measure(high, low, *backend.advantages(high, low), wanted)

    def _measure(self, high: Vector, low: Vector, advantages: Vector, slack: float, wanted: float) -> Potential:
        """Ties go to the first discounted policy, since a discount tells apart actions that the gain cannot."""
        backend, groups = self.backend, self.groups
        sweep = backend.with_rewards(advantages).greedy(None)
        policy, most = backend.download(sweep.policy), backend.download(sweep.values)
        least = most
        if self._favoured is not None and backend.choices > 1:
            favoured = backend.download(advantages[self._favoured])
            margin = np.maximum(groups.greatest(most) - groups.least(most), wanted / 4)
            ties = favoured >= most - groups.spread(margin)
            policy, least = np.where(ties, backend.download(self._favoured), policy), np.where(ties, favoured, most)
        found = Potential(backend, high, low, advantages, slack, policy, least, most)
        return replace(found, least=found.widened(least, -1), most=found.widened(most, 1))

    def _ranges(self, now: Potential) -> tuple[Floats, Floats, Floats]:
        low, high = self.groups.least(now.least), self.groups.greatest(now.most)
        allowed = self.width.allowed(low, high, self.groups.greatest(abs(self.rows.r[now.policy])))
        return low, high, np.maximum(allowed, 3 * self.backend.roundoff * np.maximum(-low, high))

    def narrow(self, now: Potential) -> Mask:
        """The groups whose bounds are as close as asked, or as float64 can hold them."""
        low, high, allowed = self._ranges(now)
        return (high - low <= allowed) & np.isfinite(allowed)

    def _unsettled(self, now: Potential) -> tuple[float, float]:
        """The greatest width among the groups that could and should be narrower, and the least that they may have."""
        low, high, allowed = self._ranges(now)
        if not np.isfinite(high - low).all():
            return math.inf, 0.0
        allowed = np.maximum(allowed, 3 * now.slack)
        wide = high - low > allowed
        return float((high - low)[wide].max(initial=0.0)), float(allowed[wide].min(initial=math.inf))

    def _likely_gains(self, now: Potential) -> Floats:
        """What the best state that stays put earns, so that a goal's value stays 0; or else the middle of the range."""
        groups = self.groups
        resting = groups.greatest(np.where(staying_put(self.rows, now.policy), now.most, -math.inf))
        return np.where(resting > -math.inf, resting, groups.least(now.most) / 2 + groups.greatest(now.most) / 2)

    def _correction(self, now: Potential, width: float, wanted: float) -> Vector:
        backend = self._discounted = self._discounted or open_backend(self.rows, 1 - self._leak, self._device)
        groups = self.groups
        guess = self._likely_gains(now)
        shift = guess[0] if groups.count == 1 else backend.upload(guess[groups.of_state][self.rows.pair_states()])
        search = Search(backend.with_rewards(now.advantages - shift))
        failures, roughest = 0, width * (0.05 if groups.count == 1 else _SHRINK)
        while failures < _PATIENCE:
            gap, span = search.gap, search.extremes[1] - search.extremes[0]
            left = 0.3 * self._leak * span  # by the discount, however well it is solved
            goal = max(wanted / 5, min(left, roughest) if search.iterations > 1 else _SHRINK * width)
            self._progress.show(f"Solving: iteration {self.iterations + search.iterations}, gain within {width:.1e}")
            if (gap <= goal and search.iterations > 1) or not search.advance(0.9 * goal):
                break
            # An evaluation that fails amounts to one sweep, which leaves the gap and moves the values by about as much.
            moved = abs(search.extremes[1] - search.extremes[0] - span)
            failed = self._leak < _FIRST_LEAK and moved < 100 * gap and 0.9 * gap < search.gap < 1.1 * gap
            failures = failures + 1 if failed else 0
        self._failed = failures == _PATIENCE
        if backend.small:
            search.polish()
        self.iterations += search.iterations
        if self._favoured is None:
            self._favoured = search.sweep.policy
        return search.sweep.values


def staying_put(rows: Rows, policy: Ints) -> Mask:
    """The states whose chosen pair is a loop with one outcome."""
    starts = rows.indptr[policy]
    return (rows.indptr[1:][policy] == starts + 1) & (rows.indices[starts] == np.arange(rows.n_states))


def restricted(rows: Rows, states: Ints) -> tuple[Rows, Ints]:
    """The rows of some sorted states that no pair leaves, and the old number of each pair."""
    if len(states) == rows.n_states:
        return rows, np.arange(rows.n_pairs)
    offsets, pairs = gather(rows.offsets, states)
    part = rows.take(pairs, offsets)
    position = np.empty(rows.n_states, dtype=rows.indices.dtype)
    position[states] = np.arange(len(states))
    return replace(part, indices=position[part.indices]), pairs


def settle(rows: Rows, width: Width, device: str, progress: Progress) -> Potential:
    """A potential for rows whose best gain is the same in every state."""
    return Settler(rows, Groups(np.zeros(rows.n_states, dtype=np.int64)), width, device, progress).run()


def bracket(
    rows: Rows, component: Ints, width: Width, doubt: Floats | None, device: str, progress: Progress
) -> tuple[Floats, Floats, Ints, int]:
    """Per closed component, a gain that the policy earns and one that none exceeds; the policy; and the sweeps taken.

    Each reward may be off by its `doubt`. Large components are settled apart. So are those that the others' scale,
    or pace, left too wide.
    """
    sizes = np.bincount(component)
    low, high = np.full(len(sizes), -math.inf), np.full(len(sizes), math.inf)
    policy, iterations = rows.offsets[:-1].astype(np.int64), 0
    large = sizes > max(_LARGE, rows.n_states // 16)
    batches = [np.flatnonzero(~large), *np.flatnonzero(large)[:, None]]
    while batches:
        if not len(batch := batches.pop()):
            continue
        states = np.flatnonzero(np.isin(component, batch))
        part, pairs = restricted(rows, states)
        groups = Groups(np.searchsorted(batch, component[states]))
        settler = Settler(part, groups, width, device, progress)
        found = settler.run()
        least, most, chosen, iterations = found.least, found.most, found.policy, iterations + found.iterations
        if doubt is not None:
            advantages = found.backend.download(found.advantages)
            lower = found.widened(advantages, -1) - doubt[pairs]
            chosen = segment_argmax(lower, part.offsets)
            least = lower[chosen]
            upper = found.widened(advantages, 1) + doubt[pairs]
            most = np.maximum.reduceat(upper, part.offsets[:-1])
        better = (groups.least(least) > low[batch])[groups.of_state]
        policy[states[better]] = pairs[chosen[better]]
        low[batch], high[batch] = np.fmax(low[batch], groups.least(least)), np.fmin(high[batch], groups.greatest(most))
        wide = batch[~settler.narrow(found)]
        if len(wide) < len(batch):
            batches.append(wide)
        elif len(wide) > 1 and rows.n_states < _LARGE:
            batches += np.array_split(wide, 2)
    return low, high, policy, iterations
