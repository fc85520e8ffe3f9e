"""The papers' RBF SVM: quick to evaluate, tuned on a subsample, and calibrated."""

from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.model_selection import GridSearchCV, StratifiedKFold
from sklearn.svm import SVC
from sklearn.utils import check_random_state, gen_batches

FOLDS = 3


class RbfSVC(ClassifierMixin, BaseEstimator):
    """LIBSVM's model, evaluated by matrix products: every expert must see every test row."""

    def __init__(self, C: float = 1.0, gamma: float = 1.0) -> None:
        self.C = C
        self.gamma = gamma

    def fit(self, X: np.ndarray, y: np.ndarray, sample_weight: np.ndarray | None = None) -> Self:
        self.svc_ = SVC(C=self.C, gamma=self.gamma).fit(X, y, sample_weight)
        self.classes_ = self.svc_.classes_
        return self

    def predict(self, X: np.ndarray) -> np.ndarray:
        votes = np.concatenate([(self._margins(X[rows]) > 0).sum(axis=2) for rows in _batches(X)])
        return self.classes_[votes.argmax(axis=1)]

    def decision_function(self, X: np.ndarray) -> np.ndarray:
        """Each class's margin over its closest rival, which calibrates better than votes."""
        worst = np.concatenate([self._margins(X[rows]).min(axis=2) for rows in _batches(X)])
        return worst[:, 1] if len(self.classes_) == 2 else worst

    def _margins(self, X: np.ndarray) -> np.ndarray:
        """By row, class and rival class; a class beats itself by infinity."""
        svc, count = self.svc_, len(self.classes_)
        kernel = rbf_kernel(X, svc.support_vectors_, gamma=self.gamma)
        ends = svc.n_support_.cumsum()
        owned = map(slice, ends - svc.n_support_, ends)
        sums = np.stack([kernel[:, own] @ svc.dual_coef_[:, own].T for own in owned], axis=1)
        first, second = np.triu_indices(count, 1)
        duels = sums[:, first, second - 1] + sums[:, second, first] + svc.intercept_
        if count == 2:  # scikit-learn flips LIBSVM's sign for two classes
            duels = -duels
        margins = np.full((len(X), count, count), np.inf)
        margins[:, first, second], margins[:, second, first] = duels, -duels
        return margins


class CalibratedSVC(ClassifierMixin, BaseEstimator):
    """An SVM with probabilities, even where a class has a single row."""

    def __init__(self, svm: RbfSVC) -> None:
        self.svm = svm

    def fit(self, X: np.ndarray, y: np.ndarray) -> Self:
        # Temperature scaling takes integer labels as column numbers, even when some are absent.
        self.classes_, codes = np.unique(y, return_inverse=True)
        rows = _enough_of_each_class(codes)
        folds = StratifiedKFold(FOLDS, shuffle=True, random_state=0)
        self.calibrated_ = CalibratedClassifierCV(
            clone(self.svm), method="temperature", cv=folds, ensemble=False
        ).fit(X[rows], codes[rows])
        return self

    def predict_proba(self, X: np.ndarray) -> np.ndarray:
        return self.calibrated_.predict_proba(X)

    def predict(self, X: np.ndarray) -> np.ndarray:
        return self.classes_[self.calibrated_.predict(X)]


def tune(X: np.ndarray, y: np.ndarray, random_state: Any = None, max_rows: int = 2000) -> RbfSVC:
    """An unfitted SVM for standardised rows like these, from a small grid on a subsample."""
    sample = check_random_state(random_state).permutation(len(y))[:max_rows]
    sample = sample[_enough_of_each_class(y[sample])]
    if len(np.unique(y[sample])) == 1:
        return RbfSVC(gamma=1 / X.shape[1])
    grid = {"C": [1.0, 10.0, 100.0], "gamma": [width / X.shape[1] for width in (0.3, 1, 3)]}
    search = GridSearchCV(RbfSVC(), grid, cv=FOLDS, refit=False).fit(X[sample], y[sample])
    return RbfSVC(**search.best_params_)


def _enough_of_each_class(y: np.ndarray) -> np.ndarray:
    """All row numbers, with those of rare classes repeated until each fold can have one."""
    _, codes, counts = np.unique(y, return_inverse=True, return_counts=True)
    return np.repeat(np.arange(len(y)), -(-FOLDS // counts[codes]))


def _batches(X: np.ndarray) -> Any:
    return gen_batches(len(X), 256)
