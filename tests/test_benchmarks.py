from dataclasses import replace

import numpy as np
import pytest
from river import conf, evaluate, linear_model, metrics
from sklearn.metrics import log_loss

from benchmarks import accuracy, cache, data, drift, intervals, scoring, soak, speed, suite
from benchmarks.data import CLASSIFICATION, REGRESSION
from benchmarks.rivals import FOREST, LINEAR, NO_CHANGE, ONMOE, PEERS
from benchmarks.runner import PLAIN, RowLoop, Trial, Unavailable
from streams import scenarios


@pytest.fixture(autouse=True)
def empty_cache(tmp_path, monkeypatch):
    monkeypatch.setattr(cache, "FOLDER", tmp_path / "cache")


def stream_of(task, rows=600):
    return data.from_scenario("gradual", scenarios.gradual(task, rows))


def pairs(stream):
    return zip(stream.dicts(), stream.y.tolist(), strict=True)


@pytest.mark.parametrize("delay", [0, 7])
def test_errors_agree_with_rivers_own_evaluation(delay):
    stream = stream_of(REGRESSION)
    model = LINEAR.build(stream, PLAIN)
    rmse = evaluate.progressive_val_score(pairs(stream), model, metrics.RMSE(), delay=delay + 1)
    assert LINEAR.error(stream, Trial(delay=delay)) == pytest.approx(rmse.get())


def test_temporal_kappa_and_log_loss_agree_with_their_definitions():
    stream = stream_of(CLASSIFICATION)
    answers, _ = LINEAR.run(LINEAR.prepare(stream), method="predict_proba_one")
    labels, chances = stream.with_label_codes().y, np.array([p[True] for p in answers])
    assert scoring.log_loss(LINEAR.likelihoods(stream)) == pytest.approx(log_loss(labels, chances))
    ours, repeated = 1 - LINEAR.error(stream) / 100, np.sum(labels[1:] == labels[:-1]) / 600
    kappa = scoring.temporal_kappa(LINEAR.error(stream), NO_CHANGE.error(stream))
    assert kappa == pytest.approx((ours - repeated) / (1 - repeated))


def test_a_frozen_learner_gets_no_more_labels():
    stream = stream_of(REGRESSION)
    residuals = NO_CHANGE.residuals(stream, Trial(frozen_at=500))
    assert np.array_equal(residuals, stream.y[500:] - stream.y[499])


def test_no_prediction_is_wrong_whatever_the_label():
    wrong = scoring.residuals(CLASSIFICATION, np.array([0, 0, 0, 1]), [None, np.nan, 0, 0])
    assert wrong.tolist() == [1, 1, 0, 1]


def test_ratios_are_clipped_then_averaged_geometrically():
    ratios = [scoring.error_ratio(*pair) for pair in [(1, 100), (1, 0), (0, 0), (3, 2)]]
    assert ratios == [0.25, 4, 1, 1.5]
    assert scoring.mean_ratio(ratios) == pytest.approx(1.5**0.25)


def test_the_interval_score_is_best_at_the_true_quantiles():
    y = np.random.default_rng(0).normal(size=100_000)
    half_widths = np.linspace(1, 2.5, 31)
    scores = [scoring.interval_score(y, -h, h, 0.9) for h in half_widths]
    assert half_widths[np.argmin(scores)] == pytest.approx(1.645, abs=0.05)


def test_the_jackknife_on_residuals_is_the_jackknife_around_the_model():
    stream = stream_of(REGRESSION, rows=100)
    model, bounds = conf.RegressionJackknife(FOREST.build(stream, PLAIN), 0.9), []
    for x, y in pairs(stream):
        interval = model.predict_one(x, with_interval=True)
        bounds.append((interval.lower, interval.upper))
        model.learn_one(x, y)
    residuals = FOREST.residuals(stream)
    assert np.allclose(
        stream.y - residuals + intervals.jackknife(residuals, 0.9), np.array(bounds).T
    )


def test_recovery_time_counts_from_the_change():
    losses = np.ones(4000)
    losses[1300:1400] = losses[3000:] = 1000
    assert scoring.recovery_times(losses, (1000, 2000, 3000)) == [400, 0, np.inf]


def test_spill_counts_only_the_rows_outside_the_region():
    scenario = scenarios.local(REGRESSION, rows=1000)
    loss = np.where(scenario.region, 100, 1.21)
    assert drift.measure(scenario, REGRESSION, loss, np.ones(1000))[drift.SPILL] == pytest.approx(
        0.1
    )


def test_the_cache_tells_rows_settings_and_trials_apart():
    stream = stream_of(REGRESSION, rows=50)
    faster = RowLoop(lambda *_: linear_model.LinearRegression(intercept_lr=0.1))
    runs = [
        (LINEAR, stream, PLAIN),
        (LINEAR, replace(stream, y=stream.y + 1), PLAIN),
        (LINEAR, replace(stream, X=stream.X**2), PLAIN),
        (LINEAR, stream, Trial(delay=1)),
        (faster, stream, PLAIN),
    ]
    first, second = ([runner.error(*run) for runner, *run in runs] for _ in range(2))
    assert first == second
    assert len(set(first)) == len(list(cache.FOLDER.iterdir())) == len(runs)


@pytest.mark.parametrize("name", ["keystroke", "abalone"])
@pytest.mark.parametrize("peer", ["river-linear", "vw"])
def test_peers_score_as_in_the_suites_table(shared, name, peer):
    if peer == "vw":
        pytest.importorskip("vowpalwabbit")
    (stream,) = data.suite(shared, [name])
    published = data.published_errors(shared, stream)[peer]
    assert PEERS[peer].error(stream) == pytest.approx(published, rel=1e-4)


def test_moa_says_what_it_needs():
    with pytest.raises(Unavailable, match="--moa-python"):
        PEERS["moa-soknl"].error(stream_of(REGRESSION))


def test_a_users_learner_runs_over_the_scenarios_that_suit_it(tmp_path, capsys):
    chosen = [
        "--scenarios",
        "local_classification",
        "local_regression",
        "new_classes_classification",
    ]
    drift.main(
        ["--learners", "river.linear_model:LogisticRegression", "--plots", str(tmp_path), *chosen]
    )
    assert "| local_classification | river.linear_model:" in capsys.readouterr().out
    assert [path.name for path in tmp_path.glob("*.png")] == ["local_classification.png"]


@pytest.mark.parametrize("name", ["no_such:thing", "river.stats:Mean", "river-arf"])
def test_a_wrong_learner_is_named(name, capsys):
    with pytest.raises(SystemExit):
        drift.main(["--learners", name])
    assert name in capsys.readouterr().err.splitlines()[-1]


def test_the_soak_finds_non_finite_state():
    model = {"nested": [np.array([1, np.inf])], "records": np.full(2, np.nan, [("a", "f4")])}
    assert soak.non_finite_numbers(model) == 3


@pytest.mark.parametrize("task", data.TASKS)
def test_onmoe_scores_the_same_through_replay_and_dicts(task):
    stream = stream_of(task)
    for trial in PLAIN, Trial(delay=5), Trial(frozen_at=500):
        assert np.allclose(
            ONMOE.residuals(stream, trial), ONMOE.through_dicts.residuals(stream, trial)
        )
    if task == CLASSIFICATION:
        assert np.allclose(ONMOE.likelihoods(stream), ONMOE.through_dicts.likelihoods(stream))


@pytest.mark.parametrize(
    ("script", "arguments", "verdicts"),
    [
        (suite, "--streams keystroke --seeds 1 --timed-rows 100", 3),
        (accuracy, "--streams keystroke --seeds 1 --only log_loss no_labels", 2),
        (speed, "--streams keystroke --rows 300 --only rivals sizes", 8),
        (intervals, "--only uneven_noise", 1),
        (soak, "--periods 3 --period-rows 1000", 8),
    ],
)
def test_commands_print_their_verdicts(script, arguments, verdicts, shared, capsys, monkeypatch):
    if script is speed:
        pytest.importorskip("vowpalwabbit")
    monkeypatch.chdir(cache.FOLDER.parent)
    script.main([str(shared), *arguments.split()])
    output = capsys.readouterr().out
    assert output.count("**Met.**") + output.count("**Missed.**") == verdicts
    assert "nan" not in output
