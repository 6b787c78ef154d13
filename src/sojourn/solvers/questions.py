"""Reading what a verb is asked: the discount, the tolerance, the method and the kind of result."""

from __future__ import annotations

import math
from typing import Any

from sojourn.errors import ModelError
from sojourn.models.finite import MDP, MRP, MarkovChain, Model
from sojourn.models.numbers import Number, as_number
from sojourn.models.policies import require_model
from sojourn.solvers.answer import Answer
from sojourn.solvers.search import METHODS
from sojourn.solvers.solution import Solution


def discount_of(model: Model, blocks: bool = False) -> Number:
    """The model's gamma, which a value over an infinite horizon cannot do without. `blocks` admits part of a model."""
    if isinstance(model if blocks else require_model(model), MarkovChain):
        raise ModelError(
            "A MarkovChain has no rewards to value. In a file, add rewards or a reward column; "
            "in Python, use MRP(chain.P, r, gamma, states=chain.states)."
        )
    if model.given_gamma is None:
        raise ModelError(
            "The model has no gamma, and none is guessed. Give gamma= (1 for no discount); in Python, "
            "model.replace(gamma=0.9) makes a copy with one."
        )
    return model.given_gamma


def read_tol(tol: Any) -> float | None:
    if tol is not None and not 0 < (tol := float(as_number(tol, "tol"))) < math.inf:
        raise ModelError(f"tol is {tol}, but must be a positive number. For no error at all, use exact=True.")
    return tol


def check_method(method: str) -> None:
    if method not in METHODS:
        raise ModelError(f"method is {method!r}. Choose from {', '.join(map(repr, METHODS))}.")


def refuse_options(model: object, **given: bool) -> None:
    for name, is_given in given.items():
        if is_given:
            raise ModelError(f"{name}= does not apply to this {type(model).__name__}. Leave it out.")


def method_used(method: str, answer: Answer) -> str:
    """Both "auto" and the rational rescue are policy iteration, however roughly or exactly they evaluate."""
    return "policy_iteration" if method == "auto" or answer.precision == "rational" else method


def optimum_class(model: Model) -> type[Solution]:
    """A grid's optimum can be read between its points too. Other models are spared that import."""
    if type(model) in (MRP, MDP):
        return Solution
    from sojourn.models.continuous import GridMDP
    from sojourn.solvers.grids import GridSolution

    return GridSolution if isinstance(model, GridMDP) else Solution
