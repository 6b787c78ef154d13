"""The options that say how to read a log, which `estimate` and `report` share, and the fit that they ask for."""

from __future__ import annotations

from typing import TYPE_CHECKING, Annotated, Any

import typer

from sojourn.errors import ModelError

if TYPE_CHECKING:
    from sojourn.estimation.result import Estimate


def _option(meaning: str, metavar: str = "COLUMN") -> Any:
    return typer.Option(metavar=metavar, help=meaning)


State = Annotated[str | None, _option("A log's states.")]
Id = Annotated[str | None, _option("Tells a log's trajectories apart.")]
Time = Annotated[str | None, _option("A log's times: numbers or dates.")]
Action = Annotated[str | None, _option("A log's actions.")]
NextState = Annotated[str | None, _option("Makes each row of a log a transition of its own.")]
Weight = Annotated[str | None, _option("A log's survey weights. Never found by name.")]
Wide = Annotated[str | None, _option("These columns of a log are periods.", "FIRST:LAST")]
Counts = Annotated[bool, typer.Option("--counts", help="The file is a labelled square matrix of counts.")]
Earns = Annotated[list[str] | None, _option("A state's reward, for a log without any. Repeatable.", "STATE=NUMBER")]
Ended = Annotated[str | None, _option("Whether an id's last row is a real ending.", "true|false|COLUMN")]
Step = Annotated[str | None, _option("The time between a log's rows, such as 1, 7d or 1mo.", "LENGTH")]
Gaps = Annotated[str | None, _option("What to do at a gap in time. [default: refuse]", "refuse|split|ignore")]
DeadEnds = Annotated[str | None, _option("For states that a log never leaves. [default: refuse]", "refuse|censor")]
Spellings = Annotated[str | None, _option("For ACTIVE beside active. [default: refuse]", "refuse|merge|keep")]
Level = Annotated[float | None, _option("The confidence of the intervals. [default: 0.95]", "NUMBER")]

_COLUMNS = ("state", "reward", "id", "time", "action", "next_state", "ended", "wide")


def fit_log(source: str, *, counts: bool = False, earns: list[str] | None = None, **typed: Any) -> Estimate:
    """`estimate`, from options as they were typed. One that is None keeps the library's default."""
    from sojourn.estimation.estimate import estimate
    from sojourn.io.settings import given_gamma

    given = {name: each for name, each in typed.items() if each is not None}
    given |= {name: _flag_or_name(given[name]) for name in _COLUMNS if name in given}
    if earns:
        given["reward"] = _stated_rewards(earns, typed.get("reward"))
    given |= {"counts" if counts else "log": source, "gamma": given_gamma(typed.get("gamma"))}
    return estimate(**given)


def _flag_or_name(text: str) -> bool | str:
    return {"true": True, "false": False}.get(text.lower(), text)


def _stated_rewards(earns: list[str], column: str | None) -> dict[str, str]:
    if column is not None:
        raise ModelError("Both --reward and --earns are given. Rewards come from a column or are stated, not both.")
    for text in earns:
        if "=" not in text:
            raise ModelError(f"--earns is {text!r}. Give STATE=NUMBER.")
    return {state: amount for state, _, amount in (text.rpartition("=") for text in earns)}
