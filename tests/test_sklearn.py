import datetime

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import sparse
from sklearn.datasets import load_digits, make_friedman1, make_regression
from sklearn.linear_model import RidgeCV
from sklearn.utils.estimator_checks import parametrize_with_checks

import onmoe
from onmoe.inputs import batches
from onmoe.model import passes
from onmoe.sklearn import MoEClassifier, MoERegressor

QUICK = {"n_estimators": 2, "max_iter": 2, "random_state": 0}
UNLIKE_REPEATS = {
    f"check_sample_weight_equivalence_on_{kind}_data": "a weighted step is not repeated steps"
    for kind in ("dense", "sparse")
}


@parametrize_with_checks(
    [MoEClassifier(**QUICK), MoERegressor(**QUICK)], expected_failed_checks=lambda _: UNLIKE_REPEATS
)
def test_estimator_checks(estimator, check):
    check(estimator)


def mixed(rows=400):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(
        {
            "town": rng.choice(["ash", "elm", "oak"], rows),
            "size": np.where(rng.random(rows) < 0.1, np.nan, rng.normal(1e6, 1e5, rows)),
            "day": [datetime.datetime(2020, 1, 1 + i % 28) for i in range(rows)],
        }
    )
    return frame, np.where((frame.town == "oak") ^ (frame.day.dt.day_of_week > 3), "yes", "no")


def test_a_pass_teaches_what_learn_many_does():
    frame, y = mixed()
    y = (y == "yes") * 3.0
    ours, theirs = onmoe.MoERegressor(seed=1), onmoe.MoERegressor(seed=1)
    for model in ours, theirs:
        passes.prepare(model.engine, ())
    examples = passes.Examples(batches.read(frame, ours.engine.reader), y, np.ones(len(y)))
    passes.teach(ours.engine, examples, np.arange(len(y)))
    theirs.learn_many(frame, y)
    assert (passes.predict(ours.engine, examples.rows)[:, 0] == theirs.predict_many(frame)).all()


def test_raw_frames_of_either_library():
    frame, y = mixed()
    model = MoEClassifier(**QUICK).fit(frame[:300], y[:300])
    assert model.score(frame[300:], y[300:]) > 0.95
    assert (model.predict_proba(pl.from_pandas(frame)) == model.predict_proba(frame)).all()


@pytest.mark.parametrize("categorical", [None, ["customer"]])
def test_numbered_ids_and_words_are_learned(categorical):
    random = np.random.default_rng(0)
    customer, mood = random.integers(100, size=3000), random.choice(["good", "bad"], 3000)
    notes = [f"visit v{number} was {word}" for number, word in enumerate(mood)]
    X = pd.DataFrame({"customer": customer, "note": notes})
    y = random.normal(size=100)[customer] + (mood == "good") + random.normal(0, 0.3, 3000)
    model = MoERegressor(**QUICK, categorical=categorical).fit(X[:2000], y[:2000])
    assert np.std(model.predict(X[2000:]) - y[2000:]) < 0.4


def test_the_container_does_not_change_a_prediction():
    X, y = make_friedman1(100, 5, random_state=0)
    X[X < 0.3] = 0
    frame = pd.DataFrame(X, columns=list("abcde"))
    for trained in X, sparse.csr_array(X), frame:
        model = MoERegressor(**QUICK).fit(trained, y)
        for asked in X, sparse.csc_matrix(X), frame:
            if (asked is frame) == (trained is frame):
                predicted = model.predict(asked)
            else:
                with pytest.warns(UserWarning, match="feature names"):
                    predicted = model.predict(asked)
            np.testing.assert_array_equal(predicted, model.predict(trained))


@pytest.mark.parametrize("estimator", [MoEClassifier, MoERegressor])
@pytest.mark.parametrize("name", ["time", "series", "delay", "timeout"])
def test_what_needs_a_clock_is_refused_with_the_reason(estimator, name):
    with pytest.raises(TypeError, match=f"{name}= needs rows in their order.*{estimator.__name__}"):
        estimator(**{name: "day"})


def test_rows_sorted_by_class():
    X, y = load_digits(return_X_y=True)
    order = y[:900].argsort()
    assert MoEClassifier(**QUICK).fit(X[order], y[order]).score(X[900:], y[900:]) > 0.9
    model = MoEClassifier(random_state=0).partial_fit(X[order], y[order], classes=range(10))
    assert model.score(X[900:], y[900:]) > 0.88


def test_epochs_do_not_teach_the_pool_to_trust_memorised_noise():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(1300, 4)), rng.normal(size=1300)
    model = MoERegressor(max_iter=10, early_stopping=False, random_state=0).fit(X[:300], y[:300])
    assert model.n_iter_ == 10
    assert model.score(X[300:], y[300:]) > -0.1
    assert MoERegressor(random_state=0).fit(X[:300], y[:300]).n_iter_ < 10


def test_close_to_ridge_on_linear_data():
    X, y = make_regression(1128, 20, n_informative=20, noise=100, random_state=0)
    ours, ridge = (
        1 - model.fit(X[:128], y[:128]).score(X[128:], y[128:])
        for model in (MoERegressor(random_state=0), RidgeCV())
    )
    assert ours < 1.15 * ridge


@pytest.mark.parametrize("scale", [1e-9, 1e9])
def test_weights_beyond_the_engines_clip_count_in_full(scale):
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(3000, 2)), rng.random(3000) < 0.03
    weights = np.where(y, 100.0, 1.0) * scale
    model = MoEClassifier(**QUICK).fit(np.zeros_like(X), y, weights)
    expected = np.average(y, weights=weights)
    assert model.predict_proba(np.zeros((1, 2)))[0, 1] == pytest.approx(expected, abs=0.08)


def test_rows_of_no_weight_change_nothing():
    X, y = make_friedman1(120, random_state=0)
    kept = np.arange(120) % 3 > 0
    weighted = MoERegressor(**QUICK).fit(X, np.where(kept, y, 1e6), kept)
    assert (weighted.predict(X) == MoERegressor(**QUICK).fit(X[kept], y[kept]).predict(X)).all()


def test_partial_fit_goes_on_from_fit_and_refuses_unknown_labels():
    X = np.random.default_rng(0).normal(size=(3000, 2))
    y = X[:, 0] * X[:, 1] > 0
    model = MoEClassifier(**QUICK).fit(X[:20], y[:20])
    before = model.score(X[2000:], y[2000:])
    assert model.partial_fit(X[20:2000], y[20:2000]).score(X[2000:], y[2000:]) > max(before, 0.96)
    with pytest.raises(ValueError, match="not among the classes"):
        model.partial_fit(X[:2], [0, 7])


def test_partial_fit_compares_weights_across_calls():
    model = MoERegressor(random_state=0)
    for turn in range(400):
        model.partial_fit([[0.0]], [turn % 2], [9.0 if turn % 2 else 1.0])
    assert model.predict([[0.0]])[0] > 0.65


def test_a_truth_table_is_too_small_to_validate_on():
    X = np.indices((2, 2, 2)).reshape(3, -1).T
    y = X.sum(axis=1) % 2
    assert all(MoEClassifier(random_state=seed).fit(X, y).score(X, y) == 1 for seed in range(8))
