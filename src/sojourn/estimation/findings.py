"""What an estimate tells its user about the log."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from sojourn.kernels.arrays import Ints
from sojourn.models.labels import Labels, listing

UNUSED_REWARD = "unused_reward"  # the code of the one finding that withholds the values


@dataclass(frozen=True)
class Finding:
    """Something to know before trusting an estimate.

    `code` names its kind, `message` explains it, and `states` are those concerned. A statistical test adds its
    `p_value` and `effect` size.
    """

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


class Findings(list[Finding]):
    """A list that prints one finding to a line."""

    def __repr__(self) -> str:
        return "\n".join(map(str, self)) or "[]"


@dataclass(frozen=True)
class RowCounts:
    """What became of the rows of a log. The fields sum to `total`."""

    transitions: int
    """Rows that were counted as a step."""
    censored: int = 0
    """An id's last row, which only supplies a next state."""
    terminal: int = 0
    """Rows in a terminal state."""
    unknown: int = 0
    """Rows whose state is null."""
    before_unknown: int = 0
    """Rows whose next state is null."""
    before_gap: int = 0
    """Rows left out by `gaps="split"`."""
    zero_weight: int = 0
    """Rows with the weight 0."""
    into_dead_ends: int = 0
    """Rows left out by `dead_ends="censor"`."""
    other_actions: int = 0
    """Rows left out in evaluating a policy."""

    @property
    def total(self) -> int:
        return sum(vars(self).values())

    def __str__(self) -> str:
        parts = (f"{count:,} {name.replace('_', ' ')}" for name, count in vars(self).items() if count)
        return f"{counted(self.total, 'row')}: {', '.join(parts)}"


@dataclass(frozen=True)
class Account:
    """How a log was read: the fate of its rows, what was noticed on the way, and the time between two rows."""

    rows: RowCounts
    findings: tuple[Finding, ...]
    step: str | None


def counted(count: int, noun: str) -> str:
    """
    >>> counted(1, "row"), counted(1200, "id")
    ('1 row', '1,200 ids')
    """
    return f"{count:,} {noun}{'s' * (count != 1)}"
