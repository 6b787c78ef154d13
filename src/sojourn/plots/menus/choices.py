"""What a menu is: the kinds of figure that something has, each with the way to draw it."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import singledispatch
from typing import Any

from sojourn.errors import ModelError
from sojourn.plots.theme import Drawing


@dataclass(frozen=True)
class Choice:
    """`draw(subject(), **options)` makes the figure. The keyword-only arguments of `draw` are its options."""

    draw: Callable[..., Drawing]
    subject: Callable[[], Any]
    options: Mapping[str, Any] = field(default_factory=dict)


Menu = dict[str, Choice]


def of(thing: Any, **draw: Callable[..., Drawing]) -> Menu:
    return later(lambda: thing, **draw)


def later(subject: Callable[[], Any], **draw: Callable[..., Drawing]) -> Menu:
    """For what takes work to compute, which is done only if its figure is chosen."""
    return {kind: Choice(each, subject) for kind, each in draw.items()}


def given(menu: Menu, **options: Any) -> Menu:
    return {kind: replace(choice, options=options) for kind, choice in menu.items()}


def first(kind: str, menu: Menu) -> Menu:
    return {kind: menu[kind]} | menu


@singledispatch
def menu_of(thing: Any) -> Menu:
    raise ModelError(
        f"This {type(thing).__name__} has no figure. Give a model, a result such as solve(model), or several results "
        "in a list or dict. Make a matrix into a model first, with MarkovChain(P)."
    )
