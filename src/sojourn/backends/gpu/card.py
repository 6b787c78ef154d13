"""The card itself: finding it, compiling for it, and what it holds."""

from __future__ import annotations

import os
import weakref
from collections.abc import Callable, Hashable, Iterable
from importlib import resources
from typing import Any, NamedTuple, TypeVar

import numpy as np

from sojourn.backends.protocol import Vector
from sojourn.errors import ModelError
from sojourn.kernels.arrays import Array
from sojourn.kernels.threads import in_parallel, thread_count

THREADS = 256  # per block
PIECE = 128  # entries; see `sum_pieces`
STATE = np.dtype(np.int32)  # of a successor on the card, however many entries there are

_BLOCKS_PER_PROCESSOR = 24  # a few rounds of however many run at once, be that 3, 4, 6 or 8
_CHUNK = 32 << 20  # bytes of pinned memory, of which a transfer takes two
_WORTH_A_THREAD = 1 << 20  # bytes

started: dict[int, Card] = {}  # by CUDA's device number
shunned = False  # by "auto", once the card was missing or has failed
_forked = False  # from a process that had started a card

Fact = TypeVar("Fact")


class NoCard(ModelError):
    """CuPy is missing, or has no card to work on."""


def shun() -> None:
    global shunned
    shunned = True


def _note_fork() -> None:
    global _forked
    _forked = bool(started)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_note_fork)


def open_card() -> Card:
    """CuPy's current device, once it has been seen to run a kernel."""
    if _forked:
        raise NoCard(
            "device='gpu' cannot work in a process that was forked after the card was started. "
            "Start workers with multiprocessing.get_context('spawn'), or give device='cpu'."
        )
    try:
        import cupy

        number = cupy.cuda.runtime.getDevice()
        if number not in started:
            started[number] = Card(cupy)
    except Exception as error:  # the driver, the loader and the compiler each raise their own kinds
        if isinstance(error, ImportError) and error.name == "cupy":
            raise NoCard("device='gpu' needs CuPy. Install it with: pip install 'sojourn[gpu]'") from None
        raise NoCard(
            f"device='gpu' found no working NVIDIA card: {cause_of(error)}. Check the driver with nvidia-smi, and CuPy "
            "with: pip install 'sojourn[gpu]'. Or give device='cpu'."
        ) from error
    return started[number]


def cause_of(error: Exception) -> str:
    """In one short line: the compiler's message holds the whole source."""
    return " ".join(str(error).split())[:400].rstrip(".")


def program(index: np.dtype[Any]) -> tuple[str, tuple[str, ...]]:
    """The kernels' source and the compiler's options, for pairs and entries numbered in this type."""
    name = "unsigned int" if index.itemsize == 4 else "long long"
    settings = f"#define INDEX {name}\n#define THREADS {THREADS}\n#define PIECE {PIECE}\n"
    source = resources.files("sojourn.kernels").joinpath("gpu.cu").read_text("utf-8")
    return settings + source, ("--std=c++17", "--fmad=false")


class _Resident(NamedTuple):
    vector: Vector
    watch: weakref.ref[Array]  # on the host's array
    facts: dict[Hashable, Any]


class Card:
    """Shared by all solves. Everything runs on the calling thread's current stream."""

    def __init__(self, cupy: Any) -> None:
        self.cupy = cupy
        self.most_blocks = _BLOCKS_PER_PROCESSOR * int(cupy.cuda.Device().attributes["MultiProcessorCount"])
        self._modules: dict[int, Any] = {}
        self._kernels: dict[tuple[str, int], Any] = {}
        self._held: dict[int, _Resident] = {}  # by the id of the host's array
        # CuPy needs its own compiler and headers for arithmetic: better to miss them here than within a solve.
        cupy.cumsum(cupy.zeros(2) + 1.0).get()
        self.kernel("greedy", np.dtype(np.int32))

    def kernel(self, name: str, index: np.dtype[Any]) -> Any:
        width = index.itemsize
        if (name, width) not in self._kernels:
            if width not in self._modules:
                source, options = program(index)
                self._modules[width] = self.cupy.RawModule(code=source, options=options)
            self._kernels[name, width] = self._modules[width].get_function(name)
        return self._kernels[name, width]

    def free_bytes(self) -> int:
        """What can still be allocated, within any limit that the user set on CuPy's pool."""
        pool = self.cupy.get_default_memory_pool()
        free, limit = self.cupy.cuda.runtime.memGetInfo()[0] + pool.free_bytes(), pool.get_limit()
        return int(max(min(free, limit - pool.used_bytes()), 0) if limit else free)

    def holds(self, array: Array) -> bool:
        return id(array) in self._held

    def resident(self, array: Array, dtype: np.dtype[Any]) -> Vector:
        """The card's copy of a read-only array. It is uploaded once, and freed when the array is.

        Models that share an array, as those with another discount or other rewards do, thus share its copy too.
        """
        key, held = id(array), self._held
        entry = held.get(key)
        if entry is None:
            watch = weakref.ref(array, lambda _: held.pop(key, None))
            entry = held[key] = _Resident(self.upload(array, dtype), watch, {})
        return entry.vector if entry.vector.dtype == dtype else self.upload(array, dtype)

    def once(self, array: Array, question: Hashable, answer: Callable[[], Fact]) -> Fact:
        """`answer()`, remembered for as long as `array` is resident."""
        entry = self._held.get(id(array))
        facts: dict[Hashable, Fact] = {} if entry is None else entry.facts
        if question not in facts:
            facts[question] = answer()
        return facts[question]

    def evict(self, keep: Iterable[Array]) -> None:
        """Let go of the other arrays. A solve that is using one keeps it until it ends."""
        for key in set(self._held) - set(map(id, keep)):
            self._held.pop(key, None)

    def upload(self, array: Array, dtype: np.dtype[Any]) -> Vector:
        """Through two pinned buffers in turn: the host fills one while the other crosses the bus."""
        out, stream = self.cupy.empty(len(array), dtype), self.cupy.cuda.get_current_stream()
        length = _CHUNK // dtype.itemsize
        crossing: list[tuple[Array, Any]] = []
        try:
            for start in range(0, len(array), length):
                part = array[start : start + length]
                if len(crossing) == 2:
                    buffer, arrival = crossing.pop(0)
                    arrival.synchronize()
                else:
                    buffer = self._pinned(len(part), dtype)
                _copy(buffer[: len(part)], part)
                out[start : start + len(part)].set(buffer[: len(part)])
                crossing.append((buffer, stream.record()))
        finally:
            stream.synchronize()  # before the buffers go back to their pool
        return out

    def download(self, vector: Vector, dtype: np.dtype[Any]) -> Array:
        out, length = np.empty(len(vector), dtype), _CHUNK // vector.dtype.itemsize
        buffer = self._pinned(min(length, len(out)), vector.dtype)
        for start in range(0, len(out), length):
            part = out[start : start + length]
            _copy(part, vector[start : start + len(part)].get(out=buffer[: len(part)]))
        return out

    def _pinned(self, length: int, dtype: np.dtype[Any]) -> Array:
        return np.frombuffer(self.cupy.cuda.alloc_pinned_memory(max(length, 1) * dtype.itemsize), dtype, length)


def _copy(target: Array, source: Array) -> None:
    """On several threads, since one cannot keep up with the bus."""
    parts = max(min(thread_count(), target.nbytes // _WORTH_A_THREAD), 1)
    cuts = [slice(len(target) * part // parts, len(target) * (part + 1) // parts) for part in range(parts)]
    in_parallel(lambda cut: np.copyto(target[cut], source[cut], casting="unsafe"), cuts)
