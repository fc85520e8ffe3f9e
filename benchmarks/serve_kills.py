"""Kill `onmoe serve` at random moments under load, and compare it with one that was never killed.

The client sends each request until it is answered, and after a kill also repeats the one before.
"""

from __future__ import annotations

import argparse
import contextlib
import http.client
import itertools
import random
import tempfile
import threading
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import onmoe
from benchmarks import command
from benchmarks.serve_support import Client, payments, serving
from onmoe.runtime.job import scores_of

FLAGS = "--task classification --time time --timeout 2h --timeout-label false"
CHECKPOINT, LONGEST_LIFE = 0.1, 0.7  # Seconds, so that many kills fall in a checkpoint.


def requests(seed: int) -> Iterator[tuple[str, Any]]:
    """Predictions, their labels out of order, and rows to learn; alone and in lists."""
    chance, rows, waiting = random.Random(seed), enumerate(payments(400_000, seed)), []
    while True:
        size, route = (
            chance.choice([1, 1, 1, 1, 10]),
            chance.choice(["predict"] * 3 + ["label", "learn"]),
        )
        if route == "label":
            taken = [waiting.pop(chance.randrange(len(waiting))) for _ in waiting[:size]]
            items = [{"id": id, "y": y} for id, y in taken]
        else:
            items = [{"id": id, "x": x, "y": y} for id, (x, y) in itertools.islice(rows, size)]
        if route == "predict":
            waiting = waiting[-900:] + [(item["id"], item.pop("y")) for item in items]
        yield f"/{route}", items[0] if len(items) == 1 else items


def with_kills(model: Path, kills: int, seed: int) -> tuple[int, int]:
    """Returns how many requests were answered, and how many kills cut a checkpoint short."""
    chance, coming, answered, cut_short = random.Random(seed), requests(seed), 0, 0
    unsure = [next(coming)]
    for life in range(kills + 1):
        with serving(model, f"{FLAGS} --checkpoint {CHECKPOINT}") as (process, port):
            client = Client(port)
            for request in unsure:
                client(*request)
            if life == kills:
                process.terminate()
                process.wait()
                break
            threading.Timer(chance.uniform(0, LONGEST_LIFE), process.kill).start()
            with contextlib.suppress(OSError, http.client.HTTPException):
                while True:
                    unsure, answered = [unsure[-1], next(coming)], answered + 1
                    client(*unsure[-1])
        cut_short += any(model.parent.glob(f".{model.name}.*.tmp"))
    return answered + 1, cut_short


def unbroken(model: Path, n_requests: int, seed: int) -> None:
    with serving(model, FLAGS) as (process, port):
        client = Client(port)
        for request in itertools.islice(requests(seed), n_requests):
            client(*request)
        process.terminate()
        process.wait()


def differences(one: Path, other: Path) -> list[str]:
    """The arrays that differ in any byte between two models, and "scores" if their counts do."""
    models = onmoe.load(one), onmoe.load(other)
    first, second = (model.engine.state.saved() for model in models)
    counts = {(s.rows, s.scored, s.of("onmoe")["accuracy"]) for s in map(scores_of, models)}
    differing = [name for name in first if first[name].tobytes() != second[name].tobytes()]
    return differing + ["scores"] * (len(counts) > 1)


def main(argv: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=50)
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args(argv)
    with tempfile.TemporaryDirectory() as folder:
        killed, calm = Path(folder, "killed"), Path(folder, "calm")
        n_requests, cut_short = with_kills(killed, args.kills, args.seed)
        unbroken(calm, n_requests, args.seed)
        differing, model = differences(killed, calm), onmoe.load(killed)
    command.verdict(
        f"After {args.kills} kills the model equals an unbroken run's",
        not differing,
        f"{n_requests:,} requests, {model.n_rows:,} rows learned, {cut_short} kills within a "
        f"checkpoint; what differs: {', '.join(differing) or 'no byte of any array'}",
    )


if __name__ == "__main__":
    main()
