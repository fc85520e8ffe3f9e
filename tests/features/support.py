"""Generated events and series, and the measures that the tests of features share."""

import numpy as np
import pandas as pd

import onmoe

HOUR, DAY = 3600.0, 86_400.0
START = 1_704_067_200.0  # Monday 1 January 2024, in seconds


def payments(kind, rows=2000, seed=0, customers=60):
    """Events an hour or so apart, whose outcome depends on an amount and on the customer."""
    random = np.random.default_rng(seed)
    customer, amount = random.integers(customers, size=rows), random.normal(size=rows)
    X = pd.DataFrame(
        {
            "time": START + random.exponential(HOUR, rows).cumsum().round(),
            "customer": [f"c{number}" for number in customer],
            "amount": amount,
        }
    )
    y = amount + random.normal(size=customers)[customer] + 0.3 * random.normal(size=rows)
    return X, (y > 0).astype(int) if kind is onmoe.MoEClassifier else y


def waits(X, mean=DAY, seed=0):
    """Times at which the labels arrive, out of order and never at an event's own time."""
    return X.time.to_numpy() + np.random.default_rng(seed).exponential(mean, len(X)).round() + 0.5


def replayed(model, X, y, **given):
    """A regressor's predictions, or a classifier's probabilities of the label 1."""
    if isinstance(model, onmoe.MoEClassifier):
        return model.replay_proba(X, y, **given)[1].to_numpy()
    return model.replay(X, y, **given).to_numpy()


def answer(model, x, id=None):
    """As `replayed`, for one row."""
    if isinstance(model, onmoe.MoEClassifier):
        return model.predict_proba_one(x, id=id).get(1, 0.0)
    return model.predict_one(x, id=id)


def answers(model, X, ids=None):
    """As `replayed`, for rows that are only predicted."""
    if isinstance(model, onmoe.MoEClassifier):
        return model.predict_proba_many(X, ids=ids)[1].to_numpy()
    return model.predict_many(X, ids=ids).to_numpy()


def live(model, X, y, label_time):
    """Predict each row under an id, having first given the labels that have arrived by its time."""
    arrivals, predictions = list(np.argsort(label_time, kind="stable")[::-1]), []
    for id, x in enumerate(X.to_dict("records")):
        while arrivals and arrivals[-1] < id and label_time[arrivals[-1]] <= x["time"]:
            arrived = arrivals.pop()
            model.label(int(arrived), y[arrived])
        predictions.append(answer(model, x, id))
    return np.array(predictions)


def long_table(values, freq="D", start="2022-01-03"):
    """Rows in time order from a matrix with a column for each shop. NaN stands for no row."""
    steps, shops = np.shape(values)
    X = pd.DataFrame(
        {
            "time": pd.date_range(start, periods=steps, freq=freq).repeat(shops),
            "shop": np.tile([f"s{number}" for number in range(shops)], steps),
        }
    )
    y = np.ravel(values)
    return X[~np.isnan(y)].reset_index(drop=True), y[~np.isnan(y)]


def seasonal(steps, shops, period=7, seed=0, noise=1.0):
    """Matrices of the expected and the noisy values of shops with their own levels and seasons."""
    random = np.random.default_rng(seed)
    angles = 2 * np.pi * (np.arange(steps)[:, None] / period + random.random(shops))
    expected = random.uniform(30, 90, shops) + 10 * np.sin(angles)
    return expected, expected + noise * random.normal(size=expected.shape)


def forecaster(delay="7d", kind=onmoe.MoERegressor):
    return kind(time="time", series="shop", delay=delay, seed=1)


def rmse(predictions, y):
    return np.sqrt(np.mean((np.asarray(predictions) - np.asarray(y)) ** 2))
