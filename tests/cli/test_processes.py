"""Real processes: pipes, signals and kills."""

import errno
import json
import runpy
import signal
import time
from pathlib import Path

import pytest

import onmoe
from onmoe.cli.training import guard as guards


def wait_for(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.005)


def ask(process, line):
    process.stdin.write(line + "\n")
    return json.loads(process.stdout.readline())


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_pipe_is_answered_row_by_row_and_a_signal_saves(spawn, number):
    if signal.getsignal(number) == signal.SIG_IGN:
        pytest.skip("a background job inherits an ignored signal")
    process = spawn("run - --save m")
    first = ask(process, '{"x": 1, "label": "cat"}')
    assert first == {"row": 1, "label": "cat", "prediction": None}
    for x in range(1, 30):
        ask(process, json.dumps({"x": x % 2, "label": "cat" if x % 2 else "dog"}))
    assert ask(process, '{"x": 1}') == {"row": 31, "label": None, "prediction": "cat"}
    process.send_signal(number)
    assert process.wait(60) == 128 + number
    assert "stopped after 31 rows; the model is saved in m" in process.stderr.read()
    assert onmoe.load("m").n_rows == 30


def test_a_silent_pipe_is_checkpointed_and_a_reader_may_leave(spawn):
    process = spawn("run - --save m --checkpoint 0.05")
    ask(process, "x,y\n1,2.5")
    ask(process, "2,3.5")
    wait_for(lambda: Path("m").exists() and onmoe.load("m").n_rows == 2)
    process.stdout.close()
    process.stdin.write("3,4.5\n")
    assert process.wait(60) == 128 + signal.SIGPIPE
    assert "Error" not in process.stderr.read() and onmoe.load("m").n_rows == 3


def test_a_killed_run_resumes_to_the_same_predictions(spawn, cli, write, make):
    for part in range(20):
        write(f"part{part}.csv", make(1000, seed=part))
    run = "run part*.csv --json --delay 5 --save m --checkpoint 0.02 --predictions"
    process = spawn(f"{run} killed.out")
    wait_for(lambda: Path("killed.out").exists() and Path("killed.out").stat().st_size > 40_000)
    process.kill()
    process.wait()
    resumed, whole = cli(f"{run} killed.out --resume m").json, cli(f"{run} whole.out").json
    assert 0 < resumed["resumed_at"] < resumed["rows"] == 20_000
    assert resumed["accuracy"] == whole["accuracy"]
    assert Path("killed.out").read_bytes() == Path("whole.out").read_bytes()


def test_a_stalled_reader_blocks_neither_checkpoints_nor_a_signal(spawn):
    process = spawn("run - --save m --checkpoint 0.05 --task classification")
    label = "x" * 40_000  # Its one prediction is more than a pipe holds.
    ask(process, json.dumps({"x": 0, "y": label}))
    process.stdin.write(json.dumps({"x": 1, "y": label}) + "\n")
    wait_for(lambda: Path("m").exists() and onmoe.load("m").n_rows == 2)
    process.terminate()
    assert process.wait(60) == 128 + signal.SIGTERM
    assert "has stalled" in process.stderr.read()


def test_a_reader_may_leave_where_there_is_no_sigpipe(monkeypatch):
    def write():
        raise OSError(errno.EINVAL, "as on Windows")

    monkeypatch.delattr(signal, "SIGPIPE")
    guard = runpy.run_path(guards.__file__)["Guard"](None, 1)
    guard.deliver(write)
    assert guard.signal == 13
