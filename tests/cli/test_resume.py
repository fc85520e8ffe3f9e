import gzip
import itertools
import shutil
from pathlib import Path

import pytest

import onmoe
from onmoe.cli.training import training
from onmoe.runtime.scoring.scorer import Scorer

OUTPUTS = "--json --save m --predictions p.csv"


def scores(result):
    keys = {"rows", "scored", "accuracy", "rmse"} & {*result}
    return {key: result[key] for key in keys} | {"base": max(result["no_change"].values())}


@pytest.mark.parametrize(("classify", "delay"), [(True, 0), (True, 30), (False, 30)])
@pytest.mark.parametrize("stop", [1, 300])
def test_a_file_that_grew_ends_as_if_read_at_once(cli, write, make, classify, delay, stop):
    rows = make(500, classify)
    whole = cli(f"run --delay {delay} --json --predictions all.csv", write("all_rows.csv", rows))
    cli(f"run --delay {delay} {OUTPUTS}", write("d.csv", rows[:stop]))
    with open("p.csv", "a") as file:
        file.write("rows after the checkpoint, cut sho")
    resumed = cli(f"run --resume m {OUTPUTS}", write("moved.csv", rows)).json
    assert resumed["resumed_at"] == stop and scores(resumed) == pytest.approx(scores(whole.json))
    assert Path("p.csv").read_text() == Path("all.csv").read_text()


def test_a_finished_source_is_not_learned_again(cli, write, make):
    first = cli("run --json --save m", write("d.csv", make())).json
    assert cli("run d.csv --json --resume m --save n").json["accuracy"] == first["accuracy"]
    assert onmoe.load("n").n_rows == 600
    cli("run d.csv --resume m --save m --from-start")
    assert onmoe.load("m").n_rows == 1200


def test_new_rows_under_the_old_name_are_a_new_source(cli, write, make):
    cli("run --save m", write("d.csv", make(300)))
    before = Path("m").read_bytes()
    result = cli("run --json --resume m --save n", write("d.csv", make(400, seed=1))).json
    assert (result["rows"], result["resumed_at"], onmoe.load("n").n_rows) == (400, 0, 700)
    assert Path("m").read_bytes() == before


def test_a_pipe_may_repeat_the_source_or_bring_a_new_one(cli, write, make, read):
    rows = make(40)
    cli(f"run - {OUTPUTS}", stdin=write("d.csv", rows[:25]).read_text())
    cli(f"run - --same-source {OUTPUTS}", stdin=write("d.csv", rows).read_text())
    assert onmoe.load("m").n_rows == 40
    cli(f"run - --resume m {OUTPUTS}", stdin=write("d.csv", rows[:1] + make(9, seed=1)).read_text())
    assert onmoe.load("m").n_rows == len(read("p.csv")) == 50


@pytest.mark.parametrize(("edit", "cause"), [(slice(400), "ends before"), (slice(700), "differs")])
def test_an_edited_source_is_refused(cli, write, make, edit, cause):
    rows = make(700)
    cli("run --save m", write("d.csv", rows[:500]))
    del rows[350]
    error = cli("run --resume m", write("d.csv", rows[edit])).error
    assert cause in error and "--from-start" in error


def test_a_model_keeps_its_target_dropped_columns_and_settings(cli, write, make):
    cli("run --target side --drop b --save m", write("d.csv", make(50)))
    assert cli("run d.csv --resume m --json").json["resumed_at"] == 50
    without = [{"a": row["a"], "side": row["side"], "y": row["y"]} for row in make(9, seed=1)]
    assert cli("run --resume m --json", write("e.csv", without)).json["target"] == "side"
    for change in "--delay 5", "--seed 1", "--fast", "--task regression":
        assert "cannot change for a saved model" in cli(f"run d.csv --resume m {change}").error
    assert "predicts 'side'" in cli("run d.csv --resume m --target y").error
    assert "--from-start" in cli("run d.csv --resume m --drop a").error


def test_a_model_saved_from_python_goes_on(cli, write, make):
    onmoe.MoERegressor(experts=4).save("m")
    cli("run --resume m --save m", write("d.csv", make(50, classify=False)))
    assert (onmoe.load("m").n_rows, onmoe.load("m").experts) == (50, 4)


def test_a_bad_row_costs_nothing_that_was_learned(cli, write, make):
    cli("run --save other", write("e.csv", make(20, seed=1)))
    shutil.copy("other", "copy")
    lines = write("d.csv", make(300)).read_text().splitlines()
    Path("d.csv").write_text("\n".join([*lines[:201], "1,2", *lines[201:]]))
    assert "line 202" in cli("run d.csv --save other").error
    assert Path("other").read_bytes() == Path("copy").read_bytes()
    assert "line 202" in cli("run d.csv --save m").error
    result = cli("run d.csv --resume m --skip-bad-rows --json").json
    assert (result["resumed_at"], result["rows"], result["skipped"]) == (200, 300, 1)


def test_a_step_that_fails_halfway_is_never_saved(cli, write, make, monkeypatch):
    def add(scorer, *arguments, real=Scorer.add):
        if next(steps) == 2:
            raise MemoryError
        real(scorer, *arguments)

    steps = itertools.count()
    monkeypatch.setattr(training, "_STEP", 100)
    monkeypatch.setattr(Scorer, "add", add)
    assert "MemoryError" in cli("run --save m", write("d.csv", make())).error
    model = onmoe.load("m")
    assert model.n_rows == model.notes["run"]["position"]["rows"] == 100


@pytest.mark.parametrize("classify", [True, False])
@pytest.mark.parametrize(("rows", "cut"), [(300, 1), (300, 2), (300, 9), (30, 2), (30, 0)])
def test_a_half_written_last_line_resumes_once_it_is_whole(cli, write, make, classify, rows, cut):
    lines = write("all.csv", make(400, classify)).read_text().splitlines(keepends=True)
    Path("d.csv").write_text("".join(lines[: rows + 1])[: -1 - cut])
    cli(f"run d.csv {OUTPUTS}")
    Path("d.csv").write_text("".join(lines))
    for _ in range(2):
        assert cli(f"run d.csv --resume m {OUTPUTS}").json["rows"] == onmoe.load("m").n_rows == 400
    if classify:  # The start of a class is no class.
        cli("run all.csv --predictions whole.csv")
        assert Path("p.csv").read_text() == Path("whole.csv").read_text()


def test_a_whole_last_line_needs_no_line_end(cli, write, make):
    for name in "a.csv", "b.csv":
        Path(name).write_text(write(name, make(50)).read_text().rstrip())
    assert cli("run ?.csv --json --save m").json["rows"] == onmoe.load("m").n_rows == 100
    assert cli("run ?.csv --json --resume m").json["resumed_at"] == 100


def test_rotated_predictions_of_a_file_are_not_erased(cli, write, make):
    rows = make(90)
    cli(f"run {OUTPUTS}", write("d.csv", rows[:30]))
    kept = "row,label,prediction\n" + "0,up,up\n" * 200  # Longer than it was.
    Path("p.csv").write_text(kept)
    cli(f"run --resume m {OUTPUTS}", write("d.csv", rows))
    assert Path("p.csv").read_text().startswith(f"{kept}31,")


@pytest.mark.parametrize(("name", "classify"), [("classifier", True), ("fast-regressor", False)])
def test_a_model_of_the_first_release_goes_on_with_its_held_labels(
    cli, write, make, name, classify
):
    """Release 0.1.0 saved these after `onmoe run d.csv --delay 20` on the first 300 rows."""
    saved = Path(__file__).parent / "models" / f"{name}.gz"
    Path("m").write_bytes(gzip.decompress(saved.read_bytes()))
    assert onmoe.load("m").n_pending == 20 and "after row 300" in cli("inspect m").out
    resumed = cli("run --json --resume m --save m", write("d.csv", make(900, classify))).json
    whole = cli(f"run d.csv --json --delay 20 {'' if classify else '--fast'}").json
    assert (resumed["resumed_at"], resumed["rows"], onmoe.load("m").n_rows) == (300, 900, 900)
    assert resumed["no_change"] == pytest.approx(whole["no_change"])
    assert resumed["accuracy"] > 0.85 if classify else resumed["rmse"] < 1.2 * whole["rmse"]
