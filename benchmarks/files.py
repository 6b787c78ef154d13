"""Time `load` beside a bare read of the same file.

    python benchmarks/files.py FOLDER [NAME...]

The files (about 2 GB) are written to FOLDER on the first run. Each figure is the best of three, with the file in
the page cache; the two readers take turns.
"""

import sys
import time
from pathlib import Path

import numpy as np
import polars as pl
import workloads

import sojourn as sj


def numbered(workload, **options):
    return sj.MDP.from_pairs(workload.P, workload.r, workload.offsets, **options)


def named(workload):
    n, width = len(workload.offsets) - 1, int(np.diff(workload.offsets).max())
    return numbered(workload, states=[f"cell_{at}" for at in range(n)], actions=[f"move_{at}" for at in range(width)])


def shuffled(model, path):
    sj.save(model, path)
    pl.read_csv(path).sample(fraction=1, shuffle=True, seed=0).write_csv(path)


def garnet():
    return workloads.garnet(125_000)  # 10 million transitions


def grid():
    return workloads.grid(913)  # 10 million transitions


FILES = {
    "garnet.csv": lambda path: sj.save(numbered(garnet()), path),
    "garnet_named.csv": lambda path: sj.save(named(garnet()), path),
    "garnet_shuffled.csv": lambda path: shuffled(numbered(garnet()), path),
    "grid.csv": lambda path: sj.save(numbered(grid()), path),
    "grid_named.csv": lambda path: sj.save(named(grid()), path),
    "garnet.parquet": lambda path: sj.save(numbered(garnet()), path),
    "garnet.sojourn": lambda path: sj.save(numbered(garnet()), path),
    "garnet_named.sojourn": lambda path: sj.save(named(garnet()), path),
    "grid.sojourn": lambda path: sj.save(numbered(grid()), path),
    "grid_terminal.sojourn": lambda path: sj.save(numbered(grid()).replace(terminal=[0]), path),
    "grid_named.sojourn": lambda path: sj.save(named(grid()), path),
    "forest.sojourn": lambda path: sj.save(numbered(workloads.forest(5_000_000)), path),
}
BARE = {".csv": pl.read_csv, ".parquet": pl.read_parquet, ".sojourn": Path.read_bytes}


def seconds(read, path):
    start = time.perf_counter()
    read(path)
    return time.perf_counter() - start


def main(folder, *names):
    print("| File | Size | Bare read | `load` | Ratio |\n|---|---|---|---|---|")
    for name in names or FILES:
        path = Path(folder, name)
        if not path.exists():
            FILES[name](path)
        bare, ours = np.min([(seconds(BARE[path.suffix], path), seconds(sj.load, path)) for _ in range(3)], axis=0)
        size = path.stat().st_size / 1e6
        print(f"| {name} | {size:.0f} MB | {bare:.3f} s | {ours:.3f} s | {ours / bare:.1f} |", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
