"""The policy of a finite horizon whose states cannot be listed."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any, Self


class Controls(tuple[Callable[[Any], Any], ...]):
    """For each step, a function from a state or belief to an action. `simulate` follows it as it would `solution`."""

    solution: Any

    @classmethod
    def of(cls, solution: Any) -> Self:
        controls = cls(partial(solution.action, step=step) for step in range(solution.steps))
        controls.solution = solution
        return controls

    def __repr__(self) -> str:
        return f"Controls({len(self):,} step{'s' * (len(self) != 1)}, each a function that gives an action)"
