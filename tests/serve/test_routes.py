"""The routes, through a real server in this process."""

import base64
import errno
import json
import os
import socket
import time

import numpy as np
import pytest
from openapi_schema_validator import validate as validate_reply
from openapi_spec_validator import validate
from prometheus_client.parser import text_string_to_metric_families

import onmoe
from benchmarks.serve_support import payments
from onmoe.serve import server
from tests.cli.browser import show

TOKEN = "0123456789abcdef"


def state(client):
    model = client.service.job.model
    return [
        array.tobytes() for array in model.engine.state.saved().values()
    ], model.engine.classes.labels[:]


def wait_for(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def scraped(client):
    families = text_string_to_metric_families(client.send("/metrics")[1].decode())
    return {(s.name, *s.labels.values()): s.value for family in families for s in family.samples}


@pytest.mark.parametrize("size", [1, 20])
def test_each_route_is_the_librarys_call(serve, size):
    def send(path, items):
        return client(path, items) if size > 1 else [client(path, items[0])]

    client, model = (
        serve(onmoe.MoEClassifier(time="time", seed=0)),
        onmoe.MoEClassifier(time="time", seed=0),
    )
    rows = list(enumerate(payments(1500)))
    send("/learn", [{"x": x, "y": y} for _, (x, y) in rows[:size]])
    for _, (x, y) in rows[:size]:
        model.learn_one(x, y)
    for start in range(size, len(rows), size):
        some = rows[start : start + size]
        for reply, (id, (x, _)) in zip(
            send("/predict", [{"id": i, "x": x} for i, (x, _) in some]), some, strict=True
        ):
            shares = model.predict_proba_one(x, id=id)
            assert (reply["id"], reply["prediction"]) == (id, max(shares, key=shares.get))
            assert reply["probabilities"] == {json.dumps(k): p for k, p in shares.items()}
        receipts = send("/label", [{"id": str(id), "y": y} for id, (_, y) in some])
        assert all(
            r["learned"] and model.label(i, y)
            for r, (i, (_, y)) in zip(receipts, some, strict=True)
        )
    assert client("/health") == {
        "status": "ok",
        "task": "classification",
        "rows": 1500,
        "pending": 0,
    }


def test_a_regressor_answers_with_its_interval_and_quantiles(serve):
    client, model = serve(onmoe.MoERegressor(seed=0), quantiles=(0.25,)), onmoe.MoERegressor(seed=0)
    for i in range(1200):
        x, y = {"a": i % 7, "b": {"c": [i % 3]}}, i % 7 + i % 5
        reply, flat = client("/predict", {"x": x}), {"a": i % 7, "b.c.0": i % 3}
        interval = model.predict_one(flat, with_interval=True)
        assert (reply["lower"], reply["upper"]) == (interval.lower, interval.upper)
        assert reply["quantiles"] == {"0.25": model.predict_one(flat, quantiles=[0.25])[0.25]}
        assert client("/learn", {"x": x, "y": y}) == {"learned": True}
        model.learn_one(flat, y)
    assert client.send("/learn", {"x": {}, "y": "7"})[0] == 422


def test_a_retry_changes_nothing_but_an_id_may_be_used_again(serve):
    client = serve()
    requests = [
        ("/predict", {"id": "a", "x": {"n": 1}}),
        ("/label", {"id": "a", "y": "u"}),
        ("/learn", [{"id": "b", "x": {"n": 2}, "y": "v"}]),
        ("/label", {"id": "nobody", "y": "v"}),
    ]
    assert [client(*request) for request in requests][3] == {"learned": False, "id": "nobody"}
    before, again = state(client), [client(*request) for request in requests]
    assert again[0]["repeated"] and not (again[1]["learned"] or again[2][0]["learned"])
    assert state(client) == before
    mixed = client("/predict", [requests[0][1], {"id": "a", "x": {"n": 3}}])
    assert [reply.get("repeated") for reply in mixed] == [True, None]
    assert client(*requests[1])["learned"] and client("/health")["rows"] == 3


def test_a_row_that_is_learned_under_a_waiting_id_is_its_label(serve):
    client = serve()
    client("/predict", {"id": 7, "x": {"n": 1}})
    client("/learn", {"id": 7, "x": {"n": 1}, "y": "u"})
    assert [client("/health")[key] for key in ("rows", "pending")] == [1, 0]


def test_what_the_command_line_left_out_stays_out(serve):
    model = onmoe.MoERegressor(seed=0)
    model.notes["run"] = {"target": "y", "drop": ["user"], "missing": ["-200"]}
    x = {"a": 1, "b": -200, "y": 3, "user": {"name": "Ann"}}
    serve(model)("/learn", {"x": x, "y": 3})
    assert model.columns == {"a": "number"}


def test_a_bad_request_is_named_and_changes_nothing(serve, tmp_path):
    client, x = serve(onmoe.MoEClassifier(time="t", series="s")), {"t": 1, "s": "a"}
    client("/learn", {"x": x, "y": "u"})
    before, sizes = state(client), [path.stat().st_size for path in tmp_path.iterdir()]
    deep = b'{"x": {"a": %b1%b}}'
    for path, body, status, cause in [
        ("/predict", b'{"x": ', 400, "truncated"),
        ("/predict", b"", 400, "truncated"),
        ("/predict", b'{"x": {"a": NaN}}', 400, "malformed"),
        ("/predict", b'{"x": {"a": "\xff"}}', 400, "UTF-8"),
        ("/predict", b'{"x": {"a": 1e999}}', 422, "out of range"),
        ("/predict", deep % (b"[" * 40, b"]" * 40), 422, "more than 32 deep"),
        ("/predict", deep % (b"[" * 100_000, b"]" * 100_000), 400, "too deeply"),
        ("/predict", {"x": {"a": [0] * 200_000}}, 422, "more than 100,000 values"),
        ("/predict", {"x": {"k" * 2000: [0]}}, 422, "longer than 1,000"),
        ("/predict", {"x": {"a": "x" * (5 << 20)}}, 413, "4 MB"),
        ("/predict", [{"x": {}}] * 10_001, 422, "10000"),
        ("/predict", {"x": x, "y": 1}, 422, "unknown field `y`"),
        ("/predict", {"x": x, "id": [1]}, 422, "$.id"),
        ("/predict", {"x": {"t": "soon"}, "id": 1}, 422, "must be a date"),
        ("/predict", [{"x": x, "id": 1}, {"x": {"s": "a"}, "id": 2}], 422, "$[1]"),
        ("/label", {"id": 1}, 422, "missing required field `y`"),
        ("/label", [{"id": i, "y": i} for i in range(1001)], 422, "1,000 classes"),
        ("/learn", {"x": x, "y": None}, 422, "$.y"),
        ("/learn", {"x": {"s": "a"}, "y": "new"}, 422, "'t'"),
        ("/learn", {"x": x | {"a": 10**400}, "y": "new"}, 422, "infinite"),
        ("/learn", [{"x": x, "y": "v"}, {"x": {"t": "soon"}, "y": "v"}], 422, "$[1]"),
        ("/learn", None, 405, "POST"),
        ("/nothing", None, 404, "Not Found"),
    ]:
        found, reply = client.send(path, body)
        assert (found, cause in json.loads(reply)["error"]) == (status, True), reply
    assert state(client) == before and [p.stat().st_size for p in tmp_path.iterdir()] == sizes


def test_endless_headers_are_cut_off(serve):
    with socket.create_connection(("127.0.0.1", serve().port)) as connection:
        connection.sendall(b"GET /health HTTP/1.1\r\nx-long: " + b"x" * (1 << 19))
        assert connection.recv(100).startswith(b"HTTP/1.1 400")


def test_a_web_page_can_neither_teach_nor_read(serve):
    client, row = serve(), {"x": {"a": 1}, "y": "u"}
    assert client.send("/learn", row, content_type="text/plain")[0] == 415
    assert client.send("/learn", row, origin="http://localhost:3000")[0] == 403
    assert client.send("/health", host="pages.example:8000")[0] == 403
    assert client.send("/health", host="127.0.0.1.pages.example")[0] == 403
    assert client.send("/metrics", sec_fetch_site="cross-site", sec_fetch_dest="script")[0] == 403
    assert client.send("/health", sec_fetch_site="cross-site", sec_fetch_dest="document")[0] == 200
    assert client("/health")["rows"] == 0


def test_another_address_needs_a_token_which_every_route_then_does(serve):
    for token, cause in (None, "needs a token"), ("short", "at least 16"):
        with pytest.raises(ValueError, match=cause):
            server.listen("0.0.0.0", 0, token, "the token")
    client, password = serve(token=TOKEN), base64.b64encode(f"me:{TOKEN}".encode()).decode()
    for path in "/", "/health", "/metrics", "/openapi.json", "/learn":
        for wrong in "", f"Bearer {TOKEN}0", "Basic ???":
            assert client.send(path, authorization=wrong)[0] == 401
    for right in f"Bearer {TOKEN}", f"Basic {password}":
        assert client.send("/health", authorization=right, host="models.example")[0] == 200


def test_replies_fit_the_openapi_description(serve):
    client = serve()
    validate(description := client("/openapi.json"))
    for path, body in [
        ("/predict", {"x": {}}),
        ("/learn", [{"x": {"a": 1}, "y": True}]),
        ("/predict", [{"x": {}, "id": "a"}]),
        ("/label", {"id": "a", "y": 0}),
    ]:
        operation = description["paths"][path]["post"]
        for part, value in (
            (operation["requestBody"], body),
            (operation["responses"]["200"], client(path, body)),
        ):
            schema = part["content"]["application/json"]["schema"]
            validate_reply(value, schema | {"components": description["components"]})


def test_metrics_tell_of_events_losses_and_drift(serve):
    client = serve(onmoe.MoEClassifier(time="time", timeout="1h", timeout_label=False, seed=0))
    rows = [(x | {'a "b"': 5.0 * (i > 5400) + i % 3}, y) for i, (x, y) in enumerate(payments(6000))]
    for start in range(0, len(rows), 100):
        some = list(enumerate(rows[start : start + 100], start))
        client("/predict", [{"id": id, "x": x} for id, (x, _) in some])
        client("/label", [{"id": id, "y": y} for id, (_, y) in some if y])
    client.send("/label", b"?")
    found, model = scraped(client), client.service.job.model
    assert (
        found["onmoe_items_total", "predict"] == 6000 and found["onmoe_refusals_total", "400"] == 1
    )
    assert found["onmoe_request_seconds_count", "label"] == 60
    assert (found["onmoe_pending",], found["onmoe_expired_total",]) == (
        model.n_pending,
        model.n_expired,
    )
    assert (
        found["onmoe_loss", "onmoe", "log_loss"]
        < 1.5 * found["onmoe_loss", "base rate", "log_loss"]
    )
    assert found["onmoe_drift", 'a "b"'] > 0.25 > found["onmoe_drift", "amount"]
    assert found["onmoe_importance", "amount"] == model.summary().importances["amount"]
    assert 0 <= found["onmoe_novel_ratio",] <= 1


def test_the_report_is_live_in_a_browser(serve, tmp_path):
    client, name, random = serve(), "<img src=x>", np.random.default_rng(0)
    assert b"0 rows" in client.send("/")[1]
    for a, b in random.normal(size=(400, 2)).tolist():
        client("/learn", {"x": {name: a, "b": b}, "y": a > b})
    shown = show(f"http://127.0.0.1:{client.port}/", tmp_path)
    assert "400 rows" in shown.text and {"Rolling error", "Importance"} <= {*shown.headings}
    assert name in shown.text and "img" not in shown.tags


def test_a_full_disk_is_refused_until_there_is_room(serve, monkeypatch):
    def write(file, data, real=os.write):
        if is_full and b'"y"' in data:
            raise OSError(errno.ENOSPC, "No space left on device")
        return real(file, data)

    monkeypatch.setattr("onmoe.serve.service.SYNC_SECONDS", 0.01)
    monkeypatch.setattr(os, "write", write)
    client, is_full = serve(), True
    first, second = ({"id": id, "x": {"a": id}, "y": "u"} for id in (1, 2))
    assert [client.send("/learn", row)[0] for row in (first, first, second)] == [503] * 3
    wait_for(lambda: client.send("/health")[0] == 503)
    assert "No space" in client.said[0]
    is_full = False
    assert [client("/learn", row)["learned"] for row in (first, second)] == [False, True]
    wait_for(lambda: client.send("/health")[0] == 200)


def test_a_checkpoint_trims_the_journal(serve, tmp_path):
    client = serve(seconds=0.02)
    client("/learn", {"x": {"a": 1}, "y": "u"})
    wait_for(lambda: client.service.n_checkpoints)
    assert onmoe.load(tmp_path / "m").n_rows == 1
    assert [path.stat().st_size for path in tmp_path.glob("*.journal")] == [0]
