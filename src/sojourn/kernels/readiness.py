"""When a small job may use compiled code after all."""

import sys

from sojourn.kernels.jit import SMALL, Kernel, Loop


def compiling_pays(steps: int) -> bool:
    """Importing Numba is what a small job cannot afford. Once something else has, compiled loops win at any size."""
    return steps > SMALL or "numba" in sys.modules


def quickest(kernel: Kernel, steps: int) -> Loop:
    return kernel.compiled if compiling_pays(steps) else kernel.python
