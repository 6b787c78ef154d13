"""`sojourn solve`."""

from typing import Annotated

import typer

from sojourn.cli import options


def command(
    model: options.ModelFile,
    gamma: options.Gamma = None,
    reward: options.Reward = None,
    sheet: options.Sheet = None,
    terminal: options.Terminal = None,
    sense: options.Sense = None,
    normalize: options.Normalize = False,
    average: Annotated[bool, typer.Option("--average", help="Find the long-run reward per step.")] = False,
    horizon: Annotated[int | None, typer.Option(metavar="N", min=0, help="Count only the next N steps.")] = None,
    history: Annotated[bool, typer.Option("--history", help="With --horizon: every step, not just the first.")] = False,
    policy: Annotated[
        str | None, typer.Option(metavar="FILE", help="Value the policy in this file, or 'uniform', not the best one.")
    ] = None,
    exact: Annotated[bool, typer.Option("--exact", help="Give fractions, reading 0.55 as 11/20.")] = False,
    explain: Annotated[
        str | None, typer.Option(metavar="STATE", help="Derive this state's Bellman equation; -o takes .md or .tex.")
    ] = None,
    tol: options.Tol = None,
    time_limit: Annotated[
        float | None, typer.Option(metavar="SECONDS", help="For a POMDP: stop with the bounds reached by then.")
    ] = None,
    method: Annotated[str, typer.Option(help="A textbook method, such as value_iteration.")] = "auto",
    device: options.Device = "auto",
    as_json: options.Json = False,
    output: options.Output = None,
) -> None:
    """Find each state's value and best action, with a proven error bound."""
    from sojourn.cli.ranks import refuse_repeating
    from sojourn.cli.solving import Request, answer

    if device == "mpi":
        from sojourn.mpi import load
    else:
        from sojourn.io.files import load

    request = Request(
        gamma=gamma, average=average, horizon=horizon, history=history, policy=policy, exact=exact, explain=explain,
        tol=tol, time_limit=time_limit, method=method, device=device,
    )  # fmt: skip
    request.check(output)
    refuse_repeating(device)
    answer(load(model, gamma, reward, terminal, sense, normalize, sheet=sheet), request, as_json, output)
