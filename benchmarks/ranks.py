"""Two MPI ranks beside one: the time to read and solve a model, and each rank's peak memory.

    python benchmarks/ranks.py [--size large] [--folder DIR] [garnet savings ...]

Ranks have one thread each; one rank with two is shown too. Memory is the largest rank's peak resident set over its
first read and solve, so it includes the interpreter, Numba, MPI and the mapped part of the file. `--folder` keeps the
models' files for the next run.
"""

import argparse
import json
import os
import resource
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import sojourn as sj
from sojourn import mpi

TOL = 1e-6


def measure(path: str, rounds: int) -> None:
    """On each rank. The first round loads the compiled kernels, so the best one leaves them out."""
    from mpi4py import MPI

    ranks, loads, solves, peaks = MPI.COMM_WORLD, [], [], []
    for _ in range(rounds):
        began = time.perf_counter()
        model = mpi.load(path)
        loaded = time.perf_counter()
        solution = sj.solve(model, tol=TOL, device="mpi")
        ranks.Barrier()
        loads.append(loaded - began)
        solves.append(time.perf_counter() - loaded)
        peaks.append(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss)
        found = {"first": solution[0], "entries": ranks.allreduce(model.rows.n_entries)}
        del model, solution
    peak = ranks.allreduce(peaks[0], MPI.MAX)
    if ranks.rank == 0:
        peak *= 1 if sys.platform == "darwin" else 1024
        print(
            json.dumps(found | {"load": min(loads), "solve": min(solves), "cold": loads[0] + solves[0], "peak": peak})
        )


def launch(path: Path, ranks: int, threads: int, rounds: int) -> dict[str, float]:
    mpiexec = shutil.which("mpiexec", path=os.pathsep.join([str(Path(sys.executable).parent), *os.get_exec_path()]))
    command = [mpiexec, "-n", str(ranks), sys.executable, __file__, "--measure", str(path), "--rounds", str(rounds)]
    variables = os.environ | {"SOJOURN_THREADS": str(threads)}
    return json.loads(subprocess.check_output(command, env=variables, stdin=subprocess.DEVNULL))


def compare(family: str, path: Path, rounds: int) -> None:
    runs = {shape: launch(path, *shape, rounds) for shape in [(1, 1), (2, 1), (1, 2)]}
    one = runs[1, 1]
    for (ranks, threads), run in runs.items():
        if abs(run["first"] - one["first"]) > 2 * TOL:
            raise SystemExit(f"{family}: {ranks} ranks find {run['first']}, but one finds {one['first']}.")
        both = (one["load"] + one["solve"]) / (run["load"] + run["solve"])
        print(
            f"| {family} | {ranks} x {threads} | {run['load']:.3f} s | {run['solve']:.3f} s | "
            f"{one['solve'] / run['solve']:.2f}x | {both:.2f}x | {run['cold']:.2f} s | {run['peak'] / 1e6:,.0f} MB | "
            f"{run['peak'] / one['peak']:.1%} | {run['peak'] * ranks / run['entries']:.1f} |",
            flush=True,
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("families", nargs="*", default=["garnet", "savings"])
    parser.add_argument("--size", default="large", choices=["small", "medium", "large"])
    parser.add_argument("--folder", type=Path)
    parser.add_argument("--rounds", type=int, default=4)
    parser.add_argument("--measure", help=argparse.SUPPRESS)
    given = parser.parse_args()
    if given.measure:
        return measure(given.measure, given.rounds)
    import workloads

    print("| Model | Ranks x threads | Read | Solve | Speed-up | With reading | Cold | Peak | Share | Bytes each |")
    print("|---|---|" + "--:|" * 8)
    with tempfile.TemporaryDirectory() as scratch:
        for family in given.families:
            path = Path(given.folder or scratch, f"{family}-{given.size}.sojourn")
            if not path.exists():
                w = workloads.build(family, given.size)
                sj.save(sj.MDP.from_pairs(w.P, w.r, w.offsets, w.gamma), path)
                del w
            launch(path, 2, 1, 1)  # compiles, which takes memory of its own
            compare(family, path, given.rounds)
    return None


if __name__ == "__main__":
    main()
