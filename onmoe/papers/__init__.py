"""The two published methods, online, over any river learners."""

from onmoe.papers.kbe import KBEClassifier, KBERegressor
from onmoe.papers.local import LocalExpertsClassifier
from onmoe.papers.plot import plot_weights

__all__ = ["KBEClassifier", "KBERegressor", "LocalExpertsClassifier", "plot_weights"]
