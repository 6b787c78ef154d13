"""How far `solve` closes the gap of POMDPs in a given time.

python benchmarks/pomdp.py                      generated models
python benchmarks/pomdp.py --data FOLDER        the published files, beside SARSOP's gaps in FOLDER/expected.json
python benchmarks/pomdp.py --sarsop POMDPSOL    also run that SARSOP program on each model, for twice the time
"""

import argparse
import json
import re
import resource
import subprocess
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np
from scipy import sparse

import sojourn as sj


def rock_sample(size, rocks, gamma=0.95):
    """A rover on a grid samples rocks that a noisy sensor has called good, and leaves by the east side."""
    cells = np.random.default_rng(1).choice(size * size, rocks, replace=False)
    n, width = size * size * 2**rocks + 1, 5 + rocks
    cell, good = np.divmod(np.arange(n - 1), 2**rocks)
    x, y = np.divmod(cell, size)
    successors, r, Z = np.tile(np.arange(n)[:, None], width), np.zeros((n, width)), np.zeros((n, width, 2))
    Z[..., 0] = 1
    for action, (dx, dy) in enumerate([(1, 0), (-1, 0), (0, 1), (0, -1)]):
        inside = (x + dx >= 0) & (x + dx < size) & (y + dy >= 0) & (y + dy < size)
        successors[:-1, action] = np.where(inside, ((x + dx) * size + y + dy) * 2**rocks + good, n - 1)
        r[:-1, action] = np.where(inside, 0, 10 if dx == 1 else -100)
    r[:-1, 4] = -100
    for rock, place in enumerate(cells):
        here, is_good = np.flatnonzero(cell == place), (good >> rock) & 1
        successors[here, 4], r[here, 4] = here & ~(1 << rock), 20 * is_good[here] - 10
        right = 0.5 + 0.5 * 2 ** (-np.hypot(x - place // size, y - place % size) / 20)
        Z[:-1, 5 + rock, 0] = np.where(is_good, right, 1 - right)
        Z[:-1, 5 + rock, 1] = 1 - Z[:-1, 5 + rock, 0]
    P = sparse.csr_array((np.ones(n * width), successors.ravel(), np.arange(n * width + 1)), shape=(n * width, n))
    start = np.append(cell == size // 2, False).astype(float)
    return sj.POMDP.from_mdp(sj.MDP.from_pairs(P, r.ravel(), np.arange(n + 1) * width, gamma, start=start), Z)


def random_model(states, actions, observations, concentration, gamma=0.95):
    """Rows drawn from a Dirichlet distribution, without their smallest entries."""
    random = np.random.default_rng(0)
    P, Z = (random.dirichlet(np.full(size, concentration), (states, actions)) for size in (states, observations))
    return sj.POMDP(P * (P > 1e-4), Z * (Z > 1e-4), random.normal(size=(states, actions)), gamma, normalize=True)


def machine(levels, gamma):
    """A machine wears out unseen. Run it, inspect it at a small cost, or replace it."""
    wear = 0.9 * np.eye(levels) + 0.1 * np.eye(levels, k=1)
    wear[-1, -1] = 1
    worn = np.linspace(0, 1, levels)
    alarms = np.stack([0.4 + 0.2 * worn, 0.05 + 0.9 * worn, np.zeros(levels)], axis=1)
    r = np.stack([1 - worn, 0.9 - worn, np.full(levels, -3.0)], axis=1)
    P = np.stack([wear, wear, np.eye(levels)[np.zeros(levels, int)]], axis=1)
    return sj.POMDP(P, np.stack([1 - alarms, alarms], axis=2), r, gamma, start=0)


def ring(states, gamma=0.99):
    """A robot that slips on a long ring, sees only occasional landmarks, and is paid for docking at one place."""
    here = np.arange(states)
    step = [sparse.csr_array((np.ones(states), (here, (here + by) % states))) for by in (-1, 0, 1)]
    moves = [0.8 * step[0] + 0.2 * step[1], 0.8 * step[2] + 0.2 * step[1], step[1]]
    r = np.zeros((states, 3))
    r[:, 2] = np.where(here % 50 == 37, 1, -1)
    seen = np.where(here % 20 == 0, 0.9, 0.02)
    mdp = sj.MDP.from_action_matrices(moves, r, gamma, start=(here < 5).astype(float))
    return sj.POMDP.from_mdp(mdp, np.stack([1 - seen, seen], axis=1))


GENERATED = {
    "tiger_0.9999": partial(sj.examples.tiger, 0.9999),
    "machine_5": partial(machine, 5, 0.999),
    "machine_30": partial(machine, 30, 0.99),
    "random_10": partial(random_model, 10, 4, 4, 0.1),
    "random_200": partial(random_model, 200, 8, 30, 0.02),
    "ring_2000": partial(ring, 2000),
    "rocks_5_5": partial(rock_sample, 5, 5),
    "rocks_7_8": partial(rock_sample, 7, 8),
}


def published(folder):
    """Each file's model and SARSOP's recorded gap after 10 s."""
    for entry in json.loads((folder / "expected.json").read_text())["files"]:
        if entry["path"].endswith(".pomdp"):
            known = entry["reference"]["infinite_horizon"]
            low, high = known["optimal_value_interval"]
            yield Path(entry["path"]).stem, partial(sj.load, folder / entry["path"], known["discount"]), high - low


def sarsop_gap(program, model, seconds):
    with tempfile.TemporaryDirectory() as folder:
        rewarding = model if model.sense == "max" else model.replace(r=-model.mdp.r, sense="max")
        sj.save(rewarding, Path(folder, "model.pomdp"))
        command = [program.resolve(), "model.pomdp", "--timeout", str(seconds), "--precision", "1e-5"]
        printed = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=True).stdout
    return float(re.findall(r"^ *[\d.]+ +\d+ +\d+ +\S+ +\S+ +(\S+) +\d+ +\d+", printed, re.MULTILINE)[-1])


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("names", nargs="*")
    parser.add_argument("--data", type=Path)
    parser.add_argument("--sarsop", type=Path)
    parser.add_argument("--seconds", type=float, default=5)
    options = parser.parse_args()
    cases = published(options.data) if options.data else ((name, make, None) for name, make in GENERATED.items())
    sj.solve(rock_sample(4, 4), time_limit=0.2)  # loads the compiled loops
    print(f"{'model':18}{'states':>7}{'lower':>14}{'upper':>14}{'gap':>10}{'s':>6}{'SARSOP':>10}{'ratio':>9}{'MB':>6}")
    for name, make, theirs in cases:
        if options.names and name not in options.names:
            continue
        model, began = make(), time.perf_counter()
        solution = sj.solve(model, time_limit=options.seconds)
        seconds, peak = time.perf_counter() - began, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss >> 10
        if options.sarsop:
            theirs = sarsop_gap(options.sarsop, model, 2 * options.seconds)
        peer = f"{theirs:10.3g}{solution.gap / theirs:9.2g}" if theirs else " " * 19
        ours = f"{solution.lower:14.6f}{solution.upper:14.6f}{solution.gap:10.3g}{seconds:6.2f}"
        print(f"{name:18}{model.n_states:7}{ours}{peer}{peak:6}", flush=True)


if __name__ == "__main__":
    main()
