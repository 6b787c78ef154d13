"""Named arrays in a safetensors file, mapped into memory and checked block by block as they are used."""

from __future__ import annotations

import json
import mmap
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import safetensors
from safetensors.numpy import save_file
from xxhash import xxh3_64_intdigest as digest

from sojourn.errors import ModelError
from sojourn.kernels.arrays import Array
from sojourn.kernels.threads import in_parallel

VERSION = 1
MOST_HEADER_BYTES = 2**24

_BLOCK = 2**20  # items per checksum
_TYPES = {"F64": "<f8", "I64": "<i8", "U64": "<u8", "I32": "<i4", "U8": "u1"}


def _blocks(length: int) -> int:
    return -(-length // _BLOCK)


def _seal(description: str, arrays: Mapping[str, Array]) -> str:
    """A checksum of the header and of the arrays' own checksums."""
    shapes = [(name, arrays[name].dtype.name, len(arrays[name])) for name in sorted(arrays)]
    return f"{digest(json.dumps([description, shapes]).encode() + arrays['checksums'].tobytes()):016x}"


def write_arrays(path: Path, description: Mapping[str, Any], arrays: Mapping[str, Array]) -> None:
    stored = {name: np.ascontiguousarray(arrays[name], arrays[name].dtype.newbyteorder("<")) for name in sorted(arrays)}
    blocks = [array[at : at + _BLOCK] for array in stored.values() for at in range(0, len(array), _BLOCK)]
    stored["checksums"] = np.array(in_parallel(lambda block: digest(block.data), blocks), dtype="<u8")
    text = json.dumps(description)
    metadata = {"format": "sojourn", "version": str(VERSION), "model": text, "seal": _seal(text, stored)}
    try:
        save_file(stored, path, metadata)
    except safetensors.SafetensorError as error:
        raise OSError(f"The model could not be written: {error}") from None


class Container:
    """An open file. Its arrays are read-only views, which keep the mapping alive."""

    def __init__(self, path: Path) -> None:
        self.name = str(path)
        with path.open("rb") as file:
            opening = file.read(9)
            size = int.from_bytes(opening[:8], "little")
            if opening[8:] != b"{" or size > MOST_HEADER_BYTES:
                raise ModelError(f"{path} is not a .sojourn file: it does not start with a header of a likely size.")
            self._map = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
        try:
            with safetensors.safe_open(path, framework="numpy") as checked:  # that the arrays tile the file exactly
                metadata = checked.metadata() or {}
            header = json.loads(self._map[8 : 8 + size])
        except (safetensors.SafetensorError, ValueError) as error:
            raise self.damaged(f"{error!s:.100}") from None
        if metadata.get("format") != "sojourn":
            raise ModelError(f"{path} is a safetensors file, but not a sojourn model.")
        if metadata.get("version") != str(VERSION):
            raise ModelError(
                f"{path} has format version {metadata.get('version')!s:.20}, and this release reads version {VERSION}. "
                "Upgrade sojourn."
            )
        del header["__metadata__"]
        self._places = {name: 8 + size + entry["data_offsets"][0] for name, entry in header.items()}
        self._arrays = {name: self._view(entry, self._places[name]) for name, entry in header.items()}
        if "checksums" not in self or metadata.get("seal") != _seal(metadata.get("model", ""), self._arrays):
            raise self.damaged("its header fails its checksum")
        self.description, self.seal = metadata["model"], metadata["seal"]
        self._first_block, count = {}, 0
        for name in sorted(self._arrays.keys() - {"checksums"}):
            self._first_block[name], count = count, count + _blocks(self.length(name))
        if count != self.length("checksums"):
            raise self.damaged("checksums are missing")

    def _view(self, entry: Mapping[str, Any], place: int) -> Array:
        if entry["dtype"] not in _TYPES or len(entry["shape"]) != 1:
            raise self.damaged("an array has a strange type or shape")
        return np.frombuffer(self._map, _TYPES[entry["dtype"]], entry["shape"][0], place)

    def damaged(self, why: str) -> ModelError:
        return ModelError(f"{self.name} is cut short or damaged: {why}. Copy or save it again.")

    def __contains__(self, name: str) -> bool:
        return name in self._arrays

    def length(self, name: str) -> int:
        if name not in self:
            raise self.damaged(f"it has no array {name}")
        return len(self._arrays[name])

    def unchecked(self, name: str) -> Array:
        """An array of whole numbers as it is stored, for a guess that reading it will put to the test."""
        if not self.length(name) or self._arrays[name].dtype.kind != "i":
            raise self.damaged(f"its array {name} has the wrong length or type")
        return self._arrays[name]

    def read(self, name: str, kind: str, start: int = 0, stop: int | None = None) -> Array:
        """Part of an array whose NumPy kind must be `kind`. Only the blocks that hold it are touched."""
        stop = self.length(name) if stop is None else stop
        if not 0 <= start <= stop <= self.length(name) or self._arrays[name].dtype.kind != kind:
            raise self.damaged(f"its array {name} has the wrong length or type")
        array, sums = self._arrays[name], self._arrays["checksums"][self._first_block[name] :]

        def intact(block: int) -> bool:
            return digest(array[block * _BLOCK : (block + 1) * _BLOCK].data) == int(sums[block])

        if start < stop and not all(in_parallel(intact, range(start // _BLOCK, _blocks(stop)))):
            raise self.damaged(f"its array {name} fails its checksum")
        self.release(name, 0, start)
        self.release(name, stop)
        # Not a slice, which SciPy would copy if it is less than half of the array.
        part = np.frombuffer(self._map, array.dtype, stop - start, self._places[name] + start * array.itemsize)
        return np.require(part, array.dtype.newbyteorder("="), "A")

    def release(self, name: str, start: int = 0, stop: int | None = None) -> None:
        """Stop holding part of an array in memory. It can still be used, and is then read again."""
        array = self._arrays[name]
        first, last = (self._places[name] + at * array.itemsize for at in (start, len(array) if stop is None else stop))
        first += -first % mmap.PAGESIZE
        if last - first >= mmap.PAGESIZE and hasattr(mmap, "MADV_DONTNEED"):
            with suppress(OSError):  # a process may have locked its memory
                self._map.madvise(mmap.MADV_DONTNEED, first, last - first - last % mmap.PAGESIZE)
