"""The emulated card's memory and its one stream."""

import ctypes
import mmap
import weakref
from collections import deque
from types import SimpleNamespace

import numpy as np

_libc = ctypes.CDLL(None)
_libc.mprotect.argtypes = ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int


class OutOfMemoryError(MemoryError):
    __module__ = "cupy.cuda.memory"


class Pool:
    capacity = 4 << 30

    def __init__(self):
        self._used = self._limit = self.peak = 0

    def used_bytes(self):
        return self._used

    def free_bytes(self):
        return 0

    def free_all_blocks(self):
        pass

    def get_limit(self):
        return self._limit

    def set_limit(self, size):
        self._limit = size

    def allocate(self, shape, dtype):
        """Full of NaNs or huge integers, and ending at a page that may not be touched."""
        size = int(np.prod(shape)) * np.dtype(dtype).itemsize
        if self._used + size > (self._limit or self.capacity):
            raise OutOfMemoryError(f"Out of memory allocating {size:,} bytes")
        end = -(-size // mmap.PAGESIZE) * mmap.PAGESIZE
        pages = mmap.mmap(-1, end + mmap.PAGESIZE)
        raw = np.frombuffer(pages, np.uint8)
        _libc.mprotect(raw.ctypes.data + end, mmap.PAGESIZE, 0)
        raw[:end] = 0xFF if np.dtype(dtype).kind == "f" else 0x7F
        self._used += size
        self.peak = max(self.peak, self._used)
        weakref.finalize(pages, self._release, size)
        return raw[end - size : end].view(dtype).reshape(shape)

    def _release(self, size):
        self._used -= size


class Stream:
    """A copy to the card happens as late as CUDA allows, so a buffer that is reused too soon sends the wrong data."""

    def __init__(self):
        self._copies, self._done = deque(), 0
        self.uploaded = self.waits = self.launches = self.captured = 0

    def copy_later(self, target, source):
        self._copies.append((target, source))
        self.uploaded += source.nbytes

    def enqueue(self, work):
        self.launches += 1
        self.catch_up()
        work()

    def catch_up(self, mark=None):
        while self._copies and (mark is None or self._done < mark):
            np.copyto(*self._copies.popleft())
            self._done += 1

    def synchronize(self):
        self.waits += 1
        self.catch_up()

    def record(self):
        return Event(self._done + len(self._copies))


class CapturingStream:
    """Like CUDA's, its graph holds addresses and keeps no array alive."""

    def __init__(self, *, non_blocking):
        self._nodes = None

    def begin_capture(self):
        self._nodes = []

    def enqueue(self, work):
        self._nodes.append(work)

    def end_capture(self):
        nodes, self._nodes = self._nodes, None
        stream.captured += len(nodes)
        return SimpleNamespace(launch=lambda: stream.enqueue(lambda: [node() for node in nodes]))


class Event:
    def __init__(self, mark):
        self._mark = mark

    def synchronize(self):
        stream.catch_up(self._mark)


pool, stream = Pool(), Stream()
