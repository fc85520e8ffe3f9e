"""Online mixtures of experts for data streams."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from onmoe.classifier import MoEClassifier
    from onmoe.errors import LimitError, ModelFileError
    from onmoe.estimators import load, merge
    from onmoe.papers import KBEClassifier, KBERegressor, LocalExpertsClassifier
    from onmoe.regressor import MoERegressor

__version__ = "0.2.0"
__all__ = [
    "KBEClassifier",
    "KBERegressor",
    "LimitError",
    "LocalExpertsClassifier",
    "MoEClassifier",
    "MoERegressor",
    "ModelFileError",
    "load",
    "merge",
]

# Imported on first use, so that `onmoe --help` does not wait for numba.
_HOMES = {
    "KBEClassifier": "papers",
    "KBERegressor": "papers",
    "LimitError": "errors",
    "LocalExpertsClassifier": "papers",
    "MoEClassifier": "classifier",
    "MoERegressor": "regressor",
    "ModelFileError": "errors",
    "load": "estimators",
    "merge": "estimators",
}


def __getattr__(name: str) -> Any:
    if name in ("sklearn", "dask"):
        return importlib.import_module(f"onmoe.{name}")
    if name not in _HOMES:
        raise AttributeError(f"module 'onmoe' has no attribute {name!r}")
    return globals().setdefault(
        name, getattr(importlib.import_module(f"onmoe.{_HOMES[name]}"), name)
    )


def __dir__() -> list[str]:
    return __all__
