"""What transition tables and matrices share: the meaning of headers, and columns of labels."""

from __future__ import annotations

import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from sojourn.errors import ModelError
from sojourn.io.columns import EMPTY, Column, Place
from sojourn.io.spelling import header_key, implied_labels
from sojourn.io.tables import Table
from sojourn.kernels.arrays import Ints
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
SETTINGS = ("gamma", "sense", "reward_sd")  # roles of columns that hold one value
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
    as_matrix: bool = False


def role_of(header: str) -> str | None:
    """What a header means.

    >>> role_of("Next State"), role_of("Reward (EUR)"), role_of("Remarks")
    ('next_state', 'reward', None)
    """
    key = header_key(header)
    return column_named(key) or _OTHER_ROLES.get(key)


def is_row_counter(table: Table, name: str) -> bool:
    """Whether a column just numbers the rows, as pandas and R do, under no header or one that they make up."""
    if not re.fullmatch(r"|unnamed: 0|index|__index_level_0__|\.\.\.1|#|row|id", table.headers[name].casefold()):
        return False
    column = table.columns[name]
    if column.count_blanks() or column[0] not in (0, 1, "0", "1"):
        return False
    try:
        return bool((np.diff(table.numbers(name)) == 1).all())
    except ModelError:
        return False


def single_settings(table: Table, columns: dict[str, str]) -> dict[str, Any]:
    """The settings whose column has one value, in any row. `columns` has the name for each role."""
    settings: dict[str, Any] = {}
    for role in [role for role in SETTINGS if role in columns]:
        column = table.columns[columns[role]]
        if column.count_blanks() < len(column):
            rows = np.flatnonzero(~column.blanks())
            texts, codes = column.take(rows).distinct()
            if len(texts) > 1:
                complaint = f"Expected {texts[0]}: a model has one {role}."
                raise column.refusal(rows[np.argmax(codes > 0)], table.place, complaint)
            settings[role] = texts[0].casefold() if role == "sense" else table.number(column.name, int(rows[0]))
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


def encode(columns: list[Column], noun: str) -> tuple[Labels, list[Ints]]:
    """The labels in some columns, and each column as positions among them, with `EMPTY` for an empty cell."""
    columns = [column.without(["NaN"]) if column.kind == "real" else column for column in columns]
    opening, *others = (column.filled() for column in columns)
    labels, codes = opening.numbered(*others, noun=noun) or _named(*opening.coded(*others), noun)
    return labels, [column.spread(each) for column, each in zip(columns, codes, strict=True)]


def require_labels(column: Column, codes: Ints, place: Place, noun: str) -> None:
    if codes.min(initial=0) == EMPTY:
        complaint = f"Expected the {noun}. Fill it in, or remove a row that holds only units, totals or a note."
        raise column.refusal(np.argmax(codes == EMPTY), place, complaint)


def _named(texts: list[str], codes: list[Ints], noun: str) -> tuple[Labels, list[Ints]]:
    if len(codes) == 2 and (_mixes_spellings(texts, *codes) or _mixes_spellings(texts, *codes[::-1])):
        known: dict[str, int] = {}
        merged = np.array([known.setdefault(text.removesuffix(".0"), len(known)) for text in texts], dtype=np.int32)
        texts, codes = list(known), [merged[each] for each in codes]
    labels, positions = implied_labels(texts, noun)
    moved = (positions[1:] < positions[:-1]).any()
    return labels, [positions[each] for each in codes] if moved else codes


def _mixes_spellings(texts: list[str], pointed: Ints, plain: Ints) -> bool:
    """pandas writes whole numbers as 1.0 once a column has held a gap. Beside a column with 1, they mean the same."""

    def all_like(codes: Ints, ending: str) -> bool:
        fits = re.compile(r"(0|-?[1-9]\d*)" + ending).fullmatch
        if not (len(codes) and fits(texts[codes[0]])):
            return False
        return all(fits(texts[code]) for code in np.flatnonzero(np.bincount(codes)).tolist())

    return all_like(pointed, r"\.0") and all_like(plain, "")
