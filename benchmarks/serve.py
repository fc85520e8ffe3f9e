"""The speed of `onmoe serve` on loopback, beside FastAPI around river, and its latency.

Half the requests predict a payment under an id, and half label the one 5,000 payments earlier. Run
it on two idle cores: one serves, and the other sends.
"""

from __future__ import annotations

import argparse
import gc
import json
import os
import select
import socket
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np

import onmoe
from benchmarks import command
from benchmarks.serve_support import Client, listening, payments, serving

CONNECTIONS, LAG, LIST = 16, 5000, 100
FLAGS = "--task classification --time time"
LARGE_MB = 100


def traffic(rows: list[tuple[dict, bool]], size: int, first: int = 0) -> list[bytes]:
    """HTTP requests for the rows from `first` on, with `size` items each."""
    requests = []
    for start in range(first, len(rows), size):
        ids = range(start, min(start + size, len(rows)))
        bodies = {"predict": [{"id": i, "x": rows[i][0]} for i in ids]}
        if start >= first + LAG:
            bodies["label"] = [{"id": i - LAG, "y": rows[i - LAG][1]} for i in ids]
        for route, items in bodies.items():
            body = json.dumps(items if size > 1 else items[0])
            head = f"POST /{route} HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json"
            requests.append(f"{head}\r\nContent-Length: {len(body)}\r\n\r\n{body}".encode())
    return requests


def send(
    port: int, requests: list[bytes], rate: float = np.inf, watch: Callable[[], None] = lambda: None
) -> tuple[np.ndarray, np.ndarray]:
    """When each request was due, even if it had to queue, and when it was answered."""
    idle = [socket.create_connection(("127.0.0.1", port)) for _ in range(CONNECTIONS)]
    busy: dict[socket.socket, tuple[int, bytes]] = {}
    due = time.perf_counter() + np.arange(len(requests) + 1) / rate
    answered, sent, times = [0.0] * len(requests), 0, due.tolist()
    while sent < len(requests) or busy:
        while idle and sent < len(requests) and times[sent] <= time.perf_counter():
            busy[connection := idle.pop(0)] = sent, b""
            connection.sendall(requests[sent])
            sent += 1
        wait = max(times[sent] - time.perf_counter(), 0) if idle and sent < len(requests) else 0.002
        for connection in select.select(busy, [], [], wait)[0]:
            number, reply = busy[connection]
            reply += (more := connection.recv(1 << 16))
            if not (more and reply.startswith(b"HTTP/1.1 200")):
                raise RuntimeError(f"request {number} got {reply!r}")
            head, _, body = reply.partition(b"\r\n\r\n")
            busy[connection] = number, reply
            if len(body) == int(head.partition(b"content-length: ")[2].partition(b"\r")[0]):
                answered[number] = time.perf_counter()
                del busy[connection]
                idle.append(connection)
        watch()
    for connection in idle:
        connection.close()
    return due[:-1], np.array(answered)


def rate_of(port: int, requests: list[bytes]) -> float:
    """Requests a second, after the first fifth."""
    answered = np.sort(send(port, requests)[1])[len(requests) // 5 :]
    return (len(answered) - 1) / (answered[-1] - answered[0])


def throughput(folder: Path, rows: list[tuple[dict, bool]], repeats: int) -> float:
    """Returns onmoe's requests a second."""
    singles, lists, rates = traffic(rows, 1), traffic(rows, LIST), []
    for turn in range(repeats):
        with listening(["-m", "benchmarks.serve_rival"]) as (_, port):
            rival = rate_of(port, singles)
        with serving(folder / f"single{turn}", FLAGS) as (_, port):
            own = rate_of(port, singles)
        with serving(folder / f"lists{turn}", FLAGS) as (_, port):
            rates.append((rival, own, LIST * rate_of(port, lists)))
    rival, own, listed = np.median(rates, axis=0)
    names = "FastAPI and river", "onmoe serve", f"onmoe serve, lists of {LIST}"
    command.table(
        f"Throughput, median of {repeats}",
        (
            {"server": name, "items a second": rate, "ratio": rate / rival}
            for name, rate in zip(names, (rival, own, listed), strict=True)
        ),
    )
    command.verdict("At least 2 times the rival", own >= 2 * rival, f"{own / rival:.2f}")
    command.verdict("With lists, 10 times the rival", listed >= 10 * rival, f"{listed / rival:.1f}")
    return float(own)


def large_model(path: Path, rows: list[tuple[dict, bool]]) -> int:
    """A model that has learned some rows, and is large with waiting ones; returns the rows used."""
    model, used = onmoe.MoEClassifier(time="time", seed=0), 50_000
    model.learn_many(*map(list, zip(*rows[:used], strict=True)))
    while used == 50_000 or path.stat().st_size < LARGE_MB * 1e6:
        X = [x for x, _ in rows[used : used + 20_000]]
        model.predict_many(X, ids=np.arange(used, used := used + len(X)))
        model.save(path)
    return used


def latency(folder: Path, rate: float, seconds: float) -> None:
    rows, model, looks = (
        payments(600_000 + int(rate * seconds) // 2),
        folder / "large" / "m",
        [(0.0, False)],
    )
    model.parent.mkdir()
    first = large_model(model, rows)
    requests = traffic(rows[: first + int(rate * seconds + LAG) // 2], 1, first)

    def watch() -> None:
        if (now := time.perf_counter()) > looks[-1][0] + 0.002:
            looks.append((now, any(name.endswith(".tmp") for name in os.listdir(model.parent))))

    size = model.stat().st_size / 1e6
    with serving(model, "") as (_, port):
        Client(port)("/health")
        due, answered = send(port, requests, rate, watch)
    times, is_saving = map(np.array, zip(*looks, strict=True))
    after = times.searchsorted(due).clip(max=len(times) - 1)
    during, waits = is_saving[after] | is_saving[after - 1], 1000 * (answered - due)
    count = int((np.diff(is_saving.astype(int)) > 0).sum())
    groups = {"all": waits, "during checkpoints": waits[during], "between them": waits[~during]}
    results = command.table(
        f"Latency in ms at {rate:,.0f} requests a second; {count} checkpoints of {size:.0f} MB",
        (
            {"requests": name, "count": len(some)}
            | dict(
                zip(
                    ("median", "99 %", "99.9 %", "most"),
                    np.percentile(some, [50, 99, 99.9, 100]),
                    strict=True,
                )
            )
            for name, some in groups.items()
        ),
    )
    for name, value in zip(results["requests"], results["99 %"], strict=True):
        command.at_most(f"The 99th percentile, {name}, in ms", value, 5)


def main(argv: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=100_000)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--seconds", type=float, default=60, help="of the latency's run")
    args = parser.parse_args(argv)
    gc.disable()  # Or the sender's own pauses would count as the server's.
    with tempfile.TemporaryDirectory() as folder:
        rate = throughput(Path(folder), payments(args.rows), args.repeats)
        latency(Path(folder), rate / 2, args.seconds)


if __name__ == "__main__":
    main()
