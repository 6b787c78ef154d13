"""Sorting a log by id and time."""

from __future__ import annotations

import numpy as np

from sojourn.kernels.arrays import Array, Ints


def sorting_order(ids: Ints | None, times: Array | None) -> Ints | None:
    """The rows in order of id and time, with ties as they came; None if they are in order already."""
    keys = [key for key in (ids, times) if key is not None]
    if not keys or (_in_order([key[:1000] for key in keys]) and _in_order(keys)):
        return None
    rows = len(keys[0])
    row_bits = rows.bit_length()
    bits = [(int(key.max()) - int(key.min())).bit_length() if key.dtype.kind in "iu" else 64 for key in keys]
    if sum(bits) + row_bits > 63:
        import polars as pl

        frame = pl.DataFrame({str(at): key for at, key in enumerate(keys)})
        return frame.select(pl.arg_sort_by(frame.columns, maintain_order=True)).to_series().to_numpy()
    # Sorting plain numbers is vectorised, and several times faster than an argsort.
    packed = np.zeros(rows, dtype=np.int64)
    for key, width in zip(keys, bits, strict=True):
        packed <<= width
        np.add(packed, key, out=packed, dtype=np.int64, casting="unsafe")
        packed -= key.min().astype(np.int64)
    packed <<= row_bits
    packed |= np.arange(rows, dtype=np.uint32) if row_bits <= 32 else np.arange(rows)
    packed.sort()
    packed &= (1 << row_bits) - 1
    return packed


def _in_order(keys: list[Array]) -> bool:
    falls = keys[-1][1:] < keys[-1][:-1]
    if len(keys) == 2:
        falls &= keys[0][1:] == keys[0][:-1]
        falls |= keys[0][1:] < keys[0][:-1]
    return not falls.any()


def id_starts(ids: Ints | None, rows: int) -> Ints:
    """Where each id's rows begin in a sorted log, and where the last one's end."""
    changes = np.flatnonzero(ids[1:] != ids[:-1]) + 1 if ids is not None else np.empty(0, dtype=np.int64)
    return np.concatenate([[0], changes, [rows]])
