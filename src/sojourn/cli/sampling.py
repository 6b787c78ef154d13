"""What `sojourn simulate` and `sojourn learn` share: starts, policies and schedules as people type them."""

from __future__ import annotations

from typing import Any

from sojourn.cli.inputs import read_policy_option
from sojourn.io.settings import named_states
from sojourn.models.finite import MDP, Model


def read_start(given: list[str] | None, model: Any) -> Any:
    """One state, or equal weights over several states and named sets."""
    if not given:
        return None
    finite = model if isinstance(model, Model) else model.mdp
    chosen = named_states(given, finite.states)
    if len(chosen) == 1:
        return chosen[0]
    flags = finite.mask(chosen)
    return flags / flags.sum()


def read_policy_name(given: str | None, model: Any) -> Any:
    """The word optimal or uniform, or a file; for a POMDP, an action in place of the file."""
    if given is None:
        return None
    hidden = not isinstance(model, Model)
    if given == "optimal" and (hidden or isinstance(model, MDP)):
        from sojourn.solvers.verbs import solve

        return solve(model)
    return named_states([given], model.actions)[0] if hidden else read_policy_option(given, model)
