"""`sojourn report`."""

from __future__ import annotations

import sys
from pathlib import Path
from typing import Annotated, Any

import typer

from sojourn.cli import options
from sojourn.errors import ModelError


def _of_log(meaning: str, metavar: str = "COLUMN") -> Any:
    return typer.Option(metavar=metavar, help=f"For a log: {meaning}")


def command(
    source: Annotated[str, typer.Argument(metavar="FILE", help="A model file or a log, or - for standard input.")],
    target: Annotated[Path | None, typer.Argument(metavar="PAGE", help="[default: FILE's name with .html]")] = None,
    output: Annotated[Path | None, typer.Option("--output", "-o", metavar="FILE", help="The same as PAGE.")] = None,
    gamma: options.Gamma = None,
    reward: options.Reward = None,
    terminal: options.Terminal = None,
    sense: options.Sense = None,
    normalize: options.Normalize = False,
    start: Annotated[
        list[str] | None, typer.Option(metavar="STATE", help="Where returns and the long run begin. Repeatable.")
    ] = None,
    policy: Annotated[
        str | None, typer.Option(metavar="FILE", help="Report on the policy in this file, or on 'uniform'.")
    ] = None,
    title: Annotated[str | None, typer.Option(help="The page's heading. [default: FILE's name]")] = None,
    seed: Annotated[int, typer.Option(help="For the sampled returns.")] = 0,
    log: Annotated[bool, typer.Option("--log", help="FILE is a log to fit. The options below imply it.")] = False,
    state: Annotated[str | None, _of_log("the states.")] = None,
    id: Annotated[str | None, _of_log("tells trajectories apart.")] = None,
    time: Annotated[str | None, _of_log("numbers or dates.")] = None,
    action: Annotated[str | None, _of_log("the actions.")] = None,
    next_state: Annotated[str | None, _of_log("makes each row a transition of its own.")] = None,
    weight: Annotated[str | None, _of_log("survey weights.")] = None,
    wide: Annotated[str | None, _of_log("these columns are periods.", "FIRST:LAST")] = None,
    earns: Annotated[list[str] | None, _of_log("a state's reward. Repeatable.", "STATE=NUMBER")] = None,
    ended: Annotated[str | None, _of_log("whether an id's last row is a real ending.", "true|false|COLUMN")] = None,
    step: Annotated[str | None, _of_log("the time between rows, such as 7d.", "LENGTH")] = None,
    gaps: Annotated[str | None, _of_log("what to do at a gap in time.", "refuse|split|ignore")] = None,
    dead_ends: Annotated[str | None, _of_log("what to do with states never left.", "refuse|censor")] = None,
    spellings: Annotated[str | None, _of_log("what to do with labels that look alike.", "refuse|merge|keep")] = None,
    level: Annotated[float | None, _of_log("the confidence of the intervals.", "NUMBER")] = None,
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
    fitting = {
        "state": state, "id": id, "time": time, "action": action, "next_state": next_state, "weight": weight,
        "wide": wide, "earns": earns, "ended": ended, "step": step, "gaps": gaps, "dead_ends": dead_ends,
        "spellings": spellings, "level": level,
    }  # fmt: skip
    fitting = {name: given for name, given in fitting.items() if given is not None}
    subject = None
    if not (log or fitting):
        try:
            subject = model = load(source, gamma, reward, terminal, sense, normalize)
        except ModelError as error:
            _require_log(source, error)
    if subject is None:
        if normalize:
            raise ModelError("--normalize does not apply to a log. Leave it out.")
        subject = _fit(source, gamma, reward, terminal, sense, **fitting)
        model = subject.model
    heading = title or (None if source == "-" else Path(source).name)
    report(
        subject, page, start=read_start(start, model), policy=read_policy_name(policy, model), title=heading, seed=seed
    )
    print(f"Wrote {page}.", file=sys.stderr)


def _require_log(source: str, refusal: ModelError) -> None:
    """A table that is no model is a log if it has states, but neither probabilities nor a column for each state."""
    from sojourn.io.results import TABLE_SUFFIXES
    from sojourn.io.tables import read_table
    from sojourn.models.transitions import column_named

    if Path(source).suffix.lower() not in TABLE_SUFFIXES or not Path(source).is_file():
        raise refusal
    table = read_table(source)
    if "probability" in map(column_named, table.columns) or table.is_empty() or str(table[0, 0]) in table.columns:
        raise refusal
    headers = {name.casefold() for name in table.columns}
    if "state" not in headers or not (headers & {"id", "time"} or headers <= {"state", "action", "reward"}):
        raise ModelError(f"{refusal} If the file is a log, give --log, or name its column of states with --state.")


def _fit(
    source: str, gamma: str | None, reward: str | None, terminal: Any, sense: str | None, earns: Any = None,
    **given: Any,
) -> Any:  # fmt: skip
    """As `sojourn estimate` does."""
    from sojourn.cli.commands.estimate import flag_or_name, stated_rewards
    from sojourn.estimation.estimate import estimate
    from sojourn.io.settings import given_gamma

    given = {name: flag_or_name(each) if isinstance(each, str) else each for name, each in given.items()}
    paid = stated_rewards(earns, reward) if earns else flag_or_name(reward)
    return estimate(source, reward=paid, terminal=terminal, gamma=given_gamma(gamma), sense=sense, **given)
