"""Results as JSON text and as files."""

from __future__ import annotations

import json
import math
from collections.abc import Iterable, Mapping
from decimal import Decimal
from fractions import Fraction
from pathlib import Path
from typing import Any

import numpy as np

from sojourn.errors import ModelError
from sojourn.io.atomic import write_text
from sojourn.io.text import PathLike
from sojourn.models.labels import Labels, plain
from sojourn.models.results import polars_frame

TABLE_SUFFIXES = (".csv", ".tsv", ".xlsx", ".parquet")


def json_text(record: Any) -> str:
    """Strict JSON. Infinities are the strings "inf" and "-inf", NaN is null, and a fraction is text.

    >>> json_text({"values": np.array([1.5, -np.inf, np.nan]), (0, 1): Fraction(1, 3)})
    '{"values": [1.5, "-inf", null], "(0, 1)": "1/3"}'
    """
    return json.dumps(_jsonable(record), allow_nan=False)


def _jsonable(value: Any) -> Any:
    value = plain(value)
    if value is None or isinstance(value, str | int):
        return value
    if isinstance(value, float):
        return value if math.isfinite(value) else None if math.isnan(value) else str(value)
    if isinstance(value, Mapping):
        return {str(plain(key)): _jsonable(item) for key, item in value.items()}
    if isinstance(value, Labels) and value.default:
        return list(value)
    if hasattr(value, "__array__") and not isinstance(value, Labels | np.generic):
        array = np.asarray(value)
        simple = array.dtype.kind in "biuU" or (array.dtype.kind == "f" and np.isfinite(array).all())
        return array.tolist() if simple else _jsonable(array.tolist())
    if isinstance(value, Iterable) and not isinstance(value, bytes):
        return [_jsonable(item) for item in value]
    if isinstance(value, Fraction):  # str refuses an integer of more than 4,300 digits
        return f"{Decimal(value.numerator)}/{Decimal(value.denominator)}".removesuffix("/1")
    return str(value)


def check_result_path(path: PathLike) -> None:
    """Refuse a name that `write_result` would, so that a command can do so before its work."""
    if Path(path).suffix.lower() not in (*TABLE_SUFFIXES, ".json"):
        raise ModelError(f"Cannot write results to {path}. Its name must end in {', '.join(TABLE_SUFFIXES)} or .json.")


def write_result(path: PathLike, columns: Any, record: Any) -> None:
    """Write `record` as JSON, or `columns` (a mapping or a Polars frame) as a table, by the extension."""
    check_result_path(path)
    if Path(path).suffix.lower() == ".json":
        write_text(path, json_text(record) + "\n")
    else:
        from sojourn.io.frame_writing import write_table

        write_table(polars_frame(columns) if isinstance(columns, Mapping) else columns, path)
