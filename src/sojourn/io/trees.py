"""YAML and JSON text as plain dicts, lists and strings. No scalar is interpreted: `on` and `1.10` stay as typed."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from typing import Any

import yaml

from sojourn.errors import ModelError

Route = tuple[str | int, ...]  # the keys and positions that lead to a value

DEEPEST = 32
MOST_ALIASED = 1_000_000  # values that aliases may add to those written out

_PASTED = {"\xa0": "no-break spaces", "```": "code fence"}
_SLIPS = {
    "YAML": {"\t": "tabs", **_PASTED},
    "JSON": {
        r",\s*[]}]": "comma before a closing bracket",
        r"(?m)(^|[\s,])(//|/\*|#)": "comments",
        "[{,]\\s*['\u201c]": "quotes but straight double ones",
        **_PASTED,
    },
}
_LOADER = getattr(yaml, "CSafeLoader", yaml.SafeLoader)


class Plain(str):
    """A scalar without quotes, which may therefore be a number."""

    __slots__ = ()


def parse_yaml(text: str, name: str) -> Any:
    try:
        return _Builder(yaml.parse(text, _LOADER), name).document()
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        opened = f" {error.context} from line {error.context_mark.line + 1}" if error.context_mark else ""
        raise ModelError(f"{name}, line {line}: not valid YAML: {error.problem}{opened}.{_hint(text, line)}") from None
    except yaml.reader.ReaderError as error:
        line = text.count("\n", 0, max(text.find(chr(max(error.character, 0))), 0)) + 1
        raise ModelError(f"{name}, line {line}: not valid YAML: {error.reason}.") from None


def _hint(text: str, line: int, form: str = "YAML") -> str:
    """The usual causes, which the parser's own message does not show."""
    nearby = "\n".join(each[:1000] for each in text.split("\n", line)[max(line - 2, 0) : line])
    causes = _SLIPS[form].items()
    return "".join(f" {form} allows no {cause} here." for sign, cause in causes if re.search(sign, nearby))


class _Builder:
    """Builds from the parser's events, so that depth and aliases are counted before they cost anything."""

    def __init__(self, events: Iterator[Any], name: str) -> None:
        self.events, self.name = events, name
        self.anchors: dict[str, tuple[Any, int]] = {}
        self.size = self.aliased = 0

    def refusal(self, event: Any, complaint: str) -> ModelError:
        return ModelError(f"{self.name}, line {event.start_mark.line + 1}: {complaint}")

    def document(self) -> Any:
        tree = None
        for event in self.events:
            if isinstance(event, yaml.NodeEvent):
                value = self.value(event, 0)
                if tree and value:
                    raise self.refusal(event, "a second document starts. Expected one model per file.")
                tree = tree or value
        return tree

    def value(self, event: Any, depth: int) -> Any:
        if isinstance(event, yaml.AliasEvent):
            return self.alias(event)
        if event.tag not in (None, "!") and not event.tag.removeprefix("tag:yaml.org,2002:").isalpha():
            raise self.refusal(event, f"the tag {event.tag!r:.60} is not supported. Expected plain values.")
        before, self.size = self.size, self.size + 1
        value: Any
        if isinstance(event, yaml.ScalarEvent):
            self.size += len(event.value) // 100  # a long text counts as many values
            value = event.value if event.style or event.tag == "tag:yaml.org,2002:str" else Plain(event.value)
        elif depth >= DEEPEST:
            raise self.refusal(event, f"values are nested more than {DEEPEST} deep. Expected a model.")
        elif isinstance(event, yaml.SequenceStartEvent):
            value = [self.value(item, depth + 1) for item in self.members()]
        else:
            value = self.mapping(depth + 1)
        if event.anchor:
            self.anchors[event.anchor] = value, self.size - before
        return value

    def members(self) -> Iterator[Any]:
        while not isinstance(event := next(self.events), yaml.CollectionEndEvent):
            yield event

    def alias(self, event: Any) -> Any:
        if event.anchor not in self.anchors:
            raise self.refusal(event, f"*{event.anchor} names no finished anchor. Put quotes around a label with *.")
        value, size = self.anchors[event.anchor]
        self.size, self.aliased = self.size + size, self.aliased + size
        if self.aliased > MOST_ALIASED:
            raise self.refusal(event, f"aliases expand to more than {MOST_ALIASED:,} values, which is the limit.")
        return value

    def mapping(self, depth: int) -> dict[str, Any]:
        own: dict[str, Any] = {}
        merged: dict[str, Any] = {}
        for event in self.members():
            key, value = self.value(event, depth), self.value(next(self.events), depth)
            if not isinstance(key, str):
                raise self.refusal(event, "a key is a list or a mapping. Expected text; write a tuple as (0, 1).")
            if key in own:
                hint = " Write numbers without commas." if key.isdecimal() and value == "" else ""
                raise self.refusal(event, f"the key {key!r} is repeated. Give each once.{hint}")
            if key != "<<" or not isinstance(key, Plain):
                own[key] = value
                continue
            for part in value if isinstance(value, list) else [value]:
                if not isinstance(part, dict):
                    raise self.refusal(event, "<< merges mappings only. Put quotes around a label <<.")
                merged.update((name, item) for name, item in part.items() if name not in merged)
        return merged | own if merged else own


def parse_json(text: str, name: str) -> Any:
    def mapping(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        table = dict(pairs)
        if len(table) < len(pairs):
            seen: set[str] = set()
            key = next(key for key, _ in pairs if key in seen or seen.add(key))  # type: ignore[func-returns-value]
            raise _with_line(text, name, f"the key {key!r} is repeated. Give each once.")
        return table

    try:
        return json.loads(text, object_pairs_hook=mapping, parse_float=Plain, parse_int=Plain, parse_constant=Plain)
    except json.JSONDecodeError as error:
        problem = f"{error.msg} (column {error.colno}).{_hint(text, error.lineno, 'JSON')}"
        raise ModelError(f"{name}, line {error.lineno}: not valid JSON: {problem}") from None
    except RecursionError:
        raise _with_line(text, name, f"values are nested more than {DEEPEST} deep. Expected a model.") from None


def _with_line(text: str, name: str, complaint: str) -> ModelError:
    """JSON is YAML too, and that parser knows its lines."""
    try:
        parse_yaml(text, name)
    except ModelError as error:
        if str(error).endswith(complaint):
            return error
    return ModelError(f"{name}: {complaint}")


def keyword(key: Any) -> Any:
    """A key such as "Discount Rate" as the format spells it."""
    return re.sub("[ -]", "_", key.strip().casefold()) if isinstance(key, str) else key


def _leads_to(key: Any, step: str | int, depth: int) -> bool:
    """A route has the top-level keywords as the format spells them."""
    return bool(step == key or (depth == 0 and step == keyword(key)))


def line_of(text: str, route: Route) -> int:
    """The line of the value at `route` in YAML or JSON text, or of the nearest value on the way to it."""
    line, matched = 1, 0
    open_nodes: list[list[Any]] = []  # for each: whether it is a mapping, and how many members it has had
    events: Iterator[Any] = yaml.parse(text, _LOADER)
    try:
        for event in events:
            if isinstance(event, yaml.CollectionEndEvent):
                open_nodes.pop()
                if len(open_nodes) <= matched:
                    break
            if not isinstance(event, yaml.NodeEvent) or event.start_mark is None:
                continue
            if open_nodes:
                keyed, count = open_nodes[-1]
                open_nodes[-1][1] += 1
                step = count if not keyed else getattr(event, "value", None) if count % 2 == 0 else None
                if len(open_nodes) == matched + 1 and matched < len(route) and _leads_to(step, route[matched], matched):
                    line, matched = event.start_mark.line + 1, matched + 1
            if matched == len(route) or len(open_nodes) > DEEPEST:
                break
            if isinstance(event, yaml.CollectionStartEvent):
                open_nodes.append([isinstance(event, yaml.MappingStartEvent), 0])
    except yaml.YAMLError:
        pass  # a few JSON escapes are not YAML; the line reached so far is the best there is
    return line
