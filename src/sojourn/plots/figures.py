"""`plot`: a Plotly figure of any model or result."""

from __future__ import annotations

import inspect
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from sojourn.errors import ModelError
from sojourn.plots.menus import menu_of
from sojourn.plots.text import safe
from sojourn.plots.theme import Drawing

if TYPE_CHECKING:
    from plotly.graph_objects import Figure


def plot(thing: Any, kind: str | None = None, *, title: str | None = None, **options: Any) -> Figure:
    """A Plotly figure of a model, a result, the iterates of `iterate`, or several results in a list or dict.

    `kind` picks another figure than the default, from those that `plot_kinds` lists, and `title` replaces its title.
    `options` depend on the kind, such as `states=` to show only some. An unknown kind or option is refused with
    those that apply. Large models and results are summarised, so figures stay small.

    >>> plot(sj.examples.study()).layout.title.text
    'Transition graph'
    >>> plot(sj.examples.study(), "values").data[0].x.round(2).tolist()
    [22.53, 29.76, 36.99]
    """
    import plotly.graph_objects as go

    drawn = drawing(thing, kind, **options)
    if title is not None:
        drawn["layout"]["title"]["text"] = safe(title)
    return go.Figure(drawn["data"], drawn["layout"])


def drawing(thing: Any, kind: str | None = None, /, **options: Any) -> Drawing:
    """The same figure as plain data, which takes no time to load or to validate."""
    menu = menu_of(thing)
    kind = next(iter(menu)) if kind is None else kind
    if not isinstance(kind, str) or kind not in menu:
        name = "iterator" if isinstance(thing, Iterator) else type(thing).__name__
        raise ModelError(f"kind is {kind!r:.60}. For this {name}, choose from {', '.join(map(repr, menu))}.")
    choice = menu[kind]
    known = [each.name for each in inspect.signature(choice.draw).parameters.values() if each.kind is each.KEYWORD_ONLY]
    if unknown := options.keys() - known:
        raise ModelError(
            f"The {kind!r} figure has no option {min(unknown)!r}. It takes {', '.join([*known, 'title'])}."
        )
    return choice.draw(choice.subject(), **{**choice.options, **options})


def plot_kinds(thing: Any) -> list[str]:
    """The kinds of figure that `plot` has for something, the default first.

    >>> plot_kinds(sj.monte_carlo(sj.examples.study(), "Review", seed=0))
    ['returns', 'running_mean']
    """
    return list(menu_of(thing))
