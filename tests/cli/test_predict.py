import json

import pytest

import onmoe


def features(row):
    return {key: value for key, value in row.items() if key != "y"}


def test_probabilities_are_the_models(cli, write, make, read):
    cli("run --save m", write("d.csv", make()))
    rows, model = make(20, seed=1), onmoe.load("m")
    cli("predict m --probabilities --predictions p.csv", write("e.csv", rows))
    for row, written in zip(rows, read("p.csv"), strict=True):
        shares = {label: float(written[f"p({label})"]) for label in ("up", "down")}
        assert shares == pytest.approx(model.predict_proba_one(features(row)))
        assert written["prediction"] == model.predict_one(features(row))
    assert "--intervals is for regression" in cli("predict m e.csv --intervals").error


def test_intervals_on_a_pipe_are_the_models(cli, write, make):
    cli("run --save m", write("d.csv", make(classify=False)))
    rows, model = [features(row) for row in make(5, seed=1)], onmoe.load("m")
    piped = cli("predict m - --intervals", stdin="".join(json.dumps(x) + "\n" for x in rows))
    for x, written in zip(rows, map(json.loads, piped.out.splitlines()), strict=True):
        interval = model.predict_one(x, with_interval=True)
        assert (written["lower"], written["upper"]) == pytest.approx(
            (interval.lower, interval.upper)
        )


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
