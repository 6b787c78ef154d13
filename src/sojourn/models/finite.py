"""The finite models. A chain is a reward process that pays nothing, which is a decision process with one action."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, Self

import numpy as np

from sojourn.errors import ModelError
from sojourn.kernels.arrays import Ints
from sojourn.models import drafts
from sojourn.models.labels import Labels
from sojourn.models.matrices import is_keyed, is_sparse
from sojourn.models.model import Model as Model
from sojourn.models.model import Sense as Sense
from sojourn.models.model import transition_table as transition_table
from sojourn.models.numbers import as_numbers
from sojourn.models.transitions import from_nested
from sojourn.models.validation import Draft

MAX_STATES = 1_000_000  # that `from_function` finds, unless told otherwise


class MarkovChain(Model):
    """A chain with transition matrix P[from, to].

    `P` is nested lists, a NumPy or SciPy sparse array, a labelled DataFrame, or `{state: {next: p}}`. `states` are
    the labels, by default those of `P` or else 0..n-1. The other `options` are those of every `Model`.

    >>> MarkovChain({"dry": {"dry": 0.9, "wet": 0.1}, "wet": {"dry": 1}})
    MarkovChain(2 states, 3 transitions)
    """

    _columns = ("state", "next_state", "probability")

    def __init__(self, P: Any, states: Any = None, **options: Any) -> None:
        self._build(drafts.from_square(P, states), **options)

    def replace(self, **changes: Any) -> Self:
        """A changed copy, as `Model.replace` makes, but without rewards."""
        if "r" in changes:
            raise ModelError("A MarkovChain has no rewards. Use MRP(chain.P, r, states=chain.states).")
        return super().replace(**changes)


class MRP(Model):
    """A reward process: a chain that pays `r` per state (a vector or mapping) or per transition (a matrix).

    `P` and `states` are as in `MarkovChain`. A state's reward is earned on leaving it. `gamma` is the discount, 1 for
    none; it is never guessed. `reward_sd` is the standard deviation of Gaussian noise on each reward, which changes no
    expected value. The other `options` are those of every `Model`.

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
        cls,
        start: Any,
        step: Any,
        gamma: Any = None,
        *,
        max_states: int = MAX_STATES,
        reward_range: Any = None,
        **options: Any,
    ) -> Any:
        """As `MDP.from_function`, with a `step(state)` that yields (next state, probability, reward).

        >>> MRP.from_function(3, lambda n: [(n - 1, 0.5, 1), (n, 0.5, 1)], gamma=1, terminal=[0])
        MRP(4 states, 7 transitions, 1 terminal, gamma=1.0)
        """
        from sojourn.models.functions import from_functions

        return from_functions(cls, start, None, step, gamma, max_states, reward_range, **options)


class MDP(Model):
    """A decision process with probabilities P[s, a, s'] and rewards of shape (S,), (S, A) or (S, A, S).

    A reward of -inf marks an action as unavailable. With `sense="min"` the numbers are costs, and inf does.
    `P` may also be `{state: {action: {next: p}}}`, and `r` a mapping by state or by state and action. `states` and
    `actions` are the labels, by default 0..n-1. `gamma` is the discount, 1 for none; it is never guessed. The other
    `options` are those of every `Model`.

    >>> MDP([[[1, 0], [0, 1]], [[0, 1], [0, 0]]], r=[[1, 0], [2, -np.inf]], actions=["stay", "go"]).actions_in(1)
    ['stay']
    """

    _columns = ("state", "action", "next_state", "probability", "reward")

    def __init__(
        self,
        P: Any,
        r: Any,
        gamma: Any = None,
        states: Any = None,
        actions: Any = None,
        sense: Sense = "max",
        **options: Any,
    ) -> None:
        draft = (from_nested if isinstance(P, Mapping) and not is_sparse(P) else drafts.from_cube)(P, states, actions)
        self._build(draft, gamma, r=r, sense=sense, **options)

    @classmethod
    def from_action_matrices(
        cls, Ps: Any, r: Any, gamma: Any = None, states: Any = None, actions: Any = None, **options: Any
    ) -> Self:
        """From one (S, S) matrix per action, dense or sparse, in a list or by label in a mapping.

        `r` has shape (S,) or (S, A), or is one (S, S) matrix of transition rewards per action. The other arguments
        are as in `MDP`.

        >>> MDP.from_action_matrices({"stay": np.eye(2), "swap": [[0, 1], [1, 0]]}, r=[0, 1], gamma=0.9)
        MDP(2 states, 2 actions, 4 transitions, gamma=0.9)
        """
        if np.isscalar(r):  # one reward for all states passes over the terminal ones
            r, options = 0, options | {"r": r}
        return cls.from_draft(drafts.from_action_matrices(Ps, r, states, actions), gamma, **options)

    @classmethod
    def from_pairs(
        cls,
        P: Any,
        r: Any,
        offsets: Any,
        gamma: Any = None,
        states: Any = None,
        actions: Any = None,
        *,
        first_state: int | None = None,
        **options: Any,
    ) -> Self:
        """From one row of `P` and one reward per state-action pair; state s owns rows `offsets[s]:offsets[s + 1]`.

        `actions` labels every row, or the first, second, ... action of every state. `r` may also be a matrix of
        transition rewards, shaped like `P`. With `first_state`, the rows are one block of a larger model's states.
        The other arguments are as in `MDP`. This is the internal form, and the fastest way to build a large model.

        >>> MDP.from_pairs([[1, 0], [0, 1], [0, 1]], r=[1, 0, 2], offsets=[0, 2, 3], gamma=0.9).actions_in(1)
        [0]
        """
        draft = drafts.from_pairs(P, offsets, states, actions, first_state)
        return cls.from_draft(draft, gamma, r=r, per_pair=True, **options)

    @classmethod
    def from_function(
        cls,
        start: Any,
        actions: Any,
        step: Any,
        gamma: Any = None,
        *,
        max_states: int = MAX_STATES,
        reward_range: Any = None,
        **options: Any,
    ) -> Any:
        """The states that can be reached from `start`, which may be any hashable values.

        `actions(state)` lists the actions, and `step(state, action)` yields (next state, probability, reward).
        `terminal` lists the states where the process ends, or is a function that tells them. `start` may also be a
        list of states, or weights by state. Finding more than `max_states` is refused. The rest is as in `MDP`.

        With a gamma below 1 and `reward_range=(low, high)` there may be infinitely many states. The result is then an
        `InfiniteModel`, which `solve` explores until the bound at the start is met.

        >>> MDP.from_function(0, lambda n: [0, 1], lambda n, up: [(min(n + up, 4), 1, n)], gamma=0.9)
        MDP(5 states, 2 actions, 10 transitions, gamma=0.9)
        """
        from sojourn.models.functions import from_functions

        return from_functions(cls, start, actions, step, gamma, max_states, reward_range, **options)

    @classmethod
    def from_gymnasium(cls, env: Any, gamma: Any = None, **options: Any) -> Self:
        """From `env`: a Gymnasium environment with a transition table, its registered name, or the table `P` itself.

        Steps that terminate lead to an added last state, "(end)". A step limit is not part of the model. The
        environment's start distribution becomes `start`. The other arguments are as in `MDP`.

        >>> MDP.from_gymnasium("FrozenLake-v1", gamma=0.99)
        MDP(17 states, 4 actions, 153 transitions, 1 terminal, gamma=0.99)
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
        return Draft(rows, self.layout, as_matrix=True)
