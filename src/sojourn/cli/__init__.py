"""The `sojourn` command."""

from __future__ import annotations

import atexit
import functools
import gc
import importlib
import io
import os
import pkgutil
import re
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import typer

from sojourn.backends.mpi.launch import launched
from sojourn.cli import commands, ranks
from sojourn.errors import ModelError, SojournError

_ARGUMENT = re.compile(
    r"""(?<!\w)'[^']*'(?!\w)|"""  # a quoted label is passed over
    r"""(?<![\w(.'"/])(?P<name>[a-z_]+)=(?P<value>True|False|\[[^]]*\]|'[^']*'|"[^"]*"|\d+(\.\d+)?)?"""
)
_ITEM = re.compile(r"""'[^']*'|"[^"]*"|[^\s,]+""")
_CALLS = {"solve_horizon": "--horizon", "solve_average": "--average"}


def _show_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        typer.echo(f"sojourn {version('sojourn')}")
        raise typer.Exit


def _checking_output(command: Callable[..., None]) -> Callable[..., None]:
    """Before the work: a result must be writable, and not replace the model, log or policy that it comes from."""

    @functools.wraps(command)
    def guarded(**given: Any) -> None:
        output = given.get("output")
        for name, value in given.items() if output is not None else ():
            if name != "output" and isinstance(value, str | Path) and _same_file(value, output):
                raise ModelError(
                    f"-o names the {name} itself, and the result would replace {value}. Give another file."
                )
        if output is not None and launched()[0] == 0:  # the other ranks' machines need not have its folder
            from sojourn.io.atomic import writable

            writable(output)
        command(**given)

    return guarded


def _same_file(one: Any, other: Any) -> bool:
    paths = os.path.expanduser(one), os.path.expanduser(other)
    return all(map(os.path.isfile, paths)) and os.path.samefile(*paths)


def build_app(wanted: str | None = None) -> typer.Typer:
    """Each module in `commands` is the subcommand of its name, run by its function `command`.

    If one of them is `wanted`, the others are left out: preparing their options would slow its start.
    """
    app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None)

    @app.callback()
    def root(
        version: bool = typer.Option(False, "--version", callback=_show_version, help="Show the version and exit."),
    ) -> None:
        """Markov chains, reward processes and decision processes, solved with proven error bounds."""

    names = [module.name for module in pkgutil.iter_modules(commands.__path__)]
    for name in [wanted] if wanted in names else names:
        command = importlib.import_module(f"{commands.__name__}.{name}").command
        app.command(name)(command if name == "convert" else _checking_output(command))
    return app


def in_option_terms(message: str, app: typer.Typer) -> str:
    """A remedy as the subcommand's user would type it: normalize=True is --normalize."""
    group: Any = typer.main.get_command(app)
    command = next((group.commands[word] for word in sys.argv[1:2] if word in group.commands), group)
    switches = {flag: getattr(option, "is_flag", False) for option in command.params for flag in option.opts}

    def as_option(match: re.Match[str]) -> str:
        flag, value = "--" + (match["name"] or "").replace("_", "-"), match["value"] or ""
        if flag not in switches or (switches[flag] and value == "False"):
            return match[0]
        if switches[flag] or not value:
            return flag
        if value.startswith("["):
            return " ".join(f"{flag} {item}" for item in _ITEM.findall(value[1:-1]))
        word = re.fullmatch(r"'([\w:]+)'", value)
        return f"{flag} {word[1] if word else value.lower() if value in ('True', 'False') else value}"

    for call, flag in _CALLS.items():
        if flag in switches:
            message = re.sub(rf"(?<=use ){call}\b", flag, message)
    return _ARGUMENT.sub(as_option, message)


def _start_quickly() -> None:
    """A small job is mostly imports, which leave little garbage to collect, and Typer's Pydantic needs no plug-ins."""
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    os.environ.setdefault("PYDANTIC_DISABLE_PLUGINS", "__all__")


def main() -> None:
    """Bad input ends in one message on standard error and status 2."""
    _start_quickly()
    app = build_app(*sys.argv[1:2])
    if isinstance(sys.stdout, io.TextIOWrapper):  # on Windows, a pipe's code page may lack a label's letters
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        with ranks.as_one_rank():
            app(prog_name="sojourn")
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # or Python complains again on exit
        sys.exit(1)
    except (SojournError, OSError) as error:
        ranks.fail(in_option_terms(str(error), app))
    except MemoryError:
        ranks.fail("The job does not fit in this machine's memory.")
