"""Models large enough for threads, orderings and Krylov steps, against policy iteration on SciPy's sparse LU."""

import multiprocessing
import os
import signal
import subprocess
import sys
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from scipy import sparse
from scipy.sparse.linalg import spsolve

import sojourn as sj
from sojourn.backends import parts
from sojourn.backends.choice import open_backend
from sojourn.kernels import arrays, bellman, relaxation, triangular
from sojourn.models import rows as rows_module

BENCHMARKS = Path(__file__).parents[2] / "benchmarks"
sys.path.insert(0, str(BENCHMARKS))
import applications  # noqa: E402
import families  # noqa: E402
import workloads  # noqa: E402

SIZES = {
    "garnet": 400, "grid": 45, "inventory": 300, "queue": 40, "savings": 60, "forest": 3000, "sailing": 40,
    "project": 1500, "dense": 150, "clusters": 1000, "reservoir": 12, "backlog": 3000, "routes": 2000,
    "warehouse": 10, "network": 9, "option": 60, "epidemic": 35, "maze": 40,
}  # fmt: skip


def workload(family, size=None):
    return (workloads.FAMILIES | families.FAMILIES | applications.FAMILIES)[family][0](size or SIZES[family], 7)


def model_of(w):
    return sj.MDP.from_pairs(w.P, w.r, w.offsets, w.gamma)


def policy_value(w, pairs):
    """Refined once in extended precision, so that it is good to about the last digit."""
    P, r = w.P[pairs], w.r[pairs]
    matrix = (sparse.eye_array(len(pairs)) - w.gamma * P).tocsc()
    v, wide = spsolve(matrix, r), P.astype(np.longdouble)
    residual = r + w.gamma * (wide @ v.astype(np.longdouble)) / wide.sum(axis=1) - v
    return v + spsolve(matrix, residual.astype(float))


def check(w, solution):
    pairs = solution.policy.pairs
    v = policy_value(w, pairs)
    slack = solution.error_bound + 1e-14 * abs(v).max()
    assert abs(v - solution.values).max() <= slack
    for _ in range(20):
        q = w.r + w.gamma * (w.P @ v)
        best = np.array([start + q[start:stop].argmax() for start, stop in zip(w.offsets, w.offsets[1:], strict=False)])
        better = q[best] > q[pairs] + 1e-14 * abs(v).max()
        if not better.any():
            break
        pairs = np.where(better, best, pairs)
        v = policy_value(w, pairs)
    assert abs(v - solution.values).max() <= slack


@pytest.fixture(params=[1, 3])
def threads(request, monkeypatch):
    monkeypatch.setenv("SOJOURN_THREADS", str(request.param))
    monkeypatch.setattr(parts, "_WORTH_A_THREAD", 100)


@pytest.mark.parametrize("family", SIZES)
def test_every_family(family, threads):
    w = workload(family)
    solution = sj.solve(model_of(w), tol=1e-6, device="cpu")
    assert solution.error_bound <= 1e-6
    check(w, solution)
    assert sj.solve(model_of(w), tol=1e-6, device="cpu").values.tolist() == solution.values.tolist()


@pytest.mark.parametrize("family", SIZES)
def test_a_chance_of_stopping_equals_a_discount(family, threads):
    w = workload(family)
    pairs = len(w.r)
    P = sparse.block_array([[w.gamma * w.P, np.full((pairs, 1), 1 - w.gamma)], [None, [[1.0]]]])
    total = sj.solve(sj.MDP.from_pairs(P, np.append(w.r, 0), np.append(w.offsets, pairs + 1), 1), device="cpu")
    discounted = sj.solve(model_of(w), device="numpy")
    rounding = 1e-15 / (1 - w.gamma) * abs(discounted.values).max()  # of gamma * P
    assert abs(total.values[:-1] - discounted.values).max() <= total.error_bound + discounted.error_bound + rounding


@pytest.mark.parametrize("family", ["garnet", "grid", "queue"])
def test_twice_the_precision_steps_in_on_large_models(family, threads):
    w = workload(family)
    tol = 4e-16 * abs(sj.solve(model_of(w)).values).max()
    solution = sj.solve(model_of(w), tol=tol, device="cpu")
    assert solution.precision == "double-double" and solution.error_bound <= tol
    check(w, solution)


@pytest.mark.parametrize("device", ["numpy", "cpu"])
@pytest.mark.parametrize("transpose", [False, True])
@pytest.mark.parametrize("family", ["garnet", "queue", "sailing", "backlog"])
def test_evaluate_meets_its_tolerance(family, transpose, device, threads):
    w = workload(family)
    backend, pairs = open_backend(model_of(w).rows, w.gamma, device), w.offsets[1:] - 1
    rhs = np.random.default_rng(0).random(len(pairs))
    x = backend.evaluate(backend.upload(pairs), backend.upload(rhs), 1e-8, transpose)
    P = w.P[pairs].T if transpose else w.P[pairs]
    assert abs(rhs + w.gamma * (P @ x) - x).max() < 1e-7


def test_each_kernel_is_compiled_for_one_set_of_types():
    for family in SIZES:
        sj.solve(model_of(workload(family)), device="cpu")
    for kernel in (bellman.greedy, bellman.step, bellman.pack, relaxation.relax, triangular.factor):
        narrow = [types for types in kernel.compiled.signatures if "uint32" in str(types[2:5]) + str(types[8:11])]
        assert len(narrow) == 1, kernel.python.__name__


@pytest.mark.parametrize("family", ["garnet", "inventory", "queue", "sailing"])
def test_indices_of_64_bits(family, monkeypatch):
    """As in a model with more than 2^31 transitions."""
    for module in (arrays, rows_module):
        monkeypatch.setattr(module, "index_type", lambda largest: np.int64)
    w = workload(family)
    model = model_of(w)
    assert model.rows.indptr.dtype == np.int64
    check(w, sj.solve(model, tol=1e-6, device="cpu"))


@pytest.mark.parametrize(
    ("family", "size"), [("garnet", 20_000), ("queue", 150), ("sailing", 120), ("backlog", 50_000)]
)
def test_memory_is_at_most_one_matrix_and_25_vectors(family, size):
    w = workload(family, size)
    model = model_of(w)
    sj.solve(model, tol=1e-6)
    tracemalloc.start()
    sj.solve(model, tol=1e-6)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak <= w.P.data.nbytes + w.P.indices.nbytes + w.P.indptr.nbytes + 25 * 8 * model.n_states


def test_solving_from_several_threads(threads):
    models = [model_of(workload(family)) for family in ("garnet", "queue", "grid")] * 3
    with ThreadPoolExecutor(4) as pool:
        together = list(pool.map(lambda model: sj.solve(model, device="cpu").values.tolist(), models))
    assert together == [sj.solve(model, device="cpu").values.tolist() for model in models]


def solve_queue(_=None):
    return sj.solve(model_of(workload("queue")), device="cpu").values.tolist()


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_solving_after_a_fork(threads):
    expected, context = solve_queue(), multiprocessing.get_context("fork")
    child = context.Process(target=lambda: os._exit(solve_queue() != expected))
    child.start()
    child.join(60)
    child.kill()
    assert child.exitcode == 0


def test_a_long_solve_shows_progress_on_a_terminal_and_stops_at_ctrl_c():
    script = (
        "import workloads, sojourn as sj; from sojourn.solvers import progress; progress.QUIET_SECONDS = 0;"
        "w = workloads.queue(300); sj.solve(sj.MDP.from_pairs(w.P, w.r, w.offsets, 0.99999), method='value_iteration')"
    )
    ours, theirs = os.openpty()
    with subprocess.Popen([sys.executable, "-c", script], stderr=theirs, cwd=BENCHMARKS) as process:
        try:
            os.close(theirs)
            shown = os.read(ours, 200)
            while b"Solving: iteration" not in shown:
                shown += os.read(ours, 200)
            process.send_signal(signal.SIGINT)
            assert process.wait(60) == -signal.SIGINT
        finally:
            process.kill()
            os.close(ours)


def test_a_small_model_loads_nothing_heavy():
    script = (
        "import sys, sojourn as sj; sj.solve(sj.examples.study()); sj.solve(sj.examples.student_mdp());"
        "sj.evaluate(sj.examples.student_mdp(), 'uniform');"
        "assert not {'numba', 'polars', 'plotly', 'scipy', 'pandas'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script], check=True)


def test_compiling_is_announced_once_and_only_when_it_happens(tmp_path):
    script = (
        "import numpy as np, sojourn as sj; from scipy import sparse;"
        "print(sj.solve(sj.MRP(sparse.eye_array(3000), np.ones(3000), 0.5))[0])"
    )
    options = {"env": os.environ | {"NUMBA_CACHE_DIR": str(tmp_path)}, "capture_output": True, "text": True}
    first, second = (subprocess.run([sys.executable, "-c", script], check=True, **options) for _ in range(2))
    assert first.stdout == second.stdout == "2.0\n"
    assert (first.stderr.count("is compiling"), second.stderr) == (1, "")
