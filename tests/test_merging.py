import pickle

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from river import linear_model

import onmoe
from onmoe import MoEClassifier, MoERegressor
from onmoe.cli import main
from tests.features.support import forecaster, long_table, rmse, seasonal


def trained(kind, X, y, **parameters):
    model = kind(**{"seed": 1} | parameters)
    model.learn_many(X, y)
    return model


def plane(rows, seed=0):
    X = pd.DataFrame(np.random.default_rng(seed).normal(size=(rows, 2)), columns=["a", "b"])
    return X, X.a * X.b


def quadrants(kind, X, y, **parameters):
    owners = 2 * (X.a > 0) + (X.b > 0)
    return [trained(kind, X[owners == k], y[owners == k], **parameters) for k in range(4)]


def arrays(model):
    return {name: array.tobytes() for name, array in model.engine.state.saved().items()}


def test_regions_are_joined_where_averaging_fails():
    (X, y), (queries, truth) = plane(3000), plane(1000, 1)
    models = quadrants(MoERegressor, X, y)
    merged = onmoe.merge(models)
    averaged = np.mean([model.predict_many(queries) for model in models], axis=0)
    single = trained(MoERegressor, X, y).predict_many(queries)
    error = np.std(merged.predict_many(queries) - truth)
    assert error < 1.05 * np.std(single - truth)
    assert error < 0.3 * np.std(averaged - truth)


def test_intervals_still_cover():
    (X, y), (queries, truth) = plane(4000), plane(2000, 1)
    noise = np.random.default_rng(2).normal(size=6000)
    merged = onmoe.merge(quadrants(MoERegressor, X, y + noise[:4000], confidence_level=0.8))
    bounds = merged.predict_many(queries, with_interval=True)
    assert 0.7 < (truth + noise[4000:]).between(bounds.lower, bounds.upper).mean() < 0.9


def test_other_scales_features_categories_and_classes():
    sizes = np.random.default_rng(0).uniform(1, 2, 300)
    small = [{"size": s, "site": "pond"} for s in sizes]
    large = [{"size": 1e4 * s, "legs": s, "site": "sea"} for s in sizes]
    labels = [["ant", "bee"][int(s > 1.5)] for s in sizes], [3 + int(s > 1.5) for s in sizes]
    merged = onmoe.merge(map(trained, [MoEClassifier] * 2, (small, large), labels))
    assert set(merged.classes) == {"ant", "bee", 3, 4}
    assert np.mean(merged.predict_many(large) == np.array(labels[1], object)) > 0.9
    assert np.mean(merged.predict_many(small) == np.array(labels[0], object)) > 0.9
    assert "legs" in repr(merged.summary())


def test_a_region_and_a_class_that_have_left_memory_are_kept():
    rng = np.random.default_rng(0)
    centres = {"old": (0, 6), "new": (6, 0), "other": (-6, -6)}
    X = {name: rng.normal(centre, 1, (1500, 2)) for name, centre in centres.items()}
    y = ["old"] * 1500 + ["new"] * 1500
    forgetful = trained(MoEClassifier, np.r_[X["old"], X["new"]], y, memory=256)
    merged = onmoe.merge([forgetful, trained(MoEClassifier, X["other"], ["other"] * 1500)])
    for name in centres:
        assert np.mean(merged.predict_many(X[name]) == name) > 0.95


def test_models_count_by_their_rows():
    X = np.random.default_rng(0).random((5000, 2))
    models = [
        trained(MoEClassifier, part, [len(part)] * len(part), memory=1024)
        for part in (X[:3000], X[3000:4000])
    ]
    assert onmoe.merge(models).predict_proba_many(X[4000:])[:, 0].mean() == pytest.approx(
        0.75, abs=0.1
    )


@pytest.mark.parametrize("delay", [0, 30])
def test_the_result_is_an_ordinary_model(delay, tmp_path):
    X, y = plane(1200)
    y, models = y > 0, [MoEClassifier(delay=delay, seed=seed) for seed in range(3)]
    for place, model in enumerate(models):
        model.replay(X[place::4], y[place::4])
        model.notes = {"unit": "kg", "place": place}
    before = list(map(arrays, models))
    merged = onmoe.merge(models)
    assert list(map(arrays, models)) == before
    assert arrays(onmoe.merge(models[::-1])) == arrays(merged)
    assert (merged.n_rows, merged.delay, merged.notes) == (900, delay, {"unit": "kg"})
    assert repr(merged.summary()) and merged.debug_one({"a": 1, "b": 1})

    merged.save(tmp_path / "merged")
    loaded = onmoe.load(tmp_path / "merged")
    assert (loaded.replay(X[3::4], y[3::4]) == merged.replay(X[3::4], y[3::4])).all()
    again = onmoe.merge([loaded, trained(MoEClassifier, X[:50], y[:50], delay=delay)])
    queries, truth = plane(500, 1)
    assert again.n_rows == 1250
    assert np.mean(again.predict_many(queries) == (truth > 0)) > 0.93


def test_size_does_not_grow_with_the_number_of_models():
    X, y = plane(9600)
    merged = onmoe.merge(trained(MoERegressor, X[k::32], y[k::32]) for k in range(32))
    assert len(pickle.dumps(merged)) < 1.2 * len(pickle.dumps(trained(MoERegressor, X, y)))


def test_the_result_has_room_for_the_rows_that_its_inputs_remember():
    X, y = plane(4000)
    merged = onmoe.merge(trained(MoERegressor, X[k::4], y[k::4], memory=256) for k in range(4))
    state = merged.engine.state
    assert merged.memory == 1024
    assert len(np.unique(state["memory_rows"]["target"][1024:])) > 3900  # each, and not some twice


def test_the_result_searches_neighbours_as_teachers_with_more_rows_do():
    X = np.random.default_rng(0).normal(size=(12_000, 3))
    models = [trained(MoERegressor, X[k::2], np.sin(2 * X[k::2, 0]), memory=128) for k in range(2)]
    metrics = [
        np.sort(model.engine.state["metric"][:3]) for model in (*models, onmoe.merge(models))
    ]
    assert metrics[2].max() == pytest.approx((metrics[0].max() + metrics[1].max()) / 2)


def test_one_trained_model_is_copied():
    model = trained(MoERegressor, *plane(100))
    merged = onmoe.merge([MoERegressor(), model])
    assert arrays(merged) == arrays(model)
    merged.learn_one({"a": 1}, 2)
    assert (model.n_rows, onmoe.merge([MoERegressor(), MoERegressor()]).n_rows) == (100, 0)


def test_a_model_in_which_events_wait_is_refused_until_they_have_labels():
    models = [trained(MoERegressor, *plane(100, seed)) for seed in range(2)]
    models[1].predict_one({"a": 1}, id=1)
    with pytest.raises(ValueError, match=r"Model 2 of 2 .* events wait"):
        onmoe.merge(models)
    models[1].label(1, 0.5)
    assert onmoe.merge(models).n_rows == 201


def forecasters(parts):
    models = [forecaster() for _ in parts]
    for model, (X, y) in zip(models, parts, strict=True):
        model.learn_many(X, y)
    return models


def test_series_that_were_learned_apart_are_joined(tmp_path):
    days, shops = 150, 24
    X, y = long_table(seasonal(days + 14, shops)[1])
    past, week, later = np.split(np.arange(len(y)), [days * shops, (days + 7) * shops])
    parts = [(X.iloc[rows], y[rows]) for rows in (past[0::2], past[1::2], past)]
    *halves, single = forecasters(parts)
    onmoe.merge(halves).save(tmp_path / "merged")
    merged = onmoe.load(tmp_path / "merged")
    assert merged.n_rows == single.n_rows
    assert sorted(merged.forecast(1).shop) == sorted(X.shop.unique())
    for rows in week, later:
        ours, theirs = (rmse(m.predict_many(X.iloc[rows]), y[rows]) for m in (merged, single))
        assert ours < 1.1 * theirs
        for model in merged, single:
            model.learn_many(X.iloc[rows], y[rows])


def test_series_that_cannot_be_joined_say_why():
    X, y = long_table(seasonal(40, 2)[1])
    hourly = long_table(seasonal(40, 2)[1], "h")[0].replace({"shop": {"s0": "a", "s1": "b"}})
    early, late, other = forecasters([(X[:40], y[:40]), (X[40:], y[40:]), (hourly, y)])
    for models, reason in ([early, late], "share a series"), ([early, other], "different steps"):
        with pytest.raises(ValueError, match=reason):
            onmoe.merge(models)


def test_ids_and_words_survive_a_merge():
    random = np.random.default_rng(0)
    customer, mood = random.integers(40, size=5000), random.choice(["good", "bad"], 5000)
    notes = [f"visit v{number} was {word}" for number, word in enumerate(mood)]
    X = pd.DataFrame({"customer": customer, "note": notes})
    y = random.normal(size=40)[customer] + (mood == "good")
    merged = onmoe.merge(trained(MoERegressor, X[k:4000:2], y[k:4000:2]) for k in range(2))
    assert rmse(merged.predict_many(X[4000:]), y[4000:]) < 0.2 * y.std()


CELLS = st.sampled_from([None, 0, 0, 1, 2.5, -1e12, 1e-300, 1e200, "x", "y", True])
ROWS = st.lists(st.tuples(st.dictionaries(st.sampled_from("abc"), CELLS), st.integers(0, 3)))


@settings(max_examples=60, deadline=None, derandomize=True, database=None)
@given(st.sampled_from([MoEClassifier, MoERegressor]), st.lists(ROWS, min_size=2, max_size=3))
def test_any_small_models_merge_into_one_that_loads(tmp_path_factory, kind, parts):
    models = [kind(seed=1, memory=128) for _ in parts]
    for model, rows in zip(models, parts, strict=True):
        for x, y in rows:
            model.learn_one(x, y)
    path = tmp_path_factory.getbasetemp() / "small"
    onmoe.merge(models).save(path)
    merged = onmoe.load(path)  # which checks every count, and that all is finite
    assert merged.n_rows == sum(map(len, parts))
    merged.learn_one({"a": 1}, 1)
    assert np.isfinite(merged.predict_one({"a": 2, "b": "x"}))


@pytest.mark.parametrize(
    ("models", "reason"),
    [
        ([], "no models"),
        (MoERegressor(), "a list of models"),
        ([MoERegressor(), MoEClassifier()], "Classifiers and regressors"),
        ([MoERegressor(), MoERegressor.fast()], "Model 2 of 2 .* no gates"),
        ([linear_model.LinearRegression()], "LinearRegression; only"),
        ([MoERegressor(), MoERegressor(delay=3)], "differ in delay"),
        ([MoERegressor(), MoERegressor(categorical="a")], "differ in categorical"),
        ([MoEClassifier(time="t")] * 2, "histories depend on all rows in their order"),
        ([forecaster(kind=MoEClassifier)] * 2, "no regressor with series="),
    ],
)
def test_refusals_say_why(models, reason):
    with pytest.raises((TypeError, ValueError), match=reason):
        onmoe.merge(models)


def test_the_command(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    X, y = plane(800)
    rows = X.assign(y=np.where(y > 0, "same", "opposite"))
    for name, part in {"a": rows[X.a < 0], "b": rows[X.a > 0], "c": X}.items():
        part.to_csv(f"{name}.csv", index=False)
        assert main(["run", f"{name}.csv", "--save", name]) == 0
    assert main(["merge", "a", "b", "-o", "both"]) == 0
    assert np.mean(onmoe.load("both").predict_many(X) == rows.y) > 0.95
    for line in "inspect both", "predict both a.csv", "run a.csv --resume both":
        assert main(line.split()) == 0
    refused = {"a b -o a": "overwrite", "a a -o d": "twice", "a c -o d": "different columns"}
    for line, reason in (refused | {"a a.csv -o d": "a.csv"}).items():
        capsys.readouterr()
        assert main(["merge", *line.split()]) == 1
        assert reason in capsys.readouterr().err
    assert not (tmp_path / "d").exists()
