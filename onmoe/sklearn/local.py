"""Mixtures of local experts, in batch."""

from numbers import Integral, Real
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, _fit_context
from sklearn.cluster import KMeans
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils import check_consistent_length, check_random_state, column_or_1d, gen_batches
from sklearn.utils._param_validation import HasMethods, Interval, StrOptions
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from onmoe.papers import combiners
from onmoe.papers.densities import Densities
from onmoe.sklearn import svm
from onmoe.sklearn.parts import fit_classifier

_ROWS_A_CLUSTER = 200
_ROWS_A_COMPONENT = 10


class LocalExpertsClassifier(ClassifierMixin, BaseEstimator):
    """One classifier a partition, each trusted where its own rows were dense.

    Parameters
    ----------
    estimator
        Cloned for each partition. By default a calibrated RBF SVM, tuned once on a subsample.
    combiner
        "local" weighs an expert by its partition's density at the row, "weighted" by its accuracy
        on a held-out quarter of its partition, and "unweighted" equally. "classwise" weighs its
        probability of each class by that class's density in its partition.
    n_components
        The most Gaussians for one class in one partition.
    covariance_scale
        Multiplies every covariance. Larger values spread the weight over more experts.
    n_partitions
        The most k-means clusters to use as partitions when `fit` is given none.
    """

    _parameter_constraints: ClassVar[dict] = {
        "estimator": [HasMethods(["fit", "predict"]), None],
        "combiner": [StrOptions(set(combiners.COMBINERS))],
        "n_components": [Interval(Integral, 1, None, closed="left")],
        "covariance_scale": [Interval(Real, 0, None, closed="neither")],
        "n_partitions": [Interval(Integral, 1, None, closed="left")],
        "random_state": ["random_state"],
    }

    def __init__(
        self,
        estimator: Any = None,
        *,
        combiner: str = "local",
        n_components: int = 1,
        covariance_scale: float = 1.0,
        n_partitions: int = 8,
        random_state: Any = None,
    ) -> None:
        self.estimator = estimator
        self.combiner = combiner
        self.n_components = n_components
        self.covariance_scale = covariance_scale
        self.n_partitions = n_partitions
        self.random_state = random_state

    @_fit_context(prefer_skip_nested_validation=False)
    def fit(self, X: Any, y: Any, partition: Any = None) -> Self:
        """Fit one expert for each distinct value of `partition`, which has one value a row."""
        X, y = validate_data(self, X, y, dtype=np.float64)
        check_classification_targets(y)
        rng = check_random_state(self.random_state)
        self.scaler_ = StandardScaler().set_output(transform="default").fit(X)
        points = self.scaler_.transform(X)
        if partition is None:
            partition = _clusters(points, self.n_partitions, _ROWS_A_CLUSTER, rng)
        self.partitions_, owners = _partition_codes(partition, y)
        self.classes_ = np.unique(y)
        template = self.estimator
        if template is None:
            tuned = svm.CalibratedSVC(svm.tune(points, y, rng))
            template = make_pipeline(FrozenEstimator(self.scaler_), tuned)

        parts = [np.flatnonzero(owners == k) for k in range(len(self.partitions_))]
        self.estimators_ = [fit_classifier(template, X[rows], y[rows], rng) for rows in parts]
        self.densities_ = class_densities(points, y, owners, self.n_components, rng)
        self.accuracies_ = np.full(len(parts), np.nan)
        if self.combiner == "weighted":
            self.accuracies_[:] = [_accuracy(template, X[rows], y[rows], rng) for rows in parts]
        return self

    def predict(self, X: Any) -> np.ndarray:
        best = self.predict_proba(X).argmax(axis=1)
        return self.classes_[best]

    def predict_proba(self, X: Any) -> np.ndarray:
        def combined(rows: np.ndarray) -> np.ndarray:
            opinions, applies = self._opinions(rows), self._applicability(rows)
            return combiners.combine(self.combiner, opinions, applies, self.accuracies_)

        X = self._checked(X)
        if self.combiner == "weighted" and np.isnan(self.accuracies_).any():
            raise ValueError("combiner='weighted' needs accuracies: call fit again")
        return np.concatenate([combined(X[rows]) for rows in gen_batches(len(X), 4096)])

    def weights(self, X: Any) -> np.ndarray:
        """The weight of each expert, in the order of `partitions_`, for each row."""
        applies = self._applicability(self._checked(X))
        return combiners.expert_weights(self.combiner, applies, self.accuracies_)

    def opinions(self, X: Any) -> np.ndarray:
        """Probabilities by row, expert and class, before they are combined."""
        return self._opinions(self._checked(X))

    def _checked(self, X: Any) -> np.ndarray:
        check_is_fitted(self)
        return validate_data(self, X, dtype=np.float64, reset=False)

    def _opinions(self, X: np.ndarray) -> np.ndarray:
        opinions = np.zeros((len(X), len(self.estimators_), len(self.classes_)))
        for k, expert in enumerate(self.estimators_):
            if hasattr(expert, "predict_proba"):
                known = self.classes_.searchsorted(expert.classes_)
                opinions[:, k, known] = expert.predict_proba(X)
            else:
                opinions[:, k] = expert.predict(X)[:, None] == self.classes_
        return opinions

    def _applicability(self, X: np.ndarray) -> np.ndarray:
        return combiners.applicability(
            self.densities_,
            self.scaler_.transform(X),
            self.covariance_scale,
            list(range(len(self.estimators_))),
            list(self.classes_),
        )


def class_densities(
    points: np.ndarray, y: np.ndarray, owners: np.ndarray, most: int, rng: np.random.RandomState
) -> Densities:
    """Up to `most` Gaussians for each class of each partition."""
    densities = Densities(points.shape[1])
    for k in np.unique(owners):
        own_points, own_labels = points[owners == k], y[owners == k]
        for label in np.unique(own_labels):
            members = own_points[own_labels == label]
            clusters = _clusters(members, most, _ROWS_A_COMPONENT, rng)
            for component in np.unique(clusters):
                densities.add((k, label, component), members[clusters == component])
    densities.refresh()
    return densities


def _partition_codes(partition: Any, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    partition = column_or_1d(partition, input_name="partition")
    check_consistent_length(partition, y)
    if any(name is None or name != name for name in set(partition.tolist())):
        raise ValueError("partition has a missing value; every row needs one")
    return np.unique(partition, return_inverse=True)


def _clusters(points: np.ndarray, most: int, rows: int, rng: np.random.RandomState) -> np.ndarray:
    """Up to `most` k-means clusters, of at least `rows` rows on average."""
    count = min(most, len(points) // rows)
    if count <= 1:
        return np.zeros(len(points), int)
    count = min(count, len(np.unique(points, axis=0)))
    return KMeans(count, random_state=rng).fit_predict(points)


def _accuracy(template: Any, X: np.ndarray, y: np.ndarray, rng: np.random.RandomState) -> float:
    held, kept = np.split(rng.permutation(len(y)), [len(y) // 4])
    if not len(held):
        return combiners.smoothed_accuracy(0, 0)
    predicted = fit_classifier(template, X[kept], y[kept], rng).predict(X[held])
    return combiners.smoothed_accuracy((predicted == y[held]).sum(), len(held))
