import json
import os
import signal

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import psutil
import pytest

import onmoe
import onmoe.dask
from onmoe.cli import main
from tests.features.support import forecaster, long_table, rmse


@pytest.fixture(scope="module")
def client():
    onmoe.MoEClassifier().engine.compile()  # so that the workers find it cached
    with onmoe.dask.local_cluster(2) as client:
        yield client


def table(rows=2400, seed=0):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame({"a": rng.normal(size=rows), "b": rng.normal(size=rows)}).sort_values("a")
    X["town"] = rng.choice(["ash", "elm"], rows)
    y = np.where((X.a * X.b > 0) ^ (X.town == "ash"), "yes", "no")
    return X.assign(y=y).reset_index(drop=True)


def accuracy(model):
    rows = table(1000, 1)
    return np.mean(model.predict_many(rows.drop(columns="y")) == rows.y)


def test_the_cluster_listens_on_loopback_only(client):
    processes = [psutil.Process(), *psutil.Process().children(recursive=True)]
    sockets = [socket for process in processes for socket in process.net_connections()]
    assert {socket.laddr.ip for socket in sockets if socket.status == "LISTEN"} == {"127.0.0.1"}


def test_fit_and_predict(client):
    rows, blank = table(), onmoe.MoEClassifier(seed=1)
    rows.loc[:599, "y"] = rows.y[:600].where(rows.index[:600] % 3 > 0)
    frame = dd.from_pandas(rows, npartitions=6)
    model = onmoe.dask.fit(blank, frame, "y")
    assert (model.n_rows, blank.n_rows, model.seed) == (2200, 0, 1)
    assert accuracy(model) > 0.92
    X = rows.drop(columns="y")
    assert (onmoe.dask.predict(model, frame).compute() == model.predict_many(X)).all()
    pd.testing.assert_frame_equal(
        onmoe.dask.predict_proba(model, frame).compute(), model.predict_proba_many(X)
    )
    assert onmoe.dask.fit(model, frame, "y").n_rows == 4400


def test_a_deep_tree_with_empty_partitions(monkeypatch):
    monkeypatch.setattr(onmoe.dask, "FAN_IN", 3)
    rows = table().assign(y=lambda rows: rows.a * rows.b)
    frame = dd.from_pandas(rows, npartitions=12)
    with onmoe.dask.need("dask", "dask").config.set(scheduler="synchronous"):
        model = onmoe.dask.fit(onmoe.MoERegressor(seed=1), frame[abs(frame.a) > 0.3], "y")
        predicted = onmoe.dask.predict(model, frame).compute()
    assert model.n_rows == sum(abs(rows.a) > 0.3)
    assert np.std(predicted - rows.y) < 0.2


def test_series_are_split_and_learned_as_well_as_on_one_machine(client, monkeypatch):
    monkeypatch.setattr(onmoe.dask, "LEAST_SERIES_ROWS", 15_000)
    random, days, shops = np.random.default_rng(0), 127, 400
    week = 1 + 0.4 * np.sin(2 * np.pi * (np.arange(days)[:, None] / 7 + random.random(shops)))
    promoted = random.random((days, shops)) < 0.1
    X, y = long_table(random.poisson(random.uniform(5, 20, shops) * week * (1 + promoted)))
    X["promoted"], past = promoted.ravel(), slice((days - 7) * shops)
    shuffled = X.assign(y=y)[past].sample(frac=1, random_state=0, ignore_index=True)
    spread = onmoe.dask.fit(forecaster(), dd.from_pandas(shuffled, npartitions=6), "y")
    single = forecaster()
    single.learn_many(X[past], y[past])
    assert (spread.n_rows, len(spread.forecast(1))) == (single.n_rows, shops)
    ours, theirs = (rmse(m.predict_many(X[past.stop :]), y[past.stop :]) for m in (spread, single))
    assert ours < 1.02 * theirs


def test_dates_and_flags_that_dask_turns_to_text_mean_what_they_did(client):
    random = np.random.default_rng(0)
    days = pd.Series(
        pd.Timestamp(2020, 1, 1) + pd.to_timedelta(random.integers(700, size=1500), "D")
    )
    X = pd.DataFrame({"day": days.dt.date, "flag": random.choice([True, False, None], 1500)})
    y = days.dt.day_of_week + 5.0 * X.flag.eq(True)
    frame = dd.from_pandas(X.assign(y=y), npartitions=2)
    model = onmoe.dask.fit(onmoe.MoERegressor(seed=1), frame, "y")
    assert rmse(model.predict_many(X), y) < 0.2
    assert onmoe.dask.predict(model, frame).compute().equals(model.predict_many(X))


def from_delayed(rows, npartitions):
    parts = np.array_split(np.arange(len(rows)), npartitions)
    return dd.from_delayed([dask.delayed(rows.iloc[part]) for part in parts])


@pytest.mark.parametrize("load", [dd.from_pandas, from_delayed])
@pytest.mark.parametrize("labels", [(False, True), (0, 1), ("0", "1"), ("True", 2.5), ("007", 7)])
def test_labels_that_dask_turns_to_text_are_the_classes_of_pandas(client, load, labels):
    rows = table(300)
    rows["y"] = pd.Series([labels[int(a > 0)] for a in rows.a], dtype=object).mask(rows.b > 0.5)
    frame, X = load(rows, npartitions=3), rows.drop(columns="y")
    assert frame.y.dtype == "string"
    model = onmoe.dask.fit(onmoe.MoEClassifier(seed=1), frame[frame.a > -9], "y")
    classes = model.predict_proba_one({})
    assert {(label, type(label)) for label in classes} == {(y, type(y)) for y in labels}
    assert (model.predict_many(X) == rows.y)[rows.y.notna()].mean() > 0.9


def test_quantities_that_dask_turns_to_text_are_learned(client):
    rows = table(300)
    frame = dd.from_pandas(rows.assign(y=rows.a.astype(object)), npartitions=2)
    model = onmoe.dask.fit(onmoe.MoERegressor(seed=1), frame, "y")
    assert rmse(model.predict_many(rows.drop(columns="y")), rows.a) < 0.2 * rows.a.std()


def test_two_labels_that_dask_has_made_one_are_refused(client):
    frame = dd.from_pandas(table(20).assign(y=[1, "1"] * 10), npartitions=2)
    with pytest.raises(ValueError, match="one text of the labels 1 and '1'"):
        onmoe.dask.fit(onmoe.MoEClassifier(), frame, "y")


def test_bad_arguments(client):
    rows, model = table(20), onmoe.MoEClassifier()
    frame = dd.from_pandas(rows, npartitions=2)
    for arguments, reason in [
        ((model, rows, "y"), "must be a Dask data frame"),
        ((model, frame, "z"), "no column 'z'"),
        ((forecaster(), frame.assign(time=0), "a"), "no column 'shop'"),
        ((onmoe.MoEClassifier.fast(), frame, "y"), "no gates"),
        ((onmoe.MoEClassifier(time="a"), frame, "y"), "depend on all rows in their order"),
        ((onmoe.MoEClassifier(seed=-1), frame.assign(y=np.nan), "y"), "no row with a label"),
        ((model, frame.assign(y=np.nan), "y"), "no row with a label"),
        ((model, frame.assign(a=np.inf), "y"), "'a' is infinite"),
    ]:
        with pytest.raises((TypeError, ValueError), match=reason):
            onmoe.dask.fit(*arguments)


def test_a_killed_worker_changes_nothing(client, tmp_path):
    def die_once(rows, partition_info=None):
        if partition_info["number"] == 3 and not (tmp_path / "died").exists():
            (tmp_path / "died").touch()
            os.kill(os.getpid(), signal.SIGKILL)
        return rows

    frame = dd.from_pandas(table(), npartitions=8)
    calm, upset = (
        onmoe.dask.fit(onmoe.MoEClassifier(seed=1), given, "y").engine.state.saved()
        for given in (frame, frame.map_partitions(die_once, meta=frame._meta))
    )
    assert (tmp_path / "died").exists()
    assert all(calm[name].tobytes() == upset[name].tobytes() for name in calm)


@pytest.fixture
def parts(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rows = table()
    for place in range(4):
        rows[600 * place :][:600].assign(id=place).to_parquet(f"part{place}.parquet")
    return ["run", "part*.parquet", "--target", "y", "--drop", "id"]


def test_the_command_on_its_own_cluster_and_on_another(client, parts, capsys):
    assert main([*parts, "--scheduler", client.scheduler.address, "--save", "joined"]) == 0
    assert "2,400 rows in 4 files" in capsys.readouterr().out
    assert main([*parts, "--workers", "1", "--save", "own", "--json"]) == 0
    result = json.loads(capsys.readouterr().out)
    assert (result["rows"], result["files"], result["task"]) == (2400, 4, "classification")
    own, joined = onmoe.load("own"), onmoe.load("joined")
    assert accuracy(own) > 0.92
    X = table().drop(columns="y")
    assert own.predict_proba_many(X).equals(joined.predict_proba_many(X))
    assert main(["predict", "own", "part0.parquet"]) == 0


def test_the_command_names_a_bad_row_on_a_worker(client, tmp_path, capsys):
    (tmp_path / "1.csv").write_text("a,y\n1,0.5\nx,1.5\n")
    (tmp_path / "2.csv").write_text("A,y\n1,0.5\n2,1.5,7\n" + "3,2\n" * 9)
    line = ["run", f"{tmp_path}/*.csv", "--scheduler", client.scheduler.address]
    assert main(line) == 1
    assert "2.csv, line 3" in capsys.readouterr().err
    assert main([*line, "--skip-bad-rows"]) == 0
    assert "12 rows in 2 files, 1 more skipped" in capsys.readouterr().out


@pytest.mark.parametrize(
    "more", ["--fast", "--report r.html", "--scheduler 127.0.0.1:1", "--time a", "--series town"]
)
def test_options_that_need_one_model_are_refused(parts, more, capsys):
    assert main([*parts, "--workers", "2", *more.split()]) == 1
    assert f"{more.split()[0]} cannot go with --workers" in capsys.readouterr().err
