"""Quantiles at any level, for plain regression and for series."""

import functools

import numpy as np
import pytest

import onmoe
from tests.features.support import forecaster, long_table, seasonal

LEVELS = [0.01, 0.1, 0.5, 0.9, 0.99]
TARGETS = {
    "even": lambda a, random: a + random.normal(size=len(a)),
    "long above": lambda a, random: 3 * a + random.exponential(size=len(a)),
    "long below": lambda a, random: 3 * a - random.exponential(size=len(a)),
    "positive": lambda a, random: random.lognormal(2 * a),
    "uneven noise": lambda a, random: random.normal(0, 1.1 + a),
    "counts": lambda a, random: random.poisson(np.exp(2 * a - 1)),
}


@functools.cache
def backtest(target):
    """A model, and the telling feature, targets and quantiles of its later rows."""
    random, model = np.random.default_rng(1), onmoe.MoERegressor(seed=1)
    X = random.uniform(-1, 1, (8000, 2))
    y = TARGETS[target](X[:, 0], random)
    return model, X[3000:, 0], y[3000:, None], model.replay(X, y, quantiles=LEVELS)[3000:]


@pytest.mark.parametrize("target", TARGETS)
def test_quantiles_cover_and_never_cross(target):
    model, _, y, quantiles = backtest(target)
    # With ties, a level lies between the share below its quantile and the share up to it.
    assert ((y < quantiles).mean(axis=0) < np.add(LEVELS, 0.02)).all()
    assert ((y <= quantiles).mean(axis=0) > np.subtract(LEVELS, 0.02)).all()
    assert (np.diff(quantiles) >= 0).all()
    far = np.random.default_rng(0).normal(0, 30, (100, 2))
    assert (np.diff(model.predict_many(far, quantiles=np.linspace(0.001, 0.999, 99))) >= 0).all()


@pytest.mark.parametrize(
    ("target", "skew"), [("even", 1), ("long above", 2.7), ("long below", 0.37)]
)
def test_quantiles_follow_skew(target, skew):
    below, above = np.diff(backtest(target)[3][:, 1:4]).mean(axis=0)
    assert above / below == pytest.approx(skew, rel=0.3)


def test_quantiles_follow_the_noise_of_each_region():
    _, a, y, quantiles = backtest("uneven noise")
    inside = (quantiles[:, 1] < y[:, 0]) & (y[:, 0] < quantiles[:, 3])
    assert [inside[a < -0.5].mean(), inside[a > 0.5].mean()] == pytest.approx([0.8, 0.8], abs=0.06)


@pytest.mark.parametrize("target", ["positive", "counts"])
def test_a_target_that_was_never_negative_gets_no_negative_bound(target):
    model, _, _, quantiles = backtest(target)
    assert quantiles.min() >= 0
    assert model.predict_one({0: -5, 1: 0}, with_interval=True).lower >= 0


def test_an_interval_is_two_quantiles_and_so_is_not_symmetric():
    model, x = backtest("long above")[0], {0: 0.2, 1: 0.0}
    interval, mean = model.predict_one(x, with_interval=True), model.predict_one(x)
    quantiles = model.predict_one(x, quantiles=[0.975, 0.025])
    assert quantiles == pytest.approx({0.025: interval.lower, 0.975: interval.upper})
    assert interval.upper - mean > 1.5 * (mean - interval.lower)


def test_quantiles_cover_the_smallest_and_the_largest_series():
    values, levels = seasonal(300, 100)[1] * np.logspace(-1, 5, 100), [0.1, 0.5, 0.9]
    model = forecaster()
    table = model.replay(*long_table(values), quantiles=levels)
    assert list(table.columns) == list(model.forecast(1, quantiles=levels).columns[2:]) == levels
    is_below = (values[..., None] <= table.to_numpy().reshape(300, 100, 3))[60:]
    for shops in np.s_[:], np.s_[:10], np.s_[-10:]:
        assert is_below[:, shops].mean(axis=(0, 1)) == pytest.approx(levels, abs=0.03)


@pytest.mark.parametrize("levels", [[], [0], [1], [0.5, 0.5], [np.nan], ["low"], 0.5])
def test_levels_that_make_no_sense_are_refused(levels):
    with pytest.raises((TypeError, ValueError), match="quantile"):
        onmoe.MoERegressor().predict_one({}, quantiles=levels)


def test_no_interval_balloons_when_the_year_comes_round():
    X, y = long_table(seasonal(800, 3)[1])
    bounds = forecaster().replay(X, y, quantiles=[0.1, 0.9]).to_numpy()[600:]
    assert np.diff(bounds).max() < 5 * np.median(np.diff(bounds))
