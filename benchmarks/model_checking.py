"""`hitting` and the DRN reader beside Storm, on the protocol models that ship with stormpy.

    python benchmarks/model_checking.py [--read] [--folder DIR] [NAME ...]
    python benchmarks/model_checking.py --large 1000000

Storm builds each model and exports it; `--folder` keeps the files for the next run. Both tools then answer for every
state: Storm in sound mode at its default relative 1e-6, sojourn at its default 1e-8. Times are the best of three.
"""

import argparse
import math
import re
import statistics
import tempfile
import time
import tracemalloc
from pathlib import Path

import numpy as np
import stormpy
import stormpy.examples
from scipy import sparse

import sojourn as sj

SOURCES = Path(stormpy.examples.__file__).parent / "files"

# name: (source, constants, [(sense, reward structure or None for a probability, labels of the target)])
MODELS = {
    "brp": ("dtmc/brp.pm", {"N": 8192, "MAX": 5}, [("", None, "target")]),
    "crowds": ("dtmc/crowds-5-5.pm", {"TotalRuns": 13}, [("", None, "observe0Greater1")]),
    "nand": ("dtmc/nand-5-2.pm", {"N": 40, "K": 1}, [("", None, "target"), ("", "", "end")]),
    "coin": ("mdp/coin2.nm", {"K": 64}, [("min", None, "finished all_coins_equal_1"), ("max", "steps", "finished")]),
    "firewire": (
        "mdp/firewire.nm",
        {"delay": 36, "fast": 0.5},
        [("min", "time", "elected"), ("max", "time", "elected"), ("min", None, "elected")],
    ),
    "wlan": ("mdp/wlan0_collide.nm", {"COL": 6, "TRANS_TIME_MAX": 1500}, [("max", None, "sixCollisions")]),
    "csma": (
        "mdp/csma2-2.nm",
        {"lambda": 8000},
        [("min", "time", "all_delivered"), ("max", None, "collision_max_backoff")],
    ),
    "leader": ("mdp/leader4.nm", {}, [("max", "rounds", "elected")]),
}


def export(name, folder):
    path = folder / f"{name}.drn"
    if not path.exists():
        source, constants, _ = MODELS[name]
        text = (SOURCES / source).read_text()
        for constant, value in constants.items():
            text = re.sub(rf"(?m)^(const\s+\w+\s+{constant})\b[^;]*;", rf"\1 = {value};", text)
        path.with_suffix(".prism").write_text(text)
        stormpy.io.export_to_drn(stormpy.build_model(stormpy.parse_prism_program(path.with_suffix(".prism"))), path)
    return path


def storm_model(path):
    """Built from the source, since Storm's reader takes up to a minute on these files."""
    return stormpy.build_model(stormpy.parse_prism_program(path.with_suffix(".prism")))


def first_reward(name):
    return MODELS[name][2][0][1] or None


def timed(call, *arguments, repeats=3, **options):
    best = np.inf
    for _ in range(repeats):
        began = time.perf_counter()
        result = call(*arguments, **options)
        best = min(best, time.perf_counter() - began)
    return best, result


def ask(model, target, sense, quantity):
    return getattr(sj.hitting(model, target, sense or None), quantity)


def race_queries(name, path):
    theirs, sound = storm_model(path), stormpy.Environment()
    sound.solver().force_soundness = True
    for sense, reward, labels in MODELS[name][2]:
        operator = "P" if reward is None else f'R{{"{reward}"}}' if reward else "R"
        query = f"{operator}{sense}=? [F " + " & ".join(f'"{label}"' for label in labels.split()) + "]"
        model = sj.load(path, reward=reward or first_reward(name))
        target = np.logical_and.reduce([model.mask(label) for label in labels.split()])
        storm, checked = timed(stormpy.model_checking, theirs, stormpy.parse_property(query), environment=sound)
        ours, found = timed(ask, model, target, sense, "probability" if reward is None else "reward")
        assert np.allclose(found.values, checked.get_finite_value_vector(), rtol=3e-6, atol=found.error_bound)
        size = f"{name:9}{model.n_states:>10,}"
        print(f"{size}  {query:48}{storm * 1e3:9.1f} ms{ours * 1e3:9.1f} ms{storm / ours:7.1f}x", flush=True)
        yield storm / ours


def race_readers(name, path):
    storm, _ = timed(stormpy.build_model_from_drn, path, repeats=1)
    ours, model = timed(sj.load, path, reward=first_reward(name), repeats=2)
    print(f"{name:9}{model.n_states:>10,}{storm * 1e3:11.1f} ms{ours * 1e3:9.1f} ms{storm / ours:7.1f}x", flush=True)
    yield storm / ours


def moves(columns, p):
    """A sparse row for each row of `columns`."""
    height, width = columns.shape
    data = np.broadcast_to(p, columns.shape).ravel()
    return sparse.csr_array((data, columns.ravel(), np.arange(height + 1) * width), (height, columns.max() + 1))


def large_models(n):
    """(name, model, target) for chains that mix fast and slowly, and for MDPs of each kind."""
    rng, states, side = np.random.default_rng(0), np.arange(n)[:, None], math.isqrt(n)
    yield "random chain", sj.MarkovChain(moves(rng.integers(n, size=(n, 5)), 0.2)), 0
    line = np.clip(states + np.array([-1, 0, 1]), 0, n - 1)
    yield "queue", sj.MarkovChain(moves(line, [0.35, 0.3, 0.35])), 0
    x, y = np.divmod(states[: side * side], side)
    near = np.clip(x + np.array([1, -1, 0, 0]), 0, side - 1) * side + np.clip(y + np.array([0, 0, 1, -1]), 0, side - 1)
    yield "walk on a grid", sj.MarkovChain(moves(near, 0.25)), 0
    P = moves(np.repeat(line, 2, axis=0), np.tile([[0.3, 0.2, 0.5], [0.5, 0.2, 0.3]], (n, 1)))
    yield "controlled queue", sj.MDP.from_pairs(P, np.ones(2 * n), 2 * np.arange(n + 1), sense="min"), 0
    P = moves(rng.integers(n, size=(3 * n, 3)), 1 / 3)
    yield "random MDP", sj.MDP.from_pairs(P, np.ones(3 * n), 3 * np.arange(n + 1), sense="min"), np.arange(100)


def time_large(n):
    """Expected steps to the target, and the peak of the memory that NumPy allocates meanwhile."""
    for _, model, target in large_models(min(n, 30_000)):
        ask(model, target, None, "steps")  # loads the compiled kernels
    for name, model, target in large_models(n):
        tracemalloc.start()
        seconds, steps = timed(ask, model, target, None, "steps", repeats=1)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        matrix = sum(array.nbytes for array in (model.rows.p, model.rows.indices, model.rows.indptr, model.rows.r))
        bound = steps.error_bound / steps.values.max()
        print(
            f"{name:18}{seconds:7.2f} s{peak / 1e6:7.0f} MB, matrix {matrix / 1e6:.0f} MB, bound {bound:.0e}",
            flush=True,
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=list(MODELS))
    parser.add_argument("--read", action="store_true", help="time the DRN readers instead of the queries")
    parser.add_argument("--folder", type=Path)
    parser.add_argument("--large", type=int, metavar="STATES", help="time generated models of this size instead")
    options = parser.parse_args()
    if options.large:
        time_large(options.large)
        return
    race = race_readers if options.read else race_queries
    with tempfile.TemporaryDirectory() as scratch:
        paths = {name: export(name, options.folder or Path(scratch)) for name in options.names}
        ratios = [ratio for name, path in paths.items() for ratio in race(name, path)]
    print(f"Storm's time over ours: geometric mean {statistics.geometric_mean(ratios):.1f}, least {min(ratios):.1f}")


if __name__ == "__main__":
    main()
