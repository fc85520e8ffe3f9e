"""What drives a model, in the user's own names."""

import re

import numpy as np
import pandas as pd
import pytest

import onmoe
from tests.features.support import DAY, HOUR, START, forecaster, long_table, payments, seasonal

EFFECTS = ["price", ("sensor", 1), "town", "dose"]  # from the largest; their units say otherwise


def trained(kind, rows=4000):
    random, model = np.random.default_rng(0), kind(seed=1)
    X = pd.DataFrame(
        {
            "idle": random.normal(0, 1e6, rows),
            "dose": random.normal(0, 1e-3, rows),
            "town": random.choice(["ash", "elm"], rows),
            ("sensor", 1): random.normal(size=rows),
            "price": random.normal(100, 10, rows),
            "when": pd.to_datetime(START + random.uniform(0, 90 * DAY, rows), unit="s"),
        }
    )
    y = 0.4 * (X.price - 100) - 2 * X["sensor", 1] + 2.4 * (X.town == "ash") + 500 * X.dose
    y += random.normal(0, 0.2, rows)
    model.learn_many(X, y > 0 if kind is onmoe.MoEClassifier else y)
    return model, X


def test_importances_rank_known_effects(kind):
    model, X = trained(kind)
    importances = model.summary().importances
    assert list(importances)[:4] == EFFECTS
    assert set(importances) == set(X.columns)
    assert sum(importances.values()) == pytest.approx(1)
    assert max(importances["idle"], importances["when"]) < 0.03


def test_effects_are_in_the_targets_units():
    model, X = trained(onmoe.MoERegressor)
    x = X.iloc[0].to_dict() | {"price": 110, ("sensor", 1): 1, "town": "ash", "dose": 1e-3}
    effects = model.explain_one(x)
    assert list(effects)[:4] == EFFECTS
    known = {"price": 4, ("sensor", 1): -2, "dose": 0.5, "idle": 0, "when": 0}
    assert {name: effects[name] for name in known} == pytest.approx(known, abs=0.2)
    assert effects["town"] > 0 > model.explain_one(x | {"town": "elm"})["town"]


def test_a_classifiers_effects_are_for_the_predicted_label():
    model, X = trained(onmoe.MoEClassifier)
    x = X.iloc[0].to_dict() | {"price": 84, ("sensor", 1): -1, "town": "ash", "dose": 0}
    effects = model.explain_one(x)
    assert not model.predict_one(x)
    assert next(iter(effects)) == "price"
    assert effects["price"] > 0.5 > 0 > effects["sensor", 1]


def test_histories_are_credited_to_their_column():
    X, y = payments(onmoe.MoERegressor, 4000, customers=400)
    model = onmoe.MoERegressor(time="time", seed=1)
    model.replay(X, y)
    importances = model.summary().importances
    assert set(importances) <= set(X.columns) >= set(model.explain_one(X.iloc[-1].to_dict()))
    assert [importances["customer"], importances["amount"]] == pytest.approx([0.5, 0.5], abs=0.12)


def test_lags_are_credited_to_the_series():
    X, y = long_table(seasonal(200, 10)[1])
    X["promotion"], X["idle"] = np.random.default_rng(1).random((2, len(X))) < 0.2
    model = forecaster()
    model.learn_many(X[:-10], (y + 15 * X.promotion)[:-10])
    assert list(model.summary().importances)[:2] == ["shop", "promotion"]
    effects = model.explain_one(X.iloc[-1].to_dict() | {"promotion": True})
    assert set(effects) <= set(X.columns)
    assert effects["promotion"] == pytest.approx(15 * 0.8, rel=0.3)


def test_regions_read_as_a_person_would_say_them():
    random, model = np.random.default_rng(0), onmoe.MoERegressor(seed=1)
    when = pd.Series(pd.to_datetime(START + random.integers(9000, size=4000) * HOUR, unit="s"))
    X = pd.DataFrame({"when": when, "rooms": random.integers(1, 6, 4000)})
    X["price"] = random.normal(250_000, 40_000, 4000)
    model.learn_many(X, when.dt.hour + 15 * (when.dt.day_of_week > 4) + 4 * X.rooms + X.price / 7e3)
    ends = {
        "when (weekday)": r"[A-Z][a-z]+day",
        "when (hour)": r"\d\d:\d\d",
        "when (season)": r"\d\d? [A-Z][a-z]{2}",
        "rooms": r"[1-5]",
        "price": r"\d{2,3},\d{3}",
    }
    phrases = [phrase for expert in model.summary().experts for phrase in expert.region]
    matched = [
        name
        for phrase in phrases
        for name, end in ends.items()
        if re.fullmatch(rf"{re.escape(name)} ({end})( to (?!\1$){end})?", phrase)
    ]
    assert len(matched) == len(phrases), phrases
    assert set(matched) >= {"when (weekday)", "when (hour)", "rooms", "price"}
