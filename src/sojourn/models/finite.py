"""The finite models. A chain is a reward process that pays nothing, which is a decision process with one action."""

from __future__ import annotations

import copy
import math
from collections.abc import Mapping
from functools import cached_property
from typing import Any, ClassVar, Literal, Self

import numpy as np

from sojourn.errors import ModelError
from sojourn.kernels.arrays import Floats, Ints, Mask, frozen
from sojourn.models import drafts
from sojourn.models.display import notebook_html, stacked, text_table
from sojourn.models.labels import Labels
from sojourn.models.layout import Layout
from sojourn.models.matrices import by_label, is_keyed, is_sparse
from sojourn.models.numbers import Number, as_floats, as_gamma, as_number, as_numbers
from sojourn.models.results import digits, shown_positions
from sojourn.models.rows import Rows
from sojourn.models.transitions import from_nested, read_transitions
from sojourn.models.validation import Draft, validate

Sense = Literal["max", "min"]

MAX_STATES = 1_000_000  # that `from_function` finds, unless told otherwise

_SAME: Any = object()
_OPTIONS = "gamma, discount_rate, terminal, normalize, sense, reward_sd, start and sets"


class Model:
    """What the finite models share. A model is validated once and never changes.

    Every constructor takes these options besides its own:

    - `terminal`: the states in which the process ends. They stay put and earn nothing.
    - `normalize`: rescale rows that do not sum to one, such as counts.
    - `start`: a label, or weights over states, for calls that need somewhere to begin.
    - `sets`: names for sets of states, which are accepted wherever states are chosen.
    - `discount_rate`: another way to give `gamma`, as 1 / (1 + rate).
    """

    _columns: ClassVar[tuple[str, ...]]

    rows: Rows  # in float64, for the solvers
    draft: Draft  # the numbers as given, fractions included; shares its arrays with `rows` where it can
    layout: Layout
    given_gamma: Number | None
    sense: Sense
    reward_sd: float
    terminal_positions: Ints
    set_positions: dict[str, Ints]
    start: Floats | None  # weights over states

    def _build(
        self,
        draft: Draft,
        gamma: Any = None,
        *,
        r: Any = _SAME,
        per_pair: bool = False,
        terminal: Any = None,
        normalize: bool = False,
        sense: str = "max",
        reward_sd: float = 0.0,
        discount_rate: Any = None,
        start: Any = None,
        sets: Mapping[str, Any] | None = None,
        **unknown: Any,
    ) -> Self:
        for name in unknown:
            raise ModelError(f"{name}= is no option of this call. Choose from {_OPTIONS}.")
        if not isinstance(sets or {}, Mapping):
            raise ModelError(f"sets is a {type(sets).__name__}. Give {{name: states}}.")
        if sense not in ("max", "min"):
            raise ModelError(f"sense is {sense!r}. Give 'max' for rewards or 'min' for costs.")
        noise = float(as_number(reward_sd, "reward_sd"))
        if not 0 <= noise < math.inf:
            raise ModelError(f"reward_sd is {noise}. Give a finite standard deviation, 0 or more.")
        gamma = as_gamma(gamma, discount_rate)
        states, first = draft.layout.states, draft.rows.first_state
        named = {name: frozen(states.select(members)) for name, members in (sets or {}).items()}
        ends = frozen(states.select(terminal, named))
        own_ends = ends[(ends >= first) & (ends < first + draft.rows.n_states)] - first
        if r is not _SAME:
            draft = drafts.with_rewards(draft, r, own_ends, per_pair)
        draft, rows = validate(draft, own_ends, normalize, sense)
        self.__dict__.update(
            rows=rows, draft=draft, layout=draft.layout, given_gamma=gamma, sense=sense, reward_sd=noise,
            terminal_positions=ends, set_positions=named, start=None,
        )  # fmt: skip
        self.__dict__["start"] = None if start is None else self.start_weights(start)
        return self

    @classmethod
    def from_draft(cls, draft: Draft, gamma: Any = None, **options: Any) -> Self:
        """Validate a model that is already in the internal form. It takes over the draft's arrays."""
        return cls.__new__(cls)._build(draft, gamma, **options)

    @classmethod
    def from_transitions(
        cls, rows: Any, gamma: Any = None, states: Any = None, *, actions: Any = None, **options: Any
    ) -> Self:
        """A model from rows, or a DataFrame with these columns. Repeated rows add up; `reward` may be left out.

        - `MDP`: (state, action, next_state, probability, reward)
        - `MRP`: (state, next_state, probability, reward)
        - `MarkovChain`: (state, next_state, probability)

        States are ordered by `states`; without it, whole numbers by size and other labels as they first appear.

        >>> MRP.from_transitions([("a", "a", 0.5, 2), ("a", "b", 0.5, 4)], gamma=1, terminal=["b"]).r
        array([3., 0.])
        """
        return cls.from_draft(read_transitions(rows, cls._columns, states, actions).draft(), gamma, **options)

    def __setattr__(self, name: str, value: Any) -> None:
        raise AttributeError(f"A model never changes. Use model.replace({name}=...) for a changed copy.")

    @property
    def states(self) -> Labels:
        return self.layout.states

    @property
    def n_states(self) -> int:
        return len(self.states)

    @property
    def gamma(self) -> float | None:
        return None if self.given_gamma is None else float(self.given_gamma)

    @property
    def P(self) -> Any:
        """The probabilities as a read-only SciPy CSR array: a row per state, or per state-action pair in an MDP."""
        return self.rows.matrix() if self.rows.ordered else self._merged

    @cached_property
    def _merged(self) -> Any:
        matrix = self.rows.matrix().copy()
        matrix.sum_duplicates()
        for array in (matrix.data, matrix.indices, matrix.indptr):
            frozen(array)
        return matrix

    @property
    def r(self) -> Floats:
        """The expected reward of each row of `P`."""
        return self.rows.r

    @property
    def terminal(self) -> list[Any]:
        return self.states.take(self.terminal_positions)

    @property
    def sets(self) -> dict[str, list[Any]]:
        return {name: self.states.take(positions) for name, positions in self.set_positions.items()}

    def mask(self, chosen: Any) -> Mask:
        """Flags over states for a label, a set's name, or several of either."""
        return self._flags(self.states.select(chosen, self.set_positions))

    def start_weights(self, start: Any = None, normalize: bool = True) -> Floats:
        """A start as weights over states: a label, a set's name, a mapping or a vector; by default the model's own."""
        if start is None:
            if self.start is None:
                raise ModelError(
                    "The model has no start of its own. Give start=, as a state or as weights over states."
                )
            return self.start
        if is_keyed(start := by_label(start, self.states)):
            weights = np.zeros(self.n_states)
            table = dict(start)
            weights[self.states.positions(table)] = as_floats(as_numbers(list(table.values()), "start"))
        elif start in self.states or isinstance(start, str) or not hasattr(start, "__len__"):
            weights = self.mask(start).astype(float)
            weights /= max(weights.sum(), 1)
        else:
            if isinstance(start, tuple) and len(start) != self.n_states:
                self.states.index(start)
            weights = as_floats(as_numbers(start, "start"))
        if weights.shape != (self.n_states,):
            raise ModelError(f"start has shape {weights.shape}. Give one state, or {self.n_states} weights.")
        for position in np.flatnonzero(~((weights >= 0) & (weights < math.inf)))[:1]:
            raise ModelError(
                f"start gives state {self.states[position]!r} the weight {weights[position]}. Give 0 or more."
            )
        total = weights.sum()
        if not 0 < total < math.inf:
            raise ModelError(f"The weights in start sum to {total}. Give some state a positive weight.")
        return frozen(weights / total if normalize and abs(total - 1) > 2.0**-48 else weights)

    def options(self) -> dict[str, Any]:
        """The keyword arguments that carry this model's settings to another over the same states."""
        flags = {name: self._flags(positions) for name, positions in self.set_positions.items()}
        return {
            "terminal": self._flags(self.terminal_positions), "sense": self.sense, "reward_sd": self.reward_sd,
            "start": self.start, "sets": flags,
        }  # fmt: skip

    def _flags(self, positions: Ints) -> Mask:
        flags = np.zeros(self.n_states, dtype=bool)
        flags[positions] = True
        return flags

    def replace(
        self, *, gamma: Any = _SAME, P: Any = _SAME, r: Any = _SAME, absorbing: Any = None, terminal: Any = None,
        discount_rate: Any = None, **options: Any,
    ) -> Self:  # fmt: skip
        """A changed copy.

        States made `absorbing` stay put and go on earning their expected reward. States made `terminal` lose their
        transitions and rewards, and join those that were terminal already.

        >>> MRP([[0, 1], [1, 0]], [1, 2], gamma=0.5).replace(absorbing=[1]).P.toarray()
        array([[0., 1.],
               [0., 1.]])
        """
        if gamma is _SAME:
            gamma = self.given_gamma if discount_rate is None else None
        if P is _SAME and r is _SAME and absorbing is None and terminal is None and not options:
            changed = copy.copy(self)
            changed.__dict__["given_gamma"] = as_gamma(gamma, discount_rate)
            return changed
        settings = self.options()
        draft = self.draft if P is _SAME else self._with_probabilities(P, keep_rewards=r is _SAME)
        new_ends = self.mask(terminal)
        settings["terminal"] = settings["terminal"] | new_ends
        if r is not _SAME:
            draft = drafts.with_rewards(draft, r, np.flatnonzero(settings["terminal"]))
        elif new_ends.any():
            draft = draft.with_loops(np.flatnonzero(new_ends))
        settings |= {"normalize": P is _SAME, "discount_rate": discount_rate} | options
        changed = self.from_draft(draft, gamma, **settings)
        if absorbing is None:
            return changed
        paid = changed.draft.rows.r if changed.rows.rewards is None else changed.r
        looped = changed.draft.with_loops(np.flatnonzero(self.mask(absorbing)), paid)
        return self.from_draft(looped, gamma, **settings | {"normalize": True})

    def _with_probabilities(self, P: Any, keep_rewards: bool) -> Draft:
        draft = self._read_probabilities(P)
        if not keep_rewards:
            return draft
        if self.rows.rewards is not None:
            raise ModelError("This model's rewards belong to its transitions. With a new P, give a new r too.")
        return Draft(draft.rows.with_rewards(self.draft.rows.r), draft.layout)

    def _read_probabilities(self, P: Any) -> Draft:
        """New probabilities for the pairs that this model has."""
        return drafts.from_square(P, self.states)

    def __repr__(self) -> str:
        parts = [f"{self.n_states:,} state{'s' * (self.n_states != 1)}"]
        if self.layout.actions is not None:
            parts.append(f"{len(self.layout.actions):,} action{'s' * (len(self.layout.actions) != 1)}")
        parts.append(f"{self.rows.n_entries:,} transition{'s' * (self.rows.n_entries != 1)}")
        if len(self.terminal_positions):
            parts.append(f"{len(self.terminal_positions):,} terminal")
        if self.gamma is not None:
            parts.append(f"gamma={self.gamma!r}")
        if self.sense == "min":
            parts.append("minimising")
        return f"{type(self).__name__}({', '.join(parts)})"

    def _repr_html_(self) -> str:
        return notebook_html(stacked(repr(self), transition_table(self)))


def transition_table(model: Model) -> str:
    """The first and last transitions, in the columns that `from_transitions` takes."""
    rows = model.rows
    entries = np.array(shown_positions(rows.n_entries), dtype=rows.indptr.dtype)
    pairs = (np.searchsorted(rows.indptr, entries, "right") - 1).astype(rows.offsets.dtype)
    columns = {
        "state": map(str, model.states.take(rows.first_state + np.searchsorted(rows.offsets, pairs, "right") - 1)),
        "action": ("" if action is None else str(action) for action in model.layout.action_labels(pairs)),
        "next_state": map(str, model.states.take(rows.indices[entries])),
        "probability": map(digits, rows.p[entries]),
        "reward": map(digits, rows.r[pairs] if rows.rewards is None else rows.rewards[entries]),
    }
    lines = zip(*(columns[name] for name in model._columns), strict=True)
    return text_table(model._columns, list(lines), rows.n_entries)


class MarkovChain(Model):
    """A chain with transition matrix P[from, to].

    `P` is nested lists, a NumPy or SciPy sparse array, a labelled DataFrame, or `{state: {next: p}}`.

    >>> MarkovChain({"dry": {"dry": 0.9, "wet": 0.1}, "wet": {"dry": 1}})
    MarkovChain(2 states, 3 transitions)
    """

    _columns = ("state", "next_state", "probability")

    def __init__(self, P: Any, states: Any = None, **options: Any) -> None:
        self._build(drafts.from_square(P, states), **options)

    def replace(self, **changes: Any) -> Self:
        if "r" in changes:
            raise ModelError("A MarkovChain has no rewards. Use MRP(chain.P, r, states=chain.states).")
        return super().replace(**changes)


class MRP(Model):
    """A reward process: a chain that pays `r` per state (a vector or mapping) or per transition (a matrix).

    `reward_sd` is the standard deviation of Gaussian noise on each reward. It changes no expected value.

    >>> MRP([[0.5, 0.5], [0, 1]], r=[[2, 4], [0, 0]], gamma=0.9).r
    array([3., 0.])
    """

    _columns = ("state", "next_state", "probability", "reward")

    def __init__(
        self, P: Any, r: Any, gamma: Any = None, states: Any = None, reward_sd: float = 0, **options: Any
    ) -> None:
        self._build(drafts.from_square(P, states), gamma, r=r, reward_sd=reward_sd, **options)

    @classmethod
    def from_function(
        cls, start: Any, step: Any, gamma: Any = None, *, max_states: int = MAX_STATES, reward_range: Any = None,
        **options: Any,
    ) -> Any:  # fmt: skip
        """As `MDP.from_function`, with a `step(state)` that yields (next state, probability, reward).

        >>> MRP.from_function(3, lambda n: [(n - 1, 0.5, 1), (n, 0.5, 1)], gamma=1, terminal=[0])
        MRP(4 states, 7 transitions, 1 terminal, gamma=1.0)
        """
        from sojourn.models.functions import from_functions

        return from_functions(cls, start, None, step, gamma, max_states, reward_range, **options)


class MDP(Model):
    """A decision process with probabilities P[s, a, s'] and rewards of shape (S,), (S, A) or (S, A, S).

    A reward of -inf marks an action as unavailable. With `sense="min"` the numbers are costs, and inf does.
    `P` may also be `{state: {action: {next: p}}}`, and `r` a mapping by state or by state and action.

    >>> MDP([[[1, 0], [0, 1]], [[0, 1], [0, 0]]], r=[[1, 0], [2, -np.inf]], actions=["stay", "go"]).actions_in(1)
    ['stay']
    """

    _columns = ("state", "action", "next_state", "probability", "reward")

    def __init__(
        self, P: Any, r: Any, gamma: Any = None, states: Any = None, actions: Any = None, sense: Sense = "max",
        **options: Any,
    ) -> None:  # fmt: skip
        draft = (from_nested if isinstance(P, Mapping) and not is_sparse(P) else drafts.from_cube)(P, states, actions)
        self._build(draft, gamma, r=r, sense=sense, **options)

    @classmethod
    def from_action_matrices(
        cls, Ps: Any, r: Any, gamma: Any = None, states: Any = None, actions: Any = None, **options: Any
    ) -> Self:
        """From one (S, S) matrix per action, dense or sparse, in a list or by label in a mapping.

        `r` has shape (S,) or (S, A), or is one (S, S) matrix of transition rewards per action.
        """
        if np.isscalar(r):  # one reward for all states passes over the terminal ones
            r, options = 0, options | {"r": r}
        return cls.from_draft(drafts.from_action_matrices(Ps, r, states, actions), gamma, **options)

    @classmethod
    def from_pairs(
        cls, P: Any, r: Any, offsets: Any, gamma: Any = None, states: Any = None, actions: Any = None, *,
        first_state: int | None = None, **options: Any,
    ) -> Self:  # fmt: skip
        """From one row of `P` and one reward per state-action pair; state s owns rows `offsets[s]:offsets[s + 1]`.

        `actions` labels every row, or the first, second, ... action of every state. `r` may also be a matrix of
        transition rewards, shaped like `P`. With `first_state`, the rows are one block of a larger model's states.
        """
        draft = drafts.from_pairs(P, offsets, states, actions, first_state)
        return cls.from_draft(draft, gamma, r=r, per_pair=True, **options)

    @classmethod
    def from_function(
        cls, start: Any, actions: Any, step: Any, gamma: Any = None, *, max_states: int = MAX_STATES,
        reward_range: Any = None, **options: Any,
    ) -> Any:  # fmt: skip
        """The states that can be reached from `start`, which may be any hashable values.

        `actions(state)` lists the actions, and `step(state, action)` yields (next state, probability, reward).
        `terminal` lists the states where the process ends, or is a function that tells them.

        With a gamma below 1 and `reward_range=(low, high)` there may be infinitely many states. The result is then an
        `InfiniteModel`, which `solve` explores until the bound at the start is met.

        >>> MDP.from_function(0, lambda n: [0, 1], lambda n, up: [(min(n + up, 4), 1, n)], gamma=0.9)
        MDP(5 states, 2 actions, 10 transitions, gamma=0.9)
        """
        from sojourn.models.functions import from_functions

        return from_functions(cls, start, actions, step, gamma, max_states, reward_range, **options)

    @classmethod
    def from_gymnasium(cls, env: Any, gamma: Any = None, **options: Any) -> Self:
        """From a Gymnasium environment with a transition table, or from the table `P` itself.

        Steps that terminate lead to an added last state, "(end)". A step limit is not part of the model.
        """
        from sojourn.models.gymnasium import read_environment

        draft, found = read_environment(env, options)
        return cls.from_draft(draft, gamma, **found)

    @property
    def actions(self) -> Labels:
        """Every action that some state has."""
        assert self.layout.actions is not None
        return self.layout.actions

    @property
    def offsets(self) -> Ints:
        """State s owns rows `offsets[s]:offsets[s + 1]` of `P` and `r`. A terminal state has one row, a free loop."""
        return self.rows.offsets

    def actions_in(self, state: Any) -> list[Any]:
        """The actions available in a state, in the order of its rows."""
        return self.layout.actions_in(state)

    def _read_probabilities(self, P: Any) -> Draft:
        if is_keyed(P):
            raise ModelError("replace takes P as an array. For a mapping, build a new model with MDP(P, r, gamma).")
        if (P.ndim if is_sparse(P) else as_numbers(P, "P").ndim) == 2:
            rows = drafts.from_pairs(P, self.offsets, self.states, None, None).rows
        else:
            cells = self.rows.pair_states().astype(np.int64) * len(self.actions)
            cells += np.maximum(self.layout.action_codes(), 0)
            rows = drafts.from_cube(P, self.states, self.actions).rows.take(cells, self.offsets)
        return Draft(rows, self.layout)
