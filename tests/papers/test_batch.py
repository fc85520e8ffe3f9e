import numpy as np
import pytest
import sklearn
from sklearn.datasets import make_blobs
from sklearn.linear_model import LinearRegression, LogisticRegression, RidgeClassifier
from sklearn.neighbors import KNeighborsRegressor
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeRegressor
from sklearn.utils.estimator_checks import check_estimator

from onmoe.papers.combiners import COMBINERS
from onmoe.sklearn import KBERegressor, LocalExpertsClassifier
from onmoe.sklearn.svm import CalibratedSVC, RbfSVC

X, QUERIES = np.random.default_rng(0).normal(size=(2, 400, 2))


def bend(X):
    return abs(X[:, 0])


def xor(X):
    return np.where(X[:, 0] * X[:, 1] > 0, "same", "differ")


@pytest.mark.parametrize(
    "model", [KBERegressor(n_experts=2, max_epochs=1), LocalExpertsClassifier()], ids=type
)
def test_scikit_learn_checks(model):
    check_estimator(model, on_skip=None)


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"choice": "error", "balanced": False, "gate_rows": "validation"},
        {"routing": "soft"},
        {"routing": "soft", "gate": LogisticRegression(C=100), "gate_paths": "k-best"},
    ],
    ids=str,
)
def test_two_lines_learn_a_bend(settings):
    model = KBERegressor(LinearRegression(), n_experts=2, k=1, random_state=0, **settings)
    # One line scores 0. The published rule often splits by target instead of by side.
    least = 0.9 if model.choice == "guided" else 0.5
    assert model.fit(X, bend(X)).score(QUERIES, bend(QUERIES)) > least
    weights = model.weights(QUERIES)
    np.testing.assert_allclose(weights.sum(axis=1), 1)
    assert np.isin(weights, [0, 1]).all() == (model.routing == "hard")


def test_unlike_experts_early_stopping_and_the_oracle():
    experts = [LinearRegression(), KNeighborsRegressor(), DecisionTreeRegressor(max_depth=2)]
    model = KBERegressor(experts, patience=2, random_state=0).fit(X, bend(X))
    assert list(map(type, model.experts_)) == list(map(type, experts))
    assert len(model.validation_errors_) == np.argmin(model.validation_errors_) + 3
    assert model.links_.sum() == 2 * len(X)
    oracle = model.oracle_errors(QUERIES, bend(QUERIES))
    routed = abs(model.predict(QUERIES) - bend(QUERIES))
    assert (oracle <= routed + 1e-12).all()
    assert oracle.mean() < routed.mean()


def test_default_experts_take_raw_units():
    with sklearn.config_context(transform_output="pandas"):
        model = KBERegressor(n_experts=3, max_epochs=3, random_state=0)
        model.fit(X * [1e9, 1e-9], 1e6 * bend(X) + 1e9)
        assert model.score(QUERIES * [1e9, 1e-9], 1e6 * bend(QUERIES) + 1e9) > 0.9


@pytest.mark.parametrize("classes", [2, 5])
def test_fast_svm_matches_libsvm(classes):
    points, y = make_blobs(600, centers=classes, cluster_std=4, random_state=0)
    ours, theirs = (kind(C=3, gamma=0.1).fit(points[:300], y[:300]) for kind in (RbfSVC, SVC))
    assert (ours.predict(points) == theirs.predict(points)).all()
    if classes == 2:
        np.testing.assert_allclose(ours.decision_function(points), theirs.decision_function(points))


@pytest.mark.parametrize("combiner", COMBINERS)
@pytest.mark.parametrize("expert", [LogisticRegression(C=100), RidgeClassifier()], ids=type)
def test_only_local_combiners_use_where_an_expert_applies(combiner, expert):
    model = LocalExpertsClassifier(expert, combiner=combiner, random_state=0)
    model.fit(X, xor(X), partition=np.where(X[:, 0] > 0, "east", "west"))
    is_local = combiner in ("local", "classwise")
    assert (model.score(QUERIES, xor(QUERIES)) > 0.85) == is_local
    assert model.partitions_.tolist() == ["east", "west"]
    assert model.weights([[2, 0]])[0, 0] == pytest.approx(1 if is_local else 0.5, abs=0.03)


@pytest.mark.parametrize("combiner", COMBINERS)
def test_partitions_may_lack_classes_or_be_singular(combiner):
    points, y = make_blobs(120, centers=3, cluster_std=0.3, random_state=1)
    points = np.column_stack([points, points[:, 0], np.ones(120)])
    partition = np.where(y == 0, 0, 1)
    partition[:3] = 2, 3, 3  # one row, and two
    y[5] = 7  # a class of one row
    model = LocalExpertsClassifier(combiner=combiner, n_components=2, random_state=0)
    chances = model.fit(points, y, partition).predict_proba(np.vstack([points, points * 1e30]))
    np.testing.assert_allclose(chances.sum(axis=1), 1)
    assert model.score(points, y) > 0.95 or "weighted" in combiner


def test_several_gaussians_tell_interleaved_partitions_apart():
    stripes = np.arange(400) % 4
    points, y = (10 * stripes + X[:, 0])[:, None], stripes % 2
    one, two = (
        LocalExpertsClassifier(n_components=n, random_state=0).fit(points, y, y).score(points, y)
        for n in (1, 2)
    )
    assert one < 0.8 < 0.99 < two


def test_bad_partitions_are_named():
    with pytest.raises(ValueError, match="inconsistent numbers"):
        LocalExpertsClassifier().fit(X, xor(X), [0, 1])
    with pytest.raises(ValueError, match="partition has a missing"):
        LocalExpertsClassifier().fit(X, xor(X), np.where(X[:, 0] > 0, 1, np.nan))


def test_calibration_ignores_how_classes_are_numbered():
    points, y = make_blobs(150, centers=3, cluster_std=3, random_state=0)
    plain, gapped = (
        CalibratedSVC(RbfSVC(gamma=0.1)).fit(points, labels) for labels in (y, 2 * y + 1)
    )
    np.testing.assert_allclose(gapped.predict_proba(points), plain.predict_proba(points))
    assert (gapped.predict(points) == 2 * plain.predict(points) + 1).all()


def test_default_experts_do_not_chase_noise():
    points, noise = np.random.default_rng(0).normal(size=(2, 600, 20))
    model = KBERegressor(n_experts=4, random_state=0).fit(points[:100], noise[:100, 0])
    assert model.score(points[100:], noise[100:, 0]) > -0.2
