"""A model's transition graph as Mermaid or Graphviz DOT text. Those programs lay it out."""

from __future__ import annotations

import re
import textwrap
from collections import defaultdict
from pathlib import Path
from typing import Literal, NamedTuple

import numpy as np

from sojourn.errors import ModelError
from sojourn.io.atomic import write_text
from sojourn.models.display import printable
from sojourn.models.finite import MDP, MRP, Model
from sojourn.models.pomdp import POMDP
from sojourn.models.results import digits

MERMAID_ARROWS, MERMAID_CHARACTERS = 500, 50_000  # maxEdges and maxTextSize in Mermaid 11; no diagram can raise them
MOST_TRANSITIONS = 100_000
_LONGEST_LABEL = 500  # Graphviz refuses a very long string

_DOT_SHAPES = {
    "state": "",
    "terminal": ", peripheries=2",
    "action": ', shape=box, style="rounded,filled", fillcolor="#eeeeee", color="#888888", height=0.3',
    "observation": ", shape=hexagon, style=dashed",
    "start": ", shape=point, width=0.12",
}
_MERMAID_SHAPES = {
    "state": '(["{}"])', "terminal": '((("{}")))', "action": '["{}"]', "observation": '{{{{"{}"}}}}',
    "start": '>"{}"]',
}  # fmt: skip
# Even within quotes Mermaid reads Markdown, HTML, icons, maths and "direction TB".
_MERMAID_SYNTAX = re.compile(
    r"""[^\w ,=/?'+.()-] | _ | ^[ +-](?!\d) | (?<=direction)[ ] | [ ]$ | [.)](?=[ ]|$)(?<=\d.) | (?<=www)\.""",
    re.VERBOSE,
)
_MERMAID_PLACEHOLDER = re.compile("(?<=ﬂ)(?=°)|(?<=¶)(?=ß)")  # survives any escape, so an invisible joiner splits it


class Node(NamedTuple):
    name: str
    kind: Literal["state", "terminal", "action", "observation", "start"]
    lines: list[str]


class Arrow(NamedTuple):
    source: str
    target: str
    lines: list[str]
    probability: float | None = None  # None where the arrow is no move by chance
    dashed: bool = False


class Diagram:
    """Nodes are named by position, so a label is never read as syntax. An action that gambles is a node of its own."""

    def __init__(self, model: Model) -> None:
        self._model = model
        self._amount = "reward" if model.sense == "max" else "cost"
        self.nodes: list[Node] = []
        self.arrows: list[Arrow] = []
        ends = set(model.terminal_positions.tolist())
        for position, state in enumerate(model.states):
            self.nodes.append(Node(f"s{position}", "terminal" if position in ends else "state", [_label(state)]))
        for pair, position in enumerate(model.rows.pair_states().tolist()):
            if position not in ends:
                self._add_pair(pair, self.nodes[position])
        if model.start is not None and not model.start.all():
            self.nodes.append(Node("start", "start", ["start"]))
            for position in np.flatnonzero(model.start).tolist():
                chance = model.start[position]
                self.arrows.append(Arrow("start", f"s{position}", [_chance(chance)] if chance < 1 else []))

    def _add_pair(self, pair: int, state: Node) -> None:
        model, rows = self._model, self._model.rows
        span = slice(rows.indptr[pair], rows.indptr[pair + 1])
        rewards = np.full(span.stop - span.start, rows.r[pair]) if rows.rewards is None else rows.rewards[span]
        outcomes: dict[tuple[int, float], float] = defaultdict(float)
        for target, reward, p in zip(rows.indices[span].tolist(), rewards.tolist(), rows.p[span].tolist(), strict=True):
            outcomes[target, reward] += p
        varies, source = rewards.min() < rewards.max(), state.name
        earned = [] if varies else self._earning(rewards[0])
        if isinstance(model, MDP):
            action = [_label(model.layout.action_labels(np.array([pair]))[0]), *earned]
            if len(outcomes) == 1:
                self.arrows.append(Arrow(source, f"s{rows.indices[span.start]}", action, 1.0))
                return
            source = f"a{pair}"
            self.nodes.append(Node(source, "action", action))
            self.arrows.append(Arrow(state.name, source, []))
        elif isinstance(model, MRP):
            state.lines.extend(earned)
        for (target, reward), p in outcomes.items():
            self.arrows.append(Arrow(source, f"s{target}", [_chance(p), *(self._earning(reward) if varies else [])], p))

    def _earning(self, reward: float) -> list[str]:
        return [f"{self._amount} {digits(reward, most=6)}"] if reward else []

    def add_observations(self, pomdp: POMDP) -> None:
        """A dashed arrow from a state to what may be seen on arriving there, with its chance after each action."""
        sensor, width = pomdp.sensor, len(pomdp.actions)
        chances: dict[tuple[int, int], dict[int, str]] = defaultdict(dict)
        for row, seen, p in zip(sensor.entry_pairs().tolist(), sensor.indices.tolist(), sensor.p, strict=True):
            chances[row // width, seen][row % width] = _chance(p)
        self.nodes += [Node(f"o{at}", "observation", [_label(seen)]) for at, seen in enumerate(pomdp.observations)]
        for (state, seen), by_action in chances.items():
            lines = [f"{p} after {_label(pomdp.actions[action])}" for action, p in by_action.items()]
            if len(by_action) == width and len(distinct := set(by_action.values())) == 1:
                lines = list(distinct)
            self.arrows.append(Arrow(f"s{state}", f"o{seen}", lines, dashed=True))


def write(model: Model | POMDP, path: Path) -> None:
    visible = model.mdp if isinstance(model, POMDP) else model
    count = visible.rows.n_entries + (model.sensor.n_entries if isinstance(model, POMDP) else 0)
    if count > MOST_TRANSITIONS:
        raise ModelError(
            f"A diagram takes at most {MOST_TRANSITIONS:,} transitions, and this model has {count:,}. "
            "Use report for a summary, or save it as .parquet."
        )
    diagram = Diagram(visible)
    if isinstance(model, POMDP):
        diagram.add_observations(model)
    write_text(path, _mermaid(diagram) if path.suffix.lower() == ".mmd" else _dot(diagram))


def _label(label: object) -> str:
    text = printable(label)
    return text if len(text) <= _LONGEST_LABEL else text[: _LONGEST_LABEL - 1] + "…"


def _chance(p: float) -> str:
    """Four digits, or as many as tell a likely move from a certain one."""
    return digits(p, most=12 if 0.9995 < p < 1 else 4)


def _mermaid(diagram: Diagram) -> str:
    def text(lines: list[str]) -> str:
        parted = (_MERMAID_PLACEHOLDER.sub("\N{WORD JOINER}", line or " ") for line in lines)
        return "<br>".join(_MERMAID_SYNTAX.sub(lambda match: f"#{ord(match[0])};", line) for line in parted)

    statements = [node.name + _MERMAID_SHAPES[node.kind].format(text(node.lines)) for node in diagram.nodes]
    for arrow in diagram.arrows:
        label = f'|"{text(arrow.lines)}"|' if arrow.lines else ""
        statements.append(f"{arrow.source} {'-.->' if arrow.dashed else '-->'}{label} {arrow.target}")
    source = f"flowchart LR\n{_indented(statements)}\n"
    length = len(source.encode("utf-16-le")) // 2  # as JavaScript counts
    if len(diagram.arrows) > MERMAID_ARROWS or length > MERMAID_CHARACTERS:
        raise ModelError(
            f"Mermaid 11 draws at most {MERMAID_ARROWS} arrows from {MERMAID_CHARACTERS:,} characters, and this "
            f"diagram has {len(diagram.arrows):,} arrows in {length:,}. Save it as .dot, or use report."
        )
    return source


def _dot(diagram: Diagram) -> str:
    def text(lines: list[str]) -> str:
        escaped = (line.replace("\\", "\\\\").replace('"', '\\"').replace("&", "&amp;") for line in lines)
        return '"' + "\\n".join(escaped) + '"'

    statements = [
        "rankdir=LR;",
        'node [fontname="Helvetica", fontsize=12];',
        'edge [fontname="Helvetica", fontsize=10];',
    ]
    statements += [f"{node.name} [label={text(node.lines)}{_DOT_SHAPES[node.kind]}];" for node in diagram.nodes]
    for arrow in diagram.arrows:
        style = ", style=dashed" * arrow.dashed
        if arrow.probability is not None:
            style += f", penwidth={0.6 + 1.6 * arrow.probability:.2f}"
        statements.append(f"{arrow.source} -> {arrow.target} [label={text(arrow.lines)}{style}];")
    return f"digraph model {{\n{_indented(statements)}\n}}\n"


def _indented(statements: list[str]) -> str:
    return textwrap.indent("\n".join(statements), "    ")
