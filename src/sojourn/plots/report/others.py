"""The shorter report of a model that is not solved state by state: a POMDP, an LQR or an infinite model."""

from __future__ import annotations

from collections.abc import Iterator
from functools import cached_property
from typing import Any

from sojourn.models.functions import InfiniteModel
from sojourn.models.lqr import LQR
from sojourn.models.pomdp import POMDP
from sojourn.plots.beliefs import SEARCH_SECONDS
from sojourn.plots.figures import drawing
from sojourn.plots.report.blocks import Block, Figure, Paragraph, Printed, Table
from sojourn.plots.report.subject import LISTED_STATES
from sojourn.plots.text import spelled
from sojourn.solvers.verbs import solve

_KINDS = {
    POMDP: "This is a decision process whose state is hidden. Its policy acts on a belief: a probability for each "
    "state, updated after every observation.",
    LQR: "This is a linear system with quadratic costs. Its best control is linear in the state.",
}
_INFINITE = "This model may have infinitely many states. They were explored as far as they matter to the start."


class Outline:
    def __init__(self, model: Any) -> None:
        self.model = model

    @cached_property
    def solution(self) -> Any:
        return solve(self.model, time_limit=SEARCH_SECONDS) if isinstance(self.model, POMDP) else solve(self.model)


def summary(outline: Outline) -> Iterator[Block]:
    yield Paragraph(_KINDS.get(type(outline.model), _INFINITE), "lead")
    yield Printed(outline.solution)


def description(outline: Outline) -> Iterator[Block]:
    if isinstance(outline.model, POMDP):
        yield Figure(drawing(outline.model.mdp, "graph"), "The transition graph of the hidden states")
    yield Printed(outline.model)


def values(outline: Outline) -> Iterator[Block]:
    model, solution = outline.model, outline.solution
    yield Figure(drawing(solution), "The solution")
    if isinstance(model, POMDP) and model.n_states <= LISTED_STATES:
        columns = {
            "State": list(map(spelled, model.states)),
            "Action": [spelled(solution.action(state)) for state in model.states],
        }
        yield Table(columns, caption="What the policy does when it is sure of the state.")
    if isinstance(model, InfiniteModel) and solution.policy:
        states = [each for each in solution.states[:LISTED_STATES] if solution.policy.get(each) is not None]
        columns = {"State": list(map(spelled, states)), "Action": [spelled(solution.policy[each]) for each in states]}
        yield Table(columns, caption="The best action in the states nearest the start.")
