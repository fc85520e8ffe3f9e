"""One model over a long table of series, as a backtest."""

import numpy as np
import pandas as pd
import pytest

import onmoe
from tests.features.support import (
    DAY,
    START,
    forecaster,
    live,
    long_table,
    replayed,
    rmse,
    seasonal,
)

# `seasonal` has noise of 1, and knowing only a shop's level would leave an error of 7.


def backtest(values, delay="7d"):
    """Predictions in the shape of the values."""
    X, y = long_table(values)
    predictions = np.full(values.shape, np.nan)
    predictions[~np.isnan(values)] = forecaster(delay).replay(X, y)
    return predictions


def late_error(predictions, values):
    return np.sqrt(np.nanmean((predictions - values)[2 * len(values) // 3 :] ** 2))


@pytest.mark.parametrize(
    ("freq", "period", "steps", "delay"),
    [
        ("15min", 96, 1500, "1h"),
        ("h", 24, 600, "6h"),
        ("h", 168, 1500, "1d"),
        ("D", 7, 300, "7d"),
        ("W", 52, 312, "7d"),
        ("MS", 12, 120, "90d"),
        ("ME", 12, 120, "31d"),
        ("QS", 4, 60, "90d"),
    ],
)
def test_the_step_and_the_season_are_found(freq, period, steps, delay):
    X, y = long_table(seasonal(steps, 6, period)[1], freq)
    model = forecaster(delay)
    assert late_error(model.replay(X, y).to_numpy(), y) < 1.6
    following = pd.date_range(X.time.max(), periods=4, freq=freq)[1:]
    assert model.forecast(3).time.tolist() == following.tolist() * 6


def test_one_series_needs_no_name():
    X, y = long_table(seasonal(300, 1)[1])
    model = onmoe.MoERegressor(time="time", delay="7d", seed=1)
    assert late_error(model.replay(X[["time"]], y).to_numpy(), y) < 1.4
    assert list(model.forecast(2).columns) == ["time", "prediction"]


def test_a_second_year_is_no_worse_where_there_is_no_yearly_season():
    values = seasonal(400, 4)[1]
    assert rmse(backtest(values)[364:], values[364:]) < 1.4


def test_several_columns_name_a_series():
    X, y = long_table(seasonal(200, 12)[1])
    number = X.pop("shop").str[1:].astype(int)
    X["shop"], X["item"] = number // 4, number % 4
    model = onmoe.MoERegressor(time="time", series=["shop", "item"], delay="7d", seed=1)
    assert late_error(model.replay(X, y).to_numpy(), y) < 1.3
    assert model.forecast(1)[["shop", "item"]].equals(X[["shop", "item"]][:12])


@pytest.mark.parametrize(
    "absent",
    [np.random.default_rng(1).random((300, 12)) < 0.3, np.s_[130:180], np.s_[100:, :6]],
    ids=["three rows in ten", "seven weeks", "half of the series have ended"],
)
def test_gaps_cost_little(absent):
    values = seasonal(300, 12)[1]
    values[absent] = np.nan
    assert late_error(backtest(values), values) < 1.4


def test_a_new_series_is_learned_within_weeks_and_upsets_no_other():
    values = seasonal(300, 12)[1]
    values[:250, :4] = np.nan
    predictions = backtest(values)
    assert np.isfinite(predictions[250:]).all()
    assert rmse(predictions[285:, :4], values[285:, :4]) < 2
    assert rmse(predictions[250:, 4:], values[250:, 4:]) < 1.3


def test_rows_may_come_at_any_hour_of_their_day():
    X, y = long_table(seasonal(300, 12)[1])
    X["time"] += pd.to_timedelta(np.random.default_rng(1).integers(8 * 3600, size=len(X)), "s")
    assert late_error(forecaster().replay(X, y).to_numpy(), y) < 1.3


def test_rows_may_come_at_no_step_at_all():
    random = np.random.default_rng(1)
    days, shop = np.sort(random.uniform(0, 300, 3600)), random.integers(12, size=3600)
    y = 10 * shop + 10 * np.sin(2 * np.pi * (days / 7 + shop / 12)) + random.normal(size=3600)
    X = pd.DataFrame({"time": pd.to_datetime(START + days * DAY, unit="s"), "shop": shop})
    assert late_error(forecaster().replay(X, y).to_numpy(), y) < 3


def test_counts_that_are_mostly_zero():
    random = np.random.default_rng(1)
    week = 1 + 0.5 * np.sin(2 * np.pi * np.arange(300) / 7)
    rates = np.outer(week, random.uniform(0.02, 0.5, 40))
    counts = random.poisson(rates).astype(float)
    predictions = backtest(counts)
    assert predictions.min() >= 0
    assert late_error(predictions, counts) < 1.03 * late_error(rates, counts)
    assert predictions[150:].sum() == pytest.approx(counts[150:].sum(), rel=0.08)


def test_a_series_that_starts_with_zeros_does_not_overshoot():
    counts = np.random.default_rng(1).poisson(50, (300, 12)).astype(float)
    counts[:100, :6] = 0
    predictions = backtest(counts)
    assert predictions.max() < 2 * counts.max()
    assert late_error(predictions, counts) < 1.2 * np.sqrt(50)


def test_series_a_million_times_apart_are_each_as_good_as_ever():
    values, sizes = seasonal(300, 20)[1], np.logspace(-1, 5, 20)
    predictions = backtest(values * sizes) / sizes
    assert max(map(late_error, predictions.T, values.T)) < 1.4


def test_one_wild_value_is_soon_forgotten():
    values = seasonal(300, 6)[1]
    values[150, 0] = 1e9
    assert max(map(late_error, backtest(values).T, values.T)) < 1.5


@pytest.mark.parametrize("known", ["promotion", "price"])
def test_known_inputs_are_used(known):
    """A price means something only against the shop's own usual one."""
    random, (expected, values) = np.random.default_rng(1), seasonal(307, 20)
    promoted, rise = random.random(values.shape) < 0.15, random.normal(0, 0.1, values.shape)
    column, lift = (
        (promoted, promoted / 2)
        if known == "promotion"
        else (np.logspace(0, 2, 20) * (1 + rise), -2 * rise)
    )
    X, y = long_table(values + lift * expected)
    X[known], model, unexplained = column.ravel(), forecaster(), np.std(lift * expected)
    model.learn_many(X[:6000], y[:6000])
    assert rmse(model.predict_many(X[6000:]), y[6000:]) < 0.3 * unexplained


def test_a_classifier_learns_the_week_of_each_series():
    expected, values = seasonal(200, 20)
    X, y = long_table(values > expected.mean(axis=0))
    predictions = forecaster(kind=onmoe.MoEClassifier).replay(X, y)
    assert np.mean(predictions[2000:] == y[2000:]) > 0.94


def test_a_classifier_follows_the_state_of_each_series():
    X, y = long_table((np.random.default_rng(1).random((200, 20)) < 0.03).cumsum(axis=0) % 2)
    predictions = forecaster("1d", onmoe.MoEClassifier).replay(X, y)
    assert np.mean(predictions[2000:] == y[2000:]) > 0.95


@pytest.mark.parametrize(("delay", "horizon"), [(0, 1), ("12h", 1), ("1d", 1), ("7d", 7)])
@pytest.mark.parametrize("day", [2, 60])
def test_a_label_is_unseen_for_exactly_the_horizon(kind, delay, horizon, day):
    """So rows of one timestamp never see each other's labels, even with no delay."""
    values = seasonal(70, 10)[1]
    values = (values > 60).astype(int) if kind is onmoe.MoEClassifier else values
    changed = np.r_[values[:day], 1 - values[day:]]
    honest, other = (
        replayed(forecaster(delay, kind), *long_table(each)).reshape(values.shape)
        for each in (values, changed)
    )
    assert np.flatnonzero((honest != other).any(axis=1))[0] == day + horizon


def test_a_table_sorted_by_series_is_backtested_in_time_order():
    X, y = long_table(seasonal(100, 8)[1])
    order = np.argsort(X.shop.to_numpy(), kind="stable")
    by_series = forecaster().replay(X.iloc[order], y[order])
    assert by_series.sort_index().equals(forecaster().replay(X, y))


def test_series_may_be_served_by_id_and_labelled_a_horizon_later():
    X, y = long_table(seasonal(100, 8)[1])
    predictions = live(forecaster(), X, y, X.time + pd.Timedelta(days=7))
    np.testing.assert_array_equal(predictions, forecaster().replay(X, y))


def test_a_saved_model_goes_on_with_its_series(tmp_path):
    X, y = long_table(seasonal(100, 8)[1])
    model = forecaster()
    model.replay(X[:500], y[:500])
    model.save(tmp_path / "model")
    loaded = onmoe.load(tmp_path / "model")
    assert loaded.forecast(9).equals(model.forecast(9))
    assert loaded.replay(X[500:], y[500:]).equals(model.replay(X[500:], y[500:]))


def test_a_daily_series_takes_under_2_kb_after_a_year():
    model = forecaster()
    model.learn_many(*long_table(seasonal(400, 3)[1]))
    state = model.engine.state
    own = "all_series", "series_values", "series_states", "series_slots", "series_index"
    assert sum(state[name].nbytes for name in own) / len(state["all_series"]) < 2000
