import io
import json
import os
import subprocess
import sys
from pathlib import Path

import numba
import numpy as np
import pytest
from river import evaluate, forest, metrics
from sklearn.metrics import accuracy_score, mean_absolute_error, root_mean_squared_error

import onmoe
from onmoe.cli import terminal


def pairs(rows):
    return [({k: v for k, v in row.items() if k != "y"}, row["y"]) for row in rows]


def row_loop(model, rows):
    """Test-then-train as a user would write it."""
    data, predictions = pairs(rows), []
    for i, (x, _) in enumerate(data):
        predictions.append(model.predict_one(x))
        if i >= model.delay:
            model.learn_one(*data[i - model.delay])
    return predictions


@pytest.mark.parametrize("delay", [0, 7])
def test_classification_scores_are_those_of_a_row_loop(cli, write, make, delay):
    rows = make()
    result = cli(f"run --json --seed 3 --delay {delay}", write("d.csv", rows)).json
    truth = [row["y"] for row in rows]
    predictions = row_loop(onmoe.MoEClassifier(seed=3, delay=delay), rows)
    accuracy = accuracy_score(truth, list(map(str, predictions)))
    no_change = accuracy_score(truth, ["none"] * (delay + 1) + truth[: -delay - 1])
    assert (result["rows"], result["task"], result["target"]) == (600, "classification", "y")
    assert result["accuracy"] == pytest.approx(accuracy) and accuracy > 0.85
    assert result["no_change"]["accuracy"] == pytest.approx(no_change)
    assert result["temporal_kappa"] == pytest.approx((accuracy - no_change) / (1 - no_change))


def test_regression_scores_are_those_of_a_row_loop(cli, write, make):
    rows = make(classify=False)
    result = cli("run --json --fast", write("d.csv", rows)).json
    truth, predictions = [row["y"] for row in rows], row_loop(onmoe.MoERegressor.fast(seed=0), rows)
    assert result["rmse"] == pytest.approx(root_mean_squared_error(truth, predictions))
    assert result["mae"] == pytest.approx(mean_absolute_error(truth, predictions))
    assert result["no_change"]["rmse"] == pytest.approx(
        root_mean_squared_error(truth, [0, *truth[:-1]])
    )


def test_the_summary_names_the_task_the_baseline_and_the_speed(cli, write, make):
    outcome = cli("run", write("d.csv", make()))
    assert outcome.err.startswith("onmoe: classification of 'y', because")
    for words in "600 rows", "rows a second", "Accuracy", "Temporal kappa", "no change":
        assert words in outcome.out


def test_rows_without_a_label_are_only_predicted(cli, write, make, read):
    rows = make(90)
    gaps = [row | {"y": None} if i % 3 == 2 else row for i, row in enumerate(rows)]
    result = cli("run --json --predictions p.csv --save m", write("gaps.csv", gaps)).json
    whole = cli("run --json", write("whole.csv", [row for row in gaps if row["y"]])).json
    assert (result["rows"], result["scored"], onmoe.load("m").n_rows) == (90, 60, 60)
    assert (result["accuracy"], result["no_change"]) == (whole["accuracy"], whole["no_change"])
    assert all(row["prediction"] and not row["label"] for row in read("p.csv")[2::3])


def test_compare_scores_river_as_river_does(cli, write, make):
    rows = [{k: v for k, v in row.items() if k != "side"} for row in make(150)]
    rivals = cli("run --json --compare --delay 2", write("d.csv", rows)).json["rivals"]
    codes = {label: i for i, label in enumerate(dict.fromkeys(row["y"] for row in rows))}
    data = [(x, codes[y]) for x, y in pairs(rows)]
    score = evaluate.progressive_val_score(
        data, forest.ARFClassifier(seed=0), metrics.Accuracy(), delay=3
    )
    # river leaves the three rows without a prediction out of its score.
    assert rivals["river ARF"]["accuracy"] == pytest.approx(score.get() * 147 / 150)
    assert rivals["river linear"]["accuracy"] > 0.7


@pytest.mark.parametrize("classify", [True, False])
def test_rivals_take_raw_columns(cli, write, make, classify):
    rows = make(120, classify)
    for i, row in enumerate(rows):
        row |= {"day": f"2024-03-{i % 28 + 1:02}", "n": ["1", "more", ""][i % 3], "on": i % 2 == 0}
    outcome = cli("run --json --compare --target y", write("d.csv", rows))
    assert len(outcome.json["rivals"]) == 2, outcome.err


@pytest.mark.parametrize("drop", ["--drop b --drop SIDE", "--drop b,side"])
def test_drop_leaves_columns_out(cli, write, make, drop):
    write("d.csv", make())
    write("a.csv", [{"a": row["a"], "y": row["y"]} for row in make()])
    assert (
        cli(f"run d.csv --json {drop}").json["accuracy"] == cli("run a.csv --json").json["accuracy"]
    )


def test_predictions_carry_intervals_in_either_format(cli, write, make, read):
    write("d.csv", make(classify=False))
    cli("run d.csv --intervals --predictions new/folder/p.csv")
    cli("run d.csv --intervals --predictions p.jsonl")
    rows = [json.loads(line) for line in Path("p.jsonl").read_text().splitlines()]
    assert rows == [{k: float(v) for k, v in row.items()} for row in read("new/folder/p.csv")]
    assert 0.9 < np.mean([row["lower"] <= row["label"] <= row["upper"] for row in rows]) < 0.99


def test_labels_stay_text_in_a_spreadsheet_and_a_terminal(cli, write, read):
    labels = ["=1+1", "+A1", "-A1", "@SUM(A1)", 'a,"b"', "\x1b[2Jred"]
    write("d.csv", [{"\x1b[31mx": i % 6, "[bold]y": labels[i % 6]} for i in range(300)])
    run = cli("run d.csv --predictions p.csv --save m")
    written = {row[key] for row in read("p.csv")[1:] for key in ("label", "prediction")}
    assert written == {"'" + label for label in labels[:4]} | set(labels[4:])
    shown = run.out + run.err + cli("inspect m").out + cli("run d.csv --target z").error
    assert "\x1b" not in shown and r"\x1b[31mx" in shown and "[bold]y" in run.out


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("run nothing.csv", "no file matches nothing.csv"),
        ("run d.csv --target z", "its columns are: a, b, side, y"),
        ("run d.csv --drop a,b,side", "no column but the target"),
        ("run d.csv --task regression", "line 2: regression needs a number"),
        ("run d.csv --task ranking", "--task"),
        ("run d.csv --delay -1", "--delay"),
        ("run d.csv --delay 7d", "--delay 7d needs --time"),
        ("run d.csv --time a --delay soon", 'delay must be like "7d"'),
        ("run d.csv --time when", "no column 'when' for --time; it has a, b, side"),
        ("run d.csv --time side", "row 1: The time 'side' must be a date"),
        ("run d.csv --time y", "cannot be both --time and the target"),
        ("run d.csv --series side", "--series needs --time"),
        ("run d.csv --time a --series side,shop", "no column 'shop' for --series"),
        ("run d.csv --label-time b", "--label-time needs --time"),
        ("run d.csv --time a --label-time b --delay 3", "cannot go with a --delay in rows"),
        ("run d.csv --time a --timeout-label up", "--timeout-label needs --timeout"),
        ("run d.csv --id key", "no column 'key' for --id"),
        ("run d.csv --id a --target sides", "no column 'sides'"),
        ("run d.csv --target a --quantiles 10,90", "levels between 0 and 1"),
        ("run d.csv --delay 99999999", "delay must be from 0 to 1,000,000"),
        ("run d.csv --task classification --intervals", "--intervals is for regression"),
        ("run d.csv --resume d.csv", "d.csv is not an onmoe model"),
        ("run d.csv --resume m", "m: No such file"),
        ("run d.csv --resume m --compare", "--compare cannot go with --resume"),
        ("run d.csv --save .", "--save needs the name of a file"),
        ("run d.csv --report d.csv/r.html", "d.csv"),
        ("run d.csv --frobnicate", "No such option"),
        ("run header.csv --header", "no rows"),
        ("run blank.csv --save m", "no label in 'y'; pass --target"),
        ("run array.json", "JSON"),
        ("run short.csv", "line 3: expected 2 fields, found 1; --skip-bad-rows"),
        ("run dates.csv", "pass --day-first or --month-first"),
        ("run marks.csv", "pass --decimal"),
        ("predict d.csv d.csv", "d.csv is not an onmoe model"),
        ("inspect .", "Is a directory"),
        ("serve m", "pass --task"),
        ("serve m --task regression --timeout 1h", "--timeout needs --time"),
    ],
)
def test_a_mistake_gets_one_line(cli, write, make, line, cause):
    write("d.csv", make(20))
    line += " --port 0" * line.startswith("serve")
    Path("header.csv").write_text("a,y\n")
    Path("blank.csv").write_text("a,y\n1,\n2,\n")
    Path("array.json").write_text(json.dumps(make(3), indent=1))
    Path("short.csv").write_text("a,y\n1,u\n2\n3,v\n4,u\n")
    Path("dates.csv").write_text("day,y\n01/02/2024,u\n03/02/2024,v\n")
    Path("marks.csv").write_text("a\ty\n1,234\tu\n2,345\tv\n")
    outcome = cli(line)
    assert cause in outcome.error and not outcome.out and not Path("m").exists()


def test_classes_that_look_alike_are_pointed_out(cli):
    Path("d.csv").write_text("a,y\n1,yes\n2,no\n3,Yes\n")
    assert "'yes' and 'Yes' look alike" in cli("run d.csv").err


def test_the_flags_that_errors_name_cure_them(cli):
    Path("d.csv").write_text("day\ta\ty\n01/02/2024\t1,234\tu\n2\n03/02/2024\t2,345\tv\n")
    result = cli("run d.csv --json --day-first --decimal , --skip-bad-rows").json
    assert (result["rows"], result["skipped"]) == (2, 1)


@pytest.mark.parametrize("flag", ["--save", "--predictions", "--report"])
def test_no_output_overwrites_an_input(cli, write, make, monkeypatch, flag):
    before = write("d.csv", make(20)).read_bytes()
    os.symlink("d.csv", "soft"), os.link("d.csv", "hard")
    for name in "d.csv", "./soft", "hard", "new/../d.csv":
        assert "would overwrite an input" in cli(f"run *.csv {flag} {name}").error
    with open("d.csv") as redirected:
        monkeypatch.setattr(sys, "stdin", redirected)
        assert "would overwrite standard input" in cli(f"run - {flag} d.csv").error
    assert Path("d.csv").read_bytes() == before


def test_outputs_do_not_overwrite_models(cli, write, make):
    cli("run --save m", write("d.csv", make(20)))
    assert "overwrite the file of --save" in cli("run d.csv --save x --report x").error
    assert "overwrite an input" in cli("run d.csv --resume m --predictions m").error
    assert "overwrite an input" in cli("predict m d.csv --predictions m").error


def test_a_terminal_sees_progress(cli, write, make, monkeypatch):
    screen = io.StringIO()
    screen.isatty = lambda: True
    monkeypatch.setattr(sys, "stderr", screen)
    monkeypatch.setenv("TERM", "xterm")
    assert cli("run --json", write("d.csv", make())).json["rows"] == 600
    assert "600 rows  Accuracy" in screen.getvalue()


def test_only_a_real_compilation_is_announced(cli, write, make, monkeypatch, capsys):
    cli("run", write("d.csv", make(20)))
    assert "compiling" not in cli("run d.csv").err
    model = onmoe.MoEClassifier()
    monkeypatch.setattr(model.engine, "compile", lambda: numba.njit(lambda: 1)())
    terminal.compile_engine(model)
    assert "compiling" in capsys.readouterr().err


def test_help_imports_nothing_slow():
    command = [sys.executable, "-X", "importtime", "-m", "onmoe", "run", "--help"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "--target" in done.stdout and not imported & {"numba", "river", "pyarrow", "numpy"}


def test_real_streams_meet_their_marks(cli, shared):
    assert cli("run --target target --json", shared / "suite/elec2.csv.gz").json["accuracy"] > 0.9
    assert cli("run --target target --json", shared / "suite/bike.csv.gz").json["rmse"] < 60


def test_a_carriage_return_in_a_label_starts_no_row(cli, read):
    labels = ["a\r=1+1", "b"] * 10
    Path("d.jsonl").write_text("".join(json.dumps({"x": 1, "y": y}) + "\n" for y in labels))
    cli("run d.jsonl --probabilities --predictions p.csv")
    assert [row["label"] for row in read("p.csv")] == labels


def test_it_tells_its_version(cli):
    assert cli("--version").out == f"onmoe {onmoe.__version__}\n"


def test_a_label_that_the_terminal_cannot_show_is_escaped(cli, monkeypatch):
    Path("d.csv").write_text("a,y\n" + "1,é\n2,ü\n" * 9, encoding="utf-8")
    monkeypatch.setattr(sys, "stdout", screen := io.TextIOWrapper(io.BytesIO(), "ascii"))
    assert cli("run d.csv --target y").status == 0
    assert rb"\xfc" in screen.buffer.getvalue()
