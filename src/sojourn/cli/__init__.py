"""The `sojourn` command."""

from __future__ import annotations

import importlib
import os
import pkgutil
import sys

import typer

from sojourn.cli import commands
from sojourn.errors import SojournError


def _show_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        typer.echo(f"sojourn {version('sojourn')}")
        raise typer.Exit


def build_app() -> typer.Typer:
    """Each module in `commands` is the subcommand of its name, run by its function `command`."""
    app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None)

    @app.callback()
    def root(
        version: bool = typer.Option(False, "--version", callback=_show_version, help="Show the version and exit."),
    ) -> None:
        """Markov chains, reward processes and decision processes, solved with proven error bounds."""

    for module in pkgutil.iter_modules(commands.__path__):
        app.command(module.name)(importlib.import_module(f"{commands.__name__}.{module.name}").command)
    return app


def main() -> None:
    """Bad input ends in one message on standard error and status 2."""
    try:
        build_app()(prog_name="sojourn")
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # or Python complains again on exit
        sys.exit(1)
    except (SojournError, OSError) as error:
        typer.echo(f"Error: {error}", err=True)
        sys.exit(2)
    except MemoryError:
        typer.echo("Error: The job does not fit in this machine's memory.", err=True)
        sys.exit(2)
