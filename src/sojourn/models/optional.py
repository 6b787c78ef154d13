"""Packages that only some calls need."""

import importlib
from types import ModuleType

from sojourn.errors import SojournError


def import_optional(package: str, purpose: str) -> ModuleType:
    """The package, or a refusal that says how to install it."""
    try:
        return importlib.import_module(package)
    except ModuleNotFoundError as error:
        if error.name != package:
            raise
        raise SojournError(f"{purpose} needs {package}. Install it with: pip install {package}") from None
