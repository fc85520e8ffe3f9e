"""Optional dependencies."""

import importlib
from typing import Any


def need(module: str, extra: str, package: str | None = None) -> Any:
    """Import a module of one of onmoe's extras, or say how to install it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        package = package or module.partition(".")[0]
        raise ImportError(
            f"This needs {package}, from onmoe's '{extra}' extra: pip install '{package}'"
        ) from error
