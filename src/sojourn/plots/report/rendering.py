"""Sections as one HTML page that holds all it needs, Plotly included."""

from __future__ import annotations

import json
from collections.abc import Sequence
from typing import Any

import jinja2
from plotly.offline import get_plotlyjs

from sojourn.plots.report.blocks import Section, Stop
from sojourn.plots.theme import Drawing


def render(title: str, sections: Sequence[Section]) -> str:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("sojourn.plots.report", ""), autoescape=True, trim_blocks=True, lstrip_blocks=True,
        undefined=jinja2.StrictUndefined,
    )  # fmt: skip
    environment.filters["as_dict"] = Stop._asdict
    template = environment.get_template("template.html")
    return template.render(title=title, sections=sections, plotly=get_plotlyjs(), plain_data=_plain_data, zip=zip)


def _plain_data(drawing: Drawing) -> Any:
    """With lists for arrays, and None for NaN and the infinities, which JSON lacks."""
    return json.loads(json.dumps(drawing, default=lambda array: array.tolist()), parse_constant=lambda _: None)
