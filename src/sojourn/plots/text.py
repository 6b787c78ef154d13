"""Words and numbers as Plotly shows them."""

from __future__ import annotations

import math
import os
import re
import textwrap
from collections import defaultdict
from collections.abc import Iterable
from typing import Any

from sojourn.estimation.findings import counted as counted
from sojourn.models.results import bound_text, digits

# Plotly reads tags and entities, hands $...$ to MathJax, and fills in %{...}. It decodes numeric entities last.
_MARKUP = str.maketrans({"&": "&amp;", "<": "&lt;", ">": "&gt;", "$": "&#36;", "{": "&#123;"})
_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u2028\u2029\ud800-\udfff]")
_LONGEST = 120
GAMMA = "\N{GREEK SMALL LETTER GAMMA}"
MINUS = "\N{MINUS SIGN}"


def spelled(label: Any, most: int = _LONGEST) -> str:
    """A label on one line of at most `most` characters. It keeps both ends, which tell most labels apart.

    >>> spelled((0.1 + 0.2, "up")), spelled("a very long name, no. 7", most=12)
    ('(0.3, up)', 'a very…no. 7')
    """
    if isinstance(label, tuple):
        text = f"({', '.join(map(spelled, label[:most]))})"
    else:
        text = f"{label:.10g}" if isinstance(label, float) else str(label)
    if len(text) > most:
        text = f"{text[: most // 2]}…{text[-((most - 1) // 2) :]}"
    return _UNPRINTABLE.sub(" ", text)


def safe(label: Any, most: int = _LONGEST) -> str:
    """A user's label or text, such that Plotly shows it as typed. Everything from a user goes through here.

    >>> safe("<b>R&D</b>")
    '&lt;b&gt;R&amp;D&lt;/b&gt;'
    """
    return spelled(label, most).translate(_MARKUP)


def told_apart(labels: Iterable[Any], most: int) -> list[str]:
    """Labels as `spelled` gives them, but those that would be cut to the same text keep the part where they differ.

    >>> told_apart(["Wear level 1 of the bearing", "Wear level 2 of the bearing", "Broken"], 14)
    ['…1 of the bea…', '…2 of the bea…', 'Broken']
    """
    texts = list(map(spelled, labels))
    alike: dict[str, set[str]] = defaultdict(set)
    for text in texts:
        alike[spelled(text, most)].add(text)
    shown = {}
    for short, group in alike.items():
        shared = os.path.commonprefix(list(group))  # noqa: RUF071 (labels, not paths)
        first = max(shared.rfind(" ") + 1, len(shared) - most // 2)  # from the start of the word that differs
        for text in group:
            rest = "…" * (first > 0) + text[first:]
            shown[text] = short if len(group) == 1 else rest if len(rest) <= most else rest[: most - 1] + "…"
    return [shown[text] for text in texts]


def folded(label: Any, width: int, most: int) -> list[str]:
    """A label as at most `most` lines of plain text.

    >>> folded("Stable disease on first-line therapy", 14, 2)
    ['Stable disease', 'on firs…herapy']
    """
    lines = textwrap.wrap(spelled(label), width, break_on_hyphens=False) or [""]
    return lines if len(lines) <= most else [*lines[: most - 1], spelled(" ".join(lines[most - 1 :]), width)]


def action_names(actions: list[Any], most: int) -> list[str]:
    """Plain text for actions that stand beside numbers, and must not be taken for them."""
    names = told_apart(actions, most)
    return ["action " * isinstance(action, int | float) + name for action, name in zip(actions, names, strict=True)]


def number(value: Any, error_bound: float = 0.0, most: int = 4) -> str:
    """A number to the digits that its bound supports, and about `most` of them.

    >>> number(22.530120481), number(123456.7), number(math.inf)
    ('22.53', '123457', '∞')
    """
    value = float(value)
    if math.isnan(value):
        return "undefined"
    if 1 <= abs(value) < 1e7:
        most = max(most, len(str(round(abs(value)))))
    return digits(value, error_bound, most).replace("inf", "∞").replace("-", MINUS)


def accuracy(error_bound: float) -> str:
    """The sentence that gives a bound; none where there is no rounding, or no bound."""
    return f"Error bound {bound_text(error_bound)}." if 0 < error_bound < math.inf else ""


def capital(text: str) -> str:
    return text[:1].upper() + text[1:]
