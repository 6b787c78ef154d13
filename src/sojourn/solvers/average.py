"""`solve_average`: the best long-run reward per step."""

from __future__ import annotations

import contextlib
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from sojourn.backends.choice import check_device, guarding_the_card
from sojourn.errors import AccuracyError, ModelError, SojournError
from sojourn.graph.end_components import EndComponents, end_components
from sojourn.graph.reach import Graph
from sojourn.kernels.arrays import UNIT_ROUNDOFF, Array, Ints, Mask, segment_sums, starts_of
from sojourn.models.display import Shown, stacked, text_table
from sojourn.models.finite import MDP, MarkovChain, Model
from sojourn.models.labels import Labels
from sojourn.models.numbers import as_floats
from sojourn.models.policies import Policy, require_model
from sojourn.models.rationals import rational_rows
from sojourn.models.results import (
    LabelledVector,
    bound_text,
    digits,
    import_pandas,
    pandas_index,
    polars_frame,
    shown_positions,
)
from sojourn.models.rows import Rows
from sojourn.solvers.answer import RELATIVE_TARGET, Answer
from sojourn.solvers.arithmetic import Arithmetic, Floating
from sojourn.solvers.bias import find_bias
from sojourn.solvers.chain_gains import chain_gains
from sojourn.solvers.gains import best_gains, middle
from sojourn.solvers.optimum import OVERFLOW, rounded_answer
from sojourn.solvers.plain_gain import plain_gain
from sojourn.solvers.potential import Width, settle
from sojourn.solvers.progress import Progress
from sojourn.solvers.verbs import read_tol

if TYPE_CHECKING:
    from sojourn.solvers.rational import Rational

_USEFUL_BIAS = 1e-3  # the loosest bound, as a share of the bias's size, that is not refused
_QUICK_IN_FRACTIONS = 50  # states
_PRINTED_BIAS = 1000  # states, up to which printing a solution computes its bias


@dataclass(frozen=True, eq=False, repr=False)
class AverageSolution(Shown):
    """The optimal gain of each state, and that of `policy`, lie within `error_bound` of `gain`.

    `solution[state]` is a gain. `bias` is computed when first read, and has an `error_bound` of its own.
    """

    model: Model
    gain: LabelledVector
    pairs: Ints  # the chosen row of P in each state
    error_bound: float
    iterations: int
    precision: str
    device: str
    method = "policy_iteration"

    @property
    def states(self) -> Labels:
        return self.model.states

    @cached_property
    def policy(self) -> Policy | None:
        """State to action. None for a model without actions."""
        return Policy(self.model.layout, self.pairs) if isinstance(self.model, MDP) else None

    @cached_property
    def bias(self) -> LabelledVector:
        """The policy's relative values: the h with g + h = r + P h whose long-run mean is 0 from every state."""
        answer = _bias(self.model, self.pairs, self.device, exact=self.gain.values.dtype == object)
        return LabelledVector(answer.values, self.states, "bias", answer.error_bound)

    def __getitem__(self, state: Any) -> Any:
        return self.gain[state]

    def _columns(self) -> dict[str, Any]:
        actions = {} if self.policy is None else {"action": self.policy.to_list()}
        return {"gain": self.gain.values, "bias": self.bias.values, **actions}

    def to_pandas(self) -> Any:
        """A frame of gains, biases and actions, indexed by state."""
        return import_pandas().DataFrame(self._columns(), index=pandas_index(self.states), copy=True)

    def to_polars(self) -> Any:
        """A frame of states, gains, biases and actions."""
        return polars_frame({"state": self.states, **self._columns()})

    def __repr__(self) -> str:
        shown, vectors = shown_positions(len(self.gain)), [self.gain]
        if len(self.gain) <= _PRINTED_BIAS or "bias" in vars(self):
            with contextlib.suppress(SojournError):
                vectors.append(self.bias)
        columns = {"state": [str(self.states[at]) for at in shown]}
        columns |= {each.name: [digits(each.values[at], each.error_bound) for at in shown] for each in vectors}
        if self.policy is not None:
            actions = self.model.layout.action_labels(self.pairs[shown])
            columns["action"] = ["" if action is None else str(action) for action in actions]
        accuracy = f"gain within {bound_text(self.error_bound)}" if self.error_bound else "gain exact"
        table = text_table(list(columns), list(zip(*columns.values(), strict=True)), len(self.gain))
        return stacked(f"Average reward, {accuracy}", table)


def solve_average(model: Model, tol: float | None = None, device: str = "auto", exact: bool = False) -> AverageSolution:
    """The best long-run reward per step from each state, a policy that earns it, and that policy's relative values.

    Periodic and multichain models are ordinary input, and the model's gamma plays no part. `error_bound` is at most
    `tol`, or by default 1e-8 times the largest |gain| or |reward| of a chosen action. `device` and `exact` are as in
    `solve`, without "mpi". For a fixed policy, use `solve_average(induce(mdp, policy))`.

    >>> shifts = solve_average(sj.MRP([[0, 1], [1, 0]], r=[4, 0], states=["day", "night"]))
    >>> round(shifts.gain["day"], 6), round(shifts.bias["day"], 6), round(shifts.bias["night"], 6)
    (2.0, 1.0, -1.0)
    """
    if isinstance(require_model(model), MarkovChain):
        raise ModelError(
            "A MarkovChain has no rewards to average. Use MRP(chain.P, r, states=chain.states), or stationary(chain) "
            "for the long-run share of time."
        )
    check_device(device)
    with Progress() as progress, np.errstate(all="ignore"):
        answer = _gains(model, read_tol(tol), Floating("auto", device, progress, rounding=0.0), exact)
    values = answer.values if model.sense == "max" else 0 - answer.values
    if not exact:
        values[model.terminal_positions] = 0
    gain = LabelledVector(values, model.states, "gain", answer.error_bound)
    return AverageSolution(model, gain, answer.policy, answer.error_bound, answer.iterations, answer.precision, device)


@guarding_the_card
def _gains(model: Model, tol: float | None, floating: Floating, exact: bool) -> Answer:
    """Maximised gains whose bound meets the target: in floating point, or else in rational arithmetic."""
    rows = model.rows if model.sense == "max" else model.rows.negated()
    width = Width(RELATIVE_TARGET / 2, tol and tol / 2)

    def wanted(answer: Answer) -> float:
        size = max(abs(answer.values).max() - answer.error_bound, abs(rows.r[answer.policy]).max())
        return tol or RELATIVE_TARGET * float(size)

    def in_fractions(rational: Rational) -> Answer:
        given = rational_rows(model.draft.rows, exact)
        graph = Graph(given if model.sense == "max" else given.negated())
        answer = _optimal(graph, end_components(Graph(rows)), rational, width, floating)
        return replace(answer, values=np.array(list(map(Fraction, answer.values)), dtype=object), precision="rational")

    if exact:
        return _exactly(rows, floating, in_fractions)
    missed = []
    for answer in _attempts(rows, width, floating):
        if answer.error_bound <= wanted(answer):
            return answer
        missed.append(answer)
    answer = _rescued(min(missed, key=lambda each: each.error_bound), rows, floating, in_fractions)
    if not answer.error_bound <= wanted(answer):
        raise _refusal("gain", answer, wanted(answer), rows, "Give a larger tol")
    return answer


def _attempts(rows: Rows, width: Width, floating: Floating) -> Iterator[Answer]:
    """Gains in floating point by each method that suits the rows, from the cheapest on."""
    if not rows.wobble and (plain := plain_gain(rows, floating.device)) is not None:
        yield plain
    graph = Graph(rows)
    cycles = end_components(graph)
    resting = _resting_gain(graph, cycles) if cycles.count > 1 else None
    graph = Graph(rows)  # without the lists of incoming moves
    shared = cycles.count == 1 or resting is not None
    if shared:
        yield _shared_gain(rows, cycles.members, resting, width, floating)
    if not (shared and cycles.inner.all()):
        yield _optimal(graph, cycles, floating, width, floating)
    if rows.n_pairs == rows.n_states:
        with contextlib.suppress(AccuracyError):
            yield chain_gains(rows)
    elif rows.n_states > _QUICK_IN_FRACTIONS:
        from sojourn.solvers.wells import Deep

        yield _optimal(graph, cycles, Deep("auto", floating.device, floating.progress, rounding=0.0), width, floating)


def _resting_gain(graph: Graph, cycles: EndComponents) -> float | None:
    """What a loop pays, if no cycle pays more and every state can reach it, as with the goal of a maze."""
    r = graph.rows.r
    most = float(r[cycles.inner].max())
    best = graph.any_pair(graph.loops & (r == most))
    return most if best.any() and graph.reaching(best).all() else None


def _shared_gain(rows: Rows, recurring: Mask, likely: float | None, width: Width, floating: Floating) -> Answer:
    """One search for states that all have the same best gain. Every run ends among the `recurring` ones."""
    found = settle(rows, width, floating.device, floating.progress)
    gain, error = middle(found.least[recurring].min(keepdims=True), found.most[recurring].max(keepdims=True))
    if likely is not None and abs(gain[0] - likely) <= error:
        gain, error = np.array([likely]), 2.000001 * error
    return Answer(np.repeat(gain, rows.n_states), found.policy, error, found.iterations, precision="double-double")


def _optimal(graph: Graph, cycles: EndComponents, arithmetic: Arithmetic, width: Width, floating: Floating) -> Answer:
    """The best gains, with a policy that also makes the most of the way there, if that is proven to cost no gain."""
    answer = replace(best_gains(graph, cycles, arithmetic, width), precision="double-double")
    policy = _thrifty(graph, cycles, answer, floating)
    if np.array_equal(policy, answer.policy):
        return answer
    chain = Graph(graph.rows.take(policy))
    earned = best_gains(chain, end_components(chain), arithmetic, width)
    if graph.rows.rational:
        return replace(answer, policy=policy) if (earned.values == answer.values).all() else answer
    lost = (float((answer.values - earned.values).max()) * (1 + 4 * UNIT_ROUNDOFF) + earned.error_bound) * 1.000001
    allowed = width.tol or width.share * float(abs(answer.values).max())
    if lost <= max(answer.error_bound, 2 * allowed - RELATIVE_TARGET * answer.error_bound):
        return replace(answer, policy=policy, error_bound=max(answer.error_bound, lost))
    return answer


def _thrifty(graph: Graph, cycles: EndComponents, answer: Answer, floating: Floating) -> Ints:
    """Among the actions that keep the gain, those with the most reward on top of it. This is only a proposal."""
    rows, gain = graph.rows, as_floats(answer.values)
    if rows.n_pairs == rows.n_states or not answer.error_bound < math.inf:
        return answer.policy
    rows = replace(rows, p=as_floats(rows.p), given=as_floats(rows.p), r=as_floats(rows.r), rewards=None)
    own = gain[graph.owner]
    keeps = cycles.inner | (rows.expect(gain) >= own - 2 * answer.error_bound - rows.roundoff * abs(gain).max())
    keeps[answer.policy] = True
    counts = segment_sums(keeps, rows.offsets)
    if not ((counts > 1)[graph.owner] & keeps & (~cycles.inner | graph.rows.rational)).any():
        return answer.policy
    pairs = np.flatnonzero(keeps)
    level = rows.with_rewards(rows.r - own)
    level = level if keeps.all() else level.take(pairs, starts_of(counts))
    rough = max(4 * answer.error_bound, 1e-12 * float(abs(rows.r[answer.policy]).max()))
    return pairs[settle(level, Width(0.0, rough or None), floating.device, floating.progress).policy]


@guarding_the_card
def _bias(model: Model, pairs: Ints, device: str, exact: bool) -> Answer:
    chain = model.rows if model.rows.n_pairs == model.n_states else model.rows.take(pairs)

    def in_fractions(rational: Rational) -> Answer:
        return Answer(
            rational.bias(rational_rows(model.draft.rows.take(pairs), exact)), pairs, 0.0, 0, False, "rational"
        )

    with Progress() as progress, np.errstate(all="ignore"):
        floating = Floating("auto", device, progress, rounding=0.0)
        if exact:
            return _exactly(chain, floating, in_fractions)
        values, bound = find_bias(chain, floating)
        answer = Answer(values + 0.0, pairs, bound if bound < math.inf else math.inf, 0)
        if not answer.error_bound <= RELATIVE_TARGET * _size(answer.values):
            answer = _rescued(answer, chain, floating, in_fractions)
    wanted = _USEFUL_BIAS * max(_size(answer.values), _size(chain.r))
    if not answer.error_bound <= wanted:
        raise _refusal("bias", answer, wanted, chain, "The gain and the policy still hold")
    answer.values[model.terminal_positions] = 0
    return answer


def _size(values: Array) -> float:
    return float(abs(values[np.isfinite(values)]).max(initial=0.0))


def _exactly(rows: Rows, floating: Floating, solve: Callable[[Rational], Answer], rescue: bool = False) -> Answer:
    from sojourn.solvers.rational import Rational, TooLarge, check_size

    try:
        check_size(rows)
        return solve(Rational(floating, 0, rescue))
    except TooLarge as error:
        raise TooLarge(f"{error} Leave out exact=True for values with a proven bound.") from None


def _rescued(answer: Answer, rows: Rows, floating: Floating, solve: Callable[[Rational], Answer]) -> Answer:
    """The rational answer, rounded; or the one given if the model is too large for that."""
    from sojourn.solvers.rational import TooLarge

    try:
        return rounded_answer(_exactly(rows, floating, solve, rescue=True))
    except TooLarge:
        return answer


def _refusal(what: str, answer: Answer, wanted: float, rows: Rows, advice: str) -> SojournError:
    bound, largest = answer.error_bound, _size(answer.values)
    if not bound < math.inf and _size(rows.r) > 1e280:
        return ModelError(OVERFLOW)
    reached = (
        f"The best bound proven on the {what} is {bound:.2g}"
        if bound < math.inf
        else f"No bound on the {what} was proven"
    )
    cause = "some states take so long to reach each other that their relative values are beyond floating point"
    if bound <= 4 * rows.roundoff * largest:
        cause, advice = f"float64 cannot hold a {what} of {largest:.2g} that closely", f"{advice}, or exact=True"
    return AccuracyError(f"{reached}, where {wanted:.2g} is needed: {cause}. {advice}.", bound)
