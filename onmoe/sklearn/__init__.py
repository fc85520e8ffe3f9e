"""Estimators that follow scikit-learn's conventions."""

from onmoe.sklearn.kbe import KBERegressor
from onmoe.sklearn.local import LocalExpertsClassifier

__all__ = ["KBERegressor", "LocalExpertsClassifier"]
