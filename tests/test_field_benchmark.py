import sys
from dataclasses import replace
from datetime import timedelta
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import log_loss, mean_pinball_loss

from benchmarks import cache
from benchmarks.field import accuracy, ahead, data, features, ours, quantiles, rivals, speed
from benchmarks.field.__main__ import main
from benchmarks.field.steps import Steps

INDEX = """name,kind,task,keys,step,delay
card_fraud,events,binary,customer terminal,,6h
trips,events,regression,customer,,
sales,series,regression,shop,day,7D
load,series,regression,,hour,1D
retail,series,regression,shop,month,89D
"""
START = pd.Timestamp("2020-01-01")


def generated():
    rng, n = np.random.default_rng(0), 600
    time = START + pd.to_timedelta(np.sort(rng.integers(0, 5 * 24, n)), "h")
    customer, amount = rng.choice(["a b", "c:1", "d|e", None], n), rng.uniform(1, 9, n)
    events = pd.DataFrame({"time": time, "customer": customer, "amount": amount})
    yield (
        "card_fraud",
        events.assign(
            terminal=rng.choice(["s", "t"], n), target=rng.binomial(1, np.linspace(0.1, 0.9, n))
        ),
    )
    label_time = time + pd.to_timedelta(rng.integers(1, 20, n), "h")
    yield "trips", events.assign(label_time=label_time, target=rng.normal(amount))
    for name, spacing, steps, shops in (
        ("sales", "D", 100, 3),
        ("load", "h", 500, 1),
        ("retail", "MS", 70, 2),
    ):
        grid = [pd.date_range(START, periods=steps, freq=spacing), list("abc"[:shops])]
        table = pd.MultiIndex.from_product(grid, names=["time", "shop"]).to_frame(index=False)
        table["target"] = rng.normal(20 * (1 + table.index % shops))
        yield name, table.drop(rng.choice(np.arange(10, len(table)), 8))


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("field")
    (folder / "index.csv").write_text(INDEX)
    for name, table in generated():
        table.assign(row=range(len(table))).to_csv(folder / f"{name}.csv.gz", index=False)
    return folder


@pytest.fixture(scope="module")
def field(folder):
    return {stream.name: stream for stream in data.load(folder)}


@pytest.fixture(autouse=True)
def empty_cache(tmp_path, monkeypatch):
    monkeypatch.setattr(cache, "FOLDER", tmp_path / "cache")


@pytest.fixture
def stand_in(field, monkeypatch):
    """Puts a model in onmoe's place that is told the truth, and is off by `error(lead in days)`."""

    class StandIn:
        error = staticmethod(lambda lead: 0.001 * lead)

        def __init__(self, time, seed, delay=None, series=None):
            self.delay, self.now, self.waiting, self.labelled = delay, None, set(), []

        def replay(self, X, y, label_time=None, quantiles=None):
            assert (label_time is None) != (self.delay is None)
            if quantiles is None:
                return y + self.error(1)
            # Just above the target on a level's share of the rows, and just below on the others.
            turn = X.groupby("shop").cumcount() * 0.618 % 1
            above = pd.DataFrame({level: turn < level for level in quantiles})
            return (above / 100 - 0.005).add(y + self.error(1), axis=0)

        def replay_proba(self, X, y):
            p = np.clip(y + self.error(1), 0.01, 0.99)
            return pd.DataFrame({1: p, 0: 1 - p})

        def learn_many(self, X, y):
            assert self.now is None or X.time.min() > self.now
            self.now = X.time.max()

        def predict_many(self, X):
            lead = (X.time - self.now).dt.days
            assert lead.between(1, 7).all()
            return field["sales"].y[X.row] + self.error(lead)

        def predict_one(self, x, id=None):
            self.waiting.add(id)
            return len(self.labelled)

        predict_proba_one = predict_one

        def label(self, id, y):
            self.waiting.remove(id)
            self.labelled.append((id, y))

    module = SimpleNamespace(MoEClassifier=StandIn, MoERegressor=StandIn)
    monkeypatch.setitem(sys.modules, "onmoe", module)
    return StandIn


@pytest.fixture
def plain_rivals(monkeypatch):
    """The running mean in every rival's place, so that no package is needed."""
    mean = rivals.RUNNING_MEAN
    for name in "lightgbm", "catboost", "statsforecast":
        monkeypatch.setattr(rivals, name, lambda _: mean)
    monkeypatch.setattr(rivals, "VOWPAL_WABBIT", mean)
    band = replace(mean, name="band", compute=lambda s: mean.compute(s)[:, None] + [-1, 0, 1])
    monkeypatch.setattr(quantiles, "LIGHTGBM_QUANTILES", band)


def verdicts(capsys):
    lines = capsys.readouterr().out.splitlines()
    return [line.split("**")[1] for line in lines if line.startswith("- **")]


def with_other_labels_after(stream, row):
    unknown = stream.label_time > stream.X.time[row]
    return replace(
        stream, y=np.where(unknown, 1 - stream.y if stream.binary else 3 * stream.y, stream.y)
    )


def test_a_label_arrives_at_its_time_and_not_before(field):
    stream = field["trips"]
    for row in range(0, len(stream), 7):
        due = np.flatnonzero(stream.label_time <= stream.X.time[row])
        assert sorted(stream.labelled_before(row)) == due.tolist()


def test_the_loss_leaves_out_the_first_fifth(field):
    stream, p = field["card_fraud"], np.r_[np.full(120, np.nan), np.linspace(0.1, 0.9, 480)]
    assert stream.loss(p) == pytest.approx(log_loss(stream.y[120:], p[120:]))


@pytest.mark.parametrize("name", ["card_fraud", "trips", "sales", "load", "retail"])
def test_no_feature_uses_a_label_that_has_not_arrived(field, name):
    def store(stream):
        return features.plain(stream).assign(**features.overall(stream), **features.by_key(stream))

    stream = field[name]
    for row in np.linspace(0, 0.8 * len(stream), 9).astype(int):
        honest, changed = store(stream), store(with_other_labels_after(stream, row))
        pd.testing.assert_frame_equal(honest[: row + 1], changed[: row + 1])
        assert not honest.equals(changed)


def test_histories_and_lags_agree_with_their_definitions(field):
    stream = field["sales"]
    store, X, row = features.by_key(stream), stream.X, len(stream) - 1
    own = pd.Series(stream.y, X.time)[(X.shop == X.shop[row]).to_numpy()]
    known = own[: X.time[row] - timedelta(7)]
    assert store["level 0.1"][row] == pytest.approx(known.ewm(alpha=0.1).mean().iloc[-1])
    assert store["lag 14"][row] == own[X.time[row] - timedelta(14)]


@pytest.mark.parametrize(
    ("make", "name"),
    [
        (lambda _: rivals.lightgbm(4), "card_fraud"),
        (lambda _: rivals.lightgbm(4), "sales"),
        (lambda _: rivals.LIGHTGBM_QUANTILES, "sales"),
        (lambda _: rivals.catboost(2), "trips"),
        (lambda _: rivals.VOWPAL_WABBIT, "card_fraud"),
        (lambda _: rivals.VOWPAL_WABBIT, "trips"),
        (rivals.statsforecast, "sales"),
        (rivals.statsforecast, "load"),
    ],
)
def test_no_rival_uses_a_label_that_has_not_arrived(field, make, name):
    stream = field[name]
    rival = make(stream)
    pytest.importorskip(rival.package)
    honest = rival.predictions(stream)
    assert np.isfinite(honest[stream.scored]).all()
    for row in stream.scored.start, int(0.8 * len(stream)):
        changed = rival.predictions(with_other_labels_after(stream, row))
        so_far = slice(stream.scored.start, row + 1)
        assert np.array_equal(honest[so_far], changed[so_far])
        assert not np.array_equal(honest[row:], changed[row:])


def test_the_horizon_is_counted_in_steps(field):
    assert [Steps(field[name]).horizon for name in ("sales", "load", "retail")] == [7, 24, 3]


def test_the_cache_key_follows_content_and_not_how_pandas_holds_it(field):
    stream = field["trips"]
    other_types = stream.X.astype({"customer": object, "time": "datetime64[ns]"})
    assert replace(stream, X=other_types).digest == stream.digest
    later = stream.label_time + timedelta(seconds=1)
    for change in {"y": -stream.y}, {"label_time": later}, {"X": stream.X.assign(customer="z")}:
        assert replace(stream, **change).digest != stream.digest


def test_an_absent_rival_is_read_from_the_cache_or_not_measured(field, capsys):
    present = rivals.RUNNING_MEAN
    absent = replace(present, package="not_there", compute=lambda _: __import__("not_there"))
    assert absent.predictions(field["trips"]) is None
    assert verdicts(capsys) == ["Not measured."]
    assert present.loss(field["trips"]) == absent.loss(field["trips"])


def test_no_verdict_is_given_while_a_peer_is_absent(
    folder, stand_in, plain_rivals, monkeypatch, capsys
):
    absent = rivals.Rival("absent", "not_there", lambda _: __import__("not_there"))
    monkeypatch.setattr(rivals, "VOWPAL_WABBIT", absent)
    main([str(folder), "--only", "events", "--streams", "trips"])
    assert set(verdicts(capsys)) == {"Not measured."}


@pytest.mark.parametrize("section", ["events", "series", "totals", "quantiles"])
@pytest.mark.parametrize("verdict", ["Met.", "Missed."])
def test_verdicts_tell_good_from_bad(folder, stand_in, plain_rivals, capsys, section, verdict):
    if verdict == "Missed.":
        stand_in.error = staticmethod(lambda lead: 100 / lead)
    main([str(folder), "--only", section, "--streams", "card_fraud", "trips", "sales"])
    given = verdicts(capsys)
    assert len(given) >= 2 and set(given) == {verdict}


def test_a_missing_prediction_is_a_miss(folder, stand_in, plain_rivals, capsys):
    stand_in.error = staticmethod(lambda lead: np.nan)
    main(
        [
            str(folder),
            "--only",
            "events",
            "series",
            "totals",
            "quantiles",
            "--streams",
            "card_fraud",
            "sales",
        ]
    )
    assert set(verdicts(capsys)) == {"Missed."}


def test_each_day_is_held_to_its_own_rate(field):
    stream = field["card_fraud"]
    errors = accuracy.daily_errors(stream, stream.y * np.where(stream.X.time.dt.day == 4, 0.5, 1))
    assert errors[errors != 0].to_dict() == {pd.Timestamp("2020-01-04"): -0.5}


def test_each_lead_is_scored_as_that_lead(field, stand_in):
    assert ahead.rmse_by_lead(field["sales"]) == pytest.approx(0.001 * np.arange(1, 8))


def test_tied_counts_meet_any_level_that_the_tie_spans():
    y = np.repeat([0, 1, 2], [60, 20, 20])
    assert quantiles.coverage_gaps(y, np.tile([0, 0, 2], (100, 1))).tolist() == [0, 0, 0]
    assert quantiles.coverage_gaps(y, np.tile([-1, 1, 1], (100, 1))) == pytest.approx(
        [-10, 10, -10]
    )


def test_pinball_loss_agrees_with_scikit_learn():
    y, *columns = np.random.default_rng(0).normal(size=(4, 50))
    each = [mean_pinball_loss(y, q, alpha=a) for q, a in zip(columns, rivals.LEVELS, strict=True)]
    assert quantiles.pinball_loss(y, np.column_stack(columns)) == pytest.approx(np.mean(each))


def test_the_tenths_are_the_smallest_and_largest_series(field):
    stream = field["sales"]
    shops = [set(stream.X.shop[rows]) for rows in quantiles.parts(stream).values()]
    assert shops == [{"a", "b", "c"}, {"a"}, {"c"}]


def test_the_live_loop_gives_every_label_once_and_when_it_is_due(field, stand_in, monkeypatch):
    stream = field["trips"]
    model = ours.build(stream)
    monkeypatch.setattr(ours, "build", lambda _: model)
    assert ours.loop(stream)() == stream.n_arrived.tolist()
    assert sorted(model.labelled) == list(enumerate(stream.y))


@pytest.mark.parametrize("name", ["card_fraud", "trips", "sales"])
def test_onmoe_is_given_no_label_that_has_not_arrived(field, name):
    stream = field[name]
    row = len(stream) // 2
    honest, changed = ours.replay(stream), ours.replay(with_other_labels_after(stream, row))
    assert np.array_equal(honest[: row + 1], changed[: row + 1])
    assert not np.array_equal(honest, changed)


@pytest.mark.parametrize(("speed_up", "verdict"), [(9, "Met."), (1.5, "Missed.")])
def test_speed_verdicts_follow_the_ratio(
    folder, plain_rivals, monkeypatch, capsys, speed_up, verdict
):
    for costs in "_replays", "_loops", "_single_rows":
        monkeypatch.setattr(speed, costs, lambda _: (1, speed_up))
    main([str(folder), "--only", "speed"])
    assert verdicts(capsys) == [verdict] * 4


def test_speed_runs_the_real_rivals_and_caches_nothing(folder, capsys):
    pytest.importorskip("lightgbm")
    pytest.importorskip("vowpalwabbit")
    main([str(folder), "--only", "speed", "--streams", "trips"])
    assert capsys.readouterr().out.count("| trips |") == 3
    assert not cache.FOLDER.exists()
