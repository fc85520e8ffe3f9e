"""The rate of a label that comes early, while silence takes a long time-out."""

import numpy as np
import pandas as pd
import pytest

import onmoe
from onmoe.core.events import nowcast
from tests.features.support import DAY, START

ROWS, DAYS = 60_000, 100


def stream(waits, rise=0.0, log_odds=-3.0):
    """The log odds rise on day 60."""
    random = np.random.default_rng(0)
    days, amount = np.sort(random.uniform(0, DAYS, ROWS)), random.normal(size=ROWS)
    chances = 1 / (1 + np.exp(-log_odds - amount - rise * (days > 60)))
    X, y = pd.DataFrame({"time": START + days * DAY, "sum": amount}), random.random(ROWS) < chances
    return X, y, X.time.where(y) + waits(random) * DAY, days, chances


def new_model():
    return onmoe.MoEClassifier(time="time", timeout="30d", timeout_label=False, seed=1)


def long_tail(random):
    return random.lognormal(0.5, 1, ROWS)


def two_groups(random):
    return random.choice([0.05, 20], ROWS)


@pytest.mark.parametrize(
    ("waits", "rise", "log_odds", "starts"),
    [
        (long_tail, 1, -3, [35, 45, 65, 75]),
        (long_tail, -1, -2, [35, 45, 65, 75]),
        (two_groups, 0, -3, range(25, 90, 10)),
        (two_groups, 0, -1, range(25, 90, 10)),
    ],
)
def test_the_rate_is_right_as_soon_as_labels_show_it(waits, rise, log_odds, starts):
    X, y, label_time, days, chances = stream(waits, rise, log_odds)
    predicted = new_model().replay_proba(X, y, label_time=label_time)[True]
    for start in starts:
        span = (days > start) & (days < start + 10)
        assert predicted[span].mean() == pytest.approx(chances[span].mean(), rel=0.2)


def test_members_learn_the_labels_that_belie_a_presumed_silence():
    """Large sums are reported late, so only those labels show that they are risky."""
    X, y, _, days, _ = stream(long_tail)
    label_time = X.time.where(y) + DAY * np.where(X["sum"] > 1, 20, 0.05)
    predicted = new_model().replay_proba(X, y, label_time=label_time)[True]
    span = (days > 30) & (days < 40)
    assert predicted[span & (X["sum"] > 1)].mean() > 2 * predicted[span & (X["sum"] < 0)].mean()


def test_weights_keep_their_meaning():
    X, y, label_time, days, chances = stream(long_tail)
    weights = np.where(y, 4.0, 1.0)
    predicted = new_model().replay_proba(X, y, w=weights, label_time=label_time)[True]
    weighted = (4 * chances / (1 + 3 * chances))[days > 70]
    assert predicted[days > 70].mean() == pytest.approx(weighted.mean(), rel=0.2)


def test_the_ladder_finds_the_distribution_of_the_waits():
    X, y, label_time, *_ = stream(lambda random: random.uniform(0, 15, ROWS), log_odds=0)
    model = new_model()
    model.replay(X, y, label_time=label_time)
    # An event lies half a cohort's width, on average, before the end of its own.
    ages = (np.arange(nowcast.COHORTS) + 0.5) * 30 / nowcast.COHORTS
    expected = (ages / 15).clip(0, 1)
    np.testing.assert_allclose(model.engine.state["completeness"], expected, atol=0.02)
