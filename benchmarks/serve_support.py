"""What the service's benchmarks and tests share: a server's process, a client and some traffic."""

from __future__ import annotations

import contextlib
import http.client
import json
import re
import subprocess
import sys
from collections.abc import Iterator
from datetime import datetime, timedelta
from pathlib import Path
from typing import Any

import numpy as np

JSON = {"content-type": "application/json"}


class Client:
    """One connection to a port of this machine."""

    def __init__(self, port: int, headers: dict[str, str] | None = None) -> None:
        self.port, self._headers = port, JSON | (headers or {})
        self._connection = http.client.HTTPConnection("127.0.0.1", port, timeout=120)

    def send(self, path: str, body: Any = None, **headers: str) -> tuple[int, bytes]:
        """A POST of bytes or of anything else as JSON; a GET without a body."""
        data = body if body is None or isinstance(body, bytes) else json.dumps(body).encode()
        given = self._headers | {name.replace("_", "-"): value for name, value in headers.items()}
        self._connection.request("GET" if body is None else "POST", path, data, given)
        response = self._connection.getresponse()
        return response.status, response.read()

    def __call__(self, path: str, body: Any = None) -> Any:
        status, reply = self.send(path, body)
        if status != 200:
            raise ValueError(f"{path} answered {status}: {reply!r}")
        return json.loads(reply)


@contextlib.contextmanager
def listening(command: list[str]) -> Iterator[tuple[subprocess.Popen, int]]:
    """A Python program that says "listening on", and its port. It is killed at the end."""
    with subprocess.Popen([sys.executable, *command], stderr=subprocess.PIPE, text=True) as process:
        try:
            assert process.stderr
            said = ""
            while not (found := re.search(r"listening on .*:(\d+)", said)):
                if not (line := process.stderr.readline()):
                    raise RuntimeError(f"the server did not start: {said}")
                said += line
            yield process, int(found[1])
        finally:
            process.kill()


def serving(model: Path, flags: str) -> contextlib.AbstractContextManager:
    return listening(["-m", "onmoe", "serve", str(model), "--port", "0", *flags.split()])


def payments(count: int, seed: int = 0) -> list[tuple[dict[str, Any], bool]]:
    """One every ten seconds. Large amounts and a few terminals are more often fraud."""
    random, start = np.random.default_rng(seed), datetime(2024, 1, 1)
    amounts, chances = random.exponential(50, count).round(2), random.random(count)
    customers, terminals = random.integers([[5000], [1000]], size=(2, count))
    is_fraud = chances < 0.005 + 0.5 * (amounts > 220) + 0.5 * (terminals % 97 == 0)
    return [
        (
            {
                "time": (start + timedelta(seconds=10 * i)).isoformat(),
                "customer": f"c{customers[i]}",
                "terminal": f"t{terminals[i]}",
                "amount": float(amounts[i]),
            },
            bool(is_fraud[i]),
        )
        for i in range(count)
    ]
