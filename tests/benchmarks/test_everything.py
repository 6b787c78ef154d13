"""The timing command covers the whole product, and outlives its cases. Nothing here depends on a speed."""

import gc
import importlib
import os
import pkgutil
import sys
import threading
from pathlib import Path

import numpy as np
import pytest

import sojourn as sj
from sojourn.cli import commands
from sojourn.io.files import FORMATS

sys.path.insert(0, str(Path(__file__).parents[2] / "benchmarks"))
if sys.platform != "linux":
    pytest.skip("memory is read from /proc", allow_module_level=True)
from timing import gaps, runner, tables
from timing.cases import SIZES, Case, Job, Rival, all_cases, close
from timing.measure import Measurement

COVERED = {name for case in all_cases() for name in case.covers}


def test_every_public_name_has_a_case():
    public = {name: getattr(sj, name) for name in sj.__all__ if name != "mpi"}  # which has a script of its own
    classes = {name: kind for name, kind in public.items() if isinstance(kind, type)}
    errors = {name for name, kind in classes.items() if issubclass(kind, Exception)}
    constructors = {
        f"{name}.{method}"
        for name, kind in classes.items()
        for method in dir(kind)
        if method.startswith("from_") and method != "from_draft"  # which every other constructor ends in
    }
    assert (public.keys() - errors | constructors) - {name.split()[0] for name in COVERED} == set()


def test_every_subcommand_has_a_case():
    assert {f"sojourn {module.name}" for module in pkgutil.iter_modules(commands.__path__)} - COVERED == set()


def test_every_format_has_a_case():
    suffixes = FORMATS.keys() - {".yml", ".gv"}  # other spellings
    loads = {f"load {suffix}" for suffix in suffixes - {".mmd", ".dot"}}
    assert (loads | {f"save {suffix}" for suffix in suffixes}) - COVERED == set()


def run(jobs, folder, **settings):
    case = Case("area", "call: input", {"small": 1, "usual": 2}, "states", jobs)
    return runner.run(case, SIZES, runner.Settings(**settings), folder).outcomes


def hoard():
    held = np.ones(40_000_000)
    threading.Event().wait()
    return held


@pytest.mark.filterwarnings("ignore:.*fork")
class TestIsolation:
    @pytest.fixture(autouse=True)
    def quick_forks(self):
        importlib.import_module("numba")
        gc.freeze()
        yield
        gc.unfreeze()

    @pytest.mark.parametrize(
        ("trouble", "failure"), [(lambda: 1 / 0, "ZeroDivisionError"), (lambda: os._exit(1), "the process died")]
    )
    def test_the_next_size_runs_after_a_failure(self, tmp_path, trouble, failure):
        outcomes = run(lambda n: iter([Job(trouble if n == 1 else list)]), tmp_path)
        assert outcomes["small"].failure.startswith(failure)
        assert outcomes["usual"].ours and not outcomes["usual"].failure

    def test_a_hang_is_stopped(self, tmp_path):
        outcomes = run(lambda _: iter([Job(threading.Event().wait)]), tmp_path, seconds=0.1)
        assert [outcome.failure for outcome in outcomes.values()] == ["stopped after 0.1 s"] * 2

    def test_a_hoard_is_stopped(self, tmp_path):
        assert run(lambda _: iter([Job(hoard)]), tmp_path, memory=3e8)["small"].failure == "stopped at 0.3 GB"

    def test_a_lost_rival_costs_only_its_comparison(self, tmp_path):
        jobs = [Job(lambda: np.ones(10_000_000).sum()), Rival(lambda: os._exit(1), name="peer")]
        outcome = run(lambda _: iter(jobs), tmp_path)["usual"]
        assert 75e6 < outcome.ours.memory < 160e6  # the array is 80 MB, and is freed before the call returns
        assert not outcome.failure and "rival" in outcome.note

    def test_answers_are_compared(self, tmp_path):
        outcomes = run(lambda n: iter([Job(lambda: 1), Rival(lambda: n, name="peer", check=close)]), tmp_path)
        assert not outcomes["small"].failure and outcomes["usual"].failure.startswith("differs from peer")


def result(name, usual, large, theirs, memory=0):
    def outcome(seconds):
        return runner.Outcome(
            Measurement(seconds, memory), [runner.Comparison("peer", Measurement(theirs, 0), 2, 0.002)]
        )

    sizes = {"usual": 10, "large": 100}
    return runner.Result(Case("area", name, sizes, "states", iter), {"usual": outcome(usual), "large": outcome(large)})


RESULTS = [
    result("fine", 0.1, 1, theirs=2),
    result("instant", 1e-6, 1e-3, theirs=1e-6),
    result("slow", 0.3, 3, theirs=2),
    result("superlinear", 0.01, 1, theirs=2),
    result("wasteful", 0.1, 1, theirs=2, memory=400e6),
]


def test_gaps_are_ranked():
    ranked = [(gap.case, gap.factor) for gap in gaps.worst_gaps(RESULTS)]
    assert ranked == [("superlinear", 5), ("slow", 3), ("wasteful", 2)]


def test_only_the_tables_of_a_page_are_rewritten(tmp_path):
    page = tmp_path / "page.md"
    page.write_text(f"Before\n\n{tables.BEGIN}\nstale\n{tables.END}\n\nAfter\n")
    tables.rewrite(page, RESULTS)
    first = page.read_text()
    tables.rewrite(page, RESULTS)
    assert page.read_text() == first and "stale" not in first
    assert first.startswith("Before\n") and first.endswith("\nAfter\n")
    assert "| `slow` | 10 / 100 states |  | 300 ms (6.7x) | 3 s (0.67x) | 10x | 0 MB (0) | peer, goal 2x |" in first
