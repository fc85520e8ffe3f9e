"""Estimators that follow scikit-learn's conventions."""

from onmoe.sklearn.kbe import KBERegressor
from onmoe.sklearn.local import LocalExpertsClassifier
from onmoe.sklearn.moe import MoEClassifier, MoERegressor

__all__ = ["KBERegressor", "LocalExpertsClassifier", "MoEClassifier", "MoERegressor"]
