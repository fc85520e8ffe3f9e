import json

import numpy as np
import pyarrow as pa
import pytest

import streams
from onmoe.cli.reading import tasks
from onmoe.cli.reading.guess import Guess


def choose(y):
    """The task, or None where the user is asked."""
    choice = tasks.Sample([pa.array(y)]).choice()
    return None if choice.is_open else choice.task


def test_suite_streams_get_their_task_or_a_question(shared):
    asked = set()
    for path in (shared / "suite").glob("*.csv.gz"):
        name = path.name.split(".")[0]
        try:
            assert Guess(streams.read(path)).choice.task == streams.catalogue.PUBLISHED[name].task
        except ValueError as question:
            assert "--task" in str(question)
            asked.add(name)
    assert asked == {"interchanging_rbf", "outdoor"}


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("k", [12, 40, 200])
def test_many_codes_are_never_taken_for_a_quantity(seed, k):
    random = np.random.default_rng(seed)
    shares = 1 / np.arange(1, k + 1) ** (seed / 2)  # From balanced to long-tailed.
    y = random.choice(k, 3000, p=shares / shares.sum())
    assert choose(y) is choose(random.permutation(k)[y]) is None


@pytest.mark.parametrize("seed", range(3))
def test_counts_are_never_taken_for_classes(seed):
    random = np.random.default_rng(seed)
    assert choose(random.normal(40, 12, 1000).round()) == "regression"
    assert choose(random.poisson(8, 1000)) == "regression"
    assert choose(np.ceil(random.lognormal(1, 1.5, 3000))) == "regression"
    assert choose(random.poisson(1.5, 1000)) is None
    assert choose(random.integers(18, 78, 1000)) is None


def test_small_files():
    assert choose([0, 1, 0]) == "classification"
    assert choose([120_000, 95_000, 240_000]) == "regression"
    assert choose([200, 404, 500] * 4) == "classification"
    assert choose([f"{i}.5" for i in range(30)]) is None


def test_an_open_task_is_asked_for_a_file_and_pointed_out_for_a_pipe(cli, write):
    path = write("d.csv", [{"x": i, "y": i % 15} for i in range(90)])
    assert "is 'y' a class or a quantity?" in cli("run d.csv").error
    assert "accuracy" in cli("run d.csv --json --task classification").json
    assert "they fit both tasks, so pass --task" in cli("run -", stdin=path.read_text()).err


@pytest.mark.parametrize(
    ("last", "oddity"),
    [
        (lambda i: f"note {i}", "rarely repeats"),
        (lambda i: f"2024-01-0{i % 3 + 1}", "holds times"),
        (lambda i: "checked" if i == 7 else "", "is mostly empty"),
    ],
)
def test_an_unlikely_last_column_is_not_guessed_for_the_target(cli, write, last, oddity):
    write("d.csv", [{"x": i, "y": i % 2, "z": last(i)} for i in range(40)])
    error = cli("run d.csv").error
    assert oddity in error and "--target" in error
    assert cli("run d.csv --target z --json").json["target"] == "z"


def test_a_guessed_target_that_never_changes_is_pointed_out(cli, write):
    write("d.csv", [{"x": i, "shop": "a7"} for i in range(9)])
    assert "every label is 'a7'; --target" in cli("run d.csv").err


def test_the_flag_overrides_the_labels(cli, write):
    write("d.csv", [{"x": i % 3, "y": i % 3} for i in range(60)])
    assert "accuracy" in cli("run d.csv --json").json
    assert "rmse" in cli("run d.csv --json --task regression").json


def test_a_word_among_quantities_is_a_bad_row(cli, write, make):
    rows = make(50, classify=False)
    rows[1]["y"] = "oops"
    assert "line 3: regression needs a number" in cli("run", write("d.csv", rows)).error
    assert cli("run d.csv --json --skip-bad-rows").json["skipped"] == 1


@pytest.mark.parametrize(("late", "cause"), [(lambda i: 2.5, "one is 2.5"), (int, "different")])
def test_late_labels_that_belie_the_guess_stop_the_run(cli, tmp_path, monkeypatch, late, cause):
    monkeypatch.setattr(tasks, "ENOUGH_LABELS", 50)
    for part, label in enumerate([lambda i: i % 2, late, late]):
        lines = "".join(f"{i},{label(i)}\n" for i in range(200))
        (tmp_path / f"part{part}.csv").write_text("x,y\n" + lines)
    error = cli("run part*.csv --fast").error
    assert cause in error and "--task" in error


@pytest.mark.parametrize(
    ("labels", "task"),
    [
        ([0, 1, 0, 1, 2.5, 3.25] * 5, "regression"),
        (list(range(40)), "regression"),
        ([200, 404, 500] * 12, "classification"),
        ([12, "more", 14] * 9, "classification"),
        ([None, None, 1.5, 2.5] * 5, "regression"),
    ],
)
def test_a_pipe_ends_with_the_result_of_the_file(cli, write, labels, task):
    path = write("d.csv", [{"x": i % 3, "y": y} for i, y in enumerate(labels)])
    piped = cli("run - --json --predictions -", stdin=path.read_text())
    result, expected = json.loads(piped.err.splitlines()[-1]), cli("run d.csv --json").json
    assert len(piped.out.splitlines()) == len(labels)
    assert result["task"] == task and task in piped.err.splitlines()[-2]
    for key in {"rows", "scored", "accuracy", "rmse", "no_change"} & {*expected}:
        assert result[key] == pytest.approx(expected[key])
