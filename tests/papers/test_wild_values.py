"""One wild value must not blind the online methods' Gaussians to a feature."""

import numpy as np
import pytest
from river import dummy

import onmoe


@pytest.mark.parametrize("row", [0, 1, 200])
@pytest.mark.parametrize("wild", [1e4, -1e20, 1e200])
def test_the_gates_still_see_the_feature(row, wild):
    """The experts know only their partition's prior, so the gates alone must find the class."""
    model = onmoe.LocalExpertsClassifier(dummy.PriorClassifier())
    values, right = np.random.default_rng(0).normal(size=600), []
    for i, value in enumerate(values):
        x, y = {"a": wild if i == row else value}, bool(value > 0)
        right.append(model.predict_one(x) == y)
        model.learn_one(x, y, partition=y)
    assert np.mean(right[-200:]) > 0.9
