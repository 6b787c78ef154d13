"""CUDA source, compiled by g++ against cuda.h and launched with every argument checked."""

import ctypes
import re
import subprocess
import tempfile
from functools import cache, partial
from pathlib import Path

import numpy as np

from emulated_gpu.arrays import ndarray, operand
from emulated_gpu.memory import stream


@cache
def _library(code, options):
    exports = "".join(f"EXPORT({name})\n" for name in re.findall(r"^KERNEL (\w+)\(", code, re.MULTILINE))
    fusing = "off" if "--fmad=false" in options else "fast"
    flags = ["-std=c++17", "-O1", f"-ffp-contract={fusing}", "-fno-strict-aliasing", "-fcf-protection=none"]
    flags += ["-shared", "-fPIC", "-fno-gnu-unique", "-Wl,-Bsymbolic"]  # libc has a `step` too
    with tempfile.TemporaryDirectory() as folder:
        source = f'#include "{Path(__file__).with_name("cuda.h")}"\n{code}\n{exports}'
        subprocess.run(["g++", *flags, "-o", f"{folder}/k.so", "-xc++", "-"], input=source, text=True, check=True)
        return ctypes.CDLL(f"{folder}/k.so")


class RawModule:
    def __init__(self, *, code, options):
        if not isinstance(options, tuple):
            raise TypeError("options must be a tuple")
        self._library = _library(code, options)

    def get_function(self, name):
        return RawKernel(self._library, name)


class RawKernel:
    def __init__(self, library, name):
        codes = ctypes.create_string_buffer(300)
        getattr(library, f"describe_{name}")(codes)
        self._name, self._parameters = name, re.findall("...", codes.value.decode())
        self._launch = getattr(library, f"launch_{name}")
        self._launch.restype = ctypes.c_char_p

    def __call__(self, grid, block, arguments, *, stream=stream):
        (blocks,), (threads,) = grid, block
        if not (0 < blocks < 2**31 and 0 < threads <= 1024 and threads % 32 == 0):
            raise ValueError(f"{self._name} cannot run {blocks} blocks of {threads} threads")
        cells = [self._cell(*each) for each in enumerate(zip(self._parameters, arguments, strict=True))]
        stream.enqueue(partial(self._run, blocks, threads, cells))

    def _run(self, blocks, threads, cells):
        fault = self._launch(blocks, threads, (ctypes.c_void_p * len(cells))(*map(ctypes.addressof, cells)))
        if fault:
            raise RuntimeError(f"In {self._name}, {fault.decode()}")

    def _cell(self, position, both):
        """CuPy would pass any of these on, and the kernel would read its bytes as something else."""
        wanted, value = both
        if value is None and wanted[0] == "*":
            return ctypes.c_void_p()
        if isinstance(value, ndarray):
            cells = operand(value)
            if cells.flags.c_contiguous and wanted == f"*{cells.dtype.kind}{cells.itemsize}":
                return ctypes.c_void_p(cells.ctypes.data)
        elif wanted == "vi8" and type(value) in (int, np.int64):
            return ctypes.c_int64(value)
        elif wanted == "vf8" and type(value) in (float, np.float64):
            return ctypes.c_double(value)
        given = f"{type(value).__name__} {getattr(value, 'dtype', '')}"
        raise TypeError(f"Argument {position} of {self._name} is {given}, where the kernel reads {wanted}")
