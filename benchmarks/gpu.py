"""Time the GPU backend in one run, on a machine with a card.

    python gpu.py [small|medium|large] [family ...] [--transitions 1e9]

Each solve is to within 1e-6, and is checked against the CPU's. The columns are the best of a few runs:

- resident, uploading: sojourn on the card, with the model already there, and with a new one
- cuSPARSE: modified policy iteration on CuPy's sparse matrices, resident, with its best number of policy steps
- CPU: sojourn on all of this machine's cores
- sweep: one greedy sweep; its floor is the time in which the card copies as many bytes as it must move
- auto: the device that "auto" takes for a new model, once the card is started

Then it solves one random model with that many transitions; 0 leaves it out.
"""

import argparse
import math
import time
from dataclasses import dataclass
from statistics import geometric_mean

import numpy as np
import workloads
from scipy import sparse

import sojourn as sj
from sojourn.backends.choice import open_backend
from sojourn.backends.gpu.card import open_card
from sojourn.backends.gpu.costs import needed_bytes, typical_sweeps, worth_taking
from sojourn.kernels.threads import thread_count

TOL = 1e-6
HOST = "cpu"
POLICY_STEPS = (100, 20, 5)
BASELINE_SECONDS = 20.0  # after which a run of the baseline is given up
REPEATS = 3
SWEEPS = 20
COPY_BYTES = 1 << 30
SCATTERED = {"garnet"}  # whose successors lie anywhere, so that the floor is out of reach

# CuPy has no argmax by segments, and a kernel for it is quicker than padding would be.
BEST_ACTIONS = """
#define KERNEL extern "C" __global__ void
KERNEL best_actions(long long n, const long long* offsets, const double* q, double* values, long long* policy) {
    const long long state = blockIdx.x * 128LL + threadIdx.x;
    if (state >= n) return;
    long long best = offsets[state];
    double most = q[best];
    for (long long pair = best + 1; pair < offsets[state + 1]; ++pair)
        if (q[pair] > most) most = q[pair], best = pair;
    values[state] = most, policy[state] = best;
}
"""


def timed(job):
    """The seconds until the card has finished too, and the result."""
    stream = open_card().cupy.cuda.get_current_stream()
    stream.synchronize()
    began = time.perf_counter()
    result = job()
    stream.synchronize()
    return time.perf_counter() - began, result


def best_time(job):
    """After one run that compiles."""
    job()
    return min(timed(job)[0] for _ in range(REPEATS))


def copy_rate():
    """Bytes read and written per second."""
    cupy = open_card().cupy
    source, target = cupy.ones(COPY_BYTES // 8), cupy.empty(COPY_BYTES // 8)
    return 2 * COPY_BYTES * SWEEPS / best_time(lambda: [cupy.copyto(target, source) for _ in range(SWEEPS)])


class Baseline:
    """Modified policy iteration as one would write it on cuSPARSE, stopped by the span of Tv - v."""

    def __init__(self, work):
        from cupyx.scipy.sparse import csr_matrix

        self.cupy = cupy = open_card().cupy
        self.P, self.r, self.gamma = csr_matrix(sparse.csr_matrix(work.P)), cupy.asarray(work.r), work.gamma
        self.offsets = cupy.asarray(work.offsets.astype(np.int64))
        self.best_actions = cupy.RawModule(code=BEST_ACTIONS, options=()).get_function("best_actions")

    def solve(self, steps, seconds):
        """The values, or None after that many seconds."""
        cupy, gamma, n = self.cupy, self.gamma, len(self.offsets) - 1
        v, policy, horizon = cupy.zeros(n), cupy.empty(n, np.int64), gamma / (1 - gamma)
        deadline = time.perf_counter() + seconds
        while True:
            q, values = self.r + gamma * (self.P @ v), cupy.empty(n)
            self.best_actions((n // 128 + 1,), (128,), (n, self.offsets, q, values, policy))
            change = values - v
            low, high = float(change.min()), float(change.max())
            if horizon * (high - low) / 2 <= TOL:
                return (values + horizon * (low + high) / 2).get()
            chain, r, v = self.P[policy], self.r[policy], values
            for _ in range(steps):
                v = r + gamma * (chain @ v)
            if time.perf_counter() > deadline:
                return None

    def fastest(self, expected):
        """Its least time, or the limit if no run finished within that."""
        best = BASELINE_SECONDS
        self.solve(1, 0.0)  # compiles
        for steps in POLICY_STEPS * 2:
            seconds, values = timed(lambda steps=steps, limit=best: self.solve(steps, limit))
            if values is not None:
                check(values, expected)
                best = min(best, seconds)
        return best


def check(values, expected):
    if not abs(values - expected).max() <= 2 * TOL:
        raise SystemExit(f"Two solutions differ by {abs(values - expected).max():.3g}.")


def build(work):
    return sj.MDP.from_pairs(work.P, work.r, work.offsets, work.gamma)


def solve(model, device):
    return sj.solve(model, tol=TOL, device=device).values


def first_solve(work, device):
    model = build(work)
    return timed(lambda: solve(model, device))[0]


def sweep_time(model, values):
    backend = open_backend(model.rows, model.gamma, "gpu")
    v = backend.upload(values)
    sweep = backend.greedy(v)
    return best_time(lambda: [backend.back_up(v, sweep.values, sweep.policy, True) for _ in range(SWEEPS)]) / SWEEPS


def sweep_bytes(rows):
    """The rows, the rewards and v read once; Tv and the policy written once."""
    index = rows.indptr.itemsize
    return 12 * rows.n_entries + (8 + index) * rows.n_pairs + (16 + 2 * index) * rows.n_states


@dataclass(frozen=True)
class Result:
    family: str
    resident: float
    uploading: float
    baseline: float
    cpu: float
    sweep: float
    floor: float
    auto: str

    def __str__(self):
        times = (self.resident, self.uploading, self.baseline, self.cpu, self.sweep)
        ratios = (self.baseline / self.resident, self.cpu / self.resident, self.sweep / self.floor)
        cells = [f"{1e3 * each:,.3f}" for each in times] + [f"{each:.2f}" for each in ratios]
        if self.baseline == BASELINE_SECONDS:
            cells[2], cells[5] = f"over {cells[2]}", f"over {cells[5]}"
        return f"| {' | '.join([self.family, *cells, self.auto])} |"


def measure(family, size, rate):
    work = workloads.build(family, size)
    model = build(work)
    auto = "gpu" if worth_taking(model.rows, typical_sweeps(model.rows), 1) else "cpu"
    expected = solve(model, HOST)
    check(solve(model, "gpu"), expected)
    return Result(
        family,
        resident=min(timed(lambda: solve(model, "gpu"))[0] for _ in range(REPEATS)),
        uploading=min(first_solve(work, "gpu") for _ in range(REPEATS)),
        baseline=Baseline(work).fastest(expected),
        cpu=min(first_solve(work, HOST) for _ in range(REPEATS)),
        sweep=sweep_time(model, expected),
        floor=sweep_bytes(model.rows) / rate,
        auto=auto,
    )


def huge_model(transitions, actions=8, successors=10):
    """Like `garnet`, with one successor from each tenth of the states, so that no row needs sorting."""
    n = math.ceil(transitions / actions / successors**2) * successors
    rng, pairs, stretch = np.random.default_rng(0), n * actions, n // successors
    indices = rng.integers(stretch, size=(pairs, successors), dtype=np.int32)
    indices += np.arange(successors, dtype=np.int32) * stretch
    p = rng.random((pairs, successors))
    p /= p.sum(axis=1, keepdims=True)
    indptr = np.arange(pairs + 1, dtype=np.int32 if p.size < 2**31 else np.int64) * successors
    P = sparse.csr_array((p.ravel(), indices.ravel(), indptr), shape=(pairs, n))
    return sj.MDP.from_pairs(P, rng.random(pairs), np.arange(n + 1) * actions, 0.99)


def solve_huge(transitions):
    model = huge_model(transitions)
    uploading, solution = timed(lambda: sj.solve(model, tol=TOL, device="gpu"))
    resident, _ = timed(lambda: solve(model, "gpu"))
    cpu, expected = timed(lambda: solve(model, HOST))
    check(solution.values, expected)
    print(
        f"\n{model.rows.n_entries:,} transitions, {needed_bytes(model.rows) / 1e9:.3g} GB on the card, within "
        f"{solution.error_bound:.1e}: {resident:.3f} s resident, {uploading:.3f} s uploading, {cpu:.3f} s on the CPU"
    )


def summarise(results):
    baseline = geometric_mean(each.baseline / each.resident for each in results)
    cpu = geometric_mean(each.cpu / each.resident for each in results)
    uploading = geometric_mean(each.cpu / each.uploading for each in results)
    print(f"\nGeometric means: {baseline:.2f}x cuSPARSE (target 2), {cpu:.2f}x the CPU (target 5)")
    print(f"With the upload: {uploading:.2f}x the CPU")
    if local := [each.sweep / each.floor for each in results if each.family not in SCATTERED]:
        print(f"Sweeps with local access: at most {max(local):.2f}x the floor (target 1.5)")


def main(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("size", nargs="?", default="large", choices=["small", "medium", "large"])
    parser.add_argument("families", nargs="*", help=", ".join(workloads.FAMILIES))
    parser.add_argument("--transitions", type=float, default=1e9)
    options = parser.parse_args(arguments)
    if unknown := set(options.families) - set(workloads.FAMILIES):
        parser.error(f"no such family: {', '.join(sorted(unknown))}")
    began = time.perf_counter()
    try:
        runtime = open_card().cupy.cuda.runtime
    except sj.ModelError as error:
        raise SystemExit(str(error)) from None
    start, rate = time.perf_counter() - began, copy_rate()
    name = runtime.getDeviceProperties(runtime.getDevice())["name"].decode()
    print(f"{name}: started in {start:.2f} s, copies {rate / 1e9:,.0f} GB/s; {thread_count()} cores. Times in ms.\n")
    print("| Family | Resident | Uploading | cuSPARSE | CPU | Sweep | x cuSPARSE | x CPU | Sweep / floor | auto |")
    print("|---|--:|--:|--:|--:|--:|--:|--:|--:|---|")
    results = []
    for family in options.families or workloads.FAMILIES:
        results.append(measure(family, options.size, rate))
        print(results[-1], flush=True)
    summarise(results)
    if options.transitions:
        solve_huge(options.transitions)


if __name__ == "__main__":
    main()
