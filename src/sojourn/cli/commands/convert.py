"""`sojourn convert`."""

from pathlib import Path
from typing import Annotated

import typer

from sojourn.cli import options
from sojourn.errors import ModelError


def command(
    model: options.ModelFile,
    target: Annotated[Path | None, typer.Argument(metavar="TARGET", help="The file to write.")] = None,
    gamma: options.Gamma = None,
    reward: options.Reward = None,
    terminal: options.Terminal = None,
    sense: options.Sense = None,
    normalize: options.Normalize = False,
    sheet: Annotated[str | None, typer.Option(metavar="NAME", help="The sheet of a workbook.")] = None,
    drop: Annotated[
        list[str] | None, typer.Option(metavar="PART", help="A part of the model to leave out. Repeatable.")
    ] = None,
    output: Annotated[Path | None, typer.Option("--output", "-o", metavar="FILE", help="The same as TARGET.")] = None,
) -> None:
    """Write a model in another format, chosen by the extension. Nothing is lost unless you --drop it."""
    from sojourn.io.files import load, save

    path = target or output
    if path is None or (target and output):
        raise ModelError("Give one file to write, as in: sojourn convert model.yaml model.csv")
    save(load(model, gamma, reward, terminal, sense, normalize, sheet=sheet), path, drop or ())
