"""The recipes of docs/service.md, as they are written there."""

import json
import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import onmoe
from benchmarks.serve_support import Client, listening

MANUAL = (Path(__file__).parents[2] / "docs/service.md").read_text()
BIN = str(Path(sys.executable).parent)


def block(start):
    """The block of code that starts so."""
    return re.search(rf"^```\w+\n({re.escape(start)}.*?)^```", MANUAL, re.DOTALL | re.MULTILINE)[1]


def shell(script, **variables):
    variables = os.environ | variables | {"PATH": BIN + os.pathsep + os.environ["PATH"]}
    done = subprocess.run(["sh", "-ec", script], env=variables, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


def served(command):
    return listening(["-m", "onmoe", *shlex.split(command.replace("8000", "0"))[1:]])


def need(program):
    if not shutil.which(program):
        pytest.skip(f"{program} is not on PATH")


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_curl():
    need("curl")
    with served(block("onmoe serve")) as (process, port):
        replies = shell(block("curl").replace("8000", str(port)), no_proxy="localhost")
        process.terminate()
        assert process.wait() == 0
    assert replies.count('"learned":true') == 2 and '"rows":2,"pending":0' in replies
    assert onmoe.load("fraud.model").classes == [False, True]


def test_systemd():
    need("systemd-analyze")
    unit = block("[Unit]").replace("/opt/onmoe/bin", BIN)
    Path("onmoe.service").write_text(unit)
    assert "onmoe.service" not in shell("systemd-analyze verify ./onmoe.service 2>&1")
    with served(re.search("ExecStart=(.*)", unit)[1].replace("/var/lib/onmoe/", "")) as (_, port):
        assert Client(port)("/health")["status"] == "ok"


def test_kafka():
    need("kcat")
    event, label = map(json.loads, block('{"order"').splitlines())
    mock = ["kcat", "-P", "-b", "", "-t", "idle", "-X", "test.mock.num.brokers=1"]
    with subprocess.Popen(mock, stdin=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as broker:
        address = re.search(r"127\.0\.0\.1:\d+", broker.stderr.readline())[0]
        for orders in range(20), range(20, 30):  # The second start reads the first's again.
            lines = [
                (f"o{i}", line | {"order": f"o{i}"}) for line in (event, label) for i in orders
            ]
            Path("new").write_text("".join(f"{key}|{json.dumps(line)}\n" for key, line in lines))
            shell('kcat -P -b "$BROKER" -t orders -K "|" < new', BROKER=address)
            shell(block("kcat").replace(" -u ", " -u -e "), BROKER=address)
        scores = shell('kcat -C -b "$BROKER" -t scores -e -q', BROKER=address).splitlines()
    assert sorted(json.loads(line)["order"] for line in scores) == sorted(
        f"o{i}" for i in range(30)
    )
    assert (onmoe.load("fraud.model").n_rows, onmoe.load("fraud.model").n_pending) == (30, 0)
