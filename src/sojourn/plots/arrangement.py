"""Where the boxes, arrows and captions of a graph go. Graphviz decides, and is given sizes but never any text."""

from __future__ import annotations

import threading
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from sojourn.kernels.arrays import Floats

Size = tuple[float, float]

_POINTS_PER_INCH = 72
_GRAPHVIZ = threading.Lock()  # it keeps its state in globals


@dataclass(frozen=True)
class Link:
    tail: int
    head: int
    weight: float
    pointed: bool
    caption: Size = (0, 0)


@dataclass(frozen=True, eq=False)
class Route:
    """The control points of a cubic spline, the tip of the arrow beyond its end, and the middle of the caption."""

    spline: Floats
    tip: Floats | None
    caption: Floats


@dataclass(frozen=True, eq=False)
class Arrangement:
    size: Size
    centres: Floats
    routes: list[Route]


def arrange(boxes: Sequence[Size], links: Sequence[Link], sideways: bool) -> Arrangement:
    """Lay out in layers, from the top down or from the left. All lengths are pixels."""
    import pygraphviz

    with _GRAPHVIZ:
        graph = pygraphviz.AGraph(
            directed=True, strict=False, rankdir="LR" if sideways else "TB", ranksep=0.3, nodesep=0.28
        )
        graph.node_attr.update(shape="box", fixedsize="true", label="")
        for node, (width, height) in enumerate(boxes):
            graph.add_node(node, width=width / _POINTS_PER_INCH, height=height / _POINTS_PER_INCH, label="")
        for key, link in enumerate(links):
            settings = {"weight": 1 + round(4 * link.weight), "arrowhead": "normal" if link.pointed else "none"}
            graph.add_edge(link.tail, link.head, key=str(key), **settings, **_space(link.caption))
        graph.layout("dot")
        centres = np.array([_point(graph.get_node(node).attr["pos"]) for node in range(len(boxes))])
        edges = (graph.get_edge(link.tail, link.head, str(key)).attr for key, link in enumerate(links))
        routes = [_route(edge["pos"], edge["lp"]) for edge in edges]
        left, bottom, right, top = _point(graph.graph_attr["bb"]).tolist()
        graph.close()
    return Arrangement((right - left, top - bottom), centres, routes)


def _space(size: Size) -> dict[str, str]:
    """An empty label of a given size, so that the layout does not depend on the fonts installed."""
    cell = f'<TD FIXEDSIZE="TRUE" WIDTH="{round(size[0])}" HEIGHT="{round(size[1])}"></TD>'
    return {"label": f'<<TABLE BORDER="0" CELLSPACING="0" CELLPADDING="0"><TR>{cell}</TR></TABLE>>'}


def _point(text: str) -> Floats:
    return np.array(text.split(","), dtype=float)


def _route(position: str, caption: str) -> Route:
    words = position.split()
    tip = _point(words.pop(0)[2:]) if words[0].startswith("e,") else None
    return Route(np.array([_point(word) for word in words]), tip, _point(caption))
