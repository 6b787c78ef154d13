"""`estimate`: from a log to a model with confidence intervals."""

from __future__ import annotations

import os
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, cast

import numpy as np

from sojourn.errors import LabelError, ModelError
from sojourn.estimation.coding import Coded, Place, factorise
from sojourn.estimation.counts import (
    counts_in,
    counts_in_file,
    holds_counts,
    link_counts,
    names_columns,
    read_counts_file,
)
from sojourn.estimation.findings import Account, Finding, RowCounts, counted
from sojourn.estimation.linking import Linked, Linker, find_label, terminal_mask
from sojourn.estimation.log import Log
from sojourn.estimation.result import Estimate
from sojourn.estimation.sources import FileColumns, open_log
from sojourn.estimation.spellings import Speller
from sojourn.estimation.stated import stated_rewards
from sojourn.estimation.tables import Table, read_long, read_wide
from sojourn.estimation.times import Step, read_step
from sojourn.io.spelling import compact_labels
from sojourn.models.finite import Model
from sojourn.models.labels import Labels, listing
from sojourn.models.numbers import as_gamma, as_number


def estimate(
    log: Any = None,
    state: Any = None,
    reward: Any = None,
    id: Any = None,
    time: Any = None,
    action: Any = None,
    terminal: Any = (),
    gamma: Any = None,
    level: float = 0.95,
    ended: Any = None,
    step: Any = None,
    gaps: str | None = "refuse",
    dead_ends: str | None = "refuse",
    *,
    wide: Any = None,
    next_state: Any = None,
    weight: Any = None,
    counts: Any = None,
    states: Any = None,
    sense: str | None = None,
    discount_rate: Any = None,
    spellings: str | None = "refuse",
    sheet: str | None = None,
) -> Estimate:
    """Fit P = counts / row sums and r = mean rewards, with confidence intervals on them and on the values.

    `log` is a file, a DataFrame, a dict of columns, `Episodes`, a sequence of states or a list of sequences. `state`,
    `reward`, `id`, `time`, `action`, `ended`, `next_state` and `weight` each name a column or hold its values. All but
    `weight` are found by their own names unless they are False. A row's reward is earned on leaving its state, and an
    id's last row only supplies a next state.

    - `reward` may also state the rewards: a mapping or function of the state, or of the state and action.
    - `gamma`, or `discount_rate` for 1 / (1 + rate): the discount, which values need.
    - `level`: the share of intervals that hold the truth.
    - `terminal`: states in which an id ends.
    - `ended`: True, or a column, where an id's last row is a real ending; False if observation just stopped.
    - `step`: the time between rows, such as 1 or "1 month". By default, the least that is seen.
    - `gaps`: "refuse", "split" to count nothing across one, or "ignore" to count it as one step.
    - `dead_ends`: "refuse" states that are entered and never left, or "censor" the transitions into them.
    - `wide`: for one column per period, their names, "FIRST:LAST", or True for all but the id.
    - `counts`: a square matrix of transition counts, in place of a log. As `log` it works too, where that is plain.
    - `spellings`: "refuse" labels such as 'ACTIVE' beside 'active', "merge" them into the commonest, or "keep" them.
    - `states`: the order of the states. `sense="min"` reads rewards as costs.
    - `sheet`: the sheet of a workbook that has several.

    >>> fit = estimate([0, 0, 1, 1, 0, 1, 1, 1, 0], reward=[1, 3, 0, 2, 2, 1, 0, 4, 9], gamma=0.5)
    >>> round(fit[0], 3), round(fit.lower[0], 3), round(fit.upper[0], 3)
    (3.613, 0.983, 6.284)
    """
    gamma, level = as_gamma(gamma, discount_rate), float(as_number(level, "level"))
    if not 0 < level < 1:
        raise ModelError(f"level is {level:g}, but must lie between 0 and 1. For 95% intervals, give 0.95.")
    gaps = _choice("gaps", gaps, ("refuse", "split", "ignore"))
    dead_ends = _choice("dead_ends", dead_ends, ("refuse", "censor"))
    spellings = _choice("spellings", spellings, ("refuse", "merge", "keep"))
    simulated = _simulated_model(log)
    sense = _choice("sense", simulated.sense if sense is None and simulated is not None else sense, ("max", "min"))
    if (log is None) == (counts is None):
        raise ModelError("Give either a log or counts=.")
    if sheet is not None and not isinstance(log if counts is None else counts, str | os.PathLike):
        raise ModelError("sheet is given, but the log is no file. Leave it out.")
    roles = {"state": state, "reward": reward, "id": id, "time": time, "action": action, "next_state": next_state}
    roles |= {"weight": weight, "ended": bool(ended) if isinstance(ended, np.bool_) else ended}
    reading = _Reading(roles, wide, states, terminal, read_step(step), gaps, spellings, sheet)
    if counts is not None:
        linked = _link_matrix(counts, reading)
    elif holds_counts(log, reading.arguments, states, terminal):
        linked = _link_matrix(log, reading)
        if isinstance(log, list | tuple | np.ndarray):
            message = "The square was read as counts. If its rows are sequences, list the states in states=."
            linked.findings.append(Finding("read_as_counts", message))
    else:
        linked = _link(log, reading)
    try:
        fitted, account = _usable_part(linked, dead_ends)
    except ModelError as error:
        if isinstance(log, list) and all(isinstance(row, list) and len(row) == len(log) for row in log):
            raise ModelError(f"{error} Each list was read as a sequence; for a matrix, give counts=.") from None
        raise
    return Estimate(fitted, gamma, sense, level, account)


@dataclass(frozen=True, eq=False)
class _Reading:
    """The arguments of `estimate` that say how to read a log. `roles` are those that may name a column."""

    roles: Mapping[str, Any]
    wide: Any
    states: Any
    terminal: Any
    step: Step | None
    gaps: str
    spellings: str
    sheet: str | None

    @property
    def arguments(self) -> dict[str, Any]:
        return {**self.roles, "wide": self.wide, "step": self.step}


def _link_matrix(counts: Any, reading: _Reading) -> Linked:
    for name, value in reading.arguments.items():
        if value is not None and name != "reward":
            raise ModelError(f"{name} is given, but a matrix of counts has no use for it. Leave it out.")
    if isinstance(counts, str | os.PathLike):
        counts = read_counts_file(counts, reading.sheet)
    reward = reading.roles["reward"]
    return link_counts(counts, reading.states, reading.terminal, None if reward is False else reward)


def _usable_part(linked: Linked, dead_ends: str) -> tuple[Log, Account]:
    log, findings = _without_dead_ends(linked.log, dead_ends, linked.place)
    _check_rewards(log, linked.place)
    dropped = linked.log.n_transitions - log.n_transitions
    rows = RowCounts(log.n_transitions, into_dead_ends=dropped, **linked.fates)
    if not log.n_transitions:
        raise ModelError(
            f"The log has no transitions to fit ({rows}). It needs an id with two rows one step apart"
            f"{', and a terminal= state or a cycle' if dropped else ''}."
        )
    used = log.left | log.entered
    if not used.all():
        message = "These states are in no transition, and are left out"
        findings.append(Finding.about("unused_state", message, log.states, np.flatnonzero(~used)))
    return log.on_states(used), Account(rows, (*linked.findings, *findings), str(linked.step) if linked.step else None)


def _choice(name: str, value: Any, choices: tuple[str, ...]) -> str:
    if value is not None and not (isinstance(value, str) and value in choices):
        raise ModelError(f"{name} is {value!r}. Choose from {', '.join(map(repr, choices))}.")
    return value or choices[0]


def _simulated_model(log: Any) -> Model | None:
    """The model that `log` was sampled from, if it is `Episodes`."""
    model = getattr(log, "model", None) if hasattr(type(log), "paths") else None
    return model if isinstance(model, Model) else None


def _link(log: Any, reading: _Reading) -> Linked:
    roles, states, terminal = dict(reading.roles), reading.states, reading.terminal
    stated = roles["reward"] if isinstance(roles["reward"], Mapping) or callable(roles["reward"]) else None
    roles["reward"] = roles["reward"] if stated is None else False
    simulated = _simulated_model(log)
    source = open_log(log if simulated is None else _episode_columns(log), roles, reading.sheet)
    may_count = isinstance(source, FileColumns) and not names_columns(reading.arguments)
    if may_count and (counts := counts_in_file(cast(FileColumns, source).table)):
        return _link_matrix(counts, reading)
    long = reading.wide is None or reading.wide is False
    table = read_long(source, roles, reading.step) if long else read_wide(source, roles, reading.wide)
    if simulated is not None:
        states = simulated.states if states is None else states
        named = simulated.states.take(np.flatnonzero(terminal_mask(simulated.states, terminal)))
        terminal = [*simulated.terminal, *named]
    elif reading.spellings != "keep":
        merge = reading.spellings == "merge"
        table = Speller(merge, table.place).table(table, with_states=states is None or merge)
    labels, table = _in_order(table, states)
    if table.count is not None:
        return replace(link_counts(counts_in(table, labels), None, terminal, stated), findings=list(table.findings))
    if stated is not None:
        table = replace(table, reward=stated_rewards(stated, labels, table.state.codes, table.action))
    linker = Linker(table, labels, terminal_mask(labels, terminal))
    return linker.link(reading.step, reading.gaps, known_rewards=stated is not None)


def _episode_columns(episodes: Any) -> dict[str, Any]:
    """The log of simulated episodes, with the labels that a Polars frame would turn into text."""
    columns, model = episodes.to_polars().to_dict(), episodes.model
    columns["state"] = Coded(model.states, episodes.indices)
    if (actions := model.layout.actions) is not None:
        taken = factorise(columns["action"])
        columns["action"] = Coded([actions[find_label(actions, label)] for label in taken.labels], taken.codes)
    return {"ended": np.zeros(len(episodes.indices), dtype=bool)} | columns


def _in_order(table: Table, states: Any) -> tuple[Labels, Table]:
    if states is None:
        return compact_labels(table.state.labels, "state"), table
    labels = Labels(states)
    try:
        positions = [find_label(labels, label) for label in table.state.labels]
    except LabelError as error:
        raise LabelError(f"The log has a state that is not in states=. {error}") from None
    following = None if table.next_state is None else replace(table.state, codes=table.next_state).lookup(positions)
    return labels, replace(table, state=Coded(labels, table.state.lookup(positions)), next_state=following)


def _without_dead_ends(log: Log, dead_ends: str, place: Place | None) -> tuple[Log, list[Finding]]:
    dead = log.entered & ~log.left & ~log.terminal
    if not dead.any():
        return log, []
    if dead_ends == "refuse":
        names = log.states.take(np.flatnonzero(dead))
        row = int(np.argmax(np.append(dead[log.target], False)[log.move]))
        where = "" if place is None else f" The first step into one is from {place(row)}."
        suggestion = f"[{listing(names, len(names))}]" if len(names) <= 6 else ""
        raise ModelError(
            f"Nothing is known of what follows {listing(names, len(names))}: a dead end, entered and never left."
            f"{where} If the process ends there, give terminal={suggestion}; to drop the transitions into it, "
            "give dead_ends='censor'."
        )
    kept = log.avoiding_dead_ends()
    message = (
        f"Dropped {counted(log.n_transitions - kept.n_transitions, 'transition')} into dead ends, so the values are "
        "conditional on avoiding"
    )
    avoided = np.flatnonzero(log.entered & ~kept.left & ~log.terminal)
    return kept, [Finding.about("dead_ends_censored", message, log.states, avoided)]


def _check_rewards(log: Log, place: Place | None) -> None:
    for move in np.flatnonzero(~np.isfinite(log.tally.reward))[:1]:
        rows = np.flatnonzero((log.move == move) & ~np.isfinite(log.reward))
        where = f"in {place(rows[0])}" if place and len(rows) else f"of state {log.states[log.source[move]]!r}"
        if not len(rows):
            raise ModelError(f"The mean reward {where} overflows float64. Give rewards in larger units.")
        value = "missing" if np.isnan(log.reward[rows[0]]) else log.reward[rows[0]]
        raise ModelError(f"The reward {where} is {value}. Give a finite number; 0 if nothing was earned.")
