"""Functions that give an estimator: from a file, or from others."""

import os
from collections.abc import Iterable
from typing import Any, TypeVar

from onmoe.classifier import MoEClassifier
from onmoe.estimator import Estimator
from onmoe.model import file
from onmoe.regressor import MoERegressor

Same = TypeVar("Same", bound=Estimator)


def load(path: str | os.PathLike[str]) -> MoEClassifier | MoERegressor:
    """Read a model that `save` wrote. It goes on exactly as if it had never stopped.

    Raises `onmoe.ModelFileError`, a `ValueError`, for a foreign, damaged or newer file.
    """
    model = file.read(path)
    return MoEClassifier.of(model) if model.is_classifier else MoERegressor.of(model)


def merge(models: Iterable[Same]) -> Same:
    """One classifier or regressor from several that were trained apart.

    They may differ in features, scales, categories and classes, and are left unchanged. Their
    order does not matter. The result is an ordinary model with the largest of their sizes, and
    keeps the `notes` on which they all agree.
    """
    from onmoe.model import merging

    if not isinstance(models, Iterable):
        raise TypeError(f"merge takes a list of models, not a {type(models).__name__}")
    if not (given := list(models)):
        raise ValueError("There are no models to merge")
    for place, model in enumerate(given, 1):
        check_mergeable(model, f"Model {place} of {len(given)}")
    return given[0].of(merging.merge([model.engine for model in given]))


def check_mergeable(model: Any, name: str = "The model") -> None:
    """Refuse, with the reason, a model that no merge can take."""
    from onmoe.model import merging

    if not isinstance(model, Estimator):
        raise TypeError(
            f"{name} is a {type(model).__module__}.{type(model).__name__}; "
            "only onmoe.MoEClassifier and onmoe.MoERegressor can be merged"
        )
    merging.check(model.engine, name)
