"""`to_gymnasium`."""

from __future__ import annotations

from typing import Any

from sojourn.models.finite import Model
from sojourn.models.numbers import read_count
from sojourn.models.optional import import_optional
from sojourn.models.policies import require_model
from sojourn.models.pomdp import POMDP


def to_gymnasium(
    model: Model | POMDP, start: Any = None, steps: int | None = None, render_mode: str | None = None
) -> Any:
    """A finite model or a POMDP as a Gymnasium environment, whose episodes are truncated after `steps` if given.

    Observations and actions are positions in `model.states` (`model.observations` for a POMDP) and `model.actions`.
    Episodes begin at `start`, else at the model's own, else at a random state. Costs are paid as negative rewards.
    `info["action_mask"]` flags the available actions; any other stands for the state's first available one.
    With `render_mode="ansi"`, `render()` gives the label of the state.

    >>> env = to_gymnasium(sj.examples.student_mdp(), start="Class 3")
    >>> observation, info = env.reset(seed=0)
    >>> env.step(sj.examples.student_mdp().actions.index("study"))[1:3]
    (10.0, True)
    """
    gymnasium = import_optional("gymnasium", "to_gymnasium")
    from sojourn.sampling import environments

    env: Any
    if isinstance(model, POMDP):
        env = environments.HiddenEnv(model, start, render_mode)
    else:
        env = environments.ModelEnv(require_model(model), start, render_mode)
    return env if steps is None else gymnasium.wrappers.TimeLimit(env, read_count(steps, "steps", 1, 2**62))
