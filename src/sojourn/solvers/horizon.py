"""`solve_horizon`: backward induction over a fixed number of steps."""

from __future__ import annotations

import math
import numbers
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from sojourn.backends.choice import check_device, guarding_the_card
from sojourn.errors import LabelError, ModelError
from sojourn.kernels.arrays import Floats, Ints, frozen
from sojourn.models import drafts
from sojourn.models.display import Shown, stacked, text_table
from sojourn.models.finite import MarkovChain, Model
from sojourn.models.labels import Labels
from sojourn.models.layout import Layout
from sojourn.models.lqr import LQR
from sojourn.models.matrices import is_keyed
from sojourn.models.numbers import as_floats, as_numbers
from sojourn.models.policies import Policy
from sojourn.models.results import (
    DENSE_LIMIT,
    LabelledMatrix,
    LabelledVector,
    bound_text,
    digits,
    import_pandas,
    polars_frame,
    shown_positions,
)
from sojourn.solvers.induction import Induction
from sojourn.solvers.progress import Progress
from sojourn.solvers.questions import refuse_options
from sojourn.solvers.schedule import Schedule, blaming, read_steps


class Plan(Shown, Sequence[Policy]):
    """One `Policy` per step, from the first."""

    def __init__(self, layouts: list[Layout], pairs: Ints) -> None:
        self._layouts = layouts  # one per step, or one for all
        self.pairs = frozen(pairs)  # [step, state]: the chosen row of that step's P

    def __len__(self) -> int:
        return len(self.pairs)

    def __getitem__(self, step: Any) -> Any:
        if isinstance(step, slice):
            return [self[each] for each in range(len(self))[step]]
        if not isinstance(step, numbers.Integral):
            raise LabelError(f"{step!r:.60} is not a step. The policy changes with time: use policy[step][state].")
        if not -len(self) <= int(step) < len(self):
            raise IndexError(f"There is no policy for step {step}: {len(self)} are kept, counted from 0.")
        return Policy(self._layouts[int(step) % len(self._layouts)], self.pairs[int(step)])

    def __repr__(self) -> str:
        return "\n".join(f"step {step}: {self[step]!r}" for step in shown_positions(len(self), 10))


@dataclass(frozen=True, eq=False, repr=False)
class HorizonSolution(Shown):
    """`values[t]` is what each state is worth at step t, for t = 0..steps, and `policy[t]` what to do there.

    `solution[state]` is the value at step 0. The optimal values and the policy's own lie within `error_bound` of
    `values`. `policy` is None for a model without actions, and `model` is the one in force at step 0.

    >>> solution = solve_horizon(sj.MRP([[1]], r=[2], states=["on"]), 3)
    >>> solution["on"], solution.values[2, "on"]
    (6.0, 2.0)
    """

    model: Model
    steps: int
    values: LabelledMatrix
    policy: Plan | None
    error_bound: float
    method = "backward_induction"

    @property
    def states(self) -> Labels:
        return self.values.columns

    def __getitem__(self, state: Any) -> float:
        return self.values[0][state]

    def __iter__(self) -> Iterator[float]:
        return iter(self.values[0])

    def __contains__(self, state: object) -> bool:
        return state in self.states

    def _columns(self) -> dict[str, Any]:
        kept, n = self.values.shape
        columns: dict[str, Any] = {"step": np.repeat(np.arange(kept), n), "state": list(self.states) * kept}
        columns["value"] = self.values.values.ravel()
        if self.policy is not None:
            actions = [action for policy in self.policy for action in policy.to_list()]
            columns["action"] = actions + [None] * (kept * n - len(actions))
        return columns

    def to_polars(self) -> Any:
        """A frame with a row per step and state: its value and action."""
        return polars_frame(self._columns())

    def to_pandas(self) -> Any:
        """A frame with a row per step and state: its value and action."""
        return import_pandas().DataFrame(self._columns(), copy=True)

    def __repr__(self) -> str:
        shown = shown_positions(len(self.states))
        columns = {"state": [str(self.states[at]) for at in shown]}
        columns["value"] = [digits(value, self.error_bound) for value in self.values.values[0, shown]]
        if self.policy:
            actions = self.policy[0].layout.action_labels(self.policy.pairs[0, shown])
            columns["first action"] = ["" if action is None else str(action) for action in actions]
        accuracy = f"within {bound_text(self.error_bound)}" if self.error_bound else "exact"
        table = text_table(list(columns), list(zip(*columns.values(), strict=True)), len(self.states))
        return stacked(f"Solution over {self.steps:,} step{'s' * (self.steps != 1)}, {accuracy}", table)


def solve_horizon(
    model: Any, steps: int | None = None, final: Any = None, *, history: bool = True, device: str = "auto"
) -> Any:
    """The best expected reward over `steps` steps: v_t = max_a r_t + gamma P_t v_(t+1), with v_steps = `final`.

    `model` is one model, a list with one per step, or a function of the step t = 0..steps - 1. A model without a
    gamma is not discounted. `final` is a number, a vector, a mapping by state (0 where left out) or an earlier
    result; -inf (inf for costs) forbids ending in a state. With `history=False` only step 0 is kept.
    `device` is as in `solve`.

    A finite model gives a `HorizonSolution`. A `POMDP` and an `LQR` have results of their own.

    >>> machine = sj.MDP([[[1, 0], [0, 1]], [[0, 1], [0, 1]]], r=[[1, 0], [3, 3]], actions=["keep", "upgrade"])
    >>> solution = solve_horizon(machine, 3)
    >>> solution[0], [policy[0] for policy in solution.policy]
    (6.0, ['upgrade', 'upgrade', 'keep'])
    """
    if device == "mpi":
        from sojourn.solvers.mpi.horizon import solve_horizon_together

        return solve_horizon_together(model, steps, final, history)
    check_device(device)
    model, opening = _opening(model)
    if isinstance(opening, LQR):
        from sojourn.solvers.lqr_horizon import solve_lqr_horizon

        refuse_options(opening, device=device != "auto")
        return solve_lqr_horizon(model, steps, final)
    if _is_pomdp(model):
        from sojourn.solvers.pomdp.horizon import solve_pomdp_horizon

        refuse_options(model, device=device != "auto")
        return solve_pomdp_horizon(model, read_steps(steps), final)
    schedule = Schedule(model, steps)
    first = schedule.first
    check_horizon(schedule, final, history, first.n_states)
    with blaming("final"):
        ending = read_final(first, final)
    return _induct(schedule, ending, history, device)


@guarding_the_card
def _induct(schedule: Schedule, final: Floats, history: bool, device: str) -> Any:
    first, induction = schedule.first, Induction(schedule, final, history, device)
    with Progress() as progress:
        layouts, bound = induction.run(progress)
    plan = Plan(layouts, induction.pairs) if any(layout.actions is not None for layout in layouts) else None
    return horizon_solution(first, schedule.steps, induction.values, first.states, plan, bound)


def check_horizon(schedule: Schedule, final: Any, history: bool, n_states: int) -> None:
    """Refuse a question with nothing to value, or whose answer for so many states is too large."""
    if isinstance(schedule.first, MarkovChain) and final is None and not schedule.varies:
        raise ModelError("A MarkovChain has no rewards to value. Give final=, or use MRP(chain.P, r).")
    kept = schedule.steps + 1
    if history and kept * n_states > DENSE_LIMIT:
        raise ModelError(
            f"The values of {n_states:,} states at {kept:,} steps would take {8e-9 * kept * n_states:.3g} GB. "
            "Give history=False for those at step 0 alone, or fewer steps."
        )


def horizon_solution(
    model: Model, steps: int, values: Floats, states: Labels, plan: Plan | None, bound: float
) -> HorizonSolution:
    table = LabelledMatrix(values, Labels(len(values), "step"), states, "value", bound)
    return HorizonSolution(model, steps, table, plan, bound)


def _opening(model: Any) -> tuple[Any, Any]:
    """The same schedule, and its model at step 0, for which a function will not be called again."""
    if not callable(model):
        return model, model[0] if isinstance(model, Sequence) and model else model
    with blaming("At step 0"):
        first = model(0)
    return (lambda step: model(step) if step else first), first


def _is_pomdp(model: Any) -> bool:
    """A finite model is spared the import."""
    if isinstance(model, Model):
        return False
    from sojourn.models.pomdp import POMDP

    return isinstance(model, POMDP)


def final_values(final: Any) -> Any:
    """The values of an earlier result, without its policy. Anything else is left as it is."""
    if isinstance(final, HorizonSolution):
        return final.values[0]
    return LabelledVector(final.values, final.labels) if isinstance(final, LabelledVector) else final


def read_final(model: Model, final: Any) -> Floats:
    """The value of ending in each state, from any form that `solve_horizon` takes."""
    if final is None:
        return np.zeros(model.n_states)
    if isinstance(final := final_values(final), LabelledVector):
        final = final.values if final.labels == model.states else final.to_dict()
    if callable(final):
        final = [final(state) for state in model.states]
    if not is_keyed(final):
        final = as_numbers(final, "it")
        if final.shape not in ((), (model.n_states,)):
            raise ModelError(f"it has shape {final.shape}. Give one number, or one per state: {model.n_states}.")
    values = state_values(model, final)
    worst = -math.inf if model.sense == "max" else math.inf
    for at in np.flatnonzero(~np.isfinite(values) & (values != worst))[:1]:
        raise ModelError(
            f"state {model.states[at]!r} has the value {values[at]}. Give a number, or {worst} to forbid ending there."
        )
    return values


def state_values(model: Model, given: Any) -> Floats:
    """A number, a vector or a mapping, read as a model's rewards per state are."""
    stays = np.arange(model.n_states)
    rows = model.rows.take(np.full(model.n_states, -1), moves=(stays, 0))
    draft = replace(model.draft, rows=rows, layout=Layout(model.states, rows.offsets))
    paid = drafts.with_rewards(draft, given, model.terminal_positions).rows
    if paid.rewards is not None:
        raise ModelError("it depends on the next state. Give one number per state.")
    return as_floats(paid.r)
