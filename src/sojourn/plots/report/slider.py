"""The discount slider. Every stop is a solve of its own, with its own bound; nothing is interpolated."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from sojourn.analysis.discount import Sweep, effective_horizon
from sojourn.errors import SojournError
from sojourn.estimation.findings import counted
from sojourn.kernels.arrays import Floats, Ints, Mask
from sojourn.models.finite import Model
from sojourn.models.results import bound_text
from sojourn.plots.figures import drawing
from sojourn.plots.questions import COSTLY_TRANSITIONS
from sojourn.plots.report.blocks import Block, Figure, Paragraph, Slider, Stop
from sojourn.plots.report.subject import LISTED_STATES, Subject, number
from sojourn.solvers.solution import Solution
from sojourn.solvers.verbs import solve

_FINE = (0, 0.1, 0.2, 0.3, 0.4, 0.5, 0.55, 0.6, 0.65, 0.7, 0.75, 0.8, 0.85, 0.9, 0.93, 0.95, 0.97, 0.98, 0.99, 0.999)
_COARSE = (0, 0.5, 0.8, 0.9, 0.95)
_OPENS_AT = 0.9  # for a model without a gamma


def _opening(model: Model) -> float:
    return _OPENS_AT if model.gamma is None else model.gamma


def stops(model: Model) -> list[float]:
    """The model's own discount among many others; among a few, if solving is costly."""
    own = _opening(model)
    if model.rows.n_entries > COSTLY_TRANSITIONS:
        return sorted(map(float, {*_COARSE, own}))
    undiscounted = [1] if len(model.terminal_positions) else []
    return sorted(map(float, {*_FINE, own, *undiscounted}))


def discount(subject: Subject) -> Iterator[Block]:
    model, own = subject.model, subject.solution
    if not subject.pays:
        return
    gammas, opening = stops(model), _opening(model)
    outcomes = {gamma: _solved(subject, gamma) for gamma in gammas}
    solutions = {gamma: each for gamma, each in outcomes.items() if isinstance(each, Solution)}
    if not solutions:
        yield Paragraph(str(outcomes[opening]), "refusal")
        return
    listed = subject.listed(solutions.get(opening, solutions[max(solutions)]))
    text = (
        f"The discount gamma is what a {subject.reward} keeps of its worth for each step that it lies ahead. "
        f"Each of the slider's {len(gammas)} stops was solved separately."
    )
    if own is not None and subject.decides:
        text += f" An action is marked where it beats the one chosen at gamma {opening:.15g}."
    if subject.fit is not None:
        text += " The bounds here leave out the log's sampling error."
    yield Paragraph(text)
    positions = [_stop(subject, gamma, outcome, listed) for gamma, outcome in outcomes.items()]
    yield Slider(subject.states(listed), positions, gammas.index(opening), subject.value.capitalize(), subject.decides)
    if model.n_states <= LISTED_STATES and len(solutions) > len(gammas) // 2:
        # Values that grow without end towards 1 would flatten the rest of the curves.
        settles = 1 in solutions and np.isfinite(solutions[1].values).all()
        drawn = {gamma: each for gamma, each in solutions.items() if settles or _is_drawn(gamma, opening)}
        yield Figure(drawing(Sweep(model, list(drawn), list(drawn.values()))), "Values against gamma")


def _is_drawn(gamma: float, opening: float) -> bool:
    return gamma <= 0.95 or gamma <= opening < 1 or gamma == 1


def _solved(subject: Subject, gamma: float) -> Solution | str:
    if gamma == subject.model.gamma:
        return str(subject.refusal) if subject.solution is None else subject.solution
    try:
        return solve(subject.model.replace(gamma=gamma))
    except SojournError as error:
        return str(error)


def _stop(subject: Subject, gamma: float, solution: Solution | str, listed: Ints) -> Stop:
    if isinstance(solution, str):
        return Stop(repr(gamma).removesuffix(".0"), solution, [], [], [], [])
    bound, changed = solution.error_bound, _changed(subject, solution)
    notes = [
        "No discount." if gamma == 1 else f"Effective horizon {number(effective_horizon(gamma), most=3)}.",
        f"Proven to within {bound_text(bound)}." if bound else "Exact.",
    ]
    if changed.any():
        notes.append(f"The best action changes in {counted(int(changed.sum()), 'state')}.")
    values = solution.values[listed]
    return Stop(
        repr(gamma).removesuffix(".0"), " ".join(notes), [number(value, bound) for value in values], _bars(values),
        subject.actions(solution.choices.pairs[listed]), changed[listed].tolist(),
    )  # fmt: skip


def _changed(subject: Subject, solution: Solution) -> Mask:
    """Where the action of the model's own gamma is worse by more than the bound, so that a tie is no change."""
    if subject.solution is None or not subject.decides:
        return np.zeros(len(solution), dtype=bool)
    now, before = (subject.sign * solution.q[each.choices.pairs] for each in (solution, subject.solution))
    noise = 2 * solution.error_bound + 4 * subject.model.rows.roundoff * np.where(np.isfinite(now), abs(now), 0)
    return now > before + noise


def _bars(values: Floats) -> list[tuple[float, float]]:
    """Bars from zero on one scale. An infinite value has none."""
    finite = np.where(np.isfinite(values), values, 0.0)
    scaled = finite / (abs(finite).max() or 1.0)
    low, high = min(scaled.min(), 0.0), max(scaled.max(), 0.0)
    unit = 100 / ((high - low) or 1.0)
    return [(round(float(unit * (min(each, 0) - low)), 2), round(float(unit * abs(each)), 2)) for each in scaled]
