"""What the questions about a chain share: reading the model, and the form of an answer."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from sojourn.errors import ModelError
from sojourn.models.finite import Model
from sojourn.models.labels import Labels
from sojourn.models.numbers import as_gamma
from sojourn.models.policies import induce, require_model
from sojourn.models.results import DENSE_LIMIT, LabelledVector
from sojourn.solvers.balance import Shares


class Distribution(LabelledVector):
    """Probabilities, each within `error_bound` of the truth, and within the share `relative_error` of itself.

    The second holds down to 1e-60. `method` is "elimination" or "iteration".
    """

    def __init__(self, shares: Shares, states: Labels) -> None:
        super().__init__(shares.values, states, "probability", shares.error_bound)
        self.relative_error = shares.error
        self.method = shares.method


def as_chain(model: Any, policy: Any, call: str) -> Model:
    """The model, or what `policy` makes of it, with one row per state."""
    model = require_model(model)
    if policy is not None:
        return induce(model, policy)
    if model.rows.n_pairs != model.n_states:
        raise ModelError(
            f"{call} is a question about a chain, and this MDP has a choice of actions. Fix a policy first, with "
            f"{call}(induce(mdp, policy)) or policy=: solve(mdp).policy is the best one, 'uniform' a random one."
        )
    return model


def discount(model: Model, gamma: Any, call: str) -> float:
    """The gamma given to the call, or else the model's."""
    factor = model.given_gamma if gamma is None else as_gamma(gamma)
    if factor is None:
        raise ModelError(f"The model has no gamma, and none is guessed. Give {call} gamma= (1 for no discount).")
    if factor != 1 == float(factor):
        raise ModelError("gamma is closer to 1 than float64 can tell. Give 1, or at most 1 - 1e-15.")
    return float(factor)


def is_list(value: Any) -> bool:
    """Whether several numbers are given, not one."""
    return isinstance(value, Iterable) and not isinstance(value, str) and getattr(value, "ndim", None) != 0


def check_fits(what: str, height: int, width: int, remedy: str) -> None:
    if height * width > DENSE_LIMIT:
        raise ModelError(
            f"{what} would have {height:,} rows of {width:,} numbers, and the limit is {DENSE_LIMIT:,} numbers "
            f"({DENSE_LIMIT * 8 // 10**9} GB). {remedy}"
        )
