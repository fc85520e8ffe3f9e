"""Time, late labels and ids, against the library and against plain loops."""

import json
from datetime import datetime, timedelta
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from river import linear_model
from sklearn import metrics

import onmoe
from onmoe.runtime.scoring import rivals


def later(row, hours):
    return (datetime.fromisoformat(row["at"]) + timedelta(hours=hours)).isoformat()


def as_lines(rows):
    return "".join(json.dumps(row) + "\n" for row in rows)


def interleaved(rows, only_fraud=False):
    """Events with ids, and each one's label 1 to 30 events later."""
    lines = [(i, {"key": i, **row, "y": None}) for i, row in enumerate(rows)]
    wanted = [(i, row) for i, row in enumerate(rows) if row["y"] or not only_fraud]
    lines += [(i + 1.5 + i * 7 % 30, {"key": i, "y": row["y"]}) for i, row in wanted]
    ordered = (line for _, line in sorted(lines, key=lambda pair: pair[0]))
    return [{name: value for name, value in line.items() if value is not None} for line in ordered]


def live_calls(model, lines):
    """Each event's probability of fraud."""
    served = {}
    for line in map(dict, lines):
        key = line.pop("key")
        if "y" in line:
            model.label(key, line["y"])
        else:
            served[key] = model.predict_proba_one(line, id=key)
    return served


@pytest.mark.parametrize("own_times", [False, True])
def test_late_labels_are_replayed_and_two_classes_measured(cli, write, payments, read, own_times):
    rows = payments()
    known = [later(row, 1 + i % 9 if own_times else 5) for i, row in enumerate(rows)]
    table = [{"known": at} | row for at, row in zip(known, rows, strict=True)]
    flags = "--label-time known" if own_times else "--delay 5h --drop known"
    line = f"run --time at {flags} --json --probabilities --predictions p.csv"
    result, X = cli(line, write("d.csv", table)).json, pd.DataFrame(rows)
    model = onmoe.MoEClassifier(time="at", seed=0, delay=0 if own_times else "5h")
    y = X.pop("y").to_numpy()
    shares = model.replay_proba(X, y, label_time=known if own_times else None)
    assert [float(row["p(1)"]) for row in read("p.csv")] == shares[1].tolist()

    answered = shares.sum(axis=1).to_numpy() > 0
    truth, p = y[answered], shares[1][answered]
    assert (result["positive"], result["unanswered"]) == (1, sum(~answered))
    assert result["log_loss"] == pytest.approx(metrics.log_loss(truth, p.clip(1e-6)), abs=1e-4)
    assert result["roc_auc"] == pytest.approx(metrics.roc_auc_score(truth, p), abs=0.002)
    assert result["pr_auc"] == pytest.approx(metrics.average_precision_score(truth, p), abs=0.003)

    order = np.argsort(known, kind="stable")
    counts = np.searchsorted(np.array(known)[order], X["at"].to_numpy(str), "right")[answered]
    rate = (y[order].cumsum()[counts - 1] + 0.5) / (counts + 1)
    assert result["base_rate"]["log_loss"] == pytest.approx(metrics.log_loss(truth, rate))
    assert result["no_change"]["accuracy"] == pytest.approx(np.mean(y[order][counts - 1] == truth))


def test_a_label_needs_its_time_which_never_becomes_a_feature(cli, write, payments):
    rows = [{"known": later(row, 1)} | row for row in payments(90)]
    line, blank = "run --time at --label-time known --save m", rows[40] | {"known": None}
    assert "row 41: the label has no time" in cli(line, write("d.csv", [*rows[:40], blank])).error
    cli("run - --save m", stdin=as_lines([*payments(60)[40:], *rows[60:70]]))
    cli("run --resume m --save m", write("d.csv", rows[70:]))
    assert onmoe.load("m").n_rows == 90 and "known" not in onmoe.load("m").columns


def test_the_table_has_the_base_rate_only_for_two_classes(cli, write, payments):
    rows = payments(100)
    shown = cli("run", write("d.csv", rows)).out
    assert all(words in shown for words in ("Log loss", "ROC-AUC", "PR-AUC", "base rate"))
    assert "base rate" not in cli("run d.csv --target shop").out


def test_rivals_wait_for_labels_as_the_model_does(cli, write, payments):
    rows = [
        {"at": 600 * i, "amount": row["amount"], "y": row["y"]}
        for i, row in enumerate(payments(200))
    ]
    result = cli("run --time at --delay 2h --compare --json", write("d.csv", rows)).json
    codes = {label: code for code, label in enumerate(dict.fromkeys(row["y"] for row in rows))}
    data = [({"at": float(r["at"]), "amount": r["amount"]}, codes[r["y"]]) for r in rows]
    model, likelihoods = rivals.scaler() | linear_model.SoftmaxRegression(), []
    for (x, y), arrived in zip(data[12:], data, strict=False):
        model.learn_one(*arrived)
        likelihoods.append(max(model.predict_proba_one(x).get(y, 0), 1e-6))
    assert result["rivals"]["river linear"]["log_loss"] == pytest.approx(
        -np.log(likelihoods).mean()
    )


@pytest.mark.parametrize("source", ["pipe", "d.jsonl", "d.csv"])
def test_a_line_with_an_id_and_a_label_is_that_events_label(cli, payments, source):
    rows = payments(300)
    lines = [*interleaved(rows), {"key": "nobody", "y": 1}, {"key": 0, "y": 1}]
    Path("d.jsonl").write_text(as_lines(lines))
    pd.DataFrame(lines, dtype=object).to_csv("d.csv", index=False)
    flags = "--id key --target y --time at --json --save m --probabilities --predictions p.jsonl"
    result = cli(f"run {source.replace('pipe', '-')} {flags}", stdin=as_lines(lines)).json
    model = onmoe.MoEClassifier(time="at", seed=0)
    served = live_calls(model, lines)
    written = list(map(json.loads, Path("p.jsonl").read_text().splitlines()))
    assert [row["key"] for row in written] == [str(i) if source == "d.csv" else i for i in served]
    assert [row.get("p(0)", 0) for row in written] == [p.get(0, 0) for p in served.values()]
    assert [result[key] for key in ("rows", "scored", "unmatched", "pending")] == [300, 300, 2, 0]
    right = [max(p, key=p.get) == rows[key]["y"] for key, p in served.items() if p]
    assert result["accuracy"] == pytest.approx(np.mean(right))
    assert onmoe.load("m").n_rows == 300 and "key" not in onmoe.load("m").columns


def test_silence_is_learned_and_scored_as_the_timeout_label(cli, payments):
    rows, flags = payments(), "--time at --timeout 6h --timeout-label 0 --json --target y"
    lines = interleaved(rows, only_fraud=True)
    result = cli(f"run - --id key {flags}", stdin=as_lines(lines).encode()).json
    model = onmoe.MoEClassifier(time="at", timeout="6h", timeout_label=0, seed=0)
    served = live_calls(model, lines)
    assert (result["scored"], result["expired"]) == (model.n_rows, model.n_expired)
    done = [(p, rows[i]["y"]) for i, p in served.items() if p and (rows[i]["y"] or i < 1200 - 36)]
    losses = [-np.log(max(p.get(y, 0), 1e-6)) for p, y in done]
    assert result["log_loss"] == pytest.approx(np.mean(losses), abs=1e-4)
    # Without ids, a row with no label waits all the same.
    blanks = [row | {"y": row["y"] or None} for row in rows]
    assert cli(f"run - {flags}", stdin=as_lines(blanks).encode()).json["expired"] == model.n_expired


@pytest.mark.parametrize("flags", ["", "--intervals --quantiles 0.5"])
def test_a_regressors_events_are_answered_alike_alone_and_together(cli, payments, flags):
    lines = as_lines(interleaved([row | {"y": row["amount"] + 1} for row in payments(150)]))
    line = f"run - --id key --target y --task regression {flags}"
    assert cli(line, stdin=lines).out == cli(line, stdin=lines.encode()).out != ""


def test_a_timeout_label_is_of_the_labels_own_kind(cli, payments):
    for spell, given in (str, "0"), (bool, "false"), (bool, "0"), (int, "false"):
        Path("d.jsonl").write_text(as_lines(row | {"y": spell(row["y"])} for row in payments(50)))
        cli(f"run d.jsonl --time at --timeout 1h --timeout-label {given} --save m")
        assert list(map(repr, onmoe.load("m").classes)) == [repr(spell(0)), repr(spell(1))]
        assert cli(f"run d.jsonl --resume m --timeout-label {given}").status == 0


def test_a_timeout_label_that_no_row_has_is_pointed_out(cli, write, payments):
    write("d.csv", [row | {"y": "yes" if row["y"] else "no"} for row in payments(50)])
    line, note = "run d.csv --time at --timeout 1h --timeout-label", "a class of its own"
    assert note in cli(line, "false").err and note not in cli(line, "no").err


def test_labels_may_come_in_a_later_file(cli, write, payments, read):
    rows = [{"label": f"{i:03}", **row} for i, row in enumerate(payments(200))]
    events = write("events.csv", [{k: v for k, v in row.items() if k != "y"} for row in rows])
    first = cli("run --id label --target y --task classification --json --save m", events).json
    assert (first["scored"], first["pending"]) == (0, 200)
    labels = write("labels.csv", [{"label": row["label"], "y": row["y"]} for row in rows[::-1]])
    assert ": 0 rows, 200 labels of earlier events, at" in cli("run --resume m", labels).out
    second = cli("run --resume m --save m --json", labels).json
    assert (second["scored"], second["pending"], onmoe.load("m").n_rows) == (200, 0, 200)
    cli("predict m events.csv --predictions p.csv")
    assert [row["label (source)"] for row in read("p.csv")] == [row["label"] for row in rows]


def test_a_row_that_comes_again_with_its_label_is_that_events_label(cli, payments):
    rows = [{"key": i, **row} for i, row in enumerate(payments(40))]
    lines = as_lines([row | {"y": None} for row in rows] + rows)
    result = cli("run - --id key --target y --json", stdin=lines).json
    assert (result["rows"], result["scored"], result["pending"]) == (40, 40, 0)


def test_a_table_has_a_column_for_a_class_that_comes_late(cli, write, read):
    rows = [{"x": i % 3, "y": "uvw"[i % 3 if i > 2000 else i % 2]} for i in range(2100)]
    cli("run --probabilities --predictions p.csv", write("d.csv", rows))
    *_, last = written = read("p.csv")
    assert list(last) == ["row", "label", "prediction", "probability", "p(u)", "p(v)", "p(w)"]
    assert written[5]["p(w)"] == "0.0" and last["probability"] == last["p(w)"]
    piped = cli("run - --probabilities --format csv", stdin="x,y\n1,u\n2,v\n3,v\n")
    assert "p(v) came after the header" in piped.err and piped.out.count("\n") == 4


def test_a_row_without_its_time_is_a_bad_row(cli, write, shops):
    rows = shops(20)
    rows[41]["day"], rows[77]["day"] = "", "soon"
    line = "run d.csv --time day --series shop --json --save m"
    assert (
        "row 42: 'day' is the clock" in cli(line.replace("d.csv", ""), write("d.csv", rows)).error
    )
    outcome = cli(f"{line} --resume m --skip-bad-rows")
    assert [outcome.json[key] for key in ("resumed_at", "rows", "skipped")] == [41, 98, 2]
    assert "row 78 is skipped" in outcome.err


def test_too_many_classes_name_the_flag(cli, write):
    write("d.csv", [{"x": 1, "y": i + 0.5} for i in range(1100)])
    assert "pass --task regression" in cli("run d.csv --task classification --fast").error
