"""Many walks along one chain, shared between threads in pieces short enough for Ctrl-C."""

from __future__ import annotations

import itertools
import threading
from dataclasses import dataclass
from typing import Any

import numpy as np

from sojourn.errors import ModelError
from sojourn.kernels import drawing, readiness
from sojourn.kernels.arrays import Array, Floats, Ints, Mask
from sojourn.kernels.drawing import KEY, LENGTH, PLACE, STATE
from sojourn.kernels.threads import in_parallel, thread_count
from sojourn.models.finite import MDP, Model
from sojourn.models.policies import Choices, read_policy
from sojourn.models.rows import Rows
from sojourn.sampling.outcomes import Outcomes
from sojourn.sampling.streams import bits
from sojourn.solvers.progress import Progress

LONGEST_EPISODE = 100_000_000  # steps, where no number is asked for
MOST_EPISODES = 100_000_000
_PIECE = 1 << 22  # steps in one call of a kernel
_WORTH_A_THREAD = 1 << 16
_ARRAY_STEPS, _ROUND = 8_000_000, 500  # steps that NumPy takes before compiling pays; what a round costs, in steps
_PERIODS = 840  # a multiple of every period up to 8: walks out of phase would never meet


def follow(model: Model, policy: Any) -> tuple[Choices | None, Rows]:
    """The checked policy of an MDP, and the chain of the model under it, with every outcome's own reward."""
    if policy is None and not isinstance(model, MDP):
        return None, model.rows
    if policy is None and model.rows.n_pairs > model.n_states:
        raise ModelError(
            "An MDP moves only under a policy. Give policy=, such as solve(model).policy, {state: action} or 'uniform'."
        )
    choices = read_policy(model, "uniform" if policy is None else policy)
    return choices, choices.chain(model.rows)


def first_states(model: Model, start: Any, keys: Array) -> tuple[Ints, Ints]:
    """Where each episode begins, and where any might."""
    position = None if start is None else model.states.find(start)
    if position is not None:
        origin = np.array([position])
        return origin.repeat(len(keys)), origin
    weights = model.start_weights(start)
    return Outcomes.of_weights(weights).draw(0, bits(keys, 0))[1], np.flatnonzero(weights)


@dataclass(frozen=True, eq=False)
class Measured:
    """What is left of walks that were not recorded."""

    last: Ints
    lengths: Ints
    returns: Floats


class TooLong(Exception):
    """The walks passed a limit, at `state` if one walk did so alone."""

    def __init__(self, state: int | None = None) -> None:
        self.state = state

    def refusal(self, model: Model, remedy: str) -> ModelError:
        return ModelError(
            f"An episode has not ended after {LONGEST_EPISODE:,} steps; it is in state "
            f"{model.states[self.state or 0]!r}, and may go on almost for ever. {remedy}"
        )


def measure(
    outcomes: Outcomes,
    keys: Array,
    first: Ints,
    ends: Mask,
    steps: int | None,
    *,
    paid: Floats | None = None,
    gamma: float = 1.0,
    most: float = np.inf,
) -> Measured:
    """Walk to `ends` or for `steps`, summing the rewards `paid` per entry.

    Raises `TooLong` after `most` steps in all, or when a walk without `steps` reaches `LONGEST_EPISODE`.
    """
    count, limit = len(keys), LONGEST_EPISODE if steps is None else steps
    if readiness.allowance() and (few := _side_by_side(outcomes, keys, first, ends, limit, paid, gamma, most)):
        return few
    last, lengths, returns = first.astype(np.int64), np.zeros(count, dtype=np.int64), np.zeros(count)
    chain = outcomes.table, ends, np.empty(0) if paid is None else paid[outcomes.entries], gamma
    walks = keys, last, lengths, returns

    done = 0
    if (allowance := readiness.allowance()) > count:  # lengths are unknown, so begin as if they were short
        done = readiness.interpreted(drawing.measure_walks)(chain, min(limit, allowance), allowance, walks)
        readiness.spend(done + int(lengths[:done].sum()))
        if lengths[done - 1] == allowance:
            done -= 1
            last[done] = first[done]

    taken, stop, progress = [int(lengths[:done].sum())], threading.Event(), Progress()

    def work(part: tuple[int, int]) -> None:
        low, high = part
        try:
            while low < high and not stop.is_set():
                rest = tuple(each[low:high] for each in walks)
                reached = low + drawing.measure_walks.compiled(chain, limit, _PIECE, rest)
                taken.append(int(lengths[low:reached].sum()))
                if steps is None and not ends[last[reached - 1]]:
                    raise TooLong(int(last[reached - 1]))
                if sum(taken) > most:
                    raise TooLong
                low = reached
                progress.show(f"Sampling: {sum(taken):,} steps")
        except BaseException:
            stop.set()
            raise

    if done < count:
        shares = min(count - done, 8 * thread_count() if (count - done) * min(limit, 100) > _WORTH_A_THREAD else 1)
        with progress:
            in_parallel(work, list(itertools.pairwise(np.linspace(done, count, shares + 1).astype(int).tolist())))
    return Measured(last, lengths, returns)


def _side_by_side(
    outcomes: Outcomes, keys: Array, first: Ints, ends: Mask, limit: int, paid: Floats | None, gamma: float, most: float
) -> Measured | None:
    """The same walks a step at a time in NumPy; None if that would take longer than loading Numba."""
    if not _ROUND <= len(keys) <= _ARRAY_STEPS // 10:
        return None
    walked = Measured(first.astype(np.int64), np.zeros(len(keys), dtype=np.int64), np.zeros(len(keys)))
    going, weight, work = np.arange(len(keys)), 1.0, 0
    for step in range(1, limit + 1):
        going = going[~ends[walked.last[going]]]
        if not len(going):
            break
        if (work := work + len(going) + _ROUND) > min(_ARRAY_STEPS, most):
            readiness.spend(readiness.allowance())
            return None
        entries, walked.last[going] = outcomes.draw(walked.last[going], bits(keys[going], step))
        walked.lengths[going] = step
        if paid is not None:
            with np.errstate(over="ignore", invalid="ignore"):
                walked.returns[going] += weight * paid[entries]
            weight *= gamma
    readiness.spend(work * readiness.INTERPRETED_STEPS // _ARRAY_STEPS)
    return walked


def record(outcomes: Outcomes, keys: Array, first: Ints, bounds: Ints, with_entries: bool) -> tuple[Ints, Ints | None]:
    """The states of walks laid end to end within `bounds`, and the entry by which each but a last one was left."""
    total, table, places = int(bounds[-1]), outcomes.table, bounds[:-1]
    path = np.empty(total, dtype=np.uint32)
    sides = np.zeros(total if with_entries else 0, dtype=outcomes.entries.dtype)
    path[places] = first
    walks = np.empty((4, len(keys)), dtype=np.uint64)
    walks[KEY], walks[STATE], walks[PLACE], walks[LENGTH] = keys, first, places, bounds[1:] - places - 1
    readiness.spend(total)
    if readiness.allowance():  # interpreted lanes gain nothing
        readiness.interpreted(drawing.record_walks)(table, walks, total, path, sides)
    elif total <= _WORTH_A_THREAD:
        drawing.record_walks.compiled(table, walks, _leg_length(table, total // drawing.LANES), path, sides)
    else:
        _record_in_parallel(table, walks, path, sides)
    return path.view(np.int32), outcomes.entries[sides] if with_entries else None


def _leg_length(table: drawing.Alias, wanted: int) -> int:
    """Among many states, legs take long to meet."""
    return -(-max(wanted, 2 * len(table.starts)) // _PERIODS) * _PERIODS


def _record_in_parallel(table: drawing.Alias, walks: Array, path: Ints, sides: Ints) -> None:
    shares = max(len(path) // _PIECE, thread_count())
    longest = _leg_length(table, len(path) // (shares * drawing.LANES))
    piece = longest * min(drawing.LANES, len(path) // (shares * longest) + 1)
    legs = walks
    if walks[LENGTH].max() > piece:
        legs = np.empty((4, np.maximum(-(-walks[LENGTH].astype(np.int64) // piece), 1).sum()), dtype=np.uint64)
        with np.errstate(over="ignore"):
            drawing.cut_legs(walks, piece, legs)
    cuts = np.searchsorted(legs[PLACE], np.arange(shares + 1, dtype=np.uint64) * len(path) // shares)
    parts = [legs[:, low:high].copy() for low, high in itertools.pairwise(cuts) if low < high]
    in_parallel(lambda part: drawing.record_walks.compiled(table, part, longest, path, sides), parts)
    if legs is not walks:
        drawing.join_legs.compiled(table, legs, path, sides)
