"""K-best experts, in batch."""

import copy
import warnings
from numbers import Integral, Real
from typing import Any, ClassVar, Self

import numpy as np
from scipy.special import expit
from sklearn.base import BaseEstimator, RegressorMixin, _fit_context
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import GridSearchCV
from sklearn.neural_network import MLPRegressor
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC
from sklearn.utils import check_random_state
from sklearn.utils._param_validation import HasMethods, Interval, StrOptions
from sklearn.utils.validation import check_is_fitted, validate_data

from onmoe.papers.competition import CHOICES, Split, Tree, count_links, guided, k_best
from onmoe.papers.densities import Densities
from onmoe.sklearn.parts import fit_classifier, seeded_clone

# A scikit-learn regressor cannot be nudged row by row, so each is refitted on the rows that it
# holds. A row that it has stopped winning stays for another epoch with this probability.
MEMORY = 0.85
MIN_ROWS = 10
_TUNING_ROWS = 2000

_COUNT = [Interval(Integral, 1, None, closed="left")]


class KBERegressor(RegressorMixin, BaseEstimator):
    """Experts that compete for rows, under a tree of gates that picks one for each input.

    Parameters
    ----------
    experts
        A list of regressors, or one to clone `n_experts` times. By default, MLPs with
        `hidden_units` units on standardised data.
    k
        How many experts learn each row.
    gate
        The classifier to clone for each node of the tree. By default an RBF SVM.
    choice
        "error" ranks experts by their error alone, as published. "guided" also asks whether
        the row lies among those that the expert has won.
    balanced
        Divide link counts by the sizes of the subtrees. False is the published rule.
    gate_rows
        Train gates on "all" rows, or on the "validation" rows only.
    gate_paths
        Train the gates on the way to the "best" expert, or to each of the "k-best".
    routing
        "hard" evaluates one expert; "soft" averages all by the gates' probabilities.
    initial_rows
        How many random rows each expert starts from. By default both 8 a feature and 90 % of all
        are tried, and the lower validation error wins.
    max_epochs, patience, validation_fraction
        Stop after `patience` epochs with no lower validation error, and keep the best epoch.
    """

    _parameter_constraints: ClassVar[dict] = {
        "experts": [HasMethods(["fit", "predict"]), list, tuple, None],
        "n_experts": _COUNT,
        "hidden_units": _COUNT,
        "k": _COUNT,
        "gate": [HasMethods(["fit", "predict"]), None],
        "choice": [StrOptions(set(CHOICES))],
        "balanced": ["boolean"],
        "gate_rows": [StrOptions({"all", "validation"})],
        "gate_paths": [StrOptions({"best", "k-best"})],
        "routing": [StrOptions({"hard", "soft"})],
        "initial_rows": [*_COUNT, None],
        "max_epochs": _COUNT,
        "patience": _COUNT,
        "validation_fraction": [Interval(Real, 0, 1, closed="neither")],
        "random_state": ["random_state"],
    }

    def __init__(
        self,
        experts: Any = None,
        *,
        n_experts: int = 8,
        hidden_units: int = 8,
        k: int = 2,
        gate: Any = None,
        choice: str = "guided",
        balanced: bool = True,
        gate_rows: str = "all",
        gate_paths: str = "best",
        routing: str = "hard",
        initial_rows: int | None = None,
        max_epochs: int = 30,
        patience: int = 4,
        validation_fraction: float = 0.15,
        random_state: Any = None,
    ) -> None:
        self.experts = experts
        self.n_experts = n_experts
        self.hidden_units = hidden_units
        self.k = k
        self.gate = gate
        self.choice = choice
        self.balanced = balanced
        self.gate_rows = gate_rows
        self.gate_paths = gate_paths
        self.routing = routing
        self.initial_rows = initial_rows
        self.max_epochs = max_epochs
        self.patience = patience
        self.validation_fraction = validation_fraction
        self.random_state = random_state

    @_fit_context(prefer_skip_nested_validation=False)
    def fit(self, X: Any, y: Any) -> Self:
        X, y = validate_data(self, X, y, dtype=np.float64, y_numeric=True, ensure_min_samples=2)
        rng = check_random_state(self.random_state)
        order = rng.permutation(len(y))
        X, y = X[order], y[order].astype(np.float64)
        held = max(1, int(len(y) * self.validation_fraction))  # the first rows validate
        self.scaler_ = StandardScaler().set_output(transform="default").fit(X)
        self._centre, self._unit = y.mean(), y.std() or 1.0
        templates = self._templates(X, y, rng)
        runs = (self._compete(templates, X, y, held, rows, rng) for rows in self._starts(X[held:]))
        self.validation_errors_, self.experts_, scores = min(runs, key=lambda run: min(run[0]))

        self.links_ = np.zeros((len(self.experts_),) * 2)
        count_links(self.links_, scores)
        self.tree_ = Tree(self.links_, bool(self.balanced))
        taught = slice(held if self.gate_rows == "validation" else None)
        winners = k_best(scores[taught], self.k if self.gate_paths == "k-best" else 1)
        self.gates_ = self._fit_gates(self._for_gates(X[taught]), winners, rng)
        return self

    def predict(self, X: Any) -> np.ndarray:
        check_is_fitted(self)
        X = validate_data(self, X, dtype=np.float64, reset=False)
        weights, predictions = self._weights(X), np.zeros(len(X))
        for expert, weight in zip(self.experts_, weights.T, strict=True):
            if (rows := weight > 0).any():
                predictions[rows] += weight[rows] * self._ask(expert, X[rows])
        return predictions

    def weights(self, X: Any) -> np.ndarray:
        """The weight of each expert for each row: under hard routing, a single 1."""
        check_is_fitted(self)
        return self._weights(validate_data(self, X, dtype=np.float64, reset=False))

    def oracle_errors(self, X: Any, y: Any) -> np.ndarray:
        """Each row's absolute error under the expert nearest its target: the paper's OSM.

        It looks at the targets, so it bounds what perfect gates could do and predicts nothing.
        """
        check_is_fitted(self)
        X, y = validate_data(self, X, y, dtype=np.float64, y_numeric=True, reset=False)
        return np.min([abs(self._ask(expert, X) - y) for expert in self.experts_], axis=0)

    def _starts(self, X: np.ndarray) -> list[int]:
        """Few rows make experts differ, as simple ones must; many keep flexible ones accurate."""
        if self.initial_rows:
            return [self.initial_rows]
        many = int(0.9 * len(X))
        return sorted({max(MIN_ROWS, rows) for rows in (min(8 * X.shape[1], many), many)})

    def _compete(
        self, templates: list, X: np.ndarray, y: np.ndarray, held: int, initial: int, rng: Any
    ) -> tuple[list[float], list, np.ndarray]:
        """Each epoch's validation error, and the best epoch's experts and scores on every row."""
        experts = [seeded_clone(template, rng) for template in templates]
        points, train = self.scaler_.transform(X), np.arange(held, len(y))
        holds = np.zeros((len(y), len(experts)), bool)
        for column in holds.T:
            column[rng.permutation(train)[:initial]] = True
        regions = holds
        history: list[float] = []
        for epoch in range(self.max_epochs + 1):
            for expert, rows in zip(experts, holds.T, strict=True):
                self._teach(expert, X[rows], y[rows])
            errors = np.column_stack([self._ask(expert, X) - y for expert in experts]) ** 2
            scores = selector = -errors
            if self.choice == "guided":
                selector = _log_gates(points, regions)
            selected = np.take_along_axis(errors, k_best(selector, 1), axis=1)
            if self.choice == "guided":
                scores = guided(selector, errors, selected.mean())
            history.append(float(selected[:held].mean()))
            if (since_best := epoch - np.argmin(history)) == 0:
                best = copy.deepcopy(experts), scores
            elif since_best >= self.patience:
                break
            winners = k_best(scores[train], self.k)
            regions = np.zeros_like(holds)
            regions[train, winners[:, 0]] = True
            kept = holds & (rng.random_sample(holds.shape) < MEMORY)
            holds = np.where(kept.sum(axis=0) >= MIN_ROWS, kept, holds)
            holds[train[:, None], winners] = True
        return history, *best

    def _templates(self, X: np.ndarray, y: np.ndarray, rng: Any) -> list:
        if isinstance(self.experts, list | tuple):
            if not self.experts:
                raise ValueError("experts is empty; give at least one regressor")
            return list(self.experts)
        if self.experts is not None:
            return [self.experts] * self.n_experts
        mlp = MLPRegressor(
            hidden_layer_sizes=(self.hidden_units,),
            activation="tanh",
            solver="lbfgs",
            alpha=1.5,
            max_iter=20,
            warm_start=True,
        )
        if len(y) >= MIN_ROWS:  # noisy targets need far more weight decay
            trial = seeded_clone(mlp, rng).set_params(max_iter=60)
            search = GridSearchCV(
                trial, {"alpha": [1.5, 5.0, 15.0]}, scoring="neg_mean_squared_error", refit=False
            )
            self._teach(search, X[:_TUNING_ROWS], y[:_TUNING_ROWS])
            mlp.set_params(**search.best_params_)
        return [mlp] * self.n_experts

    def _teach(self, expert: Any, X: np.ndarray, y: np.ndarray) -> None:
        if self.experts is not None:
            expert.fit(X, y)
            return
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            expert.fit(self.scaler_.transform(X), (y - self._centre) / self._unit)  # a few steps

    def _ask(self, expert: Any, X: np.ndarray) -> np.ndarray:
        if self.experts is not None:
            return expert.predict(X)
        return expert.predict(self.scaler_.transform(X)) * self._unit + self._centre

    def _for_gates(self, X: np.ndarray) -> np.ndarray:
        return self.scaler_.transform(X) if self.gate is None else X

    def _fit_gates(self, X: np.ndarray, winners: np.ndarray, rng: Any) -> dict[Split, Any]:
        """A gate that no row passes is left out."""
        template = SVC(C=3.0) if self.gate is None else self.gate
        gates = {}
        for node, split in self.tree_.splits.items():
            rows, ranks = np.nonzero(np.isin(winners, node))
            if len(rows):
                right = np.isin(winners[rows, ranks], split.right)
                gates[split] = fit_classifier(template, X[rows], right.astype(int), rng)
        return gates

    def _weights(self, X: np.ndarray) -> np.ndarray:
        inputs = self._for_gates(X)

        def chance_of_right(split: Split) -> Any:
            if (gate := self.gates_.get(split)) is None:
                return 0.0
            if self.routing == "soft" and len(gate.classes_) == 2:
                if hasattr(gate, "predict_proba"):
                    return gate.predict_proba(inputs)[:, 1]
                return expit(2 * gate.decision_function(inputs))
            return gate.predict(inputs)

        return self.tree_.weights(len(X), chance_of_right)


def _log_gates(points: np.ndarray, regions: np.ndarray) -> np.ndarray:
    """By row and expert, the log mass of a Gaussian over the rows that the expert won."""
    densities = Densities(points.shape[1])
    for expert in np.flatnonzero(regions.any(axis=0)):
        densities.add(expert, points[regions[:, expert]])
    densities.refresh()
    logs = np.full(regions.shape, -np.inf)
    logs[:, list(densities.slots)] = densities.log_masses(points)
    return logs
