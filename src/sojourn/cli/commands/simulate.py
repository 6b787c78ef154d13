"""`sojourn simulate`."""

from __future__ import annotations

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from sojourn.cli import options
from sojourn.errors import ModelError

if TYPE_CHECKING:
    from sojourn.sampling.episodes import Episodes
    from sojourn.sampling.monte_carlo import MonteCarlo

_TERMINAL_EPISODES = 40


def command(
    model: options.ModelFile,
    start: Annotated[
        list[str] | None, typer.Option(metavar="STATE", help="Where episodes begin; repeat it for a random choice.")
    ] = None,
    steps: Annotated[int | None, typer.Option(metavar="N", help="Cut each episode off after N steps.")] = None,
    episodes: Annotated[int | None, typer.Option(metavar="N", help="[default: 1, or 1000 with --monte-carlo]")] = None,
    policy: Annotated[str | None, typer.Option(metavar="optimal|uniform|FILE", help="What an MDP follows.")] = None,
    seed: options.Seed = None,
    monte_carlo: Annotated[
        bool, typer.Option("--monte-carlo", help="Estimate the start's value, with a confidence interval.")
    ] = False,
    level: Annotated[float | None, typer.Option(help="The confidence of that interval. [default: 0.95]")] = None,
    gamma: options.Gamma = None,
    reward: options.Reward = None,
    terminal: options.Terminal = None,
    sense: options.Sense = None,
    normalize: options.Normalize = False,
    sheet: options.Sheet = None,
    as_json: options.Json = False,
    output: options.Output = None,
) -> None:
    """Sample episodes. They print as paths; -o writes a log that estimate reads."""
    from sojourn.cli import sampling
    from sojourn.io.files import load
    from sojourn.io.results import check_result_path

    if output is not None:
        check_result_path(output)
    if monte_carlo and steps is not None:
        raise ModelError("--steps does not apply with --monte-carlo, whose episodes run to their end. Leave it out.")
    if level is not None and not monte_carlo:
        raise ModelError("--level applies only with --monte-carlo. Give that, or leave it out.")
    loaded = load(model, gamma, reward, terminal, sense, normalize, sheet=sheet)
    if policy is None and len(getattr(loaded, "actions", ())) > 1:
        raise ModelError("The model has actions to choose from. Give --policy optimal, --policy uniform or a file.")
    origin, behaviour = sampling.read_start(start, loaded), sampling.read_policy_name(policy, loaded)
    if monte_carlo:
        from sojourn.sampling.monte_carlo import monte_carlo as estimate

        count, confidence = 1000 if episodes is None else episodes, 0.95 if level is None else level
        _show_estimate(estimate(loaded, origin, count, behaviour, seed, confidence), as_json, output)
    else:
        from sojourn.sampling.simulation import simulate

        _show_episodes(
            simulate(loaded, origin, steps, 1 if episodes is None else episodes, behaviour, seed), as_json, output
        )


def _show_estimate(estimate: MonteCarlo, as_json: bool, output: Path | None) -> None:
    from sojourn.cli.output import show

    summary = f"{estimate!r}; seed {estimate.seed}."
    if not as_json and output is None:
        return print(summary)
    fields = "mean", "lower", "upper", "level", "standard_error", "sd", "bias_bound", "seed", "returns"
    return show(estimate.columns(), {name: getattr(estimate, name) for name in fields}, summary, as_json, output)


def _show_episodes(episodes: Episodes, as_json: bool, output: Path | None) -> None:
    from sojourn.cli.output import show

    count, steps = len(episodes), int(episodes.lengths.sum())
    summary = (
        f"{count:,} episode{'s' * (count != 1)}, {steps:,} step{'s' * (steps != 1)}; "
        f"{int(episodes.ended.sum()):,} reached a terminal state; seed {episodes.seed}."
    )
    if as_json or output is not None:
        json_file = output is not None and output.suffix.lower() == ".json"
        log = {} if output is None or json_file else episodes.to_polars()
        return show(log, _record(episodes) if as_json or json_file else {}, summary, as_json, output)
    for line in episodes.lines(_TERMINAL_EPISODES) if sys.stdout.isatty() else (each.text() for each in episodes):
        print(line if line.isprintable() else repr(line))  # a label must not steer the terminal
    return print(summary)


def _record(episodes: Episodes) -> dict[str, Any]:
    fields = {"states": "states", "actions": "actions", "observations": "observations", "rewards": "rewards"}
    fields |= {"return": "total", "ended": "ended"}
    listed = [
        {key: value for key, name in fields.items() if (value := getattr(episode, name, None)) is not None}
        for episode in episodes
    ]
    return {"seed": episodes.seed, "returns": episodes.returns, "episodes": listed}
