"""A row means the same by every route."""

import csv
import datetime
import io
import json
from pathlib import Path

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import HealthCheck, example, given, settings
from hypothesis import strategies as st
from pyarrow import parquet

import onmoe
import onmoe.dask

ZONE = datetime.timezone(datetime.timedelta(hours=-5))
START = datetime.datetime(2024, 3, 1)
KINDS = {
    "number": lambda n: n / 7,
    "whole": lambda n: n % 9,
    "long id": lambda n: 2**62 + n % 9,
    "flag": lambda n: n % 2 == 0,
    "word": lambda n: ["ash", "NA", "Zoë", "12E3"][n % 4],
    "zip": lambda n: ["02134", "10001", "00501"][n % 3],
    "sentence": lambda n: f"parcel {'late' if n % 2 else 'fine'}, case {n}",
    "day": lambda n: (START + datetime.timedelta(n)).date(),
    "moment": lambda n: START + datetime.timedelta(minutes=97 * n),
    "zoned": lambda n: START.replace(tzinfo=ZONE) + datetime.timedelta(minutes=97 * n),
}


def predictions(outcome):
    assert outcome.status == 0, outcome.err
    return np.array([float(row["prediction"]) for row in csv.DictReader(io.StringIO(outcome.out))])


def write_all(rows):
    names, spell = list(rows[-1]), lambda value: getattr(value, "isoformat", lambda: value)()
    with open("d.csv", "w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([names, *([spell(row[n]) for n in names] for row in rows)])
    Path("d.jsonl").write_text("".join(json.dumps(row, default=spell) + "\n" for row in rows))
    parquet.write_table(pa.Table.from_pylist(rows), "d.parquet")


@settings(max_examples=12, deadline=None, derandomize=True, suppress_health_check=list(HealthCheck))
@given(
    st.lists(st.sampled_from(list(KINDS)), min_size=1, unique=True),
    st.sampled_from([0, 0.2]),
    st.integers(0, 99),
)
@example(kinds=list(KINDS), gaps=0.2, seed=0)
def test_the_same_rows_give_the_same_model_and_predictions(cli, kinds, gaps, seed):
    random, X, y = np.random.default_rng(seed), [], []
    for n in random.integers(1000, size=120).tolist():
        X.append({kind: None if random.random() < gaps else KINDS[kind](n) for kind in kinds})
        y.append(n % 6 + 0.5)
    rows = [x | {"y": target} for x, target in zip(X, y, strict=True)]
    write_all(rows)
    frame = pa.Table.from_pylist(rows).to_pandas(integer_object_nulls=True)

    model = onmoe.MoERegressor(seed=0)
    served, expected = model.replay(X, y).tolist(), model.predict_many(X).tolist()
    model.save("python")
    other = onmoe.MoERegressor(seed=0)
    assert other.replay(frame[kinds], frame.y).tolist() == served
    assert other.predict_many(frame[kinds]).tolist() == expected
    for name in "d.csv", "d.jsonl", "d.parquet":
        assert (
            predictions(cli(f"run {name} --target y --save m --predictions -")).tolist() == served
        )
        assert onmoe.load("m").predict_many(X).tolist() == expected
        assert predictions(cli(f"predict python {name} --target y")).tolist() == expected

    # Dask shuffles and merges, so its model is compared with that of the frame in the same order.
    with dask.config.set(scheduler="synchronous"):
        parts = dd.from_pandas(frame, npartitions=2)
        assert onmoe.dask.predict(model, parts[kinds]).compute().tolist() == expected
        fitted = onmoe.dask.fit(onmoe.MoERegressor(seed=0), parts.repartition(npartitions=1), "y")
    order, shuffled = np.random.default_rng(0).permutation(len(X)), onmoe.MoERegressor(seed=0)
    shuffled.learn_many([X[i] for i in order], np.array(y)[order])
    assert fitted.predict_many(X).tolist() == onmoe.merge([shuffled]).predict_many(X).tolist()


def test_categorical_columns_reach_the_model(cli, write):
    cli(
        "run --categorical shop --save m",
        write("d.csv", [{"shop": i % 5, "y": "u"} for i in range(9)]),
    )
    assert onmoe.load("m").categorical == ["shop"]
    assert "--categorical cannot change" in cli("run d.csv --resume m --categorical y").error


@pytest.mark.parametrize("name", ["zip.csv", "zones.csv", "months.csv"])
def test_a_model_from_python_predicts_the_same_from_the_file(cli, shared, name):
    path = shared / "cases" / name
    X = pd.read_csv(path, dtype={"zip": str})
    y, model = X.pop(X.columns[-1]), onmoe.MoERegressor(seed=0)
    served = model.replay(X, y)
    model.save("m")
    assert predictions(cli("predict m", path)).tolist() == model.predict_many(X).tolist()
    outcome = cli("run --task regression --predictions -", path)
    assert predictions(outcome).tolist() == served.tolist()
    assert ("text: zip" if name == "zip.csv" else "time: ") in outcome.err


def test_sentences_are_used_by_their_words(cli, shared, read):
    cli("run --predictions p.csv", shared / "cases/text.csv")
    written = read("p.csv")
    assert (
        np.mean([row["label"] == row["prediction"] for row in written[len(written) // 2 :]]) > 0.9
    )
