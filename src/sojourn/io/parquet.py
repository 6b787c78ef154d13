"""Parquet files."""

from __future__ import annotations

import polars as pl

from sojourn.errors import ModelError
from sojourn.io.headers import column_names
from sojourn.io.long_columns import long_column
from sojourn.io.sheets import Sheet, Source

MOST_ROWS = 2**32 - 2


def read_parquet(source: Source) -> Sheet:
    name = source.name
    try:
        scan = pl.scan_parquet(source.origin, glob=False, hive_partitioning=False)
        rows = scan.select(pl.len()).collect().item()
        if rows > min(MOST_ROWS, max(10_000 * source.size, 10**7)):
            raise ModelError(f"{name} declares {rows:,} rows in {source.size:,} bytes, which is over the limit.")
        frame = scan.collect()
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError) as error:
        raise ModelError(f"{name} is not a readable Parquet file ({error!s:.100}). Export it again.") from None
    named = zip(frame, column_names(frame.columns), strict=True)
    columns = [long_column(cells.alias(key), tidy=True) for cells, key in named]
    return Sheet(frame.columns, columns, lambda row: f"row {row + 1}", ".")
