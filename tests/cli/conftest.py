import csv
import io
import json
import subprocess
import sys
from dataclasses import dataclass
from datetime import date, datetime, timedelta
from pathlib import Path

import numpy as np
import pytest

from onmoe.cli import main


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@dataclass
class Outcome:
    status: int
    out: str
    err: str

    @property
    def json(self):
        assert self.status == 0, self.err
        return json.loads(self.out)

    @property
    def error(self):
        """The one line of a failed command."""
        *notes, last = self.err.splitlines()
        assert self.status != 0 and last.startswith("onmoe: error: ")
        assert all(note.startswith("onmoe: ") and "error:" not in note for note in notes)
        return last


class Trickle:
    """Standard input on which each read finds just one more line."""

    def __init__(self, text):
        self.buffer, self._lines = self, iter(text.encode().splitlines(keepends=True))

    def read1(self, _):
        return next(self._lines, b"")

    def fileno(self):
        raise OSError


@pytest.fixture
def cli(capsys, monkeypatch):
    def call(line, *more, stdin=None):
        if stdin is not None:
            is_whole = isinstance(stdin, bytes)  # Then it all comes at once.
            pipe = io.TextIOWrapper(io.BytesIO(stdin)) if is_whole else Trickle(stdin)
            monkeypatch.setattr(sys, "stdin", pipe)
        return Outcome(main([*line.split(), *map(str, more)]), *capsys.readouterr())

    return call


@pytest.fixture
def spawn():
    """Start a real process, for signals and pipes; none outlives its test."""
    started = []

    def start(line):
        pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
        command = [sys.executable, "-m", "onmoe", *line.split()]
        started.append(subprocess.Popen(command, text=True, bufsize=1, **pipes))
        return started[-1]

    yield start
    for process in started:
        process.kill()
        process.wait()


@pytest.fixture
def write():
    def to_csv(name, rows):
        with open(name, "w", newline="") as file:
            writer = csv.DictWriter(file, list(rows[0]), lineterminator="\n")
            writer.writeheader()
            writer.writerows(rows)
        return Path(name)

    return to_csv


@pytest.fixture
def read():
    def from_csv(name):
        with open(name, newline="") as file:
            return list(csv.DictReader(file))

    return from_csv


@pytest.fixture
def make():
    """Seeded rows with two numbers, a category and the label `y`."""

    def rows(n=600, classify=True, seed=0):
        made = []
        for a, b, noise in np.random.default_rng(seed).normal(size=(n, 3)).round(4).tolist():
            y = round(2 * a - b + 0.3 * noise, 4)
            label = ("up" if y > 0 else "down") if classify else y
            made.append({"a": a, "b": b, "side": "left" if b < 0 else "right", "y": label})
        return made

    return rows


@pytest.fixture
def payments():
    """Seeded events, one every ten minutes. Fraud is likelier for large amounts and at one shop."""

    def rows(n=1200):
        random, made = np.random.default_rng(0), []
        for i in range(n):
            amount, shop = round(random.exponential(), 3), f"s{random.integers(8)}"
            at = datetime(2024, 1, 1) + timedelta(minutes=10 * i)
            fraud = random.random() < 0.02 + 0.5 * (amount > 2) + 0.3 * (shop == "s3")
            made.append({"at": at.isoformat(), "amount": amount, "shop": shop, "y": int(fraud)})
        return made

    return rows


@pytest.fixture
def shops():
    """Seeded daily sales with a weekly season, in time order."""

    def rows(days=120, n=5):
        random = np.random.default_rng(0)
        return [
            {
                "day": str(date(2024, 1, 1) + timedelta(day)),
                "shop": f"s{shop}",
                "y": round(10**shop * (3 + (day % 7 > 4) + random.normal(0, 0.1)), 2),
            }
            for day in range(days)
            for shop in range(n)
        ]

    return rows
