"""The figures of iterates, and of several results together."""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from typing import Any

from sojourn.analysis.spectrum import Spectrum
from sojourn.analysis.structure import ClassDistributions
from sojourn.errors import ModelError
from sojourn.estimation.result import Estimate
from sojourn.models.results import LabelledVector
from sojourn.plots import (
    comparisons,
    convergence,
    learning,
    marks,
)
from sojourn.plots.menus.choices import Menu, first, menu_of, of
from sojourn.sampling.learned import Learned
from sojourn.teaching.iteration import Endless, Iterate

_MOST_RESULTS = 1000


@menu_of.register
def _sequence(things: list | tuple | Iterator | ClassDistributions) -> Menu:  # type: ignore[type-arg]
    """The iterates of one run, or results to compare."""
    rest = iter(things)
    opening = next(rest, None)
    if isinstance(opening, Iterate):
        run = convergence.Iterates(opening, rest, endless=isinstance(things, Endless))
        return of(run, convergence=convergence.convergence_figure)
    results = [opening, *itertools.islice(rest, _MOST_RESULTS)]
    names = [_called(each, place) for place, each in enumerate(results)]
    if len(set(names)) < len(names):
        names = [f"{place}: {name}" for place, name in enumerate(names)]
    return _several(dict(zip(names, results, strict=True)), things)


def _called(result: Any, place: int) -> str:
    if isinstance(result, Estimate):
        return f"{result.n_transitions:,} transitions"
    return result.method if isinstance(result, Learned) else f"result {place}"


@menu_of.register
def _named(results: dict) -> Menu:  # type: ignore[type-arg]
    return _several(results, results)


def _several(results: dict[Any, Any], container: Any) -> Menu:
    if not results or not all(
        isinstance(each, LabelledVector) and not isinstance(each, Spectrum) for each in results.values()
    ):
        raise ModelError(
            f"This {type(container).__name__} has no figure. Give iterates, or results with a value per state, such as "
            "{'before': solve(one), 'after': solve(other)}. Make a matrix into a model first, with MarkovChain(P)."
        )
    menu: Menu = {}
    if len(results) <= marks.MOST_LINES:
        if all(isinstance(each, Learned) for each in results.values()):
            menu |= of(results, error=learning.errors_figure, rewards=learning.rewards_figure)
            menu = first("rewards", menu) if any(each.model is None for each in results.values()) else menu
        menu |= of(results, values=comparisons.side_by_side)
    if len(results) <= _MOST_RESULTS and all(isinstance(each, Estimate) for each in results.values()):
        menu |= of(results, error=comparisons.estimate_errors)
    if not menu:
        raise ModelError(f"One figure tells at most {marks.MOST_LINES} results apart. Give fewer.")
    return menu
