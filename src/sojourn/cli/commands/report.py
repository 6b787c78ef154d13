"""`sojourn report`."""

from __future__ import annotations

import sys
from pathlib import Path
from typing import Annotated, Any

import typer

from sojourn.cli import logs, options
from sojourn.errors import ModelError


def command(
    source: Annotated[str, typer.Argument(metavar="FILE", help="A model file or a log, or - for standard input.")],
    target: Annotated[Path | None, typer.Argument(metavar="PAGE", help="[default: FILE's name with .html]")] = None,
    output: Annotated[Path | None, typer.Option("--output", "-o", metavar="FILE", help="The same as PAGE.")] = None,
    gamma: options.Gamma = None,
    reward: options.Reward = None,
    terminal: options.Terminal = None,
    sense: options.Sense = None,
    normalize: options.Normalize = False,
    sheet: options.Sheet = None,
    start: Annotated[
        list[str] | None, typer.Option(metavar="STATE", help="Where returns and the long run begin. Repeatable.")
    ] = None,
    policy: Annotated[
        str | None, typer.Option(metavar="FILE", help="Report on the policy in this file, or on 'uniform'.")
    ] = None,
    title: Annotated[str | None, typer.Option(help="The page's heading. [default: FILE's name]")] = None,
    seed: Annotated[int, typer.Option(help="For the sampled returns.")] = 0,
    log: Annotated[bool, typer.Option("--log", help="FILE is a log to fit. The options below imply it.")] = False,
    state: logs.State = None,
    id: logs.Id = None,
    time: logs.Time = None,
    action: logs.Action = None,
    next_state: logs.NextState = None,
    weight: logs.Weight = None,
    wide: logs.Wide = None,
    counts: logs.Counts = False,
    earns: logs.Earns = None,
    ended: logs.Ended = None,
    step: logs.Step = None,
    gaps: logs.Gaps = None,
    dead_ends: logs.DeadEnds = None,
    spellings: logs.Spellings = None,
    level: logs.Level = None,
) -> None:
    """Write one HTML page that explains a model or a log, and works offline."""
    from sojourn.cli.sampling import read_policy_name, read_start
    from sojourn.io.files import load
    from sojourn.plots.page import check_page_path, report

    if target and output:
        raise ModelError("Give one file to write, as in: sojourn report model.yaml -o model.html")
    page = target or output or Path(f"{'report' if source == '-' else Path(source).stem}.html")
    check_page_path(page)
    if page.exists() and Path(source).exists() and page.samefile(source):
        raise ModelError(f"The page would replace {source} itself. Give another file with -o.")
    fitting: dict[str, Any] = {
        "state": state, "id": id, "time": time, "action": action, "next_state": next_state, "weight": weight,
        "wide": wide, "earns": earns, "ended": ended, "step": step, "gaps": gaps, "dead_ends": dead_ends,
        "spellings": spellings, "level": level, "counts": counts or None,
    }  # fmt: skip
    subject = None
    if not log and all(given is None for given in fitting.values()):
        try:
            subject = model = load(source, gamma, reward, terminal, sense, normalize, sheet=sheet)
        except ModelError as error:
            _require_log(source, sheet, error)
    if subject is None:
        if normalize:
            raise ModelError("--normalize does not apply to a log. Leave it out.")
        subject = logs.fit_log(
            source, gamma=gamma, reward=reward, terminal=terminal, sense=sense, sheet=sheet, **fitting
        )
        model = subject.model
    heading = title or (None if source == "-" else Path(source).name)
    report(
        subject, page, start=read_start(start, model), policy=read_policy_name(policy, model), title=heading, seed=seed
    )
    print(f"Wrote {page}.", file=sys.stderr)


def _require_log(source: str, sheet: str | None, refusal: ModelError) -> None:
    """A table that is no model is a log if it has states, but neither probabilities nor a column for each state."""
    from sojourn.io.results import TABLE_SUFFIXES
    from sojourn.io.tables import open_table
    from sojourn.models.transitions import column_named

    if Path(source).suffix.lower() not in TABLE_SUFFIXES or not Path(source).is_file():
        raise refusal
    try:
        table = open_table(source, lambda cells: "state" in map(str.casefold, cells), sheet=sheet).frame
    except ModelError:
        raise refusal from None
    if "probability" in map(column_named, table.columns) or table.is_empty() or str(table[0, 0]) in table.columns:
        raise refusal
    headers = {name.casefold() for name in table.columns}
    if "state" not in headers or not (headers & {"id", "time"} or headers <= {"state", "action", "reward"}):
        raise ModelError(f"{refusal} If the file is a log, give --log, or name its column of states with --state.")
