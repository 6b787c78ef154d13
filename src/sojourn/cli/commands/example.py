"""`sojourn example`."""

from pathlib import Path
from typing import Annotated, Any

import typer

from sojourn.errors import ModelError


def _examples() -> dict[str, Any]:
    """The functions of `sojourn.examples`."""
    from sojourn import examples

    return {name: make for name, make in vars(examples).items() if getattr(make, "__module__", "") == examples.__name__}


def _summary(make: Any) -> str:
    return (make.__doc__ or "").strip().partition("\n")[0]


def command(
    name: Annotated[str | None, typer.Argument(help="Which example. Leave it out to list them.")] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON instead of YAML.")] = False,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", metavar="FILE", help="Save in the format of this file's extension.")
    ] = None,
) -> None:
    """Print a built-in model as a file to solve or edit."""
    import tempfile

    from sojourn.io.files import save
    from sojourn.models.finite import Model

    examples = _examples()
    width = max(map(len, examples))
    menu = "\n".join(f"{each:<{width}}  {_summary(make)}" for each, make in examples.items())
    if name is None:
        typer.echo(menu)
        return
    make = examples.get(name.casefold().replace("-", "_"))
    if make is None:
        raise ModelError(f"There is no example {name!r}. Choose one of these:\n{menu}")
    model = make()
    if output is not None:
        save(model, output)
        return
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "model" + (".json" if as_json else ".yaml" if isinstance(model, Model) else ".pomdp"))
        save(model, path)
        comment = "" if as_json else f"# {_summary(make)}\n"
        typer.echo(comment.encode() + path.read_bytes(), nl=False)
