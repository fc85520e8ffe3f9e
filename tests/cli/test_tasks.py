import json

import numpy as np
import pyarrow as pa
import pytest

import streams
from onmoe.cli import tasks
from onmoe.cli.guess import Guess


def choose(X, y):
    table = pa.table({f"x{j}": column for j, column in enumerate(np.transpose(X))})
    return tasks.Sample([(table, pa.array(y))]).choice().task


def test_every_suite_stream_gets_its_task(shared):
    paths = sorted((shared / "suite").glob("*.csv.gz"))
    catalogue = streams.catalogue.PUBLISHED
    guessed = {path.name: Guess(streams.read(path)).choice.task for path in paths}
    assert paths and guessed == {name: catalogue[name.split(".")[0]].task for name in guessed}


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("k", [12, 40, 200])
def test_codes_and_counts_with_the_same_values_are_told_apart(seed, k):
    random = np.random.default_rng(seed)
    shares = 1 / np.arange(1, k + 1) ** (seed / 2)  # From balanced to long-tailed.
    y, noise = random.choice(k, 3000, p=shares / shares.sum()), random.normal(size=(3000, 5))
    assert choose(2 * random.normal(size=(k, 5))[y] + noise, y) == "classification"
    assert choose(np.outer(y / y.std(), [1, -1, 0, 0, 0]) + noise, y) == "regression"


def test_small_files():
    assert choose([[1], [2], [3]], [0, 1, 0]) == "classification"
    assert choose([[1], [2], [3]], [120_000, 95_000, 240_000]) == "regression"
    assert choose([[1]] * 12, [200, 404, 500] * 4) == "classification"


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
