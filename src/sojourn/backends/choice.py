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
    if device == "mpi":  # the calls that can use it have gone their own way before this
        raise ModelError(
            "device='mpi' finds discounted values and finite horizons, but not long-run averages, sweeps over gamma "
            "or anything else. Choose another device."
        )


def is_small(rows: Rows) -> bool:
    return rows.n_entries <= SMALL and rows.n_states <= _SMALL_STATES


def gpu_if_faster(rows: Rows, device: str, solves: int = 1, sweeps: int | None = None, results: int = 1) -> str:
    """Turn "auto" into "gpu" where that is clearly faster, start-up and upload included; leave any other as it is.

    The job is that many `solves`, or else `sweeps`. It brings `results` vectors of values back to the host.
    """
    if device != "auto" or rows.n_entries <= SMALL:
        return device
    from sojourn.backends.gpu import costs

    work = solves * costs.typical_sweeps(rows) if sweeps is None else sweeps
    return "gpu" if costs.worth_taking(rows, work, solves * results) else device


def open_backend(rows: Rows, gamma: float, device: str = "auto") -> Backend:
    """A backend for one solve. "auto" stays on the host, and keeps small models on NumPy, which compiles nothing."""
    check_device(device)
    if device == "gpu":
        from sojourn.backends.gpu.backend import GpuBackend

        return GpuBackend(rows, gamma, open_host=lambda: open_backend(rows, gamma))
    if device == "numpy" or (device == "auto" and is_small(rows)):
        from sojourn.backends.host import NumpyBackend

        return NumpyBackend(rows, gamma)
    from sojourn.backends.cpu import CpuBackend

    return CpuBackend(rows, gamma)
