"""What an estimate tells its user about the log."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from sojourn.kernels.arrays import Ints
from sojourn.models.labels import Labels, listing


@dataclass(frozen=True)
class Finding:
    """Something to know before trusting an estimate. A statistical test adds its `p_value` and `effect` size."""

    code: str
    message: str
    states: tuple[Any, ...] = ()
    p_value: float | None = None
    effect: float | None = None

    @classmethod
    def about(cls, code: str, message: str, labels: Labels, positions: Ints) -> Finding:
        """A finding whose message goes on to name its states."""
        states = tuple(labels.take(positions))
        return cls(code, f"{message}: {listing(states, len(states))}.", states)

    def __str__(self) -> str:
        return f"{self.code}: {self.message}"


@dataclass(frozen=True)
class RowCounts:
    """What became of the rows of a log. The fields sum to `total`."""

    transitions: int
    censored: int = 0  # an id's last row, which only supplies a next state
    terminal: int = 0  # in a terminal state
    unknown: int = 0  # the state is null
    before_unknown: int = 0
    before_gap: int = 0
    zero_weight: int = 0
    into_dead_ends: int = 0
    other_actions: int = 0  # left out in evaluating a policy

    @property
    def total(self) -> int:
        return sum(vars(self).values())

    def __str__(self) -> str:
        parts = (f"{count:,} {name.replace('_', ' ')}" for name, count in vars(self).items() if count)
        return f"{counted(self.total, 'row')}: {', '.join(parts)}"


def counted(count: int, noun: str) -> str:
    """
    >>> counted(1, "row"), counted(1200, "id")
    ('1 row', '1,200 ids')
    """
    return f"{count:,} {noun}{'s' * (count != 1)}"
