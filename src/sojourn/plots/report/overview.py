"""The opening sections: what the model is and says, whether it can be trusted, and its graph."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import astuple

import numpy as np

from sojourn.analysis.discount import effective_horizon
from sojourn.estimation.findings import counted
from sojourn.models.continuous import GridMDP
from sojourn.models.results import bound_text
from sojourn.plots.figures import drawing
from sojourn.plots.network import MOST_STATES
from sojourn.plots.report.blocks import Block, Facts, Figure, Paragraph, Verdicts
from sojourn.plots.report.subject import Subject, number
from sojourn.solvers.solution import Solution
from sojourn.teaching.checking import check

_GRID_ERROR = (
    "The states are the points of a grid. Every bound on this page is for that grid, and leaves out how far it is from "
    "the continuous problem; solve(model).grid_error estimates that."
)


def summary(subject: Subject) -> Iterator[Block]:
    model, solution = subject.model, subject.solution
    if solution is not None:
        yield Paragraph(" ".join(_answer(subject, solution)), "lead")
    yield Paragraph(" ".join(_description(subject)), "lead" if solution is None else "")
    facts = {"States": f"{model.n_states:,}"}
    if model.layout.actions is not None:
        facts["Actions"] = f"{len(model.layout.actions):,}"
    facts["Transitions"] = f"{model.rows.n_entries:,}"
    if subject.pays and model.gamma is not None:
        facts["Gamma"] = f"{model.gamma:.15g}"
    if subject.fit is not None:  # the solver's bound would pass for the estimate's accuracy
        facts["Steps seen"] = f"{subject.fit.n_transitions:,}"
    elif solution is not None:
        facts["Error bound on the grid" if isinstance(model, GridMDP) else "Error bound"] = bound_text(
            solution.error_bound
        )
    yield Facts(facts)


def _answer(subject: Subject, solution: Solution) -> Iterator[str]:
    values, bound, begins = solution.values, solution.error_bound, np.flatnonzero(subject.start)
    with np.errstate(invalid="ignore"):
        expected = float(subject.start[begins] @ values[begins])
    total = "total" if subject.model.gamma == 1 else "discounted"
    amount = "undefined" if np.isnan(expected) else number(expected, bound)
    if (fit := subject.fit) is not None:
        _, lower, upper = astuple(fit.interval(subject.start))
        limits = f"{fit.level * 100:g}% interval {number(lower, most=4)} to {number(upper, most=4)}"
        amount = f"estimated at {number(expected, bound, 4)}" + f" ({limits})" * (not np.isnan(lower))
    yield f"From {subject.origin}, the expected {total} {subject.reward}{subject.acting} is {amount}."
    choosing = subject.decides and len(begins) == 1 and subject.ranking is not None
    if choosing and (action := subject.actions(solution.choices.pairs[begins])[0]):
        yield f"The best first action is “{action}”."
    live = np.delete(np.arange(len(values)), subject.model.terminal_positions)
    merit = subject.sign * values[live]
    if len(live) and merit.max() > merit.min() + 2 * bound:
        best, worst = (
            f"{subject.state(at)} ({number(values[at], bound, 6 if fit is None else 4)})"
            for at in live[[merit.argmax(), merit.argmin()]].tolist()
        )
        yield f"The best place to be is {best}, and the worst is {worst}."


def _description(subject: Subject) -> Iterator[str]:
    model, fit, ends = subject.model, subject.fit, len(subject.model.terminal_positions)
    kind = "decision process" if subject.decides else "reward process" if subject.pays else "chain"
    source = "" if fit is None else f", fitted to {counted(fit.n_transitions, 'observed transition')}"
    yield f"This is a Markov {kind} with {counted(model.n_states, 'state')}{source}."
    if ends:
        yield f"It can end in {subject.state(model.terminal_positions[0]) if ends == 1 else f'{ends:,} of them'}."
    if not subject.pays:
        yield f"It has no rewards. {shape(subject)}"
    elif model.gamma is None:
        yield "It has no discount gamma, so its states have no one value; the slider shows them for several."
    elif model.gamma == 1:
        yield f"Nothing is discounted: a {subject.reward} counts in full, however late it comes."
    else:
        horizon = number(effective_horizon(model.gamma), most=3)
        yield (
            f"A {subject.reward} one step ahead counts {model.gamma:.15g} times as much as one now, so what matters "
            f"most is about the next {'step' if horizon == '1' else f'{horizon} steps'}."
        )
    if subject.refusal:
        yield "Its values could not be proven; the reason is under Checks."


def shape(subject: Subject) -> str:
    """The classes of the chain, in words."""
    found = subject.structure
    periods, passing = found.periods, int(np.count_nonzero(~found.is_recurrent))
    cycle = left = ""
    if not found.aperiodic:
        cycle = f" The process cycles with period {max(periods)}, so its shares are averages over time."
    if found.irreducible:
        return f"Every state can reach every other, and the long run is the same from any start.{cycle}"
    if passing:
        left = f"{counted(passing, 'state')} {'is' if passing == 1 else 'are'} sooner or later left for good. "
    if len(periods) == 1:
        return f"{left}The long run is the same from any start.{cycle}"
    return f"{left}The process stays for ever in one of {len(periods):,} closed sets of states.{cycle}"


def checks(subject: Subject) -> Iterator[Block]:
    model, solution = subject.model, subject.solution
    entries = [("ok", "No probability is negative, every row sums to one, and every state has a next step or ends.")]
    entries += [(finding.severity, finding.message) for finding in check(model).findings]
    if subject.refusal:
        entries.append(("error", subject.refusal))
    if solution is not None:
        accuracy = f"proven to within {bound_text(solution.error_bound)}" if solution.error_bound else "exact"
        earned = ", and so are those that the policy earns" * subject.decides
        entries.append(("ok", f"The {'fitted ' * (subject.fit is not None)}model's values are {accuracy}{earned}."))
    if isinstance(model, GridMDP):
        entries.append(("warning", _GRID_ERROR))
    if subject.fit is not None:
        entries.append(("ok", f"Every row of the log is accounted for. {subject.fit.rows}."))
        entries += [("warning", finding.message) for finding in subject.fit.diagnostics]
    yield Verdicts(entries)


def graph(subject: Subject) -> Iterator[Block]:
    """A large model is drawn only around the start."""
    around = subject.start if subject.model.n_states > MOST_STATES else None
    yield Figure(drawing(subject.model, "graph", values=subject.estimated, start=around), "The transition graph")
