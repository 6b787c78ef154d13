"""Results as lines for a terminal and as tables for the manual."""

import math
import platform
import re
from collections.abc import Iterable
from contextlib import suppress
from importlib import metadata
from itertools import groupby
from pathlib import Path

import psutil

from timing.cases import SIZES
from timing.gaps import duration, growth, hardest, megabytes, times, worst_gaps
from timing.runner import Outcome, Result

BEGIN, END = "<!-- begin tables -->", "<!-- end tables -->"
BLOCK = re.compile(f"{BEGIN}.*{END}", re.DOTALL)
PACKAGES = ("numpy", "scipy", "numba", "polars", "quantecon", "stormpy", "pymdptoolbox", "pydtmc", "control")
GAPS_ON_PAGE = 15
_LINE = "{:>7}  {:52}{:>18}{:>18}{:>18}{:>7}{:>16}  {}"
HEADING = _LINE.format("Spent", "Case", "Small", "Usual", "Large", "Growth", "Memory", "Beside")


def _time(outcome: Outcome | None) -> str:
    if outcome is None:
        return ""
    if outcome.failure:
        return "failed"
    ours, rival = outcome.ours.seconds, hardest(outcome)
    return duration(ours) + (f" ({times(rival.theirs.seconds / ours)})" if rival else "")


def _memory(result: Result) -> str:
    """At the largest size that finished."""
    for outcome in reversed(result.outcomes.values()):
        if outcome.ours:
            rival = hardest(outcome)
            return megabytes(outcome.ours.memory) + (f" ({rival.theirs.memory / 1e6:,.0f})" if rival else "")
    return ""


def _rivals(result: Result) -> str:
    """One name if it serves every size, and otherwise one for each size."""
    rivals = map(hardest, result.outcomes.values())
    names = [
        (each.name + (f", goal {times(each.goal)}" if each.goal != 1 else "")) if each else "none" for each in rivals
    ]
    return " / ".join(names[:1] if len(set(names)) == 1 else names)


def _cells(result: Result) -> list[str]:
    grown = growth(result)
    timings = (_time(result.outcomes.get(size)) for size in SIZES)
    return [*timings, times(grown) if grown else "", _memory(result), _rivals(result)]


def _remarks(result: Result) -> list[str]:
    said = ((size, text) for size, outcome in result.outcomes.items() for text in (outcome.failure, outcome.note))
    return [f"{size}: {text}" for size, text in said if text]


def line(result: Result) -> str:
    row = _LINE.format(f"{result.spent:.1f} s", result.case.name, *_cells(result))
    return "\n    ".join([row, *_remarks(result)])


def _factor(factor: float) -> str:
    return "failed" if math.isinf(factor) else times(factor)


def ranking(results: list[Result]) -> str:
    lines = [f"{_factor(gap.factor):>8}  {gap.case:52}{gap.reason}" for gap in worst_gaps(results)]
    return "\n".join(["The gaps, worst first:", *lines]) if lines else "Every case meets its goals."


def _table(header: str, rule: str, rows: Iterable[Iterable[str]]) -> str:
    body = ("| " + " | ".join(cell.replace("|", "\\|") for cell in row) + " |" for row in rows)
    return "\n".join([header, rule, *body])


def _title(name: str) -> str:
    covers, colon, rest = name.partition(":")
    return f"`{covers}`{colon}{rest}"


def _area(area: str, results: list[Result]) -> str:
    def inputs(result: Result) -> str:
        return " / ".join(f"{n:,}" for n in result.case.inputs.values()) + f" {result.case.unit}"

    table = _table(
        "| Case | Inputs | Small | Usual | Large | Growth | Memory | Beside |",
        "|---|---|--:|--:|--:|--:|--:|---|",
        ([_title(result.case.name), inputs(result), *_cells(result)] for result in results),
    )
    remarks = "\n".join(f"- {_title(each.case.name)}, {text}" for each in results for text in _remarks(each))
    return f"## {area.capitalize()}\n\n{table}\n\n{remarks}".strip()


def _machine() -> str:
    processor = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    versions = [f"Python {platform.python_version()}"]
    for package in PACKAGES:
        with suppress(metadata.PackageNotFoundError):
            versions.append(f"{package} {metadata.version(package)}")
    hardware = f"{len(psutil.Process().cpu_affinity())} cores ({processor[1] if processor else platform.machine()})"
    return f"Measured on {hardware} and {psutil.virtual_memory().total / 2**30:.0f} GB, with {', '.join(versions)}."


def rewrite(page: Path, results: list[Result]) -> None:
    """Replace what stands between BEGIN and END."""
    gaps = worst_gaps(results)
    parts = [
        BEGIN,
        _machine(),
        f"## The worst gaps\n\n{len(results) - len(gaps)} of {len(results)} cases meet all their goals.",
        _table(
            "| Misses by | Case | Where |",
            "|--:|---|---|",
            ([_factor(gap.factor), _title(gap.case), gap.reason] for gap in gaps[:GAPS_ON_PAGE]),
        ),
        *(_area(area, list(group)) for area, group in groupby(results, lambda result: result.case.area)),
        END,
    ]
    page.write_text(BLOCK.sub(lambda _: "\n\n".join(parts), page.read_text()))
