"""Mixtures of local experts, online, over any river classifier."""

import math
from collections.abc import Hashable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from river import base, naive_bayes

from onmoe.inputs.values import is_missing
from onmoe.papers import combiners, learners
from onmoe.papers.densities import Densities
from onmoe.papers.locator import Inputs, Locator, parse


@dataclass(frozen=True)
class Window:
    """The name of a partition that the stream itself made."""

    number: int

    def __repr__(self) -> str:
        return f"window {self.number}"


class LocalExpertsClassifier(base.Classifier):
    """One classifier a partition, each trusted where its own rows were dense.

    Parameters
    ----------
    model
        The river classifier to clone for each partition. The clones are `members`.
    combiner
        "local" weighs an expert by its partition's density at the row, "weighted" by its
        test-then-train accuracy on its partition, and "unweighted" equally. "classwise" weighs its
        probability of each class by that class's density in its partition.
    n_components
        The most Gaussians for one class in one partition.
    covariance_scale
        Multiplies every covariance. Larger values spread the weight over more experts.
    window_size, max_windows
        Rows that come with no partition fill windows of this size. Only the latest are kept.
    """

    def __init__(
        self,
        model: Any,
        combiner: str = "local",
        n_components: int = 1,
        covariance_scale: float = 1.0,
        window_size: int = 1000,
        max_windows: int = 8,
    ) -> None:
        learners.require_kind("model", model, base.Classifier)
        learners.require_option("combiner", combiner, combiners.COMBINERS)
        learners.require_count("n_components", n_components)
        learners.require_count("window_size", window_size)
        learners.require_count("max_windows", max_windows)
        if not 0 < covariance_scale < math.inf:
            raise ValueError(f"covariance_scale must be positive, not {covariance_scale!r}")
        self.model = model
        self.combiner = combiner
        self.n_components = n_components
        self.covariance_scale = covariance_scale
        self.window_size = window_size
        self.max_windows = max_windows

        self.members: dict[Hashable, Any] = {}
        self.densities = Densities()
        self._locator = Locator(self.densities)
        self._labels = learners.new_label_counts(self._multiclass)
        self._records: dict[Hashable, tuple[int, int]] = {}  # right, tried
        self._unpartitioned = 0

    def learn_one(self, x: dict, y: Any, partition: Hashable = None) -> None:
        inputs = parse(x)
        learners.require_label(y, self._labels, self._multiclass)
        if partition is not None and is_missing(partition):
            raise ValueError(f"partition is {partition!r}; give a name, or None for a window")
        name = Window(self._unpartitioned // self.window_size) if partition is None else partition
        member = self.members[name] if name in self.members else self.model.clone()
        right, tried = self._records.get(name, (0, 0))
        if self.combiner == "weighted" and name in self.members:
            right, tried = right + (member.predict_one(x) == y), tried + 1
        member.learn_one(x, y)

        self.members[name], self._records[name] = member, (right, tried)
        self._labels[y] += 1
        point = self._locator.learn(inputs)
        self.densities.add(self._component(name, y, point), point)
        if partition is None:
            self._forget(Window(self._unpartitioned // self.window_size - self.max_windows))
            self._unpartitioned += 1

    def predict_proba_one(self, x: dict, **kwargs: Any) -> dict[Any, float]:
        inputs = parse(x)
        if not self.members:
            return learners.frequencies(self._labels)
        opinions = [learners.opinion(member, x) for member in self.members.values()]
        table = np.array([[[own.get(label, 0.0) for label in self._labels] for own in opinions]])
        applies = self._applicability(inputs)
        table += 1e-12 * applies  # where no expert has an idea, the Gaussians decide
        chances = combiners.combine(self.combiner, table, applies, self._accuracies())[0]
        return dict(zip(self._labels, chances.tolist(), strict=True))

    def weights_one(self, x: dict) -> dict[Hashable, float]:
        """The weight of each partition's expert for this row: one row of the weight matrix."""
        if not self.members:
            return {}
        applies = self._applicability(parse(x))
        weights = combiners.expert_weights(self.combiner, applies, self._accuracies())[0]
        return dict(zip(self.members, weights.tolist(), strict=True))

    def _applicability(self, inputs: Inputs) -> np.ndarray:
        point, scale = self._locator.point(inputs), self.covariance_scale
        return combiners.applicability(
            self.densities, point, scale, list(self.members), list(self._labels)
        )

    def _accuracies(self) -> np.ndarray:
        return np.array([combiners.smoothed_accuracy(*pair) for pair in self._records.values()])

    def _component(self, name: Hashable, y: Any, point: np.ndarray) -> Hashable:
        """Sequential k-means: a class's first rows seed its Gaussians, then the nearest learns."""
        keys = [(name, y, component) for component in range(self.n_components)]
        if unused := [key for key in keys if key not in self.densities.slots]:
            return unused[0]
        return min(keys, key=lambda key: np.square(self.densities.mean(key) - point).sum())

    def _forget(self, window: Window) -> None:
        if window in self.members:
            del self.members[window], self._records[window]
            self.densities.drop(lambda key: key[0] == window)

    @property
    def _multiclass(self) -> bool:
        return self.model._multiclass

    @classmethod
    def _unit_test_params(cls) -> Iterator[dict]:
        yield {"model": naive_bayes.GaussianNB(), "window_size": 50, "max_windows": 3}
