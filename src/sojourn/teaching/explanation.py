"""`explain`: the Bellman equation of one state, derived and then filled in."""

from __future__ import annotations

import itertools
import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from sojourn.errors import ModelError
from sojourn.kernels.arrays import Array, Ints, segment_sums
from sojourn.models.finite import MDP, Model
from sojourn.models.numbers import as_typed
from sojourn.models.policies import require_model
from sojourn.models.rationals import fractions_of, rational_rows
from sojourn.models.results import bound_text, digits
from sojourn.models.rows import Rows
from sojourn.solvers.solution import Solution
from sojourn.solvers.verbs import evaluate, solve
from sojourn.teaching.documents import Latex, Markdown, Text
from sojourn.teaching.operator import is_optimal, sign_of

_MOST_SHOWN = 8  # next states of an action, and actions of a state
_THIN = r"\,"  # the space between factors


@dataclass(frozen=True, repr=False)
class Explanation:
    """One derivation in three forms. It prints as `text`, a notebook shows `markdown`, and `latex` is for a handout.

    `value` is that of `state`, within `error_bound`.
    """

    state: Any
    value: Any
    error_bound: float
    text: str
    markdown: str
    latex: str

    def __repr__(self) -> str:
        return self.text

    def _repr_markdown_(self) -> str:
        return self.markdown


def explain(
    model: Model | Solution, state: Any, policy: Any = None, tol: float | None = None, exact: bool = False
) -> Explanation:
    """Derive the Bellman equation of a state from the return, and put the model's numbers in.

    It says where the Markov property is used and, for an MDP, why the best action wins. With a `policy` it explains
    that policy's value instead. Given the result of `solve` or `evaluate`, it solves nothing again. `tol` and `exact`
    are as in `solve`. The result is an `Explanation`.

    >>> print(explain(sj.examples.study(), "Review"))
    The Bellman equation for Review
    ...
        v(Review) = -1 + 0.9 * (0.55 v(Review) + 0.4 v(Practice) + 0.05 v(Mastery))
                  = -1 + 0.9 * (0.55 * 22.5301 + 0.4 * 29.759 + 0.05 * 36.988)
    ...
    """
    if isinstance(model, Solution):
        if policy is not None or tol is not None or exact:
            raise ModelError("A solution is explained as it is. For policy, tol or exact, give its model instead.")
        if type(model) is not Solution:
            raise ModelError("An iterate does not solve the Bellman equation. Give its model instead.")
        return explain_solution(model, model.states.index(state), is_optimal(model))
    position = require_model(model).states.index(state)
    solution = solve(model, tol, exact=exact) if policy is None else evaluate(model, policy, tol, exact=exact)
    return explain_solution(solution, position, optimal=policy is None)


def explain_solution(solution: Solution, position: int, optimal: bool) -> Explanation:
    """`optimal` says whether the values are the best ones or those of a given policy."""
    state, lookahead = solution.states[position], _Lookahead(solution, position)
    forms = (_Writer(page, lookahead, optimal).write() for page in (Text(), Markdown(), Latex()))
    return Explanation(state, solution[state], solution.error_bound, *forms)


def derivation_on(page: Text, solution: Solution, position: int, optimal: bool) -> str:
    """The derivation on any kind of page."""
    return _Writer(page, _Lookahead(solution, position), optimal).write()


def _abridged(p: Array, amounts: Array) -> tuple[Ints, list[tuple[Any, Any]]]:
    """The outcomes to show: all, or else the likeliest, with the probability and mean amount of the rest."""
    if len(p) <= _MOST_SHOWN:
        return np.arange(len(p)), []
    shown, rest = np.split(np.argsort(-p.astype(float), kind="stable"), [_MOST_SHOWN - 1])
    with np.errstate(invalid="ignore"):
        return shown, [(p[rest].sum(), (p[rest] * amounts[rest]).sum() / p[rest].sum())]


class _Lookahead:
    """The numbers one step ahead of a state. `pair` counts within that state."""

    def __init__(self, solution: Solution, position: int) -> None:
        self.solution, self.model, self.position = solution, solution.model, position
        model, exact = solution.model, solution.values.dtype == object
        pairs = model.layout.pairs_of(position)
        self.gamma: Any = as_typed(model.given_gamma or 0.0) if exact else model.gamma
        taken = (model.draft.rows if exact else model.rows).take(pairs)
        self.rows: Rows = rational_rows(taken, True) if exact else taken
        self.actions = model.layout.action_labels(pairs)
        with np.errstate(invalid="ignore", over="ignore"):
            self.ahead = segment_sums(self.rows.p * solution.values[self.rows.indices], self.rows.indptr)
            self.q = self.rows.r + self.gamma * self.ahead
        choices = solution.choices
        own = slice(choices.offsets[position], choices.offsets[position + 1])
        weights = fractions_of(choices.weights[own], True) if exact else choices.weights[own].astype(float)
        self.chosen: list[int] = (choices.pairs[own] - pairs[0]).tolist()
        self.shares = weights / weights.sum()

    def ranked(self) -> list[int]:
        """The chosen actions, and then the others from best to worst."""
        order = np.argsort(-sign_of(self.model) * self.q.astype(float), kind="stable").tolist()
        chosen = set(self.chosen)
        return self.chosen + [pair for pair in order if pair not in chosen]

    def successors(self, pair: int) -> tuple[Ints, Array]:
        """Distinct next states and their probabilities."""
        span = slice(self.rows.indptr[pair], self.rows.indptr[pair + 1])
        states, inverse = np.unique(self.rows.indices[span], return_inverse=True)
        p = np.zeros(len(states), dtype=self.rows.p.dtype)
        np.add.at(p, inverse, self.rows.p[span])
        return states, p

    def outcomes(self, pair: int) -> list[tuple[Any, Any]]:
        """Each outcome's probability and reward, where the reward depends on it."""
        span = slice(self.rows.indptr[pair], self.rows.indptr[pair + 1])
        p, paid = self.rows.p[span], self.rows.entry_rewards()[span]
        if (paid == paid[0]).all():
            return []
        shown, rest = _abridged(p, paid)
        return [*zip(p[shown], paid[shown], strict=True), *rest]


class _Writer:
    """Writes the derivation on one page. Labels enter only through the page's `label`, `named` and `symbol`."""

    def __init__(self, page: Text, lookahead: _Lookahead, optimal: bool) -> None:
        self.page, self.look, self.optimal = page, lookahead, optimal
        self.solution, self.model = lookahead.solution, lookahead.model
        self.decides = isinstance(self.model, MDP)
        self.best = self.model.sense
        self._steps = itertools.count(1)
        self._stand_ins = {lookahead.position: "s_{0}"}

    def write(self) -> str:
        page, position = self.page, self.look.position
        page.title(page.prose("The Bellman equation for <>", page.label(self.model.states[position])))
        self._derive()
        if position in self.model.terminal_positions:
            text = "<> is terminal: the process stays there and earns nothing, so its return is 0."
            self._step("The numbers", text, self._named(position))
            page.equation(f"v({self._symbol(position)})", "0")
        elif self.decides:
            self._fill_in_actions()
            self._choose()
        else:
            self._step(
                "The numbers", "For <>, with the values that solve all states' equations:", self._named(position)
            )
            self._fill_in(0, self._symbol(position), "v")
        self._matrix_form()
        bound = self.solution.error_bound
        accuracy = f"Numbers are rounded for print; the values are proven to within {bound_text(bound)}."
        page.paragraph(accuracy if bound or self.solution.values.dtype != object else "The numbers are exact.")
        return str(page)

    def _step(self, heading: str, template: str, *labels: str) -> None:
        self.page.step(next(self._steps), heading, self.page.prose(template, *labels))

    def _general(self, *formulas: str) -> None:
        self.page.equation(*map(self.page.formula, formulas))

    def _derive(self) -> None:
        paid = "reward" if self.best == "max" else "cost"
        self._step(
            "The return's recursion",
            f"The return is the discounted sum of the {paid}s to come. After the first, what is left is the next "
            r"step's return, times $\gamma$:",
        )
        self._general("G_t", r"R_{t+1} + \gamma R_{t+2} + \gamma^2 R_{t+3} + \cdots", r"R_{t+1} + \gamma G_{t+1}")
        name, pair, given = ("q", "s, a", "S_t = s, A_t = a") if self.decides else ("v", "s", "S_t = s")
        following = "acting optimally" if self.optimal else "following the policy"
        meaning = f"An action's value is the expected return of taking it and then {following}"
        meaning = meaning if self.decides else "A state's value is its expected return"
        self._step("The value", f"{meaning}. Expectation is linear, and $r({pair})$ is the expected first {paid}:")
        self._general(
            f"{name}({pair})",
            rf"\mathbb{{E}}[G_t \mid {given}]",
            rf"r({pair}) + \gamma \, \mathbb{{E}}[G_{{t+1}} \mid {given}]",
        )
        self._step("Conditioning on the next state", "By the law of total expectation, which holds for any process:")
        both = rf"\mathbb{{E}}[G_{{t+1}} \mid {given}, S_{{t+1}} = s']"
        self._general(rf"\mathbb{{E}}[G_{{t+1}} \mid {given}]", rf"\sum_{{s'}} P(s' \mid {pair}) \, {both}")
        self._step(
            "The Markov property",
            "It is used here, and only here: given the next state, the future does not depend on how that state "
            "was reached. The rules do not change with time either, so the expected return from there is its value:",
        )
        self._general(both, r"\mathbb{E}[G_{t+1} \mid S_{t+1} = s']", "v(s')")
        self._step("The Bellman equation", "Putting these together:")
        self._general(f"{name}({pair})", rf"r({pair}) + \gamma \sum_{{s'}} P(s' \mid {pair}) \, v(s')")
        if self.decides:
            self._general("v(s)", rf"\{self.best}_a q(s, a)" if self.optimal else r"\sum_a \pi(a \mid s) \, q(s, a)")

    def _stand_in(self, position: int) -> str:
        return self._stand_ins.setdefault(position, f"s_{{{len(self._stand_ins)}}}")

    def _named(self, position: int) -> str:
        return self.page.named(self.model.states[position], self._stand_in(position))

    def _symbol(self, position: int) -> str:
        return self.page.symbol(self.model.states[position], self._stand_in(position))

    def _action(self, pair: int) -> str:
        return self.page.named(self.look.actions[pair], f"a_{{{pair + 1}}}")

    def _arguments(self, pair: int) -> str:
        return f"{self._symbol(self.look.position)}, {self.page.symbol(self.look.actions[pair], f'a_{{{pair + 1}}}')}"

    def _value(self, value: Any) -> str:
        return self.page.number(value, self.solution.error_bound)

    def _cell(self, value: Any) -> str:
        return digits(value, self.solution.error_bound, 6)

    def _product(self, factor: Any, number: str) -> str:
        return f"{self.page.number(factor)} {self.page.times} {f'({number})' if number[0] == '-' else number}"

    def _fill_in(self, pair: int, arguments: str, name: str) -> None:
        """The next states of one pair, and its equation in symbols and then in numbers."""
        page, look, values = self.page, self.look, self.solution.values
        states, p = look.successors(pair)
        shown, rest = _abridged(p, values[states])
        terms = [
            (self._named(at), self._symbol(at), chance, values[at])
            for at, chance in zip(states[shown].tolist(), p[shown], strict=True)
        ]
        others = f"{len(states) - len(shown):,} others, on average", page.symbol("others", "")
        terms += [(*others, share, mean) for share, mean in rest]
        lines = [(label, digits(chance, most=6), self._cell(value)) for label, _, chance, value in terms]
        page.table(("next state", "probability", "value"), lines)
        reward = page.number(look.rows.r[pair])
        if outcomes := look.outcomes(pair):
            weighted = [self._product(chance, page.number(paid)) for chance, paid in outcomes]
            page.equation(f"r({arguments})", " + ".join(weighted), reward)
        symbols = " + ".join(f"{page.number(chance)}{page.formula(_THIN)}v({each})" for _, each, chance, _ in terms)
        numbers = " + ".join(self._product(chance, self._value(value)) for _, _, chance, value in terms)
        futures = f"({symbols})", f"({numbers})", self._value(look.ahead[pair])
        sums = (f"{reward} + {self._product(look.gamma, future)}" for future in futures)
        page.equation(f"{name}({arguments})", *sums, self._value(look.q[pair]))

    def _fill_in_actions(self) -> None:
        ranked = self.look.ranked()
        text = "For each action in <>, with the values that solve all states' equations."
        if len(ranked) > _MOST_SHOWN:
            text += f" Of its {len(ranked):,} actions, {_MOST_SHOWN} are shown: those taken, then the best of the rest."
        self._step("The numbers", text, self._named(self.look.position))
        for pair in ranked[:_MOST_SHOWN]:
            self.page.paragraph(self.page.prose("Action <>:", self._action(pair)))
            self._fill_in(pair, self._arguments(pair), "q")

    def _choose(self) -> None:
        page, look = self.page, self.look
        shown, value = look.ranked()[:_MOST_SHOWN], self._value(self.solution.values[look.position])
        if self.optimal:
            self._step("The best action", *self._verdict())
            terms = [self._value(look.q[pair]) for pair in shown]
        else:
            self._step("The policy's value", *self._improvement())
            taken = zip(look.chosen[:_MOST_SHOWN], look.shares, strict=False)
            terms = [self._product(share, self._value(look.q[pair])) for pair, share in taken]
        terms += [page.formula(r"\cdots")] * (len(look.q if self.optimal else look.chosen) > _MOST_SHOWN)
        parts = (look.rows.r, look.gamma * look.ahead, look.q)
        lines = [(self._action(pair), *(self._cell(part[pair]) for part in parts)) for pair in shown]
        page.table(("action", "now", "later, discounted", "q"), lines)
        combined = page.formula(rf"\{self.best}") + f"({', '.join(terms)})" if self.optimal else " + ".join(terms)
        page.equation(f"v({self._symbol(look.position)})", combined, value)

    def _best_pairs(self) -> list[int]:
        best = self.solution.best_actions(self.model.states[self.look.position])
        return [self.look.actions.index(action) for action in best]

    def _verdict(self) -> tuple[str, ...]:
        """A template and its labels: why the chosen action beats the runner-up."""
        look = self.look
        winner, *others = look.ranked()
        if not others:
            return "<> is the only action.", self._action(winner)
        rival = others[0]
        names = self._action(winner), self._action(rival)
        if rival in self._best_pairs():
            caveat = " Without a discount a tied action may circle for ever; the one chosen earns the value."
            return "<> is chosen, but <> ties with it." + caveat * (look.gamma == 1), *names
        if not (math.isfinite(look.q[winner]) and math.isfinite(look.q[rival])):
            return "<> wins: what follows it is infinitely better than what follows <>.", *names
        sign = sign_of(self.model)
        now = sign * (look.rows.r[winner] - look.rows.r[rival])
        later = sign * look.gamma * (look.ahead[winner] - look.ahead[rival])
        reasons = f"it is {self._edge(now)} now, and {self._edge(later)} in what follows, after discounting"
        return f"<> beats the next best, <>, by {self._cell(now + later)}: {reasons}.", *names

    def _edge(self, gain: Any) -> str:
        size = self._cell(abs(gain))
        return "the same" if size == "0" else f"{size} {'better' if gain > 0 else 'worse'}"

    def _improvement(self) -> tuple[str, ...]:
        text, best = "It is the mean of $q$ over the policy's choices. ", self._best_pairs()
        if set(self.look.chosen) <= set(best):
            return (text + "No other action has a better $q$ here.",)
        return text + "<> has the best $q$, so a greedy step would switch to it.", self._action(best[0])

    def _matrix_form(self) -> None:
        text = "There is one such equation per state."
        if self.decides:
            text += " With the rows of $P$ and $r$ that the policy takes, they are linear."
        if self.look.gamma < 1:
            text += r" Since $\gamma$ is below 1, $I - \gamma P$ has an inverse, and they have exactly one solution:"
        else:
            text += (
                " Without a discount $I - P$ has no inverse. Where the process surely ends, leave out the states in "
                "which it does, worth 0, and call the rest of the matrix $Q$:"
            )
        self._step("The matrix form", text)
        solved = r"(I - \gamma P)^{-1} r" if self.look.gamma < 1 else "(I - Q)^{-1} r"
        self._general("v", r"r + \gamma P v" if self.look.gamma < 1 else "r + Q v", solved)
