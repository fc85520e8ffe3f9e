import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from river import conf, evaluate, linear_model, metrics
from sklearn.metrics import log_loss

from benchmarks import (
    ablation,
    accuracy,
    cache,
    calls,
    command,
    data,
    drift,
    growth,
    intervals,
    merging,
    overheads,
    scoring,
    soak,
    speed,
    suite,
)
from benchmarks.data import CLASSIFICATION, REGRESSION
from benchmarks.hazards import cases
from benchmarks.rivals import FOREST, LINEAR, NO_CHANGE, ONMOE, PEERS
from benchmarks.runner import PLAIN, Replay, RowLoop, Runner, Trial, Unavailable
from streams import scenarios


@pytest.fixture(autouse=True)
def empty_cache(tmp_path, monkeypatch):
    monkeypatch.setattr(cache, "FOLDER", tmp_path / "cache")


def stream_of(task, rows=600):
    return data.from_scenario("gradual", scenarios.gradual(task, rows))


def verdicts(capsys):
    return re.findall(r"^- \*\*(.*)\.\*\*", capsys.readouterr().out, re.MULTILINE)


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
    output = capsys.readouterr().out
    assert "| scenario | river.linear_model:" in output and "| local_classification |" in output
    assert [path.name for path in tmp_path.glob("*.png")] == ["local_classification.png"]


@pytest.mark.parametrize("name", ["no_such:thing", "river.stats:Mean", "river-arf"])
def test_a_wrong_learner_is_named(name, capsys):
    with pytest.raises(SystemExit):
        drift.main(["--learners", name])
    assert name in capsys.readouterr().err.splitlines()[-1]


def test_the_soak_finds_non_finite_state():
    model = ONMOE.build(stream_of(REGRESSION))
    assert soak.non_finite_arrays(model) == 0
    model.engine.state["student_weights"].flat[0] = np.nan
    assert soak.non_finite_arrays(model) == 1


def test_the_soak_never_brings_an_id_back_or_steps_back_in_time():
    first, second = (soak.chunk(REGRESSION, 1000, number).X for number in (0, 1))
    assert not set(first.visitor) & set(second.visitor)
    assert pd.concat([first, second]).time.is_monotonic_increasing


@pytest.mark.parametrize("task", data.TASKS)
def test_an_ablated_model_has_lost_that_part_alone(task):
    def seats(model):
        return int(np.bitwise_or.reduce(model.engine.state["pool"]["seated"]))

    whole = cases.default(task, 1)
    assert seats(ablation.VARIANTS[ablation.WHOLE].build(task, 1)) == seats(whole)
    assert (seats(whole) ^ seats(ablation.VARIANTS["trees"].build(task, 1))).bit_count() == 1
    plain = ablation.VARIANTS["KBE's error term"].build(task, 1)
    assert plain.engine.state["routed"]["error_weight"] == 0
    assert whole.engine.state["routed"]["error_weight"] > 0


def test_a_label_is_timed_on_events_that_wait(monkeypatch):
    stream, accepted = stream_of(REGRESSION, rows=5), []
    label = calls.Call(lambda *given: accepted.append(one(*given)), None)
    one = calls.LABEL.one
    monkeypatch.setattr(calls, "LABEL", label)
    batches = [(x, y, id) for id, (x, y) in enumerate(pairs(stream))]
    calls.microseconds(ONMOE.build(stream), label, batches, 1)
    assert accepted and all(accepted)


@pytest.mark.parametrize("task", data.TASKS)
def test_onmoe_scores_the_same_through_replay_and_dicts(task):
    stream = stream_of(task)
    for trial in PLAIN, Trial(delay=5), Trial(frozen_at=500):
        assert np.allclose(
            ONMOE.residuals(stream, trial), ONMOE.through_dicts.residuals(stream, trial)
        )
    if task == CLASSIFICATION:
        assert np.allclose(ONMOE.likelihoods(stream), ONMOE.through_dicts.likelihoods(stream))


def test_a_figure_that_is_missing_misses_its_target(capsys):
    for value in 1, 1.001, np.nan:
        command.at_most("A ratio", value, 1)
    assert verdicts(capsys) == ["Met", "Missed", "Missed"]


def residuals_of(size):
    """Every learner of onmoe's is off by `size` on every row, and the rivals are as they are."""

    def rig(monkeypatch):
        real = Runner.residuals

        def residuals(runner, stream, trial=PLAIN):
            if isinstance(runner, Replay) or runner in suite.ROUTES.values():
                return np.full(len(stream), size)
            return real(runner, stream, trial)

        monkeypatch.setattr(Runner, "residuals", residuals)

    return rig


def cost_of(microseconds):
    """The rivals cost 10."""
    return lambda monkeypatch: monkeypatch.setattr(
        Runner,
        "microseconds",
        lambda runner, _: microseconds if runner in speed.OURS.values() else 10,
    )


def growth_as(power):
    def job(size):
        model = ONMOE.build(stream_of(REGRESSION, rows=10))
        model.engine.state.bytes = 100 * size**power
        return model, size ** (power - 1)

    def rig(monkeypatch):
        jobs = {name: usual._replace(run=job) for name, usual in growth.JOBS.items()}
        monkeypatch.setattr(growth, "JOBS", jobs)

    return rig


def soak_with(step):
    periods = pd.DataFrame(dict.fromkeys(soak.LEVEL, 1 + step * np.arange(3)) | {"faults": step})
    return lambda monkeypatch: monkeypatch.setattr(
        soak, "soak", lambda task, *_: periods.assign(task=task)
    )


def stalls_of(nanoseconds):
    times = [1000] * 99 + [nanoseconds]

    def rig(monkeypatch):
        stream = stream_of(REGRESSION, rows=100)
        monkeypatch.setattr(
            overheads, "_streams", lambda _: [(stream, lambda: ONMOE.build(stream))]
        )
        monkeypatch.setattr(overheads, "_nanoseconds", lambda *_: times)

    return rig


def covering(share):
    def bounds(stream, level, delay=0):
        is_missed = np.arange(len(stream)) % 100 >= 100 * share(level)
        return np.array([stream.y + is_missed, stream.y + 2])

    return lambda monkeypatch: monkeypatch.setattr(intervals, "onmoe_bounds", bounds)


def merged_at(accuracy):
    def rig(monkeypatch):
        table = pd.DataFrame(np.random.default_rng(0).random((64, 10))).assign(target=1)
        monkeypatch.setattr(merging, "_covertype", lambda _: table)
        monkeypatch.setattr(merging, "compare", lambda *_: {"averaged": 80, "merged": accuracy})

    return rig


@pytest.fixture
def small_suite(tmp_path):
    """One stream for each task, on which every peer has an error of 50."""
    folder, peers = tmp_path / "suite", []
    folder.mkdir()
    for task, metric in zip(data.TASKS, ("accuracy", "rmse"), strict=True):
        stream = stream_of(task, rows=200)
        stream.X.assign(target=stream.y).to_csv(folder / f"{task}.csv.gz", index=False)
        peers += [{"stream": task, "metric": metric, "learner": p, "score": 50} for p in PEERS]
    pd.DataFrame(peers).to_csv(folder / "peers.csv", index=False)
    return tmp_path


@pytest.mark.parametrize("verdict", ["Met", "Missed"])
@pytest.mark.parametrize(
    ("script", "arguments", "count", "good", "bad"),
    [
        (suite, "", 5, residuals_of(0), residuals_of(100)),
        (accuracy, "--only no_labels", 1, residuals_of(0), residuals_of(100)),
        (
            drift,
            "--scenarios recurring_regression --learners onmoe river-linear",
            1,
            residuals_of(0),
            residuals_of(100),
        ),
        (speed, "--only rivals", 3, cost_of(2), cost_of(6)),
        (speed, "--only latency", 1, stalls_of(10_000), stalls_of(100_000)),
        (growth, "", 5, growth_as(1), growth_as(2)),
        (soak, "", 4, soak_with(0), soak_with(1)),
        (intervals, "--only uneven_noise", 1, covering(float), covering(np.square)),
        (merging, "--only large", 1, merged_at(80), merged_at(79.9)),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_commands_print_their_verdicts(
    script, arguments, count, good, bad, verdict, small_suite, capsys, monkeypatch
):
    (good if verdict == "Met" else bad)(monkeypatch)
    monkeypatch.chdir(small_suite)
    script.main([str(small_suite), *arguments.split()])
    assert verdicts(capsys) == [verdict] * count


@pytest.mark.parametrize(
    ("script", "arguments", "title"),
    [
        (suite, "--seeds 1", "Mean error ratio by route"),
        (speed, "--only release --release .", "Against the last release"),
        (calls, "--rows 100 --only rows", "Calls on rows"),
        (growth, "--shrink 1000 --only waiting classes", "Ten times the job"),
        (soak, "--periods 3 --period-rows 1000", "A long run"),
    ],
    ids=["suite", "release", "calls", "growth", "soak"],
)
def test_commands_run_on_the_engine_and_print_the_manuals_tables(
    script, arguments, title, small_suite, capsys, monkeypatch
):
    monkeypatch.chdir(Path(__file__).parents[1])
    script.main([str(small_suite), *arguments.split()])
    output, heading = capsys.readouterr().out, f"### {title}\n"
    assert heading in output and "nan" not in output
    assert heading in Path("docs/benchmarks.md").read_text()
