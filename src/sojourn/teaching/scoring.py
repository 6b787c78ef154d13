"""`score`: a learner's Q-values against the exact ones."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from sojourn.errors import ModelError
from sojourn.graph.classes import reachable
from sojourn.kernels.arrays import UNIT_ROUNDOFF, Floats, Ints, Mask, largest_finite, segment_argmax
from sojourn.models.display import Shown, stacked, text_table
from sojourn.models.drafts import aligned_table
from sojourn.models.finite import MDP
from sojourn.models.labels import listing
from sojourn.models.matrices import is_frame
from sojourn.models.numbers import as_floats, as_numbers
from sojourn.models.policies import Choices, read_policy, require_model
from sojourn.models.results import LabelledMatrix, bound_text, digits
from sojourn.solvers.solution import Solution
from sojourn.solvers.verbs import evaluate, solve
from sojourn.teaching.operator import differences, is_optimal, sign_of

_MEASURES = ("value", "optimum", "regret", "optimal_share", "q_error", "mean_q_error")


@dataclass(frozen=True, eq=False, repr=False)
class Score(Shown):
    """How good some learned Q-values are. Each figure but `optimal_share` is within `error_bound`.

    `greedy` is the exact `Solution` of the learner's policy. From the start, that policy earns `value`, the best one
    earns `optimum`, and `regret` is the difference.

    The rest are over `states`: those that can occur and are not terminal. `q_error` and `mean_q_error` are the largest
    and the mean distance from Q*. `mistakes` lists the states where the learner's action is proven not to be the best,
    and `optimal_share` is the share of the others.
    """

    value: float
    optimum: float
    regret: float
    q_error: float
    mean_q_error: float
    error_bound: float
    greedy: Solution
    states: list[Any]
    mistakes: list[Any]

    @property
    def optimal_share(self) -> float:
        """The share of `states` in which the learner takes a best action."""
        return 1 - len(self.mistakes) / len(self.states)

    def to_dict(self) -> dict[str, float]:
        """The figures by name: one row of a table of runs."""
        return {name: getattr(self, name) for name in _MEASURES}

    def __repr__(self) -> str:
        lines = [(name, digits(figure, self.error_bound, 6)) for name, figure in self.to_dict().items()]
        title = f"Score over the {len(self.states):,} states that can occur, within {bound_text(self.error_bound)}"
        return stacked(title, text_table(("measure", "figure"), lines, len(lines)))


def score(optimum: Solution | MDP, q: Any, start: Any = None) -> Score:
    """Measure learned Q-values against Q*, and their greedy policy against the best one.

    `optimum` is an MDP, or its solution if there are many tables to score. `q` is the result of `learn`, an array by
    state and action, or a mapping `{state: row}`, `{state: {action: q}}` or `{(state, action): q}`, in which what is
    left out is 0. It needs no row for a last terminal state, such as the "(end)" that `from_gymnasium` adds. An entry
    of -inf (inf for costs) is an action that the learner may not take, and is not measured. Of tied actions in a table,
    the first is taken.

    `start` is by default the model's own, and else any state that is not terminal, with equal weights. The result is a
    `Score`.

    >>> day = sj.examples.student_mdp()
    >>> result = score(day, {"Class 1": {"study": 6, "facebook": 5}, "Class 2": {"sleep": 1}}, start="Class 1")
    >>> round(result.regret, 6), result.mistakes
    (8.0, ['Facebook', 'Class 2'])
    """
    solution = _solved(optimum)
    model = solution.model
    assert isinstance(model, MDP)
    rows, sign = model.rows, sign_of(model)
    weights, counted = _occurring(model, start)
    learned, true = sign * _read_q(model, q), sign * as_floats(solution.q)
    for pair in np.flatnonzero(~(learned < np.inf) & counted[rows.pair_states()])[:1]:
        raise ModelError(f"q is {sign * learned[pair]} for {model.layout.place(pair)}. Give a number.")
    pairs = _chosen(model, q, np.nan_to_num(learned, nan=-np.inf))
    greedy = evaluate(model, Choices.certain(pairs))
    errors = abs(differences(learned, true))[counted[rows.pair_states()] & (learned > -np.inf)]
    if not len(errors):
        raise ModelError(f"q is {-sign * np.inf} for every action, which marks it as unavailable. Give numbers.")
    best, earned = as_floats(solution.values), greedy.values
    size = max(map(largest_finite, (best, earned, true, errors)))
    q_bound = solution.error_bound + 4 * rows.roundoff * size
    mistaken = counted & ~(true[pairs] >= sign * best - 2 * q_bound)
    begins = weights > 0
    with np.errstate(invalid="ignore"):
        means = [float(weights[begins] @ each[begins]) for each in (earned, best, sign * differences(best, earned))]
    return Score(
        value=means[0],
        optimum=means[1],
        regret=max(means[2], 0.0),
        q_error=float(errors.max()),
        mean_q_error=float(errors.mean()),
        error_bound=1.01 * (q_bound + greedy.error_bound + (2 * int(begins.sum()) + 200) * UNIT_ROUNDOFF * size),
        greedy=greedy,
        states=model.states.take(np.flatnonzero(counted)),
        mistakes=model.states.take(np.flatnonzero(mistaken)),
    )


def _solved(optimum: Any) -> Solution:
    model = require_model(optimum.model if type(optimum) is Solution else optimum)
    if not isinstance(model, MDP):
        raise ModelError(f"This {type(model).__name__} has no actions, so it has no Q-values. For values, use check.")
    if optimum is model:
        return solve(model)
    if not is_optimal(optimum):
        raise ModelError("This solution is a policy's, not the optimum. Give solve(model), or the model.")
    solution: Solution = optimum
    return solution


def _occurring(model: MDP, start: Any) -> tuple[Floats, Mask]:
    """The start, and the states that are not terminal and that some policy reaches from it."""
    live, rows = ~model.mask(model.terminal), model.rows
    weights = model.start_weights(live if start is None and model.start is None and live.any() else start)
    anywhere = replace(rows, offsets=np.arange(rows.n_states + 1), indptr=rows.indptr[rows.offsets], ordered=False)
    counted = reachable(anywhere, weights > 0) & live
    if not counted.any():
        raise ModelError("The start is terminal, so there is nothing to learn. Give another start=.")
    return weights, counted


def _chosen(model: MDP, q: Any, learned: Floats) -> Ints:
    """A learner's own policy, which breaks ties with care, or else the first best action."""
    if isinstance(getattr(q, "policy", None), Mapping) and (own := read_policy(model, q)).deterministic:
        return own.pairs
    return segment_argmax(learned, model.offsets)


def _read_q(model: MDP, q: Any) -> Floats:
    """One number for each pair of the model."""
    q = getattr(q, "q_matrix", q)
    n, width = model.n_states, len(model.actions)
    if isinstance(q, Mapping):
        table = _from_mapping(model, q)
    elif isinstance(q, LabelledMatrix):
        table = np.full((n, width), np.nan)
        table[np.ix_(model.states.positions(q.rows), model.actions.positions(q.columns))] = np.asarray(q)
    else:
        table = as_floats(as_numbers(aligned_table(q, model.layout) if is_frame(q) else q, "q"))
    if table.ndim != 2 or table.shape[1] != width or not model.n_listed <= len(table) <= n:
        raise ModelError(
            f"q has shape {table.shape}. Give a row for each of the {model.n_listed:,} states, and a column for each "
            f"action: {listing(model.actions, width)}."
        )
    table = np.concatenate([table, np.zeros((n - len(table), width))])
    return table[model.rows.pair_states(), np.maximum(model.layout.action_codes(), 0)]


def _from_mapping(model: MDP, q: Mapping[Any, Any]) -> Floats:
    table = np.zeros((model.n_states, len(model.actions)))
    for key, entry in q.items():
        state, row = key, entry
        if isinstance(key, tuple) and len(key) == 2 and not hasattr(entry, "__len__"):
            state, row = key[0], {key[1]: entry}
        columns = model.actions.positions(row if isinstance(row, Mapping) else model.actions)
        numbers = as_numbers(list(row.values()) if isinstance(row, Mapping) else row, f"q[{key!r}]")
        if numbers.shape != columns.shape:
            raise ModelError(f"q[{key!r}] is {entry!r:.60}. Give a number for each of the actions {model.actions}.")
        table[model.states.index(state), columns] = numbers
    return table
