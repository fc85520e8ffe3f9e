import json
from pathlib import Path

import numpy as np

import onmoe


def features(row):
    return {key: value for key, value in row.items() if key != "y"}


def test_probabilities_are_the_models(cli, write, make, read):
    cli("run --save m", write("d.csv", make()))
    rows, model = make(20, seed=1), onmoe.load("m")
    cli("predict m --probabilities --predictions p.csv", write("e.csv", rows))
    X, written = list(map(features, rows)), read("p.csv")
    shares = [[float(row[f"p({label})"]) for label in model.classes] for row in written]
    assert shares == model.predict_proba_many(X).tolist()
    assert [row["prediction"] for row in written] == model.predict_many(X).tolist()
    assert "--intervals is for regression" in cli("predict m e.csv --intervals").error


def test_intervals_on_a_pipe_are_the_models(cli, write, make):
    cli("run --save m", write("d.csv", make(classify=False)))
    rows, model = [features(row) for row in make(5, seed=1)], onmoe.load("m")
    piped = cli("predict m - --intervals", stdin="".join(json.dumps(x) + "\n" for x in rows))
    written = list(map(json.loads, piped.out.splitlines()))
    found = [[row[key] for key in ("lower", "prediction", "upper")] for row in written]
    assert found == model.predict_many(rows, with_interval=True).tolist()


def test_a_file_sorted_by_class_is_predicted_blind_to_order(cli, write, read):
    random = np.random.default_rng(0)
    rows = [
        {"a": random.normal(3 * k), "b": random.normal(), "y": "uvw"[k]}
        for k in range(3)
        for _ in range(500)
    ]
    assert "sorted by class" in cli("run --save m", write("d.csv", rows)).err
    assert "sorted by class" not in cli("run", write("e.csv", rows[1:] + rows[:1])).err
    cli("predict m d.csv --predictions p.csv")
    pairs = zip(rows, read("p.csv"), strict=True)
    assert np.mean([row["y"] == written["prediction"] for row, written in pairs]) > 0.85


def test_columns_are_matched_by_name(cli, write, make):
    cli("run --save m", write("d.csv", make(classify=False)))
    rows = make(20, seed=1)
    expected = cli("predict m", write("e.csv", rows)).out
    shuffled = [{"SIDE": row["side"], "B": row["b"], "a": row["a"]} for row in rows]
    assert cli("predict m", write("e.csv", shuffled)).out == expected
    assert "lacks b, side" in cli("predict m", write("e.csv", [{"a": 1}, {"a": 2}])).err
    assert (
        "none of the model's columns" in cli("predict m", write("e.csv", [{"p": 1, "q": 2}])).error
    )


def test_inspect_shows_the_run_and_the_experts(cli, write, make):
    result = cli("run --json --save m", write("d.csv", make())).json
    text, facts = cli("inspect m").out, cli("inspect m --json").json
    assert repr(onmoe.load("m").summary()) in text and "after row 600" in text
    assert (facts["target"], facts["rows"], {*facts["classes"]}) == ("y", 600, {"up", "down"})
    assert facts["scores"]["accuracy"] == result["accuracy"] and facts["experts"]
    assert next(iter(facts["importances"])) == "a" and facts["drift"].keys() >= {"a", "b"}
    assert 0 <= facts["novelty"] < 0.1 and "Novelty" in text and "Drift" in text


def test_a_row_that_the_model_refuses_is_named_or_skipped(cli, write, payments):
    rows = payments(50)
    cli("run --time at --save m", write("d.csv", rows))
    whole = cli("predict m d.csv --probabilities").out.splitlines()
    rows[20]["at"] = "soon"
    stopped = cli("predict m --probabilities", write("e.csv", rows))
    assert "e.csv, row 21" in stopped.error and stopped.out.splitlines() == whole[:21]
    skipping = cli("predict m e.csv --probabilities --skip-bad-rows")
    assert skipping.out.splitlines() == whole[:21] + whole[22:]
    assert "row 21 is skipped" in skipping.err and "skipped: 1" in skipping.err
    timeless = write("e.csv", [{"amount": 1, "shop": "s1"}] * 2)
    assert "'at' is not among" in cli("predict m --skip-bad-rows", timeless).error


def test_a_source_without_rows_leaves_no_old_predictions(cli, write, make):
    cli("run --save m --predictions p.csv", write("d.csv", make(50)))
    Path("e.csv").write_text("a,b,side\n")
    assert cli("predict m e.csv --predictions p.csv").status == 0
    assert Path("p.csv").read_text() == "row,prediction\n"
