"""Decision processes whose state is hidden."""

from __future__ import annotations

import copy
import re
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property, partial
from typing import Any, NamedTuple, Self

import numpy as np

from sojourn.errors import ModelError
from sojourn.kernels.arrays import Floats, Ints, frozen, gather, owners
from sojourn.models.belief_mdp import reachable_beliefs
from sojourn.models.beliefs import Beliefs, Dynamics
from sojourn.models.display import notebook_html, stacked
from sojourn.models.finite import MDP, Sense, transition_table
from sojourn.models.labels import Labels, listing, plain
from sojourn.models.layout import Layout
from sojourn.models.matrices import is_keyed, is_sparse
from sojourn.models.numbers import as_floats, as_numbers
from sojourn.models.results import LabelledVector
from sojourn.models.rows import Rows
from sojourn.models.sensors import read_sensor
from sojourn.models.validation import ROW_SUM_TOLERANCE, Draft


class Outcomes(NamedTuple):
    """Every way in which a step can turn out, as positions. Entry k of a POMDP's `moves` has those from `starts[k]`."""

    starts: Ints
    state: Ints
    action: Ints
    next_state: Ints
    observation: Ints
    chance: Floats  # of the observation, given the rest


class POMDP:
    """A decision process that shows observation o with chance Z[s', a, o] when action a has led to state s'.

    `P` and `r` are as for an `MDP`, in which every state has every action; `r` may also have shape (S, A, S, O).
    `Z` has shape (S, A, O), or (S, O) if the action makes no difference, or is nested mappings or a frame.
    `start` is the first belief: a state, or weights over states. By default it is uniform.
    `states`, `actions` and `observations` are labels, and `mdp` is the same process with its state in view.
    The options `terminal`, `normalize`, `sets` and `discount_rate` are those of every finite model.

    >>> POMDP([[[1, 0]], [[0, 1]]], Z=[[0.8, 0.2], [0.3, 0.7]], r=[1, 0], gamma=0.9)
    POMDP(2 states, 1 action, 2 observations, gamma=0.9)
    """

    finite_refusal = "This needs the state in view, and a POMDP hides it. Use pomdp.mdp, or pomdp.belief_mdp()."

    mdp: MDP  # the same process with its state in view
    observations: Labels
    moves: Rows  # row s * n_actions + a leads to next states
    sensor: Rows  # row s' * n_actions + a leads to observations
    outcome_rewards: Floats | None  # one for each of `outcomes()`, where rewards depend on the observation

    def __init__(
        self, P: Any, Z: Any, r: Any, gamma: Any = None, states: Any = None, actions: Any = None,
        observations: Any = None, start: Any = None, sense: Sense = "max", **options: Any,
    ) -> None:  # fmt: skip
        r, paid = _split_rewards(r)
        mdp = MDP(P, r, gamma, states, actions, sense, start=start, **options)
        self._build(mdp, Z, observations, options.get("normalize", False), paid)

    @classmethod
    def from_mdp(
        cls, mdp: MDP, Z: Any, observations: Any = None, *, normalize: bool = False,
        rewards: Callable[[Outcomes], Floats] | None = None,
    ) -> Self:  # fmt: skip
        """Hide the state of an MDP, which may be sparse and large. `Z` may have one sparse row per state and action.

        `rewards`, if given, takes `Outcomes` and returns a reward for each, in place of the MDP's own.
        """
        if not isinstance(mdp, MDP) or mdp.rows.all_states is not None:
            raise ModelError(f"Expected a whole MDP, not {type(mdp).__name__}. Build one first, with its actions.")
        return cls.__new__(cls)._build(mdp, Z, observations, normalize, rewards)

    def _build(self, mdp: MDP, Z: Any, observations: Any, normalize: bool, rewards: Any) -> Self:
        if mdp.reward_sd:
            raise ModelError("A POMDP takes no reward_sd, which would change no value. Leave it out.")
        if mdp.start is None:
            mdp = copy.copy(mdp)
            mdp.__dict__["start"] = mdp.start_weights(np.ones(mdp.n_states))
        moves = every_action(mdp)
        layout = Layout(mdp.states, moves.offsets, mdp.actions)
        sensor, observations = read_sensor(Z, layout, observations, normalize)
        self.__dict__.update(mdp=mdp, observations=observations, moves=moves, sensor=sensor, outcome_rewards=None)
        if rewards is not None:
            self._pay(rewards, layout)
        return self

    def _pay(self, rewards: Any, layout: Layout) -> None:
        """Take rewards per outcome, and give the MDP their means."""
        cells = self.outcomes()
        if callable(rewards):
            paid = as_floats(as_numbers(rewards(cells), "rewards"))
            if paid.shape != cells.state.shape:
                raise ModelError(f"rewards returned shape {paid.shape}. Return one per outcome: {cells.state.shape}.")
        else:
            shape = (self.n_states, len(self.actions), self.n_states, len(self.observations))
            if rewards.shape != shape:
                raise ModelError(f"r has shape {rewards.shape}, which does not fit P and Z. Give {shape}.")
            paid = rewards[cells.state, cells.action, cells.next_state, cells.observation]
        for at in np.flatnonzero(~np.isfinite(paid))[:1]:
            place = layout.place(int(cells.state[at]) * len(self.actions) + int(cells.action[at]))
            raise ModelError(f"A reward of {place} is {paid[at]}. Give a finite number.")
        least, most = (extreme.reduceat(paid, cells.starts[:-1]) for extreme in (np.minimum, np.maximum))
        means = np.clip(np.add.reduceat(cells.chance * paid, cells.starts[:-1]), least, most)
        rows = paying(self.moves, means)
        mdp = MDP.from_draft(Draft(rows, layout), self.mdp.given_gamma, normalize=True, **self.mdp.options())
        mdp.__dict__["start"] = self.start
        varied = frozen(paid) if (least < most).any() else None
        self.__dict__.update(mdp=mdp, moves=every_action(mdp), outcome_rewards=varied)

    def __setattr__(self, name: str, value: Any) -> None:
        raise AttributeError(f"A model never changes. Use model.replace({name}=...) for a changed copy.")

    @property
    def states(self) -> Labels:
        return self.mdp.states

    @property
    def n_states(self) -> int:
        return self.mdp.n_states

    @property
    def actions(self) -> Labels:
        return self.mdp.actions

    @property
    def gamma(self) -> float | None:
        return self.mdp.gamma

    @property
    def sense(self) -> Sense:
        return self.mdp.sense

    @property
    def terminal(self) -> list[Any]:
        return self.mdp.terminal

    @property
    def sets(self) -> Any:
        return self.mdp.sets

    @property
    def start(self) -> Floats:
        """The first belief, in the order of `states`."""
        return self.mdp.start_weights()

    @property
    def P(self) -> Any:
        """A SciPy CSR array whose row `s * len(actions) + a` holds the chances of the next states."""
        matrix = self.moves.matrix().copy()
        matrix.sum_duplicates()
        return matrix

    @property
    def Z(self) -> Any:
        """A SciPy CSR array whose row `s' * len(actions) + a` holds the chances of the observations."""
        return self.sensor.matrix()

    @property
    def r(self) -> Floats:
        """The expected reward of each row of `P`."""
        return self.moves.r

    def outcomes(self) -> Outcomes:
        state, action = np.divmod(self.moves.entry_pairs(), len(self.actions))
        starts, entries = gather(self.sensor.indptr, self.moves.indices.astype(np.int64) * len(self.actions) + action)
        move = owners(starts)
        seen, chance = self.sensor.indices[entries], self.sensor.p[entries]
        return Outcomes(starts, state[move], action[move], self.moves.indices[move], seen, chance)

    def dynamics(self) -> Dynamics:
        return Dynamics(self.moves, self.sensor)

    @cached_property
    def _tracker(self) -> Dynamics:
        """Serves every `update_belief`, so that a long run of them is compiled."""
        return self.dynamics()

    def belief(self, belief: Any = None) -> Floats:
        """A belief as chances in the order of `states`: from a state, a mapping or a vector; by default `start`."""
        if isinstance(belief, LabelledVector):
            belief = belief.values if belief.labels == self.states else belief.to_dict()
        try:
            weights = self.mdp.start_weights(belief, normalize=False)
        except ModelError as error:
            raise type(error)(re.sub(r"^(The weights in )?start", r"\1belief", str(error))) from None
        total = weights.sum()
        if not abs(total - 1) <= 100 * ROW_SUM_TOLERANCE:
            raise ModelError(f"The belief sums to {total:.12g}, not 1. Give each state its probability.")
        return weights if belief is None else weights / total

    def replace(self, *, Z: Any = None, observations: Any = None, **changes: Any) -> Self:
        """A changed copy. It takes `Z`, `observations`, and whatever `MDP.replace` takes, such as `gamma` or `start`.

        >>> sj.examples.tiger().replace(gamma=0.75, start="tiger-left").start
        array([1., 0.])
        """
        paid: Any = None
        if "r" in changes:
            changes["r"], paid = _split_rewards(changes["r"])
        elif self.outcome_rewards is not None:
            if Z is not None or changes.keys() & {"P", "terminal", "absorbing"}:
                raise ModelError("This model's rewards belong to its outcomes. When those change, give a new r too.")
            paid = lambda _: self.outcome_rewards  # noqa: E731
        normalize = Z is None or changes.get("normalize", False)
        if Z is None:
            Z = replace(self.sensor, p=self.sensor.given).matrix()
        labels = self.observations if observations is None and not self.observations.default else observations
        return type(self).__new__(type(self))._build(self.mdp.replace(**changes), Z, labels, normalize, paid)

    def belief_mdp(self, start: Any = None, depth: int | None = None, max_states: int = 100_000) -> MDP:
        """The beliefs that can be reached from `start`, as the states of an MDP. Each is a tuple of probabilities.

        Beliefs that agree to 12 digits are one state, and chances below 1e-12 are left out. With `depth`, a belief
        that takes that many steps to reach is terminal, which leaves the values over `depth` steps as they were.

        >>> sj.examples.tiger().belief_mdp(depth=1).states
        [(0.5, 0.5), (0.85, 0.15), (0.15, 0.85)]
        """
        return reachable_beliefs(self, self.belief(start), depth, max_states)

    def __repr__(self) -> str:
        kinds = (self.states, self.actions, self.observations)
        parts = [f"{len(labels):,} {labels.noun}{'s' * (len(labels) != 1)}" for labels in kinds]
        parts += [f"gamma={self.gamma!r}"] * (self.gamma is not None) + ["minimising"] * (self.sense == "min")
        return f"POMDP({', '.join(parts)})"

    def _repr_html_(self) -> str:
        seen = f"Observations: {self.observations!r}"
        return notebook_html(stacked(repr(self), transition_table(self.mdp), seen))


def update_belief(pomdp: POMDP, belief: Any, action: Any, observation: Any) -> LabelledVector:
    """The belief after an action and an observation: b'(s') is in proportion to Z[s', a, o] sum_s b(s) P[s, a, s'].

    `belief` is a vector, a mapping or a state; None is the model's start.

    >>> update_belief(sj.examples.tiger(), [0.5, 0.5], "listen", "hear-left")
    state        belief
    tiger-left     0.85
    tiger-right    0.15
    """
    if not isinstance(pomdp, POMDP):
        raise ModelError(f"update_belief needs a POMDP, not {type(pomdp).__name__}. Build one, or load a .pomdp file.")
    taken, seen = pomdp.actions.index(action), pomdp.observations.index(observation)
    branch = partial(pomdp._tracker.branch, Beliefs.of(pomdp.belief(belief)), np.zeros(1, int), np.array([taken]))
    if not (joint := branch(np.array([seen])).children).size:
        possible = branch().observations
        raise ModelError(
            f"Observation {plain(observation)!r} is impossible after action {plain(action)!r} from this belief, where "
            f"only {listing(pomdp.observations.take(possible), len(possible))} can be seen. Check the observation and "
            "Z, or begin from a belief that does not rule out the true state."
        )
    return LabelledVector(joint.normalised().dense(pomdp.n_states)[0], pomdp.states, "belief")


def _split_rewards(r: Any) -> tuple[Any, Floats | None]:
    """Rewards that an MDP can hold, and those that depend on the observation."""
    if isinstance(r, list | tuple | np.ndarray):
        r = as_numbers(r, "r")
    if not is_keyed(r) and len(getattr(r, "shape", ())) == 4:
        return 0, as_floats(r.toarray() if is_sparse(r) else r)
    return r, None


def paying(rows: Rows, rewards: Floats) -> Rows:
    """Rows for a draft, with a reward for each entry; or for each pair, if that says as much."""
    per_pair = np.append(rewards, 0.0)[rows.indptr[:-1]] * (np.diff(rows.indptr) > 0)
    if np.array_equal(rewards, np.repeat(per_pair, np.diff(rows.indptr))):
        return replace(rows, p=rows.given, r=per_pair, rewards=None)
    return replace(rows, p=rows.given, r=np.zeros(rows.n_pairs), rewards=rewards)


def every_action(mdp: MDP) -> Rows:
    """The MDP's rows in the order of state and then action. A terminal state's loop stands for all of its actions."""
    rows, width = mdp.rows, len(mdp.actions)
    codes, owner = mdp.layout.action_codes(), rows.pair_states()
    pairs = np.full((rows.n_states, width), -1)
    pairs[owner[codes >= 0], codes[codes >= 0]] = np.flatnonzero(codes >= 0)
    pairs[owner[codes < 0]] = np.flatnonzero(codes < 0)[:, None]
    for state, action in np.argwhere(pairs < 0)[:1].tolist():
        raise ModelError(
            f"State {mdp.states[state]!r} lacks action {mdp.actions[action]!r}, but an agent that cannot see the state "
            "must be able to try every action. Give it transitions and a finite penalty there."
        )
    if np.array_equal(pairs.ravel(), np.arange(rows.n_pairs)):
        return rows
    return rows.take(pairs.ravel(), np.arange(rows.n_states + 1) * width)
