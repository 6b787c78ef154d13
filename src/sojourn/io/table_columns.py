"""What transition tables and matrices share: the meaning of headers, and columns of labels."""

from __future__ import annotations

import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from sojourn.errors import ModelError
from sojourn.io.cells import Place, first, refusal, to_array
from sojourn.io.spelling import header_key, implied_labels
from sojourn.io.tables import Table
from sojourn.kernels.arrays import Ints
from sojourn.kernels.threads import in_parallel
from sojourn.models.labels import Labels, listing
from sojourn.models.transitions import Transitions, column_named

_OTHER_ROLES = {
    "states": "state", "actions": "action", "decision": "action", "choice": "action", "nextstates": "next_state",
    "destination": "next_state", "probabilities": "probability", "transitionprobability": "probability",
    "rewards": "reward", "cost": "cost", "costs": "cost",
    "terminal": "ends", "isterminal": "ends", "terminated": "ends", "done": "ends",
    "gamma": "gamma", "sense": "sense", "rewardsd": "reward_sd", "stateisterminal": "state_is_terminal",
    "startweight": "start_weight", "statejson": "state_json", "actionjson": "action_json",
}  # fmt: skip
_QUALIFIED = "(immediate|expected|mean|step|transition)?"
_LOOSE_REWARD = re.compile(f"{_QUALIFIED}(reward|cost|payoff)s?")  # if no column is plainly the reward


@dataclass(frozen=True, eq=False)
class Found:
    """What a table says. `row_of` gives the row that best shows a state."""

    transitions: Transitions
    settings: dict[str, Any]
    row_of: Callable[[int], int]
    lists_states: bool = False  # whether it names each state on purpose, and not just in passing
    lists_actions: bool = False


def role_of(header: str) -> str | None:
    """What a header means.

    >>> role_of("Next State"), role_of("Reward (EUR)"), role_of("Remarks")
    ('next_state', 'reward', None)
    """
    return column_named(header_key(header)) or _OTHER_ROLES.get(header_key(header))


def is_row_counter(table: Table, name: str) -> bool:
    """Whether a column just numbers the rows, as pandas and R do, under no header or one that they make up."""
    if not re.fullmatch(r"|unnamed: 0|index|__index_level_0__|\.\.\.1|#|row|id", table.headers[name].casefold()):
        return False
    numbers = table.frame[name].cast(pl.String).cast(pl.Int64, strict=False)
    return not numbers.has_nulls() and numbers[0] in (0, 1) and bool((numbers.diff() == 1).all())


def single_settings(table: Table, columns: dict[str, str]) -> dict[str, Any]:
    """The settings whose column has one value, in any row. `columns` has the name for each role."""
    settings: dict[str, Any] = {}
    for role in {"gamma", "sense", "reward_sd"} & columns.keys():
        cells = table.frame[columns[role]]
        if cells.null_count() < len(cells):
            row = first(cells.is_not_null())
            if (other := cells != cells[row]).any():
                raise refusal(cells, first(other), table.place, f"Expected {cells[row]}: a model has one {role}.")
            settings[role] = str(cells[row]).casefold() if role == "sense" else table.number(cells.name, row)
    return settings


def reward_column(table: Table, names: list[str], chosen: str | None) -> tuple[str | None, dict[str, Any]]:
    """Which of the columns `names` has the rewards, and the sense that its header implies."""
    if chosen is None:
        matches = [name for name in names if role_of(name) == "reward"] or [n for n in names if role_of(n) == "cost"]
        matches = matches or [name for name in names if _LOOSE_REWARD.fullmatch(header_key(name))]
    else:
        matches = (
            [chosen] if chosen in names else [name for name in names if header_key(name) == header_key(str(chosen))]
        )
        if not matches:
            raise ModelError(f"{table.name} has no column {chosen!r}. Choose from {listing(names, len(names), 12)}.")
    if len(matches) > 1:
        raise ModelError(f"{table.name} has the columns {listing(matches, len(matches))}. Choose one with reward=.")
    if not matches:
        return None, {}
    return matches[0], {"sense": "min"} if re.fullmatch(f"{_QUALIFIED}costs?", header_key(matches[0])) else {}


def encode(columns: list[pl.Series], place: Place, noun: str) -> tuple[Labels, list[Ints]]:
    """The labels in some columns, and each column as positions among them."""
    for cells in columns:
        if cells.has_nulls() or (cells.dtype.is_float() and cells.is_nan().any()):
            blank = cells.fill_nan(None).is_null() if cells.dtype.is_float() else cells.is_null()
            raise refusal(cells, first(blank), place, f"Expected the {noun}. Fill it in, or remove the row.")
    columns = _whole(columns)
    if len(columns[0]) and (numbered := _numbered(columns, noun)):
        return numbered
    distinct, codes = pl.Series("label", [], dtype=pl.String), []
    for cells in columns:
        distinct, own = _coded(_as_text(cells).alias("label"), distinct)
        codes.append(own)
    labels, positions = implied_labels(distinct.to_list(), noun)
    moved = (positions[1:] < positions[:-1]).any()
    return labels, [positions[each] for each in codes] if moved else codes


def _whole(columns: list[pl.Series]) -> list[pl.Series]:
    """pandas writes whole numbers as 1.0 once a column has held a gap. Beside a column with 1, they mean the same."""

    def like(cells: pl.Series, pattern: str) -> bool:
        if cells.dtype != pl.String:
            return cells.dtype.is_integer() and pattern == plain
        return bool(cells.head(1).str.contains(pattern).all() and cells.str.contains(pattern).all())

    plain, pointed = r"^(0|-?[1-9]\d*)$", r"^(0|-?[1-9]\d*)\.0$"
    for at in range(2) if len(columns) == 2 else ():
        if like(columns[at], pointed) and like(columns[1 - at], plain):
            return [cells.str.strip_suffix(".0") if cells is columns[at] else cells for cells in columns]
    return columns


def _as_text(cells: pl.Series) -> pl.Series:
    return cells.cast(pl.String).str.strip_suffix(".0") if cells.dtype.is_float() else cells.cast(pl.String)


def _coded(cells: pl.Series, known: pl.Series) -> tuple[pl.Series, Ints]:
    """`known` and the new labels as they first appear, and the position of each cell among those."""
    if len(cells) > 1000 and known.is_empty() and (coded := _few(cells)):
        return coded
    if len(cells) > 1000 and len(cells.head(1000).rle()) < 500:  # a run of equal cells is looked up once
        runs = cells.rle().struct.unnest()
        known, codes = _looked_up(runs["value"].alias("label"), known)
        return known, np.repeat(codes, to_array(runs["len"]))
    return _looked_up(cells, known)


def _few(cells: pl.Series) -> tuple[pl.Series, Ints] | None:
    """The short way for labels that all appear in the first rows, as actions mostly do."""
    known = cells.head(1000).unique(maintain_order=True)
    if not cells.tail(1000).is_in(known.to_list()).all():
        return None
    code = pl.col("label").cast(pl.Enum(known), strict=False).to_physical().cast(pl.Int32)
    codes = cells.to_frame().lazy().select(code).collect(engine="streaming").to_series()
    return None if codes.has_nulls() else (known, to_array(codes))


def _looked_up(cells: pl.Series, known: pl.Series) -> tuple[pl.Series, Ints]:
    if known.is_empty():
        known = cells.to_frame().lazy().unique(maintain_order=True).collect(engine="streaming").to_series()
        if len(known) == len(cells):
            return known, np.arange(len(known), dtype=np.int32)
    index = known.to_frame().with_columns(code=pl.int_range(len(known), dtype=pl.Int32))
    joined = cells.to_frame().lazy().join(index.lazy(), on="label", how="left", maintain_order="left")
    found = joined.select("code").collect(engine="streaming").to_series()
    if not found.has_nulls():
        return known, to_array(found)
    fresh, later = _looked_up(cells.filter(found.is_null()), known.clear())  # such as terminal states
    codes = to_array(found.fill_null(0)).copy()
    codes[found.is_null().to_numpy()] = len(known) + later
    return pl.concat([known, fresh]), codes


def _numbered(columns: list[pl.Series], noun: str) -> tuple[Labels, list[Ints]] | None:
    """The short way for labels that are small whole numbers, written plainly: no hashing."""
    if not all(cells.dtype.is_integer() or (cells.dtype == pl.String and cells[0].isdecimal()) for cells in columns):
        return None
    numbers = [cells.cast(pl.Int32, strict=False) for cells in columns]
    if any(each.has_nulls() for each in numbers):
        return None
    codes = in_parallel(to_array, numbers)
    size = max(int(each.view(np.uint32).max()) for each in codes) + 1
    if size > 4 * len(codes[0]) + 1000:
        return None
    for cells, each in zip(columns, codes, strict=True):
        if cells.dtype == pl.String:  # 007 and +7 are longer than 7
            digits = len(each) + sum(np.count_nonzero(each >= 10**power) for power in range(1, len(str(size))))
            if cells.str.len_bytes().cast(pl.Int64).sum() != digits:
                return None
    used = np.zeros(size, dtype=bool)
    for each in codes:
        for part in (each[:1000], each):
            used[part] = True
            if used.all():
                return Labels(size, noun), codes
    positions = np.cumsum(used, dtype=np.int32) - 1
    return Labels(np.flatnonzero(used), noun), [positions[each] for each in codes]
