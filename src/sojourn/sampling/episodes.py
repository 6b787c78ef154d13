"""Sampled episodes: as paths, as returns and as a log."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, overload

import numpy as np

from sojourn.errors import ModelError
from sojourn.kernels import drawing
from sojourn.kernels.arrays import Array, Floats, Ints, Mask, frozen, owners
from sojourn.kernels.readiness import runner
from sojourn.models.display import Shown, printable
from sojourn.models.finite import MarkovChain, Model
from sojourn.models.labels import Labels
from sojourn.models.policies import Choices
from sojourn.models.results import DENSE_LIMIT, digits, import_pandas, polars_frame
from sojourn.models.rows import Rows
from sojourn.sampling.streams import Streams

_SHOWN_EPISODES = 10
_SHOWN_STEPS = 16


def discounted_sums(rewards: Floats, bounds: Ints, gamma: float | None) -> Floats:
    """The return of each of `rewards[bounds[i]:bounds[i + 1]]`; undiscounted without a gamma."""
    sums = np.empty(len(bounds) - 1)
    loop = runner(drawing.discounted_sums, len(rewards) // 10)
    loop(frozen(rewards.view()), frozen(bounds.view()), 1.0 if gamma is None else gamma, sums)
    return finite_returns(sums)


def finite_returns(returns: Floats) -> Floats:
    if not np.isfinite(returns).all():
        raise ModelError("A return overflows float64, whose largest number is 1.8e308. Give rewards in larger units.")
    return frozen(returns)


@dataclass(frozen=True, eq=False, repr=False)
class Episode(Shown):
    """One path. `actions[t]` and `rewards[t]` belong to the step that leaves `states[t]`; `total` is the return.

    `ended` tells a terminal state from a cut-off. Without actions or rewards in the model, those fields are None.
    """

    states: list[Any]
    actions: list[Any] | None
    rewards: Floats | None
    total: float | None
    ended: bool

    def __len__(self) -> int:
        return len(self.states) - 1

    def __repr__(self) -> str:
        return _path_text(self, len(self), self.states[-1], _SHOWN_STEPS)

    def text(self) -> str:
        """The whole path, however long."""
        return _path_text(self, len(self), self.states[-1], len(self))


def _path_text(head: Episode, steps: int, last: Any, most: int) -> str:
    """A path of `steps` steps to `last`, of which `head` holds the first `most` at least."""
    shown = range(min(steps, most))
    arrows = ["->" if head.actions is None else f"-{printable(head.actions[step])}->" for step in shown]
    moves = [f"{printable(head.states[step])} {arrows[step]}" for step in shown] + ["... ->"] * (steps > most)
    notes = [f"{steps:,} step{'s' * (steps != 1)}"]
    if head.total is not None:
        notes.append(f"return {digits(head.total, most=6)}")
    return f"{' '.join([*moves, printable(last)])}  ({', '.join(notes)})"


class Episodes(Shown, Sequence[Episode]):
    """A sequence of `Episode`s, kept as arrays: episode i visits `indices[bounds[i]:bounds[i + 1]]`.

    `indices` are positions in `model.states`. `seed` repeats the run.
    """

    model: Model
    seed: int
    bounds: Ints
    indices: Ints
    _choices: Choices | None
    _chain: Rows
    _entries: Ints | None  # of the chain, where the state does not settle the action and the reward

    def __init__(
        self,
        model: Model,
        choices: Choices | None,
        chain: Rows,
        streams: Streams,
        bounds: Ints,
        indices: Ints,
        entries: Ints | None,
    ) -> None:
        vars(self).update(model=model, seed=streams.seed, bounds=frozen(bounds), indices=frozen(indices))
        vars(self).update(_choices=choices, _chain=chain, _entries=entries)

    @cached_property
    def lengths(self) -> Ints:
        """The steps in each episode."""
        return frozen(self._last - self.bounds[:-1])

    @cached_property
    def ended(self) -> Mask:
        """Which episodes reached a terminal state. The others were cut off."""
        return frozen(np.isin(self.indices[self._last], self.model.terminal_positions))

    @cached_property
    def returns(self) -> Floats:
        """Each episode's discounted sum of rewards, up to its last step."""
        return discounted_sums(self._rewards, self.bounds, self.model.gamma)

    @property
    def paths(self) -> list[list[Any]]:
        """Each episode's states, by label."""
        return [self.model.states.take(path) for path in np.split(self.indices, self.bounds[1:-1])]

    @property
    def _last(self) -> Ints:
        return self.bounds[1:] - 1

    @property
    def _paid(self) -> bool:
        return not isinstance(self.model, MarkovChain)

    @cached_property
    def _rewards(self) -> Floats:
        """What was earned on leaving each of `indices`; 0 in an episode's last state."""
        chain = self._chain
        rewards = chain.r[self.indices] if chain.rewards is None else chain.rewards[self._entries]
        if self.model.reward_sd:
            rewards += Streams(self.seed).generator().normal(0, self.model.reward_sd, len(rewards))
        rewards[self._last] = 0
        return frozen(rewards)

    @cached_property
    def _actions(self) -> Ints:
        """The position in `model.actions` of what was done in each of `indices`; -1 in an episode's last state."""
        assert self._choices is not None
        pairs = self._choices.pairs
        codes = self.model.layout.action_codes(pairs)
        if self._choices.deterministic:
            taken = codes[self.indices]
        else:
            taken = np.repeat(codes, np.diff(self.model.rows.indptr)[pairs])[self._entries]
        taken[self._last] = -1
        return taken

    def _episode(self, number: int, steps: int) -> Episode:
        """The first `steps` steps of an episode, with the return of all of it."""
        low, actions = self.bounds[number], self.model.layout.actions
        return Episode(
            self.model.states.take(self.indices[low : low + steps + 1]),
            None if actions is None else actions.take(self._actions[low : low + steps]),
            self._rewards[low : low + steps] if self._paid else None,
            float(self.returns[number]) if self._paid else None,
            bool(self.ended[number]),
        )

    def __len__(self) -> int:
        return len(self.bounds) - 1

    @overload
    def __getitem__(self, number: int) -> Episode: ...
    @overload
    def __getitem__(self, number: slice) -> list[Episode]: ...
    def __getitem__(self, number: int | slice) -> Episode | list[Episode]:
        if isinstance(number, slice):
            return [self[each] for each in range(len(self))[number]]
        number = range(len(self))[number]
        return self._episode(number, int(self.lengths[number]))

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        """The states by label, one row per episode. An episode that ended early stays in its terminal state."""
        width = len(self.indices) if len(self) == 1 else int(self.lengths.max()) + 1
        if len(self) * width == len(self.indices):
            table = self.indices.reshape(len(self), width)
        elif len(self) * width > DENSE_LIMIT:
            raise ModelError(f"An array of shape {(len(self), width)} is too large. Use .paths or .to_polars().")
        else:
            table = self.indices[np.minimum(self.bounds[:-1, None] + np.arange(width), self._last[:, None])]
        if self.model.states.default:
            return np.array(table, dtype=dtype, copy=copy)
        return np.asarray(np.asarray(self.model.states)[table], dtype=dtype)

    def to_polars(self) -> Any:
        """A log with one row per state visited: id, time, state, and action, reward and ended where the model has them.

        A row's action and reward belong to the step that leaves it, so an episode's last row has no action and the
        reward 0. `ended` is true on that row if its state is terminal, and false if the episode was cut off.
        """
        import polars as pl

        return pl.DataFrame(self._columns(_polars_labels))

    def to_pandas(self) -> Any:
        """The log of `to_polars`, with the labels as they are."""
        return import_pandas().DataFrame(self._columns(_plain_labels))

    def _columns(self, labelled: Any) -> dict[str, Any]:
        ids = owners(self.bounds).astype(np.int64)
        columns: dict[str, Any] = {"id": ids, "time": np.arange(len(ids)) - self.bounds[ids]}
        columns["state"] = labelled(self.model.states, self.indices)
        if self.model.layout.actions is not None:
            columns["action"] = labelled(self.model.layout.actions, self._actions)
        if self._paid:
            columns["reward"] = self._rewards
        if len(self.model.terminal_positions):
            columns["ended"] = np.zeros(len(ids), dtype=bool)
            columns["ended"][self._last] = self.ended
        return columns

    def lines(self, most: int) -> list[str]:
        """The first `most` episodes as paths, long ones shortened."""
        lines = []
        for number, steps in enumerate(self.lengths[:most].tolist()):
            last = self.model.states[int(self.indices[self.bounds[number + 1] - 1])]
            lines.append(_path_text(self._episode(number, min(steps, _SHOWN_STEPS)), steps, last, _SHOWN_STEPS))
        return lines + [f"... and {len(self) - most:,} more"] * (len(self) > most)

    def __repr__(self) -> str:
        return "\n".join(self.lines(_SHOWN_EPISODES))


def _polars_labels(labels: Labels, positions: Ints) -> Any:
    """The labels at `positions`, with null for -1."""
    names = polars_frame({"label": labels})["label"]
    if names.n_unique() < len(labels):  # 1 and "1" must stay two labels as text
        names = polars_frame({"label": [repr(label) for label in labels]})["label"]
    return names.extend_constant(None, 1).gather(positions)


def _plain_labels(labels: Labels, positions: Ints) -> Array:
    names = np.asarray(labels)
    if positions.min() < 0 or names.dtype.kind == "U":  # as objects, the rows share their strings
        names = np.append(names.astype(object), np.array(None))
    return names[positions]
