"""The transition graph."""

from __future__ import annotations

import itertools
import unicodedata
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from sojourn.errors import ModelError
from sojourn.kernels.arrays import Floats
from sojourn.models.finite import MarkovChain, Model
from sojourn.models.policies import Choices, read_policy
from sojourn.plots.arrangement import Arrangement, Link, Route, Size, arrange
from sojourn.plots.network import Move, Network, network_of
from sojourn.plots.quantities import Quantity, payment, quantity_of, rewards_of
from sojourn.plots.text import action_names, folded, number, safe
from sojourn.plots.theme import BLUE, GREY, INK, MARGIN, Drawing, Panel, Spec, figure

_NAME_SIZE, _CAPTION_SIZE = 13, 11
_BUNDLED = 4  # actions named on one arrow
_DOT = (9.0, 9.0)
_PHONE, _PAGE = 380, 900  # the widest drawing that a phone can shrink to fit, and that a page holds
_ARROW = "#7B8694"
_SHADES = {True: "0,114,178", False: "213,94,0"}


@dataclass(frozen=True)
class _Arrow:
    link: Link
    lines: list[str]  # plain text
    hover: str
    chosen: bool


def graph_figure(
    model: Model, *, values: Any = None, policy: Any = None, start: Any = None, states: Any = None,
    direction: str | None = None,
) -> Drawing:  # fmt: skip
    """States as boxes that show `values`, or else their rewards, and moves as arrows that widen with their chance.

    A drawing too wide for a phone gets a fixed `layout.width`, since its text would not shrink with it. Let the
    element that holds it scroll.
    """
    if direction not in (None, "down", "right"):
        raise ModelError(f"direction is {direction!r:.60}. Give 'down' or 'right'.")
    quantity, notes = _numbers(model, values)
    if policy is None and quantity is not None and quantity.policy is not None:
        policy = quantity.policy
    choices: Choices | None = None if policy is None or model.layout.actions is None else read_policy(model, policy)
    network = network_of(model, choices, start, states)
    names = [_box_lines(model, quantity, state) for state in network.states]
    boxes = [(max(width + 20, 46), height + 14) for width, height in (_measured(each, _NAME_SIZE) for each in names)]
    arrows, dots = _arrows(model, network, choices is not None)
    layout = _fitted([*boxes, *[_DOT] * dots], [arrow.link for arrow in arrows], direction)

    shapes = [shape for pair in zip(arrows, layout.routes, strict=True) for shape in _arrow_shapes(*pair, choices)]
    shapes += _box_shapes(model, quantity, network, boxes, layout.centres)
    shapes += [_box(centre, _DOT, 4.5, INK, INK) for centre in layout.centres[len(boxes) :]]
    traces = [_state_text(model, quantity, network, names, layout.centres), _captions(arrows, layout.routes)]
    if choices is not None:
        for name, chosen in (("chosen action", True), ("other action", False)):
            key = {"type": "scatter", "x": [None], "y": [None], "mode": "lines", "name": name, "showlegend": True}
            traces += [key | {"line": _pen(chosen, True, 0.5)}] * any(arrow.chosen == chosen for arrow in arrows)
    width, height = layout.size
    hidden = {"visible": False, "constrain": "domain"}
    across, up = hidden | {"range": [-6, width + 6]}, hidden | {"range": [-6, height + 6], "scaleanchor": "x"}
    fixed = {"width": round(width + 12 + 2 * MARGIN)} if width > _PHONE else {}
    panel = Panel(traces, across, up, height + 12)
    return figure("Transition graph", [*notes, *network.notes], panel, shapes=shapes, dragmode="pan", **fixed)


def _numbers(model: Model, values: Any) -> tuple[Quantity | None, list[str]]:
    """What the boxes show, and the sentences that say how to read the graph."""
    paid, on_arrows = payment(model), model.layout.actions is not None or model.rows.rewards is not None
    notes = [f"{paid.capitalize()}s are in brackets."] if on_arrows and not isinstance(model, MarkovChain) else []
    if values is None:
        quantity = None if on_arrows else rewards_of(model)
        return quantity, notes + ([] if quantity is None else [f"Each state shows its {paid}."])
    if not hasattr(values, "labels") or values.labels != model.states:
        raise ModelError("values must be a result over this model's states, such as solve(model) or stationary(model).")
    quantity = quantity_of(values)
    return quantity, [f"Each state shows its {quantity.name}.", *notes, *([] if quantity.limits else quantity.notes)]


def _box_lines(model: Model, quantity: Quantity | None, state: int) -> list[str]:
    name = folded(model.states[state], 16, 4)
    return name if quantity is None else [*name, quantity.text(state)]


def _measured(lines: list[str], size: int) -> Size:
    """A generous guess at the pixels that some text takes."""

    def width(letter: str) -> float:
        if unicodedata.east_asian_width(letter) in "WF" or letter in "MWmw@%…":
            return 1.0
        return 0.32 if letter in " .,:;ijlt()'" else 0.74 if letter.isupper() else 0.6

    return size * max(sum(map(width, line)) for line in lines), 1.3 * size * len(lines)


def _arrows(model: Model, network: Network, marking: bool) -> tuple[list[_Arrow], int]:
    """An action with several outcomes leads to a dot, where they branch. Returns the arrows and the count of dots."""
    places = {state: place for place, state in enumerate(network.states)}
    arrows: list[_Arrow] = []
    dots = 0
    pairs = np.array([move.pair for move in network.moves], dtype=int)
    names = dict(zip(pairs.tolist(), action_names(model.layout.action_labels(pairs), 18), strict=True))

    def add(tail: int, head: int, lines: list[str], weight: float, move: Move, pointed: bool = True) -> None:
        hover = safe(model.layout.place(move.pair), 300)
        if pointed:
            hover += f"<br>to {safe(model.states[move.target])} with probability {number(move.chance, most=8)}"
        link = Link(tail, head, weight, pointed)
        arrows.append(_Arrow(link, lines, hover, marking and move.share > 0))

    for pair, group in itertools.groupby(network.moves, key=lambda move: move.pair):
        first, *others = moves = list(group)
        tail, [action] = places[first.state], model.layout.action_labels(np.array([pair]))
        by_outcome = model.rows.rewards is not None
        if model.layout.actions is not None:
            by_outcome &= not np.allclose([move.reward for move in moves], model.r[pair], rtol=1e-9, atol=0)
            lines = [names[pair] + ("" if by_outcome else f" ({number(model.r[pair])})")]
            lines += [f"{100 * first.share:.3g}% of the time"] * (0 < first.share < 1)
            if not others and first.chance > 1 - 1e-12:
                add(tail, places[first.target], lines, 0.5, first)
                continue
            add(tail, len(places) + dots, lines, 0.5, first, pointed=False)
            tail, dots = len(places) + dots, dots + 1
        for move in moves:
            caption = _chance(move.chance) + (f" ({number(move.reward)})" if by_outcome else "")
            add(tail, places[move.target], [caption], move.chance * (1 if action is None else 0.5), move)
    return _bundled(arrows), dots


def _bundled(arrows: list[_Arrow]) -> list[_Arrow]:
    """One arrow for the actions that do the same, such as walking into either of two walls."""
    bundles: dict[tuple[int, int, bool], list[_Arrow]] = {}
    for arrow in arrows:
        bundles.setdefault((arrow.link.tail, arrow.link.head, arrow.chosen), []).append(arrow)
    merged = []
    for bundle in bundles.values():
        lines = [line for arrow in bundle[:_BUNDLED] for line in arrow.lines]
        lines += [f"and {len(bundle) - _BUNDLED} more"] * (len(bundle) > _BUNDLED)
        width, height = _measured(lines, _CAPTION_SIZE)
        link = replace(bundle[0].link, caption=(width + 10, height + 2))
        merged.append(_Arrow(link, lines, "<br>".join(arrow.hover for arrow in bundle), bundle[0].chosen))
    return merged


def _chance(chance: float) -> str:
    """Three digits, and more where those would turn a near certainty into 1."""
    return next((text for most in range(3, 13) if (text := number(chance, most=most)) != "1"), "1")


def _fitted(boxes: list[Size], links: list[Link], direction: str | None) -> Arrangement:
    """Downwards, which suits a phone, unless that is wider than a page and sideways is narrower."""
    first = arrange(boxes, links, direction == "right")
    if direction is not None or first.size[0] <= _PAGE:
        return first
    return min(first, arrange(boxes, links, True), key=lambda each: each.size[0])


def _path(points: Any) -> str:
    return " ".join(f"{x:.1f},{y:.1f}" for x, y in points)


def _pen(chosen: bool, marking: bool, weight: float) -> Spec:
    dash = "4px,3px" if marking and not chosen else "solid"
    return {
        "color": BLUE if chosen else _ARROW,
        "width": 0.8 + 3.6 * weight * (1 if dash == "solid" else 0.5),
        "dash": dash,
    }


def _arrow_shapes(arrow: _Arrow, route: Route, choices: Choices | None) -> list[Spec]:
    pen = _pen(arrow.chosen, choices is not None, arrow.link.weight)
    start, *rest = route.spline
    curve = f"M{_path([start])}" + "".join(f"C{_path(rest[at : at + 3])}" for at in range(0, len(rest), 3))
    shapes = [{"type": "path", "path": curve, "line": pen, "layer": "below"}]
    if route.tip is not None:
        base = route.spline[-1]
        forward = (route.tip - base) / max(float(np.hypot(*(route.tip - base))), 1e-9)
        side = np.array([-forward[1], forward[0]]) * (3 + 0.6 * pen["width"])
        head = "M" + "L".join(_path([corner]) for corner in (route.tip, base + side, base - side)) + "Z"
        shapes.append({"type": "path", "path": head, "fillcolor": pen["color"], "line": {"width": 0}, "layer": "below"})
    return shapes


def _box(centre: Floats, size: Size, radius: float, fill: str, border: str) -> Spec:
    path = ""
    for x, y in ((1, 1), (-1, 1), (-1, -1), (1, -1)):
        corner = centre + np.array([x, y]) * size / 2
        ends = [corner - [0, y * radius], corner - [x * radius, 0]][:: x * y]
        path += f"{'L' if path else 'M'}{_path(ends[:1])}Q{_path([corner, ends[1]])}"
    return {
        "type": "path",
        "path": path + "Z",
        "fillcolor": fill,
        "line": {"color": border, "width": 1.2},
        "layer": "below",
    }


def _box_shapes(
    model: Model, quantity: Quantity | None, network: Network, boxes: list[Size], centres: Floats
) -> list[Spec]:
    """Blue for more than zero and orange for less, as deep as the number is large. A terminal state has two borders."""
    values = np.zeros(len(boxes)) if quantity is None else quantity.values[network.states]
    values = np.where(np.isnan(values), 0, values)
    largest = float(abs(values[np.isfinite(values)]).max(initial=0)) or 1.0
    shapes = []
    for state, value, size, centre in zip(network.states, values.tolist(), boxes, centres, strict=False):
        fill = f"rgba({_SHADES[value >= 0]},{0.05 + 0.3 * min(abs(value) / largest, 1):.3f})"
        shapes.append(_box(centre, size, 7, fill, INK))
        if state in model.terminal_positions:
            shapes.append(_box(centre, (size[0] - 6, size[1] - 6), 5, "rgba(0,0,0,0)", INK))
    return shapes


def _text(name: str, places: Any, text: list[str], hover: list[str], font: Spec) -> Spec:
    x, y = np.reshape(places, (-1, 2)).T
    words = {"text": text, "hovertext": hover, "hoverinfo": "text", "textfont": font}
    return {"type": "scatter", "name": name, "x": x, "y": y, "mode": "text", "cliponaxis": False, **words}


def _state_text(
    model: Model, quantity: Quantity | None, network: Network, names: list[list[str]], centres: Floats
) -> Spec:
    text, hover = [], []
    for state, lines in zip(network.states, names, strict=True):
        shown = list(map(safe, lines))
        hover.append(safe(model.states[state]) + " (terminal)" * (state in model.terminal_positions))
        if quantity is not None:
            shown[-1] = f"<b>{shown[-1]}</b>"
            hover[-1] += f"<br>{safe(quantity.name)} {quantity.text(state, 8)}"
        text.append("<br>".join(shown))
    return _text("states", centres[: len(names)], text, hover, {"size": _NAME_SIZE, "color": INK})


def _captions(arrows: list[_Arrow], routes: list[Route]) -> Spec:
    text = ["<br>".join(map(safe, arrow.lines)) for arrow in arrows]
    font = {"size": _CAPTION_SIZE, "color": [BLUE if arrow.chosen else GREY for arrow in arrows], "shadow": "auto"}
    return _text("moves", [route.caption for route in routes], text, [arrow.hover for arrow in arrows], font)
