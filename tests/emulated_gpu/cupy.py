"""The part of CuPy 14 that sojourn and its benchmark call. Any other name is an AttributeError."""

from types import SimpleNamespace

import numpy as np

from emulated_gpu.arrays import computed, ndarray, operand, stored
from emulated_gpu.kernels import RawModule
from emulated_gpu.memory import CapturingStream, pool, stream

__all__ = ["RawModule", "ndarray"]


def empty(shape, dtype=float):
    return ndarray(pool.allocate(shape, dtype))


def zeros(shape, dtype=float):
    return stored(np.zeros(shape, dtype))


def ones(shape, dtype=float):
    return stored(np.ones(shape, dtype))


def asarray(values):
    return values if isinstance(values, ndarray) else stored(values)


def cumsum(a, dtype=None):
    return computed(np.cumsum, a, dtype=dtype)


def copyto(target, source):
    np.copyto(operand(target), operand(source))


def get_default_memory_pool():
    return pool


cuda = SimpleNamespace(
    Device=lambda: SimpleNamespace(attributes={"MultiProcessorCount": 1}),
    Stream=CapturingStream,
    alloc_pinned_memory=bytearray,
    get_current_stream=lambda: stream,
    runtime=SimpleNamespace(
        getDevice=lambda: 0,
        getDeviceProperties=lambda _: {"name": b"emulation on the CPU"},
        memGetInfo=lambda: (pool.capacity - pool.used_bytes(), pool.capacity),
    ),
)
