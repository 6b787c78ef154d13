"""Which backend a solve runs on."""

from __future__ import annotations

from collections.abc import Callable
from contextvars import ContextVar
from dataclasses import dataclass
from functools import wraps
from typing import ParamSpec, TypeVar

from sojourn.backends.protocol import Backend
from sojourn.errors import ModelError
from sojourn.kernels.jit import SMALL
from sojourn.models.rows import Rows

DEVICES = ("auto", "numpy", "cpu", "gpu", "mpi")

_SMALL_STATES = 2000

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")


@dataclass
class _Attempt:
    offered: bool = True  # whether "auto" may take the card
    taken: bool = False  # whether it did
    opened: bool = False  # whether the card was used, by anyone's choice


_attempt: ContextVar[_Attempt | None] = ContextVar("attempt", default=None)


def guarding_the_card(job: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """If `job` fails in any way after "auto" took the card, run it again on the CPU; so it must change no argument.

    If the card was asked for, CuPy's errors become refusals.
    """

    @wraps(job)
    def guarded(*arguments: Arguments.args, **options: Arguments.kwargs) -> Result:
        outer = _attempt.get()
        attempt = _Attempt(offered=outer is None or outer.offered)
        token = _attempt.set(attempt)
        try:
            try:
                return job(*arguments, **options)
            except Exception as error:
                if not (attempt.taken or attempt.opened):
                    raise
                from sojourn.backends.gpu import failures

                if not (attempt.taken or failures.is_from_cupy(error)):
                    raise
                refusal = failures.refusal_for(error)
                failures.note(error, carrying_on=attempt.taken)
            failures.release()  # out here, where no traceback holds the solve's vectors
            if not attempt.taken:
                raise refusal
            attempt.offered = False
            return job(*arguments, **options)
        finally:
            _attempt.reset(token)

    return guarded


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
    Only a caller under `guarding_the_card` gets the card, and only once it has swept these rows as the CPU does.
    """
    attempt = _attempt.get()
    if device != "auto" or rows.n_entries <= SMALL or attempt is None or not attempt.offered:
        return device
    from sojourn.backends.gpu import card, costs, failures

    work = solves * costs.typical_sweeps(rows) if sweeps is None else sweeps
    if not costs.worth_taking(rows, work, solves * results):
        return device
    attempt.taken = True
    there = open_backend(rows, 0.5, "gpu")
    card.open_card().once(rows.indices, "audit", lambda: failures.audit(rows, there, open_backend(rows, 0.5)))
    return "gpu"


def open_backend(rows: Rows, gamma: float, device: str = "auto") -> Backend:
    """A backend for one solve. "auto" stays on the host, and keeps small models on NumPy, which compiles nothing."""
    check_device(device)
    if device == "gpu":
        from sojourn.backends.gpu.backend import GpuBackend

        if (attempt := _attempt.get()) is not None:
            attempt.opened = True
        return GpuBackend(rows, gamma, open_host=lambda: open_backend(rows, gamma))
    if device == "numpy" or (device == "auto" and is_small(rows)):
        from sojourn.backends.host import NumpyBackend

        return NumpyBackend(rows, gamma)
    from sojourn.backends.cpu import CpuBackend

    return CpuBackend(rows, gamma)
