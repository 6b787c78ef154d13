"""Greedy sweeps in place, for models in which values must travel a long way."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from sojourn.backends.chain import renumbered
from sojourn.backends.ordering import Ordering, Plan
from sojourn.backends.parts import Parts
from sojourn.kernels import relaxation
from sojourn.kernels.arrays import Floats, Ints, Mask, starts_of
from sojourn.kernels.relaxation import BLOCK, MOVED, WATCHED
from sojourn.kernels.threads import in_parallel
from sojourn.models.rows import Rows

_REPLAN = 6  # sweeps between plans
_PASSES = 2  # that a thread makes over its own blocks before the threads meet
_WINDOW = 6  # rounds over which a trend is judged
_EVALUATION = 30  # about what evaluating a slow chain costs, in sweeps
_TRUSTED_CALLS = 16  # by which policy iteration has usually ended
_ARRIVAL = 0.05  # of the first round's largest change: a block that has moved less waits for the front to reach it
_MOST_WORK = 2e10  # entries in one call, so that the caller can report progress


@dataclass(frozen=True)
class Round:
    """What one round did. `active` is the share of the blocks visited, and `switched` of their states' actions."""

    active: float
    switched: float
    largest: float
    mean: float  # of each block's largest change


def _worth_going_on(rounds: list[Round], span: float, tol: float, smooth: bool) -> bool:
    """Sweeps pay while a front travels, actions settle, the work shrinks or the end is near; not on slow modes."""
    now, back = rounds[-1], min(len(rounds) - 1, _WINDOW)
    if back == 0 or now.largest > max(0.02 * span, (3 if now.switched > 0.003 else 8) * now.mean):
        return True
    then = rounds[-1 - back]
    if now.active < 0.1 or now.active < 0.985 * then.active:
        return True
    if now.switched > 0.02 and (now.switched < 0.8 * then.switched or not (smooth or len(rounds) > 20)):
        return True
    if 20 * now.mean < now.largest < 0.6 * then.largest:  # what is left is local, and fading
        return True
    decay = math.log(then.largest / now.largest) / back
    return decay > 0 and math.log(now.largest / max(tol, 1e-320)) / decay * now.active <= _EVALUATION


def _settled(rounds: list[Round], tol: float) -> bool:
    """Whether the last round moved nothing by `tol`, or a steady fall says that the next would not."""
    changes = [each.largest for each in rounds[-3:]]
    steady = len(changes) == 3 and changes[1] < changes[0] / 2
    return not changes[-1] > tol or (steady and changes[2] * (changes[2] / changes[1]) <= tol)


class Relaxer:
    """Sweeps blocks of states in a planned order, for as long as that beats evaluating the policy."""

    def __init__(self, ordering: Ordering) -> None:
        self._ordering = ordering
        self._watch: tuple[Ints, Ints, Mask] | None = None
        self._pause = self._failures = self._calls = 0

    @property
    def _owed(self) -> int:
        """The sweeps to make whatever they bring. Evaluations that go on and on have lost the benefit of the doubt."""
        return max(self._calls - _TRUSTED_CALLS, 0) * _EVALUATION // 4

    def relax(self, r: Floats, gamma: float, v: Floats, policy: Ints, tol: float, budget: float) -> bool:
        """Whether nothing moves by `tol` any more. `budget` is what an evaluation was seen to cost, in sweeps."""
        self._calls += 1
        if self._pause and not self._owed:  # a few sweeps across slow modes only roughen the policy
            self._pause -= 1
            return False
        rows = self._ordering.rows.with_rewards(r)
        if self._ordering.numbering is None:
            return self._rounds(rows, gamma, v, policy, tol, budget)
        order, position = self._ordering.numbering
        copy = renumbered(rows, order, position)
        shift = copy.offsets[:-1] - rows.offsets[order]
        new_v, new_policy = v[order], (policy[order] + shift).astype(policy.dtype)
        settled = self._rounds(copy, gamma, new_v, new_policy, tol, budget)
        v[order], policy[order] = new_v, new_policy - shift
        return settled

    def _dependencies(self, rows: Rows) -> tuple[Ints, Ints, Mask]:
        if self._watch is None:
            count, kind = self._ordering.count, rows.pattern[2].dtype
            self._watch = np.empty(count, np.int64), np.empty((count, WATCHED), kind), np.empty(count, bool)
            parts = Parts(np.append(rows.indptr[rows.offsets[:-1:BLOCK]], rows.n_entries))
            parts.run(relaxation.list_dependencies.compiled, *rows.pattern, *self._watch)
        return self._watch

    def _share(self, rows: Rows, plan: Plan, active: Mask) -> tuple[list[Ints], Ints]:
        """Blocks for each thread, and those to visit after all threads finish.

        No thread reads what another writes, so the result does not depend on their timing.
        """
        counts, watched, _ = self._dependencies(rows)
        ranges = Parts(starts_of(active), rows.n_entries / len(active) / 2).ranges
        if len(ranges) > 1:
            part = np.repeat(np.arange(len(ranges)), [last - first for first, last in ranges])
            shared = np.zeros(len(active), dtype=bool)
            relaxation.flag_shared.compiled(counts, watched, part, shared)
            if (shared & active).sum() < 0.4 * active.sum():
                group = np.where(shared, -1, part)[plan.blocks]
                apart = [np.tile(plan.blocks[group == each], _PASSES) for each in range(len(ranges))]
                return apart, plan.blocks[group < 0]
        return [], plan.blocks

    def _rounds(self, rows: Rows, gamma: float, v: Floats, policy: Ints, tol: float, budget: float) -> bool:
        ordering, count = self._ordering, self._ordering.count
        records, drift = np.zeros((count, 3), dtype=np.int64), np.zeros(count)
        arrays = *self._dependencies(rows), records, drift, *rows.pattern, rows.p, rows.r, gamma, tol, v, policy
        rounds: list[Round] = []
        clock, spent, due, span, arrival = 0, 0.0, 0.0, 0.0, math.inf
        plan = Plan(np.empty(0, dtype=int), np.empty(0, dtype=bool), 0.0)
        apart: list[Ints]

        def visit(blocks: Ints) -> tuple[int, int, float, float]:
            return relaxation.relax.compiled(blocks, clock, plan.backwards, arrival, *arrays)

        while spent < min(500 + math.sqrt(rows.n_states), _MOST_WORK / rows.n_entries + 20):
            if rounds and rounds[-1].active < 0.02:  # a thin front may be running against the order
                plan = plan.reversed()
                apart, after, due = [], plan.blocks, 0.0
            elif spent >= due or len(rounds) < 4:
                plan = ordering.plan(ordering.sampled_actions(policy, rows.offsets, renumbered=True), v)
                apart, after = [], plan.blocks  # in one thread at first, which alone settles a one-way flow
                if len(rounds) >= 2:
                    apart, after = self._share(rows, plan, records[:, MOVED] >= clock - (1 + _PASSES) * count)
                span, due = float(np.ptp(v[::BLOCK])), spent + _REPLAN
            results = in_parallel(visit, apart) if apart else []
            clock += _PASSES * count
            results.append(visit(after))
            clock += count
            visits, switches, largest, summed = zip(*results, strict=True)
            offered = len(after) + sum(map(len, apart))
            switched = sum(switches) / max(sum(visits) * BLOCK, 1)
            now = Round(sum(visits) / offered, switched, max(largest), sum(summed) / offered)
            spent += sum(visits) / count + 0.02
            if arrival > tol and (not rounds or now.largest <= arrival):  # the front sets out, or has passed
                arrival = tol if rounds else max(_ARRIVAL * now.largest, tol)
                records[drift > arrival, MOVED] = clock
                if rounds:
                    continue
            rounds.append(now)
            if _settled(rounds, tol):
                return True
            worthwhile = spent < budget and _worth_going_on(rounds, span, tol, ordering.smooth)
            if not (now.largest < math.inf and (worthwhile or spent < self._owed)):
                self._failures = self._failures + 1 if len(rounds) <= 4 and ordering.smooth else 0
                self._pause = 10**self._failures - 1
                break
        return False
