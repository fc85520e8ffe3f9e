"""A clock that steps back, jumps or is absurd for one row."""

import functools

import numpy as np
import pandas as pd
import pytest

import onmoe
from tests.features.support import DAY, HOUR, START, payments, rmse

X, y = payments(onmoe.MoERegressor, 1500)
YEAR, LATENESS = 365 * DAY, 24


def serve(times):
    """The model and its late error, when each label comes some rows after its event."""
    model, predictions = onmoe.MoERegressor(time="time", timeout="3d", seed=1), []
    for id, x in enumerate(X.assign(time=times).to_dict("records")):
        if id >= LATENESS:
            model.label(id - LATENESS, y[id - LATENESS])
        predictions.append(model.predict_one(x, id=id))
    return model, rmse(predictions[1000:], y[1000:])


@functools.cache
def clean_error():
    return serve(X.time)[1]


def still_expires(model, time):
    for days in range(1, 6):
        model.predict_one({"time": time + days * DAY}, id=f"day {days}")
    return model.n_pending <= 3


@pytest.mark.parametrize(
    ("row", "time"),
    [(500, START + 100 * YEAR), (500, START * 1000), (500, 1e300), (500, 0), (0, START * 1000)],
    ids=["a century on", "milliseconds", "huge", "zero", "milliseconds at first"],
)
def test_one_absurd_time_expires_nothing_and_teaches_nothing_false(row, time):
    model, error = serve(X.time.mask(X.index == row, time))
    assert (model.n_expired, model.n_pending) == (0, LATENESS)
    assert error < 1.1 * clean_error()
    assert still_expires(model, X.time.max())


@pytest.mark.parametrize(
    ("row", "ahead"), [(5, 5 * YEAR), (500, 100 * DAY), (1200, 29 * DAY), (1200, 4 * DAY)]
)
def test_one_time_that_is_wrong_but_plausible_expires_nothing(row, ahead):
    model, error = serve(X.time + ahead * (X.index == row))
    assert (model.n_expired, model.n_pending) == (0, LATENESS)
    assert error < 1.1 * clean_error()
    assert still_expires(model, X.time.max())


@pytest.mark.parametrize("back", [HOUR, 10 * DAY], ids=["an hour", "ten days"])
def test_a_clock_that_steps_back_loses_no_event(back):
    times = X.time - back * (X.index >= 500)
    model, error = serve(times)
    assert (model.n_expired, model.n_pending) == (0, LATENESS)
    assert error < 1.1 * clean_error()
    assert still_expires(model, times.iloc[-1])


def test_a_clock_that_is_reset_for_good_is_followed():
    times = X.time - 10 * YEAR * (X.index >= 200)
    model, error = serve(times)
    assert model.n_expired == 0
    assert error < 1.3 * clean_error()
    assert still_expires(model, times.iloc[-1])


def test_a_real_pause_expires_what_waited():
    model, error = serve(X.time + YEAR * (X.index >= 500))
    assert LATENESS - 2 <= model.n_expired <= LATENESS
    assert error < 1.1 * clean_error()


def test_a_stream_that_slows_down_for_good_is_followed():
    times = np.where(X.index < 1200, X.time, X.time[1200] + 4 * DAY * (X.index - 1199))
    model, _ = serve(times)
    assert model.n_pending == 1


@pytest.mark.parametrize("ahead", [10 * DAY, 100 * YEAR])
def test_a_replayed_row_with_a_wrong_time_keeps_its_own_label(ahead):
    model = onmoe.MoEClassifier(time="time", delay="1d", timeout="2d", timeout_label=False, seed=1)
    model.replay(X.assign(time=X.time + ahead * (X.index == 1100)), y > np.median(y))
    assert X.time.max() - X.time[1100] > 2 * DAY
    assert model.n_expired == 0


@pytest.mark.parametrize("x", [{"a": 1}, {"time": np.nan}, {"time": "soon"}])
def test_a_first_event_without_a_time_is_refused_by_name(x):
    model = onmoe.MoERegressor(time="time")
    with pytest.raises(ValueError, match="'time'"):
        model.predict_one(x, id=1)
    assert model.n_pending == 0


@pytest.mark.parametrize("series", [None, "shop"])
def test_the_first_label_after_a_long_gap_waits_out_its_delay(series):
    days = np.r_[0:40, 140:143].repeat(5)
    X = pd.DataFrame({"time": pd.to_datetime(days, unit="D"), "shop": np.tile(list("abcde"), 43)})
    y, first = np.random.default_rng(0).normal(size=len(X)), 200
    tampered = np.where(np.arange(len(y)) == first, y + 3, y)
    honest, other = (
        onmoe.MoERegressor(time="time", series=series, delay="1d", seed=1).replay(X, targets)
        for targets in (y, tampered)
    )
    assert list(honest[: first + 5]) == list(other[: first + 5])
    assert list(honest) != list(other)
