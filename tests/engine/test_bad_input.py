"""Inputs that broke other online learners."""

import numpy as np
import pandas as pd
import polars as pl
import pytest

import onmoe
from onmoe.core import batch, core
from onmoe.core.encoding import features
from onmoe.model import state
from tests.engine.support import dicts, error, fingerprint, is_finite, loop, stream, trained

pytestmark = pytest.mark.usefixtures("frames_by_column")

ROWS = 8000
COUNTER = np.arange(ROWS, dtype=float)


def late_error(kind, X, y, truth=None, unit=1.0, fast=False):
    model = (kind.fast if fast else kind)(seed=1)
    predictions = model.replay(X, y)[-2000:]
    assert is_finite(model)
    return error(kind, predictions, (y if truth is None else truth)[-2000:]) / unit


def changed(X, rows, change, column=0):
    X = X.copy()
    X[rows, column] = change(X[rows, column]) if callable(change) else change
    return X


DAMAGE = {
    "tiny units": lambda X: X * 1e-9,
    "huge units": lambda X: X * 1e9,
    "a large offset": lambda X: X * 1e-3 + 1e9,
    "a row counter": lambda X: np.c_[X, COUNTER],
    "an epoch timestamp": lambda X: np.c_[X, 1.7e9 + 60 * COUNTER],
    "zero, then one": lambda X: np.c_[X, COUNTER > 500],
    "constant up to rounding": lambda X: np.c_[X, (COUNTER + 1) * 0.1 / (COUNTER + 1)],
    "constant, then varying": lambda X: changed(X, slice(3000), 5.0),
    "a tiny first value": lambda X: changed(X, 0, 1e-30),
    "wild values now and then": lambda X: changed(X, slice(None, None, 499), 1e20),
    "units grow for good": lambda X: changed(X, slice(3000, None), lambda v: v * 1e9),
    "units shrink for good": lambda X: changed(X, slice(3000, None), lambda v: v * 1e-9),
    "units shrink a hundredfold": lambda X: changed(X, slice(3000, None), lambda v: v / 100),
    "the level jumps": lambda X: changed(X, slice(3000, None), lambda v: v + 1e6),
    "the level shifts": lambda X: changed(X, slice(3000, None), lambda v: v + 20),
    **{
        f"{value:g} in row {row}": lambda X, value=value, row=row: changed(X, row, value)
        for value in (1e3, 1e20, -1e200, 1.7e308)
        for row in (0, 1, 3, 50, 3000)
    },
}


@pytest.mark.parametrize("fast", [False, True])
@pytest.mark.parametrize("damage", DAMAGE)
def test_features_recover(kind, damage, fast):
    X, y = stream(kind, ROWS, noise=0.5)
    assert late_error(kind, DAMAGE[damage](X), y, fast=fast) < 1.3 * late_error(
        kind, X, y, fast=fast
    )


@pytest.mark.parametrize(
    "damage",
    [
        d
        for d in DAMAGE
        if d.startswith(("units", "the", "tiny", "huge", "a tiny", "a large", "1", "-"))
    ],
)
def test_the_target_recovers(damage):
    kind = onmoe.MoERegressor
    X, y = stream(kind, ROWS, noise=0.5)
    damaged = DAMAGE[damage](y[:, None])[:, 0]
    unit = damaged[-2000:].std() / y[-2000:].std()
    assert late_error(kind, X, damaged, unit=unit) < 1.3 * late_error(kind, X, y)


def test_two_wild_targets_do_not_come_back_from_memory():
    X, y = stream(onmoe.MoERegressor, ROWS, noise=0.5)
    wild = changed(y[:, None], [40, 45], 1e200)[:, 0]
    assert late_error(onmoe.MoERegressor, X, wild) < 1.04 * late_error(onmoe.MoERegressor, X, y)


def test_rows_that_came_before_the_first_heavy_ones_count_for_no_more_than_later_ones():
    y = np.arange(1500) % 100 == 99
    model = onmoe.MoEClassifier(seed=1)
    model.learn_many(np.zeros((1500, 1)), y, np.where(y, 99.0, 1.0))
    assert model.engine.state["priors"][:2] == pytest.approx([0.5, 0.5], abs=0.12)


def test_a_machine_that_idles_every_night_is_not_rescaled_every_night():
    X, y = stream(onmoe.MoERegressor, 30_000)
    running = np.arange(len(y)) % 1440 < 800
    X[~running] *= 1e-4
    y = np.where(running, y, 1e-4 * y)
    model = onmoe.MoERegressor(seed=1)
    predictions = model.replay(X, y)
    assert not [e for e in model.summary().events if e.kind == "rescaled" and e.row > 10_000]
    assert error(onmoe.MoERegressor, predictions[running][-5000:], y[running][-5000:]) < 0.39


def test_a_timestamp_keeps_predictions_near_the_targets():
    random = np.random.default_rng(0)
    X = np.c_[1.7e9 + 3600 * COUNTER, random.integers(2, size=(ROWS, 5))]
    predictions = onmoe.MoERegressor(seed=1).replay(X, random.integers(1, 6, ROWS))
    assert 0.5 < predictions[1:].min() < predictions.max() < 5.5


def test_a_constant_up_to_rounding_is_that_constant(kind):
    X, y = stream(kind, ROWS)
    exact, rounded = np.c_[X, np.full(ROWS, 0.1)], DAMAGE["constant up to rounding"](X)
    assert len(set(rounded[:, -1])) > 1
    model = kind(seed=1)
    predictions = model.replay(rounded, y)
    assert len(model.summary().axes) == X.shape[1]
    assert error(kind, predictions, y) < 1.05 * error(kind, kind(seed=1).replay(exact, y), y)


def test_presence_is_a_signal(kind):
    random = np.random.default_rng(0)
    rows = [{f"w{i}": 1 for i in random.integers(30, size=6)} for _ in range(3000)]
    y = np.array([int("w0" in x) for x in rows])
    assert error(kind, kind(seed=1).replay(rows, y)[-1000:], y[-1000:]) < 0.03


def test_every_way_to_be_missing_is_the_same(kind):
    X, y = stream(kind, 400)
    prints = set()
    for missing in [{1: np.nan}, {1: None}, {1: pd.NA}, {1: pd.NaT}, {1: np.float32("nan")}, {}]:
        model = kind(seed=1)
        loop(
            model,
            [x if i % 3 else {0: x[0], 2: x[2], 3: x[3]} | missing for i, x in enumerate(dicts(X))],
            y,
        )
        prints.add(fingerprint(model))
    assert len(prints) == 1


REFUSED = [
    ({"price": np.inf}, 1, 1, "price"),
    ({"price": -np.inf}, 1, 1, "price"),
    ({"price": 10**400}, 1, 1, "price"),
    ({"tags": [1, 2]}, 1, 1, "tags"),
    ({"tags": {"a": 1}}, 1, 1, "tags"),
    ({"tags": np.ones(2)}, 1, 1, "tags"),
    *(({}, y, 1, "target") for y in (None, np.nan, np.inf, pd.NA, [1])),
    *(({}, 1, w, "weight") for w in (-1, np.nan, np.inf, "heavy")),
]


@pytest.mark.parametrize(("x", "y", "w", "cause"), REFUSED)
def test_a_refused_row_is_named_and_changes_nothing(kind, x, y, w, cause):
    model = trained(kind, 50)
    before, good = fingerprint(model), {0: 1.0, "price": 2.0}
    model.predict_one(good)
    rows, targets, weights = [good, good | x, good], [5, y, 6], [1, w, 1]
    calls = [
        lambda: model.learn_one(rows[1], 9 if x else y, w),
        lambda: model.learn_many(rows, targets, weights),
        lambda: model.replay(
            pd.DataFrame(rows, dtype=object), pd.Series(targets, dtype=object), weights
        ),
    ]
    for call in calls:
        with pytest.raises((TypeError, ValueError), match=cause):
            call()
        assert fingerprint(model) == before


@pytest.mark.parametrize("convert", [np.array, pd.DataFrame, pl.DataFrame])
def test_a_bad_row_deep_in_a_batch_changes_nothing(kind, convert):
    model, (X, y) = trained(kind, 50), stream(kind, 5000)
    before = fingerprint(model)
    with pytest.raises(ValueError, match=r"2'? is infinite in row 4000"):
        model.learn_many(convert(changed(X, 4000, np.inf, column=2)), y)
    with pytest.raises(ValueError, match=r"target is missing.* in row 4000"):
        model.learn_many(convert(X), np.where(np.arange(5000) == 4000, np.nan, y))
    with pytest.raises(ValueError, match="5000 targets"):
        model.learn_many(convert(X), y[1:])
    assert fingerprint(model) == before


@pytest.mark.parametrize("x", [[1.0, 2.0], None, "text", np.ones(3)])
def test_a_row_must_be_a_dict(kind, x):
    with pytest.raises(TypeError, match="dict"):
        kind().learn_one(x, 1)


def test_a_refused_row_leaves_held_labels_held(kind):
    model = kind(seed=1, delay=5)
    model.replay(*stream(kind, 20))
    before = fingerprint(model)
    with pytest.raises(ValueError, match="infinite"):
        model.learn_one({0: np.inf}, 1)
    assert fingerprint(model) == before


def test_weights_at_the_extremes(kind):
    model = trained(kind, 50)
    before = fingerprint(model)
    model.learn_one({"new": 1.0}, 7, 0)
    assert fingerprint(model) == before
    for fresh in model, kind():
        for w in 1e-300, 1e300, 5e-324, 1.0:
            fresh.learn_one({0: w}, 1, w)
        assert is_finite(fresh)


def test_unknown_and_absent_features_get_a_finite_answer():
    classifier, regressor = onmoe.MoEClassifier(), onmoe.MoERegressor()
    assert (classifier.predict_proba_one({}), classifier.predict_one({"a": 1})) == ({}, None)
    assert regressor.predict_one({"a": 1}) == 0
    classifier.learn_one({"a": 1}, "yes")
    regressor.learn_one({"a": 1}, 3)
    for x in {}, {"a": 1, "b": 2}:
        assert (classifier.predict_proba_one(x), regressor.predict_one(x)) == ({"yes": 1}, 3)


def test_it_goes_on_when_the_main_feature_vanishes(kind):
    X, y = stream(kind, ROWS)
    assert late_error(kind, changed(X, slice(4000, None), np.nan), y) < 1.15 * late_error(
        kind, X[:, 1:], y
    )


@pytest.mark.parametrize("text", ["unknown", np.str_("n/a")])
def test_each_value_is_typed_by_itself(text):
    X, y = stream(onmoe.MoERegressor, 4000)
    rows = [x if i % 5 else x | {0: text} for i, x in enumerate(dicts(X))]
    y[::5] = 20
    predictions = loop(onmoe.MoERegressor(seed=1), rows, y)
    assert error(onmoe.MoERegressor, predictions[-1000:], y[-1000:]) < 0.6
    assert list(onmoe.MoERegressor(seed=1).replay(pd.DataFrame(rows), y)) == predictions


def test_ids_take_no_room(kind):
    X, y = stream(kind, 60_000)
    frame = pd.DataFrame(X).assign(id=[f"user {i}" for i in range(len(X))])
    model = kind(seed=1)
    predictions = model.replay(frame, y)
    assert model.engine.state.count("features", "count") < features.OPEN_FEATURES + 10
    assert error(kind, predictions[-5000:], y[-5000:]) < 1.3 * late_error(kind, X, y)


def test_the_rarest_features_make_way_at_the_limit():
    random, model = np.random.default_rng(0), onmoe.MoEClassifier.fast(seed=1)
    y = random.integers(2, size=6000)
    rows = [
        dict.fromkeys([f"says {label}", *range(i * 30, i * 30 + 60)], 1)
        for i, label in enumerate(y)
    ]
    predictions = model.replay(rows, y)
    assert model.engine.state.count("features", "count") == features.MAX_FEATURES
    assert error(onmoe.MoEClassifier, predictions[-500:], y[-500:]) < 0.01


def test_a_point_far_from_narrow_gaussians():
    random, model = np.random.default_rng(0), onmoe.MoEClassifier(seed=1)
    y = random.integers(3, size=1000)
    model.learn_many(y[:, None] + 1e-6 * random.normal(size=(1000, 128)), y)
    for far in 1e6, -1e300:
        assert sum(
            model.predict_proba_one(dict.fromkeys(range(128), far)).values()
        ) == pytest.approx(1)


def test_a_late_class_is_in_every_later_answer():
    model = trained(onmoe.MoEClassifier)
    model.learn_one({0: 1.0}, "rare")
    model.learn_many(*stream(onmoe.MoEClassifier, 5000))
    assert model.predict_proba_one({0: 1.0})["rare"] > 0


def test_labels_of_mixed_types_are_never_sorted():
    model = onmoe.MoEClassifier()
    for y in np.int64(3), "a", np.bool_(False), 3, ("b", 1), np.str_("a"):
        model.learn_one({"x": 1, 2: 1, ("z", None): 1}, y)
    assert [(type(c), c) for c in model.classes] == [
        (int, 3),
        (str, "a"),
        (bool, False),
        (tuple, ("b", 1)),
    ]


def test_two_hundred_classes_are_learned():
    random = np.random.default_rng(0)
    y = random.integers(200, size=6000)
    X = random.normal(size=(200, 8))[y] + 0.1 * random.normal(size=(6000, 8))
    assert late_error(onmoe.MoEClassifier, X, y) < 0.02


def test_a_continuous_target_is_refused_at_the_class_limit():
    model, (X, y) = onmoe.MoEClassifier.fast(), stream(onmoe.MoERegressor, 10_000)
    with pytest.raises(ValueError, match="MoERegressor"):
        model.learn_many(X, y)
    assert model.n_rows == 0
    with pytest.raises(ValueError, match="MoERegressor"):
        loop(model, dicts(X), y)
    assert model.n_rows == len(model.classes) == core.MAX_CLASSES


def test_a_row_past_the_width_limit_is_refused(kind):
    model = kind()
    with pytest.raises(ValueError, match="limit"):
        model.learn_many(np.ones((2, 10 * batch.MAX_ROW)), [0, 1])
    with pytest.raises(ValueError, match="limit"):
        model.learn_one(dict.fromkeys(range(batch.MAX_ROW + 1), 1.0), 1)
    assert model.n_rows == 0


@pytest.mark.parametrize("many", [False, True])
def test_a_row_past_the_memory_limit_is_refused_and_the_model_goes_on(kind, many, monkeypatch):
    model, twin = trained(kind), trained(kind)
    monkeypatch.setattr(state, "MAX_BYTES", 5 << 20)
    wide = dict.fromkeys(range(9000), 1.0)
    with pytest.raises(ValueError, match="limit"):
        model.learn_many([wide], [7]) if many else model.learn_one(wide, 7)
    X, y = stream(kind, 200, seed=5)
    assert list(model.replay(X, y)) == list(twin.replay(X, y))
