"""Alarms that name what changed and when, and silence when nothing did."""

import numpy as np
import pandas as pd
import pytest

import onmoe
from tests.features.support import START

ROWS, CHANGE = 7000, 5000
IS_LATE = np.arange(ROWS) >= CHANGE


def inputs(rows):
    random = np.random.default_rng(0)
    towns = random.choice(5, rows, p=[0.5, 0.3, 0.15, 0.04, 0.01])
    return pd.DataFrame(
        {
            "a": random.normal(size=rows),
            "b": random.normal(size=rows),
            "idle": random.lognormal(size=rows),
            "refund": random.exponential(50, rows) * (random.random(rows) < 0.03),
            "town": pd.Categorical.from_codes(towns, list("vwxyz")),
            "flag": random.random(rows) < 0.01,
        }
    )


def summary_after(model, X, slope=1.0):
    noise = np.random.default_rng(1).normal(0, 0.3, len(X))
    y = slope * X.a + X.b.fillna(0) + 0.5 * (X.town == "v") + noise
    model.learn_many(X, y > 0 if isinstance(model, onmoe.MoEClassifier) else y)
    return model.summary()


def alarms(summary):
    return [event for event in summary.events if event.kind.endswith("changed")]


CHANGES = {
    "a": lambda X: X.a + 1,
    "idle": lambda X: X.idle * 3,
    "town": lambda X: X.town.mask(X.index % 2 == 0, "z"),
    "refund": lambda X: X.refund + 50 * (X.index % 3 == 0),
    "b": lambda X: np.nan,
}


@pytest.mark.parametrize("column", CHANGES)
def test_a_change_of_inputs_is_named_and_dated(kind, column):
    X = inputs(ROWS)
    X[column] = X[column].mask(IS_LATE, CHANGES[column](X))
    summary = summary_after(kind(seed=1), X)
    [alarm] = alarms(summary)
    assert (alarm.kind, alarm.subject) == ("inputs changed", column)
    assert alarm.row == pytest.approx(CHANGE, abs=400)
    (first, most), (_, second) = list(summary.drift.items())[:2]
    assert first == column
    assert most > 2 * second


@pytest.mark.parametrize("seed", range(5))
def test_a_reversed_relation_is_dated_and_blames_no_input(kind, seed):
    summary = summary_after(kind(seed=seed), inputs(ROWS), np.where(IS_LATE, -1, 1))
    [alarm] = alarms(summary)
    assert alarm.kind == "relation changed"
    assert alarm.row == pytest.approx(CHANGE, abs=400)
    assert max(summary.drift.values()) < 0.12


def test_an_alarm_has_the_streams_own_time(kind):
    X = inputs(ROWS)
    X["time"] = pd.to_datetime(
        START + np.random.default_rng(2).exponential(60, ROWS).cumsum(), unit="s"
    )
    X["a"] += IS_LATE
    [alarm] = alarms(summary_after(kind(time="time", seed=1), X))
    assert alarm.subject == "a"
    assert abs(alarm.time - X.time[CHANGE]) < pd.Timedelta(minutes=400)


def test_a_stable_million_rows_raise_no_alarm_and_do_not_crowd_the_log(kind):
    model = kind(seed=1)
    summary = summary_after(model, inputs(1_000_000))
    assert alarms(summary) == []
    assert summary.events[0].row < 1000  # nothing has been pushed out
    assert len(summary.events) <= model.experts + model.concepts
    assert max(summary.drift.values()) < 0.12


@pytest.mark.parametrize("noise", ["uneven", "heavy-tailed"])
def test_large_errors_that_are_usual_breed_few_concepts(noise):
    random, model = np.random.default_rng(0), onmoe.MoERegressor(seed=1)
    X = random.normal(size=(150_000, 2))
    uneven = np.exp(X[:, 1]) * random.normal(size=len(X))
    model.learn_many(X, X[:, 0] + (uneven if noise == "uneven" else random.standard_t(2.5, len(X))))
    summary = model.summary()
    assert alarms(summary) == []
    assert sum(event.kind.startswith("concept") for event in summary.events) < 10


def test_concepts_that_keep_returning_do_not_push_an_alarm_out_of_the_log():
    X, model = inputs(200_000), onmoe.MoERegressor(seed=1)
    X["idle"] *= np.where(X.index >= CHANGE, 3, 1)
    is_reversed = (X.index > 2 * CHANGE) & (X.index // 500 % 2 == 0)
    summary = summary_after(model, X, np.where(is_reversed, -1, 1))
    assert len(summary.events) == 64
    assert summary.events[-1].row > 190_000
    assert [event.subject for event in summary.events if event.kind == "inputs changed"] == ["idle"]
