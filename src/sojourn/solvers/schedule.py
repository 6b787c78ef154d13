"""What the finite-horizon calls share: a number of steps, and a model that may change from one to the next."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from sojourn.backends.choice import check_device
from sojourn.errors import ModelError
from sojourn.kernels.jit import SMALL
from sojourn.models.finite import Model
from sojourn.models.labels import plain
from sojourn.models.numbers import as_number
from sojourn.models.policies import require_model
from sojourn.models.rows import Rows

_WORTH_LOADING = 200 * SMALL  # entries that NumPy sweeps in about the time that Numba takes to load


def read_steps(steps: Any) -> int:
    count = None if steps is None or isinstance(steps, bool) else as_number(steps, "steps")
    if count is None or not 0 <= count < 2**62 or count != int(count):
        raise ModelError(f"steps is {plain(steps)!r:.60}, but must be a whole number, 0 or more.")
    return int(count)


@contextmanager
def blaming(place: str) -> Iterator[None]:
    """Begin the message of any refusal with where it arose."""
    try:
        yield
    except ModelError as error:
        error.args = (f"{place}: {error}",)
        raise


def device_for(rows: Rows, sweeps: int, device: str) -> str:
    """Many sweeps of a small model are worth compiled loops too."""
    check_device(device)
    worth = SMALL // 5 if "numba" in sys.modules else _WORTH_LOADING
    return "cpu" if device == "auto" and rows.n_entries * sweeps > worth else device


class Schedule:
    """The model in force at each step: one for all, a list, or a function of the step, counted from 0."""

    def __init__(self, model: Any, steps: Any, require: Callable[[Any], Model] = require_model) -> None:
        self._require = require
        listed = isinstance(model, Sequence) and not isinstance(model, str)
        self.steps = len(model) if listed and steps is None else read_steps(steps)
        self.varies = listed or callable(model)
        if listed and len(model) < max(self.steps, 1):
            raise ModelError(
                f"The list holds {len(model)} models for {self.steps} steps. Give one per step, and at least one."
            )
        self._source = model.__getitem__ if listed else model
        self.first = self._fetch(0) if self.varies else require(model)

    def __repr__(self) -> str:
        return f"Schedule({self.steps:,} step{'s' * (self.steps != 1)}, beginning with {self.first!r})"

    def _fetch(self, step: int) -> Model:
        with blaming(f"At step {step}"):
            return self._require(self._source(step))

    def at(self, step: int) -> Model:
        if not self.varies or step == 0:
            return self.first
        model, first = self._fetch(step), self.first
        if model.states != first.states:
            raise ModelError(
                f"The model at step {step} has the states {model.states}, but the first has {first.states}. "
                "Give every step the same states in the same order, with states=."
            )
        if model.sense != first.sense:
            raise ModelError(
                f"The model at step {step} has sense {model.sense!r}, but the first has {first.sense!r}. "
                "Give every step the same."
            )
        return model
