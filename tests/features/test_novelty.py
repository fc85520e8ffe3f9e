"""Knowing when a row is unlike those that were learned."""

import itertools

import numpy as np
import pandas as pd
import pytest
from river import anomaly, datasets, preprocessing
from sklearn.metrics import roc_auc_score

import onmoe
from tests.features.support import payments


def correlated(rows, width, seed):
    X = np.random.default_rng(seed).normal(size=(rows, width))
    X[:, 1] = X[:, 0] + 0.1 * X[:, 1]
    return X


def trained(kind, width):
    X, model = correlated(4000, width, 0), kind(seed=1)
    y = X[:, 0] + X[:, -1] + np.random.default_rng(1).normal(0, 0.3, 4000)
    model.learn_many(X, y > 0 if kind is onmoe.MoEClassifier else y)
    return model


def broken(width):
    """Rows whose every value is ordinary, but whose first two disagree."""
    X = correlated(2000, width, 3)
    X[:, 1] *= -1
    return X[(abs(X[:, 0]) > 0.5) & (abs(X).max(axis=1) < 2.5)]


@pytest.mark.parametrize("width", [3, 20])
def test_usual_rows_rank_evenly_and_broken_correlations_stand_out(kind, width):
    model = trained(kind, width)
    usual = model.novelty_many(correlated(5000, width, 2))
    assert 0.004 < np.mean(usual > 0.99) < 0.02
    assert np.mean(usual > 0.5) == pytest.approx(0.5, abs=0.06)
    assert np.mean(model.novelty_many(broken(width)) > 0.99) > 0.9


def test_events_with_keys_and_late_labels_are_usual_too(kind):
    X, y = payments(kind, 5000)
    novelty = kind(time="time", delay="1d", seed=1).trace(X, y)["novelty"]
    assert 0.003 < np.mean(novelty[2000:] > 0.99) < 0.025


def test_a_quiet_hour_is_usual_but_a_busy_hours_value_in_it_is_not(kind):
    random = np.random.default_rng(0)
    hours = random.normal(13, 4, 30_000).clip(0, 23.9)
    X = pd.DataFrame({"at": 24 * random.integers(100, size=len(hours)) + hours})
    X["load"], X["other"] = hours + random.normal(0, 0.5, len(X)), random.normal(size=len(X))
    X["load"] = X["load"].clip(9, 17) + random.normal(0, 0.5, len(X))
    X["at"], model, is_quiet = pd.to_datetime(X["at"], unit="h"), kind(seed=1), abs(hours - 13) > 7
    model.learn_many(X, X["other"] > 0 if kind is onmoe.MoEClassifier else X["other"])
    assert np.mean(model.novelty_many(X[is_quiet]) > 0.99) < 0.05
    assert np.mean(model.novelty_many(X[hours < 6].assign(load=17)) > 0.99) > 0.9


def test_one_row_scores_as_in_a_batch_and_farther_is_more_novel(kind):
    model, X = trained(kind, 3), np.outer([0, 2, 5, 50, 1e4], [0, 0, 1])
    novelty = [model.novelty_one(dict(enumerate(row))) for row in X]
    assert novelty == model.novelty_many(X).tolist()
    assert (np.diff([0, *novelty, 1]) > 0).all()


def half_space_scores(rows, seed):
    model, scores = preprocessing.MinMaxScaler() | anomaly.HalfSpaceTrees(seed=seed), []
    for x in rows:
        scores.append(model.score_one(x))
        model.learn_one(x)
    return scores


def test_it_beats_half_space_trees_on_the_shuttle():
    """Both score each row and then learn it, and neither is told which rows are anomalies."""
    rows, is_anomaly = zip(*itertools.islice(datasets.Shuttle(), 5000), strict=True)
    novelty = onmoe.MoERegressor(seed=1).trace(pd.DataFrame(rows), np.zeros(5000))["novelty"]
    rivals = [half_space_scores(rows, seed) for seed in (1, 2, 3)]
    ours, *theirs = (roc_auc_score(is_anomaly[1000:], each[1000:]) for each in (novelty, *rivals))
    assert ours > max(theirs) > 0.9


def test_intervals_widen_for_novel_rows():
    model = trained(onmoe.MoERegressor, 6)
    usual, novel = (
        np.diff(model.predict_many(X, quantiles=[0.025, 0.975])).mean()
        for X in (correlated(500, 6, 2), broken(6))
    )
    assert novel > 1.5 * usual
    far = model.predict_one(dict(enumerate([0, 0, 0, 0, 0, 1000])), with_interval=True)
    assert far.lower < 1000 < far.upper


def test_a_model_without_gates_says_that_it_has_no_novelty(kind):
    with pytest.raises(ValueError, match="no gates"):
        kind.fast().novelty_one({"a": 1})
