"""Policies: reading them in any form, and the reward process that one induces."""

from __future__ import annotations

import contextlib
from collections.abc import Iterable, Iterator, Mapping, Set
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from sojourn.errors import ModelError
from sojourn.kernels.arrays import Array, Ints, frozen, owners, segment_sums, starts_of
from sojourn.models.display import Shown, notebook_html, text_table
from sojourn.models.drafts import aligned_table
from sojourn.models.finite import MDP, MRP, Model
from sojourn.models.labels import Labels, listing
from sojourn.models.layout import Layout
from sojourn.models.matrices import by_label, eager_frame, is_frame, is_keyed, is_sparse
from sojourn.models.numbers import as_floats, as_numbers, is_sized
from sojourn.models.rationals import SMALL_ENOUGH, rational_chain
from sojourn.models.results import LabelledMatrix, import_pandas, pandas_index, polars_frame, shown_positions
from sojourn.models.rows import LEAST_FLOAT, Rows
from sojourn.models.validation import ROW_SUM_TOLERANCE, Draft


class Policy(Mapping[Any, Any], Shown):
    """A mapping from each state that is not terminal to its action. Looking up a terminal state gives None.

    >>> policy = sj.solve(sj.examples.student_mdp()).policy
    >>> policy["Facebook"], policy.to_list()
    ('quit', ['quit', 'study', 'study', 'study', None])
    """

    def __init__(self, layout: Layout, pairs: Ints) -> None:
        self.layout = layout
        self.pairs = frozen(pairs)  # the chosen row of P in each state

    @cached_property
    def indices(self) -> Ints:
        """Each state's action as a position in `model.actions`; -1 in a terminal state."""
        return frozen(self.layout.action_codes(self.pairs))

    def to_list(self) -> list[Any]:
        """The action of every state, in order; None in a terminal state."""
        return self.layout.action_labels(self.pairs)

    def to_dict(self) -> dict[Any, Any]:
        """The same mapping as a plain dict."""
        live = np.flatnonzero(self.indices >= 0)
        return dict(zip(self.layout.states.take(live), self.layout.action_labels(self.pairs[live]), strict=True))

    def to_pandas(self) -> Any:
        """A Series of actions, indexed by state."""
        return import_pandas().Series(self.to_list(), pandas_index(self.layout.states), dtype=object, name="action")

    def to_polars(self) -> Any:
        """A frame of states and actions. States that are tuples also get a column for each entry."""
        return polars_frame({"state": self.layout.states, "action": self.to_list()})

    def __getitem__(self, state: Any) -> Any:
        code, actions = int(self.indices[self.layout.states.index(state)]), self.layout.actions
        return None if actions is None or code < 0 else actions[code]

    def __contains__(self, state: object) -> bool:
        position = self.layout.states.find(state)
        return position is not None and bool(self.indices[position] >= 0)

    def __iter__(self) -> Iterator[Any]:
        return iter(self.layout.states.take(np.flatnonzero(self.indices >= 0)))

    def __len__(self) -> int:
        return int(np.count_nonzero(self.indices >= 0))

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        indices, actions = self.indices, np.asarray(self.layout.actions)
        if indices.min() >= 0:
            return np.asarray(actions[indices], dtype=dtype)
        return np.append(actions.astype(object), np.array(None))[indices]

    def __repr__(self) -> str:
        first = np.flatnonzero(self.indices >= 0)[:21]
        pairs = zip(self.layout.states.take(first[:20]), self.layout.action_labels(self.pairs[first[:20]]), strict=True)
        return "{" + ", ".join(f"{state!r}: {action!r}" for state, action in pairs) + ", ..." * (len(first) > 20) + "}"

    def _repr_html_(self) -> str:
        shown = np.flatnonzero(self.indices >= 0)[shown_positions(len(self))]
        columns = map(str, self.layout.states.take(shown)), map(str, self.layout.action_labels(self.pairs[shown]))
        return notebook_html(text_table(("state", "action"), list(zip(*columns, strict=True)), len(self)))


@dataclass(frozen=True, eq=False)
class Choices:
    """A checked policy: state s takes `pairs[offsets[s]:offsets[s + 1]]`, in proportion to their positive `weights`."""

    offsets: Ints
    pairs: Ints
    weights: Array  # as given, fractions included

    @classmethod
    def certain(cls, pairs: Ints) -> Choices:
        return cls(np.arange(len(pairs) + 1), pairs, np.ones(len(pairs)))

    @property
    def deterministic(self) -> bool:
        return len(self.pairs) == len(self.offsets) - 1

    def to_dict(self, layout: Layout) -> dict[Any, dict[Any, Any]]:
        """`{state: {action: probability}}`, without the terminal states."""
        shares = self.weights / np.repeat(segment_sums(self.weights, self.offsets), np.diff(self.offsets))
        table: dict[Any, dict[Any, Any]] = {}
        live = layout.action_codes(self.pairs) >= 0
        states, actions = layout.states.take(owners(self.offsets)[live]), layout.action_labels(self.pairs[live])
        for state, action, share in zip(states, actions, shares[live].tolist(), strict=True):
            table.setdefault(state, {})[action] = share
        return table

    def chain(self, rows: Rows, weights: Array | None = None) -> Rows:
        """The rows of the induced process. With rational rows, give the weights as rationals too."""
        taken = rows.take(self.pairs, self.offsets)
        if self.deterministic:
            return taken
        weights = as_floats(self.weights) if weights is None else weights
        shares = weights / np.repeat(segment_sums(weights, self.offsets), np.diff(self.offsets))
        p = taken.p * np.repeat(shares, np.diff(taken.indptr))
        p = p if rows.rational else np.maximum(p, LEAST_FLOAT)
        mixed = replace(
            taken,
            offsets=np.arange(rows.n_states + 1),
            indptr=taken.indptr[self.offsets],
            p=p,
            given=p,
            r=segment_sums(shares * taken.r, self.offsets),
            rewards=taken.entry_rewards(),
            ordered=False,
            wobble=0.0 if rows.rational else taken.roundoff,
        )
        return mixed if rows.rational else mixed.scaled()


def read_policy(model: Model, policy: Any) -> Choices:
    """Check a policy in any of the forms that `induce` lists. A model without decisions needs None."""
    layout, rows = model.layout, model.rows
    if not isinstance(model, MDP):
        if policy is not None:
            raise ModelError(f"A policy is given, but this {type(model).__name__} has no actions. Leave it out.")
        return Choices.certain(rows.offsets[:-1])
    if isinstance(getattr(policy, "policy", None), Mapping):  # a solution
        policy = policy.policy
    if isinstance(policy, Choices):
        return policy
    if isinstance(policy, Policy) and policy.layout is layout:
        return Choices.certain(policy.pairs)
    if isinstance(policy, str) and policy == "uniform":
        return Choices(rows.offsets, np.arange(rows.n_pairs), np.ones(rows.n_pairs))
    live = np.flatnonzero(layout.action_codes(rows.offsets[:-1]) >= 0)
    if is_frame(policy):
        policy = _from_frame(policy, model)
    if is_keyed(policy := by_label(policy, model.states)):
        return _from_entries(model, live, _look_up(_by_state(policy, model), model, live))
    if callable(policy):
        return _from_entries(model, live, [policy(state) for state in model.states.take(live)])
    if isinstance(policy, str | Set) or not (is_sized(policy) or is_sparse(policy)):
        raise ModelError(
            f"The policy is {policy!r:.60}. Give {{state: action}}, {{state: {{action: probability}}}}, an array of "
            "actions or of probabilities, a function of the state, or 'uniform'."
        )
    return _from_array(model, live, policy.toarray() if is_sparse(policy) else policy)


def _from_frame(policy: Any, model: MDP) -> Any:
    """A table with an `action` column and perhaps a `probability`; or with a column of probabilities per action."""
    if not isinstance(policy, LabelledMatrix) and "action" not in model.actions:
        frame = eager_frame(policy)
        if "action" in frame.columns:
            if "state" not in frame.columns:
                return frame.to_native()["action"]
            states = model.states.spelled(frame["state"].to_list())
            actions = model.actions.spelled(frame["action"].to_list())
            if "probability" not in frame.columns:
                return dict(zip(Labels(states), actions, strict=True))
            pairs = Labels(zip(states, actions, strict=True), "pair")
            return _gathered(dict(zip(pairs, frame["probability"].to_list(), strict=True)))
    return aligned_table(policy, model.layout)


def _by_state(policy: Mapping[Any, Any], model: MDP) -> dict[Any, Any]:
    """Probabilities keyed by (state, action) are gathered by state."""
    if not all(isinstance(key, tuple) and len(key) == 2 and key not in model.states for key in policy):
        return dict(policy)
    return _gathered(policy)


def _gathered(policy: Mapping[Any, Any]) -> dict[Any, Any]:
    table: dict[Any, Any] = {}
    for (state, action), weight in policy.items():
        table.setdefault(state, {})[action] = weight
    return table


def _look_up(table: dict[Any, Any], model: MDP, live: Ints) -> list[Any]:
    model.states.positions(table)  # refuses a state that the model lacks
    with contextlib.suppress(KeyError):
        return list(map(table.__getitem__, model.states.take(live)))
    entries = []
    for state in model.states.take(live):
        available = [] if state in table else model.actions_in(state)
        if len(available) > 1:
            raise ModelError(
                f"The policy has no action for state {state!r}. Choose from {listing(available, len(available))}."
            )
        entries.append(table[state] if state in table else available[0])
    return entries


def _from_array(model: MDP, live: Ints, policy: Any) -> Choices:
    n, width = model.n_states, len(model.actions)
    if not model.n_listed <= len(policy) <= n:
        raise ModelError(f"The policy has {len(policy)} entries for {n} states. Give one per state, in order.")
    array: Array = np.asarray(policy if hasattr(policy, "__array__") else None)
    if array.dtype.kind in "iuf":
        if array.ndim == 1:
            return _from_codes(model, live, _action_codes(model, array[live]), np.ones(len(live)))
        if array.shape[1:] != (width,):
            raise ModelError(
                f"The policy has shape {array.shape}. Give ({n},) actions or ({n}, {width}) probabilities."
            )
        states, codes = np.argwhere(array[live]).T
        return _from_codes(model, live[states], codes, as_numbers(array[live[states], codes], "The policy"))
    entries = list(policy)
    entries = [entries[position] for position in live.tolist()]
    if all(type(entry) is int or isinstance(entry, np.integer) for entry in entries):
        return _from_codes(model, live, _action_codes(model, np.array(entries, dtype=int)), np.ones(len(live)))
    return _from_entries(model, live, entries)


def _action_codes(model: MDP, actions: Array) -> Ints:
    """Numbers are labels if any action is labelled by a number, and positions otherwise."""
    numbered = any(isinstance(label, int | float) for label in model.actions)
    distinct, inverse = np.unique(actions, return_inverse=True)
    return (model.actions if numbered else Labels(len(model.actions), "action")).positions(distinct.tolist())[inverse]


def _from_entries(model: MDP, live: Ints, entries: list[Any]) -> Choices:
    """Each entry is an action, a mapping of actions to probabilities, or a vector of probabilities."""
    if all(map(model.actions.__contains__, _distinct(entries))):
        return _from_codes(model, live, model.actions.positions(entries), np.ones(len(live)))
    states, codes, weights = [], [], []
    for position, entry in zip(live.tolist(), entries, strict=True):
        if is_keyed(entry):
            chances = list(entry.items())
        elif entry not in model.actions and not isinstance(entry, str) and np.shape(entry) == (len(model.actions),):
            chances = list(zip(model.actions, entry, strict=True))
        else:
            chances = [(entry, 1.0)]
        for action, weight in chances:
            code = model.actions.find(action)
            if code is None:
                model.layout.pair(model.states[position], action)
            states.append(position)
            codes.append(code)
            weights.append(weight)
    given = as_numbers(weights, "The policy")
    used = given != 0
    return _from_codes(model, np.array(states, dtype=int)[used], np.array(codes, dtype=int)[used], given[used])


def _distinct(entries: list[Any]) -> Iterable[Any]:
    try:
        return set(entries)
    except TypeError:  # mappings or vectors of probabilities
        return entries


def _from_codes(model: MDP, states: Ints, codes: Ints, weights: Array) -> Choices:
    layout, width = model.layout, len(model.actions) + 1
    ends = model.terminal_positions
    states, codes = np.concatenate([states, ends]), np.concatenate([codes, np.full(len(ends), -1)])
    weights = np.concatenate([weights, np.ones(len(ends))])
    keys = owners(layout.offsets).astype(np.int64) * width + layout.action_codes() + 1
    order, wanted = np.argsort(keys, kind="stable"), states * width + codes + 1
    pairs = order[np.minimum(np.searchsorted(keys[order], wanted), len(keys) - 1)]
    for at in np.flatnonzero(keys[pairs] != wanted)[:1]:
        layout.pair(model.states[states[at]], model.actions[codes[at]])
    chances = as_floats(weights)
    for at in np.flatnonzero(~(chances > 0))[:1]:
        raise ModelError(f"The policy gives {layout.place(pairs[at])} the probability {chances[at]}. Give 0 to 1.")
    sums = np.bincount(states, chances, minlength=model.n_states)
    for at in np.flatnonzero(~(abs(sums - 1) <= ROW_SUM_TOLERANCE * 1.000001))[:1]:
        raise ModelError(
            f"The policy's probabilities in state {model.states[at]!r} sum to {sums[at]:.12g}, not 1. Correct them."
        )
    order = np.argsort(pairs, kind="stable")
    return Choices(starts_of(np.bincount(states, minlength=model.n_states)), pairs[order], weights[order])


def induce(mdp: Model, policy: Any) -> MRP:
    """The reward process of a fixed policy.

    `policy` is `{state: action}`, `{state: {action: p}}`, an (S,) array of actions, an (S, A) array of
    probabilities, a function of the state that returns an action or probabilities, or "uniform". A mapping may leave
    out terminal states and those with one action, and an array the terminal states that come last. A solution or its
    table serves too. The result is an `MRP` over the same states, with the MDP's gamma and other settings.

    >>> mdp = MDP([[[1, 0], [0, 1]], [[0, 1], [0, 1]]], r=[[2, 0], [1, 1]], gamma=0.9)
    >>> induce(mdp, "uniform").P.toarray()
    array([[0.5, 0.5],
           [0. , 1. ]])
    """
    choices = read_policy(require_model(mdp), policy)
    if choices.deterministic:
        rows = choices.chain(mdp.draft.rows)
    elif mdp.rows.n_entries <= SMALL_ENOUGH:  # mixed as typed, so that exact=True still reads 1/3 of 0.1 as 1/30
        rows = rational_chain(mdp, choices, as_typed=True)
    else:
        rows = replace(choices.chain(mdp.rows), wobble=0.0)
    draft = Draft(replace(rows, p=rows.given), Layout(mdp.states, rows.offsets))
    return MRP.from_draft(draft, mdp.given_gamma, normalize=True, **mdp.options())


def require_model(model: Any) -> Model:
    """Refuse what is not a whole finite model."""
    if hasattr(model, "finite_refusal"):  # a model of another kind says itself what to do instead
        raise ModelError(model.finite_refusal)
    if not isinstance(model, Model):
        raise ModelError(
            f"Expected a MarkovChain, MRP or MDP, not {type(model).__name__}. Build one from the arrays first, "
            "or read a file with load."
        )
    if model.rows.all_states is not None:
        raise ModelError(
            f"This model holds only {model.rows.n_states} of its {model.n_states} states. Give device='mpi' to solve, "
            "evaluate or solve_horizon on every rank, or build it without first_state."
        )
    return model
