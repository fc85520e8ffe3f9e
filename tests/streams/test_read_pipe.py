"""Standard input as a live source."""

import gzip
import io
import os
import sys
import threading

import pytest

import streams
from streams import StreamError


@pytest.fixture
def pipe(monkeypatch):
    """The writing end of standard input. It closes by itself, so a reader that waits fails."""
    reading, writing = os.pipe()
    with open(reading) as stdin, open(writing, "wb", buffering=0) as writer:
        monkeypatch.setattr(sys, "stdin", stdin)
        watchdog = threading.Timer(20, writer.close)
        watchdog.start()
        yield writer
        watchdog.cancel()


@pytest.mark.parametrize(
    "lines",
    [
        ["a,y\n1.5,u\n", "2,\n", "word,v\n"],
        ["Sensor log\r\na;y\r\n1,5;u\r\n", "\r\n2;\r\n", "word;v\r\n"],
        ['{"a": 1.5, "y": "u"}\n', '{"a": 2}\n', '{"y": "v", "a": "word"}\n'],
    ],
)
def test_each_row_arrives_with_its_line(pipe, lines):
    pipe.write(lines[0].encode())
    stream = streams.read("-")
    rows = iter(stream)
    assert next(rows) == ({"a": 1.5}, "u")
    pipe.write(lines[1].encode())
    assert next(rows) == ({"a": 2}, None)
    pipe.write(lines[2].encode())
    assert next(rows) == ({"a": "word"}, "v")
    assert stream.live and not stream.files and not pipe.closed
    pipe.close()
    assert not list(rows)
    with pytest.raises(StreamError, match="only once"):
        list(stream)


def test_a_json_label_may_come_late_but_not_misspelt(pipe):
    pipe.write(b'{"a": 1}\n')
    rows = iter(streams.read("-", target="label"))
    assert next(rows) == ({"a": 1}, None)
    pipe.close()
    with pytest.raises(StreamError, match="no column 'label'"):
        next(rows)


def test_waiting_rows_come_as_one_batch(pipe):
    pipe.write(b"a,y\n" + b"1,2\n" * 4000)
    assert len(next(streams.read("-").batches())[1]) == 4000


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_redirected_input(monkeypatch, pack):
    data = io.BufferedReader(io.BytesIO(pack(b"a,y\n1,2\n3,4")))
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(data))
    assert list(streams.read("-")) == [({"a": 1}, 2), ({"a": 3}, 4)]


@pytest.mark.parametrize(
    ("bad", "cause"),
    [
        (b'{"day": "01/02/2024", "y": "u"}', "the day or the month first"),
        (b'{"a": "caf\xe9", "y": "u"}', "not UTF-8 text"),
        (b'{"a": "%b", "y": "u"}' % (b"x" * 30_000), "longer than"),
        (b'{"a": [%b1], "y": "u"}' % (b"1," * 200), "more than 100 values"),
        (b'{"a": %b1%b, "y": "u"}' % (b"[" * 40, b"]" * 40), "nested more than 32 deep"),
    ],
    ids=range(5),
)
def test_no_line_ends_a_pipe_that_skips_bad_rows(monkeypatch, bad, cause):
    monkeypatch.setattr("streams.readers.text.LONGEST_ROW", 10_000)
    monkeypatch.setattr("streams.readers.text.BLOCK_BYTES", 4096)
    monkeypatch.setattr("streams.readers.jsonl.MOST_VALUES", 100)
    good = b'{"day": "2024-03-04", "y": "v"}\n' * 200
    data = io.BufferedReader(io.BytesIO(good + bad + b"\n" + good))
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(data))
    stream = streams.read("-", skip_bad_rows=True)
    assert ([y for _, y in stream], stream.skipped) == (["v"] * 400, 1)
    assert "line 201 is skipped" in stream.remarks[0] and cause in stream.remarks[0]
