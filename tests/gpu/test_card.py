"""What stays on the card, what is refused, and when "auto" takes it."""

import gc
import os
import subprocess
import sys
from types import SimpleNamespace

import numpy as np
import pytest
from backend_suite import random_model
from emulated_gpu import replacing
from scipy import sparse

import sojourn as sj
from sojourn.backends import choice
from sojourn.backends.gpu import card, costs
from sojourn.backends.gpu.backend import GpuBackend


def traffic(stand_in, job):
    before = stand_in.stream.uploaded
    job()
    return stand_in.stream.uploaded - before


@pytest.fixture
def pool(cupy):
    card.open_card().evict(keep=[])
    gc.collect()
    pool = cupy.get_default_memory_pool()
    pool.free_all_blocks()
    yield pool
    pool.set_limit(size=0)


@pytest.mark.parametrize("sense", ["max", "min"])
def test_the_rows_are_uploaded_once(stand_in, sense):
    model = random_model(130, 2, 40, 0.5).model(sense=sense)
    assert traffic(stand_in, lambda: sj.solve(model, device="gpu")) > 12 * model.rows.n_entries
    assert traffic(stand_in, lambda: sj.solve(model.replace(gamma=0.6), device="gpu")) == 0
    assert traffic(stand_in, lambda: sj.sweep(model, [0.1, 0.2], device="gpu")) == 8 * 130  # one guess


def test_the_rows_are_freed_with_the_model(pool):
    before, model = pool.used_bytes(), random_model(130, 2, 9, 0.5).model()
    gc.disable()  # no cycle may hold the card's memory
    try:
        sj.solve(model, device="gpu")
        assert 0 < pool.used_bytes() - before - 12 * model.rows.n_entries < 8000
        del model
        assert pool.used_bytes() == before
    finally:
        gc.enable()


@pytest.mark.parametrize("length", [0, 1, 16, 17, 100])
def test_transfers_in_chunks(cupy, monkeypatch, length):
    monkeypatch.setattr(card, "_CHUNK", 64)
    monkeypatch.setattr(card, "_WORTH_A_THREAD", 16)
    numbers, the_card = np.arange(2 * length)[::2], card.open_card()
    there = the_card.upload(numbers, np.dtype(np.int32))
    assert there.get().tolist() == the_card.download(there, np.dtype(np.int64)).tolist() == numbers.tolist()


def test_the_estimate_covers_a_solve(stand_in):
    model = random_model(300, 4, 3, 1 - 1e-6, reach=30).model()
    card.open_card()
    gc.collect()
    before = stand_in.pool.peak = stand_in.pool.used_bytes()
    sj.solve(model, tol=1e-9, device="gpu")
    assert 0.5 < (stand_in.pool.peak - before) / costs.needed_bytes(model.rows) <= 1


def spread(n, length=10):
    indices = (np.arange(n)[:, None] + np.arange(length)) % n
    P = sparse.csr_array((np.full(n * length, 1 / length), indices.ravel(), length * np.arange(n + 1)))
    return sj.MRP(P, np.ones(n), 0.5)


def test_a_model_too_big_is_refused_before_the_upload(pool):
    model, before = spread(20_000), pool.used_bytes()
    pool.set_limit(size=before + 1_000_000)
    with pytest.raises(sj.ModelError, match=r"needs 0\.00\d+ GB on the GPU, which has 0\.001 GB free"):
        sj.solve(model, device="gpu")
    assert pool.used_bytes() == before


def test_another_model_makes_way(stand_in, monkeypatch):
    first, second = spread(300, 50), spread(301, 50)
    sj.solve(first, device="gpu")
    monkeypatch.setattr(stand_in.pool, "capacity", stand_in.pool.used_bytes() + 150_000)
    assert sj.solve(second, device="gpu")[0] == pytest.approx(2)
    assert not card.open_card().holds(first.rows.p)
    assert sj.solve(first, device="gpu")[0] == pytest.approx(2)


@pytest.fixture
def slow_host(monkeypatch):
    monkeypatch.setattr(costs, "_HOST_RATE", 1.0)
    monkeypatch.setattr(choice, "SMALL", 100)
    monkeypatch.setattr(choice, "is_small", lambda _: True)  # so that the CPU compiles nothing


# Each with its value in every state of `spread`.
VERBS = [
    (lambda model, **device: sj.solve(model, **device).values, 2),
    (lambda model, **device: sj.solve_average(model, **device).gain.values, 1),
    (lambda model, **device: sj.sweep(model, iter([0.5, 0.75]), **device).solutions[1].values, 4),
    (lambda model, **device: sj.solve_horizon(model, 8, history=False, **device).values, 2 - 2**-7),
]


@pytest.mark.parametrize(("verb", "value"), VERBS)
def test_auto_takes_a_card_that_pays(cupy, slow_host, verb, value):
    assert verb(model := spread(130)) == pytest.approx(value)
    assert card.open_card().holds(model.rows.p)


@pytest.mark.parametrize("gamma", [0.9, 1])
def test_the_audit_passes_rewards_that_cancel(cupy, slow_host, gamma):
    rng = np.random.default_rng(0)
    P, r = rng.random((20, 3, 20)), rng.normal(size=(20, 3, 20)) * 10.0 ** rng.integers(-9, 9, (20, 3, 1))
    rows = sj.MDP(P, r, gamma, normalize=True).rows
    assert choice.guarding_the_card(choice.gpu_if_faster)(rows, "auto") == "gpu"


def after_greedy(monkeypatch, mishap):
    real = GpuBackend.greedy

    def greedy(backend, v):
        sweep = real(backend, v)
        mishap(backend, sweep)
        return sweep

    monkeypatch.setattr(GpuBackend, "greedy", greedy)


@pytest.mark.parametrize(("verb", "value"), VERBS)
def test_memory_runs_out_in_mid_solve(pool, cupy, slow_host, monkeypatch, verb, value):
    model, before, sweeps = spread(130), pool.used_bytes(), []

    def exhaust(*_):
        sweeps.append(None)
        if len(sweeps) > 1:  # the first is the audit's
            cupy.empty(1 << 42)

    after_greedy(monkeypatch, exhaust)
    assert verb(model) == pytest.approx(value)
    assert len(sweeps) == 2
    with pytest.raises(sj.ModelError, match=r"GPU ran out of memory during the solve.*device='cpu'"):
        verb(model, device="gpu")
    assert pool.used_bytes() == before
    assert not card.shunned


def test_auto_leaves_a_card_that_computes_wrongly(cupy, slow_host, monkeypatch, caplog):
    def corrupt(_, sweep):
        sweep.values[77:78] += 1e-9

    monkeypatch.setattr(card, "shunned", False)
    after_greedy(monkeypatch, corrupt)
    for _ in range(2):
        assert abs(sj.solve(spread(130), tol=1e-12).values - 2).max() <= 1e-12
    assert caplog.text.count("The GPU failed, so the CPU takes over: its sweep differs") == 1


def test_auto_survives_a_refusal_that_only_the_card_makes(cupy, slow_host, monkeypatch):
    def refuse(backend, _):
        if backend.gamma == 0.75:  # which is not the audit's
            raise sj.AccuracyError("No bound could be proven")

    after_greedy(monkeypatch, refuse)
    model = spread(130).replace(gamma=0.75)
    with pytest.raises(sj.AccuracyError):
        sj.solve(model, device="gpu")
    assert sj.solve(model).values == pytest.approx(4)
    assert not card.shunned


@pytest.mark.skipif(not hasattr(os, "fork"), reason="there is no fork")
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_forked_child_leaves_the_card_alone(cupy, slow_host):
    sj.solve(model := spread(130), device="gpu")
    if not (child := os.fork()):
        passed = False
        try:
            with pytest.raises(sj.ModelError, match=r"forked.*spawn"):
                sj.solve(model, device="gpu")
            passed = sj.solve(model)[0] == pytest.approx(2)
        finally:
            os._exit(not passed)
    assert os.waitpid(child, 0)[1] == 0


def test_auto_leaves_a_card_without_room(pool, slow_host):
    pool.set_limit(size=pool.used_bytes() + 10_000)
    assert sj.solve(model := spread(130))[0] == pytest.approx(2)
    assert not card.open_card().holds(model.rows.p)


def shaped(entries):
    """Rows of 8 actions and 10 successors that take no memory."""
    numbers = {"offsets": entries // 80, "indptr": entries // 10, "indices": entries, "p": entries, "r": entries // 10}
    arrays = {name: np.broadcast_to(np.int32(0), count) for name, count in numbers.items()}
    return SimpleNamespace(**arrays, n_states=entries // 80, n_pairs=entries // 10, given=None, rewards=None)


def test_start_up_and_upload_count(monkeypatch):
    monkeypatch.setenv("SOJOURN_THREADS", "16")
    empty, full = SimpleNamespace(holds=lambda _: False), SimpleNamespace(holds=lambda _: True)

    def takes(entries, sweeps, results=1):
        return [costs._pays(shaped(entries), sweeps, results, each) for each in (None, empty, full)]

    assert takes(10**6, 10) == [False, False, False]
    assert takes(10**8, 10) == [False, False, True]
    assert takes(10**8, 100) == [False, True, True]
    assert takes(10**9, 1000) == [True, True, True]


def test_auto_does_not_import_cupy_for_a_modest_model():
    probe = """
import sys, numpy as np, scipy.sparse, sojourn as sj
from sojourn.backends.choice import gpu_if_faster, guarding_the_card
sj.solve(sj.examples.study())
assert "sojourn.backends.gpu" not in sys.modules
assert guarding_the_card(gpu_if_faster)(sj.MRP(scipy.sparse.eye_array(200_000), 1, 0.9).rows, "auto") == "auto"
assert "cupy" not in sys.modules and not sys.modules["sojourn.backends.gpu.card"].shunned
"""
    subprocess.run([sys.executable, "-c", probe], check=True)


def no_driver():
    raise RuntimeError("cudaErrorInsufficientDriver: CUDA driver version is insufficient")


@pytest.mark.parametrize(
    ("module", "cause"),
    [
        (None, r"needs CuPy.*pip install 'sojourn\[gpu\]'"),
        (
            SimpleNamespace(ndarray=range, cuda=SimpleNamespace(runtime=SimpleNamespace(getDevice=no_driver))),
            "no working NVIDIA card: cudaErrorInsufficientDriver",
        ),
    ],
)
def test_without_cupy_or_a_card(slow_host, module, cause):
    with replacing({"cupy": module}, {}):
        for model in (spread(130), sj.MRP([[1]], 0, 1)):
            for verb in (sj.solve, sj.solve_average):
                with pytest.raises(sj.ModelError, match=cause):
                    verb(model, device="gpu")
        assert sj.solve(spread(130))[0] == pytest.approx(2)
