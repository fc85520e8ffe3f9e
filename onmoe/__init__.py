"""Online mixtures of experts for data streams."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from onmoe.classifier import MoEClassifier
    from onmoe.loading import load
    from onmoe.merging import merge
    from onmoe.modelfile import ModelFileError
    from onmoe.papers import KBEClassifier, KBERegressor, LocalExpertsClassifier
    from onmoe.regressor import MoERegressor

__all__ = [
    "KBEClassifier",
    "KBERegressor",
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
    "LocalExpertsClassifier": "papers",
    "MoEClassifier": "classifier",
    "MoERegressor": "regressor",
    "ModelFileError": "modelfile",
    "load": "loading",
    "merge": "merging",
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
