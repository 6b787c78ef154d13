"""What every finite model has: its validated rows, its settings, and ways to read and change them."""

from __future__ import annotations

import copy
import math
from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property
from typing import Any, ClassVar, Literal, Self

import numpy as np

from sojourn.errors import ModelError
from sojourn.kernels.arrays import Floats, Ints, Mask, frozen
from sojourn.models import drafts
from sojourn.models.display import notebook_html, stacked, text_table
from sojourn.models.labels import Labels
from sojourn.models.layout import Layout
from sojourn.models.numbers import Number, as_gamma, as_number, read_sense
from sojourn.models.results import LabelledMatrix, digits, shown_positions
from sojourn.models.rows import Rows
from sojourn.models.starts import read_start
from sojourn.models.transitions import read_transitions
from sojourn.models.validation import Draft, validate

Sense = Literal["max", "min"]

OPTIONS = ("gamma", "discount_rate", "terminal", "normalize", "sense", "reward_sd", "start", "sets")

_SAME: Any = object()


class Model:
    """What the finite models share. A model is validated once and never changes.

    Every constructor takes these options besides its own:

    - `terminal`: the states in which the process ends. They stay put and earn nothing.
    - `normalize`: rescale rows that do not sum to one, such as counts.
    - `start`: a label, or weights over states, for calls that need somewhere to begin.
    - `sets`: names for sets of states, which are accepted wherever states are chosen.
    - `discount_rate`: another way to give `gamma`, as 1 / (1 + rate).
    - `sense`: "min" if the numbers are costs.
    - `reward_sd`: the standard deviation of Gaussian noise on each simulated reward.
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
    start: Floats | None
    """Weights over states, or None."""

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
            raise ModelError(f"{name}= is no option of this call. Choose from {', '.join(OPTIONS)}.")
        if not isinstance(sets, Mapping | None):
            raise ModelError(f"sets is a {type(sets).__name__}. Give {{name: states}}.")
        if not isinstance(normalize, int | np.bool_ | None):
            raise ModelError(f"normalize is {normalize!r:.60}. Give True or False.")
        sense = read_sense(sense)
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
            rows=rows,
            draft=draft,
            layout=draft.layout,
            given_gamma=gamma,
            sense=sense,
            reward_sd=noise,
            terminal_positions=ends,
            set_positions=named,
            start=None if start is None else read_start(start, states, named, normalize=True),
        )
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

        >>> sj.MRP.from_transitions([("a", "a", 0.5, 2), ("a", "b", 0.5, 4)], gamma=1, terminal=["b"]).r
        array([3., 0.])
        """
        return cls.from_draft(read_transitions(rows, cls._columns, states, actions).draft(), gamma, **options)

    def __setattr__(self, name: str, value: Any) -> None:
        raise AttributeError(f"A model never changes. Use model.replace({name}=...) for a changed copy.")

    def __delattr__(self, name: str) -> None:
        self.__setattr__(name, None)

    @property
    def states(self) -> Labels:
        """The labels of the states, in order."""
        return self.layout.states

    @property
    def n_states(self) -> int:
        """How many states there are."""
        return len(self.states)

    @property
    def n_listed(self) -> int:
        """How many states an array of values or actions must list: terminal ones that come last may be left out."""
        ends = self.terminal_positions
        return self.n_states - int(np.count_nonzero(ends == np.arange(self.n_states - len(ends), self.n_states)))

    @property
    def gamma(self) -> float | None:
        """The discount, or None if none was given."""
        return None if self.given_gamma is None else float(self.given_gamma)

    @property
    def P(self) -> Any:
        """The probabilities as a read-only SciPy CSR array: a row per state, or per state-action pair in an MDP."""
        return self.rows.matrix() if self.rows.ordered else self._merged

    @property
    def matrix(self) -> LabelledMatrix:
        """`P` with its labels, read as `matrix[state, next]`; in an MDP, `matrix[(state, action), next]`.

        >>> sj.MarkovChain([[0.9, 0.1], [1, 0]], states=["dry", "wet"]).matrix
        state  dry  wet
        dry    0.9  0.1
        wet      1    0
        """
        return LabelledMatrix(self.P, self._row_labels, self.states, "probability")

    @cached_property
    def _row_labels(self) -> Labels:
        rows = self.rows
        if self.layout.actions is None and rows.all_states is None:
            return self.states
        states = self.states.take(rows.first_state + rows.pair_states())
        return Labels.distinct(zip(states, self.layout.action_labels(np.arange(rows.n_pairs)), strict=True), "pair")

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
        """The states in which the process ends."""
        return self.states.take(self.terminal_positions)

    @property
    def sets(self) -> dict[str, list[Any]]:
        """The states of each named set."""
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
        return read_start(start, self.states, self.set_positions, normalize)

    def options(self) -> dict[str, Any]:
        """The keyword arguments that carry this model's settings to another over the same states."""
        flags = {name: self._flags(positions) for name, positions in self.set_positions.items()}
        return {
            "terminal": self._flags(self.terminal_positions),
            "sense": self.sense,
            "reward_sd": self.reward_sd,
            "start": self.start,
            "sets": flags,
        }

    def _flags(self, positions: Ints) -> Mask:
        flags = np.zeros(self.n_states, dtype=bool)
        flags[positions] = True
        return flags

    def replace(
        self,
        *,
        gamma: Any = _SAME,
        P: Any = _SAME,
        r: Any = _SAME,
        absorbing: Any = None,
        terminal: Any = None,
        discount_rate: Any = None,
        **options: Any,
    ) -> Self:
        """A changed copy, with another `gamma`, `P` or `r`, or any option of the constructors.

        States made `absorbing` stay put and go on earning their expected reward. States made `terminal` lose their
        transitions and rewards, and join those that were terminal already.

        >>> sj.MRP([[0, 1], [1, 0]], [1, 2], gamma=0.5).replace(absorbing=[1]).P.toarray()
        array([[0., 1.],
               [0., 1.]])
        """
        if gamma is _SAME:
            gamma = self.given_gamma if discount_rate is None else None
        if P is _SAME and r is _SAME and absorbing is None and terminal is None and not options:
            changed = copy.copy(self)
            changed.__dict__["given_gamma"] = as_gamma(gamma, discount_rate)
            return changed
        if self.rows.all_states is not None and not (P is r is _SAME and absorbing is terminal is None):
            raise ModelError("In a block of states, P, r, absorbing and terminal cannot change. Call from_pairs again.")
        settings = self.options()
        draft = self.draft if P is _SAME else self._with_probabilities(P, keep_rewards=r is _SAME)
        new_ends = self.mask(terminal)
        settings["terminal"] = settings["terminal"] | new_ends
        if r is not _SAME:
            draft = drafts.with_rewards(draft, r, np.flatnonzero(settings["terminal"]))
        elif new_ends.any():
            draft = replace(draft.with_loops(np.flatnonzero(new_ends)), as_matrix=draft.as_matrix)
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
        return replace(draft, rows=draft.rows.with_rewards(self.draft.rows.r))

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
