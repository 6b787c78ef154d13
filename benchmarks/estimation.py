"""`estimate` with all its intervals, beside a hand-written Polars sort-shift-count that gives counts only.

python benchmarks/estimation.py [rows] [case ...]
"""

import sys
import threading
import time
import tracemalloc
from pathlib import Path

import numpy as np
import polars as pl

import sojourn as sj

CASES = {
    "sorted": {},
    "shuffled": {"shuffled": True},
    "by-date": {"by_time": True, "dates": True},
    "text-ids": {"text_ids": True},
    "long-ids": {"length": 10_000},
    "100k-states": {"states": 100_000},  # with one value's interval
}


def make_log(rows, states=50, length=20, shuffled=False, by_time=False, dates=False, text_ids=False):
    """Ids of `length` rows that move a few states at a time, or now and then anywhere."""
    rng = np.random.default_rng(0)
    jumps = np.where(rng.random(rows) < 0.3, rng.integers(0, states, rows), rng.integers(-2, 3, rows))
    state = jumps.cumsum() % states
    ids, times = np.divmod(np.arange(rows), length)
    log = pl.DataFrame(
        {
            "id": pl.Series(ids).cast(pl.String).str.pad_start(9, "c") if text_ids else ids,
            "time": (np.datetime64("2020-01") + times).astype("M8[D]") if dates else times,
            "state": pl.Series([f"state {number}" for number in range(states)]).gather(state),
            "reward": rng.normal(state % 7, 1),
        }
    )
    return log[rng.permutation(rows)] if shuffled else log.sort("time", "id") if by_time else log


def with_polars(log):
    pairs = (
        log.lazy()
        .select("id", "time", "state")
        .sort("id", "time")
        .with_columns(next_state=pl.col("state").shift(-1))
        .filter(pl.col("id") == pl.col("id").shift(-1))
    )
    return pairs.group_by("state", "next_state").len().collect()["len"].sum()


def with_sojourn(log):
    fit = sj.estimate(log, gamma=0.95, dead_ends="censor")
    if len(fit) <= 2000:
        fit.lower.values, fit.upper.values  # noqa: B018
    else:
        fit.lower[fit.states[0]]
    fit.rewards()
    return fit.transitions()["count"].sum() + fit.rows.into_dead_ends


def best_time(work, log, repeats=2):
    seconds = []
    for _ in range(repeats):
        start = time.perf_counter()
        count = work(log)
        seconds.append(time.perf_counter() - start)
    return min(seconds), count


def added_memory(work, log):
    """The peak rise in resident memory, on Linux; or in traced allocations, since memory freed late can hide a rise."""

    def resident():
        return int(Path("/proc/self/statm").read_text().split()[1]) * 4096

    before = peak = resident()
    tracemalloc.start()
    job = threading.Thread(target=work, args=(log,))
    job.start()
    while job.is_alive():
        peak = max(peak, resident())
        job.join(0.002)
    traced = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return max(peak - before, traced)


def column_bytes(log):
    """Polars holds a short string in 16 bytes."""
    return sum(16 * len(column) if column.dtype == pl.String else column.estimated_size() for column in log)


def main(rows=10_000_000, *cases):
    print(f"{int(rows):,} rows\n{'case':<12}{'sojourn':>9}{'Polars':>9}{'ratio':>8}{'added memory / columns':>24}")
    for case in cases or CASES:
        with_sojourn(make_log(300_000, **CASES[case] | {"states": min(CASES[case].get("states", 50), 5000)}))
        log = make_log(int(rows), **CASES[case])
        memory = added_memory(with_sojourn, log) / column_bytes(log) if sys.platform == "linux" else float("nan")
        (ours, counted), (theirs, expected) = best_time(with_sojourn, log), best_time(with_polars, log)
        assert counted == expected
        print(f"{case:<12}{ours:>8.2f}s{theirs:>8.2f}s{theirs / ours:>7.1f}x{memory:>24.2f}", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
