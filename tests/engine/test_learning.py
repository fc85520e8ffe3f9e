"""What the learners should be able to learn."""

import numpy as np
import pytest

import onmoe
from streams import scenarios
from tests.engine.support import dicts, error, stream, trained


@pytest.mark.parametrize("hidden", [0, 32])
def test_error_nears_the_noise(kind, hidden):
    X, y = stream(kind, 10_000)
    predictions = kind(hidden=hidden, seed=1).replay(X, y)
    assert error(kind, predictions[5000:], y[5000:]) < (0.06 if y.dtype == int else 0.34)


def test_a_sharp_rule_on_one_feature_among_many():
    X = np.random.default_rng(0).lognormal(size=(6000, 15))
    predictions = onmoe.MoEClassifier(seed=1).replay(X, X[:, 4] > 1.7)
    assert np.mean(predictions[3000:] != (X[3000:, 4] > 1.7)) < 0.01


def test_exact_amounts_in_a_mostly_zero_column():
    random = np.random.default_rng(0)
    fee = random.integers(1000, 1020, 10_000) * (random.random(10_000) < 0.15)
    predictions = onmoe.MoEClassifier(seed=1).replay(np.c_[fee, random.random(10_000)], fee % 2)
    assert np.mean((predictions != fee % 2)[5000:][fee[5000:] > 0]) < 0.15


def test_a_returning_concept_is_known_at_once():
    scenario = scenarios.recurring("regression", seed=3)
    errors = {}
    for concepts in 1, 8:
        model = onmoe.MoERegressor(concepts=concepts, seed=1)
        residuals = model.replay(scenario.X, scenario.y) - scenario.y
        errors[concepts] = np.std(
            [residuals[row + 10 : row + 100] for row in scenario.returns[-20:]]
        )
    assert errors[8] < 1.5 < 2.2 < errors[1]
    assert "concept returned" in {event.kind for event in model.summary().events}


def test_an_ancient_concept_does_not_hold_its_slot_for_ever():
    model = onmoe.MoERegressor(concepts=3, seed=1)
    X, y = stream(onmoe.MoERegressor, 3000)
    for target in y, -y, X[:, 3]:
        model.replay(X, target)
    concepts = model.engine.state["concepts"]
    oldest = concepts["last_used"].argmin()
    concepts["rows"][oldest], concepts["last_used"][oldest] = 10**8, -(10**7)
    model.replay(X, 2 * np.sin(3 * X[:, 1]))
    assert model.summary().concepts[oldest].last_used > 9000


def test_late_labels_in_runs_mislead_no_model_whether_it_is_told_the_delay_or_not():
    random = np.random.default_rng(0)
    y = np.repeat(random.integers(4, size=400), 25)
    rows = dicts(random.normal(0.8 * np.eye(4)[y]))

    def accuracy(model):
        right = 0
        for i in range(100, len(y)):
            right += model.predict_one(rows[i]) == y[i]
            model.learn_one(rows[i - 100], y[i - 100])
        return right / len(y)

    best = np.mean([max(x, key=x.get) for x in rows] == y)
    for delay in 0, 100:
        assert accuracy(onmoe.MoEClassifier(delay=delay, seed=1)) > best - 0.08


@pytest.mark.parametrize("delay", [0, 100])
@pytest.mark.parametrize("level", [0.9, 0.95])
def test_intervals_cover_in_quiet_and_in_noisy_parts(level, delay):
    X, y = stream(onmoe.MoERegressor, 20_000, noise=0)
    noisy = X[:, 3] > 0
    y += np.random.default_rng(1).normal(0, np.where(noisy, 2, 0.2))
    model = onmoe.MoERegressor(confidence_level=level, delay=delay, seed=1)
    lower, _, upper = model.replay(X, y, with_interval=True).T
    covered = (lower <= y) & (y <= upper)
    assert covered.mean() == pytest.approx(level, abs=0.015)
    for part in noisy, ~noisy:
        assert covered[10_000:][part[10_000:]].mean() == pytest.approx(level, abs=0.04)
    model.learn_many(X[:10], y[:10])  # which makes `predict_one` order-blind too
    interval = model.predict_one(dicts(X)[0], with_interval=True)
    lower, _, upper = model.predict_many(X[:1], with_interval=True)[0]
    assert [interval.lower, interval.upper] == pytest.approx([lower, upper])


def test_intervals_still_cover_once_learning_stops():
    coverages = []
    for seed in range(8):
        X, y = stream(onmoe.MoERegressor, 9000, seed=seed)
        model = onmoe.MoERegressor(confidence_level=0.9, seed=seed)
        model.learn_many(X[:5000], y[:5000])
        lower, _, upper = model.predict_many(X[5000:], with_interval=True).T
        coverages.append(np.mean((lower <= y[5000:]) & (y[5000:] <= upper)))
    assert np.abs(np.array(coverages) - 0.9).mean() < 0.025


def test_intervals_cover_when_late_labels_are_autocorrelated():
    X, y = stream(onmoe.MoERegressor, 15_000)
    y += np.convolve(np.random.default_rng(1).normal(size=len(y)), 0.9 ** np.arange(60), "same")
    model = onmoe.MoERegressor(confidence_level=0.9, delay=48, seed=1)
    lower, _, upper = model.replay(X, y, with_interval=True).T
    assert np.mean((lower <= y) & (y <= upper)) == pytest.approx(0.9, abs=0.025)


def test_explanations_use_the_users_names_and_units():
    random, model = np.random.default_rng(0), onmoe.MoERegressor(seed=1)
    rows = [
        {
            "area": random.uniform(40, 200),
            "town": random.choice(["Oslo", '<b>\\N"']),
            "luck": random.random(),
        }
        for _ in range(4000)
    ]
    model.learn_many(rows, [1000 * x["area"] + 20_000 * (x["town"] == "Oslo") for x in rows])
    lines = model.debug_one({"area": 170.0, "town": "Oslo", "luck": 0.9}).splitlines()
    name, _, effect = lines[-3].split()
    assert (name, float(effect)) == ("area", pytest.approx(50_000, rel=0.1))
    assert sum("root" in line for line in lines) == 3

    summary = model.summary()
    dim = [axis.title for axis in summary.axes].index("area")
    mean = sum(expert.use * summary.axes[dim].value(expert.mean[dim]) for expert in summary.experts)
    assert mean == pytest.approx(120, abs=5)
    drawing = model.draw().source
    assert drawing.count("expert ") == 16
    assert r"town=<b>\\N\"" in drawing


def test_a_fast_model_explains_itself(kind):
    model = trained(kind, experts=0, memory=0)
    assert "tracker" in model.debug_one({0: 1.0})
    assert model.summary().tree is None


def test_a_region_does_not_list_the_categories_that_it_lacks():
    random, model = np.random.default_rng(0), onmoe.MoERegressor(seed=1)
    towns = random.integers(20, size=6000)
    rows = [{"town": f"t{town}", "size": random.normal()} for town in towns]
    model.learn_many(rows, towns + random.normal(size=6000))
    traits = [trait for expert in model.summary().experts for trait in expert.region]
    assert any(trait.startswith("town=") for trait in traits)
    assert sum(trait.startswith("not ") for trait in traits) < len(traits) / 10
