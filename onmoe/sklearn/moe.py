"""The engine as scikit-learn estimators."""

import numbers
from typing import Any, ClassVar, Self

import numpy as np
import pyarrow as pa
from scipy import sparse
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin, _fit_context
from sklearn.utils import check_array, check_consistent_length, check_random_state, column_or_1d
from sklearn.utils._param_validation import Interval, StrOptions
from sklearn.utils.multiclass import _check_partial_fit_first_call, check_classification_targets
from sklearn.utils.validation import _check_sample_weight, check_is_fitted, validate_data

from onmoe import classifier, regressor
from onmoe.inputs import batches, frames, targets
from onmoe.model import passes
from onmoe.model.settings import LIMITS

MOST_ENGINES = 5
ENSEMBLE_ROWS = 24_000  # "auto" adds engines while a pass of all of them stays below this
MOST_MEMORY = 8192  # for "auto": the search for neighbours costs time in proportion
VALIDATION_ROWS = 10_000  # more would tell no more


def _whole(lowest: int, highest: int | None = None) -> Interval:
    return Interval(numbers.Integral, lowest, highest, closed="both" if highest else "left")


class _Unordered:
    """Says why a parameter of the streaming estimators is not taken, before Python refuses it."""

    def __new__(cls, *_: Any, **parameters: Any) -> Self:
        if timed := parameters.keys() & {"time", "series", "delay", "timeout", "timeout_label"}:
            raise TypeError(
                f"{min(timed)}= needs rows in their order, and onmoe.sklearn shuffles them; "
                f"use onmoe.{cls.__name__}"
            )
        return super().__new__(cls)


class _MoE(_Unordered, BaseEstimator):
    """Mixtures of experts, trained in shuffled epochs on raw features.

    Parameters
    ----------
    experts, hidden
        The most routed experts of an engine, and the hidden units of each.
    memory
        Rows kept for rehearsal; four times as many serve as neighbours. "auto" is twice the
        training rows, up to 8,192.
    n_estimators
        Engines whose predictions are averaged, each with its own validation rows. "auto" is
        five for small data, and falls to one above 12,000 rows.
    max_iter
        The most epochs. An epoch repeats data of under 300 rows until it has that many.
    early_stopping, n_iter_no_change, tol
        Stop, and go back to the best epoch, once this many epochs have not lowered the
        validation loss by a share of `tol`.
    validation_fraction
        The share of rows, at most 10,000, that an engine holds out to weigh its members and to
        stop. It learns them too, in one last epoch.
    categorical
        Columns of a frame whose values are only names, whatever they look like.
    random_state
        Seeds the engines, the validation rows and the shuffles.

    Attributes
    ----------
    estimators_
        The engines.
    n_iter_, validation_losses_
        The epochs that `fit` ran, and the Brier score or mean squared error after each.

    """

    _engine: ClassVar[Any]
    _parameter_constraints: ClassVar[dict[str, Any]] = {
        "experts": [_whole(*LIMITS["experts"])],
        "hidden": [_whole(*LIMITS["hidden"])],
        "memory": [_whole(*LIMITS["memory"]), StrOptions({"auto"})],
        "n_estimators": [_whole(1), StrOptions({"auto"})],
        "max_iter": [_whole(1)],
        "early_stopping": ["boolean"],
        "n_iter_no_change": [_whole(1)],
        "tol": [Interval(numbers.Real, 0, 1, closed="left")],
        "validation_fraction": [Interval(numbers.Real, 0, 1, closed="neither")],
        "categorical": [list, tuple, str, None],
        "random_state": ["random_state"],
    }

    def __init__(
        self,
        experts: int = 16,
        hidden: int = 64,
        *,
        memory: int | str = "auto",
        n_estimators: int | str = "auto",
        max_iter: int = 30,
        early_stopping: bool = True,
        n_iter_no_change: int = 2,
        tol: float = 0.002,
        validation_fraction: float = 0.2,
        categorical: Any = None,
        random_state: Any = None,
    ) -> None:
        self.experts, self.hidden, self.memory = experts, hidden, memory
        self.n_estimators, self.max_iter = n_estimators, max_iter
        self.early_stopping, self.n_iter_no_change, self.tol = early_stopping, n_iter_no_change, tol
        self.validation_fraction, self.random_state = validation_fraction, random_state
        self.categorical = categorical

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = True
        return tags

    @_fit_context(prefer_skip_nested_validation=True)
    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Start afresh. A frame may hold text, categories, dates and missing values."""
        for name in "estimators_", "classes_":
            if hasattr(self, name):
                delattr(self, name)
        X, codes, weights = self._checked(X, y, sample_weight, reset=True)
        rows = int(np.count_nonzero(weights))
        engines = self._start(min(max(ENSEMBLE_ROWS // rows, 1), MOST_ENGINES), 2 * rows)
        examples = passes.Examples(batches.read(X, engines[0].engine.reader), codes, weights)
        share = min(self.validation_fraction, VALIDATION_ROWS / rows)
        self.validation_losses_ = passes.fit(
            [estimator.engine for estimator in engines],
            examples,
            passes.folds(examples, len(engines), share, self._rng),
            self._rng,
            self.max_iter,
            self.n_iter_no_change if self.early_stopping else None,
            self.tol,
        )
        self.estimators_, self.n_iter_ = engines, len(self.validation_losses_)
        return self

    def _partial_fit(self, X: Any, y: Any, sample_weight: Any) -> Self:
        first = not self.__sklearn_is_fitted__()
        X, codes, weights = self._checked(X, y, sample_weight, reset=first)
        estimators = self._start(1, MOST_MEMORY) if first else self.estimators_
        examples = passes.Examples(batches.read(X, estimators[0].engine.reader), codes, weights)
        if first:
            self.estimators_, self.n_iter_ = estimators, 1
        for estimator in estimators:
            passes.teach(estimator.engine, examples, self._rng.permutation(np.flatnonzero(weights)))
        return self

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "estimators_")

    def _start(self, count: int, memory: int) -> list[Any]:
        """New engines; the arguments are what "auto" stands for."""
        seeds = check_random_state(self.random_state).randint(2**31 - 1, size=2)
        self._rng = np.random.default_rng(seeds)
        engines = [
            self._engine(
                experts=self.experts,
                hidden=self.hidden,
                concepts=1,
                memory=min(memory, MOST_MEMORY) if self.memory == "auto" else self.memory,
                categorical=self.categorical,
                seed=int(self._rng.integers(2**63)),
            )
            for _ in range(count if self.n_estimators == "auto" else int(self.n_estimators))
        ]
        for engine in engines:
            passes.prepare(engine.engine, np.asarray(getattr(self, "classes_", ())).tolist())
        return engines

    def _features(self, X: Any, reset: bool) -> Any:
        """X in the form of the training rows, since the engine knows features by name."""
        frame = frames.as_frame(X)
        named = frame is not None and all(isinstance(name, str) for name in frame.columns)
        if named and (reset or hasattr(self, "feature_names_in_")):
            validate_data(self, X, reset=reset, skip_check_array=True)
            if 0 in X.shape:
                raise ValueError(f"X needs at least one row and one feature, not shape {X.shape}")
        else:
            X = validate_data(
                self, X, reset=reset, accept_sparse="csr", ensure_all_finite="allow-nan"
            )
        if reset:
            self._sparse = sparse.issparse(X)
        if self._sparse:  # the engine spends nothing on the rare zeros of a wide matrix
            return sparse.csr_array(X)
        X = X.toarray() if sparse.issparse(X) else X
        if not named and hasattr(self, "feature_names_in_"):
            return pa.table(list(X.T), list(self.feature_names_in_))
        return X

    def _checked(
        self, X: Any, y: Any, sample_weight: Any, reset: bool
    ) -> tuple[Any, np.ndarray, np.ndarray]:
        if y is None:
            raise ValueError(
                f"{type(self).__name__} requires y to be passed, but the target y is None"
            )
        X = self._features(X, reset)
        y = check_array(column_or_1d(y, warn=True), ensure_2d=False, dtype=None, input_name="y")
        check_consistent_length(X, y)
        weights = _check_sample_weight(sample_weight, y, dtype=float, ensure_non_negative=True)
        return X, self._encoded(y).astype(float), weights

    def _encoded(self, y: np.ndarray) -> np.ndarray:
        return targets.quantities_of(y, np.ones(len(y)))

    def _mean(self, X: Any) -> np.ndarray:
        check_is_fitted(self)
        rows = batches.read(self._features(X, reset=False), self.estimators_[0].engine.reader)
        total: Any = sum(passes.predict(estimator.engine, rows) for estimator in self.estimators_)
        return total / len(self.estimators_)


class MoEClassifier(ClassifierMixin, _MoE):
    __doc__ = _MoE.__doc__
    _engine = classifier.MoEClassifier

    def _encoded(self, y: np.ndarray) -> np.ndarray:
        check_classification_targets(y)
        if not hasattr(self, "classes_"):
            self.classes_ = np.unique(y)
        targets.Classes().check_room(self.classes_)
        if len(unknown := np.setdiff1d(y, self.classes_)):
            raise ValueError(f"y has labels that are not among the classes: {unknown}")
        return np.searchsorted(self.classes_, y)

    @_fit_context(prefer_skip_nested_validation=True)
    def partial_fit(self, X: Any, y: Any, classes: Any = None, sample_weight: Any = None) -> Self:
        """One shuffled pass over new rows. The first call must list all the `classes`."""
        _check_partial_fit_first_call(self, classes)
        return self._partial_fit(X, y, sample_weight)

    def predict_proba(self, X: Any) -> np.ndarray:
        return self._mean(X)

    def predict(self, X: Any) -> np.ndarray:
        likeliest = self._mean(X).argmax(axis=1)
        return self.classes_[likeliest]


class MoERegressor(RegressorMixin, _MoE):
    __doc__ = _MoE.__doc__
    _engine = regressor.MoERegressor

    @_fit_context(prefer_skip_nested_validation=True)
    def partial_fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """One shuffled pass over new rows."""
        return self._partial_fit(X, y, sample_weight)

    def predict(self, X: Any) -> np.ndarray:
        return self._mean(X)[:, 0]
