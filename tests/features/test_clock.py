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


@pytest.mark.parametrize("row", [1, 5, 500, 1200])
@pytest.mark.parametrize("ahead", [2.9 * DAY, 4 * DAY, 29 * DAY, 100 * DAY, 5 * YEAR])
def test_one_time_that_is_wrong_but_plausible_expires_nothing(row, ahead):
    model, error = serve(X.time + ahead * (X.index == row))
    assert (model.n_expired, model.n_pending, model.n_rows) == (0, LATENESS, len(X) - LATENESS)
    assert error < 1.1 * clean_error()
    assert still_expires(model, X.time.max())


@pytest.mark.parametrize("silence", [None, "fine"])
@pytest.mark.parametrize("is_real", [False, True])
def test_a_leap_expires_at_once_but_lets_nothing_go_until_the_next_row(silence, is_real, tmp_path):
    model = onmoe.MoEClassifier(time="time", timeout="1d", timeout_label=silence, seed=1)
    for id in range(20):
        model.predict_one({"time": START + id}, id=id)
    model.predict_one({"time": START + 2 * DAY}, id="leap")
    assert not model.label(0, "fraud")
    assert (model.n_expired, model.n_pending, model.n_rows) == (20, 1, 20 * bool(silence))
    assert model.predict_one({}) is None
    model.save(tmp_path / "model")
    model = onmoe.load(tmp_path / "model")
    model.predict_one({"time": START + 20 + 2 * DAY * is_real}, id="next")
    if is_real:
        assert (model.n_expired, model.n_pending, model.n_rows) == (20, 2, 20 * bool(silence))
        assert model.predict_one({}) == silence
    else:
        assert (model.n_expired, model.n_pending, model.n_rows) == (0, 21, 1)
    assert [model.label(id, "fraud") for id in range(20)] == [False] + [not is_real] * 19
    for id in "mature", "certain":
        model.predict_one({"time": START + 3 * DAY}, id=id)
    assert (model.predict_proba_one({}).get("fraud", 0) > 0.3) != is_real


def test_a_leap_that_is_taken_back_teaches_a_new_model_nothing():
    model = onmoe.MoEClassifier(time="time", timeout="1d", timeout_label="fine", seed=1)
    for id in range(50):
        model.predict_one({"time": START + id + 2 * DAY * (id == 45)}, id=id)
    assert (model.predict_one({}), model.n_pending) == (None, 50)


def test_a_leap_that_is_taken_back_teaches_no_silence():
    models = [
        onmoe.MoEClassifier(time="time", timeout="30d", timeout_label="fine", seed=1) for _ in "ab"
    ]
    for ahead, model in zip((0, 40 * DAY), models, strict=True):
        for id in range(50):
            model.learn_one({"time": START + id}, "fraud" if id % 2 else "fine")
            model.predict_one({"time": START + id + ahead * (id == 45)}, id=id)
    assert [model.engine.state.count("core", "learned") for model in models] == [50, 50]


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


@pytest.mark.parametrize("row", [300, 1100])
@pytest.mark.parametrize("ahead", [10 * DAY, 100 * YEAR])
def test_a_replayed_row_with_a_wrong_time_keeps_its_own_label(row, ahead):
    model = onmoe.MoEClassifier(time="time", delay="1d", timeout="2d", timeout_label=False, seed=1)
    model.replay(X.assign(time=X.time + ahead * (X.index == row)), y > np.median(y))
    assert X.time.max() - X.time[row] > 2 * DAY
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


@pytest.mark.parametrize("timeout", [None, "2d"])
@pytest.mark.parametrize("gap", [10 * DAY, 100 * DAY])
@pytest.mark.parametrize("first", [300, 1100])
def test_stragglers_do_not_hasten_the_first_label_after_a_gap(first, gap, timeout):
    rows = np.arange(first + 40)
    is_later = (rows >= first) & ~np.isin(rows, [first + 1, first + 3, first + 4])
    X, y = pd.DataFrame({"time": START + HOUR * rows + gap * is_later}), np.sin(rows)
    honest, other = (
        onmoe.MoERegressor(time="time", delay="1d", timeout=timeout, seed=1).replay(X, targets)
        for targets in (y, y + 3 * np.isin(rows, [first, first + 2]))
    )
    assert list(honest[: first + 24]) == list(other[: first + 24])
    assert list(honest) != list(other)


@pytest.mark.parametrize("timeout", [None, "9d"])
def test_a_wrong_time_hastens_no_held_label(timeout):
    wrong = X.assign(time=X.time + 20 * DAY * (X.index == 1200))
    honest, other = (
        onmoe.MoERegressor(time="time", delay="7d", timeout=timeout, seed=1).replay(wrong, targets)
        for targets in (y, y + 3 * (X.index == 1190))
    )
    is_before = X.time < X.time[1190] + 7 * DAY
    assert list(honest[is_before]) == list(other[is_before])
    assert list(honest) != list(other)


def test_an_outage_does_not_make_a_later_wrong_time_believable():
    paused = X.time + 10 * DAY * (X.index >= 300)
    clean, wrong = (serve(paused + ahead * (X.index == 1200))[0] for ahead in (0, 5 * DAY))
    assert (wrong.n_expired, wrong.n_rows) == (clean.n_expired, clean.n_rows)


def test_wrong_times_close_together_keep_their_labels():
    model = onmoe.MoERegressor(time="time", delay="1d", timeout="3d", seed=1)
    model.replay(X.assign(time=X.time + 5 * DAY * X.index.isin([500, 510, 520])), y)
    assert model.n_expired == 0
