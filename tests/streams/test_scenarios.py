import numpy as np
import pytest
from river import dummy, evaluate, metrics
from river.datasets import base
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.neighbors import KNeighborsClassifier

from streams import scenarios
from streams.scenarios import SCENARIOS

both_tasks = pytest.mark.parametrize("task", ["classification", "regression"])


def small(name, seed=0):
    shorter = {"absence": 500} if name.startswith("returning") else {}
    return SCENARIOS[name](rows=3000, seed=seed, **shorter)


def misfit(scenario, train, test):
    """How badly a batch learner fitted on some rows predicts others, from 0 (perfectly) up."""
    if scenario.task == base.REG:
        model = HistGradientBoostingRegressor(max_iter=30, learning_rate=0.3)
        X, scale = scenario.X, scenario.ideal.var()
    else:
        model, X, scale = KNeighborsClassifier(), scenario.X[:, :2], 1
    predicted = model.fit(X[train], scenario.ideal[train]).predict(X[test])
    return np.mean((predicted - scenario.ideal[test]) ** 2) / scale


@pytest.mark.parametrize("name", SCENARIOS)
def test_is_a_seeded_river_dataset(name):
    scenario = small(name)
    rows = list(scenario)
    assert rows == list(scenario) == list(small(name)) != list(small(name, seed=1))
    assert (len(rows), len(rows[0][0])) == (scenario.n_samples, scenario.n_features)
    assert (scenario.task == base.REG) == name.endswith("regression")
    assert scenario.changes and all(0 < row < len(rows) for row in scenario.changes)
    assert set(scenario.returns) <= set(scenario.changes)
    assert "drifting stream" in repr(scenario)


@pytest.mark.parametrize("name", [n for n in SCENARIOS if not n.startswith(("prior", "new"))])
def test_noise_floor_is_the_noise_that_was_added(name):
    added = 1.0 if name.endswith("regression") else scenarios.LABEL_NOISE
    assert small(name).noise_floor == pytest.approx(added, rel=0.2)


def test_river_can_evaluate_on_it():
    scenario = small("prior_shift_classification")
    score = evaluate.progressive_val_score(scenario, dummy.NoChangeClassifier(), metrics.Accuracy())
    assert 0.7 < score.get() < 1 - scenario.noise_floor


@both_tasks
def test_a_concept_holds_between_changes_and_not_across_them(task):
    scenario = scenarios.recurring(task, rows=2000, period=1000)
    assert scenario.changes == (1000,)
    assert misfit(scenario, np.s_[:800], np.s_[800:1000]) < 0.2
    assert misfit(scenario, np.s_[:800], np.s_[1000:1200]) > 0.5


@both_tasks
def test_a_returning_concept_is_one_of_the_first_four(task):
    scenario = scenarios.recurring(task, rows=2500)
    assert scenario.returns == (2000,)
    misfits = [misfit(scenario, np.s_[i : i + 500], np.s_[2000:]) for i in range(0, 2000, 500)]
    assert min(misfits[:3]) < 0.2 < misfits[3]


def test_gradual_drift_mixes_two_concepts_for_a_while():
    scenario = scenarios.gradual("classification", rows=8000)
    X = scenario.X
    follows_first_concept = scenario.ideal == (X[:, 0] >= np.sin(X[:, 1]))
    shares = follows_first_concept[1500:3500].reshape(4, 500).mean(axis=1)
    assert np.abs(shares - shares[0]) == pytest.approx([0, 0.25, 0.75, 1], abs=0.06)


@both_tasks
def test_local_drift_changes_only_its_region(task):
    scenario = scenarios.local(task, rows=2000)
    changed = scenario.region & (np.arange(2000) >= scenario.changes[0])
    assert np.array_equal(scenario.X, scenario.control.X)
    assert np.array_equal(scenario.y != scenario.control.y, changed)


@both_tasks
def test_partitions_do_not_overlap(task):
    scenario = scenarios.covariate_shift(task, rows=2000)
    partitions = np.split(scenario.X[:, 0], scenario.changes)
    assert np.all(np.diff([(part.min(), part.max()) for part in partitions], axis=0) > 0.2)


def test_the_region_is_absent_for_50_000_rows():
    scenario = scenarios.returning_region("regression")
    leaves, back = scenario.changes
    assert back - leaves == 50_000
    assert [part.any() for part in np.split(scenario.region, scenario.changes)] == [1, 0, 1]


def test_classes_shift_and_arrive_at_the_changes():
    shifting, growing = scenarios.prior_shift(rows=2000), scenarios.new_classes(rows=2000)
    assert [np.bincount(y).argmax() for y in np.split(shifting.y, shifting.changes)] == [0, 1, 2, 3]
    assert [len(set(y)) for y in np.split(growing.y, growing.changes)] == [2, 4, 6, 8]


def test_bad_arguments_are_named():
    with pytest.raises(ValueError, match="task must be"):
        scenarios.abrupt("ranking")
    with pytest.raises(ValueError, match="rows must be"):
        scenarios.abrupt("regression", rows=2)
