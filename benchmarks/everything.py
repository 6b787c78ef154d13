"""Time every public call and every subcommand beside a peer or a baseline, and rank the gaps.

    python benchmarks/everything.py                          all of it
    python benchmarks/everything.py hitting "load*csv"       the cases whose area or name matches
    python benchmarks/everything.py --write docs/timings.md  all of it, and rewrite that page's tables

docs/timings.md gives the method. Memory is read from /proc, so this runs on Linux.
"""

import argparse
import fnmatch
import sys
import tempfile
import time
from collections.abc import Iterable
from pathlib import Path

from timing import measure, runner, tables
from timing.cases import SIZES, Case, all_cases


def parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    add = parser.add_argument
    add("patterns", nargs="*", help="part of 'area/name'; * stands for anything")
    add("--size", action="append", choices=SIZES, help="repeatable; all three by default")
    add("--list", action="store_true", help="name the cases and stop")
    add("--write", type=Path, metavar="PAGE", help="replace the tables in this Markdown page")
    add("--limit", type=float, default=40, metavar="SECONDS", help="stop a call that takes longer (default 40)")
    add("--memory", type=float, default=6, metavar="GB", help="stop a case that holds more (default 6)")
    add("--cpu", action="store_true", help="count CPU time, not elapsed time: for a busy machine")
    add("--profile", action="store_true", help="also print a profile of each of sojourn's calls")
    return parser


def matching(patterns: list[str], sizes: Iterable[str]) -> list[Case]:
    return [
        case
        for case in all_cases()
        if case.inputs.keys() & sizes
        and any(fnmatch.fnmatchcase(f"{case.area}/{case.name}", f"*{pattern}*") for pattern in patterns or [""])
    ]


def main() -> int:
    options = parser().parse_args()
    cases = matching(options.patterns, options.size or SIZES)
    if not cases:
        sys.exit("No case matches. --list names them all.")
    if options.list:
        print(*(f"{case.area}/{case.name}" for case in cases), sep="\n")
        return 0
    if options.write and (options.patterns or options.size or options.cpu):
        sys.exit("--write replaces all the tables, so it takes no pattern, --size or --cpu.")
    if options.write and not tables.BLOCK.search(options.write.read_text()):
        sys.exit(f"{options.write} has no place for the tables. Add {tables.BEGIN} and {tables.END}.")

    settings = runner.Settings(
        clock=measure.cpu_time if options.cpu else time.perf_counter,
        seconds=options.limit,
        memory=options.memory * 1e9,
        profile=options.profile,
    )
    began, results = time.perf_counter(), []
    runner.warm_up()
    print(tables.HEADING, flush=True)
    with tempfile.TemporaryDirectory(prefix="sojourn-timing-") as folder:
        for case in cases:
            results.append(runner.run(case, options.size or SIZES, settings, Path(folder)))
            print(tables.line(results[-1]), flush=True)
    print(f"\n{len(results)} cases in {time.perf_counter() - began:.0f} s\n\n{tables.ranking(results)}")
    if options.write:
        tables.rewrite(options.write, results)
    return int(any(outcome.failure for result in results for outcome in result.outcomes.values()))


if __name__ == "__main__":
    sys.exit(main())
