"""What the commands say about a source, and how a model has its columns read again."""

import json
import zlib
from datetime import UTC, date, datetime
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import onmoe
from onmoe.cli.reading.opening import open_source


def test_a_run_says_how_it_read_each_column(cli, write):
    row = {"day": "2024-01-02", "zip": "02134", "shop": 7, "note": ""}
    write("d.csv", [row | {f"v{i}": 0.5 for i in range(50)} | {"y": "u"}])
    said = cli("run d.csv --categorical shop").err
    assert "number: v0, v1," in said and " and 38 more; text: zip, shop; time: day; empty" in said


def test_what_a_later_file_passes_over_is_said(cli):
    Path("a.csv").write_text("x,y\n1,u\n2,v\n")
    Path("b.csv").write_text("March\nx,y\n1,u\n2,v\n")
    assert cli("run *.csv").err.count("in b.csv, the table is taken to start on line 2") == 1


def test_predict_reads_columns_as_they_were_read(cli, write):
    zips = [f"{code:05}" for code in (2134, 10001, 94105)]
    rows = [
        {"zip": zips[i % 3], "in": "NA" if i % 2 else "EU", "y": i % 3 + i % 2} for i in range(300)
    ]
    cli("run --task regression --save m", write("d.csv", rows))
    assert onmoe.load("m").notes["run"]["types"] == {"zip": "text", "in": "text"}
    x = {"zip": "94105", "in": "NA"}  # Alone, these look like a number and a missing value.
    written = json.loads(cli("predict m --format jsonl", write("e.csv", [x])).out)
    assert written["prediction"] == onmoe.load("m").predict_many([x])[0]


def test_resumed_labels_are_the_classes_that_they_were(cli, write):
    cli("run --save m", write("d.csv", [{"x": 0.5, "y": y} for y in ("01", "10")]))
    cli("run --resume m --save m", write("e.csv", [{"x": 1.5, "y": "10"}]))
    assert onmoe.load("m").classes == ["01", "10"]


@pytest.mark.parametrize("name", ["d.csv", "d.jsonl"])
def test_a_code_for_no_value_is_pointed_out_and_remembered(cli, write, make, name):
    rows = make(300, classify=False)
    for row in rows[::10]:
        row["y"] = row["b"] = -200.0
    write("d.csv", rows)
    Path("d.jsonl").write_text("\n".join(map(json.dumps, rows)))
    plain = cli(f"run {name} --json --save plain")
    assert "other values of b, y; if it stands for no value, pass --missing=-200" in plain.err
    assert "needs --from-start" in cli(f"run {name} --resume plain --missing=-200").error
    cured = cli(f"run {name} --json --missing=-200,none --save m")
    assert cured.json["scored"] == 270 and cured.json["rmse"] < 1 and "--missing" not in cured.err
    assert cli(f"run {name} --json --resume m").json["resumed_at"] == 300


def test_ordinary_numbers_are_not_taken_for_codes(cli, write):
    counts = np.random.default_rng(0).poisson(8, 500)
    rows = [{"capped": min(200 + 9 * n, 300), "since": n - 1, "y": "u"} for n in counts]
    assert "--missing" not in cli("run --target y", write("d.csv", rows)).err


def test_an_encoding_is_asked_for(cli):
    Path("d.csv").write_bytes("côte;y\n2,5;été\n3,1;hiver\n".encode("cp1252"))
    assert "pass --encoding" in cli("run d.csv").error
    assert cli("run d.csv --json --encoding cp1252 --save m").json["rows"] == 2
    assert "hiver" in cli("predict m d.csv --encoding cp1252 --probabilities").out


def test_a_file_of_dates_has_nothing_to_predict(cli):
    Path("d.arff").write_text("@attribute at date yyyy\n@data\n2024\n")
    assert "holds only dates" in cli("run d.arff").error


def test_a_json_row_without_the_models_columns_is_noted(cli, write, make):
    cli("run --save m", write("d.csv", make(20)))
    Path("e.jsonl").write_text('{"a": 1}\n{"B": 2}\n{"other": 1}\n{"other": 2}\n')
    outcome = cli("predict m e.jsonl")
    assert outcome.err.count("none of the model's") == 1 and "row 3 of e.jsonl" in outcome.err


@pytest.mark.parametrize(
    ("name", "lines", "x", "y"),
    [
        (
            "d.csv",
            "day,month,zip,in,y\n2024-01-02,2015-01,02134,NA,01\n2024-01-03,2015-02,10001,EU,02\n",
            {"day": date(2024, 1, 2), "month": "2015-01", "zip": 2134.0},
            1,
        ),
        (
            "d.jsonl",
            '{"n": 3, "p": "2.50", "at": "2024-01-02T03:00-02:00", "y": "1"}\n{"n": 4, "y": "2"}\n',
            {"n": 3.0, "p": 2.5, "at": datetime(2024, 1, 2, 5, tzinfo=UTC)},
            1,
        ),
        ("d.libsvm", "1 1:0.5\n2 2:1\n", {"1": 0.5}, 1),
        ("d.arff", "@attribute a {7}\n@attribute y {1,2}\n@data\n7,1\n7,2\n", {"a": "7"}, "1"),
    ],
)
def test_a_model_of_the_first_release_keeps_its_place(cli, name, lines, x, y):
    """`x` and `y` are the first row as that release read it."""
    Path(name).write_text(lines)
    cli(f"run {name} --save m")
    notes = onmoe.load("m").notes["run"]
    digest = zlib.crc32(ascii((sorted(x.items()), y if y == "1" else float(y))).encode())
    model = onmoe.MoEClassifier()
    model.learn_one(x, y)
    kept = {key: notes[key] for key in ("source", "target", "columns", "drop")}
    kept["scores"] = {"classify": True, "scored": 1, "sums": {"onmoe": [1, 1]}, "latest": [0]}
    position = {"rows": 1, "opening": [digest], "last": digest}
    model.notes["run"] = kept | {"position": position, "predictions": None}
    model.save("m")
    for place in 1, 2:
        assert cli(f"run {name} --json --resume m --save m").json["resumed_at"] == place
    assert onmoe.load("m").classes == [y, type(y)(2)]


def test_the_clock_may_be_an_index_or_eight_digits(cli, shops):
    frame = pd.DataFrame(shops(days=40, n=1))
    frame.to_csv("plain.csv", index=False)
    frame.set_index("day").to_parquet("index.parquet")
    frame.assign(day=frame.day.str.replace("-", "").astype(int)).to_parquet("digits.parquet")
    errors = {
        cli(f"run {name} --json --seed 1 --time day --delay 2d").json["rmse"]
        for name in ("plain.csv", "index.parquet", "digits.parquet")
    }
    assert len(errors) == 1


def test_series_may_be_named_in_an_index(shops):
    pd.DataFrame(shops(days=2)).set_index(["shop", "day"]).to_parquet("d.parquet")
    assert open_source("d.parquet", None, None, "day", ["shop"]).columns == ["shop", "day"]


def test_a_lone_column_of_text_is_not_split(cli, write):
    cli("run --save m", write("d.csv", [{"review": "so good", "y": y} for y in "uv"]))
    for texts in ["good; cheap", "bad; late"], ["10 of 10", "2 of 10"]:
        outcome = cli("predict m", write("e.csv", [{"review": text} for text in texts]))
        assert (outcome.err, len(outcome.out.splitlines())) == ("", 3)


def test_a_headerless_table_may_come_without_its_first_column_of_labels(cli, make):
    frame = pd.DataFrame(make(100))[["y", "a", "b"]]
    frame.to_csv("d.csv", header=False, index=False)
    frame.drop(columns="y").to_csv("e.csv", header=False, index=False)
    cli("run d.csv --target x1 --save m")
    assert cli("predict m e.csv").out == cli("predict m d.csv").out
