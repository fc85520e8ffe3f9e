"""A pipe as a service: restarts, repeats and rotation."""

import errno
import json
import os
import sys
from pathlib import Path

import onmoe
from onmoe.runtime.store import Store

SERVICE = "run - --target y --save m --predictions p.csv"


def as_lines(rows):
    return "".join(json.dumps(row) + "\n" for row in rows).encode()


def test_a_restart_goes_on_unless_told_to_start_afresh(cli, make, read):
    cli(SERVICE, stdin=as_lines(make(500)))
    with open("p.csv", "a") as file:
        file.write("501,cut sho")
    cli(SERVICE, stdin=as_lines(make(3, seed=1)))
    assert onmoe.load("m").n_rows == 503 and len(read("p.csv")) == 504
    assert "--fresh" in cli(f"{SERVICE} --compare", stdin=b"").error
    cli(f"{SERVICE} --fresh", stdin=as_lines(make(3, seed=1)))
    assert onmoe.load("m").n_rows == 3 and len(read("p.csv")) == 507


def test_an_idle_sensor_is_not_taken_for_yesterday(cli):
    for day in 1, 2:
        cli(SERVICE, stdin=as_lines([{"level": 0, "y": "idle"}] * 300))
        assert onmoe.load("m").n_rows == 300 * day


def test_rows_are_passed_over_by_id(cli, make, read):
    rows = [{"key": f"k{i}"} | row for i, row in enumerate(make(300))]
    cli(f"{SERVICE} --id key", stdin=as_lines(rows[:200]))
    reused = rows[0] | {"a": 9.5}
    again = cli(f"{SERVICE} --json", stdin=as_lines([*rows[100:], rows[-1], reused])).json
    assert (again["repeated"], onmoe.load("m").n_rows) == (101, 301)
    assert [row["key"] for row in read("p.csv")] == [row["key"] for row in [*rows, reused]]


def test_predictions_that_are_rotated_by_truncation_stay_whole(cli, make, read, monkeypatch):
    lines = as_lines(make(20)).splitlines(keepends=True)

    class Rotating:
        def read1(self, _):
            if len(lines) == 5:
                os.truncate("p.csv", 0)
            return lines.pop(0) if lines else b""

        def fileno(self):
            raise OSError

    monkeypatch.setattr(sys, "stdin", pipe := Rotating())
    pipe.buffer = pipe
    cli(SERVICE)
    cli(SERVICE, stdin=as_lines(make(2, seed=1)))
    assert [int(row["row"]) for row in read("p.csv")] == [16, 17, 18, 19, 20, 1, 2]


def test_no_second_command_may_write_a_model(cli, write, make):
    cli("run --save m", write("d.csv", make(20)))
    cli("run d.csv --save n")
    os.symlink("m", "link")
    with Store(Path("m")):
        for line in "run d.csv --save link", "serve m --port 0", "merge n -o m":
            assert "another process is learning into" in cli(line).error
        assert cli("predict m d.csv").status == 0


def test_a_bad_line_costs_only_itself(cli, make):
    good = as_lines(make(200))
    bad = [
        b'{"day": "01/02/2024", "y": "up"}',
        b'{"a": "\xff", "y": "up"}',
        json.dumps({"a": [1] * 140_000, "y": "up"}).encode(),
        json.dumps({"a": " ".join(f"w{i}" for i in range(140_000)), "y": "up"}).encode(),
    ]
    outcome = cli(f"{SERVICE} --skip-bad-rows --json", stdin=good + b"\n".join([*bad, good]))
    assert (outcome.json["skipped"], onmoe.load("m").n_rows) == (4, 400)
    assert outcome.err.count("is skipped") == 4
    assert "row 201" in cli(f"{SERVICE} --fresh", stdin=good + bad[3] + b"\n" + good).error
    assert onmoe.load("m").n_rows == 200


def test_a_folder_that_cannot_be_synced_is_no_error(cli, make, monkeypatch):
    def fsync(file, real=os.fsync):
        if os.path.samestat(os.fstat(file), os.stat(".")):
            raise OSError(errno.EINVAL, "Invalid argument")
        real(file)

    monkeypatch.setattr(os, "fsync", fsync)
    assert cli(SERVICE, stdin=as_lines(make(5))).status == 0 and onmoe.load("m").n_rows == 5
