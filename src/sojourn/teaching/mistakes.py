"""The usual ways to get values wrong. Each is made on purpose, and its result compared with the values given."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from sojourn.backends.choice import open_backend
from sojourn.errors import SojournError
from sojourn.kernels.arrays import Floats, Ints, Mask, largest_finite, segment_argmax, segment_sums
from sojourn.models.labels import listing
from sojourn.solvers.optimum import Problem, optimise
from sojourn.teaching.findings import Finding
from sojourn.teaching.operator import Operator, differences, q_values

_NEAR = 0.01  # the share of the error that a mistake may leave unexplained, if none explains all of it
_MOST_SWEEPS = 5000
_SWEEP_WORK = 2e8  # entries, in the search for an iterate


@dataclass(frozen=True, eq=False)
class Equation:
    """v = max_a r + gamma P v with a wrong `r` or `gamma`; or with the worst action, if `sense` is "min"."""

    code: str
    story: str
    r: Floats
    gamma: float
    sense: str = "max"


@dataclass(frozen=True, eq=False)
class Suspect:
    """Finite values `v` that are further than `tolerance` from the `true` ones, both as rewards to maximise."""

    bellman: Operator
    v: Floats
    true: Floats
    tolerance: Floats
    reward_sums: Floats | None = None

    @cached_property
    def error(self) -> float:
        return largest_finite(differences(self.v, self.true))

    @cached_property
    def ahead(self) -> Floats:
        """P v."""
        return self.bellman.rows.expect(self.v)

    @cached_property
    def live(self) -> Mask:
        model = self.bellman.model
        return ~np.isin(np.arange(model.n_states), model.terminal_positions)

    def best(self, q: Floats, sense: str = "max") -> Floats:
        return (np.maximum if sense == "max" else np.minimum).reduceat(q, self.bellman.rows.offsets[:-1])

    @cached_property
    def residuals(self) -> Floats:
        return self.best(self.bellman.rows.r + self.bellman.gamma * self.ahead) - self.v

    @cached_property
    def blur(self) -> Floats:
        """The residual that the tolerance can cause, and the rounding of values that are far too large."""
        return self.tolerance + self.best(self.bellman.rows.expect(self.tolerance)) + 1e-13 * largest_finite(self.v)

    def matches(self, values: Floats) -> bool:
        return bool((abs(differences(values, self.v)) <= self.tolerance).all())

    def satisfies(self, backup: Floats, blur: Floats | None = None) -> bool:
        return bool((abs(backup - self.v) <= (self.blur if blur is None else blur))[self.live].all())

    def telling(self) -> bool:
        """Whether the true equation's residual stands out from the blur, so that another's fit means something."""
        return not self.satisfies(self.v + self.residuals)


def likely_mistakes(suspect: Suspect) -> list[Finding]:
    """The mistakes that give these very values; failing that, those that nearly do."""
    with np.errstate(all="ignore"):
        near = replace(suspect, tolerance=suspect.tolerance + _NEAR * suspect.error)
        searches = (
            _named(suspect),
            _fitted(suspect),
            _wrong_backups(suspect),
            _wrong_equations(near),
            _unfinished(suspect),
        )
        for search in searches:
            if found := {finding.code: finding for finding in reversed(list(search))}:
                return list(reversed(found.values()))
    return []


def _likely(code: str, story: str) -> Finding:
    return Finding(code, f"Likely mistake: {story}")


def _named(suspect: Suspect) -> Iterator[Finding]:
    found = list(_wrong_equations(suspect))
    yield from found or _stopped_early(suspect)


def _wrong_equations(suspect: Suspect) -> Iterator[Finding]:
    if _transposed(suspect):
        yield _likely(
            "transposed_values",
            "P was transposed. The values solve v = r + gamma P^T v, but a row of P is from and a column is to.",
        )
    for equation in _equations(suspect):
        if _solves(suspect, equation):
            yield _likely(equation.code, equation.story)
            if equation.gamma > suspect.bellman.gamma:  # the huge solution of a singular system fits any rewards
                return


def _wrong_backups(suspect: Suspect) -> Iterator[Finding]:
    """The right values of the next states, put once into a wrong equation."""
    ahead = suspect.bellman.rows.expect(suspect.true)
    for equation in _equations(suspect):
        if suspect.matches(suspect.best(equation.r + equation.gamma * ahead, equation.sense)):
            mistake = equation.story.partition(". ")[0].rstrip(".")
            yield _likely(equation.code, f"{mistake}, in one backup from the right values of the next states.")


def _equations(suspect: Suspect) -> Iterator[Equation]:
    rows, gamma = suspect.bellman.rows, suspect.bellman.gamma
    r, counts = rows.r, np.diff(rows.indptr)
    if gamma < 1:
        yield Equation("gamma_left_out", "gamma was left out. The values solve v = r + P v, with no discount.", r, 1)
        story = "gamma was applied to the reward{}. The values solve v = {}, but the first reward is not discounted."
        yield Equation("gamma_on_reward", story.format(" too", "gamma (r + P v)"), gamma * r, gamma)
        yield Equation("gamma_on_reward", story.format(" instead", "gamma r + P v"), gamma * r, 1)
        story = "the rewards were scaled by 1 - gamma. The values are a mean reward per step, not a discounted sum."
        yield Equation("normalised", story, (1 - gamma) * r, gamma)
    if np.array_equal(per_state := suspect.best(r), suspect.best(r, "min")):
        story = (
            "the reward was taken from the next state. The values solve v = P (r + gamma v), but r(s) is paid "
            "on leaving s: v = r + gamma P v."
        )
        yield Equation("next_state_reward", story, rows.expect(per_state), gamma)
    story = "transition rewards were {} unweighted. Weight each by its probability: r(s) = sum P(s, s') R(s, s')."
    possible = segment_sums(rows.entry_rewards(), rows.indptr)
    yield Equation("unweighted_rewards", story.format("summed"), possible, gamma)
    if rows.rewards is not None:
        yield Equation("unweighted_rewards", story.format("averaged"), possible / counts, gamma)
    if suspect.reward_sums is not None:
        whole = suspect.bellman.sign * suspect.reward_sums * suspect.live[rows.pair_states()]
        yield Equation("unweighted_rewards", story.format("summed"), whole, gamma)
        yield Equation("unweighted_rewards", story.format("averaged"), whole / rows.n_states, gamma)
    if rows.n_pairs > rows.n_states:
        yield Equation(
            "wrong_sense", "the worst action was taken for the best: max and min are swapped.", r, gamma, "min"
        )
        yield Equation("wrong_sign", "the sign of the rewards is reversed.", -r, gamma, "min")
    else:
        yield Equation("wrong_sign", "the sign of the rewards is reversed.", -r, gamma)


def _solves(suspect: Suspect, equation: Equation) -> bool:
    """A small residual is cheap to test but, with gamma near 1, proves little: so a fit is confirmed by solving."""
    if not suspect.satisfies(suspect.best(equation.r + equation.gamma * suspect.ahead, equation.sense)):
        return False
    problem = Problem(suspect.bellman.rows.with_rewards(equation.r), equation.gamma, sense=equation.sense)
    try:
        values = optimise(problem).values
    except SojournError:
        return suspect.telling()
    if np.isfinite(values).all():
        return suspect.matches(values)
    return suspect.telling() and suspect.satisfies(
        suspect.best(equation.r + suspect.ahead, equation.sense), _fine(suspect)
    )


def _fine(suspect: Suspect) -> Floats:
    """A residual far below the true equation's, for a mistake that has no solution to compare with."""
    return np.minimum(suspect.blur, _NEAR * abs(suspect.residuals).max())


def _transposed(suspect: Suspect) -> bool:
    bellman = suspect.bellman
    rows, gamma, n = bellman.rows, bellman.gamma, bellman.rows.n_states
    codes, owner = np.maximum(bellman.model.layout.action_codes(), 0).astype(np.int64), rows.pair_states()
    width = int(codes.max()) + 1
    if n * width > 4 * rows.n_pairs + 10_000:  # the actions differ by state, so none has a matrix to transpose
        return False
    entry_pairs = rows.entry_pairs()
    cells, sources = codes[entry_pairs] * n + rows.indices, owner[entry_pairs]

    def behind(x: Floats) -> Floats:
        return np.bincount(cells, rows.p * x[sources], minlength=n * width)[codes * n + owner]

    blur = suspect.tolerance + suspect.best(behind(suspect.tolerance))
    if not suspect.satisfies(suspect.best(rows.r + gamma * behind(suspect.v)), blur):
        return False
    if rows.n_pairs > n:
        return suspect.telling()
    backend = open_backend(rows, gamma)
    if gamma == 1 and not np.isfinite(suspect.true).all():
        return suspect.telling()
    x = backend.evaluate(backend.upload(np.arange(n)), backend.r, 1e-10 * largest_finite(rows.r), transpose=True)
    return suspect.matches(np.where(suspect.live, backend.download(x), suspect.v))


def _stopped_early(suspect: Suspect) -> Iterator[Finding]:
    bellman = suspect.bellman
    budget = int(min(_MOST_SWEEPS, _SWEEP_WORK / bellman.rows.n_entries + 3))
    for method, step in (
        ("value iteration", lambda v: bellman.sweep(v).values),
        ("in-place iteration", bellman.in_place),
    ):
        if count := _matching_iterate(suspect, step, budget, bellman.gamma < 1):
            alone = ", which is the first reward alone" * (count == 1 and method == "value iteration")
            story = f"the iteration was stopped early. The values are iterate {count} of {method} from zero{alone}."
            yield _likely("stopped_early", story)
            return

    def undiscounted(v: Floats) -> Floats:
        return suspect.best(q_values(bellman.rows, 1.0, v))

    if bellman.gamma < 1 and (count := _matching_iterate(suspect, undiscounted, budget // 10, False)):
        yield _likely("gamma_left_out", f"gamma was left out. The values are {count} steps of v = r + P v from zero.")


def _matching_iterate(suspect: Suspect, step: Callable[[Floats], Floats], budget: int, contracts: bool) -> int:
    """The number of the first iterate from zero that matches, or 0.

    The range of a step's changes never widens, except towards zero under a discount or in place. So the search ends
    once that range cannot hold the changes that a step makes to the suspect's values, or cannot carry v to them.
    """
    own, slack = step(suspect.v) - suspect.v, 2 * suspect.tolerance.max()
    least, most = own.min() + slack, own.max() - slack
    v, reach = np.zeros(len(suspect.v)), suspect.error - slack
    for count in range(1, budget + 1):
        v, before = step(v), v
        if suspect.matches(v):
            return count
        change, ahead, left = v - before, suspect.v - v, budget - count
        low, high = float(change.min()), float(change.max())
        if contracts or suspect.bellman.gamma == 1:
            low, high = min(low, 0), max(high, 0)
        reachable = left * min(low, 0) - slack <= ahead.min() and ahead.max() <= left * max(high, 0) + slack
        passed = contracts and abs(v - suspect.true).max() < reach
        if passed or not (reachable and low <= least and most <= high and change.any()):
            break
    return 0


def _fitted(suspect: Suspect) -> Iterator[Finding]:
    """Mistakes with something to choose, which could fit by chance if they were tried first."""
    return itertools.islice(itertools.chain(_other_policy(suspect), _reordered(suspect), _other_gamma(suspect)), 1)


def _other_gamma(suspect: Suspect) -> Iterator[Finding]:
    rows, gamma = suspect.bellman.rows, suspect.bellman.gamma
    for _ in range(4):  # least squares under the greedy policy
        pairs = segment_argmax(rows.r + gamma * suspect.ahead, rows.offsets)
        ahead = suspect.ahead[pairs]
        gamma = float(np.nan_to_num(ahead @ (suspect.v - rows.r[pairs]) / (ahead @ ahead)))
    for guess in dict.fromkeys(round(gamma, places) for places in (2, 3, 4)):
        story = f"another gamma was used. The values are those for gamma {guess:g}, not {suspect.bellman.gamma:g}."
        if 0 < guess <= 1 and suspect.live.sum() > 1 and _solves(suspect, Equation("", "", rows.r, guess)):
            yield _likely("other_gamma", story)


def _reordered(suspect: Suspect) -> Iterator[Finding]:
    placed = np.empty(len(suspect.v))
    placed[np.argsort(suspect.v)] = np.sort(suspect.true)
    if suspect.matches(placed):
        yield _likely("wrong_order", "the right values are given to the wrong states. Check their order.")


def _other_policy(suspect: Suspect) -> Iterator[Finding]:
    bellman = suspect.bellman
    rows, layout = bellman.rows, bellman.model.layout
    if rows.n_pairs == rows.n_states or not suspect.telling():
        return
    q, counts = rows.r + bellman.gamma * suspect.ahead, np.diff(rows.offsets)
    if suspect.satisfies(segment_sums(q, rows.offsets) / counts):
        yield _likely("uniform_policy", "actions were averaged, not optimised. The values are the uniform policy's.")
    pairs = segment_argmax(-abs(q - np.repeat(suspect.v, counts)), rows.offsets)
    if suspect.satisfies(q[pairs]):
        beaten: Ints = np.flatnonzero(suspect.residuals > suspect.blur)
        states = listing(layout.states.take(beaten[:6]), len(beaten))
        story = f"the values are those of a policy that is not optimal. Another action is better in {states}."
        yield _likely("other_policy", story)


def _unfinished(suspect: Suspect) -> Iterator[Finding]:
    """An iteration from any start ends up with an error of one sign, which a backup shrinks only a little."""
    gamma, short = suspect.bellman.gamma, differences(suspect.true, suspect.v)
    side = np.sign(short[np.argmax(abs(short))])
    one_sided = (side * short >= -suspect.tolerance).all() and (side * suspect.residuals >= -suspect.blur).all()
    slow = (abs(suspect.residuals) <= (3 * (1 - gamma) if gamma < 1 else 0.2) * suspect.error + suspect.blur).all()
    if one_sided and slow and np.isfinite(short).all() and suspect.error < largest_finite(suspect.true):
        direction = "low" if side * suspect.bellman.sign > 0 else "high"
        yield Finding(
            "stopped_early",
            f"Possible mistake: an iteration was stopped early. The values are all too {direction}, and one more "
            "backup changes them by much less than their error. A small change does not mean a small error.",
        )
