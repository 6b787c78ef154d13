"""`plot`: a Plotly figure of any model or result."""

from __future__ import annotations

import inspect
from collections.abc import Iterator
from typing import Any

from sojourn.errors import ModelError
from sojourn.plots.menus import menu_of
from sojourn.plots.theme import Figure, retitled


def plot(thing: Any, kind: str | None = None, *, title: str | None = None, **options: Any) -> Figure:
    """A Plotly figure of a model, a result, the iterates of `iterate`, or several results in a list or dict.

    `kind` picks another figure than the default, and `title` replaces its title. An unknown `kind`, or an unknown
    option, is refused with those that apply. Large models and results are summarised, so figures stay small.

    >>> plot(sj.examples.study()).layout.title.text
    'Transition graph'
    >>> plot(sj.examples.study(), "values").data[0].x.round(2).tolist()
    [22.53, 29.76, 36.99]
    """
    menu = menu_of(thing)
    kind = next(iter(menu)) if kind is None else kind
    if not isinstance(kind, str) or kind not in menu:
        name = "iterator" if isinstance(thing, Iterator) else type(thing).__name__
        raise ModelError(f"kind is {kind!r:.60}. For this {name}, choose from {', '.join(map(repr, menu))}.")
    choice = menu[kind]
    known = [each.name for each in inspect.signature(choice.draw).parameters.values() if each.kind is each.KEYWORD_ONLY]
    for name in sorted(options.keys() - known):
        raise ModelError(f"The {kind!r} figure has no option {name!r}. It takes {', '.join([*known, 'title'])}.")
    drawn = choice.draw(choice.subject(), **{**choice.options, **options})
    return drawn if title is None else retitled(drawn, str(title))


def plot_kinds(thing: Any) -> list[str]:
    """The kinds of figure that `plot` has for something, the default first.

    >>> plot_kinds(sj.monte_carlo(sj.examples.study(), "Review", seed=0))
    ['returns', 'running_mean']
    """
    return list(menu_of(thing))
