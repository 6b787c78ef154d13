"""Any result that has a number per state, read in one way."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from sojourn.analysis.chains import Distribution
from sojourn.estimation.result import Estimate
from sojourn.kernels.arrays import Floats, Ints, segment_argmax
from sojourn.models.continuous import GridMDP
from sojourn.models.finite import MarkovChain, Model
from sojourn.models.labels import Labels
from sojourn.models.policies import Policy
from sojourn.models.results import LabelledVector
from sojourn.plots.marks import floats
from sojourn.plots.text import GAMMA, accuracy, capital, number
from sojourn.sampling.learned import Learned
from sojourn.solvers.solution import Solution
from sojourn.teaching.iteration import Iterate

_TITLES = {
    "visits": "Expected visits", "steps": "Expected steps", "gain": "Average reward per step",
    "bias": "Relative values", "sd": "Standard deviation of the return", "variance": "Variance of the return",
    "difference": "First policy less the second", "residual": "Bellman residual", "value": "Value of each state",
}  # fmt: skip


@dataclass(frozen=True, eq=False)
class Quantity:
    """`name` and `title` are plain text. `limits` gives the two ends of the intervals of some states."""

    values: Floats
    labels: Labels
    name: str
    title: str
    error_bound: float = 0.0
    notes: list[str] = field(default_factory=list)
    policy: Policy | None = None
    limits: Callable[[Ints], Floats] | None = None
    model: Model | None = None

    def text(self, position: int, most: int = 4) -> str:
        return number(self.values[position], self.error_bound, most)

    def actions(self, positions: Ints) -> list[Any]:
        """The action in each of some states, or None."""
        if self.policy is None:
            return [None] * len(positions)
        return self.policy.layout.action_labels(self.policy.pairs[positions])


def discount_note(gamma: float | None) -> str:
    return "" if gamma is None else f"{GAMMA} = {gamma:.15g}."


def policy_of(vector: LabelledVector) -> Policy | None:
    """The one action per state that goes with a result, if there is such."""
    if isinstance(vector, Solution) and not vector.choices.deterministic:
        return None
    policy = getattr(vector, "policy", None)
    return policy if isinstance(policy, Policy) else None


def quantity_of(vector: LabelledVector | Quantity) -> Quantity:
    if isinstance(vector, Quantity):
        return vector
    policy, model = policy_of(vector), getattr(vector, "model", None)
    plain = Quantity(
        floats(vector.values), vector.labels, vector.name, _TITLES.get(vector.name, capital(vector.name)),
        policy=policy if policy is not None and policy.layout.states == vector.labels else None,
        model=model if isinstance(model, Model) else None,
    )  # fmt: skip
    if isinstance(vector, Iterate):  # its bound is on the distance from the optimum, not on its own digits
        return replace(plain, title=f"Values at iterate {vector.iterations}", notes=[discount_note(vector.model.gamma)])
    if isinstance(vector, Learned):
        return replace(plain, title="Learned values", notes=[f"{vector.summary()}."])
    plain = replace(plain, error_bound=vector.error_bound, notes=[accuracy(vector.error_bound)])
    if isinstance(vector, Estimate):
        notes = [discount_note(vector.gamma), f"{100 * vector.level:g}% intervals, state by state."]
        return replace(plain, title="Estimated values", notes=notes, limits=lambda at: _limits(vector, at))
    if isinstance(vector, Distribution):
        return replace(plain, title="Stationary distribution", name="long-run share of time")
    if isinstance(vector, Solution):
        caveat = ["The grid's own error is not counted."] if isinstance(vector.model, GridMDP) else []
        plain = replace(plain, notes=[discount_note(vector.model.gamma), *plain.notes, *caveat])
        return replace(plain, name="cost", title="Expected cost from each state") if _costs(vector.model) else plain
    return plain


def _costs(model: Model) -> bool:
    return model.sense == "min"


def _limits(estimate: Estimate, positions: Ints) -> Floats:
    columns = estimate.columns(positions)
    return np.array([floats(columns[end])[positions] for end in ("lower", "upper")])


def payment(model: Model) -> str:
    return "cost" if _costs(model) else "reward"


def rewards_of(model: Model) -> Quantity | None:
    """What each state pays for one step: in an MDP, under the action that pays best."""
    if isinstance(model, MarkovChain):
        return None
    name, r = payment(model), model.r
    if model.layout.actions is None:
        return Quantity(r, model.states, name, f"Expected {name} of a step", model=model)
    best = segment_argmax(-r if _costs(model) else r, model.rows.offsets)
    return Quantity(r[best], model.states, name, f"Best {name} of a step", model=model)
