"""What the batch forms share in fitting the estimators inside them."""

from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.dummy import DummyClassifier


def seeded_clone(estimator: Any, rng: np.random.RandomState) -> Any:
    """A clone whose unset seeds, however nested, are drawn from `rng`."""
    copy = clone(estimator)
    unset = [
        name
        for name, value in copy.get_params().items()
        if name.rpartition("__")[2] == "random_state" and value is None
    ]
    return copy.set_params(**{name: rng.randint(2**31 - 1) for name in unset}) if unset else copy


def fit_classifier(template: Any, X: np.ndarray, y: np.ndarray, rng: np.random.RandomState) -> Any:
    """A fitted clone, or a constant where the rows hold one class, which most would refuse."""
    model = seeded_clone(template, rng) if len(np.unique(y)) > 1 else DummyClassifier()
    return model.fit(X, y)
