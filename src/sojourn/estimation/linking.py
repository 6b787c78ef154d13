"""From a table's rows to transitions. Every row becomes one, is counted as something else, or is refused."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from sojourn.errors import LabelError, ModelError
from sojourn.estimation.coding import Place
from sojourn.estimation.findings import Finding, counted
from sojourn.estimation.log import Log, absent
from sojourn.estimation.ordering import id_starts, sorting_order
from sojourn.estimation.tables import Table
from sojourn.estimation.times import Spacing, Step, find_spacing
from sojourn.io.spelling import END, compact_labels, typed_values
from sojourn.kernels.arrays import Array, Ints, Mask, index_type
from sojourn.kernels.threads import in_parallel
from sojourn.models.labels import Labels

# In place of a next state: why a row is no transition. A null state is coded -1, and so is the next state before it.
_FATES = {"before_unknown": -1, "censored": -2, "before_gap": -3, "terminal": -4, "unknown": -5, "zero_weight": -6}


def find_label(labels: Labels, label: Any) -> int:
    """A label's position. Numbers and text that print alike match, since files and commands hold only text."""
    for form in (label, str(label), *typed_values([str(label)])):
        if (position := labels.find(form)) is not None:
            return position
    position = next((at for at, known in enumerate(labels) if str(known) == str(label)), None)
    return labels.index(label) if position is None else position


def terminal_mask(states: Labels, terminal: Any) -> Mask:
    one = terminal in states or isinstance(terminal, str) or not isinstance(terminal, Iterable)
    mask = np.zeros(len(states), dtype=bool)
    try:
        mask[[find_label(states, label) for label in (() if terminal is None else [terminal] if one else terminal)]] = 1
    except LabelError as error:
        raise LabelError(f"terminal= names a state that is not in the log. {error}") from None
    return mask


@dataclass(frozen=True, eq=False)
class Linked:
    log: Log
    fates: dict[str, int]
    findings: list[Finding]
    step: Step | None = None
    place: Place | None = None  # of a sorted row


class Linker:
    """Works on the sorted rows; `place` names one of them as the user knows it."""

    def __init__(self, table: Table, states: Labels, terminal: Mask) -> None:
        self.states, self.terminal, self.findings = states, terminal, list(table.findings)
        self.actions = None if table.action is None else compact_labels(table.action.labels, "action")
        self._place = table.place
        self._order = sorting_order(table.id, None if table.time is None else table.time.values)
        columns: list[Any] = [table.reward, table.id, table.state.codes, table.time and table.time.values, table.weight]
        columns += [None if table.action is None else table.action.codes, table.next_state, table.ended]
        if self._order is not None:
            columns = in_parallel(self._sorted, columns)
        self.reward, ids, self.state, times, self.weight, self.action, self.named_next, self.ended = columns
        self.time = None if table.time is None else replace(table.time, values=times)
        self.starts = id_starts(ids, len(self.state))
        self.lasts = self.starts[1:] - 1

    def _sorted(self, column: Any) -> Any:
        return column[self._order] if isinstance(column, np.ndarray) else column

    def place(self, row: Any) -> str:
        return self._place(int(row if self._order is None else self._order[row]))

    def link(self, step: Step | None, gaps: str, known_rewards: bool) -> Linked:
        self._find_silent_ends()
        if self.named_next is None:
            following = np.append(self.state[1:], np.int32(-1))
            following[self.lasts] = _FATES["censored"]
        else:
            following = self.named_next.copy()
        self._mark_unusable(following)
        if step is not None and self.time is None:
            raise ModelError("step is given, but the log has no times. Name their column with time=.")
        if self.time is not None and len(self.lasts) < len(self.state):
            if self.named_next is None:
                step = self._check_times(following, step, gaps)
            elif len(self.lasts) > 1:  # each row is a whole transition, but must not count twice
                self._time_differences()
        self._mark_endings(following)
        self._check_weights(following)
        if self.action is not None:
            for row in np.flatnonzero((self.action < 0) & (following >= 0))[:1]:
                raise ModelError(f"The action is missing in {self.place(row)}. Fill it in, or make the state null.")
        tallies = np.bincount(-following[following < 0], minlength=len(_FATES) + 1)
        fates = {name: int(tallies[-code]) for name, code in _FATES.items()}
        if fates["unknown"] or fates["before_unknown"]:
            message = f"The state is unknown in {counted(fates['unknown'] or fates['before_unknown'], 'row')}."
            self.findings.append(Finding("unknown_state", f"{message} No transition is counted into or out of one."))
        if fates["before_gap"]:
            message = (
                f"The log was split at {counted(fates['before_gap'], 'gap')}. No transition is counted across one."
            )
            self.findings.append(Finding("gaps_split", message))
        return Linked(self._log(following, known_rewards), fates, self.findings, step, self.place)

    def _ending_rows(self) -> Ints:
        if self.ended is None or isinstance(self.ended, bool):
            return self.lasts if self.ended else self.lasts[:0]
        return self.lasts[self.ended[self.lasts]] if self.named_next is None else np.flatnonzero(self.ended)

    def _find_silent_ends(self) -> None:
        """In a log with actions, a state where every visit ends the id with no action and no reward is terminal."""
        rows = self._ending_rows()
        if self.action is None or not len(rows):
            return
        rows = rows[(self.action[rows] < 0) & (self.state[rows] >= 0)]
        rows = rows if self.reward is None else rows[np.nan_to_num(self.reward[rows]) == 0]
        if len(rows):
            visits, silent = (
                np.bincount(at + 1, minlength=len(self.states) + 1)[1:] for at in (self.state, self.state[rows])
            )
            self.terminal = self.terminal | ((silent == visits) & (visits > 0))

    def _mark_unusable(self, following: Ints) -> None:
        if self.state.min() < 0:
            following[self.state < 0] = _FATES["unknown"]
        if not self.terminal.any():
            return
        rows = np.flatnonzero(np.append(self.terminal, False)[self.state])
        self._refuse_leaving(rows, following)
        following[rows] = _FATES["terminal"]
        if self.reward is not None and len(paid := rows[np.nan_to_num(self.reward[rows]) != 0]):
            message = (
                f"A terminal state earns nothing, so the reward is ignored in {counted(len(paid), 'row')}, the first "
                f"being {self.place(paid[0])}. To count it, put it on the row before. The states"
            )
            self.findings.append(Finding.about("terminal_reward", message, self.states, np.unique(self.state[paid])))

    def _refuse_leaving(self, rows: Ints, following: Ints) -> None:
        after, onward = rows + 1, following[rows]
        if self.named_next is None and (onward == -1).any():  # look past unknown states
            known = np.append(np.flatnonzero(self.state >= 0), len(self.state))
            after = known[np.searchsorted(known, after)]
            same_id = after < self.starts[np.searchsorted(self.starts, rows, "right")]
            onward = np.where(same_id, self.state.take(after, mode="clip"), -1)
        for at in np.flatnonzero((onward >= 0) & (onward != self.state[rows]))[:1]:
            raise ModelError(
                f"The terminal state {self.states[self.state[rows[at]]]!r} in {self.place(rows[at])} is followed by "
                f"{self.states[onward[at]]!r}. Give each new episode its own id, or take the state out of terminal=."
            )

    def _time_differences(self) -> tuple[Array, Array]:
        """From each row to the next of its id, and the distinct ones among them. Refuses a duplicate time."""
        assert self.time is not None
        apart = np.diff(self.time.values)
        apart[self.lasts[:-1]] = apart[self.starts[np.argmax(np.diff(self.starts) > 1)]]  # from one id to the next
        distinct = apart[:1] if apart.min() == apart.max() else _distinct_differences(apart)
        if distinct[0] <= self.time.rounding:
            row = self._first_within_id(apart <= self.time.rounding)
            advice = "Keep one row per id and time" if len(self.lasts) > 1 else "Name the column of ids with id="
            raise ModelError(
                f"Duplicate time: {self.place(row)} and {self.place(row + 1)} are the same step. {advice}, "
                "or give time=False to take the rows in their order."
            )
        return apart, distinct

    def _check_times(self, following: Ints, step: Step | None, gaps: str) -> Step | None:
        assert self.time is not None
        apart, distinct = self._time_differences()
        spacing = find_spacing(distinct, self.time, step)
        if gaps != "ignore" and (distinct[0] < spacing.shortest or distinct[-1] > spacing.longest):
            self._mark_gaps(following, apart, spacing, gaps)
        self._refuse_unexplained_stops(spacing)
        return None if gaps == "ignore" else spacing.step

    def _first_within_id(self, pairs: Mask) -> int:
        pairs[self.lasts[:-1]] = False
        return int(pairs.argmax())

    def _mark_gaps(self, following: Ints, apart: Array, spacing: Spacing, gaps: str) -> None:
        ignore = "gaps='ignore' to count consecutive rows as one step however far apart they are"
        if (close := apart < spacing.shortest).any():
            row = self._first_within_id(close)
            raise ModelError(
                f"Two rows are less than the step of {spacing.step} apart: {self.place(row)} and "
                f"{self.place(row + 1)}. Keep one row per step, or give a smaller step= or {ignore}."
            )
        rows = np.flatnonzero((apart > spacing.longest) & (following[:-1] >= 0))
        if len(rows) and gaps == "refuse":
            origin = ""
            if 2 * len(rows) > len(apart) and (single := apart <= spacing.longest).any():  # one time may be a slip
                row = self._first_within_id(single)
                origin = f" Most rows are further apart than {self.place(row)} and {self.place(row + 1)}; check those."
            raise ModelError(
                f"There is a gap between {self.place(rows[0])} and {self.place(rows[0] + 1)}, where the step is "
                f"{spacing.step}; the log has {counted(len(rows), 'gap')}. Give gaps='split' to count no transition "
                f"across a gap, or {ignore}.{origin}"
            )
        following[rows] = _FATES["before_gap"]

    def _refuse_unexplained_stops(self, spacing: Spacing) -> None:
        assert self.time is not None
        if self.reward is None or self.ended is not None or self.terminal.any():
            return
        stops = self.time.values[self.lasts]
        early = np.flatnonzero(stops.max() - stops >= spacing.shortest)
        if 2 * len(early) > len(stops):
            raise ModelError(
                f"{len(early):,} of {len(stops):,} ids stop before the log's last time, the first in "
                f"{self.place(self.lasts[early[0]])}, and the values depend on why. Give ended=True if they left for "
                "good, ended=False if they are only no longer observed, or ended= a column that says which."
            )

    def _mark_endings(self, following: Ints) -> None:
        if isinstance(self.ended, np.ndarray) and self.named_next is None:
            changes = np.logical_xor(self.ended[1:], self.ended[:-1])
            changes[self.lasts[:-1]] = False
            varies = np.repeat(
                np.logical_or.reduceat(np.append(changes, False), self.starts[:-1]), np.diff(self.starts)
            )
            for row in np.flatnonzero(varies & self.ended & (following >= 0))[:1]:
                raise ModelError(
                    f"ended is true in {self.place(row)}, but the id goes on. Mark only an id's last row, or all of "
                    "its rows, and give each new episode its own id."
                )
        rows = self._ending_rows()
        rows = rows[np.append(~self.terminal, False)[self.state[rows]]]
        rows = rows[~((following[rows] >= 0) & self.terminal[following[rows].clip(0)])]
        if not len(rows):
            return
        if END not in self.states:
            self.states, self.terminal = Labels([*self.states, END]), np.append(self.terminal, True)
        if not self.terminal[end := self.states.index(END)]:
            raise ModelError(f"The log has a state {END!r}, which is the name for endings. Add it to terminal=.")
        following[rows] = end

    def _check_weights(self, following: Ints) -> None:
        if self.weight is None:
            return
        usable = (self.weight == 0) | ((self.weight > 1e-100) & (self.weight < 1e100))  # their squares are summed
        for row in np.flatnonzero(~usable & (following >= 0))[:1]:
            raise ModelError(f"The weight is {self.weight[row]} in {self.place(row)}. Give 0, or 1e-100 to 1e100.")
        following[(self.weight == 0) & (following >= 0)] = _FATES["zero_weight"]

    def _log(self, following: Ints, known_rewards: bool) -> Log:
        n, width = len(self.states), 1 if self.actions is None else len(self.actions)
        if n * n * width >= 2**63:
            raise ModelError(f"The log has {n:,} states and {width:,} actions, too many to count. Group them first.")
        key = self.state.astype(index_type(n * n * width))
        if self.action is not None:
            key *= width
            key += self.action
        key *= n
        key += following
        key[following < 0] = -1
        keys, move = (np.arange(n * n * width), key) if n * n * width <= len(key) // 4 else _distinct(key)
        reward, weight = (absent() if each is None else self._own(each) for each in (self.reward, self.weight))
        times = None if self.time is None else self.time.values
        columns: dict[str, Any] = {"time": times, "reward": reward, "weight": weight, "known_rewards": known_rewards}
        log = Log(self.states, self.actions, self.terminal, keys, move, self.starts, **columns)
        return log.keeping(log.tally.count > 0)

    def _own(self, column: Array) -> Array:
        """Intervals are computed later, and must not see changes to the user's arrays."""
        return column.copy() if self._order is None else column


def _distinct_differences(apart: Array) -> Array:
    if apart.dtype.kind != "i" or apart.max() > len(apart):
        return np.unique(apart)
    seen = np.zeros(apart.max() + 1, dtype=bool)
    seen[apart] = True
    return np.flatnonzero(seen)


def _distinct(key: Ints) -> tuple[Ints, Ints]:
    """The distinct keys that are not -1, and each row's position among them."""
    order = sorting_order(key, None)
    ranked = key if order is None else key[order]
    fresh = np.empty(len(key), dtype=bool)
    fresh[0], fresh[1:] = ranked[0] >= 0, ranked[1:] != ranked[:-1]
    move = np.empty(len(key), dtype=index_type(len(key)))
    move[slice(None) if order is None else order] = np.cumsum(fresh, dtype=move.dtype) - 1
    return ranked[fresh].astype(np.int64), move
