"""`cost_effectiveness`: which of several strategies are worth their extra cost."""

from __future__ import annotations

import math
from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np

from sojourn.analysis.cohort import Cohort
from sojourn.errors import ModelError
from sojourn.kernels.arrays import UNIT_ROUNDOFF, Floats
from sojourn.models.display import Shown, stacked, text_table
from sojourn.models.labels import Labels, listing
from sojourn.models.numbers import as_number
from sojourn.models.results import (
    LabelledVector,
    digits,
    import_pandas,
    pandas_index,
    polars_frame,
    shown_positions,
)

_COLUMNS = ("cost", "effect", "extra_cost", "extra_effect", "icer")


@dataclass(frozen=True, eq=False, repr=False)
class CostEffectiveness(Shown):
    """Strategies in order of `cost` per person, with their `effect`. Each vector has its own `error_bound`.

    `status[name]` is "frontier"; "dominated" if another strategy is no dearer and no less effective; "extendedly
    dominated" if a mix of two others is; or "tied" with one on the frontier that the bounds cannot tell from it. Along
    the frontier, `extra_cost` and `extra_effect` are the steps from the strategy before, and `icer` is their ratio: the
    incremental cost-effectiveness ratio. Elsewhere these three are NaN.
    """

    cost: LabelledVector
    effect: LabelledVector
    extra_cost: LabelledVector
    extra_effect: LabelledVector
    icer: LabelledVector
    status: Mapping[Any, str]

    @property
    def frontier(self) -> list[Any]:
        """The strategies that are best at some price of the effect, cheapest first."""
        return [name for name, status in self.status.items() if status == "frontier"]

    def net_benefit(self, price: float) -> LabelledVector:
        """Each strategy's effect times `price`, the willingness to pay for one unit, less its cost."""
        price = float(as_number(price, "price"))
        size = price * float(abs(self.effect.values).max()) + float(abs(self.cost.values).max())
        if not (price >= 0 and size < math.inf):
            raise ModelError(
                f"price is {price}. Give what one unit of the effect is worth: a finite number, 0 or more."
            )
        bound = 1.01 * (price * self.effect.error_bound + self.cost.error_bound + 2 * UNIT_ROUNDOFF * size)
        return LabelledVector(price * self.effect.values - self.cost.values, self.cost.labels, "net_benefit", bound)

    def best(self, price: float) -> Any:
        """The strategy with the greatest net benefit at `price`; the cheapest, of those that the bound leaves tied."""
        benefit = self.net_benefit(price)
        enough = benefit.values.max() - 2 * benefit.error_bound
        return max(self.frontier, key=lambda name: min(benefit[name], enough))

    def _columns(self) -> dict[str, Any]:
        return {name: getattr(self, name).values for name in _COLUMNS} | {"status": list(self.status.values())}

    def to_pandas(self) -> Any:
        """The printed table, indexed by strategy."""
        return import_pandas().DataFrame(self._columns(), index=pandas_index(self.cost.labels), copy=True)

    def to_polars(self) -> Any:
        """The printed table, with nulls for its blanks."""
        return polars_frame({"strategy": self.cost.labels, **self._columns()}).fill_nan(None)

    def __repr__(self) -> str:
        def cell(vector: LabelledVector, name: Any) -> str:
            return "" if math.isnan(vector[name]) else digits(vector[name], vector.error_bound, 7)

        vectors = [getattr(self, column) for column in _COLUMNS]
        names = [self.cost.labels[at] for at in shown_positions(len(self.cost))]
        lines = [[str(name), *(cell(vector, name) for vector in vectors), self.status[name]] for name in names]
        return stacked("Per person", text_table(["strategy", *_COLUMNS, "status"], lines, len(self.cost)))


def cost_effectiveness(runs: Mapping[Any, Cohort], cost: Any = "cost", effect: Any = None) -> CostEffectiveness:
    """Compare strategies by cost and effect: dominance, the efficient frontier, and incremental ratios along it.

    `runs` has a `cohort` result for each strategy, by name. `cost` and `effect` name two of their rewards; `effect` may
    be left out if there is just one other. More of the effect must be better. Totals are divided by the head count.

    >>> def run(survival, price):
    ...     life = sj.MarkovChain([[survival, 1 - survival], [0, 1]], states=["alive", "dead"])
    ...     return sj.cohort(life, "alive", 2, {"cost": {"alive": price}, "years": {"alive": 1}})
    >>> result = cost_effectiveness({"old": run(0.5, 100), "new": run(0.75, 200)})
    >>> result
    Per person
    strategy  cost  effect  extra_cost  extra_effect  icer    status
    old        150     1.5                                  frontier
    new        350    1.75         200          0.25   800  frontier
    >>> result.best(1000)
    'new'
    """
    if not isinstance(runs, Mapping) or len(runs) < 2 or not all(isinstance(run, Cohort) for run in runs.values()):
        raise ModelError("Give two or more results of cohort, by name: {'old': cohort(...), 'new': cohort(...)}.")
    if not isinstance(cost, Hashable) or not isinstance(effect, Hashable):
        raise ModelError("cost= and effect= take the names of rewards. Give the amounts to cohort, as rewards=.")
    effect = _other_reward(runs, cost) if effect is None else effect
    if effect == cost:
        raise ModelError(f"The cost and the effect are both {cost!r}. Name two different rewards.")
    (costs, cost_error), (effects, effect_error) = _per_person(runs, cost, "cost"), _per_person(runs, effect, "effect")
    order = np.lexsort((-effects, costs))
    names, costs, effects = Labels(Labels(runs).take(order), "strategy"), costs[order], effects[order]
    status = _statuses(costs, effects, 2 * cost_error, 2 * effect_error)
    dearer, better = np.full((2, len(names)), np.nan)
    for before, at in pairwise(at for at, each in enumerate(status) if each == "frontier"):
        dearer[at], better[at] = costs[at] - costs[before], effects[at] - effects[before]
    icer = dearer / better
    # Each step in effect exceeds its error, so the ratio is furthest off where that step is least.
    icer_errors = (2 * cost_error + icer * 2 * effect_error) / (better - 2 * effect_error) + UNIT_ROUNDOFF * icer
    return CostEffectiveness(
        LabelledVector(costs, names, "cost", cost_error),
        LabelledVector(effects, names, "effect", effect_error),
        LabelledVector(dearer, names, "extra_cost", 2 * cost_error),
        LabelledVector(better, names, "extra_effect", 2 * effect_error),
        LabelledVector(icer, names, "icer", 1.01 * float(np.fmax.reduce(icer_errors, initial=0.0))),
        dict(zip(names, status, strict=True)),
    )


def _other_reward(runs: Mapping[Any, Cohort], cost: Any) -> Any:
    names = list(next(iter(runs.values())).totals)
    if len(names) != 2 or cost not in names:
        raise ModelError(f"The rewards are [{listing(names, len(names))}]. Name two of them with cost= and effect=.")
    return names[1 - names.index(cost)]


def _per_person(runs: Mapping[Any, Cohort], reward: Any, role: str) -> tuple[Floats, float]:
    """Each strategy's total over its head count, and a bound that has room for one subtraction."""
    for name, run in runs.items():
        if reward not in list(run.totals):
            rewards = listing(run.totals, len(run.totals))
            raise ModelError(f"Strategy {name!r} has no reward {reward!r}, only [{rewards}]. Name one with {role}=.")
    people = np.array([math.fsum(run.trace.values[0]) for run in runs.values()])
    totals, errors = np.array([(run.totals[reward], run.error_bounds[reward]) for run in runs.values()]).T / people
    return totals, 1.01 * float((errors + 4 * UNIT_ROUNDOFF * abs(totals)).max())


def _statuses(costs: Floats, effects: Floats, cost_margin: float, effect_margin: float) -> list[str]:
    """The lower convex hull of strategies in order of cost. Differences within the margins count as none."""
    status, undominated = ["frontier"] * len(costs), list[int]()
    twins: dict[int, int] = {}
    for at in range(len(costs)):
        if undominated and effects[at] - effects[best := undominated[-1]] <= effect_margin:
            same = costs[at] - costs[best] <= cost_margin and effects[best] - effects[at] <= effect_margin
            status[at] = "dominated"
            if same:
                twins[at] = best
            continue
        while undominated and costs[at] - costs[undominated[-1]] <= cost_margin:
            status[undominated.pop()] = "dominated"
        undominated.append(at)

    def ratio(low: int, high: int, lean: int) -> float:
        """The least (-1) or greatest (1) that the ratio between two strategies may be."""
        return float(
            (costs[high] - costs[low] + lean * cost_margin) / (effects[high] - effects[low] - lean * effect_margin)
        )

    hull: list[int] = []
    for at in undominated:
        while len(hull) > 1 and ratio(hull[-2], hull[-1], -1) > ratio(hull[-1], at, 1):
            status[hull.pop()] = "extendedly dominated"
        hull.append(at)
    for at, twin in twins.items():
        status[at] = "tied" if status[twin] == "frontier" else status[twin]
    return status
