"""Writes the reference pages of the site from the package and the command themselves. See zensical.toml."""

import json
import re
from functools import cache
from pathlib import Path

import griffe
import typer

import sojourn
from sojourn.cli import build_app

ROOT = Path(__file__).parents[1]

# Users are handed these, though no public call returns them and they do not print through `Shown`.
HELD = {"Bounded", "Finding", "Interval", "Labels", "Model", "RowCounts"}
# What the package's own parts ask of models and results.
INTERNAL = {
    "about", "action_positions", "choices", "choose", "distinct", "draft", "dynamics", "finite_refusal", "from_draft",
    "given_gamma", "layout", "mask", "of_model", "options", "outcome_rewards", "outcomes", "pairs", "rules",
    "set_positions", "terminal_positions", "Episode.text", "Episodes.bounds", "Episodes.lines", "Estimate.columns",
    "LQR.points", "Learned.summary", "Model.rows", "MonteCarlo.columns", "POMDP.moves", "POMDP.sensor",
}  # fmt: skip


class Docstrings(griffe.Extension):
    """Fences the examples, whose `>>>` Markdown would take for a quotation, and lists each class's attributes."""

    def on_instance(self, *, obj, **_):
        if obj.docstring:
            obj.docstring.value = re.sub(r"^>>> .*(\n.+)*", r"```pycon\n\g<0>\n```", obj.docstring.value, flags=re.M)

    def on_function_instance(self, *, func, **_):
        for parameter in func.parameters:
            if str(parameter.annotation) == "Any":  # which tells a reader nothing
                parameter.annotation = None

    def on_class_members(self, *, cls, **_):
        if cls.docstring:
            cls.docstring.value += _attribute_table([each for each in members(cls) if not _has_entry(each)])


def _has_entry(member):
    return member.is_function and member.docstring is not None


def _attribute_table(attributes):
    described = [f"| `{each.name}` | {_summary(each, whole=True)} |" for each in attributes if each.docstring]
    others = ", ".join(f"`{each.name}{'()' if each.is_function else ''}`" for each in attributes if not each.docstring)
    table = "\n".join(["", "", "| Attribute | Meaning |", "|---|---|", *described]) if described else ""
    return table + (f"\n\n{'It also has' if described else 'It has'} {others}." if others else "")


def _summary(thing, whole=False):
    """The prose of a docstring, or its first paragraph, on one line."""
    prose = thing.docstring.value.partition("\n\n```" if whole else "\n\n")[0]
    return _cell(" ".join(prose.split()))


def define_env(env):
    for macro in (reference, index, commands, changelog):
        env.macro(macro)


@cache
def package():
    return griffe.load("sojourn", search_paths=[ROOT / "src"])


def public():
    """What `import sojourn` offers, by path."""
    return {f"sojourn.{name}": _resolved(package()[name]) for name in sojourn.__all__}


def _resolved(thing):
    return thing.final_target if thing.is_alias else thing


def results():
    """The classes that users get without importing them, by path."""
    offered = public().values()
    returned = {getattr(each.returns, "canonical_path", None) for each in offered if each.is_function}
    return {
        each.path: each
        for each in _classes(package())
        if each not in offered
        and not each.name.startswith("_")
        and (each.name in HELD or each.path in returned or any(base.name == "Shown" for base in each.mro()))
    }


def _classes(module):
    for each in module.members.values():
        if not each.is_alias and each.is_module:
            yield from _classes(each)
        elif not each.is_alias and each.is_class:
            yield each


def members(thing):
    """What users may ask of a class or a module."""
    own = [each for each in thing.members.values() if not each.is_alias and not each.name.startswith("_")]
    return [each for each in own if not {each.name, f"{thing.name}.{each.name}"} & INTERNAL]


def reference(*folders, classes_first=False):
    """All that is public in these folders of the package: what users call, and then the classes of results."""
    entries, listed = [], [*public().values(), *results().values()]
    for things, built_by_users in ((public(), True), (results(), False)):
        for path, thing in sorted(things.items(), key=lambda item: (item[1].is_class != classes_first, item[1].name)):
            if thing.path.split(".")[1] in folders:
                options = {
                    "members": [each.name for each in members(thing) if _has_entry(each)],
                    "show_bases": thing.is_class and any(base in listed for base in thing.resolved_bases),
                    "merge_init_into_class": built_by_users and thing.name not in ("Policy", "Solution"),
                }
                entries.append(f"::: {path}\n    options: {json.dumps(options)}\n")
    return "\n".join(entries)


def index():
    """Each public name, with the first paragraph of its docstring."""
    lines = ["| Name | Summary |", "|---|---|"]
    for path, thing in sorted(public().items(), key=lambda item: item[0].casefold()):
        lines.append(f"| [`{thing.name}`][{path}] | {_summary(thing)} |")
    return "\n".join(lines)


def commands():
    """Each subcommand's usage, arguments and options, as `--help` has them."""
    lines = []
    for name, command in typer.main.get_command(build_app()).commands.items():
        context = typer.Context(command, info_name=f"sojourn {name}")
        usage = " ".join([context.info_name, *command.collect_usage_pieces(context)])
        lines += [f"## {name}", "", command.help, "", f"```text\n{usage}\n```", "", "| Give | Meaning |", "|---|---|"]
        records = filter(None, (parameter.get_help_record(context) for parameter in command.params))
        lines += [*(f"| `{flags}` | {_cell(meaning)} |" for flags, meaning in records), ""]
    return "\n".join(lines)


def _cell(text):
    """Markdown for a table's cell. Outside code, a bar would end the cell and an angle bracket begin a tag."""
    parts = text.split("`")
    parts[::2] = [part.replace("|", "&#124;").replace("<", "&lt;").replace("*", r"\*") for part in parts[::2]]
    return "`".join(parts)


def changelog():
    return (ROOT / "CHANGELOG.md").read_text(encoding="utf-8").replace("](docs/", "](")
