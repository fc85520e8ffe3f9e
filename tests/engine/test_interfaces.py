"""Dicts, frames and arrays all go through one row step."""

import collections
import datetime
import decimal
import json
import random
import types

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from scipy import sparse

import onmoe
from tests.engine.support import dicts, error, fingerprint, loop, stream, trained

pytestmark = pytest.mark.usefixtures("frames_by_column")


def raw_rows(count=600):
    """Every kind of value, with gaps."""
    draw = random.Random(0)
    start = datetime.datetime(2024, 2, 27, 5, 30)
    rows = []
    for i in range(count):
        at = start + datetime.timedelta(minutes=97 * i)
        row = {
            "size": draw.gauss(1e6, 1e4),
            "count": draw.randrange(5),
            "town": draw.choice(["Oslo", "Lima", "Pune", "1.5", ""]),
            "open": draw.random() < 0.3,
            "at": at,
            "day": at.date(),
            "clock": at.time(),
            "wait": datetime.timedelta(seconds=draw.randrange(99)),
        }
        rows.append({name: None if draw.random() < 0.1 else value for name, value in row.items()})
    return rows


CONTAINERS = {
    "dicts": lambda rows: rows,
    "pandas": pd.DataFrame,
    "pandas nullable": lambda rows: pd.DataFrame(rows).convert_dtypes(),
    "pandas objects": lambda rows: pd.DataFrame(rows, dtype=object),
    "pandas categories": lambda rows: pd.DataFrame(rows).astype(
        {"town": "category", "count": "category"}
    ),
    "pandas arrow": lambda rows: pa.Table.from_pylist(rows).to_pandas(types_mapper=pd.ArrowDtype),
    "polars": pl.DataFrame,
    "polars categories": lambda rows: pl.DataFrame(rows).cast({"town": pl.Categorical}),
    "arrow": pa.Table.from_pylist,
}


def listed(series):
    values = series.to_pylist() if hasattr(series, "to_pylist") else list(series)
    return [None if pd.isna(value) else value for value in values]


@pytest.mark.parametrize("container", CONTAINERS)
def test_replay_equals_the_loop(kind, container):
    rows = raw_rows()
    y = [(row["count"] or 0) + (row["town"] == "Lima") for row in rows]
    y = [f"class {v}" for v in y] if kind is onmoe.MoEClassifier else y
    weights = np.random.default_rng(0).choice([0, 0.5, 1, 3], len(y))
    one, many = kind(seed=1), kind(seed=1)
    X = CONTAINERS[container](rows)
    assert listed(many.replay(X, y, weights)) == loop(one, rows, y, weights)
    assert fingerprint(one) == fingerprint(many)
    # `predict_one` is order-blind too, once more predictions are unanswered than is usual.
    assert listed(many.predict_many(X))[10:] == [one.predict_one(x) for x in rows][10:]


@pytest.mark.parametrize("container", CONTAINERS)
def test_a_few_rows_of_a_frame_mean_what_they_do_among_many(container, monkeypatch):
    monkeypatch.undo()
    rows = [row | {"id": 2**62 + i % 7} for i, row in enumerate(raw_rows(200))]
    X, y = CONTAINERS[container](rows), [row["count"] or 0 for row in rows]
    whole, pieces = (onmoe.MoERegressor(seed=1, categorical=["count"]) for _ in range(2))
    parts = [listed(pieces.replay(X[i : i + 10], y[i : i + 10])) for i in range(0, 200, 10)]
    assert [p for part in parts for p in part] == listed(whole.replay(X, y))
    assert fingerprint(whole) == fingerprint(pieces)


@pytest.mark.parametrize(
    "convert",
    [
        np.array,
        np.asfortranarray,
        pd.DataFrame,
        sparse.csc_array,
        np.ndarray.tolist,
        lambda X: X.astype(object),
        lambda X: X.astype(np.float32),
    ],
)
def test_matrices_equal_the_loop(kind, convert):
    X, y = stream(kind, 500)
    X = X.astype(np.float32).astype(float)
    X.flags.writeable = False
    one, many = kind(seed=1), kind(seed=1)
    loop(one, dicts(X), y)
    many.learn_many(convert(X), y)
    assert fingerprint(one) == fingerprint(many)


@pytest.mark.parametrize(
    "convert",
    [
        list,
        np.array,
        pd.Series,
        pl.Series,
        pa.array,
        lambda y: pa.chunked_array([y]),
        pd.Categorical,
    ],
)
@pytest.mark.parametrize("labels", [["b", "a"], [7, -1], [True, False], [2.5, 1.0]])
def test_labels_keep_their_type_in_any_container(convert, labels):
    X, y = stream(onmoe.MoEClassifier, 200)
    y = [labels[i] for i in y]
    model = onmoe.MoEClassifier(seed=1)
    model.learn_many(X, convert(y))
    assert [(type(c), c) for c in model.classes] == [(type(c), c) for c in dict.fromkeys(y)]
    assert np.mean(model.predict_many(X) == y) > 0.85


@pytest.mark.parametrize("delay", [0, 1, 50])
def test_chunks_give_what_one_call_gives(kind, delay):
    X, y = stream(kind, 1500)
    whole, pieces = kind(seed=1, delay=delay), kind(seed=1, delay=delay)
    parts = [
        pieces.replay(X[a:b], y[a:b]) for a, b in [(0, 0), (0, 1), (1, 30), (30, 31), (31, 1500)]
    ]
    assert [p for part in parts for p in part] == list(whole.replay(X, y))
    assert fingerprint(whole) == fingerprint(pieces)


@pytest.mark.parametrize("delay", [1, 40])
def test_replay_holds_labels_back_as_a_waiting_caller_would(kind, delay):
    X, y = stream(kind, 600)
    rows, model, expected = dicts(X), kind(seed=1, delay=delay), []
    for i, x in enumerate(rows):
        expected.append(model.predict_one(x))
        if i >= delay:
            model.learn_one(rows[i - delay], y[i - delay])
    assert list(kind(seed=1, delay=delay).replay(X, y)) == expected


@pytest.mark.parametrize("delay", [0, 25])
@pytest.mark.parametrize("row", [0, 3, 700])
def test_no_prediction_depends_on_its_own_label_or_a_later_row(kind, delay, row):
    X, y = stream(kind, 1000)
    other_X, other_y = X.copy(), y.copy()
    other_X[row + 1 :] *= 50
    other_y[max(row - delay, 0) :] += 5
    honest, tampered = (
        kind(seed=1, delay=delay).replay(*rows) for rows in [(X, y), (other_X, other_y)]
    )
    assert list(honest[: row + 1]) == list(tampered[: row + 1])
    assert list(honest) != list(tampered)


@pytest.mark.parametrize(
    "convert",
    [
        lambda x: x,
        collections.OrderedDict,
        types.MappingProxyType,
        lambda x: json.loads(json.dumps(x)),
        lambda x: {name: np.array(value)[()] for name, value in x.items()},
        lambda x: x | {"count": decimal.Decimal(x["count"])},
    ],
)
def test_any_mapping_and_scalar_type_is_read_alike(kind, convert):
    draw = random.Random(0)
    rows = [
        {"size": draw.random(), "count": draw.choice([-1, 2**63, 7]), "open": draw.random() < 0.5}
        | {
            f"word {draw.randrange(40)}": draw.choice([1, "often", 2.5])
            for _ in range(draw.randrange(30))
        }
        for _ in range(300)
    ]
    y = [int(x["size"] * 3) for x in rows]
    assert loop(kind(seed=1), map(convert, rows), y) == list(kind(seed=1).replay(rows, y))


def test_the_order_of_keys_changes_nothing(kind):
    rows, draw = raw_rows(300), random.Random(1)
    y = [row["count"] or 0 for row in rows]
    shuffled = [dict(draw.sample(list(row.items()), len(row))) for row in rows]
    assert loop(kind(seed=1), rows, y) == loop(kind(seed=1), shuffled, y)


def test_the_seed_decides_the_model(kind):
    X, y = stream(kind, 300)
    models = [kind(seed=seed) for seed in (1, 1, 2, None, None)]
    for model in models:
        model.learn_many(X, y)
    assert len(set(map(fingerprint, models))) == 4


def test_prediction_changes_no_state(kind):
    for model in kind(seed=1), trained(kind), trained(kind, delay=5):
        before = fingerprint(model)
        assert len({model.predict_one({0: 1.0, "new": "a"}) for _ in range(1000)}) == 1
        model.predict_many(np.ones((5, 300)))
        model.debug_one({0: 1.0, 1: 2.0})
        assert fingerprint(model) == before


def test_probabilities_agree_and_frames_keep_their_kind_and_index():
    X, y = stream(onmoe.MoEClassifier, 50)
    model, frame = trained(onmoe.MoEClassifier), pd.DataFrame(X, index=range(100, 150))
    expected = pd.DataFrame([model.predict_proba_one(x) for x in dicts(X)], index=frame.index)
    pd.testing.assert_frame_equal(model.predict_proba_many(frame), expected, check_exact=True)
    assert isinstance(model.predict_proba_many(pl.DataFrame(X)), pl.DataFrame)
    replayed = onmoe.MoEClassifier(seed=1).replay_proba(X, y)
    np.testing.assert_allclose(replayed.sum(axis=1), [0] + [1] * 49)


@pytest.mark.parametrize(
    "convert", [np.array, pd.DataFrame, pl.DataFrame, lambda X: pa.table({"a": X[:, 0]})]
)
@pytest.mark.parametrize("rows", [0, 3])
def test_a_new_model_answers_any_batch(kind, convert, rows):
    X = convert(np.ones((rows, 2)))
    assert listed(kind().predict_many(X)) == [None if kind is onmoe.MoEClassifier else 0] * rows
    assert onmoe.MoEClassifier().predict_proba_many(X).shape[1] == 0


def test_weights_shift_the_answer(kind):
    model = kind(seed=1)
    y = np.random.default_rng(0).integers(2, size=3000)
    model.learn_many(np.random.default_rng(1).normal(size=(3000, 2)), y, np.where(y, 9.0, 1.0))
    x = {0: 0.0, 1: 0.0}
    assert (
        0.8
        < (model.predict_proba_one(x)[1] if kind is onmoe.MoEClassifier else model.predict_one(x))
        < 0.97
    )


def test_dates_are_learned_as_hour_and_weekday():
    draw = np.random.default_rng(0)
    at = pd.Timestamp("2024-01-01") + pd.to_timedelta(draw.integers(24 * 700, size=5000), "h")
    y = np.asarray((at.hour >= 8) & (at.hour < 17) & (at.day_of_week < 5))
    predictions = onmoe.MoEClassifier(seed=1).replay(pd.DataFrame({"at": at}), y)
    assert error(onmoe.MoEClassifier, predictions[2500:], y[2500:]) < 0.01
