"""`sojourn learn`."""

from __future__ import annotations

from typing import TYPE_CHECKING, Annotated, Any

import typer

from sojourn.cli import options
from sojourn.errors import ModelError

if TYPE_CHECKING:
    from sojourn.sampling.learned import Learned

_SCHEDULE = "NUMBER|FIRST:LAST"


def command(
    model: Annotated[
        str | None, typer.Argument(metavar="MODEL", help="A model file, or - for standard input; or use --env.")
    ] = None,
    env: Annotated[str | None, typer.Option(metavar="ID", help="A Gymnasium environment: FrozenLake-v1.")] = None,
    env_option: Annotated[
        list[str] | None, typer.Option(metavar="NAME=VALUE", help="For the environment: map_name=8x8. Repeatable.")
    ] = None,
    method: Annotated[
        str, typer.Option(help="mc, every_visit_mc, td, sarsa, expected_sarsa or q_learning.")
    ] = "q_learning",
    steps: Annotated[int, typer.Option(metavar="N", help="Steps of experience.")] = 100_000,
    seed: options.Seed = None,
    alpha: Annotated[str | None, typer.Option(metavar=_SCHEDULE, help="The step size. [default: falling]")] = None,
    epsilon: Annotated[str | None, typer.Option(metavar=_SCHEDULE, help="Exploration. [default: falling]")] = None,
    lam: Annotated[float, typer.Option(help="The lambda of TD(lambda) or SARSA(lambda).")] = 0.0,
    policy: Annotated[str | None, typer.Option(metavar="optimal|uniform|FILE", help="A policy to follow.")] = None,
    start: Annotated[
        list[str] | None, typer.Option(metavar="STATE", help="Where episodes begin. Repeatable. [default: anywhere]")
    ] = None,
    episode_steps: Annotated[int | None, typer.Option(metavar="N", help="Begin afresh after N steps.")] = None,
    initial: Annotated[float, typer.Option(help="The value that every estimate starts from.")] = 0.0,
    history: Annotated[
        bool, typer.Option("--history", help="Give the values over the run, not just the last.")
    ] = False,
    gamma: options.Gamma = None,
    reward: options.Reward = None,
    terminal: options.Terminal = None,
    sense: options.Sense = None,
    normalize: options.Normalize = False,
    sheet: options.Sheet = None,
    as_json: options.Json = False,
    output: options.Output = None,
) -> None:
    """Learn values and a policy from experience, in a model or a Gymnasium environment."""
    from sojourn.cli import sampling
    from sojourn.cli.output import show
    from sojourn.io.files import load
    from sojourn.io.results import check_result_path
    from sojourn.io.settings import given_gamma
    from sojourn.models.policies import require_model
    from sojourn.models.results import bound_text
    from sojourn.sampling.learning import learn

    if output is not None:
        check_result_path(output)
    settings: dict[str, Any] = {"alpha": _schedule(alpha), "epsilon": _schedule(epsilon), "lam": lam}
    settings |= {"episode_steps": episode_steps, "initial": initial}
    if model is not None and env is None and not env_option:
        source = require_model(load(model, gamma, reward, terminal, sense, normalize, sheet=sheet))
        settings |= {"start": sampling.read_start(start, source), "policy": sampling.read_policy_name(policy, source)}
        learned = learn(source, method, steps, seed, **settings)
    elif model is None and env is not None:
        if start or reward or terminal or sense or normalize or sheet or policy not in (None, "uniform"):
            raise ModelError(
                "--start, --reward, --terminal, --sense, --normalize, --sheet and a --policy other than uniform apply "
                "only to a model. Leave them out with --env."
            )
        with _environment(env, env_option or []) as live:
            learned = learn(live, method, steps, seed, gamma=given_gamma(gamma), policy=policy, **settings)
    else:
        raise ModelError("Give either a model file, or --env with any --env-option.")
    bound = "" if learned.model is None else f"; error at most {bound_text(learned.error_bound)}"
    summary = f"{learned.summary()}{bound}; seed {learned.seed}."
    show(*_layout(learned, history), summary, as_json, output)


def _schedule(text: str | None) -> Any:
    return tuple(text.split(":")) if text is not None and ":" in text else text


def _environment(name: str, settings: list[str]) -> Any:
    import yaml

    from sojourn.models.optional import import_optional

    gymnasium = import_optional("gymnasium", "--env")
    for text in settings:
        if "=" not in text:
            raise ModelError(f"--env-option is {text!r}. Give NAME=VALUE.")
    try:
        given = {key: yaml.safe_load(value) for key, _, value in (text.partition("=") for text in settings)}
        return gymnasium.make(name, **given)
    except (gymnasium.error.Error, yaml.YAMLError, ImportError, TypeError, ValueError, KeyError) as error:
        raise ModelError(f"Cannot make the environment {name!r}: {error}") from None


def _layout(learned: Learned, with_history: bool) -> tuple[dict[str, Any], dict[str, Any]]:
    import numpy as np

    from sojourn.models.policies import Policy

    policy, history = learned.policy.to_list() if isinstance(learned.policy, Policy) else None, learned.history
    columns = {"state": learned.states, "value": learned.values} | ({"action": policy} if policy else {})
    record: dict[str, Any] = {"states": learned.states, "values": learned.values, "policy": policy}
    record |= {"visits": learned.visits, "error_bound": learned.error_bound}
    record |= {"method": learned.method, "steps": learned.steps, "gamma": learned.gamma, "seed": learned.seed}
    if learned.has_q:
        record |= {"actions": learned.q_matrix.columns, "q": learned.q_matrix}
    if not with_history:
        return columns | {"visits": learned.visits.values}, record
    record["history"] = {name: value for name, value in vars(history).items() if name not in ("states", "possible")}
    steps = np.repeat(history.steps, len(learned))
    return {"step": steps, "state": list(learned.states) * len(history), "value": history.values.ravel()}, record
