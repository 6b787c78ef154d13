"""Labels as JSON values that keep their types."""

from __future__ import annotations

import datetime
import functools
from collections import namedtuple
from collections.abc import Callable
from fractions import Fraction
from typing import Any

from sojourn.errors import ModelError
from sojourn.io.losses import loss
from sojourn.io.spelling import label_text
from sojourn.models.labels import Labels, plain

# Text, whole numbers and tuples stand for themselves. Others are {kind: text}; here is how each is read.
_KINDS: dict[str, tuple[type, Callable[[str], Any]]] = {
    "float": (float, float),
    "bool": (bool, {"True": True, "False": False}.__getitem__),
    "none": (type(None), {"None": None}.__getitem__),
    "fraction": (Fraction, lambda text: Fraction(*map(int, text.split("/")))),
    "date": (datetime.date, datetime.date.fromisoformat),
    "datetime": (datetime.datetime, datetime.datetime.fromisoformat),
}
_KIND_OF = {kind: name for name, (kind, _) in _KINDS.items()}


def stored_label(label: Any) -> Any:
    """Raises `TypeError` for a label that only its own program could rebuild, such as an `Enum`.

    >>> stored_label(("a", 1, 0.5))
    ['a', 1, {'float': '0.5'}]
    """
    label = plain(label)
    if type(label) in (str, int):
        return label
    if type(label) is tuple:
        return [stored_label(item) for item in label]
    if isinstance(label, tuple) and hasattr(label, "_fields"):
        return {f"{type(label).__name__}({', '.join(label._fields)})": stored_label(tuple(label))}
    if type(label) is frozenset:
        return {"frozenset": sorted(map(stored_label, label), key=repr)}
    if type(label) not in _KIND_OF:
        raise TypeError(f"The label {label!r:.60} is of type {type(label).__name__}, which no file can rebuild.")
    return {_KIND_OF[type(label)]: label_text(label)}


def restored_label(value: Any, scalar: Callable[[Any], Any] = lambda value: value) -> Any:
    """The inverse of `stored_label`. `scalar` gives the label for what is neither a list nor a mapping."""
    if isinstance(value, list):
        return tuple(restored_label(item, scalar) for item in value)
    if not isinstance(value, dict):
        return scalar(value)
    try:
        [(kind, text)] = value.items()
        if str(kind).endswith(")") and isinstance(text, list):
            return _named_tuple(kind, restored_label(text, scalar))
        return frozenset(restored_label(text, scalar)) if kind == "frozenset" else _KINDS[kind][1](str(text))
    except (ValueError, KeyError, TypeError, ZeroDivisionError, SyntaxError):
        raise ModelError(f"{value!r:.60} is not a label. Expected text, a whole number or a list.") from None


def _named_tuple(signature: str, entries: tuple[Any, ...]) -> Any:
    return _tuple_class(signature)(*entries)


@functools.lru_cache(maxsize=256)
def _tuple_class(signature: str) -> Any:
    """A stand-in for the user's class "Stock(shop, depot)". No module holds it, so it pickles by its signature."""
    name, fields = signature.removesuffix(")").split("(")
    made: Any = namedtuple(name, fields, rename=True)  # type: ignore[misc]
    made.__reduce__ = lambda self: (_named_tuple, (signature, tuple(self)))  # type: ignore[method-assign, arg-type]
    return made


def stored_labels(labels: Labels, form: str) -> list[Any]:
    """Each as `stored_label` has it, or the refusal to lose them."""
    try:
        return [stored_label(label) for label in labels]
    except TypeError as error:
        raise loss(form, ["labels"], str(error), "Use text, numbers or tuples as labels") from None
