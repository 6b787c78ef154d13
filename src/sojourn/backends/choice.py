"""Which backend a solve runs on."""

from __future__ import annotations

from sojourn.backends.protocol import Backend
from sojourn.errors import ModelError
from sojourn.kernels.jit import SMALL
from sojourn.models.rows import Rows

DEVICES = ("auto", "numpy", "cpu", "gpu", "mpi")

_SMALL_STATES = 2000


def check_device(device: str) -> None:
    if device not in DEVICES:
        raise ModelError(f"device is {device!r}. Choose from {', '.join(map(repr, DEVICES))}.")


def is_small(rows: Rows) -> bool:
    return rows.n_entries <= SMALL and rows.n_states <= _SMALL_STATES


def open_backend(rows: Rows, gamma: float, device: str = "auto") -> Backend:
    """A backend for one solve. "auto" keeps small models on NumPy, so that they compile nothing."""
    check_device(device)
    if device == "numpy" or (device == "auto" and is_small(rows)):
        from sojourn.backends.host import NumpyBackend

        return NumpyBackend(rows, gamma)
    from sojourn.backends.cpu import CpuBackend

    return CpuBackend(rows, gamma)
