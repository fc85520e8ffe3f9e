"""Labels that come late, out of order, by id, or never."""

import numpy as np
import pandas as pd
import pytest
from river import stream

import onmoe
from tests.features.support import (
    DAY,
    HOUR,
    START,
    answer,
    answers,
    live,
    payments,
    replayed,
    rmse,
    waits,
)

TIMEOUTS = pytest.mark.parametrize(
    "timeout",
    [{}, {"timeout": "2d"}, {"timeout": "2d", "timeout_label": 0}],
    ids=["patient", "dropping", "labelling"],
)


@TIMEOUTS
def test_live_calls_equal_replay(kind, timeout):
    X, y = payments(kind)
    served, batch = (kind(time="time", seed=1, **timeout) for _ in range(2))
    predictions = live(served, X, y, waits(X))
    np.testing.assert_array_equal(predictions, replayed(batch, X, y, label_time=waits(X)))
    assert (served.n_pending, served.n_expired) == (batch.n_pending, batch.n_expired)
    assert (served.n_expired > 100) == bool(timeout)
    assert rmse(predictions[1000:], y[1000:]) < 0.7 * y.std()


def test_live_calls_equal_replay_when_high_labels_come_sooner(kind):
    X, y = payments(kind)
    label_time = X.time.to_numpy() + (waits(X) - X.time.to_numpy()) * np.where(y > 0, 0.2, 2)
    np.testing.assert_array_equal(
        live(kind(time="time", seed=1), X, y, label_time),
        replayed(kind(time="time", seed=1), X, y, label_time=label_time),
    )


def test_batches_of_ids_and_labels_equal_single_calls(kind):
    X, y = payments(kind, 1200)
    single, batch = (kind(time="time", seed=1) for _ in range(2))
    for model in single, batch:
        model.learn_many(X[:200], y[:200])
    for start in range(200, 1200, 100):
        ids = np.arange(start, start + 100)
        rows = X.iloc[ids].to_dict("records")
        expected = [answer(single, x, id) for x, id in zip(rows, ids, strict=True)]
        np.testing.assert_array_equal(answers(batch, X.iloc[ids], ids), expected)
        late = np.random.default_rng(start).permutation(ids - 50)
        found = [single.label(id, y[id]) for id in late]
        assert batch.label_many(late, y[late]).tolist() == found == (late >= 200).tolist()
    assert batch.n_pending == single.n_pending == 50


@pytest.mark.parametrize("delay", ["1d", pd.Timedelta(hours=24), np.timedelta64(1440, "m")])
def test_a_delay_is_that_label_time_for_every_row(kind, delay):
    X, y = payments(kind, 600)
    X["time"] = pd.to_datetime(X.time, unit="s")
    model = kind(time="time", delay=delay, seed=1)
    predictions = live(model.clone(), X, y, X.time + pd.Timedelta(days=1))
    np.testing.assert_array_equal(replayed(model, X, y), predictions)


@pytest.mark.parametrize("wait", [0.0, DAY], ids=["at once", "a day"])
@pytest.mark.parametrize("tick", [1.0, 4 * HOUR], ids=["distinct times", "shared times"])
def test_the_protocol_is_rivers(kind, wait, tick):
    X, y = payments(kind, 600)
    X["time"] = X.time // tick * tick
    model, predictions = kind(time="time", seed=1), []
    for id, x, label in stream.simulate_qa(zip(X.to_dict("records"), y, strict=True), "time", wait):
        if label is None:
            predictions.append(answer(model, x, id))
        else:
            assert model.label(id, label)
    expected = replayed(model.clone(), X, y, label_time=X.time + wait)
    np.testing.assert_array_equal(predictions, expected)


@TIMEOUTS
@pytest.mark.parametrize("row", [40, 900])
def test_no_prediction_depends_on_a_label_that_had_not_arrived(kind, timeout, row):
    """Every label that is yet to come gets another time and value, even a new class or sign."""
    X, y = payments(kind, 1100)
    y, label_time = abs(y), waits(X)
    is_late = label_time > X.time[row]
    others = np.where(y, 0, 7) if kind is onmoe.MoEClassifier else -1e6 * y
    honest, changed = (
        replayed(kind(time="time", seed=1, **timeout), X, labels, label_time=times)
        for labels, times in [(y, label_time), (np.where(is_late, others, y), label_time + is_late)]
    )
    assert is_late[:row].sum() > 10
    np.testing.assert_array_equal(honest[: row + 1], changed[: row + 1])
    assert (honest != changed).any()


def test_an_event_is_dropped_and_counted_at_its_timeout():
    model = onmoe.MoERegressor(time="time", timeout="1d")
    model.predict_one({"time": START}, id="old")
    model.predict_one({"time": START + DAY - 1}, id="young")
    assert (model.n_pending, model.n_expired) == (2, 0)
    model.predict_one({"time": START + DAY}, id="new")
    assert (model.n_pending, model.n_expired) == (2, 1)
    assert not model.label("old", 1.0)
    assert model.n_rows == 0
    assert model.label("young", 1.0)


def test_silence_is_learned_as_the_timeout_label():
    model = onmoe.MoEClassifier(time="time", timeout="1d", timeout_label="fine", seed=1)
    for id in range(400):
        model.predict_one({"time": START + id * HOUR, "abroad": id % 5 == 0}, id=id)
        if id % 5 == 0:
            model.label(id, "fraud")
    assert (model.n_expired, model.n_pending) == (300, 20)
    for abroad, label in (True, "fraud"), (False, "fine"):
        assert model.predict_one({"time": START + 400 * HOUR, "abroad": abroad}) == label


@pytest.mark.parametrize("silent", [0.0, 0.02, 1.0])
def test_a_generous_timeout_does_not_keep_a_new_model_from_learning(silent):
    X, y = payments(onmoe.MoEClassifier, 1500)
    is_silent = (y == 0) & (np.random.default_rng(0).random(len(y)) < silent)
    label_time = np.where(is_silent, np.nan, waits(X))
    models = [
        onmoe.MoEClassifier(time="time", timeout="90d", timeout_label=0, seed=1) for _ in range(2)
    ]
    predicted = replayed(models[0], X, y, label_time=label_time)
    np.testing.assert_array_equal(predicted, live(models[1], X, y, label_time))
    assert predicted[900:].mean() == pytest.approx(y[900:].mean(), rel=0.2)
    assert rmse(predicted[900:], y[900:]) < 0.8 * y.std()
    assert (models[0].n_expired, models[0].n_pending) == (0, (~(label_time <= X.time.max())).sum())


def test_an_event_that_was_presumed_silent_still_takes_its_label_and_learns_it(tmp_path):
    model = onmoe.MoEClassifier(time="time", timeout="20d", timeout_label="fine", seed=1)
    for id in range(400):
        model.predict_one({"time": START + id * HOUR}, id=id)
        if id % 5 == 0:
            model.label(id, "fraud")
    model.save(tmp_path / "model")
    model = onmoe.load(tmp_path / "model")
    assert model.engine.state.count("core", "learned") == 352  # all that are two days old
    assert model.label(1, "fraud")
    model.predict_one({"time": START + 45 * DAY}, id="last")
    model.predict_one({"time": START + 45 * DAY}, id="very last")
    assert (model.n_rows, model.n_expired, model.n_pending) == (400, 319, 2)
    assert model.engine.state.count("core", "learned") == 401


@pytest.mark.parametrize("log_odds", [-2.0, -3.5])
def test_early_positives_and_silent_negatives_keep_the_rate(log_odds):
    """Four weeks of events, whose date and raw timestamp would tell which labels have come."""
    random, rows = np.random.default_rng(0), 20_000
    seconds, amount = START + np.sort(random.uniform(0, 28 * DAY, rows)), random.normal(size=rows)
    X = pd.DataFrame({"time": pd.to_datetime(seconds, unit="s"), "stamp": seconds, "sum": amount})
    chances = 1 / (1 + np.exp(-log_odds - amount))
    y = (random.random(rows) < chances).astype(int)
    reported = X.time + pd.to_timedelta(random.uniform(0, 2 * DAY, rows), unit="s")
    model = onmoe.MoEClassifier(time="time", timeout="3d", timeout_label=0, seed=1)
    predicted = replayed(model, X, y, label_time=reported.where(y == 1))
    for days in np.split(np.arange(rows // 4, rows), 2):
        assert predicted[days].mean() == pytest.approx(chances[days].mean(), rel=0.2)


def test_an_id_that_does_not_wait_teaches_nothing(kind):
    X, y = payments(kind, 400)
    calm, pestered = (kind(time="time", timeout="1d", seed=1) for _ in range(2))
    for id, x in enumerate(X.to_dict("records")):
        assert answer(calm, x, id) == answer(pestered, x, id)
        if id % 2:
            assert calm.label(id, y[id]) and pestered.label(id, y[id])
        else:
            assert not any(pestered.label(other, 99) for other in ("unknown", id - 1, id - 100))
    assert pestered.n_rows == calm.n_rows == 200
    assert 99 not in getattr(pestered, "classes", ())


def test_a_repeated_id_is_answered_and_keeps_its_first_row():
    X, y = payments(onmoe.MoERegressor, 300)
    calm, retried = (onmoe.MoERegressor(time="time", seed=1) for _ in range(2))
    for id, x in enumerate(X.to_dict("records")):
        assert calm.predict_one(x, id=id) == retried.predict_one(x, id=id)
        assert np.isfinite(retried.predict_one(x | {"amount": 9.0}, id=id))
        assert retried.n_pending == 1
        assert calm.label(id, y[id]) and retried.label(id, y[id])


def test_ids_that_differ_are_different_events():
    ids = [0, -1, 7, "007", "", 2**63 + 1, 2**63 + 2, 10**30, (1, 2), (2, 1), b"x"]
    model = onmoe.MoERegressor()
    for id in ids:
        model.predict_one({"a": 1}, id=id)
    assert model.n_pending == len(ids)
    assert all(model.label(id, 1.0) for id in reversed(ids))


@pytest.mark.parametrize("bad", [np.nan, None, "high"])
def test_a_refused_label_leaves_its_event_waiting(bad):
    model = onmoe.MoERegressor()
    model.predict_one({"a": 1}, id=1)
    with pytest.raises((TypeError, ValueError), match="target"):
        model.label(1, bad)
    assert model.label(1, 2.0)


def test_a_label_cannot_come_before_its_event():
    X, y = payments(onmoe.MoERegressor, 10)
    model = onmoe.MoERegressor(time="time")
    with pytest.raises(ValueError, match="label time of row 4 is before"):
        model.replay(X, y, label_time=X.time - (X.index == 4))
    assert model.n_rows == 0


@TIMEOUTS
def test_waiting_events_are_saved(kind, timeout, tmp_path):
    X, y = payments(kind, 900)
    model = kind(time="time", seed=1, **timeout)
    model.replay(X[:500], y[:500], label_time=waits(X)[:500])
    answers(model, X[500:520], ids=range(500, 520))
    model.save(tmp_path / "model")
    loaded = onmoe.load(tmp_path / "model")
    assert loaded.n_pending == model.n_pending > 20
    for each in model, loaded:
        assert each.label_many(range(500, 520), y[500:520]).all()
    np.testing.assert_array_equal(
        *(replayed(each, X[520:], y[520:], label_time=waits(X)[520:]) for each in (model, loaded))
    )


def test_a_waiting_event_of_ten_values_takes_under_300_bytes():
    X, y = payments(onmoe.MoEClassifier, 200_000)
    X[list("abcdefg")] = np.random.default_rng(0).normal(size=(len(X), 7))
    model = onmoe.MoEClassifier(time="time", seed=1)
    model.learn_many(X[:3000], y[:3000])
    before = model.engine.state.bytes
    model.predict_many(X[3000:], ids=X.index[3000:])
    assert model.n_pending == 197_000
    assert 0 < (model.engine.state.bytes - before) / model.n_pending < 300


def test_an_id_is_the_same_as_a_number_and_as_its_digits_but_not_with_a_leading_zero():
    ids = [0, 7, 1024, 2**32, 10**18 - 1, 10**18, 10**30, -7]
    model = onmoe.MoERegressor(seed=1)
    for id in ids:
        model.predict_one({"a": 1}, id=id)
    assert model.n_pending == len(ids)
    assert not model.label("007", 1)
    assert all(model.label(str(id), 1) for id in ids)
