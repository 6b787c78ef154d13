"""`sojourn estimate`."""

from __future__ import annotations

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from sojourn.cli import logs, options
from sojourn.errors import ModelError

if TYPE_CHECKING:
    from sojourn.estimation.result import Estimate
    from sojourn.kernels.arrays import Ints

_TABLES = ("values", "transitions", "rewards")
_MOST_WORK = 2e9  # states times transitions: about a minute


def command(
    log: Annotated[
        str, typer.Argument(metavar="LOG", help="A CSV, TSV, XLSX or Parquet file, or - for standard input.")
    ],
    state: logs.State = None,
    reward: Annotated[
        str | None, typer.Option(metavar="COLUMN", help="What each row earns on leaving its state.")
    ] = None,
    id: logs.Id = None,
    time: logs.Time = None,
    action: logs.Action = None,
    next_state: logs.NextState = None,
    weight: logs.Weight = None,
    wide: logs.Wide = None,
    counts: logs.Counts = False,
    earns: logs.Earns = None,
    terminal: Annotated[list[str] | None, typer.Option(metavar="STATE", help="Ends an id. Repeatable.")] = None,
    ended: logs.Ended = None,
    step: logs.Step = None,
    gaps: logs.Gaps = None,
    dead_ends: logs.DeadEnds = None,
    spellings: logs.Spellings = None,
    sheet: options.Sheet = None,
    gamma: Annotated[str | None, typer.Option(metavar="NUMBER", help="The discount; values need one.")] = None,
    sense: options.Sense = None,
    level: logs.Level = None,
    table: Annotated[
        str | None, typer.Option(metavar="|".join(_TABLES), help="[default: values, or transitions without --gamma]")
    ] = None,
    all_intervals: Annotated[
        bool, typer.Option("--all-intervals", help="Compute every state's interval, even if that takes hours.")
    ] = False,
    as_json: options.Json = False,
    output: Annotated[
        Path | None,
        typer.Option(
            "--output",
            "-o",
            metavar="FILE",
            help="A .yaml, .json or .sojourn file gets the model, and a .csv, .xlsx or .parquet file the table.",
        ),
    ] = None,
) -> None:
    """Fit a model to a log, with confidence intervals.

    Columns named like the options are found by themselves; give false for a column to leave it unused.
    """
    from sojourn.cli.output import show
    from sojourn.io.files import save
    from sojourn.io.results import TABLE_SUFFIXES

    if table not in (None, *_TABLES):
        raise ModelError(f"--table is {table!r}. Choose from {', '.join(_TABLES)}.")
    saves_model = output is not None and table is None and output.suffix.lower() not in TABLE_SUFFIXES
    fit = logs.fit_log(
        log,
        state=state,
        reward=reward,
        id=id,
        time=time,
        action=action,
        next_state=next_state,
        weight=weight,
        wide=wide,
        counts=counts,
        earns=earns,
        terminal=terminal,
        ended=ended,
        step=step,
        gaps=gaps,
        dead_ends=dead_ends,
        spellings=spellings,
        sheet=sheet,
        gamma=gamma,
        sense=sense,
        level=level,
    )
    if output is not None and saves_model:
        if gamma is not None:
            fit.require_rewards()
        save(fit.model, output)
        if not as_json:
            print(f"{fit.summary()}\nSaved the model to {output}.", file=sys.stderr)
            return
    limited = None if all_intervals else _affordable(fit)
    columns = _columns(fit, table or ("transitions" if gamma is None else "values"), limited)
    summary = fit.summary()
    if limited is not None:
        summary += f"\nOnly {len(limited)} states' intervals were computed. For the others, give --all-intervals."
    record = _record(fit, limited) if as_json or (output is not None and output.suffix.lower() == ".json") else {}
    show(columns, record, summary, as_json, None if saves_model else output)


def _affordable(fit: Estimate) -> Ints | None:
    """The states at both ends of the table, if a solve and a pass over the log for every state would take too long."""
    import numpy as np

    from sojourn.estimation.influence import FACTORISED_STATES
    from sojourn.models.results import shown_positions

    if fit.gamma is None or len(fit) <= FACTORISED_STATES or len(fit) * fit.n_transitions <= _MOST_WORK:
        return None
    return np.array(shown_positions(len(fit)))


def _columns(fit: Estimate, table: str, limited: Ints | None) -> dict[str, Any]:
    if table == "values":
        return {"state": fit.solution.states, **fit.columns(limited)}
    frame = fit.transitions() if table == "transitions" else fit.rewards()
    return {column.name: column.to_numpy() if column.dtype.is_float() else column.to_list() for column in frame}


def _record(fit: Estimate, limited: Ints | None) -> dict[str, Any]:
    def valued(estimate: Estimate) -> dict[str, Any]:
        columns = estimate.columns(limited)
        return {"values": columns.get("value"), "lower": columns.get("lower"), "upper": columns.get("upper")}

    record = {"states": fit.states, **valued(fit), "policy": fit.columns(limited).get("action")}
    if fit.gamma is not None:
        record |= {"error_bound": fit.error_bound, "cross_fitted": fit.cross_fitted and valued(fit.cross_fitted)}
    return record | {
        "gamma": fit.gamma,
        "level": fit.level,
        "ids": fit.n_ids,
        "step": fit.step,
        "rows": {"total": fit.rows.total, **vars(fit.rows)},
        "transitions": fit.transitions().to_dicts(),
        "rewards": fit.rewards().to_dicts(),
        "diagnostics": [vars(finding) for finding in fit.diagnostics],
    }
