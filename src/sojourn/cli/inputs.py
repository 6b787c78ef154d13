"""Files of values and of policies, in any of the forms that `sojourn solve` writes or a person types."""

from __future__ import annotations

from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from sojourn.errors import ModelError
from sojourn.io.settings import named_states
from sojourn.io.spelling import spelled_number, typed_values
from sojourn.io.text import file_name, read_text
from sojourn.models.finite import MDP, Model
from sojourn.models.labels import Labels, listing
from sojourn.models.transitions import column_named

if TYPE_CHECKING:
    from sojourn.io.tables import Table

_VALUE_HEADERS = ("value", "values", "v")


def read_values_file(path: str, model: Model) -> Any:
    """A list, or a mapping by state, from YAML or JSON; or from a table with a column of values."""
    if _is_document(path):
        found = _read_document(path, "values", model.states)
        if isinstance(found, dict):
            return {state: _number(value, path) for state, value in found.items()}
        return [_number(value, path) for value in found]
    from sojourn.io.tables import open_table

    table = open_table(path, lambda cells: any(cell.strip().casefold() in _VALUE_HEADERS for cell in cells))
    names, headers = list(table.headers), list(table.headers.values())
    if table.frame.height == 0:
        return [_number(header, path) for header in headers]
    one_row = table.frame.height == 1 and len(names) > 1
    if one_row and all(each in model.states for each in _labels(headers, model.states)):
        return _by_label(headers, [table.number(name, 0) for name in names], model.states, path)
    return _value_column(table, model)


def _value_column(table: Table, model: Model) -> Any:
    """The column called value, or else the last of one or two; by state if another column names the states."""
    names, headers = list(table.headers), list(table.headers.values())
    column = next((name for name in names if name.casefold() in _VALUE_HEADERS), names[-1] if len(names) < 3 else None)
    if column is None:
        raise ModelError(
            f"{table.name} has the columns {listing(names, len(names))}. Name two of them state and value."
        )
    # A header that is a number is the first value, unless the rows below it are already enough.
    first = spelled_number(table.headers[column])
    headless = first is not None and headers[0] != "" and table.frame.height < model.n_states
    values = [first] * headless + table.numbers(column, exact=True).tolist()
    key = _column(table, "state") or names[0]
    if key == column:
        return values
    keys = [table.headers[key]] * headless + table.frame[key].to_list()
    if 0 not in model.states and "0" not in model.states and keys == list(map(str, range(model.n_states))):
        return values  # row numbers, as pandas writes them
    return _by_label(keys, values, model.states, table.name)


def read_policy_option(given: str, model: Model) -> Any:
    """The word uniform, or a file: YAML, JSON, or a table of state, action and perhaps probability."""
    if not isinstance(model, MDP):
        raise ModelError(f"--policy does not apply to this {type(model).__name__}, which has no actions. Leave it out.")
    if given == "uniform":
        return given
    if not _is_document(given):
        return _policy_table(given, model)
    found = _read_document(given, "policy", model.states)
    entries = list(found.values()) if isinstance(found, dict) else found
    plain = [entry for entry in entries if not isinstance(entry, dict)]
    actions = iter(_labels(plain, model.actions))
    entries = [_chances(entry, model, given) if isinstance(entry, dict) else next(actions) for entry in entries]
    return dict(zip(found, entries, strict=True)) if isinstance(found, dict) else entries


def _chances(entry: dict[str, Any], model: MDP, path: str) -> dict[Any, Any]:
    return _by_label(entry, [_number(chance, path) for chance in entry.values()], model.actions, path)


def _policy_table(path: str, model: MDP) -> dict[Any, Any]:
    from sojourn.io.tables import open_table

    table = open_table(path, lambda cells: {"state", "action"} <= set(map(column_named, cells)))
    state, action, chance = (_column(table, role) for role in ("state", "action", "probability"))
    if state is None or action is None:
        raise ModelError(
            f"{table.name} has the columns {listing(table.headers, len(table.headers))}. "
            "A policy needs state and action, and probability if it is random."
        )
    states, actions = table.frame[state].to_list(), _labels(table.frame[action].to_list(), model.actions)
    if chance is None:
        return _by_label(states, actions, model.states, path)
    policy: dict[Any, dict[Any, Any]] = {}
    chances = table.numbers(chance, exact=True).tolist()
    for row, (label, taken, p) in enumerate(zip(_labels(states, model.states), actions, chances, strict=True)):
        if taken in policy.setdefault(label, {}):
            raise ModelError(f"{table.place(row)}: state {label!r} has action {taken!r} twice. Give it once.")
        policy[label][taken] = p
    return policy


def _column(table: Table, role: str) -> str | None:
    return next((name for name in table.headers if column_named(name) == role), None)


def _is_document(path: str) -> bool:
    """Standard input counts as one, so that `solve --json` can be piped in."""
    return path == "-" or Path(path).suffix.lower() in (".json", ".yaml", ".yml")


def _read_document(path: str, key: str, states: Labels) -> Any:
    """A list or a mapping by state. Either may stand under `key`, and a list there may come with its `states`."""
    from sojourn.io.trees import parse_json, parse_yaml

    tree = (parse_json if Path(path).suffix.lower() == ".json" else parse_yaml)(read_text(path), file_name(path))
    keys = None
    if isinstance(tree, dict) and key in tree and (key not in states or isinstance(tree[key], list)):
        tree, keys = tree[key], tree.get("states")
    if isinstance(tree, dict):
        return _by_label(tree, list(tree.values()), states, path)
    if not isinstance(tree, list):
        raise ModelError(f"{file_name(path)} holds no {key}. Expected a list, or a mapping by state.")
    if keys is None:
        return tree
    if not isinstance(keys, list) or len(keys) != len(tree):
        raise ModelError(f"{file_name(path)}: states and {key} differ in length. Give one entry per state in each.")
    return _by_label(keys, tree, states, path)


def _by_label(keys: Iterable[Any], items: list[Any], labels: Labels, path: str) -> dict[Any, Any]:
    table: dict[Any, Any] = {}
    for label, item in zip(_labels(keys, labels), items, strict=True):
        labels.index(label)  # refuses a stranger
        if label in table:
            raise ModelError(f"{file_name(path)} has {labels.noun} {label!r} twice. Give it once.")
        table[label] = item
    return table


def _labels(cells: Iterable[Any], labels: Labels) -> list[Any]:
    """The label that each cell spells. In JSON, a tuple is a list."""

    def spelled(cell: Any, inner: bool = False) -> Any:
        if isinstance(cell, list | dict):
            return tuple(spelled(part, True) for part in cell)
        if not isinstance(cell, str):
            return cell
        return typed_values([str(cell)])[0] if inner and type(cell) is not str else str(cell)

    return named_states([spelled(cell) for cell in cells], labels)


def _number(cell: Any, path: str) -> Any:
    number = spelled_number(cell) if isinstance(cell, str) else None
    if number is None:
        raise ModelError(f"{file_name(path)} holds {cell!r:.60}, which is not a number. Give one, such as 0.25 or 1/4.")
    return number
