"""What stays on the card, what is refused, and when "auto" takes it."""

import gc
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
    rewards = model.r.nbytes * (sense == "min")  # which are negated for each solve
    assert traffic(stand_in, lambda: sj.solve(model, device="gpu")) > 12 * model.rows.n_entries
    assert traffic(stand_in, lambda: sj.solve(model.replace(gamma=0.6), device="gpu")) == rewards
    assert traffic(stand_in, lambda: sj.sweep(model, [0.1, 0.2], device="gpu")) == 2 * rewards + 8 * 130  # one guess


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


@pytest.mark.parametrize(
    "verb", [sj.solve, sj.solve_average, lambda m: sj.sweep(m, [0.5]), lambda m: sj.solve_horizon(m, 8)]
)
def test_auto_takes_a_card_that_pays(cupy, slow_host, verb):
    verb(model := spread(130))
    assert card.open_card().holds(model.rows.p)


def test_auto_leaves_a_card_without_room(pool, slow_host):
    pool.set_limit(size=pool.used_bytes() + 10_000)
    assert sj.solve(model := spread(130))[0] == pytest.approx(2)
    assert not card.open_card().holds(model.rows.p)


def shaped(entries):
    """Rows of 8 actions and 10 successors that take no memory."""
    numbers = {"offsets": entries // 80, "indptr": entries // 10, "indices": entries, "p": entries, "r": entries // 10}
    arrays = {name: np.broadcast_to(np.int32(0), count) for name, count in numbers.items()}
    return SimpleNamespace(**arrays, n_states=entries // 80, n_pairs=entries // 10)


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
from sojourn.backends.choice import gpu_if_faster
sj.solve(sj.examples.study())
assert "sojourn.backends.gpu" not in sys.modules
assert gpu_if_faster(sj.MRP(scipy.sparse.eye_array(200_000), 1, 0.9).rows, "auto") == "auto"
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
