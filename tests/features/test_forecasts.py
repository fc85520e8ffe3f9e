"""The steps after the last row: `forecast`, and `predict_many` of future rows."""

import numpy as np
import pandas as pd
import pytest

import onmoe
from tests.features.support import START, forecaster, long_table, rmse, seasonal


def by_lead(model, steps):
    """The forecast and the interval's bounds, each with a row a lead and a column a series."""
    table = model.forecast(steps, with_interval=True)
    return [table[name].to_numpy().reshape(-1, steps).T for name in table.columns[-3:]]


def in_calls(column):
    def learn(model, X, y):
        for _, rows in X.groupby(column):
            model.learn_many(rows, y[rows.index])

    return learn


def sorted_by_series(model, X, y):
    order = np.argsort(X.shop.to_numpy(), kind="stable")
    model.learn_many(X.iloc[order], y[order])


def backfilled(model, X, y):
    for rows in np.split(np.arange(len(y)), 2)[::-1]:
        model.learn_many(X.iloc[rows], y[rows])


def row_by_row(model, X, y):
    for x, target in zip(X.to_dict("records"), y, strict=True):
        model.learn_one(x, target)


ROUTES = {
    "in time order": onmoe.MoERegressor.learn_many,
    "sorted by series": sorted_by_series,
    "a call a series": in_calls("shop"),
    "a call a day": in_calls("time"),
    "the past filled in later": backfilled,
    "every row twice": lambda model, X, y: model.learn_many(pd.concat([X, X]), np.r_[y, y]),
    "row by row": row_by_row,
    "replay": onmoe.MoERegressor.replay,
}


@pytest.mark.parametrize("route", ROUTES)
def test_every_way_to_learn_the_history_serves_next_week(route):
    X, y = long_table(seasonal(157, 12)[1])
    model, future = forecaster(), X[1800:]
    ROUTES[route](model, X[:1800], y[:1800])
    predictions = model.predict_many(future)
    assert rmse(predictions, y[1800:]) < 1.6
    np.testing.assert_array_equal(future.merge(model.forecast(7)).prediction, predictions)


def test_nearer_leads_are_better_and_surer():
    """In a random walk the last value is the best forecast, and its error grows with the lead."""
    walks = 500 + np.random.default_rng(1).normal(size=(150, 100)).cumsum(axis=0)
    model, truth = forecaster(), walks[120:]
    model.learn_many(*long_table(walks[:120]))
    lower, forecast, upper = by_lead(model, 30)
    for lead in 0, 3, 6, 29:
        assert rmse(forecast[lead], truth[lead]) < 1.2 * rmse(walks[119], truth[lead])
    assert np.mean((lower < truth) & (truth < upper)) > 0.85
    assert (np.diff((upper - lower).mean(axis=1)[[0, 3, 6, 29]]) > 0).all()


@pytest.mark.parametrize("route", ["learn_many", "replay"])
@pytest.mark.parametrize("series", [None, "shop"])
def test_a_straight_line_is_continued(route, series):
    line = 100 + 2.0 * np.arange(160)[:, None]
    model = onmoe.MoERegressor(time="time", series=series, delay="7d", seed=1)
    getattr(model, route)(*long_table(line[:100]))
    np.testing.assert_allclose(by_lead(model, 60)[1], line[100:], rtol=0.002)


@pytest.mark.parametrize("route", ["learn_many", "replay"])
def test_trend_and_season_go_on_past_the_horizon_with_wider_intervals(route):
    rise = 0.5 * np.arange(260)[:, None]
    expected, values = (each + rise for each in seasonal(260, 8))
    model = forecaster()
    getattr(model, route)(*long_table(values[:200]))
    lower, forecast, upper = by_lead(model, 60)
    # Losing the season would cost 7, and losing the trend 28.
    assert rmse(forecast[-7:], expected[-7:]) < 3.5
    assert (upper - lower)[-7:].mean() > 1.5 * (upper - lower)[:7].mean()
    assert np.mean((lower < values[200:]) & (values[200:] < upper)) > 0.85


def test_one_series_with_no_delay_keeps_most_of_its_trend_sixty_steps_ahead():
    expected, values = (each + 0.5 * np.arange(260)[:, None] for each in seasonal(260, 1))
    X, y = long_table(values[:200])
    model = onmoe.MoERegressor(time="time", seed=1)
    model.learn_many(X[["time"]], y)
    assert rmse(by_lead(model, 60)[1][-7:], expected[-7:]) < 10  # of a rise of 28


@pytest.mark.parametrize(
    ("freq", "period", "steps", "delay"),
    [
        ("h", 24, 600, "1h"),
        ("W", 52, 312, "7d"),
        ("D", 10, 300, "3d"),
        ("5min", 288, 1440, "5min"),
        ("min", 1440, 4320, "1h"),
    ],
)
def test_a_season_much_longer_than_the_horizon_goes_on(freq, period, steps, delay):
    expected, values = seasonal(steps + period, 6, period)
    model = forecaster(delay)
    model.learn_many(*long_table(values[:steps], freq))
    assert rmse(by_lead(model, period)[1], expected[steps:]) < 2.5


def test_next_weeks_total_of_small_counts():
    random, misses = np.random.default_rng(0), []
    rates = np.outer(1 + 0.5 * np.sin(2 * np.pi * np.arange(140) / 7), random.lognormal(0, 1, 100))
    X, y = long_table(random.poisson(rates))
    model = forecaster()
    model.learn_many(X[:7000], y[:7000])
    for week in np.split(np.arange(7000, 14_000), 10):
        forecast = model.forecast(7).prediction
        assert forecast.min() >= 0
        misses.append(abs(forecast.sum() / y[week].sum() - 1))
        model.learn_many(X.iloc[week], y[week])
    assert np.mean(misses) < 0.08


@pytest.mark.parametrize(
    "spell",
    [
        lambda time: time.dt.date,
        lambda time: time.dt.strftime("%Y-%m-%d"),
        lambda time: time.dt.tz_localize("Europe/Berlin"),
        lambda time: (time - pd.Timestamp(0)).dt.total_seconds(),
    ],
    ids=["dates", "text", "a zone with summer time", "seconds"],
)
def test_a_forecast_can_be_asked_again_as_rows(spell):
    expected, values = seasonal(107, 4)
    X, y = long_table(values[:100])
    model = forecaster()
    model.learn_many(X.assign(time=spell(X.time)), y)
    table = model.forecast(7)
    assert rmse(table.prediction, expected[100:].T.ravel()) < 1
    assert model.predict_many(table[["shop", "time"]]).equals(table.prediction)


@pytest.mark.parametrize(("offset", "unit"), [(0, 1e-9), (0, 1e9), (-60, 1), (1e5, 1)])
def test_the_targets_units_do_not_matter(offset, unit):
    expected, values = seasonal(107, 6)
    model = forecaster()
    model.learn_many(*long_table(offset + unit * values[:100]))
    assert rmse((by_lead(model, 7)[1] - offset) / unit, expected[100:]) < 1.5


@pytest.mark.parametrize(("freq", "rows", "delay"), [("B", 103, "7d"), ("bh", 403, "1d")])
def test_business_times_are_forecast_and_no_others(freq, rows, delay):
    X, y = long_table(seasonal(rows + 20, 3, period=5)[1], freq)
    model = forecaster(delay)
    model.learn_many(X[: 3 * rows], y[: 3 * rows])
    assert list(model.forecast(20).query("shop == 's1'").time) == list(X.time[3 * rows :: 3])


@pytest.mark.parametrize("seed", range(5))
def test_random_gaps_close_no_weekday(seed):
    values = seasonal(20, 1)[1]
    values[3:][np.random.default_rng(seed).random(17) < 0.5] = np.nan
    model = forecaster()
    model.learn_many(*long_table(values))
    assert set(model.forecast(14).time.diff()[1:]) == {pd.Timedelta("1D")}


def test_an_ended_series_is_forecast_from_its_own_end():
    values = seasonal(60, 2)[1]
    values[30:, 0] = np.nan
    X, y = long_table(values)
    model = forecaster()
    model.learn_many(X, y)
    following = X.groupby("shop").time.max() + pd.Timedelta(days=1)
    assert model.forecast(1).time.tolist() == following.tolist()


def test_a_forecast_that_cannot_be_made_says_why():
    crowded = onmoe.MoERegressor(time="time")
    crowded.learn_many(pd.DataFrame({"time": START + np.arange(300) // 10}), np.arange(300.0))
    for model, steps, reason in [
        (onmoe.MoERegressor(), 3, "needs a model with time="),
        (crowded, 3, "name their series"),
        (forecaster(), 0, "at least 1"),
    ]:
        with pytest.raises(ValueError, match=reason):
            model.forecast(steps)
