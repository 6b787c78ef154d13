"""`report`: a model or a fitted log on one HTML page."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from sojourn.errors import ModelError, SojournError
from sojourn.estimation.result import Estimate
from sojourn.io.atomic import atomic_path
from sojourn.io.text import PathLike
from sojourn.models.finite import Model
from sojourn.models.functions import InfiniteModel
from sojourn.models.lqr import LQR
from sojourn.models.policies import induce, require_model
from sojourn.models.pomdp import POMDP
from sojourn.plots.report import others, overview, slider, travel, worth
from sojourn.plots.report.blocks import Block, Paragraph, Section
from sojourn.plots.report.rendering import render
from sojourn.plots.report.subject import Subject
from sojourn.plots.text import spelled
from sojourn.sampling.streams import Streams


def report(
    model: Any, path: PathLike, *, start: Any = None, policy: Any = None, title: str | None = None, seed: Any = 0
) -> None:
    """Write one HTML file that explains a model, or the result of `estimate`, and works offline.

    `path` must end in .html, and `title` is the page's heading. The page has the sections that apply; one whose
    answer is refused says why. `start` is where the returns, the long run and the derivation begin: by default the
    model's own start, or else its first state that is not terminal. With a `policy`, the report is about that policy
    instead of the best one. `seed` repeats the sampled returns.

    >>> import tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     report(sj.examples.student_mdp(), f"{folder}/day.html", start="Class 1", title="A student's day")
    """
    check_page_path(path)
    seed = Streams(seed).seed
    with atomic_path(path) as draft:  # a path that will not do is refused before anything is solved
        if isinstance(model, POMDP | LQR | InfiniteModel):
            sections = _outline_sections(model, start, policy)
        else:
            sections = _finite_sections(_subject(model, start, policy, seed))
        heading = "Model report" if title is None else spelled(title)
        draft.write_bytes(render(heading, [each for each in sections if each.blocks]).encode(errors="replace"))


def check_page_path(path: Any) -> None:
    """Only an HTML file is replaced, so that a slip in the arguments costs no model or log."""
    if not isinstance(path, str | os.PathLike) or Path(path).suffix.lower() not in (".html", ".htm"):
        raise ModelError(f"Cannot write a report to {path!s:.200}. Give the name of a file that ends in .html.")


def _outline_sections(model: Any, start: Any, policy: Any) -> list[Section]:
    if start is not None or policy is not None:
        raise ModelError(f"start= and policy= do not apply to this {type(model).__name__}. Leave them out.")
    outline = others.Outline(model)
    return [
        _section("summary", "Summary", others.summary(outline)),
        _section("model", "Model", others.description(outline)),
        _section("values", "Values and policy", others.values(outline)),
    ]


def _subject(model: Any, start: Any, policy: Any, seed: int) -> Subject:
    if isinstance(model, Estimate):
        fit = model if policy is None else model.evaluate(policy)
        return Subject(fit.model, fit, start, seed, policy is not None)
    if not isinstance(model, Model):
        remedy = "Give its .model." if hasattr(model, "model") else "Build one first, or read a file with load."
        raise ModelError(f"A report is about a model or an estimate, not a {type(model).__name__}. {remedy}")
    model = require_model(model) if policy is None else induce(model, policy)
    return Subject(model, None, start, seed, policy is not None)


def _finite_sections(subject: Subject) -> list[Section]:
    values = f"{subject.value.capitalize()}s" + (" and policy" if subject.decides else "")
    parts: list[tuple[str, str, Callable[[Subject], Iterator[Block]]]] = [
        ("summary", "Summary", overview.summary),
        ("checks", "Checks", overview.checks),
        ("graph", "Graph", overview.graph),
        ("values", values, worth.values),
        ("discount", "Discount", slider.discount),
        ("convergence", "Convergence", worth.convergence),
        ("occupancy", "Occupancy", travel.occupancy),
        ("returns", "Returns", travel.returns),
        ("long-run", "Long run", travel.long_run),
        ("bellman", "Bellman equation", worth.derivation),
    ]
    return [_section(anchor, title, blocks(subject)) for anchor, title, blocks in parts]


def _section(anchor: str, title: str, blocks: Iterator[Block]) -> Section:
    """A refusal ends its own section, and the others go on."""
    section = Section(anchor, title)
    try:
        for block in blocks:
            section.blocks.append(block)
    except SojournError as error:
        section.blocks.append(Paragraph(str(error), "refusal"))
    return section
