"""The sections about values: what they are, how iteration finds them, and the equation that each one solves."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from sojourn.models.results import bound_text
from sojourn.plots.figures import drawing
from sojourn.plots.marks import largest
from sojourn.plots.report.blocks import Block, Derivation, Figure, Paragraph, Table
from sojourn.plots.report.derivation import Html
from sojourn.plots.report.subject import EXTREMES, Subject, number, percent
from sojourn.plots.text import spelled
from sojourn.solvers.solution import Solution
from sojourn.teaching.explanation import derivation_on

_DERIVED_STATES = 50


def values(subject: Subject) -> Iterator[Block]:
    solution, fit = subject.solution, subject.fit
    if solution is None:
        return
    listed, bound = subject.listed(solution), solution.error_bound
    total = "total" if subject.model.gamma == 1 else "discounted sum"
    text = f"A state's {subject.value} is the expected {total} of the {subject.reward}s from there on"
    text += ", if the best action is always taken." if subject.decides else "."
    columns = {"State": subject.states(listed)}
    if fit is None:
        text += f" Each is proven to within {bound_text(bound)}." if bound else " Each is exact."
        columns[subject.value.capitalize()] = [number(value, bound) for value in solution.values[listed]]
    else:
        text += (
            f" The limits are {fit.level * 100:g}% confidence intervals, state by state. "
            "The sections below take the fitted model as true."
        )
        table = fit.columns(listed)
        columns["Seen"] = [f"{count:,}" for count in table["count"][listed]]
        for key, header in {"value": subject.value.capitalize(), "lower": "Lower", "upper": "Upper"}.items():
            columns[header] = ["none" if np.isnan(each) else number(each, bound, 4) for each in table[key][listed]]
    if subject.decides:
        columns["Action"] = subject.actions(solution.choices.pairs[listed])
    yield Paragraph(text)
    yield Figure(drawing(subject.estimated), "The values")
    abridged = len(listed) < len(solution)
    caption = f"The start, then the {EXTREMES} best and the {EXTREMES} worst of {len(solution):,} states."
    yield Table(columns, caption=caption * abridged)
    if abridged and subject.decides:
        yield _action_shares(subject, solution)


def _action_shares(subject: Subject, solution: Solution) -> Table:
    layout = subject.model.layout
    assert layout.actions is not None
    codes = layout.action_codes(solution.choices.pairs)
    counts = np.bincount(codes[codes >= 0], minlength=1)
    top = largest(counts.astype(float), min(EXTREMES, int(np.count_nonzero(counts))))
    columns = {
        "Action": list(map(spelled, layout.actions.take(top))),
        "States": [f"{count:,}" for count in counts[top]],
        "Share": [percent(count / counts.sum()) for count in counts[top]],
    }
    return Table(columns, caption="The actions that the best policy takes most often.")


def convergence(subject: Subject) -> Iterator[Block]:
    solution = subject.solution
    if solution is None or not subject.model.gamma or not np.isfinite(solution.values).all():
        return
    text = "Value iteration starts from zero and applies the Bellman equation again and again."
    if subject.model.gamma < 1:
        text += f" Each sweep shrinks the largest error to at most {subject.model.gamma:.15g} of what it was."
    yield Paragraph(text)
    yield Figure(drawing(subject.model, "convergence", exact=solution), "The error of value iteration, sweep by sweep")


def derivation(subject: Subject) -> Iterator[Block]:
    solution = subject.solution
    if solution is None:
        return
    positions = list(dict.fromkeys([int(subject.start.argmax()), *subject.listed(solution).tolist()]))
    positions = positions[:_DERIVED_STATES]
    texts = [derivation_on(Html(), solution, position, optimal=True) for position in positions]
    yield Derivation(list(zip(subject.states(np.array(positions)), texts, strict=True)))
