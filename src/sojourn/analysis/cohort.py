"""`cohort`: follow a population through a chain, and add up what it earns on the way."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from sojourn.analysis.payments import Account, Reward, cycle_weights
from sojourn.errors import ModelError
from sojourn.kernels.arrays import UNIT_ROUNDOFF, Floats
from sojourn.models.display import Shown, stacked, text_table
from sojourn.models.finite import MarkovChain, Model
from sojourn.models.labels import Labels, listing
from sojourn.models.matrices import frame_parts, is_frame, is_keyed
from sojourn.models.numbers import as_gamma
from sojourn.models.policies import Choices, read_policy
from sojourn.models.results import DENSE_LIMIT, LabelledMatrix, bound_text, digits
from sojourn.models.rows import SMALL_PRODUCT, Rows
from sojourn.solvers.horizon import HorizonSolution, Plan
from sojourn.solvers.progress import Progress
from sojourn.solvers.schedule import Schedule, blaming


@dataclass(frozen=True, eq=False, repr=False)
class Cohort(Shown):
    """`trace[t]` counts each state at step t = 0..steps, and `totals[name]` is a reward's discounted sum.

    `by_step[t, name]` is the share of that sum which falls at step t. `error_bounds[name]` holds for one total, and
    `error_bound` for all of them and the trace.
    """

    trace: LabelledMatrix
    totals: Mapping[Any, float]
    by_step: LabelledMatrix
    error_bounds: Mapping[Any, float]

    @property
    def states(self) -> Labels:
        """The columns of `trace`."""
        return self.trace.columns

    @property
    def steps(self) -> int:
        """How many cycles were run."""
        return len(self.trace) - 1

    @property
    def error_bound(self) -> float:
        return max([self.trace.error_bound, *self.error_bounds.values()])

    def to_pandas(self) -> Any:
        """`trace` and `by_step` side by side, indexed by step."""
        return self._table().to_pandas()

    def to_polars(self) -> Any:
        """`trace` and `by_step` side by side, with a row per step."""
        return self._table().to_polars()

    def _table(self) -> LabelledMatrix:
        names = [f"{name} (reward)" if name in self.states else name for name in self.totals]
        cells = np.hstack([self.trace.values, self.by_step.values])
        return LabelledMatrix(cells, self.trace.rows, Labels([*self.states, *names], "column"))

    def __repr__(self) -> str:
        lines = [(str(name), digits(total, self.error_bounds[name])) for name, total in self.totals.items()]
        table = text_table(("reward", "total"), lines, len(lines)) if lines else repr(self.trace)
        title = f"Cohort over {self.steps:,} step{'s' * (self.steps != 1)}, within {bound_text(self.error_bound)}"
        return stacked(title, table)


def cohort(
    model: Any,
    start: Any = None,
    steps: int | None = None,
    rewards: Any = None,
    gamma: Any = None,
    correction: Any = None,
    *,
    discount_rate: Any = None,
    policy: Any = None,
) -> Cohort:
    """The trace x_(t+1) = x_t P_t of a population, and the totals sum_t w_t gamma^t x_t r_t of its rewards.

    `model` is one model, a list with one per step, or a function of the step. `start` is a state, or head counts,
    which are not rescaled. `rewards` maps names to a vector or mapping over states, a matrix over transitions, a list
    or function giving either for each step, or a `Reward`; by default it is the model's own, named "reward". It
    may also be a frame with a row per state and a column per reward. `gamma`, or `discount_rate`, is by default the
    model's, and 1 if it has none. An MDP needs a `policy`. The result is a `Cohort`.

    People count at the start of each cycle, unless `correction` is "end", "half", "simpson" or the steps + 1
    weights w_t. It changes neither the trace, nor what is paid once or on transitions.

    >>> life = sj.MarkovChain([[0.8, 0.2], [0, 1]], states=["alive", "dead"])
    >>> run = cohort(life, {"alive": 1000}, 3, {"years": {"alive": 1}}, correction="half")
    >>> round(run.trace[3, "alive"]), round(run.totals["years"])
    (512, 2196)
    """
    schedule = Schedule(model, steps)
    first, steps = schedule.first, schedule.steps
    rewards = _named_rewards(rewards, first)
    if (cells := (steps + 1) * (first.n_states + len(rewards))) > DENSE_LIMIT:
        raise ModelError(
            f"A trace of {first.n_states:,} states over {steps:,} steps would take {8e-9 * cells:.3g} GB. Give fewer "
            "steps, or use solve_horizon(model, steps, history=False) for the total alone."
        )
    weights, shared = cycle_weights(correction, steps), as_gamma(gamma, discount_rate)
    accounts = [Account(name, reward, shared, weights, first) for name, reward in rewards.items()]
    trace = np.empty((steps + 1, first.n_states))
    trace[0] = first.start_weights(start, normalize=False)
    with Progress() as progress, np.errstate(all="ignore"):
        drift = _follow(schedule, policy, trace, accounts, progress)
        totals = {account.name: account.total() for account in accounts}
        bounds = {account.name: account.error_bound(drift) for account in accounts}
    times = Labels(steps + 1, "step")
    paid = np.array([account.paid for account in accounts]).reshape(len(accounts), steps + 1).T
    by_step = LabelledMatrix(paid, times, Labels(list(totals), "reward"), "reward", max(bounds.values(), default=0.0))
    counts = LabelledMatrix(trace, times, first.states, "count", drift * math.fsum(trace[0]) + (steps + 1) * 1e-300)
    return Cohort(counts, totals, by_step, bounds)


def _named_rewards(rewards: Any, model: Model) -> Mapping[Any, Any]:
    if rewards is None:
        return {} if isinstance(model, MarkovChain) else {"reward": Reward.of_model()}
    if is_frame(rewards):
        states, names, cells = frame_parts(rewards)
        columns = (column if states is None else dict(zip(states, column, strict=True)) for column in cells.T)
        return dict(zip(names, columns, strict=True))
    if not is_keyed(rewards):
        raise ModelError(f"rewards is a {type(rewards).__name__}. Give each reward a name: rewards={{'cost': ...}}.")
    named = dict(rewards)
    if named and all(name in model.states and np.isscalar(amount) for name, amount in named.items()):
        raise ModelError(
            f"rewards has the states {listing(named, len(named))} where the names of rewards belong. "
            "Give these amounts a name: rewards={'cost': {state: amount}}."
        )
    return named


def _follow(schedule: Schedule, policy: Any, trace: Floats, accounts: list[Account], progress: Progress) -> float:
    """Fill in the trace and the accounts. Returns the relative error of the trace, in which nothing is subtracted."""
    policy = policy.policy if isinstance(policy, HorizonSolution) else policy
    if isinstance(policy, Plan) and len(policy) < max(schedule.steps, 1):
        raise ModelError(f"The policy covers {len(policy)} of the {schedule.steps} steps. Solve for as many.")
    current: Model | None = None
    drift = 4 * UNIT_ROUNDOFF
    for step in range(max(schedule.steps, 1)):
        if (model := schedule.at(step)) is not current or isinstance(policy, Plan):
            choices = _choices(model, policy[step] if isinstance(policy, Plan) else policy)
            chain = model.rows if model.rows.n_pairs == model.n_states else choices.chain(model.rows)
            advance, current = _stepper(chain), model
            rounding = chain.roundoff + (int(np.bincount(chain.indices).max()) + 2) * UNIT_ROUNDOFF
        for account in accounts:
            account.count(step, trace[step], model, choices)
        drift += rounding
        if step < schedule.steps:
            trace[step + 1] = advance(trace[step])
        progress.show(f"Following the cohort: step {step:,}")
    for account in accounts if schedule.steps else ():
        account.count(schedule.steps, trace[-1], model, choices)
    return 1.01 * math.expm1(drift)


def _choices(model: Model, policy: Any) -> Choices:
    if policy is None and model.rows.n_pairs == model.n_states:
        return Choices.certain(model.rows.offsets[:-1])
    if policy is None:
        raise ModelError("A cohort in an MDP needs policy=: a mapping of states to actions, 'uniform' or a solution.")
    with blaming("policy"):
        return read_policy(model, policy)


def _stepper(chain: Rows) -> Callable[[Floats], Any]:
    """From x to x P. A small chain is spared the import of SciPy."""
    if chain.n_entries >= SMALL_PRODUCT:
        backwards = chain.matrix().T
        return lambda x: backwards @ x
    sources = chain.entry_pairs()
    return lambda x: np.bincount(chain.indices, chain.p * x[sources], chain.n_states)
