import shutil
from pathlib import Path

import pytest

import onmoe
from onmoe.cli import training
from onmoe.cli.session import Session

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
    cli(f"run - --resume m {OUTPUTS}", stdin=write("d.csv", rows).read_text())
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
        assert "cannot change on --resume" in cli(f"run d.csv --resume m {change}").error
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
    def score(session, *arguments, real=Session._score):
        if session.position.rows == 200:
            raise MemoryError
        real(session, *arguments)

    monkeypatch.setattr(training, "_STEP", 100)
    monkeypatch.setattr(Session, "_score", score)
    assert "MemoryError" in cli("run --save m", write("d.csv", make())).error
    model = onmoe.load("m")
    assert model.n_rows == model.notes["run"]["position"]["rows"] == 100
