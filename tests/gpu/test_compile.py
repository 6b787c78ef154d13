"""NVIDIA's own compiler builds every kernel for an H100. It needs no card."""

import ctypes
import importlib.util
import re
from pathlib import Path

import numpy as np
import pytest

from sojourn.backends.gpu.card import program

ADDED_BY_CUPY = ("-ftz=true", "--device-as-default-execution-space")


@pytest.fixture(scope="module")
def nvrtc():
    spec = importlib.util.find_spec("nvidia")
    folders = spec.submodule_search_locations if spec else []
    for library in (each for folder in folders for each in Path(folder).glob("*/lib/libnvrtc.so.*")):
        for builtins in library.parent.glob("libnvrtc-builtins.so.*"):
            ctypes.CDLL(str(builtins))
        return ctypes.CDLL(str(library))
    pytest.skip("nvidia-cuda-nvrtc is not installed")


def compiled(nvrtc, source, options):
    """The compiler's log, and the PTX."""
    handle = ctypes.c_void_p()
    assert nvrtc.nvrtcCreateProgram(ctypes.byref(handle), source.encode(), b"gpu.cu", 0, None, None) == 0
    status = nvrtc.nvrtcCompileProgram(
        handle, len(options), (ctypes.c_char_p * len(options))(*map(str.encode, options))
    )

    def text(part):
        size = ctypes.c_size_t()
        getattr(nvrtc, f"nvrtcGet{part}Size")(handle, ctypes.byref(size))
        buffer = ctypes.create_string_buffer(size.value)
        getattr(nvrtc, f"nvrtcGet{part}")(handle, buffer)
        return buffer.value.decode()

    log, ptx = text("ProgramLog"), text("PTX")
    nvrtc.nvrtcDestroyProgram(ctypes.byref(handle))
    assert status == 0, log
    return log, ptx


@pytest.mark.parametrize("index", [np.int32, np.int64])
def test_every_kernel_compiles_into_registers(nvrtc, index):
    source, options = program(np.dtype(index))
    log, ptx = compiled(nvrtc, source, (*options, *ADDED_BY_CUPY, "-arch=sm_90", "--ptxas-options=-v"))
    assert "warning" not in log
    pattern = r"Function properties for (\w+)\n.*?(\d+) bytes stack frame, (\d+) bytes spill.*\n.*Used (\d+) registers"
    usage = {name: tuple(map(int, numbers)) for name, *numbers in re.findall(pattern, log)}
    assert set(usage) == set(re.findall(r"^KERNEL (\w+)\(", source, re.MULTILINE))
    assert {name: used for name, used in usage.items() if used[0] or used[1] or used[2] > 64} == {}
    # The assembler may fuse a sum or a product only if it names no rounding.
    assert "add.rn.f64" in ptx
    assert not re.search(r"\b(add|sub|mul)\.f64", ptx)
