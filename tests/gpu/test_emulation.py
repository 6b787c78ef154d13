"""The emulation must catch what a card would get wrong, and carry the benchmark from end to end."""

import importlib.util
from pathlib import Path

import numpy as np
import pytest

SOURCE = """
#define KERNEL extern "C" __global__ void
KERNEL mirror(long long barrier, double* x) {
    __shared__ double cells[64];
    cells[threadIdx.x] = x[threadIdx.x];
    if (threadIdx.x < barrier) __syncthreads();
    x[threadIdx.x] = cells[63 - threadIdx.x];
}
"""


@pytest.fixture
def mirror(stand_in):
    kernel = stand_in.RawModule(code=SOURCE, options=()).get_function("mirror")
    return lambda *arguments: kernel((1,), (64,), arguments)


def test_barriers_matter(stand_in, mirror):
    for barrier in (64, 0):
        x = stand_in.asarray(numbers := np.arange(64.0) + barrier)
        mirror(barrier, x)
        assert np.array_equal(x.get(), numbers[::-1]) == bool(barrier)
    with pytest.raises(RuntimeError, match="never comes"):
        mirror(32, x)


def test_arguments_are_checked(stand_in, mirror):
    x = stand_in.zeros(128)
    for arguments in [(64.0, x), (np.int32(64), x), (64, x[::2]), (64, stand_in.zeros(64, np.float32)), (64, x.get())]:
        with pytest.raises(TypeError, match="where the kernel reads"):
            mirror(*arguments)


def test_arrays_do_not_mix_with_numpy(stand_in):
    x, host = stand_in.zeros(2), np.zeros(2)
    for misuse in (lambda: x + host, lambda: host * x, lambda: np.asarray(x), lambda: host[x != 0], lambda: np.ptp(x)):
        with pytest.raises(TypeError):
            misuse()


def test_the_benchmark_runs(cupy, monkeypatch, capsys):
    folder = Path(__file__).parents[2] / "benchmarks"
    monkeypatch.syspath_prepend(folder)
    spec = importlib.util.spec_from_file_location("gpu_benchmark", folder / "gpu.py")
    spec.loader.exec_module(script := importlib.util.module_from_spec(spec))
    for name, value in {"REPEATS": 1, "SWEEPS": 1, "COPY_BYTES": 4096, "POLICY_STEPS": (20,)}.items():
        monkeypatch.setattr(script, name, value)
    monkeypatch.setitem(script.workloads.FAMILIES, "inventory", (script.workloads.inventory, {"small": 8}))
    monkeypatch.setattr(script, "HOST", "numpy")  # which compiles nothing
    script.main(["small", "inventory", "--transitions", "800"])
    printed = capsys.readouterr().out
    assert all(part in printed for part in ("| inventory |", "x cuSPARSE (target 2)", "x the floor", "800 transitions"))
