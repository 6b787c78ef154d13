"""`sojourn check`."""

from typing import Annotated

import typer

from sojourn.cli import options


def command(
    model: options.ModelFile,
    values: Annotated[
        str | None, typer.Option(metavar="FILE", help="Values to check: a table, JSON or YAML, by state or in order.")
    ] = None,
    policy: Annotated[
        str | None, typer.Option(metavar="FILE", help="Check this policy's values: a file, or the word uniform.")
    ] = None,
    gamma: options.Gamma = None,
    reward: options.Reward = None,
    sheet: options.Sheet = None,
    terminal: options.Terminal = None,
    sense: options.Sense = None,
    normalize: options.Normalize = False,
    tol: Annotated[
        float | None, typer.Option(help="The largest error allowed in the values. [default: their last digit]")
    ] = None,
    strict: Annotated[bool, typer.Option("--strict", help="Exit with status 1 on warnings too.")] = False,
    as_json: options.Json = False,
) -> None:
    """Report every fault of a model, and of someone's values for it.

    The exit status is 0 if all is right, 1 if the model or the values are wrong, and 2 if the check could not be run.
    """
    from sojourn.cli.inputs import read_policy_option, read_values_file
    from sojourn.errors import ModelError
    from sojourn.io.results import json_text
    from sojourn.io.settings import given_gamma
    from sojourn.io.text import existing
    from sojourn.solvers.verbs import read_tol
    from sojourn.teaching.checking import Claim, check_with

    paths = model, values, None if policy == "uniform" else policy
    if paths.count("-") > 1:
        raise ModelError("Standard input can hold the model or one other input, not both. Give a file for the rest.")
    if tol is not None and values is None:
        raise ModelError("--tol applies only to --values. Give those, or leave it out.")
    for path in paths:
        if path is not None and path != "-":
            existing(path)
    settings = {"reward": reward, "sheet": sheet, "terminal": terminal, "sense": sense, "normalize": normalize}
    values_for = None if values is None else lambda loaded: read_values_file(values, loaded)
    policy_for = None if policy is None else lambda loaded: read_policy_option(policy, loaded)
    report = check_with(model, None, given_gamma(gamma), settings, Claim(values_for, policy_for, read_tol(tol)))
    print(json_text(report.to_dict()) if as_json else report)
    if not report.ok or (strict and report.findings):
        raise typer.Exit(1)
