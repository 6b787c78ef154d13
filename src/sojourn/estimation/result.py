"""What `estimate` returns."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from sojourn.errors import ModelError, SojournError
from sojourn.estimation import diagnostics
from sojourn.estimation.crossfit import cross_fitted_log
from sojourn.estimation.findings import UNUSED_REWARD, Account, Finding, Findings, counted
from sojourn.estimation.influence import FACTORISED_STATES
from sojourn.estimation.intervals import Interval, ValueIntervals, reward_limits
from sojourn.estimation.log import Log
from sojourn.estimation.proportions import Proportions
from sojourn.estimation.spellings import label_findings
from sojourn.kernels.arrays import Floats, Ints, frozen
from sojourn.models.display import stacked, text_table
from sojourn.models.finite import MDP, MRP
from sojourn.models.labels import Labels
from sojourn.models.policies import read_policy
from sojourn.models.results import (
    DENSE_LIMIT,
    LabelledMatrix,
    LabelledVector,
    digits,
    import_pandas,
    pandas_index,
    polars_frame,
    shown_positions,
)
from sojourn.solvers.solution import Solution
from sojourn.solvers.verbs import solve

_UNSEEN_CELLS = 250_000  # a larger table of transitions lists only those that were seen, unless asked


class Limits(LabelledVector):
    """One end of each state's interval. `[state]` computes that state's alone; `.values` computes them all."""

    def __init__(self, both_ends: Callable[[Ints], Floats], labels: Labels, name: str) -> None:
        self._both_ends, self.labels, self.name, self.error_bound = both_ends, labels, name, 0.0

    def _compute(self, positions: Ints) -> Floats:
        return self._both_ends(positions)[("lower", "upper").index(self.name)]

    @cached_property
    def values(self) -> Floats:  # type: ignore[override]
        return frozen(self._compute(np.arange(len(self))))

    @property
    def shape(self) -> tuple[int, ...]:
        return (len(self),)

    def __getitem__(self, label: Any) -> float:
        return float(self._compute(np.array([self.labels.index(label)]))[0])

    def __repr__(self) -> str:
        shown = np.array(shown_positions(len(self)))
        lines = zip(map(str, self.labels.take(shown)), map(digits, self._compute(shown)), strict=True)
        return text_table(("state", self.name), list(lines), len(self))


class Estimate(LabelledVector):
    """A model fitted to a log, its values, and their confidence intervals, which hold state by state.

    `model` is the fitted `MRP`, or `MDP` if there are actions, over `states` and with the discount `gamma`. It rests on
    `n_transitions` transitions of `n_ids` ids, one `step` apart; `rows` says what became of every row.

    Values, intervals and diagnostics are computed when first read. `error_bound` is the error of solving the fitted
    model; `lower` and `upper` say how far sampling may have led it astray, and hold the truth at the rate `level`.
    """

    name = "value"

    def __init__(self, log: Log, gamma: Any, sense: str, level: float, account: Account) -> None:
        self._log, self._account = log, account
        self.model: MRP | MDP = log.model(gamma, sense)
        self.states = self.labels = self.model.states
        self.gamma, self.level, self.rows, self.step = self.model.gamma, level, account.rows, account.step
        self.n_transitions, self.n_ids = log.n_transitions, log.n_ids

    @cached_property
    def solution(self) -> Solution:
        """`solve` of the fitted model."""
        if self.gamma is None:
            raise ModelError("Values need a discount, and none is guessed. Give estimate gamma= (1 for no discount).")
        self.require_rewards()
        return solve(self.model)

    def require_rewards(self) -> None:
        """Refuse if the rewards are 0 only because the column that may hold them was not named."""
        for finding in self._account.findings:
            if finding.code == UNUSED_REWARD:
                raise ModelError(finding.message)

    @property
    def values(self) -> Floats:  # type: ignore[override]
        """The values of the fitted model, in the order of `states`; with actions, its optimal ones."""
        return self.solution.values

    @property
    def error_bound(self) -> float:  # type: ignore[override]
        return self.solution.error_bound

    @property
    def policy(self) -> Mapping[Any, Any] | None:
        """The best policy of the fitted model; None for a log without actions."""
        return self.solution.policy if isinstance(self.model, MDP) else None

    def __getitem__(self, key: Any) -> Any:
        return self.solution[key]

    @cached_property
    def _intervals(self) -> tuple[ValueIntervals, ...]:
        """The intervals of which the outermost is reported."""
        if self.cross_fitted is None:
            return (ValueIntervals(self._log, self.model, self.values, self.level),)
        return *self.evaluate(self.policy)._intervals, *self.cross_fitted._intervals

    def _limits(self, positions: Ints) -> Floats:
        lower, upper = np.stack([each.limits(positions) for each in self._intervals], axis=1)
        return np.array([lower.min(axis=0), upper.max(axis=0)])

    @cached_property
    def lower(self) -> Limits:
        """The lower confidence limit of each state's value."""
        return Limits(self._limits, self.states, "lower")

    @cached_property
    def upper(self) -> Limits:
        """The upper confidence limit of each state's value."""
        return Limits(self._limits, self.states, "upper")

    def interval(self, start: Any) -> Interval:
        """The mean value of a cohort, with its limits. `start` is a state, or weights over states."""
        weights = self.model.start_weights(start)
        each = [intervals.of_cohort(weights) for intervals in self._intervals]
        return Interval(each[0].value, min(one.lower for one in each), max(one.upper for one in each))

    def evaluate(self, policy: Any) -> Estimate:
        """The estimate from the transitions that agree with a deterministic policy, chosen without this log."""
        if self._log.actions is None:
            raise ModelError("The log has no actions, so there is no policy to evaluate. Its values are in .values.")
        policy = getattr(policy, "policy", policy)
        if isinstance(policy, Mapping) and getattr(policy, "layout", None) is not self.model.layout:
            policy = {state: action for state, action in policy.items() if state in self.states}  # others went unseen
        choices = read_policy(self.model, policy)
        if not choices.deterministic:
            raise ModelError(
                "The policy is random, and intervals are only for one action per state. "
                "For its values without intervals, use sojourn.evaluate(fit.model, policy)."
            )
        return self._on(self._log.keeping(np.isin(self._log.pair, choices.pairs)).without_actions())

    @cached_property
    def cross_fitted(self) -> Estimate | None:
        """With actions: the value of choosing a policy on four fifths of the log, judged on the other fifth."""
        if self.policy is None:
            return None
        return self._on(cross_fitted_log(self._log, self.model.given_gamma, self.model.sense))

    def _on(self, log: Log) -> Estimate:
        rows = replace(self.rows, transitions=log.n_transitions, other_actions=self.n_transitions - log.n_transitions)
        return Estimate(log, self.model.given_gamma, self.model.sense, self.level, replace(self._account, rows=rows))

    def _table(self, pairs: Ints, columns: dict[str, Any]) -> Any:
        """A frame whose rows begin with the state and action of these rows of the model."""
        import polars as pl

        log = self._log
        state, action = np.divmod(log.pair_keys[pairs], log.n_actions)
        actions = {} if log.actions is None else {"action": _column(log.actions, action)}
        return pl.DataFrame({"state": _column(self.states, state), **actions, **columns})

    @cached_property
    def counts(self) -> LabelledMatrix:
        """How often each move was seen: `counts[state, next]`, or with actions `counts[(state, action), next]`."""
        from scipy import sparse

        log = self._log
        shape = len(log.pair_keys), len(self.states)
        counts = sparse.csr_array((log.tally.count.astype(np.int64), (log.pair, log.target)), shape=shape)
        rows = self.states
        if log.actions is not None:
            actions = self.model.layout.action_labels(np.arange(shape[0]))
            rows = Labels(zip(rows.take(log.pair_keys // log.n_actions), actions, strict=True), "pair")
        return LabelledMatrix(counts, rows, self.states, "count")

    @property
    def log_likelihood(self) -> float:
        """Of the moves under the fitted probabilities, with each id's first state taken as given."""
        return float(self._log.tally.mass @ np.log(self._log.probability))

    @cached_property
    def _proportions(self) -> Proportions:
        return Proportions(self._log, self.level)

    def transitions(self, state: Any = None, unseen: bool | None = None) -> Any:
        """A Polars table of each move's count, probability and limits, from every state or from those given.

        Moves never seen are listed, with their upper limits, unless `unseen` is False or, by default, the table would
        exceed 250,000 rows.
        """
        log, n, limits = self._log, len(self.states), self._proportions
        wanted = log.pair_tally.count > 0
        if state is not None:
            wanted &= self.model.mask(state)[log.pair_keys // log.n_actions]
        moves, size = np.flatnonzero(wanted[log.pair]), int(wanted.sum()) * n
        cells = seen = log.pair[moves] * n + log.target[moves]
        if unseen and size > DENSE_LIMIT // 10:
            raise ModelError(f"A table of all {size:,} possible moves is too large. Ask for a few states at a time.")
        if unseen or (unseen is None and size <= _UNSEEN_CELLS):
            cells = (np.flatnonzero(wanted)[:, None] * n + np.arange(n)).ravel()
        pairs, targets = np.divmod(cells, n)
        table = np.zeros((4, len(cells)))
        table[3] = limits.unseen_upper(pairs)
        known = log.tally.count, log.probability, limits.lower, limits.upper
        table[:, np.searchsorted(cells, seen)] = [column[moves] for column in known]
        numbers = {"count": table[0].astype(np.int64), "probability": table[1], "lower": table[2], "upper": table[3]}
        return self._table(pairs, {"next_state": _column(self.states, targets)} | numbers)

    def rewards(self) -> Any:
        """A Polars table of the count, mean reward and limits of each state (or pair) that is not terminal."""
        tally = self._log.pair_tally
        lower, upper = reward_limits(self._log, self.level)
        pairs = np.flatnonzero(tally.count)
        numbers = {"count": tally.count.astype(np.int64), "reward": tally.reward, "lower": lower, "upper": upper}
        return self._table(pairs, {name: column[pairs] for name, column in numbers.items()})

    @property
    def diagnostics(self) -> Findings:
        """What to know before trusting the estimate. Empty if nothing was found."""
        findings = [each for each in self._account.findings if each.code != UNUSED_REWARD]
        findings += label_findings(self.states, "state")
        if self._log.actions is not None:
            findings += [replace(each, states=()) for each in label_findings(self._log.actions, "action")]
        findings += diagnostics.size_findings(self._log)
        return Findings(findings if self.gamma is None else findings + self._value_findings())

    def _value_findings(self) -> list[Finding]:
        try:
            intervals = self._intervals
        except SojournError as error:
            return [Finding("no_values", str(error))]
        if len(self) <= FACTORISED_STATES:
            self._limits(np.arange(len(self)))
        findings = []
        if not len(self._log.reward):
            findings.append(Finding("no_rewards", "No rewards were given or found by name, so every value is 0."))
        if len(endless := np.flatnonzero(np.any([each.endless for each in intervals], axis=0))):
            message = "With gamma 1, there is no interval for states that may never reach a terminal one"
            findings.append(Finding.about("never_ends", message, self.states, endless))
        if len(dominated := np.flatnonzero(np.any([each.dominated for each in intervals], axis=0))):
            message = "A few ids account for most of the uncertainty, and the log may lack others like them. The states"
            findings.append(Finding.about("few_ids_dominate", message, self.states, dominated))
        return findings + self._tests

    @cached_property
    def _tests(self) -> list[Finding]:
        return list(diagnostics.score_findings(self._log, self.solution))

    def columns(self, limited: Ints | None = None) -> dict[str, Any]:
        """The table, without its states. `count` is how often a state was left; values need a gamma.

        If the positions of some states are given, only their limits are computed, and the others are NaN.
        """
        log = self._log
        columns: dict[str, Any] = {"count": np.bincount(log.source, log.tally.count, len(self)).astype(np.int64)}
        if self.gamma is not None:
            limits, positions = np.full((2, len(self)), np.nan), np.arange(len(self)) if limited is None else limited
            limits[:, positions] = self._limits(positions)
            columns |= {"value": self.values, "lower": limits[0], "upper": limits[1]}
            if self.cross_fitted is not None:
                actions = self.model.layout.action_labels(self.solution.choices.pairs)
                columns |= {"cross_fitted": self.cross_fitted.values, "action": actions}
        return columns

    def to_polars(self) -> Any:
        """A row per state: its count, value and limits, and with actions the cross-fitted value and best action."""
        return polars_frame({"state": self.states, **self.columns()})

    def to_pandas(self) -> Any:
        """The table of `to_polars`, indexed by state."""
        return import_pandas().DataFrame(self.columns(), index=pandas_index(self.states), copy=True)

    def summary(self) -> str:
        """What was fitted to what, and the findings."""
        source = "" if len(self._log.repeats) else f" of {counted(self.n_ids, 'id')}"
        step = "" if self.step is None else f", step {self.step}"
        values = "No values: give a gamma" if self.gamma is None else f"gamma {self.gamma:.10g}"
        lines = [
            f"{counted(self.n_transitions, 'transition')}{source}{step}. {values}; {self.level * 100:g}% intervals."
        ]
        if not len(self._log.repeats):
            lines.append(f"{self.rows}.")
        return "\n".join([*lines, *map(str, self.diagnostics)])

    def __repr__(self) -> str:
        shown = np.array(shown_positions(len(self)))
        try:
            columns = {"state": self.states, **self.columns(shown)}
        except SojournError:  # the summary says why there are no values
            return f"Estimate of {self.model!r}\n{self.summary()}"
        lines = [[digits(column[at], most=6) for column in columns.values()] for at in shown.tolist()]
        return stacked(text_table(list(columns), lines, len(self)), self.summary())


def _column(labels: Labels, positions: Ints) -> Any:
    """Labels as a Polars column, of the type that all of them share."""
    return polars_frame({"label": labels})["label"].gather(positions)
