"""The errors that sojourn raises on purpose."""

import math


class SojournError(Exception):
    """A refusal that names its cause."""


class ModelError(SojournError, ValueError):
    """The input is wrong, or the question has no answer for it."""


class LabelError(ModelError, KeyError):
    """A state or action that the model does not have."""

    __str__ = Exception.__str__  # KeyError would print the message in quotes


class AccuracyError(SojournError):
    """The bound asked for cannot be proven. `error_bound` is the best that was."""

    def __init__(self, message: str, error_bound: float = math.inf) -> None:
        super().__init__(message)
        self.error_bound = error_bound
