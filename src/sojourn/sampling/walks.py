"""Many walks along one chain, shared between threads in pieces short enough for Ctrl-C."""

from __future__ import annotations

import itertools
import threading
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from sojourn.errors import ModelError
from sojourn.kernels import drawing, readiness
from sojourn.kernels.arrays import Array, Floats, Ints, Mask, unsigned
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
_SLOW_TO_MEET = 1000  # states: among this many, legs take long enough to meet for mending to be worth sharing
_SHARED_MENDS = 2
_ARRAY_STEPS, _ROUND = 8_000_000, 500  # steps that NumPy takes before compiling pays; what a round costs, in steps
_PERIODS = 840  # a multiple of every period up to 8: walks out of phase would never meet


def follow(model: Model, policy: Any) -> tuple[Choices, Rows]:
    """The checked policy, and the chain of the model under it, with every outcome's own reward."""
    if not isinstance(model, MDP):
        return read_policy(model, policy), model.rows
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
        return np.full(len(keys), position), np.array([position])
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
    outcomes: Outcomes, keys: Array, first: Ints, ends: Mask, steps: int | None, *,
    paid: Floats | None = None, gamma: float = 1.0, most: float = np.inf,
) -> Measured:  # fmt: skip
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
        done = readiness.interpreted(drawing.measure_walks)(*chain, min(limit, allowance), allowance, *walks)
        readiness.spend(done + int(lengths[:done].sum()))
        if lengths[done - 1] == allowance:
            done -= 1
            last[done] = first[done]

    taken, stop, progress = [int(lengths[:done].sum())], threading.Event(), Progress()

    def work(part: tuple[int, int]) -> None:
        low, high = part
        try:
            while low < high and not stop.is_set():
                reached = low + drawing.measure_walks.compiled(
                    *chain, limit, _PIECE, *(each[low:high] for each in walks)
                )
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
    total, table = int(bounds[-1]), outcomes.table
    path = np.empty(total, dtype=np.int32)
    sides = np.zeros(total if with_entries else 0, dtype=outcomes.entries.dtype)
    path[bounds[:-1]] = first
    loop, written = readiness.runner(drawing.record_walks, total), (unsigned(path), unsigned(sides))
    walks = whole = _Legs(keys, first, bounds[:-1].copy(), bounds[1:] - bounds[:-1] - 1)
    shares = max(total // _PIECE, thread_count()) if total > _WORTH_A_THREAD else 1
    if not readiness.allowance():
        walks = whole.split(max(total // (shares * drawing.LANES), 2 * len(table.starts)))
    cuts = np.searchsorted(walks.places, [total * share // shares for share in range(shares + 1)]).tolist()
    parts = [[each[low:high] for each in walks] for low, high in itertools.pairwise(cuts) if low < high]
    in_parallel(lambda part: loop(table, *part, *written), parts)
    if walks is not whole:
        mend = drawing.mend_walks.compiled
        for _ in range(_SHARED_MENDS if len(table.starts) > _SLOW_TO_MEET else 0):
            in_parallel(lambda part: mend(table, *part, *written, drawing.LANES), parts)
        mend(table, *walks, *written, 1)
    return path, outcomes.entries[sides] if with_entries else None


class _Legs(NamedTuple):
    """Walks, or consecutive parts of them, as `record_walks` takes them."""

    keys: Array
    first: Ints
    places: Ints
    lengths: Ints

    def split(self, length: int) -> _Legs:
        """Cut long walks into legs of about `length`, which can be walked side by side.

        Each leg guesses that it begins where its walk did. Two walks that use the same random bits soon meet and then
        stay together, so a wrong guess costs only the steps until they do, and the mended path is the uncut one.
        """
        length = -(-length // _PERIODS) * _PERIODS
        if self.lengths.max() < 2 * length:
            return self
        counts = np.maximum(-(-self.lengths // length), 1)
        walk = np.repeat(np.arange(len(counts)), counts)
        done = (np.arange(len(walk)) - (np.cumsum(counts) - counts)[walk]) * length
        lengths = np.minimum(self.lengths[walk] - done, length)
        return _Legs(drawing.skipped(self.keys[walk], done), self.first[walk], self.places[walk] + done, lengths)
