"""CuPy arrays as input. A model is validated and kept on the host, so they are copied there first."""

import sys
from typing import Any


def is_cupy_sparse(value: Any) -> bool:
    return "cupyx.scipy.sparse" in sys.modules and sys.modules["cupyx.scipy.sparse"].issparse(value)


def on_host(value: Any) -> Any:
    """A CuPy array as NumPy's or SciPy's, also in a list of them. Anything else is returned as it is."""
    cupy = sys.modules.get("cupy")
    if cupy is None:
        return value
    if isinstance(value, cupy.ndarray) or is_cupy_sparse(value):
        return value.get()
    if isinstance(value, list | tuple) and any(isinstance(item, cupy.ndarray) for item in value):
        return [on_host(item) for item in value]
    return value
